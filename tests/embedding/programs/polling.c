/* Rank 0 polls its own window with calls that never wait. Rank 1 sets the flag only after a
 * synchronous send, which needs rank 0 to make the host's progress. */
#include "mpi_check.h"

#include <sched.h>

/* The naps are the program's work between calls. A count of calls would make progress only after
 * far more polls than these. */
enum { NAP_MS = 20, MOST_POLLS = 400 };
enum { FLUSH, FLUSH_LOCAL, SYNC, UNLOCK, RGET, RGET_ACCUMULATE, RPUT, RACCUMULATE, WAYS };

static MPI_Win win;

static void poll_once(int way)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int value = 0;

    switch (way) {
    case FLUSH: MPI_Win_flush(0, win); break;
    case FLUSH_LOCAL: MPI_Win_flush_local_all(win); break;
    case SYNC: MPI_Win_sync(win); break;
    case UNLOCK: MPI_Win_unlock_all(win), MPI_Win_lock_all(0, win); break;
    case RGET: MPI_Rget(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, win, &request); break;
    case RPUT: MPI_Rput(&value, 1, MPI_INT, 0, 1, 1, MPI_INT, win, &request); break;
    case RACCUMULATE:
        MPI_Raccumulate(&value, 1, MPI_INT, 0, 1, 1, MPI_INT, MPI_SUM, win, &request);
        break;
    default:
        MPI_Rget_accumulate(NULL, 0, MPI_INT, &value, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_NO_OP, win,
                            &request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Rank 1 reads rank 0's cell, so that it sends only once rank 0 has left the host's calls. */
static void await_polling(int round)
{
    for (int seen = 0; seen != round; sched_yield()) {
        MPI_Fetch_and_op(NULL, &seen, MPI_INT, 0, 2, MPI_NO_OP, win);
        MPI_Win_flush(0, win);
    }
}

int main(void)
{
    volatile int *cells;
    MPI_Request receive;
    int message = 0;

    start(MPI_THREAD_SINGLE);
    MPI_Win_allocate(3 * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &cells, &win);
    cells[0] = cells[2] = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, win);
    for (int round = 1; round <= WAYS; round++) {
        sprintf(subject, "way %d", round - 1);
        if (rank == 0) {
            MPI_Irecv(&message, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &receive);
            cells[2] = round;
            for (int polls = 0; cells[0] != round; polls++, let_time_pass(NAP_MS)) {
                CHECK(polls < MOST_POLLS);
                poll_once(round - 1);
            }
            MPI_Wait(&receive, MPI_STATUS_IGNORE);
        } else {
            await_polling(round);
            MPI_Ssend(&message, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
            MPI_Accumulate(&round, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_REPLACE, win);
            MPI_Win_flush(0, win);
        }
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return finish();
}
