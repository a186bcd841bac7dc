//! Finds the regularity in a list of parts, in one pass.
//!
//! Parts are pushed on a stack, whose top is folded whenever it continues or repeats what lies
//! below. A fold makes a new top, which may fold again: runs become rows, and rows planes. So a
//! regular list needs little memory however long it is.

use std::sync::Arc;

use super::Stride;
use super::plan::Part;

/// The longest repeating group that is recognised, in parts. Each push tries every length.
const LONGEST_GROUP: usize = 32;

/// A nested part that stands for no more parts than this is quicker to walk written out.
const WRITE_OUT: usize = 8;

/// Joins parts into one. The caller has checked that their total size and span fit an `isize`.
#[derive(Default)]
pub(super) struct Folder {
    stack: Vec<Part>,
    /// The latest run, kept off the stack while the next one may still lengthen it.
    run: Option<Stride>,
}

impl Folder {
    pub fn push(&mut self, part: Part) {
        if part.size() == 0 {
            return;
        }
        if let Some(run) = &mut self.run
            && part.is_run()
            && run.offset + run.block as isize == part.blocks.offset
        {
            run.block += part.blocks.block;
            return;
        }
        self.close_run();
        if part.is_run() {
            self.run = Some(part.blocks);
        } else {
            self.fold(part);
        }
    }

    pub fn finish(mut self) -> Part {
        self.close_run();
        if self.stack.len() <= 1 {
            return self.stack.pop().unwrap_or(Part::EMPTY);
        }
        let mut parts = Vec::with_capacity(self.stack.len());
        for part in self.stack {
            let Stride { offset, stride, count, .. } = part.blocks;
            if (1..=WRITE_OUT).contains(&(part.parts().len() * count)) {
                for at in (0..count as isize).map(|i| offset + i * stride) {
                    parts.extend(part.parts().iter().map(|inner| inner.clone().shift(at)));
                }
            } else {
                parts.push(part);
            }
        }
        Part::list(parts)
    }

    fn close_run(&mut self) {
        if let Some(run) = self.run.take() {
            self.fold(Part::plain(run));
        }
    }

    fn fold(&mut self, part: Part) {
        self.stack.push(part);
        while self.join() || self.extend_group() || self.start_group() {}
    }

    /// Joins the top two parts if their blocks are alike and equally spaced.
    fn join(&mut self) -> bool {
        let [.., first, second] = &mut self.stack[..] else {
            return false;
        };
        let (a, b) = (first.blocks, second.blocks);
        let stride = if a.count == 1 { b.offset - a.offset } else { a.stride };
        let joins = (b.count == 1 || b.stride == stride)
            && after(Stride { stride, ..a }) == Some(b.offset)
            && same_block(first, second);
        if joins {
            first.blocks = Stride { stride, count: a.count + b.count, ..a };
            self.stack.pop();
        }
        joins
    }

    /// Takes the top parts as one more block of the nested part below them.
    fn extend_group(&mut self) -> bool {
        let height = self.stack.len();
        let group = (height.saturating_sub(LONGEST_GROUP + 1)..height - 1).rfind(|&at| {
            let (group, top) = (&self.stack[at], &self.stack[at + 1..]);
            group.parts().len() == top.len()
                && after(group.blocks) == Some(top[0].blocks.offset)
                && group.blocks.count > 1
                && same_parts(group.parts(), top)
        });
        let Some(at) = group else { return false };
        self.stack.truncate(at + 1);
        self.stack[at].blocks.count += 1;
        true
    }

    /// Nests the top parts if they are the same group twice.
    fn start_group(&mut self) -> bool {
        let height = self.stack.len();
        let length = (1..=LONGEST_GROUP.min(height / 2)).find(|length| {
            let (first, second) = self.stack[height - 2 * length..].split_at(*length);
            same_parts(first, second)
        });
        let Some(length) = length else { return false };
        let second = self.stack[height - length].blocks.offset;
        self.stack.truncate(height - length);
        let first = Part::list(self.stack.split_off(height - 2 * length));
        self.stack.push(first.repeat(2, second - first.blocks.offset));
        true
    }
}

/// Where one more block would be.
fn after(blocks: Stride) -> Option<isize> {
    blocks.offset.checked_add(blocks.stride.checked_mul(blocks.count as isize)?)
}

/// Whether two lists differ only in where they start.
fn same_parts(left: &[Part], right: &[Part]) -> bool {
    left.len() == right.len()
        && left.iter().zip(right).all(|(l, r)| {
            let (a, b) = (&l.blocks, &r.blocks);
            (a.stride, a.count) == (b.stride, b.count)
                && a.offset - left[0].blocks.offset == b.offset - right[0].blocks.offset
                && same_block(l, r)
        })
}

fn same_block(a: &Part, b: &Part) -> bool {
    (a.blocks.block, a.blocks.padding) == (b.blocks.block, b.blocks.padding)
        && match (&a.inner, &b.inner) {
            (Some(a), Some(b)) => Arc::ptr_eq(a, b) || same_parts(a, b),
            (a, b) => a.is_none() && b.is_none(),
        }
}
