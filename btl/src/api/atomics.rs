//! Atomics on 32 and 64 bits. A CPU on the target's host applies every one, so they are atomic
//! against each other on every lane, and against the target's own. A handle may
//! [choose a NIC](Context::with_nic_atomics) instead.

use crate::base::Direction;
use crate::base::atomics::{self, Word};
use crate::base::bytes::Span;
use crate::device;
use crate::endpoint::rma::{backlog, keys, nic};
use crate::endpoint::routes::{self, Rail};
use crate::endpoint::{Endpoint, Peer};
use crate::lane::Fetch;
use crate::proto::completions::Hold;
use crate::wire::{self, Request, verb};
use crate::{Answer, AtomicOp, Block, Completion, Context, Counter, Error, Rank, Remote, Result};
use zerocopy::{FromBytes, Immutable, IntoBytes};

mod sealed {
    pub trait Sealed {}
    impl Sealed for u32 {}
    impl Sealed for i32 {}
    impl Sealed for u64 {}
    impl Sealed for i64 {}
}

/// `u32`, `i32`, `u64` or `i64`.
pub trait AtomicWord: sealed::Sealed + Word + Default + FromBytes + IntoBytes + Immutable {}

impl<W: sealed::Sealed + Word + Default + FromBytes + IntoBytes + Immutable> AtomicWord for W {}

/// One atomic on the word at `offset`.
#[derive(Clone, Copy)]
struct Atomic<W> {
    offset: usize,
    /// `None` for a compare-and-swap.
    op: Option<AtomicOp>,
    /// The operand, and the value to compare with.
    operands: [W; 2],
    /// Where the old value goes, which need not be aligned.
    old: Option<*mut W>,
    /// Whether the call waits for room, or else leaves it to the backlog.
    waits: bool,
}

impl<W: AtomicWord> Atomic<W> {
    #[inline(always)]
    fn new(offset: usize, op: Option<AtomicOp>, operands: [W; 2]) -> Self {
        Self { offset, op, operands, old: None, waits: true }
    }
}

impl Context {
    /// Applies `op` to the word at `offset`. It is done after a [flush](Self::flush).
    #[inline]
    pub fn atomic<W: AtomicWord>(
        &mut self,
        to: &Remote,
        offset: usize,
        op: AtomicOp,
        operand: W,
    ) -> Result<()> {
        // SAFETY: there is no result.
        unsafe { self.start_atomic(to, Atomic::new(offset, Some(op), [operand; 2]), None) }
    }

    /// Applies `op` to the word at `offset`, and waits for its old value.
    #[inline]
    pub fn fetch_atomic<W: AtomicWord>(
        &mut self,
        to: &Remote,
        offset: usize,
        op: AtomicOp,
        operand: W,
    ) -> Result<W> {
        self.complete_atomic(to, Atomic::new(offset, Some(op), [operand; 2]))
    }

    /// Stores `new` if the word at `offset` is `expected`, and waits for its old value.
    #[inline]
    pub fn compare_swap<W: AtomicWord>(
        &mut self,
        to: &Remote,
        offset: usize,
        expected: W,
        new: W,
    ) -> Result<W> {
        self.complete_atomic(to, Atomic::new(offset, None, [new, expected]))
    }

    /// Starts a [`Self::fetch_atomic`].
    ///
    /// # Safety
    /// `old`, which need not be aligned, is as the buffer of [`Self::start_get`]. If it is a GPU's,
    /// the call waits for the result.
    #[inline]
    pub unsafe fn start_fetch_atomic<W: AtomicWord>(
        &mut self,
        to: &Remote,
        offset: usize,
        op: AtomicOp,
        operand: W,
        old: *mut W,
        done: Option<&Completion>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.start_fetching(to, Atomic::new(offset, Some(op), [operand; 2]), old, done) }
    }

    /// Starts a [`Self::compare_swap`].
    ///
    /// # Safety
    /// As for [`Self::start_fetch_atomic`].
    #[inline]
    pub unsafe fn start_compare_swap<W: AtomicWord>(
        &mut self,
        to: &Remote,
        offset: usize,
        expected: W,
        new: W,
        old: *mut W,
        done: Option<&Completion>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.start_fetching(to, Atomic::new(offset, None, [new, expected]), old, done) }
    }

    /// A handle to the same region whose 64-bit atomics are all applied by one NIC of its owner,
    /// without the owner's CPU, even if the region is mapped or this rank's own. `None` if this
    /// rank cannot reach that NIC. What the NIC lacks is a loop of its compare-and-swaps, which is
    /// waited for; 32-bit atomics stay with the CPU.
    ///
    /// They are **not** atomic against those of a plain handle. So the ranks that update a word
    /// must agree: all use such a handle, or, if one of them got `None`, none does.
    pub fn with_nic_atomics(&mut self, remote: &Remote) -> Result<Option<Remote>> {
        remote.check_opener(self.core.process())?;
        self.retry(|endpoints| Ok(keys::ask_for_nics(endpoints, remote, 0)?.is_some()))?;
        let chosen = (0..remote.peer.record.lanes.len())
            .find(|&lane| keys::for_nic(remote, 0, lane).is_some());
        let rail = self.atomic_rails(&remote.peer).find(|rail| Some(rail.peers_lane) == chosen);
        Ok(rail.map(|rail| remote.with_atomics_on(rail)))
    }

    /// The NICs of `rank` by which this context could apply atomics, a bit each. This is a local
    /// act, and connects nothing.
    ///
    /// If the owner of a region gets a handle from [`Self::with_nic_atomics`], so does every rank
    /// that finds here all the bits that the owner finds for itself.
    pub fn atomic_nics(&self, rank: Rank) -> Result<u64> {
        let peer = self.core.process().peer(rank)?;
        let bits = self.atomic_rails(&peer).flat_map(|it| 1u64.checked_shl(it.peers_lane as u32));
        Ok(bits.fold(0, |all, bit| all | bit))
    }

    fn atomic_rails(&self, peer: &Peer) -> impl Iterator<Item = Rail> {
        let rails = routes::by_nic(&self.core.endpoints.io, peer);
        rails.filter(|&rail| ["add", "compare_swap"].iter().all(|name| self.has_atomic(rail, name)))
    }

    fn has_atomic(&self, rail: Rail, name: &str) -> bool {
        self.core.process().lanes[rail.lane].capabilities.atomics64.contains(&name)
    }

    #[inline]
    fn complete_atomic<W: AtomicWord>(&mut self, to: &Remote, atomic: Atomic<W>) -> Result<W> {
        let mut old = W::default();
        let atomic = Atomic { old: Some(&raw mut old), ..atomic };
        // SAFETY: it is done at once, or waited for.
        unsafe {
            if !self.try_mapped_atomic(to, atomic)? {
                self.blocking(|context, done| context.issue_atomic(to, atomic, Some(done)))?;
            }
        }
        Ok(old)
    }

    /// # Safety
    /// As for [`Self::start_fetch_atomic`], as in those that follow.
    #[inline]
    unsafe fn start_fetching<W: AtomicWord>(
        &mut self,
        to: &Remote,
        atomic: Atomic<W>,
        old: *mut W,
        done: Option<&Completion>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match device::holds(Span { ptr: old.cast(), len: size_of::<W>() }) {
                true => self.fetch_to_device(to, atomic, old),
                false => self.start_atomic(to, Atomic { old: Some(old), ..atomic }, done),
            }
        }
    }

    /// `operands` are the operand, and the value to compare with.
    ///
    /// # Safety
    /// The block lies in `local`, which is writable until the operation has ended.
    pub(super) unsafe fn post_atomic(
        &mut self,
        to: &Remote,
        (local, word): (Span, Block),
        op: Option<AtomicOp>,
        operands: [u64; 2],
        done: &Hold,
    ) -> Result<()> {
        let old = local.ptr.wrapping_add(word.local).cast_mut();
        // SAFETY: the caller's promise.
        unsafe {
            match word.len {
                4 => self.post_on_word(
                    to,
                    Atomic::new(word.remote, op, operands.map(|it| it as u32)),
                    old.cast(),
                    done,
                ),
                8 => {
                    self.post_on_word(to, Atomic::new(word.remote, op, operands), old.cast(), done)
                }
                len => Err(Error::Invalid(format!("an atomic has 4 or 8 bytes, not {len}"))),
            }
        }
    }

    unsafe fn post_on_word<W: AtomicWord>(
        &mut self,
        to: &Remote,
        atomic: Atomic<W>,
        old: *mut W,
        done: &Hold,
    ) -> Result<()> {
        let posted = Atomic { old: Some(old), waits: false, ..atomic };
        // SAFETY: the caller's promise.
        unsafe {
            if device::holds(Span { ptr: old.cast(), len: size_of::<W>() }) {
                self.fetch_to_device(to, atomic, old)
            } else if self.try_mapped_atomic(to, posted)? {
                Ok(())
            } else {
                self.issue_atomic(to, posted, Some(done))
            }
        }
    }

    #[cold]
    unsafe fn fetch_to_device<W: AtomicWord>(
        &mut self,
        to: &Remote,
        atomic: Atomic<W>,
        old: *mut W,
    ) -> Result<()> {
        // Otherwise the atomic would take effect, and its result be lost.
        device::find(old.cast()).map(|it| it.copier()).transpose()?;
        let value = self.complete_atomic(to, atomic)?;
        // SAFETY: the caller's promise.
        unsafe { device::copy(value.as_bytes().as_ptr(), old.cast(), size_of::<W>()) }
    }

    #[inline]
    unsafe fn start_atomic<W: AtomicWord>(
        &mut self,
        to: &Remote,
        atomic: Atomic<W>,
        done: Option<&Completion>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.try_mapped_atomic(to, atomic)? {
                true => Ok(()),
                false => self.counted(done, |context, done| context.issue_atomic(to, atomic, done)),
            }
        }
    }

    /// Checks the word, and applies the atomic if this CPU may. False if it has done nothing.
    #[inline(always)]
    unsafe fn try_mapped_atomic<W: AtomicWord>(
        &mut self,
        to: &Remote,
        atomic: Atomic<W>,
    ) -> Result<bool> {
        let (Atomic { offset, op, operands: [operand, expected], old, .. }, width) =
            (atomic, size_of::<W>());
        let address = to.locate(offset, width)?;
        if !to.key.address().wrapping_add(offset).is_multiple_of(width) {
            return Err(Error::Misaligned { offset, width });
        }
        let Some(address) =
            address.filter(|_| to.atomics_on.is_none() || width != size_of::<u64>())
        else {
            return Ok(false);
        };
        // SAFETY: the word is in the region, and a mapping keeps alignment up to a page.
        unsafe {
            let value = atomics::apply_any(address.cast(), op, operand, expected);
            old.inspect(|old| old.write_unaligned(value));
        }
        self.count_access(to, Counter::Atomics, width);
        Ok(true)
    }

    /// The word is checked.
    #[inline(never)]
    unsafe fn issue_atomic<W: AtomicWord>(
        &mut self,
        to: &Remote,
        atomic: Atomic<W>,
        done: Option<&Hold>,
    ) -> Result<()> {
        let (Atomic { offset, op, operands, old, waits }, width) = (atomic, size_of::<W>());
        to.check_direction(Direction::Put)?;
        if let (Some(rail), Ok(operands)) =
            (to.atomics_on, FromBytes::read_from_bytes(operands.as_bytes()))
        {
            // SAFETY: the caller's promise.
            return unsafe {
                self.issue_to_nic(
                    (to, rail),
                    Atomic { offset, op, operands, old: old.map(<*mut W>::cast), waits },
                    done,
                )
            };
        }
        let id = self.endpoint_for(to)?;
        let later = done.filter(|_| !waits);
        if later.is_none() {
            self.make_room(id)?;
        }
        let (Endpoint { requests, link, .. }, io) = self.core.endpoints.get(id);
        io.res.counters.operation(link.rail.lane, Counter::Atomics, width);
        io.res.counters.note(link.rail.lane, Counter::Emulated);
        let (body_len, reply_len) = (2 * width as u32, old.map_or(0, |_| width as u32));
        let detail = op.map_or(wire::ATOMICS.len() - 1, |op| op as usize) as u16;
        let request = Request { body_len, reply_len, detail, ..to.request(verb::ATOMIC, offset) };
        let answer = old.map_or(Answer::None, |old| Answer::Into(old.cast()));
        if let Some(done) = later {
            let mut body = [0; 16];
            body[..2 * width].copy_from_slice(operands.as_bytes());
            backlog::post(
                &mut self.core.endpoints,
                id,
                backlog::Work::Atomic(request, body, answer),
                done,
            );
            return Ok(());
        }
        // SAFETY: the caller vouches for `old`, and the whole body is written.
        unsafe {
            requests
                .append(link, io, request, answer, done)
                .cast::<[W; 2]>()
                .write_unaligned(operands)
        };
        Ok(())
    }

    unsafe fn issue_to_nic(
        &mut self,
        via @ (to, rail): (&Remote, Rail),
        atomic: Atomic<u64>,
        done: Option<&Hold>,
    ) -> Result<()> {
        to.check_opener(self.core.process())?;
        let Atomic { offset, op, operands: [operand, expected], old, .. } = atomic;
        self.core.res().counters.operation(rail.lane, Counter::Atomics, size_of::<u64>());
        let start = |context: &mut Self, fetch, old: Option<*mut u64>, done: Option<&Hold>| {
            let old =
                old.map_or(Span::EMPTY, |old| Span { ptr: old.cast(), len: size_of::<u64>() });
            // SAFETY: the caller vouches for its result, and the loop below waits for its own.
            context.retry(|endpoints| unsafe {
                nic::start_atomic(endpoints, via, offset, fetch, old, done)
            })
        };
        let fetch = match op {
            Some(AtomicOp::Add) => Fetch::Add(operand),
            Some(AtomicOp::And) => Fetch::And(operand),
            Some(AtomicOp::Or) => Fetch::Or(operand),
            Some(AtomicOp::Xor) => Fetch::Xor(operand),
            Some(AtomicOp::Swap) => Fetch::Swap(operand),
            Some(AtomicOp::Load) => Fetch::Add(0),
            None => Fetch::CompareSwap { expected, new: operand },
        };
        if self.has_atomic(rail, fetch.name()) {
            return start(self, fetch, old, done);
        }
        let mut seen = 0;
        loop {
            let (expected, mut new, result) = (seen, seen, Some(&raw mut seen));
            // SAFETY: the word is our own.
            unsafe { atomics::apply_any(&mut new, op, operand, 0) };
            self.blocking(|context, done| {
                start(context, Fetch::CompareSwap { expected, new }, result, Some(done))
            })?;
            if seen == expected {
                // SAFETY: the caller's promise.
                old.inspect(|old| unsafe { old.write_unaligned(seen) });
                return Ok(());
            }
        }
    }
}
