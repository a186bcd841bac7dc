//! The address record's encoding and its compatibility check.

use ferry_modex::{Error, Host, LaneAddress, Record};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

fn lane(transport: &str, settings: &str) -> LaneAddress {
    LaneAddress {
        transport: transport.into(),
        device: "memory".into(),
        settings: settings.into(),
        device_address: vec![1; 8],
        iface_address: vec![2; 16],
    }
}

fn record(lanes: &[LaneAddress]) -> Record {
    Record {
        protocol: 1,
        ucx_version: (1, 13),
        engine_id: 2,
        pid: 3,
        host: Host::current(),
        rank_in_job: None,
        control_key: Vec::new(),
        lanes: lanes.to_vec(),
    }
}

prop_compose! {
    fn any_lane()(
        [transport, device, settings] in [".{0,8}", ".{0,8}", ".{0,20}"],
        device_address in vec(any::<u8>(), 0..20),
        iface_address in vec(any::<u8>(), 0..300),
    ) -> LaneAddress {
        LaneAddress { transport, device, settings, device_address, iface_address }
    }
}

prop_compose! {
    fn any_record()(
        (protocol, ucx_version, engine_id, pid) in any::<(u16, (u16, u16), u64, u32)>(),
        [machine, ipc_namespace, pid_namespace, net_namespace] in any::<[u64; 4]>(),
        rank_in_job in any::<Option<(u64, u32)>>(),
        control_key in vec(any::<u8>(), 0..40),
        lanes in vec(any_lane(), 0..4),
    ) -> Record {
        let host = Host { machine, ipc_namespace, pid_namespace, net_namespace };
        Record { protocol, ucx_version, engine_id, pid, host, rank_in_job, control_key, lanes }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn round_trip(record in any_record()) {
        prop_assert_eq!(Record::engine_id_in(&record.encode()?), Some(record.engine_id));
        prop_assert_eq!(Record::decode(&record.encode()?)?, record);
    }

    #[test]
    fn every_other_length_is_refused(record in any_record()) {
        let mut bytes = record.encode()?;
        for len in 0..bytes.len() {
            prop_assert!(Record::decode(&bytes[..len]).is_err());
        }
        bytes.push(0);
        prop_assert!(Record::decode(&bytes).is_err());
    }

    #[test]
    fn garbage_is_refused_or_read_exactly(
        record in any_record(),
        damage in vec(any::<(Index, u8)>(), 1..30),
    ) {
        let mut bytes = record.encode()?;
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
            if let Ok(decoded) = Record::decode(&bytes) {
                prop_assert_eq!(&decoded.encode()?, &bytes);
            }
        }
    }
}

#[test]
fn foreign_bytes_and_other_formats_are_named() {
    let refusal = |bytes: &[u8]| Record::decode(bytes).unwrap_err().to_string();
    assert!(refusal(b"not a record").contains("magic"));
    assert!(refusal(b"FERY\x09").contains("format 9"));
}

#[test]
fn the_size_limit_is_exact() {
    let mut record = record(&[]);
    let room = Record::MAX_SIZE - record.encode().unwrap().len();
    record.control_key = vec![0; room];
    assert_eq!(Record::decode(&record.encode().unwrap()).unwrap(), record);
    for len in [room + 1, 1 << 16] {
        record.control_key = vec![0; len];
        assert!(matches!(record.encode(), Err(Error::TooLarge { .. })));
    }
}

#[test]
fn mismatches_are_refused_with_both_sides() {
    let ours = record(&[lane("posix", "fifo=64"), lane("tcp", "seg=8k")]);
    let refusal = |peer: Record| ours.check_compatible(&peer).unwrap_err().to_string();
    assert!(
        refusal(Record { protocol: 2, ..ours.clone() }).contains("2 and this process speaks 1")
    );
    assert!(
        refusal(Record { ucx_version: (1, 22), ..ours.clone() })
            .contains("1.22 and this process on UCX 1.13")
    );
    assert!(
        refusal(record(&[lane("tcp", "seg=64k")]))
            .contains("tcp to `seg=64k` and this process to `seg=8k`")
    );
}

#[test]
fn only_shared_transports_must_agree() {
    let ours = record(&[lane("posix", "a"), lane("tcp", "b"), lane("tcp", "c")]);
    assert_eq!(ours.check_compatible(&ours), Ok(()));
    assert_eq!(ours.check_compatible(&record(&[lane("sysv", "d"), lane("posix", "a")])), Ok(()));
}
