//! Several hosts, many ranks, and NICs. The tests that need Soft-RoCE run under `make test-verbs`.

#[path = "../common/mod.rs"]
mod common;

mod hosts;
mod model;
mod scale;
mod verbs;

use common::{Memory, Traffic, bytes_of, pattern, word_of};
use ferry::window::{self, Hints, Op, Window};
use ferry::{AtomicOp, Context, Counter, Job, LaneStats, Rank};

/// Every rank adds to one window of every rank, in bulk and one element at a time.
fn sum_in_one_window(job: &Job, ctx: &mut Context, rounds: u64) -> window::Result<()> {
    for memory in [window::Memory::Allocate(300), window::Memory::Create(vec![0u64; 300])] {
        let sums = Window::new(&mut *ctx, job.world(), memory, &Hints::new(job.engine()))?;
        sums.lock_all(&mut *ctx, |epoch| {
            for rank in (0..rounds).flat_map(|_| 0..job.size()) {
                epoch.accumulate(rank, 0, &[1; 300], Op::Sum)?;
                epoch.fetch_and_op(rank, 0, 1, Op::Sum)?;
            }
            Ok(())
        })?;
        job.world().barrier(ctx)?;
        let (mut own, each) = ([0; 300], rounds * job.size() as u64);
        sums.read(0, &mut own)?;
        assert!(own[0] == 2 * each && own[1..] == [each; 299], "{own:?}");
        sums.free(&mut *ctx)?;
    }
    Ok(())
}

/// What each device of `transport` has counted, where that is anything.
fn by_device(lanes: &[LaneStats], transport: &str, counter: Counter) -> Vec<(String, u64)> {
    let used = lanes.iter().filter(|lane| lane.transport() == transport && lane.get(counter) > 0);
    used.map(|lane| (lane.device().into(), lane.get(counter))).collect()
}

/// For a job whose config names two devices of `transport`, over which it reaches `other`.
fn stripe_and_spread(job: &Job, ctx: &mut Context, transport: &str, other: Rank) {
    const LEN: usize = (1 << 20) + 77;
    let (region, remotes) = Memory::Callers.share(job, ctx, 8 + LEN);
    let (to, mut fresh) = (&remotes[other], job.context().unwrap());
    for round in 1..=4 {
        let (data, mut back) = (pattern(round, LEN), vec![0; LEN]);
        // No stripe may overtake the first put, or be overtaken by the flag.
        fresh.put(to, LEN / 2, &[0; 8000]).unwrap();
        fresh.fence().unwrap();
        // SAFETY: the data is left alone until the flush.
        unsafe { fresh.start_put(to, 8, data.as_ptr(), LEN, None).unwrap() };
        fresh.fence().unwrap();
        fresh.atomic(to, 0, AtomicOp::Add, 1u64).unwrap();
        fresh.wait_until(|| word_of(&region, 0) == round as u64).unwrap();
        assert!(bytes_of(&region, 8, LEN) == data, "round {round}");
        fresh.flush(other).unwrap();
        fresh.get(to, 8, &mut back).unwrap();
        assert!(back == data, "round {round}");
        job.world().barrier(ctx).unwrap();
    }
    let shares = by_device(&fresh.stats(), transport, Counter::Bytes);
    let is_fair = |share: &(String, u64)| share.1 as usize > 8 * LEN * 2 / 5;
    assert!(shares.len() == 2 && shares.iter().all(is_fair), "{shares:?}");

    let traffic = Traffic::from_now(job.engine());
    let devices = [ctx, &mut fresh].map(|ctx| {
        ctx.fetch_atomic(to, 0, AtomicOp::Load, 0u64).unwrap();
        by_device(&ctx.stats(), transport, Counter::Atomics)
    });
    assert!(devices.iter().all(|used| used.len() == 1) && devices[0][0].0 != devices[1][0].0);
    traffic.assert_on(&[transport], Counter::Atomics);
    job.world().barrier(&mut fresh).unwrap();
}
