//! Keys that name no region.

use crate::common::{Traffic, on_every_set};
use ferry::{Completion, Counter, Port, Stage};
use zerocopy::{FromBytes, IntoBytes};

/// The payload comes to have the slot and the address of a dropped region, whose key is then tried
/// with each later generation.
#[test]
fn no_key_writes_a_payload_that_is_offered() {
    const LEN: usize = 1 << 20;
    on_every_set(1, |_, _, set| {
        let config = format!("{}; rendezvous_threshold=4k", set.config).parse().unwrap();
        let engine = ferry::Engine::open(ferry::EngineOptions::new(config)).unwrap();
        let (mut ctx, mut payload) = (engine.context().unwrap(), vec![1u8; LEN]);
        // SAFETY: nothing uses the payload while the region lives.
        let old = unsafe { engine.register(payload.as_mut_ptr(), LEN) }.unwrap().key();
        let traffic = Traffic::from_now(&engine);
        ctx.message(Port::new(0, 1), 0).send_owned(payload).unwrap();
        assert_eq!(traffic.total(Counter::Rendezvous), 1);
        for later in 0..16 {
            let mut words = <[u32; 8]>::read_from_bytes(old.as_bytes()).unwrap();
            words[7] += later;
            let key = ferry::RemoteKey::read_from_bytes(words.as_bytes()).unwrap();
            assert!(engine.remote(key).is_err());
            let done = Completion::new();
            let message = ctx.message(0, 1).to_address(key.into()).count(Stage::Remote, &done);
            assert!(message.send(&[2]).and_then(|()| ctx.wait(&done)).is_err());
        }
        let mut receiver = engine.context_at(1).unwrap();
        while ctx.progress().and(receiver.progress()).is_ok() {
            if let Some(message) = receiver.try_recv(0).unwrap() {
                return assert!(message.payload() == vec![1; LEN]);
            }
        }
        panic!("the payload did not arrive");
    });
}
