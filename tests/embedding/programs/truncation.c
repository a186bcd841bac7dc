/* Receives that are too short, for every protocol. The two ranks take turns to send. */
#include "mpi_check.h"

enum { LONGEST = 1 << 18, UNTOUCHED = 0xee };

static unsigned char sent[2 * LONGEST], got[2 * LONGEST + 64];

static MPI_Datatype bytes(int count, int stride)
{
    MPI_Datatype type;

    MPI_Type_vector(count, 1, stride, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

static void transfer(int sender, int length, int room, int send_stride, int stride, bool is_posted)
{
    MPI_Datatype type = rank == sender ? bytes(length, send_stride) : bytes(room, stride);
    MPI_Request request;

    sprintf(subject, "%d bytes into %d, strides %d and %d, posted %d", length, room, send_stride,
            stride, is_posted);
    if (rank == sender) {
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK(MPI_Send(sent, 1, type, !rank, 0, MPI_COMM_WORLD) == MPI_SUCCESS);
    } else {
        memset(got, UNTOUCHED, 2 * length + 64);
        if (is_posted)
            MPI_Irecv(got, 1, type, sender, 0, MPI_COMM_WORLD, &request);
        MPI_Barrier(MPI_COMM_WORLD);
        if (!is_posted) {
            MPI_Probe(sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Irecv(got, 1, type, sender, 0, MPI_COMM_WORLD, &request);
        }
        CHECK(class_of(MPI_Wait(&request, MPI_STATUS_IGNORE))
              == (room < length ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
        for (int i = 0; i < 2 * length + 64; i++) {
            bool is_inside = i % stride == 0 && i / stride < room;

            CHECK(got[i] == (is_inside ? sent[i / stride * send_stride] : UNTOUCHED));
        }
    }
    MPI_Type_free(&type);
}

int main(void)
{
    const int lengths[] = {2, 8, 256, 257, 4000, 16000, 16384, 70000, LONGEST};

    start(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < COUNT(sent); i++)
        sent[i] = i % 199;
    for (int i = 0; i < COUNT(lengths); i++) {
        const int rooms[] = {0, lengths[i] / 2, lengths[i] - 1, lengths[i]};

        for (int j = 0; j < COUNT(rooms); j++)
            for (int way = 0; way < 8; way++)
                transfer(i % 2, lengths[i], rooms[j], 1 + way % 2, 1 + way / 2 % 2, way / 4);
    }
    return finish();
}
