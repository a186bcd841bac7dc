//! The lock of a rank whose control page is out of reach. It is asked for as late as may be, and
//! small operations travel with the request, so that a short epoch is one round trip.

use super::stage;
use crate::raw::RawWindow;
use crate::raw::data::Work;
use crate::raw::failures::ErrorQueue;
use crate::raw::service::code;
use crate::raw::target::Target;
use crate::{Error, Result, Via};
use ferry_btl::{Context, Engine, Question};
use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, Weak};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// What every lane carries in one call, each way.
const ROOM: usize = 768;
const _: () = assert!(ROOM / size_of::<Carried>() < Carried::MOST);

/// Starts the reply to a lock request. The results of its operations follow.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Verdict {
    /// One more than the place of a lost holder, if the lock was not taken.
    lost_holder: u32,
    /// Why operations were refused, if any were.
    refusal: u32,
    /// A bit for each of those, by its place in the request.
    refused: u64,
}

impl Verdict {
    pub(crate) const DONE: Self = Self { lost_holder: 0, refusal: 0, refused: 0 };

    pub(crate) fn holder_lost(place: usize) -> Self {
        Self { lost_holder: place as u32 + 1, ..Self::DONE }
    }

    pub(crate) fn refused(code: u8, refused: u64) -> Self {
        Self { refusal: code.into(), refused, ..Self::DONE }
    }
}

/// Precedes the body of each operation in a lock request.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Carried {
    offset: u64,
    code: u16,
    body_len: u16,
    reply_len: u32,
}

impl Carried {
    /// As many as a [`Verdict`] has bits for.
    pub(crate) const MOST: usize = u64::BITS as usize;

    /// Each operation with where its result goes, within `room`. A malformed one ends them.
    pub(crate) fn split(
        mut bytes: &[u8],
        room: usize,
    ) -> impl Iterator<Item = Option<(Work<'_>, usize)>> {
        let mut used = 0;
        std::iter::from_fn(move || {
            let next = (!bytes.is_empty()).then(|| std::mem::take(&mut bytes))?;
            Some(Self::read_from_prefix(next).ok().and_then(|(head, rest)| {
                let (body, rest) = rest.split_at_checked(head.body_len.into())?;
                let (start, len) = (used, head.reply_len as usize);
                let work = Work::decode(head.code, head.offset, body, len)?;
                (bytes, used) = (rest, Some(start + len).filter(|&end| end <= room)?);
                Some((work, start))
            }))
        })
    }
}

/// The operations that wait for their lock to be asked for.
#[derive(Default)]
pub(crate) struct Deferred {
    body: Vec<u8>,
    count: usize,
    /// Each with the place of its operation, and its length.
    results: Vec<(usize, *mut u8, usize)>,
    reply_len: usize,
}

// SAFETY: whoever starts an operation vouches for its result until it is over, on any thread.
unsafe impl Send for Deferred {}

impl Deferred {
    /// Returns where the operation's body goes, if there is room for it.
    pub(crate) fn add(
        &mut self,
        code: u16,
        offset: isize,
        body_len: usize,
        result: *mut u8,
        reply_len: usize,
    ) -> Option<&mut [u8]> {
        let start = self.body.len() + size_of::<Carried>();
        if body_len > ROOM.checked_sub(start)?
            || reply_len > ROOM - size_of::<Verdict>() - self.reply_len
        {
            return None;
        }
        let head = Carried {
            offset: offset as u64,
            code,
            body_len: body_len as u16,
            reply_len: reply_len as u32,
        };
        self.body.extend_from_slice(head.as_bytes());
        self.body.resize(start + body_len, 0);
        self.results.extend((reply_len > 0).then_some((self.count, result, reply_len)));
        self.count += 1;
        self.reply_len += reply_len;
        Some(&mut self.body[start..])
    }

    fn deliver(&self, mut reply: &[u8], refused: u64) {
        for &(nth, result, len) in &self.results {
            let bytes;
            (bytes, reply) = reply.split_at(len);
            if refused >> nth & 1 == 0 {
                // SAFETY: whoever deferred the operation vouched for this many bytes.
                unsafe { result.copy_from_nonoverlapping(bytes.as_ptr(), len) };
            }
        }
    }
}

impl Target {
    /// Waits for whoever is getting the lock. Returns its kind if it is now ours to get.
    pub(super) fn claim_acquiring(&self, context: &mut Context) -> Result<Option<u8>> {
        loop {
            let state = self.access.state.load(Acquire);
            let kind = state & !stage::MASK;
            match state & stage::MASK {
                stage::WANTED if self.access.change(state, kind | stage::ACQUIRING) => {
                    return Ok(Some(kind));
                }
                stage::CLOSED | stage::OPEN => return Ok(None),
                _ => context.wait_for(&[self.peer], || self.access.stage() != stage::ACQUIRING)?,
            }
        }
    }

    /// Gets the lock if it is still wanted. With `then_unlock` it is let go in the same trip, and
    /// the access is left open with no lock. What `add` adds is over on return, whatever happens.
    /// It says whether it has added one, whose refusal is then returned; others go to `errors`.
    pub(super) fn request_lock(
        &self,
        context: &mut Context,
        origin: usize,
        errors: &ErrorQueue,
        then_unlock: bool,
        add: impl FnOnce(&mut Deferred) -> bool,
    ) -> Result<()> {
        let Some(kind) = self.claim_acquiring(context)? else { return Ok(()) };
        let mut deferred = std::mem::take(&mut *self.access.deferred.lock());
        let earlier = (1 << deferred.count) - 1;
        let added = if add(&mut deferred) { earlier + 1 } else { 0 };
        let exclusive = if kind == stage::EXCLUSIVE { code::EXCLUSIVE } else { 0 };
        let code = code::LOCK | exclusive | if then_unlock { code::THEN_UNLOCK } else { 0 };
        let (question, mut reply) = (Question::new(code, origin as u64).aside(), [0; ROOM]);
        let reply = &mut reply[..size_of::<Verdict>() + deferred.reply_len];
        let called = context.call(&self.segment, question, &deferred.body, reply);
        let (verdict, results) = Verdict::read_from_prefix(reply).unwrap_or((Verdict::DONE, &[]));
        let holder = (verdict.lost_holder as usize).checked_sub(1);
        if let Some(error) =
            called.err().map(Error::from).or(holder.map(|rank| Error::HolderLost { rank }))
        {
            self.access.set(kind | stage::WANTED);
            return Err(error);
        }
        deferred.deliver(results, verdict.refused);
        let refusal =
            || ferry_btl::Error::Refused { rank: self.peer, code: verdict.refusal as u8 }.into();
        // Before the access opens, since another thread's flush may be waiting for that.
        if verdict.refused & earlier != 0 {
            errors.push(None, self.peer, refusal());
        }
        self.access.set(if then_unlock { stage::OPEN } else { kind | stage::OPEN });
        if verdict.refused & added == 0 { Ok(()) } else { Err(refusal()) }
    }
}

/// A lock that this thread has put off.
struct Pending {
    target: Weak<Target>,
    origin: usize,
    engine: Engine,
    errors: Arc<ErrorQueue>,
}

thread_local!(static PENDING: Cell<Option<Box<Pending>>> = const { Cell::new(None) });

/// Spares a job on one host the thread-local, which costs a call in a shared library.
static ANY_PUT_OFF: AtomicBool = AtomicBool::new(false);

pub(super) fn put_off(window: &RawWindow, target: &Arc<Target>) {
    ANY_PUT_OFF.store(true, Relaxed);
    let pending = Pending {
        target: Arc::downgrade(target),
        origin: window.rank(),
        engine: window.engine().clone(),
        errors: window.failures.queue.clone(),
    };
    // A thread that is exiting takes no further lock that this one would have to precede.
    let _ = PENDING.try_with(|slot| slot.set(Some(Box::new(pending))));
}

/// Programs avoid deadlock by the order of their locks and waits, on any window, so each of those
/// first gets the lock that was put off.
#[inline]
pub(super) fn take_pending(via: &mut Via<'_>, engine: &Engine) -> Result<()> {
    if !ANY_PUT_OFF.load(Relaxed) {
        return Ok(());
    }
    match PENDING.try_with(Cell::take) {
        Ok(Some(pending)) => pending.request(via, engine),
        _ => Ok(()),
    }
}

impl Pending {
    #[cold]
    fn request(&self, via: &mut Via<'_>, engine: &Engine) -> Result<()> {
        let Some(target) = self.target.upgrade().filter(|it| it.access.stage() == stage::WANTED)
        else {
            return Ok(());
        };
        let mut via = if *engine == self.engine { via.again() } else { Via::Bound };
        via.with(&self.engine, |context| {
            // The caller is at work on something else, which this failure is no part of.
            let locked = target.request_lock(context, self.origin, &self.errors, false, |_| false);
            locked.unwrap_or_else(|error| self.errors.push(None, target.peer, error));
            Ok(())
        })
    }
}
