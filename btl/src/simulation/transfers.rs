//! Puts, gets and atomics by requests: a model of the target's memory, stripes that overtake each
//! other, and a loss at any step.

use super::{Cluster, Step, pattern, steps};
use crate::{AtomicOp, Completion, Counter, Error, Region, Remote};
use proptest::collection::vec;
use proptest::prelude::*;

const SIZE: usize = 64 << 10;
/// From here on a transfer is dealt out to both devices, and only a flush orders it.
const STRIPED: usize = 18_000;

#[derive(Clone, Copy, Debug)]
enum Action {
    Put(usize, usize),
    Get(usize, usize),
    Add(usize),
    Flush,
    Step(Step),
}

fn actions() -> impl Strategy<Value = Action> {
    let ranges = || (0..SIZE / 2, prop_oneof![1..64usize, 1..5000usize, 16_000..24_000usize]);
    prop_oneof![
        2 => ranges().prop_map(|(offset, len)| Action::Put(offset, len)),
        2 => ranges().prop_map(|(offset, len)| Action::Get(offset, len)),
        1 => (0..SIZE / 16).prop_map(|word| Action::Add(8 * word)),
        1 => Just(Action::Flush),
        8 => steps(2).prop_map(Action::Step),
    ]
}

/// Rank 0 works on a region of rank 1.
struct Run {
    region: Region,
    remote: Remote,
    cluster: Cluster,
    model: Vec<u8>,
    /// Each with its buffer, and what that holds once it has succeeded.
    operations: Vec<(Completion, Vec<u8>, Vec<u8>)>,
    is_lost: bool,
}

impl Run {
    fn new(capacity: usize) -> Self {
        let mut cluster = Cluster::new(2, capacity, &format!("stripe_threshold={STRIPED}"));
        let region = cluster.engines[1].allocate(SIZE).unwrap();
        let remote = cluster.engines[0].remote(region.key()).unwrap();
        // No call may wait in this test, so the connection for the stripes is made beforehand.
        while !crate::endpoint::connect_stripes(&mut cluster.contexts[0].core.endpoints, &remote) {
            cluster.round();
        }
        Self {
            region,
            remote,
            cluster,
            model: vec![0; SIZE],
            operations: Vec::new(),
            is_lost: false,
        }
    }

    fn act(&mut self, action: Action) {
        let len = match action {
            Action::Step(step) => {
                self.cluster.step(step);
                return;
            }
            Action::Put(_, len) | Action::Get(_, len) => len,
            Action::Add(_) | Action::Flush => 8,
        };
        let has_room = self.cluster.contexts[0].room(&self.remote).map_or(true, |room| room >= len);
        if !has_room || len >= STRIPED && !self.flush() {
            return;
        }
        let (context, remote, done) =
            (&mut self.cluster.contexts[0], &self.remote, Completion::new());
        let mut buffer = pattern(self.operations.len(), len);
        let (at, mut expected) = (buffer.as_mut_ptr(), buffer.clone());
        // SAFETY: the buffer is kept until the end of the run.
        let started = unsafe {
            match action {
                Action::Put(offset, _) => {
                    self.model[offset..][..len].copy_from_slice(&buffer);
                    context.start_put(remote, offset, at, len, Some(&done))
                }
                Action::Get(offset, _) => {
                    expected.copy_from_slice(&self.model[offset..][..len]);
                    context.start_get(remote, offset, at, len, Some(&done))
                }
                Action::Add(offset) => {
                    let word = self.model[offset..].first_chunk_mut().unwrap();
                    expected.copy_from_slice(word);
                    *word = u64::from_ne_bytes(*word).wrapping_add(3).to_ne_bytes();
                    context.start_fetch_atomic(
                        remote,
                        offset,
                        AtomicOp::Add,
                        3u64,
                        at.cast(),
                        Some(&done),
                    )
                }
                _ => {
                    context.start_flush(Some(1), &done);
                    Ok(())
                }
            }
        };
        assert!(started.is_ok() || self.is_lost, "{started:?}");
        expected.truncate(if started.is_ok() { len } else { 0 });
        self.operations.push((done, buffer, expected));
        if len >= STRIPED {
            self.flush();
        }
    }

    /// Once it has succeeded, the target's memory is as the model's.
    fn flush(&mut self) -> bool {
        let done = Completion::new();
        self.cluster.contexts[0].start_flush(None, &done);
        for wire in 0..100_000 {
            if done.is_done() || self.is_lost {
                break;
            }
            for step in [Step::Transmit(wire * 7 / 3, 2), Step::Progress(1), Step::Progress(0)] {
                self.cluster.step(step);
            }
        }
        if self.is_lost {
            return false;
        }
        let mut memory = vec![0; SIZE];
        self.region.read(0, &mut memory).unwrap();
        assert!(done.is_done() && done.take_error().is_ok() && memory == self.model);
        true
    }

    fn lose_target(&mut self, is_noticed: bool) {
        self.cluster.network.cut_off(1, is_noticed);
        self.is_lost = true;
    }

    fn finish(mut self) {
        self.flush();
        self.cluster.settle();
        for (done, buffer, expected) in &self.operations {
            assert!(done.is_done());
            match done.take_error() {
                Ok(()) => assert!(buffer.starts_with(expected)),
                Err(error) => assert!(
                    self.is_lost && matches!(error, Error::PeerLost { rank: 1, .. }),
                    "{error:?}"
                ),
            }
        }
        assert_eq!(self.cluster.contexts[0].flush(1).is_err(), self.is_lost);
        self.cluster.assert_clean(0, self.is_lost.then_some(1));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..crate::proto::seeded() })]

    #[test]
    fn operations_match_a_model_and_end_once(
        actions in vec(actions(), 1..200),
        capacity in 1..6usize,
        loss in proptest::option::of((0..200usize, any::<bool>())),
    ) {
        let (mut run, count) = (Run::new(capacity), actions.len());
        for (step, action) in actions.into_iter().enumerate() {
            loss.into_iter().filter(|loss| loss.0 % count == step).for_each(|loss| run.lose_target(loss.1));
            run.act(action);
        }
        run.finish();
    }
}

#[test]
fn the_target_may_be_lost_at_every_step() {
    let actions = [
        Action::Put(0, 17_000),
        Action::Get(100, 9000),
        Action::Add(8),
        Action::Put(5, 50),
        Action::Flush,
    ];
    let script = (0..).flat_map(|wire| {
        [Step::Progress(0), Step::Transmit(wire, 2), Step::Progress(1), Step::Transmit(wire, 2)]
    });
    for steps_before in 0.. {
        let mut run = Run::new(2);
        actions
            .into_iter()
            .chain(script.clone().take(steps_before).map(Action::Step))
            .for_each(|action| run.act(action));
        if run.operations.iter().all(|operation| operation.0.is_done()) {
            return assert!(steps_before > 20, "the script is too short to show much");
        }
        run.lose_target(steps_before % 3 > 0);
        run.finish();
    }
}

#[test]
fn a_long_transfer_takes_both_devices() {
    let mut run = Run::new(3);
    [Action::Put(0, 24_000), Action::Get(0, 24_000)].into_iter().for_each(|action| run.act(action));
    let stats = run.cluster.contexts[0].stats();
    assert!(stats[..2].iter().all(|lane| lane.get(Counter::Bytes) > 20_000), "{stats:?}");
    run.finish();
}
