//! An established connection. A frame goes from its sender's memory into the socket, and only what a
//! full socket leaves of it is kept.

use super::framing::{MASKED, PREFIX, Reader};
use super::handshake::Mask;
use super::listener::Socket;
use crate::base::bytes::Span;
use crate::base::os;
use crate::lane::{Receiver, Token};
use parking_lot::Mutex;
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::sync::Arc;

const HEADER: usize = PREFIX + size_of::<u64>();
/// Up to here a copy is quicker than the kernel's gathering.
const JOINED: usize = 2048;

/// The copied rest of a frame. Its sender may take it for sent and never come back, so the manager
/// writes it too.
pub(super) struct Remainder {
    socket: Arc<Socket>,
    bytes: Mutex<Vec<u8>>,
}

impl Remainder {
    pub(super) fn len(&self) -> usize {
        self.bytes.lock().len()
    }

    /// True once all of it has left.
    pub(super) fn write(&self) -> io::Result<bool> {
        let mut bytes = self.bytes.lock();
        // SAFETY: a slice is readable.
        let sent = unsafe { write(&self.socket, &[Span::of(&bytes)])? };
        bytes.drain(..sent);
        Ok(bytes.is_empty())
    }
}

/// What waits for room in the socket.
#[derive(Default)]
pub(super) struct Unsent {
    pub(super) copied: Option<Arc<Remainder>>,
    /// It follows what was copied, and is the sender's until the token is back.
    borrowed: Option<(Span, Token)>,
}

/// What became of a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sent {
    Whole,
    Partly,
    Not,
}

pub(super) struct Stream {
    pub(super) socket: Arc<Socket>,
    reader: Reader,
    /// Whether it has sent since it last received.
    has_sent: bool,
    /// The bytes at the front of the socket that have been read already.
    peeked: usize,
    mask: Mask,
    /// Set from when the socket is found full until it has room again.
    pub(super) unsent: Option<Unsent>,
    /// Why a write has failed. It is reported once all that came before has been read.
    error: Option<io::Error>,
}

/// Returns 0 if the socket is full.
///
/// # Safety
/// The pieces are readable.
unsafe fn write(socket: &Socket, pieces: &[Span]) -> io::Result<usize> {
    if pieces.iter().all(|piece| piece.len == 0) {
        return Ok(0);
    }
    // SAFETY: the caller's promise.
    match unsafe { os::send(socket, pieces) } {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
            Ok(0)
        }
        outcome => outcome,
    }
}

/// One frame on its way into the socket.
pub(super) struct Outgoing {
    pub(super) flags: u32,
    pub(super) word: u64,
    pub(super) pieces: [Span; 2],
    /// With one, the pieces stay until that is given back.
    pub(super) token: Option<Token>,
}

impl Stream {
    pub(super) fn new(socket: Socket, [outgoing, incoming]: [Mask; 2]) -> Self {
        let mut reader = Reader::default();
        reader.mask = incoming;
        Self {
            socket: Arc::new(socket),
            reader,
            has_sent: false,
            peeked: 0,
            mask: outgoing,
            unsent: None,
            error: None,
        }
    }

    /// As [`Reader::poll`].
    ///
    /// Where no answer carries TCP's acknowledgement, the kernel sends that during the read which
    /// empties the socket, and so delays the frame by a packet. So such a stream only peeks, and
    /// removes those bytes at the next poll.
    pub(super) fn receive(
        &mut self,
        spare: &mut Vec<u8>,
        receiver: &mut impl Receiver,
        notices: &mut Vec<Vec<u8>>,
    ) -> io::Result<usize> {
        let Self { socket, reader, has_sent, peeked, error, .. } = self;
        // SAFETY: the reader lends ranges that are writable.
        let read = |ranges @ [first, second]: [Span; 2]| unsafe {
            while *peeked > 0 {
                match os::discard(&**socket, Span { len: first.len.min(*peeked), ..first })? {
                    0 => return Ok(0),
                    len => *peeked -= len,
                }
            }
            let got = match *has_sent || second.len > 0 {
                true => os::receive(&**socket, ranges)?,
                false => os::peek(&**socket, first).inspect(|&got| *peeked = got)?,
            };
            *has_sent = false;
            Ok(got)
        };
        reader.poll(spare, receiver, notices, read).map_err(|end| error.take().unwrap_or(end))
    }

    /// Nothing is [unsent](Self::unsent) before. Something is afterwards, unless the frame went whole.
    ///
    /// # Safety
    /// The pieces are readable.
    #[inline]
    pub(super) unsafe fn send(&mut self, frame: Outgoing) -> Sent {
        let Outgoing { flags, word, pieces: [head, tail], token } = frame;
        let len = HEADER + head.len + tail.len;
        self.has_sent = true;
        let mut joined = MaybeUninit::<[u8; JOINED]>::uninit();
        let start = joined.as_mut_ptr().cast::<u8>();
        // SAFETY: the caller's promise, and only what fits is joined.
        unsafe {
            start.cast::<u32>().write_unaligned(((len - PREFIX) as u32 | flags).to_le());
            start.add(PREFIX).cast::<u64>().write_unaligned(word);
            // Only the last piece stays borrowed.
            let (head, tail) = if tail.len == 0 { (tail, head) } else { (head, tail) };
            let pieces = [Span { ptr: start, len: HEADER }, head, tail];
            if flags & MASKED != 0 {
                let (mut bytes, before) = (copy_of(&pieces), self.mask.clone());
                self.mask.apply(&mut bytes[PREFIX..]);
                let sent = self.write_frame(&mut [Span::of(&bytes), Span::EMPTY], token);
                if sent == Sent::Not {
                    self.mask = before;
                }
                sent
            } else if len <= JOINED {
                head.copy_to(start.add(HEADER));
                tail.copy_to(start.add(HEADER + head.len));
                self.write_frame(&mut [Span { ptr: start, len }, Span::EMPTY], token)
            } else {
                self.write_frame(&mut { pieces }, token)
            }
        }
    }

    /// # Safety
    /// The pieces are readable; with a token, the last one until that is given back.
    #[inline]
    unsafe fn write_frame(&mut self, pieces: &mut [Span], token: Option<Token>) -> Sent {
        // SAFETY: the caller's promise.
        let mut sent = unsafe { write(&self.socket, pieces) }.unwrap_or_else(|it| self.fail(it));
        if sent == pieces.iter().map(|piece| piece.len).sum() {
            return Sent::Whole;
        }
        let unsent = self.unsent.insert(Unsent::default());
        if sent == 0 {
            return Sent::Not;
        }
        pieces.iter_mut().for_each(|piece| sent -= piece.take(sent).len);
        unsent.borrowed = token.map(|token| (pieces[pieces.len() - 1].take(usize::MAX), token));
        // SAFETY: the caller's promise.
        let bytes = unsafe { copy_of(pieces) }.into();
        unsent.copied = Some(Arc::new(Remainder { socket: self.socket.clone(), bytes }));
        Sent::Partly
    }

    /// Makes the reader come to the stream's end. Returns the bytes that were sent.
    #[cold]
    fn fail(&mut self, error: io::Error) -> usize {
        self.error.get_or_insert(error);
        // It fails only on a connection that has ended already.
        let _ = self.socket.shutdown(Shutdown::Both);
        0
    }

    /// The socket has room. True once nothing is left to write.
    pub(super) fn write_unsent(&mut self) -> bool {
        let Some(Unsent { copied, borrowed }) = &mut self.unsent else { return true };
        let mut write_both = || {
            let is_first_done = copied.as_ref().map_or(Ok(true), |it| it.write())?;
            let Some((rest, _)) = borrowed.as_mut().filter(|_| is_first_done) else {
                return Ok(is_first_done);
            };
            // SAFETY: `send` was promised so.
            rest.take(unsafe { write(&self.socket, &[*rest])? });
            Ok(rest.len == 0)
        };
        write_both().map_err(|error| self.fail(error)) == Ok(true)
    }

    /// Forgets what is unsent, and returns its token.
    pub(super) fn take_unsent(&mut self) -> Option<Token> {
        Some(self.unsent.take()?.borrowed?.1)
    }

    /// The bytes that wait for room in the socket.
    pub(super) fn unsent_bytes(&self) -> usize {
        self.unsent.as_ref().map_or(0, |it| {
            let copied = it.copied.as_ref().map_or(0, |it| it.len());
            copied + it.borrowed.map_or(0, |it| it.0.len)
        })
    }

    pub(super) fn is_sending(&self) -> bool {
        self.unsent.as_ref().is_some_and(|it| it.borrowed.is_some()) || self.unsent_bytes() > 0
    }
}

/// # Safety
/// The pieces are readable.
unsafe fn copy_of(pieces: &[Span]) -> Vec<u8> {
    let mut bytes = vec![0; pieces.iter().map(|piece| piece.len).sum()];
    // SAFETY: the caller's promise, and there is room for all.
    pieces.iter().fold(bytes.as_mut_ptr(), |to, piece| unsafe {
        piece.copy_to(to);
        to.add(piece.len)
    });
    bytes
}
