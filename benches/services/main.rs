//! A server whose clients come and go, and lists of blocks: `cargo bench --bench services`.
//!
//! `lists`, or `clients`, runs only that part. `CLIENTS` says how many there are, 10,000 by default.

mod clients;
mod lists;

use std::process::{Command, ExitCode};
use std::time::Instant;

/// The most that a list may take, in units of one get.
const TARGET: f64 = 1.5;

fn main() -> ExitCode {
    clients::be_a_client_if_told();
    lists::own_memory_if_told();
    let has = |word: &str| std::env::args().any(|argument| argument == word);
    // `cargo test --all-targets` runs this too, without the flag.
    let is_met =
        !has("--bench") || (has("clients") || compare_lists()) & (has("lists") || serve_clients());
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn compare_lists() -> bool {
    let mut is_met = true;
    for (transports, memory) in
        [("self,sysv", "allocated"), ("self,sysv,cma", "exposed"), ("self,tcp", "exposed")]
    {
        let [whole, in_order, shuffled] = lists::measure(transports, memory);
        let [in_order, shuffled] = [in_order / whole, shuffled / whole];
        println!(
            "{transports}, {memory}: one get {:.1} ms; 4 KiB blocks in order {in_order:.2} times that, shuffled {shuffled:.2}",
            whole * 1e3
        );
        is_met &= in_order.max(shuffled) <= TARGET;
    }
    is_met
}

fn serve_clients() -> bool {
    let (count, mut is_flat) =
        (std::env::var("CLIENTS").map_or(10_000, |it| it.parse().expect("a number")), true);
    for transports in ["self,sysv,cma", "self,tcp"] {
        let (store, start) = (
            clients::Store::open(transports, || Command::new(std::env::current_exe().unwrap())),
            Instant::now(),
        );
        let [first, half, all] =
            [0..100, 100..count / 2, count / 2..count].map(|numbers| store.run_clients(numbers));
        println!(
            "{transports}: {count} clients in {:.0?}\n  after 100:  {first:?}\n  after half: {half:?}\n  after all:  {all:?}",
            start.elapsed()
        );
        is_flat &= all.is_flat_since(&first);
        store.run_beside_a_stopped_client();
    }
    is_flat
}
