/* The short paths of two ranks, for callgrind to count. The argument names one.
 *
 * Counting is on only inside the calls, and a call begins only once what it needs has arrived, so
 * that no spinning is counted. The ranks tell each other that through a word in shared memory. */
#include <ferry.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <valgrind/callgrind.h>

enum { WARM_UP = 200, ROUNDS = 1000, BURST = 64 };

#define COUNTED(calls)                                                                            \
    do {                                                                                          \
        if (number >= WARM_UP)                                                                     \
            CALLGRIND_TOGGLE_COLLECT;                                                             \
        calls;                                                                                    \
        if (number >= WARM_UP)                                                                     \
            CALLGRIND_TOGGLE_COLLECT;                                                             \
    } while (0)

static int rank, number;
static atomic_long *step;
static long word, words[BURST * 8];
static MPI_Win window;
static const ferry_context_t *context;

static void check(ferry_status_t status)
{
    if (status != FERRY_OK) {
        fprintf(stderr, "%s\n", ferry_last_error());
        exit(1);
    }
}

static void poll_host(void)
{
    int found;

    MPI_Iprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

static void wait_for_step(long value)
{
    while (atomic_load(step) < value)
        ;
}

static void mapped_put(void)
{
    COUNTED(MPI_Put(&word, 1, MPI_LONG, 1, 0, 1, MPI_LONG, window); MPI_Win_flush(1, window));
}

/* The target counts its polls in `step`, so some of them later it has answered. */
static void created_put(void)
{
    COUNTED(MPI_Put(&word, 1, MPI_LONG, 1, 0, 1, MPI_LONG, window));
    wait_for_step(atomic_load(step) + 64);
    COUNTED(MPI_Win_flush(1, window));
}

static void created_burst(void)
{
    COUNTED(for (int i = 0; i < BURST; i++) MPI_Put(&word, 1, MPI_LONG, 1, 8 * i, 1, MPI_LONG, window));
    MPI_Win_flush(1, window);
}

static void ferry_receive(void)
{
    ferry_message_t *message;

    check(ferry_recv(context, 0, &message));
    ferry_message_free(message);
}

/* The first rounds connect, which takes progress on both ranks. */
static void in_turns(void (*send)(void), void (*receive)(void))
{
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) {
            COUNTED(send());
            atomic_fetch_add(step, 1);
            continue;
        }
        if (number >= WARM_UP)
            wait_for_step(2 * number + sender + 1);
        COUNTED(receive());
    }
}

static void ferry_send_word(void)
{
    check(ferry_send(context, (ferry_port_t){1 - rank, 0}, 0, NULL, 0, &word, sizeof word));
}

static void mpi_send(void)
{
    MPI_Send(&word, 1, MPI_LONG, 1 - rank, 0, MPI_COMM_WORLD);
}

static void mpi_receive(void)
{
    MPI_Recv(&word, 1, MPI_LONG, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static int gather(void *unused, const void *mine, size_t length, void *all)
{
    (void)unused;
    return MPI_Allgather(mine, (int)length, MPI_BYTE, all, (int)length, MPI_BYTE, MPI_COMM_WORLD);
}

static void count_messages(void)
{
    ferry_bootstrap_t ranks = {sizeof ranks, (uint32_t)rank, 2, gather, NULL};
    ferry_context_t *private;
    ferry_job_t *job;

    check(ferry_job_init(NULL, &ranks, &job));
    check(ferry_context_new(ferry_job_engine(job), 0, &private));
    context = private;
    for (number = 0; number < WARM_UP + ROUNDS; number++)
        in_turns(ferry_send_word, ferry_receive);
    ferry_context_free(private);
    check(ferry_job_finalize(job));
}

static void count_puts(void (*put)(void))
{
    void *base;

    if (put == mapped_put)
        MPI_Win_allocate(sizeof words, sizeof word, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    else
        MPI_Win_create(words, sizeof words, sizeof word, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    for (number = 0; rank == 0 && number < WARM_UP + ROUNDS; number++)
        put();
    if (rank == 0)
        atomic_store(step + 1, 1);
    for (; rank == 1 && !atomic_load(step + 1); atomic_fetch_add(step, 1))
        poll_host();
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    const char *path = argc > 1 ? argv[1] : "";
    MPI_Aint size;
    MPI_Win steps;
    int unit;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate_shared(2 * sizeof *step, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &step, &steps);
    MPI_Win_shared_query(steps, 0, &size, &unit, &step);
    if (strcmp(path, "mapped_put") == 0)
        count_puts(mapped_put);
    else if (strcmp(path, "created_put") == 0)
        count_puts(created_put);
    else if (strcmp(path, "created_burst") == 0)
        count_puts(created_burst);
    else if (strcmp(path, "message") == 0)
        count_messages();
    else if (strcmp(path, "mpi_ping_pong") == 0)
        for (number = 0; number < WARM_UP + ROUNDS; number++)
            in_turns(mpi_send, mpi_receive);
    else
        MPI_Abort(MPI_COMM_WORLD, 2);
    MPI_Win_free(&steps);
    MPI_Finalize();
    return 0;
}
