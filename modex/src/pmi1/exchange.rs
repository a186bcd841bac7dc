//! An allgather made of PMI-1's put, barrier and get.
//!
//! In each round a rank publishes its [message] in hex, cut into values as long as the launcher
//! takes.

use std::os::fd::OwnedFd;

use nix::poll::PollTimeout;

use super::wire::Wire;
use crate::message::{self, key};
use crate::{Error, Result};

/// MPICH's own client never sends a longer line, so servers may not be ready for one.
const MAX_REQUEST: usize = 1022;

#[derive(Debug)]
pub struct Exchange {
    wire: Wire,
    rank: u32,
    size: u32,
    store: String,
    max_key: usize,
    max_value: usize,
}

impl Exchange {
    pub fn open(socket: OwnedFd, rank: u32, size: u32) -> Result<Exchange> {
        let mut wire = Wire::new(socket);
        wire.call("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        let maxes = wire.call("cmd=get_maxes", "maxes")?;
        Ok(Exchange {
            store: wire.call("cmd=get_my_kvsname", "my_kvsname")?.field("kvsname")?,
            // The limits count C's terminating NUL.
            max_key: maxes.field::<usize>("keylen_max")?.saturating_sub(1),
            max_value: maxes.field::<usize>("vallen_max")?.saturating_sub(1),
            wire,
            rank,
            size,
        })
    }

    pub fn allgather(&mut self, round: u64, job: u64, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.publish(round, job, mine)?;
        self.wire.call("cmd=barrier_in", "barrier_out")?;
        (0..self.size)
            .map(|rank| {
                if rank == self.rank {
                    Ok(mine.to_vec())
                } else {
                    message::assemble(job, rank, |piece| self.get(&key(round, rank, piece)))
                }
            })
            .collect()
    }

    pub fn finalize(&mut self, timeout: PollTimeout) -> Result<()> {
        self.wire.call_within("cmd=finalize", "finalize_ack", timeout).map(drop)
    }

    fn publish(&mut self, round: u64, job: u64, mine: &[u8]) -> Result<()> {
        let message = message::encode(job, mine);
        let (mut rest, mut part) = (&message[..], 0);
        while !rest.is_empty() {
            let key = key(round, self.rank, part);
            let mut request = format!("cmd=put kvsname={} key={key} value=", self.store);
            let room = self.max_value.min(MAX_REQUEST.saturating_sub(request.len())) / 2;
            if room == 0 || key.len() > self.max_key {
                return Err(Error::Pmi(format!(
                    "keys of {} bytes and values of {} are too short to use",
                    self.max_key, self.max_value
                )));
            }
            let (piece, after) = rest.split_at(room.min(rest.len()));
            request.extend(to_hex(piece));
            self.wire.call(&request, "put_result")?;
            (rest, part) = (after, part + 1);
        }
        Ok(())
    }

    /// The bytes under `key`, of which there is at least one.
    fn get(&mut self, key: &str) -> Result<Vec<u8>> {
        let request = format!("cmd=get kvsname={} key={key}", self.store);
        let value: String = self.wire.call(&request, "get_result")?.field("value")?;
        (from_hex(&value).filter(|bytes| !bytes.is_empty()))
            .ok_or_else(|| Error::Pmi(format!("the value of {key} is not hexadecimal")))
    }
}

fn to_hex(bytes: &[u8]) -> impl Iterator<Item = char> {
    let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    nibbles.map(|nibble| char::from(b"0123456789abcdef"[usize::from(nibble)]))
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    let (pairs, []) = text.as_bytes().as_chunks() else {
        return None;
    };
    pairs.iter().map(|&[high, low]| Some(digit(high)? << 4 | digit(low)?)).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::io::{BufRead, BufReader, Write};
    use std::os::unix::net::UnixStream;

    use super::*;

    /// Rank 0 of 2, under a launcher with tiny limits whose rank 1 publishes what rank 0 does.
    /// `tamper` may change each reply, or hang up.
    fn mirrored(tamper: fn(String) -> Option<String>) -> Result<Exchange> {
        let (client, server) = UnixStream::pair().unwrap();
        std::thread::spawn(move || {
            let mut store = HashMap::new();
            for line in BufReader::new(&server).lines().map_while(|line| line.ok()) {
                let fields: HashMap<_, _> =
                    line.split(' ').filter_map(|word| word.split_once('=')).collect();
                let part = || fields["key"].rsplit('-').next().unwrap().to_owned();
                let reply = match fields["cmd"] {
                    "init" => "cmd=response_to_init rc=0".into(),
                    "get_maxes" => "cmd=maxes keylen_max=16 vallen_max=10".into(),
                    "get_my_kvsname" => "cmd=my_kvsname kvsname=k".into(),
                    "put" if fields["value"].len() >= 10 => "cmd=put_result rc=-1".into(),
                    "put" => {
                        store.insert(part(), fields["value"].to_owned());
                        "cmd=put_result rc=0".into()
                    }
                    "barrier_in" => "cmd=barrier_out".into(),
                    _ => format!("cmd=get_result rc=0 value={}", store[&part()]),
                };
                let Some(reply) = tamper(reply) else { return };
                writeln!(&server, "{reply}").unwrap();
            }
        });
        Exchange::open(client.into(), 0, 2)
    }

    fn failure(tamper: fn(String) -> Option<String>) -> String {
        let result = mirrored(tamper).and_then(|mut exchange| exchange.allgather(0, 7, b"\xab"));
        result.unwrap_err().to_string()
    }

    #[test]
    fn values_are_split_to_the_launchers_limit() {
        let mut exchange = mirrored(Some).unwrap();
        for len in [0, 1, 4, 5, 255] {
            let mine: Vec<u8> = (0..len).collect();
            assert_eq!(exchange.allgather(len.into(), 0, &mine).unwrap(), [mine.clone(), mine]);
        }
    }

    #[test]
    fn a_bad_launcher_gives_errors() {
        assert!(failure(|reply| (!reply.contains("barrier")).then_some(reply)).contains("hung up"));
        assert!(failure(|reply| Some(reply.replace("rc=0", "rc=1"))).contains("rc=1"));
        assert!(failure(|reply| Some(reply.replace("max=10", "max=2"))).contains("too short"));
        assert!(failure(|reply| Some(reply.replace("max=16", "max=8"))).contains("too short"));
        assert!(failure(|reply| Some(reply.replace("max=10", "max=x"))).contains("vallen_max"));
        for value in [
            |reply: String| Some(reply.replace("=ab", "=a")),
            |reply: String| Some(reply.replace("=ab", "=zz")),
            |reply: String| Some(reply.replace("=ab", "=")),
        ] {
            assert!(failure(value).contains("hexadecimal"));
        }
        assert!(failure(|reply| Some(reply.replace("=ab", "=abcd"))).contains("follow its end"));
        assert!(failure(|reply| Some(reply.replace("=01000000", "=ffffffff"))).contains("limit"));
        assert!(failure(|reply| Some(reply.replace("=07", "=08"))).contains("another job"));
    }
}
