/* libferry: active messages, RDMA, atomics and windows, directly on UCX's UCT.
 *
 * Generated from the Rust sources; do not edit.
 *
 * A function that can fail returns a ferry_status_t, and writes its results only on success.
 * ferry_last_error() then has the cause. A NULL that is not said to be allowed is such a failure.
 * Every handle may be used by many threads at once, except a private context and a message. */

#ifndef FERRY_H
#define FERRY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * A failure that no call can return.
 */
#define FERRY_LOG_ERROR 1

/**
 * Something works, but worse than one would expect.
 */
#define FERRY_LOG_WARNING 2

/**
 * A choice that ferry has made, such as a way that it passes over.
 */
#define FERRY_LOG_INFO 3

/**
 * Detail, with the lines that UCX_LOG_LEVEL asks of UCX.
 */
#define FERRY_LOG_DEBUG 4

/**
 * Makes ferry_context_new take the free context with the lowest id.
 */
#define FERRY_ANY_CONTEXT 4294967295

/**
 * The longest frame, in bytes, on every lane.
 */
#define FERRY_MAX_FRAME 66000

/**
 * In place of a tag, it gives a handler every message whose tag has no other.
 */
#define FERRY_ANY_TAG 65535

/**
 * In place of a rank, this means all of them.
 */
#define FERRY_ALL_RANKS -1

/**
 * What a service returns for a call that it has carried out. A value from 1 to 255 refuses the call.
 */
#define FERRY_CALL_DONE 0

/**
 * What a service returns for a call that it cannot carry out yet. The origin's later requests wait
 * with it, unless it is aside.
 */
#define FERRY_CALL_AGAIN -1

/**
 * While the call waits, later requests overtake it, and a flush does not wait for it.
 */
#define FERRY_CALL_ASIDE 1

/**
 * The call takes effect after every put, get, atomic and call that its context has started toward
 * that rank. Starting it may wait for them.
 */
#define FERRY_CALL_FENCE 2

/**
 * More will follow, so small messages may travel together. The message leaves when its batch is
 * full, with the next one to that receiver which lacks this flag, or at the next progress.
 */
#define FERRY_SEND_MORE 1

/**
 * Only the header travels. The receiver gets what it wants of the payload through
 * ferry_message_left_payload, and both stages are reached when it lets go of the message.
 */
#define FERRY_SEND_LEAVE_PAYLOAD 2

/**
 * For ferry_datatype_from_runs: bytes that match any type of their size, and cannot be reduced.
 */
#define FERRY_UNTYPED 4294967295

/**
 * What became of a call. Later releases may add values.
 */
typedef enum ferry_status_t {
    /**
     * It worked.
     */
    FERRY_OK = 0,
    /**
     * An argument is NULL, out of its range, or at odds with another.
     */
    FERRY_ERROR_INVALID = 1,
    /**
     * A config string or a hint cannot be read.
     */
    FERRY_ERROR_CONFIG = 2,
    /**
     * The config selects no transport, or none that reaches a peer.
     */
    FERRY_ERROR_UNREACHABLE = 3,
    /**
     * A peer runs another version, or with other settings.
     */
    FERRY_ERROR_INCOMPATIBLE = 4,
    /**
     * The launcher or the embedder's allgather failed, or a server's port cannot be opened or reached.
     */
    FERRY_ERROR_BOOTSTRAP = 5,
    /**
     * The system refused something, such as memory or a descriptor.
     */
    FERRY_ERROR_SYSTEM = 6,
    /**
     * A collective step failed on another rank.
     */
    FERRY_ERROR_REMOTE = 7,
    /**
     * A rank that the call depends on has died or shut down.
     */
    FERRY_ERROR_PEER_LOST = 8,
    /**
     * There is no such rank.
     */
    FERRY_ERROR_RANK = 9,
    /**
     * The context or the tag is in use.
     */
    FERRY_ERROR_IN_USE = 10,
    /**
     * An access is outside the memory that is exposed, or misaligned.
     */
    FERRY_ERROR_RANGE = 11,
    /**
     * The region is no longer exposed.
     */
    FERRY_ERROR_STALE = 12,
    /**
     * The call does not fit the window's epoch.
     */
    FERRY_ERROR_EPOCH = 13,
    /**
     * Datatypes do not match, or one cannot be made.
     */
    FERRY_ERROR_TYPE = 14,
    /**
     * The operation is not defined on the datatype.
     */
    FERRY_ERROR_OP = 15,
    /**
     * The call is not for this flavor of window.
     */
    FERRY_ERROR_FLAVOR = 16,
    /**
     * The memory overlaps a piece that is attached.
     */
    FERRY_ERROR_OVERLAP = 17,
    /**
     * The engine has shut down, or this process is a forked child of its owner.
     */
    FERRY_ERROR_CLOSED = 18,
    /**
     * Anything else, a bug in ferry included.
     */
    FERRY_ERROR_OTHER = 19,
    /**
     * A message failed its checksum.
     */
    FERRY_ERROR_CORRUPT = 20,
    /**
     * The operation was cancelled, and may have been carried out in part.
     */
    FERRY_ERROR_CANCELLED = 21,
    /**
     * The key allows only gets.
     */
    FERRY_ERROR_READ_ONLY = 22,
    /**
     * The service of a region refused a call.
     */
    FERRY_ERROR_REFUSED = 23,
    /**
     * Never returned. It keeps later values within the type's range in C++.
     */
    FERRY_STATUS_LIMIT = 2147483647,
} ferry_status_t;

/**
 * What became of a frame or an operation.
 */
typedef enum ferry_posted_t {
    /**
     * The transport has the frame, or the operation is over.
     */
    FERRY_POSTED_DONE = 0,
    /**
     * It goes on as the context makes progress.
     */
    FERRY_POSTED_QUEUED = 1,
    /**
     * Nothing was sent. Make progress, and try again.
     */
    FERRY_POSTED_BUSY = 2,
} ferry_posted_t;

/**
 * What a program knows about an epoch, as in MPI. A call takes 0 or several, joined by `|`.
 */
typedef enum ferry_assertion_t {
    /**
     * No lock conflicts with this one; or the matching posts have been called.
     */
    FERRY_NO_CHECK = 1,
    /**
     * On every rank, the fence completes no operation.
     */
    FERRY_NO_PRECEDE = 2,
    /**
     * Nobody puts to or accumulates into this rank's part in the epoch.
     */
    FERRY_NO_PUT = 4,
    /**
     * This rank has not stored to its part since the last synchronisation.
     */
    FERRY_NO_STORE = 8,
    /**
     * On every rank, the fence begins no epoch.
     */
    FERRY_NO_SUCCEED = 16,
} ferry_assertion_t;

/**
 * What an atomic does to its word.
 */
typedef enum ferry_atomic_t {
    /**
     * Wrapping addition.
     */
    FERRY_ATOMIC_ADD = 0,
    /**
     * Bitwise and.
     */
    FERRY_ATOMIC_AND = 1,
    /**
     * Bitwise or.
     */
    FERRY_ATOMIC_OR = 2,
    /**
     * Bitwise exclusive or.
     */
    FERRY_ATOMIC_XOR = 3,
    /**
     * Stores the operand.
     */
    FERRY_ATOMIC_SWAP = 4,
    /**
     * Changes nothing.
     */
    FERRY_ATOMIC_LOAD = 5,
} ferry_atomic_t;

/**
 * Where the memory of a window comes from.
 */
typedef enum ferry_flavor_t {
    /**
     * The engine allocates each rank's part.
     */
    FERRY_FLAVOR_ALLOCATE = 0,
    /**
     * Each rank brings its own.
     */
    FERRY_FLAVOR_CREATE = 1,
    /**
     * The engine allocates one piece, which every rank can load and store.
     */
    FERRY_FLAVOR_SHARED = 2,
    /**
     * Each rank attaches pieces as it goes, and displacements are addresses.
     */
    FERRY_FLAVOR_DYNAMIC = 3,
} ferry_flavor_t;

/**
 * The kind of a lock on one rank's part.
 */
typedef enum ferry_lock_t {
    /**
     * Others may hold a shared lock at the same time.
     */
    FERRY_LOCK_SHARED = 0,
    /**
     * Nobody else holds a lock at the same time.
     */
    FERRY_LOCK_EXCLUSIVE = 1,
} ferry_lock_t;

/**
 * Where the caller's memory lives.
 */
typedef enum ferry_memory_t {
    /**
     * Anything that the CPU can load and store.
     */
    FERRY_MEMORY_HOST = 0,
    /**
     * An NVIDIA GPU's.
     */
    FERRY_MEMORY_CUDA = 1,
    /**
     * An AMD GPU's.
     */
    FERRY_MEMORY_ROCM = 2,
} ferry_memory_t;

/**
 * How an accumulate combines a source element into a target element.
 */
typedef enum ferry_op_t {
    /**
     * Addition.
     */
    FERRY_OP_SUM = 0,
    /**
     * Multiplication.
     */
    FERRY_OP_PRODUCT = 1,
    /**
     * The lesser value.
     */
    FERRY_OP_MIN = 2,
    /**
     * The greater value.
     */
    FERRY_OP_MAX = 3,
    /**
     * 1 if neither is 0.
     */
    FERRY_OP_LOGICAL_AND = 4,
    /**
     * 1 unless both are 0.
     */
    FERRY_OP_LOGICAL_OR = 5,
    /**
     * 1 if exactly one is 0.
     */
    FERRY_OP_LOGICAL_XOR = 6,
    /**
     * Bitwise and.
     */
    FERRY_OP_BIT_AND = 7,
    /**
     * Bitwise or.
     */
    FERRY_OP_BIT_OR = 8,
    /**
     * Bitwise exclusive or.
     */
    FERRY_OP_BIT_XOR = 9,
    /**
     * The pair with the lesser value.
     */
    FERRY_OP_MINLOC = 10,
    /**
     * The pair with the greater value.
     */
    FERRY_OP_MAXLOC = 11,
    /**
     * The source's value.
     */
    FERRY_OP_REPLACE = 12,
    /**
     * The target's value.
     */
    FERRY_OP_NO_OP = 13,
} ferry_op_t;

/**
 * Which messages leave, and are handled, first. Order holds within a priority.
 */
typedef enum ferry_priority_t {
    /**
     * Normal, or bulk from `bulk_threshold` bytes on.
     */
    FERRY_PRIORITY_DEFAULT = 0,
    /**
     * Overtakes the others.
     */
    FERRY_PRIORITY_URGENT = 1,
    /**
     * That of ferry_send.
     */
    FERRY_PRIORITY_NORMAL = 2,
    /**
     * Gives way to the others, even between its fragments.
     */
    FERRY_PRIORITY_BULK = 3,
} ferry_priority_t;

/**
 * A predefined element. The pairs are structs of a value and an index, for minloc and maxloc.
 */
typedef enum ferry_scalar_t {
    /**
     * int8_t.
     */
    FERRY_I8 = 0,
    /**
     * uint8_t.
     */
    FERRY_U8 = 1,
    /**
     * int16_t.
     */
    FERRY_I16 = 2,
    /**
     * uint16_t.
     */
    FERRY_U16 = 3,
    /**
     * int32_t.
     */
    FERRY_I32 = 4,
    /**
     * uint32_t.
     */
    FERRY_U32 = 5,
    /**
     * int64_t.
     */
    FERRY_I64 = 6,
    /**
     * uint64_t.
     */
    FERRY_U64 = 7,
    /**
     * bool.
     */
    FERRY_BOOL = 8,
    /**
     * float.
     */
    FERRY_FLOAT = 9,
    /**
     * double.
     */
    FERRY_DOUBLE = 10,
    /**
     * long double.
     */
    FERRY_LONG_DOUBLE = 11,
    /**
     * float _Complex.
     */
    FERRY_FLOAT_COMPLEX = 12,
    /**
     * double _Complex.
     */
    FERRY_DOUBLE_COMPLEX = 13,
    /**
     * long double _Complex.
     */
    FERRY_LONG_DOUBLE_COMPLEX = 14,
    /**
     * A float, then an int.
     */
    FERRY_FLOAT_INT = 15,
    /**
     * A double, then an int.
     */
    FERRY_DOUBLE_INT = 16,
    /**
     * A long, then an int.
     */
    FERRY_LONG_INT = 17,
    /**
     * Two ints.
     */
    FERRY_INT_INT = 18,
    /**
     * A short, then an int.
     */
    FERRY_SHORT_INT = 19,
    /**
     * A long double, then an int.
     */
    FERRY_LONG_DOUBLE_INT = 20,
    /**
     * Two floats.
     */
    FERRY_FLOAT_FLOAT = 21,
    /**
     * Two doubles.
     */
    FERRY_DOUBLE_DOUBLE = 22,
} ferry_scalar_t;

/**
 * How far apart the ranks may be. It decides whether a network is opened, and on which devices.
 */
typedef enum ferry_spread_t {
    /**
     * Anywhere.
     */
    FERRY_SPREAD_NETWORK = 0,
    /**
     * All can share memory.
     */
    FERRY_SPREAD_ONE_HOST = 1,
    /**
     * All share a loopback device.
     */
    FERRY_SPREAD_LOOPBACK = 2,
} ferry_spread_t;

/**
 * How far a message has come.
 */
typedef enum ferry_stage_t {
    /**
     * The payload's memory is free again.
     */
    FERRY_STAGE_LOCAL = 0,
    /**
     * Every receiver's handler has run, or its ferry_recv has returned the message.
     */
    FERRY_STAGE_REMOTE = 1,
} ferry_stage_t;

/**
 * What an operation does with its blocks.
 */
typedef enum ferry_verb_t {
    /**
     * Writes them, in any order. It is done when they are at the target.
     */
    FERRY_VERB_PUT = 0,
    /**
     * Reads them, in any order.
     */
    FERRY_VERB_GET = 1,
    /**
     * Applies `op` to the remote word of one block of 4 or 8 bytes. The local word gets the old value.
     */
    FERRY_VERB_ATOMIC = 2,
    /**
     * As an atomic that stores `operand` if the remote word is `expected`.
     */
    FERRY_VERB_COMPARE_SWAP = 3,
} ferry_verb_t;

/**
 * Work of the embedder's own, such as a queued task. No rank is quiescent while one lives.
 */
typedef struct ferry_activity_t ferry_activity_t;

/**
 * A buffer of the engine, to write a payload into on any thread.
 */
typedef struct ferry_buffer_t ferry_buffer_t;

/**
 * Counts the operations that were started with it and still use their buffers, and keeps their
 * first error. It is reusable.
 */
typedef struct ferry_completion_t ferry_completion_t;

/**
 * One UCT worker with its own connections. Messages sent to it are handled, and what was started
 * on it advances, while somebody makes progress or waits on it.
 */
typedef struct ferry_context_t ferry_context_t;

/**
 * Where the elements of one item lie, as in MPI. It may be freed while operations that were
 * started with it go on, and while types that were made from it live.
 */
typedef struct ferry_datatype_t ferry_datatype_t;

/**
 * What the contexts of one process share.
 */
typedef struct ferry_engine_t ferry_engine_t;

/**
 * An ordered set of ranks that call collectives together, in the same order and one at a time.
 * Within it each has a `place`, which is its index from 0.
 */
typedef struct ferry_group_t ferry_group_t;

/**
 * This process's part in a job.
 */
typedef struct ferry_job_t ferry_job_t;

/**
 * Keeps a callback of ferry_on_loss.
 */
typedef struct ferry_loss_listener_t ferry_loss_listener_t;

/**
 * A message that has arrived.
 */
typedef struct ferry_message_t ferry_message_t;

/**
 * The bytes of each member of a group.
 */
typedef struct ferry_parts_t ferry_parts_t;

/**
 * Threads that make progress, and run handlers, on some shared contexts.
 */
typedef struct ferry_pollers_t ferry_pollers_t;

/**
 * Collects the ends of many operations. Any thread may use it.
 */
typedef struct ferry_queue_t ferry_queue_t;

/**
 * Memory that every rank which has its key may read and write.
 */
typedef struct ferry_region_t ferry_region_t;

/**
 * A region of some rank, ready to be accessed.
 */
typedef struct ferry_remote_t ferry_remote_t;

/**
 * Accepts clients for as long as it lives.
 */
typedef struct ferry_server_t ferry_server_t;

/**
 * Wakes whoever sleeps for one context. Any thread may use it, even after the context is freed.
 */
typedef struct ferry_waker_t ferry_waker_t;

/**
 * Memory that the ranks of a group expose to each other, with the semantics of MPI-3. Ranks are
 * places in that group.
 *
 * The `context` of a call on a window may be NULL, which means the bound one and is the fastest. A
 * flush, and the end of an epoch, then cover what every thread has started that way; with another
 * context they cover what was started on that.
 */
typedef struct ferry_window_t ferry_window_t;

/**
 * Takes one line, which has no newline and is valid during the call. `source` is "ucx", or starts
 * with "ferry". Any thread may call it, also inside a call of ferry, so it must not call ferry.
 */
typedef void (*ferry_log_t)(uint32_t level, const char *source, const char *text, void *user);

/**
 * How to open an engine. Zero it, set `size`, and then what you need; NULL stands for all zeros.
 */
typedef struct ferry_options_t {
    /**
     * sizeof(ferry_options_t).
     */
    size_t size;
    /**
     * A config string, or NULL. FERRY_CONFIG overrides it, key by key.
     */
    const char *config;
    /**
     * Called now and then by every blocking wait outside a handler, on the waiting thread, so that
     * the host's own traffic moves too. It returns how much it did, and may call ferry.
     */
    int (*progress_hook)(void *data);
    /**
     * Passed to the hook.
     */
    void *hook_data;
    /**
     * For ferry_engine_open: clients in one process that give the same name share one engine,
     * which has the options of the first.
     */
    const char *name;
    /**
     * For ferry_engine_open: a ferry_spread_t.
     */
    uint32_t spread;
    /**
     * For ferry_engine_open: how many ranks share this host.
     */
    uint32_t ranks_on_host;
    /**
     * Not 0 if the host calls ferry_report_freed, which makes `memory_hooks=external` the default.
     */
    uint64_t reports_freed;
    /**
     * For ferry_engine_open: a number that the ranks of the host's job share, and no other job.
     */
    uint64_t job;
    /**
     * For ferry_engine_open: this process's rank in that job.
     */
    uint32_t rank;
    /**
     * For ferry_engine_open: the size of that job, or 0 for none. The engine and the peers of its
     * job then have the host's ranks, also in errors and statistics. Other peers come after them.
     */
    uint32_t ranks;
} ferry_options_t;

/**
 * It may do what a message handler may. After a failure, ferry_last_error has the cause.
 */
typedef void (*ferry_callback_t)(void *data,
                                 const struct ferry_context_t *context,
                                 enum ferry_status_t status);

/**
 * A context of some rank.
 */
typedef struct ferry_port_t {
    /**
     * The rank, as this engine numbers it.
     */
    size_t rank;
    /**
     * The context's id. It need not be in use yet: its messages wait for it.
     */
    uint32_t context;
} ferry_port_t;

/**
 * Fills in the `length` bytes of a frame. It must not call ferry.
 */
typedef void (*ferry_frame_writer_t)(void *data, void *frame, size_t length);

/**
 * Reads a frame, whose bytes are aligned to 8 and last until it returns.
 */
typedef void (*ferry_frame_handler_t)(void *data,
                                      struct ferry_port_t source,
                                      uint16_t tag,
                                      const void *frame,
                                      size_t length);

/**
 * Ranks that already have an allgather, such as those of an MPI communicator.
 */
typedef struct ferry_bootstrap_t {
    /**
     * sizeof(ferry_bootstrap_t).
     */
    size_t size;
    /**
     * This process's rank.
     */
    uint32_t rank;
    /**
     * The number of ranks.
     */
    uint32_t ranks;
    /**
     * Fills `all` with each rank's `length` bytes, in the order of the ranks, and returns 0. It is
     * called only from inside the call that is given this struct.
     */
    int (*allgather)(void *data, const void *mine, size_t length, void *all);
    /**
     * Passed to it.
     */
    void *data;
} ferry_bootstrap_t;

/**
 * Combines the `length` bytes of `from` into those of `into`, element by element. It is associative
 * and commutative. Each is aligned as the caller's data, or as from malloc.
 */
typedef void (*ferry_combine_t)(void *data, void *into, const void *from, size_t length);

/**
 * Runs on the thread that makes progress. It may send, put, get and wait, but only through the
 * `context` that it is given. Both handles end with the call.
 */
typedef void (*ferry_handler_t)(void *data,
                                const struct ferry_context_t *context,
                                struct ferry_message_t *message);

/**
 * It may do what a message handler may. `context` and `cause` end with the call.
 */
typedef void (*ferry_loss_callback_t)(void *data,
                                      const struct ferry_context_t *context,
                                      size_t rank,
                                      const char *cause);

/**
 * Says whether the client that calls `from` a host and port may have this `rank`, which works once
 * this has returned. It runs on a thread of the server, for one client at a time.
 */
typedef bool (*ferry_accept_t)(void *data, size_t rank, const char *from);

/**
 * Names a region to any rank. It is plain bytes: send it any way you like. In Rust they are those of
 * `RemoteKey::to_bytes`.
 */
typedef struct ferry_key_t {
    /**
     * Not for the embedder to read.
     */
    uint8_t opaque[32];
    /**
     * Room for later releases.
     */
    uint8_t reserved[16];
} ferry_key_t;

/**
 * A key that also has those of its owner's NICs, so that a peer need not ask for them. It is plain
 * bytes: send it any way you like.
 */
typedef struct ferry_long_key_t {
    /**
     * Not for the embedder to read.
     */
    uint8_t opaque[120];
} ferry_long_key_t;

/**
 * Adjacent bytes of a transfer.
 */
typedef struct ferry_block_t {
    /**
     * Their offset in the local memory.
     */
    size_t local;
    /**
     * Their offset in the peer's region.
     */
    size_t remote;
    /**
     * How many they are.
     */
    size_t length;
} ferry_block_t;

/**
 * An operation between local memory and a peer's region. Zero it, and set `size` and what you need.
 */
typedef struct ferry_operation_t {
    /**
     * sizeof(ferry_operation_t).
     */
    size_t size;
    /**
     * A ferry_verb_t.
     */
    uint32_t verb;
    /**
     * For an atomic, a ferry_atomic_t.
     */
    uint32_t op;
    /**
     * The local memory, which may be a GPU's. Its blocks are in use until the operation is done.
     */
    void *local;
    /**
     * Its length.
     */
    size_t local_length;
    /**
     * The list is free on return.
     */
    const struct ferry_block_t *blocks;
    /**
     * How many there are.
     */
    size_t block_count;
    /**
     * For an atomic or a compare-and-swap.
     */
    uint64_t operand;
    /**
     * For a compare-and-swap.
     */
    uint64_t expected;
} ferry_operation_t;

/**
 * One call, as its service sees it. All that comes from the origin is unchecked. Later releases may
 * add fields at the end.
 */
typedef struct ferry_call_t {
    /**
     * The rank that calls.
     */
    size_t origin;
    /**
     * The region's first byte.
     */
    void *memory;
    /**
     * The region's size.
     */
    size_t length;
    /**
     * As the origin gave it.
     */
    uint16_t code;
    /**
     * As the origin gave it.
     */
    uint64_t argument;
    /**
     * What the origin wrote; not aligned.
     */
    const void *body;
    /**
     * Its length.
     */
    size_t body_length;
    /**
     * Zeroed room for the reply; not aligned.
     */
    void *reply;
    /**
     * Its length.
     */
    size_t reply_length;
    /**
     * A word that is 0 at first, and is kept for as long as the call is tried again.
     */
    uint64_t *memo;
} ferry_call_t;

/**
 * Carries out a call, even while its process computes. It runs on any thread, one call at a time,
 * and must not block or call ferry.
 */
typedef int (*ferry_service_t)(void *data, const struct ferry_call_t *call);

/**
 * Names a byte of a region to any rank. It is plain bytes: send it any way you like.
 */
typedef struct ferry_address_t {
    /**
     * From ferry_region_key.
     */
    struct ferry_key_t key;
    /**
     * The offset in that region. Bounds are checked when it is used.
     */
    uint64_t offset;
} ferry_address_t;

/**
 * A completion or a callback that is notified, exactly once, when a message reaches a stage or
 * fails before it.
 */
typedef struct ferry_listener_t {
    /**
     * A ferry_stage_t.
     */
    uint32_t stage;
    /**
     * 0; room for later releases.
     */
    uint32_t flags;
    /**
     * Counts the message until then. It may be NULL.
     */
    const struct ferry_completion_t *counter;
    /**
     * Runs then, in the progress of the sending context, and may do what a handler may.
     * After a failure, ferry_last_error has the cause. It may be NULL.
     */
    ferry_callback_t callback;
    /**
     * For the callback.
     */
    void *data;
} ferry_listener_t;

/**
 * All of a message but its payload. Zero it, and set `size` and what you need. Nothing that it
 * points to is needed after the call.
 */
typedef struct ferry_envelope_t {
    /**
     * sizeof(ferry_envelope_t).
     */
    size_t size;
    /**
     * The receivers. Several share one copy of the payload, and a stage is reached when it is for
     * all of them.
     */
    const struct ferry_port_t *to;
    /**
     * How many there are.
     */
    size_t to_count;
    /**
     * Chooses the handler.
     */
    uint16_t tag;
    /**
     * A ferry_priority_t.
     */
    uint16_t priority;
    /**
     * A sum of FERRY_SEND_MORE and FERRY_SEND_LEAVE_PAYLOAD, or 0.
     */
    uint32_t flags;
    /**
     * At most 256 bytes.
     */
    const void *header;
    /**
     * Its length.
     */
    size_t header_length;
    /**
     * Unless NULL, the payload lands there, in a region of the receiver, before the handler runs.
     */
    const struct ferry_address_t *address;
    /**
     * With any, a call fails only if it refuses its arguments, and then none is told.
     */
    const struct ferry_listener_t *listeners;
    /**
     * How many there are.
     */
    size_t listener_count;
} ferry_envelope_t;

/**
 * A part of a payload.
 */
typedef struct ferry_piece_t {
    /**
     * Its first byte.
     */
    const void *start;
    /**
     * Its length.
     */
    size_t length;
} ferry_piece_t;

/**
 * Returns where the `length` bytes of a payload land, or NULL for a buffer of the engine. The
 * memory may be a GPU's. It is in use until the message ends, or until the engine closes if the
 * message fails. It
 * runs inside UCT's progress, on any thread: it must not block or call ferry.
 */
typedef void *(*ferry_placer_t)(void *data,
                                struct ferry_port_t source,
                                const void *header,
                                size_t header_length,
                                size_t length);

/**
 * An entry of a host's description of a layout: `count` copies of a run of bytes, or of other
 * entries.
 */
typedef struct ferry_loop_t {
    /**
     * How many copies there are.
     */
    size_t count;
    /**
     * The bytes from one copy to the next.
     */
    ptrdiff_t stride;
    /**
     * If not 0, it repeats this many of the entries that follow, and has no run of its own.
     */
    size_t nested;
    /**
     * Where the run starts in the first copy, from the start of the item.
     */
    ptrdiff_t offset;
    /**
     * The bytes in the run.
     */
    size_t length;
} ferry_loop_t;

/**
 * Returns the entry with this index. It may be asked for one more than once.
 */
typedef struct ferry_loop_t (*ferry_loop_reader_t)(void *data, size_t index);

/**
 * One rank's part of a window.
 */
typedef struct ferry_extent_t {
    /**
     * Its first byte; NULL if this process cannot load and store it.
     */
    void *base;
    /**
     * Its size in bytes.
     */
    size_t size;
    /**
     * The bytes in one unit of displacement.
     */
    size_t unit;
} ferry_extent_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Returns the cause of the calling thread's last failure, and often what to do. It is never NULL,
 * and stays valid until that thread's next failure.
 */
const char *ferry_last_error(void);

/**
 * Returns the version of the library, such as "0.2.0".
 */
const char *ferry_version(void);

/**
 * Sends this process's log lines up to `level` to `callback`. By default, and after NULL, warnings
 * and errors go to standard error. On return no thread is in the earlier callback.
 */
enum ferry_status_t ferry_set_log(uint32_t level, ferry_log_t callback, void *user);

/**
 * Fails if `config` could not be read as a config string, or as hints.
 */
enum ferry_status_t ferry_config_check(const char *config);

/**
 * Opens an engine whose only peer is itself, as rank 0 unless `options` gives another. It does
 * not communicate. `options` may be NULL.
 */
enum ferry_status_t ferry_engine_open(const struct ferry_options_t *options,
                                      struct ferry_engine_t **engine);

/**
 * Undoes one ferry_engine_open. The last sends what is queued, and closes the engine without
 * waiting for peers. Handles that were made from it then fail, and still have to be freed.
 *
 * It gives up, with a warning, once nothing has left for two seconds. If something waits in a
 * private context, the engine stays open until that context is freed or makes further progress. That
 * call then waits as this one would have.
 */
enum ferry_status_t ferry_engine_close(struct ferry_engine_t *engine);

/**
 * Gives the address that another process passes to ferry_engine_add_peer. The bytes live as long as
 * the engine.
 */
enum ferry_status_t ferry_engine_address(const struct ferry_engine_t *engine,
                                         const void **address,
                                         size_t *length);

/**
 * Makes the engine with this address a peer, and gives its rank in this engine. It does not
 * communicate, and adding a peer again gives the same rank. One that was lost or removed gets a new one.
 */
enum ferry_status_t ferry_engine_add_peer(const struct ferry_engine_t *engine,
                                          const void *address,
                                          size_t length,
                                          size_t *rank);

/**
 * Gives up a peer as if it were lost, and tells it so. Operations toward it fail, and its messages
 * that nobody receives within about a second are dropped. Callbacks of ferry_on_loss run, but no progress
 * fails for it. It waits for nothing: a private context lets go of its part at its next progress.
 */
enum ferry_status_t ferry_engine_remove_peer(const struct ferry_engine_t *engine,
                                             size_t rank);

/**
 * Gives whether `rank` is on this host, and not walled off from our memory by a namespace.
 */
enum ferry_status_t ferry_peer_shares_host(const struct ferry_engine_t *engine,
                                           size_t rank,
                                           bool *shares);

/**
 * Whether the engine has a lane of this transport, such as "tcp". It is false if either is NULL.
 */
bool ferry_engine_has_transport(const struct ferry_engine_t *engine, const char *transport);

/**
 * Sums one counter, such as "messages", "puts" or "bytes", over all contexts: for the lanes of one
 * transport, or with NULL for all.
 */
enum ferry_status_t ferry_engine_counter(const struct ferry_engine_t *engine,
                                         const char *transport,
                                         const char *counter,
                                         uint64_t *value);

/**
 * Works like ferry_engine_counter, for one context.
 */
enum ferry_status_t ferry_context_counter(const struct ferry_context_t *context,
                                          const char *transport,
                                          const char *counter,
                                          uint64_t *value);

/**
 * Returns a handle that stands for the context bound to whichever thread uses it. It belongs to
 * the engine. NULL gives NULL.
 */
const struct ferry_context_t *ferry_context_bound(const struct ferry_engine_t *engine);

/**
 * Opens a private context, which takes no lock and is for one thread at a time. `id` may be
 * FERRY_ANY_CONTEXT.
 */
enum ferry_status_t ferry_context_new(const struct ferry_engine_t *engine,
                                      uint32_t id,
                                      struct ferry_context_t **context);

/**
 * Opens the context with this id for any number of threads. Each call on it takes its lock.
 */
enum ferry_status_t ferry_context_new_shared(const struct ferry_engine_t *engine,
                                             uint32_t id,
                                             struct ferry_context_t **context);

/**
 * Returns a context to its engine, which finishes what was started on it. It ignores NULL, the
 * bound handle, and the context that a handler is given.
 */
void ferry_context_free(struct ferry_context_t *context);

/**
 * Gives the context's number within its engine, to which peers send.
 */
enum ferry_status_t ferry_context_id(const struct ferry_context_t *context, uint32_t *id);

/**
 * Sends what is queued, runs the handlers of messages that have come, and serves peers. It never
 * blocks. With the bound handle it also advances what other threads have left on theirs. `events`
 * may be NULL. The loss of a peer is reported once.
 */
enum ferry_status_t ferry_progress(const struct ferry_context_t *context, size_t *events);

/**
 * Makes a completion that has nothing to wait for yet.
 */
enum ferry_status_t ferry_completion_new(struct ferry_completion_t **completion);

/**
 * Frees a completion, whose operations go on. It ignores NULL.
 */
void ferry_completion_free(struct ferry_completion_t *completion);

/**
 * Sets `done`, also on failure, without making progress. Once done, it fails with the first error
 * of its operations.
 */
enum ferry_status_t ferry_completion_test(const struct ferry_completion_t *completion, bool *done);

/**
 * Makes progress until the operations of `completion` are over, and fails with their first error.
 * They were started on this context, or on one that is bound or shared.
 */
enum ferry_status_t ferry_wait(const struct ferry_context_t *context,
                               const struct ferry_completion_t *completion);

/**
 * Makes an empty completion queue, which collects the ends of many operations; see
 * ferry_queue_watch.
 */
enum ferry_status_t ferry_queue_new(struct ferry_queue_t **queue);

/**
 * Frees a queue, whose operations go on. It ignores NULL.
 */
void ferry_queue_free(struct ferry_queue_t *queue);

/**
 * Adds one entry as soon as `done` is done, which may be now, so start its operations first. The
 * entry has `value`, and takes the first error of those. `done` may be freed meanwhile.
 */
enum ferry_status_t ferry_queue_watch(const struct ferry_queue_t *queue,
                                      const struct ferry_completion_t *done,
                                      uint64_t value);

/**
 * Takes the oldest entry, without making progress. It sets `found`, and with an entry `value`, and
 * then fails with that entry's error.
 */
enum ferry_status_t ferry_queue_pop(const struct ferry_queue_t *queue,
                                    bool *found,
                                    uint64_t *value);

/**
 * Runs `callback` once, in this context's progress, with the first error of the operations of `done`
 * when those are over. So start them first. `done` may be freed meanwhile.
 */
enum ferry_status_t ferry_then(const struct ferry_context_t *context,
                               const struct ferry_completion_t *done,
                               ferry_callback_t callback,
                               void *data);

/**
 * Makes a waker for this context.
 */
enum ferry_status_t ferry_waker_new(const struct ferry_context_t *context,
                                    struct ferry_waker_t **waker);

/**
 * Ends a ferry_recv_from on the context, and makes its descriptor readable. If nobody sleeps, the
 * next to do so is woken. It ignores NULL.
 */
void ferry_wake(const struct ferry_waker_t *waker);

/**
 * Frees a waker. It ignores NULL.
 */
void ferry_waker_free(struct ferry_waker_t *waker);

/**
 * Sends a frame of at most FERRY_MAX_FRAME bytes with a tag from 0 to 4095, and never waits. `write`
 * fills it in, mostly in the lane's own memory. Frames between two contexts keep their order.
 *
 * The answer is busy while the connection is being made, and while the lane or the receiver's
 * `send_window` is full; nothing was sent then, even if `write` has run. `done`, which may be NULL,
 * counts a queued frame until it has left.
 */
enum ferry_status_t ferry_send_frame(const struct ferry_context_t *context,
                                     struct ferry_port_t to,
                                     uint16_t tag,
                                     size_t length,
                                     ferry_frame_writer_t write,
                                     void *data,
                                     const struct ferry_completion_t *done,
                                     enum ferry_posted_t *posted);

/**
 * Makes progress as ferry_progress does, and gives `handler` the frames that have come, in their
 * order. It never blocks. `events` may be NULL.
 *
 * The handler may use `context` for anything but freeing it, and meanwhile other threads may use a
 * shared one. No other frame of the context is handled until it returns. It should not wait for the
 * frame's sender, who may need the frame's room.
 */
enum ferry_status_t ferry_poll_frames(const struct ferry_context_t *context,
                                      ferry_frame_handler_t handler,
                                      void *data,
                                      size_t *events);

/**
 * Makes a group without communicating. Every member passes the same ranks of its engine and the
 * same label. The label, below 2^63, tells apart groups of the same members that are in use at once.
 */
enum ferry_status_t ferry_group_new(const struct ferry_engine_t *engine,
                                    const size_t *ranks,
                                    size_t count,
                                    uint64_t label,
                                    struct ferry_group_t **group);

/**
 * Makes the ranks of `bootstrap` peers of each other, and a group in their order. It is collective,
 * and fails on every rank or on none.
 */
enum ferry_status_t ferry_group_join(const struct ferry_engine_t *engine,
                                     const struct ferry_bootstrap_t *bootstrap,
                                     struct ferry_group_t **group);

/**
 * Frees a group without communicating. It ignores NULL and a job's world.
 */
void ferry_group_free(struct ferry_group_t *group);

/**
 * Gives the engine's rank of the member at `place`.
 */
enum ferry_status_t ferry_group_member(const struct ferry_group_t *group,
                                       size_t place,
                                       size_t *rank);

/**
 * Returns when every member has called it. It flushes nothing.
 */
enum ferry_status_t ferry_barrier(const struct ferry_context_t *context,
                                  const struct ferry_group_t *group);

/**
 * Gives every member the `length` bytes of the member at place `root`.
 */
enum ferry_status_t ferry_broadcast(const struct ferry_context_t *context,
                                    const struct ferry_group_t *group,
                                    size_t root,
                                    void *data,
                                    size_t length);

/**
 * Fills `all` with each member's `length` bytes, by place. `mine` may lie inside it.
 */
enum ferry_status_t ferry_allgather(const struct ferry_context_t *context,
                                    const struct ferry_group_t *group,
                                    const void *mine,
                                    size_t length,
                                    void *all);

/**
 * Combines the members' `length` bytes at `values`, in place. Every member gets the very same bits, of
 * floating-point sums too. `data` is for `combine`.
 */
enum ferry_status_t ferry_allreduce(const struct ferry_context_t *context,
                                    const struct ferry_group_t *group,
                                    void *values,
                                    size_t length,
                                    ferry_combine_t combine,
                                    void *data);

/**
 * Gives the member at place `root`, or with FERRY_ALL_RANKS every member, the bytes of all members.
 * Their lengths may differ. For any other member `parts` becomes NULL.
 */
enum ferry_status_t ferry_gather(const struct ferry_context_t *context,
                                 const struct ferry_group_t *group,
                                 int64_t root,
                                 const void *mine,
                                 size_t length,
                                 struct ferry_parts_t **parts);

/**
 * Returns the bytes of the member at `place`, or NULL if there is none. `length` may be NULL.
 */
const void *ferry_part(const struct ferry_parts_t *parts, size_t place, size_t *length);

/**
 * Frees the parts. It ignores NULL.
 */
void ferry_parts_free(struct ferry_parts_t *parts);

/**
 * Joins the ranks of `bootstrap`, or with NULL the job that this process was started in, under any
 * launcher or alone. `options` may be NULL.
 */
enum ferry_status_t ferry_job_init(const struct ferry_options_t *options,
                                   const struct ferry_bootstrap_t *bootstrap,
                                   struct ferry_job_t **job);

/**
 * Ends the job, and frees the handle even if that fails. It is collective: it serves peers and runs
 * handlers until every rank has called it and every message is delivered. Free the private contexts
 * first. With an epoch still open it fails at once, and leaves as ferry_job_free does.
 */
enum ferry_status_t ferry_job_finalize(struct ferry_job_t *job);

/**
 * Leaves the job without waiting for anybody: peers that still need this rank get errors. It
 * ignores NULL.
 */
void ferry_job_free(struct ferry_job_t *job);

/**
 * Ends every rank, and has the launcher exit with `status`. It returns only if `job` is NULL.
 */
enum ferry_status_t ferry_job_abort(const struct ferry_job_t *job, int status);

/**
 * Returns this process's rank. NULL gives 0.
 */
size_t ferry_job_rank(const struct ferry_job_t *job);

/**
 * Returns the number of ranks. NULL gives 0.
 */
size_t ferry_job_size(const struct ferry_job_t *job);

/**
 * Returns the job's engine, whose ranks are the job's. It belongs to the job. NULL gives NULL.
 */
const struct ferry_engine_t *ferry_job_engine(const struct ferry_job_t *job);

/**
 * Returns the group of all ranks. It belongs to the job. NULL gives NULL.
 */
const struct ferry_group_t *ferry_job_world(const struct ferry_job_t *job);

/**
 * Runs `handler` for each message with this tag, from 0 to 4095 or FERRY_ANY_TAG. Messages that came
 * earlier were kept, and are handled first. A NULL handler frees the tag.
 */
enum ferry_status_t ferry_set_handler(const struct ferry_engine_t *engine,
                                      uint16_t tag,
                                      ferry_handler_t handler,
                                      void *data);

/**
 * Sends a message with a header of at most 256 bytes, and waits until the transport has all of it.
 * Inside a handler it does not wait, but queues a copy. Messages between two contexts keep their
 * order.
 */
enum ferry_status_t ferry_send(const struct ferry_context_t *context,
                               struct ferry_port_t to,
                               uint16_t tag,
                               const void *header,
                               size_t header_length,
                               const void *payload,
                               size_t payload_length);

/**
 * Works like ferry_send, without waiting. `taken` is false if the queue is full and nothing was
 * sent: make progress, and try again.
 */
enum ferry_status_t ferry_post(const struct ferry_context_t *context,
                               struct ferry_port_t to,
                               uint16_t tag,
                               const void *header,
                               size_t header_length,
                               const void *payload,
                               size_t payload_length,
                               bool *taken);

/**
 * Waits for the next message with a tag that has no handler. Free it with ferry_message_free.
 */
enum ferry_status_t ferry_recv(const struct ferry_context_t *context,
                               uint16_t tag,
                               struct ferry_message_t **message);

/**
 * Works like ferry_recv, for a message from `rank` or from FERRY_ALL_RANKS. With a rank, only the
 * loss of that one fails it. `message` becomes NULL once the time has passed, or after a ferry_wake.
 * UINT64_MAX is no limit.
 */
enum ferry_status_t ferry_recv_from(const struct ferry_context_t *context,
                                    int64_t rank,
                                    uint16_t tag,
                                    uint64_t nanoseconds,
                                    struct ferry_message_t **message);

/**
 * Takes the next message with a tag that has no handler, or gives NULL if none has come. Unlike
 * Rust's `try_recv`, it makes one round of progress to find one. Free the message with
 * ferry_message_free.
 */
enum ferry_status_t ferry_try_recv(const struct ferry_context_t *context,
                                   uint16_t tag,
                                   struct ferry_message_t **message);

/**
 * Takes a message from its handler, to read it later on any thread. An empty one stays behind.
 */
enum ferry_status_t ferry_message_keep(const struct ferry_context_t *context,
                                       struct ferry_message_t *message,
                                       struct ferry_message_t **kept);

/**
 * Works like ferry_message_keep, but the message counts as handled only once it is freed. Until then
 * its sender does not reach the remote stage, and has no credit back for it. The acknowledgement
 * leaves with this context's next progress after that.
 */
enum ferry_status_t ferry_message_defer(const struct ferry_context_t *context,
                                        struct ferry_message_t *message,
                                        struct ferry_message_t **kept);

/**
 * If the payload was left with its sender, this gives a read-only region that holds it, and its
 * `length`. Else `payload` becomes NULL. The region can be read until the message ends. Free the
 * handle with ferry_remote_free.
 */
enum ferry_status_t ferry_message_left_payload(const struct ferry_message_t *message,
                                               struct ferry_remote_t **payload,
                                               size_t *length);

/**
 * Frees a message that was received or kept. It ignores NULL.
 */
void ferry_message_free(struct ferry_message_t *message);

/**
 * Returns who sent the message, which is where a reply goes. NULL gives a rank that does not exist.
 */
struct ferry_port_t ferry_message_source(const struct ferry_message_t *message);

/**
 * Returns the message's header. `length` may be NULL. A NULL message gives NULL.
 */
const void *ferry_message_header(const struct ferry_message_t *message, size_t *length);

/**
 * Returns the message's payload, aligned to 64 bytes unless a placer chose where it lies. `length`
 * may be NULL. A NULL message gives NULL.
 */
const void *ferry_message_payload(const struct ferry_message_t *message, size_t *length);

/**
 * Runs `callback` once for each peer that dies, closes, is cut off or is removed, on the first context
 * that makes progress or waits after that. It starts with the peers that were lost before, other than
 * clients. An engine may have several. Ranks that leave through
 * ferry_job_finalize are not lost.
 */
enum ferry_status_t ferry_on_loss(const struct ferry_engine_t *engine,
                                  ferry_loss_callback_t callback,
                                  void *data,
                                  struct ferry_loss_listener_t **listener);

/**
 * Removes the callback. A call that another thread has begun is not waited for, so keep its `data`
 * until the other threads have left the ferry calls that they are in.
 */
void ferry_loss_listener_free(struct ferry_loss_listener_t *listener);

/**
 * Gives whether `rank` is known to have closed its engine or removed this one, as opposed to having
 * died or been cut off.
 * It is known only of a rank that this engine was in contact with. Over a network it can
 * become known a moment after the loss does, so make progress for a while before relying on false.
 */
enum ferry_status_t ferry_peer_left_in_order(const struct ferry_engine_t *engine,
                                             size_t rank,
                                             bool *left);

/**
 * Fails with FERRY_ERROR_PEER_LOST if `rank` is lost. A rank on another host is watched from then
 * on, even if nothing is sent to it.
 */
enum ferry_status_t ferry_check_peer(const struct ferry_engine_t *engine, size_t rank);

/**
 * Lets engines that know `secret` connect to `address`, which is "HOST:PORT". With a NULL `accept`
 * all of them may. Whoever is accepted is given to ferry_on_loss in the end.
 *
 * A client is a peer whose loss fails only the calls that name it. It can send only to contexts that
 * are in use, so open those first.
 */
enum ferry_status_t ferry_listen(const struct ferry_engine_t *engine,
                                 const char *address,
                                 const char *secret,
                                 ferry_accept_t accept,
                                 void *data,
                                 struct ferry_server_t **server);

/**
 * Returns the port that it listens on, which the system has chosen if that was given as 0. NULL gives 0.
 */
uint16_t ferry_server_port(const struct ferry_server_t *server);

/**
 * Closes the port, and waits for a running `accept`. The clients stay. It ignores NULL.
 */
void ferry_server_free(struct ferry_server_t *server);

/**
 * Becomes a client of the engine that listens at `address`, which is "HOST:PORT", and gives its rank
 * here. The two then use their best lanes. It waits until they are connected, for at most `peer_timeout`.
 */
enum ferry_status_t ferry_connect(const struct ferry_engine_t *engine,
                                  const char *address,
                                  const char *secret,
                                  size_t *rank);

/**
 * Allocates and exposes `length` zeroed bytes, aligned to a page. Ranks on this host map them.
 */
enum ferry_status_t ferry_region_allocate(const struct ferry_engine_t *engine,
                                          size_t length,
                                          struct ferry_region_t **region);

/**
 * Exposes the caller's memory, which may be a GPU's, and stays valid until the region is freed.
 */
enum ferry_status_t ferry_region_register(const struct ferry_engine_t *engine,
                                          void *address,
                                          size_t length,
                                          struct ferry_region_t **region);

/**
 * Works like ferry_region_register, for a buffer that is exposed again and again, such as a send
 * buffer. A NIC's registration of it comes from the cache, so it serves no atomics. No peer may use
 * the key after the region is freed: a NIC would still let it reach those pages.
 */
enum ferry_status_t ferry_region_register_cached(const struct ferry_engine_t *engine,
                                                 void *address,
                                                 size_t length,
                                                 struct ferry_region_t **region);

/**
 * Allocates memory as malloc does, aligned to 64 and to `alignment`, which is a power of two. Once it
 * is registered, or is in a window, ranks on this host load and store it. Since nothing waits for
 * those, peers must have ended theirs before the region is freed. It needs no engine. When shared
 * memory runs short, it is private memory. A forked child shares it with its parent.
 */
enum ferry_status_t ferry_mappable_new(size_t length,
                                       size_t alignment,
                                       void **address);

/**
 * Frees what ferry_mappable_new has given. It ignores NULL.
 */
enum ferry_status_t ferry_mappable_free(void *address);

/**
 * Frees a region. It waits for accesses that are under way, and later ones fail. It ignores NULL.
 */
void ferry_region_free(struct ferry_region_t *region);

/**
 * Returns the region's first byte. NULL gives NULL.
 */
void *ferry_region_base(const struct ferry_region_t *region);

/**
 * Gives the key that another rank passes to ferry_remote_open.
 */
enum ferry_status_t ferry_region_key(const struct ferry_region_t *region, struct ferry_key_t *key);

/**
 * Gives the key that `rank` passes to ferry_remote_open_long. If that rank may come by a NIC, this
 * registers the region now, and spares the rank a round trip. With FERRY_ALL_RANKS it does not.
 */
enum ferry_status_t ferry_region_long_key(const struct ferry_engine_t *engine,
                                          const struct ferry_region_t *region,
                                          int64_t rank,
                                          struct ferry_long_key_t *key);

/**
 * Makes a key to the `length` bytes at `offset` alone, in which offsets count from the first of them.
 * This rank refuses any access that the key does not allow, so nobody maps such a part. It works until
 * it is revoked or the region is freed.
 */
enum ferry_status_t ferry_region_share(const struct ferry_region_t *region,
                                       size_t offset,
                                       size_t length,
                                       bool read_only,
                                       struct ferry_key_t *key);

/**
 * Ends a key of ferry_region_share. It waits for accesses that are under way, and later ones fail.
 */
enum ferry_status_t ferry_region_revoke(const struct ferry_region_t *region,
                                        const struct ferry_key_t *key);

/**
 * Opens the region that `key` names. It does not communicate, but may map memory, so keep the
 * handle.
 */
enum ferry_status_t ferry_remote_open(const struct ferry_engine_t *engine,
                                      const struct ferry_key_t *key,
                                      struct ferry_remote_t **remote);

/**
 * Works like ferry_remote_open, for a key from ferry_region_long_key.
 */
enum ferry_status_t ferry_remote_open_long(const struct ferry_engine_t *engine,
                                           const struct ferry_long_key_t *key,
                                           struct ferry_remote_t **remote);

/**
 * Frees the handle. Operations that were started with it go on. It ignores NULL.
 */
void ferry_remote_free(struct ferry_remote_t *remote);

/**
 * Returns the region's first byte if this process can load and store it, and else NULL. The pointer
 * is valid while the handle lives.
 */
void *ferry_remote_base(const struct ferry_remote_t *remote);

/**
 * Returns whether a lane of this engine caches registrations, and so must be told of freed memory.
 * NULL gives false.
 */
bool ferry_engine_caches_registrations(const struct ferry_engine_t *engine);

/**
 * With `memory_hooks=external`, the host calls this before every munmap, heap trim, madvise and the
 * like. It does not allocate, and any thread may call it, inside malloc too.
 */
void ferry_report_freed(const void *address, size_t length);

/**
 * Returns how many GPUs this process can use. It has none until an engine is open. With one, a
 * GPU's memory may be any region, landing or window, and the buffer of any put, get or payload.
 */
size_t ferry_gpu_count(void);

/**
 * Tells whether the memory that a program allocates on a GPU is recognized as such.
 */
bool ferry_detects_memory(void);

/**
 * Returns the ferry_memory_t of the byte at `address`.
 */
uint32_t ferry_memory_kind(const void *address);

/**
 * Copies between memory of any kinds, and waits until the bytes are there. The two do not overlap.
 */
enum ferry_status_t ferry_copy(void *to, const void *from, size_t length);

/**
 * Allocates and exposes `length` zeroed bytes on the GPU with this number, aligned to 256.
 */
enum ferry_status_t ferry_region_allocate_on_gpu(const struct ferry_engine_t *engine,
                                                 size_t gpu,
                                                 size_t length,
                                                 struct ferry_region_t **region);

/**
 * Works like ferry_region_register, for memory whose ferry_memory_t the caller states. A GPU's is
 * registered piece by piece, as peers reach it. So the range may have memory mapped into it later,
 * but what is mapped stays until the region is freed.
 */
enum ferry_status_t ferry_region_register_kind(const struct ferry_engine_t *engine,
                                               void *address,
                                               size_t length,
                                               uint32_t kind,
                                               struct ferry_region_t **region);

/**
 * Makes the context belong to the GPU with this number, so that the connections which it makes from
 * now on go through that GPU's network device, and the windows that it allocates on a GPU lie there.
 */
enum ferry_status_t ferry_context_set_gpu(const struct ferry_context_t *context,
                                          size_t gpu);

/**
 * Starts to write `length` bytes at `offset`. They are in use until `done`, which may be NULL, or
 * until a flush, local or not. They are there after a flush.
 */
enum ferry_status_t ferry_put(const struct ferry_context_t *context,
                              const struct ferry_remote_t *remote,
                              size_t offset,
                              const void *source,
                              size_t length,
                              const struct ferry_completion_t *done);

/**
 * Starts to read `length` bytes at `offset`. They are in `result` when `done`, which may be NULL,
 * or after a flush, local or not.
 */
enum ferry_status_t ferry_get(const struct ferry_context_t *context,
                              const struct ferry_remote_t *remote,
                              size_t offset,
                              void *result,
                              size_t length,
                              const struct ferry_completion_t *done);

/**
 * Gives how many bytes one put or get, or any atomic, could move now. Beyond that, the call waits
 * for the target to catch up.
 */
enum ferry_status_t ferry_room(const struct ferry_context_t *context,
                               const struct ferry_remote_t *remote,
                               size_t *bytes);

/**
 * Starts a ferry_atomic_t on the aligned word of `width` bytes, 4 or 8, at `offset`. Unless `old`
 * is NULL, it gets the word's old value as the result of ferry_get does.
 */
enum ferry_status_t ferry_atomic(const struct ferry_context_t *context,
                                 const struct ferry_remote_t *remote,
                                 size_t offset,
                                 size_t width,
                                 uint32_t op,
                                 uint64_t operand,
                                 void *old,
                                 const struct ferry_completion_t *done);

/**
 * Works like ferry_atomic: stores `value` if the word is `expected`. `old` is needed.
 */
enum ferry_status_t ferry_compare_swap(const struct ferry_context_t *context,
                                       const struct ferry_remote_t *remote,
                                       size_t offset,
                                       size_t width,
                                       uint64_t expected,
                                       uint64_t value,
                                       void *old,
                                       const struct ferry_completion_t *done);

/**
 * Waits until the puts, gets and atomics of this context toward `rank`, or FERRY_ALL_RANKS, are
 * done at both ends, and fails with the first error of those that had no completion. With the bound
 * handle it covers every bound and shared context.
 */
enum ferry_status_t ferry_flush(const struct ferry_context_t *context, int64_t rank);

/**
 * Works like ferry_flush, but only until the operations no longer use the caller's buffers.
 */
enum ferry_status_t ferry_flush_local(const struct ferry_context_t *context, int64_t rank);

/**
 * Starts to flush what this context has started toward `rank`, or toward FERRY_ALL_RANKS, and does
 * not wait. `done` ends when those operations have taken effect.
 */
enum ferry_status_t ferry_start_flush(const struct ferry_context_t *context,
                                      int64_t rank,
                                      const struct ferry_completion_t *done);

/**
 * Puts, gets and atomics that this context starts toward a rank after this take effect after
 * those that it started toward that rank before.
 */
enum ferry_status_t ferry_fence(const struct ferry_context_t *context);

/**
 * Starts an operation, and never waits. `done` counts it until it is over, and gets its error; a flush
 * covers it too. One that is queued advances as this context makes progress. It is busy while
 * `max_outstanding` operations toward that rank wait for their turn. Short blocks travel together.
 */
enum ferry_status_t ferry_post_operation(const struct ferry_context_t *context,
                                         const struct ferry_remote_t *remote,
                                         const struct ferry_operation_t *operation,
                                         const struct ferry_completion_t *done,
                                         enum ferry_posted_t *posted);

/**
 * Gives up the operations that `done` counts and that were posted on this context. What has not left
 * yet never does, and those operations end with FERRY_ERROR_CANCELLED. Others take their course.
 *
 * As always, memory is free when `done` is done, and no sooner. That takes an answer from the target
 * if pieces are under way. To end those too, call ferry_engine_remove_peer.
 */
enum ferry_status_t ferry_cancel(const struct ferry_context_t *context,
                                 const struct ferry_completion_t *done);

/**
 * Makes `service` answer the calls to this region, until the region is freed or gets another.
 */
enum ferry_status_t ferry_region_set_service(const struct ferry_region_t *region,
                                             ferry_service_t service,
                                             void *data);

/**
 * Gives the longest body, and the longest reply, of a call to this region: at least 800 bytes.
 */
enum ferry_status_t ferry_call_limit(const struct ferry_context_t *context,
                                     const struct ferry_remote_t *remote,
                                     size_t *bytes);

/**
 * Starts a call to the service of a region, in order with this context's other requests. `body` is
 * free on return, and `reply` is filled as the result of ferry_get is. A refusal goes to `done`, or
 * if that is NULL to the next flush. `flags` is a sum of FERRY_CALL_ASIDE and FERRY_CALL_FENCE, or 0.
 */
enum ferry_status_t ferry_call(const struct ferry_context_t *context,
                               const struct ferry_remote_t *remote,
                               uint16_t code,
                               uint64_t argument,
                               uint32_t flags,
                               const void *body,
                               size_t body_length,
                               void *reply,
                               size_t reply_length,
                               const struct ferry_completion_t *done);

/**
 * Gives the address of the byte at `offset`.
 */
enum ferry_status_t ferry_region_address(const struct ferry_region_t *region,
                                         size_t offset,
                                         struct ferry_address_t *address);

/**
 * Works like ferry_send. Like each call below that sends, it first waits while the receiver is
 * congested, unless it is inside a handler.
 */
enum ferry_status_t ferry_send_message(const struct ferry_context_t *context,
                                       const struct ferry_envelope_t *envelope,
                                       const void *payload,
                                       size_t length);

/**
 * Sends the payload from where it lies, without waiting for the transport. It stays unchanged
 * until FERRY_STAGE_LOCAL.
 */
enum ferry_status_t ferry_send_in_place(const struct ferry_context_t *context,
                                        const struct ferry_envelope_t *envelope,
                                        const void *payload,
                                        size_t length);

/**
 * Sends a copy of the pieces, joined.
 */
enum ferry_status_t ferry_send_pieces(const struct ferry_context_t *context,
                                      const struct ferry_envelope_t *envelope,
                                      const struct ferry_piece_t *pieces,
                                      size_t count);

/**
 * Sends a copy of `count` lines of `length` bytes, joined. Each starts `stride` bytes after the
 * one before.
 */
enum ferry_status_t ferry_send_lines(const struct ferry_context_t *context,
                                     const struct ferry_envelope_t *envelope,
                                     const void *first,
                                     size_t length,
                                     size_t stride,
                                     size_t count);

/**
 * Lends `length` zeroed bytes, aligned to 64.
 */
enum ferry_status_t ferry_buffer_new(const struct ferry_context_t *context,
                                     size_t length,
                                     struct ferry_buffer_t **buffer);

/**
 * Returns the buffer's first byte. NULL gives NULL.
 */
void *ferry_buffer_base(struct ferry_buffer_t *buffer);

/**
 * Gives a buffer back unsent. It ignores NULL.
 */
void ferry_buffer_free(struct ferry_buffer_t *buffer);

/**
 * Sends the first `length` bytes of the buffer, and frees the handle even if that fails.
 */
enum ferry_status_t ferry_send_buffer(const struct ferry_context_t *context,
                                      const struct ferry_envelope_t *envelope,
                                      struct ferry_buffer_t *buffer,
                                      size_t length);

/**
 * Waits until all that was started on the context has left this process, batches included.
 */
enum ferry_status_t ferry_send_queued(const struct ferry_context_t *context);

/**
 * Gives whether sending this message would first wait for room. No listener is told.
 */
enum ferry_status_t ferry_is_congested(const struct ferry_context_t *context,
                                       const struct ferry_envelope_t *envelope,
                                       bool *congested);

/**
 * Gives the longest payload that is worth sending as this one message: `in_place`, or copied from a
 * buffer, pieces or lines. With `mind_congestion` it is no more than could leave now, which may be
 * 0. No listener is told.
 */
enum ferry_status_t ferry_recommended_payload(const struct ferry_context_t *context,
                                              const struct ferry_envelope_t *envelope,
                                              bool in_place,
                                              bool mind_congestion,
                                              size_t *length);

/**
 * Lets `placer` say where each payload of 4 KiB or more with this tag lands. It replaces an
 * earlier one, and goes with the tag's handler.
 */
enum ferry_status_t ferry_set_placer(const struct ferry_engine_t *engine,
                                     uint16_t tag,
                                     ferry_placer_t placer,
                                     void *data);

/**
 * Returns whether the message was sent to an address. If so, its payload is empty, and this gives
 * the address and how many bytes have landed there. Either result may be NULL.
 */
bool ferry_message_address(const struct ferry_message_t *message,
                           struct ferry_address_t *address,
                           size_t *length);

/**
 * Returns the ferry_priority_t that the message travelled with. NULL gives 0.
 */
uint16_t ferry_message_priority(const struct ferry_message_t *message);

/**
 * Tells how a context uses its pool of buffers: the bytes that it keeps for reuse, how often it had
 * no buffer to give, and how many messages and buffers the embedder holds. Each may be NULL.
 */
enum ferry_status_t ferry_context_pool(const struct ferry_context_t *context,
                                       size_t *spare_bytes,
                                       uint64_t *misses,
                                       size_t *lent);

/**
 * Fails if a message or a buffer has not been freed, and says how many of which context.
 */
enum ferry_status_t ferry_check_leaks(const struct ferry_engine_t *engine);

/**
 * Makes progress until nothing is left to do or the time is spent. No handler starts after that,
 * except that each call makes some progress. `events` may be NULL.
 */
enum ferry_status_t ferry_progress_for(const struct ferry_context_t *context,
                                       uint64_t nanoseconds,
                                       size_t *events);

/**
 * Gives a descriptor that becomes readable, after ferry_prepare_to_sleep, when the context needs
 * progress. Only poll it, and close it.
 */
enum ferry_status_t ferry_context_descriptor(const struct ferry_context_t *context,
                                             int *descriptor);

/**
 * Gives how long the caller may sleep on the descriptor before it makes progress again; 0 means now.
 * Call it before each sleep.
 */
enum ferry_status_t ferry_prepare_to_sleep(const struct ferry_context_t *context,
                                           uint64_t *nanoseconds);

/**
 * Starts `threads` threads that poll the shared contexts with these `count` ids. They
 * spin briefly when idle, and then sleep.
 */
enum ferry_status_t ferry_pollers_start(const struct ferry_engine_t *engine,
                                        size_t threads,
                                        const uint32_t *ids,
                                        size_t count,
                                        struct ferry_pollers_t **pollers);

/**
 * Fails with the first error that their progress has met since the last call. They go on.
 */
enum ferry_status_t ferry_pollers_check(const struct ferry_pollers_t *pollers);

/**
 * Waits for the handlers that are running, frees the handle, and fails as ferry_pollers_check.
 */
enum ferry_status_t ferry_pollers_stop(struct ferry_pollers_t *pollers);

/**
 * Begin it in the handler that brings the work, and end it after sending what the work causes.
 */
enum ferry_status_t ferry_activity_begin(const struct ferry_engine_t *engine,
                                         struct ferry_activity_t **activity);

/**
 * Ends an activity of ferry_activity_begin, so that it no longer keeps the job from being
 * quiescent. It frees the handle, and ignores NULL.
 */
void ferry_activity_end(struct ferry_activity_t *activity);

/**
 * Gives whether no message, completion, callback or activity is left on any rank. It is collective,
 * and runs the handlers of `context`; other contexts are up to their users.
 */
enum ferry_status_t ferry_job_is_quiescent(const struct ferry_job_t *job,
                                           const struct ferry_context_t *context,
                                           bool *quiescent);

/**
 * Makes progress until the job is quiescent. It is collective.
 */
enum ferry_status_t ferry_job_quiesce(const struct ferry_job_t *job,
                                      const struct ferry_context_t *context);

/**
 * Returns the type of one ferry_scalar_t, which lives for ever, or NULL if there is no such
 * scalar.
 */
const struct ferry_datatype_t *ferry_datatype_scalar(uint32_t scalar);

/**
 * Makes a type of `count` blocks of `block` items of `inner`, whose starts are `stride` bytes
 * apart.
 */
enum ferry_status_t ferry_datatype_hvector(size_t count,
                                           size_t block,
                                           ptrdiff_t stride,
                                           const struct ferry_datatype_t *inner,
                                           struct ferry_datatype_t **datatype);

/**
 * Makes a type of `count` blocks, as MPI_Type_create_hindexed does. Each block has its own number
 * of items of `inner`, at its own offset in bytes.
 */
enum ferry_status_t ferry_datatype_hindexed(const struct ferry_block_t *blocks,
                                            size_t count,
                                            const struct ferry_datatype_t *inner,
                                            struct ferry_datatype_t **datatype);

/**
 * Makes a type of `count` blocks, as MPI_Type_create_struct does. Block i has items of `types[i]`,
 * at its own offset in bytes.
 */
enum ferry_status_t ferry_datatype_struct(const struct ferry_block_t *blocks,
                                          const struct ferry_datatype_t *const *types,
                                          size_t count,
                                          struct ferry_datatype_t **datatype);

/**
 * Makes the type of a subarray of an array whose last dimension varies fastest.
 */
enum ferry_status_t ferry_datatype_subarray(size_t dimensions,
                                            const size_t *sizes,
                                            const size_t *subsizes,
                                            const size_t *starts,
                                            const struct ferry_datatype_t *inner,
                                            struct ferry_datatype_t **datatype);

/**
 * Makes a copy of `inner` with another lower bound, and `extent` bytes from one item to the next.
 */
enum ferry_status_t ferry_datatype_resized(const struct ferry_datatype_t *inner,
                                           ptrdiff_t lower_bound,
                                           ptrdiff_t extent,
                                           struct ferry_datatype_t **datatype);

/**
 * Makes a type whose data is `count` runs of bytes, for hosts with datatypes of their own. Regular
 * strides are found again. The runs hold whole elements of a ferry_scalar_t, without the padding of
 * pairs, or FERRY_UNTYPED.
 */
enum ferry_status_t ferry_datatype_from_runs(const struct ferry_block_t *runs,
                                             size_t count,
                                             uint32_t scalar,
                                             ptrdiff_t lower_bound,
                                             ptrdiff_t extent,
                                             struct ferry_datatype_t **datatype);

/**
 * Works like ferry_datatype_from_runs, for a description of `count` entries, which `read` gives. It
 * takes no time or memory for each copy that an entry stands for. What is repeated must be whole
 * elements.
 */
enum ferry_status_t ferry_datatype_from_loops(ferry_loop_reader_t read,
                                              void *data,
                                              size_t count,
                                              uint32_t scalar,
                                              ptrdiff_t lower_bound,
                                              ptrdiff_t extent,
                                              struct ferry_datatype_t **datatype);

/**
 * Frees a type. It ignores NULL and the types of ferry_datatype_scalar.
 */
void ferry_datatype_free(struct ferry_datatype_t *datatype);

/**
 * Makes a window of a ferry_flavor_t. Collective over `group`, which may be freed afterwards; it
 * fails on every rank or on none. `base` counts only for FERRY_FLAVOR_CREATE, and `size` and `unit`
 * not for FERRY_FLAVOR_DYNAMIC. `hints` is NULL or a string such as "no_locks=on".
 */
enum ferry_status_t ferry_window_new(const struct ferry_group_t *group,
                                     const struct ferry_context_t *context,
                                     uint32_t flavor,
                                     void *base,
                                     size_t size,
                                     size_t unit,
                                     const char *hints,
                                     struct ferry_window_t **window);

/**
 * Waits until every rank has called it, and frees the window. With FERRY_ERROR_EPOCH an epoch is
 * open, and the window stays usable; after any other failure it is freed too.
 */
enum ferry_status_t ferry_window_free(struct ferry_window_t *window,
                                      const struct ferry_context_t *context);

/**
 * Fails with FERRY_ERROR_EPOCH if ferry_window_free would. It is a local act.
 */
enum ferry_status_t ferry_window_check_epochs(const struct ferry_window_t *window);

/**
 * Frees a window without waiting for anybody, and lets go of its locks. Peers that still use it
 * get errors. It ignores NULL.
 */
void ferry_window_abandon(struct ferry_window_t *window);

/**
 * Describes the part of the window that belongs to `rank`, in a window of any flavor.
 */
enum ferry_status_t ferry_window_extent(const struct ferry_window_t *window,
                                        size_t rank,
                                        struct ferry_extent_t *extent);

/**
 * Returns the first byte of this rank's part, even if that is a GPU's. A dynamic window has none, and
 * NULL gives NULL.
 */
void *ferry_window_base(const struct ferry_window_t *window);

/**
 * The part of `rank`, or with FERRY_ALL_RANKS the first that is not empty. A part that this process
 * cannot load and store has size 0. It is not for FERRY_FLAVOR_DYNAMIC.
 */
enum ferry_status_t ferry_window_shared_query(const struct ferry_window_t *window,
                                              int64_t rank,
                                              struct ferry_extent_t *extent);

/**
 * Exposes memory in a dynamic window. The same piece may be attached again, and then needs as many
 * detaches; any other overlap fails.
 */
enum ferry_status_t ferry_window_attach(const struct ferry_window_t *window,
                                        void *base,
                                        size_t size);

/**
 * Undoes one ferry_window_attach. On return no peer is accessing the memory, unless that is from
 * ferry_mappable_new.
 */
enum ferry_status_t ferry_window_detach(const struct ferry_window_t *window, const void *base);

/**
 * Writes the value of a hint, in its clean form, to a buffer of `room` bytes.
 */
enum ferry_status_t ferry_window_hint(const struct ferry_window_t *window,
                                      const char *key,
                                      char *buffer,
                                      size_t room);

/**
 * Makes or takes back the promise never to lock the window. It is a local act.
 */
enum ferry_status_t ferry_window_set_no_locks(const struct ferry_window_t *window, bool no_locks);

/**
 * Copies `count` items of `datatype` to `target_count` items of `target_type`, at `displacement`
 * in the units of `rank`. The two sides hold the same elements; the receiving one may have room for
 * more. The source is in use until `done`, which may be NULL, or until a flush, local or not, or the
 * end of the epoch.
 */
enum ferry_status_t ferry_window_put(const struct ferry_window_t *window,
                                     const struct ferry_context_t *context,
                                     const void *source,
                                     size_t count,
                                     const struct ferry_datatype_t *datatype,
                                     size_t rank,
                                     size_t displacement,
                                     size_t target_count,
                                     const struct ferry_datatype_t *target_type,
                                     const struct ferry_completion_t *done);

/**
 * Starts to read items from the window of `rank`. The arguments are those of ferry_window_put. The
 * result is there when `done`, which may be NULL, or after a flush or the end of the epoch.
 */
enum ferry_status_t ferry_window_get(const struct ferry_window_t *window,
                                     const struct ferry_context_t *context,
                                     void *result,
                                     size_t count,
                                     const struct ferry_datatype_t *datatype,
                                     size_t rank,
                                     size_t displacement,
                                     size_t target_count,
                                     const struct ferry_datatype_t *target_type,
                                     const struct ferry_completion_t *done);

/**
 * As ferry_window_put, but combines the elements with a ferry_op_t, each atomically. Accumulates
 * of one origin to one element keep their order. The source is free on return.
 */
enum ferry_status_t ferry_window_accumulate(const struct ferry_window_t *window,
                                            const struct ferry_context_t *context,
                                            const void *source,
                                            size_t count,
                                            const struct ferry_datatype_t *datatype,
                                            size_t rank,
                                            size_t displacement,
                                            size_t target_count,
                                            const struct ferry_datatype_t *target_type,
                                            uint32_t op);

/**
 * As ferry_window_accumulate, and gets what was there before as ferry_window_get does.
 * FERRY_OP_NO_OP ignores the source, its count and its type.
 */
enum ferry_status_t ferry_window_get_accumulate(const struct ferry_window_t *window,
                                                const struct ferry_context_t *context,
                                                const void *source,
                                                size_t count,
                                                const struct ferry_datatype_t *datatype,
                                                void *result,
                                                size_t result_count,
                                                const struct ferry_datatype_t *result_type,
                                                size_t rank,
                                                size_t displacement,
                                                size_t target_count,
                                                const struct ferry_datatype_t *target_type,
                                                uint32_t op,
                                                const struct ferry_completion_t *done);

/**
 * Adds to one of the 64 signals of `rank`, inside an epoch. Whoever sees the sum also sees what
 * this thread's context has started toward that rank before.
 */
enum ferry_status_t ferry_window_signal(const struct ferry_window_t *window,
                                        const struct ferry_context_t *context,
                                        size_t rank,
                                        size_t signal,
                                        uint64_t amount);

/**
 * As ferry_window_put, for `length` adjacent bytes on both sides and with no completion.
 * `displacement` is still in the units of `rank`. With no bytes the buffer may be NULL.
 */
enum ferry_status_t ferry_window_put_bytes(const struct ferry_window_t *window,
                                           const struct ferry_context_t *context,
                                           const void *source,
                                           size_t length,
                                           size_t rank,
                                           size_t displacement);

/**
 * Starts to read `length` adjacent bytes from the window of `rank`, at a `displacement` in that
 * rank's units. They are there after a flush or the end of the epoch. With no bytes the buffer may
 * be NULL.
 */
enum ferry_status_t ferry_window_get_bytes(const struct ferry_window_t *window,
                                           const struct ferry_context_t *context,
                                           void *result,
                                           size_t length,
                                           size_t rank,
                                           size_t displacement);

/**
 * As ferry_window_get_accumulate, for one item of `datatype` on every side. A NULL `result`
 * means that nothing is fetched; neither buffer is ever given by addresses in the datatype.
 */
enum ferry_status_t ferry_window_accumulate_one(const struct ferry_window_t *window,
                                                const struct ferry_context_t *context,
                                                const void *source,
                                                void *result,
                                                const struct ferry_datatype_t *datatype,
                                                size_t rank,
                                                size_t displacement,
                                                uint32_t op,
                                                const struct ferry_completion_t *done);

/**
 * Stores `value` in one integer of a scalar `datatype` if that equals `expected`, and gets what was
 * there before as ferry_window_get does.
 */
enum ferry_status_t ferry_window_compare_swap(const struct ferry_window_t *window,
                                              const struct ferry_context_t *context,
                                              const void *expected,
                                              const void *value,
                                              void *result,
                                              const struct ferry_datatype_t *datatype,
                                              size_t rank,
                                              size_t displacement,
                                              const struct ferry_completion_t *done);

/**
 * Completes the epoch since the last fence on every rank, and begins the next. Collective.
 */
enum ferry_status_t ferry_window_fence(const struct ferry_window_t *window,
                                       const struct ferry_context_t *context,
                                       uint32_t assertions);

/**
 * Exposes this rank's part to `count` origins, each of which calls ferry_window_start.
 */
enum ferry_status_t ferry_window_post(const struct ferry_window_t *window,
                                      const struct ferry_context_t *context,
                                      const size_t *origins,
                                      size_t count,
                                      uint32_t assertions);

/**
 * Opens an epoch for operations toward `count` targets. It waits until each has called
 * ferry_window_post.
 */
enum ferry_status_t ferry_window_start(const struct ferry_window_t *window,
                                       const struct ferry_context_t *context,
                                       const size_t *targets,
                                       size_t count,
                                       uint32_t assertions);

/**
 * Ends the epoch of ferry_window_start, and tells its targets. Its operations no longer use the
 * caller's buffers.
 */
enum ferry_status_t ferry_window_complete(const struct ferry_window_t *window,
                                          const struct ferry_context_t *context);

/**
 * Waits until every origin has completed, and ends the exposure.
 */
enum ferry_status_t ferry_window_wait(const struct ferry_window_t *window,
                                      const struct ferry_context_t *context);

/**
 * Ends the exposure of ferry_window_post if every origin has completed, and never waits. `ended`
 * tells whether it did.
 */
enum ferry_status_t ferry_window_test(const struct ferry_window_t *window,
                                      const struct ferry_context_t *context,
                                      bool *ended);

/**
 * Opens an epoch on `rank` with a ferry_lock_t. The lock is taken at once if the rank shares memory
 * with this one, and else before the epoch's first operation takes effect.
 */
enum ferry_status_t ferry_window_lock(const struct ferry_window_t *window,
                                      const struct ferry_context_t *context,
                                      size_t rank,
                                      uint32_t lock,
                                      uint32_t assertions);

/**
 * Completes the operations toward `rank`, and ends its epoch.
 */
enum ferry_status_t ferry_window_unlock(const struct ferry_window_t *window,
                                        const struct ferry_context_t *context,
                                        size_t rank);

/**
 * Opens an epoch with a shared lock on every rank.
 */
enum ferry_status_t ferry_window_lock_all(const struct ferry_window_t *window,
                                          const struct ferry_context_t *context,
                                          uint32_t assertions);

/**
 * Completes all operations, and ends the epoch of ferry_window_lock_all.
 */
enum ferry_status_t ferry_window_unlock_all(const struct ferry_window_t *window,
                                            const struct ferry_context_t *context);

/**
 * Under a lock, waits until the operations toward `rank`, or FERRY_ALL_RANKS, are done at both
 * ends, and fails with the first error of those that had no completion.
 */
enum ferry_status_t ferry_window_flush(const struct ferry_window_t *window,
                                       const struct ferry_context_t *context,
                                       int64_t rank);

/**
 * As ferry_window_flush, but only until the operations no longer use the caller's buffers.
 */
enum ferry_status_t ferry_window_flush_local(const struct ferry_window_t *window,
                                             const struct ferry_context_t *context,
                                             int64_t rank);

/**
 * As ferry_window_flush, for the operations of the calling thread's context alone.
 */
enum ferry_status_t ferry_window_flush_own(const struct ferry_window_t *window,
                                           const struct ferry_context_t *context,
                                           int64_t rank);

/**
 * Orders this process's loads and stores of its own part against the operations of others.
 */
enum ferry_status_t ferry_window_sync(const struct ferry_window_t *window,
                                      const struct ferry_context_t *context);

/**
 * Waits until a signal of this rank is at least `value`, which may be 0, and gives it.
 */
enum ferry_status_t ferry_window_wait_signal(const struct ferry_window_t *window,
                                             const struct ferry_context_t *context,
                                             size_t signal,
                                             uint64_t value,
                                             uint64_t *seen);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FERRY_H */
