//! What long puts and gets toward one neighbour cost by each way.

use super::requests::Answer;
use crate::base::Direction;
use crate::base::tuner::Tuner;
use crate::endpoint::{EndpointId, Endpoints, Remote};
use crate::memory::Page;
use crate::proto::completions::Hold;
use crate::wire::verb;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The ways, as a tuner numbers them: a kernel copy of which the owner makes half, one without help,
/// and requests through the ring.
pub(crate) const HELPED: usize = 0;
pub(crate) const RING: usize = 2;

/// A longer transfer is bound by memory, which a ring crosses twice.
pub(crate) const LONGEST_TIMED: usize = 16 << 20;
/// For this long an owner is taken to be as the last probe has found it.
const PROBE_EVERY: Duration = Duration::from_micros(20);

/// Shorter transfers count for the first class.
const FIRST_CLASS: usize = 8 << 10;
const CLASSES: usize = (LONGEST_TIMED / FIRST_CLASS).ilog2() as usize + 1;

/// By direction, and by the highest bit of the length. A reply may time its way on any thread.
type Tuners = Arc<Mutex<[[Tuner<3>; CLASSES]; 2]>>;

#[derive(Default)]
pub(crate) struct Costs {
    tuners: Tuners,
    /// When the owner was last probed, its count of polls then, and whether that had changed.
    probe: Option<(Instant, u32, bool)>,
}

impl Costs {
    /// Whether the owner is looking for requests now. Its page says so for milliseconds after it has left.
    pub(crate) fn is_attentive(&mut self, owner: &Page) -> bool {
        let now = Instant::now();
        let before = match self.probe {
            Some((at, _, verdict)) if now - at < PROBE_EVERY => return verdict,
            Some((at, polls, _)) if now - at < 10 * PROBE_EVERY => polls,
            _ => owner.polls(),
        };
        let is_new = |&polls: &u32| polls != before || now.elapsed() > Duration::from_micros(1);
        let polls = std::iter::repeat_with(|| owner.polls()).find(is_new).unwrap_or(before);
        self.probe.insert((now, polls, polls != before)).2
    }

    /// `len` is at most [`LONGEST_TIMED`].
    pub(crate) fn choose(
        &self,
        direction: Direction,
        len: usize,
        allowed: [bool; 3],
    ) -> (usize, Option<Timer>) {
        let class =
            (usize::from(direction == Direction::Put), (len / FIRST_CLASS).max(1).ilog2() as usize);
        let tuners = &mut self.tuners.lock()[class.0];
        if tuners[class.1].is_new() && class.1 > 0 {
            // Long transfers are few, so learning each length anew would take most of them.
            tuners[class.1] = tuners[class.1 - 1].successor();
        }
        let (way, is_timed) = tuners[class.1].poll(allowed);
        (
            way,
            is_timed.then(|| Timer {
                tuners: self.tuners.clone(),
                class,
                way,
                len,
                start: Instant::now(),
            }),
        )
    }
}

/// Times one transfer.
pub(crate) struct Timer {
    tuners: Tuners,
    class: (usize, usize),
    way: usize,
    len: usize,
    start: Instant,
}

impl Timer {
    pub(super) fn stop(self) {
        let time = self.start.elapsed();
        self.tuners.lock()[self.class.0][self.class.1].handle_time(self.way, time, self.len);
    }

    /// Stops it by an empty get, which is answered once the requests before it are done.
    #[cold]
    pub(super) fn stop_after_requests(
        self,
        endpoints: &mut Endpoints,
        id: EndpointId,
        remote: &Remote,
        done: Option<&Hold>,
    ) {
        let (endpoint, io) = endpoints.get(id);
        let (requests, link) = (&mut endpoint.requests, &mut endpoint.link);
        if matches!(requests.has_room(link), Ok(true)) {
            let answer = Answer::With(Box::new(|_| self.stop()));
            // SAFETY: there is no body, and the answer owns what it writes to.
            unsafe { requests.append(link, io, remote.request(verb::GET, 0), answer, done) };
            requests.send_batch(link, io, false);
        }
    }
}
