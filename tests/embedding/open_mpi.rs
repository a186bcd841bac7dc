//! Unmodified MPI programs on an unmodified Open MPI, with the components forced.

use crate::common::installed::{
    STRICT, has_open_mpi, in_tree, installed, isolated, scratch, succeeds,
};
use crate::common::{ALWAYS_CMA, Output, run};
use std::path::{Path, PathBuf};
use std::process::Command;

const LANES: [(&str, &str); 2] = [("posix", "self,posix,cma"), ("tcp", "self,tcp")];

/// `None`, and says why, where the test cannot run.
fn build(name: &str) -> Option<PathBuf> {
    has_open_mpi().then(|| {
        let test = std::thread::current().name().unwrap().replace(':', "-");
        let (mut shell, program) = (Command::new("sh"), scratch(&test));
        shell.args(["-c", r#"cc "$@" $(pkg-config --cflags --libs ompi-c)"#, "sh"]).args(STRICT);
        shell.arg(in_tree(&format!("tests/embedding/programs/{name}.c")));
        succeeds(shell.arg("-o").arg(&program));
        program
    })
}

fn is_version_4() -> bool {
    run(Command::new("pkg-config").args(["--exists", "ompi-c < 5"])).code == Some(0)
}

/// The options with which the launcher leaves the survivors of a death alone.
fn recovery() -> &'static [&'static str] {
    if is_version_4() { &["--enable-recovery"] } else { &["--runtime-options", "recoverable"] }
}

fn mpirun(transports: &str, options: &[&str]) -> Command {
    mpirun_on(3, transports, options)
}

fn mpirun_with(config: &str, options: &[&str]) -> Command {
    launch(3, config, options)
}

/// As [`mpirun`], for any number of ranks.
fn mpirun_on(ranks: usize, transports: &str, options: &[&str]) -> Command {
    launch(ranks, &format!("transports={transports}; devices=lo; stats=on"), options)
}

fn launch(ranks: usize, config: &str, options: &[&str]) -> Command {
    let mut command = isolated();
    command.arg(format!("FERRY_CONFIG={config}"));
    command.arg(installed("bin/ferry")).args([
        "mpirun",
        "--oversubscribe",
        "--bind-to",
        "none",
        "-n",
        &ranks.to_string(),
    ]);
    command.args(options);
    command
}

/// Every rank came to its end, and counted each of these on the lane.
#[track_caller]
fn assert_carried(output: &Output, lane: &str, counters: &[&str]) {
    assert_carried_by(3, output, lane, counters);
}

#[track_caller]
fn assert_carried_by(ranks: usize, output: &Output, lane: &str, counters: &[&str]) {
    assert_eq!(output.text.matches("is content").count(), ranks, "{output}");
    let reports = output.text.lines().filter(|line| line.contains(&format!(": {lane}/")));
    let complete =
        reports.filter(|line| counters.iter().all(|name| line.contains(&format!(" {name}="))));
    assert_eq!(complete.count(), ranks, "{output}");
}

#[test]
fn one_sided_calls_run_on_the_osc_beside_either_btl() {
    let Some(program) = build("one_sided") else { return };
    for ((lane, transports), btl) in LANES.into_iter().zip(["self,ferry", "self,vader"]) {
        let output = succeeds(mpirun(transports, &["--mca", "btl", btl]).arg(&program));
        assert_carried(
            &output,
            lane,
            if lane == "tcp" { &["calls"] } else { &["puts", "atomics", "calls"] },
        );
    }
}

/// Counting takes a context, so only without it are mapped accesses as users have them.
#[test]
fn one_sided_calls_run_uncounted() {
    let Some(program) = build("one_sided") else { return };
    let output = succeeds(mpirun_with("transports=self,posix", &[]).arg(&program));
    assert_eq!(output.text.matches("is content").count(), 3, "{output}");
    assert!(!output.text.contains("ferry:"), "{output}");
}

#[test]
fn messages_and_collectives_run_on_the_btl() {
    let Some(program) = build("two_sided") else { return };
    for (lane, transports) in LANES {
        let output = succeeds(mpirun(&format!("{transports}; {ALWAYS_CMA}"), &[]).arg(&program));
        assert_carried(&output, lane, &["frames"]);
        assert_carried(&output, if lane == "posix" { "cma" } else { lane }, &["gets"]);
    }
}

#[test]
fn neighbours_map_the_memory_of_alloc_mem() {
    let Some(program) = build("alloc_mem") else { return };
    let output = succeeds(mpirun(LANES[0].1, &[]).arg(&program).arg("mapped"));
    assert_carried(&output, "posix", &["puts", "gets"]);
    // Only the put to the one part that is not from there.
    assert_eq!(output.text.matches("cma/memory: unused").count(), 2, "{output}");
    output.assert_says("cma/memory: puts=1 bytes=");
    assert_carried(&succeeds(mpirun(LANES[1].1, &[]).arg(&program)), "tcp", &["puts", "calls"]);
    let without = ["--mca", "mpool_ferry_priority", "0"];
    assert_carried(&succeeds(mpirun(LANES[0].1, &without).arg(&program)), "cma", &["gets"]);
}

#[test]
fn open_mpis_own_osc_runs_over_the_btl() {
    let Some(program) = build("one_sided") else { return };
    for (lane, transports) in [("posix", "self,posix"), LANES[1]] {
        let output =
            succeeds(mpirun(transports, &["--mca", "osc", "rdma"]).arg(&program).arg("basics"));
        // That of Open MPI 5 makes messages of them, since the btl does not reach its own rank.
        assert_carried(&output, lane, if is_version_4() { &["puts", "gets"] } else { &["frames"] });
    }
}

#[test]
fn the_osc_starts_late_and_steps_aside_with_a_reason() {
    let (Some(no_window), beside_vader) = (build("two_sided"), ["--mca", "btl", "self,vader"])
    else {
        return;
    };
    let output = succeeds(mpirun("self,posix", &beside_vader).arg(no_window));
    assert!(!output.text.contains("ferry:"), "{output}");

    let Some(program) = build("one_sided") else { return };
    let unforced = ["--mca", "osc", if is_version_4() { "ferry,pt2pt" } else { "ferry,rdma" }];
    let output = succeeds(mpirun("cma", &beside_vader).args(unforced).arg(&program).arg("basics"));
    output.assert_says(
        "osc/ferry steps aside: the config selects no transport that carries messages",
    );
    let mut outranked = mpirun("self,posix", &beside_vader);
    let output = succeeds(
        outranked
            .args(unforced)
            .args(["--mca", "osc_ferry_priority", "-1"])
            .arg(&program)
            .arg("basics"),
    );
    assert!(!output.text.contains("ferry:"), "{output}");
}

#[test]
fn plain_mca_parameters_do_the_same_and_a_lock_at_the_end_is_reported() {
    let Some(program) = build("one_sided") else { return };
    let (mut command, path) =
        (isolated(), format!("{}:SYSTEM_DEFAULT", installed("lib/openmpi").display()));
    command.args([
        "mpirun.openmpi",
        "--oversubscribe",
        "-n",
        "3",
        "--mca",
        "mca_base_component_path",
        &path,
    ]);
    command.args([
        "--mca",
        "osc",
        "ferry",
        "--mca",
        "ferry_config",
        "transports=self,sysv;stats=on",
    ]);
    let output = succeeds(command.arg(program).arg("leave-locked"));
    assert_carried(&output, "sysv", &["puts"]);
    output.assert_says(
        "finds a window in use at MPI_Finalize: free cannot be called while a rank is locked",
    );
}

/// The counter that shows a window's traffic on a lane.
fn window_counter(lane: &str, mapped: &'static str) -> [&'static str; 1] {
    [if lane == "tcp" { "calls" } else { mapped }]
}

#[test]
fn no_send_overtakes_one_that_waits_for_room() {
    let Some(program) = build("order") else { return };
    for ((lane, transports), mode) in LANES.into_iter().zip(["threads", "plain"]) {
        let output = succeeds(mpirun_on(2, transports, &[]).arg(&program).arg(mode));
        assert_carried_by(2, &output, lane, &["frames"]);
    }
}

/// Runs a scenario of `threads.c` with at most `contexts` for sending. Returns how many frames each
/// of rank 0's has carried.
fn frames_by_context(
    program: &Path,
    transports: &str,
    contexts: usize,
    scenario: &str,
) -> Vec<u64> {
    let flags = program.with_extension("flags");
    std::fs::write(&flags, [0; 64]).unwrap();
    let contexts = contexts.to_string();
    let options = ["--mca", "btl_ferry_contexts", &contexts, "--mca", "btl_base_verbose", "info"];
    let mut command = mpirun_on(2, transports, &options);
    command.args(["--mca", "mpi_yield_when_idle", "1"]).arg(program).arg(scenario).arg(flags);
    let output = succeeds(&mut command);
    assert_eq!(output.text.matches("is content").count(), 2, "{output}");
    assert!(!output.text.contains("ferry: the engine"), "{output}");
    let reports = output.text.split("btl/ferry of rank 0: sending context ").skip(1);
    reports.map(|rest| rest.split(' ').nth(2).unwrap().parse().unwrap()).collect()
}

#[track_caller]
fn assert_each_carried(frames: &[u64], contexts: usize, least: u64) {
    assert!(frames.len() == contexts && frames.iter().all(|&count| count >= least), "{frames:?}");
}

#[test]
fn a_million_sends_from_four_threads_reach_a_stalled_receiver_in_order() {
    let Some(program) = build("threads") else { return };
    assert_each_carried(&frames_by_context(&program, LANES[0].1, 8, "million"), 4, 100_000);
}

#[test]
fn threads_share_contexts_beyond_the_limit() {
    let Some(program) = build("threads") else { return };
    for (_, transports) in LANES {
        assert_each_carried(&frames_by_context(&program, transports, 3, "crowd"), 3, 10_000);
    }
}

#[test]
fn sends_go_out_after_their_thread_has_exited_or_left_mpi() {
    let Some(program) = build("threads") else { return };
    for (_, transports) in LANES {
        assert_each_carried(&frames_by_context(&program, transports, 8, "absent"), 2, 10_000);
    }
}

#[test]
fn a_new_thread_answers_a_synchronous_send_without_further_progress() {
    let Some(program) = build("threads") else { return };
    for (_, transports) in LANES {
        assert_eq!(frames_by_context(&program, transports, 8, "answer").len(), 1);
    }
}

#[test]
fn a_short_receive_reports_truncation_and_stays_in_its_buffer() {
    let Some(program) = build("truncation") else { return };
    for (lane, transports) in LANES {
        let transports = format!("{transports}; {ALWAYS_CMA}");
        let output = succeeds(mpirun_on(2, &transports, &[]).arg(&program));
        assert_carried_by(2, &output, lane, &["frames"]);
        assert_carried_by(2, &output, if lane == "posix" { "cma" } else { lane }, &["gets"]);
    }
}

#[test]
fn fortran_kinds_are_right_or_refused_and_regular_types_stay_compact() {
    let Some(program) = build("datatypes") else { return };
    for (lane, transports) in LANES {
        let output = succeeds(mpirun_on(2, transports, &[]).arg(&program));
        assert_carried_by(2, &output, lane, &window_counter(lane, "puts"));
    }
}

#[test]
fn finalize_ends_with_windows_and_epochs_left_open() {
    let Some(program) = build("leftovers") else { return };
    for (lane, transports) in LANES {
        for mode in ["peers-wait", "free-late"] {
            let output = succeeds(mpirun(transports, &[]).arg(&program).arg(mode));
            assert_carried(&output, lane, &["frames"]);
            output.assert_says("finds a window in use at MPI_Finalize");
        }
    }
}

#[test]
fn a_slow_loop_of_window_calls_lets_a_peers_send_finish() {
    let Some(program) = build("polling") else { return };
    for ((lane, transports), btl) in LANES.into_iter().zip(["self,ferry", "self,vader"]) {
        let output = succeeds(mpirun_on(2, transports, &["--mca", "btl", btl]).arg(&program));
        assert_carried_by(2, &output, lane, &["messages"]);
    }
}

#[test]
fn rare_uses_of_windows_are_allowed() {
    let Some(program) = build("window_rules") else { return };
    for ((lane, transports), mode) in LANES.into_iter().zip(["mapped", "unmapped"]) {
        let output = succeeds(mpirun_on(2, transports, &[]).arg(&program).arg(mode));
        assert_carried_by(2, &output, lane, &window_counter(lane, "puts"));
    }
}

#[test]
fn statistics_name_the_ranks_of_mpi() {
    let Some(program) = build("leftovers") else { return };
    let options = ["--tag-output", "--mca", "btl", "self,vader"];
    let output = succeeds(mpirun("self,posix", &options).arg(program).arg("free-late"));
    let space = if is_version_4() { "" } else { " " };
    for rank in 0..3 {
        output.assert_says(&format!(",{rank}]<stderr>:{space}ferry: rank {rank}: posix/"));
    }
}

/// The launcher leaves the survivors alone, so only ferry can end them.
#[test]
fn a_lost_rank_ends_the_job_and_is_named() {
    let Some(program) = build("departures") else { return };
    let uses = [("btl", "self,ferry", "die"), ("osc", "self,vader", "die-with-window")];
    for (_, transports) in LANES {
        for (component, btl, mode) in uses {
            let options = [recovery(), &["--mca", "btl", btl]].concat();
            let output = run(mpirun(transports, &options).arg(&program).arg(mode));
            output.assert_says(&format!("{component}/ferry ends the job: rank 2 is lost"));
            assert!(!output.text.contains("is content"), "{output}");
        }
    }
}

#[test]
fn spawned_ranks_that_finalize_do_not_end_the_job() {
    let Some(program) = build("departures") else { return };
    for (lane, transports) in LANES {
        for mode in ["spawn", "spawn-with-window"] {
            let output = succeeds(mpirun_on(2, transports, &[]).arg(&program).arg(mode));
            assert_carried_by(4, &output, lane, &["frames"]);
            assert!(!output.text.contains("/ferry ") && !output.text.contains("PMIx"), "{output}");
        }
    }
}

#[test]
fn spawned_ranks_that_die_after_disconnecting_do_not_end_the_job() {
    let Some(program) = build("departures") else { return };
    for (lane, transports) in LANES {
        let output = run(mpirun_on(2, transports, recovery()).arg(&program).arg("spawn-and-die"));
        assert_carried_by(3, &output, lane, &["frames"]);
    }
}

#[test]
fn a_command_that_is_not_installed_says_what_to_do() {
    run(Command::new(crate::common::FERRY).args(["mpirun", "true"])).assert_says("make install");
}
