//! Whether a long frame is written through the caches, or streamed past them.
//!
//! A store has to wait until the reader gives up its line. Between cores that share no cache, that can
//! take twice as long as the way through memory.

use crate::base::os::full_fence;
use crate::base::tuner::Tuner;
use std::time::Instant;

/// Below this a frame reaches even a distant reader sooner through the caches.
pub(super) const SHORTEST: usize = if cfg!(target_arch = "x86_64") { 3 << 10 } else { usize::MAX };

/// By the highest bit of a frame's length.
#[derive(Default)]
pub(super) struct Streaming([Tuner<2>; 6]);

impl Streaming {
    /// Tells `write` whether to stream a frame for which there is room.
    #[inline(always)]
    pub(super) fn write(&mut self, len: usize, write: impl FnOnce(bool) -> bool) -> bool {
        let tuner = &mut self.0[(len >> 11).clamp(1, 32).ilog2() as usize];
        let (way, is_timed) = tuner.poll([true; 2]);
        let (streams, start) = (way == 1, is_timed.then(Instant::now));
        let is_written = write(streams);
        if let Some(start) = start {
            full_fence();
            // The reader takes longer over what was streamed.
            tuner.handle_time(way, start.elapsed() * if streams { 5 } else { 4 }, len);
        }
        is_written
    }
}
