//! One line for each measurement, as it comes.

use std::io::{self, Write};

use serde_json::json;

use super::rows::Line;
use super::stage::Sample;
use crate::text;

pub struct Measurement {
    pub line: Line,
    pub threads: usize,
    pub memory: String,
    pub sample: Sample,
}

pub fn print_headings() -> io::Result<()> {
    print_cells(["NAME", "SIZE", "THREADS", "TIME/OP", "RATE", "BANDWIDTH", "DATA", "LANES"])
}

fn print_cells(cells: [&str; 8]) -> io::Result<()> {
    let [name, size, threads, time, rate, bandwidth, data, lanes] = cells;
    writeln!(
        io::stdout(),
        "{name:29} {size:>9} {threads:>8} {time:>9} {rate:>11} {bandwidth:>10}  {data:8}  {lanes}"
    )
}

impl Measurement {
    pub fn ops_per_second(&self) -> f64 {
        1e9 / self.sample.ns_per_op()
    }

    pub fn bytes_per_second(&self) -> f64 {
        self.ops_per_second() * self.line.bytes as f64
    }

    pub fn print(&self) -> io::Result<()> {
        print_cells([
            &self.line.label(),
            &text::size(self.line.bytes),
            &self.threads.to_string(),
            &text::time(self.sample.ns_per_op()),
            &text::scaled(self.ops_per_second(), &["op/s", "kop/s", "Mop/s", "Gop/s"]),
            &text::bandwidth(self.bytes_per_second()),
            if self.sample.verified { "verified" } else { "WRONG" },
            &[&self.sample.lanes[..], &self.sample.device_ways].concat().join(","),
        ])
    }

    pub fn print_json(&self) -> io::Result<()> {
        let mut object = json!({
            "name": self.line.row.name,
            "bytes": self.line.bytes,
            "threads": self.threads,
            "ns_per_op": self.sample.ns_per_op(),
            "ops_per_second": self.ops_per_second(),
            "bytes_per_second": self.bytes_per_second(),
            "operations": self.sample.operations,
            "verified": self.sample.verified,
            "lanes": self.sample.lanes,
            "memory": self.memory,
            "device_ways": self.sample.device_ways,
        });
        if let Some([flavor, sync]) = self.line.window_names() {
            (object["flavor"], object["sync"]) = (flavor.into(), sync.into());
        }
        writeln!(io::stdout(), "{object}")
    }
}
