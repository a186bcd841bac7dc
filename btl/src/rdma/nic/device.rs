//! Puts and gets with a device's memory at either end. A NIC carries them whatever their size and
//! wherever the target is, or they fail.

use super::transfer::{Local, Share};
use crate::bytes::Span;
use crate::memory::DeviceRegion;
use crate::uct::Direction;
use crate::{Completion, Context, Remote, Result};

impl Context {
    /// # Safety
    /// As for [`Self::start_put`] and [`Self::start_get`].
    #[cold]
    pub(in crate::rdma) unsafe fn transfer_with_device(
        &mut self,
        remote: &Remote,
        direction: Direction,
        offset: usize,
        local: Span,
        done: Option<&Completion>,
    ) -> Result<()> {
        remote.locate(offset, local.len)?;
        self.check_opener(remote)?;
        if local.len == 0 {
            return Ok(());
        }
        let (engine, rank) = (self.engine().id, remote.rank());
        let device = DeviceRegion::search(local, Some(engine));
        let kind = device.as_ref().map_or(remote.key, |it| it.key).kind();
        if device.as_ref().is_some_and(|it| !it.holds(local) || it.key.engine != engine) {
            return Err(kind.cannot("be a local buffer unless one region of this engine holds it"));
        }
        self.wait_for_keys(remote)?;
        let found = self.core.nic_rails(&remote.peer).into_iter().find_map(|rail| {
            let pinned = device.as_ref().map(|it| it.pinned(rail.lane));
            let entrance = remote.entrance(rail.peers_lane)?;
            (!matches!(pinned, Some(None))).then_some((rail, entrance, pinned.flatten()))
        });
        let Some((rail, entrance, pinned)) = found else {
            return Err(kind.cannot(format_args!(
                "be moved to or from rank {rank}, since no NIC here reaches one that has that region registered; select NICs on both, or stage it in host memory"
            )));
        };
        let can = &self.engine().lanes[rail.lane].capabilities;
        let shortest = if direction == Direction::Put { can.put } else { can.get }.min_zcopy;
        if pinned.is_some() && local.len < shortest {
            return Err(kind.cannot(format_args!(
                "be the local buffer of fewer than {shortest} bytes, which this NIC leaves to the CPU; move more, or use host memory"
            )));
        }
        self.honour_fence(remote)?;
        let link = self.nic_link(remote, rail, entrance)?;
        let held = pinned.map(Local::Device).or_else(|| self.register_local(rail.lane, local));
        let share = Share { link, lane: rail.lane, entrance, held };
        // SAFETY: the caller's promise, and the range was checked.
        unsafe { self.deal_to_nics(&[Some(share)], remote, direction, offset, local, done) }
    }
}
