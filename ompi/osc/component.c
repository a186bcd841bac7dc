/* This file opens and closes the component, and maps ferry's errors to MPI's. */
#include "osc_ferry.h"

#include "ompi/errhandler/errhandler.h"
#include "ompi/mca/pml/base/base.h"
#include "opal/mca/btl/base/base.h"
#include "opal/runtime/opal_progress.h"

ferry_engine_t *engine;
bool checks_buffers;
OMPI_DECLSPEC extern ompi_osc_base_component_t mca_osc_ferry_component;

enum { POLL_EVERY = 32 };

static int priority;
static bool has_tried, is_beside_btl;
static opal_mutex_t start_lock = OPAL_MUTEX_STATIC_INIT;

int error_class(ompi_win_t *win, ferry_status_t status)
{
    /* The class alone rarely says enough, and nobody is going to ask for more. */
    if (win->error_handler == MPI_ERRORS_ARE_FATAL)
        host_report(COMPONENT, "reports");
    switch (status) {
    case FERRY_ERROR_EPOCH: return MPI_ERR_RMA_SYNC;
    case FERRY_ERROR_RANGE:
    case FERRY_ERROR_STALE: return MPI_ERR_RMA_RANGE;
    case FERRY_ERROR_OVERLAP: return MPI_ERR_RMA_ATTACH;
    case FERRY_ERROR_FLAVOR: return MPI_ERR_RMA_FLAVOR;
    case FERRY_ERROR_RANK: return MPI_ERR_RANK;
    case FERRY_ERROR_TYPE: return MPI_ERR_TYPE;
    case FERRY_ERROR_OP: return MPI_ERR_OP;
    case FERRY_ERROR_INVALID: return MPI_ERR_ARG;
    case FERRY_ERROR_CONFIG: return MPI_ERR_INFO_VALUE;
    case FERRY_ERROR_SYSTEM: return MPI_ERR_NO_MEM;
    default: return MPI_ERR_OTHER;
    }
}

bool refuses_address(const void *address)
{
    if (!is_unknown_to_ferry(address))
        return false;
    opal_output(0, COMPONENT " cannot use the GPU's memory at %p, because %s", address,
                ferry_gpu_count() > 0 ? "detect_memory is off"
                                      : "ferry has found no GPU; `ferry info` says why");
    return true;
}

static int progress(void)
{
    static _Thread_local unsigned idle_calls __attribute__((tls_model("initial-exec")));
    size_t events = 0;

    /* The btl's progress serves peers too, and a second round would slow each of its messages. */
    if (is_beside_btl && ++idle_calls % POLL_EVERY != 0 && !requests_are_open())
        return 0;
    if (host_finds_failure(COMPONENT, ferry_progress(ferry_context_bound(engine), &events)))
        host_abort();
    if (events > 0)
        idle_calls = POLL_EVERY - 1;
    /* MPI_Finalize makes progress while it waits for the other ranks, who may be waiting for us. */
    if (OPAL_UNLIKELY(host_is_finalizing()))
        open_windows_end_epochs();
    return (int)events + requests_progress();
}

static int register_parameters(void)
{
    int code = host_register(COMPONENT);

    if (code != OPAL_SUCCESS)
        return code;
    priority = 200;
    code = mca_base_component_var_register(&mca_osc_ferry_component.osc_version, "priority",
                                           "The highest wins; below 0 the component is not used",
                                           MCA_BASE_VAR_TYPE_INT, NULL, 0, 0, OPAL_INFO_LVL_3,
                                           MCA_BASE_VAR_SCOPE_GROUP, &priority);
    return code < 0 ? code : OPAL_SUCCESS;
}

static int init(bool progress_threads, bool mpi_threads)
{
    (void)progress_threads, (void)mpi_threads;
    return OMPI_SUCCESS;
}

static bool has_btl(void)
{
    mca_btl_base_selected_module_t *it;

    if (mca_base_framework_is_open(&opal_btl_base_framework))
        OPAL_LIST_FOREACH (it, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t)
            if (strcmp(it->btl_component->btl_version.mca_component_name, "ferry") == 0)
                return strcmp(mca_pml_base_selected_component.pmlm_version.mca_component_name, "ob1") == 0;
    return false;
}

static void start(void)
{
    is_beside_btl = has_btl();
    has_tried = true;
    if (datatypes_start() != OMPI_SUCCESS) {
        opal_output(0, COMPONENT " steps aside: it cannot make an attribute key for datatypes");
        return;
    }
    if (!(engine = host_open_engine(COMPONENT)))
        return;
    if (opal_progress_register(progress) != OPAL_SUCCESS) {
        opal_output(0, COMPONENT " steps aside: it cannot register its progress function");
        host_close_engine(engine);
        engine = NULL;
        return;
    }
    checks_buffers = host_has_gpus() && !ferry_detects_memory();
    host_progress_start();
}

static int query(ompi_win_t *win, void **base, size_t size, unit_t unit, ompi_communicator_t *comm,
                 opal_info_t *info, int flavor)
{
    (void)win, (void)base, (void)size, (void)unit, (void)info;
    if (priority < 0)
        return -1;
    if (flavor == MPI_WIN_FLAVOR_SHARED && ompi_group_have_remote_peers(comm->c_local_group))
        return OMPI_ERR_RMA_SHARED;
    opal_mutex_lock(&start_lock);
    if (!has_tried)
        start();
    opal_mutex_unlock(&start_lock);
    return engine ? priority : -1;
}

static int finalize(void)
{
    if (engine) {
        open_windows_free();
        host_progress_stop();
        opal_progress_unregister(progress);
        host_close_engine(engine);
    }
    if (has_tried)
        datatypes_stop();
    engine = NULL;
    has_tried = false;
    return OMPI_SUCCESS;
}

ompi_osc_base_component_t mca_osc_ferry_component = {
    .osc_version = {
        OSC_VERSION,
        .mca_component_name = "ferry",
        MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
                              OMPI_RELEASE_VERSION),
        .mca_register_component_params = register_parameters,
    },
    .osc_init = init,
    .osc_query = query,
    .osc_select = window_select,
    .osc_finalize = finalize,
};
