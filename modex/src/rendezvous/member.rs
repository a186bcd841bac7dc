//! A rank's end of a job that has started.
//!
//! With no launcher to kill the ranks, each has a thread that listens for an abort.

use std::io::BufReader;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use super::cannot;
use super::frame::Frame;
use super::link::Link;
use super::settings::Settings;
use crate::bootstrap::check_contribution;
use crate::{Bootstrap, Error, Result, exit, thread};

pub struct Member {
    rank: u32,
    size: u32,
    pid: u32,
    link: Arc<Link>,
    parts: Receiver<Result<Vec<u8>>>,
    /// Once set, every allgather gives this again.
    broken: Option<Error>,
    threads: Vec<JoinHandle<()>>,
}

impl Member {
    pub fn new(settings: &Settings, link: Link, hub: Option<JoinHandle<()>>) -> Result<Member> {
        let (sender, parts) = mpsc::channel();
        let mut member = Member {
            rank: settings.rank,
            size: settings.size,
            pid: std::process::id(),
            link: Arc::new(link),
            parts,
            broken: None,
            threads: Vec::from_iter(hub),
        };
        let link = member.link.clone();
        let listener = thread::spawn("ferry-member", move || listen(&link, &sender));
        member.threads.push(listener.map_err(|error| cannot("start a thread", error))?);
        Ok(member)
    }

    fn is_forked(&self) -> bool {
        self.pid != std::process::id()
    }

    fn next_part(&self) -> Result<Vec<u8>> {
        self.parts.recv().unwrap_or_else(|_| {
            let why = "the link to rank 0 has closed; look in its output for the cause";
            Err(Error::Rendezvous(why.into()))
        })
    }
}

impl Bootstrap for Member {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn allgather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        check_contribution(mine.len())?;
        if self.is_forked() {
            return Err(Error::Forked);
        }
        if let Some(error) = &self.broken {
            return Err(error.clone());
        }
        if self.link.send(&Frame::Part(mine.to_vec()).encode()).is_err() {
            // The listener then ends, having passed on the reason if the hub gave one.
            self.link.hang_up();
        }
        let all: Result<_> = (0..self.size).map(|_| self.next_part()).collect();
        all.inspect_err(|error| self.broken = Some(error.clone()))
    }

    fn abort(&self, status: i32) -> ! {
        exit::flush_output();
        if !self.is_forked() && self.link.send(&Frame::Abort(status).encode()).is_ok() {
            // The listener ends the process when the hub has told the others.
            std::thread::sleep(exit::LINGER);
        }
        exit::now(status)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let threads = std::mem::take(&mut self.threads);
        // A child shares the parent's connection, and has none of its threads.
        if self.is_forked() {
            return std::mem::forget(threads);
        }
        self.link.hang_up();
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

fn listen(link: &Link, parts: &Sender<Result<Vec<u8>>>) {
    let mut link = BufReader::new(link);
    loop {
        let part = match Frame::read(&mut link) {
            Ok(Frame::Part(bytes)) => Ok(bytes),
            Ok(Frame::Failed(why)) => Err(Error::Rendezvous(why)),
            Ok(Frame::Abort(status)) => {
                exit::flush_output();
                exit::now(status)
            }
            // Only rank 0 gets here with this still unread.
            Ok(Frame::Start) => continue,
            Err(_) => return,
        };
        if parts.send(part).is_err() {
            return;
        }
    }
}
