//! Lists that choose among memory domains, transports or devices.

use std::collections::{BTreeSet, HashSet};

use super::ConfigError;
use super::error::Shown;
use super::syntax::{Value, is_plain};
use super::values::Kind;

/// Names in order of preference, exclusions, and whether the rest may be used.
///
/// Names are in lower case, and are not checked here: only discovery knows which exist.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Selector {
    preferred: Vec<String>,
    excluded: BTreeSet<String>,
    any: bool,
}

/// What a [`Selector`] says of one candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// Listed, at this position among the names that are not exclusions, from 0.
    Named(usize),
    /// Not listed, but the list admits the rest.
    Any,
    /// Ruled out by `^name`.
    Excluded,
    /// Not listed, and the list admits nothing else.
    NotListed,
}

impl Selector {
    /// Judges the candidate that goes by all of `names`, matched whole and in any letter case.
    ///
    /// An exclusion of one alias beats a mention of another, so that `ib,^mlx5_1` works.
    pub(crate) fn judge(&self, names: &[&str]) -> Verdict {
        let matches = |listed: &String| names.iter().any(|name| name.eq_ignore_ascii_case(listed));
        if self.excluded.iter().any(matches) {
            Verdict::Excluded
        } else if let Some(position) = self.preferred.iter().position(matches) {
            Verdict::Named(position)
        } else if self.any {
            Verdict::Any
        } else {
            Verdict::NotListed
        }
    }

    pub(crate) fn exclude<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        self.excluded.extend(names.map(str::to_ascii_lowercase));
    }

    /// Every name mentioned, excluded ones too, without `^` and in lower case.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.preferred.iter().chain(&self.excluded).map(String::as_str)
    }

    fn from_items(items: &[Item]) -> Result<Selector, String> {
        let mut selector =
            Selector { preferred: Vec::new(), excluded: BTreeSet::new(), any: false };
        let mut seen = HashSet::new();
        for item in items {
            match (item.excluded, item.name.as_str()) {
                (false, "none") if items.len() == 1 => return Ok(selector),
                (false, "none") => return Err("`none` must stand alone".into()),
                (false, "any" | "all") => selector.any = true,
                (true, word @ ("any" | "all" | "none")) => {
                    return Err(format!("`{word}` cannot be excluded; write `none` or `any`"));
                }
                (true, name) => _ = selector.excluded.insert(name.into()),
                (false, name) if selector.any => {
                    return Err(format!("`any` or `all` must come last, after {}", Shown(name)));
                }
                (false, name) if seen.insert(name) => selector.preferred.push(name.into()),
                (false, _repeated) => {}
            }
        }
        if let Some(name) = selector.preferred.iter().find(|&name| selector.excluded.contains(name))
        {
            return Err(format!("{} is both listed and excluded", Shown(name)));
        }
        if !selector.any {
            selector.refuse_ambiguous_caret(items)?;
        }
        selector.any |= selector.preferred.is_empty();
        Ok(selector)
    }

    /// UCX reads `^a,b` as excluding both. Reading it either way would surprise somebody.
    fn refuse_ambiguous_caret(&self, items: &[Item]) -> Result<(), String> {
        let (before, after) =
            items.split_at(items.iter().take_while(|item| !item.excluded).count());
        if after.iter().all(|item| item.excluded) {
            return Ok(());
        }
        let kept = before.iter().map(|item| item.name.clone());
        let dropped = after.iter().map(|item| format!("^{}", item.name));
        Err(format!(
            "it is unclear how far `^` reaches (in UCX it covers the whole list); write {} to \
             exclude the names after it too, or {} to use them",
            Shown(&kept.chain(dropped).collect::<Vec<_>>().join(",")),
            Shown(&self.spelled().join(","))
        ))
    }

    fn spelled(&self) -> Vec<String> {
        let excluded = self.excluded.iter().map(|name| format!("^{name}"));
        self.preferred.iter().cloned().chain(excluded).collect()
    }
}

struct Item {
    excluded: bool,
    name: String,
}

fn items(value: Value<'_>) -> Result<Vec<Item>, String> {
    const LONE_CARET: &str = "`^` needs a name after it";
    if value.text.split(',').any(|piece| piece.trim_end().ends_with('^')) {
        return Err(LONE_CARET.into());
    }
    let mut items = Vec::new();
    let mut words = value.items();
    while let Some(word) = words.next() {
        let (excluded, name) = match word.strip_prefix('^') {
            // A space or a quote came between the caret and its name.
            Some("") => (true, words.next().ok_or(LONE_CARET)?),
            Some(name) => (true, name),
            None => (false, word),
        };
        if !name.chars().all(|c| is_plain(c) && c != '^') {
            return Err(format!(
                "{} is not a name; put `,` between names, and `;` outside quotes between keys",
                Shown(name)
            ));
        }
        items.push(Item { excluded, name: name.to_ascii_lowercase() });
    }
    Ok(items)
}

/// The kind of a [`Selector`] key.
pub(super) struct Names {
    /// Which of the synonyms `any` and `all` is the clean form when it stands alone.
    pub everything: &'static str,
}

impl Kind for Names {
    type Field = Selector;

    fn syntax(&self) -> String {
        format!("{}, none, or a list of name and ^name that may end in any", self.everything)
    }

    fn read(&self, key: &str, value: Value<'_>) -> Result<Selector, ConfigError> {
        value.word(key, &self.syntax())?;
        items(value)
            .and_then(|items| Selector::from_items(&items))
            .map_err(|why| ConfigError::bad_value(key, value.text, why))
    }

    fn show(&self, selector: &Selector) -> String {
        let mut items = selector.spelled();
        if items.is_empty() {
            return if selector.any { self.everything } else { "none" }.into();
        }
        if selector.any && !selector.preferred.is_empty() {
            items.push("any".into());
        }
        items.join(",")
    }
}

/// The kind of a key that gives a name for each of several things. It is empty for `auto`.
pub(super) struct NameList;

impl Kind for NameList {
    type Field = Vec<String>;

    fn syntax(&self) -> String {
        "auto, or a list of names".into()
    }

    fn read(&self, key: &str, value: Value<'_>) -> Result<Vec<String>, ConfigError> {
        value.word(key, &self.syntax())?;
        let refuse = |why: String| ConfigError::bad_value(key, value.text, why);
        match items(value).map_err(refuse)?.as_slice() {
            [Item { excluded: false, name }] if name == "auto" => Ok(Vec::new()),
            items
                if items.is_empty() || items.iter().any(|it| it.excluded || it.name == "auto") =>
            {
                Err(refuse("give `auto` alone, or only names".into()))
            }
            items => Ok(items.iter().map(|item| item.name.clone()).collect()),
        }
    }

    fn show(&self, names: &Vec<String>) -> String {
        if names.is_empty() { "auto".into() } else { names.join(",") }
    }
}
