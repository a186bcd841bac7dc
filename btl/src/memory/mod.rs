//! Memory that peers may access: the owner's [`Region`], and a peer's [`Remote`] handle to it.

mod backing;
mod device;
mod directory;
mod kind;
mod nics;
mod pins;
mod region;
mod remote;
mod shared;
mod table;

pub(crate) use device::DeviceRegion;
pub(crate) use directory::{Distance, Page, PeerDirectory};
pub use kind::MemoryKind;
pub use nics::RegistrationStats;
pub(crate) use nics::{Front, LaneKeys, Registration, or_copied};
pub(crate) use pins::Holders;
pub use region::Region;
pub use remote::{Remote, RemoteKey};
pub(crate) use shared::{Arena, sysv};
pub use shared::{SharedKey, SharedMemory};
pub(crate) use table::{RegionTable, Regions};

use crate::{Error, Result};

#[inline]
fn check_bounds(offset: usize, len: usize, size: usize) -> Result<()> {
    if len <= size && offset <= size - len {
        Ok(())
    } else {
        Err(Error::OutOfBounds { offset, len, size })
    }
}
