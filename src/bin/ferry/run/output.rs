//! Carries the ranks' pipes to one of the launcher's output streams, on a thread.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::lines::Lines;
use super::wait::{readable, writable};

/// How often held output is looked at again.
const TICK: Duration = Duration::from_millis(20);
/// The most that a pipe holds by default. More, once the job is over, is from a stray process.
const MAX_PIPE: u64 = 1 << 20;

/// An output stream, with every descriptor that forwarding to it will need.
pub struct Sink {
    file: File,
    control: (UnixStream, UnixStream),
}

/// A running thread. Its descriptor becomes readable when the thread is done.
pub struct Forwarder {
    control: UnixStream,
    thread: JoinHandle<io::Result<()>>,
}

impl Sink {
    pub fn new(stream: impl AsFd) -> io::Result<Sink> {
        Ok(Sink { file: stream.as_fd().try_clone_to_owned()?.into(), control: UnixStream::pair()? })
    }

    /// If the stream fails, `pipes` are closed, and ranks that write get SIGPIPE as in a pipeline.
    pub fn start(self, pipes: Vec<PipeReader>) -> io::Result<Forwarder> {
        for pipe in &pipes {
            fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        let Sink { file, control: (ours, theirs) } = self;
        let pump = Pump { lines: Lines::new(pipes.len()), pipes, file, control: theirs };
        let thread = thread::Builder::new().name("output".into()).spawn(|| pump.run())?;
        Ok(Forwarder { control: ours, thread })
    }
}

impl Forwarder {
    /// Asks the thread to empty the pipes, add `last_words` on a line of their own, and end.
    pub fn finish(&self, last_words: &str) {
        // These fail only if the thread has ended already, and `join` says why.
        let _ = (&self.control).write_all(last_words.as_bytes());
        let _ = self.control.shutdown(Shutdown::Write);
    }

    pub fn join(self) -> io::Result<()> {
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl AsFd for Forwarder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.control.as_fd()
    }
}

struct Pump {
    lines: Lines,
    pipes: Vec<PipeReader>,
    file: File,
    control: UnixStream,
}

impl Pump {
    fn run(mut self) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        // Stands still while we write: a slow reader is no reason to break a rank's line.
        let mut clock = Duration::ZERO;
        loop {
            let began = Instant::now();
            let ranks =
                Vec::from_iter((0..self.pipes.len()).filter(|&rank| self.lines.wants_input(rank)));
            let mut fds = vec![self.control.as_fd()];
            fds.extend(ranks.iter().map(|&rank| self.pipes[rank].as_fd()));
            let ready = readable(&fds, self.lines.is_waiting().then(|| began + TICK))?;
            if ready[0] {
                return self.finish(clock);
            }
            clock += began.elapsed();
            for (rank, _) in ranks.into_iter().zip(&ready[1..]).filter(|&(_, &ready)| ready) {
                match self.pipes[rank].read(&mut buffer) {
                    Ok(0) => self.lines.end(rank),
                    Ok(len) => self.lines.push(rank, &buffer[..len], clock),
                    Err(error) if is_transient(&error) => {}
                    Err(error) => return Err(error),
                }
            }
            write_all(&self.file, &self.lines.take(clock))?;
        }
    }

    fn finish(mut self, clock: Duration) -> io::Result<()> {
        for (rank, pipe) in self.pipes.iter().enumerate() {
            let mut rest = Vec::new();
            match pipe.take(MAX_PIPE).read_to_end(&mut rest) {
                Err(error) if !is_transient(&error) => return Err(error),
                _ => self.lines.push(rank, &rest, clock),
            }
            self.lines.end(rank);
        }
        let mut out = self.lines.take(clock);
        let mut last_words = Vec::new();
        if self.control.read_to_end(&mut last_words)? > 0 {
            self.lines.break_line(&mut out);
            out.extend(last_words);
        }
        write_all(&self.file, &out)
    }
}

/// Also works on a stream that another process has made non-blocking.
fn write_all(mut file: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(len) => bytes = &bytes[len..],
            Err(error) if is_transient(&error) => writable(file)?,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
