//! Every thread of every rank counts into one histogram: `ferry run -n 2 -- histogram`.

use ferry::window::{Op, Result, Via, Window};

pub(crate) fn main() -> Result<()> {
    let job = ferry::Job::init("")?;
    let mut bins = Window::<u64>::allocate(Via::Bound, job.world(), 4)?;
    bins.fence(Via::Bound, |epoch| {
        let (epoch, ranks) = (epoch.share(), job.size());
        let count = move || {
            epoch.join(Via::Bound, |own| {
                (0..1000).try_for_each(|x| own.accumulate(x % ranks, x * x % 7 % 4, &[1], Op::Sum))
            })
        };
        std::thread::scope(|threads| {
            let other = threads.spawn(count);
            count().and(other.join().expect("the thread does not panic"))
        })
    })?;
    bins.exclusive(Via::Bound, |own| println!("rank {} counted {own:?}", job.rank()))?;
    let ctx = job.context()?;
    Ok(job.finalize(ctx)?)
}
