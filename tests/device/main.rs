//! The memory of GPUs, on every way that it can take.
//!
//! The ranks use the test device. With `FERRY_TEST_GPU` set to the path of the `ferry` command they
//! use UCT and the GPU's driver, except in [`simulated`] and most of [`doors`].

#[path = "../common/mod.rs"]
mod common;

mod doors;
mod loss;
mod messages;
mod simulated;
mod transfers;
mod windows;

use common::{FERRY, Launch, Set, Traffic, VERBS, has_verbs};
use ferry::Counter;
use ferry::device::Memory;

const SHARED_MEMORY: &str = "self,posix,cma";
const SOCKETS: &str = "self,tcp";

/// The sizes at which something changes, and their neighbours.
const SIZES: [usize; 7] = [1, 8, 65, 4097, 70_001, (1 << 20) + 3, (9 << 20) + 1];

fn sizes() -> impl Iterator<Item = usize> {
    SIZES.into_iter().filter(|&len| !has_verbs() || len < 2 << 20)
}

fn on_gpus(ranks: usize) -> Launch {
    match std::env::var("FERRY_TEST_GPU") {
        Ok(ferry) => on_test_device(ranks).launcher(&[&ferry, "run", "--keep-going"]),
        Err(_) => on_test_device(ranks),
    }
}

fn on_test_device(ranks: usize) -> Launch {
    let sets: &[&str] = if has_verbs() { &[VERBS] } else { &[SHARED_MEMORY, SOCKETS] };
    let launcher = ["env", "FERRY_TEST_DEVICE=1", FERRY, "run", "--keep-going"];
    Launch::new(ranks).on(sets).launcher(&launcher)
}

fn upload(gpu: usize, bytes: &[u8]) -> Memory {
    let memory = Memory::new(gpu, bytes.len()).unwrap();
    memory.write(0, bytes).unwrap();
    memory
}

fn download(memory: &Memory) -> Vec<u8> {
    let mut bytes = vec![0; memory.len()];
    memory.read(0, &mut bytes).unwrap();
    bytes
}

/// The counter of the way between GPU 0 of two ranks.
fn way_on(set: &Set) -> Counter {
    match set.lane() {
        "posix" => Counter::DeviceCopies,
        "tcp" => Counter::Staged,
        _ => Counter::Rdma,
    }
}

/// That way has carried something, on the set's lane, and no other way has.
#[track_caller]
fn assert_way(traffic: &Traffic, set: &Set, way: Counter) {
    traffic.assert_on(&[set.lane()], way);
    for other in [Counter::DeviceCopies, Counter::Staged].into_iter().filter(|&it| it != way) {
        assert_eq!(traffic.total(other), 0, "{} on {}", other.name(), set.lane());
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug, E: std::fmt::Display>(outcome: Result<T, E>, words: &str) {
    match outcome {
        Ok(value) => panic!("it was not refused, and gave {value:?}"),
        Err(error) => assert!(error.to_string().contains(words), "no {words:?} in: {error}"),
    }
}
