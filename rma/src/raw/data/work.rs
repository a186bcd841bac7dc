//! A piece of an operation as a call brings it to the target.
//!
//! For adjacent bytes the argument is their offset, and the body the source. With [`STRIDED`] the
//! argument is a number of strides, which precede the source in the body.

use super::Action;
use crate::control::{Mask, covering};
use crate::datatype::Stride;
use crate::raw::service::View;
use ferry_btl::racing;
use std::ops::Range;

pub(super) const STRIDED: u16 = 1 << 12;

pub(crate) struct Work<'a> {
    action: Action,
    /// Either this or the strides on the wire.
    run: Option<Stride>,
    wire: &'a [u8],
    source: &'a [u8],
    len: usize,
}

/// The commonest work: adjacent bytes with no padding among them.
pub(crate) struct Run<'a> {
    action: Action,
    bytes: Range<usize>,
    source: &'a [u8],
}

impl<'a> Run<'a> {
    /// `None` for anything else, and for what [`Work::decode`] refuses.
    #[inline(always)]
    pub(crate) fn decode(
        code: u16,
        argument: u64,
        source: &'a [u8],
        reply_len: usize,
    ) -> Option<Self> {
        let action = Action::decode(code).filter(|_| code & STRIDED == 0)?;
        let len = if action.fetches() { reply_len } else { source.len() };
        let start = usize::try_from(argument).ok()?;
        let end = start.checked_add(len).filter(|&end| len > 0 && isize::try_from(end).is_ok())?;
        (action.fits_run(len) && action.source_len(len) == source.len()).then_some(Self {
            action,
            bytes: start..end,
            source,
        })
    }

    #[inline(always)]
    pub(crate) fn bytes(&self) -> Range<usize> {
        self.bytes.clone()
    }

    #[inline(always)]
    pub(crate) fn stripes(&self) -> Mask {
        match self.action {
            Action::Update(_) => covering(self.bytes.start as isize..self.bytes.end as isize),
            _ => 0,
        }
    }

    /// # Safety
    /// Its bytes are exposed from `base`, and `result` has room for the reply.
    #[inline(always)]
    pub(crate) unsafe fn carry_out(&self, base: *mut u8, result: *mut u8, is_lock_free: bool) {
        let (start, len, source) = (self.bytes.start, self.bytes.len(), self.source.as_ptr());
        let at = base.wrapping_add(start);
        // SAFETY: the caller's promise, and `decode` has checked the lengths.
        unsafe {
            match self.action {
                Action::Put => racing::copy(source, at, len),
                Action::Get => racing::copy(at, result, len),
                Action::Update(update) if !is_lock_free => update.apply(at, len, source, result),
                action => action.apply(&Stride::new(0, len, 0, 1), at, source, result, true),
            }
        }
    }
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
