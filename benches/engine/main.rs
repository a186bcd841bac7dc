//! What the engine costs over UCT and over sockets: `cargo bench --bench engine [-- WORD]`.
//!
//! Each comparison is a job of two ranks, in which its two sides take turns. Where memory happens
//! to lie changes a latency for the life of a process, so each job is run several times.

mod bare;
mod comparisons;
mod sockets;

use std::process::{Command, ExitCode, Stdio};

use comparisons::{COMPARISONS, Comparison};

const JOBS: usize = 7;

fn main() -> ExitCode {
    let word = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let mut chosen = COMPARISONS.iter().filter(|comparison| comparison.name.contains(&word));
    if ferry::modex::launched() {
        chosen.next().expect("a comparison").be_a_rank();
        return ExitCode::SUCCESS;
    }
    println!(
        "{:44} {:>9} {:>9}  ratio (range)       target",
        "ns per operation", "first", "second"
    );
    let missed = chosen.filter(|comparison| !report(comparison)).count();
    ExitCode::from(u8::from(missed > 0))
}

/// Whether the target holds.
fn report(comparison: &Comparison) -> bool {
    let jobs = Vec::from_iter((0..JOBS).map(|_| run_job(comparison)));
    let [first, second, ratio] = medians(&jobs);
    let ratios = jobs.iter().map(|job| job[2]);
    let (least, most) = (ratios.clone().fold(ratio, f64::min), ratios.fold(ratio, f64::max));
    let (name, target) = (comparison.name, &comparison.target);
    let holds = target.contains(&ratio);
    let bound = match *target.start() {
        0.0 => format!("at most {:.2}", target.end()),
        least => format!("at least {least:.2}"),
    };
    let verdict = if holds { "holds" } else { "MISSED" };
    println!(
        "{name:44} {first:9.2} {second:9.2}  {ratio:.2} ({least:.2} to {most:.2})  {bound}: {verdict}"
    );
    holds
}

fn run_job(comparison: &Comparison) -> [f64; 3] {
    let mut launcher = Command::new(env!("CARGO_BIN_EXE_ferry"));
    launcher.args(["run", "-n", "2"]).arg(std::env::current_exe().unwrap()).arg(comparison.name);
    let output = launcher.env_remove("FERRY_CONFIG").stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{} failed", comparison.name);
    serde_json::from_slice(&output.stdout).unwrap()
}

fn medians(samples: &[[f64; 3]]) -> [f64; 3] {
    std::array::from_fn(|column| {
        let mut values = Vec::from_iter(samples.iter().map(|sample| sample[column]));
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    })
}
