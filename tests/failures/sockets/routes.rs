//! Choosing an address, and outlasting a link that is down.

use super::on_two_hosts;
use crate::common::{Memory, let_time_pass, pattern};
use crate::surroundings::{listening, work_on};
use ferry::{Counter, Job};
use std::process::Command;
use std::time::Duration;

/// Runs each of the commands, which commas part, on this rank's host.
fn ip(commands: &str) {
    for command in commands.split(',') {
        assert!(Command::new("ip").args(command.split_whitespace()).status().unwrap().success());
    }
}

/// Arranges each host, where `$ME` and `$YOU` stand for 1 and 2, and checks the device that is used.
fn assert_takes(device: &str, commands: [&str; 2], check: fn()) {
    let Some(launch) = on_two_hosts() else { return };
    launch.run_bare(|set| {
        let [me, you] = [1 + set.rank, 2 - set.rank].map(|number| number.to_string());
        ip(&commands[set.rank].replace("$ME", &me).replace("$YOU", &you));
        set.in_job(|job, ctx, _| {
            // What waits for a connection is counted on the device that is tried first.
            let [before, after] = [(); 2].map(|()| {
                work_on(job, ctx, "tcp", "tcp");
                ctx.stats()
            });
            let used = after
                .iter()
                .zip(&before)
                .filter(|(now, then)| now.get(Counter::Bytes) > then.get(Counter::Bytes));
            assert_eq!(Vec::from_iter(used.map(|lane| lane.0.device())), [device]);
            check();
        });
    });
}

#[test]
fn hosts_meet_over_ipv6_if_one_has_nothing_else() {
    let both = "address add 2001:db8::$ME/64 dev link1 nodad";
    let only = format!("address flush dev link0, address flush dev link1, {both}");
    assert_takes("link1", [both, &only], || assert!(listening().iter().any(|it| it.is_ipv6())));
}

#[test]
fn the_device_is_the_one_that_the_route_leaves_by() {
    let routed = "address flush dev link0, address add 10.$ME.0.1/24 dev link0, \
        address flush dev link1, address add 10.$ME.1.1/24 dev link1, route add 10.$YOU.1.0/24 dev link1";
    assert_takes("link1", [routed; 2], || ());
}

#[test]
fn a_silent_address_gives_way_to_the_next() {
    let black_hole = "neighbour add 10.99.0.$YOU lladdr 02:00:00:00:00:01 dev link0";
    assert_takes("link1", [black_hole; 2], || ());
}

#[test]
fn a_link_that_is_down_for_less_than_the_time_out_loses_nothing_also_while_connecting() {
    const LEN: usize = 8 << 20;
    let Some(launch) = on_two_hosts() else { return };
    // The kernel of an older Linux resends after 3 s and then after 6.2 s.
    launch.config("devices=link0; peer_timeout=4").run_bare(|set| {
        let job = Job::init(&set.config).unwrap();
        let _listener = job.engine().on_loss(|_, _, error| panic!("{error}"));
        let (mut ctx, other) = (job.context().unwrap(), 1 - job.rank());
        let (_region, remotes) = Memory::Callers.share(&job, &mut ctx, 2 * LEN);
        let put_and_get = |ctx: &mut ferry::Context, half: usize| {
            for round in 0..4 {
                let (data, mut back) = (pattern(round, LEN), vec![0; LEN]);
                ctx.put(&remotes[other], half * LEN, &data).unwrap();
                ctx.get(&remotes[other], half * LEN, &mut back).unwrap();
                assert!(back == data);
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(|| put_and_get(&mut ctx, 0));
            if job.rank() == 0 {
                ip("link set link0 down");
                scope.spawn(|| put_and_get(&mut job.context().unwrap(), 1));
                let_time_pass(Duration::from_millis(3700));
                ip("link set link0 up");
            } else {
                let_time_pass(Duration::from_millis(500));
                put_and_get(&mut job.context().unwrap(), 1);
            }
        });
        job.world().barrier(&mut ctx).unwrap();
        job.finalize(ctx).unwrap();
    });
}
