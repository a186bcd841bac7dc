//! Local and remote completion, of one message and of a multicast.

use crate::Count;
use crate::common::{Counting, Launch, Traffic, on_every_set, pattern};
use ferry::{Completion, Counter, Error, Job, Port, Stage};
use nix::sys::signal::{Signal, raise};
use std::sync::mpsc;

#[test]
fn the_remote_stage_waits_for_the_handler_and_callbacks_run_in_order() {
    on_every_set(2, |job, ctx, _| {
        for len in [8, 20_000, 1 << 20] {
            if job.rank() == 1 {
                ctx.recv(1).unwrap();
                Count::handling(job, 0, |_, _, _| {}).wait_for(ctx, 1);
                job.engine().remove_handler(0).unwrap();
                assert_eq!(ctx.recv(2).unwrap().header(), b"from a callback");
                continue;
            }
            let (local, remote, calls) = (Completion::new(), Completion::new(), Count::default());
            let mut message =
                ctx.message(1, 0).count(Stage::Local, &local).count(Stage::Remote, &remote);
            for (stage, place) in
                [(Stage::Remote, 2), (Stage::Local, 0), (Stage::Local, 1), (Stage::Remote, 3)]
            {
                let calls = calls.clone();
                message = message.then(stage, move |ctx, outcome| {
                    assert!(outcome.is_ok() && calls.add() == place);
                    if place == 3 {
                        ctx.send(1, 2, b"from a callback", &[]).unwrap();
                    }
                });
            }
            message.send_owned(pattern(len, len)).unwrap();
            ctx.wait(&local).unwrap();
            calls.wait_for(ctx, 2);
            assert_eq!(remote.pending(), 1, "the receiver has no handler yet");
            ctx.send(1, 1, &[], &[]).unwrap();
            ctx.wait(&remote).unwrap();
            calls.wait_for(ctx, 4);
        }
    });
}

#[test]
fn a_handlers_panic_fails_the_remote_stage_alone() {
    on_every_set(2, |job, ctx, _| {
        job.engine().on(0, |_, _| panic!("on purpose")).unwrap();
        let error = if job.rank() == 0 {
            let (local, remote) = (Completion::new(), Completion::new());
            let message =
                ctx.message(1, 0).count(Stage::Local, &local).count(Stage::Remote, &remote);
            message.send(&[0; 100_000]).unwrap();
            ctx.wait(&local).unwrap();
            ctx.wait(&remote).unwrap_err()
        } else {
            ctx.wait_until(|| false).unwrap_err()
        };
        assert!(matches!(error, Error::Panicked { .. }), "{error}");
    });
}

#[test]
fn a_multicast_has_one_copy_and_completes_once() {
    Launch::new(4).run(|job, ctx, set| {
        const LEN: usize = 8 << 20;
        let seen = job.engine().allocate(8).unwrap();
        let tally = crate::common::open_all(job, ctx, &seen).swap_remove(0);
        let handled = Count::handling(job, 0, move |ctx, message, number| {
            assert!(message.payload() == pattern(1, [10, LEN][number]));
            ctx.fetch_atomic(&tally, 0, ferry::AtomicOp::Add, 1u64).unwrap();
        });
        if job.rank() != 0 {
            return handled.wait_for(ctx, 2);
        }
        let (others, calls) = ([1, 2, 3].map(Port::from), Count::default());
        let traffic = Traffic::from_now(job.engine());
        for (round, len) in [(1, 10), (2, LEN)] {
            let (data, local, remote) = (pattern(1, len), calls.clone(), calls.clone());
            let growth = Counting::growth(|| {
                let message =
                    ctx.multicast(&others, 0).then(Stage::Local, move |_, _| _ = local.add());
                let message =
                    message.then(Stage::Remote, move |_, it| _ = it.map(|()| remote.add()));
                // Promising more makes it copy the payload.
                message.more().send(&data).unwrap();
                calls.wait_for(ctx, 2 * round);
            });
            assert!(growth < len + (1 << 20), "{growth}");
            assert_eq!(crate::common::word_of(&seen, 0), 3 * round as u64);
        }
        assert_eq!(traffic.assert_on(&[set.lane()], Counter::Messages), 6);
        let done = Completion::new();
        ctx.multicast(&[], 0).count(Stage::Remote, &done).send(&[1]).unwrap();
        assert!(done.is_done());
    });
}

#[test]
fn a_lost_receiver_fails_each_listener_once_and_the_others_get_the_message() {
    let outputs = Launch::new(3).keep_going().fails(|set| {
        let job = Job::init(&set.config).unwrap();
        let mut ctx = job.context().unwrap();
        let (both, data) = ([Port::new(2, 1), Port::new(1, 0)], pattern(1, 6 << 20));
        if set.rank == 2 {
            // It holds the context, and never progresses it.
            let _deaf = job.context().unwrap();
            job.world().barrier(&mut ctx).unwrap();
            ctx.recv(1).unwrap();
            raise(Signal::SIGKILL).unwrap();
        }
        job.world().barrier(&mut ctx).unwrap();
        if set.rank == 1 {
            for _ in 0..2 {
                let message = ctx.recv(0).or_else(|_| ctx.recv(0)).unwrap();
                assert!(message.payload() == data);
            }
            // The sender still needs our receipts.
            return drop(ctx.recv(1).or_else(|_| ctx.recv(1)).unwrap());
        }
        // Once while it dies, and once when that is known.
        for round in 0..2 {
            let (sender, outcomes) = mpsc::channel();
            let mut message = ctx.multicast(&both, 0);
            for stage in [Stage::Local, Stage::Remote] {
                let sender = sender.clone();
                message = message.then(stage, move |_, outcome| sender.send(outcome).unwrap());
            }
            let done = Completion::new();
            message.count(Stage::Remote, &done).send_owned(data.clone()).unwrap();
            if round == 0 {
                ctx.send(2, 1, &[], &[]).unwrap();
            }
            assert!(matches!(ctx.wait(&done), Err(Error::PeerLost { rank: 2, .. })));
            (0..100).for_each(|_| drop(ctx.progress()));
            let is_lost = |it| matches!(it, Err(Error::PeerLost { rank: 2, .. }));
            assert_eq!(Vec::from_iter(outcomes.try_iter().map(is_lost)), [true, true]);
        }
        ctx.send(1, 1, &[], &[]).unwrap();
    });
    outputs.iter().for_each(|output| assert_eq!(output.finished(), [0, 1], "{output}"));
}

#[test]
fn closing_tells_those_that_still_wait() {
    Launch::new(2).run_bare(|set| {
        let (job, (sender, outcomes)) = (Job::init(&set.config).unwrap(), mpsc::channel());
        let mut ctx = job.context().unwrap();
        let unreceived = ctx.message(1 - set.rank, 0);
        unreceived.then(Stage::Remote, move |_, it| sender.send(it).unwrap()).send(&[]).unwrap();
        job.finalize(ctx).unwrap();
        let outcomes = Vec::from_iter(outcomes);
        assert!(matches!(outcomes[..], [Err(Error::Closed | Error::PeerLost { .. })]));
    });
}
