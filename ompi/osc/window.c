/* This file makes and frees windows, and handles their info keys and their memory. */
#include "osc_ferry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if OMPI_MAJOR_VERSION >= 5
typedef const char *info_text_t;
#else
typedef char *info_text_t;
#endif

enum { LONGEST_VALUE = 64 };

static char *const hint_keys[] = {
    "no_locks",       "acc_single_intrinsic",   "same_size",           "same_disp_unit",
    "accumulate_ops", "alloc_shared_noncontig", "accumulate_ordering", "window_memory",
};
enum { HINTS = sizeof hint_keys / sizeof *hint_keys };

/* Writes `key=value`, and returns whether ferry can read that. MPI lets a hint be ignored. */
static bool format_hint(const char *key, const char *value, char *text, size_t room)
{
    return !strpbrk(value, ";#=\r\n") && (size_t)snprintf(text, room, "%s=%s;", key, value) < room
           && ferry_config_check(text) == FERRY_OK;
}

static void read_hints(opal_info_t *info, char hints[HINTS * 2 * LONGEST_VALUE])
{
    hints[0] = '\0';
    for (int i = 0; info && i < HINTS; i++) {
        char value[LONGEST_VALUE + 1] = "", hint[2 * LONGEST_VALUE];
        int found = 0;
#if OMPI_MAJOR_VERSION >= 5
        opal_cstring_t *text;

        opal_info_get(info, hint_keys[i], &text, &found);
        if (found) {
            snprintf(value, sizeof value, "%s", text->string);
            OBJ_RELEASE(text);
        }
#else
        opal_info_get(info, hint_keys[i], LONGEST_VALUE, value, &found);
#endif
        if (found && format_hint(hint_keys[i], value, hint, sizeof hint))
            strcat(hints, hint);
    }
}

/* MPI_Win_set_info calls this, and gets the value in effect. Only no_locks can change. */
static info_text_t on_info(opal_infosubscriber_t *object, info_text_t key, info_text_t value)
{
    static _Thread_local char effective[LONGEST_VALUE];
    ferry_window_t *window = window_of((ompi_win_t *)object);

    if (value && strcmp(key, "no_locks") == 0
        && ferry_window_set_no_locks(window, opal_str_to_bool(value)) != FERRY_OK)
        host_report(COMPONENT, "leaves no_locks as it was");
    if (ferry_window_hint(window, key, effective, sizeof effective) != FERRY_OK)
        return NULL;
    if (strcmp(effective, "on") == 0)
        return "true";
    return strcmp(effective, "off") == 0 ? "false" : effective;
}

static int allgather(void *data, const void *mine, size_t length, void *all)
{
    ompi_communicator_t *comm = data;

    return comm->c_coll->coll_allgather(mine, (int)length, MPI_BYTE, all, (int)length, MPI_BYTE,
                                        comm, comm->c_coll->coll_allgather_module);
}

static ferry_status_t find_unfenced_members(const ferry_group_t *group, module_t *module)
{
    ferry_status_t status = FERRY_OK;
    size_t rank;

    for (int member = 0; member < module->size && status == FERRY_OK; member++) {
        if ((status = ferry_group_member(group, member, &rank)) != FERRY_OK
            || rank < host_fenced_ranks)
            continue;
        if (!module->unfenced && !(module->unfenced = malloc(module->size * sizeof rank)))
            return FERRY_ERROR_SYSTEM;
        module->unfenced[module->unfenced_count++] = rank;
    }
    return status;
}

static ferry_status_t open_window(ompi_communicator_t *comm, opal_info_t *info, int flavor,
                                  void *base, size_t size, unit_t unit, module_t *module)
{
    ferry_bootstrap_t ranks = {sizeof ranks, ompi_comm_rank(comm), ompi_comm_size(comm), allgather,
                               comm};
    uint32_t kind = flavor == MPI_WIN_FLAVOR_ALLOCATE ? FERRY_FLAVOR_ALLOCATE
                    : flavor == MPI_WIN_FLAVOR_CREATE ? FERRY_FLAVOR_CREATE
                    : flavor == MPI_WIN_FLAVOR_SHARED ? FERRY_FLAVOR_SHARED
                                                      : FERRY_FLAVOR_DYNAMIC;
    char hints[HINTS * 2 * LONGEST_VALUE];
    ferry_group_t *group;
    ferry_status_t status = ferry_group_join(engine, &ranks, &group);

    if (status != FERRY_OK)
        return status;
    read_hints(info, hints);
    status = ferry_window_new(group, NULL, kind, base, size, unit, hints, &module->window);
    module->size = ompi_comm_size(comm);
    if (status == FERRY_OK)
        status = find_unfenced_members(group, module);
    ferry_group_free(group);
    return status;
}

static int window_free(ompi_win_t *win)
{
    module_t *module = (module_t *)win->w_osc_module;
    ferry_status_t status;

    /* The component frees what is left afterwards, in an order that every rank shares. */
    if (module->window && host_is_finalizing())
        return OMPI_SUCCESS;
    if (module->window) {
        if ((status = ferry_window_check_epochs(module->window)) == FERRY_ERROR_EPOCH)
            return error_class(win, status);
        open_windows_remove(module);
        status = ferry_window_free(module->window, NULL);
        /* After an error the program keeps its handle, so the module stays until the next call. */
        module->window = NULL;
        if (status != FERRY_OK)
            return error_class(win, status);
    }
    free(module->unfenced);
    free(module);
    return OMPI_SUCCESS;
}

static int shared_query(ompi_win_t *win, int rank, size_t *size, unit_t *unit, void *base)
{
    ferry_extent_t part = {0};
    int64_t which = rank == MPI_PROC_NULL ? FERRY_ALL_RANKS : rank;
    ferry_status_t status = ferry_window_shared_query(window_of(win), which, &part);

    *size = part.size;
    *unit = (unit_t)part.unit;
    *(void **)base = part.size > 0 ? part.base : NULL;
    return outcome(win, status);
}

static int attach(ompi_win_t *win, void *base, size_t size)
{
    if (size > 0 && refuses_address(base))
        return MPI_ERR_BUFFER;
    return outcome(win, ferry_window_attach(window_of(win), base, size));
}

static int detach(ompi_win_t *win, const void *base)
{
    return outcome(win, ferry_window_detach(window_of(win), base));
}

/* All ranks fail together, or else the others would wait for that one. */
static int check_base(ompi_communicator_t *comm, const void *base, size_t size)
{
    int is_refused = size > 0 && refuses_address(base);
    int code = comm->c_coll->coll_allreduce(MPI_IN_PLACE, &is_refused, 1, MPI_INT, MPI_LOR, comm,
                                            comm->c_coll->coll_allreduce_module);

    return code == OMPI_SUCCESS && is_refused ? MPI_ERR_BUFFER : code;
}

int window_select(ompi_win_t *win, void **base, size_t size, unit_t unit, ompi_communicator_t *comm,
                  opal_info_t *info, int flavor, int *model)
{
    void *own = flavor == MPI_WIN_FLAVOR_CREATE ? *base : NULL;
    bool is_allocated = flavor == MPI_WIN_FLAVOR_ALLOCATE || flavor == MPI_WIN_FLAVOR_SHARED;
    int code = HOST_KNOWS_GPUS && flavor == MPI_WIN_FLAVOR_CREATE ? check_base(comm, own, size) : 0;
    ferry_status_t status;
    module_t *module;

    if (code != OMPI_SUCCESS)
        return code;
    if (!(module = calloc(1, sizeof *module)))
        return OMPI_ERR_OUT_OF_RESOURCE;
    status = open_window(comm, info, flavor, own, size, unit, module);
    if (status != FERRY_OK) {
        ferry_window_abandon(module->window);
        free(module->unfenced);
        free(module);
        return error_class(win, status);
    }
    if (is_allocated)
        *base = ferry_window_base(module->window);
    open_windows_add(module);
    module->super.osc_win_shared_query = shared_query;
    module->super.osc_win_attach = attach;
    module->super.osc_win_detach = detach;
    module->super.osc_free = window_free;
    operations_install(&module->super);
    epochs_install(&module->super);
    win->w_osc_module = &module->super;
    *model = MPI_WIN_UNIFIED;
    for (int i = 0; i < HINTS; i++)
        if (opal_infosubscribe_subscribe(&win->super, hint_keys[i],
                                         on_info(&win->super, hint_keys[i], NULL), on_info) != 0)
            opal_output(0, COMPONENT " cannot follow the info key %s", hint_keys[i]);
    return OMPI_SUCCESS;
}
