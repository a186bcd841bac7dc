//! The keys to a peer's region. Its owner registers it when somebody first asks for them, and a
//! [`Remote`] and its clones keep the answer.

use crate::base::completion::Completion;
use crate::base::{Port, Result};
use crate::endpoint::{Answer, Endpoints, Remote};
use crate::lane::{NicKey, Place};
use crate::memory::LaneKeys;
use crate::wire::{Request, verb};
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};
use zerocopy::FromBytes;

#[derive(Default)]
pub(crate) struct Keys {
    /// By the owner's lane: the region's key, and a word there that stays registered.
    known: OnceLock<Vec<Option<(NicKey, Place)>>>,
    /// The requests for them, by context: each advances only with its own.
    asked: Mutex<Vec<(usize, Completion)>>,
}

/// `None` until the owner has answered, and if it could not register the region.
#[inline]
pub(super) fn get(remote: &Remote, owners_lane: usize) -> Option<(NicKey, Place)> {
    *remote.nic_keys.as_ref()?.known.get()?.get(owners_lane)?
}

pub(crate) fn has_key(remote: &Remote, owners_lane: usize) -> bool {
    get(remote, owners_lane).is_some()
}

/// Asks for the keys unless this context has. True once a transfer would not wait for them. A
/// failure is returned once, and the next call asks again.
#[inline]
pub(crate) fn ask_for_keys(endpoints: &mut Endpoints, to: &Remote) -> Result<bool> {
    match to.nic_keys.as_ref().filter(|keys| keys.known.get().is_none()) {
        Some(keys) => request(endpoints, to, keys).map(|()| false),
        None => Ok(true),
    }
}

#[cold]
fn request(endpoints: &mut Endpoints, to: &Remote, keys: &Arc<Keys>) -> Result<()> {
    let (context, mut asked) = (endpoints.io.res.context, keys.asked.lock());
    if let Some(place) = asked.iter().position(|it| it.0 == context) {
        return if asked[place].1.is_done() {
            asked.swap_remove(place).1.take_error()
        } else {
            Ok(())
        };
    }
    let id = endpoints.to(Port::service(to.rank()))?;
    let (endpoint, io) = endpoints.get(id);
    if !endpoint.requests.has_room(&endpoint.link)? {
        return Ok(());
    }
    let (process, peer, keys) = (io.res.process.clone(), to.peer.clone(), keys.clone());
    let keep = move |reply: &[u8]| {
        let lanes = reply.chunks(size_of::<LaneKeys>()).flat_map(LaneKeys::read_from_bytes);
        let known = lanes.zip(&peer.record.lanes).map(|(lane, theirs)| {
            let ours = process
                .lanes
                .iter()
                .find(|ours| ours.transport == theirs.transport && lane.witness != 0)?;
            Some((
                ours.unpack_key(lane.key)?,
                Place { address: lane.witness, key: ours.unpack_key(lane.witness_key)? },
            ))
        });
        keys.known.get_or_init(|| known.collect());
    };
    let (done, hold) = (Completion::new(), io.res.completions.open());
    io.res.completions.listeners(&hold).counters.push(done.ticket());
    asked.push((context, done));
    let reply_len = (to.peer.record.lanes.len() * size_of::<LaneKeys>()) as u32;
    let request = Request { reply_len, ..to.request(verb::KEYS, 0) };
    // SAFETY: there is no body, and the answer owns what it writes to.
    unsafe {
        endpoint.requests.append(
            &mut endpoint.link,
            io,
            request,
            Answer::With(Box::new(keep)),
            Some(&hold),
        )
    };
    io.res.completions.finish(hold, Ok(()));
    Ok(())
}
