/* Sending and receiving. A message's header is the host's tag, and then the host's header if that
 * is apart from its data. */
#include "btl_ferry.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

enum { LONGEST_HEADER = 255, RECEIVES_AT_ONCE = 32 };

typedef struct {
    mca_btl_base_descriptor_t super;
    mca_btl_base_segment_t segments[2];
    endpoint_t *endpoint;
    mca_btl_base_tag_t tag;
    int code;
    pending_item_t pending;
    _Alignas(16) char bytes[];
} fragment_t;

static bool start_pending(pending_item_t *item);
static void finish_pending(pending_item_t *item);

static pending_t pending = {
    .start = start_pending,
    .finish = finish_pending,
    .lock = OPAL_MUTEX_STATIC_INIT,
};

static mca_btl_base_descriptor_t *allocate(mca_btl_base_module_t *btl, endpoint_t *endpoint,
                                           uint8_t order, size_t size, uint32_t flags)
{
    fragment_t *fragment = malloc(sizeof *fragment + size);

    (void)btl, (void)endpoint, (void)order;
    if (!fragment)
        return NULL;
    OBJ_CONSTRUCT(&fragment->super, mca_btl_base_descriptor_t);
    fragment->segments[0] = (mca_btl_base_segment_t){{.pval = fragment->bytes}, size};
    fragment->super.des_segments = fragment->segments;
    fragment->super.des_segment_count = 1;
    fragment->super.des_flags = flags;
    fragment->super.order = MCA_BTL_NO_ORDER;
    return &fragment->super;
}

static int release(mca_btl_base_module_t *btl, mca_btl_base_descriptor_t *descriptor)
{
    (void)btl;
    OBJ_DESTRUCT(descriptor);
    free(descriptor);
    return OPAL_SUCCESS;
}

static mca_btl_base_descriptor_t *prepare(mca_btl_base_module_t *btl, endpoint_t *endpoint,
                                          opal_convertor_t *convertor, uint8_t order,
                                          size_t reserve, size_t *size, uint32_t flags)
{
    bool in_place = reserve <= LONGEST_HEADER && !opal_convertor_need_buffers(convertor);
    mca_btl_base_descriptor_t *descriptor;
    struct iovec data = {NULL, *size};
    uint32_t count = 1;

    if (!(descriptor = allocate(btl, endpoint, order, reserve + (in_place ? 0 : *size), flags)))
        return NULL;
    /* Without a buffer, the convertor only says where the data lies. */
    if (!in_place)
        data.iov_base = ((fragment_t *)descriptor)->bytes + reserve;
    if (*size > 0 && opal_convertor_pack(convertor, &data, &count, size) < 0) {
        release(btl, descriptor);
        return NULL;
    }
    descriptor->des_segments[0].seg_len = reserve + (in_place ? 0 : *size);
    descriptor->des_segments[1] = (mca_btl_base_segment_t){{.pval = data.iov_base}, *size};
    descriptor->des_segment_count = in_place ? 2 : 1;
    return descriptor;
}

/* OPAL_ERR_OUT_OF_RESOURCE if the queue is full. Any other failure is printed, and left to the
 * caller to raise. */
static inline int post(endpoint_t *endpoint, mca_btl_base_tag_t tag, const void *header,
                       size_t header_length, const void *data, size_t length)
{
    ferry_port_t to = {rank_of(endpoint), CONTEXT_ID};
    uint8_t tagged[LONGEST_HEADER + 1];
    bool taken;

    tagged[0] = tag;
    if (header_length > 0)
        memcpy(tagged + 1, header, header_length);
    host_note_contact(to.rank);
    if (ferry_post(context, to, MESSAGE_TAG, tagged, header_length + 1, data, length, &taken)) {
        host_report(COMPONENT, "cannot send");
        return OPAL_ERR_UNREACH;
    }
    return taken ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
}

/* False if the queue is full. */
static inline bool start(fragment_t *fragment)
{
    mca_btl_base_segment_t *first = fragment->segments;
    mca_btl_base_segment_t *last = first + fragment->super.des_segment_count - 1;

    fragment->code = post(fragment->endpoint, fragment->tag, first->seg_addr.pval,
                          first == last ? 0 : first->seg_len, last->seg_addr.pval, last->seg_len);
    return fragment->code != OPAL_ERR_OUT_OF_RESOURCE;
}

/* Returns 1 if the fragment is sent and has had no callback, as btl_send does. */
static inline int finish(fragment_t *fragment)
{
    mca_btl_base_descriptor_t *descriptor = &fragment->super;
    uint32_t flags = descriptor->des_flags;
    bool calls_back = flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK || fragment->code != OPAL_SUCCESS;

    if (fragment->code != OPAL_SUCCESS)
        raise_error();
    if (calls_back && descriptor->des_cbfunc)
        descriptor->des_cbfunc(&module, fragment->endpoint, descriptor, fragment->code);
    if (flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP)
        release(&module, descriptor);
    return !calls_back;
}

static bool start_pending(pending_item_t *item)
{
    return start(CONTAINER_OF(item, fragment_t));
}

static void finish_pending(pending_item_t *item)
{
    finish(CONTAINER_OF(item, fragment_t));
}

static int send_descriptor(mca_btl_base_module_t *btl, endpoint_t *endpoint,
                           mca_btl_base_descriptor_t *descriptor, mca_btl_base_tag_t tag)
{
    fragment_t *fragment = (fragment_t *)descriptor;

    (void)btl;
    fragment->endpoint = endpoint;
    fragment->tag = tag;
    if (!pending_blocks(&pending, endpoint) && start(fragment))
        return finish(fragment);
    descriptor->des_flags |= MCA_BTL_DES_SEND_ALWAYS_CALLBACK;
    if (pending_add(&pending, endpoint, &fragment->pending))
        return 0;
    opal_output(0, COMPONENT " cannot queue a send: out of memory");
    fragment->code = OPAL_ERR_OUT_OF_RESOURCE;
    return finish(fragment);
}

static int send_inline(mca_btl_base_module_t *btl, endpoint_t *endpoint, opal_convertor_t *convertor,
                       void *header, size_t header_length, size_t length, uint8_t order,
                       uint32_t flags, mca_btl_base_tag_t tag, mca_btl_base_descriptor_t **descriptor)
{
    int code = OPAL_ERR_OUT_OF_RESOURCE;
    void *data = NULL;

    if (header_length <= LONGEST_HEADER && (length == 0 || !opal_convertor_need_buffers(convertor))
        && !pending_blocks(&pending, endpoint)) {
        if (length > 0)
            opal_convertor_get_current_pointer(convertor, &data);
        code = post(endpoint, tag, header, header_length, data, length);
    }
    if (code == OPAL_ERR_UNREACH)
        raise_error();
    if (code != OPAL_SUCCESS && descriptor)
        *descriptor = allocate(btl, endpoint, order, header_length + length, flags);
    return code;
}

/* The host gets one segment, because ob1 looks for truncation only in the first. */
static void deliver(const ferry_message_t *message)
{
    size_t header_length, length, source = ferry_message_source(message).rank;
    const uint8_t *header = ferry_message_header(message, &header_length);
    const uint8_t *data = ferry_message_payload(message, &length);
    mca_btl_base_tag_t tag = header_length > 0 ? header[0] : MCA_BTL_TAG_MAX;
    mca_btl_active_message_callback_t *receiver = mca_btl_base_active_message_trigger + tag;
    mca_btl_base_segment_t segment = {{.pval = (void *)(header + 1)}, header_length - 1 + length};
    uint8_t *joined = NULL;

    if (tag >= MCA_BTL_TAG_MAX || !receiver->cbfunc) {
        opal_output(0, COMPONENT " has no receiver for a message with tag %d", tag);
        raise_error();
        return;
    }
    /* ferry keeps the two adjacent, but does not promise to. */
    if (OPAL_UNLIKELY(length > 0 && data != header + header_length)) {
        if (!(segment.seg_addr.pval = joined = malloc(segment.seg_len))) {
            opal_output(0, COMPONENT " cannot receive a message: out of memory");
            raise_error();
            return;
        }
        memcpy(joined, header + 1, header_length - 1);
        memcpy(joined + header_length - 1, data, length);
    }
    host_note_contact(source);
#if OPAL_MAJOR_VERSION >= 5
    receiver->cbfunc(&module, &(mca_btl_base_receive_descriptor_t){
                                  .endpoint = endpoint_of(source),
                                  .des_segments = &segment,
                                  .des_segment_count = 1,
                                  .tag = tag,
                                  .cbdata = receiver->cbdata,
                              });
#else
    mca_btl_base_descriptor_t descriptor;

    descriptor.des_segments = &segment;
    descriptor.des_segment_count = 1;
    receiver->cbfunc(&module, tag, &descriptor, receiver->cbdata);
#endif
    if (joined)
        free(joined);
}

int send_progress(void)
{
    /* The first message after a lull is mostly awaited, so the host gets it with no look for more. */
    static bool is_stream;
    int sent = pending_is_empty(&pending) ? 0 : pending_retry(&pending), received = 0;
    bool was_stream = __atomic_load_n(&is_stream, __ATOMIC_RELAXED);
    ferry_status_t status = FERRY_OK;
    ferry_message_t *message;

    while (received < (was_stream ? RECEIVES_AT_ONCE : 1)
           && (status = ferry_try_recv(context, MESSAGE_TAG, &message)) == FERRY_OK && message) {
        deliver(message);
        ferry_message_free(message);
        received++;
    }
    if (was_stream != (received > 0))
        __atomic_store_n(&is_stream, received > 0, __ATOMIC_RELAXED);
    if (host_finds_failure(COMPONENT, status))
        raise_error();
    return sent + received;
}

void send_install(void)
{
    module.btl_flags |= MCA_BTL_FLAGS_SEND | MCA_BTL_FLAGS_SEND_INPLACE;
    module.btl_eager_limit = module.btl_rndv_eager_limit = 16 << 10;
    module.btl_max_send_size = 64 << 10;
    module.btl_alloc = allocate;
    module.btl_free = release;
    module.btl_prepare_src = prepare;
    module.btl_send = send_descriptor;
    module.btl_sendi = send_inline;
}
