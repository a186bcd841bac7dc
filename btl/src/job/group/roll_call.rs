//! Who is missing from a collective. A member knows only whom its own step waits for, and that one
//! may be waiting too. So members that have waited long say so to those that follow them.

use super::Group;
use crate::context::Subject;
use crate::engine::mailbox::{self, Envelope};
use crate::{Context, Port};
use zerocopy::IntoBytes;

/// Each member tells this many, which in a small group is all.
const AUDIENCE: usize = 64;

pub(super) struct RollCall<'a> {
    pub(super) group: &'a Group,
    pub(super) name: &'static str,
    pub(super) envelope: &'a Envelope,
}

impl RollCall<'_> {
    fn distances(&self) -> std::ops::Range<usize> {
        1..self.group.size().min(AUDIENCE + 1)
    }
}

impl Subject for RollCall<'_> {
    fn prepare(&self, context: &mut Context) {
        let Group { members, place, .. } = self.group;
        for distance in self.distances() {
            let to = Port::service(members[(place + distance) % members.len()]);
            // Whoever cannot be told lists this rank as missing.
            let _ = context.post(to, mailbox::PRESENT, self.envelope.as_bytes(), &[]);
        }
    }

    fn describe(&self) -> String {
        let (Group { members, place, engine, .. }, name) = (self.group, self.name);
        let size = members.len();
        let before = self.distances().map(|distance| members[(place + size - distance) % size]);
        let mut missing = Vec::from_iter(
            before.filter(|&rank| !engine.0.mailbox.is_present(rank, self.envelope)),
        );
        missing.sort_unstable();
        let among = match size > AUDIENCE + 1 {
            true => format!(" among the {AUDIENCE} before this one"),
            false => String::new(),
        };
        format!("the {name} of {size} ranks, from which ranks {missing:?}{among} are missing")
    }
}
