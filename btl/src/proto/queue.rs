//! The send queue of one endpoint: all that waits for room in its lane, or for credit.
//!
//! It has a class for each priority of messages, and before those one for everything else. Nothing
//! overtakes an earlier item of its class. What is longer than a frame leaves in fragments, and the
//! class is chosen anew for each, so an urgent message is never behind more than one.

use super::completions::Hold;
use super::credits::{self, Spent};
use crate::base::bytes::{Buffer, Span};
use crate::wire::Word;
use std::collections::VecDeque;

/// The class that needs no credit to leave. The others are numbered as priorities.
pub(crate) const CONTROL: usize = 3;

/// A frame, a message, or a batch of short messages.
pub(crate) struct Item {
    pub(crate) word: Word,
    /// It goes whole with the first fragment.
    pub(crate) head: Buffer,
    /// Readable until `hold` is finished, or else until the item is known to have arrived.
    pub(crate) tail: Span,
    /// It is finished once the lane has all of the item.
    pub(crate) hold: Option<Hold>,
    /// The credit that a message takes when its first fragment leaves.
    pub(crate) cost: usize,
    /// How many of the embedder's messages it is.
    pub(crate) messages: usize,
    /// A put that must end first, and the message's token.
    pub(crate) after: Option<(Hold, u32)>,
}

impl Item {
    #[inline]
    pub(crate) fn new(word: Word, head: Buffer) -> Self {
        Self { word, head, tail: Span::EMPTY, hold: None, cost: 0, messages: 0, after: None }
    }
}

/// The next frame of a class: the word, all of the item's head, and this much of its tail.
pub(crate) struct Fragment<'a> {
    pub(crate) word: Word,
    pub(crate) item: &'a mut Item,
    pub(crate) tail: Span,
}

#[derive(Default)]
struct Class {
    items: VecDeque<Item>,
    /// The sum of their costs.
    waiting: usize,
    /// Whether a fragment of the first has left.
    has_begun: bool,
}

#[derive(Default)]
pub(crate) struct SendQueue {
    classes: [Class; CONTROL + 1],
    len: usize,
    pub(crate) credit: Spent,
}

impl SendQueue {
    #[inline]
    pub(crate) fn push(&mut self, class: usize, mut item: Item) {
        if class == CONTROL {
            item.cost = credits::cost(item.head.len() + item.tail.len);
        }
        self.classes[class].waiting += item.cost;
        self.classes[class].items.push_back(item);
        self.len += 1;
    }

    /// For a greeting, which all that waits for the connection must follow.
    pub(crate) fn push_first(&mut self, item: Item) {
        self.push(CONTROL, item);
        self.classes[CONTROL].items.rotate_right(1);
    }

    /// Charges one more message to the last item of a class, if that `has_room`.
    #[inline(always)]
    pub(crate) fn join(
        &mut self,
        class: usize,
        cost: usize,
        has_room: impl FnOnce(&Item) -> bool,
    ) -> Option<&mut Item> {
        let class = &mut self.classes[class];
        let item = class.items.back_mut().filter(|item| has_room(item))?;
        item.cost += cost;
        class.waiting += cost;
        Some(item)
    }

    /// The class whose first item may leave now. The receiver has granted `window` for each.
    #[inline]
    pub(crate) fn poll_class(&self, window: usize) -> Option<usize> {
        let may_leave = |&class: &usize| {
            let has_credit = |item: &Item| item.cost == 0 || self.credit.left(class, window) > 0;
            self.first(class).is_some_and(|item| item.after.is_none() && has_credit(item))
        };
        if self.is_clear() { (0..CONTROL).find(may_leave) } else { Some(CONTROL) }
    }

    #[inline]
    pub(crate) fn first(&self, class: usize) -> Option<&Item> {
        self.classes[class].items.front()
    }

    /// The embedder's bytes are cut to `limit`. Whoever queues others has made them fit.
    #[inline]
    pub(crate) fn poll_fragment(&mut self, class: usize, limit: usize) -> Option<Fragment<'_>> {
        let Class { items, has_begun, .. } = &mut self.classes[class];
        let item = items.front_mut()?;
        let room = if item.word.carries_data() {
            limit.saturating_sub(item.head.len())
        } else {
            usize::MAX
        };
        let tail = { item.tail }.take(room);
        Some(Fragment {
            word: item.word.for_fragment(!*has_begun, tail.len == item.tail.len),
            item,
            tail,
        })
    }

    /// A fragment with `len` bytes of the tail has left. Returns the item if that was its last.
    #[inline]
    pub(crate) fn handle_sent(&mut self, class: usize, len: usize) -> Option<Item> {
        let Class { items, waiting, has_begun } = &mut self.classes[class];
        let item = items.front_mut()?;
        let cost = std::mem::take(&mut item.cost);
        *waiting -= cost;
        if class != CONTROL {
            self.credit.handle_sent(class, cost);
        }
        item.head.truncate(0);
        item.tail.take(len);
        *has_begun = item.tail.len > 0;
        if *has_begun { None } else { self.remove_first(class) }
    }

    /// Takes the put that the first item of a class waits for, if that `has_ended`.
    pub(crate) fn take_ended_put(
        &mut self,
        class: usize,
        has_ended: impl FnOnce(&Hold) -> bool,
    ) -> Option<(Hold, u32)> {
        self.classes[class].items.front_mut()?.after.take_if(|put| has_ended(&put.0))
    }

    #[inline]
    pub(crate) fn remove_first(&mut self, class: usize) -> Option<Item> {
        let class = &mut self.classes[class];
        let item = class.items.pop_front()?;
        (class.waiting, class.has_begun, self.len) =
            (class.waiting - item.cost, false, self.len - 1);
        Some(item)
    }

    /// Nothing more can leave. Returns every item.
    pub(crate) fn handle_failure(&mut self) -> impl Iterator<Item = Item> + use<> {
        std::mem::take(self).classes.into_iter().flat_map(|class| class.items)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Whether nothing but messages waits.
    #[inline]
    pub(crate) fn is_clear(&self) -> bool {
        self.classes[CONTROL].items.is_empty()
    }

    /// The bytes in a class that have not begun to leave, with 256 more for each message or frame.
    #[inline]
    pub(crate) fn waiting(&self, class: usize) -> usize {
        self.classes[class].waiting
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::PRIORITIES;
    use crate::wire::Kind;
    use proptest::collection::vec;
    use proptest::prelude::*;

    const WINDOW: usize = 3000;
    static BYTES: [u8; 1000] = [0; 1000];

    proptest! {
        #![proptest_config(crate::proto::seeded())]

        #[test]
        fn classes_keep_their_order_and_give_way_to_those_before_them(
            steps in vec((0..10usize, 0..1000usize), 1..400),
            limit in 1..400usize,
        ) {
            let mut queue = SendQueue::default();
            // By class: the length of each item and how much of it has left, and the credit in use.
            let (mut model, mut spent) = (<[VecDeque<(usize, usize)>; 4]>::default(), [0; 4]);
            for (action, len) in steps {
                if action <= CONTROL {
                    let word = PRIORITIES.get(action).map_or(Word::new(Kind::Frame), |&it| Word::new(Kind::First).with_priority(it));
                    let (tail, cost) = (Span::of(&BYTES[..len]), credits::cost(len));
                    queue.push(action, Item { tail, cost, ..Item::new(word, Buffer::default()) });
                    model[action].push_back((len, 0));
                    continue;
                }
                if action == 4 {
                    queue.credit.handle_returned(std::mem::take(&mut spent).map(|it| it as u64));
                }
                let may_leave = |&class: &usize| model[class].front().is_some_and(|it| it.1 > 0 || spent[class] < WINDOW);
                let class = [CONTROL, 0, 1, 2].into_iter().find(may_leave);
                prop_assert_eq!(queue.poll_class(WINDOW), class);
                let Some(class) = class else { continue };
                let ((len, gone), Fragment { word, tail, .. }) = (model[class][0], queue.poll_fragment(class, limit).unwrap());
                prop_assert_eq!((tail.ptr, tail.len), (BYTES[gone..].as_ptr(), limit.min(len - gone)));
                let is_last = gone + tail.len == len;
                if class == CONTROL {
                    prop_assert_eq!([Word::FRAGMENT, Word::LAST_FRAGMENT].map(|it| word.has(it)), [len > limit, len > limit && is_last]);
                } else {
                    prop_assert_eq!((word.is(Kind::More), word.priority().unwrap()), (gone > 0, PRIORITIES[class]));
                    spent[class] += if gone == 0 { credits::cost(len) } else { 0 };
                }
                prop_assert_eq!(queue.handle_sent(class, tail.len).is_some(), is_last);
                model[class][0].1 += tail.len;
                model[class].drain(..usize::from(is_last));
            }
            let waiting = model.each_ref().map(|items| items.iter().filter(|it| it.1 == 0).map(|it| credits::cost(it.0)).sum::<usize>());
            prop_assert_eq!([0, 1, 2, 3].map(|class| queue.waiting(class)), waiting);
            prop_assert_eq!(queue.handle_failure().count(), model.iter().map(VecDeque::len).sum::<usize>());
        }
    }
}
