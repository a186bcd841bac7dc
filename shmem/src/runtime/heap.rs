//! The symmetric heap: every PE makes the same calls, and so gets the same offsets.

use super::Runtime;
use super::memory::HEAP_ALIGNMENT;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fill {
    Anything,
    Zeros,
}

impl Runtime {
    /// Collective, and a barrier. `alignment` is a power of two.
    pub(crate) fn allocate(&self, len: usize, alignment: usize, fill: Fill) -> Result<*mut u8> {
        let mut allocator = self.allocator.lock();
        let block = (alignment <= HEAP_ALIGNMENT).then(|| allocator.allocate(len, alignment));
        drop(allocator);
        let block = block.flatten();
        let offset = block.as_ref().map(|block| block.offset);
        if let Err(error) = self.agree_on(offset.unwrap_or(usize::MAX), len) {
            offset.and_then(|offset| self.allocator.lock().release(offset));
            return Err(error);
        }
        let block = block.ok_or(Error::HeapFull { len, heap: self.base.memory.heap_len() })?;
        let address = self.base.memory.heap().wrapping_add(block.offset);
        if fill == Fill::Zeros {
            // SAFETY: the block is ours, and every PE is done with what lay there before.
            unsafe { address.write_bytes(0, block.dirty) };
            self.world.sync()?;
        }
        Ok(address)
    }

    /// A barrier that also catches PEs whose heaps would no longer be alike.
    fn agree_on(&self, offset: usize, len: usize) -> Result<()> {
        self.default.quiet()?;
        let mut extremes = [len, !len, offset, !offset];
        self.world
            .with_group(|group, context| group.allreduce(context, &mut extremes, Ord::max))?;
        let (most, least) = (extremes[0], !extremes[1]);
        if most != least {
            return Err(Error::invalid(format!(
                "one PE asks for {least} bytes and another for {most}; all pass the same size"
            )));
        }
        if extremes[2] != !extremes[3] {
            return Err(Error::invalid(
                "the PEs' heaps differ; all allocate and free the same blocks, with the same alignment",
            ));
        }
        Ok(())
    }

    /// The offset and length of the block that starts at `address`.
    fn block(&self, address: *mut u8) -> Result<(usize, usize)> {
        let offset = (address as usize).wrapping_sub(self.base.memory.heap() as usize);
        let len = self.allocator.lock().len_of(offset).ok_or_else(|| {
            Error::invalid(format!(
                "{address:p} is not a block of the symmetric heap, or was freed already"
            ))
        })?;
        Ok((offset, len))
    }

    /// A local act.
    pub(crate) fn release(&self, address: *mut u8) -> Result<()> {
        let (offset, _) = self.block(address)?;
        self.allocator.lock().release(offset);
        Ok(())
    }

    /// Collective, with a barrier before and after. On failure the block is as it was.
    pub(crate) fn reallocate(&self, address: *mut u8, len: usize) -> Result<*mut u8> {
        let (offset, old_len) = self.block(address)?;
        self.agree_on(offset, len)?;
        if self.allocator.lock().resize(offset, len) {
            return Ok(address);
        }
        let moved = self.allocate(len, 1, Fill::Anything)?;
        // SAFETY: both blocks are ours, and the new one is the longer.
        unsafe { moved.copy_from_nonoverlapping(address, old_len) };
        self.release(address)?;
        self.world.sync()?;
        Ok(moved)
    }
}
