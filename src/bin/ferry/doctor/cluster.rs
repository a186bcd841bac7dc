//! `ferry doctor` under a launcher: checks every host, tries each lane between the hosts, and writes
//! one report.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use ferry::discover::{Survey, survey};
use ferry::modex::Bootstrap;
use ferry::{Config, Spread};

use super::Finding::{self, Broken, Fine, Poor};
use super::{check_host, relay, trial};
use crate::{Result, info};

const BENCH: &str = "bench --seconds=0.1 am_latency am_bandwidth put_latency put_bandwidth \
                     get_latency get_bandwidth atomic_latency";
const STRESS: &str = "stress --seconds=2";

/// Only rank 0 has a file. Each line is written at once, so that a crash leaves what came before.
struct Report(Option<File>);

impl Report {
    fn say(&mut self, text: &str) -> io::Result<()> {
        let Some(file) = &mut self.0 else { return Ok(()) };
        file.write_all(text.as_bytes()).and_then(|()| io::stdout().write_all(text.as_bytes()))
    }
}

/// Each different text, with the ranks that have it.
fn gather(bootstrap: &mut dyn Bootstrap, text: &str) -> Result<Vec<(String, Vec<usize>)>> {
    let mut ranks = BTreeMap::<_, Vec<_>>::new();
    for (rank, bytes) in bootstrap.allgather(text.as_bytes())?.iter().enumerate() {
        ranks.entry(String::from_utf8_lossy(bytes).into_owned()).or_default().push(rank);
    }
    let mut texts = Vec::from_iter(ranks);
    texts.sort_by_key(|it| it.1[0]);
    Ok(texts)
}

fn name(ranks: &[usize]) -> String {
    match ranks {
        [rank] => format!("rank {rank}"),
        [first, rest @ ..] => format!("rank {first} and {} more", rest.len()),
        [] => String::new(),
    }
}

pub fn run(config: &Config, path: &Path) -> Result<ExitCode> {
    let mut bootstrap = ferry_modex::detect()?;
    let create =
        || File::create(path).map_err(|it| format!("cannot write {}: {it}", path.display()));
    let mut report = Report((bootstrap.rank() == 0).then(create).transpose()?);
    let hosts = gather(&mut *bootstrap, &nix::unistd::gethostname()?.to_string_lossy())?;
    let (version, ranks) = (env!("CARGO_PKG_VERSION"), bootstrap.size());
    report.say(&format!("ferry {version}: {ranks} ranks on {} hosts\n", hosts.len()))?;

    let (found, mut checks) = (survey(config, Spread::Network), String::new());
    let mut note = |subject: &str, finding: Finding| {
        checks += &finding.line(subject);
        Ok(())
    };
    match &found {
        Ok(found) => check_host(found, &mut note)?,
        Err(error) => note("UCX", Broken(error.to_string(), "Run `ferry info` on that host."))?,
    }
    let mut is_broken = false;
    for (checks, ranks) in gather(&mut *bootstrap, &checks)? {
        let host = hosts.iter().find(|host| host.1.contains(&ranks[0])).map_or("", |it| &it.0);
        report.say(&format!("\nOn {host} ({}):\n{checks}", name(&ranks)))?;
        is_broken |= checks.contains("FAILED");
    }

    let usual = ("the config as it is".to_owned(), String::new());
    let offered = found.iter().flat_map(lanes);
    let offered = bootstrap.allgather(&serde_json::to_vec(&Vec::from_iter(offered))?)?;
    let first: Vec<(String, String)> = serde_json::from_slice(&offered[0])?;
    for (subject, keys) in [usual].into_iter().chain(first) {
        let mut config = config.clone();
        config.apply(&keys).and_then(|()| config.apply("peer_timeout=20"))?;
        report.say(&format!("\nTrying {subject}, with `{config}`\n"))?;
        let finding = match try_lane(&mut *bootstrap, &config, &mut report)? {
            // A device of a container, or one that only some hosts have.
            Outcome::NoStart if !keys.is_empty() => Poor(
                "no job starts on it".into(),
                "That is harmless, unless it is meant to join these hosts.",
            ),
            Outcome::NoStart | Outcome::Failed => Broken(
                "see the lines above".into(),
                "Exclude it with a `^` in `transports` or `devices`, and please send us this report.",
            ),
            Outcome::Passed => Fine("every byte was right".into()),
        };
        is_broken |= matches!(finding, Broken(..));
        report.say(&finding.line(&subject))?;
    }

    if let (Some(file), Ok(_)) = (&mut report.0, &found) {
        writeln!(file, "\nRank 0 has {}", std::fs::read_to_string("/proc/version")?)?;
        let is_ucx = |it: &(std::ffi::OsString, _)| it.0.as_encoded_bytes().starts_with(b"UCX_");
        for (name, value) in std::env::vars_os().filter(is_ucx) {
            writeln!(file, "{}={}", name.display(), value.display())?;
        }
        info::print(config.clone(), file)?;
        println!("\nThe report is in {}.", path.display());
    }
    // A launcher ends all ranks as soon as one has failed.
    bootstrap.allgather(&[])?;
    bootstrap.finalize()?;
    Ok(if is_broken { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// The name of each lane that may lead to other hosts, and the keys that select it alone.
fn lanes(found: &Survey) -> impl Iterator<Item = (String, String)> {
    let outward = found.transports.iter().filter(|it| it.device != "lo");
    outward.filter_map(|lane| {
        let keys = trial(found, lane).filter(|keys| keys.contains("devices="))?;
        Some((format!("{} on {}", lane.transport, lane.device), keys))
    })
}

enum Outcome {
    NoStart,
    Failed,
    Passed,
}

fn try_lane(
    bootstrap: &mut dyn Bootstrap,
    config: &Config,
    report: &mut Report,
) -> Result<Outcome> {
    let config = format!("--config={config}");
    for command in [BENCH, STRESS] {
        let arguments = Vec::from_iter(command.split_whitespace().chain([&*config]));
        let output = relay::run(bootstrap, &arguments)?;
        report.say(&String::from_utf8_lossy(&output.stdout))?;
        for (errors, ranks) in gather(bootstrap, &String::from_utf8_lossy(&output.stderr))? {
            if !errors.is_empty() {
                report.say(&format!("{} said: {errors}", name(&ranks)))?;
            }
        }
        // The benchmark prints its headings as soon as the job has started.
        let has_started = command == STRESS || !output.stdout.is_empty();
        let has_started = bootstrap.allgather(&[has_started.into()])?[0] == [1];
        let end = if output.status.success() { String::new() } else { output.status.to_string() };
        let mut ends = gather(bootstrap, &end)?;
        ends.retain(|end| !end.0.is_empty());
        for (end, ranks) in &ends {
            report.say(&format!("{} ended with {end}\n", name(ranks)))?;
        }
        if !ends.is_empty() {
            let has_crashed = ends.iter().any(|end| end.0.starts_with("signal"));
            return Ok(if has_started || has_crashed { Outcome::Failed } else { Outcome::NoStart });
        }
    }
    Ok(Outcome::Passed)
}
