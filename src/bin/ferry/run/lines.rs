//! Merges the ranks' bytes into one stream of whole lines. No I/O here.
//!
//! A line is normally held until it ends. One that is shown early, because it is long or may be
//! a prompt, owns the stream: the other ranks wait for its end, though not for ever. The only
//! byte ever added is a newline between one rank's unfinished line and another's output, so the
//! output of a single writer passes unchanged.

use std::time::Duration;

/// An unfinished line of this size is passed on as it comes.
const LONG_LINE: usize = 64 << 10;
/// A rank that has this much waiting is left to block on its pipe.
const MAX_HELD: usize = 4 << 20;
/// Rank 0 has standard input, so its unfinished line is shown after this long.
const PROMPT_DELAY: Duration = Duration::from_millis(50);
/// How long output waits for another rank to finish its line.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Lines {
    ranks: Vec<Held>,
    /// The rank whose unfinished line the stream ends in.
    owner: Option<usize>,
    /// Since when another rank has waited for the owner.
    contested: Option<Duration>,
}

#[derive(Clone, Default)]
struct Held {
    bytes: Vec<u8>,
    /// How many of the bytes are whole lines.
    whole: usize,
    /// When the unfinished line began.
    since: Duration,
    ended: bool,
}

impl Lines {
    pub fn new(ranks: usize) -> Lines {
        Lines { ranks: vec![Held::default(); ranks], ..Lines::default() }
    }

    pub fn wants_input(&self, rank: usize) -> bool {
        !self.ranks[rank].ended && self.ranks[rank].bytes.len() < MAX_HELD
    }

    /// Whether the passing of time alone may give `take` something more.
    pub fn is_waiting(&self) -> bool {
        self.contested.is_some() || self.ranks.first().is_some_and(|held| !held.bytes.is_empty())
    }

    pub fn push(&mut self, rank: usize, bytes: &[u8], now: Duration) {
        let held = &mut self.ranks[rank];
        if held.whole == held.bytes.len() {
            held.since = now;
        }
        if let Some(last) = bytes.iter().rposition(|&byte| byte == b'\n') {
            held.whole = held.bytes.len() + last + 1;
            held.since = now;
        }
        held.bytes.extend(bytes);
    }

    pub fn end(&mut self, rank: usize) {
        self.ranks[rank].ended = true;
    }

    /// What may be written now.
    pub fn take(&mut self, now: Duration) -> Vec<u8> {
        let mut out = Vec::new();
        let count = self.ranks.len();
        // The owner goes first, and so gives the stream to the next rank in turn.
        let first = self.owner.unwrap_or(0);
        for rank in (first..count).chain(0..first) {
            let len = self.due(rank, now);
            if len == 0 || self.must_wait(rank, now) {
                continue;
            }
            if self.owner != Some(rank) {
                self.break_line(&mut out);
            }
            let held = &mut self.ranks[rank];
            out.extend(held.bytes.drain(..len));
            held.whole = 0;
            self.owner = (!out.ends_with(b"\n")).then_some(rank);
            if self.owner.is_none() {
                self.contested = None;
            }
        }
        out
    }

    /// Makes the stream end in a whole line.
    pub fn break_line(&mut self, out: &mut Vec<u8>) {
        self.contested = None;
        if self.owner.take().is_some() {
            out.push(b'\n');
        }
    }

    fn due(&self, rank: usize, now: Duration) -> usize {
        let held = &self.ranks[rank];
        let early = self.owner == Some(rank)
            || held.bytes.len() >= LONG_LINE
            || (rank == 0 && now >= held.since + PROMPT_DELAY);
        if held.ended || (held.whole == 0 && early) { held.bytes.len() } else { held.whole }
    }

    fn must_wait(&mut self, rank: usize, now: Duration) -> bool {
        self.owner.is_some_and(|owner| owner != rank && !self.ranks[owner].ended)
            && now < *self.contested.get_or_insert(now) + PATIENCE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Duration = Duration::ZERO;

    fn after_a_prompt() -> Lines {
        let mut lines = Lines::new(2);
        lines.push(0, b"name? ", START);
        lines.push(1, b"hel", START);
        assert_eq!(lines.take(START), b"");
        assert!(lines.is_waiting());
        assert_eq!(lines.take(PROMPT_DELAY), b"name? ");
        lines.push(1, b"lo\n", PROMPT_DELAY);
        assert_eq!(lines.take(PROMPT_DELAY), b"");
        assert!(lines.is_waiting());
        lines
    }

    #[test]
    fn others_wait_for_the_end_of_a_shown_line() {
        let mut lines = after_a_prompt();
        lines.push(0, b"ok\nnext", PATIENCE);
        assert_eq!(lines.take(PATIENCE), b"ok\nhello\n");
    }

    #[test]
    fn but_not_for_ever() {
        let mut lines = after_a_prompt();
        lines.push(0, b".", PATIENCE);
        assert_eq!(lines.take(PROMPT_DELAY + PATIENCE), b".\nhello\n");
        assert!(!lines.is_waiting());
    }

    #[test]
    fn what_is_held_is_bounded() {
        let mut lines = after_a_prompt();
        assert!(lines.wants_input(1));
        lines.push(1, &vec![b'\n'; MAX_HELD], PROMPT_DELAY);
        assert!(!lines.wants_input(1));
    }
}
