//! Two hosts of two ranks each, in namespaces of their own.

use crate::common::{FERRY, Launch, Memory, TWO_HOSTS, Traffic, can_make_hosts};
use crate::common::{bytes_of, pattern, word_of};
use crate::{by_device, stripe_and_spread, sum_in_one_window};
use ferry::{AtomicOp, Context, Counter, Job, Way};

fn on_two_hosts(config: &str, body: impl Fn(&Job, &mut Context)) {
    if !can_make_hosts() {
        return;
    }
    // The hosts have no devices but their own, so the config need not keep to loopback.
    Launch::new(4).on(&["any"]).launcher(&[TWO_HOSTS, FERRY]).run_bare(|_| {
        let job = Job::init(&format!("memory_domains=^ib; {config}")).unwrap();
        let mut ctx = job.context().unwrap();
        body(&job, &mut ctx);
        job.finalize(ctx).unwrap();
    });
}

#[test]
fn by_default_memory_is_shared_within_a_host_and_one_link_joins_them() {
    on_two_hosts("", |job, ctx| {
        let first_here = job.rank() / 2 * 2;
        assert_eq!(job.world().on_this_host(), [first_here, first_here + 1]);
        let (region, remotes) = Memory::Allocated.share(job, ctx, 1 << 20);
        for (rank, lane, way) in
            [(job.rank() ^ 1, "sysv", Way::Mapped), (job.rank() ^ 2, "tcp", Way::Requests)]
        {
            let traffic = Traffic::from_now(job.engine());
            assert_eq!(ctx.way(&remotes[rank], 1 << 20), way);
            ctx.send(rank, rank as u16, &[], &[job.rank() as u8]).unwrap();
            ctx.put(&remotes[rank], 8, &vec![1; (1 << 20) - 8]).unwrap();
            for _ in 0..2000 {
                ctx.fetch_atomic(&remotes[rank], 0, AtomicOp::Add, 1u64).unwrap();
            }
            traffic.assert_on(&[lane], Counter::Bytes);
        }
        let mut senders = [(); 2]
            .map(|()| ctx.recv(job.rank() as u16).unwrap().payload()[0] as usize ^ job.rank());
        senders.sort_unstable();
        assert_eq!(senders, [1, 2]);
        job.world().barrier(ctx).unwrap();
        assert_eq!(word_of(&region, 0), 4000);
        assert_eq!(by_device(&ctx.stats(), "tcp", Counter::Bytes).len(), 1);
    });
}

#[test]
fn one_window_is_exact_across_shared_memory_and_the_network() {
    on_two_hosts("", |job, ctx| {
        let traffic = Traffic::from_now(job.engine());
        sum_in_one_window(job, ctx, 500).unwrap();
        let lanes = traffic.by_lane(Counter::Bytes);
        assert!(
            ["sysv", "tcp"].iter().all(|name| lanes.iter().any(|lane| lane.0 == *name)),
            "{lanes:?}"
        );
    });
}

#[test]
fn an_address_that_both_hosts_have_is_passed_over() {
    // With so few ports, a rank here listens on the very address of one there.
    if ferry::modex::launched() {
        // SAFETY: the test runner's own thread only waits.
        unsafe { std::env::set_var("UCX_TCP_PORT_RANGE", "40000-40007") };
    }
    on_two_hosts("devices=docker0,link0", |job, ctx| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 8);
        let twin = job.rank() ^ 2;
        ctx.put(&remotes[twin], 0, &(job.rank() as u64 + 1).to_ne_bytes()).unwrap();
        ctx.flush(twin).and_then(|()| job.world().barrier(ctx)).unwrap();
        assert_eq!(word_of(&region, 0), twin as u64 + 1);
        let stats = ctx.stats();
        let used = stats.iter().filter(|lane| lane.get(Counter::Puts) > 0);
        assert_eq!(Vec::from_iter(used.map(|lane| lane.device())), ["link0"]);

        // Neighbouring contexts would give their first stripe to different devices.
        let (region, remotes) = Memory::Callers.share(job, ctx, 2 << 20);
        for (half, ctx) in [&mut *ctx, &mut job.context().unwrap()].into_iter().enumerate() {
            ctx.put(&remotes[twin], half << 20, &pattern(half, 1 << 20)).unwrap();
            ctx.flush(twin).unwrap();
        }
        job.world().barrier(ctx).unwrap();
        assert!(
            (0..2).all(|half| bytes_of(&region, half << 20, 1 << 20) == pattern(half, 1 << 20))
        );
    });
}

#[test]
fn two_named_links_share_large_transfers_and_contexts() {
    on_two_hosts("devices=link0,link1", |job, ctx| {
        stripe_and_spread(job, ctx, "tcp", job.rank() ^ 2)
    });
}
