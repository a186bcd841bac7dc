/* This file opens and closes the component, and adds its peers. */
#include "btl_ferry.h"

#include <stddef.h>
#include <stdlib.h>

#include "opal/mca/btl/base/base.h"
#include "opal/util/proc.h"
#if OPAL_MAJOR_VERSION >= 5
#include "opal/mca/pmix/pmix-internal.h"
#define EVERYWHERE PMIX_GLOBAL
#else
#include "opal/mca/pmix/pmix.h"
#define EVERYWHERE OPAL_PMIX_GLOBAL
#endif

OPAL_DECLSPEC extern mca_btl_base_component_t mca_btl_ferry_component;
ferry_engine_t *engine;
ferry_context_t *context;

static mca_btl_base_module_error_cb_fn_t on_error;

int fail(const char *what)
{
    host_report(COMPONENT, what);
    return raise_error();
}

int raise_error(void)
{
    if (on_error)
        on_error(&module, MCA_BTL_ERROR_FLAGS_FATAL, NULL, COMPONENT " cannot go on");
    else
        host_abort();
    return OPAL_ERR_UNREACH;
}

static int register_error(mca_btl_base_module_t *btl, mca_btl_base_module_error_cb_fn_t callback)
{
    (void)btl;
    on_error = callback;
    return OPAL_SUCCESS;
}

static endpoint_t *add_peer(opal_proc_t *proc)
{
    uint8_t *address = NULL;
    size_t length = 0, rank = 0;
    ferry_status_t status;
    int code;

    OPAL_MODEX_RECV(code, &mca_btl_ferry_component.btl_version, &proc->proc_name, &address, &length);
    if (code != OPAL_SUCCESS)
        return NULL;
    if ((status = ferry_engine_add_peer(engine, address, length, &rank)) != FERRY_OK)
        host_report(COMPONENT, "passes over a peer");
    free(address);
    if (status != FERRY_OK)
        return NULL;
    host_note_job(rank, proc->proc_name.jobid);
    return endpoint_of(rank);
}

static int add_procs(mca_btl_base_module_t *btl, size_t count, opal_proc_t **procs,
                     endpoint_t **endpoints, opal_bitmap_t *reachable)
{
    (void)btl;
    for (size_t i = 0; i < count; i++) {
        endpoints[i] = procs[i] == opal_proc_local_get() ? NULL : add_peer(procs[i]);
        if (endpoints[i] && reachable)
            opal_bitmap_set_bit(reachable, (int)i);
    }
    return OPAL_SUCCESS;
}

static int del_procs(mca_btl_base_module_t *btl, size_t count, opal_proc_t **procs,
                     endpoint_t **endpoints)
{
    (void)btl, (void)procs;
    /* At the end of the job or of a session the engine is about to close, which loses no frame. */
    for (size_t i = 0; i < count && host_fenced_ranks > 0 && !host_is_finalizing(); i++)
        if (endpoints[i] && ferry_engine_remove_peer(engine, rank_of(endpoints[i])) != FERRY_OK) {
            host_report(COMPONENT, "cannot remove a peer");
            return OPAL_ERROR;
        }
    return OPAL_SUCCESS;
}

static int finalize(mca_btl_base_module_t *btl)
{
    ferry_context_t *main_context = context;

    (void)btl;
    /* Closing may make the host's progress, which must find nothing to do here. */
    context = NULL;
    threads_close();
    ferry_context_free(main_context);
    if (engine) {
        send_close();
        rdma_close();
        host_close_engine(engine);
    }
    engine = NULL;
    return OPAL_SUCCESS;
}

static int progress_with_threads(void)
{
    return context ? threads_progress() + main_context_progress() : 0;
}

mca_btl_base_module_t module = {
    .btl_component = &mca_btl_ferry_component,
    .btl_add_procs = add_procs,
    .btl_del_procs = del_procs,
    .btl_finalize = finalize,
    .btl_register_error = register_error,
    .btl_registration_handle_size = offsetof(handle_t, region),
};

static int register_parameters(void)
{
    int code = host_register(COMPONENT);

    if (code != OPAL_SUCCESS
        || (code = threads_register(&mca_btl_ferry_component.btl_version)) != OPAL_SUCCESS)
        return code;
    module.btl_exclusivity = MCA_BTL_EXCLUSIVITY_HIGH + 1;
    module.btl_latency = 1;
    module.btl_bandwidth = 40000;
    send_install();
    rdma_install();
    return mca_btl_base_param_register(&mca_btl_ferry_component.btl_version, &module);
}

static int publish_address(bool is_shared)
{
    const void *address = NULL;
    size_t length = 0;
    int code;

    if ((is_shared ? ferry_context_new_shared : ferry_context_new)(engine, MAIN_CONTEXT_ID, &context)
        || ferry_engine_address(engine, &address, &length) != FERRY_OK) {
        host_report(COMPONENT, "steps aside");
        return OPAL_ERROR;
    }
    OPAL_MODEX_SEND(code, EVERYWHERE, &mca_btl_ferry_component.btl_version, address, length);
    return code;
}

/* Both are opened even if the first fails, since finalize closes both. */
static bool open_free_lists(void)
{
    bool has_fragments = send_open();

    return rdma_open() && has_fragments;
}

static mca_btl_base_module_t **init(int *count, bool progress_threads, bool mpi_threads)
{
    mca_btl_base_module_t **modules = NULL;

    (void)progress_threads;
    *count = 0;
    if ((engine = host_open_engine(COMPONENT)) != NULL && open_free_lists()
        && publish_address(mpi_threads || opal_using_threads()) == OPAL_SUCCESS
        && (!mpi_threads || threads_open()))
        modules = malloc(sizeof *modules);
    if (!modules) {
        finalize(&module);
        return NULL;
    }
    mca_btl_ferry_component.btl_progress =
        mpi_threads ? progress_with_threads : main_context_progress;
    modules[(*count)++] = &module;
    return modules;
}

mca_btl_base_component_t mca_btl_ferry_component = {
    .btl_version = {
        MCA_BTL_DEFAULT_VERSION("ferry"),
        .mca_register_component_params = register_parameters,
    },
    .btl_init = init,
    .btl_progress = main_context_progress,
};
