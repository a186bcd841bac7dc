//! One-sided operations of the embedder's own design, as their target sees them. A region's
//! [`Service`] carries them out in order with the origin's other requests, even while the target
//! computes.

use crate::base::Rank;

/// Answers the calls to a [`Region`](crate::Region).
pub trait Service: Send + Sync + 'static {
    /// Runs inside UCT's progress, on any thread of the target, one call at a time. It must not
    /// block or call into the engine. Dropping any of the engine's regions waits for it.
    fn serve(&self, call: &mut Call<'_>) -> Outcome;
}

/// One call, as its [`Service`] sees it. All that comes from the origin is unchecked.
#[non_exhaustive]
pub struct Call<'a> {
    /// The rank that calls.
    pub origin: Rank,
    /// The region's first byte. A GPU's memory is reached by [copies](crate::device::copy).
    pub memory: *mut u8,
    /// The region's size.
    pub len: usize,
    /// As in the [`Question`](crate::Question).
    pub code: u16,
    /// As in the [`Question`](crate::Question).
    pub argument: u64,
    /// What the origin wrote; not aligned.
    pub body: &'a [u8],
    /// Zeroed room for the reply; not aligned.
    pub reply: &'a mut [u8],
    /// 0 at first, and kept for as long as the call is [tried again](Outcome::Again).
    pub memo: &'a mut u64,
}

/// What a [`Service`] made of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It is carried out.
    Done,
    /// It cannot be yet. The origin's later requests wait with it, unless it is
    /// [aside](crate::Question::aside).
    Again,
    /// The origin gets [`Error::Refused`](crate::Error::Refused) with this code.
    Refused(u8),
}
