//! Pinned host buffers, and the pipelines through them into and out of a device.

use super::driver::{Gpu, Owner};
use super::{AsyncCopy, find};
use crate::base::bytes::Span;
use crate::base::{Error, Result, fork};
use memmap2::{MmapMut, MmapRaw};
use parking_lot::Mutex;
use std::collections::VecDeque;

const SMALLEST: usize = 16 << 10;

/// Pinning takes as long as copying a megabyte, so this many bytes are kept for reuse.
const MOST_SPARE: usize = 64 << 20;

/// A copy of this size takes as long as starting one.
const CHUNK: usize = 256 << 10;

/// The most chunks of one upload that are under way.
const CHUNKS_AT_ONCE: usize = 8;

struct Block {
    /// Before the memory, so that it is dropped first.
    _pin: Option<Owner>,
    memory: MmapRaw,
}

/// By the logarithm of their size, with the bytes of all.
static SPARE: Mutex<([Vec<Block>; usize::BITS as usize], usize)> =
    Mutex::new(([const { Vec::new() }; usize::BITS as usize], 0));

pub(super) fn free_spare() {
    let mut spare = SPARE.lock();
    spare.0.iter_mut().for_each(Vec::clear);
    spare.1 = 0;
}

/// Host memory that any GPU copies to and from without the CPU. What it holds at first means nothing.
pub(crate) struct Staging(Option<Block>);

impl Staging {
    /// At least `len` bytes, for copies with the device memory at `device`.
    pub(crate) fn new(device: *const u8, len: usize) -> Result<Self> {
        let len = len.max(SMALLEST).next_power_of_two();
        let mut spare = SPARE.lock();
        if let Some(block) = spare.0[len.ilog2() as usize].pop() {
            spare.1 -= len;
            return Ok(Self(Some(block)));
        }
        drop(spare);
        let memory = MmapMut::map_anon(len).map(MmapRaw::from);
        let memory = memory.map_err(|cause| Error::system(format!("stage {len} bytes"), cause))?;
        let start = memory.as_mut_ptr().expose_provenance();
        // Memory that is not pinned is only slower.
        let pin = |gpu: &Gpu| {
            let pin = gpu.driver.pin_host(gpu.number, start..start + len);
            pin.inspect_err(|cause| log::info!("a buffer for {gpu} is not pinned: {cause}")).ok()
        };
        Ok(Self(Some(Block { _pin: find(device).and_then(|it| pin(it.gpu?)), memory })))
    }

    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.0.as_ref().map_or(std::ptr::null_mut(), |block| block.memory.as_mut_ptr())
    }

    fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |block| block.memory.len())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let len = self.len();
        if fork::is_child() {
            return std::mem::forget(self.0.take());
        }
        if len > MOST_SPARE {
            return;
        }
        let (mut spare, mut evicted) = (SPARE.lock(), Vec::new());
        // Those of the size that has most bytes make room, or else this size would be pinned anew each time.
        while spare.1 + len > MOST_SPARE {
            let fullest =
                spare.0.iter_mut().enumerate().max_by_key(|(power, all)| all.len() << power);
            let Some(block) = fullest.and_then(|it| it.1.pop()) else { break };
            spare.1 -= block.memory.len();
            evicted.push(block);
        }
        spare.1 += len;
        spare.0[len.ilog2() as usize].extend(self.0.take());
        drop((spare, evicted));
    }
}

/// Bytes that arrive piece by piece on their way into a device. Adjacent ones share a copy.
#[derive(Default)]
pub(crate) struct Upload {
    /// Each with the position at which it ends, and its tag.
    running: VecDeque<(AsyncCopy, Staging, u64, u32)>,
    /// Whose are the bytes that are not started. A failure comes with it.
    pub(crate) tag: u32,
    /// With the address that its bytes go to, and their number.
    filling: Option<(Staging, usize, usize)>,
    /// How many bytes it has taken, and how many of the first have arrived or failed.
    position: u64,
    done: u64,
    errors: VecDeque<(u32, Error)>,
}

impl Upload {
    /// Has `fill` write up to `most` bytes that belong at `to`, and returns how many that says it has.
    ///
    /// # Safety
    /// The memory at `to`, and that of the earlier bytes which are not [started](Self::start), is
    /// writable now, and until it has arrived.
    pub(crate) unsafe fn fill(
        &mut self,
        to: *mut u8,
        most: usize,
        fill: impl FnOnce(*mut u8) -> usize,
    ) -> Result<usize> {
        let continues =
            |it: &(Staging, usize, usize)| it.1 + it.2 == to.addr() && most <= it.0.len() - it.2;
        if !self.filling.as_ref().is_some_and(continues) {
            // SAFETY: the caller's promise.
            unsafe { self.start() };
            self.filling = Some((Staging::new(to, most.max(CHUNK))?, to.expose_provenance(), 0));
        }
        let Some((staging, _, filled)) = &mut self.filling else { return Ok(0) };
        let len = fill(staging.as_ptr().wrapping_add(*filled));
        (*filled, self.position) = (*filled + len, self.position + len as u64);
        if *filled >= CHUNK {
            // SAFETY: the caller's promise.
            unsafe { self.start() };
        }
        Ok(len)
    }

    /// Starts the copy of the bytes that wait for more.
    ///
    /// # Safety
    /// As for [`Self::fill`].
    pub(crate) unsafe fn start(&mut self) {
        let Some((staging, to, len)) = self.filling.take() else { return };
        // A frame cannot be put back, and the bus is faster than any lane, so this is rare and short.
        if self.running.len() == CHUNKS_AT_ONCE {
            let outcome = self.running[0].0.wait();
            self.end_first(outcome);
        }
        let (from, to) =
            (Span { ptr: staging.as_ptr(), len }, std::ptr::with_exposed_provenance_mut(to));
        // SAFETY: the caller's promise, and the buffer is kept with its copy.
        self.running.push_back((
            unsafe { AsyncCopy::start(from, to, None) },
            staging,
            self.position,
            self.tag,
        ));
    }

    /// Drops the bytes that are not started. Returns whether there were any.
    pub(crate) fn discard(&mut self) -> bool {
        self.filling.take().is_some()
    }

    fn end_first(&mut self, outcome: Result<()>) {
        let Some((_, _, position, tag)) = self.running.pop_front() else { return };
        let is_new = self.errors.back().is_none_or(|last| last.0 != tag);
        self.errors.extend(outcome.err().filter(|_| is_new).map(|error| (tag, error)));
        self.done = position;
    }

    /// Takes in what has arrived, and returns the next failure with its tag.
    pub(crate) fn poll(&mut self) -> Option<(u32, Error)> {
        super::poll();
        while let Some(outcome) = self.running.front().and_then(|it| it.0.outcome()) {
            self.end_first(outcome);
        }
        self.errors.pop_front()
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// Whether all up to an earlier [position](Self::position) has arrived, and no failure is untold.
    pub(crate) fn has_reached(&self, position: u64) -> bool {
        self.errors.is_empty()
            && (self.done >= position || self.running.is_empty() && self.filling.is_none())
    }

    pub(crate) fn is_copying(&self) -> bool {
        !self.running.is_empty()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.has_reached(self.position)
    }
}

/// Bytes on their way out of a device, of which the first can be used before the last are there.
pub(crate) struct Download {
    /// One for each chunk that is not known to be there.
    running: VecDeque<AsyncCopy>,
    staging: Staging,
    ready: usize,
    error: Option<Error>,
}

impl Download {
    /// A reader should take no more than this at a time.
    pub(crate) const PIECE: usize = CHUNK;

    /// # Safety
    /// The bytes are readable until they have all been copied.
    pub(crate) unsafe fn start(mut from: Span) -> Result<Self> {
        let staging = Staging::new(from.ptr, from.len)?;
        let running = (0..from.len).step_by(CHUNK).map(|offset| {
            // SAFETY: the caller's promise, and the buffer is kept with its copies.
            unsafe {
                AsyncCopy::start(from.take(CHUNK), staging.as_ptr().wrapping_add(offset), None)
            }
        });
        Ok(Self { running: running.collect(), staging, ready: 0, error: None })
    }

    /// The `len` bytes at `offset`, once they are there.
    pub(crate) fn bytes(&mut self, offset: usize, len: usize) -> Result<Option<Span>> {
        super::poll();
        while let Some(outcome) = self.running.front().and_then(AsyncCopy::outcome) {
            self.error = self.error.take().or(outcome.err());
            self.running.pop_front();
            self.ready += CHUNK;
        }
        self.error.clone().map_or(Ok(()), Err)?;
        Ok((offset + len <= self.ready)
            .then(|| Span { ptr: self.staging.as_ptr().wrapping_add(offset), len }))
    }
}
