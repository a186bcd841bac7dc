/* osc/ferry: MPI's one-sided calls on ferry's windows. */
#ifndef FERRY_OSC_H
#define FERRY_OSC_H

#include "host.h"

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/osc/osc.h"
#include "ompi/request/request.h"
#include "ompi/win/win.h"

#define COMPONENT "osc/ferry"

typedef struct {
    ompi_osc_base_module_t super;
    ferry_window_t *window;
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

/* window.c */
int window_select(ompi_win_t *win, void **base, size_t size, int unit, ompi_communicator_t *comm,
                  opal_info_t *info, int flavor, int *model);

/* operations.c and epochs.c each fill in their slots. */
void operations_install(ompi_osc_base_module_t *module);
void epochs_install(ompi_osc_base_module_t *module);

/* requests.c: `request_finish` takes the completion of an operation that has ended with `status`,
 * or is under way. */
int request_finish(ompi_win_t *win, ferry_status_t status, ferry_completion_t *done,
                   ompi_request_t **request);
int requests_progress(void);

/* datatypes.c: put and get move plain bytes, as MPI programs expect; accumulates need elements. */
typedef enum { AS_BYTES, AS_ELEMENTS, USES } use_t;
enum { MOST_PREDEFINED = 256 };

extern const ferry_datatype_t *predefined_types[MOST_PREDEFINED][USES];
int datatypes_start(void);
void datatypes_stop(void);
__attribute__((cold)) const ferry_datatype_t *datatype_look_up(ompi_datatype_t *datatype, use_t use);

/* NULL unless it is predefined, and has been translated. */
static inline const ferry_datatype_t *known_datatype(ompi_datatype_t *datatype, use_t use)
{
    unsigned index = datatype->d_f_to_c_index;

    if (OPAL_UNLIKELY(index >= MOST_PREDEFINED))
        return NULL;
    return __atomic_load_n(&predefined_types[index][use], __ATOMIC_ACQUIRE);
}

/* NULL, which ferry refuses, if it cannot be translated. */
static inline const ferry_datatype_t *datatype_for(ompi_datatype_t *datatype, use_t use)
{
    const ferry_datatype_t *known = known_datatype(datatype, use);

    return OPAL_LIKELY(known != NULL) ? known : datatype_look_up(datatype, use);
}

#endif
