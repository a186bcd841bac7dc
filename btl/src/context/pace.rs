//! How often a context does more than poll its own lanes.

/// What a round of progress counts for. One that only spins on shared memory is so short that it
/// counts 1.
pub(super) const ROUND: u32 = 16;
/// An idle service context is polled this seldom: each poll costs a network a system call.
pub(super) const SERVE_EVERY: u32 = 8 * ROUND;
pub(super) const HOUSEKEEP_EVERY: u32 = 64 * ROUND;
/// After a request, this many rounds all poll the service context.
const EAGER_ROUNDS: u32 = 1 << 12;
/// Requests that come within this many rounds of each other are a conversation.
const CONVERSATION_GAP: u32 = 64;

/// Who makes a round of progress.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    /// By a call that may be all that its loop does.
    Embedder,
    /// Which may be over after any request.
    Wait,
    /// It is about to sleep or leave, so the progress thread is still needed.
    Leaving,
}

#[derive(Default)]
pub(crate) struct Pace {
    rounds: u32,
    eager_rounds: u32,
    /// Rounds left in which a request would continue a conversation.
    conversation_rounds: u32,
    pub(crate) flushes: u32,
    /// The last time that this context gave up its core, another thread took it.
    pub(super) is_crowded: bool,
}

impl Pace {
    pub(crate) fn serve_eagerly(&mut self) {
        self.eager_rounds = EAGER_ROUNDS;
    }

    #[inline]
    pub(super) fn is_eager(&self) -> bool {
        self.eager_rounds > 0
    }

    #[inline]
    pub(super) fn is_in_conversation(&self) -> bool {
        self.conversation_rounds > 0
    }

    #[inline]
    pub(super) fn handle_round(&mut self, weight: u32) {
        self.rounds = self.rounds.wrapping_add(weight);
    }

    /// Whether the last round, of this weight, has completed a period.
    #[inline]
    pub(super) fn has_passed(&self, period: u32, weight: u32) -> bool {
        self.rounds % period < weight
    }

    /// The service context was polled, and this many things happened.
    #[inline]
    pub(super) fn handle_served(&mut self, events: usize) {
        (self.eager_rounds, self.conversation_rounds) = match events {
            0 => (self.eager_rounds.saturating_sub(1), self.conversation_rounds.saturating_sub(1)),
            _ => (EAGER_ROUNDS, CONVERSATION_GAP),
        };
    }
}
