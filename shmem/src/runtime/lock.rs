//! Mellor-Crummey and Scott's queue lock in a symmetric `long`: PEs get it in the order in which
//! they ask, and each waits on its own memory.
//!
//! One half of the word, on one PE, is the tail: one more than the last PE in the queue. The other
//! half is each PE's node. All is zero while nobody wants the lock.

use super::{Runtime, Update, load};
use crate::{Error, Result};
use ferry_btl::AtomicOp;

/// A thread of this PE holds the lock or is in the queue.
const CLAIMED: u32 = 1 << 31;
const GRANTED: u32 = 1 << 30;
/// One more than the next PE in the queue.
const SUCCESSOR: u32 = GRANTED - 1;

struct Queue<'a> {
    runtime: &'a Runtime,
    tail: *mut u32,
    node: *mut u32,
    home: usize,
    me: usize,
}

impl Queue<'_> {
    fn fetch(&self, word: *mut u32, update: Update<u32>, pe: usize) -> Result<u32> {
        self.runtime.default.fetch(word, update, pe)
    }

    fn compare_swap(&self, word: *mut u32, expected: u32, new: u32, pe: usize) -> Result<bool> {
        Ok(self.fetch(word, Update::CompareSwap { expected, new }, pe)? == expected)
    }

    fn mark(&self, pe: usize, bits: u32) -> Result<()> {
        self.runtime.default.update(self.node, Update::Apply(AtomicOp::Or, bits), pe)?;
        self.runtime.default.hurry()
    }

    fn node(&self) -> u32 {
        // SAFETY: the word was checked.
        unsafe { load(self.node) }
    }

    fn wait(&self, is_ready: impl Fn(u32) -> bool) -> Result<()> {
        self.runtime.base.wait(self.node.cast(), || is_ready(self.node()))
    }

    fn claim(&self) -> Result<bool> {
        self.compare_swap(self.node, 0, CLAIMED, self.me)
    }

    fn leave(&self) -> Result<()> {
        self.fetch(self.node, Update::Apply(AtomicOp::Swap, 0), self.me).map(drop)
    }

    fn ticket(&self) -> u32 {
        self.me as u32 + 1
    }
}

impl Runtime {
    fn queue(&self, lock: *mut u64) -> Result<Queue<'_>> {
        self.base.check_words(lock, 1)?;
        // Neighbours in an array of locks live on different PEs.
        let home = self.base.memory.name_of(lock.cast())? as usize / 8 % self.world.size();
        let tail = lock.cast::<u32>();
        Ok(Queue { runtime: self, tail, node: tail.wrapping_add(1), home, me: self.world.pe() })
    }

    pub(crate) fn set_lock(&self, lock: *mut u64) -> Result<()> {
        let queue = self.queue(lock)?;
        while !queue.claim()? {
            if !self.base.is_threaded {
                return Err(Error::invalid(
                    "this PE holds the lock already, or it did not start as 0",
                ));
            }
            queue.wait(|node| node == 0)?;
        }
        match queue.fetch(queue.tail, Update::Apply(AtomicOp::Swap, queue.ticket()), queue.home)? {
            0 => queue.mark(queue.me, GRANTED),
            before => {
                queue.mark(before as usize - 1, queue.ticket())?;
                queue.wait(|node| node & GRANTED != 0)
            }
        }
    }

    /// Takes the lock if nobody has it.
    pub(crate) fn try_lock(&self, lock: *mut u64) -> Result<bool> {
        let queue = self.queue(lock)?;
        if queue.claim()? {
            if queue.compare_swap(queue.tail, 0, queue.ticket(), queue.home)? {
                return queue.mark(queue.me, GRANTED).map(|()| true);
            }
            queue.leave()?;
        }
        self.base.poll().map(|()| false)
    }

    /// Completes the default context's operations first.
    pub(crate) fn clear_lock(&self, lock: *mut u64) -> Result<()> {
        let queue = self.queue(lock)?;
        if queue.node() & GRANTED == 0 {
            return Err(Error::invalid("this PE does not hold the lock"));
        }
        self.default.quiet()?;
        let is_last = queue.node() & SUCCESSOR == 0;
        if is_last && queue.compare_swap(queue.tail, queue.ticket(), 0, queue.home)? {
            return queue.leave();
        }
        queue.wait(|node| node & SUCCESSOR != 0)?;
        let successor = (queue.node() & SUCCESSOR) as usize - 1;
        queue.leave()?;
        queue.mark(successor, GRANTED)
    }
}
