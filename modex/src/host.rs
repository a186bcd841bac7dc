//! Where a process runs, as far as that decides who can reach it.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use crate::Result;
use crate::reader::Reader;

const FORMAT: u8 = 1;

/// A machine, and the namespaces on it that a process lives in.
///
/// A namespace is 0 where `/proc` does not tell.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Host {
    /// A hash of the kernel's boot id and the host name, the same in every build of ferry.
    pub machine: u64,
    /// The inode number of the IPC namespace.
    pub ipc_namespace: u64,
    /// The inode number of the PID namespace.
    pub pid_namespace: u64,
    /// The inode number of the network namespace.
    pub net_namespace: u64,
}

impl Host {
    /// Where the calling thread runs.
    pub fn current() -> Host {
        // Names repeat across clusters, and boot ids across clones of one virtual machine.
        let boot_id = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let name = nix::unistd::gethostname().unwrap_or_default();
        Host {
            machine: fnv1a(&[boot_id.trim_ascii(), name.as_bytes()].join(&0)),
            ipc_namespace: namespace("ipc"),
            pid_namespace: namespace("pid"),
            net_namespace: namespace("net"),
        }
    }

    /// Whether the two can map each other's segments and name each other by pid.
    pub fn shares_memory_with(&self, other: &Host) -> bool {
        self.machine == other.machine
            && self.ipc_namespace == other.ipc_namespace
            && self.pid_namespace == other.pid_namespace
    }

    /// Whether the two have the same loopback device.
    pub fn shares_loopback_with(&self, other: &Host) -> bool {
        self.machine == other.machine && self.net_namespace == other.net_namespace
    }

    /// The versioned form that [`from_bytes`](Self::from_bytes) reads.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = vec![FORMAT];
        for word in [self.machine, self.ipc_namespace, self.pid_namespace, self.net_namespace] {
            out.extend(word.to_le_bytes());
        }
        out
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote, and refuses another format or length.
    pub fn from_bytes(bytes: &[u8]) -> Result<Host> {
        let mut reader = Reader::new("host identity", bytes);
        let host = Host::read(&mut reader)?;
        reader.finish()?;
        Ok(host)
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Host> {
        reader.expect_format(FORMAT)?;
        Ok(Host {
            machine: reader.u64()?,
            ipc_namespace: reader.u64()?,
            pid_namespace: reader.u64()?,
            net_namespace: reader.u64()?,
        })
    }
}

fn namespace(kind: &str) -> u64 {
    fs::metadata(format!("/proc/thread-self/ns/{kind}"))
        .or_else(|_| fs::metadata(format!("/proc/self/ns/{kind}")))
        .map_or(0, |file| file.ino())
}

/// The standard library's hasher may change between Rust releases; peers must agree on this one.
fn fnv1a(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_fnv1a() {
        assert_eq!(fnv1a(b"foobar"), 0x8594_4171_f739_67e8);
    }

    #[test]
    fn each_namespace_cuts_off_only_its_own_medium() {
        let here = Host::current();
        assert_ne!(here.ipc_namespace, here.net_namespace);
        let shares = |change: fn(&mut Host)| {
            let mut there = Host::current();
            change(&mut there);
            (here.shares_memory_with(&there), here.shares_loopback_with(&there))
        };
        assert_eq!(shares(|_| ()), (true, true));
        assert_eq!(shares(|host| host.machine ^= 1), (false, false));
        assert_eq!(shares(|host| host.ipc_namespace ^= 1), (false, true));
        assert_eq!(shares(|host| host.pid_namespace ^= 1), (false, true));
        assert_eq!(shares(|host| host.net_namespace ^= 1), (true, false));
    }

    #[test]
    fn only_the_exact_encoding_is_read() {
        let bytes = Host::current().to_bytes();
        assert_eq!(Host::from_bytes(&bytes), Ok(Host::current()));
        assert!(Host::from_bytes(&bytes[..bytes.len() - 1]).is_err());
        assert!(Host::from_bytes(&[&bytes[..], &[0]].concat()).is_err());
        assert!(Host::from_bytes(&[&[FORMAT + 1], &bytes[1..]].concat()).is_err());
    }
}
