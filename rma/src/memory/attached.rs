//! The pieces of this rank's part of a dynamic window.

use crate::control::Control;
use crate::op::wire::PieceKey;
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
    /// The piece that holds `address`, and where it starts.
    #[inline]
    fn holding(&self, address: isize) -> Option<(usize, &Region)> {
        let first = usize::try_from(address).ok()?;
        let (&start, (region, _)) = self.regions.range(..=first).next_back()?;
        (first < start + region.len()).then_some((start, region))
    }

    /// What the offsets in `span` count from. It may run through pieces that adjoin in memory.
    #[inline]
    pub(crate) fn base_of(&self, span: Range<isize>) -> Option<*mut u8> {
        let base_at = |address: isize| {
            let (start, region) = self.holding(address)?;
            let base = region.as_ptr().wrapping_sub(start).expose_provenance();
            Some((base, (start + region.len()) as isize))
        };
        let (base, mut end) = base_at(span.start)?;
        while end < span.end {
            end = base_at(end).filter(|next| next.0 == base)?.1;
        }
        Some(std::ptr::with_exposed_provenance_mut(base))
    }

    pub(crate) fn find(&self, address: isize) -> Option<PieceKey> {
        let (start, region) = self.holding(address)?;
        Some(PieceKey { key: region.key(), start: start as isize })
    }
}

impl Attached {
    #[inline]
    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Pieces> {
        self.0.read()
    }

    pub(crate) fn attach(&self, start: usize, region: Region) -> Result<()> {
        let end = start.checked_add(region.len()).filter(|&end| isize::try_from(end).is_ok());
        let end = end.ok_or(Error::Overflow)?;
        let mut pieces = self.0.write();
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

    /// Undoes one attachment. If that was the last, `end` gets the region, and drops it.
    pub(crate) fn detach<T>(
        &self,
        start: usize,
        control: &Control,
        end: impl FnOnce(Region) -> T,
    ) -> Result<Option<T>> {
        let mut pieces = self.0.write();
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
        control.note_detach();

        let ended = region.map(|(region, _)| end(region));
        // Until now an origin could find the piece in its cache, and take it for current.
        control.note_detach();
        Ok(ended)
    }
}
