//! 256 MiB as a list of 4 KiB blocks beside one get, from a server in another process.

use ferry::{Block, Completion, Config, Engine, EngineOptions, Operation, RemoteKey};
use std::process::Command;
use std::time::Instant;

const SECRET: &str = "only for benchmarks on loopback";
/// Its words are the config, the measuring process's address, and where the memory comes from.
const ORDERS: &str = "FERRY_TEST_OWNER";
const LEN: usize = 256 << 20;
const BLOCK: usize = 4 << 10;
const ROUNDS: usize = 7;

fn open(config: &str) -> ferry::OwnedEngine {
    Engine::open(EngineOptions::new(Config::parse(config).unwrap())).unwrap()
}

/// If this process was started to own the memory, it does so and then exits.
pub fn own_memory_if_told() {
    let Ok(orders) = std::env::var(ORDERS) else { return };
    let [config, address, memory] = Vec::from_iter(orders.split('|'))[..] else {
        panic!("{orders}")
    };
    let engine = open(config);
    let region =
        if memory == "allocated" { engine.allocate(LEN) } else { engine.expose(vec![0u8; LEN]) }
            .unwrap();
    (0..LEN).step_by(BLOCK).for_each(|at| region.write(at, &at.to_ne_bytes()).unwrap());
    let (mut ctx, reader) = (engine.context().unwrap(), engine.connect(address, SECRET).unwrap());
    ctx.send(reader, 0, &[], &region.key().to_bytes()).unwrap();
    ctx.recv(0).expect_err("it ends with the reader");
    std::process::exit(0)
}

/// The median seconds of one get, of the blocks in their order, and of the blocks shuffled.
pub fn measure(transports: &str, memory: &str) -> [f64; 3] {
    let config = format!("transports={transports}; devices=lo");
    let engine = open(&config);
    let (mut ctx, listener) =
        (engine.context().unwrap(), engine.listen("127.0.0.1:0", SECRET, |_, _| true).unwrap());
    let orders = format!("{config}|{}|{memory}", listener.address());
    let mut owner =
        Command::new(std::env::current_exe().unwrap()).env(ORDERS, orders).spawn().unwrap();
    let remote =
        engine.remote(RemoteKey::from_bytes(ctx.recv(0).unwrap().payload()).unwrap()).unwrap();
    let (local, done) = (engine.expose(vec![1u8; LEN]).unwrap(), Completion::new());
    let mut places = Vec::from_iter((0..LEN).step_by(BLOCK));
    let list = |places: &[usize]| {
        Vec::from_iter(places.iter().zip((0..).step_by(BLOCK)).map(|(&remote, local)| Block {
            local,
            remote,
            len: BLOCK,
        }))
    };
    let in_order = list(&places);
    fastrand::Rng::with_seed(1).shuffle(&mut places);
    let (lists, mut times) = (
        [vec![Block { local: 0, remote: 0, len: LEN }], in_order, list(&places)],
        [const { Vec::new() }; 3],
    );
    for (blocks, nth) in (0..3 * ROUNDS).map(|turn| (&lists[turn % 3], turn % 3)) {
        let start = Instant::now();
        let _ = ctx.post_operation(&remote, &local, Operation::Get(blocks), &done).unwrap();
        ctx.wait(&done).unwrap();
        times[nth].push(start.elapsed().as_secs_f64());
        for block in blocks {
            let mut word = [0; size_of::<usize>()];
            local.read(block.local, &mut word).unwrap();
            assert_eq!(usize::from_ne_bytes(word), block.remote);
        }
    }
    engine.remove_peer(remote.rank()).unwrap();
    ctx.progress().unwrap();
    assert!(owner.wait().unwrap().success());
    times.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1)
}
