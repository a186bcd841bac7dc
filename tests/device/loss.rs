//! A peer dies in the middle of transfers.

use crate::common::{bytes_of, open_all, pattern};
use crate::{download, on_gpus, upload};
use ferry::device::Memory;
use ferry::{Context, Error, Job, Landing, Remote};
use nix::sys::signal::{Signal, raise};

const LEN: usize = 3 << 20;

type Step = fn(&mut Context, &Remote, &Memory) -> ferry::Result<()>;

/// Both ranks repeat `step`. Rank 1 dies with some of its own under way, and rank 0 goes on.
fn survive(step: Step) {
    let outputs = on_gpus(2).fails(|set| {
        let job = Job::init(&set.config).unwrap();
        let (mut context, engine) = (job.context().unwrap(), job.engine());
        let ctx = &mut context;
        engine.place(0, |_| Memory::new(0, LEN).ok().map(Landing::on_gpu)).unwrap();
        engine.on(0, |_, message| assert_eq!(message.landing().unwrap().1, LEN)).unwrap();
        let (region, buffer) =
            (engine.allocate_on_gpu(0, LEN).unwrap(), Memory::new(0, LEN).unwrap());
        let remotes = open_all(&job, ctx, &region);
        let other = &remotes[1 - job.rank()];
        let error = (0..).find_map(|round| {
            let started = (0..3).try_for_each(|_| step(ctx, other, &buffer));
            if job.rank() == 1 && round == 1 {
                ctx.progress().unwrap();
                raise(Signal::SIGKILL).unwrap();
            }
            started.and(ctx.flush_all()).err()
        });
        assert!(matches!(error, Some(Error::PeerLost { rank: 1, .. })), "{error:?}");
        assert!(matches!(step(ctx, other, &buffer), Err(Error::PeerLost { rank: 1, .. })));

        // Nothing of the dead rank's keeps a region, and the GPU still works.
        drop(region);
        let (region, data) = (engine.allocate_on_gpu(0, LEN).unwrap(), upload(0, &pattern(1, LEN)));
        buffer.write(0, &download(&data)).unwrap();
        put(ctx, &engine.remote(region.key()).unwrap(), &buffer).and(ctx.flush(0)).unwrap();
        assert!(bytes_of(&region, 0, LEN) == pattern(1, LEN));
    });
    outputs.iter().for_each(|output| assert_eq!(output.finished(), [0], "{output}"));
}

fn put(ctx: &mut Context, to: &Remote, buffer: &Memory) -> ferry::Result<()> {
    // SAFETY: the memory outlives the next flush, as it does below.
    unsafe { ctx.start_put(to, 0, buffer.as_ptr(), LEN, None) }
}

#[test]
fn during_puts() {
    survive(put);
}

#[test]
fn during_gets() {
    // SAFETY: as for a put.
    survive(|ctx, from, buffer| unsafe { ctx.start_get(from, 0, buffer.as_ptr(), LEN, None) });
}

#[test]
fn during_messages() {
    // SAFETY: the memory outlives the rank that reads it.
    survive(|ctx, to, buffer| unsafe { ctx.message(to.rank(), 0).start(buffer.as_ptr(), LEN) });
}
