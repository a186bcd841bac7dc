//! UCT's status codes, joined with what UCX logged: the code alone rarely names the cause.

use super::library::{keeping_errors, take_logged_error};
use ferry_uct_sys as sys;
use std::ffi::CStr;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status(pub(super) sys::ucs_status_t);

impl Status {
    /// Nothing was sent; retry after progress.
    pub(crate) const BUSY: Self = Self(sys::UCS_ERR_NO_RESOURCE);
    /// What UCT makes of a NIC's refusal of a key.
    pub(crate) const ACCESS_DENIED: Self = Self(sys::UCS_ERR_CONNECTION_RESET);
    pub(crate) const CANCELED: Self = Self(sys::UCS_ERR_CANCELED);
    pub(crate) const IO_ERROR: Self = Self(sys::UCS_ERR_IO_ERROR);
    pub(crate) const UNREACHABLE: Self = Self(sys::UCS_ERR_UNREACHABLE);
    pub(super) const REJECTED: Self = Self(sys::UCS_ERR_REJECTED);
    pub(crate) const TOO_LONG: Self = Self(sys::UCS_ERR_EXCEEDS_LIMIT);
    pub(crate) const DISCONNECTED: Self = Self(sys::UCS_ERR_NOT_CONNECTED);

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

impl Failure {
    /// Whether the kernel refused to pin more. UCT has one status for every cause.
    pub(crate) fn is_for_lack_of_room(&self) -> bool {
        ["ulimit -l", "Cannot allocate memory", "not permitted"]
            .iter()
            .any(|sign| self.0.contains(sign))
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self(crate::base::error::naming_the_limit(error.to_string()))
    }
}

/// Makes a set-up call.
pub(super) fn attempt(call: impl FnOnce() -> sys::ucs_status_t) -> Result<(), Failure> {
    explained(|| Status::check(call()))
}

/// Makes a call whose failure UCX may say more of.
pub(crate) fn explained(call: impl FnOnce() -> Result<(), Status>) -> Result<(), Failure> {
    take_logged_error();
    keeping_errors(call).map_err(|status| {
        let cause = take_logged_error().unwrap_or_else(|| status.to_string());
        Failure(crate::base::error::naming_the_limit(cause))
    })
}
