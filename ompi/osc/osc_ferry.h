/* osc/ferry carries MPI's one-sided calls on ferry's windows. */
#ifndef FERRY_OSC_H
#define FERRY_OSC_H

#include "device.h"
#include "host.h"

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/osc/osc.h"
#include "ompi/request/request.h"
#include "ompi/win/win.h"

#pragma GCC visibility push(hidden)

#define COMPONENT "osc/ferry"

/* Open MPI 6 has large counts. */
#ifdef OMPI_OSC_BASE_VERSION_4_0_0
#define OSC_VERSION OMPI_OSC_BASE_VERSION_4_0_0
typedef size_t count_t;
typedef ptrdiff_t unit_t;
#else
#define OSC_VERSION OMPI_OSC_BASE_VERSION_3_0_0
typedef int count_t;
typedef int unit_t;
#endif

typedef struct module {
    ompi_osc_base_module_t super;
    ferry_window_t *window;
    int size;
    /* These are the engine's ranks of the members that MPI_Finalize does not wait for. */
    size_t *unfenced, unfenced_count;
    /* These link the list of windows that are not freed. */
    struct module *older, *newer;
} module_t;

static inline ferry_window_t *window_of(ompi_win_t *win)
{
    return ((module_t *)win->w_osc_module)->window;
}

/* component.c */
extern ferry_engine_t *engine;
__attribute__((cold)) int error_class(ompi_win_t *win, ferry_status_t status);

static inline int outcome(ompi_win_t *win, ferry_status_t status)
{
    return OPAL_LIKELY(status == FERRY_OK) ? OMPI_SUCCESS : error_class(win, status);
}

/* This is set if the host may know of a GPU's memory that ferry does not. */
extern bool checks_buffers;
/* If ferry would touch a GPU's memory there, it prints that and returns true. */
__attribute__((cold)) bool refuses_address(const void *address);

static inline bool refuses(const void *buffer, count_t count, const ompi_datatype_t *type)
{
    return HOST_KNOWS_GPUS && OPAL_UNLIKELY(checks_buffers) && count > 0
           && refuses_address((const char *)buffer + type->super.true_lb);
}

/* window.c */
int window_select(ompi_win_t *win, void **base, size_t size, unit_t unit, ompi_communicator_t *comm,
                  opal_info_t *info, int flavor, int *model);

/* open_windows.c keeps track of the windows that a program may leave to MPI_Finalize. */
void open_windows_add(module_t *module);
void open_windows_remove(module_t *module);
/* Releases the locks and completes the access epochs that peers may be waiting for. */
void open_windows_end_epochs(void);
void open_windows_free(void);

/* host_progress.c: a program may spin on calls that never wait, while a peer needs its messages to
 * move. So such calls make the host's progress when a thread has made `host_progress_limit` of
 * them, and a timer lowers that to 0 when some time has passed. */
extern unsigned host_progress_limit;
extern _Thread_local unsigned host_progress_calls __attribute__((tls_model("initial-exec")));
void host_progress_start(void);
void host_progress_stop(void);
/* Returns `code`. */
__attribute__((cold)) int host_progress_now(int code);

static inline int with_host_progress(int code)
{
    if (OPAL_LIKELY(++host_progress_calls < __atomic_load_n(&host_progress_limit, __ATOMIC_RELAXED)))
        return code;
    return host_progress_now(code);
}

/* operations.c and epochs.c each fill in their slots. */
void operations_install(ompi_osc_base_module_t *module);
void epochs_install(ompi_osc_base_module_t *module);

/* requests.c: `request_finish` takes the completion of an operation that has ended with `status`,
 * or is under way. */
int request_finish(ompi_win_t *win, ferry_status_t status, ferry_completion_t *done,
                   ompi_request_t **request);
int requests_progress(void);
bool requests_are_open(void);

/* datatypes.c: put and get move plain bytes, as MPI programs expect. MPI_REPLACE and MPI_NO_OP need
 * whole elements, and the other operations need numbers that ferry can compute with. */
typedef enum { AS_BYTES, AS_ELEMENTS, AS_NUMBERS, USES } use_t;
enum { MOST_PREDEFINED = 256 };

extern const ferry_datatype_t *predefined_types[MOST_PREDEFINED][USES];
int datatypes_start(void);
void datatypes_stop(void);
/* Returns the predefined type that `datatype` is made of, if ferry has no arithmetic for that. */
ompi_datatype_t *datatype_without_arithmetic(ompi_datatype_t *datatype);
__attribute__((cold)) const ferry_datatype_t *datatype_look_up(ompi_datatype_t *datatype, use_t use);

/* Returns NULL unless the type is predefined, and has been translated. */
static inline const ferry_datatype_t *known_datatype(ompi_datatype_t *datatype, use_t use)
{
    unsigned index = datatype->d_f_to_c_index;

    if (OPAL_UNLIKELY(index >= MOST_PREDEFINED))
        return NULL;
    return __atomic_load_n(&predefined_types[index][use], __ATOMIC_ACQUIRE);
}

/* Returns NULL, which ferry refuses, if the type cannot be translated. */
static inline const ferry_datatype_t *datatype_for(ompi_datatype_t *datatype, use_t use)
{
    const ferry_datatype_t *known = known_datatype(datatype, use);

    return OPAL_LIKELY(known != NULL) ? known : datatype_look_up(datatype, use);
}

#pragma GCC visibility pop

#endif
