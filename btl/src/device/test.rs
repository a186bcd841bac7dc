//! Two GPUs for tests, in a process that has `FERRY_TEST_DEVICE` set.
//!
//! Their pages are mapped twice: without access at their address, so that a CPU's touch is a crash,
//! and elsewhere for the copies. A copy is made only after some polls, and not in the order of its
//! start. A NIC can register the memory of GPU 0 alone.

use super::detect;
use super::driver::{Driver, Ends, Found, Lines, Outcome, Owner, Stream};
use crate::base::{Direction, racing};
use crate::uct::{Domain, Pinned};
use crate::wire;
use memmap2::MmapRaw;
use nix::sys::memfd::{MFdFlags, memfd_create};
use parking_lot::Mutex;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// By their address.
static BLOCKS: Mutex<BTreeMap<usize, Block>> = Mutex::new(BTreeMap::new());
static IS_BROKEN: AtomicBool = AtomicBool::new(false);
static IS_HELD: AtomicBool = AtomicBool::new(false);
static IS_WATCHED: AtomicBool = AtomicBool::new(false);
static COUNTS: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];

struct Block {
    gpu: usize,
    file: File,
    view: MmapRaw,
    /// No two allocations have the same.
    number: usize,
}

/// What the device counts.
#[derive(Clone, Copy, Debug)]
pub enum Count {
    /// Questions about a pointer.
    Queries,
    /// Registrations with a NIC.
    Registrations,
    /// Copies that were waited for, each of any number of lines.
    BlockingCopies,
    /// Allocations of other processes that are mapped now.
    Imports,
}

/// The present value of a count.
pub fn count(count: Count) -> usize {
    COUNTS[count as usize].load(SeqCst)
}

fn note(count: Count) {
    COUNTS[count as usize].fetch_add(1, SeqCst);
}

/// From now on no copy ends, as after the fault of a kernel.
pub fn break_gpus() {
    IS_BROKEN.store(true, SeqCst);
}

/// While they are held, the copies that were started do not move.
pub fn hold_copies(are_held: bool) {
    IS_HELD.store(are_held, SeqCst);
}

/// Addresses on a GPU that a program allocates and frees behind the engine's back.
pub struct Reservation(MmapRaw);

impl Reservation {
    /// `len` addresses with no memory yet.
    pub fn new(len: usize) -> std::io::Result<Self> {
        let pages =
            MmapRaw::from(memmap2::MmapOptions::new().len(len).no_reserve_swap().map_anon()?);
        protect(pages.as_ptr().addr()..pages.as_ptr().addr() + len, libc::PROT_NONE);
        Ok(Self(pages))
    }

    /// Its first address.
    pub fn as_ptr(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    /// Puts zeroed memory of a GPU behind some of its pages, as an allocation of its own.
    pub fn map(&self, gpu: usize, offset: usize, len: usize) -> std::io::Result<()> {
        static NUMBERS: AtomicUsize = AtomicUsize::new(0);
        assert!(offset + len <= self.0.len(), "these pages are not reserved");
        let file = File::from(memfd_create("device", MFdFlags::MFD_CLOEXEC)?);
        file.set_len(len as u64)?;
        let (view, start) = (MmapRaw::map_raw(&file)?, self.as_ptr().wrapping_add(offset));
        let flags = libc::MAP_SHARED | libc::MAP_FIXED;
        // SAFETY: the pages are reserved, and nothing can touch them.
        if unsafe { libc::mmap(start.cast(), len, libc::PROT_NONE, flags, file.as_raw_fd(), 0) }
            == libc::MAP_FAILED
        {
            return Err(std::io::Error::last_os_error());
        }
        let (start, number) = (start.expose_provenance(), NUMBERS.fetch_add(1, SeqCst));
        BLOCKS.lock().insert(start, Block { gpu, file, view, number });
        report(start..start + len, true);
        Ok(())
    }

    /// Frees all its memory, and keeps the addresses.
    pub fn unmap(&self) {
        let all = self.as_ptr().addr()..self.as_ptr().addr() + self.0.len();
        let starts = Vec::from_iter(BLOCKS.lock().range(all).map(|it| *it.0));
        for start in starts {
            // As UCX does when the driver will not tell the length.
            report(start..start + 1, false);
            BLOCKS.lock().remove(&start);
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.unmap();
    }
}

fn report(range: Range<usize>, is_allocated: bool) {
    if IS_WATCHED.load(SeqCst) {
        detect::handle_change(range, is_allocated);
    }
}

fn protect(range: Range<usize>, access: i32) {
    let start = range.start / crate::base::os::page_size() * crate::base::os::page_size();
    // SAFETY: these pages are the device's, to which no reference points.
    let code =
        unsafe { libc::mprotect(with_exposed_provenance_mut(start), range.end - start, access) };
    assert_eq!(code, 0, "the device's pages cannot be protected");
}

fn block_at(blocks: &BTreeMap<usize, Block>, address: usize) -> Option<(usize, &Block)> {
    let (&start, block) = blocks.range(..=address).next_back()?;
    (address < start + block.view.len()).then_some((start, block))
}

/// Where the CPU reaches these bytes. Those of a device must lie in one allocation.
fn view(blocks: &BTreeMap<usize, Block>, address: usize, len: usize) -> *mut u8 {
    let Some((start, block)) = block_at(blocks, address) else {
        return with_exposed_provenance_mut(address);
    };
    assert!(address + len <= start + block.view.len(), "a copy leaves its allocation");
    block.view.as_mut_ptr().wrapping_add(address - start)
}

pub(super) fn is_wanted() -> bool {
    std::env::var_os("FERRY_TEST_DEVICE").is_some()
}

pub(super) struct Device;

impl Driver for Device {
    fn list(&self) -> Vec<(String, String)> {
        vec![("test device".into(), String::new()); 2]
    }

    fn current_gpu(&self) -> Option<usize> {
        None
    }

    fn watch(&self) -> bool {
        IS_WATCHED.store(true, SeqCst);
        // UCX suspects all that is mapped without access when it starts, some of which is the host's.
        report(0..usize::MAX, true);
        true
    }

    fn query(&self, address: usize) -> Option<Found> {
        note(Count::Queries);
        let blocks = BLOCKS.lock();
        let (start, block) = block_at(&blocks, address)?;
        let range = start..start + block.view.len();
        Some(Found { range, gpu: block.gpu, is_pinned: true, is_managed: false })
    }

    fn allocate(&'static self, gpu: usize, len: usize) -> Outcome<(usize, Owner)> {
        let memory = Reservation::new(len).and_then(|it| it.map(gpu, 0, len).map(|()| it));
        let memory = memory.map_err(|cause| cause.to_string())?;
        // SAFETY: the memory is new. A GPU's is not zeroed either.
        unsafe {
            view(&BLOCKS.lock(), memory.as_ptr().addr(), len).write_bytes(0xa5, len.min(1 << 20))
        };
        Ok((memory.as_ptr().addr(), Box::new(memory)))
    }

    fn pin_host(&'static self, _: usize, _: Range<usize>) -> Outcome<Owner> {
        Ok(Box::new(()))
    }

    fn register(&self, gpu: usize, nic: &Arc<Domain>, range: Range<usize>) -> Outcome<Pinned> {
        if gpu != 0 {
            return Err("no NIC takes this GPU's memory".into());
        }
        // The kernel pins only what the process may write. The lock keeps two of these apart.
        let _blocks = BLOCKS.lock();
        note(Count::Registrations);
        protect(range.clone(), libc::PROT_READ | libc::PROT_WRITE);
        let pinned = Pinned::new(nic, range.clone(), true);
        protect(range, libc::PROT_NONE);
        pinned.map_err(|cause| cause.to_string())
    }

    fn ipc(&self) -> Outcome<&str> {
        Ok("cuda_ipc")
    }

    fn export(&self, _: usize, range: Range<usize>) -> Outcome<(Vec<u8>, Owner)> {
        let blocks = BLOCKS.lock();
        let (start, block) = block_at(&blocks, range.start).ok_or("it is not allocated")?;
        let key: Key = (block.gpu, block.file.as_raw_fd(), block.number, start);
        Ok((wire::encode(&key), Box::new(())))
    }

    unsafe fn copy(&self, gpu: usize, Lines { from, to, len, count }: Lines) -> Outcome<bool> {
        self.check(gpu)?;
        note(Count::BlockingCopies);
        let blocks = BLOCKS.lock();
        for line in 0..count {
            let [from, to] = [from, to].map(|it| view(&blocks, it.0 + line * it.1, len));
            // SAFETY: the caller's promise.
            unsafe { racing::copy(from, to, len) };
        }
        Ok(true)
    }

    fn stream(&'static self, gpu: usize) -> Outcome<Box<dyn Stream>> {
        Ok(Box::new(Copier { gpu, started: 0, running: Vec::new(), imports: HashMap::new() }))
    }

    fn check(&self, _: usize) -> Outcome<()> {
        if IS_BROKEN.load(SeqCst) { Err("the test device is broken".into()) } else { Ok(()) }
    }
}

/// The GPU, the descriptor, the number and the address of an allocation.
type Key = (usize, i32, usize, usize);

struct Copier {
    gpu: usize,
    started: usize,
    /// Each with its token, and the polls that are left until it is made.
    running: Vec<(Direction, Ends, usize, usize)>,
    /// By process and number.
    imports: HashMap<(u32, usize), MmapRaw>,
}

impl Stream for Copier {
    unsafe fn start(&mut self, direction: Direction, ends: Ends, token: usize) -> Outcome<()> {
        self.started += 1;
        self.running.push((direction, ends, token, 1 + self.started * 5 % 7));
        Ok(())
    }

    unsafe fn start_with_peer(
        &mut self,
        process: u32,
        key: &[u8],
        direction: Direction,
        ends: Ends,
        token: usize,
    ) -> Outcome<()> {
        let (gpu, descriptor, number, start): Key =
            wire::decode(key).map_err(|_| "its key is malformed")?;
        if gpu != self.gpu {
            return Err("the two GPUs do not reach each other".into());
        }
        if let Entry::Vacant(import) = self.imports.entry((process, number)) {
            let file = File::options()
                .read(true)
                .write(true)
                .open(format!("/proc/{process}/fd/{descriptor}"));
            let view =
                file.and_then(|file| MmapRaw::map_raw(&file)).map_err(|cause| cause.to_string())?;
            import.insert(view);
            note(Count::Imports);
        }
        let view = &self.imports[&(process, number)];
        assert!(ends.remote - start + ends.len <= view.len(), "a copy leaves its allocation");
        let remote = view.as_mut_ptr().expose_provenance() + (ends.remote - start);
        // SAFETY: the caller's promise.
        unsafe { self.start(direction, Ends { remote, ..ends }, token) }
    }

    fn close_peer(&mut self, process: u32) {
        let closed = self.imports.extract_if(|key, _| key.0 == process).count();
        COUNTS[Count::Imports as usize].fetch_sub(closed, SeqCst);
    }

    fn poll(&mut self, end: &mut dyn FnMut(usize, Outcome<()>)) {
        if IS_BROKEN.load(SeqCst) || IS_HELD.load(SeqCst) {
            return;
        }
        self.running.iter_mut().for_each(|it| it.3 -= 1);
        for (direction, Ends { local, remote, len }, token, _) in
            self.running.extract_if(.., |it| it.3 == 0)
        {
            let blocks = BLOCKS.lock();
            let [local, remote] = [local, remote].map(|at| view(&blocks, at, len));
            let (from, to) =
                if direction == Direction::Put { (local, remote) } else { (remote, local) };
            // SAFETY: `start` was promised so.
            unsafe { racing::copy(from, to, len) };
            drop(blocks);
            end(token, Ok(()));
        }
    }
}
