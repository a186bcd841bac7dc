/* btl/ferry carries Open MPI's byte transfers on ferry's frames and regions.
 *
 * The main context receives every frame, and carries puts, gets and atomics. With one thread it also
 * sends, and takes no lock. Under MPI_THREAD_MULTIPLE each thread starts its messages on a context of
 * its own. The host's callbacks never run while a context is locked, so they may send, and may take
 * the host's locks in any order. */
#ifndef FERRY_BTL_H
#define FERRY_BTL_H

#include "device.h"
#include "host.h"

#include <stddef.h>

#include "opal/mca/btl/btl.h"

#pragma GCC visibility push(hidden)

#define COMPONENT "btl/ferry"

enum { MAIN_CONTEXT_ID = 0 };

/* An endpoint is nothing but a rank of the engine. */
typedef struct mca_btl_base_endpoint_t endpoint_t;

static inline endpoint_t *endpoint_of(size_t rank)
{
    return (endpoint_t *)(rank + 1);
}

static inline size_t rank_of(endpoint_t *endpoint)
{
    return (size_t)endpoint - 1;
}

/* Peers get the fields before `region`. */
typedef struct mca_btl_base_registration_handle_t {
    ferry_long_key_t key;
    uint64_t base;
    ferry_region_t *region;
} handle_t;

/* component.c */
extern mca_btl_base_module_t module;
extern ferry_engine_t *engine;
extern ferry_context_t *context;
/* Tells the host of a failure that no caller can be told of, and returns an Open MPI code. */
__attribute__((cold)) int fail(const char *what);
/* Does the same for a failure that has been printed. */
__attribute__((cold)) int raise_error(void);

/* pending.c: nothing may overtake an operation that waits for room. ob1's sequence numbers have 16
 * bits, so it would match a message that is far enough ahead in the place of another. */
typedef struct pending_item {
    struct pending_item *next;
} pending_item_t;
typedef struct pending_queue pending_queue_t;

typedef struct {
    /* Returns false if there is still no room. It must not call the host back. */
    bool (*start)(pending_item_t *item);
    /* Takes over an item that has started. */
    void (*finish)(pending_item_t *item);
    opal_mutex_t lock;
    pending_queue_t **by_rank, *first, *last;
    size_t ranks;
    /* This counts the queues that have items. It is also read without the lock. */
    size_t queues;
} pending_t;

#define CONTAINER_OF(item, type) ((type *)((char *)(item) - offsetof(type, pending)))

bool pending_has_queue(pending_t *pending, endpoint_t *endpoint);
/* Returns false if memory runs out. */
bool pending_add(pending_t *pending, endpoint_t *endpoint, pending_item_t *item);
/* Returns how many items have started. */
int pending_retry(pending_t *pending);
/* Frees the queues, but not their items. */
void pending_clear(pending_t *pending);

static inline bool pending_is_empty(pending_t *pending)
{
    return OPAL_LIKELY(__atomic_load_n(&pending->queues, __ATOMIC_ACQUIRE) == 0);
}

static inline bool pending_blocks(pending_t *pending, endpoint_t *endpoint)
{
    return !pending_is_empty(pending) && pending_has_queue(pending, endpoint);
}

/* truncation.c: returns how many bytes a get with these arguments may write, or SIZE_MAX. */
size_t room_for_get(void *local, uint64_t address, const handle_t *handle, void *callback_context,
                    void *data);

/* send.c and rdma.c each fill in their slots of the module. */
void send_install(void);
bool send_open(void);
void send_close(void);
int main_context_progress(void);
void rdma_install(void);
bool rdma_open(void);
void rdma_close(void);
int rdma_progress(void);
/* This counts the puts, gets and atomics whose callbacks have not run. */
extern size_t rdma_transfers;

static inline bool rdma_is_idle(void)
{
    return OPAL_LIKELY(__atomic_load_n(&rdma_transfers, __ATOMIC_RELAXED) == 0);
}

/* threads.c replaces the module's send calls under MPI_THREAD_MULTIPLE. */
int threads_register(const mca_base_component_t *component);
/* Returns false after printing why it cannot. */
bool threads_open(void);
void threads_close(void);
int threads_progress(void);

#pragma GCC visibility pop

#endif
