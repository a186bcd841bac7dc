//! The table of benchmarks. A new one is a line here, and a function that gives
//! [`Stage::time`] a [`Player`](super::stage::Player) for each thread.

use super::stage::{Sample, Stage};
use super::{memory, messages};
use Figure::{Bandwidth, Latency, Rate};
use Sizes::{Only, Usually};

pub struct Row {
    pub name: &'static str,
    pub figure: Figure,
    pub sizes: Sizes,
    /// What one operation is.
    pub help: &'static str,
    /// Runs on every rank.
    measure: Measure,
}

type Measure = fn(&mut Stage<'_>) -> crate::Result<Sample>;

/// What a row is there to show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    Latency,
    Rate,
    Bandwidth,
}

#[derive(Clone, Copy)]
pub enum Sizes {
    /// Unless others are asked for.
    Usually(usize),
    Only(usize),
}

const SMALL: Sizes = Usually(8);
const LARGE: Sizes = Usually(1 << 20);

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row("am_latency", Latency, SMALL, messages::ping_pong, "half a round trip of a message"),
    row("am_rate", Rate, SMALL, messages::stream, "one message of a stream"),
    row("am_bandwidth", Bandwidth, LARGE, messages::stream, "one message of a stream"),
    row("put_latency", Latency, SMALL, memory::put::<1>, "a put and a flush"),
    row("put_rate", Rate, SMALL, memory::put::<1024>, "one of 1024 puts before a flush"),
    row("put_bandwidth", Bandwidth, LARGE, memory::put::<64>, "one of 64 puts before a flush"),
    row("get_latency", Latency, SMALL, memory::get::<1>, "a get that is waited for"),
    row("get_bandwidth", Bandwidth, LARGE, memory::get::<64>, "one of 64 gets before a flush"),
    row("atomic_latency", Latency, Only(8), memory::fetch_add, "a fetch-add that is waited for"),
];

const fn row(
    name: &'static str,
    figure: Figure,
    sizes: Sizes,
    measure: Measure,
    help: &'static str,
) -> Row {
    Row { name, figure, sizes, help, measure }
}

impl Row {
    pub fn measure(&self, stage: &mut Stage<'_>) -> crate::Result<Sample> {
        (self.measure)(stage)
    }

    pub fn sizes(&self, asked: &[usize]) -> Vec<usize> {
        match self.sizes {
            Usually(_) if !asked.is_empty() => asked.to_vec(),
            Usually(bytes) | Only(bytes) => vec![bytes],
        }
    }
}
