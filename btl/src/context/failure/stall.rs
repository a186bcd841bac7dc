//! Saying what a wait is for, once it has made no progress for `stall_warning`.

use crate::context::link::Link;
use crate::context::{Context, Core, Needs};
use crate::{Engine, Rank, procfs};

use std::time::{Duration, Instant};

/// A warning names no more ranks or links than this.
const MOST_NAMED: usize = 16;

/// The clock of one wait, for a layer that waits in a loop of its own. Make a new one whenever the
/// wait advances.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stall {
    since: Option<Instant>,
    warnings: u32,
}

impl Stall {
    /// Logs a warning that this rank waits for `what`, once `stall_warning` has passed since the
    /// first call, and again whenever that time has doubled. With no logger it goes to standard
    /// error. It reads the clock.
    pub fn warn_if_due(&mut self, engine: &Engine, what: impl FnOnce() -> String) {
        let waited = self.waited();
        if waited > engine.config.stall_warning.saturating_mul(1 << self.warnings.min(31)) {
            self.warnings += 1;
            let (rank, seconds) = (engine.rank(), waited.as_secs_f64());
            crate::report::warning(format_args!(
                "rank {rank} has waited {seconds:.1} s for {}",
                what()
            ));
        }
    }

    fn waited(&mut self) -> Duration {
        self.since.get_or_insert_with(Instant::now).elapsed()
    }
}

/// What a wait for ranks is about.
pub(crate) trait Subject {
    fn describe(&self) -> String;

    /// Called once, well before the first warning.
    fn prepare(&self, _: &mut Context) {}
}

impl<F: Fn() -> String> Subject for F {
    fn describe(&self) -> String {
        self()
    }
}

#[derive(Default)]
pub(in crate::context) struct StalledWait {
    stall: Stall,
    standing: u64,
    is_prepared: bool,
}

impl StalledWait {
    pub(in crate::context) fn look(&mut self, context: &mut Context, needs: Needs<'_>) {
        let engine = context.engine().clone();
        if let Needs::Ranks { next: next @ [_, ..], subject, .. } = needs {
            let is_time = self.stall.waited() > engine.config.stall_warning / 2;
            if is_time && !std::mem::replace(&mut self.is_prepared, true) {
                subject.inspect(|subject| subject.prepare(context));
            }
            return self.stall.warn_if_due(&engine, || {
                let ranks = list(next.iter().map(|&rank| context.core.describe_rank(rank)));
                let note = context.core.describe_held();
                match subject {
                    Some(subject) => format!("{}; it depends on {ranks}{note}", subject.describe()),
                    None => ranks + &note,
                }
            });
        }
        let standing = context.core.sum_of_standings();
        if std::mem::replace(&mut self.standing, standing) != standing {
            self.stall = Stall::default();
        }
        self.stall.warn_if_due(&engine, || {
            let (id, links) = (context.id(), context.core.describe_links());
            let what = match needs {
                Needs::Anyone if links.is_empty() => format!("any rank, on context {id}"),
                Needs::Anyone => format!("any rank, on context {id}, which also needs {links}"),
                _ if links.is_empty() => format!("operations that are not on its context {id}"),
                _ => format!("operations of context {id}, which need {links}"),
            };
            what + &context.core.describe_held()
        });
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    let mut items = items.fuse();
    let named = Vec::from_iter(items.by_ref().take(MOST_NAMED)).join(", ");
    match items.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

impl Core {
    /// Changes when an operation of this context advances, or it handles a message.
    fn sum_of_standings(&mut self) -> u64 {
        (0..self.links.len()).fold(self.info.counters.delivered.get(), |sum, id| {
            let unsent = self.links[id].outbox.backlog() as u64;
            sum.wrapping_add(self.frames_done(id)).wrapping_sub(unsent)
        })
    }

    fn describe_rank(&self, rank: Rank) -> String {
        let link = self.links.iter().find(|link| link.peer.rank == rank);
        self.describe(rank, link)
    }

    fn describe(&self, rank: Rank, link: Option<&Link>) -> String {
        let lane = link.map(|link| format!(" over {}", self.engine.lanes[link.lane].label()));
        let peer = self.engine.peer(rank).ok().filter(|peer| peer.is_neighbour);
        let is_stopped = peer.is_some_and(|peer| procfs::is_stopped(peer.record.pid));
        let note = if is_stopped { " (its process is stopped)" } else { "" };
        format!("rank {rank}{}{note}", lane.unwrap_or_default())
    }

    fn describe_links(&mut self) -> String {
        list((0..self.links.len()).filter_map(|id| {
            let (is_owed, link) = (self.is_owed_answers(id), &self.links[id]);
            let need = match () {
                () if !link.is_alive() => return None,
                () if !link.is_open() && !link.is_for_rdma => "an answer to a greeting from".into(),
                () if is_owed => "replies from".into(),
                () if link.is_backed_up() => "room in the queue of".into(),
                () if link.outbox.is_waiting() || link.outbox.awaits_report() => {
                    format!("progress on context {} of", link.context)
                }
                () => return None,
            };
            Some(format!("{need} {}", self.describe(link.peer.rank, Some(link))))
        }))
    }
}
