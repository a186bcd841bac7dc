//! The target's side: what its service context does for origins that cannot do it themselves.

use super::data::{Run, Work};
use super::epoch::{Carried, Verdict, stalls};
use super::memory::{Attached, Pieces, Recent};
use crate::control::{Control, Counter, Held, Locker, Mask, PLACE_BITS};
use crate::datatype::Stride;
use crate::error::refusal::{MALFORMED, NOT_ATTACHED, STRIPE_HOLDER_LOST};
use ferry_btl::{Call, Engine, Group, Outcome, Rank, Service, Stall};
use parking_lot::RwLockReadGuard;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};
use zerocopy::{FromBytes, IntoBytes};

/// The calls that move no data. Lower codes are those of [`Work`].
pub(super) mod code {
    /// The argument is a counter, and the body what to add.
    pub(crate) const ADD: u16 = 0xff00;
    /// The argument is the caller's place, here and in all below.
    pub(crate) const POST: u16 = 0xff01;
    pub(crate) const UNLOCK_SHARED: u16 = 0xff02;
    pub(crate) const UNLOCK_EXCLUSIVE: u16 = 0xff03;
    /// The argument is an address in a dynamic window.
    pub(crate) const FIND: u16 = 0xff04;
    /// The body is strides, and the call is refused unless all of their blocks are exposed.
    pub(crate) const CHECK: u16 = 0xff05;
    pub(crate) const COMPLETE: u16 = 0xff06;
    /// The body is the place of a rank that the caller has lost. The reply is 1 if it has skipped.
    pub(crate) const SKIP_FAILED_POST: u16 = 0xff07;
    /// With the two flags below. The body holds operations to carry out under the lock.
    pub(crate) const LOCK: u16 = 0xff08;
    pub(crate) const EXCLUSIVE: u16 = 1;
    pub(crate) const THEN_UNLOCK: u16 = 2;
    pub(crate) const LAST_LOCK: u16 = LOCK | EXCLUSIVE | THEN_UNLOCK;
}

/// The memo of a lock request that has the lock, and waits for stripes.
const LOCKED: u64 = u64::MAX;
/// Else the memo is its ticket, above the time of its first try in milliseconds.
const TIME: u64 = (1 << PLACE_BITS) - 1;
/// How often a call that waits asks whether those in its way are alive.
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub(super) enum Exposed {
    Fixed(*mut u8, usize),
    Attached(Arc<Attached>),
}

/// The exposed memory, which stays while this lives.
pub(crate) enum View<'a> {
    Fixed(*mut u8, usize),
    Attached(RwLockReadGuard<'a, Pieces>),
}

impl View<'_> {
    /// What the offsets in `span` count from, if all of it is exposed.
    #[inline]
    pub(super) fn base_of(&self, span: Range<isize>) -> Option<*mut u8> {
        match self {
            Self::Fixed(base, len) => {
                (span.start >= 0 && span.end as usize <= *len).then_some(*base)
            }
            Self::Attached(pieces) => pieces.base_of(span),
        }
    }

    /// Visits the blocks with what their offsets count from. `None` at one that is not exposed.
    #[inline(always)]
    pub(super) fn visit(
        &self,
        stride: &Stride,
        mut visit: impl FnMut(&Stride, *mut u8),
    ) -> Option<()> {
        let mut whole = |stride: &Stride| {
            let span = stride.span()?;
            // A piece of a pair that is all padding touches nothing.
            let base =
                if span.is_empty() { Some(std::ptr::null_mut()) } else { self.base_of(span) };
            base.map(|base| visit(stride, base))
        };
        // The blocks may lie in different pieces of a dynamic window.
        whole(stride).or_else(|| stride.blocks().try_for_each(|block| whole(&block)))
    }
}

pub(super) struct WindowService {
    control: Control,
    exposed: Exposed,
    recent: Recent,
    is_lock_free: bool,
    place: usize,
    engine: Engine,
    members: Box<[Rank]>,
    born: Instant,
    last_look: parking_lot::Mutex<Instant>,
    /// With the ticket that is next for the lock.
    stall: parking_lot::Mutex<(Option<u64>, Stall)>,
}

// SAFETY: the pointer is to memory that outlives the service, and is never made a reference.
unsafe impl Send for WindowService {}
// SAFETY: as above.
unsafe impl Sync for WindowService {}

impl Service for WindowService {
    fn serve(&self, call: &mut Call<'_>) -> Outcome {
        match if call.code < code::ADD { self.operate(call) } else { self.synchronise(call) } {
            Ok(()) => Outcome::Done,
            Err(outcome) => outcome,
        }
    }
}

impl WindowService {
    pub(super) fn new(
        group: &Group,
        control: Control,
        exposed: Exposed,
        is_lock_free: bool,
    ) -> Self {
        let (engine, members, born) =
            (group.engine().clone(), group.members().into(), Instant::now());
        let (place, last_look) = (group.rank(), born.into());
        let (stall, recent) = Default::default();
        Self {
            control,
            exposed,
            recent,
            is_lock_free,
            place,
            engine,
            members,
            born,
            last_look,
            stall,
        }
    }

    #[inline]
    fn view(&self) -> View<'_> {
        match &self.exposed {
            Exposed::Fixed(base, len) => View::Fixed(*base, *len),
            Exposed::Attached(attached) => View::Attached(attached.read()),
        }
    }

    #[inline]
    fn operate(&self, call: &mut Call<'_>) -> Result<(), Outcome> {
        let Some(run) = Run::decode(call.code, call.argument, call.body, call.reply.len()) else {
            return self.operate_on_blocks(call);
        };
        let base = self.base_of(run.bytes()).ok_or(Outcome::Refused(NOT_ATTACHED))?;
        let _held = self.stripes(run.stripes())?;
        // SAFETY: its bytes are exposed and its stripes held. The region of a piece that is
        // detached meanwhile is not dropped while a service runs.
        unsafe { run.carry_out(base, call.reply.as_mut_ptr(), self.is_lock_free) };
        Ok(())
    }

    /// As [`View::base_of`], mostly without a lock.
    #[inline(always)]
    fn base_of(&self, bytes: Range<usize>) -> Option<*mut u8> {
        let attached = match &self.exposed {
            Exposed::Fixed(base, len) => return (bytes.end <= *len).then_some(*base),
            Exposed::Attached(attached) => attached,
        };
        let detaches = self.control.detaches();
        let base = self.recent.holds(&bytes, detaches).or_else(|| {
            let pieces = attached.read();
            let span = bytes.start as isize..bytes.end as isize;
            let Some((start, region)) = pieces.holding(span.clone()) else {
                return pieces.base_of(span).map(<*mut u8>::expose_provenance);
            };
            let base = region.as_ptr().wrapping_sub(start).expose_provenance();
            self.recent.set(start..start + region.len(), base, detaches);
            Some(base)
        });
        base.map(std::ptr::with_exposed_provenance_mut)
    }

    #[inline(never)]
    fn operate_on_blocks(&self, call: &mut Call<'_>) -> Result<(), Outcome> {
        let view = self.view();
        let work = Work::decode(call.code, call.argument, call.body, call.reply.len());
        let work = work.ok_or(Outcome::Refused(MALFORMED))?;
        let _held = self.stripes(work.check(&view).ok_or(Outcome::Refused(NOT_ATTACHED))?)?;
        // SAFETY: it was checked against this view and this reply, and its stripes are held.
        unsafe { work.carry_out(&view, call.reply.as_mut_ptr(), self.is_lock_free) };
        Ok(())
    }

    #[inline]
    fn stripes(&self, mask: Mask) -> Result<Held<'_>, Outcome> {
        self.control.stripes().try_lock(mask, self.place).map_err(|holder| {
            let is_lost = super::is_lost(&self.engine, &self.members, holder);
            if is_lost { Outcome::Refused(STRIPE_HOLDER_LOST) } else { Outcome::Again }
        })
    }

    #[inline(never)]
    fn synchronise(&self, call: &mut Call<'_>) -> Result<(), Outcome> {
        let (malformed, place) = (Outcome::Refused(MALFORMED), call.argument as usize);
        match call.code {
            code::ADD => {
                let amount = u64::read_from_bytes(call.body).map_err(|_| malformed)?;
                self.control.add(Counter(place), amount).then_some(()).ok_or(malformed)?;
            }
            code::FIND => {
                let View::Attached(pieces) = self.view() else { return Err(malformed) };
                let found = pieces.find(call.argument as isize);
                let found = found.ok_or(Outcome::Refused(NOT_ATTACHED))?;
                found.write_to(call.reply).map_err(|_| malformed)?;
            }
            code::CHECK => {
                let (view, mut wire) = (self.view(), call.body);
                while !wire.is_empty() {
                    let stride = Stride::decode(&mut wire, usize::MAX).ok_or(malformed)?;
                    view.visit(&stride, |_, _| ()).ok_or(Outcome::Refused(NOT_ATTACHED))?;
                }
            }
            _ if self.members.get(place) != Some(&call.origin) => return Err(malformed),
            code::POST => self.control.post(place),
            code::COMPLETE => self.control.complete(place),
            code::SKIP_FAILED_POST => {
                let missed = u64::read_from_bytes(call.body).map_err(|_| malformed)? as usize;
                let is_lost = |it| it == missed || super::is_lost(&self.engine, &self.members, it);
                let has_skipped = u8::from(self.control.skip_failed_post(place, is_lost));
                has_skipped.write_to(call.reply).map_err(|_| malformed)?;
            }
            code::UNLOCK_SHARED => self.control.unlock(place, false),
            code::UNLOCK_EXCLUSIVE => self.control.unlock(place, true),
            code::LOCK..=code::LAST_LOCK if call.reply.len() >= size_of::<Verdict>() => {
                let verdict =
                    self.epoch(call, Locker::new(place, call.code & code::EXCLUSIVE != 0))?;
                verdict.write_to_prefix(call.reply).map_err(|_| malformed)?;
            }
            _ => return Err(malformed),
        }
        Ok(())
    }

    /// Takes the lock, carries out what came with the request, and lets go if that is asked.
    fn epoch(&self, call: &mut Call<'_>, locker: Locker) -> Result<Verdict, Outcome> {
        if *call.memo != LOCKED {
            if let Some(holder) = self.lock(locker, call.memo)? {
                return Ok(Verdict::holder_lost(holder));
            }
            *call.memo = LOCKED;
        }
        let verdict = match self.carry_out_all(call) {
            Ok(refused) => Verdict::refused(NOT_ATTACHED, refused),
            Err(Outcome::Refused(code)) => Verdict::refused(code, u64::MAX),
            Err(again) => return Err(again),
        };
        if call.code & code::THEN_UNLOCK != 0 {
            self.control.unlock(locker.place, locker.exclusive);
        }
        Ok(verdict)
    }

    /// Returns a holder that is lost, in which case the lock is not taken.
    fn lock(&self, mut locker: Locker, memo: &mut u64) -> Result<Option<usize>, Outcome> {
        let now = || self.born.elapsed().as_millis() as u64;
        let waited = if *memo == 0 { 0 } else { now().wrapping_sub(*memo) & TIME };
        locker.ticket = *memo >> PLACE_BITS;
        if self.control.try_lock(&mut locker, Duration::from_millis(waited)) {
            return Ok(None);
        }
        if *memo == 0 {
            *memo = locker.ticket << PLACE_BITS | now() & TIME;
        }
        let mut last_look = self.last_look.lock();
        if Duration::from_millis(waited).min(last_look.elapsed()) < LOOK_EVERY {
            return Err(Outcome::Again);
        }
        let is_lost = |place| super::is_lost(&self.engine, &self.members, place);
        let Some(holder) = self.control.lost_holder(&locker, is_lost) else {
            *last_look = Instant::now();
            self.note_stall(&locker);
            return Err(Outcome::Again);
        };
        self.control.withdraw(&locker);
        Ok(Some(holder))
    }

    /// Only this side knows who is in the way of a rank on another host.
    #[cold]
    fn note_stall(&self, locker: &Locker) {
        let (mut stall, next) = (self.stall.lock(), self.control.next_ticket());
        if stall.0 != next {
            *stall = (next, Stall::default());
        }
        stall.1.warn_if_due(&self.engine, || {
            let lock = stalls::lock(&self.members, self.place, &self.control, locker);
            format!("{lock}, on behalf of rank {}", self.members[locker.place])
        });
    }

    /// One operation that is refused does not stop the others. Returns a bit for each of those.
    fn carry_out_all(&self, call: &mut Call<'_>) -> Result<u64, Outcome> {
        let (view, results) = (self.view(), &mut call.reply[size_of::<Verdict>()..]);
        let carried = || Carried::split(call.body, results.len());
        let mut mask = 0;
        for (nth, operation) in carried().enumerate() {
            let operation = operation.filter(|_| nth < Carried::MOST);
            mask |= operation.ok_or(Outcome::Refused(MALFORMED))?.0.check(&view).unwrap_or(0);
        }
        let (_held, mut refused) = (self.stripes(mask)?, 0);
        for (nth, (work, offset)) in carried().flatten().enumerate() {
            match work.check(&view) {
                // SAFETY: as in `operate`; `split` keeps each result inside the reply.
                Some(_) => unsafe {
                    work.carry_out(&view, results.as_mut_ptr().add(offset), self.is_lock_free);
                },
                None => refused |= 1 << nth,
            }
        }
        Ok(refused)
    }
}
