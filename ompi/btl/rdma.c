/* Registration, put, get and atomics. Callbacks run from progress, at remote completion. */
#include "btl_ferry.h"

#include <limits.h>
#include <stdlib.h>

#define COMPLETION mca_btl_base_rdma_completion_fn_t callback, void *callback_context, void *data

typedef struct {
    opal_list_item_t super;
    ferry_completion_t *done;
    endpoint_t *endpoint;
    void *local;
    handle_t *local_handle;
    mca_btl_base_rdma_completion_fn_t callback;
    void *callback_context, *data;
} transfer_t;

OBJ_CLASS_INSTANCE(transfer_t, opal_list_item_t, NULL, NULL);

enum { TESTS_AT_ONCE = 64 };

static opal_list_t under_way;
static opal_mutex_t lock = OPAL_MUTEX_STATIC_INIT;

static handle_t *register_memory(mca_btl_base_module_t *btl, endpoint_t *endpoint, void *base,
                                 size_t size, uint32_t flags)
{
    handle_t *handle = malloc(sizeof *handle);

    (void)btl, (void)endpoint, (void)flags;
    if (!handle || ferry_region_register(engine, base, size, &handle->region) != FERRY_OK) {
        free(handle);
        return NULL;
    }
    ferry_region_key(handle->region, &handle->key);
    handle->base = (uintptr_t)base;
    return handle;
}

static int deregister_memory(mca_btl_base_module_t *btl, handle_t *handle)
{
    (void)btl;
    ferry_region_free(handle->region);
    free(handle);
    return OPAL_SUCCESS;
}

static void queue(transfer_t *transfer)
{
    OPAL_THREAD_LOCK(&lock);
    opal_list_append(&under_way, &transfer->super);
    OPAL_THREAD_UNLOCK(&lock);
}

/* What is left open here is NULL, which the operation refuses. */
static transfer_t *begin(endpoint_t *endpoint, void *local, handle_t *local_handle,
                         handle_t *remote_handle, ferry_remote_t **remote, COMPLETION)
{
    transfer_t *transfer = OBJ_NEW(transfer_t);

    *remote = NULL;
    if (!transfer)
        return NULL;
    *transfer = (transfer_t){transfer->super, NULL, endpoint, local, local_handle, callback,
                             callback_context, data};
    ferry_completion_new(&transfer->done);
    if (ferry_remote_open(engine, &remote_handle->key, remote) != FERRY_OK)
        host_report(COMPONENT, "cannot reach a peer's memory");
    return transfer;
}

/* An operation with no answer is known to be done only after a flush. */
static int end(transfer_t *transfer, ferry_remote_t *remote, ferry_status_t status, bool is_answered)
{
    ferry_remote_free(remote);
    if (status == FERRY_OK && transfer->callback) {
        if (!is_answered)
            ferry_start_flush(context, rank_of(transfer->endpoint), transfer->done);
        queue(transfer);
        return OPAL_SUCCESS;
    }
    ferry_completion_free(transfer->done);
    OBJ_RELEASE(transfer);
    return status == FERRY_OK ? OPAL_SUCCESS : fail("cannot start a transfer");
}

static int transfer(bool is_put, endpoint_t *endpoint, void *local, uint64_t address,
                    handle_t *local_handle, handle_t *handle, size_t size, COMPLETION)
{
    ferry_remote_t *remote;
    transfer_t *it = begin(endpoint, local, local_handle, handle, &remote, callback, callback_context, data);
    size_t offset = address - handle->base;

    if (!it)
        return OPAL_ERR_OUT_OF_RESOURCE;
    return end(it, remote,
               is_put ? ferry_put(context, remote, offset, local, size, NULL)
                      : ferry_get(context, remote, offset, local, size, callback ? it->done : NULL),
               !is_put);
}

static int put(mca_btl_base_module_t *btl, endpoint_t *endpoint, void *local, uint64_t address,
               handle_t *local_handle, handle_t *handle, size_t size, int flags, int order, COMPLETION)
{
    (void)btl, (void)flags, (void)order;
    return transfer(true, endpoint, local, address, local_handle, handle, size, callback,
                    callback_context, data);
}

static int get(mca_btl_base_module_t *btl, endpoint_t *endpoint, void *local, uint64_t address,
               handle_t *local_handle, handle_t *handle, size_t size, int flags, int order, COMPLETION)
{
    (void)btl, (void)flags, (void)order;
    return transfer(false, endpoint, local, address, local_handle, handle, size, callback,
                    callback_context, data);
}

static size_t width(int flags)
{
    return flags & MCA_BTL_ATOMIC_FLAG_32BIT ? 4 : 8;
}

static int fetch_atomic(mca_btl_base_module_t *btl, endpoint_t *endpoint, void *old, uint64_t address,
                        handle_t *local_handle, handle_t *handle, mca_btl_base_atomic_op_t op,
                        uint64_t operand, int flags, int order, COMPLETION)
{
    ferry_remote_t *remote;
    transfer_t *it;
    uint32_t ours;

    (void)btl, (void)order;
    switch (flags & MCA_BTL_ATOMIC_FLAG_FLOAT ? MCA_BTL_ATOMIC_LAST : op) {
    case MCA_BTL_ATOMIC_ADD: ours = FERRY_ATOMIC_ADD; break;
    case MCA_BTL_ATOMIC_AND: ours = FERRY_ATOMIC_AND; break;
    case MCA_BTL_ATOMIC_OR: ours = FERRY_ATOMIC_OR; break;
    case MCA_BTL_ATOMIC_XOR: ours = FERRY_ATOMIC_XOR; break;
    case MCA_BTL_ATOMIC_SWAP: ours = FERRY_ATOMIC_SWAP; break;
    default: return OPAL_ERR_NOT_SUPPORTED;
    }
    if (!(it = begin(endpoint, old, local_handle, handle, &remote, callback, callback_context, data)))
        return OPAL_ERR_OUT_OF_RESOURCE;
    return end(it, remote, ferry_atomic(context, remote, address - handle->base, width(flags), ours,
                                        operand, old, it->done), old != NULL);
}

static int atomic(mca_btl_base_module_t *btl, endpoint_t *endpoint, uint64_t address, handle_t *handle,
                  mca_btl_base_atomic_op_t op, uint64_t operand, int flags, int order, COMPLETION)
{
    return fetch_atomic(btl, endpoint, NULL, address, NULL, handle, op, operand, flags, order,
                        callback, callback_context, data);
}

static int compare_swap(mca_btl_base_module_t *btl, endpoint_t *endpoint, void *old, uint64_t address,
                        handle_t *local_handle, handle_t *handle, uint64_t expected, uint64_t value,
                        int flags, int order, COMPLETION)
{
    ferry_remote_t *remote;
    transfer_t *it = begin(endpoint, old, local_handle, handle, &remote, callback, callback_context, data);

    (void)btl, (void)order;
    if (!it)
        return OPAL_ERR_OUT_OF_RESOURCE;
    return end(it, remote, ferry_compare_swap(context, remote, address - handle->base, width(flags),
                                              expected, value, old, it->done), true);
}

/* Looks at up to `most` transfers, and puts those that go on behind the others. */
static int call_back(size_t most)
{
    int finished = 0;

    for (size_t left = opal_list_get_size(&under_way); left > 0 && most > 0; left--, most--) {
        bool is_done = false;
        transfer_t *it;
        int code;

        OPAL_THREAD_LOCK(&lock);
        it = (transfer_t *)opal_list_remove_first(&under_way);
        OPAL_THREAD_UNLOCK(&lock);
        if (!it)
            break;
        code = ferry_completion_test(it->done, &is_done) ? fail("lost a transfer") : OPAL_SUCCESS;
        if (!is_done) {
            queue(it);
            continue;
        }
        it->callback(&module, it->endpoint, it->local, it->local_handle, it->callback_context,
                     it->data, code);
        ferry_completion_free(it->done);
        OBJ_RELEASE(it);
        finished++;
    }
    return finished;
}

int rdma_progress(void)
{
    return call_back(TESTS_AT_ONCE);
}

static int flush(mca_btl_base_module_t *btl, endpoint_t *endpoint)
{
    (void)btl;
    if (ferry_flush(context, endpoint ? (int64_t)rank_of(endpoint) : FERRY_ALL_RANKS) != FERRY_OK)
        return fail("cannot flush");
    call_back(SIZE_MAX);
    return OPAL_SUCCESS;
}

void rdma_install(void)
{
    OBJ_CONSTRUCT(&under_way, opal_list_t);
    module.btl_flags |= MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_RDMA_FLUSH | MCA_BTL_FLAGS_ATOMIC_OPS
                        | MCA_BTL_FLAGS_ATOMIC_FOPS;
#if OPAL_MAJOR_VERSION >= 5
    module.btl_flags |= MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION;
#endif
    /* A CPU applies each, so the host may mix in its own. */
    module.btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_AND
                              | MCA_BTL_ATOMIC_SUPPORTS_OR | MCA_BTL_ATOMIC_SUPPORTS_XOR
                              | MCA_BTL_ATOMIC_SUPPORTS_SWAP | MCA_BTL_ATOMIC_SUPPORTS_CSWAP
                              | MCA_BTL_ATOMIC_SUPPORTS_32BIT | MCA_BTL_ATOMIC_SUPPORTS_GLOB;
    module.btl_put_limit = module.btl_get_limit = SIZE_MAX;
    module.btl_put_local_registration_threshold = SIZE_MAX;
    module.btl_get_local_registration_threshold = SIZE_MAX;
    module.btl_rdma_pipeline_send_length = module.btl_eager_limit;
    module.btl_rdma_pipeline_frag_size = INT_MAX;
    module.btl_min_rdma_pipeline_size = INT_MAX;
    module.btl_register_mem = register_memory;
    module.btl_deregister_mem = deregister_memory;
    module.btl_put = put;
    module.btl_get = get;
    module.btl_atomic_op = atomic;
    module.btl_atomic_fop = fetch_atomic;
    module.btl_atomic_cswap = compare_swap;
    module.btl_flush = flush;
}
