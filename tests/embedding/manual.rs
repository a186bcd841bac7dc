//! The C programs in the manual, built and run as their pages say.

use crate::common::installed::{
    STRICT, has_open_mpi, in_tree, installed, isolated, scratch, succeeds,
};
use crate::library::{BY_PKG_CONFIG, build, job};
use ferry::{Config, Engine, EngineOptions};
use std::path::PathBuf;
use std::process::Command;

fn source(page: &str) -> PathBuf {
    let text = std::fs::read_to_string(in_tree(&format!("docs/{page}.md"))).unwrap();
    let (program, _) = text.split_once("```c\n").unwrap().1.split_once("```").unwrap();
    let path = scratch(&format!("page-{page}.c"));
    std::fs::write(&path, program).map(|()| path).unwrap()
}

#[test]
fn a_job_in_c() {
    let program = build(&source("c"), "page-c", BY_PKG_CONFIG);
    succeeds(job("3", "").arg(program)).assert_says("rank 0 heard from 2");
}

#[test]
fn a_client_in_c() {
    let program = build(&source("services"), "page-services", BY_PKG_CONFIG);
    let config = "transports=self,sysv";
    let server = Engine::open(EngineOptions::new(Config::parse(config).unwrap())).unwrap();
    server
        .on(1, |ctx, it| ctx.send(it.source(), 2, b"", &it.payload().to_ascii_uppercase()).unwrap())
        .unwrap();
    let pollers = server.spawn_pollers(1, &[0]).unwrap();
    let listener = server.listen("127.0.0.1:0", "only for this test", |_, _| true).unwrap();
    let mut client = Command::new("env");
    client.args(["SECRET=only for this test", &format!("FERRY_CONFIG={config}")]).arg(program);
    let output = succeeds(client.args([&listener.address().to_string(), "hello"]));
    assert_eq!(output.text, "HELLO\n");
    pollers.stop().unwrap();
}

#[test]
fn an_openshmem_program() {
    let (mut compiler, program) =
        (Command::new(installed("bin/ferry-oshcc")), scratch("page-shmem"));
    succeeds(compiler.args(STRICT).arg(source("openshmem")).arg("-o").arg(&program));
    succeeds(job("4", "").arg(program)).assert_says("4 PEs have counted");
}

#[test]
fn an_mpi_program() {
    if !has_open_mpi() {
        return;
    }
    let program = build(&source("open-mpi"), "page-mpi", "$(pkg-config --cflags --libs ompi-c)");
    let mut mpirun = isolated();
    mpirun.arg("FERRY_CONFIG=stats=on").arg(installed("bin/ferry"));
    let output = succeeds(mpirun.args(["mpirun", "--oversubscribe", "-n", "2"]).arg(program));
    output.assert_says("2 ranks have counted");
    output.assert_says("rank 1: sysv/memory: ");
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let pages = [in_tree(""), in_tree("docs")].into_iter().flat_map(|it| it.read_dir().unwrap());
    let pages =
        pages.map(|it| it.unwrap().path()).filter(|it| it.extension() == Some("md".as_ref()));
    for page in pages {
        let text = std::fs::read_to_string(&page).unwrap();
        for link in text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let found = std::fs::read_to_string(target).unwrap_or_default().to_lowercase();
            let headings =
                found.lines().filter_map(|line| Some(line.strip_prefix('#')?.split_once(' ')?.1));
            let mut anchors =
                headings.map(|it| it.replace(' ', "-").replace(['\'', ',', '`', ':'], ""));
            let is_there =
                if anchor.is_empty() { !found.is_empty() } else { anchors.any(|it| it == anchor) };
            assert!(is_there, "{} links to {link}", page.display());
        }
    }
}
