//! What UCT has no flag for. This is the only place that knows transports by name.

use crate::config::Config;
use crate::uct::Tuning;
use std::ffi::CStr;

/// The order that `any` stands for. A name here is valid in a config even where it is absent.
const PREFERENCE: &[&str] = &[
    "self",
    // It needs no name, no descriptor and no right to look into the peer, all of which posix does.
    "sysv",
    "posix",
    "xpmem",
    "cma",
    "knem",
    "rc_mlx5",
    "rc_verbs",
    "srd",
    "ud_mlx5",
    "ud_verbs",
    "dc_mlx5",
    "ugni_rdma",
    "ugni_smsg",
    "ugni_udt",
    "tcp",
    "uct_tcp",
    "cuda_copy",
    "cuda_ipc",
    "gdr_copy",
    "rocm_copy",
    "rocm_ipc",
];

/// Components that some build of UCX has.
pub(super) const COMPONENTS: &[&str] = &[
    "self", "posix", "sysv", "xpmem", "cma", "knem", "ib", "ugni", "tcp", "cuda_cpy", "cuda_ipc",
    "gdr_copy", "rocm_cpy", "rocm_ipc",
];

pub(super) const LOOPBACK_DEVICE: &str = "lo";

pub(super) fn known_transports() -> impl Iterator<Item = &'static str> {
    PREFERENCE.iter().copied()
}

/// rc is faster and simpler, but takes two queue pairs for each peer, where dc takes none.
const MOST_RANKS_ON_RC: usize = 512;

/// Less is better. `ranks` is the size of the job.
pub(super) fn preference(transport: &str, ranks: usize) -> usize {
    let place = |transport| PREFERENCE.iter().position(|&name| name == transport);
    match transport {
        "dc_mlx5" if ranks > MOST_RANKS_ON_RC => place("knem"),
        _ => place(transport),
    }
    .unwrap_or(PREFERENCE.len())
}

/// Settings that a sender applies to its peer unchecked, so that they must be equal. UCT finds a
/// key only with the prefix of each table that it is nested in.
pub(super) fn shared_settings(transport: &str) -> &'static [&'static CStr] {
    match transport {
        "posix" | "sysv" => &[c"MM_FIFO_SIZE", c"MM_FIFO_ELEM_SIZE", c"MM_SEG_SIZE"],
        "uct_tcp" => &[c"TX_SEG_SIZE", c"RX_SEG_SIZE"],
        "self" | "cma" | "xpmem" => &[],
        _ => &[c"RC_RC_IB_SEG_SIZE", c"UD_IB_SEG_SIZE", c"DC_RC_IB_SEG_SIZE"],
    }
}

/// Where ferry differs from UCX's defaults, unless the user sets the key. Each key starts with the
/// prefix of the table that holds it.
pub(super) fn tuning(transport: &str, config: &Config) -> Tuning {
    match transport {
        // Out of shared memory, UCX 1.22 would fall back on private memory, and crash on that.
        "posix" | "sysv" => &[(c"MM_ALLOC", c"md")],
        // Else the last sends report their end only on request, and the peer may have left by then.
        "rc_verbs" | "rc_mlx5" => &[(c"RC_TX_CQ_MODERATION", c"0")],
        // UCX 1.13 aborts when it times out a peer that went silent while connecting.
        "ud_verbs" | "ud_mlx5" if config.silence_limit().is_some() => {
            &[(c"IB_RX_QUEUE_LEN", c"512"), (c"UD_TIMEOUT", c"1000000m")]
        }
        // It mostly serves the wire-up, and resends what finds no buffer.
        "ud_verbs" | "ud_mlx5" => &[(c"IB_RX_QUEUE_LEN", c"512")],
        _ => &[],
    }
}

/// The keys for the number and the size of the slots, if all senders write to one queue.
pub(super) fn shared_queue(transport: &str) -> Option<[&'static CStr; 2]> {
    matches!(transport, "posix" | "sysv").then_some([c"MM_FIFO_SIZE", c"MM_FIFO_ELEM_SIZE"])
}

/// Whether the local CPU does this transport's copies, with no key and no help from the target.
pub(super) fn copies_between_processes(transport: &str) -> bool {
    transport == "cma"
}

/// Whether the transport maps any memory of a neighbour. An access to that raises SIGBUS once its
/// owner has died.
pub(super) fn attaches(transport: &str) -> bool {
    transport == "xpmem"
}

/// Whether the transport allocates files that peers open through `/proc`, and writes every page.
pub(super) fn uses_files(transport: &str) -> bool {
    transport == "posix"
}

/// Whether the transport's queues are System V segments, which UCX opens to the user's group.
pub(super) fn uses_system_v(transport: &str) -> bool {
    transport == "sysv"
}

/// In a config, `tcp` is ferry's own lane.
pub(super) fn name_in_configs(transport_of_uct: &str) -> &str {
    if transport_of_uct == "tcp" { "uct_tcp" } else { transport_of_uct }
}

/// Whether the transport carries out the puts of whoever reaches its port.
pub(super) fn lets_strangers_in(transport: &str) -> bool {
    transport == "uct_tcp"
}

/// For a transport that a setting can keep from handling errors, and from cancelling.
pub(super) fn cure_for_aborts(transport: &str) -> Option<&'static str> {
    (transport == "dc_mlx5").then_some("unset UCX_DC_MLX5_TX_POLICY")
}

/// The longest message that the transport carries whole, whatever it claims.
pub(super) fn longest_frame(transport: &str) -> usize {
    match transport {
        "posix" | "sysv" => u16::MAX.into(),
        _ => u32::MAX as usize,
    }
}
