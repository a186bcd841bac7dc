//! Heat spreads round a ring that is split among the ranks: `ferry run -n 3 -- halo_exchange`.
//! In each step a rank puts its two edge cells into its neighbours' halos.

#![forbid(unsafe_code)]

use ferry::window::{Result, Window};

const CELLS: usize = 16;

pub(crate) fn main() -> Result<()> {
    let job = ferry::Job::init("")?;
    let mut ctx = job.context()?;
    let (left, right) = ((job.rank() + job.size() - 1) % job.size(), (job.rank() + 1) % job.size());
    let neighbours = if left == right { vec![left] } else { vec![left, right] };

    let halo = Window::<f64>::allocate(&mut ctx, job.world(), 2)?;
    let mut cells = vec![0.0; CELLS];
    cells[0] = if job.rank() == 0 { 1000.0 } else { 0.0 };
    for _ in 0..500 {
        halo.expose(&mut ctx, &neighbours, |via| {
            halo.access(via, &neighbours, |epoch| {
                epoch.put(left, 1, &cells[..1])?;
                epoch.put(right, 0, &cells[CELLS - 1..])
            })
        })?;
        let mut edges = [0.0; 2];
        halo.read(0, &mut edges)?;
        let row = [&edges[..1], &cells, &edges[1..]].concat();
        cells = row.windows(3).map(|near| near.iter().sum::<f64>() / 3.0).collect();
    }

    let mut heat = [cells.iter().sum::<f64>()];
    println!("rank {} holds {:.1}", job.rank(), heat[0]);
    job.world().allreduce(&mut ctx, &mut heat, |a, b| a + b)?;
    println!("the ring holds {:.1}", heat[0]);
    halo.free(&mut ctx)?;
    Ok(job.finalize(ctx)?)
}
