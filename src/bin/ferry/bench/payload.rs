//! The data that is moved: a pattern for each thread, whose first bytes count the steps.
//!
//! Touching a GPU's memory takes longer than most steps. So it is stamped once a round, with the
//! last step, and checked only at the end.

use crate::Result;

const STAMP: usize = size_of::<u64>();

pub fn zeroed(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| format!("there is no memory for {len} bytes"))?;
    bytes.resize(len, 0);
    Ok(bytes)
}

/// No byte of it is zero.
pub fn pattern(thread: usize, len: usize) -> Result<Vec<u8>> {
    let mut bytes = zeroed(len)?;
    for (place, byte) in bytes.iter_mut().enumerate() {
        let mixed =
            (place as u64 + 1 + ((thread as u64) << 40)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        *byte = (mixed >> 56) as u8 | 1;
    }
    Ok(bytes)
}

#[inline]
pub fn stamp(bytes: &mut [u8], step: u64) {
    match bytes.first_chunk_mut() {
        Some(word) => *word = step.to_le_bytes(),
        None => bytes.copy_from_slice(&step.to_le_bytes()[..bytes.len()]),
    }
}

#[inline]
pub fn has_stamp(bytes: &[u8], step: u64) -> bool {
    match bytes.first_chunk() {
        Some(word) => *word == step.to_le_bytes(),
        None => *bytes == step.to_le_bytes()[..bytes.len()],
    }
}

/// Whether `bytes` is `pattern` with the stamp of `step`.
pub fn is_stamped(bytes: &[u8], pattern: &[u8], step: u64) -> bool {
    bytes.len() == pattern.len()
        && has_stamp(bytes, step)
        && bytes.get(STAMP..) == pattern.get(STAMP..)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_wrong_byte_or_step_is_noticed() {
        for len in [1, 7, 8, 9, 100] {
            let right = pattern(3, len).unwrap();
            let mut sent = right.clone();
            stamp(&mut sent, 77);
            assert!(is_stamped(&sent, &right, 77));
            assert!(!is_stamped(&sent, &right, 76) && !is_stamped(&sent[..len - 1], &right, 77));
            for place in 0..len {
                let mut damaged = sent.clone();
                damaged[place] ^= 4;
                assert!(!is_stamped(&damaged, &right, 77), "byte {place} of {len}");
            }
        }
    }
}
