//! Cutting a stream into frames. Each follows a 32-bit prefix, which has its length and two flags.

use super::LIMITS;
use super::handshake::Mask;
use crate::base::bytes::Span;
use crate::lane::Receiver;
use std::io::{self, ErrorKind};

pub(super) const PREFIX: usize = size_of::<u32>();
/// The frame is under the stream's [`Mask`].
pub(super) const MASKED: u32 = 1 << 30;
/// It is no frame, but a notice of a NIC's wire-up.
pub(super) const NOTICE: u32 = 1 << 31;

/// What one read asks for while it is not known what comes.
const READ_AHEAD: usize = (16 << 10) + 512;
/// What is read beyond the end of a long frame: enough for the head of the next.
const LOOK_AHEAD: usize = 512;
/// A shorter rest of a frame is not worth a read of its own.
const WORTH_PLACING: usize = 4 << 10;
/// So that one fast sender does not hold up the others.
const READS_AT_ONCE: usize = 4;

#[derive(Default)]
pub(crate) struct Reader {
    /// The first `filled` bytes are the start of a frame. Without any, the buffer is given back.
    buffer: Vec<u8>,
    filled: usize,
    pub(super) mask: Mask,
}

impl Reader {
    /// Delivers what has come, and returns how many reads found anything.
    ///
    /// `read` fills two ranges in turn. It returns 0 only at the stream's end. `spare` is the buffer
    /// that a context's idle streams share.
    pub(crate) fn poll(
        &mut self,
        spare: &mut Vec<u8>,
        receiver: &mut impl Receiver,
        notices: &mut Vec<Vec<u8>>,
        mut read: impl FnMut([Span; 2]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        if self.buffer.is_empty() {
            self.buffer = std::mem::take(spare);
        }
        let mut reads = 0;
        while reads < READS_AT_ONCE {
            let (got, asked) = match self.read_once(receiver, &mut read) {
                Ok((0, _)) => return Err(ErrorKind::UnexpectedEof.into()),
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    break;
                }
                outcome => outcome?,
            };
            self.deliver(receiver, notices)?;
            reads += 1;
            if got < asked {
                break;
            }
        }
        if self.filled == 0 {
            *spare = std::mem::take(&mut self.buffer);
        }
        Ok(reads)
    }

    fn prefix_at(&self, at: usize) -> Option<u32> {
        self.buffer[at..self.filled].first_chunk().copied().map(u32::from_le_bytes)
    }

    /// Returns how many bytes it got, and how many it asked for.
    fn read_once(
        &mut self,
        receiver: &mut impl Receiver,
        read: &mut impl FnMut([Span; 2]) -> io::Result<usize>,
    ) -> io::Result<(usize, usize)> {
        let is_plain = |prefix: &u32| prefix & (MASKED | NOTICE) == 0;
        let missing =
            self.prefix_at(0).filter(is_plain).map_or(0, |len| PREFIX + len as usize - self.filled);
        let had = self.filled;
        if missing >= WORTH_PLACING
            && let Some(outcome) = self.read_in_place(missing, receiver, read)
        {
            return outcome.map(|got| (got, missing + LOOK_AHEAD));
        }
        // With so few bytes, the receiver may have declined only because it lacks a part of the head.
        let asked =
            if had < LOOK_AHEAD { READ_AHEAD } else { READ_AHEAD.max(missing + LOOK_AHEAD) };
        self.buffer.resize(self.buffer.len().max(self.filled + asked), 0);
        let room = Span { ptr: self.buffer[self.filled..].as_mut_ptr(), len: asked };
        let got = read([room, Span::EMPTY])?;
        self.filled += got;
        Ok((got, asked))
    }

    /// Afterwards the buffer has the head of a frame for the rest. `None` if nothing was read.
    fn read_in_place(
        &mut self,
        missing: usize,
        receiver: &mut impl Receiver,
        read: &mut impl FnMut([Span; 2]) -> io::Result<usize>,
    ) -> Option<io::Result<usize>> {
        let (mut next, mut got, mut outcome) = ([0; LOOK_AHEAD], 0, None);
        let head =
            receiver.place_payload(&mut self.buffer[PREFIX..self.filled], missing, &mut |to| {
                let ranges = [
                    Span { ptr: to, len: missing },
                    Span { ptr: next.as_mut_ptr(), len: LOOK_AHEAD },
                ];
                got = *outcome.insert(read(ranges)).as_ref().unwrap_or(&0);
                got.min(missing)
            })?;
        let (len, next) =
            (head + missing.saturating_sub(got), &next[..got.saturating_sub(missing)]);
        self.buffer[..PREFIX].copy_from_slice(&(len as u32).to_le_bytes());
        self.filled = PREFIX + head + next.len();
        self.buffer.resize(self.buffer.len().max(self.filled), 0);
        self.buffer[PREFIX + head..self.filled].copy_from_slice(next);
        outcome
    }

    /// Leaves less than a whole frame in the buffer.
    fn deliver(
        &mut self,
        receiver: &mut impl Receiver,
        notices: &mut Vec<Vec<u8>>,
    ) -> io::Result<()> {
        let mut at = 0;
        while let Some(prefix) = self.prefix_at(at) {
            let len = (prefix & !(MASKED | NOTICE)) as usize;
            if len > size_of::<u64>() + LIMITS.long {
                return Err(io::Error::other("it sends a frame that is too long"));
            }
            let Some(frame) = self.buffer[at + PREFIX..self.filled].get_mut(..len) else { break };
            if prefix & MASKED != 0 {
                self.mask.apply(frame);
            }
            match prefix & NOTICE {
                0 => receiver.handle_frame(frame),
                _ => notices.push(frame.to_vec()),
            }
            at += PREFIX + len;
        }
        if at > 0 {
            self.buffer.copy_within(at..self.filled, 0);
            self.filled -= at;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    /// A frame's first byte is its head. It places the payloads of those where that is odd.
    #[derive(Default)]
    struct Collector {
        frames: Vec<Vec<u8>>,
        placed: Vec<u8>,
        bytes_read_in_place: usize,
    }

    impl Receiver for Collector {
        fn handle_frame(&mut self, bytes: &[u8]) {
            self.frames
                .push([&bytes[..1], &std::mem::take(&mut self.placed), &bytes[1..]].concat());
        }

        fn leaves_in_ring(&self, _: u64) -> bool {
            false
        }

        fn place_payload(
            &mut self,
            start: &mut [u8],
            missing: usize,
            read: &mut dyn FnMut(*mut u8) -> usize,
        ) -> Option<usize> {
            self.placed.extend(start.split_first().filter(|it| it.0 % 2 == 1)?.1);
            let mut room = vec![0; missing];
            let got = read(room.as_mut_ptr());
            self.placed.extend(&room[..got]);
            self.bytes_read_in_place += got;
            Some(1)
        }
    }

    /// The stream arrives in pieces of these lengths, over and over. 0 stands for nothing yet.
    fn receive(frames: &[Vec<u8>], pieces: &[usize]) -> Collector {
        let framed =
            frames.iter().flat_map(|it| [&(it.len() as u32).to_le_bytes()[..], it].concat());
        let (stream, mut pieces) = (Vec::from_iter(framed), pieces.iter().chain(&[1000]).cycle());
        let (mut reader, mut collector, mut spare) =
            (Reader::default(), Collector::default(), Vec::new());
        let mut rest = &stream[..];
        let mut read = |ranges: [Span; 2]| {
            let (most @ 1.., before) = (*pieces.next().unwrap(), rest.len()) else {
                return Err(ErrorKind::WouldBlock.into());
            };
            for range in ranges {
                let len = range.len.min(most - (before - rest.len())).min(rest.len());
                // SAFETY: the reader lends writable ranges.
                unsafe { range.ptr.cast_mut().copy_from(rest.as_ptr(), len) };
                rest = &rest[len..];
            }
            Ok(before - rest.len())
        };
        while reader.poll(&mut spare, &mut collector, &mut Vec::new(), &mut read).is_ok() {}
        collector
    }

    #[test]
    fn all_but_the_start_of_a_run_of_long_frames_is_read_in_place() {
        let collector = receive(&vec![vec![1; 200_000]; 5], &[1 << 20]);
        assert!(
            collector.bytes_read_in_place
                >= 1_000_000 - READ_AHEAD - 5 * LOOK_AHEAD - 5 * READ_AHEAD / 4
        );
    }

    proptest! {
        #![proptest_config(crate::proto::seeded())]

        #[test]
        fn frames_come_out_whole_however_the_stream_is_cut(
            shapes in vec((any::<u8>(), prop_oneof![1..40usize, 4000..40_000usize]), 0..8),
            pieces in vec(prop_oneof![0..8usize, 0..50_000usize], 1..8),
        ) {
            let frame = |&(first, len): &(u8, usize)| Vec::from_iter((0..len).map(|at| first ^ (at % 251) as u8));
            let frames = Vec::from_iter(shapes.iter().map(frame));
            prop_assert!(receive(&frames, &pieces).frames == frames);
        }
    }
}
