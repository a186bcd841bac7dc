//! UCT's status codes, joined with what UCX logged: the code alone rarely names the cause.

use super::library::take_logged_error;
use ferry_uct_sys as sys;
use std::ffi::CStr;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status(pub(super) sys::ucs_status_t);

impl Status {
    /// Nothing was sent; retry after progress.
    pub(crate) const BUSY: Self = Self(sys::UCS_ERR_NO_RESOURCE);
    pub(super) const TOO_LONG: Self = Self(sys::UCS_ERR_EXCEEDS_LIMIT);
    pub(super) const DISCONNECTED: Self = Self(sys::UCS_ERR_NOT_CONNECTED);

    #[inline]
    pub(super) fn check(code: sys::ucs_status_t) -> Result<(), Self> {
        if code < 0 { Err(Self(code)) } else { Ok(()) }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: UCS has a static string for every code.
        let text = unsafe { CStr::from_ptr(sys::ucs_status_string(self.0)) };
        f.write_str(&text.to_string_lossy().to_lowercase())
    }
}

/// Why a set-up call failed, in words.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Failure(pub(super) String);

/// Makes a set-up call.
pub(super) fn attempt(call: impl FnOnce() -> sys::ucs_status_t) -> Result<(), Failure> {
    take_logged_error();
    Status::check(call()).map_err(|status| {
        let cause = take_logged_error().unwrap_or_else(|| status.to_string());
        Failure(if cause.contains("Too many open files") {
            format!("{cause}; raise the limit on descriptors with `ulimit -n`")
        } else {
            cause
        })
    })
}
