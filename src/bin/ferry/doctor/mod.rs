//! `ferry doctor`: checks this host, tries each lane with two ranks, and says how to mend what fails.

mod cluster;
pub mod relay;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use ferry::Spread;
use ferry::discover::{GpuInfo, Survey, TransportInfo, survey};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::{ConfigArg, Result, text};

const SELF_TEST_WITHIN: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,

    /// Where rank 0 writes the report, under a launcher
    #[arg(long, value_name = "FILE", default_value = "ferry-report.txt")]
    report: PathBuf,
}

enum Finding {
    Fine(String),
    /// It works, but not as well as it could. With the cure.
    Poor(String, &'static str),
    Broken(String, &'static str),
}

use Finding::{Broken, Fine, Poor};

fn judged(is_fine: bool, fact: String, cure: &'static str) -> Finding {
    if is_fine { Fine(fact) } else { Poor(fact, cure) }
}

impl Finding {
    fn line(&self, subject: &str) -> String {
        match self {
            Fine(fact) => format!("ok      {subject}: {fact}\n"),
            Poor(fact, cure) => format!("warning {subject}: {fact}\n        {cure}\n"),
            Broken(fact, cure) => format!("FAILED  {subject}: {fact}\n        {cure}\n"),
        }
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (config, mut is_broken) = (args.config.read()?, false);
    if ferry::modex::launched() {
        return cluster::run(&config, &args.report);
    }
    let mut report = |subject: &str, finding: Finding| {
        is_broken |= matches!(finding, Broken(..));
        io::stdout().write_all(finding.line(subject).as_bytes())
    };
    let found = survey(&config, Spread::Network)?;
    check_host(&found, &mut report)?;
    let names_devices = config.get("devices").is_some_and(|it| it != "all");
    for lane in &found.transports {
        let Some(trial) = trial(&found, lane) else { continue };
        let finding = match lane.transport == "tcp" && lane.device != "lo" && !names_devices {
            true => Poor(
                "not run, since it opens a port to the network".into(),
                "To run it, name the device in `devices`.",
            ),
            false => {
                let rows = match lane.transport.as_str() {
                    "cma" => ["--own-memory", "--bytes=1m"],
                    _ => ["am_latency", "atomic_latency"],
                };
                self_test(&lane.transport, &trial, &rows)?
            }
        };
        report(&format!("self-test of {} on {}", lane.transport, lane.device), finding)?;
    }
    check_gpus(&found, &mut report)?;
    Ok(if is_broken { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn check_host(
    found: &Survey,
    report: &mut impl FnMut(&str, Finding) -> io::Result<()>,
) -> Result<()> {
    report("UCX", Fine(format!("{}, as built for", found.ucx_version)))?;
    for (name, error) in found.domains.iter().filter_map(|it| Some((&it.name, it.error.clone()?))) {
        report(
            name,
            Poor(error, "Check its driver and its permissions, or exclude it in `memory_domains`."),
        )?;
    }
    report("cma", cma(found))?;
    report("/dev/shm", shared_memory(found))?;
    let has_nic = found.domains.iter().any(|domain| domain.needs_registration);
    report(
        "open files",
        limit(
            Resource::RLIMIT_NOFILE,
            4096,
            "Each context and tcp peer takes a few. Raise `ulimit -n`.",
        )?,
    )?;
    report(
        "processes",
        limit(Resource::RLIMIT_NPROC, 512, "Threads count too. Raise `ulimit -u`.")?,
    )?;
    let pinned = if has_nic { RLIM_INFINITY } else { 0 };
    report(
        "locked bytes",
        limit(Resource::RLIMIT_MEMLOCK, pinned, "A NIC pins memory. Set `ulimit -l unlimited`.")?,
    )?;
    let selected = found.transports.iter().filter(|it| it.selected);
    let lanes = Vec::from_iter(selected.map(|it| format!("{} on {}", it.transport, it.device)));
    let leaves_host = |it: &TransportInfo| {
        let is_nic = found
            .domains
            .iter()
            .any(|domain| domain.name == it.domain && domain.needs_registration);
        it.selected && (is_nic || it.transport == "tcp" && it.device != "lo")
    };
    const NO_NETWORK: &str =
        "None of these leaves this host. For more hosts, bring a device up and select it.";
    report(
        "across hosts",
        judged(found.transports.iter().any(leaves_host), lanes.join(", "), NO_NETWORK),
    )?;
    Ok(())
}

fn check_gpus(
    found: &Survey,
    report: &mut impl FnMut(&str, Finding) -> io::Result<()>,
) -> Result<()> {
    let Some(first) = found.gpus.first() else {
        let cause = found.device_ways[0].lack.as_deref().unwrap_or_default();
        return Ok(report("GPUs", Fine(format!("none, since {cause}")))?);
    };
    let memory = format!("--memory={}", first.gpu.kind());
    for GpuInfo { gpu, .. } in &found.gpus {
        report(
            &gpu.to_string(),
            Fine(format!("{} {}", gpu.name(), gpu.pci_address()).trim().into()),
        )?;
    }
    for way in &found.device_ways {
        let subject = format!("GPU memory, {}", way.name);
        let trial = match way.name {
            "staged" => Some(("staged", "transports=self,tcp; devices=lo")),
            "between_gpus" => Some(("device_copies", "transports=self,posix")),
            _ => None,
        };
        report(
            &subject,
            match (&way.lack, trial) {
                (Some(lack), _) => {
                    Poor(lack.clone(), "GPU memory works without that, but more slowly.")
                }
                (None, Some((counter, config))) => {
                    self_test(counter, config, &[&memory, "am_latency", "--bytes=8,1m"])?
                }
                (None, None) => Fine(way.purpose.into()),
            },
        )?;
    }
    Ok(())
}

fn cma(found: &Survey) -> Finding {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let is_offered = found.transports.iter().any(|it| it.transport == "cma");
    let fact = match (is_offered, scope.trim()) {
        (true, _) => "offered".into(),
        (false, "" | "0" | "1") => {
            "not offered, so the caller's memory is reached by messages".into()
        }
        (false, scope) => format!("not offered, since kernel.yama.ptrace_scope is {scope}"),
    };
    judged(
        is_offered,
        fact,
        "Install UCX's cma module, and allow process_vm_readv: ptrace_scope 0 or 1, or CAP_SYS_PTRACE.",
    )
}

fn shared_memory(found: &Survey) -> Finding {
    const CURE: &str =
        "posix takes 4 MiB a context. Enlarge it (docker: --shm-size), or select sysv.";
    if !found.transports.iter().any(|it| it.transport == "posix" && it.selected) {
        return judged(true, "not needed, since posix is not selected".into(), CURE);
    }
    match nix::sys::statvfs::statvfs("/dev/shm") {
        Ok(space) => {
            let free = space.blocks_available() as f64 * space.fragment_size() as f64;
            judged(
                free >= f64::from(256 << 20),
                format!("{} free", text::scaled(free, &["B", "kB", "MB", "GB"])),
                CURE,
            )
        }
        Err(cause) => Poor(cause.to_string(), "Mount a tmpfs there."),
    }
}

fn limit(resource: Resource, enough: u64, cure: &'static str) -> Result<Finding> {
    let (soft, _) = getrlimit(resource)?;
    Ok(judged(
        soft >= enough,
        if soft == RLIM_INFINITY { "unlimited".into() } else { format!("at most {soft}") },
        cure,
    ))
}

/// The config that makes two ranks use this lane, if they can and the user's allows it.
fn trial(found: &Survey, lane: &TransportInfo) -> Option<String> {
    let domain = found.domains.iter().find(|domain| domain.name == lane.domain)?;
    let (transport, device, can) = (&lane.transport, &lane.device, lane.capabilities.as_ref()?);
    match transport.as_str() {
        _ if lane.reason.ends_with("excludes it") || lane.reason.ends_with("not list it") => None,
        "cma" => Some("transports=self,sysv,posix,cma".into()),
        "tcp" => Some(format!("transports=self,tcp; devices={device}")),
        _ if domain.maps => Some(format!("transports=self,{transport}")),
        _ if can.messages.bcopy == 0 || !domain.needs_registration => None,
        _ => Some(format!("transports=self,{transport},ud_mlx5,ud_verbs; devices={device}")),
    }
}

/// `carrier` is the lane or the way that the benchmark should name.
fn self_test(carrier: &str, config: &str, arguments: &[&str]) -> Result<Finding> {
    let mut bench = Command::new(std::env::current_exe()?);
    bench.args([
        "bench",
        "--json",
        "--seconds",
        "0.02",
        "--config",
        config,
        "put_latency",
        "get_latency",
    ]);
    bench.args(arguments);
    let child = bench.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (pid, (ended, end)) = (Pid::from_raw(child.id() as i32), mpsc::channel());
    std::thread::spawn(move || ended.send(child.wait_with_output()));
    let (output, is_late) = match end.recv_timeout(SELF_TEST_WITHIN) {
        Ok(output) => (output?, false),
        Err(_) => {
            // It may have ended just now.
            let _ = kill(pid, Signal::SIGTERM);
            (end.recv()??, true)
        }
    };
    let [lines, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    Ok(match errors.lines().next() {
        _ if output.status.success() && lines.contains(&format!("\"{carrier}\"")) => {
            Fine("the data arrived".into())
        }
        _ if output.status.success() => Poor(
            "another lane had to carry the data".into(),
            "The kernel or the driver refuses it between ranks; see the lines above.",
        ),
        cause => Broken(
            match cause {
                _ if is_late => "it did not end in time".into(),
                Some(cause) => cause.into(),
                None => format!("it ended with {}", output.status),
            },
            "Mend that, or exclude the lane in `transports` with a `^`.",
        ),
    })
}
