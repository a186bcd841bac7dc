/* The model's interfaces and endpoints. Messages go by Unix sockets, and RDMA by the kernel's copies
 * between processes. RDMA touches memory only when it completes, which is a few polls late. */
#include "nic.h"

#include <errno.h>
#include <linux/sockios.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>

enum { DEPTH = 8, QUOTA = 16, CREDITS = 128, PATHS = 2, SEGMENT = 8256, LONGEST = 1 << 20 };

typedef struct {
    pid_t process;
    int number;
} address_t;

typedef struct operation {
    enum { SENT, FLUSH, PUT, GET, ATOMIC } kind;
    uint64_t address, key, local_key, operand, expected;
    uct_atomic_op_t atomic;
    /* It is `copy` unless the operation is zero-copy or an atomic. */
    char *local;
    size_t length;
    uct_unpack_callback_t unpack;
    void *unpack_arg;
    uct_completion_t *done;
    ucs_status_t status;
    struct operation *next;
    char copy[];
} operation_t;

typedef struct endpoint {
    uct_ep_t super;
    address_t peer;
    int socket, lock, credits, posted, since_queue;
    bool has_queue, is_cancelled, is_in_callback;
    ucs_status_t failure;
    operation_t *operations;
    uct_pending_req_t *pending;
    struct endpoint *next, *next_pending;
} endpoint_t;

typedef struct {
    uct_iface_t super;
    const profile_t *profile;
    uct_worker_h worker;
    uct_worker_cb_id_t polling;
    uct_iface_params_t params;
    address_t address;
    int listener, events, free_queues, *sockets, socket_count;
    unsigned random;
    endpoint_t *endpoints, *pending;
    struct {
        uct_am_callback_t function;
        void *arg;
    } handlers[UCT_AM_ID_MAX];
} interface_t;

#define IFACE(endpoint) ((interface_t *)(endpoint)->super.iface)
#define PROFILE(endpoint) (IFACE(endpoint)->profile)

static struct sockaddr_un name_of(address_t address)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};

    sprintf(name.sun_path + 1, "ferry-model-nic-%d-%d", address.process, address.number);
    return name;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Send queues and credits. */

static void return_idle_queue(endpoint_t *it)
{
    if (it->has_queue && it->posted == 0)
        it->has_queue = false, IFACE(it)->free_queues++;
}

static bool has_room(endpoint_t *it)
{
    interface_t *iface = IFACE(it);
    bool must_yield = iface->pending && iface->pending != it && it->since_queue >= QUOTA;

    if (iface->profile->shared_queues && (it->has_queue ? must_yield : iface->free_queues == 0))
        return false;
    return it->posted < DEPTH;
}

static bool can_send(endpoint_t *it)
{
    return has_room(it) && it->credits > 0;
}

/* As dc does, it takes a queue before it looks at the credits, and keeps that. */
static bool admit(endpoint_t *it)
{
    RULE(it->socket >= 0, "only a connected endpoint sends");
    RULE(!it->failure || !PROFILE(it)->has_atomics, "mlx5 is given nothing after a failure");
    RULE(!it->pending || it->is_in_callback, "nothing overtakes a pending request");
    RULE(!it->is_cancelled, "nothing is sent after a cancel");
    if (PROFILE(it)->shared_queues && !it->has_queue && has_room(it))
        it->has_queue = true, it->since_queue = 0, IFACE(it)->free_queues--;
    return can_send(it);
}

static operation_t *post(endpoint_t *it, operation_t operation, size_t room)
{
    operation_t **end = &it->operations, *posted = malloc(sizeof *posted + room);

    *posted = operation;
    posted->local = room ? posted->copy : posted->local;
    while (*end)
        end = &(*end)->next;
    it->posted += operation.kind != FLUSH, it->since_queue++;
    return *end = posted;
}

static ucs_status_t pending_add(uct_ep_h ep, uct_pending_req_t *request, unsigned flags)
{
    endpoint_t *it = (endpoint_t *)ep, **end = &IFACE(it)->pending;

    (void)flags;
    RULE(!it->pending, "the model keeps one pending request for each endpoint");
    if (can_send(it))
        return UCS_ERR_BUSY;
    while (*end)
        end = &(*end)->next_pending;
    it->pending = request, it->next_pending = NULL, *end = it;
    return UCS_OK;
}

static void unlist_pending(endpoint_t *it)
{
    endpoint_t **place = &IFACE(it)->pending;

    while (*place != it)
        place = &(*place)->next_pending;
    *place = it->next_pending, it->pending = NULL;
}

static void pending_purge(uct_ep_h ep, uct_pending_purge_callback_t purged, void *arg)
{
    endpoint_t *it = (endpoint_t *)ep;
    uct_pending_req_t *request = it->pending;

    if (request)
        unlist_pending(it), purged(request, arg);
    return_idle_queue(it);
}

static unsigned call_pending(interface_t *iface)
{
    unsigned calls = 0;

    for (endpoint_t *it = iface->pending, *next; it; it = next) {
        next = it->next_pending;
        if (!can_send(it))
            continue;
        it->is_in_callback = true;
        if (it->pending->func(it->pending) == UCS_OK)
            unlist_pending(it), return_idle_queue(it), calls++;
        it->is_in_callback = false;
    }
    return calls;
}

/* Messages. The last byte of a packet is its id. */

static ucs_status_t send_packet(endpoint_t *it, char *packet, size_t length, uint8_t id)
{
    bool is_sent;

    packet[length] = (char)id;
    is_sent = !it->failure && send(it->socket, packet, length + 1, MSG_NOSIGNAL) > 0;
    if (!is_sent && !it->failure && errno == EAGAIN)
        return it->credits = 0, UCS_ERR_NO_RESOURCE;
    it->credits--;
    post(it, (operation_t){.kind = SENT, .status = is_sent ? UCS_OK : UCS_ERR_ENDPOINT_TIMEOUT}, 0);
    return UCS_OK;
}

static ucs_status_t am_short(uct_ep_h ep, uint8_t id, uint64_t word, const void *bytes,
                             unsigned length)
{
    endpoint_t *it = (endpoint_t *)ep;
    char packet[SEGMENT];

    RULE(sizeof word + length <= PROFILE(it)->am_short, "a short message fits");
    if (!admit(it))
        return UCS_ERR_NO_RESOURCE;
    memcpy(mempcpy(packet, &word, sizeof word), bytes, length);
    return send_packet(it, packet, sizeof word + length, id);
}

static ssize_t am_bcopy(uct_ep_h ep, uint8_t id, uct_pack_callback_t pack, void *arg, unsigned flags)
{
    endpoint_t *it = (endpoint_t *)ep;
    char packet[2 * SEGMENT];
    ucs_status_t status;
    size_t length;

    (void)flags;
    if (!admit(it))
        return UCS_ERR_NO_RESOURCE;
    RULE((length = pack(packet, arg)) <= PROFILE(it)->segment, "a message fits a segment");
    return (status = send_packet(it, packet, length, id)) == UCS_OK ? (ssize_t)length : status;
}

static unsigned receive(interface_t *iface)
{
    struct epoll_event ready[16];
    _Alignas(8) char packet[SEGMENT];
    unsigned packets = 0;

    for (int count = epoll_wait(iface->events, ready, 16, 0); count-- > 0;) {
        int from = ready[count].data.fd, place = 0;
        ssize_t length = 1;

        if (from == iface->listener) {
            struct epoll_event event = {.events = EPOLLIN};

            from = event.data.fd = accept4(from, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
            RULE(from >= 0, "the model has descriptors");
            epoll_ctl(iface->events, EPOLL_CTL_ADD, from, &event);
            iface->sockets = realloc(iface->sockets, ++iface->socket_count * sizeof from);
            iface->sockets[iface->socket_count - 1] = from, packets++;
        }
        for (int most = 16; most-- && (length = recv(from, packet, sizeof packet, 0)) > 0; packets++) {
            uint8_t id = (uint8_t)packet[length - 1];

            iface->handlers[id].function(iface->handlers[id].arg, packet, length - 1, 0);
        }
        if (length != 0)
            continue;
        while (iface->sockets[place] != from)
            place++;
        iface->sockets[place] = iface->sockets[--iface->socket_count];
        epoll_ctl(iface->events, EPOLL_CTL_DEL, from, NULL);
        close(from);
    }
    return packets;
}

/* RDMA. */

#define REMOTE(what) .kind = what, .address = address, .key = key

static ucs_status_t put_short(uct_ep_h ep, const void *bytes, unsigned length, uint64_t address,
                              uct_rkey_t key)
{
    endpoint_t *it = (endpoint_t *)ep;

    RULE(length > 0 && length <= PROFILE(it)->put_short, "a short put fits");
    if (!admit(it))
        return UCS_ERR_NO_RESOURCE;
    memcpy(post(it, (operation_t){REMOTE(PUT), .length = length}, length)->copy, bytes, length);
    return UCS_OK;
}

static ssize_t put_bcopy(uct_ep_h ep, uct_pack_callback_t pack, void *arg, uint64_t address,
                         uct_rkey_t key)
{
    endpoint_t *it = (endpoint_t *)ep;
    operation_t *put;

    if (!admit(it))
        return UCS_ERR_NO_RESOURCE;
    put = post(it, (operation_t){REMOTE(PUT)}, 2 * SEGMENT);
    RULE((put->length = pack(put->copy, arg)) <= PROFILE(it)->segment, "a put fits a segment");
    return (ssize_t)put->length;
}

static ucs_status_t start(uct_ep_h ep, operation_t operation, size_t room)
{
    if (!admit((endpoint_t *)ep))
        return UCS_ERR_NO_RESOURCE;
    post((endpoint_t *)ep, operation, room);
    return UCS_INPROGRESS;
}

static ucs_status_t get_bcopy(uct_ep_h ep, uct_unpack_callback_t unpack, void *arg, size_t length,
                              uint64_t address, uct_rkey_t key, uct_completion_t *done)
{
    RULE(length > 0 && length <= PROFILE((endpoint_t *)ep)->segment, "a get fits a segment");
    return start(ep, (operation_t){REMOTE(GET), .length = length, .unpack = unpack,
                                   .unpack_arg = arg, .done = done}, length);
}

static ucs_status_t in_place(uct_ep_h ep, const uct_iov_t *iov, size_t count, operation_t operation)
{
    registration_t *local = iov->memh;
    uintptr_t start_at = (uintptr_t)iov->buffer;

    RULE(count == 1 && iov->length <= LONGEST, "a zero-copy transfer is not too long");
    RULE(local && local->key && local->start <= start_at && start_at + iov->length <= local->end,
         "a zero-copy transfer's buffer is registered");
    operation.local = iov->buffer, operation.length = iov->length, operation.local_key = local->key;
    return start(ep, operation, 0);
}

static ucs_status_t put_zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t count, uint64_t address,
                              uct_rkey_t key, uct_completion_t *done)
{
    return in_place(ep, iov, count, (operation_t){REMOTE(PUT), .done = done});
}

static ucs_status_t get_zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t count, uint64_t address,
                              uct_rkey_t key, uct_completion_t *done)
{
    RULE(iov->length >= PROFILE((endpoint_t *)ep)->shortest_get, "a zero-copy get is not too short");
    return in_place(ep, iov, count, (operation_t){REMOTE(GET), .done = done});
}

static ucs_status_t compare_swap(uct_ep_h ep, uint64_t expected, uint64_t value, uint64_t address,
                                 uct_rkey_t key, uint64_t *old, uct_completion_t *done)
{
    return start(ep, (operation_t){REMOTE(ATOMIC), .atomic = UCT_ATOMIC_OP_CSWAP, .operand = value,
                                   .expected = expected, .local = (char *)old, .length = 8,
                                   .done = done}, 0);
}

static ucs_status_t fetch(uct_ep_h ep, uct_atomic_op_t op, uint64_t value, uint64_t *old,
                          uint64_t address, uct_rkey_t key, uct_completion_t *done)
{
    return start(ep, (operation_t){REMOTE(ATOMIC), .atomic = op, .operand = value,
                                   .local = (char *)old, .length = 8, .done = done}, 0);
}

static bool copy(endpoint_t *it, bool is_put, void *local, uint64_t address, size_t length)
{
    struct iovec here = {local, length}, there = {(void *)(uintptr_t)address, length};

    return (is_put ? process_vm_writev : process_vm_readv)(it->peer.process, &here, 1, &there, 1, 0)
           == (ssize_t)length;
}

static uint64_t apply(const operation_t *op, uint64_t old)
{
    switch (op->atomic) {
    case UCT_ATOMIC_OP_ADD: return old + op->operand;
    case UCT_ATOMIC_OP_AND: return old & op->operand;
    case UCT_ATOMIC_OP_OR: return old | op->operand;
    case UCT_ATOMIC_OP_XOR: return old ^ op->operand;
    case UCT_ATOMIC_OP_SWAP: return op->operand;
    default: return old == op->expected ? op->operand : old;
    }
}

static ucs_status_t access_peer(endpoint_t *it, operation_t *op)
{
    registration_t theirs;
    uint64_t updated;

    RULE(!op->local_key || REGISTRATION_OF(op->local_key)->key == op->local_key,
         "a buffer stays registered until the NIC is done with it");
    RULE(op->kind != ATOMIC || (PROFILE(it)->has_atomics && op->address % 8 == 0),
         "an atomic is aligned, and one that the NIC has");
    if (!copy(it, false, &theirs, (uintptr_t)REGISTRATION_OF(op->key), sizeof theirs))
        return UCS_ERR_ENDPOINT_TIMEOUT;
    if (theirs.key != op->key || op->address < theirs.start || op->address + op->length > theirs.end
        || (op->kind == ATOMIC && !theirs.takes_atomics))
        return UCS_ERR_CONNECTION_RESET;
    if (!copy(it, op->kind == PUT, op->local, op->address, op->length))
        return errno == EFAULT ? UCS_ERR_IO_ERROR : UCS_ERR_ENDPOINT_TIMEOUT;
    if (op->kind == ATOMIC)
        updated = apply(op, *(uint64_t *)op->local), copy(it, true, &updated, op->address, 8);
    if (op->unpack)
        op->unpack(op->unpack_arg, op->copy, op->length);
    return UCS_OK;
}

/* Completions. */

static void finish(endpoint_t *it, operation_t **place, ucs_status_t status)
{
    operation_t *op = *place;

    *place = op->next;
    it->posted -= op->kind != FLUSH;
    if (op->done) {
        op->done->status = op->done->status == UCS_OK ? status : op->done->status;
        if (--op->done->count == 0)
            op->done->func(op->done);
    }
    free(op);
}

static void complete_one(endpoint_t *it)
{
    interface_t *iface = IFACE(it);
    bool keeps_order = iface->profile->keeps_order;
    operation_t **place = &it->operations;
    ucs_status_t status;

    /* A flush ends after all before it, but holds up nothing. */
    for (operation_t **later = place; !keeps_order && *later; later = &(*later)->next)
        place = (*later)->kind != FLUSH && rand_r(&iface->random) % 3 == 0 ? later : place;
    status = it->failure ? it->failure : (*place)->status;
    /* A cancel stops a queue pair, but srd goes on with what it has been given. */
    if (status == UCS_OK && (*place)->kind >= PUT && !(it->is_cancelled && keeps_order)) {
        flock(it->lock, LOCK_EX);
        status = access_peer(it, *place);
        flock(it->lock, LOCK_UN);
    }
    if (it->is_cancelled || status == UCS_OK || it->failure) {
        finish(it, place, it->is_cancelled ? UCS_ERR_CANCELED : status);
    } else {
        if (keeps_order)
            finish(it, place, status);
        while (!keeps_order && it->operations)
            finish(it, &it->operations, UCS_ERR_CANCELED);
        it->failure = status;
        iface->params.err_handler(iface->params.err_handler_arg, &it->super, status);
    }
    while (it->operations && it->operations->kind == FLUSH)
        finish(it, &it->operations, it->is_cancelled ? UCS_ERR_CANCELED : it->failure);
    return_idle_queue(it);
}

static ucs_status_t flush(uct_ep_h ep, unsigned flags, uct_completion_t *done)
{
    endpoint_t *it = (endpoint_t *)ep;
    bool cancels = flags & UCT_FLUSH_FLAG_CANCEL;

    if (cancels ? PROFILE(it)->keeps_order && it->posted == DEPTH
                : !has_room(it) || (it->has_queue && it->credits == 0))
        return UCS_ERR_NO_RESOURCE;
    if (it->posted == 0)
        return UCS_OK;
    it->is_cancelled |= cancels;
    if (done)
        post(it, (operation_t){.kind = FLUSH, .done = done}, 0);
    return UCS_INPROGRESS;
}

static unsigned progress(void *arg)
{
    interface_t *iface = arg;
    unsigned events = receive(iface);

    for (endpoint_t *it = iface->endpoints; it; it = it->next) {
        int unread = 0;

        /* It counts as an event even if none ends, since no descriptor will announce that. */
        events += it->operations != NULL;
        for (int count = rand_r(&iface->random) % 6; count > 0 && it->operations; count--)
            complete_one(it);
        /* Only a receiver that polls gives credit. */
        if (it->credits < CREDITS / 2 && (ioctl(it->socket, SIOCOUTQ, &unread), unread == 0))
            it->credits = CREDITS;
    }
    return events + call_pending(iface);
}

/* Endpoints. */

static ucs_status_t connect_to_ep(uct_ep_h ep, const uct_device_addr_t *device,
                                  const uct_ep_addr_t *address)
{
    endpoint_t *it = (endpoint_t *)ep;
    struct sockaddr_un name;
    int room = 1 << 20;

    (void)device;
    memcpy(&it->peer, address, sizeof it->peer);
    name = name_of(it->peer), it->socket = new_socket(), it->lock = open_lock(it->peer.process);
    RULE(it->socket >= 0, "the model has descriptors");
    setsockopt(it->socket, SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
    /* A NIC finds out that nobody is there only when it sends. */
    (void)!connect(it->socket, (struct sockaddr *)&name, sizeof name);
    return UCS_OK;
}

static ucs_status_t ep_create(const uct_ep_params_t *params, uct_ep_h *ep)
{
    interface_t *iface = (interface_t *)params->iface;
    endpoint_t *it = malloc(sizeof *it);
    unsigned path = params->field_mask & UCT_EP_PARAM_FIELD_PATH_INDEX ? params->path_index : 0;
    bool has_address = params->field_mask & UCT_EP_PARAM_FIELD_IFACE_ADDR;

    RULE(has_address == iface->profile->connects_by_address, "it connects in its transport's way");
    RULE(path < PATHS, "a path is one of the device's");
    if (getenv("FERRY_TEST_NIC_TELLS"))
        fprintf(stderr, "%d has an endpoint of %s on path %u\n", getpid(), iface->profile->name, path);
    *it = (endpoint_t){.super.iface = params->iface, .socket = -1, .lock = -1, .credits = CREDITS,
                       .next = iface->endpoints};
    iface->endpoints = it, *ep = &it->super;
    return has_address ? connect_to_ep(*ep, NULL, (const void *)params->iface_addr) : UCS_OK;
}

static void ep_destroy(uct_ep_h ep)
{
    endpoint_t *it = (endpoint_t *)ep, **place = &IFACE(it)->endpoints;

    RULE(!it->pending, "pending requests are purged before their endpoint is destroyed");
    RULE(it->posted == 0 || !PROFILE(it)->connects_by_address || !PROFILE(it)->has_rdma,
         "an endpoint on a shared queue is destroyed only after its cancel has ended");
    while (it->operations)
        finish(it, &it->operations, UCS_ERR_CANCELED);
    return_idle_queue(it);
    while (*place != it)
        place = &(*place)->next;
    *place = it->next;
    close(it->socket), close(it->lock), free(it);
}

static ucs_status_t ep_get_address(uct_ep_h ep, uct_ep_addr_t *address)
{
    return memcpy(address, &((interface_t *)ep->iface)->address, sizeof(address_t)), UCS_OK;
}

/* Interfaces. */

static ucs_status_t get_address(uct_iface_h iface, uct_iface_addr_t *address)
{
    return memcpy(address, &((interface_t *)iface)->address, sizeof(address_t)), UCS_OK;
}

static ucs_status_t get_device_address(uct_iface_h iface, uct_device_addr_t *address)
{
    return (void)iface, *(char *)address = 0, UCS_OK;
}

static int is_reachable(const uct_iface_h iface, const uct_device_addr_t *device,
                        const uct_iface_addr_t *address)
{
    return (void)iface, (void)device, (void)address, 1;
}

static ucs_status_t query(uct_iface_h iface, uct_iface_attr_t *attr)
{
    const profile_t *it = ((interface_t *)iface)->profile;

    *attr = (uct_iface_attr_t){.device_addr_len = 1, .iface_addr_len = sizeof(address_t),
                               .ep_addr_len = sizeof(address_t), .dev_num_paths = PATHS};
    attr->cap.flags =
        UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY | UCT_IFACE_FLAG_PENDING
        | UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE
        | (it->connects_by_address ? UCT_IFACE_FLAG_CONNECT_TO_IFACE : UCT_IFACE_FLAG_CONNECT_TO_EP)
        | (it->put_short ? UCT_IFACE_FLAG_PUT_SHORT : 0)
        | (it->has_atomics ? UCT_IFACE_FLAG_ATOMIC_DEVICE : 0)
        | (it->has_rdma ? UCT_IFACE_FLAG_PUT_BCOPY | UCT_IFACE_FLAG_PUT_ZCOPY
                              | UCT_IFACE_FLAG_GET_BCOPY | UCT_IFACE_FLAG_GET_ZCOPY : 0);
    attr->cap.event_flags = it->has_events ? UCT_IFACE_FLAG_EVENT_RECV | UCT_IFACE_FLAG_EVENT_FD : 0;
    attr->cap.am.max_short = it->am_short, attr->cap.put.max_short = it->put_short;
    attr->cap.am.max_bcopy = attr->cap.put.max_bcopy = attr->cap.get.max_bcopy = it->segment;
    attr->cap.put.max_zcopy = attr->cap.get.max_zcopy = LONGEST;
    attr->cap.get.min_zcopy = it->shortest_get;
    attr->cap.atomic64.fop_flags = it->has_atomics ? UCS_BIT(UCT_ATOMIC_OP_LAST) - 1 : 0;
    return UCS_OK;
}

static void progress_enable(uct_iface_h iface, unsigned flags)
{
    interface_t *it = (interface_t *)iface;

    (void)flags;
    uct_worker_progress_register_safe(it->worker, progress, it, 0, &it->polling);
}

static void progress_disable(uct_iface_h iface, unsigned flags)
{
    (void)flags;
    uct_worker_progress_unregister_safe(((interface_t *)iface)->worker, &((interface_t *)iface)->polling);
}

static ucs_status_t event_fd_get(uct_iface_h iface, int *descriptor)
{
    RULE(((interface_t *)iface)->profile->has_events, "only a transport with events is slept on");
    return *descriptor = ((interface_t *)iface)->events, UCS_OK;
}

static ucs_status_t event_arm(uct_iface_h iface, unsigned events)
{
    return (void)iface, (void)events, UCS_OK;
}

static void iface_close(uct_iface_h iface)
{
    interface_t *it = (interface_t *)iface;

    RULE(!it->endpoints, "endpoints are destroyed before their interface");
    RULE(it->free_queues == it->profile->shared_queues, "every send queue has come back");
    while (it->socket_count > 0)
        close(it->sockets[--it->socket_count]);
    close(it->listener), close(it->events), free(it->sockets), free(it);
}

uct_iface_h open_interface(const profile_t *profile, uct_worker_h worker,
                           const uct_iface_params_t *params)
{
    static int opened;
    interface_t *it = malloc(sizeof *it);
    address_t address = {getpid(), __atomic_add_fetch(&opened, 1, __ATOMIC_RELAXED)};
    struct sockaddr_un name = name_of(address);
    struct epoll_event event = {.events = EPOLLIN, .data.fd = new_socket()};

    *it = (interface_t){
        .super.ops = {
            .ep_am_short = am_short, .ep_am_bcopy = am_bcopy, .ep_put_short = put_short,
            .ep_put_bcopy = put_bcopy, .ep_put_zcopy = put_zcopy, .ep_get_bcopy = get_bcopy,
            .ep_get_zcopy = get_zcopy, .ep_atomic_cswap64 = compare_swap, .ep_atomic64_fetch = fetch,
            .ep_pending_add = pending_add, .ep_pending_purge = pending_purge, .ep_flush = flush,
            .ep_create = ep_create, .ep_destroy = ep_destroy, .ep_get_address = ep_get_address,
            .ep_connect_to_ep = connect_to_ep, .iface_progress_enable = progress_enable,
            .iface_progress_disable = progress_disable, .iface_event_fd_get = event_fd_get,
            .iface_event_arm = event_arm, .iface_close = iface_close, .iface_query = query,
            .iface_get_device_address = get_device_address, .iface_get_address = get_address,
            .iface_is_reachable = is_reachable,
        },
        .profile = profile, .worker = worker, .polling = UCS_CALLBACKQ_ID_NULL, .params = *params,
        .address = address, .listener = event.data.fd, .events = epoll_create1(EPOLL_CLOEXEC),
        .free_queues = profile->shared_queues, .random = (unsigned)address.number,
    };
    if (bind(it->listener, (struct sockaddr *)&name, sizeof name) || listen(it->listener, 4096)
        || epoll_ctl(it->events, EPOLL_CTL_ADD, it->listener, &event))
        return iface_close(&it->super), NULL;
    return &it->super;
}

bool is_model(uct_iface_h iface)
{
    return iface->ops.iface_query == query;
}

void set_handler(uct_iface_h iface, uint8_t id, uct_am_callback_t handler, void *arg)
{
    ((interface_t *)iface)->handlers[id].function = handler;
    ((interface_t *)iface)->handlers[id].arg = arg;
}
