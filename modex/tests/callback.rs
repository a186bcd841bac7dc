//! The callback back end, with threads for ranks.

use std::sync::{Arc, Barrier, Mutex};

use ferry_modex::{Bootstrap, Callback, Error, MAX_CONTRIBUTION};

fn on_three_ranks(body: impl Fn(Callback) + Sync) {
    let shared = Arc::new((Barrier::new(3), Mutex::new(vec![Vec::new(); 3])));
    std::thread::scope(|scope| {
        for rank in 0..3 {
            let shared = shared.clone();
            let job = Callback::new(rank, 3, move |mine, all| {
                let (barrier, slots) = &*shared;
                assert!(!mine.is_empty());
                slots.lock().unwrap()[rank as usize] = mine.to_vec();
                barrier.wait();
                all.copy_from_slice(&slots.lock().unwrap().concat());
                barrier.wait();
                Ok(())
            });
            scope.spawn(|| body(job.unwrap()));
        }
    });
}

#[test]
fn lengths_may_differ_or_be_zero() {
    on_three_ranks(|mut job| {
        for lengths in [[5, 0, 3000], [0, 0, 0], [1, 1, 1]] {
            let expected = [0, 1, 2].map(|rank| vec![rank as u8 + 1; lengths[rank]]);
            assert_eq!(job.allgather(&expected[job.rank() as usize]).unwrap(), expected);
        }
    });
}

#[test]
fn all_ranks_refuse_one_ranks_excess() {
    on_three_ranks(|mut job| {
        let len = if job.rank() == 1 { MAX_CONTRIBUTION + 1 } else { 1 };
        assert!(matches!(job.allgather(&vec![0; len]), Err(Error::TooLarge { .. })));
    });
}

#[test]
fn misuse_is_reported() {
    assert!(matches!(Callback::new(2, 2, |_, _| Ok(())), Err(Error::BadRank { .. })));
    let mut failing = Callback::new(0, 2, |_, _| Err("code 17".into())).unwrap();
    assert_eq!(failing.allgather(b"x"), Err(Error::Callback("code 17".into())));
    let mut idle = Callback::new(1, 2, |_, _| Ok(())).unwrap();
    assert!(idle.allgather(b"x").unwrap_err().to_string().contains("slot 1"));
}
