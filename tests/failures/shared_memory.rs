//! Who can get at a rank's shared memory, where it lies, and what is left of it.

use crate::common::{FERRY, Memory, Traffic, bytes_of, pattern, skip};
use crate::loss::pids;
use crate::surroundings::{by_default, inside, may_unshare, work_on};
use ferry::window::{Hints, Lock, Memory as Part, Op, Window};
use ferry::{Context, Counter, Job};
use nix::sys::prctl::set_dumpable;
use nix::sys::signal::{Signal, kill};
use std::ffi::{c_int, c_ulong};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const MIB: usize = 1 << 20;

/// The bytes of shared memory that a process has touched.
fn touched_by(process: impl std::fmt::Display) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssShmem:")).unwrap();
    line.split_whitespace().next().unwrap().parse::<usize>().unwrap() << 10
}

/// Adds to the next rank's part of a window of each flavor that has parts.
fn use_windows(job: &Job, ctx: &mut Context) {
    let (next, len, hints) = ((job.rank() + 1) % job.size(), 50_000, Hints::new(job.engine()));
    for part in [Part::Allocate(len), Part::Shared(len), Part::Create(vec![0u64; len])] {
        let (mut window, ones) =
            (Window::new(&mut *ctx, job.world(), part, &hints).unwrap(), vec![1; len]);
        let add = |epoch: &mut ferry::window::Epoch<'_, '_, u64>| {
            epoch.accumulate(next, 0, &ones, Op::Sum)
        };
        window.lock(&mut *ctx, next, Lock::Exclusive, add).unwrap();
        job.world().barrier(ctx).unwrap();
        assert!(window.exclusive(&mut *ctx, |own| own == ones).unwrap());
        window.free(&mut *ctx).unwrap();
    }
}

#[test]
fn a_kill_in_the_middle_of_an_allocation_leaves_nothing() {
    // Nothing can have a name where nothing can be written.
    let script = "mount -t tmpfs -o ro none /dev/shm";
    if !may_unshare("-rmi", script) {
        return;
    }
    let count = format!(
        "{script} && \"$@\"; echo segments left: $(($(wc -l </proc/sysvipc/shm) - 1)); exit 1"
    );
    let launcher = ["unshare", "-rmi", "sh", "-c", &count, "sh", FERRY, "run"];
    let outputs = by_default(2).launcher(&launcher).fails(|_| {
        let job = Job::init("").unwrap();
        let mut ctx = job.context().unwrap();
        work_on(&job, &mut ctx, "sysv", "cma");
        use_windows(&job, &mut ctx);
        let victim = pids(&job, &mut ctx)[1];
        if job.rank() == 1 {
            let _region = job.engine().allocate(1024 * MIB).unwrap();
            return ctx.wait_until(|| false).unwrap();
        }
        ctx.wait_until(|| touched_by(victim) > 32 * MIB).unwrap();
        println!("the allocation is under way");
        kill(victim, Signal::SIGKILL).unwrap();
    });
    for output in outputs {
        output.assert_says("the allocation is under way");
        output.assert_says("segments left: 0");
    }
}

#[test]
fn each_rank_reserves_its_own_part_of_a_shared_window_and_freeing_returns_it() {
    by_default(2).run_bare(|_| {
        let job = Job::init("").unwrap();
        let (mut ctx, len) = (job.context().unwrap(), (16 + 32 * job.rank()) * MIB);
        job.world().barrier(&mut ctx).unwrap();
        let (before, hints) = (touched_by("self"), Hints::new(job.engine()));
        let window = Window::<u8>::new(&mut ctx, job.world(), Part::Shared(len), &hints).unwrap();
        let grown = touched_by("self") - before;
        assert!((len - MIB..len + 4 * MIB).contains(&grown), "{grown} for {len}");
        window.free(&mut ctx).unwrap();
        assert!(touched_by("self") < before + 4 * MIB);
        job.finalize(ctx).unwrap();
    });
}

#[test]
fn every_segment_is_open_to_its_user_alone() {
    if !may_unshare("-ri", "true") {
        return;
    }
    let launcher = inside("-ri", "true");
    by_default(2).launcher(&Vec::from_iter(launcher.iter().map(String::as_str))).run_bare(|_| {
        let job = Job::init("").unwrap();
        let mut ctx = job.context().unwrap();
        work_on(&job, &mut ctx, "sysv", "cma");
        let table = std::fs::read_to_string("/proc/sysvipc/shm").unwrap();
        let modes = table.lines().skip(1).map(|line| line.split_whitespace().nth(2).unwrap());
        let modes = Vec::from_iter(modes);
        assert!(modes.len() >= 10 && modes.iter().all(|mode| mode.ends_with("600")), "{table}");
        job.finalize(ctx).unwrap();
    });
}

static TRACER: AtomicU64 = AtomicU64::new(0);

/// Stands in for the C library's in this program, because no call tells who may trace a process.
#[unsafe(no_mangle)]
extern "C" fn prctl(option: c_int, a: c_ulong, b: c_ulong, c: c_ulong, d: c_ulong) -> c_int {
    if option == libc::PR_SET_PTRACER {
        TRACER.store(a, Relaxed);
    }
    // SAFETY: it is the call that the caller meant.
    unsafe { libc::syscall(libc::SYS_prctl, option, a, b, c, d) as c_int }
}

#[test]
fn only_the_launchers_processes_may_trace_a_rank() {
    // A shell stays between the launcher and each rank.
    let launcher = r#"export LAUNCHER=$$; n=$2; shift 2
        exec "$0" run -n "$n" -- sh -c '"$@"; exit $?' sh "$@""#;
    by_default(2).launcher(&["sh", "-c", launcher, FERRY]).run_bare(|_| {
        let job = Job::init("").unwrap();
        assert_eq!(TRACER.load(Relaxed).to_string(), std::env::var("LAUNCHER").unwrap());
        let mut ctx = job.context().unwrap();
        work_on(&job, &mut ctx, "sysv", "cma");
        job.finalize(ctx).unwrap();
    });
}

/// Root may look into any process. False if the test has to be skipped.
fn give_up_root() -> bool {
    // It loads UCX's modules, which another user may not be able to read.
    ferry::discover::survey(&ferry::Config::default(), ferry::Spread::OneHost).unwrap();
    // SAFETY: neither call touches memory.
    let is_plain = unsafe { libc::getuid() != 0 || libc::setuid(65534) == 0 };
    if !is_plain {
        skip("root has no other user to become");
    }
    set_dumpable(true).unwrap();
    is_plain
}

#[test]
fn ranks_that_are_not_dumpable_share_memory() {
    for hidden in [&[1][..], &[0, 1]] {
        by_default(2).run_bare(|set| {
            if give_up_root() {
                set_dumpable(!hidden.contains(&set.rank)).unwrap();
                let job = Job::init("").unwrap();
                let mut ctx = job.context().unwrap();
                let is_next_hidden = hidden.contains(&(1 - job.rank()));
                work_on(&job, &mut ctx, "sysv", if is_next_hidden { "sysv" } else { "cma" });
                use_windows(&job, &mut ctx);
                job.finalize(ctx).unwrap();
            }
        });
    }
}

#[test]
fn each_kind_of_kernel_copy_goes_another_way_once_its_peer_is_not_dumpable() {
    let configs = [
        "cma_threshold=1",
        "",
        "address_protocol=put",
        "address_protocol=rendezvous",
        "progress_thread=off",
    ];
    for (kind, config) in configs.into_iter().enumerate() {
        by_default(2).run_bare(|_| {
            if !give_up_root() {
                return;
            }
            let job = Job::init(config).unwrap();
            let (mut ctx, other, len) = (job.context().unwrap(), 1 - job.rank(), 5 * MIB);
            let (region, remotes) = Memory::Callers.share(&job, &mut ctx, len);
            for (round, lane) in ["cma", "sysv"].into_iter().enumerate() {
                let (data, traffic) = (pattern(round, len), Traffic::from_now(job.engine()));
                let message = ctx.message(other, 0);
                match kind {
                    0 => {
                        drop(message);
                        ctx.put(&remotes[other], 0, &data).and_then(|()| ctx.flush(other))
                    }
                    1 => message.send(&data),
                    4 => {
                        drop(message);
                        let mut pieces = data.chunks(512).enumerate();
                        pieces
                            .try_for_each(|(nth, piece)| ctx.put(&remotes[other], 512 * nth, piece))
                            .and_then(|()| ctx.flush(other))
                    }
                    _ => message.to_address(remotes[other].key().into()).send(&data),
                }
                .unwrap();
                let received = (kind % 4 > 0).then(|| ctx.recv(0).unwrap());
                job.world().barrier(&mut ctx).unwrap();
                match received.filter(|_| kind == 1) {
                    Some(message) => assert!(message.payload() == data),
                    None => assert!(bytes_of(&region, 0, len) == data),
                }
                let counter = if kind % 2 == 0 { Counter::Puts } else { Counter::Gets };
                traffic.assert_on(&[lane], counter);
                set_dumpable(false).unwrap();
                job.world().barrier(&mut ctx).unwrap();
            }
            // A context and windows that are new by now work too.
            use_windows(&job, &mut job.context().unwrap());
            job.finalize(ctx).unwrap();
        });
    }
}
