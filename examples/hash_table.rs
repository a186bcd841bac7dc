//! A hash table that counts keys, spread over the ranks: `ferry run -n 3 -- hash_table`.
//! It uses open addressing, and no rank takes part in another's accesses.

#![forbid(unsafe_code)]

use ferry::window::{Epoch, Op, Result, Window};

/// On each rank. A slot is a key, or 0 while it is empty, and then a count.
const SLOTS: usize = 1024;

/// The slots where `key` may be, as a rank and an index.
fn probes(key: u64, ranks: usize) -> impl Iterator<Item = (usize, usize)> {
    let hash = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
    (hash..hash + SLOTS).map(move |slot| (hash % ranks, 2 * (slot % SLOTS)))
}

/// False if the table is full.
fn add(table: &mut Epoch<'_, '_, u64>, ranks: usize, key: u64) -> Result<bool> {
    for (rank, at) in probes(key, ranks) {
        if [0, key].contains(&table.compare_swap(rank, at, 0, key)?) {
            return table.accumulate(rank, at + 1, &[1], Op::Sum).map(|()| true);
        }
    }
    Ok(false)
}

fn count(table: &mut Epoch<'_, '_, u64>, ranks: usize, key: u64) -> Result<u64> {
    for (rank, at) in probes(key, ranks) {
        let mut slot = [0; 2];
        table.get(rank, at, &mut slot)?;
        if [0, key].contains(&slot[0]) {
            return Ok(slot[1]);
        }
    }
    Ok(0)
}

pub(crate) fn main() -> Result<()> {
    let job = ferry::Job::init("")?;
    let (mut ctx, ranks) = (job.context()?, job.size());
    let window = Window::<u64>::allocate(&mut ctx, job.world(), 2 * SLOTS)?;
    window.lock_all(&mut ctx, |table| {
        for number in 0..1000 {
            assert!(add(table, ranks, number % 500 + 1)?, "the table is full");
        }
        table.with_context(|ctx| job.world().barrier(ctx))?;
        let (present, absent) = (count(table, ranks, 42)?, count(table, ranks, 501)?);
        println!("42 was added {present} times, and 501 {absent} times");
        Ok(())
    })?;
    window.free(&mut ctx)?;
    Ok(job.finalize(ctx)?)
}
