//! An engine that closes with something unsent goes on for as long as that advances, and no longer.

use crate::Side;
use crate::common::{FERRY, Launch, can_make_hosts, eventually, let_time_pass, pattern};
use ferry::{AtomicOp, Error, Message};
use std::time::Duration;

const WARNING: &str = "closes with unsent messages";
/// Together they are longer than the time for which closing waits without any advance.
const PAUSES: usize = 30;
const PAUSE: Duration = Duration::from_millis(100);

fn launch() -> Launch {
    Launch::new(1).on(&["self,sysv", "self,tcp"]).config("progress_thread=off")
}

/// The receiver's first message, which needs progress on both sides.
fn first_message(sender: &mut Side, receiver: &mut Side) -> Message {
    let mut found = None;
    eventually("the first message", || {
        sender.ctx.progress().unwrap();
        receiver.ctx.progress().unwrap();
        found = receiver.ctx.try_recv(0).unwrap();
        found.is_some()
    });
    found.unwrap()
}

#[test]
fn a_busy_peer_does_not_keep_an_engine_open_that_waits_for_a_silent_one() {
    let outputs = launch().run_bare(|set| {
        let [mut closing, silent, mut busy] = [(); 3].map(|()| Side::open(&set.config));
        let (word, to) = (
            closing.engine.expose(vec![0u64]).unwrap(),
            closing.engine.add_peer(silent.engine.address()).unwrap(),
        );
        busy.engine.add_peer(closing.engine.address()).unwrap();
        let remote = busy.engine.remote(word.key()).unwrap();
        drop(closing.ctx.message(to, 0).send_async(vec![0; 32 << 20]));
        let closed = std::thread::spawn(move || drop(closing));
        let mut add = || busy.ctx.fetch_atomic(&remote, 0, AtomicOp::Add, 1u64);
        assert_eq!(add().unwrap(), 0);
        eventually("the engine to close", || matches!(add(), Err(Error::PeerLost { .. })));
        closed.join().unwrap();
    });
    outputs.iter().for_each(|output| output.assert_says(WARNING));
}

#[test]
fn a_slow_receiver_gets_every_message_of_an_engine_that_closes() {
    let outputs = launch().config("progress_thread=off; send_window=512k").run_bare(|set| {
        let [mut closing, mut slow] = [(); 2].map(|()| Side::open(&set.config));
        let to = closing.engine.add_peer(slow.engine.address()).unwrap();
        let (a_pause, payload) = (64, |nth| pattern(nth, 8 << 10));
        let count = (PAUSES + 2) * a_pause;
        (0..count).for_each(|nth| drop(closing.ctx.message(to, 0).send_async(payload(nth))));
        assert!(first_message(&mut closing, &mut slow).payload() == payload(0));
        let closed = std::thread::spawn(move || drop(closing));
        for nth in 1..count {
            if nth % a_pause == 0 {
                let_time_pass(PAUSE);
            }
            assert!(slow.ctx.recv(0).unwrap().payload() == payload(nth));
        }
        closed.join().unwrap();
    });
    outputs.iter().for_each(|output| assert!(!output.text.contains(WARNING), "{output}"));
}

#[test]
fn a_slow_receiver_reads_the_whole_payload_that_an_engine_has_kept_as_it_closes() {
    let outputs = launch().run_bare(|set| {
        let [mut closing, mut slow] = [(); 2].map(|()| Side::open(&set.config));
        let to = closing.engine.add_peer(slow.engine.address()).unwrap();
        let (bytes, mut piece) = (pattern(1, PAUSES << 12), [0; 1 << 12]);
        drop(closing.ctx.message(to, 0).leave_payload().send_async(bytes.clone()));
        let message = first_message(&mut closing, &mut slow);
        let closed = std::thread::spawn(move || drop(closing));
        for (nth, expected) in bytes.chunks(piece.len()).enumerate() {
            let_time_pass(PAUSE);
            slow.ctx.get(message.left_payload().unwrap(), nth << 12, &mut piece).unwrap();
            assert!(piece == expected);
        }
        drop(message);
        eventually("the engine to close", || {
            _ = slow.ctx.progress();
            closed.is_finished()
        });
    });
    outputs.iter().for_each(|output| assert!(!output.text.contains(WARNING), "{output}"));
}

/// At this rate one frame takes longer than closing waits without any advance.
#[test]
fn a_slow_link_carries_all_that_an_engine_has_queued_as_it_closes() {
    if !can_make_hosts() {
        return;
    }
    let script = "ip link set lo up mtu 1500 &&
        tc qdisc add dev lo root tbf rate 2mbit burst 16k latency 100ms && exec \"$@\"";
    let launcher = ["unshare", "-rn", "sh", "-c", script, "sh", FERRY, "run"];
    let outputs = launch().on(&["self,tcp"]).launcher(&launcher).run_bare(|set| {
        let [mut closing, mut receiver] = [(); 2].map(|()| Side::open(&set.config));
        let to = closing.engine.add_peer(receiver.engine.address()).unwrap();
        for payload in [vec![], pattern(1, 1 << 20)] {
            drop(closing.ctx.message(to, 0).send_async(payload));
        }
        first_message(&mut closing, &mut receiver);
        let closed = std::thread::spawn(move || drop(closing));
        assert!(receiver.ctx.recv(0).unwrap().payload() == pattern(1, 1 << 20));
        closed.join().unwrap();
    });
    outputs.iter().for_each(|output| assert!(!output.text.contains(WARNING), "{output}"));
}

#[test]
fn a_private_context_that_outlives_its_engine_says_what_it_drops() {
    let outputs = launch().run_bare(|set| {
        let [Side { mut ctx, engine, .. }, silent] = [(); 2].map(|()| Side::open(&set.config));
        let to = engine.add_peer(silent.engine.address()).unwrap();
        drop(ctx.message(to, 0).send_async([1]));
        drop(engine);
    });
    outputs.iter().for_each(|output| output.assert_says(&format!("context 0 {WARNING}")));
}
