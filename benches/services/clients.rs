//! The block store under clients that come, go, stop and die. The tests run a short form of this.

#[allow(dead_code, reason = "its `main` is for people")]
#[path = "../../examples/block_store.rs"]
mod block_store;

use block_store::{Client, Server};
use ferry::{Config, Counter};
use nix::sys::signal::{Signal, kill, raise};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

const SECRET: &str = "only for tests on loopback";
/// Its words are the config, the server's address, the role and a number.
const ORDERS: &str = "FERRY_TEST_CLIENT";
const BLOCKS: u64 = 8;
const BLOCK: usize = 1 << 20;
const HUGE_BLOCK: usize = 256 << 20;
const IS_BUSY: &str = "the client is busy";

/// Its first word gives all the others.
fn block(seed: u64, len: usize) -> Vec<u8> {
    let words = Vec::from_iter((1..=len as u64 / 8).map(|place| place.wrapping_mul(seed)));
    ferry::zerocopy::IntoBytes::as_bytes(&words[..]).to_vec()
}

fn assert_whole(bytes: &[u8], len: usize) {
    let seed = u64::from_ne_bytes(*bytes.first_chunk().unwrap());
    assert!(seed != 0 && bytes == block(seed, len), "a block is wrong");
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// If this process was started as a client, it is one and then exits.
pub fn be_a_client_if_told() {
    let Ok(orders) = std::env::var(ORDERS) else { return };
    let [config, address, role, number] = Vec::from_iter(orders.split('|'))[..] else {
        panic!("{orders}")
    };
    let (mut client, seed) = (
        Client::connect(Config::parse(config).unwrap(), address, SECRET).unwrap(),
        number.parse::<u64>().unwrap() + 1,
    );
    runtime().block_on(async {
        match role {
            "leaves" => exchange(&mut client, seed).await,
            "is killed" => loop {
                exchange(&mut client, seed).await;
                println!("{IS_BUSY}");
            },
            _ => stop_halfway(&mut client, seed).await,
        }
    });
    let lanes = Vec::from_iter(
        client.engine.stats().into_iter().filter(|it| it.get(Counter::Messages) > 0),
    );
    assert!(
        lanes.len() == 1
            && config.starts_with(&format!("transports=self,{}", lanes[0].transport())),
        "{lanes:?}"
    );
    drop(client);
    std::process::exit(0)
}

/// Another client may have written the block since, or have died in the attempt.
async fn exchange(client: &mut Client, seed: u64) {
    client.write(seed % BLOCKS, block(seed, BLOCK)).await.unwrap();
    assert_whole(client.read(seed % BLOCKS).await.unwrap().payload(), BLOCK);
}

async fn stop_halfway(client: &mut Client, seed: u64) {
    async fn stopping_in<T>(transfer: impl Future<Output = T>) -> T {
        let mut transfer = std::pin::pin!(transfer);
        let early = tokio::time::timeout(Duration::from_millis(10), &mut transfer).await;
        assert!(early.is_err(), "the transfer was over before the stop");
        raise(Signal::SIGSTOP).unwrap();
        transfer.await
    }
    stopping_in(client.write(BLOCKS, block(seed, HUGE_BLOCK))).await.unwrap();
    assert_whole(stopping_in(client.read(BLOCKS)).await.unwrap().payload(), HUGE_BLOCK);
}

/// What this process holds.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// Of the heap, as malloc counts it.
    pub heap_kib: usize,
    pub descriptors: usize,
    pub shared_mappings: usize,
    /// Shared memory has no name, and lasts for as long as somebody maps it.
    pub shared_kib: usize,
}

impl Usage {
    pub fn now() -> Self {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let size = |line: &str| {
            let ((start, rest), number) =
                (line.split_once('-')?, |hex| usize::from_str_radix(hex, 16).unwrap());
            let (end, mode) = rest.split_once(' ')?;
            (mode.as_bytes()[3] == b's').then(|| (number(end) - number(start)) >> 10)
        };
        let shared = Vec::from_iter(maps.lines().filter_map(size));
        drop(maps);
        // SAFETY: it takes no pointer.
        let heap = unsafe { libc::mallinfo2() };
        Self {
            heap_kib: (heap.uordblks + heap.hblkhd) >> 10,
            descriptors: std::fs::read_dir("/proc/self/fd").unwrap().count(),
            shared_mappings: shared.len(),
            shared_kib: shared.iter().sum(),
        }
    }

    /// The heap may differ by the pool of buffers, which `pool_limit` bounds.
    pub fn is_flat_since(&self, earlier: &Self) -> bool {
        self.heap_kib <= earlier.heap_kib + 512
            && self.descriptors <= earlier.descriptors
            && self.shared_mappings <= earlier.shared_mappings
            && self.shared_kib <= earlier.shared_kib
    }
}

/// A server in this process. Each client is a process of its own.
pub struct Store {
    orders: String,
    /// Starts this program again.
    command: fn() -> Command,
    /// For each client that has gone, whether it has left in order.
    departures: mpsc::Receiver<bool>,
}

impl Store {
    /// The first of the transports after `self` is to carry the messages.
    pub fn open(transports: &str, command: fn() -> Command) -> Self {
        let config =
            format!("transports={transports}; devices=lo; pool_limit=256k; pool_initial=0");
        let server = Server::open(Config::parse(&config).unwrap(), "127.0.0.1:0", SECRET).unwrap();
        let (orders, (sender, departures)) =
            (format!("{config}|{}", server.listener.address()), mpsc::channel());
        std::thread::spawn(move || {
            let _listener = server.engine.on_loss(move |ctx, rank, _| {
                _ = sender.send(ctx.engine().left_in_order(rank).unwrap())
            });
            panic!("the server has ended with {:?}", runtime().block_on(server.run()));
        });
        Self { orders, command, departures }
    }

    fn start(&self, role: &str, number: usize) -> Child {
        (self.command)()
            .env(ORDERS, format!("{}|{role}|{number}", self.orders))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// Runs these clients, two at a time, and kills every fourth. Returns once the server has let go of all.
    pub fn run_clients(&self, numbers: std::ops::Range<usize>) -> Usage {
        let start =
            |number| self.start(if number % 4 == 3 { "is killed" } else { "leaves" }, number);
        let mut started = numbers.clone().map(|number| (number, start(number))).peekable();
        while let Some((number, mut client)) = started.next() {
            started.peek();
            if number % 4 == 3 {
                let mut lines = BufReader::new(client.stdout.as_mut().unwrap()).lines();
                assert!(
                    lines.any(|line| line.unwrap().contains(IS_BUSY)),
                    "client {number} has failed"
                );
                let until = Instant::now() + Duration::from_micros(number as u64 * 137 % 3000);
                while Instant::now() < until {}
                client.kill().unwrap();
            }
            assert_eq!(
                client.wait().unwrap().code(),
                (number % 4 != 3).then_some(0),
                "client {number}"
            );
        }
        let next = |_| {
            self.departures.recv_timeout(Duration::from_secs(60)).expect("a departure is reported")
        };
        let in_order = numbers.clone().map(next).filter(|&in_order| in_order).count();
        assert_eq!(in_order, numbers.filter(|number| number % 4 != 3).count());
        assert!(
            self.departures.recv_timeout(Duration::from_secs(1)).is_err(),
            "a departure is reported twice"
        );
        Usage::now()
    }

    /// Runs other clients while one is stopped in a write of 256 MiB, and again in a read of that.
    pub fn run_beside_a_stopped_client(&self) {
        let mut client = self.start("stops", 0);
        let pid = Pid::from_raw(client.id() as i32);
        for _ in 0..2 {
            assert_eq!(
                waitpid(pid, Some(WaitPidFlag::WUNTRACED)),
                Ok(WaitStatus::Stopped(pid, Signal::SIGSTOP))
            );
            self.run_clients(0..8);
            kill(pid, Signal::SIGCONT).unwrap();
        }
        assert!(client.wait().unwrap().success() && self.departures.recv().unwrap());
    }
}
