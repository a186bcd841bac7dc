//! Two ranks pass a counter back and forth: `ferry run -n 2 -- ping_pong`.

const BALL: ferry::Tag = 0;

pub(crate) fn main() -> ferry::Result<()> {
    let job = ferry::Job::init("")?;
    let mut ctx = job.context()?;
    let other = (job.rank() + 1) % job.size();
    if job.rank() == 0 {
        ctx.send(other, BALL, &[], &[0])?;
    }
    for _ in 0..100 {
        let hits = ctx.recv(BALL)?.payload()[0].wrapping_add(1);
        ctx.send(other, BALL, &[], &[hits])?;
    }
    if job.rank() == 1 % job.size() {
        println!("the ball was hit {} times", ctx.recv(BALL)?.payload()[0]);
    }
    job.finalize(ctx)
}
