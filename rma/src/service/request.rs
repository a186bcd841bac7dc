//! An operation, or a piece of one, as a call brings it to the target.

use crate::control::{Mask, covering};
use crate::datatype::Stride;
use crate::memory::View;
use crate::op::Action;
use crate::op::wire::{Embedded, code};
use zerocopy::FromBytes;

pub(crate) struct Request<'a> {
    action: Action,
    /// Its bytes if they are adjacent. Otherwise `wire` holds their strides.
    run: Option<Stride>,
    wire: &'a [u8],
    source: &'a [u8],
    len: usize,
}

impl<'a> Request<'a> {
    /// `None` unless its strides are sound and agree with the lengths of the body and the reply.
    #[inline(always)]
    pub(crate) fn decode(
        code: u16,
        argument: u64,
        body: &'a [u8],
        reply_len: usize,
    ) -> Option<Self> {
        let (action, is_strided) = (Action::decode(code)?, code & code::STRIDED != 0);
        let wire_len =
            if is_strided { Stride::WIRE_SIZE.checked_mul(argument as usize)? } else { 0 };
        let (wire, source) = body.split_at_checked(wire_len)?;
        let len = if action.fetches() { reply_len } else { source.len() };
        let run = (!is_strided).then(|| Stride::new(argument as isize, len, 0, 1));
        let mut left = len;
        let mut rest = wire;
        while !rest.is_empty() {
            let stride = Stride::decode(&mut rest, left).filter(|stride| action.fits(stride))?;
            left -= stride.block * stride.count;
        }
        let is_sound = run.map_or(left == 0, |run| run.span().is_some() && action.fits(&run));
        let request = Self { action, run, wire, source, len };
        (is_sound && action.source_len(len) == source.len()).then_some(request)
    }

    /// The operations in the body of a lock request, each with the offset of its result in a reply
    /// of `room` bytes. `None` if one is malformed.
    pub(super) fn decode_all(mut body: &'a [u8], room: usize) -> Option<Vec<(Self, usize)>> {
        let (mut requests, mut used) = (Vec::new(), 0);
        while !body.is_empty() {
            let (head, rest) = Embedded::read_from_prefix(body).ok()?;
            let (own, len) = (rest.get(..head.body_len.into())?, head.reply_len as usize);
            requests.push((Self::decode(head.code, head.offset, own, len)?, used));
            (body, used) = (&rest[own.len()..], used + len);
        }
        (used <= room && requests.len() <= Embedded::MOST).then_some(requests)
    }

    /// Visits its blocks with what their offsets count from. `None` at one that is not exposed.
    #[inline(always)]
    fn visit(&self, view: &View<'_>, mut visit: impl FnMut(&Stride, *mut u8)) -> Option<()> {
        if let Some(run) = &self.run {
            return view.visit(run, visit);
        }
        let mut wire = self.wire;
        while !wire.is_empty() {
            view.visit(&Stride::decode(&mut wire, self.len)?, &mut visit)?;
        }
        Some(())
    }

    /// The stripes that it needs, if all that it touches is exposed.
    #[inline(always)]
    pub(crate) fn check(&self, view: &View<'_>) -> Option<Mask> {
        let mut mask = 0;
        self.visit(view, |stride, _| {
            if let Action::Update(_) = self.action {
                mask |= stride.span().map_or(0, covering);
            }
        })?;
        Some(mask)
    }

    /// # Safety
    /// [`Self::check`] has passed on this view, and `result` has room for the reply.
    #[inline(always)]
    pub(crate) unsafe fn carry_out(&self, view: &View<'_>, result: *mut u8, is_lock_free: bool) {
        let mut done = 0;
        self.visit(view, |stride, base| {
            let (source, result) =
                (self.source.as_ptr().wrapping_add(done), result.wrapping_add(done));
            // SAFETY: the blocks are exposed, and `decode` has checked the lengths.
            unsafe { self.action.apply(stride, base, source, result, is_lock_free) };
            done += stride.block * stride.count;
        });
    }
}
