/* Three ranks leave windows to MPI_Finalize, in every kind of epoch. */
#include "mpi_check.h"

enum { LOCKED_ALL, LOCKED, STARTED, EXPOSED, FENCED, FREED_LATE, WINDOWS };

static MPI_Win windows[WINDOWS];
static int *cells[WINDOWS];

static MPI_Group only(int member)
{
    MPI_Group world, group;

    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &member, &group);
    return group;
}

/* A library may still use its window when MPI_Finalize deletes the attributes of MPI_COMM_SELF. */
static int free_late(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_unlock_all(windows[FREED_LATE]);
    return MPI_Win_free(&windows[FREED_LATE]);
}

int main(int argc, char **argv)
{
    static const int seven = 7;
    MPI_Win placeholder;
    int key, *unused;

    start(MPI_THREAD_SINGLE);
    /* Rank 0 fills a gap in its table of windows, so the host frees them in another order there. */
    if (rank == 0)
        MPI_Win_allocate(0, 1, MPI_INFO_NULL, MPI_COMM_SELF, &unused, &placeholder);
    for (int i = 0; i < WINDOWS; i++) {
        if (i % 2)
            MPI_Win_allocate(4, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &cells[i], &windows[i]);
        else
            MPI_Win_create(cells[i] = malloc(4), 4, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &windows[i]);
        *cells[i] = 0;
        if (rank == 0 && i == FENCED - 1)
            MPI_Win_free(&placeholder);
    }
    MPI_Win_lock_all(0, windows[FREED_LATE]);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_late, &key, NULL);
    MPI_Win_fence(0, windows[FENCED]);
    MPI_Put(&seven, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, windows[FENCED]);
    if (rank == 0) {
        MPI_Win_lock_all(0, windows[LOCKED_ALL]);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, windows[LOCKED]);
        MPI_Put(&seven, 1, MPI_INT, 2, 0, 1, MPI_INT, windows[LOCKED]);
        MPI_Win_flush(2, windows[LOCKED]);
        MPI_Win_start(only(1), 0, windows[STARTED]);
        MPI_Put(&seven, 1, MPI_INT, 1, 0, 1, MPI_INT, windows[STARTED]);
    } else if (rank == 1) {
        MPI_Win_post(only(0), 0, windows[STARTED]);
    } else {
        MPI_Win_post(only(1), 0, windows[EXPOSED]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (argc > 1 && strcmp(argv[1], "free-late") == 0) {
        MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    } else if (rank == 1) {
        /* These wait for what only rank 0's MPI_Finalize ends. */
        MPI_Win_wait(windows[STARTED]);
        CHECK(*cells[STARTED] == 7);
    } else if (rank == 2) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, windows[LOCKED]);
        CHECK(*cells[LOCKED] == 7);
    }
    return finish();
}
