//! What travels between engines. Every frame starts with a [`Word`]. Ranks of another [`PROTOCOL`]
//! are refused before they exchange any.

mod control;
mod keys;
mod messages;
mod requests;
mod word;

pub(crate) use control::{Control, Farewell, Hello, decode, encode};
pub use keys::{RemoteAddress, RemoteKey};
pub(crate) use messages::{Delivery, Preamble, Receipt, Report};
pub(crate) use requests::*;
pub(crate) use word::{Kind, MOST_SENDERS, Word};

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::{FromBytes, IntoBytes};

pub(crate) const PROTOCOL: u16 = 7;

/// A frame that no faithful peer sends.
#[derive(Debug)]
pub(crate) struct Malformed;

impl Malformed {
    #[cold]
    pub(crate) fn report(self) {
        // Whoever sends one may send millions.
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let count = COUNT.fetch_add(1, Relaxed) + 1;
        if count.is_power_of_two() {
            crate::base::report::error(format_args!(
                "a malformed frame was dropped ({count} so far); something other than ferry writes to this rank"
            ));
        }
    }
}

#[inline]
pub(crate) fn read<T: FromBytes>(bytes: &[u8]) -> Result<(T, &[u8]), Malformed> {
    T::read_from_prefix(bytes).map_err(|_| Malformed)
}

#[inline]
pub(crate) fn split(bytes: &[u8], len: usize) -> Result<(&[u8], &[u8]), Malformed> {
    bytes.split_at_checked(len).ok_or(Malformed)
}

/// Each part after its length.
pub(crate) fn encode_parts(parts: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for part in parts {
        bytes.extend_from_slice((part.len() as u64).as_bytes());
        bytes.extend_from_slice(part);
    }
    bytes
}

pub(crate) fn decode_parts(mut bytes: &[u8], parts: &mut Vec<Vec<u8>>) -> Result<(), Malformed> {
    while !bytes.is_empty() {
        let (len, rest) = read::<u64>(bytes)?;
        let (part, rest) = split(rest, len as usize)?;
        parts.push(part.to_vec());
        bytes = rest;
    }
    Ok(())
}
