//! The job's processes: the ranks, and everything that they start.
//!
//! The launcher adopts orphans, so no process leaves the tree below it, not even by `setsid`.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{fs, io};

use nix::sys::prctl::set_child_subreaper;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

pub struct Family {
    started: usize,
    /// The ranks not yet reaped, whose pids are therefore still theirs.
    ranks: HashMap<Pid, usize>,
    /// Children from before the job, such as the `tee` of `ferry run ... > >(tee log)`.
    strangers: Vec<Pid>,
}

/// A rank that has been reaped.
pub struct Exit {
    pub rank: usize,
    pub pid: Pid,
    pub status: ExitStatus,
}

impl Family {
    pub fn new() -> io::Result<Family> {
        set_child_subreaper(true)?;
        let strangers = children_by_parent().remove(&Pid::this()).unwrap_or_default();
        Ok(Family { started: 0, ranks: HashMap::new(), strangers })
    }

    /// Ranks are added in order.
    pub fn add_rank(&mut self, pid: Pid) {
        self.ranks.insert(pid, self.started);
        self.started += 1;
    }

    pub fn ranks(&self) -> Vec<Pid> {
        self.ranks.keys().copied().collect()
    }

    pub fn has_ranks(&self) -> bool {
        !self.ranks.is_empty()
    }

    /// The ranks and their descendants, parents first.
    pub fn everyone(&self) -> Vec<Pid> {
        let mut children = children_by_parent();
        let mut found = children.remove(&Pid::this()).unwrap_or_default();
        found.retain(|pid| !self.strangers.contains(pid) && !self.ranks.contains_key(pid));
        found.extend(self.ranks.keys());
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            found.extend(children.remove(parent).unwrap_or_default());
            next += 1;
        }
        found
    }

    /// Reaps every child that has ended, and returns the ranks among them, `first` first.
    pub fn reap(&mut self, first: Pid) -> Vec<Exit> {
        let others = std::iter::from_fn(|| try_wait(Pid::from_raw(-1)));
        let ended = try_wait(first).into_iter().chain(others);
        ended
            .filter_map(|(pid, status)| {
                self.strangers.retain(|&stranger| stranger != pid);
                Some(Exit { rank: self.ranks.remove(&pid)?, pid, status })
            })
            .collect()
    }
}

/// No process outlives an error in the launcher.
impl Drop for Family {
    fn drop(&mut self) {
        send(self.everyone(), Signal::SIGKILL);
    }
}

pub fn send(pids: Vec<Pid>, signal: Signal) {
    for pid in pids {
        // It may just have gone.
        let _ = kill(pid, signal);
    }
}

/// Not nix's `waitpid`, which loses the status of a child that a real-time signal killed.
fn try_wait(which: Pid) -> Option<(Pid, ExitStatus)> {
    let mut status = 0;
    // SAFETY: `status` is valid for the one write that `waitpid` makes.
    let pid = unsafe { libc::waitpid(which.as_raw(), &mut status, libc::WNOHANG) };
    (pid > 0).then(|| (Pid::from_raw(pid), ExitStatus::from_raw(status)))
}

/// Empty if we have no children, or if `/proc` cannot tell.
fn children_by_parent() -> HashMap<Pid, Vec<Pid>> {
    let mut children = HashMap::<_, Vec<_>>::new();
    let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    let childless = waitid(Id::All, peek) == Err(nix::Error::ECHILD);
    // The `/proc` of another PID namespace would have us signal the wrong processes.
    let ours = fs::read_link("/proc/self")
        .is_ok_and(|link| link.as_os_str() == Pid::this().to_string().as_str());
    if childless || !ours {
        return children;
    }
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some(pid) = entry.file_name().to_str().and_then(parse_pid)
            && let Some(parent) = parent_of(pid)
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    children
}

fn parent_of(pid: Pid) -> Option<Pid> {
    // "pid (name) state parent ...", where the name may hold any bytes.
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    parse_pid(stat.rsplit_once(") ")?.1.split(' ').nth(1)?)
}

fn parse_pid(text: &str) -> Option<Pid> {
    text.parse().ok().map(Pid::from_raw)
}
