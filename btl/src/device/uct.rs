//! The driver for real GPUs: UCT's `cuda_copy` and `cuda_ipc`, or their twins for ROCm.

use super::cuda::{Cuda, Entered};
use super::detect;
use super::driver::{Driver, Ends, Found, Lines, Outcome, Owner, Stream, allow};
use crate::base::report;
use crate::base::{Direction, MemoryKind};
use crate::config::Config;
use crate::uct::{
    self, Address, Device, Domain, DomainName, EndpointId, InterfaceId, OpenKey, Pinned, Token,
    Work, Worker,
};
use crate::wire;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub(super) struct Uct {
    pub(super) kind: MemoryKind,
    copy: Device,
    ipc: Outcome<Device>,
    /// That of this process, for peers to connect to.
    ipc_address: OnceLock<Outcome<Address>>,
    /// ROCm has no contexts, and its GPUs count as one.
    cuda: Option<Cuda>,
}

fn text(cause: impl ToString) -> String {
    cause.to_string()
}

impl Uct {
    pub(super) fn open(config: &Config, domains: &[DomainName]) -> Outcome<Self> {
        let find = |component: String| domains.iter().find(|it| it.component == component);
        let open = |name: &DomainName| {
            let devices = name.open().and_then(|domain| domain.devices());
            let device = devices.map(|all| all.into_iter().next());
            let device =
                device.map_err(|cause| format!("{} does not open: {cause}", name.component))?;
            device.ok_or_else(|| format!("{} has no device", name.component))
        };
        let kinds = [MemoryKind::Cuda, MemoryKind::Rocm];
        let (kind, copy) = kinds.into_iter().find_map(|kind| Some((kind, find(format!("{kind}_cpy"))?))).ok_or(
            "UCX offers neither cuda_copy nor rocm_copy; that takes a UCX that was built for the GPU, its driver, and a visible GPU",
        )?;
        allow(config, &format!("{kind}_copy"), &copy.component)?;
        let ipc = find(format!("{kind}_ipc")).ok_or_else(|| format!("UCX offers no {kind}_ipc"));
        let cuda = (kind == MemoryKind::Cuda).then(Cuda::open).transpose()?;
        Ok(Self {
            kind,
            copy: open(copy)?,
            ipc: ipc.and_then(open),
            ipc_address: OnceLock::new(),
            cuda,
        })
    }

    fn enter(&self, gpu: usize) -> Outcome<Option<Entered<'_>>> {
        self.cuda.as_ref().map(|cuda| cuda.enter(gpu)).transpose()
    }

    /// Has `value` dropped in the GPU's context.
    fn keep<T: Send + Sync + 'static>(&'static self, gpu: usize, value: T) -> Owner {
        struct Kept<T>(&'static Uct, usize, Option<T>);
        impl<T> Drop for Kept<T> {
            fn drop(&mut self) {
                if crate::base::fork::is_child() {
                    return std::mem::forget(self.2.take());
                }
                let _entered = self.0.enter(self.1);
                self.2 = None;
            }
        }
        Box::new(Kept(self, gpu, Some(value)))
    }
}

impl Driver for Uct {
    fn list(&self) -> Vec<(String, String)> {
        self.cuda.as_ref().map_or_else(|| vec![Default::default()], Cuda::list)
    }

    fn current_gpu(&self) -> Option<usize> {
        self.cuda.as_ref()?.current_gpu()
    }

    fn watch(&self) -> bool {
        let watched = uct::watch_devices(
            self.kind,
            uct::DeviceListener {
                on_change: detect::handle_change,
                on_reserved: detect::handle_reserved,
            },
        );
        watched
            .inspect_err(|cause| {
                report::warning(format_args!("each buffer's kind is asked for anew: {cause}"))
            })
            .is_ok()
    }

    fn query(&self, address: usize) -> Option<Found> {
        let Some(cuda) = &self.cuda else {
            let (range, is_pinned) = self.copy.domain.query(address)?;
            return Some(Found { range, gpu: 0, is_pinned, is_managed: false });
        };
        // Only this answer needs no context. Whatever else fails, the memory is not the host's.
        let (gpu, reserved, is_managed) = cuda.describe(address)?;
        let found = cuda.enter(gpu).ok().and_then(|_entered| self.copy.domain.query(address));
        let (range, is_pinned) = found.unwrap_or((address..address + 1, false));
        // UCT gives no range for memory that may move, and an old one none for a large allocation.
        let is_known = range.len() > 1 || !reserved.contains(&address);
        Some(Found { range: if is_known { range } else { reserved }, gpu, is_pinned, is_managed })
    }

    fn allocate(&'static self, gpu: usize, len: usize) -> Outcome<(usize, Owner)> {
        let _entered = self.enter(gpu)?;
        let memory = uct::DeviceMemory::new(&self.copy.domain, self.kind, len).map_err(text)?;
        Ok((memory.address(), self.keep(gpu, memory)))
    }

    fn pin_host(&'static self, gpu: usize, range: Range<usize>) -> Outcome<Owner> {
        let _entered = self.enter(gpu)?;
        Ok(self.keep(gpu, Pinned::new(&self.copy.domain, range, false).map_err(text)?))
    }

    fn register(&self, gpu: usize, nic: &Arc<Domain>, range: Range<usize>) -> Outcome<Pinned> {
        let _entered = self.enter(gpu)?;
        let by_dmabuf = Pinned::by_dmabuf(nic, &self.copy.domain, range.clone());
        let plainly =
            |cause| if nic.takes(self.kind) { Pinned::new(nic, range, true) } else { Err(cause) };
        by_dmabuf.or_else(plainly).map_err(text)
    }

    fn ipc(&self) -> Outcome<&str> {
        self.ipc.as_ref().map(|device| device.transport.as_str()).map_err(String::clone)
    }

    fn export(&self, gpu: usize, range: Range<usize>) -> Outcome<(Vec<u8>, Owner)> {
        let (ipc, _entered) = (self.ipc.as_ref()?, self.enter(gpu)?);
        let address = self.ipc_address.get_or_init(|| {
            let mut worker = Worker::new().map_err(text)?;
            worker.open(ipc).map(|id| worker.address(id).clone()).map_err(text)
        });
        let pinned = Pinned::new(&ipc.domain, range.clone(), false).map_err(text)?;
        let key = pinned.long_key(range).map_err(text)?;
        Ok((wire::encode(&(address.as_ref()?, key)), Box::new(pinned)))
    }

    unsafe fn copy(&self, gpu: usize, lines: Lines) -> Outcome<bool> {
        // SAFETY: the caller's promise.
        self.enter(gpu)?.map_or(Ok(false), |entered| unsafe { entered.copy(lines) })
    }

    fn stream(&'static self, gpu: usize) -> Outcome<Box<dyn Stream>> {
        let (_entered, mut worker) = (self.enter(gpu)?, Worker::new().map_err(text)?);
        let id = worker.open(&self.copy).map_err(text)?;
        worker.poll_interface(id);
        let own = worker.connect(id, &worker.address(id).clone()).map_err(text)?;
        Ok(Box::new(Copier { driver: self, gpu, worker, own, ipc: None, peers: HashMap::new() }))
    }

    fn check(&self, gpu: usize) -> Outcome<()> {
        self.enter(gpu)?.map_or(Ok(()), |entered| entered.check())
    }
}

/// A worker whose streams and events are in one GPU's context.
struct Copier {
    driver: &'static Uct,
    gpu: usize,
    worker: Worker,
    own: EndpointId,
    ipc: Option<InterfaceId>,
    /// By process.
    peers: HashMap<u32, EndpointId>,
}

impl Copier {
    /// # Safety
    /// As for [`Stream::start`].
    unsafe fn start_on(
        &mut self,
        (endpoint, key): (EndpointId, Option<&OpenKey>),
        direction: Direction,
        Ends { local, remote, len }: Ends,
        token: usize,
    ) -> Outcome<()> {
        let work = Work::DeviceCopy(
            direction,
            remote as u64,
            key,
            std::ptr::with_exposed_provenance_mut(local),
            len,
        );
        // SAFETY: the caller's promise.
        uct::explained(|| unsafe {
            self.worker.start(endpoint, work, Token { owner: token, number: 0 })
        })
        .map_err(text)
    }
}

impl Stream for Copier {
    unsafe fn start(&mut self, direction: Direction, ends: Ends, token: usize) -> Outcome<()> {
        let _entered = self.driver.enter(self.gpu)?;
        // SAFETY: the caller's promise.
        unsafe { self.start_on((self.own, None), direction, ends, token) }
    }

    unsafe fn start_with_peer(
        &mut self,
        process: u32,
        key: &[u8],
        direction: Direction,
        ends: Ends,
        token: usize,
    ) -> Outcome<()> {
        let (device, _entered) = (self.driver.ipc.as_ref()?, self.driver.enter(self.gpu)?);
        let (address, key): (Address, &[u8]) =
            wire::decode(key).map_err(|_| "its key is malformed")?;
        let interface = self.ipc.map_or_else(|| self.worker.open(device), Ok).map_err(text)?;
        if self.ipc.replace(interface).is_none() {
            self.worker.poll_interface(interface);
        }
        let endpoint = match self.peers.entry(process) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                *new.insert(self.worker.connect(interface, &address).map_err(text)?)
            }
        };
        // UCT keeps the mapping, and not the key.
        let key = OpenKey::new(&device.domain, key).map_err(text)?;
        // SAFETY: the caller's promise.
        unsafe { self.start_on((endpoint, Some(&key)), direction, ends, token) }
    }

    fn close_peer(&mut self, process: u32) {
        if let Some(endpoint) = self.peers.remove(&process) {
            let _entered = self.driver.enter(self.gpu);
            self.worker.disconnect(endpoint);
        }
    }

    fn poll(&mut self, end: &mut dyn FnMut(usize, Outcome<()>)) {
        let _entered = self.driver.enter(self.gpu);
        self.worker.progress(&mut |_, _| ());
        while let Some(finished) = self.worker.take_finished() {
            end(finished.token.owner, finished.outcome.map(drop).map_err(text));
        }
    }
}

impl Drop for Copier {
    fn drop(&mut self) {
        let _entered = self.driver.enter(self.gpu);
        self.worker.close();
    }
}
