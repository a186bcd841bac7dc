//! What the log says of a wait that makes no progress.

use crate::common::{Launch, Memory, Output, let_time_pass};
use ferry::window::{Lock, Window};
use ferry::{AtomicOp, Context, Job};
use nix::sys::signal::{Signal, kill};
use std::time::Duration;

const LATE: Duration = Duration::from_millis(1500);

/// On shared memory, and on tcp.
fn logs(ranks: usize, body: impl Fn(&Job, &mut Context)) -> Vec<(Output, &'static str)> {
    let launch = Launch::new(ranks).on(&["self,posix", "self,tcp"]).config("stall_warning=0.5");
    launch.run(|job, ctx, _| body(job, ctx)).into_iter().zip(["posix", "tcp on lo"]).collect()
}

#[track_caller]
fn assert_logged(output: &Output, rank: usize, what: &str) {
    let start = format!("rank {rank} has waited ");
    let says = |line: &str| line.contains(&start) && line.contains(&format!(" s for {what}"));
    assert!(output.text.lines().any(says), "no {what:?} of rank {rank} in: {output}");
}

#[test]
fn a_collective_and_a_fence_name_the_ranks_that_are_missing() {
    let outputs = logs(5, |job, ctx| {
        let window = Window::<u8>::allocate(&mut *ctx, job.world(), 1).unwrap();
        let mut other = job.context().unwrap();
        job.world().barrier(ctx).unwrap();
        if matches!(job.rank(), 2 | 3) {
            let_time_pass(LATE);
        }
        std::thread::scope(|scope| {
            scope.spawn(|| window.fence(&mut other, |_| Ok(())).unwrap());
            job.world().barrier(ctx).unwrap();
        });
        window.free(ctx).unwrap();
    });
    for (output, lane) in outputs {
        for rank in [0, 1, 4] {
            assert_logged(
                &output,
                rank,
                "the barrier of 5 ranks, from which ranks [2, 3] are missing",
            );
            let fence =
                if lane == "posix" { "a fence, from which ranks [2, 3] are" } else { "a fence" };
            assert_logged(&output, rank, fence);
        }
    }
}

#[test]
fn only_a_server_waits_for_anyone_in_silence() {
    let outputs = logs(2, |job, ctx| {
        let listen = || job.engine().listen("127.0.0.1:0", "only for this test", |_, _| true);
        let _listener = (job.rank() == 0).then(|| listen().unwrap());
        job.world().barrier(ctx).unwrap();
        let start = std::time::Instant::now();
        ctx.wait_until(|| start.elapsed() > LATE).unwrap();
    });
    for (output, _) in outputs {
        assert_logged(&output, 1, "any rank");
        let mut lines = output.text.lines().filter(|it| it.contains("rank 0 has waited"));
        assert!(lines.all(|it| !it.contains("any rank")), "{output}");
    }
}

#[test]
fn a_lock_names_its_holder() {
    let outputs = logs(3, |job, ctx| {
        let window = Window::<u8>::allocate(&mut *ctx, job.world(), 1).unwrap();
        if job.rank() == 1 {
            ctx.recv(0).unwrap();
        }
        if job.rank() > 0 {
            let locked = window.lock(&mut *ctx, 0, Lock::Exclusive, |epoch| {
                epoch.get(0, 0, &mut [0])?;
                if job.rank() == 2 {
                    epoch.with_context(|ctx| ctx.send(1, 0, &[], &[]))?;
                    let_time_pass(LATE);
                }
                Ok(())
            });
            locked.unwrap();
        }
        window.free(ctx).unwrap();
    });
    for (output, lane) in outputs {
        // Where the lock is not mapped, its owner knows.
        let rank = usize::from(lane == "posix");
        assert_logged(
            &output,
            rank,
            "an exclusive lock on the window of rank 0, held by ranks [2]",
        );
    }
}

#[test]
fn an_operation_names_its_rank_and_lane() {
    let outputs = logs(2, |job, ctx| {
        let (_region, remotes) = Memory::Callers.share(job, ctx, 8);
        let other = crate::loss::pids(job, ctx)[1];
        if job.rank() == 0 {
            kill(other, Signal::SIGSTOP).unwrap();
            crate::loss::wait_until_stopped(ctx, other);
            std::thread::spawn(move || (let_time_pass(LATE), kill(other, Signal::SIGCONT)));
            ctx.fetch_atomic(&remotes[1], 0, AtomicOp::Add, 1u64).unwrap();
        }
        job.world().barrier(ctx).unwrap();
    });
    for (output, lane) in outputs {
        let need = format!("replies from rank 1 over {lane} (its process is stopped)");
        assert_logged(&output, 0, &format!("operations of context 0, which need {need}"));
    }
}

#[test]
fn quiescence_says_what_is_left_and_a_wait_that_advances_says_nothing() {
    let launch = Launch::new(1).on(&["self,posix"]).config("stall_warning=0.5");
    for output in launch.run(|job, ctx, _| {
        job.engine().on(0, |_, _| ()).unwrap();
        let (mut sender, activity) = (job.context().unwrap(), job.engine().activity());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let_time_pass(LATE);
                drop(activity);
            });
            job.quiesce(ctx).unwrap();
        });
        let (start, mut sent) = (std::time::Instant::now(), Duration::ZERO);
        let is_over = || {
            if start.elapsed() > sent + LATE / 30 {
                sent = start.elapsed();
                let _ = sender.post(0, 0, &[], &[]).unwrap();
            }
            sender.progress().unwrap();
            sent > LATE
        };
        ctx.wait_until(is_over).unwrap();
    }) {
        assert_logged(
            &output,
            0,
            "quiescence; the job has 0 messages that no handler has seen, 1 act",
        );
        assert!(!output.text.contains("any rank"), "{output}");
    }
}

#[test]
fn a_receive_names_its_tag() {
    let outputs = logs(2, |job, ctx| {
        if job.rank() == 0 {
            ctx.recv(7).and_then(|_| ctx.recv_from(Some(1), 8, None)).unwrap();
        }
        for tag in (7..=8).filter(|_| job.rank() == 1) {
            let_time_pass(LATE);
            ctx.send(0, tag, &[], &[]).unwrap();
            ctx.send_queued();
        }
    });
    for (output, _) in outputs {
        assert_logged(&output, 0, "a message with tag 7 from any rank, on context 0");
        assert_logged(&output, 0, "a message with tag 8; it depends on rank 1");
    }
}
