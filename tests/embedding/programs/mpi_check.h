/* What the MPI programs share. Include it first. */
#define _GNU_SOURCE
#include <mpi.h>
#include <stdbool.h>

#define EXPLAIN fprintf(stderr, "rank %d, %s\n", rank, subject)
#include "check.h"
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static int rank, size;
/* What is being tested, for the message of a failure. */
static char subject[200];

static inline int class_of(int code)
{
    MPI_Error_class(code, &code);
    return code;
}

static inline void start(int thread_level)
{
    int provided;

    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
}

static inline int finish(void)
{
    MPI_Finalize();
    printf("rank %d is content\n", rank);
    return 0;
}
