//! What a rank starts with.

use ferry_modex::topology;

use crate::harness::{FERRY, command, job, run, shell};

#[test]
fn ranks_know_their_place_and_arguments() {
    let script = r#"echo "$PMI_RANK/$PMI_SIZE $0 $1""#;
    let done = run(command(&[FERRY, "run", "-n", "2", "sh", "-c", script, "-n", "a  b"]));
    assert_eq!(done.lines(), ["0/2 -n a  b", "1/2 -n a  b"]);
}

#[test]
fn a_program_that_cannot_start_gives_a_shells_status() {
    let start = |program| run(command(&[FERRY, "run", "-n", "3", "--", program]));
    start("./no-such-program").assert_failed(127, &["cannot start `./no-such-program`"]);
    start("/dev/null").assert_failed(126, &["executable"]);
    run(command(&[FERRY, "run", "-n", "0", "true"])).assert_failed(2, &["--ranks"]);
}

#[test]
fn the_descriptor_limit_is_raised_for_the_launcher_only() {
    let done = run(shell(r#"ulimit -Sn 64; "$FERRY" run -n 40 sh -c 'ulimit -Sn'"#));
    assert_eq!(done.lines(), ["64"; 40]);
    run(shell(r#"ulimit -n 64; "$FERRY" run -n 40 $UNTIL_KILLED"#))
        .assert_failed(126, &["ulimit -Hn"]);
}

#[test]
fn an_inherited_ignored_sigchld_loses_no_status() {
    let done = run(shell(r#"trap '' CHLD; exec "$FERRY" run -n 1 sh -c 'exit 4'"#));
    done.assert_failed(4, &["rank 0"]);
}

#[test]
fn binding_deals_out_the_cores_that_the_launcher_may_use() {
    const REPORT: &str = "echo $PMI_RANK $(taskset -cp $$ | cut -d: -f2)";
    let cpus_by_rank = |launch: &[&str], ranks: usize| {
        let ranks = ranks.to_string();
        let done = run(command(&[launch, &["-n", &ranks, "sh", "-c", REPORT]].concat()));
        let mut rows =
            Vec::from_iter(done.lines().iter().map(|line| line.split_once(' ').unwrap()));
        rows.sort_by_key(|row| row.0.parse::<u32>().unwrap());
        Vec::from_iter(rows.iter().map(|row| expand(row.1)))
    };

    let cores = topology::cores();
    let bound = cpus_by_rank(&[FERRY, "run", "--bind", "core"], cores.len() + 1);
    assert_eq!(bound, [&cores[..], &cores[..1]].concat());

    let last = cores[cores.len() - 1][0];
    let confined = ["taskset", "-c", &last.to_string(), FERRY, "run", "--bind", "core"];
    assert_eq!(cpus_by_rank(&confined, 2), [[last], [last]]);

    assert_eq!(expand(&run(job(1, REPORT)).lines()[0][2..]).len(), cores.concat().len());
}

/// "0-2,5" is 0, 1, 2 and 5.
fn expand(list: &str) -> Vec<u32> {
    let ranges = list.split(',').map(|range| range.split_once('-').unwrap_or((range, range)));
    ranges.flat_map(|(low, high)| low.parse::<u32>().unwrap()..=high.parse().unwrap()).collect()
}
