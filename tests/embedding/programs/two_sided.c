/* Point-to-point and collective traffic of every protocol, from two threads. It makes no window. */
#include <mpi.h>
#include <pthread.h>

#define EXPLAIN fprintf(stderr, "rank %d\n", rank)
#include "check.h"

enum { LONGEST = 1 << 20, FLOOD = 3000 };

static int rank, size;

static void exchange(MPI_Comm comm, int count, int stride)
{
    int *out = malloc(2 * LONGEST * sizeof *out), *in = calloc(2 * LONGEST, sizeof *in);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    MPI_Datatype type;

    for (int i = 0; i < count * stride; i++)
        out[i] = 7 * i + rank;
    MPI_Type_vector(count, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(out, 1, type, next, 0, in, 1, type, previous, 0, comm, MPI_STATUS_IGNORE);
    for (int i = 0; i <= count * stride && i < 2 * LONGEST; i++)
        CHECK(in[i] == (i % stride || i == count * stride ? 0 : 7 * i + previous));
    MPI_Type_free(&type);
    free(out);
    free(in);
}

/* More than ferry's queue holds, before anybody receives. */
static void flood(MPI_Comm comm)
{
    int (*items)[500] = malloc(FLOOD * sizeof *items), got[500];
    MPI_Request *requests = malloc(FLOOD * sizeof *requests);

    for (int i = 0; i < FLOOD; i++) {
        items[i][499] = i;
        MPI_Isend(items[i], 500, MPI_INT, (rank + 1) % size, 1, comm, &requests[i]);
    }
    for (int i = 0; i < FLOOD; i++) {
        MPI_Recv(got, 500, MPI_INT, MPI_ANY_SOURCE, 1, comm, MPI_STATUS_IGNORE);
        CHECK(got[499] == i);
    }
    MPI_Waitall(FLOOD, requests, MPI_STATUSES_IGNORE);
    free(requests);
    free(items);
}

/* Each arrival starts a get, and none may wait inside the one before. */
static void many_large(void)
{
    enum { MESSAGES = 20000, BYTES = 20 << 10 };
    static MPI_Request requests[MESSAGES];
    char *bytes = calloc(rank == 1 ? MESSAGES : 1, BYTES);

    bytes[BYTES - 1] = rank == 0;
    for (size_t i = 0; rank == 1 && i < MESSAGES; i++)
        MPI_Irecv(bytes + i * BYTES, BYTES, MPI_BYTE, 0, 2, MPI_COMM_WORLD, &requests[i]);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; rank == 0 && i < MESSAGES; i++)
        MPI_Isend(bytes, BYTES, MPI_BYTE, 1, 2, MPI_COMM_WORLD, &requests[i]);
    MPI_Waitall(rank < 2 ? MESSAGES : 0, requests, MPI_STATUSES_IGNORE);
    for (size_t i = 1; rank == 1 && i <= MESSAGES; i++)
        CHECK(bytes[i * BYTES - 1] == 1);
    free(bytes);
}

static void *traffic(void *communicator)
{
    const int counts[] = {0, 1, 60, 2060, 4090, 4096, 16384, 100001, LONGEST};
    MPI_Comm comm = *(MPI_Comm *)communicator;
    int sum = rank + 1;

    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        for (int stride = 1; stride <= 2; stride++)
            exchange(comm, counts[i], stride);
    flood(comm);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == size * (size + 1) / 2);
    return NULL;
}

int main(int argc, char **argv)
{
    MPI_Comm comms[2] = {MPI_COMM_WORLD};
    pthread_t thread;
    int provided;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    pthread_create(&thread, NULL, traffic, &comms[1]);
    traffic(&comms[0]);
    pthread_join(thread, NULL);
    many_large();
    MPI_Finalize();
    printf("rank %d is content\n", rank);
    return 0;
}
