//! The attached pieces of dynamic windows.

mod attached;
mod found;
mod recent;

pub(super) use attached::{Attached, Pieces};
pub(super) use found::{Finding, Found};
pub(super) use recent::Recent;

pub(crate) fn page_size() -> usize {
    // SAFETY: it only reads a constant of the system.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}
