//! The sending half of the lane contract.

use super::{Interfaces, Place, Status, Token, Work, ring, socket, uct};
use crate::base::bytes::Span;
use crate::base::counters::Counter;
use crate::uct::EndpointId;

/// The most bytes that follow the word of a frame.
#[derive(Clone, Copy, Default)]
pub(crate) struct Limits {
    pub(crate) frame: usize,
    /// A longer frame is better [started](Connection::start), unless the connection [is a
    /// ring](Connection::is_ring).
    pub(crate) copy: usize,
    /// For a frame that is one piece of a long put, get or message. Where this is more than `frame`,
    /// the receiver is asked to [place](super::Receiver::place_payload) the piece.
    pub(crate) long: usize,
    /// Connections take turns, so a frame that has had to wait is [started](Work::SendInTurn).
    pub(crate) takes_turns: bool,
}

/// Names a connection in an [`Event`](super::Event). Those that share a stream are alike.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ConnectionId {
    Uct(EndpointId),
    Socket(socket::StreamId),
    #[cfg(test)]
    Test(usize),
}

/// Each method takes the interfaces that made the connection. It must be [closed](Self::close).
pub(crate) enum Connection {
    /// It may turn into a ring.
    Uct(uct::Endpoint, ring::Offer),
    Ring(ring::Writer),
    Socket(socket::StreamId),
    #[cfg(test)]
    Test(super::test::Wire),
}

impl Connection {
    pub(crate) fn id(&self) -> ConnectionId {
        match self {
            Self::Uct(endpoint, _) | Self::Ring(ring::Writer { endpoint, .. }) => {
                ConnectionId::Uct(endpoint.id)
            }
            Self::Socket(stream) => ConnectionId::Socket(*stream),
            #[cfg(test)]
            Self::Test(wire) => ConnectionId::Test(wire.id),
        }
    }

    /// They never change.
    pub(crate) fn limits(&self) -> Limits {
        match self {
            Self::Uct(endpoint, _) | Self::Ring(ring::Writer { endpoint, .. }) => endpoint.limits(),
            Self::Socket(_) => socket::LIMITS,
            #[cfg(test)]
            Self::Test(_) => super::test::LIMITS,
        }
    }

    /// Whether the receiver reads frames where they are written, as it then will for good. Such a
    /// connection copies any frame up to [`MAX_FRAME`](crate::MAX_FRAME), and costs no system call.
    #[inline]
    pub(crate) fn is_ring(&self) -> bool {
        matches!(self, Self::Ring(_))
    }

    /// Sends the word and both pieces as one frame, and is done with them on return. Returns the
    /// counter of its path. It fails with [`Status::TOO_LONG`] where the frame has to be started.
    ///
    /// # Safety
    /// Both pieces are readable.
    #[inline(always)]
    pub(crate) unsafe fn send(
        &mut self,
        lanes: &mut Interfaces,
        word: u64,
        head: Span,
        tail: Span,
    ) -> Result<Counter, Status> {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Ring(ring) => ring.send(lanes, word, head, tail).map(|()| Counter::Ring),
                _ => self.send_without_ring(lanes, word, head, tail),
            }
        }
    }

    #[inline(never)]
    unsafe fn send_without_ring(
        &mut self,
        lanes: &mut Interfaces,
        word: u64,
        head: Span,
        tail: Span,
    ) -> Result<Counter, Status> {
        let is_long = head.len + tail.len > self.limits().copy;
        match self {
            Self::Socket(stream) => {
                // SAFETY: the caller's promise.
                unsafe { lanes.sockets()?.send(*stream, word, [head, tail], None)? };
                Ok(if is_long { Counter::Zcopy } else { Counter::Short })
            }
            _ if is_long => Err(Status::TOO_LONG),
            Self::Uct(endpoint, offer) => {
                if let Some(ring) = offer.poll(lanes)? {
                    *self = Self::Ring(ring);
                    // SAFETY: the caller's promise.
                    return unsafe { self.send(lanes, word, head, tail) };
                }
                // SAFETY: the caller's promise.
                let path = unsafe { endpoint.send(&mut lanes.worker, word, head, tail)? };
                if let Some(ring) = offer.handle_sent(endpoint, lanes, head.len + tail.len) {
                    *self = Self::Ring(ring);
                }
                Ok(path)
            }
            Self::Ring(_) => Err(Status::BUSY),
            #[cfg(test)]
            Self::Test(wire) => {
                // SAFETY: the caller's promise.
                unsafe { wire.send(word, [head, tail], None) }.map(|()| Counter::Bcopy)
            }
        }
    }

    /// The longest piece that it would take now without keeping a copy, if it can tell.
    pub(crate) fn room(&self, lanes: &Interfaces) -> Option<usize> {
        if let Self::Socket(stream) = self { lanes.sockets.as_ref()?.room(*stream) } else { None }
    }

    /// Has `write` fill in a frame where its receiver will read it. False, without calling that, if
    /// the connection is no ring or has no room.
    #[inline(always)]
    pub(crate) fn write(
        &mut self,
        lanes: &mut Interfaces,
        word: u64,
        len: usize,
        write: impl FnOnce(&mut [u8]),
    ) -> bool {
        match self {
            Self::Ring(ring) => ring.write(lanes, word, len, write),
            _ => false,
        }
    }

    /// On success, an [`Event::Ended`](super::Event::Ended) gives the token back sooner or later.
    ///
    /// # Safety
    /// The lane can do the work, within its limits. The memory and registration that the work names
    /// stay until it has ended, or until the connection is closed.
    pub(crate) unsafe fn start(
        &mut self,
        lanes: &mut Interfaces,
        work: Work<'_>,
        token: Token,
    ) -> Result<(), Status> {
        // SAFETY: the caller's promise.
        unsafe {
            match (self, work) {
                (Self::Uct(endpoint, _), _) => lanes.worker.start(endpoint.id, work, token),
                (Self::Socket(stream), Work::Send(word, pieces)) => {
                    lanes.sockets()?.send(*stream, word, pieces, Some(token))
                }
                #[cfg(test)]
                (Self::Test(wire), Work::Send(word, pieces)) => {
                    wire.send(word, pieces, Some(token))
                }
                _ => Err(Status::DISCONNECTED),
            }
        }
    }

    /// A put through the NIC's own buffers, whose end only a later [`Work::Mark`] reports.
    ///
    /// # Safety
    /// The lane can put this many bytes in that way, and they are readable.
    pub(crate) unsafe fn put_copy(
        &mut self,
        lanes: &mut Interfaces,
        to: Place,
        from: Span,
    ) -> Result<(), Status> {
        match self {
            // SAFETY: the caller's promise.
            Self::Uct(endpoint, _) => unsafe { lanes.worker.put_copy(endpoint.id, to, from) },
            _ => Err(Status::DISCONNECTED),
        }
    }

    /// Ends what is under way with an error. If the peer `lives`, it is told to drop its end.
    pub(crate) fn close(self, lanes: &mut Interfaces, lives: bool) {
        match self {
            Self::Uct(endpoint, _) if lives => lanes.worker.disconnect_both_ends(endpoint.id),
            Self::Uct(ref endpoint, _) | Self::Ring(ring::Writer { ref endpoint, .. }) => {
                lanes.worker.disconnect(endpoint.id)
            }
            Self::Socket(stream) => lanes.sockets.iter_mut().for_each(|it| it.close(stream)),
            #[cfg(test)]
            Self::Test(wire) => wire.close(),
        }
    }
}
