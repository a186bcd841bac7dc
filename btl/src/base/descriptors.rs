//! A few descriptors that are kept back, so that a program which has used up its own can still
//! reach its peers. UCT opens a file or two for a moment whenever it connects.

use super::os::{self, Event};
use super::{Error, Result};
use parking_lot::{Mutex, MutexGuard};

const RESERVED: usize = 8;
/// A network's interface opens only while this many are left for the connections of those that are open.
pub(crate) const SPARE_FOR_CONNECTIONS: usize = 32;

pub(crate) struct DescriptorReserve(Mutex<Reserve>);

struct Reserve {
    kept: Vec<Event>,
    /// The calls of `lend` that are under way. Only the last to end takes descriptors back.
    borrowers: usize,
}

impl DescriptorReserve {
    pub(crate) fn new() -> Result<Self> {
        let reserved = (0..RESERVED).map(|_| Event::new()).collect::<Result<Vec<_>, _>>();
        let reserved = reserved.map_err(|cause| Error::system("reserve descriptors", cause))?;
        Ok(Self(Reserve { kept: reserved, borrowers: 0 }.into()))
    }

    /// Runs `work`, with the reserve given up meanwhile if the process has too few others.
    pub(crate) fn lend<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut reserve = self.0.lock();
        reserve.borrowers += 1;
        if os::check_spare_descriptors(4).is_err() {
            reserve.kept.clear();
        }
        let outcome = MutexGuard::unlocked(&mut reserve, work);
        reserve.borrowers -= 1;
        if reserve.borrowers == 0 {
            // What was opened for good is made up for once there are descriptors again.
            let missing = RESERVED - reserve.kept.len();
            reserve.kept.extend(std::iter::from_fn(|| Event::new().ok()).take(missing));
        }
        outcome
    }
}
