/* Under MPI_THREAD_MULTIPLE each thread has a context and a queue of its own, until there
 * are more threads than `btl_ferry_contexts`. order.c restores the order at the receiver.
 *
 * That holds for the fragments that start a message, which are what a thread's MPI_Send makes. The
 * rest of ob1's protocol consists of replies, which need no order, and go through the main context. */
#include "frames.h"

#include <inttypes.h>
#include <pthread.h>
#include <unistd.h>

#include "opal/mca/btl/base/base.h"
#include "opal/util/proc.h"

enum { MOST_SENDERS = 64 };
/* A lane may need progress after it has taken a frame, to finish a write or to resend. So every so
 * many rounds, a thread also makes progress on one context whose queues are empty. */
enum { IDLE_POLL_EVERY = 32 };

/* It outlives its threads, so that what they leave in its queues still goes out. */
typedef struct sender {
    /* Besides the owner, only a thread that makes progress for it takes this lock. */
    _Alignas(128) pthread_mutex_t lock;
    ferry_context_t *context;
    /* This counts the live threads that send through it, under `pool_lock`. */
    unsigned threads;
    /* Every thread that makes progress reads this, so it is kept apart from the lock. */
    _Alignas(128) pending_t pending;
} sender_t;

static sender_t senders[MOST_SENDERS];
/* It grows under `pool_lock`, and is also read without. */
static unsigned sender_count;
static unsigned contexts_parameter, sender_limit;
static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t own_sender_key;

static mca_btl_base_module_send_fn_t send_through_main;
static mca_btl_base_module_sendi_fn_t send_inline_through_main;

static bool start_pending(pending_item_t *item);

/* These are the types of ob1's headers that have a sequence number, in 4.1 and 5.0. */
static inline bool starts_message(mca_btl_base_tag_t tag)
{
    enum { MATCH = MCA_BTL_TAG_PML + 1, RENDEZVOUS, RENDEZVOUS_GET, EXTENDED = MCA_BTL_TAG_PML + 10 };

    return tag == MATCH || tag == RENDEZVOUS || tag == RENDEZVOUS_GET || tag == EXTENDED;
}

static sender_t *open_sender(const char *failure)
{
    sender_t *sender = &senders[sender_count];

    *sender = (sender_t){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .pending = {.start = start_pending, .finish = fragment_finish_pending},
    };
    if (ferry_context_new(engine, FERRY_ANY_CONTEXT, &sender->context) != FERRY_OK) {
        host_report(COMPONENT, failure);
        sender_limit = sender_count;
        return NULL;
    }
    OBJ_CONSTRUCT(&sender->pending.lock, opal_mutex_t);
    __atomic_store_n(&sender_count, sender_count + 1, __ATOMIC_RELEASE);
    return sender;
}

static void unbind_thread(void *sender)
{
    pthread_mutex_lock(&pool_lock);
    ((sender_t *)sender)->threads--;
    pthread_mutex_unlock(&pool_lock);
}

/* A thread gets a sender that has no thread, or else a new one, or else the one with the fewest. */
__attribute__((cold)) static sender_t *bind_thread(void)
{
    sender_t *best = senders, *fresh;

    pthread_mutex_lock(&pool_lock);
    for (sender_t *sender = senders; sender < senders + sender_count; sender++)
        best = sender->threads < best->threads ? sender : best;
    if (best->threads > 0 && sender_count < sender_limit
        && (fresh = open_sender("opens no more contexts, so threads share them")) != NULL)
        best = fresh;
    /* If the key cannot be set, the choice holds for one send. Any context keeps the order. */
    best->threads += pthread_setspecific(own_sender_key, best) == 0;
    pthread_mutex_unlock(&pool_lock);
    return best;
}

static inline sender_t *own_sender(void)
{
    sender_t *sender = pthread_getspecific(own_sender_key);

    return OPAL_LIKELY(sender != NULL) ? sender : bind_thread();
}

/* The caller holds the sender's lock, and raises a failure after releasing it. */
static int poll_sender(sender_t *sender, size_t *events)
{
    return host_finds_failure(COMPONENT, ferry_progress(sender->context, events)) ? OPAL_ERR_UNREACH
                                                                                  : OPAL_SUCCESS;
}

typedef struct {
    endpoint_t *endpoint;
    outgoing_t *stream;
    uint16_t tag;
    uint64_t position;
    const mca_btl_base_segment_t *segments;
    ferry_completion_t *sent;
} ordered_frame_t;

static void write_frame(void *data, void *bytes, size_t length)
{
    const ordered_frame_t *frame = data;

    (void)length;
    memcpy(bytes, &frame->position, sizeof frame->position);
    copy_segments(frame->segments, (char *)bytes + sizeof frame->position);
}

static inline int post_through(ferry_context_t *through, ordered_frame_t *frame,
                               ferry_posted_t *posted)
{
    return post_frame(through, frame->endpoint, frame->tag,
                      sizeof frame->position + length_of(frame->segments), write_frame, frame,
                      frame->sent, posted);
}

/* The caller holds the sender's lock. */
static inline int post(sender_t *sender, ordered_frame_t *frame, ferry_posted_t *posted)
{
    int code;

    *posted = FERRY_POSTED_BUSY;
    if (!order_admits(frame->stream, frame->position))
        return OPAL_SUCCESS;
    /* A reply must not wait for a connection, since its thread may make no more progress. So the
     * first frame connects the main contexts, both ways, before the peer delivers anything. */
    if (OPAL_UNLIKELY(frame->position == 0))
        return post_through(context, frame, posted);
    code = post_through(sender->context, frame, posted);
    if (OPAL_LIKELY(*posted != FERRY_POSTED_BUSY))
        return code;
    /* Credit comes back only by progress on this context. */
    if ((code = poll_sender(sender, NULL)) == OPAL_SUCCESS)
        return post_through(sender->context, frame, posted);
    *posted = FERRY_POSTED_DONE;
    return code;
}

/* The caller holds the lock of the fragment's sender. */
static bool start(fragment_t *fragment, outgoing_t *stream)
{
    ordered_frame_t frame = {fragment->endpoint, stream, fragment->tag, fragment->position,
                             fragment->segments, fragment->sent};
    ferry_posted_t posted = FERRY_POSTED_QUEUED;

    if (!fragment->is_queued)
        fragment->code = post(fragment->sender, &frame, &posted);
    return fragment_has_left(fragment, posted);
}

static bool start_pending(pending_item_t *item)
{
    fragment_t *fragment = CONTAINER_OF(item, fragment_t);
    bool has_left;

    pthread_mutex_lock(&fragment->sender->lock);
    has_left = start(fragment, order_outgoing(fragment->endpoint));
    pthread_mutex_unlock(&fragment->sender->lock);
    return has_left;
}

/* A position is reserved and queued under one hold of the lock, which keeps each queue sorted. */
static int send_descriptor(mca_btl_base_module_t *btl, endpoint_t *endpoint,
                           mca_btl_base_descriptor_t *descriptor, mca_btl_base_tag_t tag)
{
    fragment_t *fragment = (fragment_t *)descriptor;
    outgoing_t *stream;
    sender_t *sender;
    bool is_over;

    if (!starts_message(tag))
        return send_through_main(btl, endpoint, descriptor, tag);
    if (!(stream = order_outgoing(endpoint)))
        return raise_error();
    sender = own_sender();
    fragment->endpoint = endpoint;
    fragment->tag = TAG_ORDERED + tag;
    fragment->sender = sender;
    pthread_mutex_lock(&sender->lock);
    fragment->position = order_reserve(stream, length_of(fragment->segments));
    is_over = (!pending_blocks(&sender->pending, endpoint) && start(fragment, stream))
              || !fragment_enqueue(fragment, &sender->pending);
    pthread_mutex_unlock(&sender->lock);
    return is_over ? fragment_finish(fragment) : 0;
}

/* The receiver waits for every position, so one that the btl reserved and could not use gets a
 * filler. A copy of the fragment would not do: the host would count it as sent, and might then make
 * no more progress. The caller holds the sender's lock. */
__attribute__((cold)) static int enqueue_filler(sender_t *sender, const ordered_frame_t *unsent)
{
    fragment_t *filler =
        fragment_with_word(unsent->endpoint, TAG_FILLER, length_of(unsent->segments));

    if (!filler)
        return OPAL_ERR_OUT_OF_RESOURCE;
    filler->sender = sender;
    filler->position = unsent->position;
    if (fragment_enqueue(filler, &sender->pending))
        return OPAL_SUCCESS;
    fragment_release(filler);
    return OPAL_ERR_OUT_OF_RESOURCE;
}

static int send_inline(mca_btl_base_module_t *btl, endpoint_t *endpoint, opal_convertor_t *convertor,
                       void *header, size_t header_length, size_t length, uint8_t order,
                       uint32_t flags, mca_btl_base_tag_t tag, mca_btl_base_descriptor_t **descriptor)
{
    mca_btl_base_segment_t segments[2] = {{{.pval = header}, header_length}, {{0}, length}};
    ordered_frame_t frame = {endpoint, order_outgoing(endpoint), TAG_ORDERED + tag, 0, segments, NULL};
    ferry_posted_t posted = FERRY_POSTED_BUSY;
    int code = frame.stream ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
    sender_t *sender;

    if (!starts_message(tag))
        return send_inline_through_main(btl, endpoint, convertor, header, header_length, length, order,
                                        flags, tag, descriptor);
    sender = own_sender();
    pthread_mutex_lock(&sender->lock);
    if (frame.stream && find_payload(convertor, &segments[1])
        && !pending_blocks(&sender->pending, endpoint)) {
        frame.position = order_reserve(frame.stream, length_of(segments));
        code = post(sender, &frame, &posted);
        if (OPAL_UNLIKELY(posted == FERRY_POSTED_BUSY))
            code = enqueue_filler(sender, &frame);
    }
    pthread_mutex_unlock(&sender->lock);
    if (OPAL_LIKELY(posted != FERRY_POSTED_BUSY && code == OPAL_SUCCESS))
        return OPAL_SUCCESS;
    if (descriptor)
        *descriptor = btl->btl_alloc(btl, endpoint, order, length_of(segments), flags);
    return code == OPAL_SUCCESS ? OPAL_ERR_OUT_OF_RESOURCE : raise_error();
}

static int progress_sender(sender_t *sender)
{
    size_t events = 0;
    int code;

    if (pthread_mutex_trylock(&sender->lock) != 0)
        return 0;
    code = poll_sender(sender, &events);
    pthread_mutex_unlock(&sender->lock);
    if (code != OPAL_SUCCESS)
        raise_error();
    return (int)events + pending_retry(&sender->pending);
}

int threads_progress(void)
{
    static _Thread_local unsigned rounds __attribute__((tls_model("initial-exec")));
    unsigned count = __atomic_load_n(&sender_count, __ATOMIC_ACQUIRE);
    int events = 0;

    for (sender_t *sender = senders; sender < senders + count; sender++)
        if (!pending_is_empty(&sender->pending))
            events += progress_sender(sender);
    if (++rounds % IDLE_POLL_EVERY == 0)
        events += progress_sender(&senders[rounds / IDLE_POLL_EVERY % count]);
    return events;
}

int threads_register(const mca_base_component_t *component)
{
    int index;

    contexts_parameter = 0;
    index = mca_base_component_var_register(
        component, "contexts",
        "How many threads get a context of their own to send through, at most 64; further threads "
        "share them. With 0, the host's cores divided by its ranks, and at least 2",
        MCA_BASE_VAR_TYPE_UNSIGNED_INT, NULL, 0, 0, OPAL_INFO_LVL_5, MCA_BASE_VAR_SCOPE_LOCAL,
        &contexts_parameter);
    return index < 0 ? index : OPAL_SUCCESS;
}

static unsigned choose_sender_limit(void)
{
    long share = sysconf(_SC_NPROCESSORS_ONLN) / (opal_process_info.num_local_peers + 1);
    long limit = contexts_parameter > 0 ? contexts_parameter : share > 2 ? share : 2;

    return limit < MOST_SENDERS ? (unsigned)limit : MOST_SENDERS;
}

/* The first sender is opened now, so that every thread is sure to find one. */
bool threads_open(void)
{
    int error = pthread_key_create(&own_sender_key, unbind_thread);

    if (error != 0) {
        opal_output(0, COMPONENT " steps aside: it cannot make a thread key: %s", strerror(error));
        return false;
    }
    sender_limit = choose_sender_limit();
    if (!open_sender("steps aside")) {
        pthread_key_delete(own_sender_key);
        return false;
    }
    send_through_main = module.btl_send;
    send_inline_through_main = module.btl_sendi;
    module.btl_send = send_descriptor;
    module.btl_sendi = send_inline;
    return true;
}

static void report_frames(const sender_t *sender)
{
    int output = opal_btl_base_framework.framework_output;
    uint64_t frames = 0;

    if (opal_output_get_verbosity(output) < MCA_BASE_VERBOSE_INFO)
        return;
    if (ferry_context_counter(sender->context, NULL, "frames", &frames) == FERRY_OK)
        opal_output(output, COMPONENT " of rank %" PRIu32 ": sending context %td carried %" PRIu64
                    " frames", OPAL_PROC_MY_NAME.vpid, sender - senders, frames);
    else
        host_report(COMPONENT, "cannot count frames");
}

void threads_close(void)
{
    if (sender_count == 0)
        return;
    module.btl_send = send_through_main;
    module.btl_sendi = send_inline_through_main;
    pthread_key_delete(own_sender_key);
    for (sender_t *sender = senders; sender < senders + sender_count; sender++) {
        report_frames(sender);
        ferry_context_free(sender->context);
        pending_clear(&sender->pending);
        OBJ_DESTRUCT(&sender->pending.lock);
    }
    sender_count = 0;
}
