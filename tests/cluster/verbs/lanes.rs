//! Choosing NICs, and connecting over them.

use super::{with_nics, with_nics_on};
use crate::common::{FERRY, Memory, Traffic, has_verbs, pattern, run, skip};
use crate::{stripe_and_spread, sum_in_one_window};
use ferry::{Config, Context, Counter, Job, Port, Spread, Way};
use std::sync::Barrier;

const NEEDS_NICS: &str = "it needs the NICs of `make test-verbs`";

#[test]
fn across_hosts_the_default_is_one_nic_and_then_tcp() {
    if !has_verbs() {
        return skip(NEEDS_NICS);
    }
    let networks = |config: &str, spread| {
        let survey = ferry::discover::survey(&Config::parse(config).unwrap(), spread).unwrap();
        let selected = survey
            .transports
            .into_iter()
            .filter(|it| it.selected && !it.device.starts_with("memory"));
        Vec::from_iter(selected.map(|it| format!("{} {}", it.transport, it.device)))
    };
    let usual = networks("", Spread::Network);
    assert_eq!(usual[..2], ["rc_verbs rxe0:1", "ud_verbs rxe0:1"]);
    assert!(usual.len() > 2 && usual[2..].iter().all(|lane| lane.starts_with("tcp ")), "{usual:?}");
    assert_eq!(networks("devices=rxe1", Spread::Network), ["rc_verbs rxe1:1", "ud_verbs rxe1:1"]);
    assert_eq!(networks("transports=rc_verbs; devices=rxe0", Spread::Network), [""; 0]);
    assert_eq!(networks("devices=rxe0", Spread::OneHost), [""; 0]);
}

#[test]
fn ferry_bench_runs_on_the_nic() {
    if !has_verbs() {
        return skip(NEEDS_NICS);
    }
    let rows =
        ["am_latency", "am_rate", "put_latency", "put_bandwidth", "get_latency", "atomic_latency"];
    let flags =
        ["--seconds", "0.01", "--bytes", "8,20k", "--config", "transports=self,rc_verbs,ud_verbs"];
    let output = run(std::process::Command::new(FERRY).arg("bench").args(rows).args(flags));
    assert!(
        output.code == Some(0) && output.text.matches("verified  rc_verbs\n").count() == 11,
        "{output}"
    );
}

/// Every context starts sending to every other at the same moment.
fn all_connect_at_once(job: &Job, ctx: &mut Context, lane: &str) {
    const THREADS: usize = 2;
    let (start, traffic) = (Barrier::new(THREADS), Traffic::from_now(job.engine()));
    let ports = Vec::from_iter(
        (0..job.size()).flat_map(|rank| (1..=THREADS).map(move |id| Port::new(rank, id))),
    );
    let mut contexts = [1, 2].map(|id| job.engine().context_at(id).unwrap());
    job.world().barrier(ctx).unwrap();
    let talk = |ctx: &mut Context| {
        let own = ctx.port();
        let others = ports.iter().filter(|&&port| port != own);
        start.wait();
        for (&to, number) in others.clone().flat_map(|port| [(port, 0), (port, 1)]) {
            let _ = ctx.post(to, 0, &[number], &pattern(to.rank(), 9000)).unwrap();
        }
        let arrived = Vec::from_iter((0..2 * (ports.len() - 1)).map(|_| ctx.recv(0).unwrap()));
        for &from in others {
            let numbers = arrived.iter().filter(|it| it.source() == from).map(|it| it.header()[0]);
            assert!(numbers.eq([0, 1]));
        }
        assert!(arrived.iter().all(|message| message.payload() == pattern(job.rank(), 9000)));
        ctx.send_queued();
    };
    std::thread::scope(|scope| contexts.iter_mut().for_each(|ctx| _ = scope.spawn(|| talk(ctx))));
    traffic.assert_on(&[lane], Counter::Messages);
}

#[test]
fn threads_on_both_sides_connect_at_once() {
    with_nics(3).run(|job, ctx, _| all_connect_at_once(job, ctx, "rc_verbs"));
}

#[test]
fn the_wire_up_can_go_over_tcp() {
    let launch = with_nics_on(2, "self,rc_verbs,tcp");
    launch.run_bare(|set| {
        let job = Job::init(&set.config.replace("devices=lo", "devices=rxe0,lo")).unwrap();
        let mut ctx = job.context().unwrap();
        all_connect_at_once(&job, &mut ctx, "rc_verbs");
        job.finalize(ctx).unwrap();
    });
}

#[test]
fn ud_alone_needs_no_wire_up_and_emulates_the_rest() {
    with_nics_on(2, "self,ud_verbs").run(|job, ctx, _| {
        all_connect_at_once(job, ctx, "ud_verbs");
        let (_region, remotes) = Memory::Callers.share(job, ctx, 50_000);
        let (to, data, mut back) = (&remotes[1 - job.rank()], pattern(1, 50_000), vec![0; 50_000]);
        assert_eq!(ctx.way(to, data.len()), Way::Requests);
        ctx.put(to, 0, &data).and_then(|()| ctx.get(to, 0, &mut back)).unwrap();
        assert!(back == data && job.engine().registration_stats().is_empty());
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn two_named_nics_share_large_transfers_and_contexts() {
    let launch = with_nics(2).config("devices=rxe0,rxe1");
    launch.run(|job, ctx, _| stripe_and_spread(job, ctx, "rc_verbs", 1 - job.rank()));
}

#[test]
fn one_window_is_exact_across_shared_memory_and_the_nic() {
    with_nics(3).run_bare(|set| {
        let beside = if set.rank == 1 { "" } else { "posix,cma," };
        let job = Job::init(&set.config.replace("self,", &format!("self,{beside}"))).unwrap();
        let (mut ctx, traffic) = (job.context().unwrap(), Traffic::from_now(job.engine()));
        sum_in_one_window(&job, &mut ctx, 50).unwrap();
        let used = |name: &str| traffic.by_lane(Counter::Bytes).iter().any(|lane| lane.0 == name);
        assert!(used("rc_verbs") && used("posix") == (set.rank != 1));
        job.finalize(ctx).unwrap();
    });
}

#[test]
fn ranks_with_different_segment_sizes_are_refused() {
    with_nics(2).run_bare(|set| {
        // SAFETY: the test runner's own thread only waits.
        unsafe { std::env::set_var("UCX_IB_SEG_SIZE", ["8256", "4160"][set.rank]) };
        let error = Job::init(&set.config).unwrap_err().to_string();
        assert!(error.contains("SEG_SIZE"), "{error}");
    });
}
