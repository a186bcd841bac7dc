//! Where `ferry bench` and `ferry stress` keep their data: on the host, or on a GPU.

use std::borrow::Cow;

use clap::ValueEnum;
use ferry::{Job, device};

use crate::Result;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Kind {
    Host,
    Cuda,
    Rocm,
}

#[derive(clap::Args)]
pub struct MemoryArg {
    /// Where the data lies; the ranks of a host take its GPUs in turn
    #[arg(long, value_name = "KIND", default_value = "host")]
    memory: Kind,
}

impl MemoryArg {
    pub fn name(&self) -> String {
        self.memory.to_possible_value().map(|it| it.get_name().into()).unwrap_or_default()
    }

    /// This rank's GPU, or `None` for host memory.
    pub fn gpu(&self, job: &Job) -> Result<Option<usize>> {
        if self.memory == Kind::Host {
            return Ok(None);
        }
        let place = job.world().on_this_host().iter().position(|&rank| rank == job.rank());
        let number = place.unwrap_or(0) % device::gpus().len().max(1);
        match device::gpu(number)? {
            gpu if gpu.kind().to_string() == self.name() => Ok(Some(number)),
            gpu => Err(format!("{gpu} has {} memory, not {}", gpu.kind(), self.name()).into()),
        }
    }
}

pub enum Buffer {
    Host(Vec<u8>),
    Device(device::Memory),
}

impl Buffer {
    pub fn new(gpu: Option<usize>, bytes: Vec<u8>) -> ferry::Result<Self> {
        let Some(gpu) = gpu else { return Ok(Self::Host(bytes)) };
        let memory = device::Memory::new(gpu, bytes.len())?;
        memory.write(0, &bytes).map(|()| Self::Device(memory))
    }

    /// Its first byte and its length.
    #[inline]
    pub fn parts(&mut self) -> (*mut u8, usize) {
        match self {
            Self::Host(bytes) => (bytes.as_mut_ptr(), bytes.len()),
            Self::Device(memory) => (memory.as_ptr(), memory.len()),
        }
    }

    #[inline]
    pub fn on_host(&mut self) -> Option<&mut [u8]> {
        if let Self::Host(bytes) = self { Some(bytes) } else { None }
    }

    pub fn read(&self) -> ferry::Result<Cow<'_, [u8]>> {
        match self {
            Self::Host(bytes) => Ok(bytes.into()),
            Self::Device(memory) => {
                let mut bytes = vec![0; memory.len()];
                memory.read(0, &mut bytes).map(|()| bytes.into())
            }
        }
    }

    /// Overwrites its first bytes, as far as it has any.
    pub fn write(&mut self, start: &[u8]) -> ferry::Result<()> {
        let (to, len) = self.parts();
        // SAFETY: both sides have that many bytes.
        unsafe { device::copy(start.as_ptr(), to, len.min(start.len())) }
    }
}
