//! Groups and their collectives.

use crate::arguments::{boxed, bytes_mut, give, given, slice};
use crate::context::{ferry_context_t, on};
use crate::engine::{engine_of, ferry_engine_t};
use crate::options::{ferry_bootstrap_t, read_bootstrap};
use crate::rdma::one_or_all;
use crate::status::{Outcome, fail, ferry_status_t, guard, invalid};
use ferry_btl::{Engine, Error, Group};
use ferry_modex::Bootstrap;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, Ordering};

/// An ordered set of ranks that call collectives together, in the same order and one at a time.
/// Within it each has a `place`, which is its index from 0.
pub struct ferry_group_t(pub(crate) Kept);

pub(crate) enum Kept {
    Own(Group),
    World(std::sync::Weak<ferry_btl::Job>),
}

impl ferry_group_t {
    pub(crate) fn with<T>(
        group: Option<&Self>,
        work: impl FnOnce(&Group) -> Outcome<T>,
    ) -> Outcome<T> {
        match &given(group, "group")?.0 {
            Kept::Own(group) => work(group),
            Kept::World(job) => work(job.upgrade().ok_or(Error::Closed)?.world()),
        }
    }
}

/// Makes a group without communicating. Every member passes the same ranks of its engine and the
/// same label. The label, below 2^63, tells apart groups of the same members that are in use at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_group_new(
    engine: Option<&ferry_engine_t>,
    ranks: *const usize,
    count: usize,
    label: u64,
    group: Option<&mut MaybeUninit<*mut ferry_group_t>>,
) -> ferry_status_t {
    guard(|| {
        give(group, "group", || {
            // SAFETY: the caller's promise.
            let ranks = unsafe { slice(ranks, count, "ranks")? };
            boxed(ferry_group_t(Kept::Own(Group::new(engine_of(engine)?, ranks, label)?)))
        })
    })
}

/// Makes the ranks of `bootstrap` peers of each other, and a group in their order. It is collective,
/// and fails on every rank or on none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_group_join(
    engine: Option<&ferry_engine_t>,
    bootstrap: *const ferry_bootstrap_t,
    group: Option<&mut MaybeUninit<*mut ferry_group_t>>,
) -> ferry_status_t {
    guard(|| {
        give(group, "group", || {
            // SAFETY: the caller's promise.
            let group = join(engine_of(engine)?, &mut unsafe { read_bootstrap(bootstrap)? })?;
            boxed(ferry_group_t(Kept::Own(group)))
        })
    })
}

fn join(engine: &Engine, bootstrap: &mut dyn Bootstrap) -> Outcome<Group> {
    // The first member's label counts, and that member gives none twice.
    static NEXT_LABEL: AtomicU64 = AtomicU64::new(1 << 63);
    let mine =
        [&NEXT_LABEL.fetch_add(1, Ordering::Relaxed).to_le_bytes(), engine.address()].concat();
    let all = bootstrap.allgather(&mine).map_err(Error::from)?;
    let parts: Vec<_> =
        all.iter().map(|bytes| bytes.split_first_chunk().unwrap_or((&[0; 8], &[]))).collect();
    let ranks =
        parts.iter().map(|(_, address)| engine.add_peer(address)).collect::<Result<Vec<_>, _>>();
    let group = ranks.and_then(|ranks| Group::new(engine, &ranks, u64::from_le_bytes(*parts[0].0)));
    let verdict = group.as_ref().err().map(Error::to_string).unwrap_or_default();
    let verdicts = bootstrap.allgather(verdict.as_bytes());
    let (group, verdicts) = (group?, verdicts.map_err(Error::from)?);
    match verdicts.iter().position(|verdict| !verdict.is_empty()) {
        Some(rank) => {
            let cause =
                format!("rank {rank} cannot join: {}", String::from_utf8_lossy(&verdicts[rank]));
            Err(fail(ferry_status_t::FERRY_ERROR_REMOTE, &cause))
        }
        None => Ok(group),
    }
}

/// Frees a group without communicating. It ignores NULL and a job's world.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_group_free(group: *mut ferry_group_t) {
    // SAFETY: the caller's promise; only the two calls above make handles of this kind.
    unsafe {
        if let Some(ferry_group_t(Kept::Own(_))) = group.as_ref() {
            drop(Box::from_raw(group));
        }
    }
}

/// Gives the engine's rank of the member at `place`.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_group_member(
    group: Option<&ferry_group_t>,
    place: usize,
    rank: Option<&mut MaybeUninit<usize>>,
) -> ferry_status_t {
    guard(|| {
        give(rank, "rank", || {
            ferry_group_t::with(group, |group| {
                let (members, size) = (group.members(), group.members().len());
                Ok(*members.get(place).ok_or(Error::NoSuchRank { rank: place, size })?)
            })
        })
    })
}

/// Returns when every member has called it. It flushes nothing.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_barrier(
    context: Option<&ferry_context_t>,
    group: Option<&ferry_group_t>,
) -> ferry_status_t {
    on(context, |context| ferry_group_t::with(group, |group| Ok(group.barrier(context)?)))
}

/// Gives every member the `length` bytes of the member at place `root`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_broadcast(
    context: Option<&ferry_context_t>,
    group: Option<&ferry_group_t>,
    root: usize,
    data: *mut c_void,
    length: usize,
) -> ferry_status_t {
    on(context, |context| {
        // SAFETY: the caller's promise.
        let data = unsafe { bytes_mut(data, length, "data")? };
        ferry_group_t::with(group, |group| Ok(group.broadcast(context, root, data)?))
    })
}

/// Fills `all` with each member's `length` bytes, by place. `mine` may lie inside it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_allgather(
    context: Option<&ferry_context_t>,
    group: Option<&ferry_group_t>,
    mine: *const c_void,
    length: usize,
    all: *mut c_void,
) -> ferry_status_t {
    on(context, |context| {
        // SAFETY: the caller's promise, and `mine` is read before `all` is written.
        ferry_group_t::with(group, |group| unsafe {
            let parts = group.allgather(context, slice(mine.cast(), length, "mine")?)?;
            if parts.iter().any(|part| part.len() != length) {
                return Err(invalid("the members gave different lengths"));
            }
            bytes_mut(all, length * parts.len(), "all")?.copy_from_slice(&parts.concat());
            Ok(())
        })
    })
}

/// Combines the `length` bytes of `from` into those of `into`, element by element. It is associative
/// and commutative. Each is aligned as the caller's data, or as from malloc.
pub type ferry_combine_t = Option<
    unsafe extern "C" fn(data: *mut c_void, into: *mut c_void, from: *const c_void, length: usize),
>;

/// Combines the members' `length` bytes at `values`, in place. Every member gets the very same bits, of
/// floating-point sums too. `data` is for `combine`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_allreduce(
    context: Option<&ferry_context_t>,
    group: Option<&ferry_group_t>,
    values: *mut c_void,
    length: usize,
    combine: ferry_combine_t,
    data: *mut c_void,
) -> ferry_status_t {
    // SAFETY: the caller's promise, and it gave the function and its data together.
    on(context, |context| unsafe {
        let (values, combine) = (bytes_mut(values, length, "values")?, given(combine, "combine")?);
        let combine = |into: &mut [u8], from: &[u8]| {
            combine(data, into.as_mut_ptr().cast(), from.as_ptr().cast(), length)
        };
        ferry_group_t::with(group, |group| Ok(group.allreduce_with(context, values, combine)?))
    })
}

/// The bytes of each member of a group.
pub struct ferry_parts_t(Vec<Vec<u8>>);

/// Gives the member at place `root`, or with FERRY_ALL_RANKS every member, the bytes of all members.
/// Their lengths may differ. For any other member `parts` becomes NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_gather(
    context: Option<&ferry_context_t>,
    group: Option<&ferry_group_t>,
    root: i64,
    mine: *const c_void,
    length: usize,
    parts: Option<&mut MaybeUninit<*mut ferry_parts_t>>,
) -> ferry_status_t {
    on(context, |context| {
        give(parts, "parts", || {
            // SAFETY: the caller's promise.
            let mine = unsafe { slice(mine.cast(), length, "mine")? };
            let parts = ferry_group_t::with(group, |group| match one_or_all(root) {
                Some(root) => Ok(group.gather(context, root, mine)?),
                None => Ok(Some(group.allgather(context, mine)?)),
            })?;
            parts.map_or(Ok(std::ptr::null_mut()), |parts| boxed(ferry_parts_t(parts)))
        })
    })
}

/// Returns the bytes of the member at `place`, or NULL if there is none. `length` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_part(
    parts: Option<&ferry_parts_t>,
    place: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> *const c_void {
    crate::message::lend(parts.and_then(|parts| parts.0.get(place)).map(Vec::as_slice), length)
}

/// Frees the parts. It ignores NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_parts_free(parts: Option<Box<ferry_parts_t>>) {
    drop(parts);
}
