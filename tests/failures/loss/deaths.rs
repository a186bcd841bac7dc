//! A rank on this host dies.

use super::{assert_lost, die, pids, promised, survive};
use crate::common::{
    FERRY, Launch, Memory, Traffic, can_make_hosts, eventually, let_time_pass, wait_until_blocked,
};
use ferry::window::raw::{Assertions, Part, RawWindow};
use ferry::window::{self, Hints, Lock, Via, Window};
use ferry::{AtomicOp, Completion, Context, Counter, Error, Group, Job, Port, Stage};
use nix::unistd::Pid;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

type Wait = fn(&Job, &mut Context, &Group, Window<u64>) -> window::Result<()>;

/// Each depends on rank 2.
const WAITS: &[(&str, Wait)] = &[
    ("barrier", |_, ctx, group, _| Ok(group.barrier(ctx)?)),
    ("broadcast", |_, ctx, group, _| Ok(group.broadcast(ctx, 2, &mut [0u8])?)),
    ("allgather", |_, ctx, group, _| Ok(group.allgather(ctx, &[1]).map(drop)?)),
    ("allreduce", |_, ctx, group, _| Ok(group.allreduce(ctx, &mut [1u8], u8::max)?)),
    ("quiesce", |job, ctx, _, _| Ok(job.quiesce(ctx)?)),
    ("recv", |_, ctx, _, _| Ok(ctx.recv(9).map(drop)?)),
    ("a new window", |_, ctx, group, _| Window::<u8>::allocate(ctx, group, 1).map(drop)),
    ("free", |_, ctx, _, window| window.free(ctx).map(drop)),
    ("fence", |_, ctx, _, window| window.fence(ctx, |_| Ok(()))),
    ("start", |_, ctx, _, window| window.access(ctx, &[2], |_| Ok(()))),
    ("wait", |_, ctx, _, window| window.expose(ctx, &[2], |_| Ok(()))),
    ("signal", |_, ctx, _, window| window.wait_signal(ctx, 0, 1).map(drop)),
];

/// The caller goes on, and is killed wherever it is when `wait` returns on another thread.
fn die_after(wait: impl FnOnce() + Send + 'static) {
    std::thread::spawn(move || {
        wait();
        die()
    });
}

#[test]
fn every_wait_that_depends_on_it_names_it_in_time() {
    survive(Launch::new(3).keep_going(), &[0, 1], |job, ctx, _| {
        let with_window = |&(name, wait)| {
            let window = Window::allocate(&mut *ctx, job.world(), 1).unwrap();
            (name, wait, job.context().unwrap(), job.world().duplicate(), window)
        };
        let waits: Vec<(&str, Wait, _, _, _)> = WAITS.iter().map(with_window).collect();
        job.world().gather(ctx, 2, &[]).unwrap();
        if job.rank() == 2 {
            (0..2).for_each(|_| _ = ctx.recv(0).unwrap());
            die();
        }
        let start = &OnceLock::<Instant>::new();
        std::thread::scope(|scope| {
            for (name, wait, mut ctx, group, window) in waits {
                scope.spawn(move || {
                    let error = wait(job, &mut ctx, &group, window).expect_err(name);
                    let names_it =
                        matches!(error, window::Error::Engine(Error::PeerLost { rank: 2, .. }));
                    assert!(names_it, "{name}: {error}");
                    let time = start.get().unwrap().elapsed();
                    assert!(time < promised(), "{name}: {time:?}");
                });
            }
            wait_until_blocked(Pid::this());
            start.set(Instant::now()).unwrap();
            assert_lost(ctx.send(2, 0, &[], &[]).and_then(|()| ctx.wait_for(&[2], || false)), 2);
        });
    });
}

#[test]
fn testing_for_the_end_of_an_exposure_fails_like_waiting() {
    survive(Launch::new(2).keep_going(), &[0], |job, ctx, _| {
        let (part, hints) = (Part::allocate(8, 1), Hints::new(job.engine()));
        let window = RawWindow::new(ctx.into(), job.world(), part, &hints).unwrap();
        if job.rank() == 1 {
            window.start(ctx.into(), &[0], Assertions::empty()).unwrap();
            die();
        }
        window.post(ctx.into(), &[1], Assertions::empty()).unwrap();
        assert_lost(ctx.wait_until(|| false), 1);
        let tested = window.test(ctx.into());
        assert!(matches!(tested, Err(window::Error::Engine(Error::PeerLost { rank: 1, .. }))));
    });
}

#[test]
fn a_fence_that_is_repeated_does_not_stand_in_for_a_rank_that_never_came() {
    let launch = Launch::new(3).on(&["self,posix"]).config("progress_thread=off").keep_going();
    survive(launch, &[0], |job, ctx, _| {
        let (part, hints) = (Part::allocate(8, 1), Hints::new(job.engine()));
        let window = RawWindow::new(ctx.into(), job.world(), part, &hints).unwrap();
        let pids = pids(job, ctx);
        let mut fence = || window.fence(ctx.into(), Assertions::empty());
        match job.rank() {
            0 => eventually("rank 1 to end", || nix::sys::signal::kill(pids[1], None).is_err()),
            1 => {
                assert!(fence().is_err() && fence().is_err());
                die()
            }
            _ => die(),
        }
        assert!(matches!(fence(), Err(window::Error::Engine(Error::PeerLost { .. }))));
    });
}

#[test]
fn a_dead_waiter_does_not_keep_its_place_in_the_queue_of_a_lock() {
    survive(Launch::new(3).keep_going(), &[0, 1], |job, ctx, _| {
        let window = Window::<u64>::allocate(&mut *ctx, job.world(), 1).unwrap();
        let put = |ctx| window.lock(Via::Context(ctx), 0, Lock::Exclusive, |it| it.put(0, 0, &[7]));
        if job.rank() == 0 {
            let held = window.lock(&mut *ctx, 0, Lock::Exclusive, |epoch| {
                epoch.with_context(|ctx| {
                    ctx.send(2, 0, &[], &[])?;
                    assert_lost(ctx.wait_for(&[2], || false), 2);
                    Ok(())
                })
            });
            held.unwrap();
        } else if job.rank() == 2 {
            ctx.recv(0).unwrap();
            die_after(|| wait_until_blocked(Pid::this()));
            panic!("it got the lock: {:?}", put(ctx));
        } else {
            assert_lost(ctx.wait_for(&[2], || false), 2);
            put(ctx).unwrap();
        }
        super::part(job, ctx, &[0, 1]);
    });
}

struct Counted(Vec<u8>, Arc<AtomicUsize>);

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl AsMut<[u8]> for Counted {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.1.fetch_add(1, Relaxed);
    }
}

/// The victim is stopped first, so that all of them are under way when it dies.
#[test]
fn every_buffer_comes_back_once() {
    use nix::sys::signal::{Signal, kill, raise};
    survive(Launch::new(2).config("send_queue=inf").keep_going(), &[0], |job, ctx, set| {
        let (_region, remotes) = Memory::Callers.share(job, ctx, 1 << 20);
        let pids = super::pids(job, ctx);
        if job.rank() == 1 {
            ctx.recv(0).unwrap();
            raise(Signal::SIGSTOP).unwrap();
        }
        ctx.send(1, 0, &[], &[]).unwrap();
        super::wait_until_stopped(ctx, pids[1]);

        let (drops, (tell, told)) = (Arc::new(AtomicUsize::new(0)), mpsc::channel());
        let (buffer, done) = (|len| Counted(vec![1; len], drops.clone()), Completion::new());
        let (sizes, mut transfers) = ([0, 8, 5000, 100_000, 1 << 20], Vec::new());
        for (number, len) in sizes.into_iter().enumerate() {
            let mut message = ctx.message(1, 0).count(Stage::Remote, &done);
            for stage in [Stage::Local, Stage::Remote] {
                let tell = tell.clone();
                message = message.then(stage, move |_, it| tell.send((number, stage, it)).unwrap());
            }
            message.send_owned(buffer(len)).unwrap();
        }
        for len in [8, 20_000] {
            transfers.push(ctx.put_async(&remotes[1], 0, buffer(len)));
            transfers.push(ctx.get_async(&remotes[1], 0, buffer(len)));
        }
        drop(ctx.get_async(&remotes[1], 0, buffer(8)));
        assert!(drops.load(Relaxed) < 10 && !done.is_done());
        kill(pids[1], Signal::SIGKILL).unwrap();

        assert_lost(ctx.wait(&done), 1);
        for transfer in transfers {
            // The kernel and a NIC need no help from a stopped process.
            match transfer.wait(ctx).map(drop) {
                Ok(()) if set.reaches_own_memory() => {}
                outcome => assert_lost(outcome, 1),
            }
        }
        assert_lost(ctx.progress(), 1);
        assert_eq!(drops.load(Relaxed), 10);
        let told = Vec::from_iter(told.try_iter());
        for number in 0..sizes.len() {
            let of =
                |stage| Vec::from_iter(told.iter().filter(|it| (it.0, it.1) == (number, stage)));
            assert_eq!((of(Stage::Local).len(), of(Stage::Remote).len()), (1, 1));
            assert_lost(of(Stage::Remote)[0].2.clone(), 1);
        }
        job.engine().check_leaks().unwrap();
    });
}

#[test]
fn each_listener_is_told_once_though_nothing_waits_for_the_rank() {
    survive(Launch::new(3).keep_going(), &[0, 1], |job, ctx, _| {
        let (tell, told) = mpsc::channel();
        let listen = |name: &'static str| {
            let (tell, own) = (tell.clone(), job.rank());
            job.engine().on_loss(move |ctx, rank, error| {
                assert_lost::<()>(Err(error.clone()), rank);
                ctx.send(own, 1, &[], name.as_bytes()).unwrap();
                tell.send((name, rank)).unwrap();
            })
        };
        let _early = listen("early");
        drop(listen("dropped"));
        job.world().gather(ctx, 2, &[]).unwrap();
        if job.rank() == 2 {
            die();
        }
        let start = Instant::now();
        while ctx.progress().is_ok() {
            assert!(start.elapsed() < promised());
            // The promise also holds for a rank that makes progress this seldom.
            let_time_pass(Duration::from_millis(50));
        }
        assert_eq!(Vec::from_iter(told.try_iter()), [("early", 2)]);
        let _late = listen("late");
        for name in ["early", "late"] {
            assert_eq!(ctx.recv(1).unwrap().payload(), name.as_bytes());
        }
        assert_lost(job.context().unwrap().progress(), 2);
        assert_eq!(Vec::from_iter(told.try_iter()), [("late", 2)]);
    });
}

#[test]
fn a_payload_that_died_with_its_sender_is_reported_as_the_loss() {
    let launch = Launch::new(2).config("rendezvous_threshold=4k").keep_going();
    survive(launch, &[0], |job, ctx, _| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 8);
        if job.rank() == 1 {
            ctx.send(0, 0, &[], &[]).unwrap();
            eventually("rank 0 to stop receiving", || {
                ctx.fetch_atomic(&remotes[0], 0, AtomicOp::Load, 0u64).unwrap() != 0
            });
            ctx.message(0, 1).send_owned(vec![1; 1 << 20]).unwrap();
            die();
        }
        ctx.recv(0).unwrap();
        region.write(0, &[1]).unwrap();
        eventually("the loss", || job.engine().check_peer(1).is_err());
        assert_lost(ctx.wait_until(|| false), 1);
        (0..100).for_each(|_| _ = ctx.progress().unwrap());
    });
}

#[test]
fn an_orderly_end_is_no_loss() {
    Launch::new(3).run_bare(|set| {
        let job = Job::init(&set.config).unwrap();
        let _listener = job.engine().on_loss(|_, _, _| std::process::abort());
        let ctx = job.context().unwrap();
        job.finalize(ctx).unwrap();
    });
}

#[test]
fn a_third_rank_is_answered_after_a_flood_has_ended_in_death() {
    for rings in ["rings=on", "rings=off"] {
        survive(Launch::new(3).config(rings).keep_going(), &[0, 1], |job, ctx, set| {
            let (_region, remotes) = Memory::Callers.share(job, ctx, 8);
            let flood = Arc::new(AtomicUsize::new(0));
            let count = flood.clone();
            job.engine().on(0, move |_, _| _ = count.fetch_add(1, Relaxed)).unwrap();
            job.world().gather(ctx, 2, &[]).unwrap();
            if job.rank() == 2 {
                static SENT: AtomicUsize = AtomicUsize::new(0);
                die_after(|| eventually("the flood", || SENT.load(Relaxed) > 2000));
                loop {
                    ctx.send(0, 0, &[], &[7; 4000]).unwrap();
                    SENT.fetch_add(1, Relaxed);
                }
            }
            assert_lost(ctx.wait_until(|| false), 2);
            let (start, traffic) = (Instant::now(), Traffic::from_now(job.engine()));
            if job.rank() == 1 {
                ctx.send(0, 1, b"request", &[]).unwrap();
                assert_eq!(ctx.recv(1).unwrap().header(), b"answer");
            } else {
                assert_eq!(ctx.recv(1).unwrap().header(), b"request");
                ctx.send(1, 1, b"answer", &[]).unwrap();
                assert!(flood.load(Relaxed) > 0);
            }
            assert!(start.elapsed() < promised());
            traffic.assert_on(&[set.lane()], Counter::Messages);
            assert_lost(ctx.send(2, 0, &[], &[]), 2);
            assert_lost(ctx.fetch_atomic(&remotes[2], 0, AtomicOp::Add, 1u64), 2);
        });
    }
}

/// UCT names a file in /dev/shm while it fills it. The limit on file sizes kills the rank just then.
#[test]
fn the_launcher_removes_the_file_of_a_posix_queue_that_was_being_made() {
    use nix::sys::resource::{Resource, setrlimit};
    if !can_make_hosts() {
        return;
    }
    let script = r#"mount -t tmpfs shm /dev/shm; exec 3>/dev/shm/ucx_shm_posix_in_use
        "$0" run "$1" "$2" -- sh -c '"$@"; echo before: $(ls /dev/shm | wc -l)' sh "${@:3}" 3>&-
        echo "after: $(ls /dev/shm)."; exit 1"#;
    let launch = Launch::new(1).on(&["self,posix"]);
    for output in launch.launcher(&["unshare", "-rm", "bash", "-c", script, FERRY]).fails(|set| {
        let job = Job::init(&set.config).unwrap();
        setrlimit(Resource::RLIMIT_CORE, 0, 0).unwrap();
        // UCT fills the file by one of these, while it has its name.
        let writes = [libc::SYS_write, libc::SYS_pwrite64];
        crate::surroundings::filter_calls(writes, libc::SECCOMP_RET_KILL_PROCESS);
        drop(job.context());
    }) {
        output.assert_says("before: 2");
        output.assert_says("after: ucx_shm_posix_in_use.");
    }
}

#[test]
fn its_rings_make_room_for_those_of_others() {
    survive(Launch::new(3).on(&["self,posix"]).keep_going(), &[0, 1], |job, ctx, _| {
        let gets_a_ring = |sender: &mut Context| {
            let (traffic, done) = (Traffic::from_now(job.engine()), Completion::new());
            for _ in 0..50 {
                sender.message(Port::new(0, 0), 0).count(Stage::Remote, &done).send(&[]).unwrap();
                sender.wait(&done).unwrap();
            }
            traffic.total(Counter::Ring) > 0
        };
        job.engine().on(0, |_, _| ()).unwrap();
        if job.rank() == 2 {
            assert!((1..=16).all(|id| gets_a_ring(&mut job.engine().context_at(id).unwrap())));
            die();
        }
        assert_lost(ctx.wait_until(|| false), 2);
        super::part(job, ctx, &[0, 1]);
        assert!(job.rank() == 0 || gets_a_ring(&mut job.context().unwrap()));
        Group::new(job.engine(), &[0, 1], 1).unwrap().barrier(ctx).unwrap();
    });
}

#[test]
fn a_new_context_takes_a_neighbour_that_has_just_died_for_lost() {
    survive(Launch::new(2).on(&["self,posix"]).keep_going(), &[0], |job, ctx, _| {
        let process = format!("/proc/{}/fd/0", pids(job, ctx)[1]);
        if job.rank() == 1 {
            ctx.recv(0).unwrap();
            die();
        }
        let mut fresh = job.engine().context_at(1).unwrap();
        ctx.send(1, 0, &[], &[]).unwrap();
        crate::common::eventually("its death", || !std::fs::exists(&process).unwrap_or(false));
        assert_lost(fresh.send(1, 0, &[], &[]).and_then(|()| fresh.wait_for(&[1], || false)), 1);
    });
}
