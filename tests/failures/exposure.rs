//! Which ports a rank opens.

use crate::surroundings::{by_default, inside, listening, may_unshare, work_on};
use ferry::{Config, Engine, EngineOptions, Job};

/// Two devices that lead only to each other, beside loopback.
const DEVICES: &str = "mount -t sysfs sysfs /sys && ip link set lo up \
    && ip link add one type veth peer name two \
    && ip address add 192.0.2.1/24 dev one && ip address add 198.51.100.1/24 dev two \
    && ip link set one up && ip link set two up \
    && until ip -o link show one | grep -q 'state UP'; do sleep 0.05; done";

#[track_caller]
fn assert_listens_on(addresses: &[&str]) {
    let all = listening();
    assert_eq!(Vec::from_iter(all.iter().map(|it| it.ip().to_string())), addresses);
    assert!(all.iter().all(|it| it.port() == all[0].port()), "{all:?}");
}

#[test]
fn a_job_on_one_host_listens_nowhere_and_tcp_only_on_the_selected_device() {
    if !may_unshare("-rnm", DEVICES) {
        return;
    }
    let launcher = inside("-rnm", DEVICES);
    by_default(2).launcher(&Vec::from_iter(launcher.iter().map(String::as_str))).run_bare(|_| {
        for (config, lane, addresses) in [
            ("", "sysv", &[][..]),
            ("transports=self,tcp", "tcp", &["127.0.0.1"]),
            ("memory_domains=self,tcp", "tcp", &["127.0.0.1"]),
            ("transports=self,tcp; devices=two", "tcp", &["198.51.100.1"]),
        ] {
            let job = Job::init(config).unwrap();
            let mut ctx = job.context().unwrap();
            work_on(&job, &mut ctx, lane, if lane == "tcp" { lane } else { "cma" });
            assert_listens_on(addresses);
            job.finalize(ctx).unwrap();
            assert_listens_on(&[]);
        }
        // An engine whose peers may be anywhere.
        for (config, addresses) in [
            ("devices=one", &["192.0.2.1"][..]),
            ("devices=^one", &["127.0.0.1", "198.51.100.1"]),
            ("transports=^tcp", &[]),
            ("memory_domains=^tcp", &[]),
        ] {
            let engine = Engine::open(EngineOptions::new(Config::parse(config).unwrap())).unwrap();
            let _contexts = [(); 3].map(|()| engine.context().unwrap());
            assert_listens_on(addresses);
        }
    });
}
