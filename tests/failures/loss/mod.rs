//! Peers that die, stop or fall silent.

mod apart;
mod deaths;
mod frames;
mod greetings;
mod leaving;
mod pins;
mod shared_queue;
mod windows;

use crate::common::{Launch, Set, patience};
use ferry::{Context, Error, Job, Rank};
use nix::sys::signal::{Signal, raise};
use nix::unistd::Pid;
use std::time::Duration;
use zerocopy::{FromBytes, IntoBytes};

/// The contract's 2 s, stretched like every time-out on a machine that is emulated.
fn promised() -> Duration {
    patience() / 30
}

fn die() -> ! {
    raise(Signal::SIGKILL).unwrap();
    unreachable!()
}

#[track_caller]
fn assert_lost<T: std::fmt::Debug>(outcome: ferry::Result<T>, victim: Rank) {
    let names_it = matches!(outcome, Err(Error::PeerLost { rank, .. }) if rank == victim);
    assert!(names_it, "{outcome:?}");
}

/// By rank. Collective.
pub fn pids(job: &Job, ctx: &mut Context) -> Vec<Pid> {
    let all = job.world().allgather(ctx, std::process::id().as_bytes()).unwrap();
    all.iter().map(|bytes| Pid::from_raw(i32::read_from_bytes(bytes).unwrap())).collect()
}

pub fn wait_until_stopped(ctx: &mut Context, pid: Pid) {
    let is_stopped = |thread: std::io::Result<std::fs::DirEntry>| {
        std::fs::read_to_string(thread.unwrap().path().join("stat")).unwrap().contains(") T ")
    };
    ctx.wait_until(|| std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().all(is_stopped))
        .unwrap();
}

/// The survivors still reach each other, and none leaves before the others are done.
fn part(job: &Job, ctx: &mut Context, survivors: &[Rank]) {
    let (group, mut count) = (ferry::Group::new(job.engine(), survivors, 0).unwrap(), [1]);
    group.allreduce(ctx, &mut count, usize::wrapping_add).unwrap();
    assert_eq!(count, [survivors.len()]);
    let _ = group.barrier(ctx);
}

/// Runs a job in which the ranks that are not among `survivors` die.
fn survive(launch: Launch, survivors: &[Rank], body: impl Fn(&Job, &mut Context, &Set)) {
    let outputs = launch.fails(|set| {
        let job = Job::init(&set.config).unwrap();
        let mut ctx = job.context().unwrap();
        body(&job, &mut ctx, set);
        part(&job, &mut ctx, survivors);
    });
    for output in outputs {
        assert_eq!(output.finished(), survivors, "{output}");
        output.text.lines().filter(|line| line.contains(" after ")).for_each(|it| println!("{it}"));
    }
}
