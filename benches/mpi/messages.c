/* Sends and receives between two ranks. A row's time is for one message. */
#include "common.h"

enum { MOST = 1 << 20, SAMPLES = 7, BURST = 64 };
typedef enum { PING_PONG, STREAM, EXCHANGE, ALLREDUCE } pattern_t;

static char outgoing[MOST], incoming[8 * MOST];

/* Returns the number of messages that follow each other in it. */
static int step(pattern_t pattern, int count, MPI_Datatype type)
{
    int burst = count == MOST ? 8 : BURST;
    MPI_Request requests[BURST];

    switch (pattern) {
    case PING_PONG:
        if (me == 0)
            MPI_Send(outgoing, count, type, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(incoming, count, type, !me, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (me == 1)
            MPI_Send(outgoing, count, type, 0, 0, MPI_COMM_WORLD);
        return 2;
    case STREAM:
        for (int i = 0; i < burst; i++) {
            if (me == 0)
                MPI_Isend(outgoing, count, type, 1, 0, MPI_COMM_WORLD, &requests[i]);
            else
                MPI_Irecv(incoming + i * count, count, type, 0, 0, MPI_COMM_WORLD, &requests[i]);
        }
        for (int i = 0; i < burst; i++)
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        MPI_Bcast(incoming, 1, MPI_BYTE, 1, MPI_COMM_WORLD);
        return burst;
    case EXCHANGE:
        MPI_Sendrecv(outgoing, count, type, !me, 0, incoming, count, type, !me, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        return 1;
    default: MPI_Allreduce(outgoing, incoming, 1, MPI_UINT64_T, MPI_MAX, MPI_COMM_WORLD); return 1;
    }
}

static void measure(const char *row, pattern_t pattern, int count, MPI_Datatype type)
{
    int bytes = type == MPI_BYTE ? count : 32 << 10, wanted = 20 + (1 << 22) / (bytes + 4096);
    double times[SAMPLES];

    memset(incoming, 0, sizeof incoming);
    for (int sample = 0; sample < SAMPLES; sample++) {
        int messages = 0;

        MPI_Barrier(MPI_COMM_WORLD);
        times[sample] = now();
        while (messages < wanted)
            messages += step(pattern, count, type);
        times[sample] = (now() - times[sample]) / messages;
    }
    check((me == 0 && pattern == STREAM) || !memcmp(incoming, outgoing, count), row);
    report(row, times, SAMPLES);
}

int main(int argc, char **argv)
{
    MPI_Datatype every_second;

    start(argv[argc > 0], 8, MPI_THREAD_SINGLE);
    check(ranks == 2, "it takes two ranks");
    memset(outgoing, 7, sizeof outgoing);
    MPI_Type_vector(4096, 1, 2, MPI_DOUBLE, &every_second);
    MPI_Type_commit(&every_second);
    measure("ping_pong_8", PING_PONG, 8, MPI_BYTE);
    measure("ping_pong_1k", PING_PONG, 1 << 10, MPI_BYTE);
    measure("ping_pong_16k", PING_PONG, 16 << 10, MPI_BYTE);
    measure("ping_pong_128k", PING_PONG, 128 << 10, MPI_BYTE);
    measure("ping_pong_1m", PING_PONG, MOST, MPI_BYTE);
    measure("ping_pong_strided", PING_PONG, 1, every_second);
    measure("stream_8", STREAM, 8, MPI_BYTE);
    measure("stream_4k", STREAM, 4 << 10, MPI_BYTE);
    measure("stream_1m", STREAM, MOST, MPI_BYTE);
    measure("exchange_8", EXCHANGE, 8, MPI_BYTE);
    measure("exchange_64k", EXCHANGE, 64 << 10, MPI_BYTE);
    measure("allreduce_8", ALLREDUCE, 8, MPI_BYTE);
    MPI_Type_free(&every_second);
    return finish();
}
