//! Children of a rank.

use crate::common::{Launch, Memory, patience};
use crate::surroundings::{descriptors, listening, work_on};
use ferry::window::{self, Lock, Window};
use ferry::{AtomicOp, Config, Engine, EngineOptions, Error, Job};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `body` in a child that ends through `exit`. The parent gets `state` back.
fn in_child<T>(state: T, body: impl FnOnce(T)) -> T {
    // SAFETY: what a child of a threaded process can do with ferry is the subject of the test.
    match unsafe { fork() }.unwrap() {
        ForkResult::Child => {
            nix::unistd::alarm::set(patience().as_secs() as u32);
            std::process::exit(catch_unwind(AssertUnwindSafe(|| body(state))).is_err().into())
        }
        ForkResult::Parent { child } => {
            assert_eq!(waitpid(child, None).unwrap(), WaitStatus::Exited(child, 0));
            state
        }
    }
}

#[track_caller]
fn refused<T, E: Into<window::Error>>(outcome: Result<T, E>) {
    let error = outcome.err().map(Into::into);
    assert!(matches!(error, Some(window::Error::Engine(Error::Forked))), "{error:?}");
}

#[test]
fn a_child_gets_errors_and_its_parent_goes_on() {
    Launch::new(2).run_bare(|set| {
        let job = Job::init(&set.config).unwrap();
        let (mut ctx, other) = (job.context().unwrap(), 1 - job.rank());
        let (region, remotes) = Memory::Callers.share(&job, &mut ctx, 1 << 20);
        let window = Window::<u64>::allocate(&mut ctx, job.world(), 1).unwrap();
        let pollers = job.engine().spawn_pollers(1, &[5]).unwrap();
        job.engine().with_bound(|_| ()).unwrap();
        // Enough for a ring, whose position a child would get wrong.
        for _ in 0..1000 {
            ctx.send(other, 1, &[], &[]).and_then(|()| ctx.recv(1)).unwrap();
        }
        // Unflushed at the fork, and to be applied once.
        ctx.atomic(&remotes[other], 0, AtomicOp::Add, 1u64).unwrap();

        let mut all = (job, ctx, region, window, pollers);
        all = in_child(all, std::mem::forget);
        all = in_child(all, drop);
        all = in_child(all, |(job, mut ctx, _region, window, _pollers)| {
            let (engine, remote) = (job.engine().clone(), &remotes[other]);
            refused(ctx.send(other, 1, b"child", &[]));
            refused(ctx.post(other, 1, b"child", &[]));
            refused(ctx.message(other, 1).more().send(&[]));
            refused(ctx.send(other, 1, &[], &[0; 1 << 20]));
            refused(ctx.recv(2));
            refused(ctx.progress());
            refused(ctx.prepare_to_sleep());
            refused(ctx.put(remote, 0, &[9; 8]));
            refused(ctx.put(remote, 0, &[9; 1 << 20]));
            refused(ctx.get(remote, 0, &mut [0; 8]));
            refused(ctx.fetch_atomic(remote, 0, AtomicOp::Add, 1u64));
            refused(ctx.flush(other));
            refused(job.world().barrier(&mut ctx));
            refused(window.lock(&mut ctx, other, Lock::Exclusive, |_| Ok(())));
            refused(window.lock_all(&mut ctx, |_| Ok(())));
            refused(window.fence(&mut ctx, |_| Ok(())));
            refused(window.free(&mut ctx));
            refused(Window::<u8>::allocate(&mut ctx, job.world(), 1));
            refused(engine.context());
            refused(engine.shared_context(5));
            refused(engine.with_bound(|_| ()));
            refused(engine.allocate(1));
            refused(Engine::open(EngineOptions::new(Config::parse(&set.config).unwrap())));
            refused(job.finalize(ctx));
            assert!(Job::init(&set.config).unwrap_err().to_string().contains("fork"));
        });

        let (job, mut ctx, _region, window, _) = all;
        assert_eq!(ctx.fetch_atomic(&remotes[other], 0, AtomicOp::Add, 0u64).unwrap(), 1);
        ctx.send(other, 1, b"parent", &[]).unwrap();
        assert_eq!(ctx.recv(1).unwrap().header(), b"parent");
        window.fence(&mut ctx, |epoch| epoch.put(other, 0, &[1])).unwrap();
        window.free(&mut ctx).unwrap();
        work_on(&job, &mut ctx, set.lane(), Memory::Callers.bulk_lane(set));
        job.finalize(ctx).unwrap();
    });
}

#[test]
fn a_child_that_unwinds_through_an_epoch_leaves_the_lock_with_its_parent() {
    Launch::new(2).run(|job, ctx, _| {
        let window = Window::<u64>::allocate(&mut *ctx, job.world(), 1).unwrap();
        let parent = std::process::id();
        for _ in 0..10 {
            let outcome = window.lock(&mut *ctx, 0, Lock::Exclusive, |epoch| {
                let before = epoch.fetch_and_op(0, 0, 0, window::Op::Sum)?;
                // SAFETY: as in `in_child`.
                if let ForkResult::Parent { child } = unsafe { fork() }.unwrap() {
                    assert_eq!(waitpid(child, None).unwrap(), WaitStatus::Exited(child, 0));
                    epoch.put(0, 0, &[before + 1])?;
                }
                Ok(())
            });
            if std::process::id() != parent {
                refused(outcome);
                drop(window);
                std::process::exit(0);
            }
            outcome.unwrap();
        }
        job.world().barrier(ctx).unwrap();
        let total =
            window.lock_all(&mut *ctx, |epoch| epoch.fetch_and_op(0, 0, 0, window::Op::Sum));
        assert_eq!(total.unwrap(), 20);
        window.free(ctx).unwrap();
    });
}

#[test]
fn a_child_of_a_process_whose_engine_has_closed_may_open_one() {
    Launch::new(1).run_bare(|set| {
        let use_ferry = |()| {
            let job = Job::init(&format!("{}; bootstrap=single", set.config)).unwrap();
            let mut ctx = job.context().unwrap();
            let mut second = job.context().unwrap();
            std::thread::scope(|scope| {
                scope.spawn(move || second.recv(0).unwrap());
                ctx.send(ferry::Port::new(0, 1), 0, &[], &[]).unwrap();
                job.quiesce(&mut ctx).unwrap();
            });
            job.finalize(ctx).unwrap();
        };
        use_ferry(());
        in_child((), use_ferry);
    });
}

#[test]
fn a_child_holds_no_socket_of_the_tcp_lane() {
    Launch::new(2).on(&["self,tcp"]).run_bare(|set| {
        let sockets =
            || Vec::from_iter(descriptors().into_iter().filter(|it| it.1.starts_with("socket:")));
        let launchers = sockets();
        set.in_job(|job, ctx, _| {
            work_on(job, ctx, "tcp", "tcp");
            assert!(sockets().len() > launchers.len() + 2 && listening().len() == 1);
            in_child((), |()| {
                assert!(sockets().iter().all(|it| launchers.iter().any(|old| old.1 == it.1)))
            });
            work_on(job, ctx, "tcp", "tcp");
        });
    });
}
