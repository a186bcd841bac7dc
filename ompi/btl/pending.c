/* Operations that found no room wait here, in one queue for each endpoint. */
#include "btl_ferry.h"

#include <stdlib.h>
#include <string.h>

enum { QUEUES_AT_ONCE = 64, ITEMS_AT_ONCE = 256 };

/* A queue that has items is either in the list of those to retry, or held by the one thread that
 * is retrying it. */
struct pending_queue {
    pending_item_t *first, *last;
    struct pending_queue *next;
};

static void schedule(pending_t *pending, pending_queue_t *queue)
{
    queue->next = NULL;
    *(pending->first ? &pending->last->next : &pending->first) = queue;
    pending->last = queue;
}

static pending_queue_t *queue_for(pending_t *pending, size_t rank)
{
    if (rank >= pending->ranks) {
        size_t ranks = 2 * rank + 1;
        pending_queue_t **grown = realloc(pending->by_rank, ranks * sizeof *grown);

        if (!grown)
            return NULL;
        memset(grown + pending->ranks, 0, (ranks - pending->ranks) * sizeof *grown);
        pending->by_rank = grown;
        pending->ranks = ranks;
    }
    if (!pending->by_rank[rank])
        pending->by_rank[rank] = calloc(1, sizeof(pending_queue_t));
    return pending->by_rank[rank];
}

bool pending_has_queue(pending_t *pending, endpoint_t *endpoint)
{
    size_t rank = rank_of(endpoint);
    bool has_items;

    OPAL_THREAD_LOCK(&pending->lock);
    has_items = rank < pending->ranks && pending->by_rank[rank] && pending->by_rank[rank]->first;
    OPAL_THREAD_UNLOCK(&pending->lock);
    return has_items;
}

bool pending_add(pending_t *pending, endpoint_t *endpoint, pending_item_t *item)
{
    pending_queue_t *queue;

    item->next = NULL;
    OPAL_THREAD_LOCK(&pending->lock);
    if ((queue = queue_for(pending, rank_of(endpoint))) != NULL) {
        if (queue->first) {
            queue->last->next = item;
        } else {
            queue->first = item;
            schedule(pending, queue);
            __atomic_store_n(&pending->queues, pending->queues + 1, __ATOMIC_RELAXED);
        }
        queue->last = item;
    }
    OPAL_THREAD_UNLOCK(&pending->lock);
    return queue != NULL;
}

/* An item leaves its queue only after it has started, so that nothing new can pass it. */
static int retry_next_queue(pending_t *pending)
{
    pending_item_t *oldest, *item, *next;
    pending_queue_t *queue;
    int started = 0;

    OPAL_THREAD_LOCK(&pending->lock);
    if ((queue = pending->first) != NULL)
        pending->first = queue->next;
    oldest = item = queue ? queue->first : NULL;
    OPAL_THREAD_UNLOCK(&pending->lock);
    while (item) {
        bool has_started = started < ITEMS_AT_ONCE && pending->start(item);

        OPAL_THREAD_LOCK(&pending->lock);
        if (!has_started) {
            schedule(pending, queue);
            item = NULL;
        } else if (!(item = queue->first = item->next)) {
            __atomic_store_n(&pending->queues, pending->queues - 1, __ATOMIC_RELEASE);
        }
        OPAL_THREAD_UNLOCK(&pending->lock);
        started += has_started;
    }
    /* The queue is released by now, since a callback may send and then wait for that. */
    item = oldest;
    for (int i = 0; i < started; i++, item = next) {
        next = item->next;
        pending->finish(item);
    }
    return started;
}

int pending_retry(pending_t *pending)
{
    size_t queues = __atomic_load_n(&pending->queues, __ATOMIC_RELAXED);
    int started = 0;

    for (size_t i = 0; i < queues && i < QUEUES_AT_ONCE; i++)
        started += retry_next_queue(pending);
    return started;
}

void pending_clear(pending_t *pending)
{
    for (size_t rank = 0; rank < pending->ranks; rank++)
        free(pending->by_rank[rank]);
    free(pending->by_rank);
    pending->by_rank = NULL;
    pending->first = pending->last = NULL;
    pending->ranks = pending->queues = 0;
}
