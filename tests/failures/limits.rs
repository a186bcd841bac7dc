//! What runs out is named, and what is too large is refused at once.

use crate::common::Launch;
use crate::surroundings::{by_default, descriptors, inside, may_unshare, work_on};
use ferry::window::{Datatype, Window};
use ferry::{
    Config, Engine, EngineOptions, Error, Job, MAX_CONTEXTS, MAX_HEADER, MAX_TAG, Port, Spread,
};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::os::fd::AsRawFd;

fn with_limit<T>(resource: Resource, limit: u64, work: impl FnOnce() -> T) -> T {
    let (soft, hard) = getrlimit(resource).unwrap();
    setrlimit(resource, limit, hard).unwrap();
    let outcome = work();
    setrlimit(resource, soft, hard).unwrap();
    outcome
}

fn open(config: &str) -> ferry::Result<ferry::OwnedEngine> {
    Engine::open(EngineOptions::new(Config::parse(config)?).spread(Spread::OneHost))
}

/// A transport that does not open is passed over, so that shows only once a peer needs it.
fn open_toward(peer: &Engine, config: &str) -> ferry::Result<()> {
    let engine = open(config)?;
    engine.add_peer(peer.address())?;
    engine.context().map(drop)
}

#[track_caller]
fn assert_names(error: impl ToString, limit: &str) {
    let error = error.to_string();
    assert!(error.contains(limit), "no {limit:?} in: {error}");
}

#[test]
fn wherever_descriptors_run_out_during_the_start_the_limit_is_named() {
    Launch::new(1).run_bare(|set| {
        let peer = open(&set.config).unwrap();
        let start = || open_toward(&peer, &set.config);
        start().unwrap();
        let before = descriptors();
        let first_free = std::fs::File::open("/dev/null").unwrap().as_raw_fd() as u64;
        let starts = |spare: &u64| {
            let outcome = with_limit(Resource::RLIMIT_NOFILE, first_free + spare, start);
            assert_eq!(descriptors(), before, "with {spare} to spare");
            outcome.map_err(|error| assert_names(error, "ulimit -n")).is_ok()
        };
        assert!((0..100).find(starts).unwrap() > 2);
    });
}

#[test]
fn tcp_contexts_cost_descriptors_only_when_used_and_the_limit_is_named() {
    for contexts in [1, 4, 16, 64] {
        Launch::new(2).on(&["self,tcp"]).config(&format!("contexts={contexts}")).run_bare(|set| {
            setrlimit(Resource::RLIMIT_NOFILE, 256, 256).unwrap();
            let job = Job::init(&set.config).unwrap();
            let (idle, other) = (descriptors().len(), 1 - job.rank());
            assert!(idle < 24, "{:?}", descriptors());
            let mut first = job.context().unwrap();
            job.world().barrier(&mut first).unwrap();
            let mut used = Vec::new();
            for id in 1..=contexts {
                let opened = job.engine().context_at(id);
                let mut failures = [u64::from(opened.is_err())];
                job.world().allreduce(&mut first, &mut failures, u64::wrapping_add).unwrap();
                let Ok(mut ctx) = opened.map_err(|error| assert_names(error, "ulimit -n")) else {
                    break;
                };
                if failures != [0] {
                    break;
                }
                ctx.send(Port::new(other, id), 0, &[], &[]).and_then(|()| ctx.recv(0)).unwrap();
                used.push(ctx);
            }
            assert!(if contexts == 64 {
                (16..64).contains(&used.len())
            } else {
                used.len() == contexts
            });
            assert!(descriptors().len() <= idle + 10 * (used.len() + 1), "{:?}", descriptors());
            drop(used);
            work_on(&job, &mut first, "tcp", "tcp");
            job.finalize(first).unwrap();
        });
    }
}

#[test]
fn a_tcp_connection_that_finds_no_descriptor_is_an_error_and_works_later() {
    Launch::new(2).on(&["self,tcp"]).run(|job, ctx, _| {
        job.world().barrier(ctx).unwrap();
        if job.rank() == 0 {
            let mut fresh = job.context().unwrap();
            let refused = with_limit(Resource::RLIMIT_NOFILE, 3, || fresh.send(1, 0, &[], &[]));
            assert_names(refused.unwrap_err(), "ulimit -n");
            fresh.send(1, 0, &[], &[]).unwrap();
        } else {
            ctx.recv(0).unwrap();
        }
    });
}

#[test]
fn exhausted_shared_memory_is_named() {
    // UCX 1.22 does not offer posix in 16 MiB.
    let script = "mount -t tmpfs -o size=32m small /dev/shm && echo 8 > /proc/sys/kernel/shmmni";
    if !may_unshare("-rmi", script) {
        return;
    }
    let launcher = inside("-rmi", script);
    by_default(1).launcher(&Vec::from_iter(launcher.iter().map(String::as_str))).run_bare(|_| {
        for (transport, limit) in [("posix", "/dev/shm"), ("sysv", "ipcs -l")] {
            let config = format!("transports=self,{transport}");
            let engine = open(&config).unwrap();
            let mut contexts = Vec::from_iter(std::iter::from_fn(|| engine.context().ok()));
            assert_names(engine.context().unwrap_err(), limit);
            assert_names(open_toward(&engine, &config).unwrap_err(), limit);
            contexts[0].send(0, 0, &[], &[]).and_then(|()| contexts[0].recv(0)).unwrap();
        }
    });
}

#[test]
fn exhausted_threads_are_named() {
    Launch::new(1).on(&["self,sysv", "self,uct_tcp"]).run_bare(|set| {
        let quiet = format!("{}; progress_thread=off", set.config);
        // It loads UCX's modules, which another user may not be able to read.
        drop(open(&quiet).unwrap());
        // SAFETY: neither call touches memory. The limit does not bind root.
        if unsafe { libc::getuid() == 0 && libc::setuid(65534) != 0 } {
            return crate::common::skip("root has no other user to become");
        }
        let engine = open("transports=self; progress_thread=off").unwrap();
        with_limit(Resource::RLIMIT_NPROC, 1, || {
            assert_names(open(&set.config).err().unwrap(), "ulimit -u");
            assert_names(engine.spawn_pollers(1, &[0]).unwrap_err(), "ulimit -u");
            // UCX has a thread of its own for its tcp.
            if !set.maps() {
                let alone = "transports=uct_tcp; devices=lo; progress_thread=off";
                assert_names(open(alone).err().unwrap(), "ulimit -u");
            }
        });
        open(&set.config).unwrap();
    });
}

#[test]
fn each_stated_limit_is_reached_and_not_passed() {
    Launch::new(1).on(&["self"]).run(|job, ctx, _| {
        let engine = job.engine();
        Config::parse(&" ".repeat(65_536)).unwrap();
        assert_names(Config::parse(&" ".repeat(65_537)).unwrap_err(), "64 KiB");

        let mut record = ferry_modex::Record::decode(engine.address()).unwrap();
        record.control_key.extend(vec![0; 65_535 - engine.address().len()]);
        let longest = record.encode().unwrap();
        engine.add_peer(&longest).unwrap();
        assert_names(engine.add_peer(&[&longest[..], &[0]].concat()).unwrap_err(), "65535");

        let wrap = |inner: Datatype, _| Datatype::contiguous(1, &inner);
        let deepest = (0..64).try_fold(Datatype::of::<u8>().clone(), wrap).unwrap();
        assert_names(wrap(deepest, 0).unwrap_err(), "more than 64");

        assert_eq!((MAX_TAG, MAX_HEADER, MAX_CONTEXTS), (4095, 256, 1023));
        ctx.send(0, 4095, &[0; 256], &[]).and_then(|()| ctx.recv(4095)).unwrap();
        assert_names(ctx.send(0, 4096, &[], &[]).unwrap_err(), "4095");
        assert_names(ctx.send(0, 0, &[0; 257], &[]).unwrap_err(), "256");
        assert!(matches!(ctx.buffer(1 << 60), Err(Error::System { .. })));

        let contexts = Vec::from_iter(std::iter::from_fn(|| engine.context().ok()));
        assert_eq!(contexts.len(), 1022);
        assert_names(engine.context().unwrap_err(), "at most 1023");

        assert_names(
            Window::<u8>::allocate(&mut *ctx, job.world(), 1 << 60).unwrap_err(),
            "ulimit -v",
        );
    });
}
