//! Windows give back what they take, and fail together when something runs out.

use crate::common::{FERRY, Launch, run, scaled, skip};
use crate::fixture::{FLAVORS, Fixture};
use ferry::window::{Flavor, Hints, Memory, Window};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

fn status_in_bytes(field: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().next().unwrap().parse::<u64>().unwrap() << 10
}

/// Without those in /proc, which a check on a neighbour opens for a moment.
fn descriptors() -> Vec<std::path::PathBuf> {
    let entries = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    let targets = entries.filter_map(|entry| std::fs::read_link(entry.path()).ok());
    targets.filter(|target| !target.starts_with("/proc")).collect()
}

#[test]
fn ten_thousand_windows_and_contexts_leave_nothing() {
    // A link takes a ring, and a descriptor for it, whenever it first gets busy.
    Launch::new(2).on(&["self,posix,cma", "self,tcp"]).config("rings=off").run(|job, first, _| {
        // Else this context connects when the peer finalizes, which may be while we count.
        job.world().barrier(first).unwrap();
        let churn = |windows: usize| {
            for flavor in FLAVORS.into_iter().cycle().take(windows) {
                let (mut ctx, other) = (job.context().unwrap(), 1 - job.rank());
                let it = Fixture::<u8>::new(job, &mut ctx, flavor, 4096, "").unwrap();
                it.window
                    .lock_all(&mut ctx, |epoch| epoch.put(other, it.starts[other], &[1]))
                    .unwrap();
                it.window.free(&mut ctx).unwrap();
            }
            (
                descriptors(),
                status_in_bytes("RssAnon:"),
                std::fs::read("/proc/self/maps").unwrap().len(),
            )
        };
        let (before, after) = (churn(scaled(400)), churn(scaled(10_000)));
        // A thread's first sleep opens one descriptor. Of the engine's segments, the first stays
        // for its control page, and the last is in use.
        let is_segment = |it: &&std::path::PathBuf| it.to_string_lossy().contains("memfd:ferry");
        let [segments_before, segments] =
            [&before, &after].map(|it| it.0.iter().filter(is_segment).count());
        assert!(
            segments <= 2
                && after.0.len() - segments <= before.0.len() - segments_before + 1
                && after.1 < before.1 + (512 << 10)
                && after.2 < before.2 + 1000,
            "{before:?} {after:?}"
        );
    });
}

#[test]
fn freeing_a_dynamic_window_drops_its_pieces() {
    Launch::new(2).run(|job, ctx, _| {
        let it = Fixture::<u8>::new(job, ctx, Flavor::Dynamic, 40 << 20, "").unwrap();
        let touch = |epoch: &mut ferry::window::Epoch<'_, '_, u8>| {
            (0..2).try_for_each(|rank| epoch.put(rank, it.starts[rank], &[1]))
        };
        it.window.fence(&mut *ctx, touch).unwrap();
        let before = status_in_bytes("VmData:");
        it.window.free(ctx).unwrap();
        assert!(status_in_bytes("VmData:") < before - (30 << 20));
    });
}

#[test]
fn when_something_runs_out_every_rank_hears_and_old_windows_work() {
    if std::env::var_os("FERRY_TEST_NIC_SET").is_some() {
        return skip("the model takes descriptors for each connection, and a NIC does not");
    }
    Launch::new(2).run(|job, ctx, _| {
        job.world().barrier(ctx).unwrap();
        let limits =
            [Resource::RLIMIT_NOFILE, Resource::RLIMIT_AS].map(|it| (it, getrlimit(it).unwrap()));
        if job.rank() == 1 {
            setrlimit(limits[0].0, descriptors().len() as u64 + 3, limits[0].1.1).unwrap();
            setrlimit(limits[1].0, status_in_bytes("VmSize:") + (200 << 20), limits[1].1.1)
                .unwrap();
        }
        let len = if job.rank() == 1 { 16 << 20 } else { 1 };
        let windows: Vec<_> =
            std::iter::from_fn(|| Window::<u8>::allocate(&mut *ctx, job.world(), len).ok())
                .collect();
        assert!((4..14).contains(&windows.len()), "{}", windows.len());
        for mut window in windows {
            window.fence(&mut *ctx, |epoch| epoch.put(1 - job.rank(), 0, &[1])).unwrap();
            assert_eq!(window.exclusive(&mut *ctx, |own| own[0]).unwrap(), 1);
            job.world().barrier(ctx).unwrap();
        }
        limits.into_iter().for_each(|(it, (soft, hard))| setrlimit(it, soft, hard).unwrap());
    });
}

#[test]
fn a_small_dev_shm_gives_working_memory_or_an_error_and_no_sigbus() {
    let script = "mount -t tmpfs -o size=64m small /dev/shm && exec \"$@\"";
    let small = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"];
    if std::env::var_os("PMI_RANK").is_none()
        && run(std::process::Command::new(small[0]).args(&small[1..]).arg("true")).code != Some(0)
    {
        return skip("this user may not make a mount namespace");
    }
    let launcher = [&small[..], &[FERRY, "run"]].concat();
    Launch::new(2).on(&["self,posix,cma", "self,tcp"]).launcher(&launcher).run(|job, ctx, _| {
        let len = (128 << 20) * job.rank();
        for memory in [Memory::Allocate(len), Memory::Shared(len)] {
            let mut window =
                Window::new(&mut *ctx, job.world(), memory, &Hints::new(job.engine())).unwrap();
            window.exclusive(&mut *ctx, |own| own.fill(7u8)).unwrap();
            let mut last = [0];
            window.fence(&mut *ctx, |epoch| epoch.get(1, (128 << 20) - 1, &mut last)).unwrap();
            assert_eq!(last, [7]);
        }
        let in_a_file = Hints::new(job.engine()).with("window_dir=/dev/shm").unwrap();
        let error =
            Window::<u8>::new(ctx, job.world(), Memory::Allocate(len), &in_a_file).unwrap_err();
        assert!(error.to_string().contains("No space left"), "{error}");
    });
}

/// Keeps every call waiting until it is opened.
#[derive(Default)]
struct Gate {
    is_open: AtomicBool,
    calls: AtomicUsize,
    tries: AtomicUsize,
}

impl ferry::Service for Gate {
    fn serve(&self, call: &mut ferry::Call<'_>) -> ferry::Outcome {
        self.calls.fetch_add(usize::from(std::mem::replace(call.memo, 1) == 0), SeqCst);
        self.tries.fetch_add(1, SeqCst);
        if self.is_open.load(SeqCst) { ferry::Outcome::Done } else { ferry::Outcome::Again }
    }
}

#[test]
fn the_calls_that_wait_aside_have_a_bound() {
    const CALLS: usize = 1500;
    Launch::new(2).on(&["self,tcp"]).run(|job, ctx, _| {
        let (region, remotes) = crate::common::Memory::Callers.share(job, ctx, 8);
        let gate = std::sync::Arc::new(Gate::default());
        region.set_service(gate.clone());
        job.world().barrier(ctx).unwrap();
        if job.rank() == 0 {
            let traffic = crate::common::Traffic::from_now(job.engine());
            for question in [ferry::Question::new(0, 0).aside(); CALLS] {
                // SAFETY: it has no body and no answer.
                let started = unsafe {
                    ctx.start_call(&remotes[1], question, |_| (), ferry::Answer::None, None)
                };
                started.unwrap();
            }
            ctx.flush(1).unwrap();
            assert_eq!(traffic.assert_on(&["tcp"], ferry::Counter::Calls), CALLS as u64);
        } else {
            ctx.wait_until(|| gate.calls.load(SeqCst) > 1024).unwrap();
            let tries = gate.tries.load(SeqCst);
            ctx.wait_until(|| gate.tries.load(SeqCst) > tries + 20 * CALLS).unwrap();
            assert_eq!(gate.calls.load(SeqCst), 1025);
            gate.is_open.store(true, SeqCst);
            ctx.wait_until(|| gate.calls.load(SeqCst) == CALLS).unwrap();
        }
        job.world().barrier(ctx).unwrap();
    });
}
