//! What a client and a listener send each other. No I/O here.
//!
//! ```text
//! listener: challenge = MAGIC name:u64 nonce
//! client:   nonce, and a sealed request
//! listener: a sealed reply, or none
//! ```
//!
//! A sealed message is `length:u32` and that many bytes of ChaCha20-Poly1305. Its key is an HMAC of
//! both nonces under the secret. So opening it proves that its sender knows the secret, it cannot be
//! replayed, and nobody who watches learns the addresses in it.

use std::io;

use chacha20poly1305::ChaCha20Poly1305;
use chacha20poly1305::aead::Aead;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::Record;

/// The last byte is the protocol's version.
const MAGIC: &[u8; 8] = b"ferry-l\x01";
pub const NONCE: usize = 16;
/// A record, with room for the little that travels beside it.
const LONGEST: usize = Record::MAX_SIZE + 4096;

pub type Challenge = [u8; MAGIC.len() + size_of::<u64>() + NONCE];

#[derive(Clone, Copy)]
pub enum Way {
    Request,
    Reply,
}

pub fn nonce() -> io::Result<[u8; NONCE]> {
    let mut nonce = [0; NONCE];
    getrandom::fill(&mut nonce).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(nonce)
}

pub fn challenge(name: u64) -> io::Result<Challenge> {
    let mut challenge = Challenge::default();
    challenge.copy_from_slice(&[&MAGIC[..], &name.to_le_bytes(), &nonce()?].concat());
    Ok(challenge)
}

/// `None` if it is no challenge of this release.
pub fn name_in(challenge: &Challenge) -> Option<u64> {
    challenge.strip_prefix(MAGIC)?.first_chunk().map(|name| u64::from_le_bytes(*name))
}

/// How many bytes the message has that starts with these four, if it may have that many.
pub fn length_of(start: [u8; 4]) -> Option<usize> {
    Some(u32::from_le_bytes(start) as usize)
        .filter(|&len| len <= LONGEST)
        .map(|len| len + start.len())
}

/// The key of one exchange.
pub struct Key(ChaCha20Poly1305);

impl Key {
    pub fn new(secret: &str, challenge: &Challenge, nonce: &[u8]) -> Self {
        let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes())
            .expect("HMAC takes a key of any length");
        Self(ChaCha20Poly1305::new(
            &mac.chain_update(challenge).chain_update(nonce).finalize().into_bytes(),
        ))
    }

    pub fn seal(&self, way: Way, bytes: &[u8]) -> Vec<u8> {
        let sealed = self
            .0
            .encrypt(&[way as u8; 12].into(), bytes)
            .expect("it is far below the cipher's limit");
        [&(sealed.len() as u32).to_le_bytes()[..], &sealed].concat()
    }

    pub fn open(&self, way: Way, message: &[u8]) -> Option<Vec<u8>> {
        self.0.decrypt(&[way as u8; 12].into(), message.get(size_of::<u32>()..)?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_opens_only_unchanged_in_its_own_exchange_and_direction() {
        let (asked, ours) = (challenge(7).unwrap(), nonce().unwrap());
        let key = Key::new("secret", &asked, &ours);
        let sealed = key.seal(Way::Request, b"an address");
        assert_eq!(
            (name_in(&asked), length_of(*sealed.first_chunk().unwrap())),
            (Some(7), Some(sealed.len()))
        );
        assert_eq!(key.open(Way::Request, &sealed).unwrap(), b"an address");
        assert!(
            !sealed.windows(7).any(|bytes| bytes == b"address")
                && key.open(Way::Reply, &sealed).is_none()
        );
        for other in
            [Key::new("other", &asked, &ours), Key::new("secret", &challenge(7).unwrap(), &ours)]
        {
            assert!(other.open(Way::Request, &sealed).is_none());
        }
        for byte in 4..sealed.len() {
            let mut changed = sealed.clone();
            changed[byte] ^= 1;
            assert!(key.open(Way::Request, &changed).is_none());
        }
    }
}
