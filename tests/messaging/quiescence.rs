//! Knowing that nothing is left.

use crate::Count;
use crate::common::{Launch, Memory, Random, bytes_of, on_every_set};
use ferry::{Port, Stage};

#[test]
fn a_cascade_of_handlers_and_callbacks_is_over_at_quiescence() {
    on_every_set(3, |job, ctx, _| {
        // Each message with a depth left begets two: one from its handler, one from a callback.
        let handled = Count::handling(job, 0, |ctx, message, number| {
            let Some(depth) = message.header()[0].checked_sub(1) else { return };
            let mut random = Random::new(number);
            let [first, second] = [(); 2].map(|()| Port::new(random.below(3), random.below(2)));
            let again =
                move |ctx: &mut ferry::Context, _| ctx.send(second, 0, &[depth], &[]).unwrap();
            let (header, payload) = ([depth], vec![0; random.size(18)]);
            ctx.message(first, 0)
                .header(&header)
                .then(Stage::Remote, again)
                .send(&payload)
                .unwrap();
        });
        let pollers = job.engine().spawn_pollers(1, &[1]).unwrap();
        for round in 1..=5 {
            if job.rank() == round % 3 {
                ctx.send(0, 0, &[7], &[]).unwrap();
            }
            job.quiesce(ctx).unwrap();
            let mut total = [handled.get()];
            job.world().allreduce(ctx, &mut total, |a, b| a + b).unwrap();
            assert_eq!(total, [255 * round]);
            job.world().barrier(ctx).unwrap();
        }
        pollers.stop().unwrap();
    });
}

#[test]
fn whatever_is_left_on_one_rank_shows_on_all() {
    on_every_set(3, |job, ctx, _| {
        let (me, mut second) = (job.rank(), job.context().unwrap());
        let stays_restless = |ctx: &mut _| (0..3).all(|_| !job.is_quiescent(ctx).unwrap());
        assert!(job.is_quiescent(ctx).unwrap());

        let activity = (me == 2).then(|| job.engine().activity());
        assert!(stays_restless(ctx));
        drop(activity);
        assert!(job.is_quiescent(ctx).unwrap());

        if me == 0 {
            ctx.send(1, 0, b"unreceived", &[]).unwrap();
        }
        assert!(stays_restless(ctx));
        if me == 1 {
            ctx.recv(0).unwrap();
        }
        job.quiesce(ctx).unwrap();

        // A batch, and then a callback, in a context that is not progressed.
        let (handled, called) = (Count::handling(job, 1, |_, _, _| {}), Count::default());
        let (calls, done) = (called.clone(), ferry::Completion::new());
        let message = second.message((me + 1) % 3, 1).more().count(Stage::Local, &done);
        message.then(Stage::Local, move |_, _| _ = calls.add()).send(&[]).unwrap();
        assert!(stays_restless(ctx) && done.is_done());
        assert_eq!(handled.get() + called.get(), 0);
        job.world().barrier(ctx).unwrap();
        drop(second);
        handled.wait_for(ctx, 1);
        assert!(stays_restless(ctx) && called.get() == 0);
        job.context().unwrap().progress().unwrap();
        job.quiesce(ctx).unwrap();
        assert_eq!(called.get(), 1);
    });
}

#[test]
fn a_put_on_a_context_that_another_thread_holds_is_not_overlooked() {
    Launch::new(2).on(&["self,tcp"]).run(|job, ctx, _| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 8);
        let (shared, steps) = (job.engine().shared_context(1).unwrap(), std::sync::Barrier::new(2));
        let was_quiescent = std::thread::scope(|scope| {
            scope.spawn(|| {
                // Nothing leaves a new context before it has made progress.
                drop(shared.lock().unwrap().put_async(&remotes[1 - job.rank()], 0, [7; 8]));
                let _turn = shared.lock().unwrap();
                steps.wait();
                steps.wait();
            });
            steps.wait();
            let is_quiescent = job.is_quiescent(ctx).unwrap();
            steps.wait();
            is_quiescent
        });
        assert!(!was_quiescent || bytes_of(&region, 0, 8) == [7; 8]);
        job.quiesce(ctx).unwrap();
        assert_eq!(bytes_of(&region, 0, 8), [7; 8]);
    });
}
