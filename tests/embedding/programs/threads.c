/* Threads of rank 0 send to rank 1. The arguments are a scenario, and a file of zeros through which
 * the ranks signal each other without MPI. */
#include "mpi_check.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>

/* ob1 gives short messages to btl_sendi first, and long ones to btl_send. */
enum { LONG_EVERY = 1000, LONG_LENGTH = 100, MOST_THREADS = 8 };

static atomic_int *stage;
/* Message i starts with the number i. */
static int *numbers;
static MPI_Request *requests;

static void await_stage(int wanted)
{
    while (atomic_load(stage) < wanted)
        sched_yield();
}

static pthread_t spawn(void *(*body)(void *), long argument)
{
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, body, (void *)argument) == 0);
    return thread;
}

static void join(pthread_t thread)
{
    CHECK(pthread_join(thread, NULL) == 0);
}

static void run_threads(int count, void *(*body)(void *))
{
    pthread_t threads[MOST_THREADS];

    for (int i = 0; i < count; i++)
        threads[i] = spawn(body, i);
    for (int i = 0; i < count; i++)
        join(threads[i]);
}

static void prepare_messages(int count)
{
    numbers = malloc((count + LONG_LENGTH) * sizeof *numbers);
    requests = malloc(count * sizeof *requests);
    for (int i = 0; i < count + LONG_LENGTH; i++)
        numbers[i] = i;
}

static int length_of(int number)
{
    return number % LONG_EVERY ? 1 : LONG_LENGTH;
}

static void start_sends(int from, int to)
{
    for (int i = from; i < to; i++)
        MPI_Isend(numbers + i, length_of(i), MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[i]);
}

static void receive(int from, int to, MPI_Comm comm)
{
    int got[LONG_LENGTH], length;
    MPI_Status status;

    for (int i = from; i < to; i++) {
        MPI_Recv(got, LONG_LENGTH, MPI_INT, 0, 0, comm, &status);
        MPI_Get_count(&status, MPI_INT, &length);
        CHECK(length == length_of(i) && got[0] == i && got[length - 1] == i + length - 1);
    }
}

static int count_unfinished(int from, int to)
{
    int count = 0;

    /* A send that left at once has the same request as any other such send. */
    for (int i = from + 1; i < to; i++)
        count += requests[i] != requests[i - 1];
    return count;
}

/* The threads send on one communicator, one after the other, so the order is known. The long runs
 * exceed ob1's sequence numbers, and the short ones mix the contexts. The receiver starts only when
 * half have been posted. */
enum { MILLION = 1000000, RELAY_THREADS = 4 };
static sem_t batons[RELAY_THREADS];
static int next_number, next_run;

static void *relay(void *argument)
{
    long index = (long)argument;

    for (bool is_over = false; !is_over;) {
        int run, from, to, found;

        CHECK(sem_wait(&batons[index]) == 0);
        run = next_run++ % 1001;
        from = next_number;
        to = from + (run == 0 ? 70000 : 1 + run * run % 97);
        next_number = to = to < MILLION ? to : MILLION;
        start_sends(from, to);
        if (to > MILLION / 2) {
            atomic_store(stage, 1);
            MPI_Iprobe(1, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        }
        is_over = to == MILLION;
        CHECK(sem_post(&batons[(index + 1) % RELAY_THREADS]) == 0);
    }
    return NULL;
}

static void million(void)
{
    if (rank == 1) {
        await_stage(1);
        receive(0, MILLION, MPI_COMM_WORLD);
        return;
    }
    prepare_messages(MILLION);
    for (int i = 0; i < RELAY_THREADS; i++)
        CHECK(sem_init(&batons[i], 0, i == 0) == 0);
    run_threads(RELAY_THREADS, relay);
    CHECK(count_unfinished(0, MILLION) > 4 << 16);
    for (int i = 0; i < MILLION; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

/* All threads send at once, each on a communicator of its own and with blocking calls. */
enum { CROWD_MESSAGES = 12000 };
static MPI_Comm comms[MOST_THREADS];
static pthread_barrier_t all_have_sent;

static void *stream(void *argument)
{
    MPI_Comm comm = comms[(long)argument];

    for (int i = 0; i < CROWD_MESSAGES; i++) {
        MPI_Send(numbers + i, length_of(i), MPI_INT, 1, 0, comm);
        if (i == 0)
            pthread_barrier_wait(&all_have_sent);
    }
    return NULL;
}

static void crowd(void)
{
    for (int i = 0; i < MOST_THREADS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    prepare_messages(CROWD_MESSAGES);
    CHECK(pthread_barrier_init(&all_have_sent, NULL, MOST_THREADS) == 0);
    if (rank == 0)
        run_threads(MOST_THREADS, stream);
    for (int from = 0; rank == 1 && from < CROWD_MESSAGES; from += LONG_EVERY)
        for (int i = 0; i < MOST_THREADS; i++)
            receive(from, from + LONG_EVERY, comms[i]);
}

/* One thread queues sends and stays out of MPI. Then many threads, one after the other, queue more
 * and exit, so they all get the same context. The main thread only receives. */
enum { IDLER_MESSAGES = 70000, LEAVERS = 100, LEAVER_MESSAGES = 200 };
enum { ABSENT_MESSAGES = IDLER_MESSAGES + LEAVERS * LEAVER_MESSAGES };
static sem_t has_sent, may_exit;

static void *send_and_idle(void *unused)
{
    start_sends(0, IDLER_MESSAGES);
    CHECK(sem_post(&has_sent) == 0 && sem_wait(&may_exit) == 0);
    return unused;
}

static void *send_and_exit(void *argument)
{
    int from = IDLER_MESSAGES + (long)argument * LEAVER_MESSAGES;

    start_sends(from, from + LEAVER_MESSAGES);
    return NULL;
}

static void absent(void)
{
    pthread_t idler;

    if (rank == 1) {
        await_stage(1);
        receive(0, ABSENT_MESSAGES, MPI_COMM_WORLD);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
        return;
    }
    prepare_messages(ABSENT_MESSAGES);
    CHECK(sem_init(&has_sent, 0, 0) == 0 && sem_init(&may_exit, 0, 0) == 0);
    idler = spawn(send_and_idle, 0);
    CHECK(sem_wait(&has_sent) == 0);
    for (int i = 0; i < LEAVERS; i++)
        join(spawn(send_and_exit, i));
    CHECK(count_unfinished(0, IDLER_MESSAGES) > 0);
    CHECK(count_unfinished(IDLER_MESSAGES, ABSENT_MESSAGES) > 0);
    atomic_store(stage, 1);
    MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(ABSENT_MESSAGES, requests, MPI_STATUSES_IGNORE);
    CHECK(sem_post(&may_exit) == 0);
    join(idler);
}

/* Each receive is its thread's only MPI call, and the next begins only once the send has ended. */
enum { ANSWERS = 4 };

static void *receive_once(void *argument)
{
    int round = (long)argument, got = -1;

    await_stage(round);
    MPI_Recv(&got, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(got == round);
    await_stage(ANSWERS);
    return NULL;
}

static void answer(void)
{
    if (rank == 1)
        run_threads(ANSWERS, receive_once);
    for (int round = 0; rank == 0 && round < ANSWERS; round++) {
        MPI_Ssend(&round, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        atomic_store(stage, round + 1);
    }
}

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        void (*run)(void);
        int receivers_level;
    } scenarios[] = {
        {"million", million, MPI_THREAD_MULTIPLE},
        {"crowd", crowd, MPI_THREAD_MULTIPLE},
        {"absent", absent, MPI_THREAD_SINGLE},
        {"answer", answer, MPI_THREAD_MULTIPLE},
    };
    const char *own_rank = getenv("OMPI_COMM_WORLD_RANK");
    int chosen = 0;

    CHECK(argc == 3 && own_rank);
    while (strcmp(scenarios[chosen].name, argv[1]) != 0)
        CHECK(++chosen < COUNT(scenarios));
    stage = mmap(NULL, sizeof *stage, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[2], O_RDWR), 0);
    CHECK(stage != MAP_FAILED);
    start(atoi(own_rank) == 0 ? MPI_THREAD_MULTIPLE : scenarios[chosen].receivers_level);
    scenarios[chosen].run();
    return finish();
}
