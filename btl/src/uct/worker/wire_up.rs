//! Connecting where both ends need an endpoint, as on rc.
//!
//! Such an interface has a *helper* that needs no wire-up, whose address is part of its own. It is
//! another interface of the worker, or a lane outside UCT that relays the notices. The caller
//! makes its endpoint and asks over the helper; the callee makes one to match, and accepts.
//! Until then the caller's is busy. Two that call each other at once just get a pair each, so there
//! is no tie to break. Otherwise the callee sends over the caller's pair, once that says it is ready.

use super::{Address, EndpointId, InterfaceId, Padded, Status, Worker};
use crate::base::bytes::Span;
use crate::base::report;
use crate::uct::status::{Failure, attempt};
use crate::wire::{self, Malformed};
use ferry_uct_sys as sys;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet, VecDeque};

/// UCT's message id for a [`Notice`].
pub(super) const NOTICE_ID: u8 = 2;

/// What stands for the interface in the address of one that needs wire-up.
#[derive(Serialize, Deserialize)]
struct Dial {
    engine: u64,
    id: usize,
    interface: Vec<u8>,
    helper_transport: String,
    helper: Address,
}

#[derive(Serialize, Deserialize)]
enum Notice {
    Ask {
        to: usize,
        from: Address,
        caller: EndpointId,
        endpoint: Vec<u8>,
        is_shared: bool,
    },
    Accept {
        caller: EndpointId,
        callee: EndpointId,
        endpoint: Vec<u8>,
    },
    Refuse {
        caller: EndpointId,
    },
    /// Goes over the new pair itself.
    Ready {
        callee: EndpointId,
    },
    /// The caller has dropped its end of a pair that is not shared.
    Dropped {
        callee: EndpointId,
    },
}

struct Call {
    helper: EndpointId,
    device: Vec<u8>,
}

#[derive(Default)]
pub(super) struct WireUp {
    helpers: HashMap<(InterfaceId, Address), EndpointId>,
    /// The helpers that only stand for a peer on another lane, each with the interface that it helps.
    relayed: HashMap<EndpointId, (InterfaceId, Address)>,
    /// Notices that their helper has had no room for yet.
    unsent: VecDeque<(EndpointId, Vec<u8>)>,
    calls: HashMap<EndpointId, Call>,
    /// Pairs that a caller will share once it is ready.
    accepted: HashMap<EndpointId, (InterfaceId, Address)>,
    ready: HashMap<(InterfaceId, Address), EndpointId>,
    /// Our calls that are not shared: the helper, and once it has accepted, the callee's end.
    apart: HashMap<EndpointId, (EndpointId, Option<EndpointId>)>,
    /// Our ends of such calls by peers. Nothing is sent on them, so they never notice a break.
    passive: HashSet<EndpointId>,
    /// The peer's engine, for each endpoint that only the wire-up knows of.
    engines: HashMap<EndpointId, u64>,
}

impl WireUp {
    pub(super) fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }
}

fn dial(address: &Address) -> Result<Dial, Failure> {
    wire::decode(&address.interface).map_err(|_| Failure("its address is malformed".into()))
}

impl Worker {
    /// Completes the address of an interface that needs wire-up.
    pub(crate) fn wire_up_over(
        &mut self,
        id: InterfaceId,
        helper: Option<InterfaceId>,
        transport: &str,
        address: Address,
        engine: u64,
    ) {
        let own = &mut self.interfaces[id.0];
        let interface = std::mem::take(&mut own.address.interface);
        let dial = Dial {
            engine,
            id: id.0,
            interface,
            helper_transport: transport.into(),
            helper: address,
        };
        (own.address.interface, own.helper, own.helper_transport) =
            (wire::encode(&dial), helper, dial.helper_transport);
    }

    /// The helper's part of the address of an interface that needs wire-up.
    pub(crate) fn helper_in(address: &Address) -> Option<Address> {
        dial(address).ok().map(|dial| dial.helper)
    }

    /// The lane that relays notices has lost its way to this address. Returns whether a call fails.
    pub(crate) fn forget_relay(&mut self, peer: &Address) -> bool {
        let helpers = self.wire_up.relayed.iter().filter(|it| it.1.1 == *peer).map(|it| *it.0);
        let calls = self.wire_up.calls.len();
        for helper in Vec::from_iter(helpers) {
            self.forget_if_wiring(helper, Status::UNREACHABLE);
        }
        self.wire_up.calls.len() < calls
    }

    pub(super) fn reaches_over_helper(&self, id: InterfaceId, peer: &Address) -> bool {
        let own = &self.interfaces[id.0];
        dial(peer).is_ok_and(|dial| {
            dial.helper_transport == own.helper_transport
                && own.helper.is_none_or(|helper| self.reaches_directly(helper, &dial.helper))
                && self.reaches_directly(id, &Address::new(&peer.device, &dial.interface))
        })
    }

    /// A pair that is not shared may break without harm to anything else.
    pub(super) fn call(
        &mut self,
        id: InterfaceId,
        peer: &Address,
        is_shared: bool,
    ) -> Result<EndpointId, Failure> {
        // The notice that a pair is ready mostly comes in one poll with the greeting that is answered here.
        for notice in self.shared().deferred.take_notices() {
            self.handle_notice(&notice).unwrap_or_else(Malformed::report);
        }
        if is_shared && let Some(pair) = self.wire_up.ready.remove(&(id, peer.clone())) {
            self.wire_up.engines.remove(&pair);
            return Ok(pair);
        }
        let Dial { id: to, helper, engine, .. } = dial(peer)?;
        let helper = self.helper_to(id, helper, engine)?;
        let (caller, endpoint) = self.half_of_pair(id)?;
        self.wire_up.calls.insert(caller, Call { helper, device: peer.device.clone() });
        self.wire_up.apart.extend((!is_shared).then_some((caller, (helper, None))));
        let from = self.address(id).clone();
        self.notify(helper, &Notice::Ask { to, from, caller, endpoint, is_shared });
        Ok(caller)
    }

    fn helper_to(
        &mut self,
        id: InterfaceId,
        peer: Address,
        engine: u64,
    ) -> Result<EndpointId, Failure> {
        let own = self.interfaces.get(id.0).filter(|it| it.capabilities.needs_wire_up);
        let helper = own.ok_or_else(|| Failure("it takes no wire-up".into()))?.helper;
        let key = (helper.unwrap_or(id), peer);
        if let Some(&endpoint) = self.wire_up.helpers.get(&key) {
            return Ok(endpoint);
        }
        let endpoint = match helper {
            Some(helper) => self.create_endpoint(helper, Some(&key.1))?,
            None => self.endpoints.insert(Default::default()),
        };
        // Nothing else would notice a peer that dies before it has answered.
        self.watched
            .endpoints
            .extend(helper.filter(|it| self.interfaces[it.0].is_nic()).map(|_| endpoint));
        self.wire_up.relayed.extend(helper.is_none().then(|| (endpoint, key.clone())));
        self.wire_up.engines.insert(endpoint, engine);
        self.wire_up.helpers.insert(key, endpoint);
        Ok(endpoint)
    }

    /// An endpoint that is not connected yet, and its address.
    fn half_of_pair(&mut self, interface: InterfaceId) -> Result<(EndpointId, Vec<u8>), Failure> {
        let id = self.create_endpoint(interface, None)?;
        let mut address = vec![0; self.interfaces[interface.0].endpoint_address_len];
        let (handle, to) = (self.endpoints[id].handle, address.as_mut_ptr().cast());
        // SAFETY: the endpoint is live, and the buffer has the length that its interface asks for.
        attempt(|| unsafe { sys::uct_ep_get_address(handle, to) })
            .inspect_err(|_| self.disconnect(id))?;
        Ok((id, address))
    }

    fn join(&mut self, id: EndpointId, device: &[u8], endpoint: &[u8]) -> Result<(), Failure> {
        let (own, peer) = (&mut self.endpoints[id], Padded::new(&Address::new(device, endpoint)));
        // SAFETY: the endpoint is live, and the padding covers whatever it reads.
        attempt(|| unsafe {
            sys::uct_ep_connect_to_ep(own.handle, peer.device(), peer.interface().cast())
        })?;
        own.is_connected = true;
        Ok(())
    }

    fn notify(&mut self, helper: EndpointId, notice: &Notice) {
        self.wire_up.unsent.push_back((helper, wire::encode(notice)));
        self.shared().has_deferred_work = true;
    }

    fn send_notice(&mut self, id: EndpointId, bytes: &[u8]) -> Result<(), Status> {
        // SAFETY: a slice is readable.
        unsafe { self.send_buffered(id, NOTICE_ID, 0, Span::of(bytes), Span::EMPTY) }
    }

    /// Returns how many have left. `relay` gets those for another lane, with the interface that they
    /// are about and the peer's address there.
    pub(crate) fn relay_notices(
        &mut self,
        mut relay: impl FnMut(InterfaceId, &Address, &[u8]) -> Result<(), Status>,
    ) -> usize {
        let mut events = 0;
        for (helper, bytes) in std::mem::take(&mut self.wire_up.unsent) {
            let sent = match self.wire_up.relayed.get(&helper) {
                Some((id, peer)) => relay(*id, peer, &bytes),
                None => self.send_notice(helper, &bytes),
            };
            match sent {
                Ok(()) => events += 1,
                Err(Status::BUSY) => self.wire_up.unsent.push_back((helper, bytes)),
                Err(status) => _ = self.forget_if_wiring(helper, status),
            }
        }
        events
    }

    pub(crate) fn handle_notice(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        let (_, notice) = wire::read::<u64>(bytes)?;
        self.hear(wire::decode(notice)?);
        Ok(())
    }

    fn hear(&mut self, notice: Notice) {
        match notice {
            Notice::Ask { to, from, caller, endpoint, is_shared } => {
                let answered = self.answer(InterfaceId(to), from, caller, &endpoint, is_shared);
                answered.unwrap_or_else(|cause| {
                    report::error(format_args!("a peer's connection fails: {cause}"))
                });
            }
            Notice::Accept { caller, callee, endpoint } => {
                let Some(call) = self.wire_up.calls.remove(&caller) else { return };
                self.wire_up.apart.entry(caller).and_modify(|it| it.1 = Some(callee));
                match self.join(caller, &call.device, &endpoint) {
                    // Should this find no room, the callee only makes a pair of its own.
                    Ok(()) => {
                        _ = self.send_notice(caller, &wire::encode(&Notice::Ready { callee }))
                    }
                    Err(cause) => {
                        report::error(format_args!("a connection to a peer fails: {cause}"));
                        self.declare_broken(caller, Status::UNREACHABLE);
                    }
                }
            }
            Notice::Refuse { caller } => {
                if self.wire_up.calls.remove(&caller).is_some() {
                    self.declare_broken(caller, Status::REJECTED);
                }
            }
            Notice::Dropped { callee } => {
                if self.wire_up.passive.remove(&callee) {
                    self.disconnect(callee);
                }
            }
            Notice::Ready { callee } => {
                let pair = self.wire_up.accepted.remove(&callee);
                self.wire_up.ready.extend(pair.map(|peer| (peer, callee)));
            }
        }
    }

    fn answer(
        &mut self,
        id: InterfaceId,
        from: Address,
        caller: EndpointId,
        theirs: &[u8],
        is_shared: bool,
    ) -> Result<(), Failure> {
        let Dial { helper, engine, .. } = dial(&from)?;
        let helper = self.helper_to(id, helper, engine)?;
        self.poll_interface(id);
        let joined = self.half_of_pair(id).and_then(|(callee, endpoint)| {
            self.join(callee, &from.device, theirs).inspect_err(|_| self.disconnect(callee))?;
            Ok((callee, endpoint))
        });
        let (callee, endpoint) =
            joined.inspect_err(|_| self.notify(helper, &Notice::Refuse { caller }))?;
        self.wire_up.engines.insert(callee, engine);
        self.wire_up.passive.extend((!is_shared).then_some(callee));
        self.wire_up.accepted.extend(is_shared.then_some((callee, (id, from))));
        self.notify(helper, &Notice::Accept { caller, callee, endpoint });
        Ok(())
    }

    fn declare_broken(&mut self, id: EndpointId, status: Status) {
        let handle = self.endpoints[id].handle;
        self.shared().broken.push((handle, status));
    }

    /// Disconnects an endpoint [apart](Self::connect_apart), and has its living peer do the same.
    pub(crate) fn disconnect_both_ends(&mut self, id: EndpointId) {
        if let Some((helper, Some(callee))) = self.wire_up.apart.remove(&id) {
            self.notify(helper, &Notice::Dropped { callee });
        }
        self.disconnect(id);
    }

    /// Drops the helpers toward an engine that is lost, and our ends of its calls.
    pub(crate) fn forget(&mut self, engine: u64) {
        for (id, _) in Vec::from_iter(self.wire_up.engines.extract_if(|_, it| *it == engine)) {
            self.wire_up.passive.remove(&id);
            self.forget_if_wiring(id, Status::DISCONNECTED);
            self.disconnect(id);
        }
    }

    pub(super) fn hang_up(&mut self, id: EndpointId) {
        self.wire_up.engines.remove(&id);
        self.wire_up.apart.remove(&id);
        // A call is given up only with its peer, whose helper may stay busy for ever.
        if let Some(call) = self.wire_up.calls.remove(&id) {
            self.wire_up.unsent.retain(|notice| notice.0 != call.helper);
        }
    }

    /// If the endpoint, which has failed, is one that only the wire-up knows of, it is dropped
    /// along with the calls that depend on it.
    pub(super) fn forget_if_wiring(&mut self, id: EndpointId, status: Status) -> bool {
        let WireUp { helpers, relayed, unsent, calls, accepted, ready, .. } = &mut self.wire_up;
        relayed.remove(&id);
        let known = helpers.extract_if(|_, helper| *helper == id).count()
            + ready.extract_if(|_, pair| *pair == id).count()
            + usize::from(accepted.remove(&id).is_some());
        unsent.retain(|notice| notice.0 != id);
        for (caller, _) in Vec::from_iter(calls.extract_if(|_, call| call.helper == id)) {
            self.declare_broken(caller, status);
        }
        if known > 0 {
            self.disconnect(id);
        }
        known > 0
    }
}
