//! How tests wait. They wait for conditions, and only this file may sleep.

use super::patience;
use ferry::{Context, Rank, Tag};
use nix::unistd::Pid;
use std::path::Path;
use std::time::{Duration, Instant};

const ABOUT_TO_WAIT: Tag = 77;

/// Polls until `condition` holds, and makes no progress meanwhile.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < patience(), "timed out waiting for {what}");
        std::thread::sleep(Duration::from_micros(500));
    }
}

/// The one way to sleep. It is only for tests of time itself, such as a stall that is longer than a
/// time-out, or a sweep of delays across one.
pub fn let_time_pass(time: Duration) {
    std::thread::sleep(time);
}

/// For a process that another one is about to end.
#[track_caller]
pub fn wait_to_be_killed() {
    eventually("this process to be killed", || false);
}

/// Waits until each thread of `process`, other than the caller, has been seen blocked in the kernel
/// or has ended. A wait in ferry comes to that after a short spin.
#[track_caller]
pub fn wait_until_blocked(process: Pid) {
    poll_until_blocked(process, || ());
}

/// Works like [`wait_until_blocked`], for threads that may first need progress from `ctx`.
#[track_caller]
pub fn progress_until_blocked(ctx: &mut Context, process: Pid) {
    poll_until_blocked(process, || _ = ctx.progress().unwrap());
}

#[track_caller]
fn poll_until_blocked(process: Pid, mut meanwhile: impl FnMut()) {
    // On a busy machine, a thread that takes short naps is nearly always found waiting for a core.
    const NAPS: u64 = 3;
    let own = nix::unistd::gettid().to_string();
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).unwrap();
    let others = threads.map(|thread| thread.unwrap().path()).filter(|path| !path.ends_with(&own));
    let mut running = Vec::from_iter(others.filter_map(|path| Some((naps_so_far(&path)?, path))));
    eventually("every thread to block", || {
        meanwhile();
        running.retain(|(first, path)| naps_so_far(path).is_some_and(|naps| naps < first + NAPS));
        running.is_empty()
    });
}

/// How often a thread has blocked, or `None` if it is blocked now or has ended.
fn naps_so_far(thread: &Path) -> Option<u64> {
    let status = std::fs::read_to_string(thread.join("status")).ok()?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let is_blocked = field("State:")?.starts_with(['S', 'Z', 'X']);
    (!is_blocked).then(|| field("voluntary_ctxt_switches:").unwrap().parse().unwrap())
}

/// Tells `rank` that the caller's next call is the one that [`wait_for_waiter`] looks for.
pub fn announce_wait(ctx: &mut Context, rank: Rank) {
    ctx.send(rank, ABOUT_TO_WAIT, &[], &std::process::id().to_ne_bytes()).unwrap();
}

/// Waits until some rank has called [`announce_wait`], and is blocked in its next call.
#[track_caller]
pub fn wait_for_waiter(ctx: &mut Context) {
    let pid = ctx.recv(ABOUT_TO_WAIT).unwrap().payload().try_into().unwrap();
    progress_until_blocked(ctx, Pid::from_raw(i32::from_ne_bytes(pid)));
}
