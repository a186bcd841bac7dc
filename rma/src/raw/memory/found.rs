//! The pieces of dynamic windows that an origin has found on its host. A detach shows in the
//! piece's generation, which the owner shares. Ranks elsewhere look up each address themselves.

use crate::raw::RawWindow;
use crate::raw::service::code;
use crate::raw::target::{Piece, Target};
use crate::{Error, Result};
use ferry_btl::{Context, Question, RemoteKey};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

const SHARDS: usize = 16;

/// A target's answer to where an address lies.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Finding {
    pub(super) key: RemoteKey,
    pub(super) start: isize,
}

/// One cache for each context, so that threads share no lock; none for other flavors.
#[derive(Default)]
pub(crate) struct Found(Box<[Shard]>);

#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    /// By place and address.
    pieces: BTreeMap<(usize, isize), Arc<Piece>>,
    sweep_at: usize,
}

impl Piece {
    pub(in crate::raw) fn holds(&self, address: isize) -> bool {
        (self.start..self.start.saturating_add_unsigned(self.remote.len())).contains(&address)
    }
}

impl Cache {
    fn get(&mut self, place: usize, address: isize) -> Option<Arc<Piece>> {
        loop {
            let (&key, piece) = self.pieces.range((place, 0)..=(place, address)).next_back()?;
            if !piece.remote.is_stale() {
                return piece.holds(address).then(|| piece.clone());
            }
            self.pieces.remove(&key);
        }
    }

    fn insert(&mut self, place: usize, piece: Arc<Piece>) {
        if self.pieces.len() >= self.sweep_at {
            self.pieces.retain(|_, piece| !piece.remote.is_stale());
            self.sweep_at = 2 * self.pieces.len() + 16;
        }
        self.pieces.insert((place, piece.start), piece);
    }
}

impl Found {
    pub(crate) fn new() -> Self {
        Self((0..SHARDS).map(|_| Shard::default()).collect())
    }

    /// An entry for this process's own memory would keep that alive.
    pub(super) fn forget(&self, place: usize, start: isize) {
        self.0.iter().for_each(|shard| drop(shard.0.lock().pieces.remove(&(place, start))));
    }
}

impl RawWindow {
    /// The piece of a rank on this host that holds all of `span`. `None` if the span starts in a
    /// piece and ends beyond it.
    pub(in crate::raw) fn find(
        &self,
        context: &mut Context,
        target: &Target,
        span: Range<isize>,
    ) -> Result<Option<Arc<Piece>>> {
        let cache = &self.found.0[context.id() % SHARDS].0;
        let detaches = target.control.map(|control| control.detaches());
        let known = cache.lock().get(target.place, span.start);
        let piece = match known {
            Some(piece) => piece,
            None => {
                let piece = Arc::new(self.ask(context, target, span.start)?);
                cache.lock().insert(target.place, piece.clone());
                piece
            }
        };
        let bytes = piece.start as usize..piece.start as usize + piece.remote.len();
        if let Some(now) = detaches.filter(|&now| target.recent.holds(&bytes, now).is_none()) {
            target.recent.set(bytes, 0, now);
        }
        Ok((piece.holds(span.start) && piece.holds(span.end - 1)).then_some(piece))
    }

    pub(in crate::raw) fn ask(
        &self,
        context: &mut Context,
        target: &Target,
        address: isize,
    ) -> Result<Piece> {
        let mut found = Finding::new_zeroed();
        if target.place == self.rank() {
            found = self.own.attached.read().find(address).ok_or(Error::NotAttached)?;
        } else {
            let question = Question::new(code::FIND, address as u64);
            context.call(&target.segment, question, &[], found.as_mut_bytes())?;
        }
        Ok(Piece {
            remote: self.failures.claim(self.engine().remote(found.key)?),
            start: found.start,
        })
    }
}
