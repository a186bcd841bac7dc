//! Jobs: an engine on every rank, each knowing all the others.

use crate::arguments::{boxed, give, given};
use crate::engine::ferry_engine_t;
use crate::group::{Kept, ferry_group_t};
use crate::options::{ferry_bootstrap_t, ferry_options_t, read_bootstrap, read_options};
use crate::status::{ferry_status_t, guard, invalid};
use ferry_btl::Job;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::Arc;

/// This process's part in a job.
pub struct ferry_job_t {
    engine: ferry_engine_t,
    world: ferry_group_t,
    pub(crate) job: Arc<Job>,
}

/// Joins the ranks of `bootstrap`, or with NULL the job that this process was started in, under any
/// launcher or alone. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_job_init(
    options: *const ferry_options_t,
    bootstrap: *const ferry_bootstrap_t,
    job: Option<&mut MaybeUninit<*mut ferry_job_t>>,
) -> ferry_status_t {
    guard(|| {
        // SAFETY: the caller's promise.
        give(job, "job", || unsafe {
            let (options, _) = read_options(options)?;
            let job = Arc::new(match bootstrap.is_null() {
                true => Job::with_options(options),
                false => Job::with_bootstrap(options, read_bootstrap(bootstrap)?),
            }?);
            let (engine, world) = (
                ferry_engine_t::new(job.engine()),
                ferry_group_t(Kept::World(Arc::downgrade(&job))),
            );
            boxed(ferry_job_t { engine, world, job })
        })
    })
}

/// Ends the job, and frees the handle even if that fails. It is collective: it serves peers and runs
/// handlers until every rank has called it and every message is delivered. Free the private contexts
/// first. With an epoch still open it fails at once, and leaves as ferry_job_free does.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_job_finalize(job: Option<Box<ferry_job_t>>) -> ferry_status_t {
    guard(|| {
        let job = Arc::into_inner(given(job, "job")?.job);
        let job = job.ok_or_else(|| invalid("another thread is in a collective of the job"))?;
        crate::window::live::check_no_epoch_is_open(job.engine())?;
        let context = job.context()?;
        Ok(job.finalize(context)?)
    })
}

/// Leaves the job without waiting for anybody: peers that still need this rank get errors. It
/// ignores NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_job_free(job: Option<Box<ferry_job_t>>) {
    guard(|| {
        drop(job);
        Ok(())
    });
}

/// Ends every rank, and has the launcher exit with `status`. It returns only if `job` is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_job_abort(job: Option<&ferry_job_t>, status: c_int) -> ferry_status_t {
    guard(|| given(job, "job")?.job.abort(status))
}

/// Returns this process's rank. NULL gives 0.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_job_rank(job: Option<&ferry_job_t>) -> usize {
    job.map_or(0, |job| job.job.rank())
}

/// Returns the number of ranks. NULL gives 0.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_job_size(job: Option<&ferry_job_t>) -> usize {
    job.map_or(0, |job| job.job.size())
}

/// Returns the job's engine, whose ranks are the job's. It belongs to the job. NULL gives NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_job_engine(job: Option<&ferry_job_t>) -> Option<&ferry_engine_t> {
    job.map(|job| &job.engine)
}

/// Returns the group of all ranks. It belongs to the job. NULL gives NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_job_world(job: Option<&ferry_job_t>) -> Option<&ferry_group_t> {
    job.map(|job| &job.world)
}
