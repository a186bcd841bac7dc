//! Lanes that look reachable and are not.

use crate::common::{FERRY, Launch, Memory, Traffic, eventually, let_time_pass, run};
use crate::surroundings::{by_default, filter_calls, inside, may_unshare, work_on};
use ferry::{Config, Counter, Engine, EngineOptions, Job, Spread};
use std::process::Command;

/// Starts each rank through a line of shell, which ends by running its arguments.
fn each_through(script: &str) -> Launch {
    let launcher = r#"ferry=$0 script=$1 n=$3; shift 3
        exec "$ferry" run -n "$n" -- sh -c "$script" sh "$@""#;
    by_default(3).launcher(&["sh", "-c", launcher, FERRY, script])
}

fn expect_lanes(config: &str, messages: &str, own_memory: &str) {
    let job = Job::init(config).unwrap();
    let mut ctx = job.context().unwrap();
    work_on(&job, &mut ctx, messages, own_memory);
    job.finalize(ctx).unwrap();
}

#[test]
fn ranks_in_user_namespaces_of_their_own_take_sysv_and_no_cma() {
    if may_unshare("-r", "true") {
        each_through(r#"exec unshare -r "$@""#).run_bare(|_| {
            expect_lanes("", "sysv", "sysv");
            expect_lanes("transports=self,posix,cma,tcp", "tcp", "tcp");
            let error = Job::init("transports=self,posix").unwrap_err().to_string();
            assert!(error.contains("cannot attach") && error.contains("denied"), "{error}");
        });
    }
}

#[test]
fn ranks_in_pid_or_ipc_namespaces_of_their_own_take_tcp() {
    for flags in ["-rpf", "-ri"] {
        if may_unshare(flags, "true") {
            each_through(&format!(r#"exec unshare {flags} "$@""#))
                .run_bare(|_| expect_lanes("", "tcp", "tcp"));
        }
    }
}

#[test]
fn an_idle_rank_in_a_network_namespace_of_its_own_still_serves() {
    if !may_unshare("-rn", "true") {
        return;
    }
    each_through(r#"exec unshare -rn "$@""#).run_bare(|_| {
        let job = Job::init("").unwrap();
        let mut ctx = job.context().unwrap();
        let (region, remotes) = Memory::Callers.share(&job, &mut ctx, 8);
        if job.rank() == 0 {
            // The other ranks have been idle for so long that only a signal wakes them.
            let_time_pass(std::time::Duration::from_millis(100));
            remotes.iter().for_each(|remote| ctx.put(remote, 0, &[1]).unwrap());
            ctx.flush_all().unwrap();
        }
        eventually("the put", || crate::common::word_of(&region, 0) != 0);
        work_on(&job, &mut ctx, "sysv", "sysv");
        job.finalize(ctx).unwrap();
    });
}

/// Has the kernel refuse `process_vm_readv` and `process_vm_writev`, as a container's profile may.
fn refuse_cma() {
    let calls = [libc::SYS_process_vm_readv, libc::SYS_process_vm_writev];
    filter_calls(calls, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32);
}

#[test]
fn cma_that_is_refused_gives_way_to_messages() {
    by_default(2).run_bare(|_| {
        // After discovery, which would notice by itself.
        let job = Job::init("transports=self,posix,cma").unwrap();
        refuse_cma();
        let mut ctx = job.context().unwrap();
        work_on(&job, &mut ctx, "posix", "posix");
        job.finalize(ctx).unwrap();
        expect_lanes("transports=self,posix,cma", "posix", "posix");
    });
}

#[test]
fn one_rank_with_a_small_or_full_dev_shm_moves_its_host_to_sysv() {
    // As root, since a user namespace would be a wall of its own.
    let small = "mount -t tmpfs -o size=1m small /dev/shm";
    let full = "mount -t tmpfs -o size=1g,nr_inodes=1 full /dev/shm";
    for mount in [small, full] {
        if may_unshare("-m", mount) {
            let walled = format!(r#"exec unshare -m sh -c '{mount} && exec "$@"' sh "$@""#);
            each_through(&format!(r#"[ "$PMI_RANK" = 1 ] && {walled}; exec "$@""#))
                .run_bare(|_| expect_lanes("", "sysv", "cma"));
        }
    }
}

#[test]
fn a_host_with_few_system_v_segments_takes_posix() {
    let script = "echo 4 > /proc/sys/kernel/shmmni";
    if may_unshare("-ri", script) {
        let launcher = inside("-ri", script);
        by_default(3)
            .launcher(&Vec::from_iter(launcher.iter().map(String::as_str)))
            .run_bare(|_| expect_lanes("", "posix", "cma"));
    }
}

#[test]
fn eight_ranks_run_in_dockers_dev_shm_and_info_says_why_on_sysv() {
    let mount = "mount -t tmpfs -o size=64m small /dev/shm";
    if !may_unshare("-rm", mount) {
        return;
    }
    let launcher = inside("-rm", mount);
    by_default(8)
        .launcher(&Vec::from_iter(launcher.iter().map(String::as_str)))
        .run_bare(|_| expect_lanes("", "sysv", "cma"));
    let mut info = Command::new("unshare");
    info.args(&launcher[1..launcher.len() - 1]).args(["info", "--config=devices=lo"]);
    run(&mut info).assert_says("/dev/shm holds only 64 MiB");
}

#[test]
fn engines_without_a_job_find_the_wall_at_their_first_connection() {
    if !may_unshare("-r", "true") {
        return;
    }
    each_through(r#"exec unshare -r "$@""#).run(|job, ctx, _| {
        let options = EngineOptions::new(Config::default()).spread(Spread::OneHost);
        let engine = Engine::open(options).unwrap();
        let addresses = job.world().allgather(ctx, engine.address()).unwrap();
        let next = engine.add_peer(&addresses[(job.rank() + 1) % job.size()]).unwrap();
        let (mut own, traffic) = (engine.context().unwrap(), Traffic::from_now(&engine));
        own.send(next, 0, &[], &[]).and_then(|()| own.recv(0)).unwrap();
        traffic.assert_on(&["sysv"], Counter::Messages);
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn the_doctor_finds_a_small_dev_shm_and_a_refusal_of_cma() {
    let mount = "mount -t tmpfs -o size=64m small /dev/shm";
    if !may_unshare("-rm", mount) {
        return;
    }
    let launcher = inside("-rm", mount);
    let mut doctor = Command::new("unshare");
    doctor
        .args(&launcher[1..launcher.len() - 1])
        .args(["doctor", "--config=devices=lo; transports=posix,any"]);
    // The filter binds the thread and its children.
    let output = std::thread::spawn(move || (refuse_cma(), run(&mut doctor)).1).join().unwrap();
    assert_eq!(output.code, Some(0), "{output}");
    for words in
        ["ok      UCX: 1.", "warning /dev/shm", "--shm-size", "warning cma", "ptrace_scope"]
    {
        output.assert_says(words);
    }
}
