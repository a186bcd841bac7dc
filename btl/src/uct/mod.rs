//! The only caller of `uct-sys`, and the owner of every UCT handle.

mod attachment;
mod capabilities;
mod device_memory;
mod domain;
mod hook;
mod library;
mod pinned;
mod status;
mod worker;

pub(crate) use attachment::{AttachKey, Attachment};
pub use capabilities::{Capabilities, Limits};
pub(crate) use device_memory::{DeviceMemory, OpenKey};
pub(crate) use domain::{Device, DeviceKind, Domain, DomainName, Tuning};
pub(crate) use ferry_uct_sys::VERSION as VERSION_TEXT;
pub use hook::report_freed;
pub(crate) use hook::{DeviceListener, FreeHook, watch_devices};
pub(crate) use library::{VERSION, prepare};
pub(crate) use pinned::{NicKey, PackedKey, Pinned};
pub(crate) use status::{Failure, Status, explained};
pub(crate) use worker::{
    Address, EndpointId, Fetch, Finished, FrameLimits, Hole, InterfaceId, Place, Token, Work,
    Worker,
};

/// The text in one of UCT's fixed-size name fields.
fn name_in(field: &[std::ffi::c_char]) -> String {
    let bytes = field.iter().map(|&c| c.to_ne_bytes()[0]);
    String::from_utf8_lossy(&bytes.take_while(|&b| b != 0).collect::<Vec<_>>()).into_owned()
}
