//! What an interface can do.

use ferry_uct_sys as sys;

/// The largest transfer on each of UCT's three paths, in bytes; 0 where the path is missing.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Limits {
    /// Sent inline.
    pub short: usize,
    /// Copied through a buffer of the transport.
    pub bcopy: usize,
    /// Sent from where it lies.
    pub zcopy: usize,
    /// The shortest that may be sent from where it lies.
    pub min_zcopy: usize,
}

/// What a transport can do on one device, as UCT reports it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Capabilities {
    /// Active messages.
    pub messages: Limits,
    /// Remote writes.
    pub put: Limits,
    /// Remote reads.
    pub get: Limits,
    /// The fetching 32-bit atomics, by name.
    pub atomics32: Vec<&'static str>,
    /// The fetching 64-bit atomics, by name.
    pub atomics64: Vec<&'static str>,
    /// Whether those are atomic against the CPU's own.
    pub atomics_with_cpu: bool,
    /// Whether both ends must take part in connecting.
    pub needs_wire_up: bool,
    /// Whether a thread can sleep until a message arrives.
    pub wakes: bool,
    /// UCT's estimate, in seconds; 0 for `tcp`, which has none.
    pub latency: f64,
    /// UCT's estimate, in bytes a second; for `tcp`, the device's speed, or 0 if that is not known.
    pub bandwidth: f64,
    pub(crate) survives_failures: bool,
}

impl Capabilities {
    pub(super) fn from_uct(attr: &sys::uct_iface_attr_t) -> Self {
        let cap = &attr.cap;
        let limit = |flag: u64, bytes: usize| if cap.flags & flag != 0 { bytes } else { 0 };
        let has_event = |flags: u64| cap.event_flags & flags != 0;
        Self {
            messages: Limits {
                short: limit(sys::UCT_CAN_AM_SHORT, cap.am.max_short),
                bcopy: limit(sys::UCT_CAN_AM_BCOPY, cap.am.max_bcopy),
                zcopy: limit(sys::UCT_CAN_AM_ZCOPY, cap.am.max_zcopy),
                min_zcopy: cap.am.min_zcopy,
            },
            put: Limits {
                short: limit(sys::UCT_CAN_PUT_SHORT, cap.put.max_short),
                bcopy: limit(sys::UCT_CAN_PUT_BCOPY, cap.put.max_bcopy),
                zcopy: limit(sys::UCT_CAN_PUT_ZCOPY, cap.put.max_zcopy),
                min_zcopy: cap.put.min_zcopy,
            },
            get: Limits {
                short: limit(sys::UCT_CAN_GET_SHORT, cap.get.max_short),
                bcopy: limit(sys::UCT_CAN_GET_BCOPY, cap.get.max_bcopy),
                zcopy: limit(sys::UCT_CAN_GET_ZCOPY, cap.get.max_zcopy),
                min_zcopy: cap.get.min_zcopy,
            },
            atomics32: atomic_names(cap.atomic32.fop_flags),
            atomics64: atomic_names(cap.atomic64.fop_flags),
            atomics_with_cpu: cap.flags & sys::UCT_CAN_ATOMIC_CPU != 0,
            needs_wire_up: cap.flags & sys::UCT_CAN_CONNECT_TO_IFACE == 0,
            wakes: cap.flags & sys::UCT_CAN_AM_BCOPY != 0
                && has_event(sys::UCT_CAN_EVENT_RECV)
                && has_event(sys::UCT_CAN_EVENT_FD | sys::UCT_CAN_EVENT_ASYNC_CB),
            survives_failures: cap.flags & sys::UCT_CAN_ERRHANDLE_PEER_FAILURE != 0,
            latency: attr.latency.c,
            bandwidth: attr.bandwidth.dedicated + attr.bandwidth.shared,
        }
    }
}

fn atomic_names(mask: u64) -> Vec<&'static str> {
    let names = [
        (sys::UCT_ATOMIC_OP_ADD, "add"),
        (sys::UCT_ATOMIC_OP_AND, "and"),
        (sys::UCT_ATOMIC_OP_OR, "or"),
        (sys::UCT_ATOMIC_OP_XOR, "xor"),
        (sys::UCT_ATOMIC_OP_SWAP, "swap"),
        (sys::UCT_ATOMIC_OP_CSWAP, "compare_swap"),
    ];
    let present = names.into_iter().filter(|(op, _)| mask & (1 << op) != 0);
    present.map(|(_, name)| name).collect()
}
