//! Collectives that move data: on the engine's collectives, or by puts between two syncs.

use super::{Due, Runtime, Strides, Team};
use crate::{Error, Result};
use ferry_btl::racing;
use ferry_rma::reduce::{Element, Op, ReduceError, reduce};

/// Data passes through private buffers of at most this size.
const PIECE: usize = 256 << 10;

/// Up to this many bytes in all, a few rounds of messages beat a put to each PE.
const MOST_GATHERED: usize = 64 << 10;

/// # Safety
/// For each of these: `from` is readable and `to` writable, for as much as it moves.
impl Team {
    /// The root's `to` is not used, nor the others' `from`.
    pub(crate) unsafe fn broadcast(
        &self,
        to: *mut u8,
        from: *const u8,
        len: usize,
        root: usize,
    ) -> Result<()> {
        self.rank_of(root)?;
        let mut buffer = vec![0u8; len.min(PIECE)];
        for start in (0..len).step_by(PIECE) {
            let piece = &mut buffer[..PIECE.min(len - start)];
            if self.pe() == root {
                // SAFETY: the caller's promise.
                unsafe { racing::copy(from.add(start), piece.as_mut_ptr(), piece.len()) };
            }
            self.with_group(|group, context| group.broadcast(context, root, piece))?;
            if self.pe() != root {
                // SAFETY: the caller's promise.
                unsafe { racing::copy(piece.as_ptr(), to.add(start), piece.len()) };
            }
        }
        Ok(())
    }

    /// `to` and `from` are equal or apart. Every member gets the very same bits.
    pub(crate) unsafe fn reduce<T: Element>(
        &self,
        to: *mut T,
        from: *const T,
        count: usize,
        op: Op,
    ) -> Result<()> {
        // The others would depend on the order of the members.
        if !T::SCALAR.supports(op) || matches!(op, Op::Replace | Op::NoOp) {
            return Err(ReduceError::Unsupported { op, scalar: T::SCALAR }.into());
        }
        let combine = |low: &mut [T], high: &[T]| {
            let outcome = reduce(op, low, high);
            debug_assert!(outcome.is_ok());
        };
        let most = PIECE / size_of::<T>();
        let mut buffer = vec![T::new_zeroed(); count.min(most)];
        for start in (0..count).step_by(most) {
            let piece = &mut buffer[..most.min(count - start)];
            let len = size_of_val(piece);
            // SAFETY: the caller's promise.
            unsafe { racing::copy(from.add(start).cast(), piece.as_mut_ptr().cast(), len) };
            self.with_group(|group, context| group.allreduce_with(context, piece, combine))?;
            // SAFETY: the caller's promise.
            unsafe { racing::copy(piece.as_ptr().cast(), to.add(start).cast(), len) };
        }
        Ok(())
    }
}

impl Team {
    /// Every member's `len`, and whatever bytes they send along, end to end.
    fn gather_lengths(&self, len: usize, along: &[u8]) -> Result<(Vec<usize>, Vec<u8>)> {
        let mine = [&len.to_ne_bytes(), along].concat();
        let (mut lens, mut bytes) = (Vec::new(), Vec::new());
        for part in self.with_group(|group, context| group.allgather(context, &mine))? {
            let part = part.split_first_chunk();
            let (len, along) =
                part.ok_or_else(|| Error::invalid("the PEs are in different collectives"))?;
            lens.push(usize::from_ne_bytes(*len));
            bytes.extend(along);
        }
        Ok((lens, bytes))
    }
}

/// # Safety
/// For each of these: `from` is readable for as much as it moves. `to` is checked.
impl Runtime {
    /// A broadcast into symmetric memory, the root's too.
    pub(crate) unsafe fn broadcast(
        &self,
        team: &Team,
        to: *mut u8,
        from: *const u8,
        len: usize,
        root: usize,
    ) -> Result<()> {
        let (memory, rank) = (&self.base.memory, team.rank_of(root)?);
        memory.check(to, len)?;
        if team.pe() == root && len > 0 {
            // SAFETY: the caller's promise.
            unsafe { racing::copy(from, to, len) };
        }
        if !team.is_mapped() || !memory.is_in_heap(to) || len == 0 {
            // SAFETY: `to` was checked.
            return unsafe { team.broadcast(to, to, len, root) };
        }
        team.sync()?;
        if team.pe() != root {
            // SAFETY: `to` was checked.
            unsafe { self.default.get(to, to, len, rank, Due::OnReturn)? };
        }
        team.sync()
    }

    /// Lays every member's bytes end to end, and returns their sum. With `is_even`, all give as
    /// many. No member writes beyond `room` bytes.
    pub(crate) unsafe fn collect(
        &self,
        team: &Team,
        (to, room): (*mut u8, usize),
        (from, len): (*const u8, usize),
        is_even: bool,
    ) -> Result<usize> {
        let mine = match team.is_mapped() || len > MOST_GATHERED / team.size() || len == 0 {
            true => &[],
            // SAFETY: the caller's promise.
            false => unsafe { std::slice::from_raw_parts(from, len) },
        };
        let (lens, gathered) = match is_even && team.is_mapped() {
            true => (vec![len; team.size()], Vec::new()),
            false => team.gather_lengths(len, mine)?,
        };
        if is_even && lens.iter().any(|&theirs| theirs != len) {
            return Err(Error::invalid("the PEs give different numbers of elements"));
        }
        let total = lens.iter().fold(0, |sum: usize, &len| sum.saturating_add(len));
        if total > room {
            return Err(Error::invalid(format!(
                "the PEs give {total} bytes, and the destination has room for {room}"
            )));
        }
        self.base.memory.check(to, total)?;
        if gathered.len() == total {
            // SAFETY: `to` was checked.
            unsafe { racing::copy(gathered.as_ptr(), to, total) };
            return Ok(total);
        }
        let to = to.wrapping_add(lens[..team.pe()].iter().sum());
        // SAFETY: the caller's promise; `exchange` ends the buffer's use.
        self.exchange(team, |_, rank| unsafe {
            self.default.put(to, from, len, rank, Due::AtQuiet)
        })?;
        Ok(total)
    }

    /// Block `j` of member `i` becomes block `i` of member `j`. `block` describes one.
    pub(crate) unsafe fn alltoall(
        &self,
        team: &Team,
        to: *mut u8,
        from: *const u8,
        block: Strides,
    ) -> Result<()> {
        let offset = |stride: isize, pe: usize| {
            stride.wrapping_mul(pe.wrapping_mul(block.count).wrapping_mul(block.width) as isize)
        };
        let to = to.wrapping_offset(offset(block.to, team.pe()));
        self.exchange(team, |pe, rank| {
            let from = from.wrapping_offset(offset(block.from, pe));
            // SAFETY: the caller's promise; `exchange` ends the buffer's use.
            unsafe { self.default.start_strided_put(to, from, block, rank) }
        })
    }

    /// Once all members have arrived, runs `put` for each, and waits until everybody's are done.
    fn exchange(&self, team: &Team, put: impl Fn(usize, usize) -> Result<()>) -> Result<()> {
        team.sync()?;
        // Each starts with another, so that nobody is everybody's first.
        let mut pes = (team.pe()..team.size()).chain(0..team.pe());
        let started = pes.try_for_each(|pe| put(pe, team.rank_of(pe)?));
        self.default.quiet().and(started)?;
        team.sync()
    }
}
