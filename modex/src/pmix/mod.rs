//! Bootstrap under a launcher that speaks PMIx.

mod abi;
mod library;
mod socket;

use std::ffi::CString;

use crate::bootstrap::check_rank;
use crate::detect::variable;
use crate::launcher::{Launcher, Slot};
use crate::{Error, Result, message};
use abi::Proc;
use library::{Library, Stored};

/// A value larger than a segment of PMIx's shared store, 4 MiB by default, crashes the launcher.
const MAX_VALUE: usize = 1 << 20;

pub struct Pmix {
    library: Library,
    me: Proc,
    size: u32,
}

impl Launcher for Pmix {
    fn slot() -> &'static Slot<Self> {
        static SLOT: Slot<Pmix> = Slot::new();
        &SLOT
    }

    fn connect() -> Result<(Self, u32, u32)> {
        // Without a launcher, the library may make up a job of one.
        if variable("PMIX_NAMESPACE").is_none() {
            return Err(Error::Launcher {
                cause: "PMIx was chosen, and PMIX_NAMESPACE is not set".into(),
                cure: "start the job with Open MPI's `mpirun` or `srun --mpi=pmix`",
            });
        }
        let library = Library::load()?;
        let me = library.init()?;
        socket::close_on_exec();
        let job = Proc { rank: abi::RANK_WILDCARD, ..me };
        let Stored::Number(size) = library.get(&job, abi::JOB_SIZE)? else {
            return Err(Error::Pmix("the job's size is not a number".into()));
        };
        check_rank(me.rank, size)?;
        Ok((Pmix { library, me, size }, me.rank, size))
    }

    fn allgather(&self, round: u64, job: u64, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        for (piece, bytes) in (0..).zip(message::encode(job, mine).chunks(MAX_VALUE)) {
            self.library.put(&key(round, self.me.rank, piece), bytes)?;
        }
        self.library.commit_and_fence()?;
        let fetch = |rank| {
            if rank == self.me.rank {
                return Ok(mine.to_vec());
            }
            let owner = Proc { rank, ..self.me };
            message::assemble(job, rank, |piece| {
                match self.library.get(&owner, &key(round, rank, piece))? {
                    Stored::Bytes(bytes) if !bytes.is_empty() => Ok(bytes),
                    _ => Err(Error::Pmix(format!("a value from rank {rank} holds no bytes"))),
                }
            })
        };
        (0..self.size).map(fetch).collect()
    }

    fn finalize(&self) -> Result<()> {
        self.library.finalize()
    }

    fn abort(&self, status: i32) -> bool {
        self.library.abort(status).is_ok()
    }
}

fn key(round: u64, rank: u32, piece: u32) -> CString {
    CString::new(message::key(round, rank, piece)).expect("a key holds no NUL")
}
