//! The windows that have not been freed, so that the end of a job can ask about their epochs.

use super::ferry_window_t;
use ferry_btl::Engine;
use parking_lot::Mutex;
use std::collections::BTreeSet;

static ADDRESSES: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

pub(super) fn list(window: *mut ferry_window_t) -> *mut ferry_window_t {
    ADDRESSES.lock().insert(window.expose_provenance());
    window
}

impl Drop for ferry_window_t {
    fn drop(&mut self) {
        if self.0.engine().check_process().is_ok() {
            ADDRESSES.lock().remove(&std::ptr::from_mut(self).addr());
        }
    }
}

/// A peer that waits for a lock would never come to the job's end.
pub(crate) fn check_no_epoch_is_open(engine: &Engine) -> ferry_rma::Result<()> {
    engine.check_process()?;
    for &address in ADDRESSES.lock().iter() {
        // SAFETY: a window is dropped where it lies, and takes itself off the locked list first.
        let window = unsafe { &(*std::ptr::with_exposed_provenance::<ferry_window_t>(address)).0 };
        if window.engine() == engine {
            window.check_nothing_is_open("finalize")?;
        }
    }
    Ok(())
}
