//! Teams and their collectives.

use super::{Context, Plain, Shmem, Symmetric};
use crate::runtime::{self, Strides};
use crate::{Error, Result};
use ferry_rma::reduce::{Element, Op};
use std::sync::Arc;

/// An ordered set of PEs, which go by their place in it, from 0. Its members call its collectives
/// in the same order and one at a time; those of different teams are independent.
#[derive(Clone)]
pub struct Team<'a> {
    shmem: &'a Shmem,
    team: Arc<runtime::Team>,
}

impl<'a> Team<'a> {
    pub(super) fn new(shmem: &'a Shmem, team: Arc<runtime::Team>) -> Self {
        Self { shmem, team }
    }

    /// This PE's number in the team.
    pub fn pe(&self) -> usize {
        self.team.pe()
    }

    /// The number of members.
    pub fn size(&self) -> usize {
        self.team.size()
    }

    /// The number that this team's `pe` has in `other`, if it is in both.
    pub fn translate(&self, pe: usize, other: &Team) -> Option<usize> {
        self.team.translate(pe, &other.team)
    }

    /// A context that numbers PEs as this team does. A local act.
    pub fn context(&self) -> Result<Context<'a>> {
        Context::new(&self.team)
    }

    /// Collective: the team of the `size` PEs `start`, `start + stride` and so on. The others get
    /// `None`.
    pub fn split_strided(&self, start: usize, stride: isize, size: usize) -> Result<Option<Self>> {
        let team = self.team.split(&self.team.strided(start as isize, stride, size)?)?;
        Ok(team.map(|team| Self::new(self.shmem, team)))
    }

    /// Collective: this PE's row and column, with the members laid out in rows of `width`.
    pub fn split_2d(&self, width: usize) -> Result<(Self, Self)> {
        let [row, column] = self.team.row_and_column(width)?;
        let split = |pes| self.team.split_all(pes).map(|team| Self::new(self.shmem, team));
        Ok((split(row)?, split(column)?))
    }

    /// Waits for every member. It completes no operation; [`Context::barrier`] does.
    pub fn sync(&self) -> Result<()> {
        self.team.sync()
    }

    /// Gives every member the root's `data`. All pass the same length.
    pub fn broadcast<T: Plain>(&self, root: usize, data: &mut [T]) -> Result<()> {
        let (len, data) = (size_of_val(data), data.as_mut_ptr().cast());
        // SAFETY: the slice is borrowed for the call.
        unsafe { self.team.broadcast(data, data, len, root) }
    }

    /// Combines the members' `data`, element by element. Each gets the very same result.
    pub fn reduce<T: Element>(&self, op: Op, data: &mut [T]) -> Result<()> {
        let (count, data) = (data.len(), data.as_mut_ptr());
        // SAFETY: the slice is borrowed for the call.
        unsafe { self.team.reduce(data, data, count, op) }
    }

    /// Lays the members' `data` end to end in everybody's `to`, and returns how many elements
    /// that is. Lengths may differ.
    pub fn collect<T: Plain>(&self, to: &Symmetric<T>, data: &[T]) -> Result<usize> {
        let to = (to.at(0, 0)?.cast(), to.len() * size_of::<T>());
        let from = (data.as_ptr().cast(), size_of_val(data));
        // SAFETY: the slice is borrowed for the call.
        let len = unsafe { self.shmem.runtime.collect(&self.team, to, from, false)? };
        Ok(len.checked_div(size_of::<T>()).unwrap_or(0))
    }

    /// `data` is one block for each member. Block `j` of member `i` becomes block `i` of member
    /// `j`'s `to`. All pass the same length.
    pub fn alltoall<T: Plain>(&self, to: &Symmetric<T>, data: &[T]) -> Result<()> {
        let (len, size) = (data.len(), self.size());
        if !len.is_multiple_of(size) {
            return Err(Error::invalid(format!("{len} elements are not {size} equal blocks")));
        }
        let block = Strides { to: 1, from: 1, count: len / size, width: size_of::<T>() };
        let (to, from) = (to.at(0, len)?.cast(), data.as_ptr().cast());
        // SAFETY: the slice is borrowed for the call.
        unsafe { self.shmem.runtime.alltoall(&self.team, to, from, block) }
    }
}

impl std::fmt::Debug for Team<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Team(PE {} of {})", self.pe(), self.size())
    }
}
