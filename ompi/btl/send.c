/* Sending and receiving. A message's header is the host's header, if that is apart from its data,
 * and then the host's tag. */
#include "btl_ferry.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

enum { LONGEST_HEADER = 255, RECEIVES_AT_ONCE = 32 };

typedef struct fragment {
    mca_btl_base_descriptor_t super;
    mca_btl_base_segment_t segments[2];
    endpoint_t *endpoint;
    mca_btl_base_tag_t tag;
    struct fragment *next;
    _Alignas(16) char bytes[];
} fragment_t;

/* The fragments that found ferry's queue full, oldest first. */
static fragment_t *waiting, **waiting_end = &waiting;
static opal_mutex_t waiting_lock = OPAL_MUTEX_STATIC_INIT;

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

/* OPAL_ERR_OUT_OF_RESOURCE if the queue is full. */
static inline int post(endpoint_t *endpoint, mca_btl_base_tag_t tag, const void *header,
                       size_t header_length, const void *data, size_t length)
{
    ferry_port_t to = {rank_of(endpoint), CONTEXT_ID};
    uint8_t tagged[LONGEST_HEADER + 1];
    bool taken;

    if (header_length > 0)
        memcpy(tagged, header, header_length);
    tagged[header_length] = tag;
    if (ferry_post(context, to, MESSAGE_TAG, tagged, header_length + 1, data, length, &taken))
        return fail("cannot send");
    return taken ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
}

/* Unless the queue is full, the fragment is finished. */
static int post_fragment(fragment_t *fragment)
{
    mca_btl_base_descriptor_t *descriptor = &fragment->super;
    mca_btl_base_segment_t *first = fragment->segments;
    mca_btl_base_segment_t *last = first + descriptor->des_segment_count - 1;
    uint32_t flags = descriptor->des_flags;
    int code = post(fragment->endpoint, fragment->tag, first->seg_addr.pval,
                    first == last ? 0 : first->seg_len, last->seg_addr.pval, last->seg_len);

    if (code == OPAL_ERR_OUT_OF_RESOURCE)
        return code;
    if (descriptor->des_cbfunc && (flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK || code != OPAL_SUCCESS))
        descriptor->des_cbfunc(&module, fragment->endpoint, descriptor, code);
    if (flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP)
        release(&module, descriptor);
    return code;
}

static void put_off(fragment_t *fragment)
{
    fragment->super.des_flags |= MCA_BTL_DES_SEND_ALWAYS_CALLBACK;
    fragment->next = NULL;
    OPAL_THREAD_LOCK(&waiting_lock);
    __atomic_store_n(waiting_end, fragment, __ATOMIC_RELAXED);
    waiting_end = &fragment->next;
    OPAL_THREAD_UNLOCK(&waiting_lock);
}

static int send_descriptor(mca_btl_base_module_t *btl, endpoint_t *endpoint,
                           mca_btl_base_descriptor_t *descriptor, mca_btl_base_tag_t tag)
{
    fragment_t *fragment = (fragment_t *)descriptor;
    bool calls_back = descriptor->des_flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK;
    int code;

    (void)btl;
    fragment->endpoint = endpoint;
    fragment->tag = tag;
    if ((code = post_fragment(fragment)) == OPAL_ERR_OUT_OF_RESOURCE)
        put_off(fragment);
    return code == OPAL_SUCCESS && !calls_back;
}

static int send_inline(mca_btl_base_module_t *btl, endpoint_t *endpoint, opal_convertor_t *convertor,
                       void *header, size_t header_length, size_t length, uint8_t order,
                       uint32_t flags, mca_btl_base_tag_t tag, mca_btl_base_descriptor_t **descriptor)
{
    int code = OPAL_ERR_OUT_OF_RESOURCE;
    void *data = NULL;

    if (header_length <= LONGEST_HEADER && (length == 0 || !opal_convertor_need_buffers(convertor))) {
        if (length > 0)
            opal_convertor_get_current_pointer(convertor, &data);
        code = post(endpoint, tag, header, header_length, data, length);
    }
    if (code != OPAL_SUCCESS && descriptor)
        *descriptor = allocate(btl, endpoint, order, header_length + length, flags);
    return code;
}

static void deliver(const ferry_message_t *message)
{
    size_t header_length, length;
    uint8_t *header = (uint8_t *)ferry_message_header(message, &header_length);
    void *data = (void *)ferry_message_payload(message, &length);
    mca_btl_base_tag_t tag = header_length > 0 ? header[--header_length] : MCA_BTL_TAG_MAX;
    mca_btl_base_segment_t segments[2] = {{{.pval = header}, header_length}, {{.pval = data}, length}};
    mca_btl_active_message_callback_t *receiver = mca_btl_base_active_message_trigger + tag;
    size_t skipped = header_length == 0, count = skipped || length == 0 ? 1 : 2;

    if (tag >= MCA_BTL_TAG_MAX || !receiver->cbfunc) {
        opal_output(0, COMPONENT " drops a message: nothing here receives its tag %d", tag);
        return;
    }
#if OPAL_MAJOR_VERSION >= 5
    receiver->cbfunc(&module, &(mca_btl_base_receive_descriptor_t){
                                  .endpoint = endpoint_of(ferry_message_source(message).rank),
                                  .des_segments = segments + skipped,
                                  .des_segment_count = count,
                                  .tag = tag,
                                  .cbdata = receiver->cbdata,
                              });
#else
    mca_btl_base_descriptor_t descriptor;

    descriptor.des_segments = segments + skipped;
    descriptor.des_segment_count = count;
    receiver->cbfunc(&module, tag, &descriptor, receiver->cbdata);
#endif
}

static int retry_waiting(void)
{
    fragment_t *fragment, *next;
    endpoint_t *full = NULL;
    int sent = 0;

    OPAL_THREAD_LOCK(&waiting_lock);
    fragment = __atomic_exchange_n(&waiting, NULL, __ATOMIC_RELAXED);
    waiting_end = &waiting;
    OPAL_THREAD_UNLOCK(&waiting_lock);
    for (; fragment; fragment = next) {
        next = fragment->next;
        if (fragment->endpoint == full || post_fragment(fragment) == OPAL_ERR_OUT_OF_RESOURCE) {
            full = fragment->endpoint;
            put_off(fragment);
        } else {
            sent++;
        }
    }
    return sent;
}

/* A lost peer is reported by the calls that need it: at the end of a job, peers leave early. */
int send_progress(void)
{
    /* The first message after a lull is mostly awaited, so the host gets it with no look for more. */
    static bool is_stream;
    int sent = __atomic_load_n(&waiting, __ATOMIC_RELAXED) ? retry_waiting() : 0, received = 0;
    bool was_stream = __atomic_load_n(&is_stream, __ATOMIC_RELAXED);
    ferry_message_t *message;

    while (received < (was_stream ? RECEIVES_AT_ONCE : 1)
           && ferry_try_recv(context, MESSAGE_TAG, &message) == FERRY_OK && message) {
        deliver(message);
        ferry_message_free(message);
        received++;
    }
    if (was_stream != (received > 0))
        __atomic_store_n(&is_stream, received > 0, __ATOMIC_RELAXED);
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
