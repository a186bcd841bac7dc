//! The contract that a kind of device memory fulfils, and the one driver of the process.

use super::{copies, detect, staging, uct};
use crate::base::{Direction, MemoryKind, fork};
use crate::config::{Config, Verdict};
use crate::uct::{Domain, DomainName, Pinned};
use parking_lot::Mutex;
use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// The cause of a failure, in words.
pub(super) type Outcome<T> = Result<T, String>;

/// Undoes something when it is dropped.
pub(super) type Owner = Box<dyn Any + Send + Sync>;

/// Any thread may call any method. Each takes the number of a GPU, uses that GPU's context, and
/// leaves the thread's own as it was.
pub(super) trait Driver: Sync {
    /// The name and the PCI address of each GPU. Either is empty if it is not known.
    fn list(&self) -> Vec<(String, String)>;

    fn current_gpu(&self) -> Option<usize>;

    /// Has every allocation and free [reported](detect::handle_change) from now on, and all memory
    /// that may be a device's already. False if it cannot.
    fn watch(&self) -> bool;

    /// `None` for host memory.
    fn query(&self, address: usize) -> Option<Found>;

    fn allocate(&'static self, gpu: usize, len: usize) -> Outcome<(usize, Owner)>;

    /// Lets copies to and from this host memory run without the CPU.
    fn pin_host(&'static self, gpu: usize, range: Range<usize>) -> Outcome<Owner>;

    /// Registers part of one allocation with a NIC.
    fn register(&self, gpu: usize, nic: &Arc<Domain>, range: Range<usize>) -> Outcome<Pinned>;

    /// The transport that opens the allocations of other processes, or why there is none.
    fn ipc(&self) -> Outcome<&str>;

    /// The key with which another process opens a whole allocation, for as long as the owner lives.
    fn export(&self, gpu: usize, range: Range<usize>) -> Outcome<(Vec<u8>, Owner)>;

    /// Copies and waits. False if it cannot copy this shape as a whole, and has done nothing.
    ///
    /// # Safety
    /// Each side is valid, and lies in host memory or in one allocation.
    unsafe fn copy(&self, gpu: usize, lines: Lines) -> Outcome<bool>;

    fn stream(&'static self, gpu: usize) -> Outcome<Box<dyn Stream>>;

    /// Fails if the GPU has failed for good, so that no copy of it goes on or will end.
    fn check(&self, gpu: usize) -> Outcome<()>;
}

/// Copies that run while the CPU does other things. They may end in any order.
pub(super) trait Stream: Send {
    /// Starts a copy between the stream's GPU and itself or the host.
    ///
    /// # Safety
    /// As for [`Driver::copy`], until the copy has ended.
    unsafe fn start(&mut self, direction: Direction, ends: Ends, token: usize) -> Outcome<()>;

    /// As [`Self::start`], between the stream's GPU and an allocation that `process` has exported.
    unsafe fn start_with_peer(
        &mut self,
        process: u32,
        key: &[u8],
        direction: Direction,
        ends: Ends,
        token: usize,
    ) -> Outcome<()>;

    /// Unmaps the allocations of that process. No stream has a copy with it under way.
    fn close_peer(&mut self, process: u32);

    /// Gives `end` the token of each copy that has ended.
    fn poll(&mut self, end: &mut dyn FnMut(usize, Outcome<()>));
}

/// The two sides of a put or a get. The remote one is a device's.
#[derive(Clone, Copy)]
pub(super) struct Ends {
    pub(super) local: usize,
    pub(super) remote: usize,
    pub(super) len: usize,
}

/// `count` lines of `len` bytes. Each side is its first address, and the distance to its next line.
#[derive(Clone, Copy)]
pub(super) struct Lines {
    pub(super) from: (usize, usize),
    pub(super) to: (usize, usize),
    pub(super) len: usize,
    pub(super) count: usize,
}

/// One allocation, as its driver describes it.
pub(super) struct Found {
    pub(super) range: Range<usize>,
    pub(super) gpu: usize,
    /// It stays in place, so that NICs and other processes may be given it.
    pub(super) is_pinned: bool,
    /// The CPU can load and store it too.
    pub(super) is_managed: bool,
}

/// A GPU of this process.
pub struct Gpu {
    pub(crate) number: usize,
    pub(crate) kind: MemoryKind,
    name: String,
    pci_address: String,
    pub(super) driver: &'static dyn Driver,
    pub(super) copies: copies::Queue,
}

impl Gpu {
    /// The kind of its memory.
    pub fn kind(&self) -> MemoryKind {
        self.kind
    }

    /// Its place in a set of GPUs.
    pub(crate) fn bit(&self) -> u64 {
        1 << (self.number % u64::BITS as usize)
    }

    /// Its model, or nothing if that is not known.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its place on the bus, such as `0000:3b:00.0`, or nothing if that is not known.
    pub fn pci_address(&self) -> &str {
        &self.pci_address
    }
}

impl std::fmt::Display for Gpu {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "GPU {}", self.number)
    }
}

impl std::fmt::Debug for Gpu {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Gpu({}, {:?})", self.number, self.name)
    }
}

static GPUS: OnceLock<Vec<Gpu>> = OnceLock::new();

/// Why there are none.
static ABSENCE: Mutex<String> = Mutex::new(String::new());

#[inline]
pub(super) fn gpus() -> &'static [Gpu] {
    GPUS.get().map_or(&[], Vec::as_slice)
}

pub(crate) fn absence() -> String {
    let cause = ABSENCE.lock().clone();
    if cause.is_empty() { "no engine has looked for one yet; open one first".into() } else { cause }
}

/// A config need not list these, since a device's pointer would be a crash without them.
pub(super) fn allow(config: &Config, transport: &str, component: &str) -> Outcome<()> {
    let verdicts = [
        ("transports", config.transports.judge(&[transport])),
        ("memory_domains", config.memory_domains.judge(&[component])),
    ];
    let excluding = verdicts.iter().find(|it| it.1 == Verdict::Excluded);
    excluding.map_or(Ok(()), |(key, _)| Err(format!("`{key}` excludes {transport}")))
}

/// Whether an engine with this config copies between the GPUs of two processes, or why not.
pub(crate) fn has_ipc(config: &Config) -> Outcome<()> {
    let transport = gpus().first().ok_or_else(absence)?.driver.ipc()?;
    allow(config, transport, transport)
}

/// Opens the driver among UCT's `domains`, unless the process has one.
pub(crate) fn open(config: &Config, domains: &[DomainName]) {
    let mut absence = ABSENCE.lock();
    if gpus().is_empty() {
        let found = find_driver(config, domains).map_err(|cause| *absence = cause);
        let Ok((kind, driver)) = found else { return };
        let gpu = |(number, (name, pci_address))| Gpu {
            number,
            kind,
            name,
            pci_address,
            driver,
            copies: Default::default(),
        };
        GPUS.get_or_init(|| driver.list().into_iter().enumerate().map(gpu).collect());
    }
    if let Some(gpu) = gpus().first().filter(|_| config.detect_memory) {
        detect::enable(|| config.memory_hooks != "none" && gpu.driver.watch());
    }
}

fn find_driver(
    config: &Config,
    domains: &[DomainName],
) -> Outcome<(MemoryKind, &'static dyn Driver)> {
    #[cfg(feature = "test-device")]
    if super::test::is_wanted() {
        allow(config, "cuda_copy", "cuda_cpy")?;
        return Ok((MemoryKind::Cuda, &super::test::Device));
    }
    uct::Uct::open(config, domains).map(|it| (it.kind, &*Box::leak(Box::new(it)) as &dyn Driver))
}

static ENGINES: Mutex<usize> = Mutex::new(0);

/// Each engine has one. With the last go the streams and the spare buffers.
pub(crate) struct Guard(());

impl Guard {
    pub(crate) fn new() -> Self {
        *ENGINES.lock() += 1;
        Self(())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if fork::is_child() {
            return;
        }
        let mut engines = ENGINES.lock();
        *engines -= 1;
        if *engines == 0 {
            copies::close_streams();
            staging::free_spare();
        }
    }
}
