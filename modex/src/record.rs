//! The address record: all that a peer needs to connect to an engine.
//!
//! Integers are little-endian. A `field` is a 16-bit length and that many bytes.
//!
//! ```text
//! "FERY" format:u8 protocol:u16 ucx_major:u16 ucx_minor:u16 engine_id:u64 pid:u32 host:33
//! has_job:u8 job:u64 rank:u32 control_key:field lane_count:u16
//! per lane: transport:field device:field settings:field device_address:field iface_address:field
//! ```

use std::collections::BTreeSet;

use crate::reader::Reader;
use crate::{Error, Host, Result};

const MAGIC: [u8; 4] = *b"FERY";
const FORMAT: u8 = 2;

/// How to reach an engine over one transport and device.
#[derive(Clone, PartialEq, Eq)]
pub struct LaneAddress {
    /// The transport's name, such as `posix` or `rc_mlx5`.
    pub transport: String,
    /// The device's name, such as `memory` or `mlx5_0:1`.
    pub device: String,
    /// The transport's settings that both ends must agree on, as readable text.
    pub settings: String,
    /// The transport's address of the device.
    pub device_address: Vec<u8>,
    /// The transport's address of the interface. It may hold a secret.
    pub iface_address: Vec<u8>,
}

impl std::fmt::Debug for LaneAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut shown = f.debug_struct("LaneAddress");
        shown.field("transport", &self.transport).field("device", &self.device);
        shown.field("settings", &self.settings).finish_non_exhaustive()
    }
}

/// What an engine tells its peers about itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The engine's wire version.
    pub protocol: u16,
    /// The major and minor version of the UCX that it runs on.
    pub ucx_version: (u16, u16),
    /// Tells this engine from every other, those in the same process included.
    pub engine_id: u64,
    /// Its process, in [`Host::pid_namespace`].
    pub pid: u32,
    /// Where it runs.
    pub host: Host,
    /// The id of its job and its rank there, if its embedder has given those.
    pub rank_in_job: Option<(u64, u32)>,
    /// The key with which peers on the host map its control page.
    pub control_key: Vec<u8>,
    /// The ways to reach it.
    pub lanes: Vec<LaneAddress>,
}

impl Record {
    /// The largest encoded record, in bytes.
    pub const MAX_SIZE: usize = u16::MAX as usize;

    /// The bytes to give to peers. Fails if they would exceed [`MAX_SIZE`](Self::MAX_SIZE).
    pub fn encode(&self) -> Result<Vec<u8>> {
        // A length that overflows 16 bits also overflows MAX_SIZE, so the last check covers all.
        fn field(out: &mut Vec<u8>, bytes: &[u8]) {
            out.extend((bytes.len() as u16).to_le_bytes());
            out.extend(bytes);
        }

        let mut out = MAGIC.to_vec();
        out.push(FORMAT);
        out.extend(self.protocol.to_le_bytes());
        out.extend(self.ucx_version.0.to_le_bytes());
        out.extend(self.ucx_version.1.to_le_bytes());
        out.extend(self.engine_id.to_le_bytes());
        out.extend(self.pid.to_le_bytes());
        out.extend(self.host.to_bytes());
        let (job, rank) = self.rank_in_job.unwrap_or_default();
        out.push(self.rank_in_job.is_some().into());
        out.extend(job.to_le_bytes());
        out.extend(rank.to_le_bytes());
        field(&mut out, &self.control_key);
        out.extend((self.lanes.len() as u16).to_le_bytes());
        for lane in &self.lanes {
            field(&mut out, lane.transport.as_bytes());
            field(&mut out, lane.device.as_bytes());
            field(&mut out, lane.settings.as_bytes());
            field(&mut out, &lane.device_address);
            field(&mut out, &lane.iface_address);
        }
        check_size(out.len())?;
        Ok(out)
    }

    /// The [`engine_id`](Self::engine_id) that these bytes have if they are a record, without reading the rest.
    pub fn engine_id_in(bytes: &[u8]) -> Option<u64> {
        let before = MAGIC.len() + size_of_val(&FORMAT) + 3 * size_of::<u16>();
        bytes.get(before..)?.first_chunk().copied().map(u64::from_le_bytes)
    }

    /// Reads exactly one record. Any bytes are safe to pass.
    pub fn decode(bytes: &[u8]) -> Result<Record> {
        let mut reader = Reader::new("address record", bytes);
        if reader.array()? != MAGIC {
            return Err(reader.malformed("it does not start with ferry's magic number"));
        }
        reader.expect_format(FORMAT)?;
        check_size(bytes.len())?;
        let record = Record {
            protocol: reader.u16()?,
            ucx_version: (reader.u16()?, reader.u16()?),
            engine_id: reader.u64()?,
            pid: reader.u32()?,
            host: Host::read(&mut reader)?,
            rank_in_job: match (reader.array()?, reader.u64()?, reader.u32()?) {
                ([0], 0, 0) => None,
                ([1], job, rank) => Some((job, rank)),
                _ => return Err(reader.malformed("its job is neither given nor absent")),
            },
            control_key: reader.field()?,
            lanes: (0..reader.u16()?).map(|_| read_lane(&mut reader)).collect::<Result<_>>()?,
        };
        reader.finish()?;
        Ok(record)
    }

    /// Refuses, with the reason, another protocol, another UCX major.minor, or a transport that
    /// both have with different [`settings`](LaneAddress::settings).
    pub fn check_compatible(&self, peer: &Record) -> Result<()> {
        let refuse = |cause, cure| Err(Error::Incompatible { cause, cure });
        if self.protocol != peer.protocol {
            return refuse(
                format!(
                    "it speaks ferry protocol {} and this process speaks {}",
                    peer.protocol, self.protocol
                ),
                "run the same release of ferry on every rank",
            );
        }
        if self.ucx_version != peer.ucx_version {
            let [ours, theirs] = [self, peer]
                .map(|record| format!("{}.{}", record.ucx_version.0, record.ucx_version.1));
            return refuse(
                format!("it runs on UCX {theirs} and this process on UCX {ours}"),
                "use the same UCX on every host",
            );
        }
        for LaneAddress { transport, .. } in &self.lanes {
            let [ours, theirs] = [self, peer].map(|record| record.settings_of(transport));
            if !theirs.is_empty() && ours != theirs {
                let [ours, theirs] = [ours, theirs].map(|set| Vec::from_iter(set).join("` and `"));
                return refuse(
                    format!(
                        "it sets transport {transport} to `{theirs}` and this process to `{ours}`"
                    ),
                    "give every rank the same FERRY_CONFIG and UCX_* variables",
                );
            }
        }
        Ok(())
    }

    fn settings_of(&self, transport: &str) -> BTreeSet<&str> {
        let lanes = self.lanes.iter().filter(|lane| lane.transport == transport);
        lanes.map(|lane| lane.settings.as_str()).collect()
    }
}

fn read_lane(reader: &mut Reader<'_>) -> Result<LaneAddress> {
    Ok(LaneAddress {
        transport: reader.text()?,
        device: reader.text()?,
        settings: reader.text()?,
        device_address: reader.field()?,
        iface_address: reader.field()?,
    })
}

fn check_size(size: usize) -> Result<()> {
    if size <= Record::MAX_SIZE {
        return Ok(());
    }
    Err(Error::TooLarge {
        what: "the address record",
        size,
        limit: Record::MAX_SIZE,
        cure: "select fewer transports or devices",
    })
}
