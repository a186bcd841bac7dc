//! System V segments. They take no descriptor, and a peer needs no right to look into their owner.

use std::collections::BTreeSet;
use std::io::{Error, Result};
use std::ptr::{null, null_mut};

/// The libc crate lacks these.
const SHM_STAT: i32 = 13;
const SHM_INFO: i32 = 14;
/// Set in the mode of a segment that goes with its last user.
const SHM_DEST: u32 = 0o1000;

const FOR_THE_USER: u32 = 0o600;

pub(crate) struct Attachment(*mut u8);

// SAFETY: a mapping belongs to the whole process.
unsafe impl Send for Attachment {}
// SAFETY: as above.
unsafe impl Sync for Attachment {}

impl Attachment {
    fn new(id: i32) -> Result<Self> {
        // SAFETY: the kernel chooses a free address.
        let address = unsafe { libc::shmat(id, null(), 0) };
        if address as isize == -1 { Err(Error::last_os_error()) } else { Ok(Self(address.cast())) }
    }

    #[inline]
    pub(crate) fn address(&self) -> *mut u8 {
        self.0
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        // SAFETY: whoever uses the memory keeps this.
        unsafe { libc::shmdt(self.0.cast()) };
    }
}

/// A segment that goes with its last user, and its id.
pub(crate) fn create(len: usize) -> Result<(i32, Attachment)> {
    let flags = libc::IPC_CREAT | libc::SHM_NORESERVE | FOR_THE_USER as i32;
    // SAFETY: it touches no memory.
    let id = check(unsafe { libc::shmget(libc::IPC_PRIVATE, len, flags) })?;
    let attachment = Attachment::new(id);
    // SAFETY: this command takes no buffer.
    check(unsafe { libc::shmctl(id, libc::IPC_RMID, null_mut()) })?;
    Ok((id, attachment?))
}

/// `None` if the id stands for no such segment any more.
pub(crate) fn attach(id: i32, creator: u32, len: usize) -> Result<Option<Attachment>> {
    let is_it = || {
        ask(id, libc::IPC_STAT).map(|(_, it)| (it.shm_cpid as u32, it.shm_segsz) == (creator, len))
    };
    if !is_it()? {
        return Ok(None);
    }
    // Once it is attached, the id cannot pass to another.
    let attachment = Attachment::new(id)?;
    Ok(is_it()?.then_some(attachment))
}

/// The segments that this process has made and that its group may attach, as UCT makes them.
pub(crate) fn open_to_the_group() -> BTreeSet<i32> {
    let (last, pid) = (ask(0, SHM_INFO).map_or(-1, |(last, _)| last), std::process::id());
    let all = (0..=last).filter_map(|index| ask(index, SHM_STAT).ok());
    let is_such = |it: &libc::shmid_ds| {
        it.shm_cpid as u32 == pid && it.shm_perm.mode as u32 == SHM_DEST | 0o660
    };
    all.filter(|(_, facts)| is_such(facts)).map(|(id, _)| id).collect()
}

/// Keeps a segment of this process to its user. False if another process has got in already.
pub(crate) fn close_to_the_group(id: i32) -> Result<bool> {
    let (_, mut facts) = ask(id, libc::IPC_STAT)?;
    facts.shm_perm.mode = FOR_THE_USER as _;
    // SAFETY: the kernel only reads the buffer.
    check(unsafe { libc::shmctl(id, libc::IPC_SET, &mut facts) })?;
    let (_, facts) = ask(id, libc::IPC_STAT)?;
    Ok(facts.shm_nattch == 1 && facts.shm_lpid == facts.shm_cpid)
}

fn ask(id: i32, command: i32) -> Result<(i32, libc::shmid_ds)> {
    // SAFETY: it is plain data, and no command here writes more than it holds.
    unsafe {
        let mut facts = std::mem::zeroed();
        check(libc::shmctl(id, command, &mut facts)).map(|answer| (answer, facts))
    }
}

fn check(status: i32) -> Result<i32> {
    if status < 0 { Err(Error::last_os_error()) } else { Ok(status) }
}
