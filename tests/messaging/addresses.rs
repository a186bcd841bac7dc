//! Messages that land in the receiver's regions.

use crate::Count;
use crate::common::{Launch, Memory, Traffic, bytes_of, pattern};
use ferry::{Completion, Counter, Error, MemoryKind, RemoteAddress, Stage};
use std::sync::Arc;
use zerocopy::{FromBytes, IntoBytes};

const PROTOCOLS: [&str; 4] = ["auto", "put", "rendezvous", "put; checksum=on"];

#[test]
fn the_payload_is_there_when_the_handler_runs() {
    const SIZES: [usize; 5] = [0, 8, 5000, 70_000, 3 << 20];
    let offset = |number: usize| 3 + SIZES[..number].iter().sum::<usize>();
    for protocol in PROTOCOLS {
        Launch::new(2).config(&format!("address_protocol={protocol}")).run(|job, ctx, set| {
            for memory in Memory::BOTH {
                let (region, remotes) = memory.share(job, ctx, 4 << 20);
                let region = Arc::new(region);
                let ours = region.clone();
                let handled = Count::handling(job, 0, move |_, message, number| {
                    let (len, at) = (SIZES[number], offset(number));
                    assert_eq!(message.address(), Some((ours.address(at), len)));
                    assert_eq!(
                        (message.header(), message.payload()),
                        (&[number as u8][..], &[][..])
                    );
                    assert!(bytes_of(&ours, at, len) == pattern(number, len));
                });
                let (other, done) = (1 - job.rank(), Completion::new());
                let (base, traffic) =
                    (RemoteAddress::from(remotes[other].key()), Traffic::from_now(job.engine()));
                for (number, len) in SIZES.into_iter().enumerate() {
                    let address =
                        RemoteAddress::read_from_bytes(base.advance(offset(number)).as_bytes())
                            .unwrap();
                    let (header, data) = ([number as u8], pattern(number, len));
                    let message = ctx.message(other, 0).header(&header).to_address(address);
                    let message = message.count(Stage::Remote, &done);
                    if number % 2 == 0 { message.send_owned(data) } else { message.send(&data) }
                        .unwrap();
                }
                ctx.wait(&done).unwrap();
                handled.wait_for(ctx, SIZES.len());
                match protocol {
                    "rendezvous" => {
                        assert_eq!(traffic.assert_on(&[set.lane()], Counter::Rendezvous), 4)
                    }
                    "auto" if memory.is_mapped(set) || set.reaches_own_memory() => {
                        let puts = traffic.assert_on(&[memory.bulk_lane(set)], Counter::Puts);
                        assert_eq!(puts, 2 + u64::from(set.is_srd()))
                    }
                    "auto" => assert_eq!(traffic.assert_on(&[set.lane()], Counter::Fragmented), 2),
                    _ => assert_eq!(traffic.total(Counter::Puts), 4),
                }
                assert_eq!(bytes_of(&region, 0, 3), [0; 3]);
                assert_eq!(bytes_of(&region, offset(SIZES.len()), 64), [0; 64]);
                job.engine().remove_handler(0).unwrap();
                job.world().barrier(ctx).unwrap();
            }
        });
    }
}

#[test]
fn device_memory_is_refused_by_name_and_never_touched() {
    Launch::new(1).on(&["self"]).run(|job, _, _| {
        for (kind, name) in [(MemoryKind::Cuda, "cuda"), (MemoryKind::Rocm, "rocm")] {
            // SAFETY: it is refused; any access to this address would be a fault.
            let refused = unsafe { job.engine().register_kind(std::ptr::dangling_mut(), 64, kind) };
            assert!(refused.unwrap_err().to_string().contains(name));
        }
    });
}

#[test]
fn a_stale_or_wrong_address_is_an_error_and_no_handler_runs() {
    for protocol in &PROTOCOLS[..3] {
        Launch::new(2).config(&format!("address_protocol={protocol}")).run(|job, ctx, _| {
            let handled =
                Count::handling(job, 0, |_, message, _| assert_eq!(message.header(), b"last"));
            let (other, (region, remotes)) =
                (1 - job.rank(), Memory::Callers.share(job, ctx, 1 << 20));
            let (theirs, data) = (RemoteAddress::from(remotes[other].key()), pattern(1, 1 << 20));
            for address in [theirs.advance(1), theirs.advance(usize::MAX).advance(9)] {
                let sent = ctx.message(other, 0).to_address(address).send(&data);
                assert!(matches!(sent, Err(Error::OutOfBounds { .. })));
            }
            let sent = ctx.message(other, 0).to_address(region.address(0)).send(&[1]);
            assert!(sent.unwrap_err().to_string().contains("the rank that owns"));

            drop(region);
            let (successor, _) = Memory::Callers.share(job, ctx, 1 << 20);
            for len in [8, 1 << 20] {
                let done = Completion::new();
                let message = ctx.message(other, 0).to_address(theirs).count(Stage::Remote, &done);
                message.send(&data[..len]).unwrap();
                assert!(matches!(ctx.wait(&done), Err(Error::Stale { rank }) if rank == other));
                // With no listener it comes from the call, or else from progress.
                let sent = ctx.message(other, 0).to_address(theirs).send(&data[..len]);
                assert!(matches!(
                    sent.and_then(|()| ctx.wait_until(|| false)),
                    Err(Error::Stale { .. })
                ));
            }
            ctx.send(other, 0, b"last", &[]).unwrap();
            handled.wait_for(ctx, 1);
            assert!(bytes_of(&successor, 0, 1 << 20).iter().all(|&byte| byte == 0));
            job.quiesce(ctx).unwrap();
        });
    }
}
