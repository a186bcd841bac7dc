//! This host's IP addresses. A peer on another host may have one of them too, as every host with a
//! Docker bridge does, and a connection to that would never leave this one.

use super::quirks;
use crate::lane::Lane;
use ferry_modex::LaneAddress;
use nix::ifaddrs::{InterfaceAddress, getifaddrs};

pub(crate) struct OwnAddresses(Vec<Vec<u8>>);

impl OwnAddresses {
    /// If they cannot be listed, the wrong engine's refusal of the greeting still shows the mistake.
    pub(crate) fn of(lanes: &[Lane]) -> Self {
        let is_needed = lanes.iter().any(|lane| quirks::is_addressed_by_ip(&lane.transport));
        let bytes = |interface: InterfaceAddress| {
            let address = interface.address?;
            let v4 = address.as_sockaddr_in().map(|it| it.ip().octets().to_vec());
            v4.or_else(|| Some(address.as_sockaddr_in6()?.ip().octets().to_vec()))
        };
        Self(is_needed.then(getifaddrs).into_iter().flatten().flatten().filter_map(bytes).collect())
    }

    pub(crate) fn has(&self, lane: &LaneAddress) -> bool {
        quirks::is_addressed_by_ip(&lane.transport)
            && self.0.iter().any(|own| lane.device_address.ends_with(own))
    }
}
