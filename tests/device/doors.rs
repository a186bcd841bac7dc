//! The command, the C API, OpenSHMEM and Open MPI.

use crate::common::installed::{
    STRICT, has_open_mpi, in_tree, installed, isolated, scratch, succeeds,
};
use crate::common::{FERRY, Output, run, skip};
use serde_json::{Value, json};
use std::path::PathBuf;
use std::process::Command;

const LANES: [(&str, &str); 2] = [("posix", "device_copies"), ("tcp", "staged")];

fn ferry(lane: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new("env");
    let config = format!("FERRY_CONFIG=transports=self,{lane}; devices=lo; stats=on");
    command.args(["FERRY_TEST_DEVICE=1", &config, FERRY]).args(arguments);
    command
}

fn build(compiler: &str, name: &str) -> PathBuf {
    let test = std::thread::current().name().unwrap().replace(':', "-");
    let (mut shell, program) = (Command::new("sh"), scratch(&test));
    shell.args(["-c", compiler, "sh"]).args(STRICT).arg("-o").arg(&program);
    shell.arg(in_tree(&format!("tests/device/programs/{name}.c")));
    let mut path = installed("lib/pkgconfig").into_os_string();
    path.extend([":".into(), std::env::var_os("PKG_CONFIG_PATH").unwrap_or_default()]);
    succeeds(shell.env("PKG_CONFIG_PATH", path));
    program
}

#[track_caller]
fn assert_arrived(command: &mut Command, words: &str) -> Output {
    let output = run(command);
    assert!(output.code == Some(0) && output.text.matches("have arrived").count() == 2, "{output}");
    output.assert_says(words);
    output
}

fn has_driver() -> bool {
    let has = std::env::var_os("FERRY_TEST_GPU").is_some();
    if !has {
        skip("it needs the driver of `make test-cuda`");
    }
    has
}

fn build_for_mpi() -> Option<PathBuf> {
    has_open_mpi().then(|| build(r#"cc "$@" $(pkg-config --cflags --libs ompi-c ferry)"#, "mpi"))
}

fn mpirun(variables: &[&str], transports: &str) -> Command {
    let mut command = isolated();
    command
        .args(variables)
        .arg(format!("FERRY_CONFIG=transports=self,{transports}; devices=lo; stats=on"));
    command.arg(installed("bin/ferry")).args(["mpirun", "--oversubscribe", "-n", "2"]);
    command
}

#[test]
fn mpi_allocates_windows_on_a_gpu() {
    let Some(program) = build_for_mpi() else { return };
    for (lane, way) in LANES {
        assert_arrived(
            mpirun(&["FERRY_TEST_DEVICE=1"], lane).arg(&program).arg("ferry"),
            &format!(" {way}="),
        );
    }
}

#[test]
fn a_cuda_aware_mpi_passes_its_pointers_on() {
    // conda-forge's build has it off.
    const CUDA_AWARE: &str = "OMPI_MCA_opal_cuda_support=true";
    let Some(program) = has_driver().then(build_for_mpi).flatten() else { return };
    for (lane, way) in LANES {
        assert_arrived(
            mpirun(&[CUDA_AWARE], lane).arg(&program).arg("driver"),
            &format!(" {way}="),
        );
        let mut blind = mpirun(&[CUDA_AWARE], &format!("{lane},^cuda_copy"));
        let output = assert_arrived(blind.arg(&program).arg("unknown"), "ferry has found no GPU");
        assert!(
            !output.text.contains(&format!(" {way}=")) && !output.text.contains("PMIx"),
            "{output}"
        );
    }
}

#[test]
fn openshmem_puts_from_a_gpu_and_gets_into_one() {
    if !has_driver() {
        return;
    }
    let program = build(r#"cc "$@" $(pkg-config --cflags --libs ferry-shmem)"#, "symmetric");
    for (lane, _) in LANES {
        let mut job = Command::new("env");
        job.arg(format!("FERRY_CONFIG=transports=self,{lane}; devices=lo; stats=on"));
        assert_arrived(job.args([FERRY, "run", "-n", "2"]).arg(&program), &format!(": {lane}/"));
    }
}

#[test]
fn a_c_program_uses_every_call() {
    let program = build(r#"cc "$@" $(pkg-config --cflags --libs ferry)"#, "library");
    for (lane, way) in LANES {
        assert_arrived(ferry(lane, &["run", "-n", "2"]).arg(&program), &format!(" {way}="));
    }
}

#[test]
fn every_benchmark_verifies_its_data() {
    let sizes =
        ["--bytes=0,3,70001", "--flavor=allocate,create,dynamic", "--sync=flush,lock,fence"];
    for (lane, _) in LANES {
        let mut bench = ferry(lane, &["bench", "--memory=cuda", "--json", "--seconds=0.001"]);
        let text = succeeds(bench.args(sizes).arg("--config=stats=off")).text;
        let lines =
            Vec::from_iter(text.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()));
        assert_eq!(lines.len(), 8 * 3 + 1 + 9 * (3 * 3 + 1));
        assert!(lines.iter().all(|it| it["verified"] == true && it["memory"] == "cuda"), "{text}");
        // The ranks have a GPU each, and those of the test device do not reach each other.
        assert_eq!(lines[2]["device_ways"], json!(["staged"]), "{text}");
    }
}

#[test]
fn a_stress_comes_out_right_even_if_a_rank_is_killed() {
    for (lane, way) in LANES {
        let stress = ["stress", "--memory=cuda", "--seconds=1", "--ranks=3", "--seed=7"];
        let output = succeeds(&mut ferry(lane, &stress));
        output.assert_says("seed 7: 0 errors");
        output.assert_says(&format!(" {way}="));
        succeeds(ferry(lane, &stress).arg("--kill")).assert_says("the survivors went on");
    }
}

#[test]
fn the_gpus_are_shown_with_what_each_way_lacks() {
    let info: Value =
        serde_json::from_str(&succeeds(&mut ferry("tcp", &["info", "--json"])).text).unwrap();
    assert_eq!(
        (&info["gpus"][1]["name"], &info["gpus"][1]["memory"]),
        (&json!("test device"), &json!("cuda"))
    );
    assert_eq!(info["device_ways"][0], json!({ "name": "staged", "lacks": null }));
    succeeds(&mut ferry("tcp", &["info"])).assert_says("no lane for shared memory is selected");
    let output = succeeds(&mut ferry("posix", &["doctor", "--config=stats=off"]));
    output.assert_says("ok      GPU 1: test device");
    output.assert_says("ok      GPU memory, staged: the data arrived");
    output.assert_says("warning GPU memory, nic: no selected lane is an RDMA NIC");
}

#[test]
fn without_a_gpu_the_command_says_why() {
    let without = |words: &[&str]| {
        run(Command::new(FERRY)
            .args(words)
            .arg("--config=transports=^cuda_copy,^rocm_copy; devices=lo"))
    };
    without(&["info"]).assert_says("No GPU: ");
    for command in ["bench", "stress"] {
        let output = without(&[command, "--memory=cuda"]);
        assert_eq!(output.code, Some(1), "{output}");
        output.assert_says("there is no GPU: ");
    }
}
