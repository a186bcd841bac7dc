//! Futures under tokio, whose event loop also drives the context: `ferry run -n 2 -- under_tokio`.

use ferry::{AtomicOp, Job, Port, Remote, RemoteKey, SharedContext, Tag};
use zerocopy::{FromBytes, IntoBytes};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const GREETING: Tag = 0;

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
        Result::Ok(())
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        tokio::select! {
            Err(error) = shared.drive() => Err(error.into()),
            outcome = work => outcome,
        }
    })?;
    Ok(job.finalize(ctx)?)
}
