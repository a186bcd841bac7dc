/* Puts, gets, accumulates and sends of every size from 8 bytes to 16 MiB, for two ranks. Each is waited
 * for. In the rows that end in _fresh the source is written before each, and that is timed too. */
#include "common.h"

enum { MOST = (16 << 20) / sizeof(double), SAMPLES = 5 };
typedef enum { PUT, GET, ACCUMULATE, SEND } verb_t;

static double *memory, buffer[MOST];

static void fill(double *words, int count, double value)
{
    for (int i = 0; i < count; i++)
        words[i] = value;
}

static void operate(verb_t verb, int count)
{
    if (verb == SEND) {
        for (int sender = 0; sender < 2; sender++) {
            if (me == sender)
                MPI_Send(buffer, me ? 0 : count, MPI_DOUBLE, !me, 0, MPI_COMM_WORLD);
            else
                MPI_Recv(memory, count, MPI_DOUBLE, !me, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        return;
    }
    if (verb == PUT)
        MPI_Put(buffer, count, MPI_DOUBLE, 1, starts[1], count, MPI_DOUBLE, window);
    else if (verb == GET)
        MPI_Get(buffer, count, MPI_DOUBLE, 1, starts[1], count, MPI_DOUBLE, window);
    else
        MPI_Accumulate(buffer, count, MPI_DOUBLE, 1, starts[1], count, MPI_DOUBLE, MPI_SUM, window);
    MPI_Win_flush(1, window);
}

static void measure(verb_t verb, int count, bool is_fresh)
{
    int rounds = 2 + (1 << 19) / (count + 512);
    double times[SAMPLES], *result = verb == GET ? buffer : memory;
    char row[40];

    fill(buffer, count, verb != GET);
    fill(memory, count, verb == GET);
    MPI_Win_sync(window);
    for (int sample = 0; sample < SAMPLES; sample++) {
        MPI_Barrier(MPI_COMM_WORLD);
        times[sample] = now();
        for (int round = 0; (me == 0 || verb == SEND) && round < rounds; round++) {
            if (is_fresh && me == 0)
                fill(buffer, count, 1);
            operate(verb, count);
        }
        times[sample] = (now() - times[sample]) / rounds;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(window);
    sprintf(row, "%s_%zu%s", (char *[]){"put", "get", "acc", "send"}[verb], count * sizeof *buffer,
            is_fresh ? "_fresh" : "");
    for (int i = 0; me == (verb != GET) && i < count; i++)
        check(result[i] == (verb == ACCUMULATE ? SAMPLES * rounds : 1), row);
    report(row, times, SAMPLES);
}

int main(int argc, char **argv)
{
    memory = start(argv[argc > 0], sizeof buffer, MPI_THREAD_SINGLE);
    check(ranks == 2, "it takes two ranks");
    MPI_Win_lock_all(0, window);
    for (verb_t verb = PUT; verb <= SEND; verb++)
        for (int is_fresh = 0; is_fresh <= (verb != GET); is_fresh++)
            for (int count = 1; count <= MOST; count *= 2)
                measure(verb, count, is_fresh);
    MPI_Win_unlock_all(window);
    return finish();
}
