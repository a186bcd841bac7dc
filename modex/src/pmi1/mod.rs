//! Bootstrap under a launcher that speaks PMI-1, over the socket in `PMI_FD`.

pub(crate) mod exchange;
pub(crate) mod inherit;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::poll::PollTimeout;

use crate::Result;
use crate::launcher::{Launcher, Slot};
use exchange::Exchange;
use wire::Wire;

/// A stuck launcher must not keep the process from exiting.
const LAST_WORD_TIMEOUT_MS: u16 = 5000;

pub struct Pmi1 {
    exchange: Mutex<Exchange>,
    /// The same socket, for an abort while the exchange is broken or waits in a barrier.
    urgent: Wire,
}

impl Pmi1 {
    fn exchange(&self) -> MutexGuard<'_, Exchange> {
        self.exchange.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Launcher for Pmi1 {
    fn slot() -> &'static Slot<Self> {
        static SLOT: Slot<Pmi1> = Slot::new();
        &SLOT
    }

    fn connect() -> Result<(Self, u32, u32)> {
        let (socket, rank, size) = inherit::from_environment()?;
        let urgent = Wire::new(socket.try_clone().map_err(inherit::cannot_copy)?);
        let exchange = Mutex::new(Exchange::open(socket, rank, size)?);
        Ok((Pmi1 { exchange, urgent }, rank, size))
    }

    fn allgather(&self, round: u64, job: u64, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.exchange().allgather(round, job, mine)
    }

    fn finalize(&self) -> Result<()> {
        self.exchange().finalize(PollTimeout::from(LAST_WORD_TIMEOUT_MS))
    }

    fn abort(&self, status: i32) -> bool {
        let request = format!("cmd=abort exitcode={status}");
        self.urgent.send_line(&request, LAST_WORD_TIMEOUT_MS.into()).is_ok()
    }
}
