//! Makes libpmix's connection close-on-exec, which the library does not.
//!
//! A child that kept it open would hide this rank's death from the launcher.

use std::os::fd::RawFd;

use nix::sys::socket::{SockaddrStorage, getpeername};

/// Finds the socket by its peer, so that the host program's own sockets are left alone.
pub fn close_on_exec() {
    // Such as `PMIX_SERVER_URI4=name.0;tcp4://127.0.0.1:40001`.
    let servers = Vec::from_iter(std::env::vars_os().filter_map(|(name, uri)| {
        name.to_str()?.starts_with("PMIX_SERVER_URI").then_some(uri)?.into_string().ok()
    }));
    for entry in std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten() {
        if let Ok(fd) = entry.file_name().to_string_lossy().parse()
            && let Some((host, port)) = peer(fd)
            && servers.iter().any(|uri| uri.contains(&host) && uri.ends_with(&format!(":{port}")))
        {
            // SAFETY: F_SETFD touches no memory, and neither closes nor moves the descriptor.
            unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
}

fn peer(fd: RawFd) -> Option<(String, u16)> {
    let peer: SockaddrStorage = getpeername(fd).ok()?;
    let v4 = peer.as_sockaddr_in().map(|peer| (peer.ip().to_string(), peer.port()));
    v4.or_else(|| peer.as_sockaddr_in6().map(|peer| (peer.ip().to_string(), peer.port())))
}
