//! A job of child processes, one for each rank, whose allgathers go through their parents. So a lane
//! that crashes or hangs ends only its own trial.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use ferry::modex::{Bootstrap, Callback};
use ferry::{Config, EngineOptions, Job};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::Result;

/// Has a child's rank and the job's size. Its standard input is a socket to its parent.
const PLACE: &str = "FERRY_DOCTOR_PLACE";
/// A child that is stuck says so earlier, if it can.
const PATIENCE: Duration = Duration::from_secs(120);

/// Whether a launcher or a doctor has started this process as a rank.
pub fn is_rank() -> bool {
    std::env::var_os(PLACE).is_some() || ferry::modex::launched()
}

/// Joins the job of the launcher, or that of the doctor who has started this process.
pub fn join(config: Config) -> Result<Job> {
    let (options, place) = (EngineOptions::new(config), std::env::var(PLACE).ok());
    let Some((rank, size)) = place.as_deref().and_then(|place| place.split_once(' ')) else {
        return Ok(Job::with_options(options)?);
    };
    let socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let mut parent = BufReader::new(socket);
    let mut allgather = move |mine: &[u8], all: &mut [u8]| -> Result<()> {
        parent.get_mut().write_all(format!("{mine:?}\n").as_bytes())?;
        let answer = parent.by_ref().lines().next().ok_or("another rank has ended")??;
        Ok(serde_json::from_str::<Vec<Vec<u8>>>(&answer)?.concat().as_slice().read_exact(all)?)
    };
    let bootstrap = Callback::new(rank.parse()?, size.parse()?, move |mine, all| {
        allgather(mine, all).map_err(|error| error.to_string())
    })?;
    Ok(Job::with_bootstrap(options, bootstrap)?)
}

/// Collective. Runs `ferry` with these arguments as this rank's child.
pub fn run(bootstrap: &mut dyn Bootstrap, arguments: &[&str]) -> Result<Output> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(PATIENCE))?;
    let child = Command::new(std::env::current_exe()?)
        .args(arguments)
        .env(PLACE, format!("{} {}", bootstrap.rank(), bootstrap.size()))
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let pid = Pid::from_raw(child.id() as i32);
    let (ended, end) = mpsc::channel();
    std::thread::spawn(move || ended.send(child.wait_with_output()));
    let (mut requests, mut is_late) = (BufReader::new(&ours).lines(), false);
    loop {
        let request = match requests.next() {
            Some(Ok(line)) => line,
            Some(Err(error)) if error.kind() == std::io::ErrorKind::WouldBlock => {
                is_late = kill(pid, Signal::SIGKILL).is_ok();
                String::new()
            }
            _ => String::new(),
        };
        let all = bootstrap.allgather(request.as_bytes())?;
        if all.iter().any(Vec::is_empty) {
            break;
        }
        // A child that has died since is noticed in the next round.
        let _ = (&ours).write_all(&[b"[", &all.join(&b',')[..], b"]\n"].concat());
    }
    ours.shutdown(std::net::Shutdown::Both)?;
    let mut output = end.recv_timeout(PATIENCE).or_else(|_| {
        is_late = kill(pid, Signal::SIGKILL).is_ok();
        end.recv()
    })??;
    if is_late {
        writeln!(output.stderr, "it did not end within {PATIENCE:?}")?;
    }
    Ok(output)
}
