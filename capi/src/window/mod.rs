//! Windows: making them, and their memory.

pub mod operations;

pub mod plain;

pub mod epochs;

pub(crate) mod live;

use crate::arguments::{boxed, give, given, text, write_text};
use crate::context::ferry_context_t;
use crate::group::ferry_group_t;
use crate::status::{Outcome, ferry_status_t, guard, invalid};
use ferry_rma::raw::{Extent, Part, RawWindow};
use ferry_rma::{Error, Hints, Via};
use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;

/// Memory that the ranks of a group expose to each other, with the semantics of MPI-3. Ranks are
/// places in that group.
///
/// The `context` of a call on a window may be NULL, which means the bound one and is the fastest. A
/// flush, and the end of an epoch, then cover what every thread has started that way; with another
/// context they cover what was started on that.
pub struct ferry_window_t(RawWindow);

/// Where the memory of a window comes from.
#[repr(C)]
pub enum ferry_flavor_t {
    /// The engine allocates each rank's part.
    FERRY_FLAVOR_ALLOCATE = 0,
    /// Each rank brings its own.
    FERRY_FLAVOR_CREATE = 1,
    /// The engine allocates one piece, which every rank can load and store.
    FERRY_FLAVOR_SHARED = 2,
    /// Each rank attaches pieces as it goes, and displacements are addresses.
    FERRY_FLAVOR_DYNAMIC = 3,
}

/// One rank's part of a window.
#[repr(C)]
pub struct ferry_extent_t {
    /// Its first byte; NULL if this process cannot load and store it.
    pub base: *mut c_void,
    /// Its size in bytes.
    pub size: usize,
    /// The bytes in one unit of displacement.
    pub unit: usize,
}

impl From<Extent> for ferry_extent_t {
    fn from(extent: Extent) -> Self {
        Self { base: extent.base.cast(), size: extent.size, unit: extent.unit }
    }
}

#[inline(always)]
fn with_via<T>(
    context: Option<&ferry_context_t>,
    work: impl FnOnce(Via<'_>) -> Outcome<T> + Copy,
) -> Outcome<T> {
    #[inline(never)]
    fn on_context<T>(
        context: &ferry_context_t,
        work: impl FnOnce(Via<'_>) -> Outcome<T>,
    ) -> Outcome<T> {
        if context.is_bound() {
            work(Via::Bound)
        } else {
            context.with(|context| work(context.into()))
        }
    }
    match context {
        None => work(Via::Bound),
        Some(context) => on_context(context, work),
    }
}

/// The body of a call on a window.
#[inline(always)]
fn on_window(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    work: impl FnOnce(&RawWindow, Via<'_>) -> Outcome + Copy,
) -> ferry_status_t {
    guard(
        #[inline(always)]
        move || {
            let window = &given(window, "window")?.0;
            with_via(
                context,
                #[inline(always)]
                move |via| work(window, via),
            )
        },
    )
}

/// Makes a window of a ferry_flavor_t. Collective over `group`, which may be freed afterwards; it
/// fails on every rank or on none. `base` counts only for FERRY_FLAVOR_CREATE, and `size` and `unit`
/// not for FERRY_FLAVOR_DYNAMIC. `hints` is NULL or a string such as "no_locks=on".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_window_new(
    group: Option<&ferry_group_t>,
    context: Option<&ferry_context_t>,
    flavor: u32,
    base: *mut c_void,
    size: usize,
    unit: usize,
    hints: *const c_char,
    window: Option<&mut MaybeUninit<*mut ferry_window_t>>,
) -> ferry_status_t {
    guard(|| {
        give(window, "window", || {
            // SAFETY: the caller's promise.
            ferry_group_t::with(group, |group| unsafe {
                let parts = [
                    Part::allocate(size, unit),
                    Part::create(base.cast(), size, unit),
                    Part::shared(size, unit),
                    Part::dynamic(),
                ];
                let (defaults, no_flavor) = (Hints::new(group.engine()), || {
                    Error::Invalid("`flavor` is no ferry_flavor_t".into())
                });
                let text =
                    if hints.is_null() { c"" } else { CStr::from_ptr(hints) }.to_string_lossy();
                let asked = &parts
                    .get(flavor as usize)
                    .ok_or_else(no_flavor)
                    .and_then(|&part| Ok((part, defaults.with(&text)?)));
                boxed(ferry_window_t(with_via(context, |via| match asked {
                    Ok((part, hints)) => Ok(RawWindow::new(via, group, *part, hints)?),
                    Err(error) => Err(RawWindow::decline(via, group, error.clone()).into()),
                })?))
                .map(live::list)
            })
        })
    })
}

/// Waits until every rank has called it, and frees the window. With FERRY_ERROR_EPOCH an epoch is
/// open, and the window stays usable; after any other failure it is freed too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_window_free(
    window: *mut ferry_window_t,
    context: Option<&ferry_context_t>,
) -> ferry_status_t {
    // SAFETY: the caller's promise.
    unsafe {
        let status = on_window(window.as_ref(), context, |window, via| Ok(window.free(via)?));
        if status != ferry_status_t::FERRY_ERROR_EPOCH && !window.is_null() {
            ferry_window_abandon(Some(Box::from_raw(window)));
        }
        status
    }
}

/// Fails with FERRY_ERROR_EPOCH if ferry_window_free would. It is a local act.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_check_epochs(window: Option<&ferry_window_t>) -> ferry_status_t {
    guard(|| Ok(given(window, "window")?.0.check_nothing_is_open("free")?))
}

/// Frees a window without waiting for anybody, and lets go of its locks. Peers that still use it
/// get errors. It ignores NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_abandon(window: Option<Box<ferry_window_t>>) {
    guard(|| {
        drop(window);
        Ok(())
    });
}

/// Describes the part of the window that belongs to `rank`, in a window of any flavor.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_extent(
    window: Option<&ferry_window_t>,
    rank: usize,
    extent: Option<&mut MaybeUninit<ferry_extent_t>>,
) -> ferry_status_t {
    guard(|| give(extent, "extent", || Ok(given(window, "window")?.0.extent(rank)?.into())))
}

/// Returns the first byte of this rank's part, even if that is a GPU's. A dynamic window has none, and
/// NULL gives NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_base(window: Option<&ferry_window_t>) -> *mut std::ffi::c_void {
    window.map_or(std::ptr::null_mut(), |window| window.0.base().cast())
}

/// The part of `rank`, or with FERRY_ALL_RANKS the first that is not empty. A part that this process
/// cannot load and store has size 0. It is not for FERRY_FLAVOR_DYNAMIC.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_shared_query(
    window: Option<&ferry_window_t>,
    rank: i64,
    extent: Option<&mut MaybeUninit<ferry_extent_t>>,
) -> ferry_status_t {
    guard(|| {
        give(extent, "extent", || {
            Ok(given(window, "window")?.0.shared_query(crate::rdma::one_or_all(rank))?.into())
        })
    })
}

/// Exposes memory in a dynamic window. The same piece may be attached again, and then needs as many
/// detaches; any other overlap fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_window_attach(
    window: Option<&ferry_window_t>,
    base: *mut c_void,
    size: usize,
) -> ferry_status_t {
    guard(|| {
        crate::arguments::check_buffer(base, size, "base")?;
        // SAFETY: the caller's promise.
        Ok(unsafe { given(window, "window")?.0.attach(base.cast(), size) }?)
    })
}

/// Undoes one ferry_window_attach. On return no peer is accessing the memory, unless that is from
/// ferry_mappable_new.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_detach(
    window: Option<&ferry_window_t>,
    base: *const c_void,
) -> ferry_status_t {
    guard(|| Ok(given(window, "window")?.0.detach(base.cast())?))
}

/// Writes the value of a hint, in its clean form, to a buffer of `room` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_window_hint(
    window: Option<&ferry_window_t>,
    key: *const c_char,
    buffer: *mut c_char,
    room: usize,
) -> ferry_status_t {
    // SAFETY: the caller's promise.
    guard(|| unsafe {
        let (hints, key) = (given(window, "window")?.0.hints(), text(key, "key")?);
        write_text(
            &hints.get(key).ok_or_else(|| invalid(format_args!("there is no hint `{key}`")))?,
            buffer,
            room,
        )
    })
}

/// Makes or takes back the promise never to lock the window. It is a local act.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_set_no_locks(
    window: Option<&ferry_window_t>,
    no_locks: bool,
) -> ferry_status_t {
    guard(|| Ok(given(window, "window")?.0.set_no_locks(no_locks)?))
}
