//! The table of benchmarks. A new one is a line here, and a function that gives
//! [`Stage::time`] a [`Player`](super::stage::Player) for each thread.

use super::stage::{Sample, Stage};
use super::windows::{self, Deed, Flavor, Sync};
use super::{memory, messages};
use Figure::{Bandwidth, Latency, Rate};
use Sizes::{Only, Usually};
use clap::ValueEnum;

pub struct Row {
    pub name: &'static str,
    pub figure: Figure,
    pub sizes: Sizes,
    /// What one operation is.
    pub help: &'static str,
    /// Runs on every rank.
    measure: Measure,
}

#[derive(Clone, Copy)]
enum Measure {
    Engine(fn(&mut Stage<'_>) -> crate::Result<Sample>),
    Window(Deed),
}

/// One measurement to make.
#[derive(Clone, Copy)]
pub struct Line {
    pub row: &'static Row,
    pub bytes: usize,
    /// Only for the rows of windows.
    pub window: Option<(Flavor, Sync)>,
}

impl Line {
    pub fn measure(&self, stage: &mut Stage<'_>) -> crate::Result<Sample> {
        match (self.row.measure, self.window) {
            (Measure::Engine(measure), _) => measure(stage),
            (Measure::Window(deed), Some((flavor, sync))) => {
                windows::measure(stage, deed, flavor, sync)
            }
            (Measure::Window(_), None) => unreachable!("`Row::lines` gives each a window"),
        }
    }

    /// The window's flavor and synchronisation, by name.
    pub fn window_names(&self) -> Option<[String; 2]> {
        let (flavor, sync) = self.window?;
        let values = [flavor.to_possible_value()?, sync.to_possible_value()?];
        Some(values.map(|value| value.get_name().into()))
    }

    pub fn label(&self) -> String {
        let window = self.window_names().map(|names| format!(" {}", names.join(" ")));
        format!("{}{}", self.row.name, window.unwrap_or_default())
    }
}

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
    row("am_rate", Rate, SMALL, messages::batched_stream, "one message of a batched stream"),
    row("am_bandwidth", Bandwidth, LARGE, messages::stream, "one message of a stream, sent by itself"),
    row("put_latency", Latency, SMALL, memory::put::<1>, "a put and a flush"),
    row("put_rate", Rate, SMALL, memory::put::<1024>, "one of 1024 puts before a flush"),
    row("put_bandwidth", Bandwidth, LARGE, memory::put::<64>, "one of 64 puts before a flush"),
    row("get_latency", Latency, SMALL, memory::get::<1>, "a get that is waited for"),
    row("get_bandwidth", Bandwidth, LARGE, memory::get::<64>, "one of 64 gets before a flush"),
    row("atomic_latency", Latency, Only(8), memory::fetch_add, "a fetch-add that is waited for"),
    window("win_put", SMALL, Deed::Put, "a put to a window, with its synchronisation"),
    window("win_get", SMALL, Deed::Get, "the same with a get"),
    window("win_accumulate", SMALL, Deed::Accumulate, "the same with a sum"),
    window("win_fetch_add", Only(8), Deed::FetchAdd, "the same with a fetch-add"),
];

const fn window(name: &'static str, sizes: Sizes, deed: Deed, help: &'static str) -> Row {
    Row { name, figure: Latency, sizes, help, measure: Measure::Window(deed) }
}

const fn row(
    name: &'static str,
    figure: Figure,
    sizes: Sizes,
    measure: fn(&mut Stage<'_>) -> crate::Result<Sample>,
    help: &'static str,
) -> Row {
    Row { name, figure, sizes, help, measure: Measure::Engine(measure) }
}

impl Row {
    pub fn is_for_windows(&self) -> bool {
        matches!(self.measure, Measure::Window(_))
    }

    pub fn lines(&'static self, sizes: &[usize], flavors: &[Flavor], syncs: &[Sync]) -> Vec<Line> {
        let pairs =
            flavors.iter().flat_map(|&flavor| syncs.iter().map(move |&sync| Some((flavor, sync))));
        let windows = if self.is_for_windows() { pairs.collect() } else { vec![None] };
        let lines = |window| {
            self.sizes(sizes).into_iter().map(move |bytes| Line { row: self, bytes, window })
        };
        windows.into_iter().flat_map(lines).collect()
    }

    fn sizes(&self, asked: &[usize]) -> Vec<usize> {
        match self.sizes {
            Usually(_) if !asked.is_empty() => asked.to_vec(),
            Usually(bytes) | Only(bytes) => vec![bytes],
        }
    }
}
