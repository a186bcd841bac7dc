//! Telling the user of what no call can return.

use std::fmt::Display;
use std::io::Write;

/// Logs it, and in a program that has no logger writes it to standard error.
#[cold]
fn report(level: log::Level, what: impl Display) {
    if log::max_level() == log::LevelFilter::Off {
        // In one write, which the other ranks' lines cannot split. A failure has nowhere to go.
        let _ = std::io::stderr().write_all(format!("ferry: {what}\n").as_bytes());
    }
    log::log!(level, "{what}");
}

pub(crate) fn error(what: impl Display) {
    report(log::Level::Error, what);
}

pub(crate) fn warning(what: impl Display) {
    report(log::Level::Warn, what);
}
