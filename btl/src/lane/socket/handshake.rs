//! How the two ends of a new connection prove that they know the listener's secret. No I/O here.
//!
//! ```text
//! dialer:   greeting  = MAGIC nonce from:End to:End HMAC("greeting", all that)
//! listener: challenge = nonce HMAC("challenge", greeting nonce), or zeros
//! dialer:   proof     = HMAC("proof", greeting challenge)
//! listener: verdict   = ACCEPTED or CROSSED
//! ```
//!
//! The nonces keep a recording from passing, and the labels keep a message from being reflected.
//! The greeting's own HMAC lets the listener tell strangers from peers by their first bytes.

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(crate) type Secret = [u8; 32];
pub(crate) type Nonce = [u8; 16];

/// The last byte is the version of the handshake and of the framing.
const MAGIC: &[u8; 8] = b"ferry-s\x01";
const HMAC: usize = 32;
const NONCE: usize = size_of::<Nonce>();
const GREETING: usize = MAGIC.len() + NONCE + 2 * size_of::<End>() + HMAC;
const CHALLENGE: usize = NONCE + HMAC;
/// The longest message.
pub(crate) const LONGEST: usize = GREETING;

pub(crate) const ACCEPTED: u8 = 1;
/// The listener's context has a stream to the dialer's already, or is about to.
pub(crate) const CROSSED: u8 = 2;

/// One end of a stream.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    FromBytes,
    IntoBytes,
    Immutable,
)]
#[repr(C)]
pub(crate) struct End {
    pub(crate) engine: u64,
    pub(crate) context: u32,
    pub(crate) lane: u32,
}

/// Names a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Pair {
    pub(crate) local: End,
    pub(crate) remote: End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Awaits {
    Greeting,
    Challenge,
    Proof,
    /// The dialer may not give up now, since the listener may be using the stream already.
    Verdict,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Send these bytes, if any, and go on.
    Continue(Vec<u8>),
    /// The other end does not know the secret. Send these bytes, if any, and close.
    Refuse(Vec<u8>),
    /// The listener has the proof, and now sends its verdict.
    Proved,
    Accepted,
    Crossed,
}

pub(crate) struct Handshake {
    /// A listener knows only its own engine until the greeting has come.
    pub(crate) pair: Pair,
    pub(crate) awaits: Awaits,
    secret: Secret,
    nonce: Nonce,
    /// The greeting and the challenge, as far as they are known.
    transcript: Vec<u8>,
    /// The start of the message that it awaits.
    received: Vec<u8>,
}

fn hmac(key: &Secret, parts: &[&[u8]]) -> Hmac<Sha256> {
    let start = Hmac::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().fold(start, Mac::chain_update)
}

impl Handshake {
    fn new(pair: Pair, awaits: Awaits, secret: Secret, nonce: Nonce) -> Self {
        Self { pair, awaits, secret, nonce, transcript: Vec::new(), received: Vec::new() }
    }

    /// Returns the greeting too.
    pub(crate) fn dial(pair: Pair, secret: Secret, nonce: Nonce) -> (Self, Vec<u8>) {
        let mut dialer = Self::new(pair, Awaits::Challenge, secret, nonce);
        let body = [MAGIC, &nonce[..], pair.local.as_bytes(), pair.remote.as_bytes()].concat();
        let greeting = dialer.sign(b"greeting", &body);
        (dialer, greeting)
    }

    pub(crate) fn listen(engine: u64, secret: Secret, nonce: Nonce) -> Self {
        let pair = Pair { local: End { engine, ..End::default() }, remote: End::default() };
        Self::new(pair, Awaits::Greeting, secret, nonce)
    }

    /// The bytes that the next message still lacks. What follows those may be frames.
    pub(crate) fn missing(&self) -> usize {
        let len = match self.awaits {
            Awaits::Greeting => GREETING,
            Awaits::Challenge => CHALLENGE,
            Awaits::Proof => HMAC,
            Awaits::Verdict => 1,
        };
        len - self.received.len()
    }

    /// The greeting is known.
    pub(crate) fn dialers_nonce(&self) -> Nonce {
        std::array::from_fn(|at| self.transcript[MAGIC.len() + at])
    }

    /// Takes no more than is [missing](Self::missing).
    pub(crate) fn handle_bytes(&mut self, bytes: &[u8]) -> Step {
        self.received.extend(bytes);
        let is_foreign =
            self.awaits == Awaits::Greeting && self.received.iter().zip(MAGIC).any(|(a, b)| a != b);
        if is_foreign {
            return Step::Refuse(Vec::new());
        } else if self.missing() > 0 {
            return Step::Continue(Vec::new());
        }
        let message = std::mem::take(&mut self.received);
        let awaited = self.awaits;
        match awaited {
            Awaits::Greeting => self.handle_greeting(&message),
            Awaits::Challenge if self.verify(b"challenge", &message) => {
                self.awaits = Awaits::Verdict;
                Step::Continue(self.sign(b"proof", &[]))
            }
            Awaits::Proof if self.verify(b"proof", &message) => Step::Proved,
            Awaits::Verdict if message == [ACCEPTED] => Step::Accepted,
            Awaits::Verdict if message == [CROSSED] => Step::Crossed,
            _ => Step::Refuse(Vec::new()),
        }
    }

    fn handle_greeting(&mut self, greeting: &[u8]) -> Step {
        match <[End; 2]>::read_from_prefix(&greeting[MAGIC.len() + NONCE..]) {
            Ok(([remote, local], _))
                if self.verify(b"greeting", greeting) && local.engine == self.pair.local.engine =>
            {
                (self.pair, self.awaits) = (Pair { local, remote }, Awaits::Proof);
                Step::Continue(self.sign(b"challenge", &{ self.nonce }))
            }
            _ => Step::Refuse(vec![0; CHALLENGE]),
        }
    }

    /// Returns the message, which becomes a part of the transcript.
    fn sign(&mut self, label: &[u8], body: &[u8]) -> Vec<u8> {
        let tag = hmac(&self.secret, &[label, &self.transcript, body]).finalize().into_bytes();
        let message = [body, &tag].concat();
        self.transcript.extend(&message);
        message
    }

    fn verify(&mut self, label: &[u8], message: &[u8]) -> bool {
        let (body, tag) = message.split_at(message.len() - HMAC);
        let is_right =
            hmac(&self.secret, &[label, &self.transcript, body]).verify_slice(tag).is_ok();
        self.transcript.extend(if is_right { message } else { &[] });
        is_right
    }

    /// For what this end sends, and for what it receives, once the handshake has passed.
    pub(crate) fn masks(&self) -> [Mask; 2] {
        let labels: [&[u8]; 2] = match self.awaits {
            Awaits::Verdict => [b"dialer", b"listener"],
            _ => [b"listener", b"dialer"],
        };
        let key = |label| hmac(&self.secret, &[label, &self.transcript]).finalize().into_bytes();
        labels.map(|label| Mask { key: key(label).into(), blocks: 0 })
    }
}

/// Hides the frames that carry addresses, and with them secrets, from whoever records a stream. It
/// is HMAC in counter mode, with a key for each direction of each stream.
#[derive(Clone, Default)]
pub(crate) struct Mask {
    key: Secret,
    blocks: u64,
}

impl Mask {
    pub(crate) fn apply(&mut self, bytes: &mut [u8]) {
        for block in bytes.chunks_mut(HMAC) {
            let pad = hmac(&self.key, &[&self.blocks.to_le_bytes()]).finalize().into_bytes();
            block.iter_mut().zip(pad).for_each(|(byte, pad)| *byte ^= pad);
            self.blocks += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const SECRET: Secret = [7; 32];
    const PAIR: Pair = Pair {
        local: End { engine: 1, context: 2, lane: 3 },
        remote: End { engine: 4, context: 5, lane: 6 },
    };

    /// Gives an end one message, a byte at a time, until it has more to say than to go on.
    fn feed(end: &mut Handshake, message: &[u8]) -> Step {
        let mut steps = message.chunks(1).map(|byte| end.handle_bytes(byte));
        steps.find(|step| *step != Step::Continue(Vec::new())).unwrap()
    }

    /// Runs a handshake through `wire`. Returns the dialer and its messages if the listener is convinced.
    fn run(
        listener: &mut Handshake,
        secret: Secret,
        mut wire: impl FnMut(usize, &mut Vec<u8>),
    ) -> Option<(Handshake, [Vec<u8>; 2])> {
        let (mut dialer, mut greeting) = Handshake::dial(PAIR, secret, [1; 16]);
        wire(0, &mut greeting);
        let Step::Continue(mut challenge) = feed(listener, &greeting) else { return None };
        wire(1, &mut challenge);
        let Step::Continue(mut proof) = feed(&mut dialer, &challenge) else { return None };
        wire(2, &mut proof);
        (feed(listener, &proof) == Step::Proved).then_some((dialer, [greeting, proof]))
    }

    #[test]
    fn both_ends_learn_the_pair_and_agree_on_the_masks() {
        let mut listener = Handshake::listen(4, SECRET, [2; 16]);
        let (mut dialer, _) = run(&mut listener, SECRET, |_, _| ()).unwrap();
        assert_eq!(listener.pair, Pair { local: PAIR.remote, remote: PAIR.local });
        assert_eq!(dialer.handle_bytes(&[ACCEPTED]), Step::Accepted);
        let ([mut out, mut back], [_, mut into]) = (dialer.masks(), listener.masks());
        let mut texts = [[0; 70]; 3];
        out.apply(&mut texts[0]);
        out.apply(&mut texts[1]);
        back.apply(&mut texts[2]);
        assert!(texts[0] != texts[1] && texts[0] != texts[2] && texts[0] != [0; 70]);
        texts[..2].iter_mut().for_each(|text| into.apply(text));
        assert_eq!(texts[..2], [[0; 70]; 2]);
    }

    #[test]
    fn another_secret_or_engine_is_refused_and_the_dialer_sees_that() {
        for (engine, secret) in [(4, [8; 32]), (5, SECRET)] {
            let (mut dialer, greeting) = Handshake::dial(PAIR, secret, [1; 16]);
            let step = feed(&mut Handshake::listen(engine, SECRET, [2; 16]), &greeting);
            let Step::Refuse(answer) = step else { panic!("{step:?}") };
            assert_eq!(feed(&mut dialer, &answer), Step::Refuse(Vec::new()));
        }
    }

    #[test]
    fn a_recording_does_not_pass_again() {
        let mut first = Handshake::listen(4, SECRET, [2; 16]);
        let (_, [greeting, proof]) = run(&mut first, SECRET, |_, _| ()).unwrap();
        let mut second = Handshake::listen(4, SECRET, [3; 16]);
        let Step::Continue(challenge) = feed(&mut second, &greeting) else { panic!() };
        assert_eq!(second.dialers_nonce(), [1; 16]);
        assert_eq!(feed(&mut second, &proof), Step::Refuse(Vec::new()));
        // Nor does a recorded challenge convince a dialer with another nonce.
        let mut dialer = Handshake::dial(PAIR, SECRET, [9; 16]).0;
        assert_eq!(feed(&mut dialer, &challenge), Step::Refuse(Vec::new()));
    }

    proptest! {
        #![proptest_config(crate::proto::seeded())]

        #[test]
        fn any_changed_bit_ends_it(message in 0..3usize, bit in 0..8 * LONGEST) {
            let spoil = |nth, bytes: &mut Vec<u8>| {
                let at = bit / 8 % bytes.len();
                bytes[at] ^= u8::from(nth == message) << (bit % 8);
            };
            prop_assert!(run(&mut Handshake::listen(4, SECRET, [2; 16]), SECRET, spoil).is_none());
        }
    }
}
