//! Telling the user of what no call can return.
//!
//! Each line goes to the program's [`log`] logger. Without one it goes to standard error.

use log::Level;
use std::fmt::Display;
use std::io::Write;

pub(crate) fn has_logger() -> bool {
    log::max_level() != log::LevelFilter::Off
}

/// `source` is the log's target, and starts the line on standard error.
#[cold]
pub(crate) fn line(source: &str, level: Level, what: impl Display) {
    if has_logger() {
        return log::log!(target: source, level, "{what}");
    }
    // In one write, which the other ranks' lines cannot split. A failure has nowhere to go.
    let _ = std::io::stderr().write_all(format!("{source}: {what}\n").as_bytes());
}

/// Reports a failure that has no caller to be returned to, such as one in a destructor.
pub fn error(what: impl Display) {
    line("ferry", Level::Error, what);
}

/// Reports something that works, but worse than the user would expect.
pub fn warning(what: impl Display) {
    line("ferry", Level::Warn, what);
}
