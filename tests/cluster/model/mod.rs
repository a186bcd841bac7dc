//! What only the rules of dc, mlx5 and srd can show, on the model in this folder.

use crate::common::installed::{has_open_mpi, in_tree, installed, isolated, scratch, succeeds};
use crate::common::{
    FERRY, Launch, Memory, Traffic, bytes_of, eventually, let_time_pass, pattern, word_of,
};
use ferry::{
    Block, Completion, Config, Counter, Engine, EngineOptions, Error, Job, LongKey, Operation,
    Spread,
};
use nix::sys::signal::{Signal, raise};
use nix::unistd::{ForkResult, fork};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;
use zerocopy::{FromBytes, IntoBytes};

const DC: &str = "self,dc_mlx5";
const RC: &str = "self,rc_mlx5,ud_mlx5";
const SRD: &str = "self,srd";

/// Builds the C files with these flags of pkg-config's.
fn build(name: &str, files: &[&str], flags: &str) -> String {
    let (mut shell, built) = (Command::new("sh"), scratch(name));
    shell.args(["-c", &format!(r#"cc -O1 -Wall -Wextra -Werror "$@" {flags}"#), "sh"]);
    shell.args(files.iter().map(|file| in_tree(&format!("tests/cluster/model/{file}"))));
    succeeds(shell.arg("-o").arg(&built));
    built.to_str().unwrap().into()
}

/// The arguments of `env` that give a process the model.
fn environment() -> [&'static str; 2] {
    static PRELOAD: OnceLock<String> = OnceLock::new();
    // It is loaded first, and so decides which UCX the process has.
    let flags = "-shared -fPIC $(pkg-config --cflags --libs ucx-uct) \
                 -Wl,-rpath,$(pkg-config --variable=libdir ucx-uct)";
    let preload = PRELOAD.get_or_init(|| match ferry::modex::launched() {
        true => String::new(),
        false => format!("LD_PRELOAD={}", build("nic.so", &["domain.c", "transport.c"], flags)),
    });
    [preload, "FERRY_TEST_NIC=rc_mlx5,dc_mlx5,ud_mlx5,srd"]
}

fn on_model(ranks: usize, sets: &[&str], more: &[&str], options: &[&str]) -> Launch {
    let launcher = [&["env"], &environment()[..], more, &[FERRY, "run"], options].concat();
    Launch::new(ranks).on(sets).launcher(&launcher)
}

/// Each round breaks a connection with operations behind the one at fault, and dc has two queues.
#[test]
fn stale_keys_fail_only_their_own_operations_and_lose_no_send_queue() {
    on_model(2, &[DC, SRD, RC], &[], &[]).run(|job, ctx, set| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 60_000);
        let (other, traffic) = (1 - job.rank(), Traffic::from_now(job.engine()));
        for round in 0..10 {
            let (doomed, stale) = Memory::Callers.share(job, ctx, 30_000);
            let (stale, to, data) = (&stale[other], &remotes[other], pattern(round, 60_000));
            [stale, to].iter().for_each(|remote| ctx.get(remote, 0, &mut [0; 20_000]).unwrap());
            job.world().barrier(ctx).unwrap();
            drop(doomed);
            job.world().barrier(ctx).unwrap();
            let done = Completion::new();
            for (number, block) in data[..30_000].chunks(1000).enumerate() {
                ctx.put(to, 1000 * number, block).unwrap();
                if number == round {
                    ctx.put(stale, 0, block).unwrap();
                }
            }
            // SAFETY: the data is left alone until the wait is over.
            unsafe { ctx.start_put(to, 30_000, &data[30_000], 30_000, Some(&done)).unwrap() };
            ctx.wait(&done).unwrap();
            assert!(matches!(ctx.flush(other), Err(Error::Stale { .. })));
            ctx.flush(other).and_then(|()| job.world().barrier(ctx)).unwrap();
            assert!(bytes_of(&region, 0, 60_000) == data, "round {round}");
        }
        traffic.assert_on(&[set.lane()], Counter::Rdma);
    });
}

/// Three receivers give no credit, and dc has two queues.
#[test]
fn receivers_that_compute_hold_no_send_queue() {
    const MESSAGES: usize = 180;
    on_model(5, &[DC], &[], &[]).config("progress_thread=off").run(|job, ctx, _| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 20_000);
        if job.rank() == 0 {
            remotes[1..].iter().for_each(|to| ctx.get(to, 0, &mut [0; 20_000]).unwrap());
            (1..5).for_each(|rank| ctx.send(rank, 1, &[], &[]).unwrap());
        } else {
            ctx.recv(1).unwrap();
        }
        // The first connects all that the second needs.
        (0..2).for_each(|_| job.world().barrier(ctx).unwrap());
        if job.rank() == 0 {
            let data = pattern(1, 5000);
            for rank in (0..MESSAGES).flat_map(|_| 1..4) {
                let _ = ctx.post(rank, 0, &[], &data).and_then(|_| ctx.progress()).unwrap();
            }
            for _ in 0..200 {
                ctx.send(4, 0, &[], &data).and_then(|()| ctx.recv(0)).unwrap();
            }
            remotes[1..4].iter().for_each(|to| ctx.put(to, 0, &[1]).unwrap());
            ctx.flush_all().unwrap();
        } else if job.rank() == 4 {
            (0..200).for_each(|_| ctx.recv(0).and_then(|_| ctx.send(0, 0, &[], &[])).unwrap());
        } else {
            eventually("the sender to be done with rank 4", || word_of(&region, 0) == 1);
            (0..MESSAGES).for_each(|_| assert!(ctx.recv(0).unwrap().payload() == pattern(1, 5000)));
        }
    });
}

#[test]
fn a_context_that_outlives_its_engine_waits_for_its_last_acknowledgement() {
    let outputs = on_model(1, &[RC], &[], &[]).config("progress_thread=off").run_bare(|set| {
        let options = || EngineOptions::new(Config::parse(&set.config).unwrap());
        let [closing, stays] = [(); 2].map(|()| Engine::open(options()).unwrap());
        let [mut sender, mut receiver] = [&closing, &stays].map(|it| it.context().unwrap());
        let (to, traffic) =
            (closing.add_peer(stays.address()).unwrap(), Traffic::from_now(&closing));
        drop(sender.message(to, 0).send_async([1]));
        eventually("the first message", || {
            sender.progress().and(receiver.progress()).unwrap();
            receiver.try_recv(0).unwrap().is_some()
        });
        sender.send(to, 0, &[], &[2]).unwrap();
        traffic.assert_on(&["rc_mlx5"], Counter::Messages);
        drop(closing);
        drop(sender);
        assert_eq!(receiver.recv(0).unwrap().payload(), [2]);
    });
    outputs.iter().for_each(|output| assert!(!output.text.contains("unsent"), "{output}"));
}

/// Without UCT's pending queue, the first two streams would keep dc's two queues to their end.
#[test]
fn streams_take_turns_on_the_send_queues() {
    const PUTS: usize = 90;
    on_model(5, &[DC], &[], &[]).run(|job, ctx, _| {
        let (_region, remotes) = Memory::Callers.share(job, ctx, 20_000);
        if job.rank() == 0 {
            let (data, done) = ([1; 20_000], [(); 4].map(|()| Completion::new()));
            remotes[1..].iter().for_each(|to| ctx.get(to, 0, &mut [0; 20_000]).unwrap());
            for (to, done) in remotes[1..].iter().zip(&done) {
                for _ in 0..if to.rank() == 4 { 1 } else { PUTS } {
                    // SAFETY: the data is left alone until the flush.
                    unsafe { ctx.start_put(to, 0, data.as_ptr(), data.len(), Some(done)).unwrap() };
                }
            }
            ctx.wait(&done[3]).unwrap();
            assert!(done[..3].iter().all(|done| !done.is_done()));
            ctx.flush_all().unwrap();
        }
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn the_deaths_of_more_peers_than_there_are_send_queues_leave_the_rest_working() {
    let launch = on_model(5, &[DC, SRD], &[], &["--keep-going"]).config("memory_hooks=none");
    let outputs = launch.fails(|set| {
        let job = Job::init(&set.config).unwrap();
        let ctx = &mut job.context().unwrap();
        let (_region, remotes) = Memory::Callers.share(&job, ctx, 1 << 20);
        if job.rank() > 1 {
            ctx.recv(0).unwrap();
            raise(Signal::SIGKILL).unwrap();
        }
        for to in remotes[2..].iter().filter(|_| job.rank() == 0) {
            let data = pattern(1, 1 << 20);
            ctx.put(to, 0, &data).and_then(|()| ctx.send(to.rank(), 0, &[], &[])).unwrap();
            let mut burst = || {
                // SAFETY: the data is left alone until the flush.
                let start = |_| unsafe { ctx.start_put(to, 0, data.as_ptr(), 20_000, None) };
                (0..30).try_for_each(start).and(ctx.flush(to.rank()))
            };
            let error = std::iter::repeat_with(&mut burst).find_map(Result::err).unwrap();
            assert!(matches!(error, Error::PeerLost { .. }), "{error}");
        }
        let (other, pair) = (1 - job.rank(), ferry::Group::new(job.engine(), &[0, 1], 1).unwrap());
        pair.barrier(ctx).unwrap();
        let (data, mut back) = (pattern(2, 1 << 20), vec![0; 1 << 20]);
        ctx.put(&remotes[other], 0, &data).and_then(|()| ctx.flush(other)).unwrap();
        ctx.get(&remotes[other], 0, &mut back).and_then(|()| pair.barrier(ctx)).unwrap();
        assert!(back == data);
    });
    outputs.iter().for_each(|output| assert_eq!(output.finished(), [0, 1], "{output}"));
}

#[test]
fn endpoints_take_the_paths_of_a_bond_in_turn() {
    let launch = on_model(2, &[DC, RC], &["FERRY_TEST_NIC_TELLS=1"], &[]);
    let outputs = launch.run(|job, ctx, _| job.world().barrier(ctx).unwrap());
    for (output, transport) in outputs.iter().zip(["dc_mlx5", "rc_mlx5"]) {
        let on = |path| output.text.matches(&format!("of {transport} on path {path}")).count();
        assert!(on(0) >= 2 && on(0).abs_diff(on(1)) <= 2, "{output}");
    }
}

#[test]
fn without_events_an_idle_progress_thread_backs_off() {
    let naps = || {
        let threads = std::fs::read_dir("/proc/self/task").unwrap().map(|it| it.unwrap().path());
        let mut all = threads.map(|it| std::fs::read_to_string(it.join("status")).unwrap());
        let status = all.find(|status| status.contains("ferry-progress")).unwrap();
        let count = status.split_once("\nvoluntary_ctxt_switches:").unwrap().1;
        count.split_whitespace().next().unwrap().parse::<u128>().unwrap()
    };
    on_model(1, &[SRD], &[], &[]).run(|_, _, _| {
        let_time_pass(Duration::from_millis(50));
        let (start, before) = (std::time::Instant::now(), naps());
        let_time_pass(Duration::from_millis(200));
        // A busy machine only makes them fewer.
        assert!(naps() - before < 2 * start.elapsed().as_millis());
    });
}

#[test]
fn hosts_whose_nics_differ_fall_back_on_tcp_and_say_so() {
    let launch = on_model(3, &["any"], &[], &[]).config("devices=model0,lo");
    let outputs = launch.run_bare(|set| {
        // SAFETY: the test runner's own thread only waits.
        unsafe { std::env::set_var("FERRY_TEST_NIC", ["dc_mlx5", "dc_mlx5", "srd"][set.rank]) };
        let config = "transports=^sysv,^posix,^cma; devices=model0,lo";
        let job = Job::init(config).unwrap();
        let mut ctx = job.context().unwrap();
        let (_region, remotes) = Memory::Callers.share(&job, &mut ctx, 50_000);
        for (to, lane) in remotes[1..].iter().zip(["dc_mlx5", "tcp"]).filter(|_| set.rank == 0) {
            let (traffic, mut back) = (Traffic::from_now(job.engine()), vec![0; 50_000]);
            ctx.put(to, 0, &[7; 50_000]).and_then(|()| ctx.flush_all()).unwrap();
            ctx.get(to, 0, &mut back).unwrap();
            assert!(back == [7; 50_000] && traffic.assert_on(&[lane], Counter::Puts) == 1);
        }
        job.finalize(ctx).unwrap();
    });
    let warning = "ferry: rank 2 is reached by tcp on lo, since it lacks dc_mlx5";
    outputs.iter().for_each(|output| output.assert_says(warning));
}

#[test]
fn a_modern_connectx_takes_rc_by_default() {
    on_model(1, &["self"], &[], &[]).run_bare(|_| {
        let config = Config::parse("devices=model0").unwrap();
        // SAFETY: the test runner's own thread only waits.
        unsafe { std::env::set_var("FERRY_TEST_NIC", "dc_mlx5,rc_mlx5,ud_mlx5") };
        let found = ferry::discover::survey(&config, Spread::Network).unwrap().transports;
        let selected = found.iter().filter(|it| it.selected && it.device == "model0:1");
        assert!(selected.map(|it| &it.transport).eq(["rc_mlx5", "ud_mlx5"]));
    });
}

#[test]
fn a_fork_leaves_no_cached_registration() {
    on_model(2, &[RC], &[], &[]).run(|job, ctx, _| {
        let (_region, remotes) = Memory::Callers.share(job, ctx, 50_000);
        let (data, entries) = (vec![1; 50_000], || job.engine().registration_stats()[0].1.entries);
        ctx.put(&remotes[1 - job.rank()], 0, &data).and_then(|()| ctx.flush_all()).unwrap();
        assert_eq!(entries(), 1);
        // SAFETY: the child only ends.
        match unsafe { fork() }.unwrap() {
            // SAFETY: as above.
            ForkResult::Child => unsafe { libc::_exit(0) },
            ForkResult::Parent { child } => drop(nix::sys::wait::waitpid(child, None).unwrap()),
        }
        assert_eq!(entries(), 0);
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn a_long_key_spares_the_owner_all_work() {
    on_model(2, &[RC], &[], &[]).config("progress_thread=off").run(|job, ctx, _| {
        let (flag, flags) = Memory::Callers.share(job, ctx, 20_000);
        ctx.get(&flags[1 - job.rank()], 0, &mut [0; 20_000]).unwrap();
        job.world().barrier(ctx).unwrap();
        let mut data = pattern(1, 1 << 20);
        for round in 1..=3u8 {
            if job.rank() == 0 {
                let key = LongKey::read_from_bytes(ctx.recv(0).unwrap().payload()).unwrap();
                let (from, mut back) = (job.engine().remote_long(&key).unwrap(), vec![0; 1 << 20]);
                ctx.get(&from, 0, &mut back).unwrap();
                assert!(back == data);
                ctx.put(&flags[1], 0, &[round]).and_then(|()| ctx.flush(1)).unwrap();
                continue;
            }
            // SAFETY: the data is left alone until rank 0 is done with the key.
            let region = unsafe { job.engine().register_cached(data.as_mut_ptr(), 1 << 20) };
            let key = job.engine().long_key(region.as_ref().unwrap(), 0).unwrap();
            ctx.send(0, 0, &[], key.as_bytes()).unwrap();
            ctx.send_queued();
            eventually("the get", || word_of(&flag, 0) == u64::from(round));
        }
        let stats = job.engine().registration_stats()[0].1;
        assert!(job.rank() == 0 || (stats.hits, stats.misses) == (2, 2), "{stats:?}");
    });
}

#[test]
fn mpi_messages_run_on_each() {
    if !has_open_mpi() {
        return;
    }
    let flags = "-pthread $(pkg-config --cflags --libs ompi-c)";
    let program = build("two_sided", &["../../embedding/programs/two_sided.c"], flags);
    for (set, lane) in [(DC, "dc_mlx5"), (RC, "rc_mlx5"), (SRD, "srd")] {
        let mut command = isolated();
        command.arg(format!("FERRY_CONFIG=transports={set}; stats=on")).arg(installed("bin/ferry"));
        command.args(["mpirun", "--oversubscribe", "--bind-to", "none", "-n", "3", "env"]);
        let output = succeeds(command.args(environment()).arg(&program));
        let reports = output.text.lines().filter(|line| line.contains(&format!(": {lane}/")));
        assert_eq!(reports.filter(|line| line.contains(" rdma=")).count(), 3, "{output}");
    }
}

/// The model attaches only shared mappings of its own process, so both engines are in one.
#[test]
fn xpmem_maps_the_callers_memory_if_the_config_names_it() {
    const LEN: usize = 300_000;
    on_model(1, &["xpmem,any", "any"], &["FERRY_TEST_NIC=xpmem"], &[]).run_bare(|set| {
        let options =
            EngineOptions::new(Config::parse(&set.config).unwrap()).spread(Spread::OneHost);
        let [owner, origin] = [(); 2].map(|()| Engine::open(options.clone()).unwrap());
        let (rank, ctx) =
            (origin.add_peer(owner.address()).unwrap(), &mut origin.context().unwrap());
        let file = nix::sys::memfd::memfd_create(c"attached", nix::sys::memfd::MFdFlags::empty());
        let file = std::fs::File::from(file.unwrap());
        file.set_len(2 * LEN as u64).unwrap();
        let memory = memmap2::MmapRaw::map_raw(&file).unwrap();
        let mappings = || {
            std::fs::read_to_string("/proc/self/maps").unwrap().matches("memfd:attached").count()
        };
        // SAFETY: the mapping outlives the region.
        let shared = unsafe { owner.register(memory.as_mut_ptr().add(5000), LEN) }.unwrap();
        let private = owner.expose(vec![0u8; LEN]).unwrap();
        for (region, is_attached) in [(shared, set.has("xpmem")), (private, false)] {
            let (to, traffic) = (origin.remote(region.key()).unwrap(), Traffic::from_now(&origin));
            // The first attachment stays for as long as its peer.
            assert_eq!((mappings(), to.as_ptr()), (1 + usize::from(set.has("xpmem")), None));
            let (data, mut back) = (pattern(1, LEN), vec![0; LEN - 7]);
            ctx.put(&to, 0, &data[..8]).and_then(|()| ctx.put(&to, 8, &data[8..])).unwrap();
            ctx.flush(rank).and_then(|()| ctx.get(&to, 7, &mut back)).unwrap();
            assert!(back == data[7..] && bytes_of(&region, 0, LEN) == data);
            let (local, done) = (origin.allocate(20).unwrap(), Completion::new());
            let blocks =
                [(0, 900), (10, 30)].map(|(local, remote)| Block { local, remote, len: 10 });
            let _ = ctx.post_operation(&to, &local, Operation::Get(&blocks), &done).unwrap();
            ctx.wait(&done).unwrap();
            assert_eq!(bytes_of(&local, 0, 20), [&data[900..910], &data[30..40]].concat());
            traffic.assert_on(&[if is_attached { "xpmem" } else { "cma" }], Counter::Puts);
            drop(region);
            assert!(matches!(ctx.put(&to, 0, &data), Err(Error::Stale { .. })));
        }
    });
}
