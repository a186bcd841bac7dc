//! An error goes once to whoever issued the operation, and to nobody else.

use super::Cluster;
use crate::{Answer, Call, Completion, Error, ErrorOwner, Outcome, Question, Region, Remote};
use crate::{Posted, Priority, Service, Stage};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

const OK: &str = "Ok(())";
const STALE: &str = "Err(Stale { rank: 1 })";

/// Rank 0 is connected to rank 1, and has opened two regions there, of which one is dropped.
struct Run {
    region: Region,
    good: Remote,
    stale: Remote,
    stale_address: crate::RemoteAddress,
    cluster: Cluster,
}

impl Run {
    fn new() -> Self {
        let mut cluster = Cluster::new(2, 64, "address_protocol=put");
        let [region, dropped] = [(); 2].map(|()| cluster.engines[1].allocate(64).unwrap());
        let [good, stale] =
            [&region, &dropped].map(|it| cluster.engines[0].remote(it.key()).unwrap());
        cluster.engines[1].on(1, |_, _| ()).unwrap();
        drop(cluster.contexts[0].message(1, 1).send_async([]));
        cluster.settle();
        Self { region, good, stale, stale_address: dropped.address(0), cluster }
    }

    fn put(&mut self, is_good: bool) {
        let to = if is_good { &self.good } else { &self.stale };
        self.cluster.contexts[0].put(to, 0, &[1]).unwrap();
    }

    fn start_flush(&mut self) -> Completion {
        let done = Completion::new();
        self.cluster.contexts[0].start_flush(Some(1), &done);
        done
    }

    fn send(&mut self, is_good: bool) -> Completion {
        let address = if is_good { self.region.address(8) } else { self.stale_address };
        let (done, message) = (Completion::new(), self.cluster.contexts[0].message(1, 1));
        drop(message.to_address(address).count(Stage::Remote, &done).send_async([7; 8]));
        done
    }

    /// All that was started arrives in one round of the target's.
    fn outcomes<const N: usize>(&mut self, all: [Completion; N]) -> [String; N] {
        self.cluster.settle();
        self.cluster.assert_clean(0, None);
        all.map(|done| {
            assert!(done.is_done());
            format!("{:?}", done.take_error())
        })
    }
}

#[test]
fn a_refusal_fails_only_the_flush_that_covers_it() {
    let mut run = Run::new();
    let flushes = [true, false, true].map(|is_good| {
        run.put(is_good);
        run.start_flush()
    });
    assert_eq!(run.outcomes(flushes), [OK, STALE, OK]);
}

#[test]
fn a_message_to_a_stale_address_fails_alone_and_once() {
    let mut run = Run::new();
    let messages = [true, false, true].map(|is_good| run.send(is_good));
    assert_eq!(run.outcomes(messages), [OK, STALE, OK]);
}

#[test]
fn puts_and_the_payloads_of_messages_keep_their_errors_apart() {
    for is_put_good in [false, true] {
        let mut run = Run::new();
        run.put(is_put_good);
        let all = [run.send(!is_put_good), run.start_flush()];
        let expected = if is_put_good { [STALE, OK] } else { [OK, STALE] };
        assert_eq!(run.outcomes(all), expected);
    }
}

#[test]
fn the_next_flush_reports_a_call_that_is_refused_after_it_was_aside() {
    struct Late(AtomicBool);
    impl Service for Late {
        fn serve(&self, _: &mut Call<'_>) -> Outcome {
            if self.0.load(SeqCst) { Outcome::Refused(5) } else { Outcome::Again }
        }
    }
    let (mut run, service) = (Run::new(), Arc::new(Late(false.into())));
    run.region.set_service(service.clone());
    let question = Question::new(0, 0).aside();
    // SAFETY: it has no body and no answer.
    unsafe { run.cluster.contexts[0].start_call(&run.good, question, |_| (), Answer::None, None) }
        .unwrap();
    let flush = run.start_flush();
    assert_eq!(run.outcomes([flush]), [OK]);
    service.0.store(true, SeqCst);
    run.cluster.settle();
    assert!(matches!(run.cluster.contexts[0].flush(1), Err(Error::Refused { rank: 1, code: 5 })));
}

#[test]
fn a_panic_of_an_errors_owner_does_not_unwind_through_progress() {
    let (mut run, has_run) = (Run::new(), Arc::new(AtomicBool::new(false)));
    let flag = has_run.clone();
    let owner = ErrorOwner::new(move |_, _, _| assert!(flag.swap(true, SeqCst), "on purpose"));
    run.stale = owner.claim(run.stale.clone());
    run.put(false);
    let flush = run.start_flush();
    assert_eq!(run.outcomes([flush]), [OK]);
    assert!(has_run.load(SeqCst));
}

#[test]
fn a_peer_that_is_lost_before_any_connection_fails_every_call_as_lost() {
    let mut cluster = Cluster::new(2, 64, "");
    let region = cluster.engines[1].allocate(64).unwrap();
    let remote = cluster.engines[0].remote(region.key()).unwrap();
    cluster.engines[0].process().peers.mark_lost(&remote.peer, "the test says so");
    for _ in 0..2 {
        let limit = cluster.contexts[0].call_limit(&remote);
        assert!(matches!(limit, Err(Error::PeerLost { rank: 1, .. })), "{limit:?}");
        cluster.settle();
    }
}

#[test]
fn a_context_with_frames_to_handle_may_not_sleep() {
    let mut cluster = Cluster::new(2, 64, "");
    while cluster.contexts[0].send_frame(1, 0, 8, None, |_| ()).unwrap() == Posted::Busy {
        cluster.round();
    }
    cluster.settle();
    assert!(cluster.contexts[1].prepare_to_sleep().unwrap().is_zero());
    cluster.contexts[1].poll_frames(|_, _| ()).unwrap();
    cluster.settle();
    assert!(!cluster.contexts[1].prepare_to_sleep().unwrap().is_zero());
}

#[test]
fn a_free_context_drops_the_frames_of_a_removed_peer_and_no_others() {
    let mut cluster = Cluster::new(3, 64, "");
    for sender in [0, 2] {
        while cluster.contexts[sender].send_frame(1, 0, 8, None, |_| ()).unwrap() == Posted::Busy {
            cluster.round();
        }
    }
    cluster.settle();
    assert_eq!(cluster.contexts[1].core.res().frames.whole.len(), 2);
    cluster.contexts[1] = cluster.engines[1].context().unwrap();
    cluster.engines[1].remove_peer(0).unwrap();
    cluster.settle();
    let mut again = cluster.engines[1].context_at(0).unwrap();
    let left = again.core.res().frames.whole.iter().map(|it| it.0.source().rank);
    assert_eq!(Vec::from_iter(left), [2]);
}

#[test]
fn a_wait_ends_with_the_first_yes_at_any_stage() {
    let mut cluster = Cluster::new(1, 1, "");
    // The last question before a sleep is the only one that finds the thread enlisted.
    let common = cluster.contexts[0].core.common.clone();
    let mut has_said_yes = false;
    let waited = cluster.contexts[0].wait_until(|| {
        assert!(!has_said_yes);
        has_said_yes = common.sleepers.any();
        has_said_yes
    });
    waited.unwrap();
}

#[test]
fn a_peers_last_messages_come_before_its_loss() {
    let (mut run, handled) = (Run::new(), Arc::new(AtomicUsize::new(0)));
    let count = handled.clone();
    run.cluster.engines[1].on(2, move |_, _| _ = count.fetch_add(1, SeqCst)).unwrap();
    run.cluster.network.set_capacity(1000);
    for _ in 0..500 {
        assert_eq!(run.cluster.contexts[0].post(1, 2, &[], &[]).unwrap(), Posted::Done);
    }
    while run.cluster.network.transmit(0, usize::MAX) {}
    let process = run.cluster.engines[1].process();
    process.peers.mark_lost(&process.peer(0).unwrap(), "the test says so");
    assert!((0..1000).any(|_| run.cluster.contexts[1].progress().is_err()));
    assert_eq!(handled.load(SeqCst), 500);
}

#[test]
fn no_message_follows_one_that_has_gone_with_its_sender() {
    let (mut cluster, handled) =
        (Cluster::new(2, 64, "rendezvous_threshold=9000"), Arc::new(AtomicUsize::new(0)));
    let count = handled.clone();
    cluster.engines[1].on(1, move |_, _| _ = count.fetch_add(1, SeqCst)).unwrap();
    let send = |cluster: &mut Cluster, len| {
        drop(cluster.contexts[0].message(1, 1).priority(Priority::Normal).send_async(vec![0; len]))
    };
    send(&mut cluster, 8);
    cluster.settle();
    [10_000, 8].into_iter().for_each(|len| send(&mut cluster, len));
    while cluster.network.transmit(0, usize::MAX) {}
    cluster.contexts[1].progress().unwrap();
    cluster.network.cut_off(0, true);
    cluster.settle();
    assert_eq!(handled.load(SeqCst), 1);
}
