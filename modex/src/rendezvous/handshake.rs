//! How a rank and rank 0 show each other that they know the secret. No I/O here.
//!
//! ```text
//! rank 0: challenge = MAGIC nonce
//! rank:   claim     = nonce rank:u32 size:u32 HMAC(secret, "rank" challenge nonce rank size)
//! rank 0: answer    = HMAC(secret, "hub " challenge nonce rank size), or DENIED
//! ```
//!
//! The nonces keep a proof from being replayed, and the labels from being reflected. Rank 0
//! proves last, so a stranger who connects learns nothing to guess the secret from.

use std::io;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// The last byte is the protocol's version.
const MAGIC: &[u8; 8] = b"ferry-r\x01";
const NONCE: usize = 16;
const PROOF: usize = 32;
/// The part of a claim before its proof.
const BODY: usize = NONCE + 8;

const RANK: &[u8] = b"rank";
const HUB: &[u8] = b"hub ";

pub type Challenge = [u8; MAGIC.len() + NONCE];
pub type Claim = [u8; BODY + PROOF];
pub type Answer = [u8; PROOF];

pub const DENIED: Answer = [0; PROOF];

/// What a good claim says, and the answer to it.
pub struct Verified {
    pub rank: u32,
    pub size: u32,
    pub answer: Answer,
}

pub fn challenge() -> io::Result<Challenge> {
    let mut challenge = [0; size_of::<Challenge>()];
    challenge[..MAGIC.len()].copy_from_slice(MAGIC);
    randomise(&mut challenge[MAGIC.len()..])?;
    Ok(challenge)
}

pub fn is_ours(challenge: &Challenge) -> bool {
    challenge.starts_with(MAGIC)
}

pub fn claim(secret: &str, challenge: &Challenge, rank: u32, size: u32) -> io::Result<Claim> {
    let mut claim = [0; size_of::<Claim>()];
    randomise(&mut claim[..NONCE])?;
    claim[NONCE..BODY].copy_from_slice([rank, size].map(u32::to_le_bytes).as_flattened());
    let proof = mac(secret, RANK, challenge, &claim).finalize().into_bytes();
    claim[BODY..].copy_from_slice(&proof);
    Ok(claim)
}

pub fn check_claim(secret: &str, challenge: &Challenge, claim: &Claim) -> Option<Verified> {
    mac(secret, RANK, challenge, claim).verify_slice(&claim[BODY..]).ok()?;
    let numbers = claim[NONCE..BODY].as_chunks().0;
    Some(Verified {
        rank: u32::from_le_bytes(numbers[0]),
        size: u32::from_le_bytes(numbers[1]),
        answer: mac(secret, HUB, challenge, claim).finalize().into_bytes().into(),
    })
}

pub fn check_answer(secret: &str, challenge: &Challenge, claim: &Claim, answer: &Answer) -> bool {
    mac(secret, HUB, challenge, claim).verify_slice(answer).is_ok()
}

fn mac(secret: &str, label: &[u8], challenge: &Challenge, claim: &Claim) -> Hmac<Sha256> {
    Hmac::<Sha256>::new_from_slice(secret.as_bytes())
        .expect("HMAC takes a key of any length")
        .chain_update(label)
        .chain_update(challenge)
        .chain_update(&claim[..BODY])
}

fn randomise(nonce: &mut [u8]) -> io::Result<()> {
    getrandom::fill(nonce).map_err(|error| io::Error::other(error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_good_only_unchanged_and_for_its_own_challenge() {
        let asked = challenge().unwrap();
        let good = claim("secret", &asked, 3, 5).unwrap();
        let verified = check_claim("secret", &asked, &good).unwrap();
        assert_eq!((verified.rank, verified.size), (3, 5));

        assert!(check_claim("other", &asked, &good).is_none());
        assert!(check_claim("secret", &challenge().unwrap(), &good).is_none());
        for byte in 0..good.len() {
            let mut changed = good;
            changed[byte] ^= 1;
            assert!(check_claim("secret", &asked, &changed).is_none());
        }
    }

    #[test]
    fn an_answer_cannot_be_reflected_or_replayed() {
        let asked = challenge().unwrap();
        let [first, second] = [(); 2].map(|()| claim("secret", &asked, 3, 5).unwrap());
        let answer = check_claim("secret", &asked, &first).unwrap().answer;
        assert!(check_answer("secret", &asked, &first, &answer));
        assert!(!check_answer("secret", &asked, &second, &answer));
        assert!(!check_answer("secret", &asked, &first, first.last_chunk().unwrap()));
        assert!(!check_answer("secret", &asked, &first, &DENIED));
    }
}
