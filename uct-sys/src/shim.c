#include "shim.h"

#include <ucs/debug/log_def.h>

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
    sink(level, text);
    return UCS_LOG_FUNC_RC_STOP;
}

void ferry_uct_redirect_log(ferry_uct_log_t log) {
    if (log && !sink) {
        sink = log;
        ucs_log_push_handler(forward);
    } else if (!log && sink) {
        ucs_log_pop_handler();
    }
}
