//! What the targets in `fuzz/` do with an input. Test builds have it too, so that it cannot rot.

use nix::sys::socket::{AddressFamily, MsgFlags, Shutdown, SockFlag, SockType};
use nix::sys::socket::{send, shutdown, socketpair};
use std::os::fd::AsRawFd;

use crate::pmi1::exchange::Exchange;
use crate::rendezvous::frame::Frame;
use crate::rendezvous::handshake;
use crate::{Host, Record};

/// Whatever is accepted is the one encoding of what it means.
pub fn record(input: &[u8]) {
    if let Ok(record) = Record::decode(input) {
        assert_eq!(record.encode().unwrap(), input);
        record.check_compatible(&record).unwrap();
        let mut other = record.clone();
        other.lanes.pop();
        assert_eq!(
            record.check_compatible(&other).is_ok(),
            other.check_compatible(&record).is_ok()
        );
    }
    if let Ok(host) = Host::from_bytes(input) {
        assert_eq!(host.to_bytes(), input);
    }
}

/// The input is the lines of a launcher to rank 0 of 2, which then hangs up.
pub fn pmi1(input: &[u8]) {
    // No fuzzer guesses long words, so the highest bytes stand for them.
    const WORDS: [&str; 8] = [
        "cmd=response_to_init rc=0\n",
        "cmd=maxes keylen_max=64 vallen_max=",
        "cmd=my_kvsname kvsname=",
        "cmd=put_result rc=0\n",
        "cmd=barrier_out\n",
        "cmd=get_result rc=0 value=",
        "cmd=finalize_ack\n",
        "00000000",
    ];
    let spell = |byte: &u8| match byte.checked_sub(0xf8) {
        Some(word) => WORDS[usize::from(word)].as_bytes().to_vec(),
        None => vec![*byte],
    };
    let text = Vec::from_iter(input.iter().flat_map(spell));
    // Packets keep the lines apart, as waiting for each request would.
    let (client, launcher) =
        socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::empty()).unwrap();
    for line in text.split_inclusive(|&byte| byte == b'\n').take(40) {
        let _ = send(launcher.as_raw_fd(), line, MsgFlags::MSG_DONTWAIT);
    }
    shutdown(launcher.as_raw_fd(), Shutdown::Write).unwrap();
    if let Ok(mut exchange) = Exchange::open(client, 0, 2) {
        if let Ok(parts) = exchange.allgather(0, 0, b"mine") {
            assert!(parts.len() == 2 && parts[0] == b"mine" && parts[1].len() < text.len());
        }
        let _ = exchange.finalize(nix::poll::PollTimeout::ZERO);
    }
}

/// The input is what comes from the other end: no proof passes, and frames read back the same.
pub fn rendezvous(mut input: &[u8]) {
    if let (Some(challenge), Some(claim), Some(answer)) =
        (input.first_chunk(), input.first_chunk(), input.last_chunk())
    {
        assert!(handshake::check_claim("secret", challenge, claim).is_none());
        assert!(!handshake::check_answer("secret", challenge, claim, answer));
    }
    while let Ok(frame) = Frame::read(&mut input) {
        assert_eq!(Frame::read(&frame.encode()[..]).unwrap(), frame);
    }
}

#[test]
fn the_targets_run() {
    record(&Host::current().to_bytes());
    pmi1(b"\xf8\xf999\n\xfak\n\xfb\xfc\xfd\xff\xff01000000ab\n\xfe");
    rendezvous(&Frame::Part(vec![7; 60]).encode());
}
