//! What only the test device can show, since it counts, holds its copies back and breaks.

mod detection;
mod timing;
mod ways;
