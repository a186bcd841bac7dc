//! Splits text into `key=value` entries: separators, comments, spaces and quotes.

use super::ConfigError;
use super::error::Shown;

/// Any mark closes any other of its family, since editors curl quotes by guesswork.
const QUOTE_FAMILIES: [&[char]; 2] =
    [&['"', '“', '”', '„', '‟', '«', '»'], &['\'', '‘', '’', '‚', '‛', '‹', '›']];

fn quote_family(c: char) -> Option<&'static [char]> {
    QUOTE_FAMILIES.into_iter().find(|family| family.contains(&c))
}

/// White space, and the invisible characters that come along with pasted text, such as a BOM.
fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{2060}')
}

fn is_line_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_gap(c: char) -> bool {
    is_space(c) || c == ','
}

/// Around a word these carry no meaning, once the quotes are known to pair up.
fn is_padding(c: char) -> bool {
    is_gap(c) || quote_family(c).is_some()
}

/// Whether `c` stands for itself outside quotes.
pub(super) fn is_plain(c: char) -> bool {
    !(is_padding(c) || c.is_control() || matches!(c, ';' | '#' | '='))
}

/// The clean spelling of a key or keyword.
pub(super) fn fold(word: &str) -> String {
    word.to_ascii_lowercase().replace(['-', '‐', '‑', '–'], "_")
}

/// `text` as a value that reads back unchanged. It must not hold quotes of both families.
pub(super) fn quote(text: &str) -> String {
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else if text.contains(QUOTE_FAMILIES[0]) {
        format!("'{text}'")
    } else {
        format!("\"{text}\"")
    }
}

/// What is between the first and last characters, if those are quotes of one family.
fn unquote(text: &str) -> Option<&str> {
    let family = quote_family(text.chars().next()?)?;
    text.strip_prefix(family)?.strip_suffix(family)
}

/// What is between the quotes, if `text` is a single quoted run.
fn single_run(text: &str) -> Option<&str> {
    let family = quote_family(text.chars().next()?)?;
    unquote(text).filter(|inner| !inner.contains(family))
}

pub(super) struct Entry<'a> {
    pub key: &'a str,
    pub value: Value<'a>,
}

/// The text after an `=`, which each kind of value reads in its own way.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    /// As typed, quotes included.
    pub text: &'a str,
    /// A `#` follows with no space before it, so it may have been meant as part of the value.
    pub touches_comment: bool,
}

impl<'a> Value<'a> {
    pub fn new(text: &'a str) -> Self {
        Value { text, touches_comment: false }
    }

    /// The value as one word or number. An empty one is an error that offers `syntax`.
    pub fn word(self, key: &str, syntax: &str) -> Result<&'a str, ConfigError> {
        match self.text.trim_matches(is_padding) {
            "" => Err(ConfigError::new(format!("`{key}` has no value; it takes {syntax}"))),
            word => Ok(word),
        }
    }

    /// The value as a list, separated by commas or spaces.
    pub fn items(self) -> impl Iterator<Item = &'a str> {
        self.text.split(is_padding).filter(|item| !item.is_empty())
    }

    /// What is between the quotes, untouched, if the whole value is quoted.
    pub fn quoted(self) -> Option<&'a str> {
        single_run(self.text)
    }
}

/// The entries of `text`, in order.
pub(super) fn entries(text: &str) -> Result<Vec<Entry<'_>>, ConfigError> {
    // Quotes round the whole string may hold more of their own family: "stats="on"".
    split(text).or_else(|error| unquote(text.trim_matches(is_space)).map_or(Err(error), split))
}

fn split(mut text: &str) -> Result<Vec<Entry<'_>>, ConfigError> {
    let mut entries = Vec::new();
    loop {
        text = text.trim_start_matches(|c| is_gap(c) || c == ';');
        if text.is_empty() {
            return Ok(entries);
        }
        if text.starts_with('#') {
            text = &text[first_line(text).len()..];
            continue;
        }
        let (end, equals) = scan_entry(text)?;
        let (typed, rest) = text.split_at(end);
        let entry = typed.trim_end_matches(is_gap);
        if let Some(at) = equals {
            let key = entry[..at].trim_matches(is_padding);
            if key.is_empty() {
                return Err(ConfigError::new(format!("{} has no key before `=`", Shown(entry))));
            }
            entries.push(Entry {
                key,
                value: Value {
                    text: entry[at + 1..].trim_start_matches(is_space),
                    touches_comment: rest.starts_with('#') && entry.len() == typed.len(),
                },
            });
        } else if let Some(inner) = single_run(entry) {
            // Each level uses up a family of quotes, which bounds the recursion.
            entries.extend(split(inner)?);
        } else {
            return Err(ConfigError::new(format!(
                "{} has no `=`; write `key=value`, with `,` between the items of a list and `;` \
                 between keys",
                Shown(entry)
            )));
        }
        text = rest;
    }
}

/// Finds where the entry that starts `text` ends, and where its `=` is.
fn scan_entry(text: &str) -> Result<(usize, Option<usize>), ConfigError> {
    let fault = |what: &str| ConfigError::new(format!("{} {what}", Shown(first_line(text))));
    let mut equals = None;
    let mut previous = ' ';
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        if c == ';' || c == '#' || is_line_break(c) {
            return Ok((at, equals));
        }
        if c == '=' && equals.replace(at).is_some() {
            return Err(fault(
                "has a second `=`; put `;` or a new line between keys, or quote a path that \
                 holds `=`",
            ));
        }
        if let Some(family) = quote_family(c) {
            if !(is_gap(previous) || matches!(previous, '=' | '^')) {
                return Err(fault("has a quote that closes nothing; quote the whole value"));
            }
            // Only quotes round whole entries may span lines.
            let stop = chars.find(|&(_, c)| family.contains(&c) || (at > 0 && is_line_break(c)));
            if !stop.is_some_and(|(_, c)| family.contains(&c)) {
                return Err(fault("has an unclosed quote"));
            }
        }
        previous = c;
    }
    Ok((text.len(), equals))
}

fn first_line(text: &str) -> &str {
    text.find(is_line_break).map_or(text, |end| &text[..end])
}
