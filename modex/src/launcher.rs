//! Jobs over a process's one connection to its launcher.
//!
//! A launcher takes `finalize` as a process's last word, while a process may run many jobs. So
//! the connection belongs to the process, and ends when it exits.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::bootstrap::check_contribution;
use crate::{Bootstrap, Error, Result, exit};

pub type Slot<L> = OnceLock<Result<Process<L>>>;

/// A launcher's protocol. Only `abort` is ever called during another call.
pub trait Launcher: Sized + Send + Sync + 'static {
    /// Where the process keeps its connection.
    fn slot() -> &'static Slot<Self>;

    /// The connection, this process's rank, and the job's size.
    fn connect() -> Result<(Self, u32, u32)>;

    /// `round` is never repeated. A peer that gives another `job` is out of step.
    fn allgather(&self, round: u64, job: u64, mine: &[u8]) -> Result<Vec<Vec<u8>>>;

    fn finalize(&self) -> Result<()>;

    /// Asks for the end of the job, and says whether the request went out.
    fn abort(&self, status: i32) -> bool;
}

pub struct Job<L: Launcher> {
    process: &'static Process<L>,
    /// The round of this job's first allgather, which is the same on every rank.
    name: Option<u64>,
    finalized: bool,
}

impl<L: Launcher> Job<L> {
    pub fn join() -> Result<Self> {
        let process = L::slot().get_or_init(Process::open).as_ref().map_err(Error::clone)?;
        process.lock()?.open_jobs += 1;
        Ok(Job { process, name: None, finalized: false })
    }
}

impl<L: Launcher> Bootstrap for Job<L> {
    fn rank(&self) -> u32 {
        self.process.rank
    }

    fn size(&self) -> u32 {
        self.process.size
    }

    fn allgather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        check_contribution(mine.len())?;
        let mut state = self.process.lock()?;
        let round = state.rounds;
        state.rounds += 1;
        let name = *self.name.get_or_insert(round);
        self.process.launcher.allgather(round, name, mine)
    }

    fn finalize(&mut self) -> Result<()> {
        if self.finalized {
            return Ok(());
        }
        let mut state = self.process.lock()?;
        self.finalized = true;
        state.open_jobs -= 1;
        self.process.leave_if_done(&state)
    }

    fn abort(&self, status: i32) -> ! {
        exit::flush_output();
        if !self.process.is_forked() && self.process.launcher.abort(status) {
            std::thread::sleep(exit::LINGER);
        }
        exit::now(status)
    }
}

pub struct Process<L> {
    launcher: L,
    pid: u32,
    rank: u32,
    size: u32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The number of allgathers so far, of all jobs.
    rounds: u64,
    open_jobs: usize,
    /// Our exit handler has run. The program's own may come later, and finalize the last job.
    exiting: bool,
}

impl<L: Launcher> Process<L> {
    fn open() -> Result<Self> {
        let (launcher, rank, size) = L::connect()?;
        // SAFETY: `at_exit` takes no arguments and cannot unwind, and the C library runs it
        // before it unloads the object that holds it.
        if unsafe { libc::atexit(at_exit::<L>) } != 0 {
            return Err(Error::Launcher {
                cause: "there is no memory for an exit handler".into(),
                cure: "raise `ulimit -v`",
            });
        }
        Ok(Process { launcher, pid: std::process::id(), rank, size, state: Mutex::default() })
    }

    fn is_forked(&self) -> bool {
        self.pid != std::process::id()
    }

    fn lock(&self) -> Result<MutexGuard<'_, State>> {
        // Checked first: a child may have been forked while the lock was held.
        if self.is_forked() {
            return Err(Error::Forked);
        }
        Ok(self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn leave_if_done(&self, state: &State) -> Result<()> {
        if state.exiting && state.open_jobs == 0 {
            self.launcher.finalize()?;
        }
        Ok(())
    }
}

extern "C" fn at_exit<L: Launcher>() {
    // A held lock means that another thread is in an allgather: that is no orderly end.
    if let Some(Ok(process)) = L::slot().get()
        && !process.is_forked()
        && let Ok(mut state) = process.state.try_lock()
    {
        state.exiting = true;
        // There is nobody left to tell of a failure.
        let _ = process.leave_if_done(&state);
    }
}
