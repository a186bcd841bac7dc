//! Rank 0's thread that collects and hands out allgathers, and passes aborts on.
//!
//! It blocks on one rank at a time. Ranks send whole frames, and each has a thread that reads.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::thread::JoinHandle;

use super::cannot;
use super::frame::Frame;
use super::link::{Link, readable};
use crate::{Result, thread};

/// Serves `others`, which are ranks 1 and up, until rank 0 hangs up the link that is returned.
pub fn start(others: Vec<Link>) -> Result<(Link, JoinHandle<()>)> {
    let (ours, theirs) = Link::pair().map_err(|error| cannot("connect rank 0", error))?;
    let hub = Hub {
        size: others.len() + 1,
        links: [ours].into_iter().chain(others).enumerate().collect(),
        parts: BTreeMap::new(),
        failed: false,
    };
    let thread = thread::spawn("ferry-hub", || hub.run())
        .map_err(|error| cannot("start a thread", error))?;
    Ok((theirs, thread))
}

struct Hub {
    size: usize,
    /// Of the ranks that have not left.
    links: BTreeMap<usize, Link>,
    /// This round's frames so far, encoded.
    parts: BTreeMap<usize, Vec<u8>>,
    /// A rank has left, so only aborts are still served.
    failed: bool,
}

impl Hub {
    fn run(mut self) {
        self.tell_all(&Frame::Start.encode());
        while self.links.contains_key(&0) {
            let Ok(ready) = readable(self.links.values().map(Link::as_fd), None) else {
                break;
            };
            let ranks = self.links.keys().zip(ready).filter(|&(_, ready)| ready);
            for rank in Vec::from_iter(ranks.map(|(&rank, _)| rank)) {
                self.hear(rank);
            }
        }
        // A forked child may hold copies, so closing is not enough.
        self.links.values().for_each(Link::hang_up);
    }

    fn hear(&mut self, rank: usize) {
        match Frame::read(&self.links[&rank]) {
            Ok(Frame::Part(_)) if self.failed => {}
            Ok(part @ Frame::Part(_)) => {
                self.parts.insert(rank, part.encode());
                if self.parts.len() == self.size {
                    let all =
                        Vec::from_iter(std::mem::take(&mut self.parts).into_values()).concat();
                    self.tell_all(&all);
                }
            }
            Ok(abort @ Frame::Abort(_)) => self.tell_all(&abort.encode()),
            _ => self.lose(rank),
        }
    }

    fn lose(&mut self, rank: usize) {
        if let Some(link) = self.links.remove(&rank) {
            link.hang_up();
        }
        if !std::mem::replace(&mut self.failed, true) {
            self.parts.clear();
            let why = format!("rank {rank} has left the job; look in its output for the cause");
            self.tell_all(&Frame::Failed(why).encode());
        }
    }

    /// Rank 0 hears last, for it may exit on what it hears and take this thread with it.
    fn tell_all(&self, bytes: &[u8]) {
        for link in self.links.values().rev() {
            // Its next read will fail too.
            let _ = link.send(bytes);
        }
    }
}
