//! Messages, RDMA and atomics. Each thread has a zone and a counter of its own in every region.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use fastrand::Rng;
use ferry::{
    AtomicOp, Context, Job, Landing, Message, Port, Region, Remote, RemoteKey, Tag, device,
};
use zerocopy::{FromBytes, IntoBytes};

use super::worker::{FIRST_CONTEXT, Kind, Shared, Stop, check, size};
use crate::buffer::Buffer;

const TAG: Tag = 0;
const ZONE_BITS: u32 = 18;
/// A thread's counter, then its bytes. The first zone's counter is everybody's.
const ZONE: usize = 64 + (1 << ZONE_BITS);

fn filled(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

#[derive(Default)]
struct Inbox {
    /// By receiving context and sender.
    expected: Mutex<HashMap<(usize, Port), u64>>,
    received: AtomicU64,
    mismatch: OnceLock<String>,
}

impl Inbox {
    fn check(&self, context: usize, message: &Message) -> Option<()> {
        let [number, seed, len] = <[u64; 3]>::read_from_bytes(message.header()).ok()?;
        let mut expected = self.expected.lock().ok()?;
        let due =
            std::mem::replace(expected.entry((context, message.source())).or_default(), number + 1);
        drop(expected);
        self.received.fetch_add(1, Relaxed);
        let mut payload = message.payload().to_vec();
        if let Some((at, len)) = message.landing() {
            payload.resize(len, 0);
            // SAFETY: the message owns its landing.
            unsafe { device::copy(at, payload.as_mut_ptr(), len) }.ok()?;
        }
        (due == number && payload == filled(seed, len as usize)).then_some(())
    }
}

pub struct Exposed {
    /// One that the engine allocated, one of the caller's, and perhaps one on the GPU.
    regions: Vec<Region>,
    /// All of each rank in turn.
    pub remotes: Vec<Remote>,
    inbox: Arc<Inbox>,
}

impl Exposed {
    pub fn new(
        job: &Job,
        context: &mut Context,
        threads: usize,
        gpu: Option<usize>,
    ) -> Result<Self, Stop> {
        let (engine, len) = (job.engine(), (job.size() * threads + 1) * ZONE);
        let mut regions = vec![engine.allocate(len)?, engine.expose(vec![0u64; len / 8])?];
        if let Some(gpu) = gpu {
            regions.push(engine.allocate_on_gpu(gpu, len)?);
            engine.place(TAG, move |it| {
                let memory = (it.len % 2 == 0).then(|| device::Memory::new(gpu, it.len))?;
                memory.ok().map(Landing::on_gpu)
            })?;
        }
        let keys = Vec::from_iter(regions.iter().map(Region::key));
        let keys = job.world().allgather(context, keys.as_bytes())?.concat();
        let keys = keys.chunks(size_of::<RemoteKey>()).flat_map(RemoteKey::read_from_bytes);
        let remotes = keys.map(|key| engine.remote(key)).collect::<ferry::Result<_>>()?;
        let inbox = Arc::<Inbox>::default();
        let ours = inbox.clone();
        engine.on(TAG, move |context, message| {
            if ours.check(context.id(), message).is_none() {
                ours.mismatch.get_or_init(|| format!("{message:?} is damaged or out of order"));
            }
        })?;
        Ok(Self { regions, remotes, inbox })
    }

    pub fn check_messages(&self) -> Result<(), Stop> {
        self.inbox.mismatch.get().map_or(Ok(()), |what| Err(Stop::Mismatch(what.clone())))
    }
}

/// What one thread has done so far.
pub struct Traffic<'a> {
    shared: &'a Shared<'a>,
    zone: usize,
    sent: HashMap<Port, u64>,
    /// By remote.
    added: Vec<u64>,
}

impl<'a> Traffic<'a> {
    pub fn new(shared: &'a Shared<'a>, number: usize) -> Self {
        Self {
            shared,
            zone: (number + 1) * ZONE,
            sent: HashMap::new(),
            added: vec![0; shared.exposed.remotes.len()],
        }
    }

    pub fn send(&mut self, context: &mut Context, random: &mut Rng) -> Result<(), Stop> {
        let thread = random.usize(..self.shared.threads);
        let to = Port::new(random.usize(..self.shared.job.size()), FIRST_CONTEXT + thread);
        let (number, seed, len) =
            (self.sent.entry(to).or_default(), random.u64(..), size(random, 19));
        let header = [*number, seed, len as u64];
        match Buffer::new(self.shared.gpu.filter(|_| random.bool()), filled(seed, len))? {
            Buffer::Host(bytes) => context.send(to, TAG, header.as_bytes(), &bytes),
            // SAFETY: the memory outlives the call.
            Buffer::Device(memory) => unsafe {
                context.message(to, TAG).header(header.as_bytes()).send_from(memory.as_ptr(), len)
            },
        }?;
        *number += 1;
        Ok(())
    }

    pub fn transfer(&mut self, context: &mut Context, random: &mut Rng) -> Result<(), Stop> {
        let (remotes, len) = (&self.shared.exposed.remotes, size(random, ZONE_BITS));
        let (remote, offset) =
            (&remotes[random.usize(..remotes.len())], self.zone + random.usize(8..64));
        let bytes = filled(random.u64(..), len);
        let mut buffer = |bytes| Buffer::new(self.shared.gpu.filter(|_| random.bool()), bytes);
        let (mut from, mut back) = (buffer(bytes.clone())?, buffer(vec![0; len])?);
        let rank = remote.rank();
        // SAFETY: each flush is waited for, whatever became of the start.
        unsafe {
            match from.on_host() {
                Some(from) => context.put(remote, offset, from),
                None => context
                    .start_put(remote, offset, from.parts().0, len, None)
                    .and(context.flush_local(Some(rank))),
            }?;
            if random.bool() { context.fence() } else { context.flush(rank) }?;
            match back.on_host() {
                Some(back) => context.get(remote, offset, back),
                None => context
                    .start_get(remote, offset, back.parts().0, len, None)
                    .and(context.flush_local(Some(rank))),
            }?;
        }
        check(back.read()? == bytes, || format!("{len} bytes came back changed from {remote:?}"))
    }

    pub fn add(&mut self, context: &mut Context, random: &mut Rng) -> Result<(), Stop> {
        let (index, amount) = (random.usize(..self.added.len()), random.u64(..));
        let (remote, added) = (&self.shared.exposed.remotes[index], &mut self.added[index]);
        context.atomic(remote, 0, AtomicOp::Add, 1u64)?;
        let old = context.fetch_atomic(remote, self.zone, AtomicOp::Add, amount)?;
        let expected = std::mem::replace(added, old.wrapping_add(amount));
        check(old == expected, || format!("a counter of {remote:?} is {old} and not {expected}"))
    }
}

/// Every message has been handled once, and every addition has counted. Collective.
pub fn check_totals(shared: &Shared<'_>, context: &mut Context) -> Result<(), Stop> {
    let reopen = |thread| shared.job.engine().context_at(FIRST_CONTEXT + thread);
    let mut receivers = (0..shared.threads).map(reopen).collect::<ferry::Result<Vec<_>>>()?;
    let start = std::time::Instant::now();
    while !shared.job.is_quiescent(context)? {
        shared.exposed.check_messages()?;
        check(start.elapsed() < super::STUCK_AFTER, || "a message has never arrived".into())?;
        receivers.iter_mut().try_for_each(|receiver| receiver.progress().map(drop))?;
    }
    let (exposed, count) = (&shared.exposed, |kind| shared.counts[kind as usize].load(Relaxed));
    let mut totals =
        [count(Kind::Message), exposed.inbox.received.load(Relaxed), count(Kind::Atomic), 0];
    for region in &exposed.regions {
        let mut sum = 0u64;
        region.read(0, sum.as_mut_bytes())?;
        totals[3] += sum;
    }
    shared.job.world().allreduce(context, &mut totals, u64::wrapping_add)?;
    let [sent, received, added, counted] = totals;
    exposed.check_messages()?;
    check(sent == received, || format!("{sent} messages were sent and {received} received"))?;
    check(added == counted, || format!("{added} additions gave a sum of {counted}"))
}
