//! Futures under tokio, whose event loop also drives the context: `ferry run -n 2 -- under_tokio`.

use ferry::{AtomicOp, Job, Port, Remote, RemoteKey, SharedContext, Tag};
use std::convert::Infallible;
use tokio::io::{Interest, unix::AsyncFd};
use zerocopy::{FromBytes, IntoBytes};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const GREETING: Tag = 0;

/// Makes progress whenever the context needs it. No turn is held across an `await`.
async fn drive(context: &SharedContext) -> Result<Infallible> {
    let descriptor = context.lock()?.descriptor()?;
    // SAFETY: an `OwnedFd` stays open, and stays the same, until it is dropped.
    let descriptor = unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE)? };
    loop {
        context.lock()?.progress()?;
        let time = context.lock()?.prepare_to_sleep()?;
        if time.is_zero() {
            tokio::task::yield_now().await;
        } else if let Ok(ready) = tokio::time::timeout(time, descriptor.readable()).await {
            ready?.clear_ready();
        }
    }
}

async fn visit(context: &SharedContext, theirs: &Remote) -> Result<()> {
    let put = context.lock()?.put_async(theirs, 8, *b"hello");
    let add = context.lock()?.fetch_atomic_async(theirs, 0, AtomicOp::Add, 1u64);
    let (_, visits) = tokio::try_join!(put, add)?;

    let get = context.lock()?.get_async(theirs, 8, vec![0; 5]);
    let word = get.await?;
    let to = Port::new(theirs.rank(), context.id());
    let handled = context.lock()?.message(to, GREETING).send_async(word);
    handled.await?;
    println!("rank {} had {visits} visits before", theirs.rank());
    Ok(())
}

/// Runs one rank.
pub fn main() -> Result<()> {
    let job = Job::init("")?;
    let (mut ctx, engine, me) = (job.context()?, job.engine(), job.rank());
    let greeted = std::sync::Arc::new(tokio::sync::Notify::new());
    let notice = greeted.clone();
    engine.on(GREETING, move |_, message| {
        println!("rank {me} hears {}", String::from_utf8_lossy(message.payload()));
        notice.notify_one();
    })?;
    let ours = engine.expose(vec![0u64; 2])?;
    let keys = job.world().allgather(&mut ctx, ours.key().as_bytes())?;
    let key = RemoteKey::read_from_bytes(&keys[(me + 1) % job.size()]).map_err(|_| "no key")?;
    let (theirs, shared) = (engine.remote(key)?, engine.shared_context(1)?);

    let work = async {
        visit(&shared, &theirs).await?;
        greeted.notified().await;
        Ok(())
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        tokio::select! {
            Err(error) = drive(&shared) => Err(error),
            outcome = work => outcome,
        }
    })?;
    Ok(job.finalize(ctx)?)
}
