//! The kinds of value a key can take: how each is read, described and written back.

use std::path::PathBuf;
use std::time::Duration;

use super::ConfigError;
use super::syntax::{self, Value, fold};

pub(super) trait Kind {
    /// The type of the key's field.
    type Field;

    /// What the key takes, for people.
    fn syntax(&self) -> String;

    fn read(&self, key: &str, value: Value<'_>) -> Result<Self::Field, ConfigError>;

    /// The clean form. Different values must have different clean forms.
    fn show(&self, field: &Self::Field) -> String;

    /// The clean form as it stands in a config string.
    fn write(&self, field: &Self::Field) -> String {
        self.show(field)
    }
}

pub(super) struct Switch;

impl Kind for Switch {
    type Field = bool;

    fn syntax(&self) -> String {
        "on or off".into()
    }

    fn read(&self, key: &str, value: Value<'_>) -> Result<bool, ConfigError> {
        let word = value.word(key, &self.syntax())?;
        match fold(word).as_str() {
            "on" | "yes" | "y" | "true" | "1" | "enable" | "enabled" => Ok(true),
            "off" | "no" | "n" | "false" | "0" | "disable" | "disabled" => Ok(false),
            _ => {
                let usual = ["on", "off", "yes", "no", "true", "false", "1", "0"];
                Err(ConfigError::unknown_value(key, word, usual))
            }
        }
    }

    fn show(&self, &on: &bool) -> String {
        if on { "on" } else { "off" }.into()
    }
}

/// A count from 1.
pub(super) struct Count {
    pub max: u32,
}

impl Kind for Count {
    type Field = u32;

    fn syntax(&self) -> String {
        format!("1 to {}", self.max)
    }

    fn read(&self, key: &str, value: Value<'_>) -> Result<u32, ConfigError> {
        let word = value.word(key, &self.syntax())?;
        let count = word.parse().ok().filter(|count| (1..=self.max).contains(count));
        count
            .ok_or_else(|| ConfigError::bad_value(key, word, format!("it takes {}", self.syntax())))
    }

    fn show(&self, count: &u32) -> String {
        count.to_string()
    }
}

/// A count from 1, or `auto`, which is `None`.
pub(super) struct CountOrAuto {
    pub max: u32,
}

impl Kind for CountOrAuto {
    type Field = Option<u32>;

    fn syntax(&self) -> String {
        format!("auto, or 1 to {}", self.max)
    }

    fn read(&self, key: &str, value: Value<'_>) -> Result<Option<u32>, ConfigError> {
        let word = value.word(key, &self.syntax())?;
        match word.parse() {
            Ok(count) if (1..=self.max).contains(&count) => Ok(Some(count)),
            _ if fold(word) == "auto" => Ok(None),
            _ => Err(ConfigError::bad_value(key, word, format!("it takes {}", self.syntax()))),
        }
    }

    fn show(&self, count: &Option<u32>) -> String {
        count.map_or_else(|| "auto".into(), |count| count.to_string())
    }
}

/// A time; `inf` is `Duration::MAX`.
pub(super) struct Seconds;

impl Kind for Seconds {
    type Field = Duration;

    fn syntax(&self) -> String {
        "seconds from 0.5 to 1000000, or inf".into()
    }

    fn read(&self, key: &str, value: Value<'_>) -> Result<Duration, ConfigError> {
        let word = value.word(key, &self.syntax())?;
        match word.strip_suffix('s').unwrap_or(word).trim().parse() {
            Ok(seconds @ 0.5..=1e6) => Ok(Duration::from_millis(f64::round(seconds * 1e3) as u64)),
            _ if fold(word) == "inf" => Ok(Duration::MAX),
            _ => Err(ConfigError::bad_value(key, word, format!("it takes {}", self.syntax()))),
        }
    }

    fn show(&self, &time: &Duration) -> String {
        if time == Duration::MAX {
            "inf".into()
        } else {
            (time.as_millis() as f64 / 1e3).to_string()
        }
    }
}

/// A time, or `auto`, which is `None`.
pub(super) struct SecondsOrAuto;

impl Kind for SecondsOrAuto {
    type Field = Option<Duration>;

    fn syntax(&self) -> String {
        format!("auto, {}", Seconds.syntax())
    }

    fn read(&self, key: &str, value: Value<'_>) -> Result<Option<Duration>, ConfigError> {
        let is_auto = fold(value.word(key, &self.syntax())?) == "auto";
        (!is_auto).then(|| Seconds.read(key, value)).transpose()
    }

    fn show(&self, time: &Option<Duration>) -> String {
        time.map_or_else(|| "auto".into(), |time| Seconds.show(&time))
    }
}

/// A number of bytes; `inf` is `usize::MAX`.
pub(super) struct Size {
    pub min: usize,
}

/// Each is 1024 times the one before.
const SIZE_PREFIXES: [&str; 5] = ["", "k", "m", "g", "t"];

impl Kind for Size {
    type Field = usize;

    fn syntax(&self) -> String {
        format!("a size from {}, or inf", self.min)
    }

    fn read(&self, key: &str, value: Value<'_>) -> Result<usize, ConfigError> {
        let word = value.word(key, &self.syntax())?;
        match parse_size(&word.to_ascii_lowercase()) {
            Ok(bytes) if bytes >= self.min => Ok(bytes),
            Ok(_) => Err(ConfigError::bad_value(key, word, format!("it takes {}", self.syntax()))),
            Err(why) => Err(ConfigError::bad_value(key, word, why)),
        }
    }

    fn show(&self, &bytes: &usize) -> String {
        match bytes {
            0 => "0".into(),
            usize::MAX => "inf".into(),
            _ => {
                let power = (bytes.trailing_zeros() as usize / 10).min(SIZE_PREFIXES.len() - 1);
                format!("{}{}", bytes >> (10 * power), SIZE_PREFIXES[power])
            }
        }
    }
}

/// A size from 1, or `auto`, which is `None`.
pub(super) struct SizeOrAuto;

impl Kind for SizeOrAuto {
    type Field = Option<usize>;

    fn syntax(&self) -> String {
        format!("auto, {}", Size { min: 1 }.syntax())
    }

    fn read(&self, key: &str, value: Value<'_>) -> Result<Option<usize>, ConfigError> {
        if fold(value.word(key, &self.syntax())?) == "auto" {
            return Ok(None);
        }
        Size { min: 1 }.read(key, value).map(Some)
    }

    fn show(&self, bytes: &Option<usize>) -> String {
        bytes.map_or_else(|| "auto".into(), |bytes| Size { min: 1 }.show(&bytes))
    }
}

pub(super) fn parse_size(text: &str) -> Result<usize, &'static str> {
    const MALFORMED: &str = "write a size such as `4096`, `8k`, `8 KiB`, `1.5M` or `inf`";
    const TOO_LARGE: &str = "it has too many digits or is too large; `inf` means no limit";

    if matches!(text, "inf" | "infinite" | "infinity" | "unlimited") {
        return Ok(usize::MAX);
    }
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = &text[..text.len() - unit.len()];
    let power = match unit.trim_start() {
        "" | "b" | "byte" | "bytes" => 0,
        unit => (1..SIZE_PREFIXES.len())
            .find(|&power| {
                matches!(unit.strip_prefix(SIZE_PREFIXES[power]), Some("" | "b" | "i" | "ib"))
            })
            .ok_or(MALFORMED)?,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || fraction.contains('.') {
        return Err(MALFORMED);
    }
    // In much of the world `1.000` is a thousand.
    if power == 0 && !fraction.is_empty() {
        return Err("a fraction needs a unit, as in `1.5k`, and digits are not grouped");
    }
    // Integers throughout, so that large sizes stay exact. Rounding up never turns a size into 0.
    let bytes = || {
        let scaled = digits.parse::<u128>().ok()?.checked_mul(1 << (10 * power))?;
        let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
        usize::try_from(scaled.div_ceil(divisor)).ok()
    };
    bytes().ok_or(TOO_LARGE)
}

/// One of these words.
pub(super) struct Choice(pub &'static [&'static str]);

impl Kind for Choice {
    type Field = &'static str;

    fn syntax(&self) -> String {
        self.0.join(" or ")
    }

    fn read(&self, key: &str, value: Value<'_>) -> Result<&'static str, ConfigError> {
        let word = value.word(key, &self.syntax())?;
        let mut valid = self.0.iter().copied();
        valid
            .find(|&choice| choice == fold(word))
            .ok_or_else(|| ConfigError::unknown_value(key, word, self.0.iter().copied()))
    }

    fn show(&self, &choice: &&'static str) -> String {
        choice.into()
    }
}

/// Some of these words, kept in this order, or `none`.
pub(super) struct Subset(pub &'static [&'static str]);

impl Kind for Subset {
    type Field = Vec<&'static str>;

    fn syntax(&self) -> String {
        format!("none, or a list of {}", self.0.join(", "))
    }

    fn read(&self, key: &str, value: Value<'_>) -> Result<Self::Field, ConfigError> {
        if fold(value.word(key, &self.syntax())?) == "none" {
            return Ok(Vec::new());
        }
        let valid = self.0.iter().copied();
        match value.items().find(|item| !self.0.contains(&fold(item).as_str())) {
            None => {
                Ok(valid.filter(|&word| value.items().any(|item| fold(item) == word)).collect())
            }
            Some(item) if fold(item) == "none" => {
                Err(ConfigError::bad_value(key, value.text, "`none` must stand alone"))
            }
            Some(item) => Err(ConfigError::unknown_value(key, item, valid.chain(["none"]))),
        }
    }

    fn show(&self, words: &Self::Field) -> String {
        if words.is_empty() { "none".into() } else { words.join(",") }
    }
}

/// `host:port`; `""` is none.
pub(super) struct Address;

impl Kind for Address {
    type Field = String;

    fn syntax(&self) -> String {
        "host:port, or \"\" for none".into()
    }

    fn read(&self, key: &str, value: Value<'_>) -> Result<String, ConfigError> {
        let text = value.quoted().map_or_else(|| value.word(key, &self.syntax()), Ok)?;
        let has_port = text
            .rsplit_once(':')
            .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
        if text.is_empty() || has_port && text.chars().all(syntax::is_plain) {
            return Ok(text.into());
        }
        Err(ConfigError::bad_value(key, text, format!("it takes {}", self.syntax())))
    }

    fn show(&self, address: &String) -> String {
        address.clone()
    }

    fn write(&self, address: &String) -> String {
        syntax::quote(address)
    }
}

/// A path, kept as typed; `""` is none.
pub(super) struct Directory;

impl Kind for Directory {
    type Field = PathBuf;

    fn syntax(&self) -> String {
        "a path, or \"\" for none".into()
    }

    fn read(&self, key: &str, value: Value<'_>) -> Result<PathBuf, ConfigError> {
        let refuse = |why| Err(ConfigError::bad_value(key, value.text, why));
        if let Some(path) = value.quoted() {
            if path.contains(char::is_control) {
                return refuse("the path holds a control character");
            }
            return Ok(path.into());
        }
        // A path may hold any character, so syntax inside a bare one could be meant either way.
        let path = value.word(key, &self.syntax())?;
        if value.touches_comment {
            refuse("`#` follows it; quote a path that holds `#`, or put a space before a comment")
        } else if !value.text.chars().all(syntax::is_plain) {
            refuse("put one pair of quotes round a path that holds spaces, commas or quotes")
        } else {
            Ok(path.into())
        }
    }

    fn show(&self, path: &PathBuf) -> String {
        path.display().to_string()
    }

    fn write(&self, path: &PathBuf) -> String {
        syntax::quote(&self.show(path))
    }
}
