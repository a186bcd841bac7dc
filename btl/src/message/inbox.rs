//! Frames in, whole messages out.

use super::{MAX_HEADER, Message, Port, Tag};
use crate::bytes::BufferPool;
use crate::wire::{self, Malformed, Word};
use std::collections::{HashMap, VecDeque};

#[derive(Default)]
pub(crate) struct Inbox {
    pub(super) whole: VecDeque<Message>,
    /// With the number of bytes that each lacks. A link sends one message at a time.
    partial: HashMap<Port, (Message, usize)>,
}

#[inline]
fn source(word: Word) -> Port {
    Port { rank: word.sender(), context: word.context() }
}

#[inline(always)]
fn begin(word: Word, bytes: &[u8], buffers: &mut BufferPool) -> Result<Message, Malformed> {
    let header_len = word.header_len();
    if header_len > bytes.len().min(MAX_HEADER) {
        return Err(Malformed);
    }
    let mut buffer = buffers.take();
    buffer.clear_aligning(header_len);
    buffer.push(bytes);
    Ok(Message {
        source: source(word),
        tag: word.tag() as Tag,
        header_len: header_len as u16,
        bytes: buffer,
        home: None,
    })
}

impl Inbox {
    #[inline]
    pub(crate) fn pop(&mut self) -> Option<Message> {
        self.whole.pop_front()
    }

    #[inline]
    pub(crate) fn whole(
        &mut self,
        word: Word,
        bytes: &[u8],
        buffers: &mut BufferPool,
    ) -> Result<(), Malformed> {
        // With the room made first, the message is built where it will lie.
        self.whole.reserve(1);
        self.whole.push_back(begin(word, bytes, buffers)?);
        Ok(())
    }

    pub(crate) fn first(
        &mut self,
        word: Word,
        bytes: &[u8],
        buffers: &mut BufferPool,
    ) -> Result<(), Malformed> {
        let (len, bytes) = wire::read::<u64>(bytes)?;
        let mut message = begin(word, bytes, buffers)?;
        let missing = (len as usize).checked_sub(message.payload().len()).ok_or(Malformed)?;
        if !message.bytes.grow(missing) {
            log::error!(
                "there is no memory for a message of {len} bytes from rank {}",
                word.sender()
            );
            return Err(Malformed);
        }
        self.partial.insert(message.source, (message, missing));
        self.more(word, &[])
    }

    pub(crate) fn more(&mut self, word: Word, bytes: &[u8]) -> Result<(), Malformed> {
        let (message, missing) = self.partial.get_mut(&source(word)).ok_or(Malformed)?;
        *missing = missing.checked_sub(bytes.len()).ok_or(Malformed)?;
        message.bytes.push(bytes);
        if *missing == 0 {
            self.whole.extend(self.partial.remove(&source(word)).map(|(message, _)| message));
        }
        Ok(())
    }
}
