/* Rank 0 sends far more than ob1's 16-bit sequence numbers can tell apart, faster than ferry takes
 * it. With the argument `threads`, two threads do so at once toward the same rank. */
#include "mpi_check.h"

#include <pthread.h>

enum { MESSAGES = 250000, LONG_EVERY = 1000, LONG_LENGTH = 100, PROGRESS_EVERY = 500 };

static void *stream(void *communicator)
{
    MPI_Comm comm = *(MPI_Comm *)communicator;
    MPI_Request *requests = malloc(MESSAGES * sizeof *requests);
    int *numbers = calloc(MESSAGES + LONG_LENGTH, sizeof *numbers), got[LONG_LENGTH], found;

    for (int i = 0; i < MESSAGES; i++)
        numbers[i] = i;
    MPI_Barrier(comm);
    /* ob1 gives the short ones to btl_sendi first, and the long ones to btl_send. */
    for (int i = 0; rank == 0 && i < MESSAGES; i++) {
        MPI_Isend(numbers + i, i % LONG_EVERY ? 1 : LONG_LENGTH, MPI_INT, 1, 0, comm, &requests[i]);
        /* This makes room for new sends while older ones still wait. */
        if (i > MESSAGES / 2 && i % PROGRESS_EVERY == 0)
            MPI_Iprobe(1, 1, comm, &found, MPI_STATUS_IGNORE);
    }
    for (int i = 0; rank == 1 && i < MESSAGES; i++) {
        MPI_Recv(got, LONG_LENGTH, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
        CHECK(got[0] == i);
    }
    for (int i = 0; rank == 0 && i < MESSAGES; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    free(numbers);
    free(requests);
    return NULL;
}

int main(int argc, char **argv)
{
    bool has_threads = argc > 1 && strcmp(argv[1], "threads") == 0;
    MPI_Comm comms[2] = {MPI_COMM_WORLD};
    pthread_t thread;

    start(has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    if (has_threads)
        CHECK(pthread_create(&thread, NULL, stream, &comms[1]) == 0);
    stream(&comms[0]);
    if (has_threads)
        pthread_join(thread, NULL);
    return finish();
}
