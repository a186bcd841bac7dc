//! Bootstrap under a launcher that speaks PMI-1.
//!
//! A launcher gives a process one socket and takes `finalize` as its last word, while a process
//! may run many jobs. So the connection belongs to the process, and ends when it exits.

mod exchange;
mod inherit;
mod wire;

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::{Bootstrap, Error, Result};
use exchange::Exchange;

static PROCESS: OnceLock<Result<Process>> = OnceLock::new();

/// A job under `ferry run`, MPICH's `mpiexec`, or another launcher that sets `PMI_FD`.
///
/// A process may have several, in turn or side by side, if every rank calls their allgathers in
/// the same order. When it exits, the launcher hears of an orderly end only if each of them was
/// [finalized](Bootstrap::finalize).
#[derive(Debug)]
pub struct Pmi1 {
    process: &'static Process,
    /// The round of this job's first allgather, which is the same on every rank.
    name: Option<u64>,
    finalized: bool,
}

impl Pmi1 {
    /// Joins the job that `PMI_FD`, `PMI_RANK` and `PMI_SIZE` describe.
    pub fn connect() -> Result<Pmi1> {
        let process = PROCESS.get_or_init(Process::open).as_ref().map_err(Error::clone)?;
        process.lock()?.open_jobs += 1;
        Ok(Pmi1 { process, name: None, finalized: false })
    }
}

impl Bootstrap for Pmi1 {
    fn rank(&self) -> u32 {
        self.process.rank
    }

    fn size(&self) -> u32 {
        self.process.size
    }

    fn allgather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        let exchange = &mut self.process.lock()?.exchange;
        let name = *self.name.get_or_insert(exchange.round());
        exchange.allgather(name, mine)
    }

    fn finalize(&mut self) -> Result<()> {
        if self.finalized {
            return Ok(());
        }
        let mut state = self.process.lock()?;
        self.finalized = true;
        state.open_jobs -= 1;
        state.leave_if_done()
    }
}

#[derive(Debug)]
struct Process {
    pid: u32,
    rank: u32,
    size: u32,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    exchange: Exchange,
    open_jobs: usize,
    /// Our exit handler has run. The program's own may come later, and finalize the last job.
    exiting: bool,
}

impl Process {
    fn open() -> Result<Process> {
        let (socket, rank, size) = inherit::from_environment()?;
        let exchange = Exchange::open(socket, rank, size)?;
        // SAFETY: `at_exit` takes no arguments and cannot unwind, and the C library runs it
        // before it unloads the object that holds it.
        if unsafe { libc::atexit(at_exit) } != 0 {
            return Err(Error::Pmi("no memory for an exit handler".into()));
        }
        let state = Mutex::new(State { exchange, open_jobs: 0, exiting: false });
        Ok(Process { pid: std::process::id(), rank, size, state })
    }

    fn lock(&self) -> Result<MutexGuard<'_, State>> {
        // Checked first: a child may have been forked while the lock was held.
        if self.pid != std::process::id() {
            return Err(Error::Forked);
        }
        Ok(self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl State {
    fn leave_if_done(&mut self) -> Result<()> {
        if self.exiting && self.open_jobs == 0 {
            self.exchange.finalize()?;
        }
        Ok(())
    }
}

extern "C" fn at_exit() {
    // A held lock means that another thread is in an allgather: that is no orderly end.
    if let Some(Ok(process)) = PROCESS.get()
        && process.pid == std::process::id()
        && let Ok(mut state) = process.state.try_lock()
    {
        state.exiting = true;
        // There is nobody left to tell of a failure.
        let _ = state.leave_if_done();
    }
}
