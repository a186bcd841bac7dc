//! A queue of frames from one writer to one reader, in memory that both map.
//!
//! A frame is announced by a slot, whose number tells it from what the last lap left. A short one
//! lies in its slot, so that it crosses between cores as one cache line. A long one lies in `data`,
//! at a place that both sides work out from the lengths alone.

use crate::base::bytes::Span;
use crate::base::os::{prefetch, prefetch_for_store};
use crate::base::racing;
use crate::base::sync::{AtomicU32, AtomicU64, full_fence};
use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

const SLOTS: u32 = 128;
const INLINE: usize = 120;
const DATA: usize = 256 << 10;
const LINE: usize = 64;
/// Beyond this the CPU notices a stream by itself.
const FETCHED_AHEAD: usize = 8448;
/// The writer takes the line of this later slot early, so that a burst waits for none.
const SLOTS_AHEAD: u32 = 4;
/// Far longer than a store takes to reach another core.
const STORE_DELAY: Duration = Duration::from_micros(10);

pub(super) const LONGEST_FRAME: usize = 65 << 10;
const _: () = assert!(LONGEST_FRAME >= size_of::<u64>() + crate::base::MAX_FRAME);
pub(super) const BYTES: usize = size_of::<Layout>();

#[repr(C, align(128))]
struct OwnLines<T>(T);

#[repr(C, align(128))]
struct Slot {
    /// One more than the frames before it. Stored last.
    number: AtomicU32,
    len: AtomicU32,
    bytes: UnsafeCell<[u8; INLINE]>,
}

/// Seldom written, so that it stays in the writer's cache.
#[repr(C)]
pub(super) struct Header {
    /// The id of the writer's engine.
    pub(super) writer: AtomicU64,
    /// The context that is to read it, if it is offered through the control page.
    pub(super) context: AtomicU32,
    pub(super) state: AtomicU32,
    /// The reader's, once it has accepted.
    pub(super) wake_address: AtomicU64,
    reader_sleeps: AtomicU32,
    /// Set once the writer may look at `reader_sleeps` before its frame can be seen.
    writer_skips_fences: AtomicU32,
}

#[repr(C)]
struct Layout {
    header: OwnLines<Header>,
    /// The reader's [`Position`]. The writer looks seldom, unless it seems to have no room.
    taken: OwnLines<AtomicU64>,
    slots: [Slot; SLOTS as usize],
    data: UnsafeCell<[u8; DATA]>,
}

/// Frames and bytes of `data` so far. Both wrap.
#[derive(Clone, Copy, Default)]
struct Position {
    frames: u32,
    bytes: u32,
}

impl Position {
    /// Where in `data` a frame of this length goes, and the position after it.
    #[inline]
    fn advance(self, len: usize) -> (Option<usize>, Self) {
        let frames = self.frames.wrapping_add(1);
        if len <= INLINE {
            return (None, Self { frames, ..self });
        }
        let (offset, len) = (self.bytes as usize % DATA, len.next_multiple_of(128));
        let skipped = if offset + len > DATA { DATA - offset } else { 0 };
        let bytes = self.bytes.wrapping_add((skipped + len) as u32);
        (Some((offset + skipped) % DATA), Self { frames, bytes })
    }
}

/// One side of a queue; it either pushes or pops.
pub(super) struct End {
    layout: *const Layout,
    position: Position,
    /// For the writer: where it last saw the reader.
    taken: Position,
    /// For the reader: a frame is still being read, so no room goes back to the writer.
    is_lending: bool,
}

impl End {
    /// # Safety
    /// `memory` has [`BYTES`] bytes that start out as zero, is page-aligned, and outlives the end.
    pub(super) unsafe fn new(memory: *mut u8) -> Self {
        let (position, taken) = Default::default();
        Self { layout: memory.cast(), position, taken, is_lending: false }
    }

    #[inline]
    fn layout(&self) -> &Layout {
        // SAFETY: `new` was promised so; it is all atomics and cells.
        unsafe { &*self.layout }
    }

    pub(super) fn header(&self) -> &Header {
        &self.layout().header.0
    }

    #[inline]
    fn slot(&self) -> &Slot {
        &self.layout().slots[(self.position.frames % SLOTS) as usize]
    }

    #[inline]
    pub(super) fn slot_address(&self, ahead: u32) -> usize {
        let index = self.position.frames.wrapping_add(ahead) % SLOTS;
        std::ptr::from_ref(&self.layout().slots[index as usize]).addr()
    }

    #[inline]
    fn place(&self, offset: Option<usize>) -> *mut u8 {
        match offset {
            None => self.slot().bytes.get().cast(),
            Some(offset) => self.layout().data.get().cast::<u8>().wrapping_add(offset),
        }
    }

    #[inline]
    fn has_room_up_to(&self, next: Position) -> bool {
        next.frames.wrapping_sub(self.taken.frames) <= SLOTS
            && next.bytes.wrapping_sub(self.taken.bytes) as usize <= DATA
    }

    /// Reads how far the reader has come, which may cost a cache line's trip.
    #[inline]
    fn refresh(&mut self) -> &Self {
        let taken = self.layout().taken.0.load(Acquire);
        self.taken = Position { frames: taken as u32, bytes: (taken >> 32) as u32 };
        self
    }

    /// False if there is no room. A frame that it `streams` goes past the caches.
    ///
    /// # Safety
    /// The pieces are readable, and with the word no longer than [`LONGEST_FRAME`].
    #[inline(always)]
    pub(super) unsafe fn push(
        &mut self,
        word: u64,
        [head, tail]: [Span; 2],
        streams: bool,
    ) -> bool {
        let len = size_of::<u64>() + head.len + tail.len;
        let Some((to, next)) = self.reserve(len) else { return false };
        // SAFETY: the caller's promise; the reader is done with this place, which is aligned.
        unsafe {
            to.cast::<u64>().write(word);
            let to = to.add(size_of::<u64>());
            if streams {
                racing::stream(head.ptr, to, head.len);
                racing::stream(tail.ptr, to.add(head.len), tail.len);
            } else {
                head.copy_to(to);
                tail.copy_to(to.add(head.len));
            }
        }
        self.commit(len, next);
        true
    }

    /// Has `write` fill in the `len` bytes after the word. False if there is no room.
    #[inline(always)]
    pub(super) fn push_with(
        &mut self,
        word: u64,
        len: usize,
        write: impl FnOnce(&mut [u8]),
    ) -> bool {
        if len > LONGEST_FRAME - size_of::<u64>() {
            return false;
        }
        let Some((to, next)) = self.reserve(size_of::<u64>() + len) else { return false };
        // SAFETY: the reader is done with this place, which is aligned and initialised.
        unsafe {
            write(std::slice::from_raw_parts_mut(to.add(size_of::<u64>()), len));
            to.cast::<u64>().write(word);
        }
        self.commit(size_of::<u64>() + len, next);
        prefetch_for_store(self.slot_address(SLOTS_AHEAD));
        true
    }

    /// For this many bytes after the word.
    pub(super) fn has_room_for(&mut self, len: usize) -> bool {
        len <= LONGEST_FRAME - size_of::<u64>() && self.reserve(size_of::<u64>() + len).is_some()
    }

    /// Where the next frame goes, if there is room, and the position after it.
    #[inline(always)]
    fn reserve(&mut self, len: usize) -> Option<(*mut u8, Position)> {
        let (offset, next) = self.position.advance(len);
        let has_room = self.has_room_up_to(next) || self.refresh().has_room_up_to(next);
        has_room.then(|| (self.place(offset), next))
    }

    #[inline(always)]
    fn commit(&mut self, len: usize, next: Position) {
        let slot = self.slot();
        slot.len.store(len as u32, Relaxed);
        slot.number.store(next.frames, Release);
        self.position = next;
    }

    /// As [`Self::take_wish_to_be_woken`], but the writer does not wait for its frame's line. The
    /// reader waits instead, when it is about to sleep.
    #[inline(always)]
    pub(super) fn take_wish_without_fence(&self) -> bool {
        let Header { reader_sleeps, writer_skips_fences, .. } = self.header();
        if writer_skips_fences.load(Relaxed) == 0 {
            writer_skips_fences.store(1, Relaxed);
            full_fence();
        }
        std::sync::atomic::compiler_fence(SeqCst);
        reader_sleeps.load(Relaxed) != 0 && reader_sleeps.swap(0, Relaxed) != 0
    }

    /// After a push. Either this sees the reader's wish, or the reader sees the frame.
    #[inline]
    pub(super) fn take_wish_to_be_woken(&self) -> bool {
        full_fence();
        let sleeps = &self.header().reader_sleeps;
        sleeps.load(Relaxed) != 0 && sleeps.swap(0, Relaxed) != 0
    }

    /// False if a frame has come already.
    pub(super) fn ask_to_be_woken(&self) -> bool {
        // The writer that ends an earlier wish wakes the reader afterwards.
        if self.header().reader_sleeps.load(Relaxed) != 0 {
            return !self.has_frame();
        }
        self.header().reader_sleeps.store(1, Relaxed);
        full_fence();
        if self.header().writer_skips_fences.load(Relaxed) != 0 {
            // A frame that is later still only waits for the sleep's time-out.
            let since = Instant::now();
            while !self.has_frame() && since.elapsed() < STORE_DELAY {
                std::hint::spin_loop();
            }
        }
        !self.has_frame()
    }

    #[inline]
    pub(super) fn has_frame(&self) -> bool {
        self.slot().number.load(Acquire) == self.position.frames.wrapping_add(1)
    }

    /// The frame that has come, with its word, and the position after it.
    #[inline(always)]
    fn front(&self) -> (u64, Span, Position) {
        let len = (self.slot().len.load(Relaxed) as usize).clamp(size_of::<u64>(), LONGEST_FRAME);
        let (offset, next) = self.position.advance(len);
        let ptr = self.place(offset).cast_const();
        if offset.is_some() {
            // Asked for together, the lines cross in the time of a few.
            (ptr.addr()..ptr.addr() + len.min(FETCHED_AHEAD)).step_by(LINE).for_each(prefetch);
        }
        // SAFETY: it is aligned within the layout, and the writer keeps off until `taken` moves.
        (unsafe { ptr.cast::<u64>().read() }, Span { ptr, len }, next)
    }

    /// The next frame's word and the bytes after it, if that has come and `is_wanted`. They stay
    /// until [`Self::take_back`].
    #[inline(always)]
    pub(super) fn lend(&mut self, is_wanted: impl Fn(u64) -> bool) -> Option<(u64, Span)> {
        if !self.has_frame() {
            return None;
        }
        let (word, Span { ptr, len }, next) = self.front();
        if !is_wanted(word) {
            return None;
        }
        (self.position, self.is_lending) = (next, true);
        Some((word, Span { ptr: ptr.wrapping_add(size_of::<u64>()), len: len - size_of::<u64>() }))
    }

    #[inline]
    pub(super) fn is_lending(&self) -> bool {
        self.is_lending
    }

    #[inline]
    pub(super) fn take_back(&mut self) {
        self.is_lending = false;
        self.give_room_back();
    }

    /// Gives `read` the frames that have come, each with its word, until it declines one or has had
    /// `most`. Returns how many it has had.
    #[inline(never)]
    pub(super) fn pop(&mut self, most: usize, mut read: impl FnMut(u64, &[u8]) -> bool) -> usize {
        let (mut count, mut end) = (0, Self { ..*self });
        while count < most && end.has_frame() {
            let (word, Span { ptr, len }, next) = end.front();
            // SAFETY: as in `front`.
            if !read(word, unsafe { std::slice::from_raw_parts(ptr, len) }) {
                break;
            }
            (end.position, count) = (next, count + 1);
            if len > DATA / 16 {
                // The writer may be waiting for just this room.
                end.give_room_back();
            }
        }
        self.position = end.position;
        self.give_room_back();
        count
    }

    #[inline]
    fn give_room_back(&self) {
        let Position { frames, bytes } = self.position;
        if !self.is_lending {
            self.layout().taken.0.store(u64::from(bytes) << 32 | u64::from(frames), Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::VecDeque;

    fn ends(memory: &mut memmap2::MmapMut) -> [End; 2] {
        let memory = memory.as_mut_ptr();
        // SAFETY: each test keeps its fresh mapping.
        [(); 2].map(|()| unsafe { End::new(memory) })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 24,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn frames_come_out_whole_and_in_order(
            lens in prop::collection::vec(prop_oneof![0..130usize, 0..LONGEST_FRAME - 7], 600),
            shrink in prop_oneof![Just(1usize), Just(500)],
            most in 1..200usize,
        ) {
            let mut memory = memmap2::MmapMut::map_anon(BYTES).unwrap();
            let [mut writer, mut reader] = ends(&mut memory);
            // Both counts wrap during the test.
            let start = Position { frames: u32::MAX - 300, bytes: 0u32.wrapping_sub(DATA as u32) };
            (writer.position, writer.taken, reader.position) = (start, start, start);
            reader.pop(0, |_, _| true);
            let mut under_way = VecDeque::new();
            for (word, len) in (0u64..).zip(lens) {
                let body = vec![word as u8; len / shrink];
                let (head, tail) = body.split_at(body.len() / 3);
                let mut push = || match word % 3 {
                    0 => writer.push_with(word, body.len(), |room| room.copy_from_slice(&body)),
                    // SAFETY: slices are readable.
                    kind => unsafe { writer.push(word, [head, tail].map(Span::of), kind == 1) },
                };
                while !push() {
                    let check = |_, frame: &[u8]| under_way.pop_front().as_deref() == Some(frame);
                    prop_assert!(reader.pop(most, check) > 0);
                }
                under_way.push_back([&word.to_ne_bytes(), &body[..]].concat());
            }
            reader.pop(usize::MAX, |_, frame| under_way.pop_front().as_deref() == Some(frame));
            prop_assert!(under_way.is_empty() && !reader.has_frame());
        }
    }

    #[test]
    fn a_lent_frame_keeps_its_room_while_later_ones_are_read() {
        let mut memory = memmap2::MmapMut::map_anon(BYTES).unwrap();
        let [mut writer, mut reader] = ends(&mut memory);
        assert!(writer.push_with(7, 1000, |room| room.fill(7)));
        assert!(reader.lend(|word| word != 7).is_none());
        let (_, lent) = reader.lend(|word| word == 7).unwrap();
        while writer.push_with(8, 1000, |room| room.fill(8)) {
            assert_eq!(reader.pop(1, |word, _| word == 8), 1);
        }
        // SAFETY: it has not been taken back.
        assert_eq!(unsafe { std::slice::from_raw_parts(lent.ptr, lent.len) }, [7; 1000]);
        reader.take_back();
        assert!(writer.push_with(9, 1000, |_| ()));
    }

    /// The fourth frame takes the room of the first, and loom fails the model if the two race.
    #[test]
    fn on_weak_memory_a_frame_is_whole_and_its_room_is_not_reused_early() {
        use loom::{cell::UnsafeCell, sync::Arc, thread};
        crate::base::sync::check(16, || {
            let mut memory = memmap2::MmapMut::map_anon(BYTES).unwrap();
            let [mut writer, mut reader] = ends(&mut memory);
            let rooms = Arc::new([(); 3].map(|()| UnsafeCell::new(())));
            let written = rooms.clone();
            let writing = thread::spawn(move || {
                for (word, room) in (0..4).zip(written.iter().cycle()) {
                    while !writer.push_with(word, LONGEST_FRAME - 8, |_| room.with_mut(|_| ())) {
                        thread::yield_now();
                    }
                }
            });
            for (expected, room) in (0..4).zip(rooms.iter().cycle()) {
                let read = |word, frame: &[u8]| {
                    assert_eq!((word, frame.len()), (expected, LONGEST_FRAME));
                    room.with(|_| true)
                };
                while reader.pop(1, read) == 0 {
                    thread::yield_now();
                }
            }
            writing.join().unwrap();
        });
    }

    #[test]
    fn on_weak_memory_no_reader_sleeps_through_a_frame() {
        crate::base::sync::check(16, || {
            let mut memory = memmap2::MmapMut::map_anon(BYTES).unwrap();
            let [mut writer, reader] = ends(&mut memory);
            let waking = loom::thread::spawn(move || {
                writer.push_with(1, 0, |_| ()) && writer.take_wish_to_be_woken()
            });
            let sleeps = reader.ask_to_be_woken();
            assert!(waking.join().unwrap() || !sleeps);
        });
    }

    #[test]
    fn a_sleeper_is_woken_once_or_sees_the_frame() {
        let mut memory = memmap2::MmapMut::map_anon(BYTES).unwrap();
        let [mut writer, reader] = ends(&mut memory);
        assert!(!writer.take_wish_to_be_woken() && reader.ask_to_be_woken());
        // SAFETY: empty pieces are readable.
        assert!(unsafe { writer.push(1, [Span::EMPTY; 2], false) });
        assert!(writer.take_wish_to_be_woken() && !writer.take_wish_to_be_woken());
        assert!(!reader.ask_to_be_woken());
    }
}
