//! Bytes that the engine borrows ([`Span`]) or owns ([`Buffer`], from a [`BufferPool`]).

use super::counters::Tally;
use super::{Error, Result};
use crossbeam_queue::ArrayQueue;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Borrowed bytes. Not a slice: they may lie in memory that a peer writes, or outlive the call. The layout is
/// that of an `iovec`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Span {
    pub(crate) ptr: *const u8,
    pub(crate) len: usize,
}

// SAFETY: a span gives no access by itself; whoever reads through it vouches for the memory.
unsafe impl Send for Span {}

impl Span {
    pub(crate) const EMPTY: Self = Self::of(&[]);

    #[inline]
    pub(crate) const fn of(bytes: &[u8]) -> Self {
        Self { ptr: bytes.as_ptr(), len: bytes.len() }
    }

    /// Bytes of another process.
    pub(crate) fn at(address: u64, len: usize) -> Self {
        Self { ptr: std::ptr::without_provenance(address as usize), len }
    }

    /// Splits off and returns the first `most` bytes, or all if there are fewer.
    pub(crate) fn take(&mut self, most: usize) -> Self {
        let (ptr, len) = (self.ptr, self.len.min(most));
        (self.ptr, self.len) = (ptr.wrapping_add(len), self.len - len);
        Self { ptr, len }
    }

    /// # Safety
    /// The span is readable and `to` has room for it.
    #[inline(always)]
    pub(crate) unsafe fn copy_to(self, to: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { crate::base::racing::copy(self.ptr, to, self.len) }
    }
}

/// `ptr::copy`, without the call for a word or two. Exposed memory needs [`super::racing::copy`].
///
/// # Safety
/// As for `ptr::copy`.
#[inline(always)]
pub(crate) unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: every access is inside the two ranges, and reads come before writes.
    unsafe {
        if len == 8 {
            to.cast::<u64>().write_unaligned(from.cast::<u64>().read_unaligned());
        } else if len == 4 {
            to.cast::<u32>().write_unaligned(from.cast::<u32>().read_unaligned());
        } else if len != 0 {
            std::ptr::copy(from, to, len);
        }
    }
}

const LINE: usize = 64;

#[repr(C, align(64))]
struct Line([u8; LINE]);

/// A growing run of bytes whose storage is aligned to a cache line.
#[derive(Default)]
pub(crate) struct Buffer {
    /// Bytes `start..end` of these are initialised.
    lines: Vec<MaybeUninit<Line>>,
    start: usize,
    end: usize,
}

impl Buffer {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.end - self.start
    }

    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.lines.len() * LINE
    }

    /// Empties the buffer such that its byte number `offset` will start a cache line.
    #[inline]
    pub(crate) fn clear_aligning(&mut self, offset: usize) {
        self.start = offset.wrapping_neg() % LINE;
        self.end = self.start;
        self.reserve(0);
    }

    #[inline(always)]
    fn reserve(&mut self, more: usize) {
        if self.end.saturating_add(more) > self.capacity() {
            self.lines = Self::enlarged(std::mem::take(&mut self.lines), self.end, more);
        }
    }

    /// By value: lending the buffer here would keep it out of registers on the fast path too.
    #[cold]
    #[inline(never)]
    fn enlarged(lines: Vec<MaybeUninit<Line>>, end: usize, more: usize) -> Vec<MaybeUninit<Line>> {
        let mut buffer = Self { lines, start: 0, end };
        if !buffer.grow(more) {
            std::alloc::handle_alloc_error(std::alloc::Layout::new::<Line>());
        }
        buffer.lines
    }

    /// Makes room for `more` bytes; false if there is not that much memory.
    #[cold]
    pub(crate) fn grow(&mut self, more: usize) -> bool {
        let lines = self.end.saturating_add(more).div_ceil(LINE).max(4);
        let missing = lines.saturating_sub(self.lines.len());
        if self.lines.try_reserve(missing).is_err() {
            return false;
        }
        // SAFETY: the elements are `MaybeUninit`.
        unsafe { self.lines.set_len(self.lines.capacity()) };
        true
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        // SAFETY: a slice is readable, and all of the new bytes are written.
        unsafe { copy(bytes.as_ptr(), self.extend(bytes.len()), bytes.len()) }
    }

    /// # Safety
    /// The span is readable.
    #[inline(always)]
    pub(crate) unsafe fn push_span(&mut self, bytes: Span) {
        // SAFETY: the caller's promise; all of the new bytes are written.
        unsafe { bytes.copy_to(self.extend(bytes.len)) }
    }

    /// Appends `len` bytes and returns their address.
    ///
    /// # Safety
    /// The caller writes all of them, or truncates, before the buffer is read.
    #[inline(always)]
    pub(crate) unsafe fn extend(&mut self, len: usize) -> *mut u8 {
        self.reserve(len);
        let at = self.lines.as_mut_ptr().cast::<u8>().wrapping_add(self.end);
        self.end += len;
        at
    }

    #[inline]
    pub(crate) fn push_zeros(&mut self, len: usize) -> &mut [u8] {
        // SAFETY: all of the new bytes are written before they are lent.
        unsafe {
            let at = self.extend(len);
            match len {
                8 => at.cast::<u64>().write_unaligned(0),
                _ => at.write_bytes(0, len),
            }
            std::slice::from_raw_parts_mut(at, len)
        }
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.end = self.start + len.min(self.len());
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        let at = self.lines.as_ptr().cast::<u8>().wrapping_add(self.start);
        // SAFETY: these bytes are initialised.
        unsafe { std::slice::from_raw_parts(at, self.len()) }
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        let at = self.lines.as_mut_ptr().cast::<u8>().wrapping_add(self.start);
        // SAFETY: these bytes are initialised.
        unsafe { std::slice::from_raw_parts_mut(at, self.len()) }
    }
}

/// Keeps used buffers, so that steady traffic allocates nothing.
#[derive(Default)]
pub(crate) struct BufferPool {
    /// Those that a frame needs, and those of whole long messages.
    small: Vec<Buffer>,
    large: Vec<Buffer>,
    limit: usize,
    pub(crate) bytes: usize,
    pub(crate) misses: u64,
}

impl BufferPool {
    const LARGE: usize = 128 << 10;
    const INITIAL_SIZE: usize = 8 << 10;

    pub(crate) fn new(initial: usize, limit: usize) -> Self {
        let mut pool = Self { limit, ..Self::default() };
        for _ in 0..initial.min(limit).min(1 << 30) / Self::INITIAL_SIZE {
            let mut buffer = Buffer::default();
            buffer.grow(Self::INITIAL_SIZE);
            pool.give(buffer);
        }
        pool
    }

    /// An empty buffer.
    #[inline]
    pub(crate) fn take(&mut self) -> Buffer {
        let spare = self.small.pop();
        self.reuse(spare)
    }

    /// A buffer with a copy of `bytes`.
    #[inline]
    pub(crate) fn copy_of(&mut self, bytes: &[u8]) -> Buffer {
        let mut copy = self.take();
        copy.push(bytes);
        copy
    }

    /// As [`Self::take_for`], with an error for the embedder.
    pub(crate) fn for_payload(&mut self, len: usize) -> Result<Buffer> {
        let lack = || Error::system(format!("buffer a payload of {len} bytes"), "out of memory");
        self.take_for(len).ok_or_else(lack)
    }

    /// An empty buffer with room for `len` bytes however they are aligned, if there is that much.
    pub(crate) fn take_for(&mut self, len: usize) -> Option<Buffer> {
        let len = len.checked_add(LINE)?;
        let fits = |buffer: &Buffer| (len..len.saturating_mul(4)).contains(&buffer.capacity());
        let spare = match self.large.iter().rposition(fits) {
            _ if len <= Self::LARGE => self.small.pop(),
            Some(place) => Some(self.large.remove(place)),
            None => {
                // Sizes that are no longer asked for make way.
                self.bytes -= self
                    .large
                    .drain(..self.large.len().min(1))
                    .map(|it| it.capacity())
                    .sum::<usize>();
                None
            }
        };
        let mut buffer = self.reuse(spare);
        let is_new = buffer.capacity() == 0;
        buffer.grow(len).then_some(())?;
        if is_new {
            crate::base::os::prefer_huge_pages(buffer.lines.as_mut_ptr().cast(), buffer.capacity());
        }
        Some(buffer)
    }

    #[inline]
    fn reuse(&mut self, spare: Option<Buffer>) -> Buffer {
        let Some(mut buffer) = spare else {
            self.misses += 1;
            return Buffer::default();
        };
        self.bytes -= buffer.capacity();
        (buffer.start, buffer.end) = (0, 0);
        buffer
    }

    #[inline]
    pub(crate) fn give(&mut self, buffer: Buffer) {
        let bytes = buffer.capacity();
        if bytes > 0 && self.bytes + bytes <= self.limit {
            self.bytes += bytes;
            if bytes <= Self::LARGE { &mut self.small } else { &mut self.large }.push(buffer);
        }
    }
}

/// The buffers that a context has lent to the embedder, who may give them back on any thread.
pub(crate) struct Loans {
    returned: ArrayQueue<Buffer>,
    begun: Tally,
    ended: AtomicU64,
}

impl Default for Loans {
    fn default() -> Self {
        Self { returned: ArrayQueue::new(16), begun: Tally::default(), ended: AtomicU64::new(0) }
    }
}

impl Loans {
    /// Called by the holder of the context, whose pool takes back a buffer that was returned.
    pub(crate) fn lend(self: &Arc<Self>, pool: &mut BufferPool) -> Loan {
        self.returned.pop().into_iter().for_each(|returned| pool.give(returned));
        self.begun.add(1);
        Loan(self.clone())
    }

    pub(crate) fn count(&self) -> usize {
        let ended = self.ended.load(Acquire);
        (self.begun.get() - ended) as usize
    }
}

pub(crate) struct Loan(Arc<Loans>);

impl Loan {
    pub(crate) fn give_back(&self, buffer: Buffer) {
        if (1..=4 << 20).contains(&buffer.capacity()) {
            // One that finds no room is freed.
            let _ = self.0.returned.push(buffer);
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.ended.fetch_add(1, Release);
    }
}
