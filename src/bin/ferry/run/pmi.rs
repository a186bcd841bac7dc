//! The PMI-1 server: a key-value store and a barrier, over one socket for each rank.

use std::collections::{BTreeSet, HashMap};
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use super::failure::Failure;

// MPICH's limits, which its clients size their buffers by.
const MAX_NAME: usize = 256;
const MAX_KEY: usize = 64;
const MAX_VALUE: usize = 1024;
const MAX_REQUEST: usize = 4096;

pub struct Server {
    clients: Vec<Client>,
    store: HashMap<String, String>,
    /// Puts since the last barrier. They replace older values only at the next one, so a rank
    /// that has gone on to a second program cannot change what a slower rank is still reading.
    fresh: HashMap<String, String>,
    in_barrier: BTreeSet<usize>,
    /// In the order of their exits, so that the first is the one blamed.
    exited: Vec<usize>,
}

struct Client {
    socket: Option<UnixStream>,
    unread: Vec<u8>,
}

impl Server {
    /// `sockets` are in rank order, and do not block.
    pub fn new(sockets: Vec<UnixStream>) -> Server {
        // Tells MPICH that one host has all the ranks.
        let mapping = format!("(vector,(0,1,{}))", sockets.len());
        let client = |socket| Client { socket: Some(socket), unread: Vec::new() };
        Server {
            clients: sockets.into_iter().map(client).collect(),
            store: HashMap::from([("PMI_process_mapping".into(), mapping)]),
            fresh: HashMap::new(),
            in_barrier: BTreeSet::new(),
            exited: Vec::new(),
        }
    }

    /// The open sockets, with their ranks.
    pub fn sockets(&self) -> impl Iterator<Item = (usize, BorrowedFd<'_>)> {
        let clients = self.clients.iter().enumerate();
        clients.filter_map(|(rank, client)| Some((rank, client.socket.as_ref()?.as_fd())))
    }

    /// Answers what `rank` has sent. An error is a reason to end the job.
    pub fn serve(&mut self, rank: usize) -> Result<(), Failure> {
        self.clients[rank].receive();
        while let Some(line) = self.clients[rank].next_line() {
            // The job is ending, and a flood of further requests must not pile up meanwhile.
            self.handle(rank, &line).inspect_err(|_| self.clients[rank].unread.clear())?;
        }
        if self.clients[rank].unread.len() > MAX_REQUEST {
            self.clients[rank].hang_up();
            return Err(misbehaved(
                rank,
                &format!("sent a PMI request of over {MAX_REQUEST} bytes"),
            ));
        }
        Ok(())
    }

    /// Serves the rank's last requests, which may hold its reason for leaving.
    pub fn rank_exited(&mut self, rank: usize) -> Result<(), Failure> {
        self.exited.push(rank);
        self.serve(rank)
    }

    /// A failure if ranks wait for one that will never come.
    pub fn deserted_barrier(&self) -> Option<Failure> {
        let (waiting, gone) = (self.in_barrier.first()?, self.deserter()?);
        Some(misbehaved(
            gone,
            &format!(
                "exited without entering the PMI barrier that rank {waiting} waits in; \
                 every rank must take part in starting the job"
            ),
        ))
    }

    /// Answers with an error those who wait for a rank that will never come.
    pub fn refuse_deserted_barrier(&mut self) -> Result<(), Failure> {
        let Some(gone) = self.deserter() else {
            return Ok(());
        };
        let refusal = format!("barrier_out rc=-1 msg=rank_{gone}_has_exited");
        let mut waiting = std::mem::take(&mut self.in_barrier).into_iter();
        waiting.try_for_each(|rank| self.reply(rank, &refusal))
    }

    fn deserter(&self) -> Option<usize> {
        self.exited.iter().copied().find(|rank| !self.in_barrier.contains(rank))
    }

    fn handle(&mut self, rank: usize, line: &str) -> Result<(), Failure> {
        let field = |key: &str| {
            let mut words = line.split_ascii_whitespace();
            words.find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
        };
        let reply = match field("cmd").unwrap_or_default() {
            "init" => {
                let rc = if field("pmi_version") == Some("1") { 0 } else { -1 };
                format!("response_to_init pmi_version=1 pmi_subversion=1 rc={rc}")
            }
            "get_maxes" => {
                format!("maxes kvsname_max={MAX_NAME} keylen_max={MAX_KEY} vallen_max={MAX_VALUE}")
            }
            "get_appnum" => "appnum appnum=0".into(),
            "get_universe_size" => format!("universe_size size={}", self.clients.len()),
            // MPICH derives its job id from the name, so it differs between jobs on a host.
            "get_my_kvsname" => format!("my_kvsname kvsname=ferry_{}", std::process::id()),
            "put" => match (field("key"), field("value")) {
                (Some(key), Some(value)) if key.len() <= MAX_KEY && value.len() <= MAX_VALUE => {
                    self.fresh.insert(key.into(), value.into());
                    "put_result rc=0 msg=success".into()
                }
                _ => "put_result rc=-1 msg=key_or_value_missing_or_too_long".into(),
            },
            "get" => match field("key").and_then(|key| self.store.get(key).or(self.fresh.get(key)))
            {
                Some(value) => format!("get_result rc=0 msg=success value={value}"),
                None => "get_result rc=-1 msg=key_not_found value=unknown".into(),
            },
            "barrier_in" => return self.enter_barrier(rank),
            "finalize" => "finalize_ack".into(),
            "abort" => {
                let code = field("exitcode").and_then(|code| code.parse().ok()).unwrap_or(1i32);
                return Err(Failure::aborted(rank, code));
            }
            _ => {
                let line = line.escape_debug().to_string();
                return Err(misbehaved(
                    rank,
                    &format!("sent the unsupported PMI request `{line:.80}`"),
                ));
            }
        };
        self.reply(rank, &reply)
    }

    fn enter_barrier(&mut self, rank: usize) -> Result<(), Failure> {
        self.in_barrier.insert(rank);
        if self.in_barrier.len() < self.clients.len() {
            return Ok(());
        }
        self.store.extend(self.fresh.drain());
        self.in_barrier.clear();
        (0..self.clients.len()).try_for_each(|rank| self.reply(rank, "barrier_out"))
    }

    fn reply(&mut self, rank: usize, reply: &str) -> Result<(), Failure> {
        let Some(socket) = &mut self.clients[rank].socket else {
            return Ok(());
        };
        match socket.write_all(format!("cmd={reply}\n").as_bytes()) {
            // A client waits for each reply, so its socket never fills.
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                Err(misbehaved(rank, "does not read its PMI replies"))
            }
            // Any other error means that it is dying, and its status will say why.
            _ => Ok(()),
        }
    }
}

impl Client {
    fn receive(&mut self) {
        let Some(socket) = &mut self.socket else {
            return;
        };
        let mut buffer = [0; MAX_REQUEST];
        match socket.read(&mut buffer) {
            Ok(len @ 1..) => self.unread.extend(&buffer[..len]),
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            _ => self.hang_up(),
        }
    }

    fn next_line(&mut self) -> Option<String> {
        let end = self.unread.iter().position(|&byte| byte == b'\n')?;
        let line = String::from_utf8_lossy(&self.unread[..end]).into_owned();
        self.unread.drain(..=end);
        Some(line)
    }

    fn hang_up(&mut self) {
        self.socket = None;
        self.unread.clear();
    }
}

fn misbehaved(rank: usize, how: &str) -> Failure {
    Failure::new(1, format!("rank {rank} {how}"))
}
