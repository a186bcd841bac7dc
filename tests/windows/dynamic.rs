//! Attaching and detaching.

use crate::common::Traffic;
use crate::fixture::{assert_fails, everywhere};
use ferry::Counter;
use ferry::window::raw::{Assertions, Items, Part, Place, RawWindow};
use ferry::window::{Datatype, Error, Hints, Layout, Lock, Memory, Op, Result, Via, Window};

/// Reads words of rank 0 in an epoch of their own.
fn read(window: &RawWindow, address: usize, datatype: &Datatype) -> Result<Vec<u64>> {
    let mut words = vec![0u64; datatype.size() / 8];
    let result = Items::new(words.as_mut_ptr().cast(), words.len(), Datatype::of::<u64>());
    window.lock(Via::Bound, 0, Lock::Shared, Assertions::empty())?;
    // SAFETY: the words are not used before the unlock.
    let started =
        unsafe { window.get(Via::Bound, result, Place::new(0, address, 1, datatype), None) };
    started.and(window.unlock(Via::Bound, 0)).map(|()| words)
}

#[test]
fn pieces_come_and_go_one_by_one() {
    everywhere(3, |job, ctx, _| {
        let window =
            RawWindow::new(ctx.into(), job.world(), Part::dynamic(), &Hints::new(job.engine()))?;
        let mut memory: Vec<u64> = (0..300 * 8).collect();
        let (own, word) = (memory.as_mut_ptr().cast::<u8>(), Datatype::of::<u64>());
        let mut base = [own.addr()];
        // SAFETY: the memory outlives the window, and is not touched.
        let attach = |offset: usize, len| unsafe { window.attach(own.wrapping_add(offset), len) };
        (0..300).try_for_each(|piece| attach(64 * piece, 64))?;
        job.world().broadcast(ctx, 0, &mut base)?;
        let piece = |piece: usize| read(&window, base[0] + 64 * piece + 8, word);
        (0..300).for_each(|index| assert_eq!(piece(index).unwrap(), [8 * index as u64 + 1]));
        job.world().barrier(ctx)?;

        (0..300).step_by(2).try_for_each(|piece| window.detach(own.wrapping_add(64 * piece)))?;
        attach(64, 64)?;
        window.detach(own.wrapping_add(64))?;
        assert_fails!(attach(32, 64), Error::Overlap { .. });
        assert_fails!(attach(64 * 3 + 32, 64), Error::Overlap { .. });
        assert_fails!(window.detach(own), Error::NotAttached);
        // The same address again, with another size.
        attach(64 * 4, 16)?;
        job.world().barrier(ctx)?;
        (1..300)
            .step_by(2)
            .chain([4])
            .for_each(|index| assert_eq!(piece(index).unwrap(), [8 * index as u64 + 1]));
        assert_fails!(piece(2), Error::NotAttached);
        assert_fails!(read(&window, base[0] + 64 * 4 + 16, word), Error::NotAttached);
        assert_fails!(read(&window, base[0] + 64 + 60, word), Error::NotAttached);
        assert_eq!(read(&window, base[0] + 64, &Datatype::hvector(3, 1, 128, word)?)?, [8, 24, 40]);
        job.world().barrier(ctx)?;

        window.detach(own.wrapping_add(64))?;
        job.world().barrier(ctx)?;
        assert_fails!(piece(1), Error::NotAttached);
        window.free(ctx.into())
    });
}

#[test]
fn a_hundred_thousand_pieces_work_and_one_is_looked_up_once() {
    everywhere(2, |job, ctx, _| {
        let window =
            Window::new(&mut *ctx, job.world(), Memory::Dynamic, &Hints::new(job.engine()))?;
        let indices =
            (0..100_000u64).map(|value| window.attach(vec![value])).collect::<Result<Vec<_>>>()?;
        job.world().barrier(ctx)?;
        let other = 1 - job.rank();
        window.lock_all(&mut *ctx, |epoch| {
            for value in (0..100_000).step_by(997) {
                let mut got = [0];
                epoch.get(other, indices[value], &mut got)?;
                assert_eq!(got, [value as u64]);
            }
            let traffic = Traffic::from_now(job.engine());
            (0..100).try_for_each(|_| epoch.put(other, indices[997], &[5]))?;
            assert_eq!(traffic.total(Counter::Puts) + traffic.total(Counter::Calls), 100);
            Ok(())
        })?;
        job.world().barrier(ctx)?;
        assert_eq!(window.detach(indices[997])?, [5]);
        window.free(ctx).map(drop)
    });
}

#[test]
fn an_access_to_two_pieces_of_ones_own_keeps_its_place_in_the_order() {
    everywhere(2, |job, _, _| {
        let window =
            Window::new(Via::Bound, job.world(), Memory::Dynamic, &Hints::new(job.engine()))?;
        let (first, second) = (window.attach(vec![0u64])?, window.attach(vec![0])?);
        let both = Datatype::vector(2, 1, (second - first) as isize, Datatype::of::<u64>())?;
        window.fence(Via::Bound, |epoch| {
            epoch.accumulate(job.rank(), Layout::new(first, 1, &both), &[1, 1], Op::Replace)?;
            epoch.accumulate(job.rank(), first, &[2], Op::Replace)
        })?;
        assert_eq!([window.detach(first)?, window.detach(second)?], [[2], [1]]);
        Ok(())
    });
}

#[test]
fn a_piece_in_steady_use_is_missed_once_it_is_detached() {
    everywhere(2, |job, ctx, _| {
        let window =
            RawWindow::new(ctx.into(), job.world(), Part::dynamic(), &Hints::new(job.engine()))?;
        // Long enough for an origin on another host to ask where it lies.
        const HALF: usize = 40_000;
        let mut memory: Vec<u64> = (0..2 * HALF as u64).collect();
        let (own, word) = (memory.as_mut_ptr().cast::<u8>(), Datatype::of::<u64>());
        let (mut base, second) = ([own.addr()], own.wrapping_add(8 * HALF));
        // SAFETY: the memory outlives the window, and is not touched.
        unsafe { window.attach(own, 8 * HALF).and(window.attach(second, 8 * HALF))? };
        job.world().broadcast(ctx, 0, &mut base)?;
        for (first, count) in [(0, HALF), (HALF, HALF)] {
            let words = read(&window, base[0] + 8 * first, &Datatype::contiguous(count, word)?)?;
            assert!(words.into_iter().eq(first as u64..(first + count) as u64));
        }
        let get = |result: &mut u64| {
            let (result, at) =
                (Items::new(std::ptr::from_mut(result).cast(), 1, word), base[0] + 8 * HALF);
            // SAFETY: the result is not used before the flush.
            unsafe { window.get(Via::Bound, result, Place::new(0, at, 1, word), None)? };
            window.flush(Via::Bound, Some(0))
        };
        window.lock_all(Via::Bound, Assertions::empty())?;
        for mut result in [0; 100] {
            get(&mut result)?;
            assert_eq!(result, HALF as u64);
        }
        job.world().barrier(ctx)?;
        window.detach(second)?;
        job.world().barrier(ctx)?;
        assert_fails!(get(&mut 0), Error::NotAttached);
        window.unlock_all(Via::Bound)?;
        assert_fails!(
            read(&window, base[0] + 8, &Datatype::contiguous(HALF, word)?),
            Error::NotAttached
        );
        window.free(ctx.into())
    });
}

#[test]
fn one_access_spans_pieces_that_adjoin() {
    everywhere(2, |job, ctx, _| {
        const LEN: usize = 40_000;
        let window =
            RawWindow::new(ctx.into(), job.world(), Part::dynamic(), &Hints::new(job.engine()))?;
        let mut memory = vec![0u64; LEN];
        let (own, word) = (memory.as_mut_ptr().cast::<u8>(), Datatype::of::<u64>());
        // The first cut lies inside a word.
        for cuts in [0, 12, 16, 8 * LEN].windows(2) {
            // SAFETY: the memory outlives the window, and is not touched.
            unsafe { window.attach(own.wrapping_add(cuts[0]), cuts[1] - cuts[0])? };
        }
        let mut base = [own.addr()];
        job.world().broadcast(ctx, 0, &mut base)?;
        for (origin, count) in [(0, 3), (1, 3), (0, LEN), (1, LEN)] {
            if job.rank() == origin {
                let words = Vec::from_iter((0..count).map(|index| (index + count + origin) as u64));
                let source = Items::new(words.as_ptr().cast(), count, word);
                let place = Place::new(0, base[0], count, word);
                window.lock(Via::Bound, 0, Lock::Shared, Assertions::empty())?;
                // SAFETY: the words stay until the unlock.
                unsafe {
                    window.put(Via::Bound, source, place, None)?;
                    window.flush(Via::Bound, Some(0))?;
                    window.accumulate(Via::Bound, Op::Sum, source, None, place, None)?;
                }
                window.unlock(Via::Bound, 0)?;
                let sums = read(&window, base[0], &Datatype::contiguous(count, word)?)?;
                assert!(sums.into_iter().eq(words.into_iter().map(|word| 2 * word)));
            }
            job.world().barrier(ctx)?;
        }
        window.detach(own.wrapping_add(12))?;
        job.world().barrier(ctx)?;
        assert_fails!(read(&window, base[0], &Datatype::contiguous(3, word)?), Error::NotAttached);
        window.free(ctx.into())
    });
}
