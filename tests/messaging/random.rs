//! Random sizes, priorities, ways and targets from several threads.

use crate::Count;
use crate::common::{Launch, Random, Traffic, pattern};
use ferry::{Completion, Context, Counter, Job, Lines, Port, Priority, Stage};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

const RANKS: usize = 3;
/// Threads send from these, and pollers have the others.
const SENDERS: [usize; 2] = [1, 2];
const CONTEXTS: usize = 5;
const MESSAGES: usize = 400;
const PRIORITIES: [Priority; 3] = [Priority::Urgent, Priority::Normal, Priority::Bulk];

/// One message of a sender's plan, which every rank can draw.
struct Planned {
    to: Vec<Port>,
    priority: Priority,
    bytes: std::ops::Range<usize>,
    way: usize,
}

fn plan(sender: Port) -> Vec<Planned> {
    let mut random = Random::new(sender.rank() * CONTEXTS + sender.context());
    let draw = |_| {
        let receivers = if random.below(8) == 0 { 3 } else { 1 };
        let port = |_| Port::new(random.below(RANKS), [0, 3, 4][random.below(3)]);
        let (to, start) = (Vec::from_iter((0..receivers).map(port)), random.below(1000));
        let (priority, bytes) = (PRIORITIES[random.below(3)], start..start + random.size(20));
        Planned { to, priority, bytes, way: random.below(12) }
    };
    (0..MESSAGES).map(draw).collect()
}

fn send_plan(ctx: &mut Context, noise: &[u8], called: &Count) {
    let done = Completion::new();
    for (number, Planned { to, priority, bytes, way }) in plan(ctx.port()).into_iter().enumerate() {
        let (header, data, called) = (number.to_ne_bytes(), &noise[bytes], called.clone());
        let mut message = ctx.multicast(&to, 0).header(&header).priority(priority);
        message = match way / 4 {
            0 => message.more(),
            1 => message.count(Stage::Remote, &done),
            _ => message.then(Stage::Local, move |_, it| _ = it.map(|()| called.add()).unwrap()),
        };
        let outcome = match way % 4 {
            0 => message.send(data),
            1 => message.send_owned(data.to_vec()),
            2 => message.gather(data.chunks(5000)),
            _ => message.lines(data, Lines { len: data.len(), stride: 0, count: 1 }),
        };
        outcome.unwrap();
    }
    ctx.wait(&done).unwrap();
}

fn exchange(job: &Job, ctx: &mut Context) -> Traffic {
    let senders = (0..RANKS).flat_map(|rank| SENDERS.map(|id| Port::new(rank, id)));
    let plans: Arc<HashMap<_, _>> = Arc::new(senders.map(|port| (port, plan(port))).collect());
    // By sender, receiver and priority: the numbers that must come, last first.
    let mut expected = HashMap::<_, Vec<_>>::new();
    for (&from, plan) in plans.iter() {
        for (number, planned) in plan.iter().enumerate().rev() {
            for &to in planned.to.iter().filter(|to| to.rank() == job.rank()) {
                expected.entry((from, to, planned.priority)).or_default().push(number);
            }
        }
    }
    let (expected, noise) = (Arc::new(Mutex::new(expected)), Arc::new(pattern(1, 2 << 20)));
    let (awaited, bytes, drawn) = (expected.clone(), noise.clone(), plans.clone());
    Count::handling(job, 0, move |ctx, message, _| {
        let channel = (message.source(), ctx.port(), message.priority());
        let number = awaited.lock().unwrap().get_mut(&channel).and_then(Vec::pop).unwrap();
        assert_eq!(message.header(), number.to_ne_bytes(), "on {channel:?}");
        assert!(message.payload() == &bytes[drawn[&channel.0][number].bytes.clone()]);
    });
    let (traffic, called) = (Traffic::from_now(job.engine()), Count::default());
    let pollers = job.engine().spawn_pollers(2, &[3, 4]).unwrap();
    let finishers = std::thread::scope(|scope| {
        let threads = SENDERS.map(|id| {
            let (activity, noise, called) = (job.engine().activity(), &noise, &called);
            scope.spawn(move || {
                send_plan(&mut job.engine().context_at(id).unwrap(), noise, called);
                drop(activity);
                // It finishes what the thread has left.
                job.engine().spawn_pollers(1, &[id]).unwrap()
            })
        });
        job.quiesce(ctx).unwrap();
        threads.map(|thread| thread.join().unwrap())
    });
    let own = SENDERS.iter().flat_map(|&id| &plans[&Port::new(job.rank(), id)]);
    assert_eq!(called.get(), own.filter(|planned| planned.way >= 8).count());
    finishers.into_iter().for_each(|poller| poller.stop().unwrap());
    pollers.stop().unwrap();
    assert!(expected.lock().unwrap().values().all(Vec::is_empty));
    job.engine().check_leaks().unwrap();
    traffic
}

#[test]
fn everything_arrives_whole_once_and_in_the_order_of_its_priority() {
    Launch::new(RANKS).run(|job, ctx, set| {
        let traffic = exchange(job, ctx);
        traffic.assert_on(&[set.lane()], Counter::Messages);
        assert_eq!(traffic.total(Counter::Rendezvous) > 0, set.reaches_own_memory());
    });
    let tight = "send_window=512k; send_queue=1; max_outstanding=2; rendezvous_threshold=30k";
    Launch::new(RANKS).mixed().config(tight).config("checksum=on").run(|job, ctx, set| {
        let lanes = ["tcp", "posix"];
        exchange(job, ctx).assert_on(&lanes[..1 + usize::from(set.maps())], Counter::Rendezvous);
    });
}
