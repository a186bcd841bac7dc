//! The C library. Each program checks itself, and says so on every PE when it is through.

use crate::common::{Output, run};
use crate::installed::{build, job, succeeds};
use std::path::Path;

const SETS: [&str; 4] = ["self,posix,cma", "self,sysv", "self,tcp", "mixed"];

fn passes(pes: usize, transports: &str, program: &Path, arguments: &[&str]) -> Output {
    let output = succeeds(job(pes, transports, program).args(arguments));
    assert_eq!(output.text.matches("passed").count(), pes, "on {transports}: {output}");
    output
}

fn passes_everywhere(pes: usize, name: &str) {
    let program = build(name, &[]);
    for transports in SETS {
        let output = passes(pes, transports, &program, &[]);
        // How many heaps PE 0 maps, and the lane of its messages.
        let (mapped, lane) = match transports {
            "self,tcp" => (1, "tcp"),
            "mixed" => (pes.div_ceil(2), "tcp"),
            _ => (pes, transports.split(',').nth(1).unwrap()),
        };
        output.assert_says(&format!("PE 0 passed, and maps {mapped}\n"));
        let start = format!("ferry: rank 0: {lane}/");
        let is_used = |line: &str| line.starts_with(&start) && !line.ends_with("unused");
        assert!(output.text.lines().any(is_used), "{output}");
    }
}

#[test]
fn every_type_is_put_got_and_updated() {
    passes_everywhere(3, "operations");
}

#[test]
fn the_heap_and_the_variables_are_symmetric() {
    passes_everywhere(2, "memory");
    for flags in [&["-fno-pie", "-no-pie"][..], &["-Wl,-z,norelro"], &["-Wl,-z,now"]] {
        passes(2, "self,posix,cma", &build("memory", flags), &[]);
    }
}

#[test]
fn teams_and_active_sets_have_every_collective() {
    passes_everywhere(5, "collectives");
}

#[test]
fn waits_locks_and_order_hold_while_peers_compute() {
    passes_everywhere(3, "synchronization");
}

#[test]
fn a_loop_of_calls_does_not_hold_up_what_it_waits_for() {
    let program = build("polling", &[]);
    passes(2, "self,tcp", &program, &["fence"]);
    for call in ["signal_fetch", "test"] {
        passes(2, "self,tcp; progress_thread=off", &program, &[call]);
    }
    passes(2, "self,posix,cma; progress_thread=off", &program, &["none"]);
}

#[test]
fn threads_share_contexts_or_have_their_own() {
    passes_everywhere(2, "threads");
}

#[test]
fn a_mistake_ends_the_job_and_names_the_call() {
    let program = build("mistakes", &[]);
    for (mistake, call, cause) in [
        ("stack", "shmem_long_put", "are not symmetric"),
        ("malloc", "shmem_getmem_nbi", "are not symmetric"),
        ("past_heap", "shmem_putmem", "are not symmetric"),
        ("overflow", "shmem_long_get", "are not symmetric"),
        ("constant", "shmem_long_p", "are not symmetric"),
        ("stride", "shmem_long_iput", "are not symmetric"),
        ("wait", "shmem_long_wait_until", "are not symmetric"),
        ("reduce", "shmem_long_sum_reduce", "are not symmetric"),
        ("high_pe", "shmem_long_g", "there is no PE 2; there are 2"),
        ("low_pe", "shmem_long_atomic_add", "there is no PE -1"),
        ("team_pe", "shmem_ctx_long_p", "there is no PE 1; there are 1"),
        ("misaligned", "shmem_long_atomic_fetch_inc", "is not aligned"),
        ("context", "shmem_ctx_long_p", "SHMEM_CTX_INVALID"),
        ("comparison", "shmem_long_test", "99 is not one of the SHMEM_CMP values"),
        ("double_free", "shmem_free", "was freed already"),
        ("sizes", "shmem_malloc", "one PE asks for 8 bytes and another for 16"),
        ("unlock", "shmem_clear_lock", "does not hold the lock"),
        ("relock", "shmem_set_lock", "holds the lock already"),
        ("active_set", "shmem_barrier", "not in the active set"),
        ("early", "shmem_barrier_all", "call shmem_init first"),
        ("late", "shmem_long_p", "shmem_finalize has been called"),
    ] {
        let output = run(job(2, "self,posix", &program).arg(mistake));
        let names_both = |line: &str| line.contains(&format!(" {call}: ")) && line.contains(cause);
        assert!(
            output.code == Some(1) && output.text.lines().any(names_both),
            "{mistake}: {output}"
        );
    }
}

#[test]
fn a_job_ends_however_its_program_does() {
    let program = build("endings", &[]);
    for transports in ["self,posix", "self,tcp"] {
        for (ending, status) in [("global_exit", 0), ("global_exit", 7), ("exit", 5)] {
            let output = run(job(3, transports, &program).args([ending, &status.to_string()]));
            assert_eq!(output.code, Some(status), "{output}");
            output.assert_says("last words");
        }
        for ending in ["return", "fork"] {
            succeeds(job(3, transports, &program).args([ending, "0"])).assert_says("got 42");
        }
    }
}

#[test]
fn the_environment_sets_the_heap() {
    let program = build("endings", &[]);
    let with = |name, value| {
        let mut command = job(2, "self,posix", &program);
        run(command
            .args(["return", "0"])
            .env(name, value)
            .env("SHMEM_INFO", "")
            .env("SHMEM_VERSION", "1"))
    };
    let output = with("SHMEM_SYMMETRIC_SIZE", "1.5M");
    output.assert_says("now 1572864 bytes");
    assert_eq!(output.text.matches("OpenSHMEM 1.5").count(), 1, "{output}");
    with("SMA_SYMMETRIC_SIZE", "8k").assert_says("now 8192 bytes");
    let output = with("SHMEM_SYMMETRIC_SIZE", "lots");
    output.assert_says("start_pes: SHMEM_SYMMETRIC_SIZE is \"lots\"");
    assert_eq!(output.code, Some(1));

    let mut uneven = job(2, "self,posix", Path::new("sh"));
    uneven.args(["-c", "SHMEM_SYMMETRIC_SIZE=$((PMI_RANK + 1))m exec $0 return 0"]).arg(&program);
    run(&mut uneven).assert_says("give every PE the same SHMEM_SYMMETRIC_SIZE");
}
