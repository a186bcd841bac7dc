/* Puts the frames that a peer's threads send through different contexts back in order.
 *
 * ob1 sorts early messages by a sequence number of 16 bits, so one that overtakes 65,536 others is
 * matched in the place of another. A smaller lead is not safe either: where the number wraps, ob1 can
 * lose the head of its list of early messages, and then waits for ever. So no frame overtakes any.
 *
 * The messages that a process starts toward one peer form a stream. Each reserves the next range
 * of that stream with one atomic addition, and the frame carries the range's 64-bit position. The
 * receiver delivers only the frame at the position that it expects, and holds copies of early ones.
 *
 * Order: if one send happens before another, on whichever threads, it has the lower position, and is
 * delivered first. The host sees what it would see with one context.
 *
 * Memory: a frame leaves only if its position is less than ORDER_WINDOW beyond what the receiver has
 * acknowledged. So the receiver holds at most that much for a peer, and one more frame.
 *
 * Progress: the receiver acknowledges whenever it has delivered ACKNOWLEDGE_EVERY, which is less than
 * the window, so the window comes to admit the lowest position that has not left. A context's queue
 * is in the order of positions, so that frame is at the head of its queue. Any thread's progress
 * retries every queue. Acknowledgements have no position, and so never wait for the window. */
#include "frames.h"

#include <stdlib.h>

enum { ACKNOWLEDGE_EVERY = ORDER_WINDOW / 4, PEERS_IN_A_BLOCK = 256, BLOCKS = 1 << 16 };

/* The early frames of a peer form a skew heap, with the lowest position at its root. */
typedef struct early_frame {
    struct early_frame *left, *right;
    uint64_t position;
    uint32_t length;
    uint16_t tag;
    _Alignas(8) char bytes[];
} early_frame_t;

/* This needs no lock, since the main context runs one frame handler at a time. */
typedef struct {
    uint64_t expected, acknowledged;
    early_frame_t *early;
} incoming_t;

typedef struct {
    _Alignas(64) outgoing_t outgoing;
    _Alignas(64) incoming_t incoming;
} peer_t;

/* A block is made on first use and never moves, so a look-up takes no lock. */
static peer_t *blocks[BLOCKS];

static void report_lack_of_memory(void)
{
    opal_output(0, COMPONENT " cannot keep frames in order: out of memory");
}

__attribute__((cold)) static peer_t *add_block(size_t index)
{
    const size_t size = PEERS_IN_A_BLOCK * sizeof(peer_t);
    peer_t *block = index < BLOCKS ? aligned_alloc(_Alignof(peer_t), size) : NULL, *first = NULL;

    if (!block) {
        report_lack_of_memory();
        return NULL;
    }
    memset(block, 0, size);
    if (__atomic_compare_exchange_n(&blocks[index], &first, block, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE))
        return block;
    free(block);
    return first;
}

static peer_t *peer_of(size_t rank)
{
    size_t index = rank / PEERS_IN_A_BLOCK;
    peer_t *block = index < BLOCKS ? __atomic_load_n(&blocks[index], __ATOMIC_ACQUIRE) : NULL;

    return block || (block = add_block(index)) ? block + rank % PEERS_IN_A_BLOCK : NULL;
}

outgoing_t *order_outgoing(endpoint_t *endpoint)
{
    peer_t *peer = peer_of(rank_of(endpoint));

    return peer ? &peer->outgoing : NULL;
}

static early_frame_t *merge(early_frame_t *one, early_frame_t *other)
{
    early_frame_t *root, **link = &root;

    while (one && other) {
        early_frame_t *lower = one->position < other->position ? one : other;

        other = lower == one ? other : one;
        one = lower->right;
        lower->right = lower->left;
        *link = lower;
        link = &lower->left;
    }
    *link = one ? one : other;
    return root;
}

static early_frame_t *take_earliest(incoming_t *stream)
{
    early_frame_t *frame = stream->early;

    stream->early = merge(frame->left, frame->right);
    return frame;
}

static void hold(incoming_t *stream, uint64_t position, uint16_t tag, const void *bytes,
                 size_t length)
{
    early_frame_t *frame = malloc(sizeof *frame + length);

    if (!frame) {
        report_lack_of_memory();
        raise_error();
        return;
    }
    *frame = (early_frame_t){.position = position, .length = (uint32_t)length, .tag = tag};
    memcpy(frame->bytes, bytes, length);
    stream->early = merge(stream->early, frame);
}

static void deliver_next(incoming_t *stream, size_t rank, uint16_t tag, const void *bytes,
                         size_t length)
{
    uint64_t unsent_length;

    if (tag >= TAG_ORDERED && tag < TAG_ORDERED + MCA_BTL_TAG_MAX) {
        stream->expected += order_span(length);
        deliver(rank, tag - TAG_ORDERED, bytes, length);
    } else if (tag == TAG_FILLER && length == sizeof unsent_length) {
        memcpy(&unsent_length, bytes, sizeof unsent_length);
        stream->expected += order_span(unsent_length);
    } else {
        refuse_frame(rank, tag);
    }
}

static void deliver_in_order(incoming_t *stream, size_t rank, uint16_t tag, const void *bytes,
                             size_t length)
{
    deliver_next(stream, rank, tag, bytes, length);
    while (stream->early && stream->early->position == stream->expected) {
        early_frame_t *frame = take_earliest(stream);

        deliver_next(stream, rank, frame->tag, frame->bytes, frame->length);
        free(frame);
    }
    if (stream->expected - stream->acknowledged >= ACKNOWLEDGE_EVERY) {
        stream->acknowledged = stream->expected;
        send_acknowledgement(endpoint_of(rank), stream->acknowledged);
    }
}

void order_receive(size_t rank, uint16_t tag, const void *frame, size_t length)
{
    peer_t *peer = peer_of(rank);
    uint64_t position;

    if (!peer) {
        raise_error();
        return;
    }
    if (length < sizeof position) {
        refuse_frame(rank, tag);
        return;
    }
    memcpy(&position, frame, sizeof position);
    frame = (const char *)frame + sizeof position;
    length -= sizeof position;
    if (tag == TAG_ACKNOWLEDGEMENT)
        __atomic_store_n(&peer->outgoing.acknowledged, position, __ATOMIC_RELAXED);
    else if (position == peer->incoming.expected)
        deliver_in_order(&peer->incoming, rank, tag, frame, length);
    else if (position - peer->incoming.expected < ORDER_WINDOW)
        hold(&peer->incoming, position, tag, frame, length);
    else
        refuse_frame(rank, tag);
}

void order_close(void)
{
    for (size_t index = 0; index < BLOCKS; index++) {
        if (!blocks[index])
            continue;
        for (peer_t *peer = blocks[index]; peer < blocks[index] + PEERS_IN_A_BLOCK; peer++)
            while (peer->incoming.early)
                free(take_earliest(&peer->incoming));
        free(blocks[index]);
        blocks[index] = NULL;
    }
}
