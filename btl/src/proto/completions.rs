//! The completion table: every operation of a context that somebody waits for or listens to.
//!
//! Each part of an operation that is under way has a [`Hold`] on its entry. The operation ends when
//! the last is finished, with the first error of any. Counters, callbacks and futures are listeners
//! in the entry, and a blocking call keeps a hold until it is the only one.

use crate::base::{Error, Result};
use std::collections::VecDeque;

/// One unfinished part of an operation. It must be given back to its table.
#[must_use]
#[derive(Debug)]
pub(crate) struct Hold(u32);

#[derive(Default)]
struct Entry<L> {
    holds: u32,
    error: Option<Error>,
    listeners: L,
}

/// Entries are reused with their listeners' vectors, so that steady traffic allocates nothing.
#[derive(Default)]
pub(crate) struct Completions<L> {
    entries: Vec<Entry<L>>,
    free: Vec<u32>,
    ended: VecDeque<u32>,
}

impl<L: Default> Completions<L> {
    #[inline]
    pub(crate) fn open(&mut self) -> Hold {
        let index = self.free.pop().unwrap_or_else(|| {
            self.entries.push(Entry::default());
            self.entries.len() as u32 - 1
        });
        self.entries[index as usize].holds = 1;
        Hold(index)
    }

    /// A hold for one more part of the same operation.
    #[inline]
    pub(crate) fn share(&mut self, hold: &Hold) -> Hold {
        self.entries[hold.0 as usize].holds += 1;
        Hold(hold.0)
    }

    #[inline]
    pub(crate) fn listeners(&mut self, hold: &Hold) -> &mut L {
        &mut self.entries[hold.0 as usize].listeners
    }

    /// Whether every other part has finished.
    #[inline]
    pub(crate) fn is_last(&self, hold: &Hold) -> bool {
        self.entries[hold.0 as usize].holds == 1
    }

    #[cold]
    pub(crate) fn fail(&mut self, hold: &Hold, error: Error) {
        self.entries[hold.0 as usize].error.get_or_insert(error);
    }

    pub(crate) fn error(&self, hold: &Hold) -> Option<&Error> {
        self.entries[hold.0 as usize].error.as_ref()
    }

    /// The listeners will not hear of it.
    #[inline]
    pub(crate) fn take_error(&mut self, hold: &Hold) -> Result<()> {
        self.entries[hold.0 as usize].error.take().map_or(Ok(()), Err)
    }

    #[inline]
    pub(crate) fn finish(&mut self, hold: Hold, outcome: Result<()>) {
        outcome.unwrap_or_else(|error| self.fail(&hold, error));
        let holds = &mut self.entries[hold.0 as usize].holds;
        *holds -= 1;
        if *holds == 0 {
            self.ended.push_back(hold.0);
        }
    }

    /// Finishes a hold on an operation that has no listeners, and returns its error so far.
    #[inline]
    pub(crate) fn close(&mut self, hold: Hold) -> Result<()> {
        let outcome = self.take_error(&hold);
        match self.is_last(&hold) {
            true => self.free.push(hold.0),
            false => self.finish(hold, Ok(())),
        }
        outcome
    }

    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        !self.ended.is_empty()
    }

    /// The operation that has ended first. The caller tells its listeners, and removes them.
    pub(crate) fn poll_ended(&mut self) -> Option<(&mut L, Result<()>)> {
        let index = self.ended.pop_front()?;
        self.free.push(index);
        let entry = &mut self.entries[index as usize];
        Some((&mut entry.listeners, entry.error.take().map_or(Ok(()), Err)))
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.free.len() == self.entries.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::proto::seeded())]

        #[test]
        fn each_operation_ends_once_after_its_parts_and_with_the_first_error(
            steps in vec((0..4u8, any::<usize>()), 1..300),
        ) {
            let (mut table, mut holds) = (Completions::<usize>::default(), Vec::new());
            // For each operation: its first error, and whether it has ended.
            let (mut model, mut most_open) = (Vec::<(Option<usize>, bool)>::new(), 0);
            let last_steps = std::iter::repeat_n((2, 0), steps.len());
            for (step, (action, choice)) in steps.into_iter().chain(last_steps).enumerate() {
                match (action, choice.checked_rem(holds.len())) {
                    (0, _) => {
                        let hold = table.open();
                        *table.listeners(&hold) = model.len();
                        holds.push((model.len(), hold));
                        model.push((None, false));
                    }
                    (_, None) => {}
                    (1, Some(at)) => holds.push((holds[at].0, table.share(&holds[at].1))),
                    (2, Some(at)) => table.finish(holds.swap_remove(at).1, Ok(())),
                    (_, Some(at)) => {
                        let (operation, hold) = holds.swap_remove(at);
                        model[operation].0.get_or_insert(step);
                        table.finish(hold, Err(Error::Stale { rank: step }));
                    }
                }
                most_open = most_open.max(model.iter().filter(|it| !it.1).count());
                while let Some((&mut operation, outcome)) = table.poll_ended() {
                    prop_assert!(holds.iter().all(|hold| hold.0 != operation));
                    let failed = if let Err(Error::Stale { rank }) = outcome { Some(rank) } else { None };
                    prop_assert_eq!(model[operation], (failed, false));
                    model[operation].1 = true;
                }
            }
            prop_assert!(table.is_empty() && model.iter().all(|it| it.1));
            prop_assert_eq!(table.entries.len(), most_open);
        }
    }
}
