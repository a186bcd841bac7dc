/* What Rust cannot do by itself: walk a worker's callbacks, format a va_list, and tell versions of
 * UCX apart. */
#include <stdbool.h>
#include <ucm/api/ucm.h>
#include <ucs/debug/debug.h>
#include <uct/api/uct.h>

/* Returns whether UCX writes the line too. */
typedef bool (*ferry_uct_log_t)(ucs_log_level_t level, const char *text);

unsigned ferry_uct_worker_progress(uct_worker_h worker);

/* Sends UCX's log lines to `log` instead of standard output; NULL undoes that. */
void ferry_uct_redirect_log(ferry_uct_log_t log);

/* Works like uct_md_mkey_pack, which does not say which allocation the key is for. */
ucs_status_t ferry_uct_pack_key(uct_md_h domain, uct_mem_h memory, void *address, size_t length,
                                void *key);

/* Whether a NIC's domain registers the memory of a dmabuf descriptor. */
int ferry_uct_takes_dmabuf(const uct_md_attr_t *nic);

/* Registers memory of a GPU's domain with a NIC's by such a descriptor. */
ucs_status_t ferry_uct_register_dmabuf(uct_md_h nic, uct_md_h gpu, void *address, size_t length,
                                       uct_mem_h *memory);

/* Without the length, cuda_ipc takes an address for one in the default PID namespace. */
void ferry_uct_set_address_length(uct_ep_params_t *params, size_t length);

/* bindgen cannot evaluate the macros that define these. */
#define FERRY_FLAG(name) static const uint64_t UCT_CAN_##name = UCT_IFACE_FLAG_##name
FERRY_FLAG(AM_SHORT);
FERRY_FLAG(AM_BCOPY);
FERRY_FLAG(AM_ZCOPY);
FERRY_FLAG(PUT_SHORT);
FERRY_FLAG(PUT_BCOPY);
FERRY_FLAG(PUT_ZCOPY);
FERRY_FLAG(GET_SHORT);
FERRY_FLAG(GET_BCOPY);
FERRY_FLAG(GET_ZCOPY);
FERRY_FLAG(ATOMIC_CPU);
FERRY_FLAG(ATOMIC_DEVICE);
FERRY_FLAG(CONNECT_TO_IFACE);
FERRY_FLAG(CONNECT_TO_EP);
FERRY_FLAG(EP_CHECK);
FERRY_FLAG(ERRHANDLE_PEER_FAILURE);
FERRY_FLAG(EVENT_RECV);
FERRY_FLAG(EVENT_FD);
FERRY_FLAG(EVENT_ASYNC_CB);
