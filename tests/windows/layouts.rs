//! Datatypes on either side.

use crate::common::Traffic;
use crate::fixture::every_flavor;
use ferry::Counter;
use ferry::window::{Datatype, Layout, Op};

#[test]
fn a_layout_picks_the_right_element() {
    every_flavor::<f64>(3, 6, |job, ctx, it| {
        let double = Datatype::of::<f64>();
        let (second, wrapped) =
            (Datatype::indexed(&[(1, 1)], double)?, Datatype::contiguous(1, double)?);
        let (at, mine) = (it.starts[0] + 2 * job.rank(), [-1.0, job.rank() as f64 + 1.0]);
        it.window.fence(&mut *ctx, |epoch| {
            epoch.put(0, at, Layout::new(0, 1, &second).of(&mine[..]))?;
            epoch.accumulate(
                0,
                Layout::new(at + 1, 1, &wrapped),
                Layout::new(0, 1, &second).of(&mine[..]),
                Op::Sum,
            )
        })?;
        assert!(job.rank() > 0 || it.own() == [1.0, 1.0, 2.0, 2.0, 3.0, 3.0]);
        Ok(())
    });
}

#[test]
fn a_strided_request_has_its_data_when_the_wait_returns() {
    every_flavor::<f64>(3, 64, |job, ctx, it| {
        it.fill(job, ctx, &Vec::from_iter((0..64).map(f64::from)))?;
        let every_second = Datatype::vector(32, 1, 2, Datatype::of::<f64>())?;
        let (strided, at) = (|at| Layout::new(at, 1, &every_second), it.starts[0]);
        it.window.lock_all(&mut *ctx, |epoch| {
            let request = epoch.rget(0, strided(at), vec![0.0; 32])?;
            assert_eq!(epoch.wait(request)?, Vec::from_iter((0..32).map(|i| f64::from(2 * i))));
            let spread = |value: fn(i32) -> i32| {
                Vec::from_iter((0..64).map(|i| if i % 2 == 0 { value(i).into() } else { -1.0 }))
            };
            let requests = [
                epoch.rget(0, at, strided(0).of(vec![-1.0; 64]))?,
                epoch.rget(0, strided(at + 1), strided(0).of(vec![-1.0; 64]))?,
            ];
            assert!(epoch.wait_any(&requests)?.is_some() && epoch.test_any(&requests)?.is_some());
            while !epoch.test_all(&requests)? {}
            assert_eq!(epoch.wait_all(requests)?, [spread(|i| i / 2), spread(|i| i + 1)]);
            assert_eq!(epoch.wait_any(&[])?, None);
            Ok(())
        })
    });
}

#[test]
fn small_blocks_travel_together_and_large_ones_whole() {
    const LEN: usize = 120_000;
    every_flavor::<u32>(2, LEN, |job, ctx, it| {
        let (other, items) = (1 - job.rank(), Vec::from_iter(1..=40_000u32));
        for (blocks, block) in [(40_000, 1), (4, 10_000)] {
            it.fill(job, ctx, &vec![0; LEN])?;
            let backwards =
                Datatype::vector(blocks, block, -3 * block as isize, Datatype::of::<u32>())?;
            let (last, traffic) = (LEN - 3 * block, Traffic::from_now(job.engine()));
            let (place, mut back) =
                (Layout::new(it.starts[other] + last, 1, &backwards), vec![0; 40_000]);
            it.window.fence(&mut *ctx, |epoch| epoch.put(other, place, &items))?;
            it.window.fence(&mut *ctx, |epoch| epoch.start_get(other, place, &mut back))?;
            let transfers: u64 = [Counter::Puts, Counter::Gets, Counter::Calls]
                .map(|it| traffic.total(it))
                .iter()
                .sum();
            assert!(back == items && transfers < 200, "{transfers} transfers");
            let mut expected = vec![0; LEN];
            for (index, chunk) in items.chunks(block).enumerate() {
                expected[last - 3 * block * index..][..block].copy_from_slice(chunk);
            }
            assert!(it.settled(job, ctx)? == expected);
        }
        Ok(())
    });
}
