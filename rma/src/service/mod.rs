//! The target's side: what its service context does for origins that cannot do it themselves.

mod request;

pub(crate) use request::Request;

use crate::control::{Control, Held, Locker, Mask, PLACE_BITS, covering};
use crate::datatype::Stride;
use crate::error::refusal::{DEVICE_FAILED, MALFORMED, NOT_ATTACHED, STRIPE_HOLDER_LOST};
use crate::members::Members;
use crate::memory::{Exposed, LocalMemory, View};
use crate::op::Action;
use crate::op::wire::{LockReply, Notification, code};
use ferry_btl::report;
use ferry_btl::{Call, Outcome, Service, Stall, racing};
use parking_lot::Mutex;
use std::time::{Duration, Instant};
use zerocopy::{FromBytes, IntoBytes};

/// The memo of a lock request that has the lock, and waits for stripes.
const LOCKED: u64 = u64::MAX;
/// Any other memo holds a ticket above these bits, and in them the millisecond of the first try.
const TIME: u64 = (1 << PLACE_BITS) - 1;
/// How often a lock request that waits checks that the ranks in its way are alive.
const CHECK_EVERY: Duration = Duration::from_millis(100);

const IS_MALFORMED: Outcome = Outcome::Refused(MALFORMED);
const IS_NOT_ATTACHED: Outcome = Outcome::Refused(NOT_ATTACHED);

/// The origin hears only that a copy has failed.
#[cold]
fn device_failure(error: ferry_btl::Error) -> Outcome {
    report::error(format_args!("a peer's access to a window has failed: {error}"));
    Outcome::Refused(DEVICE_FAILED)
}

pub(crate) struct WindowService {
    members: Members,
    control: Control,
    exposed: Exposed,
    is_lock_free: bool,
    created: Instant,
    waiters: Mutex<Waiters>,
}

/// What the service knows of the lock requests that wait.
#[derive(Default)]
struct Waiters {
    /// When the holders were last found alive, since the service was created.
    last_check: Duration,
    /// The ticket that was then next for the lock. The stall starts anew when that changes.
    next: Option<u64>,
    stall: Stall,
}

impl Service for WindowService {
    fn serve(&self, call: &mut Call<'_>) -> Outcome {
        let served = if call.code < code::ADD { self.operate(call) } else { self.control(call) };
        served.err().unwrap_or(Outcome::Done)
    }
}

impl WindowService {
    /// The service of `memory`, whose segment must be the one to keep it.
    pub(crate) fn new(members: Members, memory: &LocalMemory, is_lock_free: bool) -> Self {
        let (control, exposed, created) = (memory.control, memory.exposed.clone(), Instant::now());
        Self { members, control, exposed, is_lock_free, created, waiters: Mutex::default() }
    }

    /// Most calls are for adjacent bytes in one piece of memory, which need no walk over strides.
    #[inline(always)]
    fn operate(&self, call: &mut Call<'_>) -> Result<(), Outcome> {
        let (source, result, view) =
            (call.body.as_ptr(), call.reply.as_mut_ptr(), self.exposed.view());
        let Some((action, base, span)) =
            Request::adjacent(call.code, call.argument, call.body, call.reply.len(), &view)
        else {
            return self.operate_on_blocks(call, &view);
        };
        let (at, len) = (base.wrapping_offset(span.start), span.len());
        // SAFETY: the bytes are exposed while the view lives, and the lengths agree.
        unsafe {
            match action {
                Action::Put => racing::copy(source, at, len),
                Action::Get => racing::copy(at, result, len),
                Action::Update(_) => {
                    let (run, _held) =
                        (Stride::new(span.start, len, 0, 1), self.stripes(covering(span))?);
                    action.apply(&run, base, source, result, self.is_lock_free);
                }
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn operate_on_blocks(&self, call: &mut Call<'_>, view: &View<'_>) -> Result<(), Outcome> {
        let request = Request::decode(call.code, call.argument, call.body, call.reply.len());
        let request = request.ok_or(IS_MALFORMED)?;
        let _held = self.stripes(request.check(view).ok_or(IS_NOT_ATTACHED)?)?;
        // SAFETY: it was checked against this view and this reply, and its stripes are held.
        unsafe { request.carry_out(view, call.reply.as_mut_ptr(), self.is_lock_free) }
            .map_err(device_failure)
    }

    #[inline]
    fn stripes(&self, mask: Mask) -> Result<Held<'_>, Outcome> {
        self.control.stripes().try_lock(mask, self.members.rank).map_err(|holder| {
            let is_lost = self.members.is_lost(holder);
            if is_lost { Outcome::Refused(STRIPE_HOLDER_LOST) } else { Outcome::Again }
        })
    }

    /// Serves the calls that are not operations.
    #[inline(never)]
    fn control(&self, call: &mut Call<'_>) -> Result<(), Outcome> {
        let rank = call.argument as usize;
        let is_done = match call.code {
            code::FIND => {
                let View::Attached(pieces) = self.exposed.view() else { return Err(IS_MALFORMED) };
                let found = pieces.find(call.argument as isize).ok_or(IS_NOT_ATTACHED)?;
                found.write_to(call.reply).is_ok()
            }
            code::CHECK => {
                let (view, mut wire) = (self.exposed.view(), call.body);
                while !wire.is_empty() {
                    let stride = Stride::decode(&mut wire, usize::MAX).ok_or(IS_MALFORMED)?;
                    view.visit(&stride, |_, _| ()).ok_or(IS_NOT_ATTACHED)?;
                }
                true
            }
            code::POST.. if self.members.peers.get(rank) != Some(&call.origin) => false,
            code::SKIP_FAILED_POST => {
                let missed = u64::read_from_bytes(call.body).map_err(|_| IS_MALFORMED)? as usize;
                let is_lost = |it| it == missed || self.members.is_lost(it);
                u8::from(self.control.skip_failed_post(rank, is_lost)).write_to(call.reply).is_ok()
            }
            code::LOCK..=code::LAST_LOCK if call.reply.len() >= size_of::<LockReply>() => {
                let locker = Locker::new(rank, call.code & code::EXCLUSIVE != 0);
                self.lock_and_operate(call, locker)?.write_to_prefix(call.reply).is_ok()
            }
            code => Notification::decode(code, rank, call.body)
                .is_some_and(|notification| notification.apply(&self.control, rank)),
        };
        if is_done { Ok(()) } else { Err(IS_MALFORMED) }
    }

    /// Takes the lock, carries out what came with the request, and unlocks if that is asked for.
    fn lock_and_operate(&self, call: &mut Call<'_>, locker: Locker) -> Result<LockReply, Outcome> {
        if *call.memo != LOCKED {
            if let Some(holder) = self.lock(locker, call.memo)? {
                return Ok(LockReply { lost_holder: holder as u32 + 1, ..LockReply::default() });
            }
            *call.memo = LOCKED;
        }
        let (refusal, refused) = match self.operate_all(call) {
            Ok(refused) => (NOT_ATTACHED, refused),
            Err(Outcome::Refused(code)) => (code, u64::MAX),
            Err(again) => return Err(again),
        };
        if call.code & code::THEN_UNLOCK != 0 {
            self.control.unlock(locker.place, locker.exclusive);
        }
        Ok(LockReply { lost_holder: 0, refusal: refusal.into(), refused })
    }

    /// Returns a holder that is lost, in which case the lock is not taken.
    fn lock(&self, mut locker: Locker, memo: &mut u64) -> Result<Option<usize>, Outcome> {
        let now = self.created.elapsed();
        let since = if *memo == 0 { now.as_millis() as u64 } else { *memo } & TIME;
        let waited = Duration::from_millis((now.as_millis() as u64).wrapping_sub(since) & TIME);
        locker.ticket = *memo >> PLACE_BITS;
        if self.control.try_lock(&mut locker, waited) {
            return Ok(None);
        }
        *memo = locker.ticket << PLACE_BITS | since;
        let (members, mut waiters) = (&self.members, self.waiters.lock());
        if waited.min(now.saturating_sub(waiters.last_check)) < CHECK_EVERY {
            return Err(Outcome::Again);
        }
        if let Some(holder) = self.control.lost_holder(&locker, |rank| members.is_lost(rank)) {
            self.control.withdraw(&locker);
            return Ok(Some(holder));
        }
        let next = self.control.next_ticket();
        if std::mem::replace(&mut waiters.next, next) != next {
            waiters.stall = Stall::default();
        }
        waiters.last_check = now;
        // Only this side knows who is in the way of a rank on another host.
        waiters.stall.warn_if_due(&members.engine, || {
            let lock = members.describe_lock(members.rank, &self.control, &locker);
            format!("{lock}, on behalf of rank {}", members.peers[locker.place])
        });
        Err(Outcome::Again)
    }

    /// One operation that is refused does not stop the others. Returns a bit for each of those.
    fn operate_all(&self, call: &mut Call<'_>) -> Result<u64, Outcome> {
        let (view, results) = (self.exposed.view(), &mut call.reply[size_of::<LockReply>()..]);
        let requests = Request::decode_all(call.body, results.len()).ok_or(IS_MALFORMED)?;
        let mask = requests.iter().flat_map(|it| it.0.check(&view)).fold(0, |all, it| all | it);
        let (_held, mut refused) = (self.stripes(mask)?, 0);
        for (nth, (request, offset)) in requests.into_iter().enumerate() {
            match request.check(&view) {
                // SAFETY: as in `operate`; `decode_all` keeps each result inside the reply.
                Some(_) => unsafe {
                    request
                        .carry_out(&view, results.as_mut_ptr().add(offset), self.is_lock_free)
                        .map_err(device_failure)?;
                },
                None => refused |= 1 << nth,
            }
        }
        Ok(refused)
    }
}
