/* This file makes descriptors, and sends and receives through the main context. */
#include "frames.h"

#include <sys/uio.h>

/* Each free list has fragments four times as long as the one before. Under threads, Open MPI's free
 * lists are lock-free stacks. */
enum { SIZE_CLASSES = 5, SHORTEST_CLASS = 260 };
_Static_assert(SHORTEST_CLASS << 2 * (SIZE_CLASSES - 1) >= FERRY_MAX_FRAME, "a frame fits a class");

static void construct(fragment_t *fragment)
{
    fragment->super.des_segments = fragment->segments;
    fragment->sent = NULL;
}

static void destruct(fragment_t *fragment)
{
    ferry_completion_free(fragment->sent);
}

static OBJ_CLASS_INSTANCE(fragment_t, mca_btl_base_descriptor_t, construct, destruct);

static bool start_pending(pending_item_t *item);

static opal_free_list_t fragments[SIZE_CLASSES];
static pending_t pending = {
    .start = start_pending,
    .finish = fragment_finish_pending,
    .lock = OPAL_MUTEX_STATIC_INIT,
};

static int release(mca_btl_base_module_t *btl, mca_btl_base_descriptor_t *descriptor)
{
    (void)btl;
    fragment_release((fragment_t *)descriptor);
    return OPAL_SUCCESS;
}

static mca_btl_base_descriptor_t *allocate(mca_btl_base_module_t *btl, endpoint_t *endpoint,
                                           uint8_t order, size_t size, uint32_t flags)
{
    opal_free_list_t *home = fragments;
    fragment_t *fragment;

    (void)endpoint, (void)order;
    if (size > LONGEST_FRAGMENT)
        return NULL;
    for (size_t room = SHORTEST_CLASS; room < size; room *= 4)
        home++;
    if (!(fragment = (fragment_t *)opal_free_list_get(home)))
        return NULL;
    fragment->home = home;
    if (!fragment->sent && ferry_completion_new(&fragment->sent) != FERRY_OK) {
        release(btl, &fragment->super);
        return NULL;
    }
    fragment->is_queued = false;
    fragment->segments[0] = (mca_btl_base_segment_t){{.pval = fragment->bytes}, size};
    fragment->segments[1].seg_len = 0;
    fragment->super.des_segment_count = 1;
    fragment->super.des_flags = flags;
    fragment->super.des_cbfunc = NULL;
    fragment->super.order = MCA_BTL_NO_ORDER;
    return &fragment->super;
}

static mca_btl_base_descriptor_t *prepare(mca_btl_base_module_t *btl, endpoint_t *endpoint,
                                          opal_convertor_t *convertor, uint8_t order,
                                          size_t reserve, size_t *size, uint32_t flags)
{
    bool in_place = is_in_place(convertor);
    mca_btl_base_descriptor_t *descriptor;
    struct iovec data;
    uint32_t count = 1;

    if (reserve + *size > LONGEST_FRAGMENT)
        *size = LONGEST_FRAGMENT - reserve;
    if (!(descriptor = allocate(btl, endpoint, order, reserve + (in_place ? 0 : *size), flags)))
        return NULL;
    /* Without a buffer, the convertor only says where the data lies. */
    data = (struct iovec){in_place ? NULL : ((fragment_t *)descriptor)->bytes + reserve, *size};
    if (*size > 0 && opal_convertor_pack(convertor, &data, &count, size) < 0) {
        release(btl, descriptor);
        return NULL;
    }
    if (in_place) {
        descriptor->des_segments[1] = (mca_btl_base_segment_t){{.pval = data.iov_base}, *size};
        descriptor->des_segment_count = 2;
    } else {
        descriptor->des_segments[0].seg_len = reserve + *size;
    }
    return descriptor;
}

fragment_t *fragment_with_word(endpoint_t *endpoint, uint16_t tag, uint64_t word)
{
    fragment_t *fragment = (fragment_t *)allocate(&module, endpoint, MCA_BTL_NO_ORDER, sizeof word,
                                                  MCA_BTL_DES_FLAGS_BTL_OWNERSHIP);

    if (!fragment) {
        opal_output(0, COMPONENT " cannot send: out of memory");
        return NULL;
    }
    memcpy(fragment->bytes, &word, sizeof word);
    fragment->endpoint = endpoint;
    fragment->tag = tag;
    return fragment;
}

/* A peer may have ended in order before two kinds of frames reach it: acknowledgements, and the
 * sends to connected jobs that the host starts in MPI_Finalize and does not wait for. If the peer
 * has died instead, the next round of progress ends the job. */
int code_of_failed_send(uint16_t tag, ferry_status_t status)
{
    if ((tag == TAG_ACKNOWLEDGEMENT || host_is_finalizing())
        && (status == FERRY_ERROR_PEER_LOST || status == FERRY_ERROR_UNREACHABLE))
        return OPAL_SUCCESS;
    host_report(COMPONENT, "cannot send");
    return OPAL_ERR_UNREACH;
}

bool fragment_enqueue(fragment_t *fragment, pending_t *queues)
{
    fragment->super.des_flags |= MCA_BTL_DES_SEND_ALWAYS_CALLBACK;
    if (pending_add(queues, fragment->endpoint, &fragment->pending))
        return true;
    opal_output(0, COMPONENT " cannot queue a send: out of memory");
    fragment->code = OPAL_ERR_OUT_OF_RESOURCE;
    return false;
}

void fragment_finish_pending(pending_item_t *item)
{
    fragment_finish(CONTAINER_OF(item, fragment_t));
}

__attribute__((noinline)) void copy_long_segments(const mca_btl_base_segment_t segments[2], char *to)
{
    memcpy(to, segments[0].seg_addr.pval, segments[0].seg_len);
    if (segments[1].seg_len > 0)
        memcpy(to + segments[0].seg_len, segments[1].seg_addr.pval, segments[1].seg_len);
}

static void write_frame(void *segments, void *frame, size_t length)
{
    (void)length;
    copy_segments(segments, frame);
}

static inline int post(endpoint_t *endpoint, uint16_t tag, mca_btl_base_segment_t segments[2],
                       ferry_completion_t *sent, ferry_posted_t *posted)
{
    return post_frame(context, endpoint, tag, length_of(segments), write_frame, segments, sent,
                      posted);
}

static inline bool start(fragment_t *fragment)
{
    ferry_posted_t posted = FERRY_POSTED_QUEUED;

    if (!fragment->is_queued)
        fragment->code =
            post(fragment->endpoint, fragment->tag, fragment->segments, fragment->sent, &posted);
    return fragment_has_left(fragment, posted);
}

static bool start_pending(pending_item_t *item)
{
    return start(CONTAINER_OF(item, fragment_t));
}

static inline int send_fragment(fragment_t *fragment)
{
    bool has_left = !pending_blocks(&pending, fragment->endpoint) && start(fragment);

    return has_left || !fragment_enqueue(fragment, &pending) ? fragment_finish(fragment) : 0;
}

static int send_descriptor(mca_btl_base_module_t *btl, endpoint_t *endpoint,
                           mca_btl_base_descriptor_t *descriptor, mca_btl_base_tag_t tag)
{
    fragment_t *fragment = (fragment_t *)descriptor;

    (void)btl;
    fragment->endpoint = endpoint;
    fragment->tag = tag;
    return send_fragment(fragment);
}

void send_acknowledgement(endpoint_t *endpoint, uint64_t position)
{
    fragment_t *fragment = fragment_with_word(endpoint, TAG_ACKNOWLEDGEMENT, position);

    if (fragment)
        send_fragment(fragment);
    else
        raise_error();
}

static int send_inline(mca_btl_base_module_t *btl, endpoint_t *endpoint, opal_convertor_t *convertor,
                       void *header, size_t header_length, size_t length, uint8_t order,
                       uint32_t flags, mca_btl_base_tag_t tag, mca_btl_base_descriptor_t **descriptor)
{
    mca_btl_base_segment_t segments[2] = {{{.pval = header}, header_length}, {{0}, length}};
    ferry_posted_t posted = FERRY_POSTED_BUSY;
    int code = OPAL_SUCCESS;

    if (find_payload(convertor, &segments[1]) && !pending_blocks(&pending, endpoint))
        code = post(endpoint, tag, segments, NULL, &posted);
    if (OPAL_LIKELY(posted != FERRY_POSTED_BUSY && code == OPAL_SUCCESS))
        return OPAL_SUCCESS;
    if (descriptor)
        *descriptor = allocate(btl, endpoint, order, length_of(segments), flags);
    return code == OPAL_SUCCESS ? OPAL_ERR_OUT_OF_RESOURCE : raise_error();
}

void refuse_frame(size_t rank, uint16_t tag)
{
    opal_output(0, COMPONENT " cannot handle a frame with tag %d from rank %zu", tag, rank);
    raise_error();
}

static void receive(void *unused, ferry_port_t source, uint16_t tag, const void *frame, size_t length)
{
    (void)unused;
    if (OPAL_LIKELY(tag < MCA_BTL_TAG_MAX))
        deliver(source.rank, tag, frame, length);
    else
        order_receive(source.rank, tag, frame, length);
}

int main_context_progress(void)
{
    size_t events = 0;

    if (OPAL_UNLIKELY(!context))
        return 0;
    if (host_finds_failure(COMPONENT, ferry_poll_frames(context, receive, NULL, &events)))
        raise_error();
    if (!pending_is_empty(&pending))
        events += pending_retry(&pending);
    return (int)events + (rdma_is_idle() ? 0 : rdma_progress());
}

static void limit_to_a_frame(size_t *parameter)
{
    if (*parameter > LONGEST_FRAGMENT)
        *parameter = LONGEST_FRAGMENT;
}

static void raise_default(const char *name, size_t *parameter)
{
    int index = mca_base_var_find(NULL, "btl", "ferry", name);
    mca_base_var_source_t source;

    if (mca_base_var_get_value(index, NULL, &source, NULL) == OPAL_SUCCESS
        && source == MCA_BASE_VAR_SOURCE_DEFAULT)
        *parameter = LONGEST_FRAGMENT;
}

bool send_open(void)
{
    bool has_lists = true;

    /* On a socket, a further frame costs more than any copy. The host has one set of limits for all
     * peers, so neighbours on shared memory get these too. */
    if (ferry_engine_has_transport(engine, "tcp")) {
        raise_default("rndv_eager_limit", &module.btl_rndv_eager_limit);
        raise_default("max_send_size", &module.btl_max_send_size);
    }
    limit_to_a_frame(&module.btl_eager_limit);
    limit_to_a_frame(&module.btl_rndv_eager_limit);
    limit_to_a_frame(&module.btl_max_send_size);
    for (size_t i = 0, room = SHORTEST_CLASS; i < SIZE_CLASSES; i++, room *= 4) {
        OBJ_CONSTRUCT(&fragments[i], opal_free_list_t);
        has_lists &= opal_free_list_init(&fragments[i], sizeof(fragment_t) + room, 64,
                                         OBJ_CLASS(fragment_t), 0, 0, 0, -1, 16, NULL, 0, NULL, NULL,
                                         NULL)
                     == OPAL_SUCCESS;
    }
    return has_lists;
}

void send_close(void)
{
    pending_clear(&pending);
    order_close();
    for (size_t i = 0; i < SIZE_CLASSES; i++)
        OBJ_DESTRUCT(&fragments[i]);
}

void send_install(void)
{
    module.btl_flags |= MCA_BTL_FLAGS_SEND | MCA_BTL_FLAGS_SEND_INPLACE;
    /* Two copies through a ring beat the kernel's one. Longer data with gaps goes in shorter pieces,
     * so that the receiver unpacks one while the sender packs the next. */
    module.btl_eager_limit = LONGEST_FRAGMENT;
    module.btl_rndv_eager_limit = 8 << 10;
    module.btl_max_send_size = 16 << 10;
    module.btl_alloc = allocate;
    module.btl_free = release;
    module.btl_prepare_src = prepare;
    module.btl_send = send_descriptor;
    module.btl_sendi = send_inline;
}
