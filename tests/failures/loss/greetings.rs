//! A living rank that cannot answer a new context, because it has no descriptor left.

use super::assert_lost;
use crate::common::{Launch, Memory, let_time_pass};
use ferry::{AtomicOp, Context, Job};
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use std::time::Duration;

/// What a fresh context of rank 0 gets from rank 1, while that has no descriptors for `time`.
fn ask(job: &Job, ctx: &mut Context, time: Duration) -> Option<ferry::Result<u64>> {
    let (_region, remotes) = Memory::Callers.share(job, ctx, 8);
    let (mut fresh, (soft, hard)) = (job.context().unwrap(), getrlimit(RLIMIT_NOFILE).unwrap());
    if job.rank() == 0 {
        ctx.recv(0).unwrap();
        let outcome = fresh.fetch_atomic(&remotes[1], 0, AtomicOp::Add, 1u64);
        let _ = ctx.send(1, 0, &[], &[]);
        return Some(outcome);
    }
    // The link has to exist beforehand.
    ctx.send(0, 1, &[], &[]).unwrap();
    setrlimit(RLIMIT_NOFILE, 0, hard).unwrap();
    ctx.send(0, 0, &[], &[]).unwrap();
    let_time_pass(time);
    setrlimit(RLIMIT_NOFILE, soft, hard).unwrap();
    // It ends with rank 0's word, or with its leaving.
    let _ = ctx.recv(0);
    None
}

#[test]
fn the_greeter_gives_up_and_names_the_rank() {
    Launch::new(2).on(&["self,posix", "self,tcp"]).config("peer_timeout=1").run_bare(|set| {
        let job = Job::init(&set.config).unwrap();
        if let Some(outcome) = ask(&job, &mut job.context().unwrap(), Duration::from_secs(4)) {
            let text = format!("{outcome:?}");
            assert!(text.contains(&format!("a greeting over {}", set.lane())), "{text}");
            assert_lost(outcome, 1);
        }
    });
}

#[test]
fn it_is_answered_once_there_are_descriptors_again() {
    Launch::new(2).on(&["self,posix", "self,tcp"]).run(|job, ctx, _| {
        ask(job, ctx, Duration::from_millis(500))
            .inspect(|old| assert_eq!(old.clone().unwrap(), 0));
    });
}

#[test]
fn a_sender_without_descriptors_names_the_limit_and_loses_nobody() {
    Launch::new(2).on(&["self,posix"]).config("rings=off").run_bare(|set| {
        let job = Job::init(&set.config).unwrap();
        let (mut ctx, other) = (job.context().unwrap(), 1 - job.rank());
        ctx.send(other, 0, &[], &[]).and_then(|()| ctx.recv(0)).unwrap();
        job.world().barrier(&mut ctx).unwrap();
        if job.rank() == 0 {
            let (soft, hard) = getrlimit(RLIMIT_NOFILE).unwrap();
            setrlimit(RLIMIT_NOFILE, 0, hard).unwrap();
            let sent = ctx.send(1, 0, &[], &[7; 1000]).and_then(|()| ctx.send(1, 0, &[], &[]));
            setrlimit(RLIMIT_NOFILE, soft, hard).unwrap();
            assert!(
                sent.as_ref().is_err_and(|it| it.to_string().contains("ulimit -n")),
                "{sent:?}"
            );
            job.engine().check_peer(1).unwrap();
        }
        job.world().barrier(&mut ctx).unwrap();
    });
}
