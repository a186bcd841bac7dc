//! Operations that the origin applies itself: in mapped memory, or between two kernel copies.

use super::{Action, Items, MOST_UNDER_STRIPES, Operation};
use crate::control::{Control, Held, Mask, covering};
use crate::datatype::Datatype;
use crate::raw::RawWindow;
use crate::raw::target::{Piece, Target};
use crate::{Error, Result};
use ferry_btl::Context;
use std::ops::Range;
use std::time::Duration;

/// Room for bytes on their way. Small operations allocate nothing.
struct Scratch {
    small: [u8; 64],
    large: Vec<u8>,
}

impl Scratch {
    fn new() -> Self {
        Self { small: [0; 64], large: Vec::new() }
    }

    fn room(&mut self, len: usize) -> *mut u8 {
        if len <= self.small.len() {
            return self.small.as_mut_ptr();
        }
        self.large.reserve(len);
        self.large.as_mut_ptr()
    }
}

impl Operation<'_> {
    /// Calls `apply` for each piece of the packed stream, with its source and its result packed.
    /// It stops at a piece that `apply` declines, and returns how many bytes precede that.
    ///
    /// # Safety
    /// The contract of the operations.
    pub(super) unsafe fn in_pieces(
        &self,
        mut apply: impl FnMut(Range<usize>, *const u8, *mut u8) -> Result<bool>,
    ) -> Result<usize> {
        let (mut sources, mut results) = (Scratch::new(), Scratch::new());
        for start in (0..self.len).step_by(MOST_UNDER_STRIPES) {
            let range = start..self.len.min(start + MOST_UNDER_STRIPES);
            let place_of = |items: &Items<'_>, scratch: &mut Scratch| {
                items.run().map_or_else(|| scratch.room(range.len()), |run| run.wrapping_add(start))
            };
            let (from, into) =
                (place_of(&self.source, &mut sources), place_of(&self.result, &mut results));
            // SAFETY: the caller's promise, and the scratch has room.
            unsafe {
                if self.source.run().is_none() {
                    self.pack(range.clone(), from);
                }
                if !apply(range.clone(), from, into)? {
                    return Ok(start);
                }
                if self.result.run().is_none() {
                    self.result.datatype.unpack(self.result.base, self.result.count, range, into);
                }
            }
        }
        Ok(self.len)
    }
}

impl RawWindow {
    #[inline(always)]
    pub(super) fn hold_stripes<'a>(&self, control: &'a Control, mask: Mask) -> Result<Held<'a>> {
        control
            .stripes()
            .try_lock(mask, self.rank())
            .or_else(|_| self.wait_for_stripes(control, mask))
    }

    /// Makes no progress, which would run code that wants the stripes it has.
    #[cold]
    fn wait_for_stripes<'a>(&self, control: &'a Control, mask: Mask) -> Result<Held<'a>> {
        let (mut tries, mut stall) = (0u32, ferry_btl::Stall::default());
        control.stripes().lock(mask, self.rank(), |holder| {
            tries = tries.saturating_add(1);
            match tries {
                // Each try takes the line from the holder, so leave it alone for a while.
                ..64 => (0..8 << tries.min(3)).for_each(|_| std::hint::spin_loop()),
                64..256 => std::thread::yield_now(),
                _ if self.is_lost(holder) => return Err(Error::HolderLost { rank: holder }),
                _ => {
                    let what = || format!("rank {} to finish an accumulate", self.peer(holder));
                    stall.warn_if_due(self.engine(), what);
                    std::thread::sleep(Duration::from_micros(tries.min(4000).into()) / 4)
                }
            }
            Ok(())
        })
    }

    /// # Safety
    /// The contract of the operations. The offsets of the window count from `base`.
    pub(super) unsafe fn apply_mapped(
        &self,
        target: &Target,
        base: *mut u8,
        operation: &Operation<'_>,
    ) -> Result<()> {
        let Operation { action, source, result, place, start, .. } = operation;
        let theirs = base.wrapping_offset(*start);
        // SAFETY: the caller's promise, and the operation was located in the window.
        unsafe {
            match action {
                Action::Put => Datatype::copy(
                    (place.datatype, theirs, place.count),
                    (source.datatype, source.base, source.count),
                ),
                Action::Get => Datatype::copy(
                    (result.datatype, result.base, result.count),
                    (place.datatype, theirs, place.count),
                ),
                Action::Update(_) => {
                    let control = target.control.as_ref().ok_or(ferry_btl::Error::Closed)?;
                    operation.in_pieces(|range, mut from, mut into| {
                        let span = match operation.run() {
                            Some(run) => run + range.start as isize..run + range.end as isize,
                            None => operation.span.clone(),
                        };
                        let _held = self.hold_stripes(control, covering(span))?;
                        for stride in place.datatype.strides(place.count, range) {
                            action.apply(&stride, theirs, from, into, self.is_lock_free);
                            let len = stride.block * stride.count;
                            (from, into) = (from.wrapping_add(len), into.wrapping_add(len));
                        }
                        Ok(true)
                    })?;
                }
            }
        }
        Ok(())
    }

    /// Reads, updates and writes back, for a target that is not polling. Returns how many of its
    /// bytes are done: none if they have gaps, which must not be written, or if its stripes are out
    /// of reach, and not all if the kernel comes to refuse the copies.
    ///
    /// # Safety
    /// The contract of the operations.
    pub(super) unsafe fn apply_by_copies(
        &self,
        context: &mut Context,
        target: &Target,
        piece: &Piece,
        operation: &Operation<'_>,
    ) -> Result<usize> {
        let (Some(run), Some(control), Action::Update(update)) =
            (operation.run(), &target.control, operation.action)
        else {
            return Ok(0);
        };
        let Some(mut direct) = context.direct(&piece.remote) else { return Ok(0) };
        let mut scratch = Scratch::new();
        // SAFETY: the caller's promise, and the scratch has room.
        unsafe {
            operation.in_pieces(|range, from, into| {
                let (first, len) = (run + range.start as isize, range.len());
                let (offset, bytes) = ((first - piece.start) as usize, scratch.room(len));
                let _held = self.hold_stripes(control, covering(first..first + len as isize))?;
                if !direct.read(offset, bytes, len)? {
                    return Ok(false);
                }
                let writes = update.writes_over(bytes, len, from);
                update.apply_in_place(bytes, len, from, into);
                // A piece is one system call, which the kernel refuses before it writes a byte.
                Ok(!writes || direct.write(offset, bytes, len)?)
            })
        }
    }
}
