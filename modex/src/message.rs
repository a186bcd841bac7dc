//! One rank's part of an allgather in a launcher's store: `job:u64 length:u32 bytes`.
//!
//! A store limits the size of a value, so a message is kept as numbered pieces.

use crate::bootstrap::check_contribution;
use crate::reader::Reader;
use crate::{Error, Result};

const HEADER: usize = size_of::<u64>() + size_of::<u32>();

pub fn encode(job: u64, mine: &[u8]) -> Vec<u8> {
    [&job.to_le_bytes()[..], &(mine.len() as u32).to_le_bytes(), mine].concat()
}

/// The bytes that `rank` gave to `job`, from `piece(0)`, `piece(1)` and so on, none of them empty.
pub fn assemble(
    job: u64,
    rank: u32,
    mut piece: impl FnMut(u32) -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let mut next = 0;
    let mut fill = |message: &mut Vec<u8>, len: usize| {
        while message.len() < len {
            message.extend(piece(next)?);
            next += 1;
        }
        Ok(())
    };

    let mut message = Vec::new();
    fill(&mut message, HEADER)?;
    let mut header = Reader::new("bootstrap message", &message);
    if header.u64()? != job {
        return Err(Error::OutOfStep { rank });
    }
    let len = header.u32()? as usize;
    check_contribution(len)?;
    fill(&mut message, HEADER + len)?;

    let mut body = Reader::new("bootstrap message", &message[HEADER..]);
    let bytes = body.take(len)?.to_vec();
    body.finish()?;
    Ok(bytes)
}

/// Keys are never reused, because a launcher may refuse or ignore a second put.
pub fn key(round: u64, rank: u32, piece: u32) -> String {
    format!("ferry-{round}-{rank}-{piece}")
}
