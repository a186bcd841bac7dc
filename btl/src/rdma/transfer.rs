//! Put and get.

use super::Answer;
use super::help::WORTH_HELP;
use crate::bytes::Span;
use crate::context::{Counter, LinkId};
use crate::memory::{DeviceRegion, Distance};
use crate::uct::Direction;
use crate::wire::{LONGEST_GET, Request, verb};
use crate::{Completion, Context, Remote, Result, racing};

/// Up to here a copy into the batch is cheaper than a frame of its own.
pub(super) const LONGEST_BATCHED: usize = 16 << 10;

/// From here on a frame of its own in a ring is cheaper than a copy into the batch.
pub(super) const WORTH_A_FRAME: usize = 1 << 10;
/// Below this a target that polls answers sooner than the kernel copies, even if it pauses.
const WORTH_A_COPY: usize = 8 << 10;

/// How a context would reach a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Way {
    /// By loads and stores.
    Mapped,
    /// By a copy that the kernel makes at once, without the target's help.
    Copy,
    /// By requests, which are done only after a flush.
    Requests,
    /// By a NIC, without the target's CPU. It is done only after a flush, and only a flush or a
    /// fence orders it against other operations.
    Rdma,
    /// By requests on several devices at once; done and ordered as [`Self::Rdma`].
    Striped,
}

impl Context {
    /// Writes `data` at `offset`. The buffer is free on return, and the data is there after a
    /// [flush](Self::flush).
    #[inline]
    pub fn put(&mut self, to: &Remote, offset: usize, data: &[u8]) -> Result<()> {
        let (from, len) = (data.as_ptr(), data.len());
        // SAFETY: a short put is copied at once, and a long one is waited for.
        unsafe {
            if len <= LONGEST_BATCHED {
                return self.start_put(to, offset, from, len, None);
            }
            self.blocking(|context, done| context.start_put(to, offset, from, len, Some(done)))
        }
    }

    /// Reads the bytes at `offset`, and waits for them.
    #[inline]
    pub fn get(&mut self, from: &Remote, offset: usize, into: &mut [u8]) -> Result<()> {
        let (to, len) = (into.as_mut_ptr(), into.len());
        // SAFETY: a mapped get is done at once, and another is waited for.
        unsafe {
            if from.as_ptr().is_some() {
                return self.start_get(from, offset, to, len, None);
            }
            self.blocking(|context, done| context.start_get(from, offset, to, len, Some(done)))
        }
    }

    /// Starts a [put](Self::put).
    ///
    /// # Safety
    /// `from` stays readable for `len` bytes until `done` is, or until a flush, local or not, has
    /// returned.
    #[inline]
    pub unsafe fn start_put(
        &mut self,
        to: &Remote,
        offset: usize,
        from: *const u8,
        len: usize,
        done: Option<&Completion>,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and `locate` checks the region.
        unsafe {
            let data = Span { ptr: from, len };
            if DeviceRegion::is_under(data) {
                return self.transfer_with_device(to, Direction::Put, offset, data, done);
            }
            let Some(address) = to.locate(offset, len)? else {
                return self.put_unmapped(to, offset, data, done);
            };
            racing::copy(from, address, len);
        }
        self.core.info.counters.operation(to.lane, Counter::Puts, len);
        Ok(())
    }

    /// Starts a [get](Self::get).
    ///
    /// # Safety
    /// `to` stays writable for `len` bytes, and is not used, until `done` is, or until a flush,
    /// local or not, has returned.
    #[inline]
    pub unsafe fn start_get(
        &mut self,
        from: &Remote,
        offset: usize,
        to: *mut u8,
        len: usize,
        done: Option<&Completion>,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and `locate` checks the region.
        unsafe {
            let local = Span { ptr: to, len };
            if DeviceRegion::is_under(local) {
                return self.transfer_with_device(from, Direction::Get, offset, local, done);
            }
            let Some(address) = from.locate(offset, len)? else {
                return self.get_unmapped(from, offset, to, len, done);
            };
            std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
            racing::copy(address, to, len);
        }
        self.core.info.counters.operation(from.lane, Counter::Gets, len);
        Ok(())
    }

    /// The way that a transfer of `len` bytes would take right now. A target that is polling
    /// answers a small request faster than the kernel copies. In place of [`Way::Copy`], a put or
    /// get may yet go by requests, if the target turns out to do nothing but poll.
    #[inline]
    pub fn way(&mut self, to: &Remote, len: usize) -> Way {
        if to.as_ptr().is_some() {
            return Way::Mapped;
        }
        let core = &mut *self.core;
        let Some(directory) = to.peer.mapped_directory().filter(|_| to.is_listed()) else {
            let may_have_rails =
                to.nic_keys.is_some() || len >= core.engine.config.stripe_threshold;
            let ours = to.opened_by == core.engine.id && !core.closed && !crate::fork::is_child();
            return if may_have_rails && ours {
                core.way_over_rails(to, len)
            } else {
                Way::Requests
            };
        };
        let threshold = core.engine.config.cma_threshold.unwrap_or(WORTH_A_COPY);
        let worthwhile = len >= threshold || !directory.control.is_polling();
        let ours = to.opened_by == core.engine.id && !core.closed && !crate::fork::is_child();
        if worthwhile && ours && core.copier.endpoint(&core.engine, &to.peer).is_some() {
            Way::Copy
        } else {
            Way::Requests
        }
    }

    /// Transfers by [`Way::Copy`], unless it is too short to share and two cores with a common
    /// cache can copy it into and out of a ring, which beats the kernel.
    unsafe fn try_copying(
        &mut self,
        remote: &Remote,
        direction: Direction,
        offset: usize,
        local: Span,
    ) -> Result<bool> {
        if self.is_fenced(remote.rank()) {
            self.honour_fence(remote)?;
        }
        let config = &self.core.engine.config;
        let may_share = config.cma_threshold.is_none() && (config.rings || local.len >= WORTH_HELP);
        let is_short = local.len < 2 * WORTH_HELP;
        // An owner that has frames of ours to read is about to be busy, mostly with a copy of its own.
        let may_share = may_share && !(is_short && self.core.has_unread_frames(remote.rank()));
        let owner = remote.peer.mapped_directory().filter(|_| may_share);
        // SAFETY: the caller's promise, and it has checked the range.
        unsafe {
            match owner.and_then(|owner| owner.control.spare_core()) {
                Some(Distance::Near) if is_short && self.core.engine.config.rings => Ok(false),
                Some(_) if local.len >= WORTH_HELP => {
                    self.copy_with_help(remote, direction, offset, local)
                }
                _ => self.copy(remote, direction, local.ptr.cast_mut(), offset, local.len),
            }
        }
    }

    /// Puts by [`Way::Copy`], once [`Self::way`] has shown that there is one. It is done on return,
    /// and runs no handler, hook or service. False if the kernel has come to refuse it, after which
    /// the way is another.
    ///
    /// # Safety
    /// `from` is readable for `len` bytes.
    pub(crate) unsafe fn copy_to(
        &mut self,
        to: &Remote,
        offset: usize,
        from: *const u8,
        len: usize,
    ) -> Result<bool> {
        // SAFETY: the caller's promise.
        unsafe { self.copy(to, Direction::Put, from.cast_mut(), offset, len) }
    }

    /// As [`Self::copy_to`], for a get.
    ///
    /// # Safety
    /// `to` is writable for `len` bytes.
    pub(crate) unsafe fn copy_from(
        &mut self,
        from: &Remote,
        offset: usize,
        to: *mut u8,
        len: usize,
    ) -> Result<bool> {
        // SAFETY: the caller's promise.
        unsafe { self.copy(from, Direction::Get, to, offset, len) }
    }

    unsafe fn copy(
        &mut self,
        remote: &Remote,
        direction: Direction,
        local: *mut u8,
        offset: usize,
        len: usize,
    ) -> Result<bool> {
        const BY_KERNEL: &str = "be copied by the kernel; use a put or a get";
        remote.key.kind().allow_cpu(BY_KERNEL)?;
        DeviceRegion::allow_cpu(Span { ptr: local, len }, BY_KERNEL)?;
        remote.locate(offset, len)?;
        self.check_opener(remote)?;
        let core = &mut *self.core;
        // SAFETY: the caller vouches for `local`, and the range was just checked.
        if !unsafe { core.copier.copy(&core.engine, remote, direction, local, offset, len)? } {
            return Ok(false);
        }
        let counter = if direction == Direction::Put { Counter::Puts } else { Counter::Gets };
        core.info.counters.operation(core.copier.lane, counter, len);
        Ok(true)
    }

    #[inline]
    pub(super) fn count_emulated(&self, id: LinkId, counter: Counter, len: usize) {
        let (lane, counters) = (self.core.links[id].lane, &self.core.info.counters);
        counters.operation(lane, counter, len);
        counters.note(lane, Counter::Emulated);
    }

    #[inline(never)]
    unsafe fn put_unmapped(
        &mut self,
        to: &Remote,
        mut offset: usize,
        mut data: Span,
        done: Option<&Completion>,
    ) -> Result<()> {
        let way = self.way(to, data.len);
        // SAFETY: the caller's promise.
        unsafe {
            if way == Way::Copy && self.try_copying(to, Direction::Put, offset, data)? {
                return Ok(());
            }
            if to.key.is_device() {
                return self.transfer_with_device(to, Direction::Put, offset, data, done);
            }
            if way == Way::Rdma && self.transfer_by_nic(to, Direction::Put, offset, data, done)? {
                return Ok(());
            }
        }
        let mut deal = self.deal(to, way, Counter::Puts, data.len)?;
        let batched = data.len <= LONGEST_BATCHED;
        while data.len > 0 {
            let id = self.next_link(&mut deal)?;
            // What does not go at once is appended, unless it is borrowed.
            let limit = if batched { self.core.body_limit(id) } else { self.core.bulk_limit(id) };
            let piece = data.take(limit);
            let len = piece.len;
            self.core.info.counters.add_bytes(self.core.links[id].lane, len);
            let request = Request { body_len: len as u32, ..Request::to(to, verb::PUT, offset) };
            // SAFETY: the caller's promise; the whole body is written.
            unsafe {
                if len >= WORTH_A_FRAME && self.core.send_at_once(id, request, piece, data.len == 0)
                {
                    // The buffer is free already.
                } else if batched {
                    piece.copy_to(self.core.append(id, request, Answer::None, None)?);
                } else {
                    self.core.send_borrowing(id, request, piece, data.len == 0, done);
                }
            }
            offset += len;
        }
        Ok(())
    }

    #[inline(never)]
    unsafe fn get_unmapped(
        &mut self,
        from: &Remote,
        offset: usize,
        to: *mut u8,
        len: usize,
        done: Option<&Completion>,
    ) -> Result<()> {
        let (way, local) = (self.way(from, len), Span { ptr: to, len });
        // SAFETY: the caller's promise.
        unsafe {
            if way == Way::Copy && self.try_copying(from, Direction::Get, offset, local)? {
                return Ok(());
            }
            if from.key.is_device() {
                return self.transfer_with_device(from, Direction::Get, offset, local, done);
            }
            if way == Way::Rdma
                && self.transfer_by_nic(from, Direction::Get, offset, local, done)?
            {
                return Ok(());
            }
        }
        let (mut deal, mut start) = (self.deal(from, way, Counter::Gets, len)?, 0);
        while start < len {
            let id = self.next_link(&mut deal)?;
            let limit = if way == Way::Striped { self.core.body_limit(id) } else { LONGEST_GET };
            let piece = limit.min(len - start);
            self.core.info.counters.add_bytes(self.core.links[id].lane, piece);
            let request =
                Request { reply_len: piece as u32, ..Request::to(from, verb::GET, offset + start) };
            // SAFETY: the caller's promise; there is no body.
            unsafe { self.core.append(id, request, Answer::Into(to.add(start)), done)? };
            if piece < len || piece > LONGEST_BATCHED {
                // The target can start on it meanwhile.
                self.core.send_batch(id, false);
            }
            start += piece;
        }
        Ok(())
    }

    #[inline]
    fn deal(&mut self, remote: &Remote, way: Way, counter: Counter, len: usize) -> Result<Deal> {
        let main = self.stream_to(remote)?;
        self.count_emulated(main, counter, 0);
        let stripes =
            if way == Way::Striped { self.stripes(remote, main, len)? } else { Vec::new() };
        Ok(Deal { main, stripes, pieces: 0 })
    }

    /// The link of the next request, which has room for it.
    #[inline]
    fn next_link(&mut self, deal: &mut Deal) -> Result<LinkId> {
        let id = deal
            .pieces
            .checked_rem(deal.stripes.len())
            .map_or(deal.main, |turn| deal.stripes[turn]);
        deal.pieces += 1;
        self.make_room(id).map(|()| id)
    }
}

/// The links that the requests of one transfer take in turn.
struct Deal {
    main: LinkId,
    /// Empty unless it is striped.
    stripes: Vec<LinkId>,
    pieces: usize,
}
