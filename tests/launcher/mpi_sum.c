/* Sums the ranks with MPI. Given an argument, rank 1 aborts instead. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int rank, sum, on_host;
    MPI_Comm host;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &on_host);
    if (argc > 1 && rank == 1)
        MPI_Abort(MPI_COMM_WORLD, 42);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d: sum %d, %d on this host\n", rank, sum, on_host);
    MPI_Comm_free(&host);
    return MPI_Finalize();
}
