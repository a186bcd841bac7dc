/* Ranks that go away. The argument says how:
 *   die, die-with-window   the last rank is killed while the others wait for its message
 *   spawn                  children disconnect and finalize while their parents go on
 *   spawn-and-die          they disconnect and are killed, while a bystander job stays connected
 *   spawn-with-window      they leave a window that they share with the parents to MPI_Finalize */
#include "mpi_check.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

enum { CHILDREN = 2 };

static MPI_Win touch_all_through_window(MPI_Comm comm)
{
    int *cell, one = 1, members;
    MPI_Win win;

    MPI_Comm_size(comm, &members);
    MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, comm, &cell, &win);
    *cell = 0;
    MPI_Win_fence(0, win);
    for (int member = 0; member < members; member++)
        MPI_Accumulate(&one, 1, MPI_INT, member, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK(*cell == members);
    return win;
}

static void die(bool has_window)
{
    int numbers[2][8] = {{0}};

    if (has_window)
        touch_all_through_window(MPI_COMM_WORLD);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Alltoall(numbers[0], 1, MPI_INT, numbers[1], 1, MPI_INT, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == size - 1)
        raise(SIGKILL);
    MPI_Recv(numbers[0], 1, MPI_INT, size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(!"the receive ends");
}

static void make_progress(void)
{
    int found;

    MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    sched_yield();
}

static void spawn(char **argv, bool leaves_window)
{
    int pids[CHILDREN], pid = getpid();
    MPI_Comm parent, others, all, bystander = MPI_COMM_NULL;
    MPI_Win win;

    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL && strcmp(argv[1], "bystander") == 0) {
        MPI_Barrier(parent);
        MPI_Comm_disconnect(&parent);
        return;
    }
    if (parent == MPI_COMM_NULL && strstr(argv[1], "die"))
        MPI_Comm_spawn(argv[0], (char *[]){"bystander", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                       &bystander, MPI_ERRCODES_IGNORE);
    if ((others = parent) == MPI_COMM_NULL)
        MPI_Comm_spawn(argv[0], argv + 1, CHILDREN, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others,
                       MPI_ERRCODES_IGNORE);
    if (leaves_window) {
        MPI_Intercomm_merge(others, parent != MPI_COMM_NULL, &all);
        win = touch_all_through_window(all);
        /* With two such communicators left, Open MPI 5's own MPI_Finalize hangs or crashes. */
        MPI_Comm_free(&all);
        /* The children are in MPI_Finalize or near it, and their memory must stay reachable. */
        for (double since = MPI_Wtime(); parent == MPI_COMM_NULL && MPI_Wtime() - since < 0.5;) {
            MPI_Win_lock(MPI_LOCK_SHARED, size, 0, win);
            MPI_Get(&pid, 1, MPI_INT, size, 0, 1, MPI_INT, win);
            MPI_Win_unlock(size, win);
            CHECK(pid == size + CHILDREN);
            make_progress();
        }
        return;
    }
    /* Only the first ranks of the two jobs talk, so some pairs have never been in contact. */
    if (parent != MPI_COMM_NULL) {
        MPI_Gather(&pid, 1, MPI_INT, pids, 1, MPI_INT, 0, MPI_COMM_WORLD);
        if (rank == 0)
            MPI_Ssend(pids, CHILDREN, MPI_INT, 0, 0, parent);
        MPI_Comm_disconnect(&parent);
        if (strstr(argv[1], "die")) {
            MPI_Barrier(MPI_COMM_WORLD);
            raise(SIGKILL);
        }
        return;
    }
    if (rank == 0)
        MPI_Recv(pids, CHILDREN, MPI_INT, 0, 0, others, MPI_STATUS_IGNORE);
    MPI_Bcast(pids, CHILDREN, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Comm_disconnect(&others);
    for (int i = 0; i < CHILDREN; i++)
        while (kill(pids[i], 0) == 0 || errno != ESRCH)
            make_progress();
    /* Nothing is awaited here: a wrong verdict needs this long to show. */
    for (double since = MPI_Wtime(); MPI_Wtime() - since < 1;)
        make_progress();
    if (bystander != MPI_COMM_NULL) {
        MPI_Barrier(bystander);
        MPI_Comm_disconnect(&bystander);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    start(MPI_THREAD_SINGLE);
    CHECK(argc == 2);
    if (strncmp(argv[1], "die", 3) == 0)
        die(strstr(argv[1], "window"));
    else
        spawn(argv, strstr(argv[1], "window"));
    return finish();
}
