//! Progress in tokio's event loop.

use crate::{Error, Result, SharedContext};
use std::convert::Infallible;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

impl SharedContext {
    /// Makes progress whenever this context needs it, and sleeps in tokio's event loop between. Run it
    /// beside the tasks that await the context's futures. It needs the crate's feature `tokio`, and a
    /// runtime with I/O and time.
    ///
    /// It ends only with an error of [`progress`](crate::Context::progress), after which it may be run again.
    pub async fn drive(&self) -> Result<Infallible> {
        let failed = |cause| Error::system("wait in tokio's event loop", cause);
        let descriptor = self.lock()?.descriptor()?;
        // SAFETY: an `OwnedFd` stays open, and stays the same, until it is dropped.
        let descriptor = unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }
            .map_err(|it| failed(std::io::Error::from(it)))?;
        loop {
            let time = self.lock().and_then(|mut turn| match turn.progress()? {
                0 => turn.prepare_to_sleep(),
                _ => Ok(std::time::Duration::ZERO),
            })?;
            if time.is_zero() {
                tokio::task::yield_now().await;
            } else if let Ok(ready) = tokio::time::timeout(time, descriptor.readable()).await {
                ready.map_err(failed)?.clear_ready();
            }
        }
    }
}
