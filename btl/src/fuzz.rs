//! What the targets in `fuzz/` do with an input. Test builds have it too, so that it cannot rot.

use crate::base::SERVICE;
use crate::base::bytes::Span;
use crate::context::Core;
use crate::endpoint::Arrivals;
use crate::lane::Receiver;
use crate::lane::socket::Reader;
use crate::lane::socket::handshake::{Handshake, Pair, Step};
use crate::wire::{Request, verb};
use crate::{Answer, Config, Engine, EngineOptions, OwnedEngine, Port, Region};
use std::sync::LazyLock;

/// Whatever is accepted prints as text that reads back the same.
pub fn config(input: &[u8]) {
    // No fuzzer guesses long words, so bytes that UTF-8 never has stand for them.
    static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let settings = Config::default().settings().into_iter();
        settings.flat_map(|it| [format!("{}=", it.key), it.default]).collect()
    });
    let (mut text, mut bytes) = (Vec::new(), input.iter());
    while let Some(&byte) = bytes.next() {
        match (byte >= 0xf8).then(|| bytes.next()).flatten() {
            Some(&word) => text.extend(WORDS[usize::from(word) % WORDS.len()].bytes()),
            None => text.push(byte),
        }
    }
    let text = String::from_utf8_lossy(&text);
    let _ = crate::config::parse_size(&text);
    if let Ok(config) = Config::parse(&text) {
        assert_eq!(Config::parse(&config.to_string()), Ok(config), "from {text:?}");
    }
}

const MARGIN: usize = 4096;
const EXPOSED: usize = 8192;

/// The input is frames, each after a byte with its length.
pub fn wire(input: &[u8]) {
    with_context(input, |core, rest| {
        let Some((&len, after)) = rest.split_first() else { return false };
        let frame;
        (frame, *rest) = after.split_at(after.len().min(len.into()));
        Arrivals(&mut core.endpoints.table, &mut core.endpoints.io.res).handle_frame(frame);
        true
    });
}

/// The input is what each read of a socket gets, after a byte with its length. The highest lengths
/// stand for thousands of zeros, so that short inputs make long frames.
pub fn stream(input: &[u8]) {
    let (mut reader, mut spare, mut unread) = (Reader::default(), Vec::new(), Vec::new());
    with_context(input, |core, rest| {
        let read = |ranges: [Span; 2]| {
            if let Some((&len, after)) = rest.split_first().filter(|_| unread.is_empty()) {
                let bytes;
                (bytes, *rest) =
                    after.split_at(if len < 248 { after.len().min(len.into()) } else { 0 });
                unread = [bytes, &vec![0; 1000 * usize::from(len.saturating_sub(247))]].concat();
            }
            let fill = |range: Span| {
                let len = range.len.min(unread.len());
                // SAFETY: the reader lends writable ranges.
                unsafe { range.ptr.cast_mut().copy_from(unread.as_ptr(), len) };
                unread.drain(..len).len()
            };
            Ok(ranges.map(fill).iter().sum())
        };
        let mut arrivals = Arrivals(&mut core.endpoints.table, &mut core.endpoints.io.res);
        reader.poll(&mut spare, &mut arrivals, &mut Vec::new(), read).is_ok()
    });
}

/// The input is what either end of a handshake gets, in pieces. It may follow a true greeting, as
/// in a replay. Without the secret it must convince neither.
pub fn handshake(input: &[u8]) {
    let Some((&choice, rest)) = input.split_first() else { return };
    let (dialer, greeting) = Handshake::dial(Pair::default(), [1; 32], [2; 16]);
    let mut end = if choice % 3 == 0 { dialer } else { Handshake::listen(0, [1; 32], [3; 16]) };
    let bytes = [if choice % 3 == 1 { &greeting[..] } else { &[] }, rest].concat();
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        let piece;
        (piece, rest) =
            rest.split_at(rest.len().min(end.missing()).min(1 + usize::from(choice / 3)));
        match end.handle_bytes(piece) {
            Step::Continue(answer) => assert!(answer.is_empty() || choice % 3 == 1),
            Step::Refuse(_) => return,
            step => panic!("a stranger has come to {step:?}"),
        }
    }
}

/// Calls `deliver` with the input until that says no, for a context that is connected to itself and
/// awaits three replies. That may change nothing outside a region and the room for the replies.
fn with_context(input: &[u8], mut deliver: impl FnMut(&mut Core, &mut &[u8]) -> bool) {
    thread_local!(static ENGINE: (Region, Region, OwnedEngine) = open());
    let Some((&choice, mut rest)) = input.split_first() else { return };
    ENGINE.with(|(_, arena, engine)| {
        let id = if choice % 2 == 0 { 0 } else { SERVICE };
        let core = &mut engine.open_context(&crate::context::ContextInfo::new(id).into()).unwrap();
        let to_itself = core.endpoints.to(Port { rank: 0, context: id }).unwrap();
        for len in [8, 40, 6000] {
            let room = Answer::Into(arena.as_ptr().wrapping_add(MARGIN + EXPOSED - len));
            let request = Request { verb: verb::GET, reply_len: len as u32, ..Request::default() };
            let (endpoint, io) = core.endpoints.get(to_itself);
            // SAFETY: there is no body, and the arena outlives the context.
            unsafe { endpoint.requests.append(&mut endpoint.link, io, request, room, None) };
        }
        while deliver(core, &mut rest) {
            core.drive();
            while let Some(message) = core.res().inbox.pop() {
                assert!(message.header().len() <= crate::MAX_HEADER);
            }
        }
        let mut margin = [0; MARGIN];
        for start in [0, MARGIN + EXPOSED] {
            arena.read(start, &mut margin).unwrap();
            assert!(margin == [0xa5; MARGIN], "a frame wrote outside its region");
        }
    });
}

/// The region in the middle of an arena, the arena, and their engine.
fn open() -> (Region, Region, OwnedEngine) {
    let open = || {
        let config = Config::parse("transports=self; progress_thread=off").unwrap();
        Engine::open(EngineOptions::new(config)).unwrap()
    };
    // Of another engine, so that no frame can name it.
    let arena = open().expose(vec![0xa5u8; 2 * MARGIN + EXPOSED]).unwrap();
    let engine = open();
    // SAFETY: the arena outlives the region, and is reached only by copies.
    let region = unsafe { engine.register(arena.as_ptr().add(MARGIN), EXPOSED) }.unwrap();
    (region, arena, engine)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn refused_messages_may_claim_more_than_can_be_counted() {
        use crate::wire::{Kind, Word};
        use zerocopy::IntoBytes;
        // Put already, so it says, and at an address that does not exist.
        let message = [Kind::First as u64 | Word::stamp(64, 0), 3 << 62, 0, 1 | 4, 0, 0, 0, 0, 0];
        let frame = [&[Kind::Batch as u64][..], &message, &message].concat();
        super::wire(&[&[0, 152], frame.as_bytes()].concat());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn the_targets_run(input in vec(prop_oneof![4 => Just(0), 1 => any::<u8>()], 0..400)) {
            super::config(&input);
            super::wire(&input);
            super::stream(&input);
            super::handshake(&input);
        }
    }
}
