//! Blocks in a GPU's memory, which are copied through the host and never loaded or stored.

use super::{Action, Items};
use crate::datatype::Stride;
use ferry_btl::{MemoryKind, Result, device};

/// The most bytes of an update that are on the host at a time.
const STAGE: usize = 64 << 10;

#[inline(always)]
pub(crate) fn is_on_device(address: *const u8) -> bool {
    device::kind_of(address) != MemoryKind::Host
}

/// Copies the blocks to `packed`, or with `scatters` from there.
///
/// # Safety
/// As for [`Stride::gather`] and [`Stride::scatter`], but either side may be a GPU's.
unsafe fn copy(stride: &Stride, base: *mut u8, packed: *mut u8, scatters: bool) -> Result<()> {
    for part in stride.touched() {
        let blocks = (base.wrapping_offset(stride.offset).wrapping_add(part.start), stride.stride);
        let packed = (packed.wrapping_add(part.start), stride.block as isize);
        let (from, to) = if scatters { (packed, blocks) } else { (blocks, packed) };
        // SAFETY: the caller's promise.
        unsafe { device::copy_lines((from.0, from.1), to, part.len(), stride.count)? };
    }
    Ok(())
}

impl Items<'_> {
    /// Whether the first of their bytes is a GPU's.
    #[inline]
    pub(crate) fn are_on_device(&self) -> bool {
        let span = (self.count > 0).then(|| self.datatype.span(self.count)).flatten();
        span.is_some_and(|span| is_on_device(self.base.wrapping_offset(span.start)))
    }

    /// Copies their first `len` packed bytes to `packed`, or with `unpacks` from there.
    ///
    /// # Safety
    /// Both sides are valid for that.
    pub(crate) unsafe fn copy_packed(
        &self,
        mut packed: *mut u8,
        len: usize,
        unpacks: bool,
    ) -> Result<()> {
        for stride in self.datatype.strides(self.count, 0..len) {
            // SAFETY: the caller's promise.
            unsafe { copy(&stride, self.base, packed, unpacks)? };
            packed = packed.wrapping_add(stride.block * stride.count);
        }
        Ok(())
    }
}

impl Action {
    /// As [`Self::apply`], to blocks on a GPU. The caller holds the stripes of an update.
    ///
    /// # Safety
    /// As for that.
    #[cold]
    pub(crate) unsafe fn apply_on_device(
        &self,
        stride: &Stride,
        base: *mut u8,
        source: *const u8,
        result: *mut u8,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and the stage has room.
        unsafe {
            let update = match self {
                Self::Put => return copy(stride, base, source.cast_mut(), true),
                Self::Get => return copy(stride, base, result, false),
                Self::Update(update) => update,
            };
            let mut stage = Vec::new();
            for (done, piece) in stride.in_pieces(STAGE) {
                let (source, result) = (source.wrapping_add(done), result.wrapping_add(done));
                stage.resize(piece.block * piece.count, 0);
                copy(&piece, base, stage.as_mut_ptr(), false)?;
                let writes = update.writes_over(stage.as_ptr(), piece.block, source);
                let packed = Stride { offset: 0, stride: piece.block as isize, ..piece };
                update.apply(&packed, stage.as_mut_ptr(), source, result);
                if writes {
                    copy(&piece, base, stage.as_mut_ptr(), true)?;
                }
            }
        }
        Ok(())
    }
}
