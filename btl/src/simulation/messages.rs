//! Messages and frames: order, exactly one completion, and bounded memory.

use super::{Cluster, Step, pattern, steps};
use crate::base::PRIORITIES;
use crate::{Completion, Counter, Error, Posted, Priority, Rank, Region, Stage};
use parking_lot::Mutex;
use proptest::collection::vec;
use proptest::prelude::*;
use std::sync::Arc;
use zerocopy::{FromBytes, IntoBytes};

/// Payloads are copied, batched, cut into fragments, and from 9000 bytes on read by the receiver.
const CONFIG: &str = "rendezvous_threshold=9000; stripe_threshold=12000";
const LONGEST: usize = 20_000;

#[derive(Clone, Copy, Debug)]
struct Send {
    from: Rank,
    to: Rank,
    priority: Priority,
    len: usize,
    more: bool,
    has_address: bool,
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Send(Send),
    Step(Step),
}

fn actions(ranks: usize) -> impl Strategy<Value = Action> {
    let lens = prop_oneof![0..100usize, 900..2200usize, 0..LONGEST];
    let send = (0..ranks, 1..ranks, 0..3usize, lens, any::<bool>(), 0..4).prop_map(
        move |(from, distance, priority, len, more, address)| Send {
            from,
            to: (from + distance) % ranks,
            priority: PRIORITIES[priority],
            len,
            more,
            has_address: address == 0,
        },
    );
    prop_oneof![1 => send.prop_map(Action::Send), 3 => steps(ranks).prop_map(Action::Step)]
}

/// What became of each message, which its header numbers.
#[derive(Default)]
struct Log {
    sent: Vec<Send>,
    handled: Vec<usize>,
    /// With the stage, and whether it has succeeded.
    ended: Vec<(usize, Stage, bool)>,
}

struct Run {
    regions: Vec<Arc<Region>>,
    cluster: Cluster,
    log: Arc<Mutex<Log>>,
}

impl Run {
    fn new(ranks: usize, capacity: usize, config: &str, messages: usize) -> Self {
        let (cluster, log) = (Cluster::new(ranks, capacity, config), Arc::<Mutex<Log>>::default());
        let regions = Vec::from_iter(
            cluster.engines.iter().map(|it| Arc::new(it.allocate(messages * LONGEST).unwrap())),
        );
        for (engine, region) in cluster.engines.iter().zip(&regions) {
            let (log, region) = (log.clone(), region.clone());
            let handler = engine.on(1, move |context, message| {
                let (number, mut log) =
                    (usize::read_from_bytes(message.header()).unwrap(), log.lock());
                let (send, mut payload) = (log.sent[number], message.payload().to_vec());
                if let Some((address, len)) = message.address() {
                    payload.resize(len, 0);
                    region.read(address.offset(), &mut payload).unwrap();
                }
                assert_eq!(
                    (message.source().rank(), context.port().rank(), message.priority()),
                    (send.from, send.to, send.priority)
                );
                assert!(payload == pattern(number, send.len));
                log.handled.push(number);
            });
            handler.unwrap();
        }
        Self { regions, cluster, log }
    }

    fn act(&mut self, action: Action) {
        let send = match action {
            Action::Step(step) => {
                self.cluster.step(step);
                return;
            }
            Action::Send(send) => send,
        };
        let number = self.log.lock().sent.len();
        self.log.lock().sent.push(send);
        let mut message = self.cluster.contexts[send.from]
            .message(send.to, 1)
            .header(number.as_bytes())
            .priority(send.priority);
        for stage in [Stage::Local, Stage::Remote] {
            let log = self.log.clone();
            message = message.then(stage, move |_, outcome| {
                let mut log = log.lock();
                assert!(
                    matches!(
                        outcome,
                        Ok(()) | Err(Error::PeerLost { .. }) | Err(Error::System { .. })
                    ),
                    "{outcome:?}"
                );
                assert!(stage == Stage::Local || outcome.is_err() || log.handled.contains(&number));
                log.ended.push((number, stage, outcome.is_ok()));
            });
        }
        message = if send.more { message.more() } else { message };
        message = if send.has_address {
            message.to_address(self.regions[send.to].address(number * LONGEST))
        } else {
            message
        };
        drop(message.send_async(Scrubbed(pattern(number, send.len))));
    }

    fn finish(mut self, lost: Option<Rank>) {
        self.cluster.settle();
        let log = self.log.lock();
        for (number, send) in log.sent.iter().enumerate().filter(|it| Some(it.1.from) != lost) {
            let ended =
                Vec::from_iter(log.ended.iter().filter(|it| it.0 == number).map(|it| (it.1, it.2)));
            let &[(Stage::Local, is_sent), (Stage::Remote, is_handled)] = &ended[..] else {
                panic!("{send:?}: {ended:?}")
            };
            assert!(is_sent && is_handled || Some(send.to) == lost, "{send:?}");
        }
        // Each channel has had some of its messages, once and in order, and none after a gap.
        let channel = |&number: &usize| {
            (log.sent[number].from, log.sent[number].to, log.sent[number].priority)
        };
        for (place, number) in log.handled.iter().enumerate() {
            let before =
                log.handled[..place].iter().copied().filter(|it| channel(it) == channel(number));
            assert!(before.eq((0..*number).filter(|it| channel(it) == channel(number))));
        }
        drop(log);
        for rank in (0..self.regions.len()).filter(|&rank| Some(rank) != lost) {
            self.cluster.assert_clean(rank, lost);
        }
    }
}

/// A payload that is spoilt when the engine lets go of it, which shows if that was too early.
struct Scrubbed(Vec<u8>);

impl AsRef<[u8]> for Scrubbed {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Scrubbed {
    fn drop(&mut self) {
        std::hint::black_box(&mut self.0).fill(0xdd);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..crate::proto::seeded() })]

    #[test]
    fn messages_keep_their_order_and_end_once_whatever_arrives_first(
        actions in vec(actions(3), 1..200),
        capacity in 1..6usize,
        protocol in prop_oneof![Just("auto"), Just("put"), Just("rendezvous; checksum=on")],
        loss in proptest::option::of((0..200usize, any::<bool>())),
    ) {
        let mut run = Run::new(3, capacity, &format!("{CONFIG}; address_protocol={protocol}"), actions.len());
        let loss = loss.map(|(step, is_noticed)| (step % actions.len(), is_noticed));
        for (step, action) in actions.into_iter().enumerate() {
            if let Some((_, is_noticed)) = loss.filter(|loss| loss.0 == step) {
                run.cluster.network.cut_off(2, is_noticed);
            }
            run.act(action);
        }
        run.finish(loss.map(|_| 2));
    }

    #[test]
    fn frames_come_whole_and_in_order_through_a_full_lane(
        lens in vec(prop_oneof![0..64usize, 0..9000usize], 1..60),
        steps in vec(steps(2), 200),
        capacity in 1..4usize,
    ) {
        let (mut cluster, done) = (Cluster::new(2, capacity, ""), Completion::new());
        let (mut sent, mut received) = (0, 0);
        for step in steps.into_iter().chain([Step::Progress(0), Step::Transmit(0, 9), Step::Progress(1)].repeat(2000)) {
            if let Some(&len) = lens.get(sent) {
                let write = |frame: &mut [u8]| frame.copy_from_slice(&pattern(sent, len));
                sent += usize::from(cluster.contexts[0].send_frame(1, 7, len, Some(&done), write).unwrap() != Posted::Busy);
            }
            cluster.step(step);
            let polled = cluster.contexts[1].poll_frames(|_, frame| {
                assert!(frame.tag() == 7 && frame.bytes() == pattern(received, lens[received]));
                received += 1;
            });
            prop_assert!(polled.is_ok(), "{polled:?}");
            if received == lens.len() {
                break;
            }
        }
        cluster.settle();
        prop_assert!(received == lens.len() && done.is_done() && done.take_error().is_ok());
    }
}

#[test]
fn a_peer_may_be_lost_at_every_step_of_every_protocol() {
    let sends = [(10, false), (5000, false), (15_000, false), (3000, true)].into_iter().flat_map(
        |(len, has_address)| {
            [0, 1].map(|from| Send {
                from,
                to: 1 - from,
                priority: Priority::Normal,
                len,
                more: false,
                has_address,
            })
        },
    );
    let script = (0..).flat_map(|wire| {
        [Step::Progress(0), Step::Transmit(wire, 3), Step::Progress(1), Step::Transmit(wire / 2, 3)]
    });
    for steps_before in 0.. {
        let mut run = Run::new(2, 3, &format!("{CONFIG}; address_protocol=put"), 8);
        sends.clone().for_each(|send| run.act(Action::Send(send)));
        script.clone().take(steps_before).for_each(|step| run.act(Action::Step(step)));
        if run.log.lock().ended.len() == 16 {
            return assert!(steps_before > 50, "the script is too short to show much");
        }
        run.cluster.network.cut_off(1, steps_before % 3 > 0);
        run.finish(Some(1));
    }
}

#[test]
fn a_queue_of_100_000_keeps_its_order_and_the_receivers_memory_has_a_bound() {
    const COUNT: usize = 100_000;
    let mut cluster = Cluster::new(2, 4, "send_queue=inf; send_window=512k");
    for number in 0..COUNT {
        assert_ne!(cluster.contexts[0].post(1, 1, number.as_bytes(), &[]).unwrap(), Posted::Busy);
    }
    let (mut received, mut arrived) = (0, 0);
    while received < COUNT {
        // The receiver takes nothing until the sender has stopped.
        while cluster.round() | cluster.round() {}
        let before = std::mem::replace(
            &mut arrived,
            cluster.contexts[1].core.res().counters.delivered.get(),
        );
        assert!((1..(520 << 10) / 256).contains(&(arrived - before)), "{before} then {arrived}");
        while let Some(message) = cluster.contexts[1].try_recv(1).unwrap() {
            assert_eq!(message.header(), received.as_bytes());
            received += 1;
        }
    }
    cluster.settle();
    assert_eq!(
        cluster.contexts[0].stats().iter().map(|lane| lane.get(Counter::Messages)).sum::<u64>(),
        COUNT as u64
    );
    (0..2).for_each(|rank| cluster.assert_clean(rank, None));
}

#[test]
fn a_sender_whose_receiver_is_silent_is_told_to_wait() {
    let mut cluster = Cluster::new(2, 4, "send_queue=64k");
    let accepted = (0..100_000)
        .take_while(|_| cluster.contexts[0].post(1, 1, &[], &[0; 256]).unwrap() != Posted::Busy)
        .count();
    assert_eq!(accepted, (64 << 10) / 512);
}
