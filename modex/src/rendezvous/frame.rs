//! What ranks and the hub say after the handshake: `kind:u8 length:u32 payload`.

use std::io::{self, ErrorKind, Read};

use crate::MAX_CONTRIBUTION;

#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    /// From the hub: every rank has arrived.
    Start,
    /// One rank's part of an allgather. The hub answers with all of them, in rank order.
    Part(Vec<u8>),
    /// From the hub: why the job cannot start, or do another allgather.
    Failed(String),
    /// End the job with this status.
    Abort(i32),
}

impl Frame {
    pub fn encode(&self) -> Vec<u8> {
        let (kind, payload): (u8, &[u8]) = match self {
            Frame::Start => (1, &[]),
            Frame::Part(bytes) => (2, bytes),
            Frame::Failed(why) => (3, why.as_bytes()),
            Frame::Abort(status) => (4, &status.to_le_bytes()),
        };
        [&[kind], &(payload.len() as u32).to_le_bytes()[..], payload].concat()
    }

    pub fn read(mut from: impl Read) -> io::Result<Frame> {
        let malformed = || io::Error::new(ErrorKind::InvalidData, "a malformed message came");
        let mut header = [0; 5];
        from.read_exact(&mut header)?;
        let [kind, len @ ..] = header;
        let len = u32::from_le_bytes(len) as usize;
        if len > MAX_CONTRIBUTION {
            return Err(malformed());
        }
        let mut payload = vec![0; len];
        from.read_exact(&mut payload)?;
        match (kind, &payload[..]) {
            (1, []) => Ok(Frame::Start),
            (2, _) => Ok(Frame::Part(payload)),
            (3, why) => Ok(Frame::Failed(String::from_utf8_lossy(why).into_owned())),
            (4, &[a, b, c, d]) => Ok(Frame::Abort(i32::from_le_bytes([a, b, c, d]))),
            _ => Err(malformed()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_decode_only_when_whole() {
        for frame in
            [Frame::Start, Frame::Part(vec![7; 9]), Frame::Failed("why".into()), Frame::Abort(-3)]
        {
            let bytes = frame.encode();
            assert_eq!(Frame::read(&bytes[..]).unwrap(), frame);
            assert!((0..bytes.len()).all(|len| Frame::read(&bytes[..len]).is_err()));
        }
    }

    #[test]
    fn bad_kinds_and_lengths_are_refused() {
        for bytes in [&[9, 0, 0, 0, 0][..], &[2, 1, 0, 0, 1], &[4, 1, 0, 0, 0, 7]] {
            assert_eq!(Frame::read(bytes).unwrap_err().kind(), ErrorKind::InvalidData);
        }
    }
}
