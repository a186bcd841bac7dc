//! Futures, on an executor that does nothing but park.

use crate::Count;
use crate::common::{ALWAYS_CMA, Launch, Memory, Traffic, bytes_of, eventually, patience, pattern};
use ferry::{AtomicOp, Counter, Error, Port};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};

struct Signal(mpsc::Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        // Nobody listens once the future is ready.
        let _ = self.0.send(());
    }
}

fn block_on<T>(future: impl Future<Output = T> + Send) -> T {
    let ((sender, woken), mut future) = (mpsc::channel(), std::pin::pin!(future));
    let waker = Waker::from(Arc::new(Signal(sender)));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => woken.recv_timeout(patience()).unwrap(),
        }
    }
}

#[test]
fn each_operation_can_be_awaited_with_only_the_progress_thread_at_work() {
    Launch::new(2).config(ALWAYS_CMA).run(|job, ctx, set| {
        let (other, shared) = (1 - job.rank(), job.engine().shared_context(1).unwrap());
        let handled =
            Count::handling(job, 0, |_, it, _| assert!(it.payload() == pattern(1, 300_000)));
        let _desk = job.engine().spawn_pollers(1, &[2]).unwrap();
        let turn = || shared.lock().unwrap();
        for memory in Memory::BOTH {
            let (_region, remotes) = memory.share(job, ctx, 400_000);
            let (to, traffic) = (&remotes[other], Traffic::from_now(job.engine()));
            block_on(async {
                let put = turn().put_async(to, 8, pattern(1, 300_000));
                let add = turn().fetch_atomic_async(to, 0, AtomicOp::Add, 5u32);
                assert_eq!(add.await.unwrap(), 0);
                let mut buffer = put.await.unwrap();
                buffer.fill(0);
                let get = turn().get_async(to, 8, buffer);
                let swap = turn().compare_swap_async(to, 0, 5u32, 6);
                assert_eq!(swap.await.unwrap(), 5);
                let data = get.await.unwrap();
                traffic.assert_on(&[memory.bulk_lane(set)], Counter::Puts);
                let sent = turn().message(Port::new(other, 2), 0).send_async(data);
                sent.await.unwrap();

                let outside = turn().get_async(to, 400_000, [0; 1]);
                assert!(matches!(outside.await, Err(Error::OutOfBounds { .. })));
                let nowhere = turn().message(9, 0).send_async([]);
                assert!(matches!(nowhere.await, Err(Error::NoSuchRank { .. })));
            });
            assert_eq!(ctx.fetch_atomic_async(to, 0, AtomicOp::Load, 0u32).wait(ctx).unwrap(), 6);
            job.world().barrier(ctx).unwrap();
        }
        assert_eq!(handled.get(), 2);
    });
}

/// Wipes itself when it is dropped, so that too early a drop shows.
struct Watched(Vec<u8>, Count);

impl AsRef<[u8]> for Watched {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl AsMut<[u8]> for Watched {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        std::hint::black_box(&mut self.0).fill(0);
        self.1.add();
    }
}

#[test]
fn a_dropped_future_goes_on_and_frees_its_buffer_afterwards() {
    Launch::new(2).config(ALWAYS_CMA).run(|job, ctx, _| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 500_000);
        let (other, dropped, data) = (1 - job.rank(), Count::default(), pattern(1, 500_000));
        let buffer = || Watched(data.clone(), dropped.clone());
        // Nothing leaves a new context before it has made progress.
        let mut fresh = job.context().unwrap();
        drop(fresh.put_async(&remotes[other], 0, buffer()));
        drop(fresh.get_async(&remotes[other], 0, buffer()));
        drop(fresh.message(other, 0).send_async(buffer()));
        assert_eq!(dropped.get(), 0);
        drop(fresh);
        assert!(ctx.recv(0).unwrap().payload() == data);
        ctx.send_queued();
        eventually("the buffers to be dropped", || dropped.get() == 3);
        job.quiesce(ctx).unwrap();
        assert!(bytes_of(&region, 0, 500_000) == data);
    });
}
