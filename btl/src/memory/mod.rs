//! Memory that peers may access: the owner's [`Region`], and a neighbour's [`Mapping`] of it.

mod attach;
mod backing;
mod directory;
mod keys;
mod mapping;
mod nics;
mod pins;
mod region;
mod ring_offers;
mod service;
mod shared;
mod table;

pub(crate) use attach::Attacher;
pub(crate) use backing::Backing;
pub(crate) use directory::{LongPin, Page, PeerDirectory, Pin};
pub(crate) use mapping::Mapping;
pub use nics::RegistrationStats;
pub(crate) use nics::{Front, LaneKeys, Nics, Registration, or_copied, piece_of};
pub(crate) use pins::Holders;
pub use region::{Access, Region};
pub use service::{Call, Outcome, Service};
pub(crate) use shared::{Arena, Sharing};
pub use shared::{MappableMemory, SharedKey, SharedMemory};
pub(crate) use table::{Exposed, RegionTable, Regions};
