//! Starting and ending.

use super::{Context, Lock, Plain, Symmetric, Team};
use crate::Result;
use crate::runtime::{Program, Runtime, settings};
use ferry_btl::{Engine, Job};

/// This process as a PE. Any thread may use it; collectives on one team are called one at a time,
/// and in the same order on every PE. Allocating is a collective of the world.
///
/// End it with [`finalize`](Self::finalize). Merely dropping it waits for nobody.
pub struct Shmem {
    pub(super) runtime: Runtime,
}

impl Shmem {
    /// Joins the job as [`Job::init`] does, with a heap of `SHMEM_SYMMETRIC_SIZE`, or else 1 GiB.
    pub fn init(config: &str) -> Result<Self> {
        let heap_size = settings::heap_size()?;
        Self::with_job(Job::init(config)?, heap_size)
    }

    /// Collective over `job`. The heap's pages cost nothing until they are touched.
    pub fn with_job(job: Job, heap_size: usize) -> Result<Self> {
        Ok(Self { runtime: Runtime::start(job, heap_size, Program::default(), true)? })
    }

    /// This PE's number in the world.
    pub fn pe(&self) -> usize {
        self.runtime.world.pe()
    }

    /// The number of PEs.
    pub fn size(&self) -> usize {
        self.runtime.world.size()
    }

    /// The engine underneath, in which a PE's number in the world is its rank.
    pub fn engine(&self) -> &Engine {
        &self.runtime.base.engine
    }

    /// The team of all PEs.
    pub fn world(&self) -> Team<'_> {
        Team::new(self, self.runtime.world.clone())
    }

    /// The team of the PEs that reach each other's heaps by loads and stores.
    pub fn shared(&self) -> Team<'_> {
        Team::new(self, self.runtime.shared.clone())
    }

    /// A context of the world.
    pub fn context(&self) -> Result<Context<'_>> {
        self.world().context()
    }

    /// Collective: `len` zeroed elements on every PE. It fails on all or on none.
    pub fn allocate<T: Plain>(&self, len: usize) -> Result<Symmetric<'_, T>> {
        Symmetric::new(&self.runtime, len)
    }

    /// Collective: a lock that nobody holds.
    pub fn new_lock(&self) -> Result<Lock<'_>> {
        self.allocate(1).map(Lock::new)
    }

    /// Collective. It serves peers until all have arrived.
    pub fn finalize(self) -> Result<()> {
        self.runtime.finish()
    }

    /// Ends every PE at once, and has the launcher exit with `status`. Not collective.
    pub fn global_exit(&self, status: i32) -> ! {
        self.runtime.abort(status);
        std::process::exit(status)
    }
}

impl std::fmt::Debug for Shmem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Shmem(PE {} of {})", self.pe(), self.size())
    }
}
