/* Small operations in plain OpenSHMEM, for two PEs. It builds against any implementation.
 *
 * Prints a line for each row: its name, and the median time of an operation in nanoseconds.
 * With the argument "threads" it runs the one row that needs SHMEM_THREAD_MULTIPLE, so that the
 * others do not pay for that level. Every row checks what it moved. */

#include <pthread.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SAMPLES = 15, WINDOW = 64, TABLE = 1 << 20, THREADS = 2 };
static const double SAMPLE_SECONDS = 0.01;

/* All in the symmetric heap. */
static long *word, *slots, *order;
static unsigned long *table;
static int me;

static void check(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "wrong result: %s\n", what);
        shmem_global_exit(1);
    }
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

/* Each row runs `count` operations, a multiple of WINDOW, on zeroed memory. */

static void ping_pong(long count)
{
    for (long i = 1; i <= count / 2; i++) {
        if (me == 1)
            shmem_long_wait_until(word, SHMEM_CMP_EQ, i);
        shmem_long_p(word, i, 1 - me);
        if (me == 0)
            shmem_long_wait_until(word, SHMEM_CMP_EQ, i);
    }
}

static void put_quiet(long count)
{
    for (long i = 1; i <= count; i++) {
        shmem_putmem(word, &i, sizeof i, 1);
        shmem_quiet();
    }
    check(shmem_long_g(word, 1) == count, "put");
}

static void get(long count)
{
    long sum = 0, value;
    shmem_long_p(word, 1, 1);
    shmem_quiet();
    for (long i = 0; i < count; i++) {
        shmem_getmem(&value, word, sizeof value, 1);
        sum += value;
    }
    check(sum == count, "get");
}

static void put_windows(shmem_ctx_t context, long *to, long count)
{
    for (long done = WINDOW; done <= count; done += WINDOW) {
        for (int i = 0; i < WINDOW; i++)
            shmem_ctx_putmem_nbi(context, &to[i], &done, sizeof done, 1);
        shmem_ctx_quiet(context);
    }
    check(shmem_ctx_long_g(context, &to[WINDOW - 1], 1) == count, "non-blocking put");
}

static void put_rate(long count)
{
    put_windows(SHMEM_CTX_DEFAULT, slots, count);
}

static void fetch_add(long count)
{
    for (long i = 0; i < count; i++)
        check(shmem_long_atomic_fetch_add(word, 1, 1) == i, "fetch-add");
}

static void compare_swap(long count)
{
    for (long i = 0; i < count; i++)
        check(shmem_long_atomic_compare_swap(word, i, i + 1, 1) == i, "compare-swap");
}

static void add_rate(long count)
{
    for (long i = 0; i < count; i++)
        shmem_long_atomic_add(word, 1, 1);
    shmem_quiet();
    check(shmem_long_atomic_fetch(word, 1) == count, "add");
}

static void barrier(long count)
{
    for (long i = 0; i < count; i++)
        shmem_barrier_all();
}

/* Both PEs update both tables. Every update is made twice, which leaves them zero. */
static void random_updates(long count)
{
    for (int pass = 0; pass < 2; pass++) {
        unsigned long random = 88172645463325252 + me;
        for (long i = 0; i < count / 2; i++) {
            random ^= random << 13, random ^= random >> 7, random ^= random << 17;
            shmem_ulong_atomic_xor(&table[random % TABLE], random, random >> 63);
        }
    }
    shmem_quiet();
}

static pthread_barrier_t gate;
static long threads_count;

/* The threads outlive the samples, so that making their contexts is not timed. */
static void *put_from_thread(void *to)
{
    shmem_ctx_t context;
    check(shmem_ctx_create(SHMEM_CTX_PRIVATE, &context) == 0, "no private context");
    while (pthread_barrier_wait(&gate), threads_count > 0) {
        put_windows(context, to, threads_count);
        pthread_barrier_wait(&gate);
    }
    shmem_ctx_destroy(context);
    return NULL;
}

/* A target that is not needed naps, to leave its core to the second thread on a small machine. */
static void threaded_put_rate(long count)
{
    if (me == 0) {
        threads_count = count;
        pthread_barrier_wait(&gate);
        pthread_barrier_wait(&gate);
        shmem_long_atomic_set(word, 1, 1);
    } else if (shmem_ptr(word, 0)) {
        while (!shmem_long_test(word, SHMEM_CMP_EQ, 1))
            usleep(100);
    } else {
        shmem_long_wait_until(word, SHMEM_CMP_EQ, 1);
    }
}

struct row {
    const char *name;
    void (*run)(long count);
    enum { ONE_PE, BOTH_PES } runners;
    int operations_per_count;
};

/* PE 0 tells the other how many operations to run. */
static double sample(const struct row *row, long count)
{
    if (me == 0)
        shmem_long_p(order, count, 1);
    *word = 0;
    shmem_barrier_all();
    count = me == 0 ? count : *order;
    double start = now();
    if (me == 0 || row->runners == BOTH_PES)
        row->run(count);
    double seconds = now() - start;
    shmem_barrier_all();
    return seconds;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(const struct row *row)
{
    double times[SAMPLES];
    long count = WINDOW;
    for (int i = -SAMPLES; i < SAMPLES; i++) {
        double each = sample(row, count) / count;
        if (i >= 0)
            times[i] = each / row->operations_per_count;
        else if (each * count < SAMPLE_SECONDS)
            count *= each * count < SAMPLE_SECONDS / 8 ? 4 : 2;
    }
    qsort(times, SAMPLES, sizeof *times, ascending);
    if (me == 0)
        printf("%s %.2f\n", row->name, 1e9 * times[SAMPLES / 2]);
}

static void measure_threads(void)
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&gate, NULL, THREADS + 1);
    for (int i = 0; me == 0 && i < THREADS; i++)
        check(!pthread_create(&threads[i], NULL, put_from_thread, &slots[2 * i * WINDOW]), "thread");
    measure(&(struct row){"two_threads_put_rate", threaded_put_rate, BOTH_PES, THREADS});
    if (me == 0) {
        threads_count = 0;
        pthread_barrier_wait(&gate);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
}

int main(int argc, char **argv)
{
    static const struct row rows[] = {
        {"put_ping_pong", ping_pong, BOTH_PES, 1},
        {"put_quiet", put_quiet, ONE_PE, 1},
        {"get", get, ONE_PE, 1},
        {"put_rate", put_rate, ONE_PE, 1},
        {"fetch_add", fetch_add, ONE_PE, 1},
        {"compare_swap", compare_swap, ONE_PE, 1},
        {"add_rate", add_rate, ONE_PE, 1},
        {"barrier", barrier, BOTH_PES, 1},
        {"random_updates", random_updates, BOTH_PES, 1},
    };
    int threaded = argc > 1 && strcmp(argv[1], "threads") == 0, provided;
    int level = threaded ? SHMEM_THREAD_MULTIPLE : SHMEM_THREAD_SINGLE;
    if (shmem_init_thread(level, &provided) != 0)
        return 1;
    check(provided >= level && shmem_n_pes() == 2, "it needs two PEs, and its thread level");
    me = shmem_my_pe();
    word = shmem_align(128, 128);
    order = shmem_align(128, 128);
    slots = shmem_align(128, 2 * THREADS * WINDOW * sizeof *slots);
    table = shmem_calloc(TABLE, sizeof *table);
    check(word && order && slots && table, "the heap is too small");

    if (threaded)
        measure_threads();
    for (size_t i = 0; !threaded && i < sizeof rows / sizeof *rows; i++)
        measure(&rows[i]);
    for (long i = 0; i < TABLE; i++)
        check(table[i] == 0, "random updates");
    shmem_finalize();
    return 0;
}
