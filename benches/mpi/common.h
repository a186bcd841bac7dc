/* What the programs here share. Each takes the flavor of its window as its first argument, and prints
 * a line for each row: its name, and the median time of an operation in nanoseconds. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int me, ranks;
static MPI_Win window;
/* By rank, the displacement of its first byte. */
static MPI_Aint *starts;

static void check(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "wrong result: %s\n", what);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void report(const char *row, double *seconds, int count)
{
    qsort(seconds, count, sizeof *seconds, by_value);
    if (me == 0)
        printf("%s %.1f\n", row, 1e9 * seconds[count / 2]);
    fflush(stdout);
}

/* Starts MPI, and returns the zeroed memory of a window with a unit of one byte. The flavor is
 * allocate, create, dynamic, or alloc_mem: created over the memory of MPI_Alloc_mem. */
static void *start(const char *flavor, size_t size, int thread_level)
{
    MPI_Aint first = 0;
    void *memory = NULL;
    int level;

    MPI_Init_thread(NULL, NULL, thread_level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    check(flavor && level >= thread_level, "it needs a flavor, and its level of threads");
    if (!strcmp(flavor, "alloc_mem"))
        MPI_Alloc_mem(size, MPI_INFO_NULL, &memory);
    else if (strcmp(flavor, "allocate"))
        check(posix_memalign(&memory, 4096, size) == 0, "there is no memory");
    if (!strcmp(flavor, "allocate")) {
        MPI_Win_allocate(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    } else if (!strcmp(flavor, "dynamic")) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        MPI_Win_attach(window, memory, size);
        MPI_Get_address(memory, &first);
    } else {
        check(!strcmp(flavor, "create") || !strcmp(flavor, "alloc_mem"), "no such flavor");
        MPI_Win_create(memory, size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    }
    memset(memory, 0, size);
    starts = malloc(ranks * sizeof *starts);
    MPI_Allgather(&first, 1, MPI_AINT, starts, 1, MPI_AINT, MPI_COMM_WORLD);
    return memory;
}

static int finish(void)
{
    MPI_Win_free(&window);
    return MPI_Finalize();
}
