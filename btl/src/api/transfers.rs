//! Put and get.

use crate::base::Direction;
use crate::base::bytes::Span;
use crate::device;
use crate::endpoint::rma::{direct, flush, keys};
use crate::endpoint::{Endpoint, LONGEST_BATCHED, Transfer, way};
use crate::proto::completions::Hold;
use crate::{Completion, Context, Counter, Port, Remote, Result, Way};

impl Context {
    /// Writes `data` at `offset`. The buffer is free on return, and the data is there after a
    /// [flush](Self::flush).
    #[inline(always)]
    pub fn put(&mut self, to: &Remote, offset: usize, data: &[u8]) -> Result<()> {
        // SAFETY: a slice is readable.
        match unsafe { self.try_mapped(to, Direction::Put, offset, Span::of(data))? } {
            true => Ok(()),
            false => self.put_unmapped(to, offset, data),
        }
    }

    /// Its range is checked.
    #[inline(never)]
    fn put_unmapped(&mut self, to: &Remote, offset: usize, data: &[u8]) -> Result<()> {
        let local = Span::of(data);
        // SAFETY: a short put between host memory is copied at once, and any other is waited for.
        unsafe {
            if local.len <= LONGEST_BATCHED && !to.key.is_device() && !device::holds(local) {
                self.issue(to, Direction::Put, offset, local, None)
            } else {
                self.blocking(|it, done| it.issue(to, Direction::Put, offset, local, Some(done)))
            }
        }
    }

    /// Reads the bytes at `offset`, and waits for them.
    #[inline]
    pub fn get(&mut self, from: &Remote, offset: usize, into: &mut [u8]) -> Result<()> {
        // SAFETY: it is waited for.
        unsafe {
            self.complete(
                from,
                Direction::Get,
                offset,
                Span { ptr: into.as_mut_ptr(), len: into.len() },
            )
        }
    }

    /// Starts a [put](Self::put). The buffer may be a GPU's.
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
        // SAFETY: the caller's promise.
        unsafe { self.start(to, Direction::Put, offset, Span { ptr: from, len }, done) }
    }

    /// Starts a [get](Self::get). The buffer may be a GPU's.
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
        // SAFETY: the caller's promise.
        unsafe { self.start(from, Direction::Get, offset, Span { ptr: to, len }, done) }
    }

    /// # Safety
    /// As for [`Self::start_put`] and [`Self::start_get`], as in the three that follow.
    #[inline(always)]
    unsafe fn start(
        &mut self,
        remote: &Remote,
        direction: Direction,
        offset: usize,
        local: Span,
        done: Option<&Completion>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match (self.try_mapped(remote, direction, offset, local)?, done) {
                (true, _) => Ok(()),
                (false, None) => self.issue(remote, direction, offset, local, None),
                (false, done) => self.counted(done, |context, done| {
                    context.issue(remote, direction, offset, local, done)
                }),
            }
        }
    }

    #[inline(always)]
    unsafe fn complete(
        &mut self,
        remote: &Remote,
        direction: Direction,
        offset: usize,
        local: Span,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.try_mapped(remote, direction, offset, local)? {
                true => Ok(()),
                false => self.blocking(|context, done| {
                    context.issue(remote, direction, offset, local, Some(done))
                }),
            }
        }
    }

    /// Checks the range, and moves the bytes if loads and stores can. False if it has done nothing.
    #[inline(always)]
    unsafe fn try_mapped(
        &mut self,
        remote: &Remote,
        direction: Direction,
        offset: usize,
        local: Span,
    ) -> Result<bool> {
        // A payload that was left with its sender is read under a pin.
        let is_plain =
            || !device::holds(local) && (direction == Direction::Put || !remote.key.is_offer());
        let Some(address) = remote.locate(offset, local.len)?.filter(|_| is_plain()) else {
            return Ok(false);
        };
        // SAFETY: the caller's promise, and the range was just checked.
        unsafe { direct::copy_mapped(address, direction, local) };
        self.count_access(remote, direction.into(), local.len);
        Ok(true)
    }

    /// Waits until every piece of a transfer whose range is checked is under way.
    #[inline(never)]
    unsafe fn issue(
        &mut self,
        remote: &Remote,
        direction: Direction,
        offset: usize,
        local: Span,
        done: Option<&Hold>,
    ) -> Result<()> {
        let endpoints = &mut self.core.endpoints;
        if direction == Direction::Put
            && let Some(id) = way::of_put_in_burst(endpoints, remote, local)
        {
            let (Endpoint { requests, link, .. }, io) = endpoints.get(id);
            // SAFETY: the caller's promise.
            unsafe { requests.append_in_burst(link, io, (remote, offset), local) };
            return Ok(());
        }
        // SAFETY: the caller's promise.
        let mut transfer = unsafe { Transfer::new(direction, offset, local) };
        self.retry(|endpoints| transfer.advance(endpoints, remote, done))
    }

    /// The way that a transfer of `len` bytes would take right now. A target that is polling
    /// answers a small request faster than the kernel copies. In place of [`Way::Copy`], a put or
    /// get may yet go by requests if they have been quicker: toward a target that does nothing but
    /// poll, or in a burst where [waking it is allowed](Remote::allow_waking).
    #[inline]
    pub fn way(&mut self, to: &Remote, len: usize) -> Way {
        way::of_transfer(&mut self.core.endpoints, to, len)
    }

    /// Whether a NIC would carry long transfers with this region. The NIC then needs the region's
    /// keys first, and accesses it without the owner's knowledge.
    pub fn reaches_by_nic(&mut self, remote: &Remote) -> bool {
        self.way(remote, usize::MAX) == Way::Rdma
    }

    /// How many bytes one put or get, or any atomic, could move now without waiting for the target
    /// to catch up. At 0, make progress.
    pub fn room(&mut self, remote: &Remote) -> Result<usize> {
        remote.check_opener(self.core.process())?;
        self.core.endpoints.to(Port::service(remote.rank()))?;
        // A failure to get the keys comes again with the operation that needs them.
        let lacks_keys = self.reaches_by_nic(remote)
            && !remote.key.is_device()
            && matches!(keys::ask_for_nics(&mut self.core.endpoints, remote, 0), Ok(None));
        let mut in_use =
            flush::toward(&self.core.endpoints, remote.rank()).filter(|it| !it.link.is_idle());
        in_use.try_fold(if lacks_keys { 0 } else { usize::MAX }, |room, it| {
            it.link.check().map(|()| room.min(it.requests.room(&it.link)))
        })
    }

    /// Direct access to a region that is not mapped, if there is one. A device's memory has none.
    pub fn direct<'a>(&'a mut self, remote: &'a Remote) -> Option<Direct<'a>> {
        (self.way(remote, usize::MAX) == Way::Copy).then_some(Direct { context: self, remote })
    }

    /// Counts an access that the caller made to mapped memory, on the lane that maps `to`.
    #[inline]
    pub fn count_access(&mut self, to: &Remote, counter: Counter, len: usize) {
        self.core.res().counters.operation(to.lane, counter, len);
    }
}

/// Access to a peer's memory that is done on return, and needs no help from the peer.
///
/// It runs no handler, hook or service, so the caller may hold locks that those take. Each access
/// is counted as a put or a get. One that returns false has to take another way: the kernel has come
/// to refuse it, and [`Context::direct`] gives `None` from then on. A local buffer in a device's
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
        unsafe { self.copy(Direction::Get, offset, Span { ptr: to, len }) }
    }

    /// Writes `len` bytes at `offset` of the region.
    ///
    /// # Safety
    /// `from` is readable for `len` bytes.
    pub unsafe fn write(&mut self, offset: usize, from: *const u8, len: usize) -> Result<bool> {
        // SAFETY: the caller's promise.
        unsafe { self.copy(Direction::Put, offset, Span { ptr: from, len }) }
    }

    unsafe fn copy(&mut self, direction: Direction, offset: usize, local: Span) -> Result<bool> {
        device::allow_cpu(local, "be copied by the kernel; use a put or a get")?;
        self.remote.check_opener(self.context.core.process())?;
        // SAFETY: the caller's promise, and the range is checked there.
        unsafe { direct::transfer(self.context.core.res(), self.remote, direction, offset, local) }
    }
}
