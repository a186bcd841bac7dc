//! Making this rank's part of a window. Each step ends with an exchange in which a rank that has
//! failed says why, so that a creation fails on every rank or on none.

use super::Exposed;
use crate::control::{Control, page_size};
use crate::{Error, Flavor, Hints, Result};
use ferry_btl::{
    Context, Group, MemoryKind, Region, Remote, RemoteKey, SharedKey, SharedMemory, device,
};
use std::path::Path;
use std::sync::Arc;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

/// What one rank gives to a new window. Sizes and units may differ by rank; the flavor may not.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub(crate) flavor: Flavor,
    base: *mut u8,
    size: usize,
    unit: usize,
}

impl Part {
    /// `size` zeroed bytes from the engine, aligned to a page and addressed in `unit`s.
    pub fn allocate(size: usize, unit: usize) -> Self {
        Self { flavor: Flavor::Allocate, base: std::ptr::null_mut(), size, unit }
    }

    /// As [`Self::allocate`], in one piece with the parts of the other ranks, all on this host.
    pub fn shared(size: usize, unit: usize) -> Self {
        Self { flavor: Flavor::Shared, ..Self::allocate(size, unit) }
    }

    /// The caller's memory. With a null `base`, as MPI's bottom, displacements are addresses.
    ///
    /// # Safety
    /// It is readable and writable, and no Rust reference points into it, for as long as a window
    /// that is made of it lives. With a null `base`, that need only hold of the bytes that are
    /// accessed.
    pub unsafe fn create(base: *mut u8, size: usize, unit: usize) -> Self {
        Self { flavor: Flavor::Create, base, size, unit }
    }

    /// Nothing for now. Displacements are addresses.
    pub fn dynamic() -> Self {
        Self::dynamic_in(1)
    }

    pub(crate) fn dynamic_in(unit: usize) -> Self {
        Self { flavor: Flavor::Dynamic, ..Self::allocate(0, unit) }
    }
}

/// What each rank tells the others of its part.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Descriptor {
    /// The region with the control page, and with the data unless the caller brought that.
    pub(crate) segment: RemoteKey,
    /// The file behind that region, if there is one.
    pub(crate) file: SharedKey,
    /// The region with the data. It is `segment` in a window that is allocated on the host.
    pub(crate) data: RemoteKey,
    pub(crate) control_offset: usize,
    pub(crate) data_offset: usize,
    pub(crate) size: usize,
    pub(crate) unit: usize,
    flavor: u32,
    /// 1 if the rank has the hint `acc_single_intrinsic`.
    pub(crate) is_lock_free: u8,
    /// 1 if its host has several ranks for each CPU.
    pub(crate) is_crowded: u8,
    is_noncontiguous: u8,
    /// Whether the ranks of its host can load and store the data.
    pub(crate) is_mappable: u8,
}

impl Descriptor {
    pub(crate) fn is_on_device(&self) -> bool {
        self.data.kind() != MemoryKind::Host
    }
}

/// The GPU that the hints ask to allocate on, if any.
fn gpu_for(context: &Context, flavor: Flavor, hints: &Hints) -> Result<Option<usize>> {
    let gpu = context.gpu().or_else(device::current_gpu).unwrap_or(0);
    let wanted = hints.get("window_memory").unwrap_or_default();
    match (flavor, device::gpus().get(gpu)) {
        _ if wanted == "host" || matches!(flavor, Flavor::Create | Flavor::Dynamic) => Ok(None),
        (Flavor::Shared, _) => Err(Error::Invalid(format!(
            "the ranks cannot load and store {wanted} memory, as those of a shared window do; allocate the window, or set window_memory=host"
        ))),
        (_, Some(gpu)) if gpu.kind().to_string() != wanted => Err(Error::Invalid(format!(
            "window_memory is {wanted}, but {gpu} has {} memory",
            gpu.kind()
        ))),
        _ => Ok(Some(gpu)),
    }
}

/// What this rank holds. The segment is dropped first, since its service uses the rest.
pub(crate) struct LocalMemory {
    /// The region that takes calls. A shared window has none but the first rank's.
    pub(crate) segment: Option<Region>,
    _data: Option<Region>,
    pub(crate) exposed: Exposed,
    pub(crate) control: Control,
    /// The first rank's segment, which holds every part of a shared window.
    pub(crate) shared: Option<(Remote, Arc<SharedMemory>)>,
}

/// The regions of a part, while it is being made.
#[derive(Default)]
struct Regions {
    segment: Option<Region>,
    data: Option<Region>,
}

impl LocalMemory {
    /// Makes this rank's part, and returns it with the descriptors of all. Collective.
    pub(crate) fn new(
        context: &mut Context,
        group: &Group,
        part: Part,
        hints: &Hints,
    ) -> Result<(Self, Vec<Descriptor>)> {
        let folder = hints.get("window_dir").filter(|folder| !folder.is_empty());
        let (mut regions, folder) = (Regions::default(), folder.as_ref().map(Path::new));
        let made = gpu_for(context, part.flavor, hints)
            .and_then(|gpu| regions.make(group, part, folder, gpu));
        let mine = made.map(|mine| Descriptor {
            is_lock_free: (hints.is("acc_single_intrinsic", "on") && !mine.is_on_device()).into(),
            is_crowded: (group.engine().ranks_per_cpu() > 1).into(),
            is_mappable: regions
                .data
                .as_ref()
                .map_or(part.flavor != Flavor::Dynamic, Region::is_mappable)
                .into(),
            is_noncontiguous: hints.is("alloc_shared_noncontig", "on").into(),
            ..mine
        });
        let mut all = exchange(context, group, mine)?;
        if let Some(rank) = all.iter().position(|it| it.flavor != all[0].flavor) {
            let cause = "it asked for another flavor than rank 0".into();
            return Err(Error::CreationFailed { rank, cause });
        }
        let shared = (part.flavor == Flavor::Shared)
            .then(|| regions.share(context, group, &mut all, folder))
            .transpose()?;
        let (Regions { segment, data }, mine) = (regions, &all[group.rank()]);
        let start =
            shared.as_ref().map(|it| it.1.as_ptr()).or(segment.as_ref().map(Region::as_ptr));
        let start = start.ok_or(ferry_btl::Error::Closed)?;
        // SAFETY: the segment is new and has room for it there, and the result keeps the segment.
        let control = unsafe { Control::at(start.wrapping_add(mine.control_offset), group.size()) };
        let control = control.ok_or(ferry_btl::Error::Closed)?;
        let exposed = match (part.flavor, &data) {
            (Flavor::Dynamic, _) => Exposed::Attached(Arc::default()),
            (_, Some(data)) => Exposed::Fixed(data.as_ptr(), part.size),
            (_, None) => Exposed::Fixed(start.wrapping_add(mine.data_offset), part.size),
        };
        Ok((Self { segment, _data: data, exposed, control, shared }, all))
    }
}

impl Regions {
    /// Makes the regions that need no word with other ranks.
    fn make(
        &mut self,
        group: &Group,
        part: Part,
        folder: Option<&Path>,
        gpu: Option<usize>,
    ) -> Result<Descriptor> {
        let Part { flavor, base, size, unit } = part;
        if unit == 0 {
            return Err(Error::Invalid("a displacement unit is at least 1".into()));
        }
        isize::try_from(size).map_err(|_| Error::Overflow)?;
        let (engine, control) = (group.engine(), Control::size(group.size()));
        let mut mine = Descriptor { size, unit, flavor: flavor as u32, ..FromZeros::new_zeroed() };
        let segment = match flavor {
            Flavor::Shared => return Ok(mine),
            Flavor::Allocate if gpu.is_some() => engine.allocate(control)?,
            Flavor::Allocate if folder.is_some() => {
                let (segment, file) = engine.allocate_shared(add(control, size)?, folder)?;
                SharedMemory::open(&file)?.reserve(0..control + size)?;
                mine.file = file;
                segment
            }
            Flavor::Allocate => engine.allocate(add(control, size)?)?,
            Flavor::Create | Flavor::Dynamic => engine.allocate(control)?,
        };
        mine.segment = self.segment.insert(segment).key();
        let data = match gpu {
            Some(gpu) => engine.allocate_on_gpu(gpu, size)?,
            // SAFETY: promised for the part.
            None if flavor == Flavor::Create => unsafe { engine.register(base, size) }?,
            None => return Ok(Descriptor { data: mine.segment, data_offset: control, ..mine }),
        };
        Ok(Descriptor { data: self.data.insert(data).key(), ..mine })
    }

    /// Lays the control pages and the parts out in one segment, which every rank maps.
    fn share(
        &mut self,
        context: &mut Context,
        group: &Group,
        all: &mut [Descriptor],
        folder: Option<&Path>,
    ) -> Result<(Remote, Arc<SharedMemory>)> {
        let align = if all.iter().all(|it| it.is_noncontiguous != 0) { page_size() } else { 1 };
        let (engine, control) = (group.engine(), Control::size(all.len()));
        let mut len = control * all.len();
        for (rank, part) in all.iter_mut().enumerate() {
            (part.control_offset, part.data_offset) = (rank * control, len);
            len = add(len, part.size)?.next_multiple_of(align);
        }
        let mine = all[group.rank()];
        let made = match group.rank() {
            _ if group.on_this_host().len() < group.size() => Err(Error::Invalid(
                "the ranks of a shared window must share a host; split the group".into(),
            )),
            0 => engine.allocate_shared(len, folder).map_err(Error::from).map(|(segment, file)| {
                Descriptor { segment: self.segment.insert(segment).key(), file, ..mine }
            }),
            _ => Ok(mine),
        };
        let first = exchange(context, group, made)?[0];
        // Each rank reserves its own part, so that the pages lie on its NUMA node.
        let mapped = SharedMemory::open(&first.file).and_then(|memory| {
            memory.reserve(mine.control_offset..mine.control_offset + control)?;
            memory.reserve(mine.data_offset..mine.data_offset + mine.size)?;
            Ok((engine.remote(first.segment)?, Arc::new(memory)))
        });
        exchange(context, group, mapped.as_ref().map(drop).map_err(|it| it.clone().into()))?;
        Ok(mapped?)
    }
}

fn add(a: usize, b: usize) -> Result<usize> {
    a.checked_add(b).filter(|&sum| sum <= isize::MAX as usize / 2).ok_or(Error::Overflow)
}

/// Returns every rank's value if all have one, and else our own error or the first rank's.
pub(crate) fn exchange<T: FromBytes + IntoBytes + Immutable>(
    context: &mut Context,
    group: &Group,
    mine: Result<T>,
) -> Result<Vec<T>> {
    let bytes = match &mine {
        Ok(value) => [&[0], value.as_bytes()].concat(),
        Err(error) => [&[1], error.to_string().as_bytes()].concat(),
    };
    let all = group.allgather(context, &bytes);
    let read = |(rank, bytes): (usize, Vec<u8>)| {
        let (failed, bytes) = bytes.split_first().unwrap_or((&1, &[]));
        T::read_from_bytes(bytes).ok().filter(|_| *failed == 0).ok_or_else(|| {
            Error::CreationFailed { rank, cause: String::from_utf8_lossy(bytes).into_owned() }
        })
    };
    mine.and(all.map_err(Error::from))?.into_iter().enumerate().map(read).collect()
}
