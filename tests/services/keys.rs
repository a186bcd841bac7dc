//! Keys to parts of regions, and what their owner refuses.

use crate::common::pattern;
use crate::{bytes_of, with_pair};
use ferry::{Access, AtomicOp, Error, RemoteAddress, RemoteKey};

const LEN: usize = 1 << 20;

#[test]
fn a_key_to_a_part_reaches_only_that_and_only_until_it_is_revoked() {
    with_pair("", |mut pair, _| {
        let region = pair.server.engine.allocate(3 * LEN).unwrap();
        let [key, other] = [(); 2].map(|()| region.share(LEN..2 * LEN, Access::ReadWrite).unwrap());
        let (part, ctx) = (pair.client.engine.remote(key).unwrap(), &mut pair.client.ctx);
        assert!(
            part.as_ptr().is_none()
                && matches!(ctx.put(&part, 1, &[0; LEN]), Err(Error::OutOfBounds { .. }))
        );
        ctx.put(&part, 0, &pattern(1, LEN)).and_then(|()| ctx.flush(1)).unwrap();
        assert!(bytes_of(&region) == [vec![0; LEN], pattern(1, LEN), vec![0; LEN]].concat());
        region.revoke(key).unwrap();
        assert!(
            matches!(ctx.get(&part, 0, &mut [0; 8]), Err(Error::Stale { rank: 1 }))
                && region.revoke(key).is_err()
        );
        let other = pair.client.engine.remote(other).unwrap();
        ctx.get(&other, 0, &mut [0; 8]).unwrap();
        #[expect(clippy::reversed_empty_ranges, reason = "it has to be refused")]
        let refused =
            [2..1, 0..3 * LEN + 1].map(|bytes| region.share(bytes, Access::ReadOnly).is_err());
        drop(region);
        assert!(
            refused == [true; 2]
                && matches!(ctx.get(&other, 0, &mut [0; 8]), Err(Error::Stale { rank: 1 }))
        );
    });
}

#[test]
fn a_read_only_key_changes_nothing_even_if_its_holder_alters_it() {
    with_pair("", |mut pair, _| {
        let region = pair.server.engine.expose(pattern(1, 2 * LEN)).unwrap();
        let key = region.share(0..LEN, Access::ReadOnly).unwrap();
        let mut bytes = key.to_bytes();
        // These are the flag and the length.
        (bytes[27], bytes[18]) = (bytes[27] & !8, 2 * bytes[18]);
        let forged = RemoteKey::from_bytes(&bytes).unwrap();
        assert!(
            key.is_read_only()
                && !forged.is_read_only()
                && forged.size() == 2 * LEN
                && RemoteKey::from_bytes(&bytes[1..]).is_err()
        );
        for (key, side) in [(key, &mut pair.client), (key, &mut pair.server)] {
            let (remote, mut got) = (side.engine.remote(key).unwrap(), vec![0; LEN]);
            side.ctx.get(&remote, 0, &mut got).unwrap();
            assert!(got == pattern(1, LEN));
            let to_address = side.ctx.message(remote.rank(), 0).to_address(key.into()).send(&[0]);
            let refusals = [
                side.ctx.put(&remote, 0, &[0]),
                side.ctx.atomic(&remote, 0, AtomicOp::Swap, 0u64),
                to_address,
            ];
            assert!(
                refusals.iter().all(|it| matches!(it, Err(Error::ReadOnly { .. }))),
                "{refusals:?}"
            );
        }
        // A neighbour finds the truth in the owner's directory.
        if let Ok(remote) = pair.client.engine.remote(forged) {
            let ctx = &mut pair.client.ctx;
            for len in [8, LEN] {
                assert!(matches!(
                    ctx.put(&remote, 0, &vec![0; len]).and(ctx.flush(1)),
                    Err(Error::ReadOnly { rank: 1 })
                ));
            }
            assert!(
                ctx.fetch_atomic(&remote, 0, AtomicOp::Swap, 0u64).is_err()
                    && ctx.get(&remote, LEN, &mut [0]).is_err()
            );
            let sent = ctx.message(1, 0).to_address(RemoteAddress::from(forged)).send_async([0]);
            pair.until(|_| sent.is_done());
            assert!(sent.wait(&mut pair.client.ctx).is_err());
        }
        assert!(bytes_of(&region) == pattern(1, 2 * LEN));
    });
}

#[test]
fn an_exposed_vector_comes_back_without_a_copy_unless_a_handle_has_it() {
    let side = crate::Side::open("transports=self");
    for is_held in [false, true] {
        let items = vec![7u32; 100];
        let (start, region) = (items.as_ptr(), side.engine.expose(items).unwrap());
        let _handle = is_held.then(|| side.engine.remote(region.key()).unwrap());
        let _part = region.share(0..4, Access::ReadOnly).unwrap();
        let back = region.into_vec::<u32>().unwrap();
        assert_eq!((back.as_ptr() == start, back), (!is_held, vec![7; 100]));
    }
    assert!(side.engine.allocate(6).unwrap().into_vec::<u32>().is_err());
}
