/* These are the calls that synchronise. */
#include "osc_ferry.h"

#include <stdlib.h>

#include "opal/runtime/opal_progress.h"

typedef ferry_status_t open_epoch_t(const ferry_window_t *, const ferry_context_t *, const size_t *,
                                    size_t, uint32_t);

enum { RANKS_ON_STACK = 32 };

static inline uint32_t assertions(int mode)
{
    return (mode & MPI_MODE_NOCHECK ? FERRY_NO_CHECK : 0)
           | (mode & MPI_MODE_NOPRECEDE ? FERRY_NO_PRECEDE : 0)
           | (mode & MPI_MODE_NOPUT ? FERRY_NO_PUT : 0)
           | (mode & MPI_MODE_NOSTORE ? FERRY_NO_STORE : 0)
           | (mode & MPI_MODE_NOSUCCEED ? FERRY_NO_SUCCEED : 0);
}

static inline int outcome_with_progress(ompi_win_t *win, ferry_status_t status)
{
    return with_host_progress(outcome(win, status));
}

static int with_group(open_epoch_t *open_epoch, ompi_group_t *group, int mode, ompi_win_t *win)
{
    int count = ompi_group_size(group), rank = 0, code = MPI_ERR_GROUP;
    size_t on_stack[RANKS_ON_STACK];
    size_t *ranks = count <= RANKS_ON_STACK ? on_stack : malloc(count * sizeof *ranks);

    if (!ranks)
        return MPI_ERR_NO_MEM;
    for (int member = 0; member < count && rank != MPI_UNDEFINED; member++) {
        ompi_group_translate_ranks(group, 1, &member, win->w_group, &rank);
        ranks[member] = rank;
    }
    if (rank != MPI_UNDEFINED)
        code = outcome(win, open_epoch(window_of(win), NULL, ranks, count, assertions(mode)));
    if (ranks != on_stack)
        free(ranks);
    return code;
}

static int fence(int mode, ompi_win_t *win)
{
    return outcome_with_progress(win, ferry_window_fence(window_of(win), NULL, assertions(mode)));
}

static int post(ompi_group_t *group, int mode, ompi_win_t *win)
{
    return with_group(ferry_window_post, group, mode, win);
}

static int start(ompi_group_t *group, int mode, ompi_win_t *win)
{
    return with_group(ferry_window_start, group, mode, win);
}

static int complete(ompi_win_t *win)
{
    return outcome_with_progress(win, ferry_window_complete(window_of(win), NULL));
}

static int wait_for_origins(ompi_win_t *win)
{
    return outcome_with_progress(win, ferry_window_wait(window_of(win), NULL));
}

static int test(ompi_win_t *win, int *flag)
{
    bool ended = false;
    int code = outcome(win, ferry_window_test(window_of(win), NULL, &ended));

    if (!(*flag = ended))
        opal_progress();
    return with_host_progress(code);
}

static int lock(int type, int rank, int mode, ompi_win_t *win)
{
    uint32_t kind = type == MPI_LOCK_EXCLUSIVE ? FERRY_LOCK_EXCLUSIVE : FERRY_LOCK_SHARED;

    if (rank == MPI_PROC_NULL)
        return OMPI_SUCCESS;
    return outcome(win, ferry_window_lock(window_of(win), NULL, rank, kind, assertions(mode)));
}

static int unlock(int rank, ompi_win_t *win)
{
    if (rank == MPI_PROC_NULL)
        return OMPI_SUCCESS;
    return outcome_with_progress(win, ferry_window_unlock(window_of(win), NULL, rank));
}

static int lock_all(int mode, ompi_win_t *win)
{
    return outcome(win, ferry_window_lock_all(window_of(win), NULL, assertions(mode)));
}

static int unlock_all(ompi_win_t *win)
{
    return outcome_with_progress(win, ferry_window_unlock_all(window_of(win), NULL));
}

static int sync_memory(ompi_win_t *win)
{
    return outcome_with_progress(win, ferry_window_sync(window_of(win), NULL));
}

/* The rank is made unsigned, so that no negative rank means all. */
static int flush(int rank, ompi_win_t *win)
{
    if (rank == MPI_PROC_NULL)
        return OMPI_SUCCESS;
    return outcome_with_progress(win, ferry_window_flush(window_of(win), NULL, (unsigned)rank));
}

static int flush_all(ompi_win_t *win)
{
    return outcome_with_progress(win, ferry_window_flush(window_of(win), NULL, FERRY_ALL_RANKS));
}

static int flush_local(int rank, ompi_win_t *win)
{
    if (rank == MPI_PROC_NULL)
        return OMPI_SUCCESS;
    return outcome_with_progress(win, ferry_window_flush_local(window_of(win), NULL, (unsigned)rank));
}

static int flush_local_all(ompi_win_t *win)
{
    return outcome_with_progress(win, ferry_window_flush_local(window_of(win), NULL, FERRY_ALL_RANKS));
}

void epochs_install(ompi_osc_base_module_t *module)
{
    module->osc_fence = fence;
    module->osc_post = post;
    module->osc_start = start;
    module->osc_complete = complete;
    module->osc_wait = wait_for_origins;
    module->osc_test = test;
    module->osc_lock = lock;
    module->osc_unlock = unlock;
    module->osc_lock_all = lock_all;
    module->osc_unlock_all = unlock_all;
    module->osc_sync = sync_memory;
    module->osc_flush = flush;
    module->osc_flush_all = flush_all;
    module->osc_flush_local = flush_local;
    module->osc_flush_local_all = flush_local_all;
}
