/* Sending and receiving. Each of the host's fragments is one frame, with the host's tag. */
#include "btl_ferry.h"

#include <string.h>
#include <sys/uio.h>

#include "opal/class/opal_free_list.h"

/* Each free list has fragments four times as long as the one before. */
enum { SIZE_CLASSES = 5, SHORTEST_CLASS = 256 };
_Static_assert(SHORTEST_CLASS << 2 * (SIZE_CLASSES - 1) >= FERRY_MAX_FRAME, "a frame fits a class");

typedef struct {
    mca_btl_base_descriptor_t super;
    /* The second is empty, unless it is data that stays in the user's buffer. */
    mca_btl_base_segment_t segments[2];
    opal_free_list_t *home;
    endpoint_t *endpoint;
    mca_btl_base_tag_t tag;
    int code;
    /* ferry has the frame, but sends it only as it makes progress. `left` tells when it has. */
    bool is_queued;
    ferry_completion_t *left;
    pending_item_t pending;
    _Alignas(16) char bytes[];
} fragment_t;

static void construct(fragment_t *fragment)
{
    fragment->super.des_segments = fragment->segments;
    fragment->left = NULL;
}

static void destruct(fragment_t *fragment)
{
    ferry_completion_free(fragment->left);
}

static OBJ_CLASS_INSTANCE(fragment_t, mca_btl_base_descriptor_t, construct, destruct);

static bool start_pending(pending_item_t *item);
static void finish_pending(pending_item_t *item);

static opal_free_list_t fragments[SIZE_CLASSES];
static pending_t pending = {
    .start = start_pending,
    .finish = finish_pending,
    .lock = OPAL_MUTEX_STATIC_INIT,
};

static int release(mca_btl_base_module_t *btl, mca_btl_base_descriptor_t *descriptor)
{
    (void)btl;
    opal_free_list_return(((fragment_t *)descriptor)->home, &descriptor->super);
    return OPAL_SUCCESS;
}

static mca_btl_base_descriptor_t *allocate(mca_btl_base_module_t *btl, endpoint_t *endpoint,
                                           uint8_t order, size_t size, uint32_t flags)
{
    opal_free_list_t *home = fragments;
    fragment_t *fragment;

    (void)endpoint, (void)order;
    if (size > FERRY_MAX_FRAME)
        return NULL;
    for (size_t room = SHORTEST_CLASS; room < size; room *= 4)
        home++;
    if (!(fragment = (fragment_t *)opal_free_list_get(home)))
        return NULL;
    fragment->home = home;
    if (!fragment->left && ferry_completion_new(&fragment->left) != FERRY_OK) {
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
    bool in_place = !opal_convertor_need_buffers(convertor);
    mca_btl_base_descriptor_t *descriptor;
    struct iovec data;
    uint32_t count = 1;

    if (reserve + *size > FERRY_MAX_FRAME)
        *size = FERRY_MAX_FRAME - reserve;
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

static void write_segments(void *two_segments, void *frame, size_t length)
{
    const mca_btl_base_segment_t *segments = two_segments;
    size_t head = segments[0].seg_len;

    memcpy(frame, segments[0].seg_addr.pval, head);
    if (length > head)
        memcpy((char *)frame + head, segments[1].seg_addr.pval, length - head);
}

/* In MPI_Finalize the host starts sends to connected jobs that it does not wait for, and those may
 * have ended. If one has died instead, its loss ends the job. */
__attribute__((cold)) static int judge_send(ferry_status_t status)
{
    if (host_is_finalizing()
        && (status == FERRY_ERROR_PEER_LOST || status == FERRY_ERROR_UNREACHABLE))
        return OPAL_SUCCESS;
    host_report(COMPONENT, "cannot send");
    return OPAL_ERR_UNREACH;
}

/* A failure is printed, and left to the caller to raise. */
static inline int post(endpoint_t *endpoint, mca_btl_base_tag_t tag,
                       mca_btl_base_segment_t segments[2], ferry_completion_t *left,
                       ferry_posted_t *posted)
{
    ferry_port_t to = {rank_of(endpoint), CONTEXT_ID};
    size_t length = segments[0].seg_len + segments[1].seg_len;
    ferry_status_t status;

    host_note_contact(to.rank);
    status = ferry_send_frame(context, to, tag, length, write_segments, segments, left, posted);
    if (OPAL_LIKELY(status == FERRY_OK))
        return OPAL_SUCCESS;
    *posted = status == FERRY_ERROR_IN_USE ? FERRY_POSTED_BUSY : FERRY_POSTED_DONE;
    return status == FERRY_ERROR_IN_USE ? OPAL_SUCCESS : judge_send(status);
}

/* True once the fragment has left or failed. The host may make no more progress after its
 * callback, so a frame that is only queued does not count. */
static inline bool start(fragment_t *fragment)
{
    ferry_posted_t posted;
    ferry_status_t status;
    bool has_left = false;

    if (!fragment->is_queued) {
        fragment->code =
            post(fragment->endpoint, fragment->tag, fragment->segments, fragment->left, &posted);
        fragment->is_queued = posted == FERRY_POSTED_QUEUED;
        if (!fragment->is_queued)
            return posted == FERRY_POSTED_DONE;
    }
    if ((status = ferry_completion_test(fragment->left, &has_left)) != FERRY_OK)
        fragment->code = judge_send(status);
    fragment->is_queued = !has_left;
    return has_left;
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

/* It leaves the convertor as it is, since the host packs from it after a refusal. */
static int send_inline(mca_btl_base_module_t *btl, endpoint_t *endpoint, opal_convertor_t *convertor,
                       void *header, size_t header_length, size_t length, uint8_t order,
                       uint32_t flags, mca_btl_base_tag_t tag, mca_btl_base_descriptor_t **descriptor)
{
    mca_btl_base_segment_t segments[2] = {{{.pval = header}, header_length}, {{0}, length}};
    ferry_posted_t posted = FERRY_POSTED_BUSY;
    int code = OPAL_SUCCESS;

    if ((length == 0 || !opal_convertor_need_buffers(convertor))
        && !pending_blocks(&pending, endpoint)) {
        if (length > 0)
            opal_convertor_get_current_pointer(convertor, &segments[1].seg_addr.pval);
        code = post(endpoint, tag, segments, NULL, &posted);
    }
    if (OPAL_LIKELY(posted != FERRY_POSTED_BUSY && code == OPAL_SUCCESS))
        return OPAL_SUCCESS;
    if (descriptor)
        *descriptor = allocate(btl, endpoint, order, header_length + length, flags);
    return code == OPAL_SUCCESS ? OPAL_ERR_OUT_OF_RESOURCE : raise_error();
}

static void deliver(void *unused, ferry_port_t source, uint16_t tag, const void *frame, size_t length)
{
    mca_btl_base_segment_t segment = {{.pval = (void *)frame}, length};
    mca_btl_active_message_callback_t *receiver = mca_btl_base_active_message_trigger;

    (void)unused;
    if (OPAL_UNLIKELY(tag >= MCA_BTL_TAG_MAX || !(receiver += tag)->cbfunc)) {
        opal_output(0, COMPONENT " has no receiver for a frame with tag %d", tag);
        raise_error();
        return;
    }
    host_note_contact(source.rank);
#if OPAL_MAJOR_VERSION >= 5
    receiver->cbfunc(&module, &(mca_btl_base_receive_descriptor_t){
                                  .endpoint = endpoint_of(source.rank),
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
}

int send_progress(void)
{
    int sent = pending_is_empty(&pending) ? 0 : pending_retry(&pending);
    size_t events = 0;

    if (host_finds_failure(COMPONENT, ferry_poll_frames(context, deliver, NULL, &events)))
        raise_error();
    return sent + (int)events;
}

static void limit_to_a_frame(size_t *parameter)
{
    if (*parameter > FERRY_MAX_FRAME)
        *parameter = FERRY_MAX_FRAME;
}

bool send_open(void)
{
    bool has_lists = true;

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
    for (size_t i = 0; i < SIZE_CLASSES; i++)
        OBJ_DESTRUCT(&fragments[i]);
}

void send_install(void)
{
    module.btl_flags |= MCA_BTL_FLAGS_SEND | MCA_BTL_FLAGS_SEND_INPLACE;
    /* Beyond this a single copy wins. Data with gaps goes in shorter pieces, so that the receiver
     * unpacks one while the sender packs the next. */
    module.btl_eager_limit = 32 << 10;
    module.btl_rndv_eager_limit = 8 << 10;
    module.btl_max_send_size = 16 << 10;
    module.btl_alloc = allocate;
    module.btl_free = release;
    module.btl_prepare_src = prepare;
    module.btl_send = send_descriptor;
    module.btl_sendi = send_inline;
}
