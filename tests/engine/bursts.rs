//! Bursts of short puts toward a neighbour that does not poll.

use crate::common::{
    Launch, Memory, Traffic, bytes_of, eventually, let_time_pass, open_all, pattern, scaled,
    word_of,
};
use ferry::{
    AtomicOp, Block, Completion, Context, Counter, Error, Job, Operation, Posted, Region, Remote,
    Way,
};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use zerocopy::IntoBytes;

const PUTS: usize = 700;

fn launch(thread: &str) -> Launch {
    Launch::new(2).on(&["self,posix,cma"]).config(&format!("progress_thread={thread}"))
}

/// Rank 0 runs `origin`, while rank 1 makes no call.
fn toward_one_that_computes(
    job: &Job,
    ctx: &mut Context,
    len: usize,
    origin: impl FnOnce(&mut Context, &Remote),
) -> Region {
    let (region, remotes) = Memory::Callers.share(job, ctx, len);
    let (flag, flags) = Memory::Allocated.share(job, ctx, 8);
    if job.rank() == 0 {
        wait_until_it_computes(ctx, &flag, &remotes[1]);
        origin(ctx, &remotes[1]);
        ctx.put(&flags[1], 0, &[1]).unwrap();
    } else {
        compute(ctx, &flag, &flags[0]);
    }
    region
}

/// Says so with a store to the peer's flag, and makes no call until its own is set.
fn compute(ctx: &mut Context, own: &Region, peers: &Remote) {
    ctx.put(peers, 0, &[1]).unwrap();
    eventually("the origin", || word_of(own, 0) != 0);
}

fn wait_until_it_computes(ctx: &mut Context, own: &Region, target: &Remote) {
    eventually("the target to compute", || word_of(own, 0) != 0 && ctx.way(target, 8) == Way::Copy);
}

#[test]
fn a_burst_shares_kernel_copies_and_leaves_the_gaps_alone() {
    const STRIDE: usize = 520;
    let len_of = |nth| [1, 8, 8, 100, 512][nth % 5];
    launch("off").run(|job, ctx, _| {
        let region = toward_one_that_computes(job, ctx, PUTS * STRIDE, |ctx, to| {
            let traffic = Traffic::from_now(job.engine());
            for nth in (0..PUTS).rev() {
                ctx.put(to, nth * STRIDE, &pattern(nth, len_of(nth))).unwrap();
            }
            ctx.flush(1).unwrap();
            assert_eq!(traffic.assert_on(&["cma"], Counter::Puts), PUTS as u64);
            assert!(traffic.assert_on(&["cma"], Counter::Scattered) > PUTS as u64 - 8);
        });
        for nth in (0..PUTS).filter(|_| job.rank() == 1) {
            let expected = [pattern(nth, len_of(nth)), vec![0; STRIDE - len_of(nth)]].concat();
            assert!(bytes_of(&region, nth * STRIDE, STRIDE) == expected, "put {nth}");
        }
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn a_few_puts_arrive_without_a_flush_and_a_burst_with_a_round_of_progress() {
    launch("off").run(|job, ctx, _| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 8 * 100);
        for last in [1, 99] {
            if job.rank() == 0 {
                (0..=last).for_each(|nth| ctx.put(&remotes[1], 8 * nth, &[1]).unwrap());
                (last > 1).then(|| ctx.progress().unwrap());
                eventually("the answer", || word_of(&region, 8 * last) == 2);
            } else {
                eventually("the last put", || word_of(&region, 8 * last) == 1);
                ctx.put(&remotes[0], 8 * last, &[2]).unwrap();
            }
        }
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn bursts_need_nothing_of_a_target_that_is_stopped() {
    launch("on").run(|job, ctx, _| {
        let pid = job.world().allgather(ctx, &std::process::id().to_ne_bytes()).unwrap();
        let pid = Pid::from_raw(i32::from_ne_bytes(pid[1][..].try_into().unwrap()));
        let region = toward_one_that_computes(job, ctx, 8 * 64, |ctx, to| {
            let traffic = Traffic::from_now(job.engine());
            kill(pid, Signal::SIGSTOP).unwrap();
            for round in 1..=200 {
                (0..64).for_each(|nth| ctx.put(to, 8 * nth, &[round]).unwrap());
                ctx.flush(1).unwrap();
            }
            kill(pid, Signal::SIGCONT).unwrap();
            assert_eq!(traffic.assert_on(&["cma"], Counter::Puts), 200 * 64);
        });
        assert!(job.rank() == 0 || bytes_of(&region, 8 * 63, 1) == [200]);
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn each_way_of_a_burst_keeps_the_order_of_a_fence() {
    launch("on").run(|job, ctx, _| {
        let _region = toward_one_that_computes(job, ctx, 16 * 64, |ctx, to| {
            let (traffic, mut round) = (Traffic::from_now(job.engine()), 0u64);
            let to = &to.clone().allow_waking();
            eventually("each way to have been taken", || {
                for _ in 0..100 {
                    for _ in 0..2 {
                        round += 1;
                        (0..64)
                            .for_each(|nth| ctx.put(to, 16 * nth, &round.to_ne_bytes()).unwrap());
                        ctx.fence().unwrap();
                    }
                    let mut back = [0; 16 * 64];
                    ctx.get(to, 0, &mut back).unwrap();
                    let expected = [round.to_ne_bytes(), [0; 8]].concat().repeat(64);
                    assert!(back == *expected, "round {round}");
                }
                [Counter::Scattered, Counter::Emulated].iter().all(|&it| traffic.total(it) > 1000)
            });
            assert_eq!(traffic.assert_on(&["cma", "posix"], Counter::Puts), 64 * round);
        });
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn what_follows_a_burst_finds_its_bytes() {
    for thread in ["on", "off"] {
        launch(thread).run(|job, ctx, _| {
            let shared = [(); 2].map(|()| Memory::Callers.share(job, ctx, 8 * 12));
            let (flag, flags) = Memory::Allocated.share(job, ctx, 8);
            let burst = |ctx: &mut Context, value: u64| {
                for nth in 0..24 {
                    ctx.put(&shared[nth / 3 % 2].1[1], 8 * (nth / 2), &value.to_ne_bytes())
                        .unwrap();
                }
            };
            if job.rank() == 0 {
                let (last, mut word) = (&shared[1].1[1], [0; 8]);
                wait_until_it_computes(ctx, &flag, last);
                let traffic = Traffic::from_now(job.engine());
                burst(ctx, 5);
                ctx.get(last, 8 * 11, &mut word).unwrap();
                assert_eq!(u64::from_ne_bytes(word), 5);
                traffic.assert_on(&["cma"], Counter::Scattered);
                burst(ctx, 9);
                let (blocks, done) =
                    ([0, 88].map(|remote| Block { local: 0, remote, len: 8 }), Completion::new());
                let five = job.engine().expose(vec![5u64]).unwrap();
                let posted = ctx.post_operation(last, &five, Operation::Put(&blocks), &done);
                assert_eq!(posted.unwrap(), Posted::Done);
                ctx.wait(&done).and_then(|()| ctx.flush(1)).unwrap();
                ctx.get(last, 8 * 11, &mut word).unwrap();
                assert_eq!(u64::from_ne_bytes(word), 5);
                burst(ctx, 6);
                ctx.put(&flags[1], 0, &[1]).unwrap();
                assert_eq!(ctx.fetch_atomic(last, 8 * 11, AtomicOp::Add, 1u64).unwrap(), 6);
                ctx.flush(1).unwrap();
            } else {
                compute(ctx, &flag, &flags[0]);
            }
            job.world().barrier(ctx).unwrap();
            assert!(job.rank() == 0 || word_of(&shared[1].0, 8 * 11) == 7);
        });
    }
}

#[test]
fn a_put_that_the_kernel_cannot_make_fails_the_flush_and_no_other_put() {
    #[repr(align(65536))]
    struct Page([u8; PAGE]);
    const PAGE: usize = 1 << 16;
    launch("off").run(|job, ctx, _| {
        let mut pages = Vec::from_iter((0..3).map(|_| Page([0; PAGE])));
        let start = pages.as_mut_ptr();
        // SAFETY: the pages outlive the region, and only the kernel writes to them.
        let (region, protect) = unsafe {
            let protect = move |rights| libc::mprotect(start.add(1).cast(), PAGE, rights);
            (job.engine().register(start.cast(), 3 * PAGE).unwrap(), protect)
        };
        assert_eq!(protect(libc::PROT_READ), 0);
        let to = &open_all(job, ctx, &region)[1 - job.rank()];
        for offset in (0..10).chain([PAGE, 2 * PAGE]) {
            ctx.put(to, offset, &[1]).unwrap();
        }
        let error = ctx.flush(to.rank()).unwrap_err();
        assert!(error.to_string().contains("not writable"), "{error}");
        ctx.flush(to.rank()).unwrap();
        job.world().barrier(ctx).unwrap();
        drop(region);
        assert_eq!(protect(libc::PROT_READ | libc::PROT_WRITE), 0);
        assert_eq!((pages[0].0[9], pages[1].0[0], pages[2].0[0]), (1, 0, 1));
    });
}

#[test]
fn a_burst_fails_if_its_region_or_its_owner_goes_before_the_copy() {
    let outcomes = launch("off").keep_going().fails(|set| {
        set.in_job(|job, ctx, _| {
            let pid = job.world().allgather(ctx, &std::process::id().to_ne_bytes()).unwrap();
            let (region, dropped) = Memory::Callers.share(job, ctx, 80);
            let (_kept, lost) = Memory::Callers.share(job, ctx, 80);
            let (flag, flags) = Memory::Allocated.share(job, ctx, 8);
            if job.rank() == 1 {
                eventually("the burst", || word_of(&flag, 0) != 0);
                drop(region);
                return crate::common::wait_to_be_killed();
            }
            (0..10).for_each(|nth| ctx.put(&dropped[1], 8 * nth, &[1]).unwrap());
            ctx.put(&flags[1], 0, &[1]).unwrap();
            eventually("the region to go", || dropped[1].is_stale());
            assert!(matches!(ctx.flush(1), Err(Error::Stale { rank: 1 })));

            (0..10).for_each(|nth| ctx.put(&lost[1], 8 * nth, &[1]).unwrap());
            let pid = Pid::from_raw(i32::from_ne_bytes(pid[1][..].try_into().unwrap()));
            kill(pid, Signal::SIGKILL).unwrap();
            eventually("the owner to die", || kill(pid, None).is_err());
            assert!(matches!(ctx.flush(1), Err(Error::PeerLost { rank: 1, .. })));
            println!("both have failed");
            std::process::exit(0);
        })
    });
    for outcome in outcomes {
        outcome.assert_says("both have failed");
    }
}

#[test]
fn a_target_that_pauses_between_its_polls_is_not_waited_for() {
    launch("on").run(|job, ctx, _| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 16);
        while job.rank() == 1 && word_of(&region, 0) == 0 {
            ctx.progress().unwrap();
            let_time_pass(Duration::from_micros(300));
        }
        if job.rank() == 0 {
            let takes_a_copy = |ctx: &mut Context| {
                let is_copy = ctx.way(&remotes[1], 8) == Way::Copy;
                ctx.put(&remotes[1], 8, &[1]).and_then(|()| ctx.flush(1)).unwrap();
                is_copy
            };
            eventually("copies over many polls", || (0..20_000).all(|_| takes_a_copy(ctx)));
            ctx.put(&remotes[1], 0, &[1]).unwrap();
        }
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn threads_that_flush_together_still_cover_each_others_bursts() {
    const THREADS: usize = 3;
    for thread in ["on", "off"] {
        launch(thread).run(|job, ctx, _| {
            let _region = toward_one_that_computes(job, ctx, THREADS * 8 * 32, |_, to| {
                let to = &to.clone().allow_waking();
                let (engine, started) = (job.engine(), [0; THREADS].map(AtomicU64::new));
                let work = |own: usize| {
                    let (other, mut reader) = ((own + 1) % THREADS, job.context().unwrap());
                    for round in 1..scaled(3000) as u64 {
                        let put = |it: &mut Context, nth| it.put(to, 8 * nth, &round.to_ne_bytes());
                        for nth in 32 * own..32 * (own + 1) {
                            engine.with_bound(|it| put(it, nth)).unwrap().unwrap();
                        }
                        started[own].store(round, SeqCst);
                        let (least, mut words) = (started[other].load(SeqCst), [0u64; 32]);
                        engine.flush_shared(Some(1)).unwrap();
                        reader.get(to, 8 * 32 * other, words.as_mut_bytes()).unwrap();
                        // A word that is being written may be torn, but not within its lowest byte.
                        let is_new = |&word: &u64| (word as u8).wrapping_sub(least as u8) < 128;
                        let has_run_ahead = started[other].load(SeqCst) > least + 100;
                        assert!(
                            has_run_ahead || words.iter().all(is_new),
                            "{words:?} after {least}"
                        );
                    }
                };
                let traffic = Traffic::from_now(engine);
                std::thread::scope(|scope| {
                    (0..THREADS).for_each(|own| _ = scope.spawn(move || work(own)))
                });
                assert!(traffic.assert_on(&["cma"], Counter::Scattered) > 0);
            });
            job.world().barrier(ctx).unwrap();
        });
    }
}
