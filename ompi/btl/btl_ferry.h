/* btl/ferry: Open MPI's byte transfers on ferry's messages and regions.
 *
 * All threads take turns on one shared context. The host's callbacks never run during a turn, so
 * they may send, and may take the host's locks in any order. */
#ifndef FERRY_BTL_H
#define FERRY_BTL_H

#include "host.h"

#include "opal/mca/btl/btl.h"

#define COMPONENT "btl/ferry"

enum { CONTEXT_ID = 0, MESSAGE_TAG = 0 };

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
    ferry_key_t key;
    uint64_t base;
    ferry_region_t *region;
} handle_t;

/* component.c */
extern mca_btl_base_module_t module;
extern ferry_engine_t *engine;
extern ferry_context_t *context;
/* Tells the host of a failure that no caller can be told of, and returns an Open MPI code. */
__attribute__((cold)) int fail(const char *what);

/* send.c and rdma.c each fill in their slots of the module. */
void send_install(void);
int send_progress(void);
void rdma_install(void);
int rdma_progress(void);

#endif
