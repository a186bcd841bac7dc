//! The pairs of loops, as each rank runs them. Every loop's data is checked.

use std::ffi::CStr;
use std::hint::black_box;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use ferry::{Context, Job, Port, Posted, Region, Remote, RemoteKey};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use nix::unistd::Pid;
use zerocopy::{FromBytes, IntoBytes};

use crate::bare::Bare;
use crate::sockets::Socket;

const TURNS: usize = 15;
const TCP: &str = "transports=self,tcp; devices=lo";

pub struct Comparison {
    pub name: &'static str,
    /// For the first side's time over the second's.
    pub target: RangeInclusive<f64>,
    config: &'static str,
    measure: fn(&mut Rank<'_>) -> [f64; 3],
}

pub const COMPARISONS: &[Comparison] = &[
    Comparison {
        name: "am_latency on shm: engine, bare",
        target: 0.0..=1.15,
        config: "",
        measure: |rank| latency(rank, c"posix", c"memory", 10_000),
    },
    Comparison {
        name: "am_latency on tcp: engine, UCT's tcp",
        target: 0.0..=1.15,
        config: TCP,
        measure: |rank| latency(rank, c"tcp", c"lo", 500),
    },
    Comparison {
        name: "8 B put, flush on tcp: engine, sockets",
        target: 0.0..=1.1,
        config: TCP,
        measure: |rank| over_sockets(rank, true, 8, 2000),
    },
    Comparison {
        name: "1 MiB put on tcp: engine, sockets",
        target: 0.0..=1.1,
        config: TCP,
        measure: |rank| over_sockets(rank, true, 1 << 20, 100),
    },
    Comparison {
        name: "1 MiB get on tcp: engine, sockets",
        target: 0.0..=1.1,
        config: TCP,
        measure: |rank| over_sockets(rank, false, 1 << 20, 100),
    },
    Comparison {
        name: "8 B put on tcp: 1,000 idle streams, none",
        target: 0.0..=1.1,
        config: TCP,
        measure: beside_idle_streams,
    },
    Comparison {
        name: "frame latency: engine, bare",
        target: 0.0..=1.15,
        config: "",
        measure: frame_latency,
    },
    Comparison {
        name: "mapped put: engine, uct_ep_put_short",
        target: 0.0..=1.0,
        config: "",
        measure: put,
    },
    Comparison {
        name: "put_rate: 1 thread, 2 threads",
        target: 1.7..=f64::MAX,
        config: "",
        measure: put_rate,
    },
];

struct Rank<'a> {
    job: &'a Job,
    context: Context,
    cores: Vec<Vec<u32>>,
}

impl Comparison {
    pub fn be_a_rank(&self) {
        let job = Job::init(self.config).unwrap();
        let cores = ferry_modex::topology::cores();
        assert!(cores.len() >= 2, "these benchmarks need two cores");
        pin_to(&cores[job.rank()]);
        let mut rank = Rank { job: &job, context: job.context().unwrap(), cores };
        let figures = (self.measure)(&mut rank);
        if job.rank() == 0 {
            println!("{figures:?}");
        }
        let context = rank.context;
        job.finalize(context).unwrap();
    }
}

fn pin_to(cpus: &[u32]) {
    let mut mask = CpuSet::new();
    cpus.iter().for_each(|&cpu| mask.set(cpu as usize).unwrap());
    sched_setaffinity(Pid::from_raw(0), &mask).unwrap();
}

impl Rank<'_> {
    fn swap(&mut self, bytes: &[u8]) -> Vec<u8> {
        let all = self.job.world().allgather(&mut self.context, bytes);
        all.unwrap().swap_remove(1 - self.job.rank())
    }

    fn swap_regions(&mut self) -> (Region, Remote) {
        let ours = self.job.engine().allocate(4096).unwrap();
        let key = RemoteKey::read_from_bytes(&self.swap(ours.key().as_bytes())).unwrap();
        (ours, self.job.engine().remote(key).unwrap())
    }

    /// Rank 1 sleeps in a barrier meanwhile.
    fn on_rank_0(&mut self, measure: impl FnOnce(&mut Self) -> [f64; 3]) -> [f64; 3] {
        let figures = if self.job.rank() == 0 { measure(self) } else { [0.0; 3] };
        self.job.world().barrier(&mut self.context).unwrap();
        figures
    }
}

/// The medians of each side's time for an operation, and of their ratio in each turn.
fn alternate(operations: u64, mut first: impl FnMut(), mut second: impl FnMut()) -> [f64; 3] {
    let time = |side: &mut dyn FnMut()| {
        let start = Instant::now();
        side();
        start.elapsed().as_nanos() as f64 / operations as f64
    };
    let turn = |_| {
        let (first, second) = (time(&mut first), time(&mut second));
        [first, second, first / second]
    };
    // The first turn connects and warms up.
    crate::medians(&Vec::from_iter((0..=TURNS).map(turn))[1..])
}

fn latency(rank: &mut Rank<'_>, transport: &CStr, device: &CStr, trips: u64) -> [f64; 3] {
    let mut bare = Bare::connect(transport, device, &mut |bytes| rank.swap(bytes));
    let last_received = Arc::new(AtomicU64::new(0));
    let (noted, other, context) = (last_received.clone(), 1 - rank.job.rank(), &mut rank.context);
    let handler = rank.job.engine().on(0, move |_, message| {
        noted.store(u64::read_from_bytes(message.payload()).unwrap(), Relaxed);
    });
    handler.unwrap();
    let with_engine = || {
        for trip in 1..=trips {
            if other == 1 {
                context.send(other, 0, &[], trip.as_bytes()).unwrap();
            }
            context.wait_until(|| last_received.load(Relaxed) == trip).unwrap();
            if other == 0 {
                context.send(other, 0, &[], trip.as_bytes()).unwrap();
            }
        }
    };
    alternate(2 * trips, with_engine, || bare_trips(&mut bare, other, trips))
}

fn bare_trips(bare: &mut Bare, other: usize, trips: u64) {
    for trip in 1..=trips {
        if other == 1 {
            bare.send(trip);
        }
        bare.wait_for(trip);
        if other == 0 {
            bare.send(trip);
        }
    }
}

fn frame_latency(rank: &mut Rank<'_>) -> [f64; 3] {
    const TRIPS: u64 = 10_000;
    let mut bare = Bare::connect(c"posix", c"memory", &mut |bytes| rank.swap(bytes));
    let (other, context) = (1 - rank.job.rank(), &mut rank.context);
    let send = |context: &mut Context, trip: u64| {
        let write = |frame: &mut [u8]| frame.copy_from_slice(trip.as_bytes());
        while context.send_frame(other, 0, 8, None, write).unwrap() == Posted::Busy {
            context.progress().unwrap();
        }
    };
    let with_frames = || {
        for trip in 1..=TRIPS {
            if other == 1 {
                send(context, trip);
            }
            let mut has_come = false;
            while !has_come {
                context
                    .poll_frames(|_, frame| has_come = frame.bytes() == trip.as_bytes())
                    .unwrap();
            }
            if other == 0 {
                send(context, trip);
            }
        }
    };
    alternate(2 * TRIPS, with_frames, || bare_trips(&mut bare, other, TRIPS))
}

/// Rank 0 puts or gets, and waits for each to be done at both ends. Rank 1 polls.
fn over_sockets(rank: &mut Rank<'_>, is_put: bool, len: usize, count: u64) -> [f64; 3] {
    let is_origin = rank.job.rank() == 0;
    let mut socket = Socket::connect(rank.job.rank(), len, &mut |bytes| rank.swap(bytes));
    let data = Vec::from_iter((0..len).map(|at| (at % 251) as u8 + 1));
    let mut local = if is_origin == is_put { data.clone() } else { vec![0; len] };
    socket.data().copy_from_slice(&local);
    let region = rank.job.engine().expose(local.clone()).unwrap();
    let key = RemoteKey::read_from_bytes(&rank.swap(region.key().as_bytes())).unwrap();
    let (remote, context) = (rank.job.engine().remote(key).unwrap(), &mut rank.context);
    let with_engine = || {
        if !is_origin {
            return drop(context.recv(0).unwrap());
        }
        for _ in 0..count {
            match is_put {
                true => context.put(&remote, 0, &local).and_then(|()| context.flush(1)).unwrap(),
                false => context.get(&remote, 0, &mut local).unwrap(),
            }
        }
        context.send(1, 0, &[], &[]).unwrap();
    };
    let figures = alternate(count, with_engine, || {
        (0..count).for_each(|_| socket.transfer(is_origin, is_put))
    });
    if !is_origin {
        region.read(0, &mut local).unwrap();
    }
    assert!(local == data && socket.data() == data);
    figures
}

/// Rank 0 puts and flushes through a context with a stream to each of many of rank 1, and through
/// one with no other stream. Rank 1 polls.
fn beside_idle_streams(rank: &mut Rank<'_>) -> [f64; 3] {
    const STREAMS: usize = 1000;
    const COUNT: u64 = 2000;
    let most = getrlimit(RLIMIT_NOFILE).unwrap().1;
    setrlimit(RLIMIT_NOFILE, most, most).unwrap();
    let ((region, remote), engine) = (rank.swap_regions(), rank.job.engine());
    if rank.job.rank() == 1 {
        let mut idle = Vec::from_iter((1..=STREAMS).map(|id| engine.context_at(id).unwrap()));
        rank.swap(&[]);
        idle.iter_mut().for_each(|context| drop(context.recv(0).unwrap()));
        rank.context.recv(0).unwrap();
        assert_eq!(word_at(&region, 0), COUNT);
        return [0.0; 3];
    }
    rank.swap(&[]);
    let mut crowded = engine.context().unwrap();
    (1..=STREAMS).for_each(|id| crowded.send(Port::new(1, id), 0, &[], &[]).unwrap());
    let put_each = |context: &mut Context| {
        for value in 1..=COUNT {
            context.put(&remote, 0, value.as_bytes()).and_then(|()| context.flush(1)).unwrap();
        }
    };
    let figures = alternate(COUNT, || put_each(&mut crowded), || put_each(&mut rank.context));
    rank.context.send(1, 0, &[], &[]).unwrap();
    figures
}

const PUTS: u64 = 2_000_000;

/// The compiler may neither merge the stores nor hoist the checks.
#[inline(never)]
fn put_many(context: &mut Context, to: &Remote, offset: usize, count: u64) {
    for value in 1..=count {
        context.put(black_box(to), offset, &value.to_ne_bytes()).unwrap();
    }
    context.flush(to.rank()).unwrap();
}

fn word_at(region: &Region, offset: usize) -> u64 {
    let mut word = 0u64;
    region.read(offset, word.as_mut_bytes()).unwrap();
    word
}

fn put(rank: &mut Rank<'_>) -> [f64; 3] {
    let mut bare = Bare::connect(c"posix", c"memory", &mut |bytes| rank.swap(bytes));
    let word = bare.swap_words(&mut |bytes| rank.swap(bytes));
    let (region, remote) = rank.swap_regions();
    let figures = rank.on_rank_0(|rank| {
        let with_uct =
            || (1..=PUTS).for_each(|value| bare.put(black_box(&word), &value.to_ne_bytes()));
        alternate(PUTS, || put_many(&mut rank.context, &remote, 0, PUTS), with_uct)
    });
    if rank.job.rank() == 1 {
        assert_eq!([word_at(&region, 0), word.ours.load(Relaxed)], [PUTS; 2]);
    }
    figures
}

fn put_rate(rank: &mut Rank<'_>) -> [f64; 3] {
    const TOTAL: u64 = 8 * PUTS;
    let (region, remote) = rank.swap_regions();
    let figures = rank.on_rank_0(|rank| {
        let (job, cores, remote) = (rank.job, &rank.cores, &remote);
        let with_threads = |threads: usize| {
            std::thread::scope(|scope| {
                // The last to start takes this thread's core.
                for (thread, core) in cores[..threads].iter().enumerate().rev() {
                    pin_to(core);
                    scope.spawn(move || {
                        let mut context = job.engine().context_at(1 + thread).unwrap();
                        put_many(&mut context, remote, 256 * thread, TOTAL / threads as u64);
                    });
                }
            });
        };
        alternate(TOTAL, || with_threads(1), || with_threads(2))
    });
    if rank.job.rank() == 1 {
        assert_eq!([word_at(&region, 0), word_at(&region, 256)], [TOTAL / 2; 2]);
    }
    figures
}
