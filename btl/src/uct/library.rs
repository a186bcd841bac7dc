//! UCX as a guest in the process: the right version, its logs in ours, and no signals of its own.

use crate::base::report;
use ferry_uct_sys as sys;
use log::Level;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

pub(crate) const VERSION: (u16, u16) = (sys::UCT_VERNO_MAJOR as u16, sys::UCT_VERNO_MINOR as u16);

thread_local! {
    static FIRST_ERROR: Cell<Option<String>> = const { Cell::new(None) };
    static KEEPS_ERRORS: Cell<bool> = const { Cell::new(false) };
}

/// Must succeed before any other call into UCT.
pub(crate) fn prepare() -> Result<(), String> {
    static OUTCOME: OnceLock<Result<(), String>> = OnceLock::new();
    let outcome = OUTCOME.get_or_init(|| {
        sys::check_loaded_version()?;
        // SAFETY: `forward_log` may run on any thread, and is removed before it is unloaded.
        unsafe { sys::ferry_uct_redirect_log(Some(forward_log)) };
        Ok(())
    });
    outcome.clone()
}

/// The first error that UCX logged on this thread since the last call; later ones are its echoes.
pub(super) fn take_logged_error() -> Option<String> {
    FIRST_ERROR.try_with(Cell::take).ok().flatten()
}

/// Makes a call whose caller will tell of the errors that UCX logs in it.
pub(super) fn keeping_errors<T>(call: impl FnOnce() -> T) -> T {
    let before = KEEPS_ERRORS.replace(true);
    let outcome = call();
    KEEPS_ERRORS.set(before);
    outcome
}

/// It also gets the lines of UCX's other users in the process, and only those that `UCX_LOG_LEVEL`
/// admits. Returns whether UCX should write the line too.
unsafe extern "C" fn forward_log(level: sys::ucs_log_level_t, text: *const c_char) -> bool {
    // SAFETY: the shim passes a terminated string.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let level = match level {
        sys::UCS_LOG_LEVEL_ERROR if KEEPS_ERRORS.get() => {
            let first = take_logged_error().unwrap_or_else(|| text.to_string());
            let _ = FIRST_ERROR.try_with(|error| error.set(Some(first)));
            Level::Info
        }
        sys::UCS_LOG_LEVEL_ERROR => Level::Error,
        sys::UCS_LOG_LEVEL_WARN => Level::Warn,
        _ => Level::Debug,
    };
    let has_file = is_set("UCX_LOG_FILE");
    if report::has_logger() || !has_file && (level != Level::Info || is_set("UCX_LOG_LEVEL")) {
        report::line("ucx", level, text);
    }
    has_file
}

// Runs after libucs's constructor and before `main`, where Rust would find its signals taken.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = return_signals;

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = leave_ucx;

extern "C" fn return_signals() {
    use libc::{SIGBUS, SIGFPE, SIGHUP, SIGILL, SIGSEGV};
    let libucs = library_of(sys::ucs_debug_disable_signal as *const c_void);
    for signal in [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGHUP] {
        // SAFETY: `sigaction` is plain data, only read here; UCS puts back what it had replaced.
        unsafe {
            let mut current: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut current);
            if libucs.is_some() && library_of(current.sa_sigaction as *const c_void) == libucs {
                sys::ucs_debug_disable_signal(signal);
            }
        }
    }
}

extern "C" fn leave_ucx() {
    super::hook::remove_all();
    // SAFETY: removes our handler, if there is one.
    unsafe { sys::ferry_uct_redirect_log(None) };
}

fn library_of(address: *const c_void) -> Option<*mut c_void> {
    // SAFETY: `Dl_info` is plain data, and dladdr accepts any address.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then_some(info.dli_fbase)
    }
}
