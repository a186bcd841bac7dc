/* Synchronisation among any number of ranks. In each epoch a rank puts one word to the next.
 * Usage: sync FLAVOR [ROW ROUNDS] */
#include "common.h"

enum { SAMPLES = 5 };

static long *memory, word;

static void put(void)
{
    int next = (me + 1) % ranks;

    word++;
    MPI_Put(&word, 1, MPI_LONG, next, starts[next], 1, MPI_LONG, window);
}

static void barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

static void fence(void)
{
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    put();
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
}

static void lock_all(void)
{
    MPI_Win_lock_all(0, window);
    put();
    MPI_Win_unlock_all(window);
}

static void flush_all(void)
{
    put();
    MPI_Win_flush_all(window);
}

static void make_and_free(void)
{
    MPI_Win other;
    void *base;

    MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &other);
    MPI_Win_free(&other);
}

static void measure(char **argv, const char *row, void (*step)(void), int rounds)
{
    double times[SAMPLES];

    if (argv[0] && argv[1])
        rounds = strcmp(argv[0], row) ? 0 : atoi(argv[1]);
    for (int sample = 0; rounds > 0 && sample < SAMPLES; sample++) {
        barrier();
        times[sample] = now();
        for (int round = 0; round < rounds; round++)
            step();
        barrier();
        times[sample] = (now() - times[sample]) / rounds;
    }
    if (rounds > 0)
        report(row, times, SAMPLES);
}

int main(int argc, char **argv)
{
    memory = start(argv[argc > 0], sizeof word, MPI_THREAD_SINGLE);
    measure(argv + 2, "barrier", barrier, 100);
    measure(argv + 2, "make_and_free", make_and_free, 4);
    measure(argv + 2, "fence", fence, 50);
    measure(argv + 2, "lock_all", lock_all, 200);
    MPI_Win_lock_all(0, window);
    measure(argv + 2, "flush_all", flush_all, 500);
    MPI_Win_sync(window);
    check(*memory == word, "the last word has come");
    MPI_Win_unlock_all(window);
    return finish();
}
