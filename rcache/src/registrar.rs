//! What the cache needs from a device.

use std::ops::Range;

bitflags::bitflags! {
    /// What a registration allows. A lookup may get more than it asked for.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Access: u32 {
        /// The device reads the memory for this process: the source of a put or a send.
        const LOCAL_READ = 1;
        /// The device writes the memory for this process: the destination of a get.
        const LOCAL_WRITE = 1 << 1;
        /// Peers get from the memory.
        const REMOTE_READ = 1 << 2;
        /// Peers put into the memory.
        const REMOTE_WRITE = 1 << 3;
        /// Peers apply atomics to the memory.
        const REMOTE_ATOMIC = 1 << 4;
    }
}

/// Registers memory with one memory domain.
///
/// Both methods are called from any thread, at times under the cache's mutex. They may allocate,
/// free and call [`FreeLog::report`](crate::FreeLog::report), but nothing else of the same cache.
/// The registrar is dropped after the last deregistration.
pub trait Registrar: Send + Sync + 'static {
    /// What a registration yields, such as a memory handle and a packed remote key.
    type Key: Send + Sync + 'static;
    /// Why one failed.
    type Error;

    /// Registers whole pages, at least one. They may overlap other registrations.
    fn register(
        &self,
        pages: Range<usize>,
        access: Access,
    ) -> Result<Self::Key, Failure<Self::Error>>;

    /// Undoes a registration, once for each key. The pages may be unmapped by now.
    fn deregister(&self, key: &Self::Key);
}

/// A [`Registrar`]'s error, and whether making room may cure it.
#[derive(Debug)]
#[non_exhaustive]
pub enum Failure<E> {
    /// Too much is registered (`ENOMEM`, or `EPERM` at a limit of 0): the cache evicts and retries.
    Refused(E),
    /// Anything else, such as pages that are not mapped.
    Other(E),
}
