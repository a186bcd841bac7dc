//! The messages whose tags have no handler, and the tasks that wait for those.

use super::monitor::Seconds;
use crate::base::error::contain;
use crate::base::{Rank, Tag, report};
use crate::endpoint::Message;
use std::collections::{HashMap, VecDeque};
use std::task::Waker;

#[derive(Default)]
struct Queue {
    messages: VecDeque<Box<Message>>,
    /// For how long its oldest message has not been taken.
    idle: Seconds,
}

#[derive(Default)]
pub(crate) struct Unexpected {
    by_tag: Vec<Queue>,
    count: usize,
    /// The memory that they take.
    bytes: usize,
    /// By the tag and the source that they want. A task takes its message itself, so one that is
    /// dropped loses none.
    tasks: HashMap<(Tag, Option<Rank>), Vec<Waker>>,
    since_all_woke: Seconds,
}

fn wake(tasks: Vec<Waker>) {
    // A waker is the embedder's code.
    contain(|| tasks.into_iter().for_each(Waker::wake)).unwrap_or_else(report::error);
}

impl Unexpected {
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.count
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn tags(&self) -> std::ops::Range<usize> {
        0..self.by_tag.len()
    }

    #[inline]
    pub(super) fn push(&mut self, message: Box<Message>) {
        let (tag, rank) = (message.tag(), message.source().rank);
        if self.by_tag.len() <= tag.into() {
            self.by_tag.resize_with(usize::from(tag) + 1, Queue::default);
        }
        (self.count, self.bytes) = (self.count + 1, self.bytes + message.footprint());
        self.by_tag[usize::from(tag)].messages.push_back(message);
        if !self.tasks.is_empty() {
            self.wake_tasks_for(tag, rank);
        }
    }

    /// The oldest with this tag, from one rank or any.
    #[inline(always)]
    pub(super) fn take(&mut self, tag: usize, from: Option<Rank>) -> Option<Box<Message>> {
        let Queue { messages, idle } = self.by_tag.get_mut(tag)?;
        let place = match from {
            None => 0,
            Some(rank) => messages.iter().position(|it| it.source().rank == rank)?,
        };
        let message = if place == 0 { messages.pop_front() } else { messages.remove(place) }?;
        if place == 0 {
            *idle = Seconds::default();
        }
        (self.count, self.bytes) = (self.count - 1, self.bytes - message.footprint());
        Some(message)
    }

    /// Takes those with this tag that `is_wanted`, the oldest first.
    pub(super) fn take_all(
        &mut self,
        tag: usize,
        is_wanted: impl Fn(&Message) -> bool,
    ) -> VecDeque<Box<Message>> {
        let messages = &mut self.by_tag[tag].messages;
        let wanted;
        (wanted, *messages) =
            std::mem::take(messages).into_iter().partition::<VecDeque<_>, _>(|it| is_wanted(it));
        self.count -= wanted.len();
        self.bytes -= wanted.iter().map(|it| it.footprint()).sum::<usize>();
        wanted
    }

    pub(super) fn each_queue(&mut self) -> impl Iterator<Item = &mut VecDeque<Box<Message>>> {
        self.by_tag.iter_mut().map(|queue| &mut queue.messages)
    }

    /// Counts a check, and returns the tags whose oldest message has waited for another second.
    pub(super) fn idle_tags(&mut self) -> Vec<usize> {
        let is_idle = |(tag, queue): (usize, &mut Queue)| {
            queue.idle.handle_check(!queue.messages.is_empty()).then_some(tag)
        };
        self.by_tag.iter_mut().enumerate().filter_map(is_idle).collect()
    }

    pub(crate) fn add_task(&mut self, tag: Tag, from: Option<Rank>, waker: &Waker) {
        let tasks = self.tasks.entry((tag, from)).or_default();
        if !tasks.iter().any(|it| it.will_wake(waker)) {
            tasks.push(waker.clone());
        }
    }

    #[cold]
    fn wake_tasks_for(&mut self, tag: Tag, rank: Rank) {
        [None, Some(rank)]
            .into_iter()
            .filter_map(|from| self.tasks.remove(&(tag, from)))
            .for_each(wake);
    }

    pub(super) fn wake_all_tasks(&mut self) {
        std::mem::take(&mut self.tasks).into_values().for_each(wake);
    }

    /// Counts a check. Once a second every task has to ask again, which leaves out those that have gone.
    pub(super) fn wake_stale_tasks(&mut self) {
        if self.since_all_woke.handle_check(true) {
            self.wake_all_tasks();
        }
    }
}
