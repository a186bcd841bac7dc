//! Ending in order: nobody leaves while another still needs it.

use super::Job;
use super::quiescence::Wave;
use crate::{Context, Error, Result};
use std::time::{Duration, Instant};

/// How long messages may lie in contexts that their holders no longer progress.
const PATIENCE: Duration = Duration::from_secs(5);

impl Job {
    /// Ends the job. Collective: it serves peers and runs handlers until every rank has called it,
    /// every operation is done, and every message is delivered.
    ///
    /// Drop the other private contexts first; it drives those, and the shared ones.
    pub fn finalize(self, mut context: Context) -> Result<()> {
        crate::base::fork::check()?;
        context.core.serves_all = true;
        context.flush_all()?;
        self.drain_messages(&mut context)?;
        // Handlers may have started more.
        context.flush_all()?;
        self.flush_idle_contexts(&mut context)?;
        self.world.barrier(&mut context)?;
        self.engine.0.common.loss_listeners.mute();
        // Nothing is needed of anybody now. This one only keeps connections from closing under
        // the last messages of the one before, so a rank that has left already is no failure.
        match self.world.barrier(&mut context) {
            Ok(()) | Err(Error::PeerLost { .. }) => {}
            Err(error) => return Err(error),
        }
        drop(context);
        drop(self.engine);
        Ok(self.bootstrap.into_inner().finalize()?)
    }

    /// Ends every rank at once, and has the launcher exit with `status`, which may be 0. It is not
    /// collective. Standard output and error are flushed, and no exit handler runs.
    pub fn abort(&self, status: i32) -> ! {
        self.bootstrap.lock().abort(status)
    }

    fn flush_idle_contexts(&self, context: &mut Context) -> Result<()> {
        context.wait_until(|| {
            self.engine.0.contexts.drive_idle();
            self.engine.0.contexts.idle_are_flushed()
        })
    }

    /// Unlike quiescence, this puts up with messages that nobody receives.
    fn drain_messages(&self, context: &mut Context) -> Result<()> {
        let (mut last, mut changed) = (None, Instant::now());
        loop {
            context.progress()?;
            context.core.let_senders_finish();
            self.engine.0.contexts.drive_idle();
            let abandoned =
                changed.elapsed() > PATIENCE && self.engine.0.contexts.count_private() > 1;
            let Wave { sent, delivered, flags: abandoned, .. } = self.wave(context, abandoned)?;
            if last.replace((sent, delivered)) != Some((sent, delivered)) {
                changed = Instant::now();
            } else if sent == delivered {
                return Ok(());
            } else if abandoned > 0 {
                let lost = sent.saturating_sub(delivered);
                return Err(Error::Invalid(format!(
                    "{lost} messages are stuck in contexts that nobody progresses; drop every other private context before `finalize`"
                )));
            }
        }
    }
}
