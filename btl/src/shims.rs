//! What the layers above need of an endpoint, so that they never choose a lane themselves.
//!
//! Also part of this contract, and defined beside their types: [`Engine::try_with_bound`],
//! [`Context::drain`], [`Engine::drain_shared`], [`Engine::shared_are_idle`],
//! [`Engine::is_private`], [`Engine::has_lost_peers`], [`Engine::check_for_loss_among`],
//! [`Engine::allocate_shared`], `Region::read_last`, `ErrorOwner`, `SharedKey`, `SharedMemory`,
//! `racing`, `full_fence` and `config::parse_size`.

use crate::{Answer, Context, Counter, Engine, Port, Question, Rank, Remote, Result, Way};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// From this length on the kernel may copy faster than a call.
const LONGEST_CALL: usize = 4 << 10;
/// The longest operation that counts as part of a burst.
const LONGEST_IN_BURST: usize = 512;
/// From this many operations to a flush on, waking the target costs less than a copy for each.
const BURST: u32 = 16;

/// The last target that was not polling, above a count of the short calls that were tried toward
/// it. Each flush takes a burst's worth off the count, so that one burst after another is known
/// for one from its start. It is only a hint, so threads may lose counts.
static TRIED: AtomicU32 = AtomicU32::new(0);

fn continues_burst(rank: Rank) -> bool {
    let word = TRIED.load(Relaxed);
    let count = if word >> 8 == rank as u32 { word & 0xff } else { 0 };
    if count < 4 * BURST {
        TRIED.store((rank as u32) << 8 | (count + 1), Relaxed);
    }
    count >= BURST
}

/// Every drain calls this, even one that finds no work: kernel copies leave none behind.
#[inline(always)]
pub(crate) fn end_burst() {
    let word = TRIED.load(Relaxed);
    if word & 0xff != 0 {
        TRIED.store(word - BURST.min(word & 0xff), Relaxed);
    }
}

impl Question {
    /// The call takes effect after every put, get, atomic and call that its context has started
    /// toward that rank, whichever lane they took. Starting it may wait for them.
    #[inline]
    pub fn fence(self) -> Self {
        Self { follows_earlier: true, ..self }
    }

    /// As [`Self::fence`], and those that the context starts toward that rank later take effect
    /// after it, unless they are loads and stores of mapped memory. Nothing waits for the call's
    /// acknowledgement until an operation takes a lane that could overtake it.
    #[inline]
    pub fn full_fence(self) -> Self {
        Self { precedes_later: true, ..self.fence() }
    }
}

/// Access to a peer's memory that is done on return, and needs no help from the peer.
///
/// It runs no handler, hook or service, so the caller may hold locks that those take. Each access
/// is counted as a put or a get. One that returns false has moved no byte: the kernel has come to
/// refuse it, and [`Context::direct`] gives `None` from then on. A local buffer in a device's
/// memory is an error.
pub struct Direct<'a> {
    context: &'a mut Context,
    remote: &'a Remote,
}

impl Direct<'_> {
    /// Whether it is now better than a call, because the owner does not poll. It is false while an
    /// operation of the context toward the owner is under way, which an access could overtake.
    pub fn is_preferred(&mut self) -> bool {
        self.context.is_flushed(self.remote.rank()) && self.context.way(self.remote, 0) == Way::Copy
    }

    /// Reads `len` bytes at `offset` of the region.
    ///
    /// # Safety
    /// `to` is writable for `len` bytes.
    pub unsafe fn read(&mut self, offset: usize, to: *mut u8, len: usize) -> Result<bool> {
        // SAFETY: the caller's promise.
        unsafe { self.context.copy_from(self.remote, offset, to, len) }
    }

    /// Writes `len` bytes at `offset` of the region.
    ///
    /// # Safety
    /// `from` is readable for `len` bytes.
    pub unsafe fn write(&mut self, offset: usize, from: *const u8, len: usize) -> Result<bool> {
        // SAFETY: the caller's promise.
        unsafe { self.context.copy_to(self.remote, offset, from, len) }
    }
}

impl Context {
    /// Starts a short call, if a request is now the best way to a few bytes of `to`'s owner that
    /// this process does not map. False if it has done nothing, and the caller takes another way.
    /// Whether `to` itself is mapped does not matter. A reply, if there is one, goes to `reply`.
    ///
    /// A request is best toward another host, unless a NIC reaches that. On this host it is best
    /// while the owner polls, and in a burst if the owner has a progress thread; but never with a
    /// `cma_threshold` in the config. It never is toward this rank, nor for a fenced question.
    ///
    /// # Safety
    /// `body` is readable for the question's length, and free on return. `reply` is as the answer
    /// of [`Self::start_call`].
    #[inline(always)]
    pub unsafe fn try_call(
        &mut self,
        to: &Remote,
        question: Question,
        body: *const u8,
        reply: *mut u8,
    ) -> bool {
        let (len, engine) = (question.body_len.max(question.reply_len), &self.core.engine);
        if len > LONGEST_CALL || question.follows_earlier || to.key.engine == engine.id {
            return false;
        }
        // SAFETY: the caller's promise.
        unsafe {
            match to.peer.mapped_directory().map(|directory| &directory.control) {
                None if to.nic_keys.is_some() => return false,
                Some(_) if engine.config.cma_threshold.is_some() => return false,
                Some(owner) if !owner.is_polling() => {
                    return len <= LONGEST_IN_BURST
                        && owner.has_progress_thread()
                        && continues_burst(to.rank())
                        && self.call_in_burst(to, question, body, reply);
                }
                _ => {}
            }
            self.try_queue_call(to, question, body, reply)
        }
    }

    /// A burst goes on as calls even when the batch is full. After a failure, the caller's other
    /// way finds the same error and reports it.
    #[inline(never)]
    unsafe fn call_in_burst(
        &mut self,
        to: &Remote,
        question: Question,
        body: *const u8,
        reply: *mut u8,
    ) -> bool {
        let answer = if question.reply_len > 0 { Answer::Into(reply) } else { Answer::None };
        // SAFETY: the caller's promise, and the whole body is written.
        unsafe {
            let fill = |room| crate::bytes::copy(body, room, question.body_len);
            self.start_call(to, question, fill, answer, None).is_ok()
        }
    }

    /// Direct access to a region that is not mapped, if there is one. A device's memory has none.
    pub fn direct<'a>(&'a mut self, remote: &'a Remote) -> Option<Direct<'a>> {
        (self.way(remote, usize::MAX) == Way::Copy).then_some(Direct { context: self, remote })
    }

    /// Whether a NIC would carry long transfers with this region. The NIC then needs the region's
    /// keys first, and accesses it without the owner's knowledge.
    pub fn reaches_by_nic(&mut self, remote: &Remote) -> bool {
        self.way(remote, usize::MAX) == Way::Rdma
    }

    /// Waits until the transport has every request toward `rank`, so that they arrive even if this
    /// context is left alone. It asks for no acknowledgement.
    pub fn send_queued_to(&mut self, rank: Rank) -> Result<()> {
        self.send_requests(rank)
    }

    /// Counts an access that the caller made to mapped memory, on the lane that maps `to`.
    #[inline]
    pub fn count_access(&mut self, to: &Remote, counter: Counter, len: usize) {
        self.core.info.counters.operation(to.lane, counter, len);
    }

    /// Whether a lane other than that of the requests has an operation toward `rank` under way.
    pub(crate) fn uses_side_links(&mut self, rank: Rank) -> bool {
        let links = Vec::from_iter(self.core.rails.side_links(rank));
        links.into_iter().any(|id| self.core.is_owed_answers(id))
    }

    /// Whether a fenced request toward `rank` is not known to be done.
    pub(crate) fn is_fenced(&mut self, rank: Rank) -> bool {
        let link = self.core.existing_link(Port::service(rank));
        link.is_some_and(|id| self.core.frames_done(id) < self.core.links[id].stream.fenced)
    }
}

impl Engine {
    /// As [`Context::count_access`], from any thread and without a context. It shows in
    /// [`Self::stats`], and in no context's.
    pub fn count_access(&self, to: &Remote, counter: Counter, len: usize) {
        self.without_context.counters.operation_of_any_thread(to.lane, counter, len);
    }
}
