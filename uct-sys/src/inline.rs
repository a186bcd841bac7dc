//! UCT's `static inline` calls. Each goes through the interface's table of operations, whose layout
//! is the same in every supported version.

use crate::*;
use std::ffi::{c_uint, c_void};

macro_rules! through_the_table {
    ($($name:ident = $slot:ident($handle:ident: $kind:ty => $iface:expr $(, $arg:ident: $type:ty)*)
        $(-> $result:ty)?;)*) => {$(
        #[doc = concat!("UCT's `", stringify!($name), "`.")]
        ///
        /// # Safety
        /// As in C. The interface must have the capability.
        #[inline(always)]
        #[allow(clippy::too_many_arguments)]
        pub unsafe fn $name($handle: $kind $(, $arg: $type)*) $(-> $result)? {
            // SAFETY: the handle is live, and an interface fills the slots of its capabilities.
            unsafe { (*$iface).ops.$slot.unwrap_unchecked()($handle $(, $arg)*) }
        }
    )*};
}

through_the_table! {
    uct_ep_am_short = ep_am_short(ep: uct_ep_h => (*ep).iface,
        id: u8, header: u64, payload: *const c_void, length: c_uint) -> ucs_status_t;
    uct_ep_am_bcopy = ep_am_bcopy(ep: uct_ep_h => (*ep).iface,
        id: u8, pack: uct_pack_callback_t, arg: *mut c_void, flags: c_uint) -> isize;
    uct_ep_am_zcopy = ep_am_zcopy(ep: uct_ep_h => (*ep).iface,
        id: u8, header: *const c_void, header_length: c_uint, iov: *const uct_iov_t, count: usize,
        flags: c_uint, done: *mut uct_completion_t) -> ucs_status_t;
    uct_ep_put_short = ep_put_short(ep: uct_ep_h => (*ep).iface,
        buffer: *const c_void, length: c_uint, address: u64, key: uct_rkey_t) -> ucs_status_t;
    uct_ep_put_zcopy = ep_put_zcopy(ep: uct_ep_h => (*ep).iface,
        iov: *const uct_iov_t, count: usize, address: u64, key: uct_rkey_t,
        done: *mut uct_completion_t) -> ucs_status_t;
    uct_ep_get_zcopy = ep_get_zcopy(ep: uct_ep_h => (*ep).iface,
        iov: *const uct_iov_t, count: usize, address: u64, key: uct_rkey_t,
        done: *mut uct_completion_t) -> ucs_status_t;
    uct_ep_put_bcopy = ep_put_bcopy(ep: uct_ep_h => (*ep).iface,
        pack: uct_pack_callback_t, arg: *mut c_void, address: u64, key: uct_rkey_t) -> isize;
    uct_ep_get_bcopy = ep_get_bcopy(ep: uct_ep_h => (*ep).iface,
        unpack: uct_unpack_callback_t, arg: *mut c_void, length: usize, address: u64,
        key: uct_rkey_t, done: *mut uct_completion_t) -> ucs_status_t;
    uct_ep_atomic64_fetch = ep_atomic64_fetch(ep: uct_ep_h => (*ep).iface,
        op: uct_atomic_op_t, value: u64, old: *mut u64, address: u64, key: uct_rkey_t,
        done: *mut uct_completion_t) -> ucs_status_t;
    uct_ep_atomic_cswap64 = ep_atomic_cswap64(ep: uct_ep_h => (*ep).iface,
        expected: u64, new: u64, address: u64, key: uct_rkey_t, old: *mut u64,
        done: *mut uct_completion_t) -> ucs_status_t;
    uct_ep_flush = ep_flush(ep: uct_ep_h => (*ep).iface,
        flags: c_uint, done: *mut uct_completion_t) -> ucs_status_t;
    uct_ep_pending_add = ep_pending_add(ep: uct_ep_h => (*ep).iface,
        request: *mut uct_pending_req_t, flags: c_uint) -> ucs_status_t;
    uct_ep_pending_purge = ep_pending_purge(ep: uct_ep_h => (*ep).iface,
        purged: uct_pending_purge_callback_t, arg: *mut c_void);
    uct_iface_flush = iface_flush(iface: uct_iface_h => iface,
        flags: c_uint, done: *mut uct_completion_t) -> ucs_status_t;
    uct_iface_progress = iface_progress(iface: uct_iface_h => iface) -> c_uint;
    uct_iface_progress_enable = iface_progress_enable(iface: uct_iface_h => iface, flags: c_uint);
    uct_iface_progress_disable = iface_progress_disable(iface: uct_iface_h => iface, flags: c_uint);
}
