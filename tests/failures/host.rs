//! The process around the engine stays its own.

use crate::common::installed::{STRICT, in_tree, installed, scratch, succeeds};
use crate::common::{FERRY, Launch, Memory, run, wait_to_be_killed, wait_until_blocked};
use crate::surroundings::{by_default, descriptors, may_unshare, work_on};
use ferry::window::Window;
use ferry::{Config, Engine, EngineOptions, Job};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;
use std::process::Command;
use std::sync::{Barrier, Mutex};

#[test]
fn a_host_that_loads_the_library_keeps_its_signals_and_its_output() {
    let program = scratch("host");
    let mut build = Command::new("cc");
    build.args(STRICT).arg("-I").arg(installed("include")).arg(in_tree("tests/failures/host.c"));
    succeeds(build.arg("-o").arg(&program).arg("-ldl"));
    for transports in ["any", "self,tcp"] {
        let mut host = Command::new("sh");
        host.args(["-c", r#"exec "$@" 2>/dev/null"#, "sh"]).arg(&program);
        host.arg(installed("lib/libferry.so")).arg(format!("transports={transports}; stats=on"));
        // At this level UCX has much to say, and the misspelt value is an error to it.
        host.env("UCX_LOG_LEVEL", "info").env("UCX_SYSV_HUGETLB_MODE", "bogus");
        assert_eq!(succeeds(&mut host).text, "the host's handler ran\n");
    }
}

#[test]
fn finalizing_with_a_lock_is_reported_and_its_waiter_does_not_hang() {
    let (program, libraries) = (scratch("locked"), installed("lib").display().to_string());
    let mut build = Command::new("cc");
    build.args(STRICT).arg(in_tree("tests/failures/locked_at_the_end.c")).arg("-o").arg(&program);
    build.arg("-I").arg(installed("include")).arg(format!("-Wl,-rpath,{libraries}"));
    succeeds(build.args(["-L", &libraries, "-lferry"]));
    for transports in ["posix", "tcp"] {
        let config = format!("FERRY_CONFIG=transports=self,{transports}; devices=lo");
        let output =
            succeeds(Command::new("env").args([&config, FERRY, "run", "-n2"]).arg(&program));
        output.assert_says("call unlock first");
        output.assert_says("rank 1");
    }
}

#[test]
fn a_stack_overflow_is_still_reported_by_rust() {
    fn recurse(depth: u64) -> u64 {
        if std::hint::black_box(depth) == u64::MAX {
            0
        } else {
            std::hint::black_box(recurse(depth + 1)) + 1
        }
    }
    let launch = Launch::new(1).on(&["self,posix,tcp"]);
    for output in launch.fails(|set| set.in_job(|_, _, _| _ = recurse(0))) {
        output.assert_says("has overflowed its stack");
    }
}

#[test]
fn no_thread_of_the_engine_takes_a_signal_that_is_meant_for_the_host() {
    Launch::new(1).on(&["self,posix,tcp,uct_tcp"]).run_bare(|set| {
        let threads = || {
            let tasks = std::fs::read_dir("/proc/self/task").unwrap();
            BTreeSet::from_iter(tasks.map(|task| task.unwrap().path()))
        };
        let hosts = threads();
        set.in_job(|job, _, _| {
            let _pollers = job.engine().spawn_pollers(1, &[1]).unwrap();
            // A thread starts with all signals blocked, until the C library has set its mask.
            wait_until_blocked(nix::unistd::Pid::this());
            let ours = &threads() - &hosts;
            assert!(ours.len() >= 3, "{ours:?}");
            for thread in ours {
                let status = std::fs::read_to_string(thread.join("status")).unwrap();
                let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:")).unwrap();
                let mask = u64::from_str_radix(mask.trim(), 16).unwrap();
                for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGALRM, libc::SIGCHLD] {
                    assert!(mask >> (signal - 1) & 1 == 1, "{status}");
                }
            }
        });
    });
}

#[test]
fn what_ucx_logs_goes_to_the_log() {
    struct Notebook(Mutex<Vec<String>>);
    impl log::Log for Notebook {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }
        fn log(&self, record: &log::Record<'_>) {
            self.0.lock().unwrap().push(format!("{}: {}", record.target(), record.args()));
        }
        fn flush(&self) {}
    }
    static NOTEBOOK: Notebook = Notebook(Mutex::new(Vec::new()));
    let launcher = ["env", "UCX_SYSV_HUGETLB_MODE=bogus", FERRY, "run"];
    let outputs = by_default(1).launcher(&launcher).run_bare(|set| {
        log::set_logger(&NOTEBOOK).unwrap();
        log::set_max_level(log::LevelFilter::Info);
        set.in_job(|_, _, _| ());
        let lines = NOTEBOOK.0.lock().unwrap();
        assert!(
            lines.iter().any(|it| it.starts_with("ucx: ") && it.contains("bogus")),
            "{lines:?}"
        );
    });
    outputs.iter().for_each(|output| assert!(!output.text.contains("bogus"), "{output}"));
}

#[test]
fn no_descriptor_outlives_an_exec() {
    Launch::new(2).on(&["self,posix,cma", "self,sysv", "self,tcp"]).run_bare(|set| {
        let hosts = descriptors();
        set.in_job(|job, ctx, set| {
            let _pollers = job.engine().spawn_pollers(1, &[1]).unwrap();
            let _sparse = job.engine().allocate_sparse(1).unwrap();
            let window = Window::<u8>::allocate(&mut *ctx, job.world(), 1).unwrap();
            work_on(job, ctx, set.lane(), Memory::Callers.bulk_lane(set));
            let is_inherited = |(number, _): &(i32, String)| {
                // SAFETY: asking about a descriptor changes nothing, even if it has just closed.
                let flags = fcntl(unsafe { BorrowedFd::borrow_raw(*number) }, FcntlArg::F_GETFD);
                flags.is_ok_and(|flags| flags & FdFlag::FD_CLOEXEC.bits() == 0)
            };
            let ours = descriptors().into_iter().filter(|it| !hosts.contains(it));
            assert_eq!(Vec::from_iter(ours.filter(is_inherited)), []);
            window.free(ctx).unwrap();
        });
    });
}

#[test]
fn jobs_run_one_after_another_and_side_by_side_and_leave_nothing() {
    Launch::new(2).run_bare(|set| {
        let work = |job: &Job, ctx: &mut ferry::Context, _: &_| {
            work_on(job, ctx, set.lane(), Memory::Callers.bulk_lane(set));
        };
        let held = || {
            let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
            (descriptors().len(), maps.matches("rw-s").count())
        };
        // A thread that has slept in the engine keeps a descriptor until it ends.
        let on_a_thread = |body: &(dyn Fn() + Sync)| {
            std::thread::scope(|scope| scope.spawn(body).join().unwrap())
        };
        on_a_thread(&|| set.in_job(work));
        let before = held();
        on_a_thread(&|| {
            set.in_job(|job, ctx, set| {
                set.in_job(|inner, inner_ctx, set| {
                    work(inner, inner_ctx, set);
                    work(job, ctx, set);
                });
                work(job, ctx, set);
            })
        });
        assert_eq!(held(), before);
    });
}

#[test]
fn an_interrupted_or_killed_job_leaves_no_shared_memory() {
    // Namespaces of its own keep other programs' memory out of the count.
    const SCRIPT: &str = r#"mount -t tmpfs fresh /dev/shm && { "$@"
        echo "left: $(ls -A /dev/shm)$(tail -n +2 /proc/sysvipc/shm)$(df --output=used /dev/shm | tail -n 1 | tr -d ' ')."
        exit 1; }"#;
    if !may_unshare("-rmi", "mount -t tmpfs fresh /dev/shm") {
        return;
    }
    for signal in [libc::SIGINT, libc::SIGKILL] {
        let launch = Launch::new(2).on(&["self,posix", "self,sysv"]);
        let launch = launch.launcher(&["unshare", "-rmi", "sh", "-c", SCRIPT, "sh", FERRY, "run"]);
        let outputs = launch.fails(|set| {
            set.in_job(|job, ctx, _| {
                let hints = ferry::window::Hints::new(job.engine());
                let _windows =
                    [hints.clone(), hints.with("window_dir=/dev/shm").unwrap()].map(|hints| {
                        let memory = ferry::window::Memory::Shared(1 << 20);
                        Window::<u8>::new(&mut *ctx, job.world(), memory, &hints).unwrap()
                    });
                job.world().barrier(ctx).unwrap();
                if job.rank() == 0 {
                    eprintln!("the windows are held");
                    // SAFETY: it touches no memory. An interrupt goes to the launcher, as Ctrl-C does.
                    unsafe {
                        libc::kill(
                            if signal == libc::SIGINT { libc::getppid() } else { libc::getpid() },
                            signal,
                        )
                    };
                }
                wait_to_be_killed();
            });
        });
        for output in outputs {
            output.assert_says("the windows are held");
            output.assert_says("left: 0.");
        }
    }
}

#[test]
fn a_domain_that_does_not_open_hides_no_other() {
    let mut info = Command::new(FERRY);
    info.args(["info", "--config=devices=lo"]).env("UCX_SYSV_HUGETLB_MODE", "bogus");
    let launcher = ["env", "UCX_SYSV_HUGETLB_MODE=bogus", FERRY, "run"];
    by_default(2).launcher(&launcher).run_bare(|_| {
        let config = Config::parse("devices=lo").unwrap();
        let found = ferry::discover::survey(&config, ferry::Spread::Network).unwrap();
        let broken = Vec::from_iter(found.domains.iter().filter(|it| it.error.is_some()));
        assert!(matches!(broken[..], [it] if it.name == "sysv"), "{broken:?}");
        for name in ["self", "posix", "tcp"] {
            assert!(found.transports.iter().any(|it| it.transport == name && it.selected));
        }
        let error = Job::init("transports=sysv").unwrap_err().to_string();
        assert!(error.contains("bogus"), "{error}");
        let job = Job::init("transports=^cma").unwrap();
        let mut ctx = job.context().unwrap();
        work_on(&job, &mut ctx, "posix", "posix");
        job.finalize(ctx).unwrap();
    });
    let output = run(&mut info);
    assert_eq!(output.code, Some(0), "{output}");
    output.assert_says("bogus");
}

#[test]
fn bound_contexts_follow_the_cores_that_each_rank_has() {
    let count = |engine: &Engine| {
        let all_bound = Barrier::new(8);
        let bind = || (engine.with_bound(|ctx| ctx.id()).unwrap(), all_bound.wait()).0;
        let ids = std::thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(bind)).map(|it| it.join().unwrap())
        });
        BTreeSet::from(ids).len()
    };
    for (cores, ranks, contexts) in
        [("core:5 pu:1", 1, 5), ("core:6 pu:2", 2, 3), ("core:1 pu:1", 1, 2)]
    {
        let variable = format!("HWLOC_SYNTHETIC={cores}");
        Launch::new(ranks).on(&["self,posix"]).launcher(&["env", &variable, FERRY, "run"]).run(
            |job, _, _| {
                assert_eq!(count(job.engine()), contexts);
                let options =
                    EngineOptions::new(Config::parse("transports=self; contexts=4").unwrap());
                assert_eq!(count(&Engine::open(options).unwrap()), 4);
            },
        );
    }
}
