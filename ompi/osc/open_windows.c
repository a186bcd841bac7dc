/* The windows that are not freed are listed here, so that MPI_Finalize can end and free them. */
#include "osc_ferry.h"

#include <stdlib.h>

static module_t *oldest, *newest;
static opal_mutex_t lock = OPAL_MUTEX_STATIC_INIT;
static bool epochs_are_ended;

void open_windows_add(module_t *module)
{
    OPAL_THREAD_LOCK(&lock);
    module->older = newest;
    *(newest ? &newest->newer : &oldest) = module;
    newest = module;
    OPAL_THREAD_UNLOCK(&lock);
    for (size_t i = 0; i < module->unfenced_count; i++)
        host_count_window(module->unfenced[i], 1);
}

void open_windows_remove(module_t *module)
{
    OPAL_THREAD_LOCK(&lock);
    *(module->older ? &module->older->newer : &oldest) = module->newer;
    *(module->newer ? &module->newer->older : &newest) = module->older;
    OPAL_THREAD_UNLOCK(&lock);
    for (size_t i = 0; i < module->unfenced_count; i++)
        host_count_window(module->unfenced[i], -1);
}

static bool is_in_use(const module_t *module)
{
    return ferry_window_check_epochs(module->window) == FERRY_ERROR_EPOCH;
}

/* Each way to end an epoch is tried, and those that do not apply are refused. */
static void report_unless_refused(ferry_status_t status)
{
    if (status != FERRY_OK && status != FERRY_ERROR_EPOCH)
        host_report(COMPONENT, "has ended an epoch with an error");
}

void open_windows_end_epochs(void)
{
    /* The calls below make progress, which comes here again. */
    if (__atomic_exchange_n(&epochs_are_ended, true, __ATOMIC_RELAXED))
        return;
    for (module_t *module = oldest; module; module = module->newer) {
        bool ended;

        if (!is_in_use(module))
            continue;
        host_report(COMPONENT, "finds a window in use at MPI_Finalize");
        report_unless_refused(ferry_window_unlock_all(module->window, NULL));
        report_unless_refused(ferry_window_complete(module->window, NULL));
        report_unless_refused(ferry_window_test(module->window, NULL, &ended));
        for (int rank = 0; rank < module->size && is_in_use(module); rank++)
            report_unless_refused(ferry_window_unlock(module->window, NULL, rank));
    }
}

/* MPI_Finalize has waited for the ranks of this job, so only a window with other members needs a
 * barrier. Every member made such windows in the same order. */
void open_windows_free(void)
{
    bool may_wait = true;

    open_windows_end_epochs();
    while (oldest) {
        module_t *module = oldest;

        open_windows_remove(module);
        /* The members that wait in a barrier which this rank skips go on only when it has left. */
        if (module->unfenced_count > 0 && is_in_use(module))
            may_wait = false;
        if (module->unfenced_count == 0 || !may_wait)
            ferry_window_abandon(module->window);
        else if (ferry_window_free(module->window, NULL) != FERRY_OK)
            host_report(COMPONENT, "has freed a window after an error");
        free(module->unfenced);
        free(module);
    }
    epochs_are_ended = false;
}
