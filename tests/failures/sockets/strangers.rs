//! Whoever does not know an engine's secret changes nothing, and holds nothing for long.

use super::{isolated, open, sockets};
use crate::common::{
    FERRY, Memory, Random, Traffic, bytes_of, eventually, patience, pattern, record_relay, run,
    word_of,
};
use crate::surroundings::listening;
use ferry::{AtomicOp, Counter, Engine, Error};
use ferry_modex::Record;
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Mutex;

/// The first message of a handshake, and the second from the same end.
const GREETING: usize = 88;
const PROOF: usize = 32;

/// It ends the address of the tcp lane, which is the second.
fn secret_of(engine: &Engine) -> Vec<u8> {
    let address = Record::decode(engine.address()).unwrap().lanes.remove(1).iface_address;
    address[address.len() - 32..].to_vec()
}

/// The engine's address with another port, which comes first as three groups of seven bits.
fn redirected(engine: &Engine, port: u16) -> Vec<u8> {
    let mut record = Record::decode(engine.address()).unwrap();
    let groups = [port as u8 | 128, (port >> 7) as u8 | 128, (port >> 14) as u8];
    record.lanes[1].device_address[..3].copy_from_slice(&groups);
    record.encode().unwrap()
}

/// Sends the bytes, and waits until the engine has closed the connection.
fn be_turned_away(port: SocketAddr, bytes: &[u8]) {
    let mut stream = TcpStream::connect(port).unwrap();
    stream.set_read_timeout(Some(patience())).unwrap();
    let end = stream.write_all(bytes).and_then(|()| stream.read_to_end(&mut Vec::new()));
    assert!(!end.is_err_and(|error| error.kind() == ErrorKind::WouldBlock));
}

#[test]
fn a_recording_holds_no_secret_and_neither_it_nor_garbage_changes_memory() {
    let Some(launch) = isolated(1) else { return };
    launch.run_bare(|set| {
        let target = open(&set.config).unwrap();
        let (port, region) = (listening()[0], target.expose(vec![0u8; 4096]).unwrap());
        let (relay, data) = (TcpListener::bind("127.0.0.1:0").unwrap(), pattern(1, 4096));
        let mut secrets = vec![secret_of(&target)];
        let [there, back] = std::thread::scope(|scope| {
            let recording = scope.spawn(|| {
                record_relay(&relay.accept().unwrap().0, &TcpStream::connect(port).unwrap())
            });
            let origin = open(&set.config).unwrap();
            let rank =
                origin.add_peer(&redirected(&target, relay.local_addr().unwrap().port())).unwrap();
            let (mut ctx, traffic) = (origin.context().unwrap(), Traffic::from_now(&origin));
            ctx.put(&origin.remote(region.key()).unwrap(), 0, &data).unwrap();
            // This asks for the address of a context, which has the target's secret.
            ctx.flush(rank).and_then(|()| ctx.send(rank, 0, &[], &[])).unwrap();
            traffic.assert_on(&["tcp"], Counter::Puts);
            secrets.push(secret_of(&origin));
            drop((ctx, origin));
            recording.join().unwrap()
        });
        let has = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).any(|it| it == part);
        assert!(has(&there, &data) && bytes_of(&region, 0, 4096) == data);
        assert!(
            !secrets.iter().any(|secret| has(&there, &secret[..8]) || has(&back, &secret[..8]))
        );

        region.write(0, &[0; 4096]).unwrap();
        let idle = sockets();
        let (greeting, frames) = (&there[..GREETING], &there[GREETING + PROOF..]);
        for bytes in
            [&there, frames, &[greeting, frames].concat(), &back, b"GET / HTTP/1.1\r\n\r\n"]
        {
            be_turned_away(port, bytes);
        }
        let mut random = Random::new(1);
        for seed in 0..300 {
            let start = &there[..random.below(GREETING + PROOF)];
            be_turned_away(port, &[start, &pattern(seed, 200 + random.below(100_000))].concat());
        }
        // Replays that stop halfway take no place from a peer.
        let replay =
            |_| TcpStream::connect(port).and_then(|mut it| it.write_all(greeting).map(|()| it));
        let replays = (0..200).map(replay).collect::<Result<Vec<_>, _>>().unwrap();
        let peer = open(&set.config).unwrap();
        peer.add_peer(target.address()).unwrap();
        let mut word = [1; 8];
        peer.context().unwrap().get(&peer.remote(region.key()).unwrap(), 0, &mut word).unwrap();
        drop(peer);
        eventually("the replays to be dropped", || sockets() <= idle + replays.len());
        assert!(word == [0; 8] && bytes_of(&region, 0, 4096) == [0; 4096]);
    });
}

struct Log(Mutex<String>);

impl log::Log for Log {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        *self.0.lock().unwrap() += &format!("{}\n", record.args());
    }

    fn flush(&self) {}
}

#[test]
fn a_rank_of_another_job_is_refused_and_no_text_gives_a_secret_away() {
    static LOG: Log = Log(Mutex::new(String::new()));
    let Some(launch) = isolated(1) else { return };
    launch.run_bare(|set| {
        log::set_logger(&LOG).map(|()| log::set_max_level(log::LevelFilter::Trace)).unwrap();
        let [target, stranger] = [(); 2].map(|()| open(&set.config).unwrap());
        let region = target.expose(vec![0u64]).unwrap();
        // It knows all about the target but one bit of the secret.
        let mut record = Record::decode(target.address()).unwrap();
        *record.lanes[1].iface_address.last_mut().unwrap() ^= 1;
        let rank = stranger.add_peer(&record.encode().unwrap()).unwrap();
        let (mut ctx, remote) =
            (stranger.context().unwrap(), stranger.remote(region.key()).unwrap());
        let error = ctx.put(&remote, 0, &[7]).and_then(|()| ctx.flush(rank)).unwrap_err();
        assert!(matches!(error, Error::Unreachable { .. }), "{error}");
        assert_eq!((word_of(&region, 0), target.size()), (0, 1));

        let logged = LOG.0.lock().unwrap().clone();
        assert!(logged.contains("is dropped"), "{logged}");
        let text =
            format!("{error} {error:?} {record:?} {:?} {ctx:?} {remote:?} {logged}", *target);
        [&target, &stranger].iter().for_each(|it| assert_hides(text.as_bytes(), &secret_of(it)));
    });
}

/// As bytes, in hexadecimal, or as a list of numbers.
#[track_caller]
fn assert_hides(text: &[u8], secret: &[u8]) {
    let start = &secret[..6];
    let hex = String::from_iter(start.iter().map(|byte| format!("{byte:02x}")));
    let list = format!("{start:?}");
    for form in [start, hex.as_bytes(), list.trim_matches(['[', ']']).as_bytes()] {
        let shows = text.windows(form.len()).any(|it| it == form);
        assert!(!shows, "{}", String::from_utf8_lossy(text));
    }
}

#[test]
fn no_secret_is_in_a_command_line_an_environment_or_ferry_info() {
    let Some(launch) = isolated(2) else { return };
    launch.run(|job, ctx, _| {
        let secrets = job.world().allgather(ctx, &secret_of(job.engine())).unwrap();
        let mut text = Vec::new();
        for process in [std::process::id(), std::os::unix::process::parent_id()] {
            for file in ["cmdline", "environ"] {
                text.extend(std::fs::read(format!("/proc/{process}/{file}")).unwrap());
            }
        }
        for arguments in [&["info"][..], &["info", "--json"]] {
            let mut info = std::process::Command::new(FERRY);
            let output = run(info.args(arguments).env("FERRY_SECRET", "sesame"));
            output.assert_says("tcp");
            text.extend(output.text.bytes());
        }
        secrets.iter().for_each(|secret| assert_hides(&text, secret));
        assert_hides(&text, b"sesame");
    });
}

#[test]
fn ten_thousand_silent_connections_stall_nothing_and_hold_few_descriptors_briefly() {
    const STRANGERS: usize = 10_000;
    let Some(launch) = isolated(3) else { return };
    launch.run(|job, ctx, _| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 8);
        let ports = job.world().allgather(ctx, listening()[0].to_string().as_bytes()).unwrap();
        let port: SocketAddr = str::from_utf8(&ports[0]).unwrap().parse().unwrap();
        match job.rank() {
            0 => {
                (1..3).for_each(|rank| {
                    ctx.send(rank, 0, &[], &[]).and_then(|()| ctx.recv(0)).map(drop).unwrap()
                });
                // Ranks 1 and 2 make up to ten more streams.
                let (usual, mut most) = (sockets() + 10, 0);
                ctx.send(2, 0, &[], &[]).unwrap();
                eventually("the strangers to have come", || {
                    most = most.max(sockets());
                    word_of(&region, 0) >> 32 == 2
                });
                assert!((usual + 32..=usual + 64).contains(&most), "{most} against {usual}");
                eventually("the strangers to be dropped", || sockets() <= usual);
                ctx.send(2, 0, &[], &[]).unwrap();
            }
            1 => {
                ctx.recv(0).and_then(|_| ctx.send(0, 0, &[], &[])).unwrap();
                let (traffic, mut contexts) = (Traffic::from_now(job.engine()), Vec::new());
                // A new connection with each further two thousand strangers.
                while contexts.len() < 5 {
                    let come =
                        ctx.fetch_atomic(&remotes[0], 0, AtomicOp::Load, 0u64).unwrap() as u32;
                    if come as usize > 2000 * contexts.len() {
                        let mut fresh = job.context().unwrap();
                        fresh.fetch_atomic(&remotes[0], 0, AtomicOp::Load, 0u64).unwrap();
                        contexts.push(fresh);
                    }
                }
                ctx.fetch_atomic(&remotes[0], 0, AtomicOp::Add, 1u64 << 32).unwrap();
                traffic.assert_on(&["tcp"], Counter::Atomics);
            }
            _ => {
                let most = getrlimit(RLIMIT_NOFILE).unwrap().1;
                setrlimit(RLIMIT_NOFILE, most, most).unwrap();
                ctx.recv(0)
                    .and_then(|_| ctx.send(0, 0, &[], &[]))
                    .and_then(|()| ctx.recv(0))
                    .unwrap();
                let mut strangers = std::collections::VecDeque::new();
                for nth in 0..STRANGERS {
                    let mut stranger = TcpStream::connect(port).unwrap();
                    // The kernel hands a connection over at once only if it has said something.
                    stranger.write_all(&b"ferry"[..nth % 2 * 5]).unwrap();
                    strangers.push_back(stranger);
                    strangers.drain(..strangers.len().saturating_sub(most as usize - 100));
                    ctx.fetch_atomic(&remotes[0], 0, AtomicOp::Add, 1u64).unwrap();
                }
                ctx.fetch_atomic(&remotes[0], 0, AtomicOp::Add, 1u64 << 32).unwrap();
                ctx.recv(0).unwrap();
            }
        }
        job.world().barrier(ctx).unwrap();
        assert!(job.rank() != 0 || word_of(&region, 0) == (2 << 32) + STRANGERS as u64);
    });
}
