//! The keys to a peer's region. Its owner registers it when somebody first asks for them, and a
//! [`Remote`] and its clones keep the answer.

use crate::memory::LaneKeys;
use crate::rdma::Answer;
use crate::uct::{NicKey, Place};
use crate::wire::{Request, verb};
use crate::{Completion, Context, Remote, Result};
use std::sync::{Arc, OnceLock};
use zerocopy::FromBytes;

#[derive(Default)]
pub(crate) struct RemoteKeys {
    /// By the owner's lane.
    known: OnceLock<Vec<Option<Entrance>>>,
    /// Requests for them that nobody waits for, by context: each advances only with its own.
    asked: parking_lot::Mutex<Vec<(usize, Completion)>>,
}

#[derive(Clone, Copy)]
pub(super) struct Entrance {
    pub(super) key: NicKey,
    pub(super) witness: Place,
}

impl Remote {
    /// `None` until the owner has answered, and if it could not register the region.
    #[inline]
    pub(super) fn entrance(&self, owners_lane: usize) -> Option<Entrance> {
        *self.nic_keys.as_ref()?.known.get()?.get(owners_lane)?
    }
}

impl Context {
    /// Asks for the keys unless this context has. True once a transfer would not wait for them.
    pub(crate) fn ask_for_keys(&mut self, to: &Remote) -> bool {
        let Some(keys) = to.nic_keys.as_ref().filter(|keys| keys.known.get().is_none()) else {
            return true;
        };
        if let Some((_, asked)) = keys.asked.lock().iter().find(|it| it.0 == self.id()) {
            return asked.is_done();
        }
        let done = Completion::new();
        // A failure comes again with the operation that needs them.
        let failed = self.request_keys(to, keys, &done).is_err();
        keys.asked.lock().push((self.id(), done));
        failed
    }

    pub(super) fn wait_for_keys(&mut self, to: &Remote) -> Result<()> {
        match to.nic_keys.as_ref().filter(|keys| keys.known.get().is_none()) {
            Some(keys) => self.blocking(|context, done| context.request_keys(to, keys, done)),
            None => Ok(()),
        }
    }

    #[cold]
    fn request_keys(
        &mut self,
        to: &Remote,
        keys: &Arc<RemoteKeys>,
        done: &Completion,
    ) -> Result<()> {
        let id = self.stream_to(to)?;
        self.make_room(id)?;
        // Keys of one transport unpack alike on any of its devices.
        let domains = Vec::from_iter(to.peer.record.lanes.iter().map(|theirs| {
            let ours =
                self.engine().lanes.iter().find(|ours| ours.device.transport == theirs.transport);
            ours.map(|ours| ours.device.domain.clone())
        }));
        let reply_len = (domains.len() * size_of::<LaneKeys>()) as u32;
        let keys = keys.clone();
        let keep = move |reply: &[u8]| {
            let lanes = reply.chunks(size_of::<LaneKeys>()).flat_map(LaneKeys::read_from_bytes);
            let entrances = lanes.zip(&domains).map(|(lane, domain)| {
                let domain = domain.as_ref().filter(|_| lane.witness != 0)?;
                let witness =
                    Place { address: lane.witness, key: NicKey::unpack(domain, lane.witness_key)? };
                Some(Entrance { key: NicKey::unpack(domain, lane.key)?, witness })
            });
            keys.known.get_or_init(|| entrances.collect());
        };
        let request = Request { reply_len, ..Request::to(to, verb::KEYS, 0) };
        // SAFETY: there is no body, and the answer owns what it writes to.
        unsafe { self.core.append(id, request, Answer::With(Box::new(keep)), Some(done)) }.map(drop)
    }
}
