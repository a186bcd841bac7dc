//! Teams, and the active sets that came before them.

use super::constants::*;
use super::setup::{library, runtime};
use super::{Call, store};
use crate::runtime::{Runtime, Team};
use crate::{Error, Result};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::ffi::{c_int, c_long};
use std::sync::Arc;

/// `shmem_team_config_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct TeamConfig {
    /// Only kept to be asked for: every team draws on the engine's one pool.
    num_contexts: c_int,
}

impl TeamConfig {
    unsafe fn selected(config: *const Self, mask: c_long) -> Result<Self> {
        if mask & SHMEM_TEAM_NUM_CONTEXTS == 0 {
            return Ok(Self::default());
        }
        // SAFETY: the caller's promise.
        let config = unsafe { config.as_ref() }.filter(|config| config.num_contexts >= 0);
        config
            .copied()
            .ok_or_else(|| Error::invalid("the config is NULL, or num_contexts is negative"))
    }
}

pub(super) struct Configured {
    pub(super) team: Arc<Team>,
    config: TeamConfig,
}

/// `shmem_team_t`: a constant, or the address of a [`Configured`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(super) struct TeamHandle(usize);

impl TeamHandle {
    pub(super) const INVALID: Self = Self(SHMEM_TEAM_INVALID);
    pub(super) const WORLD: Self = Self(SHMEM_TEAM_WORLD);

    #[inline]
    pub(super) unsafe fn get<'a>(self) -> Result<&'a Configured> {
        let teams = &library()?.teams;
        match self.0 {
            SHMEM_TEAM_INVALID => Err(Error::invalid("the team is SHMEM_TEAM_INVALID")),
            SHMEM_TEAM_WORLD => Ok(&teams.world),
            SHMEM_TEAM_SHARED => Ok(&teams.shared),
            // SAFETY: the caller's promise.
            address => Ok(unsafe { &*(address as *const Configured) }),
        }
    }
}

/// The PEs `start`, `start + 2^log_stride` and so on. The program's `pSync` is never written: its
/// address tells apart collectives that threads call at once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ActiveSet {
    pub(super) start: c_int,
    pub(super) log_stride: c_int,
    pub(super) size: c_int,
    pub(super) sync: usize,
}

pub(super) struct Teams {
    world: Configured,
    shared: Configured,
    created: Mutex<HashMap<TeamHandle, Arc<Configured>>>,
    active_sets: Mutex<HashMap<ActiveSet, Arc<Team>>>,
}

impl Teams {
    pub(super) fn new(runtime: &Runtime) -> Self {
        let [world, shared] = [&runtime.world, &runtime.shared]
            .map(|team| Configured { team: team.clone(), config: TeamConfig::default() });
        Self { world, shared, created: Mutex::default(), active_sets: Mutex::default() }
    }

    fn add(&self, team: Arc<Team>, config: TeamConfig) -> TeamHandle {
        let team = Arc::new(Configured { team, config });
        let handle = TeamHandle(Arc::as_ptr(&team) as usize);
        self.created.lock().insert(handle, team);
        handle
    }

    pub(super) fn active(&self, set: ActiveSet) -> Result<Arc<Team>> {
        let (world, mut known) = (&self.world.team, self.active_sets.lock());
        if let Some(team) = known.get(&set) {
            return Ok(team.clone());
        }
        let stride = u32::try_from(set.log_stride).ok().filter(|&log| log < c_int::BITS);
        let stride =
            1 << stride.ok_or_else(|| Error::invalid("logPE_stride is not from 0 to 31"))?;
        let pes = world.strided(set.start as isize, stride, set.size as usize)?;
        if !pes.contains(&world.pe()) {
            return Err(Error::invalid("this PE is not in the active set; only those in it call"));
        }
        let team = Arc::new(world.active_set(&pes, set.sync as *const u8)?);
        known.insert(set, team.clone());
        Ok(team)
    }
}

/// Asks a team something. The standard has -1 for a team that is invalid.
unsafe fn ask(
    team: TeamHandle,
    call: Call,
    question: impl FnOnce(&Team) -> Option<usize>,
) -> c_int {
    call.run(runtime);
    // SAFETY: the caller's promise.
    unsafe { team.get() }.ok().and_then(|it| question(&it.team)).map_or(-1, |it| it as c_int)
}

pub(super) unsafe extern "C" fn my_pe(team: TeamHandle, call: Call) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { ask(team, call, |team| Some(team.pe())) }
}

pub(super) unsafe extern "C" fn n_pes(team: TeamHandle, call: Call) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { ask(team, call, |team| Some(team.size())) }
}

pub(super) unsafe extern "C" fn translate_pe(
    from: TeamHandle,
    pe: c_int,
    to: TeamHandle,
    call: Call,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { ask(from, call, |from| from.translate(pe as usize, &to.get().ok()?.team)) }
}

pub(super) unsafe extern "C" fn get_config(
    team: TeamHandle,
    mask: c_long,
    config: *mut TeamConfig,
    call: Call,
) -> c_int {
    call.run(runtime);
    // SAFETY: the caller's promise.
    call.status(|| unsafe {
        let ours = team.get()?.config;
        if mask & SHMEM_TEAM_NUM_CONTEXTS == 0 { Ok(()) } else { store(config, ours) }
    })
}

pub(super) unsafe extern "C" fn split_strided(
    parent: TeamHandle,
    start: c_int,
    stride: c_int,
    size: c_int,
    config: *const TeamConfig,
    mask: c_long,
    new: *mut TeamHandle,
    call: Call,
) -> c_int {
    let teams = &call.run(library).teams;
    // SAFETY: the caller's promise.
    unsafe {
        call.run(|| store(new, TeamHandle::INVALID));
        call.status(|| {
            let (parent, config) = (&parent.get()?.team, TeamConfig::selected(config, mask)?);
            let pes = parent.strided(start as isize, stride as isize, size as usize)?;
            // From here on a failure would be this PE's alone.
            let team = call.run(|| parent.split(&pes));
            team.map_or(Ok(()), |team| store(new, teams.add(team, config)))
        })
    }
}

pub(super) unsafe extern "C" fn split_2d(
    parent: TeamHandle,
    width: c_int,
    x_config: *const TeamConfig,
    x_mask: c_long,
    x_team: *mut TeamHandle,
    y_config: *const TeamConfig,
    y_mask: c_long,
    y_team: *mut TeamHandle,
    call: Call,
) -> c_int {
    let teams = &call.run(library).teams;
    // SAFETY: the caller's promise.
    unsafe {
        call.run(|| store(x_team, TeamHandle::INVALID).and(store(y_team, TeamHandle::INVALID)));
        call.status(|| {
            let x_config = TeamConfig::selected(x_config, x_mask)?;
            let y_config = TeamConfig::selected(y_config, y_mask)?;
            let parent = &parent.get()?.team;
            let grid = parent.row_and_column(width.max(0) as usize)?;
            let [row, column] = grid.map(|pes| call.run(|| parent.split_all(pes)));
            store(x_team, teams.add(row, x_config)).and(store(y_team, teams.add(column, y_config)))
        })
    }
}

pub(super) extern "C" fn destroy(team: TeamHandle, call: Call) {
    call.run(|| {
        let library = library()?;
        if team == TeamHandle::INVALID {
            return Ok(());
        }
        let created = library.teams.created.lock().remove(&team);
        created.ok_or_else(|| {
            Error::invalid("this is a predefined team, or one that was destroyed already")
        })?;
        library.contexts.destroy_those_of(team)
    })
}
