//! This host's network devices, and how an address of the lane is laid out.

use super::handshake::{End, Secret};
use crate::lane::Address;
use crate::wire;
use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;
use serde::{Deserialize, Serialize};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

/// Of one device. Each is listened on, and is a part of the engine's address.
const MOST_ADDRESSES: usize = 4;

#[derive(Clone)]
pub(crate) struct Device {
    pub(crate) name: String,
    /// Whether it has a carrier.
    pub(crate) is_running: bool,
    /// Each address with its network's mask, those of IPv4 first.
    networks: Vec<(IpAddr, IpAddr)>,
}

/// What stands for the device in an [`Address`].
#[derive(Serialize, Deserialize)]
pub(super) struct Location {
    pub(super) port: u16,
    pub(super) ips: Vec<IpAddr>,
}

/// Whom to dial, and where.
pub(super) struct Destination {
    pub(super) location: Location,
    pub(super) end: End,
    pub(super) secret: Secret,
}

impl Destination {
    pub(super) fn encode(&self) -> Address {
        let interface = wire::encode(&(self.end, self.secret));
        Address { device: wire::encode(&self.location), interface }
    }

    pub(super) fn decode(address: &Address) -> Option<Self> {
        let (end, secret) = wire::decode(&address.interface).ok()?;
        Some(Self { location: wire::decode(&address.device).ok()?, end, secret })
    }
}

fn ips_in(device_address: &[u8]) -> Vec<IpAddr> {
    wire::decode::<Location>(device_address).map(|it| it.ips).unwrap_or_default()
}

fn ip_of(address: Option<SockaddrStorage>) -> Option<IpAddr> {
    let v4 = address?.as_sockaddr_in().map(|it| it.ip().into());
    v4.or_else(|| Some(address?.as_sockaddr_in6()?.ip().into()))
}

fn network_of(ip: IpAddr, mask: IpAddr) -> Option<IpAddr> {
    match (ip, mask) {
        (IpAddr::V4(ip), IpAddr::V4(mask)) => Some((ip & mask).into()),
        (IpAddr::V6(ip), IpAddr::V6(mask)) => Some((ip & mask).into()),
        _ => None,
    }
}

/// The address that the kernel would send from. Connecting a UDP socket sends nothing.
fn source_toward(ip: IpAddr) -> io::Result<IpAddr> {
    let any: IpAddr =
        if ip.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect((ip, 9)).and_then(|()| socket.local_addr()).map(|it| it.ip())
}

impl Device {
    /// Those that are up and have an address. A link-local one of IPv6 means nothing to a peer.
    pub(crate) fn all() -> io::Result<Vec<Self>> {
        let mut all = Vec::<Self>::new();
        for found in getifaddrs()?.filter(|it| it.flags.contains(InterfaceFlags::IFF_UP)) {
            let Some((ip, mask)) = ip_of(found.address).zip(ip_of(found.netmask)) else { continue };
            if matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local()) {
                continue;
            }
            // An alias such as `eth0:1` is only another address.
            let name = found.interface_name.split(':').next().unwrap_or_default().to_owned();
            let is_running = found.flags.contains(InterfaceFlags::IFF_RUNNING);
            match all.iter_mut().find(|device| device.name == name) {
                Some(device) => device.networks.push((ip, mask)),
                None => all.push(Self { name, is_running, networks: vec![(ip, mask)] }),
            }
        }
        all.iter_mut().for_each(Self::keep_the_best_addresses);
        Ok(all)
    }

    /// Each family gets half of the room. One address does for loopback, which has no other host.
    fn keep_the_best_addresses(&mut self) {
        let of = |is_v4| {
            self.networks.iter().filter(move |it| it.0.is_ipv4() == is_v4).take(MOST_ADDRESSES / 2)
        };
        self.networks = of(true).chain(of(false)).copied().collect();
        if self.networks[0].0.is_loopback() {
            self.networks.truncate(1);
        }
    }

    pub(super) fn ips(&self) -> impl Iterator<Item = IpAddr> {
        self.networks.iter().map(|network| network.0)
    }

    fn may_reach(&self, ip: &IpAddr) -> bool {
        self.ips().any(|own| (own.is_ipv4(), own.is_loopback()) == (ip.is_ipv4(), ip.is_loopback()))
    }

    pub(crate) fn reaches(&self, address: &Address) -> bool {
        ips_in(&address.device).iter().any(|ip| self.may_reach(ip))
    }

    /// 0 on this device's own network, 1 if the route leaves by this device, and else 2.
    fn distance_to(&self, ip: IpAddr) -> u8 {
        match self.networks.iter().any(|&(own, mask)| network_of(own, mask) == network_of(ip, mask))
        {
            true => 0,
            false if source_toward(ip).is_ok_and(|from| self.ips().any(|own| own == from)) => 1,
            false => 2,
        }
    }

    pub(crate) fn distance(&self, address: &Address) -> u8 {
        ips_in(&address.device).into_iter().map(|ip| self.distance_to(ip)).min().unwrap_or(u8::MAX)
    }

    /// What to dial from this device, the best last.
    pub(super) fn candidates(&self, to: &Location, own: &OwnAddresses) -> Vec<SocketAddr> {
        // A device that has any address which this host lacks is another host's.
        let is_elsewhere = to.ips.iter().any(|ip| !own.contains(ip));
        let is_usable = |ip: &IpAddr| self.may_reach(ip) && !(is_elsewhere && own.contains(ip));
        let mut ips = Vec::from_iter(to.ips.iter().copied().filter(is_usable));
        ips.sort_by_cached_key(|&ip| self.distance_to(ip));
        ips.into_iter().rev().map(|ip| (ip, to.port).into()).collect()
    }
}

/// This host's addresses. A peer on another host may have one of them too, as every host with a
/// Docker bridge does, and a connection to that would never leave this one.
pub(crate) struct OwnAddresses(Vec<IpAddr>);

impl OwnAddresses {
    pub(super) fn list() -> io::Result<Self> {
        Ok(Self(getifaddrs()?.filter_map(|found| ip_of(found.address)).collect()))
    }

    fn contains(&self, ip: &IpAddr) -> bool {
        ip.is_loopback() || self.0.contains(ip)
    }

    pub(crate) fn has_all(&self, address: &Address) -> bool {
        ips_in(&address.device).iter().all(|ip| self.contains(ip))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ips(list: &str) -> Vec<IpAddr> {
        list.split(' ').map(|ip| ip.parse().unwrap()).collect()
    }

    #[test]
    fn addresses_on_the_devices_network_come_first_and_this_hosts_own_not_at_all() {
        let networks =
            ips("192.0.2.1 2001:db8::1").into_iter().zip(ips("255.255.255.0 ffff:ffff::"));
        let device = Device { name: "eth0".into(), is_running: true, networks: networks.collect() };
        let own = OwnAddresses(ips("192.0.2.1 2001:db8::1 172.17.0.1"));
        for (theirs, in_order) in [
            ("198.51.100.2 172.17.0.1 2001:db8::2", "2001:db8::2 198.51.100.2"),
            ("192.0.2.2 2001:db8::2 127.0.0.1", "192.0.2.2 2001:db8::2"),
            // A neighbour on this host.
            ("192.0.2.1", "192.0.2.1"),
        ] {
            let found = device.candidates(&Location { port: 1, ips: ips(theirs) }, &own);
            assert_eq!(Vec::from_iter(found.iter().rev().map(SocketAddr::ip)), ips(in_order));
        }
    }
}
