//! A piece of an operation as a call brings it to the target.
//!
//! For adjacent bytes the argument is their offset, and the body the source. With [`STRIDED`] the
//! argument is a number of strides, which precede the source in the body.

use super::Action;
use crate::control::{Mask, covering};
use crate::datatype::Stride;
use crate::raw::service::View;

pub(super) const STRIDED: u16 = 1 << 12;

pub(crate) struct Work<'a> {
    action: Action,
    /// Either this or the strides on the wire.
    run: Option<Stride>,
    wire: &'a [u8],
    source: &'a [u8],
    len: usize,
}

impl<'a> Work<'a> {
    /// `None` unless its strides are sound and agree with the lengths of the body and the reply.
    #[inline]
    pub(crate) fn decode(
        code: u16,
        argument: u64,
        body: &'a [u8],
        reply_len: usize,
    ) -> Option<Self> {
        let (action, is_strided) = (Action::decode(code)?, code & STRIDED != 0);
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
        (is_sound && action.source_len(len) == source.len()).then_some(Self {
            action,
            run,
            wire,
            source,
            len,
        })
    }

    /// Visits its blocks with what their offsets count from. `None` at one that is not exposed.
    #[inline(always)]
    fn visit(&self, view: &View<'_>, mut visit: impl FnMut(&Stride, *mut u8)) -> Option<()> {
        let mut whole = |stride: &Stride| {
            let span = stride.span()?;
            // A piece of a pair that is all padding touches nothing.
            let base =
                if span.is_empty() { Some(std::ptr::null_mut()) } else { view.base_of(span) };
            base.map(|base| visit(stride, base))
        };
        if let Some(run) = &self.run {
            return whole(run);
        }
        let mut wire = self.wire;
        while !wire.is_empty() {
            let stride = Stride::decode(&mut wire, self.len)?;
            // The blocks may lie in different pieces of a dynamic window.
            whole(&stride).or_else(|| stride.blocks().try_for_each(|block| whole(&block)))?;
        }
        Some(())
    }

    /// The stripes that it needs, if all that it touches is exposed.
    #[inline]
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
    #[inline]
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
