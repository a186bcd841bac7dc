#include "host.h"

#include <stdio.h>
#include <string.h>

#include "mpi.h"
#include "ompi/proc/proc.h"
#include "ompi/runtime/mpiruntime.h"
#include "opal/mca/base/mca_base_var.h"
#include "opal/mca/memory/base/base.h"
#include "opal/memoryhooks/memory.h"
#include "opal/runtime/opal_progress.h"
#include "opal/util/output.h"
#include "opal/util/proc.h"

static char *config;
static bool has_release_hook;

int host_register(const char *component)
{
    char host[MPI_MAX_LIBRARY_VERSION_STRING], ours[32];
    int length = snprintf(ours, sizeof ours, "Open MPI v%d.%d.", OMPI_MAJOR_VERSION,
                          OMPI_MINOR_VERSION), unused, index;

    PMPI_Get_library_version(host, &unused);
    if (strncmp(host, ours, length) != 0) {
        fprintf(stderr, "%s was built for %sx, but this is %.*s; install ferry again with this "
                        "Open MPI's pkg-config files\n",
                component, ours, (int)strcspn(host, ","), host);
        return OPAL_ERR_NOT_AVAILABLE;
    }
    config = NULL;
    index = mca_base_var_register(NULL, NULL, "ferry", "config",
                                  "ferry's config string; FERRY_CONFIG overrides it, key by key",
                                  MCA_BASE_VAR_TYPE_STRING, NULL, 0, 0, OPAL_INFO_LVL_1,
                                  MCA_BASE_VAR_SCOPE_READONLY, &config);
    return index < 0 ? index : OPAL_SUCCESS;
}

static int progress_host(void *unused)
{
    (void)unused;
    opal_progress();
    return 0;
}

static void on_release(void *address, size_t length, void *unused, bool from_malloc)
{
    (void)unused, (void)from_malloc;
    ferry_report_freed(address, length);
}

/* Opening the framework installs Open MPI's hooks, so this is left to engines that need them. */
static bool register_release_hook(void)
{
    const int needed = OPAL_MEMORY_FREE_SUPPORT | OPAL_MEMORY_MUNMAP_SUPPORT;

    if (mca_base_framework_open(&opal_memory_base_framework, 0) != OPAL_SUCCESS)
        return false;
    has_release_hook = (opal_mem_hooks_support_level() & needed) == needed
                     && opal_mem_hooks_register_release(on_release, NULL) == OPAL_SUCCESS;
    if (!has_release_hook)
        mca_base_framework_close(&opal_memory_base_framework);
    return has_release_hook;
}

void host_close_engine(ferry_engine_t *engine)
{
    host_stop_watching_peers();
    if (ferry_engine_close(engine) != FERRY_OK)
        host_report("ferry", "cannot close its engine");
    if (has_release_hook) {
        opal_mem_hooks_unregister_release(on_release);
        mca_base_framework_close(&opal_memory_base_framework);
    }
    has_release_hook = false;
}

ferry_engine_t *host_open_engine(const char *component)
{
    uint32_t on_host = opal_process_info.num_local_peers + 1;
    bool alone = (size_t)ompi_proc_world_size() <= on_host;
    ferry_options_t options = {
        .size = sizeof options,
        .config = config,
        .progress_hook = progress_host,
        .name = "Open MPI",
        .spread = alone ? FERRY_SPREAD_ONE_HOST : FERRY_SPREAD_NETWORK,
        .ranks_on_host = on_host,
        .reports_freed = true,
        .job = OPAL_PROC_MY_NAME.jobid,
        .rank = OPAL_PROC_MY_NAME.vpid,
        .ranks = ompi_proc_world_size(),
    };
    ferry_engine_t *engine = NULL;
    ferry_status_t status = ferry_engine_open(&options, &engine);

    if (ferry_engine_caches_registrations(engine) && !register_release_hook()) {
        host_close_engine(engine);
        engine = NULL;
        options.reports_freed = false;
        status = ferry_engine_open(&options, &engine);
    }
    if (status == FERRY_OK && host_watch_peers(engine) == FERRY_OK)
        return engine;
    host_report(component, "steps aside");
    if (engine)
        host_close_engine(engine);
    return NULL;
}

bool host_is_finalizing(void)
{
    return ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT;
}

void host_abort(void)
{
    ompi_mpi_abort(MPI_COMM_WORLD, MPI_ERR_OTHER);
}

void host_report(const char *component, const char *what)
{
    opal_output(0, "%s %s: %s", component, what, ferry_last_error());
}
