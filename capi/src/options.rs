//! How an engine is opened, and how ranks find each other.

use crate::arguments::{Data, given, growable, text};
use crate::status::{Outcome, ferry_status_t, guard, invalid};
use ferry_btl::{Config, EngineOptions, Spread};
use ferry_modex::Callback;
use std::ffi::{c_char, c_int, c_void};

/// How far apart the ranks may be. It decides whether a network is opened, and on which devices.
#[repr(C)]
pub enum ferry_spread_t {
    /// Anywhere.
    FERRY_SPREAD_NETWORK = 0,
    /// All can share memory.
    FERRY_SPREAD_ONE_HOST = 1,
    /// All share a loopback device.
    FERRY_SPREAD_LOOPBACK = 2,
}

/// How to open an engine. Zero it, set `size`, and then what you need; NULL stands for all zeros.
#[repr(C)]
pub struct ferry_options_t {
    /// sizeof(ferry_options_t).
    pub size: usize,
    /// A config string, or NULL. FERRY_CONFIG overrides it, key by key.
    pub config: *const c_char,
    /// Called now and then by every blocking wait outside a handler, on the waiting thread, so that
    /// the host's own traffic moves too. It returns how much it did, and may call ferry.
    pub progress_hook: Option<unsafe extern "C" fn(data: *mut c_void) -> c_int>,
    /// Passed to the hook.
    pub hook_data: *mut c_void,
    /// For ferry_engine_open: clients in one process that give the same name share one engine,
    /// which has the options of the first.
    pub name: *const c_char,
    /// For ferry_engine_open: a ferry_spread_t.
    pub spread: u32,
    /// For ferry_engine_open: how many ranks share this host.
    pub ranks_on_host: u32,
    /// Not 0 if the host calls ferry_report_freed, which makes `memory_hooks=external` the default.
    pub reports_freed: u64,
    /// For ferry_engine_open: a number that the ranks of the host's job share, and no other job.
    pub job: u64,
    /// For ferry_engine_open: this process's rank in that job.
    pub rank: u32,
    /// For ferry_engine_open: the size of that job, or 0 for none. The engine and the peers of its
    /// job then have the host's ranks, also in errors and statistics. Other peers come after them.
    pub ranks: u32,
}

/// Ranks that already have an allgather, such as those of an MPI communicator.
#[repr(C)]
pub struct ferry_bootstrap_t {
    /// sizeof(ferry_bootstrap_t).
    pub size: usize,
    /// This process's rank.
    pub rank: u32,
    /// The number of ranks.
    pub ranks: u32,
    /// Fills `all` with each rank's `length` bytes, in the order of the ranks, and returns 0. It is
    /// called only from inside the call that is given this struct.
    pub allgather: Option<
        unsafe extern "C" fn(
            data: *mut c_void,
            mine: *const c_void,
            length: usize,
            all: *mut c_void,
        ) -> c_int,
    >,
    /// Passed to it.
    pub data: *mut c_void,
}

/// Fails if `config` could not be read as a config string, or as hints.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_config_check(config: *const c_char) -> ferry_status_t {
    guard(|| {
        // SAFETY: the caller's promise.
        Ok(Config::parse(unsafe { text(config, "config")? })
            .map(drop)
            .map_err(ferry_btl::Error::from)?)
    })
}

/// Returns the engine's name too.
///
/// # Safety
/// `options` is as the header says.
pub(crate) unsafe fn read_options(
    options: *const ferry_options_t,
) -> Outcome<(EngineOptions, String)> {
    // SAFETY: the caller's promise.
    let (given, config, name) = unsafe {
        let given = growable(options, "options")?;
        let (config, name) = (text(given.config, "config")?, text(given.name, "name")?);
        (given, config, name)
    };
    let defaults =
        Config::parse(if given.reports_freed != 0 { "memory_hooks=external" } else { "" });
    let config = defaults
        .and_then(|mut ours| ours.apply(config).and_then(|()| ours.apply_env()).map(|()| ours));
    let spread = [Spread::Network, Spread::OneHost, Spread::Loopback].get(given.spread as usize);
    let mut options = EngineOptions::new(config.map_err(ferry_btl::Error::from)?)
        .spread(*spread.ok_or_else(|| invalid("`spread` is no ferry_spread_t"))?)
        .ranks_on_host(given.ranks_on_host as usize);
    if given.ranks > 0 {
        options = options.rank_in_job(given.job, given.rank as usize, given.ranks as usize);
    }
    if let (Some(hook), data) = (given.progress_hook, Data(given.hook_data)) {
        // SAFETY: the embedder gave the two together.
        options = options.progress_hook(move || unsafe { hook(data.get()) } > 0);
    }
    Ok((options, name.into()))
}

/// # Safety
/// `bootstrap` is as the header says.
pub(crate) unsafe fn read_bootstrap(bootstrap: *const ferry_bootstrap_t) -> Outcome<Callback> {
    // SAFETY: the caller's promise.
    let bootstrap = unsafe { growable(bootstrap, "bootstrap")? };
    let (allgather, data) =
        (given(bootstrap.allgather, "bootstrap->allgather")?, Data(bootstrap.data));
    let callback = Callback::new(bootstrap.rank, bootstrap.ranks, move |mine, all| {
        // SAFETY: `all` has room for every rank's bytes.
        match unsafe {
            allgather(data.get(), mine.as_ptr().cast(), mine.len(), all.as_mut_ptr().cast())
        } {
            0 => Ok(()),
            code => Err(format!("it returned {code}")),
        }
    });
    Ok(callback.map_err(ferry_btl::Error::from)?)
}
