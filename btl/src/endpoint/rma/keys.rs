//! The keys to a peer's region, for NICs and for GPUs. Its owner makes them when somebody first asks,
//! and a [`Remote`] and its clones keep the answers.

use crate::base::completion::Completion;
use crate::base::counters::Counter;
use crate::base::{Port, Result};
use crate::endpoint::{Answer, Endpoints, Peer, Process, Remote};
use crate::lane::{NicKey, Place};
use crate::memory::LaneKeys;
use crate::wire::{LONGEST_IPC_KEY, Piece, RemoteKey, Request, verb};
use ferry_modex::LaneAddress;
use parking_lot::{Mutex, RwLock};
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// By the owner's lane: the piece's key, and a word there that stays registered.
type NicKeys = Vec<Option<(NicKey, Place)>>;

/// What a GPU opens one allocation of a peer by.
pub(crate) struct IpcKey {
    /// Empty if it has none.
    pub(crate) bytes: Vec<u8>,
    /// A bit for each of our GPUs that has failed to open it.
    pub(crate) refused: AtomicU64,
}

/// What is known of each piece of a device's region, by the offset at which that ends.
struct Pieces<T>(RwLock<BTreeMap<u64, (Piece, T)>>);

impl<T> Default for Pieces<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<T> Pieces<T> {
    fn with<R>(&self, offset: usize, read: impl FnOnce(Piece, &T) -> R) -> Option<R> {
        let pieces = self.0.read();
        let (_, (piece, keys)) = pieces.range(offset as u64 + 1..).next()?;
        (piece.start <= offset as u64).then(|| read(*piece, keys))
    }
}

#[derive(Default)]
pub(crate) struct Keys {
    /// Host memory is one piece, which is read without a lock.
    whole: OnceLock<(Piece, NicKeys)>,
    for_nics: Pieces<NicKeys>,
    for_gpus: Pieces<Arc<IpcKey>>,
    /// The requests for them, by context: each advances only with its own.
    asked: Mutex<Vec<(usize, Completion)>>,
}

#[inline]
fn with_nic_keys<R>(
    remote: &Remote,
    offset: usize,
    read: impl FnOnce(Piece, &NicKeys) -> R,
) -> Option<R> {
    let keys = remote.keys.as_ref()?;
    match keys.whole.get() {
        Some((piece, whole)) => Some(read(*piece, whole)),
        None => keys.for_nics.with(offset, read),
    }
}

/// `None` until the owner has answered, and if it could not register the piece that has `offset`.
#[inline]
pub(crate) fn for_nic(
    remote: &Remote,
    offset: usize,
    owners_lane: usize,
) -> Option<(NicKey, Place)> {
    with_nic_keys(remote, offset, |_, keys| *keys.get(owners_lane)?)?
}

/// The piece that has `offset`, once its keys are known. Until then it asks for them, unless this
/// context has. A failure is returned once, and the next call asks again.
#[inline]
pub(crate) fn ask_for_nics(
    endpoints: &mut Endpoints,
    to: &Remote,
    offset: usize,
) -> Result<Option<Piece>> {
    let Some(keys) = &to.keys else {
        return Ok(Some(Piece { start: 0, end: to.key.len, detail: 0 }));
    };
    match with_nic_keys(to, offset, |piece, _| piece) {
        None => request_for_nics(endpoints, to, keys.clone(), offset).map(|()| None),
        known => Ok(known),
    }
}

#[cold]
fn request_for_nics(
    endpoints: &mut Endpoints,
    to: &Remote,
    keys: Arc<Keys>,
    offset: usize,
) -> Result<()> {
    let (process, peer, is_whole) =
        (endpoints.io.res.process.clone(), to.peer.clone(), !to.key.is_device());
    let len = peer.record.lanes.len() * size_of::<LaneKeys>();
    request(endpoints, to, (verb::KEYS, offset, len), move |piece, reply| {
        let lanes = reply.chunks(size_of::<LaneKeys>()).flat_map(LaneKeys::read_from_bytes);
        let known = unpack(&process, &peer, lanes);
        match is_whole {
            true => _ = keys.whole.get_or_init(|| (piece, known)),
            false => _ = keys.for_nics.0.write().insert(piece.end, (piece, known)),
        }
    })
}

fn unpack(process: &Process, owner: &Peer, lanes: impl Iterator<Item = LaneKeys>) -> NicKeys {
    let unpack = |(lane, theirs): (LaneKeys, &LaneAddress)| {
        let mut ours = process.lanes.iter().filter(|_| lane.witness != 0);
        let ours = ours.find(|ours| ours.transport == theirs.transport)?;
        let witness = Place { address: lane.witness, key: ours.unpack_key(lane.witness_key)? };
        Some((ours.unpack_key(lane.key)?, witness))
    };
    lanes.zip(&owner.record.lanes).map(unpack).collect()
}

/// A [`RemoteKey`] with the keys of its owner's NICs, so that a peer need not ask for those. It is
/// plain bytes: send it any way you like.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct LongKey {
    key: RemoteKey,
    /// For each NIC, a bit for each lane on it. All are 0 if the owner must be asked.
    lanes: [u32; 2],
    nics: [LaneKeys; 2],
}

impl LongKey {
    /// `by_lane` may be empty.
    pub(crate) fn new(key: RemoteKey, by_lane: &[LaneKeys]) -> Self {
        let mut long = Self::from(key);
        for (lane, keys) in by_lane.iter().enumerate().filter(|it| it.1.witness != 0) {
            let fits = |nic: &LaneKeys| [0, keys.witness].contains(&nic.witness);
            let Some(nic) = long.nics.iter().position(fits) else { return key.into() };
            (long.lanes[nic], long.nics[nic]) = (long.lanes[nic] | 1 << lane, *keys);
        }
        long
    }

    pub(crate) fn open(&self, process: &Process) -> Result<Remote> {
        let remote = Remote::open(process, self.key)?;
        if let Some(keys) = remote.keys.as_ref().filter(|_| self.lanes != [0; 2]) {
            let by_lane = (0..u32::BITS).map(|lane| {
                let nic = self.lanes.iter().position(|lanes| lanes >> lane & 1 != 0);
                nic.map(|nic| self.nics[nic]).unwrap_or_default()
            });
            let whole = Piece { start: 0, end: self.key.len, detail: 0 };
            keys.whole.get_or_init(|| (whole, unpack(process, &remote.peer, by_lane)));
        }
        Ok(remote)
    }
}

/// One without the keys of any NIC.
impl From<RemoteKey> for LongKey {
    fn from(key: RemoteKey) -> Self {
        Self { key, lanes: [0; 2], nics: Default::default() }
    }
}

impl std::fmt::Debug for LongKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("LongKey").field(&self.key).finish()
    }
}

/// As [`ask_for_nics`], for the key of a device's allocation.
pub(crate) fn ask_for_gpus(
    endpoints: &mut Endpoints,
    to: &Remote,
    offset: usize,
) -> Result<Option<(Piece, Arc<IpcKey>)>> {
    let keys = to.keys.clone().ok_or_else(|| to.stale())?;
    if let Some(known) = keys.for_gpus.with(offset, |piece, key| (piece, key.clone())) {
        return Ok(Some(known));
    }
    let keep = move |piece: Piece, reply: &[u8]| {
        let bytes = reply.get(..piece.detail as usize).unwrap_or_default().to_vec();
        let key = Arc::new(IpcKey { bytes, refused: AtomicU64::new(0) });
        keys.for_gpus.0.write().insert(piece.end, (piece, key));
    };
    request(endpoints, to, (verb::IPC_KEY, offset, LONGEST_IPC_KEY), keep).map(|()| None)
}

/// `keep` gets the piece, and the `len` bytes that follow it in the reply.
fn request(
    endpoints: &mut Endpoints,
    to: &Remote,
    (verb, offset, len): (u16, usize, usize),
    keep: impl FnOnce(Piece, &[u8]) + Send + 'static,
) -> Result<()> {
    let Some(mut asked) = to.keys.as_ref().map(|keys| keys.asked.lock()) else { return Ok(()) };
    let context = endpoints.io.res.context;
    if let Some(place) = asked.iter().position(|it| it.0 == context) {
        if !asked[place].1.is_done() {
            return Ok(());
        }
        asked.swap_remove(place).1.take_error()?;
    }
    let id = endpoints.to(Port::service(to.rank()))?;
    let (endpoint, io) = endpoints.get(id);
    if !endpoint.requests.has_room(&endpoint.link)? {
        return Ok(());
    }
    io.res.counters.note(endpoint.link.rail.lane, Counter::KeyRequests);
    let (done, hold) = (Completion::new(), io.res.completions.open());
    io.res.completions.listeners(&hold).counters.push(done.ticket());
    asked.push((context, done));
    let request =
        Request { reply_len: (size_of::<Piece>() + len) as u32, ..to.request(verb, offset) };
    let answer = Answer::With(Box::new(|reply| {
        Piece::read_from_prefix(reply)
            .into_iter()
            .zip([keep])
            .for_each(|((piece, rest), keep)| keep(piece, rest))
    }));
    // SAFETY: there is no body, and the answer owns what it writes to.
    unsafe { endpoint.requests.append(&mut endpoint.link, io, request, answer, Some(&hold)) };
    io.res.completions.finish(hold, Ok(()));
    Ok(())
}
