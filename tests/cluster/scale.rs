//! What a rank pays for peers that it never talks to. `--nocapture` shows the figures.

use crate::common::{Launch, Output, Traffic};
use ferry::{Counter, Job};

const SETS: [&str; 2] = ["self,posix,cma", "self,posix,cma,tcp"];

/// The bytes of the heap, UCX's and the allocator's own included, descriptors, and shared mappings.
fn holdings() -> [usize; 3] {
    // SAFETY: it takes no argument.
    let heap = unsafe { libc::mallinfo2() };
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().count();
    [heap.uordblks + heap.hblkhd, descriptors, maps.matches(" rw-s ").count()]
}

fn after_start(ranks: usize) -> Vec<Output> {
    // Nobody is served, and so nobody connects, before rank 0 has counted.
    Launch::new(ranks).on(&SETS).config("progress_thread=off").run_bare(|set| {
        let job = Job::init(&set.config).unwrap();
        if job.rank() == 0 {
            println!("holdings {:?}", holdings());
        }
        let ctx = job.context().unwrap();
        job.finalize(ctx).unwrap();
    })
}

#[test]
fn a_silent_peer_costs_at_most_a_kibibyte() {
    let read = |output: &Output| -> [usize; 3] {
        let line = output.text.split_once("holdings ").unwrap().1.lines().next().unwrap();
        serde_json::from_str(line).unwrap()
    };
    for ((few, many), set) in after_start(8).iter().zip(&after_start(80)).zip(SETS) {
        let (few, many) = (read(few), read(many));
        let each = (many[0] - few[0]) / 72;
        println!("{set}: {few:?} with 8 ranks, {many:?} with 80: {each} bytes a peer");
        assert!(each <= 1024 && few[1..] == many[1..]);
    }
}

#[test]
fn sixty_four_ranks_exchange_with_their_neighbours() {
    for set in ["self,posix,cma", "self,tcp"] {
        let start = std::time::Instant::now();
        Launch::new(64).on(&[set]).run(|job, ctx, set| {
            let traffic = Traffic::from_now(job.engine());
            for step in [1, 63] {
                ctx.send((job.rank() + step) % 64, step as u16, &[], &[job.rank() as u8]).unwrap();
                let from = ctx.recv(step as u16).unwrap().payload()[0];
                assert_eq!((usize::from(from) + step) % 64, job.rank());
            }
            assert_eq!(traffic.assert_on(&[set.lane()], Counter::Messages), 2);
        });
        println!("{set}: {:.2?} from start to end", start.elapsed());
    }
}
