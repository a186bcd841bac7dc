//! Hears from UCM of memory that is about to be freed, and of what GPUs allocate.

use super::status::{Failure, attempt};
use crate::base::MemoryKind;
use ferry_rcache::FreeLog;
use ferry_uct_sys as sys;
use parking_lot::Mutex;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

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

const DEVICE_EVENTS: c_int =
    (sys::UCM_EVENT_MEM_TYPE_ALLOC | sys::UCM_EVENT_MEM_TYPE_FREE) as c_int;

const MAPPED: c_int = sys::UCM_EVENT_MMAP as c_int;

pub(crate) struct DeviceListener {
    /// It gets the addresses, and whether they were allocated.
    pub(crate) on_change: fn(Range<usize>, bool),
    /// It gets addresses that were mapped without access, as a driver reserves its own. It may run
    /// inside `malloc`.
    pub(crate) on_reserved: fn(Range<usize>),
}

static DEVICE_LISTENER: OnceLock<DeviceListener> = OnceLock::new();

unsafe extern "C" fn on_device_event(
    kind: sys::ucm_event_type_t,
    event: *mut sys::ucm_event_t,
    _: *mut c_void,
) {
    let Some(listener) = DEVICE_LISTENER.get() else { return };
    let range =
        |start: *mut c_void, len: usize| start.addr()..start.addr().saturating_add(len.max(1));
    // SAFETY: the kind says which form the event has.
    unsafe {
        if kind != sys::UCM_EVENT_MMAP {
            let memory = (*event).mem_type;
            return (listener.on_change)(
                range(memory.address, memory.size),
                kind == sys::UCM_EVENT_MEM_TYPE_ALLOC,
            );
        }
        let map = (*event).mmap;
        if map.prot == libc::PROT_NONE
            && map.flags & libc::MAP_STACK == 0
            && map.result != libc::MAP_FAILED
        {
            (listener.on_reserved)(range(map.result, map.size));
        }
    }
}

/// Tells `listener` of what may be device memory now, and of each change from now on.
pub(crate) fn watch_devices(kind: MemoryKind, listener: DeviceListener) -> Result<(), Failure> {
    DEVICE_LISTENER.get_or_init(|| listener);
    // UCX has patched `mmap` as it was loaded. Asking for that again might replace `malloc`.
    let reservations = MAPPED | sys::UCM_EVENT_FLAG_NO_INSTALL as c_int;
    for events in [reservations, DEVICE_EVENTS | sys::UCM_EVENT_FLAG_EXISTING_ALLOC as c_int] {
        // SAFETY: the handler is removed before this code is unloaded.
        attempt(|| unsafe {
            sys::ucm_set_event_handler(events, 1000, Some(on_device_event), std::ptr::null_mut())
        })?;
    }
    // UCM takes the handler even if it could not load the module that would call it.
    let module = format!("libucm_{kind}.so.0");
    // SAFETY: it loads nothing.
    let loaded = unsafe {
        libloading::os::unix::Library::open(Some(&module), libc::RTLD_LAZY | libc::RTLD_NOLOAD)
    };
    loaded.map(drop).map_err(|_| {
        Failure(format!("UCX cannot load {module}, which needs the GPU's runtime library"))
    })
}

/// UCM outlives this code when a host unloads it with an engine still open.
pub(super) fn remove_all() {
    if DEVICE_LISTENER.get().is_some() {
        // SAFETY: UCM returns once no call of the handler is running.
        unsafe {
            sys::ucm_unset_event_handler(
                DEVICE_EVENTS | MAPPED,
                Some(on_device_event),
                std::ptr::null_mut(),
            )
        }
    }
    if let Some(mut listening) = LISTENING.try_lock() {
        listening.drain(..).for_each(|log| stop(&log));
    }
}
