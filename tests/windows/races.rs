//! Threads of safe Rust may race on a window or a region: each byte is one that was written.

use crate::common::scaled;
use crate::fixture::every_flavor;
use ferry::window::{Datatype, Layout, Op, Result, Via};

const LEN: usize = 5000;

/// Runs each step over and over on a thread of its own, with short and long lengths.
fn race(steps: &[&(dyn Fn(usize) -> Result<()> + Sync)]) {
    std::thread::scope(|scope| {
        for step in steps {
            let lens = [1, 4, 8, 33, LEN].into_iter().cycle().take(scaled(100));
            scope.spawn(move || lens.into_iter().try_for_each(step).unwrap());
        }
    });
}

fn reading(read: impl FnOnce(&mut [u8]) -> Result<()>, len: usize) -> Result<()> {
    let mut bytes = vec![0xff; len];
    read(&mut bytes)?;
    assert!(bytes.iter().all(|byte| [0, 1, 2, 4].contains(byte)), "{bytes:?}");
    Ok(())
}

#[test]
fn threads_that_race_see_only_bytes_that_were_written() {
    every_flavor::<u8>(2, 2 * LEN, |job, ctx, it| {
        let (window, other) = (&it.window, 1 - job.rank());
        let region = job.engine().allocate(LEN)?;
        let remote = job.engine().remote(region.key())?;
        window.lock_all(&mut *ctx, |epoch| {
            let (shared, at) = (epoch.share(), it.starts[job.rank()]);
            let access = |rank: usize, len| {
                let apart = Datatype::vector(len, 1, 2, Datatype::of::<u8>())?;
                let (at, bytes) = (it.starts[rank], |value| vec![value; len]);
                shared.join(Via::Bound, |epoch| {
                    epoch.put(rank, Layout::new(at, 1, &apart), &bytes(2)[..])?;
                    epoch.accumulate(rank, at, &bytes(4)[..], Op::Max)?;
                    reading(|into| epoch.get(rank, at, into), len)
                })
            };
            race(&[
                &|len| {
                    window
                        .write(at, &vec![1; len])
                        .and(reading(|into| window.read(at, into), len))?;
                    Ok(job.engine().with_bound(|ctx| ctx.put(&remote, 0, &vec![2; len]))??)
                },
                &|len| {
                    region.write(0, &vec![1; len])?;
                    reading(|into| Ok(region.read(0, into)?), len)?;
                    access(job.rank(), len).and(access(other, len))
                },
            ]);
            Ok(())
        })
    });
}
