//! The memory domains that need memory registered, each with its cache.

use crate::base::report;
use crate::base::{Error, MemoryKind, Result, fork};
use crate::config::Config;
use crate::device::{self, Allocation};
use crate::uct::{Domain, Failure, FreeHook, PackedKey, Pinned};
use ferry_rcache::{self as rcache, Access, Cache};
use memmap2::MmapMut;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Once, Weak};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub use ferry_rcache::Counters as RegistrationStats;

pub(crate) type Front = rcache::Front<Registrar>;
pub(crate) type Registration = rcache::Registration<Registrar>;

pub(crate) struct Registrar(Arc<Domain>);

impl rcache::Registrar for Registrar {
    type Key = Pinned;
    type Error = Failure;

    fn register(&self, pages: Range<usize>, _: Access) -> Result<Pinned, rcache::Failure<Failure>> {
        Pinned::new(&self.0, pages, false).map_err(|cause| match cause.is_for_lack_of_room() {
            true => rcache::Failure::Refused(cause),
            false => rcache::Failure::Other(cause),
        })
    }

    /// The key does it, when it is dropped.
    fn deregister(&self, _: &Pinned) {}
}

/// What a peer needs to reach one region through one lane.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct LaneKeys {
    /// A word that stays registered, for a peer to read. 0 if the lane does not reach the region.
    pub(crate) witness: u64,
    pub(crate) witness_key: PackedKey,
    pub(crate) key: PackedKey,
}

struct Nic {
    cache: Cache<Registrar>,
    _hook: Option<FreeHook>,
    /// It has a page of its own, for the reason that [`before_fork`] has.
    witness: (Pinned, MmapMut),
    devices: Mutex<DeviceCache>,
    /// A bit for each GPU that it is nearest to.
    gpus: u64,
}

/// The most of a device's allocation that is registered at once.
const PIECE: usize = 64 << 20;

/// The addresses that are registered together with this one.
pub(crate) fn piece_of(allocation: &Allocation, address: usize) -> Range<usize> {
    let start = allocation.range.start + (address - allocation.range.start) / PIECE * PIECE;
    start..allocation.range.end.min(start.saturating_add(PIECE))
}

/// With its length. A refusal is kept too, so that it is not asked for again.
type CachedPiece = (Weak<Allocation>, usize, Option<Arc<Pinned>>);

/// One NIC's registrations of the callers' device buffers.
#[derive(Default)]
struct DeviceCache {
    /// By their start.
    pieces: BTreeMap<usize, CachedPiece>,
    bytes: usize,
    /// The config's `rcache_bytes` and `rcache_entries`.
    limits: (usize, usize),
    /// What the count of freed allocations was when they were last looked for.
    freed: u32,
}

impl DeviceCache {
    fn retain(&mut self, is_kept: impl Fn(Range<usize>, &Weak<Allocation>) -> bool) {
        self.pieces.retain(|&start, it| is_kept(start..start + it.1, &it.0));
        self.bytes = self.pieces.values().map(|it| it.1).sum();
    }

    fn reap(&mut self) {
        let freed = device::freed();
        if std::mem::replace(&mut self.freed, freed) != freed {
            self.retain(|_, allocation| allocation.strong_count() > 0);
        }
    }
}

/// By lane; `None` where a lane does no RDMA.
pub(crate) struct Nics(Vec<Option<Arc<Nic>>>);

/// A region's registrations, which last as long as this does.
pub(super) struct Registered {
    pub(super) by_lane: Vec<LaneKeys>,
    _holds: Vec<Hold>,
}

enum Hold {
    Own(Arc<Pinned>),
    Cached(Registration),
}

/// Memory that cannot be registered is copied, so only a limit that the user can raise is told.
pub(crate) fn or_copied<T>(registered: Result<T, rcache::Error<Failure>>) -> Option<T> {
    static TOLD: Once = Once::new();
    let report = |error: &rcache::Error<Failure>| match error {
        rcache::Error::Refused { .. } => {
            TOLD.call_once(|| {
                report::warning(format_args!("transfers are slowed by copies, because {error}"))
            });
        }
        _ => log::debug!("a transfer is copied: {error}"),
    };
    registered.inspect_err(report).ok()
}

static OPEN: Mutex<Vec<Weak<Nic>>> = Mutex::new(Vec::new());

/// Before Linux 5.13 a child lacks every page that is registered, and malloc may need those.
extern "C" fn before_fork() {
    if !fork::is_child() {
        OPEN.lock().iter().filter_map(Weak::upgrade).for_each(|nic| nic.cache.invalidate_all());
    }
}

fn purge_before_forks(nic: &Arc<Nic>) {
    static WATCH: Once = Once::new();
    WATCH.call_once(|| fork::before_each(before_fork));
    let mut open = OPEN.lock();
    open.retain(|nic| nic.strong_count() > 0);
    open.push(Arc::downgrade(nic));
}

impl Nic {
    fn open(domain: &Arc<Domain>, gpus: u64, config: &Config) -> Result<Self> {
        let mut limits = rcache::Config::default();
        (limits.max_bytes, limits.max_entries) = (config.rcache_bytes, config.rcache_entries);
        let mut cache = Cache::new(Registrar(domain.clone()), limits);
        let hook = match config.memory_hooks {
            "ucm" => Some(FreeHook::patching(cache.free_log())),
            "external" => Some(FreeHook::external(cache.free_log())),
            _ => None,
        };
        let deaf = |cause: &Failure| {
            report::warning(format_args!(
                "no registration is cached, for lack of memory hooks: {cause}"
            ))
        };
        let hook = hook.and_then(|hook| hook.inspect_err(deaf).ok());
        if hook.is_none() {
            cache = Cache::new(Registrar(domain.clone()), rcache::Config::uncached());
        }
        let failed =
            |cause| Error::system(format!("register memory with {}", domain.id.name), cause);
        let word = MmapMut::map_anon(size_of::<u64>()).map_err(|cause| failed(cause.into()))?;
        let address = word.as_ptr().addr();
        let pinned = Pinned::new(domain, address..address + word.len(), false).map_err(failed)?;
        let devices = DeviceCache {
            limits: (config.rcache_bytes, config.rcache_entries),
            ..Default::default()
        };
        Ok(Self { cache, _hook: hook, witness: (pinned, word), devices: devices.into(), gpus })
    }

    fn domain(&self) -> &Arc<Domain> {
        &self.cache.registrar().0
    }

    fn hold(&self, range: Range<usize>, is_cached: bool) -> Option<Hold> {
        let cached = || or_copied(self.cache.lookup(range.start, range.len(), Access::all()));
        if is_cached {
            return cached().map(Hold::Cached);
        }
        // Not the cache's own, which would let peers in after the region has gone.
        let own = || Pinned::new(self.domain(), range.clone(), true);
        let pinned = own().ok().or_else(|| {
            // The cache makes room for these pages, or says why it cannot.
            drop(cached()?);
            self.cache.invalidate(range.start, range.len());
            own().ok()
        });
        pinned.map(Arc::new).map(Hold::Own)
    }

    /// Memory that the NIC does not take is staged.
    fn register_device(&self, allocation: &Allocation, range: Range<usize>) -> Option<Arc<Pinned>> {
        let refused = |cause: &String| {
            log::info!("{} does not take device memory: {cause}", self.domain().id.name)
        };
        allocation.register(self.domain(), range).inspect_err(refused).ok().map(Arc::new)
    }

    /// The registration of the [piece](piece_of) that has `address`.
    fn cached_device(&self, allocation: &Arc<Allocation>, address: usize) -> Option<Arc<Pinned>> {
        let (piece, mut cache) = (piece_of(allocation, address), self.devices.lock());
        let known =
            cache.pieces.get(&piece.start).filter(|it| it.0.as_ptr() == Arc::as_ptr(allocation));
        if let Some(known) = known {
            return known.2.clone();
        }
        cache.reap();
        let is_full = |cache: &DeviceCache| {
            cache.bytes + piece.len() > cache.limits.0 || cache.pieces.len() >= cache.limits.1
        };
        while is_full(&cache)
            && let Some((_, evicted)) = cache.pieces.pop_first()
        {
            cache.bytes -= evicted.1;
        }
        let pinned = self.register_device(allocation, piece.clone());
        if !is_full(&cache) {
            let replaced = cache
                .pieces
                .insert(piece.start, (Arc::downgrade(allocation), piece.len(), pinned.clone()));
            cache.bytes = cache.bytes + piece.len() - replaced.map_or(0, |it| it.1);
        }
        pinned
    }
}

impl Nics {
    /// `domains` has that of each lane that does RDMA, and the GPUs that it is nearest to.
    pub(crate) fn open(domains: &[(Option<Arc<Domain>>, u64)], config: &Config) -> Result<Self> {
        let mut nics = Self(Vec::new());
        for (domain, gpus) in domains {
            let opened = |domain| nics.each().find(|nic| Arc::ptr_eq(nic.domain(), domain));
            let nic = domain.as_ref().map(|domain| match opened(domain) {
                Some(nic) => Ok(nic.clone()),
                None => Nic::open(domain, *gpus, config).map(Arc::new).inspect(purge_before_forks),
            });
            nics.0.push(nic.transpose()?);
        }
        Ok(nics)
    }

    /// Each once, though several lanes may share it.
    fn each(&self) -> impl Iterator<Item = &Arc<Nic>> {
        let all = self.0.iter().flatten();
        let is_first = move |nic: &&Arc<Nic>| {
            self.0
                .iter()
                .flatten()
                .find(|first| Arc::ptr_eq(first, nic))
                .is_some_and(|first| std::ptr::eq(first, *nic))
        };
        all.filter(is_first)
    }

    pub(crate) fn exist(&self) -> bool {
        self.0.iter().any(Option::is_some)
    }

    pub(crate) fn front(&self, lane: usize) -> Option<Front> {
        Some(self.0[lane].as_ref()?.cache.front())
    }

    /// Ends the cached registrations of these bytes, each as soon as no transfer uses it.
    pub(crate) fn revoke(&self, address: usize, len: usize) {
        for nic in self.each() {
            nic.cache.invalidate(address, len);
            nic.devices
                .lock()
                .retain(|piece, _| piece.end <= address || address + len <= piece.start);
        }
    }

    /// What each cache has done, by the name of its memory domain.
    pub(crate) fn stats(&self) -> Vec<(String, RegistrationStats)> {
        self.reap();
        self.each().map(|nic| (nic.domain().id.name.clone(), nic.cache.counters())).collect()
    }

    /// Unpins what has been freed.
    pub(crate) fn reap(&self) {
        for nic in self.0.iter().flatten() {
            nic.cache.reap();
            nic.devices.try_lock().into_iter().for_each(|mut devices| devices.reap());
        }
    }

    pub(super) fn register(&self, range: Range<usize>, is_cached: bool) -> Registered {
        self.hold_with(|nic| (!range.is_empty()).then(|| nic.hold(range.clone(), is_cached))?)
    }

    /// `range` lies in one [piece](piece_of).
    pub(super) fn register_device(
        &self,
        allocation: &Arc<Allocation>,
        range: Range<usize>,
        is_cached: bool,
    ) -> Registered {
        self.hold_with(|nic| match is_cached {
            true => nic.cached_device(allocation, range.start).map(Hold::Own),
            false => nic.register_device(allocation, range.clone()).map(Hold::Own),
        })
    }

    /// The registration with a lane's NIC of the [piece](piece_of) of a caller's buffer.
    pub(crate) fn local_device(
        &self,
        lane: usize,
        allocation: &Arc<Allocation>,
        address: usize,
    ) -> Option<Arc<Pinned>> {
        self.0[lane].as_ref()?.cached_device(allocation, address)
    }

    /// A bit for each lane whose NIC is nearest to the memory.
    pub(super) fn nearest_to(&self, allocation: &Allocation) -> u64 {
        let is_near = |nic: &Arc<Nic>| allocation.gpu.is_some_and(|gpu| nic.gpus & gpu.bit() != 0);
        self.0
            .iter()
            .rev()
            .fold(0, |lanes, nic| lanes << 1 | u64::from(nic.as_ref().is_some_and(is_near)))
    }

    /// Whether one takes such memory with no help from a driver of ours.
    pub(super) fn take(&self, kind: MemoryKind) -> bool {
        self.each().any(|nic| nic.domain().takes(kind))
    }

    fn hold_with(&self, mut hold: impl FnMut(&Nic) -> Option<Hold>) -> Registered {
        let (mut by_lane, mut holds) = (vec![LaneKeys::default(); self.0.len()], Vec::new());
        for nic in self.each() {
            let Some(hold) = hold(nic) else { continue };
            let key = match &hold {
                Hold::Own(pinned) => pinned.key(),
                Hold::Cached(registration) => registration.key().key(),
            };
            let Some((key, witness_key)) = key.zip(nic.witness.0.key()) else { continue };
            let witness = nic.witness.1.as_ptr().addr() as u64;
            for (lane, of_lane) in self.0.iter().enumerate() {
                if of_lane.as_ref().is_some_and(|of_lane| Arc::ptr_eq(of_lane, nic)) {
                    by_lane[lane] = LaneKeys { witness, witness_key, key };
                }
            }
            holds.push(hold);
        }
        Registered { by_lane, _holds: holds }
    }
}
