//! A few descriptors that are kept back, so that a program which has used up its own can still
//! reach its peers. UCT opens a file or two for a moment whenever it connects.

use crate::os::{self, Event};
use crate::{Error, Result};
use parking_lot::Mutex;

const RESERVED: usize = 8;

pub(crate) struct DescriptorReserve(Mutex<Vec<Event>>);

impl DescriptorReserve {
    pub(super) fn new() -> Result<Self> {
        let reserved = (0..RESERVED).map(|_| Event::new()).collect::<Result<Vec<_>, _>>();
        let reserved = reserved.map_err(|cause| Error::system("reserve descriptors", cause))?;
        Ok(Self(reserved.into()))
    }

    /// Runs `work`, with the reserve given up meanwhile if the process has too few others.
    pub(crate) fn lend<T>(&self, work: impl FnOnce() -> T) -> T {
        let is_needed = os::check_spare_descriptors(4).is_err();
        if is_needed {
            self.0.lock().clear();
        }
        let outcome = work();
        let mut reserved = self.0.lock();
        let missing = RESERVED.saturating_sub(reserved.len());
        // What `work` has kept is made up for once there are descriptors again.
        reserved.extend(std::iter::from_fn(|| Event::new().ok()).take(missing));
        outcome
    }
}
