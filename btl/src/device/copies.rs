//! Copies that have a device's memory at one end or both.
//!
//! Each GPU has one queue of them, which any thread may poll. So a copy ends, and lets go of what
//! it keeps, even if the thread that started it is away.

use super::driver::{Ends, Gpu, Lines, Outcome, Stream, gpus};
use super::find;
use crate::base::backoff::Backoff;
use crate::base::bytes::Span;
use crate::base::completion::{Completion, Ticket};
use crate::base::{Direction, Error, Result, fork, racing};
use parking_lot::Mutex;
use slab::Slab;
use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

/// A GPU that has failed ends no copy and reports nothing, so it is asked after this long.
const CHECK_AFTER: Duration = Duration::from_secs(1);

/// The most lines that are under way at once, where each needs a copy of its own.
const LINES_AT_ONCE: usize = 256;

/// It is dropped when the copy has ended.
pub(crate) type Keep = Option<Arc<dyn Any + Send + Sync>>;

#[derive(Default)]
pub(super) struct Queue {
    is_busy: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// It is opened on first use.
    stream: Option<Box<dyn Stream>>,
    /// By token.
    running: Slab<Running>,
    quiet_since: Option<Instant>,
}

struct Running {
    ends: Ends,
    /// The process that owns the remote end, unless that is this one.
    peer: Option<u32>,
    _keep: Keep,
    ticket: Ticket,
}

fn failure(gpu: &Gpu, len: usize, cause: String) -> Error {
    Error::system(format!("copy {len} bytes on {gpu}"), cause)
}

impl State {
    fn start(
        &mut self,
        gpu: &Gpu,
        running: Running,
        start: impl FnOnce(&mut dyn Stream, usize) -> Outcome<()>,
    ) -> Outcome<()> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            none => none.insert(gpu.driver.stream(gpu.number)?),
        };
        start(&mut **stream, self.running.vacant_key())?;
        self.running.insert(running);
        gpu.copies.is_busy.store(true, Release);
        Ok(())
    }

    fn poll(&mut self, gpu: &Gpu) {
        let Self { stream: Some(stream), running, quiet_since } = self else { return };
        let end = |Running { ends, ticket, .. }, outcome: Outcome<()>| {
            outcome.unwrap_or_else(|cause| ticket.fail(failure(gpu, ends.len, cause)))
        };
        stream.poll(&mut |token, outcome| {
            running.try_remove(token).into_iter().for_each(|it| end(it, outcome.clone()));
            *quiet_since = None;
        });
        if !running.is_empty()
            && quiet_since.get_or_insert_with(Instant::now).elapsed() > CHECK_AFTER
        {
            *quiet_since = None;
            if let Err(cause) = gpu.driver.check(gpu.number) {
                running.drain().for_each(|it| end(it, Err(cause.clone())));
                // Closing it would wait for those copies.
                std::mem::forget(self.stream.take());
            }
        }
        gpu.copies.is_busy.store(!self.running.is_empty(), Release);
    }
}

fn busy_gpus() -> impl Iterator<Item = &'static Gpu> {
    gpus().iter().filter(|gpu| gpu.copies.is_busy.load(Acquire) && !fork::is_child())
}

pub(crate) fn is_copying() -> bool {
    busy_gpus().next().is_some()
}

/// Notices the copies that have ended, unless another thread is at it.
pub(crate) fn poll() {
    busy_gpus()
        .for_each(|gpu| gpu.copies.state.try_lock().into_iter().for_each(|mut it| it.poll(gpu)));
}

/// A copy needs nobody's help, so this wait makes no other progress.
fn wait_until(mut is_over: impl FnMut() -> bool) {
    let mut backoff = Backoff::default();
    while !is_over() && !fork::is_child() {
        poll();
        backoff.pause();
    }
}

/// Waits for the copies that touch these addresses. The caller sees to it that no more start.
pub(crate) fn wait_for_copies(range: Range<usize>) {
    let touches = |it: &Running| {
        let starts = [Some(it.ends.local), it.peer.is_none().then_some(it.ends.remote)];
        starts.into_iter().flatten().any(|at| at < range.end && range.start < at + it.ends.len)
    };
    let is_touched = |gpu: &Gpu| gpu.copies.state.lock().running.iter().any(|it| touches(it.1));
    wait_until(|| !busy_gpus().any(is_touched));
}

/// Unmaps the allocations of another process. A later copy maps its own again.
pub(crate) fn close_peer(process: u32) {
    // UCX unmaps them for every GPU at once, whatever copies are under way.
    let mut states = Vec::from_iter(gpus().iter().map(|gpu| gpu.copies.state.lock()));
    for (state, gpu) in states.iter_mut().zip(gpus()) {
        wait_until(|| {
            state.poll(gpu);
            state.running.iter().all(|it| it.1.peer != Some(process))
        });
    }
    states.iter_mut().flat_map(|it| &mut it.stream).for_each(|stream| stream.close_peer(process));
}

pub(super) fn close_streams() {
    let mut states = Vec::from_iter(gpus().iter().map(|gpu| gpu.copies.state.lock()));
    if states.iter().all(|state| state.running.is_empty()) {
        states.iter_mut().for_each(|state| state.stream = None);
    }
}

/// An allocation of another process on this host.
pub(crate) struct PeerMemory<'a> {
    pub(crate) process: u32,
    pub(crate) key: &'a [u8],
    /// Of the bytes that are copied, in that process.
    pub(crate) address: usize,
}

/// A copy under way. Dropping it waits for its end, so it is declared before the memory that it uses.
#[derive(Default)]
pub(crate) struct AsyncCopy(Completion);

impl AsyncCopy {
    /// A failure to start is its outcome.
    ///
    /// # Safety
    /// `from` is readable and `to` writable until it has ended, and they do not overlap.
    pub(crate) unsafe fn start(from: Span, to: *mut u8, keep: Keep) -> Self {
        let copy = Self::default();
        // SAFETY: the caller's promise.
        unsafe { copy.add(from, to, &keep) }.unwrap_or_else(|error| copy.0.ticket().fail(error));
        copy
    }

    unsafe fn add(&self, from: Span, to: *mut u8, keep: &Keep) -> Result<()> {
        for_each_piece(from, to, |lines, gpus| {
            let (from, to, len) = (lines.from.0, lines.to.0, lines.len);
            let (gpu, direction, ends) = match gpus {
                [source, Some(gpu)] if source.is_none_or(|it| it.number == gpu.number) => {
                    (gpu, Direction::Put, Ends { local: from, remote: to, len })
                }
                [Some(gpu), None] => (gpu, Direction::Get, Ends { local: to, remote: from, len }),
                // SAFETY: the caller's promise. A stream has one GPU, and this has none or two.
                _ => return unsafe { copy_whole(lines, gpus) }.map(drop),
            };
            let running =
                Running { ends, peer: None, _keep: keep.clone(), ticket: self.0.ticket() };
            // SAFETY: the caller's promise.
            let start = |it: &mut dyn Stream, token| unsafe { it.start(direction, ends, token) };
            let started = gpu.copies.state.lock().start(gpu, running, start);
            started.map_err(|cause| failure(gpu, len, cause))
        })
    }

    /// It fails, and has done nothing, if this GPU cannot open the peer's memory.
    ///
    /// # Safety
    /// As for [`Self::start`]. `local` lies in one allocation of `gpu`, and so does the peer's side.
    pub(crate) unsafe fn start_with_peer(
        gpu: &Gpu,
        direction: Direction,
        local: Span,
        peer: PeerMemory<'_>,
        keep: Keep,
    ) -> Outcome<Self> {
        let copy = Self::default();
        let ends =
            Ends { local: local.ptr.expose_provenance(), remote: peer.address, len: local.len };
        let running =
            Running { ends, peer: Some(peer.process), _keep: keep, ticket: copy.0.ticket() };
        // SAFETY: the caller's promise.
        let start = |stream: &mut dyn Stream, token| unsafe {
            stream.start_with_peer(peer.process, peer.key, direction, ends, token)
        };
        let started = gpu.copies.state.lock().start(gpu, running, start);
        started.map(|()| copy)
    }

    /// `None` until somebody has [polled](poll) after its end. An error is given once.
    pub(crate) fn outcome(&self) -> Option<Result<()>> {
        self.0.is_done().then(|| self.0.take_error())
    }

    pub(crate) fn wait(&self) -> Result<()> {
        wait_until(|| self.0.is_done());
        self.outcome().unwrap_or(Err(Error::Forked))
    }
}

impl Drop for AsyncCopy {
    fn drop(&mut self) {
        wait_until(|| self.0.is_done());
    }
}

/// The GPU of the source, and that of the destination.
type Gpus = [Option<&'static Gpu>; 2];

/// The GPU of each side, and how many bytes of both lie in one allocation.
fn sides(from: *const u8, to: *const u8) -> Result<(Gpus, [usize; 2])> {
    let side = |at: *const u8| match find(at) {
        Some(allocation) => {
            allocation.copier().map(|gpu| (Some(gpu), allocation.range.end - at.addr()))
        }
        None => Ok((None, usize::MAX)),
    };
    let (from, to) = (side(from)?, side(to)?);
    Ok(([from.0, to.0], [from.1, to.1]))
}

/// Cuts a copy where an allocation ends.
fn for_each_piece(
    mut from: Span,
    mut to: *mut u8,
    mut visit: impl FnMut(Lines, Gpus) -> Result<()>,
) -> Result<()> {
    while from.len > 0 {
        let (gpus, room) = sides(from.ptr, to)?;
        let Span { ptr, len } = from.take(room[0].min(room[1]));
        let (source, destination) = ((ptr.expose_provenance(), len), (to.expose_provenance(), len));
        visit(Lines { from: source, to: destination, len, count: 1 }, gpus)?;
        to = to.wrapping_add(len);
    }
    Ok(())
}

/// # Safety
/// As for [`Driver::copy`](super::driver::Driver::copy).
unsafe fn copy_whole(lines: Lines, gpus: Gpus) -> Result<bool> {
    let Lines { from, to, len, count } = lines;
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(gpu) = gpus[0].or(gpus[1]) {
            return gpu.driver.copy(gpu.number, lines).map_err(|it| failure(gpu, len * count, it));
        }
        for line in 0..count {
            let [from, to] =
                [from, to].map(|it| std::ptr::with_exposed_provenance_mut(it.0 + line * it.1));
            racing::copy(from, to, len);
        }
    }
    Ok(true)
}

/// Copies between memory of any kinds, and waits until the bytes are there.
///
/// # Safety
/// `from` is readable and `to` writable for `len` bytes, by the CPU or by their device, and they do
/// not overlap.
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if super::holds(Span { ptr: from, len }) || super::holds(Span { ptr: to, len }) {
            return copy_lines((from, 0), (to, 0), len, 1);
        }
        racing::copy(from, to, len);
    }
    Ok(())
}

/// As [`copy`], for `count` lines of `len` bytes. Each side is its first line, and the bytes from the
/// start of one line to the start of the next. Where it can, a GPU copies them all in one go.
///
/// # Safety
/// As for that, of each line.
pub unsafe fn copy_lines(
    from: (*const u8, isize),
    to: (*mut u8, isize),
    len: usize,
    count: usize,
) -> Result<()> {
    if len == 0 || count == 0 {
        return Ok(());
    }
    fork::check()?;
    let is_one_run = count == 1 || from.1 == to.1 && to.1 == len as isize;
    let (len, count) = if is_one_run { (len * count, 1) } else { (len, count) };
    let (gpus, room) = sides(from.0, to.0)?;
    let side = |(first, stride): (*const u8, isize), room: usize| {
        let stride = if count == 1 { len } else { usize::try_from(stride).ok()? };
        let extent = (count - 1).checked_mul(stride)?.checked_add(len)?;
        // Host memory has no known end, and the last line may be a device's all the same.
        let is_alike = room != usize::MAX || find(first.wrapping_add(extent - 1)).is_none();
        (stride >= len && extent <= room && is_alike).then(|| (first.expose_provenance(), stride))
    };
    // SAFETY: the caller's promise, and the copy is waited for on every way out.
    unsafe {
        if let (Some(from), Some(to)) = (side(from, room[0]), side((to.0, to.1), room[1]))
            && copy_whole(Lines { from, to, len, count }, gpus)?
        {
            return Ok(());
        }
        let copy = AsyncCopy::default();
        for line in 0..count {
            let at = |stride: isize| stride.wrapping_mul(line as isize);
            let source = Span { ptr: from.0.wrapping_offset(at(from.1)), len };
            copy.add(source, to.0.wrapping_offset(at(to.1)), &None)?;
            wait_until(|| copy.0.pending() < LINES_AT_ONCE);
        }
        copy.wait()
    }
}
