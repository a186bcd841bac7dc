//! Making a window. Each step ends with an exchange in which a rank that has failed says why, so
//! that a creation fails on every rank or on none.

use super::memory::{Attached, Found, page_size};
use super::service::{Exposed, WindowService};
use super::target::Facts;
use super::{Flavor, RawWindow};
use crate::control::Control;
use crate::{Error, Hints, Result, Via};
use ferry_btl::{Context, Engine, Group, Region, Remote, RemoteKey, SharedKey, SharedMemory};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

/// What one rank gives to a new window. Sizes and units may differ by rank; the flavor may not.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    flavor: Flavor,
    base: *mut u8,
    size: usize,
    unit: usize,
}

impl Part {
    /// `size` zeroed bytes from the engine, aligned to a page and addressed in `unit`s.
    pub fn allocate(size: usize, unit: usize) -> Self {
        Self { flavor: Flavor::Allocate, base: std::ptr::null_mut(), size, unit }
    }

    /// As [`Self::allocate`], in one piece with the parts of the other ranks, all on this host.
    pub fn shared(size: usize, unit: usize) -> Self {
        Self { flavor: Flavor::Shared, ..Self::allocate(size, unit) }
    }

    /// The caller's memory. With a null `base`, as MPI's bottom, displacements are addresses.
    ///
    /// # Safety
    /// It is readable and writable, and no Rust reference points into it, for as long as a window
    /// that is made of it lives. With a null `base`, that need only hold of the bytes that are
    /// accessed.
    pub unsafe fn create(base: *mut u8, size: usize, unit: usize) -> Self {
        Self { flavor: Flavor::Create, base, size, unit }
    }

    /// Nothing for now. Displacements are addresses.
    pub fn dynamic() -> Self {
        Self::dynamic_in(1)
    }

    pub(crate) fn dynamic_in(unit: usize) -> Self {
        Self { flavor: Flavor::Dynamic, ..Self::allocate(0, unit) }
    }
}

/// What this rank holds. The region with the service goes first, since that uses the rest.
#[derive(Default)]
pub(super) struct Own {
    segment: Option<Region>,
    data: Option<Region>,
    pub(super) attached: Arc<Attached>,
    /// The first rank's segment, which holds every part of a shared window.
    pub(super) shared: Option<(Remote, Arc<SharedMemory>)>,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Offer {
    facts: Facts,
    flavor: u32,
    is_lock_free: u16,
    is_noncontiguous: u16,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct SegmentKey(RemoteKey, SharedKey);

impl Own {
    /// With a folder, the memory is a file there.
    fn allocate(
        &mut self,
        engine: &Engine,
        len: usize,
        folder: Option<&str>,
    ) -> Result<SegmentKey> {
        if folder.is_none() {
            let key = self.segment.insert(engine.allocate(len)?).key();
            return Ok(SegmentKey(key, SharedKey::default()));
        }
        let keys = self.allocate_shared(engine, len, folder)?;
        SharedMemory::open(&keys.1)?.reserve(0..len)?;
        Ok(keys)
    }

    /// Its pages are not reserved yet.
    fn allocate_shared(
        &mut self,
        engine: &Engine,
        len: usize,
        folder: Option<&str>,
    ) -> Result<SegmentKey> {
        let (region, shared) = engine.allocate_shared(len, folder.map(Path::new))?;
        Ok(SegmentKey(self.segment.insert(region).key(), shared))
    }

    fn prepare(&mut self, group: &Group, part: Part, hints: &Hints) -> Result<Facts> {
        if part.unit == 0 {
            return Err(Error::Invalid("a displacement unit is at least 1".into()));
        }
        isize::try_from(part.size).map_err(|_| Error::Overflow)?;
        let (engine, control) = (group.engine(), Control::size(group.size()));
        let has_progress_thread =
            engine.config().get("progress_thread").is_some_and(|it| it == "on").into();
        let mut facts =
            Facts { size: part.size, unit: part.unit, has_progress_thread, ..Facts::new_zeroed() };
        SegmentKey(facts.segment, facts.file) = match part.flavor {
            Flavor::Shared => return Ok(facts),
            Flavor::Allocate => {
                self.allocate(engine, add(control, part.size)?, folder(hints).as_deref())?
            }
            Flavor::Create | Flavor::Dynamic => self.allocate(engine, control, None)?,
        };
        facts.data_offset = control;
        if part.flavor == Flavor::Create {
            // SAFETY: promised for the part.
            facts.data = self.data.insert(unsafe { engine.register(part.base, part.size) }?).key();
        }
        Ok(facts)
    }

    /// Lays the control pages and the parts out in one segment, which every rank maps.
    fn share(
        &mut self,
        exchange: &mut Exchange<'_>,
        facts: &mut [Facts],
        align: usize,
        hints: &Hints,
    ) -> Result<()> {
        let (group, control) = (exchange.group, Control::size(facts.len()));
        let mut len = control * facts.len();
        for (place, facts) in facts.iter_mut().enumerate() {
            (facts.control_offset, facts.data_offset) = (place * control, len);
            len = add(len, facts.size)?.next_multiple_of(align);
        }
        let mine = match group.rank() {
            _ if group.on_this_host().len() < group.size() => Err(Error::Invalid(
                "the ranks of a shared window must share a host; split the group".into(),
            )),
            0 => self.allocate_shared(group.engine(), len, folder(hints).as_deref()),
            _ => Ok(SegmentKey::new_zeroed()),
        };
        let keys = exchange.all(mine)?[0];
        exchange.all(self.map(group.engine(), keys, &facts[group.rank()], control)).map(drop)
    }

    /// Each rank reserves its own part, so that the pages lie on its NUMA node.
    fn map(
        &mut self,
        engine: &Engine,
        keys: SegmentKey,
        mine: &Facts,
        control: usize,
    ) -> Result<()> {
        let memory = SharedMemory::open(&keys.1)?;
        memory.reserve(mine.control_offset..mine.control_offset + control)?;
        memory.reserve(mine.data_offset..mine.data_offset + mine.size)?;
        self.shared = Some((engine.remote(keys.0)?, Arc::new(memory)));
        Ok(())
    }

    fn segment_start(&self) -> Option<*mut u8> {
        match &self.shared {
            Some((_, memory)) => Some(memory.as_ptr()),
            None => self.segment.as_ref().map(Region::as_ptr),
        }
    }
}

fn folder(hints: &Hints) -> Option<String> {
    hints.get("window_dir").filter(|folder| !folder.is_empty())
}

fn add(a: usize, b: usize) -> Result<usize> {
    a.checked_add(b).filter(|&sum| sum <= isize::MAX as usize / 2).ok_or(Error::Overflow)
}

pub(super) struct Exchange<'a> {
    pub(super) group: &'a Group,
    pub(super) context: &'a mut Context,
}

impl Exchange<'_> {
    /// Every rank's value if all have one, else our own error or the first rank's.
    pub(super) fn all<T: FromBytes + IntoBytes + Immutable>(
        &mut self,
        mine: Result<T>,
    ) -> Result<Vec<T>> {
        let bytes = match &mine {
            Ok(value) => [&[0], value.as_bytes()].concat(),
            Err(error) => [&[1], error.to_string().as_bytes()].concat(),
        };
        let all = self.group.allgather(self.context, &bytes);
        let read = |(rank, bytes): (usize, Vec<u8>)| {
            let (failed, bytes) = bytes.split_first().unwrap_or((&1, &[]));
            T::read_from_bytes(bytes).ok().filter(|_| *failed == 0).ok_or_else(|| {
                Error::CreationFailed { rank, cause: String::from_utf8_lossy(bytes).into_owned() }
            })
        };
        mine.and(all.map_err(Error::from))?.into_iter().enumerate().map(read).collect()
    }
}

impl RawWindow {
    /// Makes a window. Collective over `group`, which it no longer needs afterwards.
    pub fn new(mut via: Via<'_>, group: &Group, part: Part, hints: &Hints) -> Result<Self> {
        let group = group.duplicate();
        let engine = group.engine().clone();
        via.with(&engine, |context| Self::agree_on(context, group, part, hints.clone()))
    }

    /// Takes the place of [`Self::new`] on a rank that cannot call it, so that it fails on the others
    /// too, with `cause` as the reason. Returns that.
    pub fn decline(mut via: Via<'_>, group: &Group, cause: Error) -> Error {
        let group = &group.duplicate();
        let tell =
            |context: &mut Context| Exchange { group, context }.all::<Offer>(Err(cause.clone()));
        via.with(group.engine(), tell).err().unwrap_or(cause)
    }

    fn agree_on(context: &mut Context, group: Group, part: Part, hints: Hints) -> Result<Self> {
        let (mut own, mut exchange) = (Own::default(), Exchange { group: &group, context });
        let offers = exchange.all(own.prepare(&group, part, &hints).map(|facts| Offer {
            facts,
            flavor: part.flavor as u32,
            is_lock_free: hints.is("acc_single_intrinsic", "on").into(),
            is_noncontiguous: hints.is("alloc_shared_noncontig", "on").into(),
        }))?;
        if let Some(rank) = offers.iter().position(|it| it.flavor != offers[0].flavor) {
            let cause = "it asked for another flavor than rank 0".into();
            return Err(Error::CreationFailed { rank, cause });
        }
        let mut facts: Box<[Facts]> = offers.iter().map(|offer| offer.facts).collect();
        if part.flavor == Flavor::Shared {
            let apart = offers.iter().all(|offer| offer.is_noncontiguous != 0);
            own.share(&mut exchange, &mut facts, if apart { page_size() } else { 1 }, &hints)?;
        }
        let mine = facts[group.rank()];
        let start = own.segment_start().ok_or(ferry_btl::Error::Closed)?;
        // SAFETY: the segment is new and has room for it there, and the window keeps the segment.
        let control = unsafe { Control::at(start.wrapping_add(mine.control_offset), group.size()) };
        let control = control.ok_or(ferry_btl::Error::Closed)?;
        let is_lock_free = offers.iter().all(|offer| offer.is_lock_free != 0);
        let exposed = match part.flavor {
            Flavor::Dynamic => Exposed::Attached(own.attached.clone()),
            Flavor::Create => Exposed::Fixed(part.base, part.size),
            _ => Exposed::Fixed(start.wrapping_add(mine.data_offset), part.size),
        };
        if let Some(segment) = own.segment.as_ref().filter(|_| part.flavor != Flavor::Shared) {
            segment.set_service(Arc::new(WindowService::new(
                &group,
                control,
                exposed,
                is_lock_free,
            )));
            // Nobody may call before the service is there.
            group.barrier(context)?;
        }
        let mut window = Self {
            targets: facts.iter().map(|_| OnceLock::new()).collect(),
            epoch: Default::default(),
            skips_context: !hints.is("stats", "on"),
            is_lock_free,
            uses_nics: false,
            allows_races: false,
            is_ordered: !hints.is("accumulate_ordering", "none"),
            is_on_one_host: group.on_this_host().len() == group.size(),
            no_locks: hints.is("no_locks", "on").into(),
            flavor: part.flavor,
            users: Default::default(),
            failures: Default::default(),
            control,
            facts,
            found: if part.flavor == Flavor::Dynamic { Found::new() } else { Found::default() },
            hints: hints.into(),
            group,
            own,
        };
        window.uses_nics = window.agree_on_nics(context)?;
        Ok(window)
    }
}
