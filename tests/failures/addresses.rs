//! An address that leads to another engine than the one that gave it.

use crate::common::{Launch, Traffic, word_of};
use ferry::{Config, Counter, Engine, EngineOptions, Error, OwnedEngine};
use ferry_modex::Record;

/// The address of `right`, in which each of `lanes` leads to `wrong`. The tcp lane is the second.
fn misleading(right: &Engine, wrong: &Engine, lanes: &[usize]) -> Vec<u8> {
    let [mut record, other] = [right, wrong].map(|it| Record::decode(it.address()).unwrap());
    for &lane in lanes {
        record.lanes[lane] = record.lanes[1].clone();
        record.lanes[lane].device_address = other.lanes[1].device_address.clone();
    }
    record.encode().unwrap()
}

fn with_three_engines(body: impl Fn([OwnedEngine; 3])) {
    Launch::new(1).on(&["self,tcp"]).config("peer_timeout=inf").run_bare(|set| {
        let options = EngineOptions::new(Config::parse(&set.config).unwrap());
        body([(); 3].map(|()| Engine::open(options.clone()).unwrap()));
    });
}

#[test]
fn the_wrong_engine_refuses_and_the_next_address_is_tried() {
    with_three_engines(|[origin, right, wrong]| {
        // The same slot in both, so that a put which went astray would land.
        let regions = [&right, &wrong].map(|it| it.expose(vec![0u64]).unwrap());
        let rank = origin.add_peer(&misleading(&right, &wrong, &[0])).unwrap();
        let (mut ctx, traffic) = (origin.context().unwrap(), Traffic::from_now(&origin));
        ctx.put(&origin.remote(regions[0].key()).unwrap(), 0, &7u64.to_ne_bytes()).unwrap();
        ctx.send(rank, 0, b"right", &[]).and_then(|()| ctx.flush(rank)).unwrap();
        assert_eq!(right.context().unwrap().recv(0).unwrap().header(), b"right");
        assert_eq!(regions.each_ref().map(|region| word_of(region, 0)), [7, 0]);
        assert_eq!(wrong.size(), 1);
        traffic.assert_on(&["tcp"], Counter::Puts);
    });
}

#[test]
fn with_no_right_address_the_error_says_so_and_no_message_is_lost_in_silence() {
    with_three_engines(|[origin, right, wrong]| {
        let regions = [&right, &wrong].map(|it| it.expose(vec![0u64]).unwrap());
        let rank = origin.add_peer(&misleading(&right, &wrong, &[0, 1])).unwrap();
        let mut ctx = origin.context().unwrap();
        ctx.put(&origin.remote(regions[0].key()).unwrap(), 0, &[7]).unwrap();
        assert_eq!(ctx.post(rank, 0, &[], &[]).unwrap(), ferry::Posted::Queued);
        for error in [ctx.flush(rank).unwrap_err(), ctx.wait_until(|| false).unwrap_err()] {
            assert!(matches!(error, Error::Unreachable { .. }), "{error}");
            assert!(error.to_string().contains("another engine has the address"), "{error}");
        }
        assert_eq!(regions.each_ref().map(|region| word_of(region, 0)), [0, 0]);
    });
}
