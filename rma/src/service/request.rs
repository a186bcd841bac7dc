//! An operation, or a piece of one, as a call brings it to the target.

use crate::control::{Mask, covering};
use crate::datatype::Stride;
use crate::memory::View;
use crate::op::wire::{Embedded, code};
use crate::op::{Action, is_on_device};
use std::ops::Range;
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

    /// For a sound request on adjacent bytes in one piece of host memory: its action, what its offsets count from,
    /// and those offsets.
    #[inline(always)]
    pub(crate) fn adjacent(
        code: u16,
        argument: u64,
        body: &[u8],
        reply_len: usize,
        view: &View<'_>,
    ) -> Option<(Action, *mut u8, Range<isize>)> {
        let (action, start) = (Action::decode(code)?, argument as isize);
        let len = if action.fetches() { reply_len } else { body.len() };
        let is_sound =
            action.source_len(len) == body.len() && action.fits(&Stride::new(start, len, 0, 1));
        let end = start.checked_add_unsigned(len)?;
        if code & code::STRIDED != 0 || len == 0 || !is_sound {
            return None;
        }
        let base =
            view.base_of(start..end).filter(|base| !is_on_device(base.wrapping_offset(start)))?;
        Some((action, base, start..end))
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
    pub(crate) unsafe fn carry_out(
        &self,
        view: &View<'_>,
        result: *mut u8,
        is_lock_free: bool,
    ) -> ferry_btl::Result<()> {
        let (mut done, mut outcome) = (0, Ok(()));
        self.visit(view, |stride, base| {
            let (source, result) =
                (self.source.as_ptr().wrapping_add(done), result.wrapping_add(done));
            // SAFETY: the blocks are exposed, and `decode` has checked the lengths.
            unsafe {
                if !is_on_device(base.wrapping_offset(stride.offset)) {
                    self.action.apply(stride, base, source, result, is_lock_free);
                } else if outcome.is_ok() {
                    outcome = self.action.apply_on_device(stride, base, source, result);
                }
            }
            done += stride.block * stride.count;
        });
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::op::wire::{LockReply, LockRequest};
    use crate::op::{Items, Operation, Place, Update};
    use crate::reduce::Scalar;
    use crate::{Datatype, Op};
    use proptest::prelude::*;
    use proptest::test_runner::TestRunner;

    const SIZE: usize = 256;

    /// The origin's encoder and the target's decoder, with nothing between them.
    #[test]
    fn the_operations_in_a_lock_request_take_effect_in_order_or_are_refused_alone() {
        let operations =
            prop::collection::vec((0..3usize, 0..SIZE, 1..40usize, any::<u8>()), 0..60);
        let checked = TestRunner::deterministic().run(&operations, |operations| {
            let add = Action::Update(Update::reduce(Op::Sum, Scalar::U8, true).unwrap());
            let (byte, mut request) = (Datatype::of::<u8>(), LockRequest::default());
            let (mut model, mut expected, mut results) = ([0u8; SIZE], Vec::new(), [[9u8; 40]; 60]);
            for ((kind, at, len, value), result) in operations.into_iter().zip(&mut results) {
                let (action, source) = ([Action::Put, Action::Get, add][kind], [value; 40]);
                let items = |base| Items::new(base, len, byte);
                let (from, into) = (items(source.as_ptr()), items(result.as_mut_ptr()));
                let mut operation =
                    Operation::new(action, from, into, Place::new(0, at, len, byte), None).unwrap();
                operation.locate(1, None).unwrap();
                // SAFETY: the source is copied at once, and the results outlive the request.
                if !unsafe { request.add(&operation) } {
                    break;
                }
                let mut fetched = [9; 40];
                for (cell, old) in
                    model.get_mut(at..at + len).into_iter().flatten().zip(&mut fetched)
                {
                    *old = if action.fetches() { *cell } else { 9 };
                    *cell = [value, *cell, cell.wrapping_add(value)][kind];
                }
                expected.push(fetched);
            }
            prop_assert!(request.body.len().max(request.reply_len()) <= LockRequest::ROOM);
            let (mut window, mut refused) = ([0u8; SIZE], 0);
            let mut reply = vec![0; request.reply_len() - size_of::<LockReply>()];
            let (view, room) = (View::Fixed(window.as_mut_ptr(), SIZE), reply.len());
            prop_assert!(room == 0 || Request::decode_all(&request.body, room - 1).is_none());
            for (nth, (it, offset)) in
                Request::decode_all(&request.body, room).unwrap().iter().enumerate()
            {
                match it.check(&view) {
                    // SAFETY: it is checked, and its result lies in the reply.
                    Some(_) => unsafe {
                        it.carry_out(&view, reply.as_mut_ptr().add(*offset), false).unwrap()
                    },
                    None => refused |= 1 << nth,
                }
            }
            request.deliver(&reply, refused);
            prop_assert_eq!((window, &results[..expected.len()]), (model, &expected[..]));
            Ok(())
        });
        checked.unwrap();
    }
}
