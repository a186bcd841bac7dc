//! What both APIs are made of. It works on addresses, and checks each against symmetric memory.

mod atomic;
mod barrier;
mod channel;
mod collective;
mod heap;
mod keys;
mod lock;
mod memory;
mod program;
pub(crate) mod settings;
mod team;
mod transfer;
mod wait;

pub(crate) use atomic::{Bits, Update};
pub(crate) use channel::{Channel, Due, Users};
pub(crate) use heap::Fill;
pub(crate) use program::Program;
pub(crate) use team::Team;
pub(crate) use transfer::Strides;
pub(crate) use wait::load;

use crate::{Error, Result};
use ferry_btl::allocator::Allocator;
use ferry_btl::{Engine, Job, SharedContext};
use memory::Memory;
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};

/// One PE.
pub(crate) struct Runtime {
    /// OpenSHMEM's default context. Locks and collectives use it too.
    pub(crate) default: Channel,
    pub(crate) world: Arc<Team>,
    /// The PEs that map each other's heaps.
    pub(crate) shared: Arc<Team>,
    pub(crate) base: Arc<Base>,
    allocator: Mutex<Allocator>,
    /// `None` once it has ended.
    job: Mutex<Option<Job>>,
}

/// What every team and context needs.
pub(crate) struct Base {
    pub(crate) engine: Engine,
    pub(crate) memory: Memory,
    /// Whether several threads may be in the library at once.
    pub(crate) is_threaded: bool,
    /// The engine's context behind the default one.
    context: SharedContext,
    slots: barrier::Slots,
    /// The first loss of a PE that a wait saw. The engine reports each only once.
    loss: OnceLock<ferry_btl::Error>,
}

impl Runtime {
    /// Collective. Without `program`, only the heap is symmetric.
    pub(crate) fn start(
        job: Job,
        heap_size: usize,
        program: Program,
        is_threaded: bool,
    ) -> Result<Self> {
        let engine = job.engine().clone();
        let context = channel::new_shared_context(&engine)?;
        let memory = Memory::exchange(job.world(), &mut *context.lock()?, heap_size, program)?;
        let default = engine.shared_context(context.id())?;
        let (slots, loss) = Default::default();
        let base = Arc::new(Base { engine, memory, is_threaded, context, slots, loss });
        let world = Team::world(&base, job.world())?;
        Ok(Self {
            default: Channel::on(&world, default),
            shared: world.those_sharing_memory()?,
            world,
            allocator: Mutex::new(Allocator::new(base.memory.heap_len())),
            base,
            job: Mutex::new(Some(job)),
        })
    }

    /// Completes the default context's operations, and waits for the team.
    #[inline]
    pub(crate) fn barrier(&self, team: &Team) -> Result<()> {
        self.default.quiet()?;
        team.sync()
    }

    /// Collective. Peers are served until all have arrived.
    pub(crate) fn finish(&self) -> Result<()> {
        self.barrier(&self.world)?;
        let job = self.job.lock().take().ok_or(Error::Engine(ferry_btl::Error::Closed))?;
        let context = job.context()?;
        Ok(job.finalize(context)?)
    }

    /// Ends every PE. It returns only if the job is over already.
    pub(crate) fn abort(&self, status: i32) {
        if let Some(job) = &*self.job.lock() {
            job.abort(status);
        }
    }
}
