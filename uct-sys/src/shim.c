#include "shim.h"

#include <ucs/debug/log_def.h>
#include <unistd.h>

unsigned ferry_uct_worker_progress(uct_worker_h worker) { return uct_worker_progress(worker); }

static ferry_uct_log_t sink;

static ucs_log_func_rc_t forward(const char *file, unsigned line, const char *function,
                                 ucs_log_level_t level, const ucs_log_component_config_t *component,
                                 const char *format, va_list arguments) {
    char text[1024];
    (void)file, (void)line, (void)function, (void)component;
    /* UCX's own handler is what aborts on a fatal error. */
    if (level == UCS_LOG_LEVEL_FATAL) return UCS_LOG_FUNC_RC_CONTINUE;
    vsnprintf(text, sizeof text, format, arguments);
    return sink(level, text) ? UCS_LOG_FUNC_RC_CONTINUE : UCS_LOG_FUNC_RC_STOP;
}

void ferry_uct_redirect_log(ferry_uct_log_t log) {
    if (log && !sink) {
        sink = log;
        ucs_log_push_handler(forward);
    } else if (!log && sink) {
        ucs_log_pop_handler();
    }
}

/* UCX exports two calls whose header it does not install. Each reads only the fields in the mask. */
typedef struct {
    uint64_t field_mask, flags;
    int dmabuf_fd;
    size_t dmabuf_offset;
} parameters_t;

enum { HAS_FLAGS = 1, HAS_DMABUF_FD = 2, HAS_DMABUF_OFFSET = 4 };

ucs_status_t ferry_uct_pack_key(uct_md_h domain, uct_mem_h memory, void *address, size_t length,
                                void *key) {
#if UCT_API >= UCT_VERSION(1, 16)
    extern ucs_status_t uct_md_mkey_pack_v2(uct_md_h, uct_mem_h, void *, size_t,
                                            const parameters_t *, void *);
    return uct_md_mkey_pack_v2(domain, memory, address, length, &(parameters_t){0}, key);
#else
    (void)address, (void)length;
    return uct_md_mkey_pack(domain, memory, key);
#endif
}

int ferry_uct_takes_dmabuf(const uct_md_attr_t *nic) {
#if UCT_API >= UCT_VERSION(1, 14)
    return (nic->cap.flags & UCT_MD_FLAG_REG_DMABUF) != 0;
#else
    (void)nic;
    return 0;
#endif
}

ucs_status_t ferry_uct_register_dmabuf(uct_md_h nic, uct_md_h gpu, void *address, size_t length,
                                       uct_mem_h *memory) {
#if UCT_API >= UCT_VERSION(1, 14)
    extern ucs_status_t uct_md_mem_reg_v2(uct_md_h, void *, size_t, const parameters_t *,
                                          uct_mem_h *);
    uct_md_mem_attr_t found = {.field_mask = UCT_MD_MEM_ATTR_FIELD_DMABUF_FD |
                                             UCT_MD_MEM_ATTR_FIELD_DMABUF_OFFSET};
    ucs_status_t status = uct_md_mem_query(gpu, address, length, &found);

    if (status != UCS_OK) return status;
    if (found.dmabuf_fd == UCT_DMABUF_FD_INVALID) return UCS_ERR_UNSUPPORTED;
    parameters_t parameters = {HAS_FLAGS | HAS_DMABUF_FD | HAS_DMABUF_OFFSET, UCT_MD_MEM_ACCESS_ALL,
                               found.dmabuf_fd, found.dmabuf_offset};
    status = uct_md_mem_reg_v2(nic, address, length, &parameters, memory);
    close(found.dmabuf_fd);
    return status;
#else
    (void)nic, (void)gpu, (void)address, (void)length, (void)memory;
    return UCS_ERR_UNSUPPORTED;
#endif
}

void ferry_uct_set_address_length(uct_ep_params_t *params, size_t length) {
#if UCT_API >= UCT_VERSION(1, 18)
    params->field_mask |= UCT_EP_PARAM_FIELD_IFACE_ADDR_LENGTH;
    params->iface_addr_length = length;
#else
    (void)params, (void)length;
#endif
}
