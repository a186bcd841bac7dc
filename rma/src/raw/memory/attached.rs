//! The pieces of this rank's part of a dynamic window.

use super::Finding;
use crate::raw::{Flavor, RawWindow};
use crate::{Error, Result};
use ferry_btl::Region;
use parking_lot::{RwLock, RwLockReadGuard};
use std::collections::BTreeMap;
use std::ops::Range;

/// A region is never made or dropped under this lock: the service takes it inside the engine's.
#[derive(Default)]
pub(crate) struct Attached(RwLock<Pieces>);

#[derive(Default)]
pub(crate) struct Pieces {
    /// By address in the window, with how often each was attached. None overlap.
    regions: BTreeMap<usize, (Region, usize)>,
    /// How often nothing was attached at an address.
    empty: BTreeMap<usize, usize>,
}

impl Pieces {
    /// The piece that holds all of `span`, and its address.
    #[inline]
    pub(crate) fn holding(&self, span: Range<isize>) -> Option<(usize, &Region)> {
        let first = usize::try_from(span.start).ok()?;
        let (&start, (region, _)) = self.regions.range(..=first).next_back()?;
        (span.end as usize <= start + region.len()).then_some((start, region))
    }

    /// What the offsets in `span` count from. It may run through pieces that adjoin in memory.
    #[inline]
    pub(crate) fn base_of(&self, span: Range<isize>) -> Option<*mut u8> {
        let base_at = |address: isize| {
            let (start, region) = self.holding(address..address.checked_add(1)?)?;
            let base = region.as_ptr().wrapping_sub(start).expose_provenance();
            Some((base, (start + region.len()) as isize))
        };
        let (base, mut end) = base_at(span.start)?;
        while end < span.end {
            end = base_at(end).filter(|next| next.0 == base)?.1;
        }
        Some(std::ptr::with_exposed_provenance_mut(base))
    }

    pub(crate) fn find(&self, address: isize) -> Option<Finding> {
        let (start, region) = self.holding(address..address.checked_add(1)?)?;
        Some(Finding { key: region.key(), start: start as isize })
    }
}

impl Attached {
    #[inline]
    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Pieces> {
        self.0.read()
    }
}

impl RawWindow {
    /// Exposes memory in a dynamic window, at the displacement that is its address. The same piece
    /// may be attached again, and then needs as many detaches; any other overlap is an error.
    ///
    /// # Safety
    /// The memory is readable and writable, and no Rust reference points into it, until it is
    /// detached or the window dropped. This process does not access it while it is being detached.
    pub unsafe fn attach(&self, base: *mut u8, size: usize) -> Result<()> {
        self.require(Flavor::Dynamic, "attach")?;
        // SAFETY: the caller's promise.
        self.attach_region(base as usize, unsafe { self.engine().register(base, size) }?)
    }

    pub(crate) fn attach_region(&self, start: usize, region: Region) -> Result<()> {
        self.require(Flavor::Dynamic, "attach")?;
        let end = start.checked_add(region.len()).filter(|&end| isize::try_from(end).is_ok());
        let end = end.ok_or(Error::Overflow)?;
        let mut pieces = self.own.attached.0.write();
        if region.is_empty() {
            *pieces.empty.entry(start).or_default() += 1;
            return Ok(());
        }
        match pieces.regions.range_mut(..end).next_back() {
            Some((&at, (old, times))) if (at, old.len()) == (start, region.len()) => *times += 1,
            Some((&address, (old, _))) if address + old.len() > start => {
                return Err(Error::Overlap { address });
            }
            _ => drop(pieces.regions.insert(start, (region, 1))),
        }
        Ok(())
    }

    /// Undoes one [`attach`](Self::attach). On return no peer is accessing the memory.
    pub fn detach(&self, base: *const u8) -> Result<()> {
        self.detach_region(base as usize, drop).map(drop)
    }

    /// If that was its last attachment, `end` gets the region, and drops it.
    pub(crate) fn detach_region<T>(
        &self,
        start: usize,
        end: impl FnOnce(Region) -> T,
    ) -> Result<Option<T>> {
        self.require(Flavor::Dynamic, "detach")?;
        let mut pieces = self.own.attached.0.write();
        let is_last = |times: &mut usize| {
            *times -= 1;
            *times == 0
        };
        if let Some(times) = pieces.empty.get_mut(&start) {
            if is_last(times) {
                pieces.empty.remove(&start);
            }
            return Ok(None);
        }
        let (_, times) = pieces.regions.get_mut(&start).ok_or(Error::NotAttached)?;
        let region = is_last(times).then(|| pieces.regions.remove(&start)).flatten();
        drop(pieces);
        self.control.note_detach();
        self.found.forget(self.rank(), start as isize);
        let ended = region.map(|(region, _)| end(region));
        // Until now an origin could find the piece in its cache, and take it for current.
        self.control.note_detach();
        Ok(ended)
    }
}
