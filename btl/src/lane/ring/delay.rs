//! When to look for the answer to a frame.
//!
//! A reader that spins on a slot keeps taking its line from the writer, which then has to fetch it
//! back for its store: four crossings for a trip. One that looks only when the answer is due leaves
//! it at two. The time is learnt, so that most first looks find the answer.

/// In pauses of the CPU: the longest delay, and how long after it an answer is only just late.
const LONGEST: u32 = 20;
const JUST_LATE: u32 = 20;
/// A step is this part of a pause.
const STEPS: u32 = 16;

#[derive(Default)]
pub(crate) struct AnswerDelay {
    steps: u32,
}

impl AnswerDelay {
    /// Returns once `has_come`, or after about a microsecond.
    #[inline]
    pub(crate) fn wait(&mut self, has_come: impl Fn() -> bool) {
        let look_after = |pauses| {
            (0..pauses).for_each(|_| std::hint::spin_loop());
            crate::base::os::stop_speculation();
            has_come()
        };
        let was_early = !look_after(self.steps / STEPS) && (0..JUST_LATE).any(|_| look_after(1));
        self.steps = match was_early {
            true => (self.steps + 4).min(LONGEST * STEPS),
            false => self.steps.saturating_sub(1),
        };
    }
}
