//! Saying what a wait is for, once it has made no progress for `stall_warning`.

use super::{Context, Needs};
use crate::base::backoff::StallTimer;
use crate::base::{Rank, procfs};
use crate::endpoint::{Endpoint, Endpoints};
use std::sync::atomic::Ordering::Relaxed;

/// A warning names no more ranks or endpoints than this.
const MOST_NAMED: usize = 16;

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
pub(super) struct StalledWait {
    timer: StallTimer,
    /// Those of the context's operations, and how many messages it has handled.
    advances: (u64, u64),
    is_prepared: bool,
}

impl StalledWait {
    pub(super) fn check(&mut self, context: &mut Context, needs: Needs<'_>) {
        let (rank, after) =
            (context.core.process().rank, context.core.process().config.stall_warning);
        if let Needs::Ranks { next: next @ [_, ..], subject, .. } = needs {
            if self.timer.waited() > after / 2 && !std::mem::replace(&mut self.is_prepared, true) {
                subject.inspect(|subject| subject.prepare(context));
            }
            let core = &*context.core;
            return self.timer.warn_if_due(rank, after, || {
                let first_to = |rank| {
                    core.endpoints
                        .table
                        .all
                        .iter()
                        .find(|it| it.link.peer.rank == rank && !it.link.is_idle())
                };
                let others = next.iter().filter(|&&it| it != rank || next.len() == 1);
                let ranks =
                    list(others.map(|&rank| describe(&core.endpoints, rank, first_to(rank))));
                let note = core.dispatcher.describe(core.process());
                match subject {
                    Some(subject) => format!("{}; it depends on {ranks}{note}", subject.describe()),
                    None => ranks + &note,
                }
            });
        }
        let core = &*context.core;
        let is_idle_server = matches!(needs, Needs::Anyone(_))
            && core.process().peers.is_server.load(Relaxed)
            && !core.endpoints.has_work();
        let handled = core.endpoints.io.res.counters.delivered.get();
        let before = std::mem::replace(&mut self.advances, (core.endpoints.advances(), handled));
        if is_idle_server || before != self.advances {
            self.timer = StallTimer::default();
        }
        self.timer.warn_if_due(rank, after, || {
            let (id, needed) = (core.info.id, describe_needs(&core.endpoints));
            let what = match needs {
                Needs::Anyone(tag) => {
                    let what =
                        tag.map_or(String::new(), |tag| format!("a message with tag {tag} from "));
                    let also = if needed.is_empty() { "" } else { ", which also needs " };
                    format!("{what}any rank, on context {id}{also}{needed}")
                }
                _ if needed.is_empty() => format!("operations that are not on its context {id}"),
                _ => format!("operations of context {id}, which need {needed}"),
            };
            what + &core.dispatcher.describe(core.process())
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

fn describe(endpoints: &Endpoints, rank: Rank, endpoint: Option<&Endpoint>) -> String {
    let process = &endpoints.io.res.process;
    let lane = endpoint.map(|it| format!(" over {}", process.lanes[it.link.rail.lane].label()));
    let is_stopped = process
        .peer(rank)
        .is_ok_and(|peer| peer.is_neighbour && procfs::is_stopped(peer.record.pid));
    let note = if is_stopped { " (its process is stopped)" } else { "" };
    format!("rank {rank}{}{note}", lane.unwrap_or_default())
}

fn describe_needs(endpoints: &Endpoints) -> String {
    list(endpoints.table.all.iter().filter(|it| it.link.is_alive()).filter_map(|it| {
        let has_credit = it.link.queue.poll_class(endpoints.io.res.window).is_some();
        let need = match () {
            () if it.link.is_connecting() => "an answer to a greeting from".into(),
            () if it.requests.is_owed_answers() => "replies from".into(),
            () if has_credit => "room in the queue of".into(),
            () if it.has_unsent() || it.awaits_report() => {
                format!("progress on context {} of", it.link.port().context)
            }
            () => return None,
        };
        Some(format!("{need} {}", describe(endpoints, it.link.peer.rank, Some(it))))
    }))
}
