//! One-sided operations on an endpoint. They go [directly](direct), by a [NIC](nic), or as
//! [`requests`] to the target's [`server`]. A [`transfer`] moves a long one by any of these,
//! and with a GPU's memory also by the ways of [`device`]. What a caller does not wait for
//! is issued from the [`backlog`], and a burst of short puts shares a kernel copy in [`scatter`].

pub(crate) mod backlog;
pub(crate) mod costs;
pub(crate) mod device;
pub(crate) mod direct;
pub(crate) mod flush;
pub(crate) mod keys;
pub(crate) mod nic;
pub(super) mod owner;
pub(super) mod remote;
pub(crate) mod requests;
mod scatter;
pub(super) mod server;
pub(super) mod transfer;
