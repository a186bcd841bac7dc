/* Synchronisation among any number of ranks, for callgrind to count on rank 0.
 * Usage: ranks allocate|create CALL ROUNDS
 *
 * Rank 0 comes last to each call, so that it need not spin. Before each, a rank puts one word to the
 * next. */
#include <mpi.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

static int rank, ranks, is_allocated;
static long word, arrivals;
static atomic_long *arrived;
static MPI_Win window, made;

static void make(MPI_Win *it)
{
    static long words[2];
    void *base;

    if (is_allocated)
        MPI_Win_allocate(sizeof word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, it);
    else
        MPI_Win_create(&words[it == &made], sizeof word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, it);
}

static void put(void)
{
    MPI_Put(&word, 1, MPI_LONG, (rank + 1) % ranks, 0, 1, MPI_LONG, window);
}

static void begin(void)
{
    atomic_fetch_add(arrived, 1);
    arrivals += ranks;
    while (rank == 0 && atomic_load(arrived) < arrivals)
        usleep(1000);
    /* The others get as far as they can. */
    if (rank == 0)
        usleep(500 * ranks);
    CALLGRIND_TOGGLE_COLLECT;
}

static void end(void)
{
    CALLGRIND_TOGGLE_COLLECT;
    CALLGRIND_DUMP_STATS;
}

static void run(const char *call)
{
    if (!strcmp(call, "barrier")) {
        begin(), MPI_Barrier(MPI_COMM_WORLD), end();
    } else if (!strcmp(call, "fence")) {
        put(), begin(), MPI_Win_fence(0, window), end();
    } else if (!strcmp(call, "lock_all")) {
        begin(), MPI_Win_lock_all(0, window), put(), MPI_Win_unlock_all(window), end();
    } else if (!strcmp(call, "flush_all")) {
        put(), begin(), MPI_Win_flush_all(window), end();
    } else if (!strcmp(call, "make")) {
        begin(), make(&made), end(), MPI_Win_free(&made);
    } else if (!strcmp(call, "free")) {
        make(&made), begin(), MPI_Win_free(&made), end();
    } else {
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
}

int main(int argc, char **argv)
{
    MPI_Win counter;
    MPI_Aint size;
    int unit;

    if (argc != 4)
        return 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Win_allocate_shared(sizeof *arrived, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &arrived, &counter);
    MPI_Win_shared_query(counter, 0, &size, &unit, &arrived);
    is_allocated = !strcmp(argv[1], "allocate");
    make(&window);
    if (!strcmp(argv[2], "fence"))
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    if (!strcmp(argv[2], "flush_all"))
        MPI_Win_lock_all(0, window);
    for (int round = atoi(argv[3]); round > 0; round--)
        run(argv[2]);
    if (!strcmp(argv[2], "flush_all"))
        MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Win_free(&counter);
    return MPI_Finalize();
}
