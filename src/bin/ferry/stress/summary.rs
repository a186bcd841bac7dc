//! What a run has done, and whether its memory stayed flat.

use std::sync::atomic::Ordering::Relaxed;

use ferry::{Context, Group};
use nix::sys::resource::{UsageWho, getrusage};

use super::worker::{Kind, Shared};
use crate::{Result, text};

const PARTS: usize = 5;

/// The most that this process has held by the end of each part of the run.
#[derive(Default)]
pub struct Footprint {
    bytes: [u64; PARTS],
    descriptors: [u64; PARTS],
}

impl Footprint {
    /// `done` is the fraction of the time that has passed.
    pub fn note(&mut self, done: f64) {
        let descriptors = std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count) as u64;
        let (bytes, part) = (peak_memory(), (PARTS - 1).min((done * PARTS as f64) as usize));
        for later in part..PARTS {
            self.bytes[later] = bytes;
            self.descriptors[later] = self.descriptors[later].max(descriptors);
        }
    }
}

fn peak_memory() -> u64 {
    getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| usage.max_rss() as u64 * 1024)
}

fn size(bytes: u64) -> String {
    text::scaled(bytes as f64, &["B", "kB", "MB", "GB"])
}

/// Collective. A run that was cut short has no footprint.
pub fn print(
    shared: &Shared<'_>,
    ranks: &Group,
    context: &mut Context,
    footprint: Option<Footprint>,
) -> Result<()> {
    let mut counts = Vec::from_iter(shared.counts.iter().map(|count| count.load(Relaxed)));
    ranks.allreduce(context, &mut counts, u64::wrapping_add)?;
    let mut peaks = vec![peak_memory()];
    peaks.extend(footprint.iter().flat_map(|it| it.bytes.into_iter().chain(it.descriptors)));
    ranks.allreduce(context, &mut peaks, u64::max)?;
    if ranks.rank() != 0 {
        return Ok(());
    }
    println!(
        "{} ranks of {} threads, seed {}: 0 errors",
        ranks.size(),
        shared.threads,
        shared.seed
    );
    Kind::NAMES.iter().zip(counts).for_each(|(name, count)| println!("{count:>14} {name}"));
    println!("the peak memory of a rank was {}", size(peaks[0]));
    if let Some((bytes, descriptors)) = peaks[1..].split_at_checked(PARTS) {
        let growth = 100.0 * (bytes[PARTS - 1] as f64 / bytes[PARTS - 3] as f64 - 1.0);
        let sizes = Vec::from_iter(bytes.iter().copied().map(size)).join(", ");
        println!("  after each fifth of the time: {sizes} ({growth:+.1}% in the last two)");
        println!("  and its most descriptors: {descriptors:?}");
    }
    Ok(())
}
