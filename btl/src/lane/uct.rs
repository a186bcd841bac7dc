//! The lanes that UCT provides. All those of one context share a worker.

use super::{Lane, Limits, Status};
use crate::base::bytes::Span;
use crate::base::counters::Counter;
use crate::base::report;
use crate::base::{Error, Result, os};
use crate::memory::{Holders, Page};
use crate::uct::{EndpointId, FrameLimits, Hole, InterfaceId, Worker};
use std::sync::Arc;

/// From here on a copy costs more than a completion.
const IN_PLACE_FROM: usize = 4096;
/// A frame of a full 64 KiB is two packets for the kernel, the second nearly empty.
const LONGEST_PACKET: usize = 65_000;

/// Opens an interface for each lane of UCT that carries frames. `name` is the context's.
pub(super) fn open(
    worker: &mut Worker,
    lanes: &[Lane],
    name: &str,
) -> Result<Vec<Option<InterfaceId>>> {
    let failed =
        |lane: &Lane, cause| Error::system(format!("open {} for {name}", lane.label()), cause);
    let open = |lane: &Lane| {
        let device = lane.uct_device().filter(|_| lane.carries_frames());
        device.map(|device| worker.open(device)).transpose().map_err(|cause| failed(lane, cause))
    };
    let interfaces = lanes.iter().map(open).collect::<Result<Vec<_>>>()?;
    for (lane, id) in lanes.iter().zip(&interfaces).filter_map(|(lane, id)| Some((lane, (*id)?))) {
        match lane.shared_queue.map(|(slots, size)| worker.find_shared_queue(id, slots, size)) {
            None | Some(Ok(true)) => {}
            Some(Ok(false)) => report::warning(format_args!(
                "a sender's death could block {} in this UCX",
                lane.label()
            )),
            Some(Err(cause)) if os::check_spare_descriptors(2).is_err() => {
                return Err(failed(lane, cause));
            }
            // As with another namespace's /proc, where no peer can attach to it either.
            Some(Err(cause)) => log::info!("{} does not reach itself: {cause}", lane.label()),
        }
    }
    Ok(interfaces)
}

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(super) id: EndpointId,
    pub(super) limits: FrameLimits,
    /// Where all senders share a queue, the receiver's control page. It is pinned during each write.
    pub(super) receiver: Option<Arc<Page>>,
}

impl Endpoint {
    pub(super) fn new(worker: &Worker, id: EndpointId, receiver: Option<Arc<Page>>) -> Self {
        Self { id, limits: worker.limits(id), receiver }
    }

    pub(super) fn limits(&self) -> Limits {
        let FrameLimits { bcopy, zcopy, shares_queue, .. } = self.limits;
        let frame = match bcopy.max(zcopy) {
            limit if (LONGEST_PACKET..=64 << 10).contains(&limit) => LONGEST_PACKET,
            limit => limit,
        };
        Limits {
            frame,
            copy: if zcopy > 0 { bcopy.min(IN_PLACE_FROM) } else { bcopy },
            long: frame,
            takes_turns: shares_queue,
        }
    }

    /// # Safety
    /// Both pieces are readable.
    pub(super) unsafe fn send(
        &self,
        worker: &mut Worker,
        word: u64,
        head: Span,
        tail: Span,
    ) -> Result<Counter, Status> {
        let _pin = self.receiver.as_deref().map(Page::pin_queues);
        // SAFETY: the caller's promise.
        unsafe { worker.send(self.id, word, head, tail) }
    }

    pub(super) fn signal(&self, worker: &mut Worker, word: u64, bytes: &[u8]) -> bool {
        let _pin = self.receiver.as_deref().map(Page::pin_queues);
        worker.signal(self.id, word, bytes)
    }
}

/// Decides that the sender who has left a hole in a shared queue will never fill it.
///
/// A slot does not name its sender, but every sender holds a pin while it writes. So a hole is
/// abandoned if it outlasts all the pins that were held just after it was seen.
#[derive(Default)]
pub(super) struct QueueRepair(Option<(Vec<Hole>, Holders)>);

impl QueueRepair {
    /// Returns how many holes it has filled. `control` is the engine's own control page.
    pub(super) fn run(&mut self, worker: &mut Worker, control: &Page) -> usize {
        let earlier =
            self.0.take().filter(|(holes, _)| worker.holes().any(|hole| hole == holes[0]));
        let Some((holes, mut writers)) = earlier.or_else(|| {
            let holes = Vec::from_iter(worker.holes());
            (!holes.is_empty()).then(|| (holes, control.queue_writers()))
        }) else {
            return 0;
        };
        if !control.have_ended(&mut writers) {
            self.0 = Some((holes, writers));
            return 0;
        }
        // SAFETY: each was claimed under one of the pins that have ended.
        let filled = holes.into_iter().filter(|&hole| unsafe { worker.fill_hole(hole) });
        filled.inspect(|_| log::info!("a context skips a half-written frame")).count()
    }
}
