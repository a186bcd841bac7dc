//! Where warnings and errors go that no call can return.

use crate::status::{ferry_status_t, guard, invalid};
use log::{LevelFilter, Metadata, Record};
use parking_lot::RwLock;
use std::ffi::{CString, c_char, c_void};

/// A failure that no call can return.
pub const FERRY_LOG_ERROR: u32 = 1;
/// Something works, but worse than one would expect.
pub const FERRY_LOG_WARNING: u32 = 2;
/// A choice that ferry has made, such as a way that it passes over.
pub const FERRY_LOG_INFO: u32 = 3;
/// Detail, with the lines that UCX_LOG_LEVEL asks of UCX.
pub const FERRY_LOG_DEBUG: u32 = 4;

/// Takes one line, which has no newline and is valid during the call. `source` is "ucx", or starts
/// with "ferry". Any thread may call it, also inside a call of ferry, so it must not call ferry.
pub type ferry_log_t = Option<
    unsafe extern "C" fn(level: u32, source: *const c_char, text: *const c_char, user: *mut c_void),
>;

/// With the address that the callback gets as `user`.
struct Logger(RwLock<(ferry_log_t, usize)>);

static LOGGER: Logger = Logger(RwLock::new((None, 0)));

impl log::Log for Logger {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        let [source, text] = [record.target(), &record.args().to_string()]
            .map(|text| CString::new(text.replace('\0', "")).unwrap_or_default());
        if let (Some(callback), user) = *self.0.read() {
            let user = std::ptr::with_exposed_provenance_mut(user);
            // SAFETY: whoever set it has promised that any thread may call it.
            unsafe { callback(record.level() as u32, source.as_ptr(), text.as_ptr(), user) }
        }
    }

    fn flush(&self) {}
}

/// Sends this process's log lines up to `level` to `callback`. By default, and after NULL, warnings
/// and errors go to standard error. On return no thread is in the earlier callback.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_set_log(
    level: u32,
    callback: ferry_log_t,
    user: *mut c_void,
) -> ferry_status_t {
    guard(|| {
        let filter = match (callback, level) {
            (None, _) => LevelFilter::Off,
            (_, FERRY_LOG_ERROR) => LevelFilter::Error,
            (_, FERRY_LOG_WARNING) => LevelFilter::Warn,
            (_, FERRY_LOG_INFO) => LevelFilter::Info,
            (_, FERRY_LOG_DEBUG) => LevelFilter::Debug,
            _ => return Err(invalid("`level` is none of the FERRY_LOG_ constants")),
        };
        if log::set_logger(&LOGGER).is_err() && !std::ptr::addr_eq(log::logger(), &LOGGER) {
            return Err(invalid(
                "Rust code in this program has set a logger, which gets the lines",
            ));
        }
        *LOGGER.0.write() = (callback, user.expose_provenance());
        log::set_max_level(filter);
        Ok(())
    })
}
