//! The kernel's copies to and from a process on this host. They have a worker of their own, which
//! receives nothing, so that a caller who holds a lock never runs code that wants it.

use super::{Address, Lane, Status};
use crate::base::bytes::Span;
use crate::base::{Direction, Error, Result};
use crate::uct::{EndpointId, InterfaceId, Worker};

pub(crate) struct KernelCopy {
    worker: Worker,
    interface: InterfaceId,
}

/// A process that a [`KernelCopy`] reaches.
#[derive(Clone, Copy)]
pub(crate) struct Neighbour(EndpointId);

impl KernelCopy {
    /// The lane has the role of copying.
    pub(crate) fn open(lane: &Lane) -> Result<Self> {
        let failed = |cause| Error::system(format!("open {}", lane.label()), cause);
        let mut worker = Worker::new().map_err(failed)?;
        let interface = worker.open(lane.uct_device().ok_or(Error::Closed)?).map_err(failed)?;
        Ok(Self { worker, interface })
    }

    pub(crate) fn address(&self) -> Address {
        self.worker.address(self.interface).clone()
    }

    /// Only a copy shows whether the kernel permits any.
    pub(crate) fn connect(&mut self, address: &Address) -> Option<Neighbour> {
        let reaches = self.worker.reaches(self.interface, address);
        reaches.then(|| self.worker.connect(self.interface, address))?.ok().map(Neighbour)
    }

    pub(crate) fn disconnect(&mut self, neighbour: Neighbour) {
        self.worker.disconnect(neighbour.0);
    }

    /// It is done on return.
    ///
    /// # Safety
    /// `local` is valid for the direction, and the neighbour has lent its bytes at `remote`.
    pub(crate) unsafe fn copy(
        &mut self,
        with: Neighbour,
        direction: Direction,
        local: Span,
        remote: u64,
    ) -> Result<(), Status> {
        // SAFETY: the caller's promise, and the transport copies by itself.
        unsafe { self.worker.copy(with.0, direction, local.ptr.cast_mut(), remote, local.len) }
    }
}
