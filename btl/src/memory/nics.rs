//! The memory domains that need memory registered, each with its cache.

use crate::base::{Error, MemoryKind, Result};
use crate::config::Config;
use crate::uct::{Domain, Failure, FreeHook, PackedKey, Pinned};
use ferry_rcache::{self as rcache, Access, Cache};
use std::ops::Range;
use std::sync::{Arc, Once};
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
    witness: (Pinned, Box<u64>),
}

/// By lane; `None` where a lane does no RDMA.
pub(crate) struct Nics(Vec<Option<Arc<Nic>>>);

/// A region's registrations, which last as long as this does.
pub(super) struct Registered {
    pub(super) by_lane: Vec<LaneKeys>,
    /// Each with its lane.
    holds: Vec<(usize, Hold)>,
}

#[derive(Clone)]
enum Hold {
    Own(Arc<Pinned>),
    Cached(Registration),
}

/// Memory that cannot be registered is copied, so only a limit that the user can raise is told.
pub(crate) fn or_copied<T>(registered: Result<T, rcache::Error<Failure>>) -> Option<T> {
    static TOLD: Once = Once::new();
    let report = |error: &rcache::Error<Failure>| match error {
        rcache::Error::Refused { .. } => {
            TOLD.call_once(|| eprintln!("ferry: transfers are slowed by copies, because {error}"));
        }
        _ => log::debug!("a transfer is copied: {error}"),
    };
    registered.inspect_err(report).ok()
}

impl Nic {
    fn open(domain: &Arc<Domain>, config: &Config) -> Result<Self> {
        let mut limits = rcache::Config::default();
        (limits.max_bytes, limits.max_entries) = (config.rcache_bytes, config.rcache_entries);
        let mut cache = Cache::new(Registrar(domain.clone()), limits);
        let hook = match config.memory_hooks {
            "ucm" => Some(FreeHook::patching(cache.free_log())),
            "external" => Some(FreeHook::external(cache.free_log())),
            _ => None,
        };
        let deaf = |cause: &Failure| {
            log::warn!("no registration is cached, for lack of memory hooks: {cause}")
        };
        let hook = hook.and_then(|hook| hook.inspect_err(deaf).ok());
        if hook.is_none() {
            cache = Cache::new(Registrar(domain.clone()), rcache::Config::uncached());
        }
        let word = Box::new(0u64);
        let address = (&raw const *word).addr();
        let pinned =
            Pinned::new(domain, address..address + size_of::<u64>(), false).map_err(|cause| {
                Error::system(format!("register memory with {}", domain.id.name), cause)
            })?;
        Ok(Self { cache, _hook: hook, witness: (pinned, word) })
    }

    fn domain(&self) -> &Arc<Domain> {
        &self.cache.registrar().0
    }

    fn hold(&self, range: Range<usize>, is_brief: bool) -> Option<Hold> {
        let cached = || or_copied(self.cache.lookup(range.start, range.len(), Access::all()));
        if is_brief {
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
}

impl Nics {
    /// `domains` has that of each lane that does RDMA.
    pub(crate) fn open(domains: &[Option<Arc<Domain>>], config: &Config) -> Result<Self> {
        let mut nics = Self(Vec::new());
        for domain in domains {
            let opened = |domain| nics.each().find(|nic| Arc::ptr_eq(nic.domain(), domain));
            let nic = domain.as_ref().map(|domain| match opened(domain) {
                Some(nic) => Ok(nic.clone()),
                None => Nic::open(domain, config).map(Arc::new),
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
        self.each().for_each(|nic| nic.cache.invalidate(address, len));
    }

    /// What each cache has done, by the name of its memory domain.
    pub(crate) fn stats(&self) -> Vec<(String, RegistrationStats)> {
        self.reap();
        self.each().map(|nic| (nic.domain().id.name.clone(), nic.cache.counters())).collect()
    }

    /// Unpins what has been freed.
    pub(crate) fn reap(&self) {
        self.0.iter().flatten().for_each(|nic| nic.cache.reap());
    }

    pub(super) fn register(&self, range: Range<usize>, is_brief: bool) -> Registered {
        self.hold_with(|nic| (!range.is_empty()).then(|| nic.hold(range.clone(), is_brief))?)
    }

    /// With the NICs that take `kind`; it fails unless one has the memory. No cache is involved,
    /// since no hook hears of a device's frees.
    pub(super) fn register_device(
        &self,
        range: Range<usize>,
        kind: MemoryKind,
    ) -> Result<Registered> {
        let takes = |nic: &Nic| nic.domain().takes(kind);
        if !self.each().any(|nic| takes(nic)) {
            return Err(kind.cannot(
                "be registered, since no selected lane is a NIC that takes it; select one, with its GPUDirect driver loaded, or stage the data in host memory",
            ));
        }
        let mut failure = None;
        let registered = self.hold_with(|nic| {
            let pin = || Pinned::new(nic.domain(), range.clone(), true);
            let pinned = (takes(nic) && !range.is_empty()).then(pin)?;
            let action = || format!("register {kind} memory with {}", nic.domain().id.name);
            let pinned = pinned.map_err(|cause| failure = Some(Error::system(action(), cause)));
            pinned.ok().map(|pinned| Hold::Own(Arc::new(pinned)))
        });
        failure.filter(|_| registered.holds.is_empty()).map_or(Ok(registered), Err)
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
            let witness = (&raw const *nic.witness.1).addr() as u64;
            for (lane, of_lane) in self.0.iter().enumerate() {
                if of_lane.as_ref().is_some_and(|of_lane| Arc::ptr_eq(of_lane, nic)) {
                    by_lane[lane] = LaneKeys { witness, witness_key, key };
                    holds.push((lane, hold.clone()));
                }
            }
        }
        Registered { by_lane, holds }
    }
}

impl Registered {
    /// The registration with a lane's NIC, unless it is the cache's.
    pub(super) fn pinned(&self, lane: usize) -> Option<Arc<Pinned>> {
        match &self.holds.iter().find(|hold| hold.0 == lane)?.1 {
            Hold::Own(pinned) => Some(pinned.clone()),
            Hold::Cached(_) => None,
        }
    }
}
