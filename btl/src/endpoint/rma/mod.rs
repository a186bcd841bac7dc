//! One-sided operations on an endpoint. They go [directly](direct), by a [NIC](nic), or as
//! [`requests`] to the target's [`server`]. A [`transfer`] moves a long one by any of these.

pub(crate) mod direct;
pub(crate) mod flush;
pub(crate) mod nic;
pub(super) mod owner;
pub(super) mod remote;
pub(crate) mod requests;
pub(super) mod server;
pub(super) mod transfer;
