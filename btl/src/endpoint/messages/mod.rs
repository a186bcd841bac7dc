//! Task messages on an endpoint: sending them, putting them together, and keeping them for the
//! context's holder.

mod assembly;
pub(super) mod inbox;
pub(super) mod incoming;
pub(super) mod landing;
pub(crate) mod message;
pub(crate) mod outgoing;
pub(crate) mod pull;
