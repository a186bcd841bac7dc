//! An engine that closes with something unsent goes on for as long as that advances, and no longer.

use crate::Side;
use crate::common::{FERRY, Launch, Set, can_make_hosts, eventually, let_time_pass, pattern};
use ferry::{Answer, AtomicOp, Call, Error, Message, Outcome, Posted, Question, Service};
use std::sync::{Arc, mpsc};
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

/// The receiver reads by requests, by the kernel or by its NIC, as its lanes allow.
fn read_slowly_while_closing<T: AsRef<[u8]> + Send + 'static>(payload: fn(&[u8]) -> T) {
    let launch = Launch::new(1).config("progress_thread=off; cma_threshold=1; rdma_threshold=1");
    let outputs = launch.run_bare(|set| {
        let [mut closing, mut slow] = [(); 2].map(|()| Side::open(&set.config));
        let to = closing.engine.add_peer(slow.engine.address()).unwrap();
        let (bytes, mut piece) = (pattern(1, PAUSES << 12), [0; 1 << 12]);
        drop(closing.ctx.message(to, 0).leave_payload().send_async(payload(&bytes)));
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

#[test]
fn a_slow_receiver_reads_the_whole_payload_that_an_engine_has_kept_as_it_closes() {
    read_slowly_while_closing(<[u8]>::to_vec);
}

#[test]
fn a_slow_receiver_reads_a_mappable_payload_too() {
    struct Mappable(ferry::MappableMemory);
    impl AsRef<[u8]> for Mappable {
        fn as_ref(&self) -> &[u8] {
            // SAFETY: nobody writes to it.
            unsafe { std::slice::from_raw_parts(self.0.as_ptr(), self.0.len()) }
        }
    }
    read_slowly_while_closing(|bytes| {
        let memory = ferry::MappableMemory::new(bytes.len(), 8).unwrap();
        // SAFETY: it is new, and as long.
        unsafe { memory.as_ptr().copy_from(bytes.as_ptr(), bytes.len()) };
        Mappable(memory)
    });
}

/// At this rate one long frame takes longer than closing waits without any advance.
fn on_a_slow_link(body: impl Fn(&Set)) {
    if !can_make_hosts() {
        return;
    }
    let script = "ip link set lo up mtu 1500 &&
        tc qdisc add dev lo root tbf rate 2mbit burst 16k latency 100ms && exec \"$@\"";
    let launcher = ["unshare", "-rn", "sh", "-c", script, "sh", FERRY, "run"];
    let outputs = launch().on(&["self,tcp"]).launcher(&launcher).run_bare(body);
    outputs.iter().for_each(|output| assert!(!output.text.contains(WARNING), "{output}"));
}

#[test]
fn a_slow_link_carries_all_that_an_engine_has_queued_as_it_closes() {
    on_a_slow_link(|set| {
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
}

#[test]
fn a_slow_link_carries_what_a_private_context_has_sent_before_its_engine_closes() {
    on_a_slow_link(|set| {
        let [mut closing, mut receiver] = [(); 2].map(|()| Side::open(&set.config));
        let to = closing.engine.add_peer(receiver.engine.address()).unwrap();
        drop(closing.ctx.message(to, 0).send_async([]));
        first_message(&mut closing, &mut receiver);
        let (Side { mut ctx, engine, .. }, payload) = (closing, |nth| pattern(nth, 1000));
        let is_taken = |&nth: &usize| ctx.post(to, 0, &[], &payload(nth)).unwrap() == Posted::Done;
        let count = (0..40).take_while(is_taken).count();
        assert_eq!(count, 40);
        let closed = std::thread::spawn(move || drop(engine));
        (0..count).for_each(|nth| assert!(receiver.ctx.recv(0).unwrap().payload() == payload(nth)));
        closed.join().unwrap();
    });
}

#[test]
fn private_contexts_that_outlive_their_engine_send_what_they_have_queued() {
    let outputs = Launch::new(1).config("progress_thread=off; send_window=512k").run_bare(|set| {
        let [Side { ctx, engine, .. }, mut receiver] = [(); 2].map(|()| Side::open(&set.config));
        let to = engine.add_peer(receiver.engine.address()).unwrap();
        let (mut contexts, payload) = ([ctx, engine.context().unwrap()], |nth| pattern(nth, 8000));
        for (ctx, tag) in contexts.iter_mut().zip(0..) {
            (0..100).for_each(|nth| drop(ctx.message(to, tag).send_async(payload(nth))));
        }
        drop(engine);
        let closed = std::thread::spawn(move || {
            let [dropped, mut progressed] = contexts;
            drop(dropped);
            eventually("the engine to close", || {
                matches!(progressed.progress(), Err(Error::Closed))
            });
        });
        for (tag, nth) in (0..2).flat_map(|tag| (0..100).map(move |nth| (tag, nth))) {
            assert!(receiver.ctx.recv(tag).unwrap().payload() == payload(nth));
        }
        eventually("the departure", || {
            _ = receiver.ctx.progress();
            receiver.departures.try_recv().inspect(|&it| assert_eq!(it, (1, true))).is_ok()
        });
        closed.join().unwrap();
    });
    outputs.iter().for_each(|output| assert!(!output.text.contains(WARNING), "{output}"));
}

#[test]
fn a_wait_for_a_silent_peer_ends_when_another_thread_closes_the_engine() {
    let outputs = launch().run_bare(|set| {
        let [Side { mut ctx, engine, .. }, silent] = [(); 2].map(|()| Side::open(&set.config));
        let sent =
            ctx.message(engine.add_peer(silent.engine.address()).unwrap(), 0).send_async([1]);
        let waiter = std::thread::spawn(move || sent.wait(&mut ctx));
        drop(engine);
        assert!(matches!(waiter.join().unwrap(), Err(Error::Closed)));
    });
    outputs.iter().for_each(|output| output.assert_says(WARNING));
}

#[test]
fn a_private_context_warns_of_what_it_queues_while_its_engine_closes() {
    let outputs = Launch::new(1).on(&["self,tcp"]).run_bare(|set| {
        let [Side { mut ctx, engine, .. }, receiver] = [(); 2].map(|()| Side::open(&set.config));
        let (to, mut keeper) =
            (engine.add_peer(receiver.engine.address()).unwrap(), engine.context().unwrap());
        drop(keeper.message(to, 0).send_async([1]));
        drop(engine);
        drop(ctx.message(to, 0).send_async([2]));
        drop(keeper);
    });
    outputs.iter().for_each(|output| output.assert_says("free it before its engine closes"));
}

#[test]
fn a_thread_that_serves_meanwhile_does_not_cost_an_engine_its_goodbye() {
    struct Slow(mpsc::Sender<()>);
    impl Service for Slow {
        fn serve(&self, _: &mut Call<'_>) -> Outcome {
            self.0.send(()).unwrap();
            let_time_pass(Duration::from_millis(30));
            Outcome::Done
        }
    }
    launch().on(&["self,tcp"]).run_bare(|set| {
        let [Side { mut ctx, engine, .. }, mut stays] = [(); 2].map(|()| Side::open(&set.config));
        let (region, (serves, is_serving)) = (engine.allocate(8).unwrap(), mpsc::channel());
        region.set_service(Arc::new(Slow(serves)));
        let server = std::thread::spawn(move || while ctx.progress().is_ok() {});
        stays.engine.add_peer(engine.address()).unwrap();
        let remote = stays.engine.remote(region.key()).unwrap();
        // SAFETY: it has no body and no answer.
        unsafe { stays.ctx.start_call(&remote, Question::new(0, 0), |_| (), Answer::None, None) }
            .unwrap();
        stays.ctx.send_queued();
        is_serving.recv().unwrap();
        drop(engine);
        server.join().unwrap();
        eventually("the goodbye", || {
            _ = stays.ctx.progress();
            stays.engine.left_in_order(1).unwrap()
        });
    });
}

#[test]
fn a_private_context_that_has_sent_everything_does_not_keep_its_engine_open() {
    Launch::new(1).run_bare(|set| {
        let [mut closing, mut receiver] = [(); 2].map(|()| Side::open(&set.config));
        let to = closing.engine.add_peer(receiver.engine.address()).unwrap();
        drop(closing.ctx.message(to, 0).send_async([]));
        first_message(&mut closing, &mut receiver);
        let Side { mut ctx, engine, .. } = closing;
        ctx.send(to, 0, &[], &[7; 20_000]).unwrap();
        let handle = ferry::Engine::clone(&engine);
        let closed = std::thread::spawn(move || drop(engine));
        assert_eq!(receiver.ctx.recv(0).unwrap().payload(), [7; 20_000]);
        closed.join().unwrap();
        assert!(matches!(handle.context(), Err(Error::Closed)));
    });
}

#[test]
fn shared_contexts_send_what_they_have_queued_even_if_a_private_one_never_does() {
    Launch::new(1).config("progress_thread=off").run_bare(|set| {
        let [Side { mut ctx, engine, .. }, mut receiver] =
            [(); 2].map(|()| Side::open(&set.config));
        let to = engine.add_peer(receiver.engine.address()).unwrap();
        drop(ctx.message(to, 1).send_async([1]));
        engine.with_bound(|bound| drop(bound.message(to, 0).send_async([2]))).unwrap();
        let closed = std::thread::spawn(move || drop(engine));
        assert_eq!(receiver.ctx.recv(0).unwrap().payload(), [2]);
        closed.join().unwrap();
        let closed = std::thread::spawn(move || drop(ctx));
        assert_eq!(receiver.ctx.recv(1).unwrap().payload(), [1]);
        closed.join().unwrap();
    });
}

#[test]
fn a_closing_engine_gets_its_sockets_read_by_a_context_that_nobody_holds() {
    let outputs = Launch::new(1).on(&["self,tcp"]).run_bare(|set| {
        let [mut closing, receiver] = [(); 2].map(|()| Side::open(&set.config));
        let to = ferry::Port::new(closing.engine.add_peer(receiver.engine.address()).unwrap(), 1);
        let payload = |nth| pattern(nth, 200_000);
        (0..4).for_each(|nth| closing.ctx.send(to, 0, &[], &payload(nth)).unwrap());
        drop(closing);
        let (mut late, mut nth) = (receiver.engine.context_at(1).unwrap(), 0);
        eventually("every message", || {
            _ = late.progress();
            nth += late
                .try_recv(0)
                .unwrap()
                .inspect(|it| assert!(it.payload() == payload(nth)))
                .iter()
                .count();
            nth == 4
        });
    });
    outputs.iter().for_each(|output| assert!(!output.text.contains(WARNING), "{output}"));
}
