//! The receiver's side: from frames to handlers, and reports back.

mod assembly;
mod dispatch;
mod inbox;
mod landing;
mod message;
mod pull;
mod report;
mod share;

pub(crate) use dispatch::Tags;
pub(crate) use inbox::Inbox;
pub(crate) use landing::Placer;
pub use landing::{Announcement, Landing};
pub use message::Message;
