//! Regions that every rank can reach.

use super::Set;
use ferry::{Context, Job, Region, Remote, RemoteKey};
use zerocopy::{FromBytes, IntoBytes};

/// Who provides the bytes of a region.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Memory {
    Allocated,
    Callers,
}

impl Memory {
    pub const BOTH: [Self; 2] = [Self::Allocated, Self::Callers];

    /// A zeroed region of `len` bytes, rounded up to whole words, and every rank's. Collective.
    pub fn share(self, job: &Job, ctx: &mut Context, len: usize) -> (Region, Vec<Remote>) {
        let region = match self {
            Self::Allocated => job.engine().allocate(len.next_multiple_of(8)).unwrap(),
            Self::Callers => job.engine().expose(vec![0u64; len.div_ceil(8)]).unwrap(),
        };
        let remotes = open_all(job, ctx, &region);
        (region, remotes)
    }

    pub fn is_mapped(self, set: &Set) -> bool {
        self == Self::Allocated && set.maps()
    }

    /// The lane of a large put or get to another rank.
    pub fn bulk_lane(self, set: &Set) -> &str {
        if self == Self::Callers && set.has("cma") { "cma" } else { set.lane() }
    }
}

/// Every rank's `region`, by rank. Collective.
pub fn open_all(job: &Job, ctx: &mut Context, region: &Region) -> Vec<Remote> {
    let keys = job.world().allgather(ctx, region.key().as_bytes()).unwrap();
    let open = |key: &Vec<u8>| job.engine().remote(RemoteKey::read_from_bytes(key).unwrap());
    let remotes = keys.iter().map(|key| open(key).unwrap()).collect();
    job.world().barrier(ctx).unwrap();
    remotes
}

pub fn bytes_of(region: &Region, offset: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    region.read(offset, &mut bytes).unwrap();
    bytes
}

pub fn word_of(region: &Region, offset: usize) -> u64 {
    u64::read_from_bytes(&bytes_of(region, offset, 8)).unwrap()
}
