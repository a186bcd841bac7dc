//! The error, and the suggestions in it.

use std::fmt::{self, Write};

use super::syntax::fold;

/// A config string that cannot be used. The message names the text at fault and what to write.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid {origin}: {message}")]
pub struct ConfigError {
    origin: &'static str,
    message: String,
}

impl ConfigError {
    pub(super) fn new(message: impl Into<String>) -> Self {
        ConfigError { origin: "config", message: message.into() }
    }

    pub(super) fn with_origin(self, origin: &'static str) -> Self {
        ConfigError { origin, ..self }
    }

    pub(super) fn bad_value(key: &str, value: &str, why: impl fmt::Display) -> Self {
        Self::new(format!("bad value {} for `{key}`: {why}", Shown(value)))
    }

    pub(super) fn unknown_key<'a>(key: &str, valid: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new(format!("unknown key {}; {}", Shown(key), suggest(key, "keys", valid)))
    }

    /// Names `value` and the nearest valid one, and lists the valid ones, each once.
    pub(crate) fn unknown_value<'a>(
        key: &str,
        value: &str,
        valid: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let advice = suggest(value, "values", valid);
        Self::new(format!("unknown value {} for `{key}`; {advice}", Shown(value)))
    }
}

fn suggest<'a>(word: &str, noun: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let mut distinct = Vec::new();
    for candidate in valid {
        if !distinct.contains(&candidate) {
            distinct.push(candidate);
        }
    }
    match nearest(word, distinct.iter().copied()) {
        Some(best) => format!("the nearest is `{best}` (valid {noun}: {})", distinct.join(", ")),
        None => format!("there are no valid {noun} here"),
    }
}

/// The candidate most like `word`, the earliest among equals; `None` only if there is none.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = fold(word);
    candidates.into_iter().min_by_key(|candidate| {
        let candidate = fold(candidate);
        // By edits alone, `rc` would be nearer to `tcp` than to `rc_mlx5`.
        let abbreviates = word.len() > 1 && candidate.contains(&word);
        (!abbreviates, strsim::osa_distance(&word, &candidate))
    })
}

/// The user's text inside a message: in backticks, cut short, with invisible characters escaped.
pub(super) struct Shown<'a>(pub &'a str);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_CHARS: usize = 120;
        let mut chars = self.0.chars();
        f.write_char('`')?;
        for c in chars.by_ref().take(MAX_CHARS) {
            if c.is_ascii_graphic() {
                f.write_char(c)?;
            } else {
                write!(f, "{}", c.escape_debug())?;
            }
        }
        f.write_str(if chars.next().is_some() { "...`" } else { "`" })
    }
}
