//! `ferry run --keep-going`.

use crate::harness::{Finished, job_with, run};

fn keep_going(script: &str) -> Finished {
    run(job_with(&["-n", "3", "--keep-going"], script))
}

#[test]
fn survivors_outlive_a_rank_that_is_reaped_at_once() {
    // A zombie would still answer `kill -0`.
    let done = keep_going(
        r#"((PMI_RANK == 1)) && pmi put key=pid value=$$; pmi barrier_in
        ((PMI_RANK == 1)) && exit 7
        pmi get key=pid; while kill -0 "${reply##*=}" 2>/dev/null; do sleep 0.01; done
        sleep 0.5; echo survived; ((PMI_RANK == 0)) || kill -KILL $$"#,
    );
    done.assert_failed(7, &["rank 1", "status 7", "rank 2", "SIGKILL"]);
    assert_eq!(done.stdout, "survived\nsurvived\n");
}

#[test]
fn a_barrier_that_cannot_complete_is_refused() {
    for (leaver_waits, others_wait) in [("0.2", "0"), ("0", "0.2")] {
        let done = keep_going(&format!(
            r#"((PMI_RANK == 1)) && sleep {leaver_waits} && exit 3; sleep {others_wait}
            for _ in 1 2; do pmi barrier_in; echo "$reply"; done"#
        ));
        done.assert_failed(3, &["rank 1"]);
        let refusal = "cmd=barrier_out rc=-1 msg=rank_1_has_exited\n";
        assert_eq!(done.stdout, refusal.repeat(4));
    }
}

#[test]
fn an_abort_still_ends_the_job() {
    keep_going("((PMI_RANK == 1)) && pmi abort exitcode=9; exec sleep 100")
        .assert_failed(9, &["rank 1 aborted"]);
    keep_going(
        "((PMI_RANK == 1)) && exit 4; pmi barrier_in
        ((PMI_RANK == 0)) && pmi abort exitcode=0; exec sleep 100",
    )
    .assert_failed(4, &["rank 1"]);
}
