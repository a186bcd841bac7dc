//! Ranks whose processes the others cannot look at, so that only the network tells how they are.

use super::{assert_lost, die, part, pids, promised, survive};
use crate::common::{
    FERRY, Launch, Memory, TWO_HOSTS, Traffic, announce_wait, can_make_hosts, has_verbs,
    let_time_pass, wait_for_waiter,
};
use ferry::window::{self, Lock, Window};
use ferry::{AtomicOp, Counter, Job};
use nix::sys::signal::{Signal, kill};
use std::process::Command;
use std::time::{Duration, Instant};

/// Two hosts of two ranks. Where there is a NIC, each rank is walled off from the others' memory.
fn apart() -> Option<(Launch, &'static str)> {
    if has_verbs() {
        let script = r#"n=$2; shift 2; exec "$0" run --keep-going -n "$n" -- unshare --ipc "$@""#;
        return Some((Launch::new(4).launcher(&["sh", "-c", script, FERRY]), "rc_verbs"));
    }
    let launch = Launch::new(4).on(&["any"]).config("memory_domains=^ib; devices=link0");
    can_make_hosts().then(|| (launch.launcher(&[TWO_HOSTS, FERRY, "--keep-going"]), "tcp"))
}

#[test]
fn a_rank_that_is_stopped_for_20_seconds_is_not_lost() {
    let Some((launch, lane)) = apart() else { return };
    launch.run(|job, ctx, _| {
        let _listener = job.engine().on_loss(|_, _, error| panic!("{error}"));
        let ((_region, remotes), pids) = (Memory::Callers.share(job, ctx, 8), pids(job, ctx));
        let (start, traffic) = (Instant::now(), Traffic::from_now(job.engine()));
        job.world().gather(ctx, 0, &[]).unwrap();
        if job.rank() == 0 {
            kill(pids[1], Signal::SIGSTOP).unwrap();
            super::wait_until_stopped(ctx, pids[1]);
            std::thread::spawn(move || {
                let_time_pass(Duration::from_secs(20));
                kill(pids[1], Signal::SIGCONT).unwrap();
            });
            (2..4).for_each(|rank| ctx.send(rank, 0, &[], &[]).unwrap());
        } else if job.rank() > 1 {
            ctx.recv(0).unwrap();
        }
        // One on links that exist, and one that has to connect first.
        let mut fresh = (job.rank() == 3).then(|| job.context().unwrap());
        if job.rank() != 1 {
            let ctx = fresh.as_mut().unwrap_or(ctx);
            ctx.fetch_atomic(&remotes[1], 0, AtomicOp::Add, 1u64).unwrap();
            assert!(start.elapsed() > Duration::from_secs(15));
        }
        job.world().barrier(ctx).unwrap();
        if job.rank() > 1 {
            traffic.assert_on(&[lane], Counter::Atomics);
        }
    });
}

#[test]
fn a_death_reaches_those_that_wait_for_it_and_those_that_never_spoke_to_it() {
    let Some((launch, lane)) = apart() else { return };
    // No NIC reports a rank that dies before it is connected.
    survive(launch.config("peer_timeout=25"), &[0, 1, 2], |job, ctx, _| {
        let traffic = Traffic::from_now(job.engine());
        if job.rank() == 3 {
            ctx.recv(0).unwrap();
            die();
        }
        assert!(!job.engine().shares_host_with(job.rank() ^ 2).unwrap());
        let start = Instant::now();
        if job.rank() == 0 {
            let sent = ctx.message(3, 0).send_async([0; 8]).wait(ctx);
            assert_lost(sent.and_then(|()| ctx.wait_for(&[3], || false)), 3);
            traffic.assert_on(&[lane], Counter::Messages);
        } else {
            assert_lost(ctx.recv(0), 3);
        }
        println!("rank {} knew of the death after {:.2?}", job.rank(), start.elapsed());
        let limit = if has_verbs() { Duration::from_secs(25) } else { Duration::ZERO };
        assert!(start.elapsed() < limit + promised());
        assert_lost(ctx.send(3, 0, &[], &[]), 3);
    });
}

/// Before Linux 6.15 the pause between resends has no limit, so ferry waits up to twice as long.
fn extra_on_older_kernels(timeout: Duration) -> Duration {
    let has_limit = std::fs::exists("/proc/sys/net/ipv4/tcp_rto_max_ms").unwrap();
    if has_limit { Duration::ZERO } else { timeout }
}

#[test]
fn a_cut_link_parts_the_hosts_and_each_goes_on() {
    const TIMEOUT: Duration = Duration::from_secs(2);
    let Some((launch, _)) = apart() else { return };
    let outputs = launch.on(&["any"]).config("peer_timeout=2").run_bare(|set| {
        let job = Job::init(&set.config).unwrap();
        let (mut ctx, rank) = (job.context().unwrap(), job.rank());
        let (_region, remotes) = Memory::Callers.share(&job, &mut ctx, 8);
        let window = Window::<u8>::allocate(&mut ctx, job.world(), 1).unwrap();
        let add = |ctx: &mut ferry::Context, to: usize| {
            ctx.fetch_atomic(&remotes[to], 0, AtomicOp::Add, 1u64)
        };
        (0..4).for_each(|to| _ = add(&mut ctx, to).unwrap());
        // A link that is idle for longer than the time-out is not silent.
        let start = Instant::now();
        ctx.wait_until(|| start.elapsed() > TIMEOUT + TIMEOUT / 4).unwrap();
        if rank == 2 {
            let held = window.lock(&mut ctx, 0, Lock::Exclusive, |epoch| {
                epoch.get(0, 0, &mut [0])?;
                epoch.with_context(|ctx| job.world().barrier(ctx))?;
                // Rank 1 waits for the lock. Only then do the others begin, since it has to serve them.
                epoch.with_context(|ctx| {
                    wait_for_waiter(ctx);
                    [0, 3].into_iter().try_for_each(|other| {
                        ctx.send(other, 0, &[], &[]).and_then(|()| ctx.recv(0)).map(drop)
                    })
                })?;
                let cut = Command::new("ip").args(["link", "set", "link0", "down"]).status();
                assert!(cut.unwrap().success());
                Ok(())
            });
            assert!(matches!(
                held,
                Err(window::Error::Engine(ferry::Error::PeerLost { rank: 0, .. }))
            ));
        } else {
            job.world().barrier(&mut ctx).unwrap();
            if rank == 1 {
                announce_wait(&mut ctx, 2);
            } else {
                ctx.recv(0).and_then(|_| ctx.send(2, 0, &[], &[])).unwrap();
            }
            let mut answered = Instant::now();
            if rank == 1 {
                let locked = window.lock(&mut ctx, 0, Lock::Shared, |_| Ok(()));
                assert!(matches!(locked, Err(window::Error::HolderLost { rank: 2 })), "{locked:?}");
            }
            while add(&mut ctx, rank ^ 2).is_ok() {
                answered = Instant::now();
            }
            println!("rank {rank} gave up after {:.2?}", answered.elapsed());
            assert!(answered.elapsed() < TIMEOUT + promised() + extra_on_older_kernels(TIMEOUT));
        }
        let error = add(&mut ctx, rank ^ 2).unwrap_err();
        assert!(error.to_string().contains("not answered over tcp on link0 for 2s"), "{error}");
        assert_lost::<()>(Err(error), rank ^ 2);
        add(&mut ctx, rank ^ 1).unwrap();
        part(&job, &mut ctx, &[rank & 2, rank | 1]);
    });
    outputs.iter().for_each(|output| println!("{}", output.text));
}
