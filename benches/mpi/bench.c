/* One-sided operations in plain MPI, for two ranks. It builds against any implementation.
 *
 * Usage: bench FLAVOR [threads]
 *
 * Rank 0 is the origin, and rank 1 waits in MPI. With "threads" it runs the one row that needs
 * MPI_THREAD_MULTIPLE, so that the others do not pay for that level. Every row checks what it moved. */

#include "common.h"

#include <pthread.h>

/* In elements of 8 bytes. */
enum { PAGE = 512, BLOCK = 8192, WHOLE = 131072, SCATTERED = 4096 };
enum { SAMPLES = 7, BURST = 64, APART = 16, OWNER = 1 };
static const double SAMPLE_SECONDS = 0.005, COMPUTE_SECONDS = 0.2;

static MPI_Group partner;
static MPI_Datatype dense, sparse;

/* The window, what is put into it, and what is got from it. */
static double *memory, data[WHOLE], fetched[WHOLE];

/* How a row synchronises around its operations. */
typedef enum { FLUSH, LOCK, FENCE, PSCW } sync_t;
/* Who else is at work. */
typedef enum { ALONE, OWNER_TOO, OWNER_COMPUTES, TWO_THREADS } company_t;
typedef enum { PUT, STRIDED_PUT, GET, SUM, FETCH_ADD, COMPARE_SWAP } verb_t;

typedef struct {
    const char *name;
    verb_t verb;
    /* Elements in an operation, and operations between two synchronisations. */
    int length, together;
    sync_t sync;
    company_t company;
} row_t;

static const row_t ROWS[] = {
    {"put_8", PUT, 1, 1, FLUSH, ALONE},
    {"get_8", GET, 1, 1, FLUSH, ALONE},
    {"put_4k", PUT, PAGE, 1, FLUSH, ALONE},
    {"put_1m", PUT, WHOLE, 1, FLUSH, ALONE},
    {"get_1m", GET, WHOLE, 1, FLUSH, ALONE},
    {"put_burst", PUT, 1, BURST, FLUSH, ALONE},
    {"put_strided", STRIDED_PUT, SCATTERED, 1, FLUSH, ALONE},
    {"fetch_add", FETCH_ADD, 1, 1, FLUSH, ALONE},
    {"contended_add", FETCH_ADD, 1, 1, FLUSH, OWNER_TOO},
    {"compare_swap", COMPARE_SWAP, 1, 1, FLUSH, ALONE},
    {"acc_8", SUM, 1, 1, FLUSH, ALONE},
    {"acc_burst", SUM, 1, BURST, FLUSH, ALONE},
    {"acc_64k", SUM, BLOCK, 1, FLUSH, ALONE},
    {"lock_put", PUT, 1, 1, LOCK, ALONE},
    {"fence_put", PUT, 1, 1, FENCE, ALONE},
    {"pscw_put", PUT, 1, 1, PSCW, ALONE},
    {"busy_fetch_add", FETCH_ADD, 1, 1, FLUSH, OWNER_COMPUTES},
    {"busy_put_burst", PUT, 1, BURST, FLUSH, OWNER_COMPUTES},
    {"put_2threads", PUT, 1, BURST, FLUSH, TWO_THREADS},
};

/* `round` counts the row's earlier synchronisations. */
static inline void operate(const row_t *row, int element, long round, long *old)
{
    static const long one = 1;
    static long expected, value;
    MPI_Aint at = starts[OWNER] + element * sizeof(double);
    int count = row->length;

    switch (row->verb) {
    case PUT:
        MPI_Put(data + element, count, MPI_DOUBLE, OWNER, at, count, MPI_DOUBLE, window);
        break;
    case STRIDED_PUT: MPI_Put(data, 1, dense, OWNER, at, 1, sparse, window); break;
    case GET: MPI_Get(fetched, count, MPI_DOUBLE, OWNER, at, count, MPI_DOUBLE, window); break;
    case SUM:
        MPI_Accumulate(data + element, count, MPI_DOUBLE, OWNER, at, count, MPI_DOUBLE, MPI_SUM,
                       window);
        break;
    case FETCH_ADD: MPI_Fetch_and_op(&one, old, MPI_LONG, OWNER, at, MPI_SUM, window); break;
    case COMPARE_SWAP:
        expected = round, value = round + 1;
        MPI_Compare_and_swap(&value, &expected, old, MPI_LONG, OWNER, at, window);
        break;
    }
}

typedef struct {
    const row_t *row;
    long from, rounds;
    /* The first element of its operations. */
    int offset;
} share_t;

static void *play_origin(void *argument)
{
    const share_t *share = argument;
    const row_t *row = share->row;

    for (long round = share->from, old = 0; round < share->from + share->rounds; round++) {
        if (row->sync == LOCK)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, OWNER, 0, window);
        if (row->sync == PSCW)
            MPI_Win_start(partner, 0, window);
        for (int i = 0; i < row->together; i++)
            operate(row, share->offset + i * APART, round, &old);
        switch (row->sync) {
        case FLUSH: MPI_Win_flush(OWNER, window); break;
        case LOCK: MPI_Win_unlock(OWNER, window); break;
        case FENCE: MPI_Win_fence(0, window); break;
        case PSCW: MPI_Win_complete(window); break;
        }
        if (row->verb >= FETCH_ADD)
            check(row->company == OWNER_TOO ? old >= round : old == round, row->name);
    }
    return NULL;
}

static void play_owner(share_t *share)
{
    const row_t *row = share->row;

    if (row->company == OWNER_TOO)
        play_origin(share);
    for (double end = now() + COMPUTE_SECONDS; row->company == OWNER_COMPUTES && now() < end;) {}
    for (long round = 0; row->sync == FENCE && round < share->rounds; round++)
        MPI_Win_fence(0, window);
    for (long round = 0; row->sync == PSCW && round < share->rounds; round++) {
        MPI_Win_post(partner, 0, window);
        MPI_Win_wait(window);
    }
}

/* Returns the origin's seconds on both ranks, and adds to the rounds that are `done`. */
static double sample(const row_t *row, long *done, long rounds)
{
    share_t mine = {row, *done, rounds, 0}, second = {row, *done, rounds, BURST * APART};
    double result[2], begun;
    MPI_Request request;
    pthread_t thread;

    MPI_Barrier(MPI_COMM_WORLD);
    begun = now();
    if (me == OWNER) {
        play_owner(&mine);
    } else if (row->company == OWNER_COMPUTES) {
        for (mine.rounds = 1; now() - begun < COMPUTE_SECONDS / 2; mine.from++)
            play_origin(&mine);
        rounds = mine.from - *done;
    } else if (row->company == TWO_THREADS) {
        check(pthread_create(&thread, NULL, play_origin, &second) == 0, "a second thread");
        play_origin(&mine);
        pthread_join(thread, NULL);
    } else {
        play_origin(&mine);
    }
    result[0] = now() - begun, result[1] = rounds;
    MPI_Ibcast(result, 2, MPI_DOUBLE, 0, MPI_COMM_WORLD, &request);
    /* Two threads need both cores of a small machine. */
    for (int has_come = 0; MPI_Test(&request, &has_come, MPI_STATUS_IGNORE), !has_come;)
        if (row->company == TWO_THREADS)
            nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    *done += result[1];
    return result[0];
}

static void check_effect(const row_t *row, long done)
{
    static double right[WHOLE];
    long count = row->company == OWNER_TOO ? 2 * done : done;
    int places = row->company == TWO_THREADS ? 2 * row->together : row->together;

    if (row->verb == GET) {
        check(me == OWNER || !memcmp(fetched, data, row->length * sizeof *data), row->name);
        return;
    }
    memset(right, 0, sizeof right);
    for (int place = 0; place < places; place++)
        for (int i = place * APART; i < place * APART + row->length; i++) {
            if (row->verb == STRIDED_PUT)
                right[3 * i] = data[2 * i];
            else
                right[i] = row->verb == SUM ? data[i] * done : data[i];
        }
    if (row->verb >= FETCH_ADD)
        memcpy(right, &count, sizeof count);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, me, 0, window);
    check(me != OWNER || !memcmp(memory, right, sizeof right), row->name);
    MPI_Win_unlock(me, window);
}

static void begin(const row_t *row)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, me, 0, window);
    for (int i = 0; i < WHOLE; i++)
        fetched[i] = 0, memory[i] = row->verb == GET ? data[i] : 0;
    MPI_Win_unlock(me, window);
    MPI_Barrier(MPI_COMM_WORLD);
    if (row->sync == FLUSH)
        MPI_Win_lock_all(0, window);
    if (row->sync == FENCE)
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
}

static void end(const row_t *row, long done)
{
    if (row->sync == FLUSH)
        MPI_Win_unlock_all(window);
    if (row->sync == FENCE)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Barrier(MPI_COMM_WORLD);
    check_effect(row, done);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void measure(const row_t *row)
{
    int samples = row->company == OWNER_COMPUTES ? 1 : SAMPLES;
    int operations = row->together * (row->company == TWO_THREADS ? 2 : 1);
    long done = 0, rounds = 1;
    double times[SAMPLES];

    begin(row);
    /* The first rounds connect, and may be slow by themselves. */
    for (int slow = 0; samples > 1 && slow < 2;) {
        if (sample(row, &done, rounds) < SAMPLE_SECONDS)
            rounds *= 2;
        else
            slow++;
    }
    for (int i = 0; i < samples; i++) {
        long before = done;
        times[i] = sample(row, &done, rounds);
        times[i] /= (done - before) * operations;
    }
    end(row, done);
    /* Rounds of puts and gets are all alike, so one is checked by itself. */
    if (row->verb <= GET) {
        begin(row);
        sample(row, &done, 1);
        end(row, 1);
    }
    report(row->name, times, samples);
}

int main(int argc, char **argv)
{
    bool threads = argc == 3 && !strcmp(argv[2], "threads");
    MPI_Group world;

    memory = start(argv[argc > 0], sizeof data, threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    check(ranks == 2, "it takes two ranks");
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_excl(world, 1, &me, &partner);
    MPI_Type_vector(SCATTERED, 1, 2, MPI_DOUBLE, &dense);
    MPI_Type_vector(SCATTERED, 1, 3, MPI_DOUBLE, &sparse);
    MPI_Type_commit(&dense);
    MPI_Type_commit(&sparse);
    for (int i = 0; i < WHOLE; i++)
        data[i] = i + 1;
    for (size_t i = 0; i < sizeof ROWS / sizeof *ROWS; i++)
        if (threads == (ROWS[i].company == TWO_THREADS))
            measure(&ROWS[i]);
    MPI_Type_free(&dense);
    MPI_Type_free(&sparse);
    return finish();
}
