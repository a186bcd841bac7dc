/* mpool/ferry gives MPI_Alloc_mem memory that the other ranks of the host can map. */
#include "host.h"

#include "opal/mca/mpool/mpool.h"

#define COMPONENT "mpool/ferry"

OMPI_DECLSPEC extern mca_mpool_base_component_t mca_mpool_ferry_component;

static int priority;

/* After NULL the host turns to malloc. */
static void *allocate(mca_mpool_base_module_t *pool, size_t size, size_t alignment, uint32_t flags)
{
    void *memory;

    (void)pool, (void)flags;
    return ferry_mappable_new(size, alignment ? alignment : 1, &memory) == FERRY_OK ? memory : NULL;
}

static void release(mca_mpool_base_module_t *pool, void *memory)
{
    (void)pool;
    if (ferry_mappable_free(memory) != FERRY_OK)
        host_report(COMPONENT, "cannot free");
}

static mca_mpool_base_module_t module = {
    .mpool_component = &mca_mpool_ferry_component,
    .mpool_alloc = allocate,
    .mpool_free = release,
    .flags = MCA_MPOOL_FLAGS_MPI_ALLOC_MEM,
};

/* Hints ask for some other kind of memory, or for the pool of the host's own free lists. */
static int query(const char *hints, int *own_priority, mca_mpool_base_module_t **pool)
{
    *own_priority = priority;
    *pool = &module;
    return hints ? OPAL_ERR_NOT_AVAILABLE : OPAL_SUCCESS;
}

static int register_parameters(void)
{
    int code = host_register(COMPONENT);

    if (code != OPAL_SUCCESS)
        return code;
    priority = 60;
    code = mca_base_component_var_register(&mca_mpool_ferry_component.mpool_version, "priority",
                                           "Up to 50, MPI_Alloc_mem does not use the component",
                                           MCA_BASE_VAR_TYPE_INT, NULL, 0, 0, OPAL_INFO_LVL_3,
                                           MCA_BASE_VAR_SCOPE_LOCAL, &priority);
    return code < 0 ? code : OPAL_SUCCESS;
}

mca_mpool_base_component_t mca_mpool_ferry_component = {
    .mpool_version = {
#if OMPI_MAJOR_VERSION >= 5
        MCA_MPOOL_BASE_VERSION_3_1_0,
#else
        MCA_MPOOL_BASE_VERSION_3_0_0,
#endif
        .mca_component_name = "ferry",
        MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
                              OMPI_RELEASE_VERSION),
        .mca_register_component_params = register_parameters,
    },
    .mpool_query = query,
};
