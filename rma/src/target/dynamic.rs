//! Finding the pieces of a dynamic window. An origin on the target's host caches them, since it can
//! see a detach in shared memory. Origins elsewhere leave each address to the target.

use super::calls::next_call;
use super::{Piece, Target};
use crate::datatype::Stride;
use crate::op::wire::{PieceKey, code};
use crate::op::{Action, Operation};
use crate::{Error, Result};
use crossbeam_utils::atomic::AtomicCell;
use ferry_btl::{Context, Question};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use zerocopy::{FromZeros, IntoBytes};

/// From this length on, a round trip to find the piece costs less than the copies that calls make.
const WORTH_A_TRIP: usize = 256 << 10;

#[derive(Default)]
pub(super) struct PieceCache {
    /// Reading it takes no lock.
    last: AtomicCell<LastPiece>,
    /// The pieces by address, and how many there may be before the stale ones are removed.
    all: Mutex<(BTreeMap<isize, Arc<Piece>>, usize)>,
}

/// The piece that was used last.
#[derive(Clone, Copy, Default, PartialEq)]
struct LastPiece {
    start: usize,
    end: usize,
    /// Where this process has its first byte, or 0. The cache keeps that mapped until the detach.
    mapped_at: usize,
    /// The owner's count from before it was looked up.
    detaches: u64,
}

impl PieceCache {
    fn get(&self, address: isize) -> Option<Arc<Piece>> {
        let (pieces, _) = &mut *self.all.lock();
        loop {
            let (&start, piece) = pieces.range(..=address).next_back()?;
            if !piece.remote.is_stale() {
                return (address < piece.end()).then(|| piece.clone());
            }
            pieces.remove(&start);
        }
    }

    fn insert(&self, piece: &Arc<Piece>) {
        let (pieces, limit) = &mut *self.all.lock();
        if pieces.len() >= *limit {
            pieces.retain(|_, piece| !piece.remote.is_stale());
            *limit = 2 * pieces.len() + 16;
        }
        pieces.insert(piece.start, piece.clone());
    }
}

impl Piece {
    fn end(&self) -> isize {
        self.start.saturating_add_unsigned(self.remote.len())
    }

    /// Where this process would have the window's first byte, if it maps the piece.
    pub(super) fn base(&self) -> Option<*mut u8> {
        self.remote.as_ptr().map(|at| at.wrapping_offset(self.start.wrapping_neg()))
    }
}

impl Target {
    /// If these bytes are in the piece that was used last: its [base](Piece::base).
    #[inline(always)]
    pub(super) fn last_piece(&self, bytes: Range<usize>) -> Option<Option<*mut u8>> {
        let control = self.control.as_ref().filter(|_| self.data.is_none())?;
        let LastPiece { start, end, mapped_at, detaches } = self.pieces.last.load();
        let base = std::ptr::with_exposed_provenance_mut(mapped_at.wrapping_sub(start));
        (detaches == control.detaches() && start <= bytes.start && bytes.end <= end)
            .then(|| (mapped_at != 0).then_some(base))
    }

    /// Whether a call may go to these bytes: they are known to be in the window and not mapped, or
    /// only the target can tell.
    #[inline(always)]
    pub(super) fn may_hold(&self, bytes: Range<usize>) -> bool {
        match (&self.data, &self.control) {
            (Some(_), _) => bytes.end <= self.size,
            (None, Some(_)) => self.last_piece(bytes).is_some_and(|base| base.is_none()),
            (None, None) => isize::try_from(bytes.end).is_ok(),
        }
    }

    /// The piece that holds all of an operation. With `None`, calls must carry it, and the target
    /// will refuse all of them or none.
    pub(super) fn find_piece(
        &self,
        context: &mut Context,
        operation: &Operation<'_>,
    ) -> Result<Option<Arc<Piece>>> {
        let Operation { action, len, ref span, .. } = *operation;
        let is_transfer = operation.run().is_some() && !matches!(action, Action::Update(_));
        let piece = match &self.control {
            _ if self.own.is_some() => None,
            Some(control) => {
                let (detaches, cache) = (control.detaches(), &self.pieces);
                let ask = || self.ask(context, span.start).inspect(|piece| cache.insert(piece));
                let piece = cache.get(span.start).map_or_else(ask, Ok)?;
                let mapped_at = piece.remote.as_ptr().map_or(0, <*mut u8>::expose_provenance);
                let last = LastPiece {
                    start: piece.start as usize,
                    end: piece.end() as usize,
                    mapped_at,
                    detaches,
                };
                if cache.last.load() != last {
                    cache.last.store(last);
                }
                Some(piece)
            }
            None if is_transfer && len >= WORTH_A_TRIP => Some(self.ask(context, span.start)?),
            None if next_call(operation, 0, self.call_limit(context)?, &mut Vec::new()) == len => {
                return Ok(None);
            }
            None => None,
        };
        match piece.filter(|piece| span.end <= piece.end()) {
            // A NIC could still be at work in a piece that has been detached.
            Some(piece) if self.control.is_none() && context.reaches_by_nic(&piece.remote) => {
                Ok(None)
            }
            Some(piece) => Ok(Some(piece)),
            None => self.check_attached(context, operation).map(|()| None),
        }
    }

    fn ask(&self, context: &mut Context, address: isize) -> Result<Arc<Piece>> {
        let (question, mut found) =
            (Question::new(code::FIND, address as u64), PieceKey::new_zeroed());
        context.call(&self.segment, question, &[], found.as_mut_bytes())?;
        let remote = self.origin.errors.claim(self.origin.engine().remote(found.key)?);
        Ok(Arc::new(Piece { remote, start: found.start }))
    }

    /// Asks the target whether all that the operation touches is attached.
    fn check_attached(&self, context: &mut Context, operation: &Operation<'_>) -> Result<()> {
        let most = self.call_limit(context)? / Stride::WIRE_SIZE;
        let mut check = |strides: &[Stride]| {
            let question = Question::new(code::CHECK, 0);
            Ok(context.call(&self.segment, question, strides.as_bytes(), &mut [])?)
        };
        // Mostly the gaps are attached too, and then one trip does for any number of blocks.
        match check(&[Stride::new(operation.span.start, operation.span.len(), 0, 1)]) {
            Err(Error::NotAttached) => {}
            checked => return checked,
        }
        let mut strides = operation.strides(0..operation.len).peekable();
        while strides.peek().is_some() {
            check(&Vec::from_iter(strides.by_ref().take(most)))?;
        }
        Ok(())
    }
}
