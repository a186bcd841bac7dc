//! Hears from UCM of memory that is about to be freed.

use super::status::{Failure, attempt};
use ferry_rcache::FreeLog;
use ferry_uct_sys as sys;
use parking_lot::Mutex;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

const UNMAPPED: c_int = sys::UCM_EVENT_VM_UNMAPPED as c_int;

/// The logs that UCM has the address of.
static LISTENING: Mutex<Vec<Arc<FreeLog>>> = Mutex::new(Vec::new());

/// Fills a log for as long as it lives.
pub(crate) struct FreeHook(Arc<FreeLog>);

/// Tells the registration caches of this process that these bytes are about to lose their pages.
///
/// With `memory_hooks=external`, the host calls it before every `munmap`, heap trim, `madvise` and
/// the like. It does not allocate, and any thread may call it, inside `malloc` too.
pub fn report_freed(address: usize, len: usize) {
    // SAFETY: UCM only passes the numbers on.
    unsafe { sys::ucm_vm_munmap(address as *mut c_void, len) }
}

unsafe extern "C" fn on_unmapped(
    _: sys::ucm_event_type_t,
    event: *mut sys::ucm_event_t,
    log: *mut c_void,
) {
    // SAFETY: this is the only event that was asked for, and `LISTENING` keeps the log.
    unsafe {
        let freed = (*event).vm_unmapped;
        (*log.cast::<FreeLog>()).report(freed.address.addr(), freed.size);
    }
}

fn argument(log: &Arc<FreeLog>) -> *mut c_void {
    Arc::as_ptr(log).cast_mut().cast()
}

fn stop(log: &Arc<FreeLog>) {
    // SAFETY: UCM returns once no call of the handler is running.
    unsafe { sys::ucm_unset_event_handler(UNMAPPED, Some(on_unmapped), argument(log)) }
}

impl FreeHook {
    /// Relies on UCM's patches of the C library, and checks that events come.
    pub(crate) fn patching(log: Arc<FreeLog>) -> Result<Self, Failure> {
        let hook = Self::listen(log, UNMAPPED)?;
        // SAFETY: it only maps and unmaps memory of its own.
        attempt(|| unsafe { sys::ucm_test_events(UNMAPPED) }).map(|()| hook)
    }

    /// Patches nothing, and relies on [`report_freed`].
    pub(crate) fn external(log: Arc<FreeLog>) -> Result<Self, Failure> {
        Self::listen(log, UNMAPPED | sys::UCM_EVENT_FLAG_NO_INSTALL as c_int)
    }

    fn listen(log: Arc<FreeLog>, events: c_int) -> Result<Self, Failure> {
        let mut listening = LISTENING.lock();
        // SAFETY: the handler neither allocates nor blocks, and is removed before its log goes.
        attempt(|| unsafe {
            sys::ucm_set_event_handler(events, 1000, Some(on_unmapped), argument(&log))
        })?;
        listening.push(log.clone());
        Ok(Self(log))
    }
}

impl Drop for FreeHook {
    fn drop(&mut self) {
        LISTENING.lock().extract_if(.., |log| Arc::ptr_eq(log, &self.0)).for_each(|log| stop(&log));
    }
}

/// UCM outlives this code when a host unloads it with an engine still open.
pub(super) fn remove_all() {
    if let Some(mut listening) = LISTENING.try_lock() {
        listening.drain(..).for_each(|log| stop(&log));
    }
}
