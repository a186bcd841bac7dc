/* Whether Open MPI's hooks keep ferry's registration cache true. Rank 0 transfers from or into pages
 * that it releases and gets again at the same address, by messages or through a window. */
#define _GNU_SOURCE
#include <mpi.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPLAIN fprintf(stderr, "rank %d, round %d\n", rank, seed)
#include "../../embedding/programs/check.h"

enum { LENGTH = 256 << 10 };

static int rank, seed;
static MPI_Win window = MPI_WIN_NULL;
static char *theirs;

static bool holds(const char *bytes, int value)
{
    return bytes[0] == value && !memcmp(bytes, bytes + 1, LENGTH - 1);
}

/* Whether the new bytes arrive, on every rank. */
static bool transfer(char *pages, bool is_outward)
{
    char *own = rank == 0 ? pages : theirs;
    bool is_source = is_outward == (rank == 0), arrived;

    seed++;
    memset(own, is_source ? seed : 0, LENGTH);
    if (window != MPI_WIN_NULL) {
        MPI_Win_fence(0, window);
        if (rank == 0 && is_outward)
            MPI_Put(pages, LENGTH, MPI_BYTE, 1, 0, LENGTH, MPI_BYTE, window);
        else if (rank == 0)
            MPI_Get(pages, LENGTH, MPI_BYTE, 1, 0, LENGTH, MPI_BYTE, window);
        MPI_Win_fence(0, window);
    } else if (is_source) {
        MPI_Send(own, LENGTH, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(own, LENGTH, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    arrived = holds(own, seed);
    MPI_Allreduce(MPI_IN_PLACE, &arrived, 1, MPI_C_BOOL, MPI_LAND, MPI_COMM_WORLD);
    return arrived;
}

static char *map(char *at)
{
    CHECK(mmap(at, LENGTH, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == at);
    return at;
}

static void remap(char *at)
{
    for (int round = 0; round < 4; round++) {
        CHECK(transfer(map(at), round / 2));
        CHECK(munmap(at, LENGTH) == 0);
    }
    CHECK(transfer(map(at), false));
    CHECK(madvise(at, LENGTH, MADV_DONTNEED) == 0);
    CHECK(transfer(at, false));
    /* No hook sees this, so the old pages are used: there was a cache to keep true. */
    CHECK(syscall(SYS_munmap, at, LENGTH) == 0);
    CHECK(!transfer(map(at), false));
    CHECK(munmap(at, LENGTH) == 0);

    /* The C library unmaps a block this large from inside free. */
    for (int round = 0; round < 3; round++) {
        char *block = malloc(64 << 20);

        CHECK(transfer(block, false));
        free(block);
    }
}

static void repeat(void)
{
    char *buffer = malloc(1 << 20);

    for (seed = 1; seed <= 10; seed++) {
        memset(buffer, rank == 0 ? seed : 0, 1 << 20);
        if (rank == 0)
            MPI_Send(buffer, 1 << 20, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(buffer, 1 << 20, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(holds(buffer, seed) && holds(buffer + (1 << 20) - LENGTH, seed));
    }
}

int main(int count, char **arguments)
{
    /* Far from where the kernel would put another thread's mapping meanwhile. */
    char *at = (char *)(1UL << 44);

    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK((theirs = malloc(LENGTH)) != NULL);
    if (count > 1 && !strcmp(arguments[1], "messages"))
        remap(at);
    if (count > 1 && !strcmp(arguments[1], "repeats")) {
        repeat();
        return MPI_Finalize();
    }
    MPI_Win_create(theirs, LENGTH, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    remap(at);
    MPI_Win_free(&window);
    MPI_Finalize();
    printf("rank %d is content\n", rank);
    return 0;
}
