//! A cache of memory registrations.
//!
//! A NIC can only reach memory that is registered with it, and registering costs more than most
//! transfers. A [`Cache`] keeps what its [`Registrar`] made until the memory is freed or the room
//! is needed.
//!
//! ```
//! use std::{convert::Infallible, ops::Range};
//! use ferry_rcache::{Access, Cache, Config, Failure, Registrar};
//!
//! struct Nic;
//!
//! impl Registrar for Nic {
//!     type Key = u32;
//!     type Error = Infallible;
//!
//!     fn register(&self, _: Range<usize>, _: Access) -> Result<u32, Failure<Infallible>> {
//!         Ok(7)
//!     }
//!
//!     fn deregister(&self, _: &u32) {}
//! }
//!
//! let cache = Cache::new(Nic, Config::default()); // one for each memory domain
//! let log = cache.free_log(); // for the memory hook
//! let mut front = cache.front(); // one for each thread
//!
//! let buffer = vec![0_u8; 1 << 20];
//! let address = buffer.as_ptr().addr();
//! assert_eq!(*front.lookup(address, 1 << 20, Access::LOCAL_READ)?.key(), 7);
//! front.lookup(address + 100, 64, Access::LOCAL_READ)?;
//! log.report(address, 1 << 20);
//! front.lookup(address + 100, 64, Access::LOCAL_READ)?;
//! assert_eq!((cache.counters().hits, cache.counters().misses), (1, 2));
//! # Ok::<(), ferry_rcache::Error<Infallible>>(())
//! ```
//!
//! # Who owns what
//!
//! ```text
//! table entry ───▶ lease ───▶ region (the key; dropping it deregisters)
//! Registration ──▶   ▲
//! Front ╌╌╌weak╌╌╌╌╌╌╯
//! ```
//!
//! A *region* is one registration. Each [`Front`] that knows it has a *lease* of its own, a
//! reference count on a cache line of its own, so threads that share a buffer write nothing in
//! common. The table and the [`Registration`]s own leases; a front only points at them. So a region
//! that leaves the table is deregistered as soon as no operation uses it, by whichever thread lets
//! go last, however long a front stays idle.
//!
//! # The algorithm
//!
//! **A hit** in the front loads the log's `pending`, finds a weak lease by the first page, upgrades
//! it, checks that the region is still cached, and stamps the lease with the clock. If the front knows
//! no such lease, or when a free is pending, the lookup goes to the table under its mutex.
//!
//! **A miss** merges the requested pages and access with the entries that they overlap, and
//! registers the union. If that fails, as it may where the protections differ, it registers the
//! request alone. An entry more than four times as long as the request, and only partly under it,
//! is left as it is: else a walk along a buffer would register all that lies behind it again at
//! each step, at quadratic cost.
//!
//! **Eviction** takes the least recently used entry that is idle. Hits do not reorder the queue;
//! an entry that reaches its head with a newer stamp in a lease goes back in at that stamp. The
//! clock ticks at each miss, so hits with no miss between them are equally recent. An entry that
//! is passed over for being in use counts as used now. Only when no idle one is found among the
//! oldest does one in use leave the table.
//!
//! **A free** is only written down, in the [`FreeLog`], and applied by the next lookup or
//! [`Cache::reap`]. The hook takes no lock, so the cache and the registrar may allocate and free
//! while they hold theirs. A miss holds the mutex from its merge to its insertion, so a free
//! reported in between is applied to the new entry. Idle entries are deregistered under the mutex
//! too, so that a miss is never refused for room that is about to come back.
//!
//! # Invariants
//!
//! | Field | Invariant |
//! |---|---|
//! | table `order` | Whole pages. None contains another, so starts and ends ascend together. |
//! | table `queue` | One item for each entry, at a stamp no later than its last use. |
//! | table `bytes` | The entries' total length. It and their number are within the [`Config`]. |
//! | region `cached` | True exactly while the region is in the table, which it enters at most once. |
//! | lease `used` | The clock at the latest lookup through it. |
//! | cache `clock` | Grows, and only under the mutex. |
//! | log `claimed`, `ready` | A slot is one hook's from `claimed` to `ready`, then the reader's. |
//! | log `pending` | 0 only if no finished report is still to be applied to the table. |
//! | front `by_page`, `latest` | May be out of date: a hit checks the range, the lease and `cached`. |

#![deny(unsafe_code)]

mod cache;
mod config;
mod counters;
mod error;
mod free_log;
mod front;
mod miss;
mod page_table;
mod registrar;
mod registration;
mod request;
#[expect(unsafe_code, reason = "calls libc")]
mod system;
mod table;

pub use cache::Cache;
pub use config::Config;
pub use counters::Counters;
pub use error::{Error, LockLimit};
pub use free_log::FreeLog;
pub use front::Front;
pub use registrar::{Access, Failure, Registrar};
pub use registration::Registration;
