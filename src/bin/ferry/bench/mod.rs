//! `ferry bench`: latency, rate and bandwidth between two ranks, with the data checked.

mod memory;
mod messages;
mod payload;
mod plot;
mod report;
mod rows;
mod stage;
mod windows;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, RangedU64ValueParser};
use ferry::Config;
use ferry_modex::topology;

use crate::buffer::MemoryArg;
use crate::doctor::relay;
use crate::{ConfigArg, Result, run};
use report::Measurement;
use rows::{Figure, Line, ROWS};
use stage::Stage;

#[derive(clap::Args)]
pub struct Args {
    /// The benchmarks to run; all by default
    #[arg(value_name = "NAME", value_parser = row_names())]
    names: Vec<String>,

    /// Sizes, such as 8,4k,1m; by default 8 bytes, and 1 MiB for bandwidth
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = size)]
    bytes: Vec<usize>,

    /// Threads on each rank, each with a context of its own
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = thread_count())]
    threads: usize,

    /// Time for each line; by default 1, and 0.2 for the sizes that --plot chooses
    #[arg(long, value_name = "S", value_parser = crate::seconds)]
    seconds: Option<Duration>,

    /// Access memory that the target already has, in place of memory that the engine allocates
    #[arg(long)]
    own_memory: bool,

    #[command(flatten)]
    memory: MemoryArg,

    /// The flavors of the window rows
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "allocate,create")]
    flavor: Vec<windows::Flavor>,

    /// How the window rows synchronise
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "flush")]
    sync: Vec<windows::Sync>,

    #[command(flatten)]
    config: ConfigArg,

    /// Print one JSON object a line
    #[arg(long)]
    json: bool,

    /// Also draw latency and bandwidth against size; by default from 8 bytes to 2 MiB
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

fn row_names() -> PossibleValuesParser {
    PossibleValuesParser::new(ROWS.iter().map(|row| PossibleValue::new(row.name).help(row.help)))
}

fn size(text: &str) -> Result<usize, String> {
    match ferry::config::parse_size(text) {
        Ok(bytes) if isize::try_from(bytes).is_ok() => Ok(bytes),
        Ok(_) => Err("no buffer can be that large".into()),
        Err(error) => Err(error.to_string()),
    }
}

/// One context is kept for collectives.
fn thread_count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..ferry::MAX_CONTEXTS as u64)
}

impl Args {
    fn sweeps(&self) -> bool {
        self.plot.is_some() && self.bytes.is_empty()
    }

    fn lines(&self) -> Vec<Line> {
        let mut rows = Vec::from_iter(
            self.names.iter().filter_map(|name| ROWS.iter().find(|row| row.name == name)),
        );
        if rows.is_empty() {
            // Over the same sizes, a rate would repeat its bandwidth's curve.
            let is_curve = |row: &rows::Row| row.figure != Figure::Rate && !row.is_for_windows();
            rows.extend(ROWS.iter().filter(|row| !self.sweeps() || is_curve(row)));
        }
        let sweep = Vec::from_iter((3..=21).step_by(2).map(|power| 1 << power));
        let asked = if self.sweeps() { &sweep } else { &self.bytes };
        rows.into_iter().flat_map(|row| row.lines(asked, &self.flavor, &self.sync)).collect()
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let config = args.config.read()?;
    let is_default = |key| config.get(key) == Config::default().get(key);
    if relay::is_rank() || !is_default("bootstrap") || !is_default("bootstrap_address") {
        return be_a_rank(args, config);
    }
    let command = crate::own_command()?;
    run::run(run::Args { ranks: 2, command, ..run::Args::default() })
}

fn be_a_rank(args: &Args, config: Config) -> Result<ExitCode> {
    let job = relay::join(config)?;
    if job.size() < 2 {
        return Err("a benchmark needs two ranks; start two, or run it without a launcher".into());
    }
    let (mut context, cores, reports) = (job.context()?, topology::cores(), job.rank() == 0);
    let gpu = args.memory.gpu(&job)?;
    gpu.map(|gpu| context.set_gpu(gpu)).transpose()?;
    let plot = args.plot.as_deref().filter(|_| reports);
    if let Some(path) = plot {
        // Fails before the time is spent, and keeps an older plot until there is a new one.
        File::options().append(true).create(true).open(path).map_err(cannot_write(path))?;
    }
    if reports && !args.json {
        report::print_headings()?;
    }
    let usual = Duration::from_millis(if args.sweeps() { 200 } else { 1000 });
    let mut measurements = Vec::new();
    for line in args.lines() {
        let sample = line.measure(&mut Stage {
            job: &job,
            context: &mut context,
            bytes: line.bytes,
            threads: args.threads,
            own_memory: args.own_memory,
            gpu,
            duration: args.seconds.unwrap_or(usual),
            cores: &cores,
        })?;
        let measured =
            Measurement { line, threads: args.threads, memory: args.memory.name(), sample };
        if reports {
            if args.json { measured.print_json() } else { measured.print() }?;
            measurements.push(measured);
        }
    }
    job.finalize(context)?;
    if let Some(path) = plot {
        std::fs::write(path, plot::draw(&measurements)?).map_err(cannot_write(path))?;
    }
    match measurements.iter().find(|measured| !measured.sample.verified) {
        Some(wrong) => Err(format!("{} moved wrong data", wrong.line.label()).into()),
        None => Ok(ExitCode::SUCCESS),
    }
}

fn cannot_write(path: &Path) -> impl Fn(std::io::Error) -> String {
    move |cause| format!("could not write {}: {cause}", path.display())
}
