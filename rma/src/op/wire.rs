//! The calls that an origin makes to a window's service.
//!
//! A code below [`code::ADD`] is an [`Action`](super::Action). For adjacent bytes its argument is
//! their offset in the window, and its body is the source.

use super::Operation;
use crate::control::{Control, Counter};
use ferry_btl::RemoteKey;
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(crate) mod code {
    /// Set in an action whose argument is a number of strides. They precede the source in the body.
    pub(crate) const STRIDED: u16 = 1 << 12;
    /// The argument is a counter, and the body is what to add.
    pub(crate) const ADD: u16 = 0xff00;
    /// The argument is an address in a dynamic window, and the reply is a `PieceKey`.
    pub(crate) const FIND: u16 = 0xff01;
    /// The body is strides, and the call is refused unless all of their blocks are exposed.
    pub(crate) const CHECK: u16 = 0xff02;
    /// The argument is the caller's rank, here and in all that follow.
    pub(crate) const POST: u16 = 0xff03;
    pub(crate) const COMPLETE: u16 = 0xff04;
    pub(crate) const UNLOCK_SHARED: u16 = 0xff05;
    pub(crate) const UNLOCK_EXCLUSIVE: u16 = 0xff06;
    /// The body is a rank that the caller has lost. The reply is 1 if the post was skipped.
    pub(crate) const SKIP_FAILED_POST: u16 = 0xff07;
    /// It takes the two flags below. The body holds operations to carry out under the lock.
    pub(crate) const LOCK: u16 = 0xff08;
    pub(crate) const EXCLUSIVE: u16 = 1;
    pub(crate) const THEN_UNLOCK: u16 = 2;
    pub(crate) const LAST_LOCK: u16 = LOCK | EXCLUSIVE | THEN_UNLOCK;
}

/// A change to a target's control page. An origin that maps the page makes it itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notification {
    Add(Counter, u64),
    Post,
    Complete,
    Unlock { exclusive: bool },
}

impl Notification {
    /// Makes the change in the name of `origin`. False if there is no such counter.
    #[inline(always)]
    pub(crate) fn apply(self, control: &Control, origin: usize) -> bool {
        match self {
            Self::Add(counter, amount) => return control.add(counter, amount),
            Self::Post => control.post(origin),
            Self::Complete => control.complete(origin),
            Self::Unlock { exclusive } => control.unlock(origin, exclusive),
        }
        true
    }

    /// The code, the argument and the body of its call.
    pub(crate) fn encode(self, origin: usize) -> (u16, usize, u64) {
        match self {
            Self::Add(counter, amount) => (code::ADD, counter.0, amount),
            Self::Post => (code::POST, origin, 0),
            Self::Complete => (code::COMPLETE, origin, 0),
            Self::Unlock { exclusive } => (code::UNLOCK_SHARED + u16::from(exclusive), origin, 0),
        }
    }

    pub(crate) fn decode(code: u16, argument: usize, body: &[u8]) -> Option<Self> {
        Some(match code {
            code::ADD => Self::Add(Counter(argument), u64::read_from_bytes(body).ok()?),
            code::POST => Self::Post,
            code::COMPLETE => Self::Complete,
            code::UNLOCK_SHARED => Self::Unlock { exclusive: false },
            code::UNLOCK_EXCLUSIVE => Self::Unlock { exclusive: true },
            _ => return None,
        })
    }
}

/// Names a piece of a dynamic window, and gives the address of its first byte.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct PieceKey {
    pub(crate) key: RemoteKey,
    pub(crate) start: isize,
}

/// Starts the reply to a lock request. The results of its operations follow.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct LockReply {
    /// One more than the rank of a lost holder, if the lock was not taken; else 0.
    pub(crate) lost_holder: u32,
    /// Why operations were refused, if any were.
    pub(crate) refusal: u32,
    /// A bit for each operation that was refused, in the order of the request.
    pub(crate) refused: u64,
}

/// Precedes the body of each operation in a lock request.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Embedded {
    pub(crate) offset: u64,
    pub(crate) code: u16,
    pub(crate) body_len: u16,
    pub(crate) reply_len: u32,
}

impl Embedded {
    /// As many as a [`LockReply`] has bits for.
    pub(crate) const MOST: usize = u64::BITS as usize;
}

const _: () = assert!(LockRequest::ROOM / size_of::<Embedded>() < Embedded::MOST);

/// The operations that will travel with the request for their lock.
#[derive(Default)]
pub(crate) struct LockRequest {
    pub(crate) body: Vec<u8>,
    /// Where the result of each operation goes, and its length.
    results: Vec<(*mut u8, usize)>,
}

// SAFETY: whoever starts an operation vouches for its result until it is over, on any thread.
unsafe impl Send for LockRequest {}

impl LockRequest {
    /// What every lane carries in one call, each way.
    pub(crate) const ROOM: usize = 768;

    pub(crate) fn count(&self) -> usize {
        self.results.len()
    }

    pub(crate) fn reply_len(&self) -> usize {
        size_of::<LockReply>() + self.results.iter().map(|result| result.1).sum::<usize>()
    }

    /// False if the operation has gaps, or does not fit.
    ///
    /// # Safety
    /// The contract of the operations.
    pub(crate) unsafe fn add(&mut self, operation: &Operation<'_>) -> bool {
        let (Some(run), Some(result)) = (operation.run(), operation.result.run()) else {
            return false;
        };
        let (action, start) = (operation.action, self.body.len() + size_of::<Embedded>());
        let (sent, fetched) = (action.source_len(operation.len), action.result_len(operation.len));
        if (start + sent).max(self.reply_len() + fetched) > Self::ROOM {
            return false;
        }
        let (code, body_len, reply_len) = (action.encode(), sent as u16, fetched as u32);
        self.body.extend(Embedded { offset: run as u64, code, body_len, reply_len }.as_bytes());
        self.body.resize(start + sent, 0);
        // SAFETY: the caller's promise, and the body has room for the source.
        unsafe { operation.pack(0..operation.len, self.body[start..].as_mut_ptr()) };
        self.results.push((result, fetched));
        true
    }

    /// Copies out the results of the operations that were not refused.
    pub(crate) fn deliver(&self, mut results: &[u8], refused: u64) {
        for (nth, &(result, len)) in self.results.iter().enumerate() {
            if let Some(bytes) = results.split_off(..len).filter(|_| refused >> nth & 1 == 0) {
                // SAFETY: whoever added the operation vouched for this many bytes.
                unsafe { ferry_btl::racing::copy(bytes.as_ptr(), result, len) };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notification_survives_the_wire() {
        use Notification::*;
        let unlocks = [false, true].map(|exclusive| Unlock { exclusive });
        for sent in [Add(Counter::signal(3), 7), Post, Complete].into_iter().chain(unlocks) {
            let (code, argument, amount) = sent.encode(5);
            assert_eq!(Notification::decode(code, argument, amount.as_bytes()), Some(sent));
        }
        assert_eq!(Notification::decode(code::ADD, 0, &[1]), None);
        assert_eq!(Notification::decode(code::LOCK, 0, &[]), None);
    }
}
