/* send.c, threads.c and order.c share this header. Each of the host's fragments is one frame. */
#ifndef FERRY_BTL_FRAMES_H
#define FERRY_BTL_FRAMES_H

#include "btl_ferry.h"

#include <string.h>

#include "opal/class/opal_free_list.h"

#pragma GCC visibility push(hidden)

/* A frame whose tag is below MCA_BTL_TAG_MAX has the host's tag, and holds only the fragment. */
enum {
    /* This is added to the host's tag if the frame starts with its position; see order.c. */
    TAG_ORDERED = 0x100,
    /* The frame has a position, and then the length of the fragment that was not sent there. */
    TAG_FILLER = 0x200,
    /* The frame has the position up to which its sender has delivered. */
    TAG_ACKNOWLEDGEMENT,
};

enum { LONGEST_FRAGMENT = FERRY_MAX_FRAME - sizeof(uint64_t), LONGEST_INLINE = 512 };

typedef struct {
    mca_btl_base_descriptor_t super;
    /* The second is empty, unless it is data that stays in the user's buffer. */
    mca_btl_base_segment_t segments[2];
    opal_free_list_t *home;
    endpoint_t *endpoint;
    uint16_t tag;
    int code;
    /* ferry has the frame, but sends it only as it makes progress. `sent` tells when it has. */
    bool is_queued;
    ferry_completion_t *sent;
    pending_item_t pending;
    /* Only threads.c uses these two. */
    struct sender *sender;
    uint64_t position;
    _Alignas(16) char bytes[];
} fragment_t;

/* send.c */
/* Makes a fragment of the btl's own. It returns NULL after printing that memory has run out. */
fragment_t *fragment_with_word(endpoint_t *endpoint, uint16_t tag, uint64_t word);
/* After false the fragment has failed, and the caller finishes it. */
bool fragment_enqueue(fragment_t *fragment, pending_t *queues);
void fragment_finish_pending(pending_item_t *item);
void send_acknowledgement(endpoint_t *endpoint, uint64_t position);
/* Prints the failure unless it is harmless, and returns an Open MPI code. */
__attribute__((cold)) int code_of_failed_send(uint16_t tag, ferry_status_t status);
__attribute__((cold)) void refuse_frame(size_t rank, uint16_t tag);

/* order.c */
enum { ORDER_WINDOW = 4 << 20 };

/* This is the stream that the threads of this process send to one peer. Both fields are atomic. */
typedef struct {
    uint64_t next, acknowledged;
} outgoing_t;

/* Returns NULL after printing that memory has run out. */
outgoing_t *order_outgoing(endpoint_t *endpoint);
/* Takes a frame with any tag from MCA_BTL_TAG_MAX on. */
void order_receive(size_t rank, uint16_t tag, const void *frame, size_t length);
void order_close(void);

/* Returns how far a fragment moves the position. The extra bytes cover the record that holds it. */
static inline uint64_t order_span(size_t length)
{
    return length + 64;
}

static inline uint64_t order_reserve(outgoing_t *stream, size_t length)
{
    return __atomic_fetch_add(&stream->next, order_span(length), __ATOMIC_RELAXED);
}

static inline bool order_admits(outgoing_t *stream, uint64_t position)
{
    return position - __atomic_load_n(&stream->acknowledged, __ATOMIC_RELAXED) < ORDER_WINDOW;
}

static inline size_t length_of(const mca_btl_base_segment_t segments[2])
{
    return segments[0].seg_len + segments[1].seg_len;
}

/* Headers and short payloads are one or two words, which is less work than calling memcpy. */
static inline bool is_short(size_t length)
{
    return length >= 8 && length <= 16;
}

static inline void copy_short(char *to, const char *from, size_t length)
{
    memcpy(to, from, 8);
    memcpy(to + length - 8, from + length - 8, 8);
}

/* send.c has this, out of line so that the short case needs no stack frame. */
void copy_long_segments(const mca_btl_base_segment_t segments[2], char *to);

static inline void copy_segments(const mca_btl_base_segment_t segments[2], char *to)
{
    size_t head = segments[0].seg_len, rest = segments[1].seg_len;

    if (OPAL_UNLIKELY(!is_short(head))) {
        copy_long_segments(segments, to);
        return;
    }
    copy_short(to, segments[0].seg_addr.pval, head);
    if (is_short(rest))
        copy_short(to + head, segments[1].seg_addr.pval, rest);
    else if (rest > 0)
        memcpy(to + head, segments[1].seg_addr.pval, rest);
}

/* Sets the address of a payload whose length is set, or returns false if it has gaps, is a GPU's, or
 * is so long that its frame might only be queued. It leaves the convertor as it is, since the host
 * packs from it after a refusal. */
static inline bool find_payload(opal_convertor_t *convertor, mca_btl_base_segment_t *payload)
{
    if (payload->seg_len == 0)
        return true;
    if (payload->seg_len > LONGEST_INLINE || !is_in_place(convertor))
        return false;
    opal_convertor_get_current_pointer(convertor, &payload->seg_addr.pval);
    return true;
}

/* Returns an Open MPI code. A failure is printed, and left to the caller to raise. */
static inline int post_frame(ferry_context_t *through, endpoint_t *endpoint, uint16_t tag,
                             size_t length, ferry_frame_writer_t write, void *data,
                             ferry_completion_t *sent, ferry_posted_t *posted)
{
    ferry_port_t to = {rank_of(endpoint), MAIN_CONTEXT_ID};
    ferry_status_t status;

    host_note_contact(to.rank);
    status = ferry_send_frame(through, to, tag, length, write, data, sent, posted);
    if (OPAL_LIKELY(status == FERRY_OK))
        return OPAL_SUCCESS;
    *posted = status == FERRY_ERROR_IN_USE ? FERRY_POSTED_BUSY : FERRY_POSTED_DONE;
    return status == FERRY_ERROR_IN_USE ? OPAL_SUCCESS : code_of_failed_send(tag, status);
}

/* Returns true once the fragment has left or failed. The host may make no more progress after its
 * callback, so a frame that is only queued does not count. */
static inline bool fragment_has_left(fragment_t *fragment, ferry_posted_t posted)
{
    ferry_status_t status;
    bool has_left = false;

    if (posted != FERRY_POSTED_QUEUED)
        return posted == FERRY_POSTED_DONE;
    if ((status = ferry_completion_test(fragment->sent, &has_left)) != FERRY_OK)
        fragment->code = code_of_failed_send(fragment->tag, status);
    fragment->is_queued = !has_left;
    return has_left;
}

static inline void fragment_release(fragment_t *fragment)
{
    opal_free_list_return(fragment->home, &fragment->super.super);
}

/* Returns 1 if the fragment is sent and has had no callback, as btl_send does. */
static inline int fragment_finish(fragment_t *fragment)
{
    mca_btl_base_descriptor_t *descriptor = &fragment->super;
    uint32_t flags = descriptor->des_flags;
    bool calls_back = flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK || fragment->code != OPAL_SUCCESS;

    if (fragment->code != OPAL_SUCCESS)
        raise_error();
    if (calls_back && descriptor->des_cbfunc)
        descriptor->des_cbfunc(&module, fragment->endpoint, descriptor, fragment->code);
    if (flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP)
        fragment_release(fragment);
    return !calls_back;
}

/* Gives a fragment to the host's receiver for its tag, which is below MCA_BTL_TAG_MAX. */
static inline void deliver(size_t rank, uint16_t tag, const void *bytes, size_t length)
{
    mca_btl_base_segment_t segment = {{.pval = (void *)bytes}, length};
    mca_btl_active_message_callback_t *receiver = mca_btl_base_active_message_trigger + tag;

    if (OPAL_UNLIKELY(!receiver->cbfunc)) {
        refuse_frame(rank, tag);
        return;
    }
    host_note_contact(rank);
#if OPAL_MAJOR_VERSION >= 5
    receiver->cbfunc(&module, &(mca_btl_base_receive_descriptor_t){
                                  .endpoint = endpoint_of(rank),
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

#pragma GCC visibility pop

#endif
