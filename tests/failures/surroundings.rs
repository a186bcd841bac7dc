//! What the tests of the process and its surroundings share.

use crate::common::{Launch, Memory, Traffic, bytes_of, pattern, run, skip};
use ferry::{Context, Counter, Job};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::Command;

/// On the default config. The body sets what it needs, since a set would name transports.
pub fn by_default(ranks: usize) -> Launch {
    Launch::new(ranks).on(&["any"])
}

/// `ferry run`, inside the namespaces that `script` has arranged. `flags` are those of `unshare`.
pub fn inside<'a>(flags: &'a str, script: &'a str) -> Vec<String> {
    let script = format!("{script} && exec \"$@\"");
    let words = ["unshare", flags, "sh", "-c", &script, "sh", crate::common::FERRY, "run"];
    words.map(String::from).into()
}

/// Whether `unshare` with these flags can run `script`. If not, the test is said to be skipped.
pub fn may_unshare(flags: &str, script: &str) -> bool {
    let works = std::env::var_os("PMI_RANK").is_some()
        || run(Command::new("unshare").args([flags, "sh", "-c", script])).code == Some(0);
    if !works {
        skip(&format!("this user may not `unshare {flags}` and `{script}`"));
    }
    works
}

/// Has the kernel answer these system calls of this thread and its children with `action`.
pub fn filter_calls(calls: [libc::c_long; 2], action: u32) {
    let step = |code: u32, jt, k| libc::sock_filter { code: code as u16, jt, jf: 0, k };
    let is = libc::BPF_JMP | libc::BPF_JEQ;
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(is, 2, calls[0] as u32),
        step(is, 1, calls[1] as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
        step(libc::BPF_RET, 0, action),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    nix::sys::prctl::set_no_new_privs().unwrap();
    // SAFETY: the kernel copies the program.
    let status = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) };
    assert_eq!(status, 0);
}

/// Every open descriptor, with what it stands for.
pub fn descriptors() -> Vec<(i32, String)> {
    let entries = Vec::from_iter(std::fs::read_dir("/proc/self/fd").unwrap().flatten());
    let describe = |entry: &std::fs::DirEntry| {
        let target = std::fs::read_link(entry.path()).ok()?.display().to_string();
        Some((entry.file_name().to_str()?.parse().ok()?, target))
    };
    entries.iter().filter_map(describe).filter(|it| !it.1.starts_with("/proc/")).collect()
}

/// Where this process listens, in order.
pub fn listening() -> Vec<SocketAddr> {
    let ours = Vec::from_iter(descriptors().into_iter().map(|it| it.1));
    let tables = ["tcp", "tcp6"].map(|it| std::fs::read_to_string(format!("/proc/self/net/{it}")));
    let address = |line: &str| {
        let fields = Vec::from_iter(line.split_whitespace());
        let (hex, port) = fields[1].split_once(':')?;
        let word = |at: usize| u32::from_str_radix(&hex[at..at + 8], 16).unwrap().to_ne_bytes();
        let ip = match hex.len() {
            8 => Ipv4Addr::from(word(0)).into(),
            _ => Ipv6Addr::from(std::array::from_fn::<u8, 16, _>(|at| word(at / 4 * 8)[at % 4]))
                .into(),
        };
        (fields[3] == "0A" && ours.contains(&format!("socket:[{}]", fields[9])))
            .then(|| SocketAddr::new(ip, u16::from_str_radix(port, 16).unwrap()))
    };
    let lines = tables.iter().flatten().flat_map(|table| table.lines().skip(1));
    let mut all = Vec::from_iter(lines.filter_map(address));
    all.sort_unstable();
    all
}

/// Passes a message and a large put round the ring, and checks the lane of each.
pub fn work_on(job: &Job, ctx: &mut Context, messages: &str, own_memory: &str) {
    let (next, data) = ((job.rank() + 1) % job.size(), pattern(1, 100_000));
    for (memory, lane) in [(Memory::Allocated, messages), (Memory::Callers, own_memory)] {
        let (region, remotes) = memory.share(job, ctx, data.len());
        let traffic = Traffic::from_now(job.engine());
        ctx.send(next, 0, b"ring", &[]).unwrap();
        assert_eq!(ctx.recv(0).unwrap().header(), b"ring");
        match ctx.way(&remotes[next], data.len()) {
            // SAFETY: it is readable. A put would go through a ring if the target happened to spin.
            ferry::Way::Copy => unsafe {
                let mut direct = ctx.direct(&remotes[next]).unwrap();
                direct.write(0, data.as_ptr(), data.len()).map(|is_done| assert!(is_done))
            },
            _ => ctx.put(&remotes[next], 0, &data).and_then(|()| ctx.flush(next)),
        }
        .unwrap();
        traffic.assert_on(&[messages], Counter::Messages);
        traffic.assert_on(&[lane], Counter::Puts);
        job.world().barrier(ctx).unwrap();
        assert!(bytes_of(&region, 0, data.len()) == data);
    }
}
