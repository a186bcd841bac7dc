//! The table of keys. The struct, the parser, `settings()` and the docs' table all come from it.

use std::path::PathBuf;
use std::time::Duration;

use super::ConfigError;
use super::selector::{NameList, Names, Selector};
use super::syntax::Value;
use super::values::{
    Address, Choice, Count, CountOrAuto, Directory, Kind, Seconds, SecondsOrAuto, Size, SizeOrAuto,
    Subset, Switch,
};

/// One row of the table, with the field's type erased.
pub(super) struct Key {
    pub name: &'static str,
    pub help: &'static str,
    pub syntax: fn() -> String,
    pub read: fn(&mut Config, Value<'_>) -> Result<(), ConfigError>,
    pub show: fn(&Config) -> String,
    pub write: fn(&Config) -> String,
}

/// Each row is `name: FieldType = "default", kind, "help";`.
macro_rules! keys {
    ($($name:ident: $type:ty = $default:literal, $kind:expr, $help:literal;)*) => {
        /// The value of every key, and which keys were set.
        ///
        /// Two configs are equal when they set the same keys to the same values.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Config {
            $(#[doc = $help] pub(crate) $name: $type,)*
            pub(super) is_set: [bool; KEYS.len()],
        }

        impl Default for Config {
            fn default() -> Config {
                static DEFAULTS: std::sync::LazyLock<Config> = std::sync::LazyLock::new(|| Config {
                    $($name: $kind
                        .read(stringify!($name), Value::new($default))
                        .expect("the table's defaults are valid"),)*
                    is_set: [false; KEYS.len()],
                });
                DEFAULTS.clone()
            }
        }

        pub(super) const KEYS: &[Key] = &[$(Key {
            name: stringify!($name),
            help: $help,
            syntax: || $kind.syntax(),
            read: |config, value| {
                config.$name = $kind.read(stringify!($name), value)?;
                Ok(())
            },
            show: |config| $kind.show(&config.$name),
            write: |config| $kind.write(&config.$name),
        },)*];
    };
}

keys! {
    memory_domains: Selector = "all", Names { everything: "all" },
        "The memory domains to use.";
    transports: Selector = "any", Names { everything: "any" },
        "The transports to use, in order of preference.";
    devices: Selector = "all", Names { everything: "all" },
        "The network devices to use. Other devices are not affected.";
    gpu_devices: Vec<String> = "auto", NameList,
        "The network device of each GPU, in the order of the GPUs. With auto, and beyond the end of \
         the list, it is the nearest on the PCI bus of those that are in use.";
    detect_memory: bool = "on", Switch,
        "Find out whether a buffer is a GPU's. With off, only memory that ferry has allocated, or \
         that is in a region of a stated kind, is taken for that.";
    contexts: Option<u32> = "auto", CountOrAuto { max: 1023 },
        "How many contexts the engine keeps for thread-bound use; further threads share them. \
         With auto, the host's cores divided by its ranks, and at least 2. Private contexts do \
         not count against it.";
    progress_thread: bool = "on", Switch,
        "Serve peers while this process computes.";
    send_queue: usize = "1m", Size { min: 1 },
        "Bytes of one priority that may wait for one destination before it counts as congested.";
    send_window: usize = "4m", Size { min: 512 << 10 },
        "Bytes of one priority that a context may have sent to another and that one has not \
         consumed. A message counts 256 bytes more than its length.";
    receive_queue: usize = "128m", Size { min: 0 },
        "Bytes of messages that wait for `recv` on a context, up to which its blocking waits let \
         their senders go on.";
    max_outstanding: u32 = "4096", Count { max: 1 << 24 },
        "Messages that may wait for one destination's receipts before it counts as congested.";
    fragment_size: usize = "inf", Size { min: 900 },
        "The longest frame of a message, where the lane allows a longer one.";
    rendezvous_threshold: Option<usize> = "auto", SizeOrAuto,
        "Payloads from this size on are read by their receiver. With auto, those of 24 frames or \
         more where a lane reads a peer's memory, and none elsewhere.";
    bulk_threshold: usize = "inf", Size { min: 1 },
        "Payloads from this size on have the bulk priority unless they are given another, so that \
         smaller messages overtake them.";
    address_protocol: &'static str = "auto", Choice(&["auto", "put", "rendezvous"]),
        "How a payload reaches a remote address: put and then announced, or read by the \
         receiver. With auto it is put where a lane can, and else travels in the message.";
    checksum: bool = "off", Switch,
        "Send a CRC32C of each message's header and payload, which the receiver checks.";
    pool_initial: usize = "0", Size { min: 0 },
        "Bytes of buffers that each context makes when it opens.";
    pool_limit: usize = "16m", Size { min: 0 },
        "The most bytes of unused buffers that each context keeps.";
    cma_threshold: Option<usize> = "auto", SizeOrAuto,
        "Transfers from this size on use cma even while the target is polling. With `auto` that \
         is 8k, unless the target does nothing but poll, and so can share the copying.";
    rings: bool = "on", Switch,
        "Give a busy pair of contexts on one host, and a client from the start, a ring of its own, \
         of 273 KiB, in place of the queue that all senders share.";
    rdma_threshold: usize = "0", Size { min: 0 },
        "Puts and gets from this size on are carried out by a NIC that can. Smaller ones travel \
         together as messages, which raises their rate but needs the target's CPU.";
    stripe_threshold: usize = "256k", Size { min: 0 },
        "Puts and gets from this size on are spread over all the devices that `devices` names.";
    memory_hooks: &'static str = "ucm", Choice(&["ucm", "external", "none"]),
        "How the registration cache learns of freed memory: through UCX's patches of the C library (ucm), or \
         from the host, which reports every release (external). With none, nothing is cached, not even which buffers are a GPU's.";
    rcache_bytes: usize = "inf", Size { min: 0 },
        "The most bytes that the registration cache of one NIC keeps pinned.";
    rcache_entries: usize = "128k", Size { min: 0 },
        "The most registrations that it keeps.";
    bootstrap: &'static str = "auto", Choice(&["auto", "single", "pmi1", "pmix", "rendezvous"]),
        "How the ranks of a job find each other. With auto, the environment decides.";
    bootstrap_address: String = "''", Address,
        "Where rank 0 of a rendezvous listens. When empty, FERRY_RENDEZVOUS says.";
    bootstrap_timeout: Option<u32> = "auto", CountOrAuto { max: 86_400 },
        "Seconds that a rendezvous waits for all ranks to arrive. With auto, 60.";
    peer_timeout: Option<Duration> = "auto", SecondsOrAuto,
        "A peer that has not answered for this long is lost, unless it is a stopped process on \
         this host. With auto, 60, or inf if `progress_thread` is off.";
    stall_warning: Duration = "60", Seconds,
        "A wait that has made no progress for this long logs what it waits for, and again \
         whenever that time has doubled.";
    stats: bool = "off", Switch,
        "Print what each lane carried to standard error at shutdown.";

    no_locks: bool = "off", Switch,
        "Window default: the program never locks the window.";
    acc_single_intrinsic: bool = "off", Switch,
        "Window default: every accumulate is one element that a hardware atomic can handle.";
    same_size: bool = "off", Switch,
        "Window default: every rank gives the same size.";
    same_disp_unit: bool = "off", Switch,
        "Window default: every rank gives the same displacement unit.";
    alloc_shared_noncontig: bool = "off", Switch,
        "Window default: the ranks' parts of a shared window need not be contiguous.";
    accumulate_ordering: Vec<&'static str> = "rar,raw,war,waw",
        Subset(&["rar", "raw", "war", "waw"]),
        "Window default: the orders kept between accumulates from one origin to one location \
         (raw is read after write, and so on).";
    accumulate_ops: &'static str = "same_op_no_op", Choice(&["same_op_no_op", "same_op"]),
        "Window default: concurrent accumulates to one location all use one operation \
         (same_op), or one operation and no-op (same_op_no_op).";
    window_memory: &'static str = "host", Choice(&["host", "cuda", "rocm"]),
        "Window default: where an allocated window lies. The GPU is that of the context, or else the \
         one that is current on the calling thread, or else the first.";
    window_dir: PathBuf = "''", Directory,
        "Window default: the directory for the files that back allocated and shared windows. \
         When empty, they lie in shared memory.";
}
