//! `ferry run --keep-going`.

use crate::harness::{Finished, deserted_barrier, job_with, run};

fn keep_going(script: &str) -> Finished {
    run(job_with(&["-n", "3", "--keep-going"], script))
}

#[test]
fn survivors_outlive_a_rank_that_is_reaped_at_once() {
    // A zombie would still answer `kill -0`.
    let done = keep_going(
        r#"((PMI_RANK == 1)) && pmi put key=pid value=$$; pmi barrier_in
        ((PMI_RANK == 1)) && exit 7
        pmi get key=pid; eventually is_gone "${reply##*=}"
        let_time_pass 0.5; echo survived; ((PMI_RANK == 0)) || kill -KILL $$"#,
    );
    done.assert_failed(7, &["rank 1", "status 7", "rank 2", "SIGKILL"]);
    assert_eq!(done.stdout, "survived\nsurvived\n");
}

#[test]
fn a_barrier_that_cannot_complete_is_refused() {
    for leaves_first in [false, true] {
        let twice = r#"; read -r reply <&"$PMI_FD"; echo "$reply"; pmi barrier_in; echo "$reply""#;
        let done = keep_going(&(deserted_barrier(leaves_first, 3) + twice));
        done.assert_failed(3, &["rank 1"]);
        let refusal = "cmd=barrier_out rc=-1 msg=rank_1_has_exited\n";
        assert_eq!(done.stdout, refusal.repeat(4));
    }
}

#[test]
fn an_abort_still_ends_the_job() {
    keep_going("((PMI_RANK == 1)) && pmi abort exitcode=9; exec $UNTIL_KILLED")
        .assert_failed(9, &["rank 1 aborted"]);
    keep_going(
        "((PMI_RANK == 1)) && exit 4; pmi barrier_in
        ((PMI_RANK == 0)) && pmi abort exitcode=0; exec $UNTIL_KILLED",
    )
    .assert_failed(4, &["rank 1"]);
}
