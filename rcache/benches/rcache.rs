//! Times a lookup and its release, beside UCX's `ucs_rcache`: `cargo bench -p ferry-rcache`.
//!
//! Both registrars do nothing, so this is the cost of the caches alone. UCX's side is
//! `ucs_rcache.c`, built here against the UCX that `pkg-config` finds (see `PKG_CONFIG_PATH`),
//! so that the library need not link it.

use std::convert::Infallible;
use std::error::Error;
use std::hint::black_box;
use std::ops::Range;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, thread};

use ferry_rcache::{Access, Cache, Config, Failure, Front, Registrar};

const LOOKUPS: usize = 200_000;
/// The median counts.
const ROUNDS: usize = 7;
const SMALL_SET: usize = 16;
/// A prime, which scatters a working set over the entries.
const STEP: usize = 7919;

const ROWS: [&str; 6] = [
    "hit, 1 buffer",
    "hit, 16 buffers",
    "hit, 16 buffers, 2 threads",
    "hit, every buffer, new front",
    "hit, every buffer, known",
    "miss with eviction",
];

struct Idle;

impl Registrar for Idle {
    type Key = ();
    type Error = Infallible;

    fn register(&self, _: Range<usize>, _: Access) -> Result<(), Failure<Infallible>> {
        Ok(())
    }

    fn deregister(&self, (): &()) {}
}

/// A full cache of one-page buffers, four pages apart.
struct Bench {
    cache: Cache<Idle>,
    entries: usize,
    page: usize,
}

impl Bench {
    fn new(entries: usize) -> Self {
        let mut config = Config::default();
        config.max_entries = entries;
        let bench = Self {
            cache: Cache::new(Idle, config),
            entries,
            // SAFETY: `sysconf` takes no pointer.
            page: unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize,
        };
        bench.time(&mut bench.cache.front(), (0..entries).map(|i| bench.buffer(i)));
        bench
    }

    fn buffer(&self, index: usize) -> usize {
        (1 << 44) + index * 4 * self.page
    }

    /// The nanoseconds that all the lookups take.
    fn time(&self, front: &mut Front<Idle>, addresses: impl Iterator<Item = usize>) -> f64 {
        let start = Instant::now();
        addresses.for_each(|address| {
            let found = front.lookup(black_box(address), self.page, Access::LOCAL_READ);
            black_box(found.expect("the registrar never fails"));
        });
        start.elapsed().as_nanos() as f64
    }

    fn hits(&self, set: usize) -> f64 {
        self.hits_through(&mut self.cache.front(), set)
    }

    fn hits_through(&self, front: &mut Front<Idle>, set: usize) -> f64 {
        let addresses: Vec<_> = (0..set).map(|i| self.buffer(i * STEP % self.entries)).collect();
        let passes = LOOKUPS.div_ceil(set);
        let all = (0..passes).flat_map(|_| addresses.iter().copied());
        self.time(front, all) / (passes * set) as f64
    }

    /// The slower of two threads on the same buffers.
    fn shared_hits(&self) -> f64 {
        thread::scope(|scope| {
            let other = scope.spawn(|| self.hits(SMALL_SET));
            self.hits(SMALL_SET).max(other.join().expect("a lookup panicked"))
        })
    }

    fn misses(&self, round: usize) -> f64 {
        let count = LOOKUPS / 20;
        let fresh = (0..count).map(|i| self.buffer(self.entries + round * count + i));
        self.time(&mut self.cache.front(), fresh) / count as f64
    }

    fn rows(&self) -> [f64; ROWS.len()] {
        let median = |row: &mut dyn FnMut(usize) -> f64| {
            *Vec::from_iter((0..ROUNDS).map(row))
                .select_nth_unstable_by(ROUNDS / 2, f64::total_cmp)
                .1
        };
        let known = |mut front| median(&mut |_| self.hits_through(&mut front, self.entries));
        let rows = [
            median(&mut |_| self.hits(1)),
            median(&mut |_| self.hits(SMALL_SET)),
            median(&mut |_| self.shared_hits()),
            median(&mut |_| self.hits(self.entries)),
            known(self.cache.front()),
            median(&mut |round| self.misses(round)),
        ];
        let misses = self.entries + ROUNDS * (LOOKUPS / 20);
        assert_eq!(self.cache.counters().misses, misses as u64, "a hit row missed");
        rows
    }
}

fn output(command: &mut Command) -> Result<String, Box<dyn Error>> {
    let output = command.stderr(Stdio::inherit()).output();
    match output.map_err(|error| format!("cannot run {command:?}: {error}"))? {
        output if output.status.success() => Ok(String::from_utf8(output.stdout)?),
        _ => Err(format!("{command:?} failed; are UCX's headers installed?").into()),
    }
}

fn build_peer() -> Result<&'static str, Box<dyn Error>> {
    const PROGRAM: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/ucs_rcache");
    const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/ucs_rcache.c");
    let ask = |what: &[&str]| output(Command::new("pkg-config").args(what).arg("ucx-ucs"));
    output(
        Command::new(env::var_os("CC").unwrap_or("cc".into()))
            .args(["-O2", "-pthread", SOURCE, "-o", PROGRAM])
            .args(ask(&["--cflags", "--libs"])?.split_whitespace())
            .arg(format!("-Wl,-rpath,{}", ask(&["--variable=libdir"])?.trim())),
    )?;
    Ok(PROGRAM)
}

fn main() -> Result<(), Box<dyn Error>> {
    // `cargo test --all-targets` runs this too, without the flag.
    if !env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let peer = build_peer()?;
    for entries in [1_000, 100_000] {
        let arguments = [entries, LOOKUPS, ROUNDS, SMALL_SET].map(|number| number.to_string());
        let answer = output(Command::new(peer).args(arguments))?;
        let mut lines = answer.lines();
        let ucx = format!("UCX {}", lines.next().ok_or("ucs_rcache printed nothing")?);
        println!("{:30}{:>12}{ucx:>12}", format!("{entries} entries, ns"), "ferry");
        for (row, ours) in ROWS.iter().zip(Bench::new(entries).rows()) {
            let theirs: f64 = lines.next().ok_or("ucs_rcache left out a row")?.parse()?;
            println!("  {row:28}{ours:12.1}{theirs:12.1}");
        }
    }
    Ok(())
}
