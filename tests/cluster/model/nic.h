/* A model of the NICs that the tests cannot have, as a library for LD_PRELOAD. It adds the device
 * model0:1 to UCT, with the transports that FERRY_TEST_NIC lists. Each keeps the rules that UCX's
 * source gives the real one, with far shorter queues, and aborts when its user breaks one.
 *
 * With FERRY_TEST_NIC=xpmem it is that transport instead, for shared mappings of its own process. */
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <uct/api/uct.h>

#define RULE(is_kept, rule)                                                                        \
    do {                                                                                           \
        if (!(is_kept))                                                                            \
            fprintf(stderr, "the model NIC's rule is broken: %s\n", rule), abort();                \
    } while (0)

typedef struct {
    const char *name;
    bool connects_by_address, has_rdma, has_atomics, has_events, keeps_order;
    /* If this is not 0, endpoints borrow from so many send queues. */
    int shared_queues;
    size_t am_short, put_short, segment, shortest_get;
} profile_t;

/* These are never freed, so a peer can always read one to see whether its key still holds. */
typedef struct registration {
    uint64_t key;
    uintptr_t start, end;
    bool takes_atomics;
    struct registration *next_free;
} registration_t;

#define REGISTRATION_OF(key) ((registration_t *)(uintptr_t)((key) & ((1ull << 48) - 1)))

/* A lock on this descriptor keeps the process's registrations, and makes its atomics atomic. */
int open_lock(pid_t process);

uct_iface_h open_interface(const profile_t *profile, uct_worker_h worker,
                           const uct_iface_params_t *params);
bool is_model(uct_iface_h iface);
void set_handler(uct_iface_h iface, uint8_t id, uct_am_callback_t handler, void *arg);
