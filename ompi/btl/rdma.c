/* This file has registration, put, get and atomics. None waits for its target: what finds no room
 * is started from progress. Callbacks run from there too, at remote completion. */
#include "btl_ferry.h"

#include <limits.h>
#include <stdlib.h>

#include "opal/class/opal_free_list.h"
#include "opal/runtime/opal_progress.h"

#define COMPLETION mca_btl_base_rdma_completion_fn_t callback, void *callback_context, void *data
#define TRANSFER(what, bytes)                                                                     \
    .kind = what, .size = bytes, .endpoint = endpoint, .offset = address - handle->base,          \
    .callback = callback, .callback_context = callback_context, .data = data

typedef struct {
    enum { PUT, GET, ATOMIC, COMPARE_SWAP } kind;
    endpoint_t *endpoint;
    size_t offset, size;
    char *local;
    handle_t *local_handle;
    uint32_t op;
    uint64_t operand, expected;
    mca_btl_base_rdma_completion_fn_t callback;
    void *callback_context, *data;
} operation_t;

typedef struct {
    opal_free_list_item_t super;
    operation_t operation;
    pending_item_t pending;
    size_t started;
    /* It stands in for local memory of which ferry does not know that it is a GPU's. */
    char *on_host;
    int code;
    ferry_remote_t *remote;
    ferry_completion_t *done;
} transfer_t;

static void construct(transfer_t *it)
{
    it->done = NULL;
}

static void destruct(transfer_t *it)
{
    ferry_completion_free(it->done);
}

static OBJ_CLASS_INSTANCE(transfer_t, opal_free_list_item_t, construct, destruct);

enum { TESTS_AT_ONCE = 64 };

static bool start_pending(pending_item_t *item);
static void finish_pending(pending_item_t *item);

static pending_t pending = {
    .start = start_pending,
    .finish = finish_pending,
    .lock = OPAL_MUTEX_STATIC_INIT,
};
size_t rdma_transfers;
static opal_free_list_t transfers;
static opal_list_t in_flight;
static opal_mutex_t lock = OPAL_MUTEX_STATIC_INIT;
/* This counts the transfers that are not yet in `in_flight`. */
static size_t unstarted_count;
/* Should a start wait after all, the host's progress must not start more inside it. */
static _Thread_local bool is_starting;
/* ferry needs no handle for the local buffer of a transfer, but the host asks for one. */
static handle_t local_only;

static handle_t *register_memory(mca_btl_base_module_t *btl, endpoint_t *endpoint, void *base,
                                 size_t size, uint32_t flags)
{
    /* A window may need atomics, and its key must end with it. A message's buffer comes again. */
    bool is_window = endpoint == MCA_BTL_ENDPOINT_ANY || flags & MCA_BTL_REG_FLAG_REMOTE_ATOMIC;
    bool is_read = flags & MCA_BTL_REG_FLAG_REMOTE_READ, is_unknown;
    /* ob1 asks for remote writes to the destination of a get too, which is longer than an eager
     * message. A peer would see that handle only if get returned OPAL_ERR_NOT_AVAILABLE. */
    bool is_for_get = flags & MCA_BTL_REG_FLAG_LOCAL_WRITE && size > module.btl_eager_limit;
    bool is_written = flags & MCA_BTL_REG_FLAG_REMOTE_WRITE && !is_for_get;
    int64_t rank = is_window ? FERRY_ALL_RANKS : (int64_t)rank_of(endpoint);
    handle_t *handle;

    (void)btl;
    if (!is_window && !is_read && !is_written)
        return &local_only;
    is_unknown = is_unknown_to_ferry(base);
    if (!(handle = malloc(sizeof *handle)) || (is_unknown && is_read)
        || (is_window ? ferry_region_register : ferry_region_register_cached)(
               engine, base, is_unknown ? 0 : size, &handle->region) != FERRY_OK) {
        free(handle);
        return NULL;
    }
    if (ferry_region_long_key(engine, handle->region, rank, &handle->key) != FERRY_OK) {
        ferry_region_free(handle->region);
        free(handle);
        return NULL;
    }
    handle->base = (uintptr_t)base;
    return handle;
}

static int deregister_memory(mca_btl_base_module_t *btl, handle_t *handle)
{
    (void)btl;
    if (handle != &local_only) {
        ferry_region_free(handle->region);
        free(handle);
    }
    return OPAL_SUCCESS;
}

static void append(opal_list_t *list, transfer_t *it)
{
    OPAL_THREAD_LOCK(&lock);
    opal_list_append(list, &it->super.super);
    OPAL_THREAD_UNLOCK(&lock);
}

static transfer_t *take_first(opal_list_t *list)
{
    transfer_t *it;

    OPAL_THREAD_LOCK(&lock);
    it = (transfer_t *)opal_list_remove_first(list);
    OPAL_THREAD_UNLOCK(&lock);
    return it;
}

static ferry_status_t start_piece(const transfer_t *it, size_t size)
{
    const operation_t *operation = &it->operation;
    size_t from = it->started, at = operation->offset + from;
    char *local = it->on_host ? it->on_host : operation->local;

    switch (operation->kind) {
    case PUT: return ferry_put(context, it->remote, at, local + from, size, NULL);
    case GET: return ferry_get(context, it->remote, at, local + from, size, it->done);
    case ATOMIC:
        return ferry_atomic(context, it->remote, at, size, operation->op, operation->operand, local,
                            it->done);
    default:
        return ferry_compare_swap(context, it->remote, at, size, operation->expected,
                                  operation->operand, local, it->done);
    }
}

/* Starts as much as there is room for, and returns false if some is left. */
static bool start(transfer_t *it)
{
    const operation_t *operation = &it->operation;
    ferry_status_t status = FERRY_OK;
    size_t room = 0;

    if (is_starting)
        return false;
    is_starting = true;
    while (status == FERRY_OK && it->started < operation->size
           && (status = ferry_room(context, it->remote, &room)) == FERRY_OK && room > 0) {
        size_t left = operation->size - it->started;
        size_t size = operation->kind > GET || left < room ? left : room;

        if ((status = start_piece(it, size)) == FERRY_OK)
            it->started += size;
    }
    is_starting = false;
    if (status == FERRY_ERROR_IN_USE || (status == FERRY_OK && it->started < operation->size))
        return false;
    /* An operation with no answer is known to be done only after a flush. */
    if (status == FERRY_OK && operation->callback && (operation->kind == PUT || !operation->local))
        status = ferry_start_flush(context, rank_of(operation->endpoint), it->done);
    if (status != FERRY_OK) {
        host_report(COMPONENT, "cannot start a transfer");
        it->code = OPAL_ERR_UNREACH;
    }
    return true;
}

static void finish_starting(transfer_t *it)
{
    if (it->code != OPAL_SUCCESS)
        raise_error();
    append(&in_flight, it);
    __atomic_fetch_sub(&unstarted_count, 1, __ATOMIC_RELEASE);
}

static bool start_pending(pending_item_t *item)
{
    return start(CONTAINER_OF(item, transfer_t));
}

static void finish_pending(pending_item_t *item)
{
    finish_starting(CONTAINER_OF(item, transfer_t));
}

static bool stage(transfer_t *it, const operation_t *operation)
{
    it->on_host = NULL;
    if (!operation->local || operation->size == 0 || !is_unknown_to_ferry(operation->local))
        return true;
    if ((it->on_host = malloc(operation->size))
        && (operation->kind != PUT || host_copies(it->on_host, operation->local, operation->size)))
        return true;
    opal_output(0, COMPONENT " cannot copy %zu bytes of a GPU to the host", operation->size);
    free(it->on_host);
    return false;
}

static void unstage(transfer_t *it)
{
    const operation_t *operation = &it->operation;

    if (it->code == OPAL_SUCCESS && operation->kind != PUT
        && !host_copies(operation->local, it->on_host, operation->size)) {
        opal_output(0, COMPONENT " cannot copy %zu bytes to a GPU", operation->size);
        it->code = raise_error();
    }
    free(it->on_host);
}

static int begin(const handle_t *handle, operation_t operation)
{
    transfer_t *it = (transfer_t *)opal_free_list_get(&transfers);

    if (!it)
        return OPAL_ERR_OUT_OF_RESOURCE;
    it->remote = NULL;
    if (ferry_remote_open_long(engine, &handle->key, &it->remote) != FERRY_OK
        || (!it->done && ferry_completion_new(&it->done) != FERRY_OK)) {
        ferry_remote_free(it->remote);
        opal_free_list_return(&transfers, &it->super);
        return fail("cannot reach a peer's memory");
    }
    if (!stage(it, &operation)) {
        ferry_remote_free(it->remote);
        opal_free_list_return(&transfers, &it->super);
        return raise_error();
    }
    it->operation = operation;
    it->started = 0;
    it->code = OPAL_SUCCESS;
    __atomic_fetch_add(&rdma_transfers, 1, __ATOMIC_RELAXED);
    __atomic_fetch_add(&unstarted_count, 1, __ATOMIC_RELAXED);
    if (!pending_blocks(&pending, operation.endpoint) && start(it)) {
        finish_starting(it);
    } else if (!pending_add(&pending, operation.endpoint, &it->pending)) {
        opal_output(0, COMPONENT " cannot queue a transfer: out of memory");
        it->code = OPAL_ERR_OUT_OF_RESOURCE;
        finish_starting(it);
    }
    return OPAL_SUCCESS;
}

static int put(mca_btl_base_module_t *btl, endpoint_t *endpoint, void *local, uint64_t address,
               handle_t *local_handle, handle_t *handle, size_t size, int flags, int order,
               COMPLETION)
{
    (void)btl, (void)flags, (void)order;
    return begin(handle, (operation_t){TRANSFER(PUT, size), .local = local,
                                       .local_handle = local_handle});
}

static int get(mca_btl_base_module_t *btl, endpoint_t *endpoint, void *local, uint64_t address,
               handle_t *local_handle, handle_t *handle, size_t size, int flags, int order,
               COMPLETION)
{
    size_t room = room_for_get(local, address, handle, callback_context, data);

    (void)btl, (void)flags, (void)order;
    return begin(handle, (operation_t){TRANSFER(GET, size < room ? size : room), .local = local,
                                       .local_handle = local_handle});
}

static size_t width(int flags)
{
    return flags & MCA_BTL_ATOMIC_FLAG_32BIT ? 4 : 8;
}

static int fetch_atomic(mca_btl_base_module_t *btl, endpoint_t *endpoint, void *old,
                        uint64_t address, handle_t *local_handle, handle_t *handle,
                        mca_btl_base_atomic_op_t op, uint64_t operand, int flags, int order,
                        COMPLETION)
{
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
    return begin(handle, (operation_t){TRANSFER(ATOMIC, width(flags)), .op = ours,
                                       .operand = operand, .local = old, .local_handle = local_handle});
}

static int atomic(mca_btl_base_module_t *btl, endpoint_t *endpoint, uint64_t address,
                  handle_t *handle, mca_btl_base_atomic_op_t op, uint64_t operand, int flags,
                  int order, COMPLETION)
{
    return fetch_atomic(btl, endpoint, NULL, address, NULL, handle, op, operand, flags, order,
                        callback, callback_context, data);
}

static int compare_swap(mca_btl_base_module_t *btl, endpoint_t *endpoint, void *old,
                        uint64_t address, handle_t *local_handle, handle_t *handle,
                        uint64_t expected, uint64_t value, int flags, int order, COMPLETION)
{
    (void)btl, (void)order;
    return begin(handle, (operation_t){TRANSFER(COMPARE_SWAP, width(flags)), .expected = expected,
                                       .operand = value, .local = old, .local_handle = local_handle});
}

/* Tests up to `most` transfers, and puts those that go on behind the others. */
static int complete_transfers(size_t most)
{
    size_t left = opal_list_get_size(&in_flight);
    int finished = 0;
    transfer_t *it;

    for (; left > 0 && most > 0 && (it = take_first(&in_flight)) != NULL; left--, most--) {
        const operation_t *operation = &it->operation;
        bool is_done = false;

        if (ferry_completion_test(it->done, &is_done) != FERRY_OK)
            it->code = fail("lost a transfer");
        if (!is_done) {
            append(&in_flight, it);
            continue;
        }
        if (HOST_KNOWS_GPUS && it->on_host)
            unstage(it);
        if (operation->callback)
            operation->callback(&module, operation->endpoint, operation->local, operation->local_handle,
                                operation->callback_context, operation->data, it->code);
        ferry_remote_free(it->remote);
        opal_free_list_return(&transfers, &it->super);
        __atomic_fetch_sub(&rdma_transfers, 1, __ATOMIC_RELAXED);
        finished++;
    }
    return finished;
}

int rdma_progress(void)
{
    int started = pending_is_empty(&pending) ? 0 : pending_retry(&pending);

    return started + (opal_list_get_size(&in_flight) > 0 ? complete_transfers(TESTS_AT_ONCE) : 0);
}

static int flush(mca_btl_base_module_t *btl, endpoint_t *endpoint)
{
    int64_t rank = endpoint ? (int64_t)rank_of(endpoint) : FERRY_ALL_RANKS;
    ferry_completion_t *flushed = NULL;
    ferry_status_t status;
    bool is_done = false;

    (void)btl;
    while (__atomic_load_n(&unstarted_count, __ATOMIC_ACQUIRE) > 0)
        opal_progress();
    /* A wait in ferry would keep a private context from the host's progress. */
    if ((status = ferry_completion_new(&flushed)) == FERRY_OK)
        status = ferry_start_flush(context, rank, flushed);
    while (status == FERRY_OK && (status = ferry_completion_test(flushed, &is_done)) == FERRY_OK
           && !is_done)
        opal_progress();
    ferry_completion_free(flushed);
    if (status != FERRY_OK)
        return fail("cannot flush");
    complete_transfers(SIZE_MAX);
    return OPAL_SUCCESS;
}

bool rdma_open(void)
{
    /* Without this flag the host copies a GPU's data into fragments. */
    if (ferry_detects_memory())
        module.btl_flags |= GETS_FROM_GPUS;
    OBJ_CONSTRUCT(&in_flight, opal_list_t);
    OBJ_CONSTRUCT(&transfers, opal_free_list_t);
    return opal_free_list_init(&transfers, sizeof(transfer_t), 64, OBJ_CLASS(transfer_t), 0, 0, 0, -1,
                               16, NULL, 0, NULL, NULL, NULL)
           == OPAL_SUCCESS;
}

void rdma_close(void)
{
    pending_clear(&pending);
    OBJ_DESTRUCT(&transfers);
    rdma_transfers = unstarted_count = 0;
}

void rdma_install(void)
{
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
