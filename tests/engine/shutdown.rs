//! Ending a job, in order and not.

use crate::common::{Launch, Memory, Random, Traffic, let_time_pass, scaled};
use ferry::{AtomicOp, Counter, Error, Job, Port};
use nix::sys::signal::{Signal, raise};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A launcher serves one job, so each of the many here starts through an outer one.
fn inner_job(outer: &Arc<Job>, config: &str) -> Job {
    let (rank, size, outer) = (outer.rank() as u32, outer.size() as u32, outer.clone());
    let allgather = move |mine: &[u8], all: &mut [u8]| {
        let parts = outer.world().allgather(&mut outer.context().unwrap(), mine);
        all.copy_from_slice(&parts.unwrap().concat());
        Ok(())
    };
    let options = ferry::EngineOptions::new(config.parse().unwrap());
    Job::with_bootstrap(options, ferry::modex::Callback::new(rank, size, allgather).unwrap())
        .unwrap()
}

/// What a job must give back: descriptors, threads, and mappings of shared memory.
fn belongings() -> [usize; 3] {
    let entries = |folder| std::fs::read_dir(folder).unwrap().count();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let shared = maps.lines().filter(|line| line.contains(" rw-s ")).count();
    [entries("/proc/self/fd"), entries("/proc/self/task"), shared]
}

#[test]
fn ranks_fill_each_others_queues_and_end_at_different_times() {
    // 50 runs on each of the four sets.
    Launch::new(4).config("send_queue=inf").run_bare(|set| {
        let (outer, mut random) =
            (Arc::new(Job::init(&set.config).unwrap()), Random::new(set.rank));
        let (mut settled, runs) = (None, scaled(50).max(2));
        for run in 0..runs {
            let (job, seen) = (inner_job(&outer, &set.config), Arc::new(AtomicUsize::new(0)));
            let (mut ctx, count) = (job.context().unwrap(), seen.clone());
            job.engine().on(0, move |_, _| _ = count.fetch_add(1, Relaxed)).unwrap();
            let traffic = Traffic::from_now(job.engine());
            for number in 0..900 {
                let to = (set.rank + 1 + number % 3) % 4;
                let _ = ctx.post(to, 0, &[], &[0; 300][..number % 300]).unwrap();
            }
            assert_eq!(traffic.assert_on(&[set.lane()], Counter::Messages), 900);
            drop(traffic);
            // The ranks arrive within or after the time for which the others spin.
            let_time_pass(Duration::from_micros(random.below(3000) as u64));
            job.finalize(ctx).unwrap();
            assert_eq!(seen.load(Relaxed), 900, "run {run}");
            if run == runs / 5 {
                settled = Some(belongings());
            }
        }
        // The outer job and the last one's sockets may add a few; a leak in each run adds forty.
        let (settled, now) = (settled.unwrap(), belongings());
        assert!((0..3).all(|kind| now[kind] < settled[kind] + 20), "{settled:?}, then {now:?}");
        let ctx = outer.context().unwrap();
        Arc::into_inner(outer).unwrap().finalize(ctx).unwrap();
    });
}

#[test]
fn finalize_delivers_what_handlers_send_to_idle_contexts() {
    Launch::new(3).run_bare(|set| {
        let (job, hops) = (Job::init(&set.config).unwrap(), Arc::new(AtomicUsize::new(0)));
        let (mut ctx, count, next) = (job.context().unwrap(), hops.clone(), (set.rank + 1) % 3);
        let forward = move |ctx: &mut ferry::Context, message: &mut ferry::Message| {
            count.fetch_add(1, Relaxed);
            if let Some(left) = message.header()[0].checked_sub(1) {
                ctx.send(Port::new(next, usize::from(left % 3)), 0, &[left], &[]).unwrap();
            }
        };
        job.engine().on(0, forward).unwrap();
        ctx.send(next, 0, &[99], &[]).unwrap();
        job.finalize(ctx).unwrap();
        assert_eq!(hops.load(Relaxed), 100);
    });
}

#[test]
fn everything_that_needs_a_killed_peer_fails_and_the_rest_goes_on() {
    let outputs = Launch::new(3).keep_going().fails(|set| {
        let job = Job::init(&set.config).unwrap();
        let mut ctx = job.context().unwrap();
        let (_region, remotes) = Memory::Callers.share(&job, &mut ctx, 1 << 20);
        if set.rank == 2 {
            (0..2).for_each(|_| drop(ctx.recv(0).unwrap()));
            raise(Signal::SIGKILL).unwrap();
        }
        ctx.send(2, 0, &[], &[]).unwrap();
        let is_lost = |outcome| matches!(outcome, Err(Error::PeerLost { rank: 2, .. }));
        let mut add = || ctx.fetch_atomic(&remotes[2], 0, AtomicOp::Add, 1u64).map(drop);
        assert!(is_lost(std::iter::repeat_with(&mut add).find(Result::is_err).unwrap()));
        assert!(is_lost(ctx.get(&remotes[2], 0, &mut vec![0; 1 << 20])));
        assert!(is_lost(ctx.put(&remotes[2], 0, &[1]).and_then(|()| ctx.flush(2))));
        assert!(is_lost(ctx.send(2, 0, &[], &vec![0; 8 << 20])));
        assert!(is_lost(job.world().barrier(&mut ctx)));
        assert!(is_lost(ctx.wait_until(|| false)));

        let survivors = ferry::Group::new(job.engine(), &[0, 1], 0).unwrap();
        ctx.send(1 - set.rank, 1, b"alive", &[]).unwrap();
        assert_eq!(ctx.recv(1).unwrap().header(), b"alive");
        survivors.barrier(&mut ctx).unwrap();
        assert!(matches!(job.finalize(ctx), Err(Error::PeerLost { .. })));
    });
    outputs.iter().for_each(|output| assert_eq!(output.finished(), [0, 1], "{output}"));
}
