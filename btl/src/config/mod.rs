//! The config string: `transports=rc_mlx5,posix,any; contexts=auto`.
//!
//! People type it, so spelling is read generously; but text that could mean two things is an
//! error, never a guess. `docs/configuration.md` is the reference.

mod error;
mod keys;
mod selector;
mod syntax;
#[cfg(test)]
mod tests;
mod values;

use std::ffi::OsStr;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

pub use error::ConfigError;
pub use keys::Config;
pub(crate) use selector::{Selector, Verdict};

use error::Shown;
use keys::{KEYS, Key};

const ENV_VAR: &str = "FERRY_CONFIG";

/// One key with its present value and its documentation, from [`Config::settings`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// The key's name.
    pub key: &'static str,
    /// Its value, as [`Config::get`] gives it.
    pub value: String,
    /// The value it has unless set, in the same form.
    pub default: String,
    /// The values it takes.
    pub syntax: String,
    /// What it does.
    pub help: &'static str,
    /// Whether a config string named it, even if only to repeat the default.
    pub is_set: bool,
}

impl Config {
    /// The longest config string, in bytes.
    pub const MAX_LEN: usize = 64 << 10;

    /// The defaults, overridden by `text`. The environment is not read.
    ///
    /// ```
    /// use ferry_btl::config::Config;
    ///
    /// let config = Config::parse("Send-Queue = 64 KiB  # per peer\nstats = yes")?;
    /// assert_eq!(config.to_string(), "send_queue=64k; stats=on");
    /// # Ok::<(), ferry_btl::config::ConfigError>(())
    /// ```
    pub fn parse(text: &str) -> Result<Config, ConfigError> {
        let mut config = Config::default();
        config.apply(text)?;
        Ok(config)
    }

    /// Overrides the keys that `text` names and keeps the others. An error changes nothing.
    pub fn apply(&mut self, text: &str) -> Result<(), ConfigError> {
        if text.len() > Self::MAX_LEN {
            return Err(ConfigError::new(format!(
                "the text is {} bytes long, and the limit is {} KiB",
                text.len(),
                Self::MAX_LEN >> 10
            )));
        }
        let mut next = self.clone();
        let mut given = [const { None::<String> }; KEYS.len()];
        for entry in syntax::entries(text)? {
            let (index, key) = find(entry.key).ok_or_else(|| unknown_key(entry.key))?;
            (key.read)(&mut next, entry.value)?;
            let value = (key.show)(&next);
            if let Some(earlier) = given[index].as_ref().filter(|&earlier| *earlier != value) {
                return Err(ConfigError::new(format!(
                    "`{}` is given twice, as {} and as {}; keep one",
                    key.name,
                    Shown(earlier),
                    Shown(&value)
                )));
            }
            given[index] = Some(value);
            next.is_set[index] = true;
        }
        *self = next;
        Ok(())
    }

    /// [Applies](Self::apply) the environment variable `FERRY_CONFIG`, if it is set.
    pub fn apply_env(&mut self) -> Result<(), ConfigError> {
        match std::env::var_os(ENV_VAR) {
            Some(text) => self.apply_env_text(&text),
            None => Ok(()),
        }
    }

    fn apply_env_text(&mut self, text: &OsStr) -> Result<(), ConfigError> {
        text.to_str()
            .ok_or_else(|| ConfigError::new("the text is not valid UTF-8"))
            .and_then(|text| self.apply(text))
            .map_err(|error| error.with_origin(ENV_VAR))
    }

    /// What `peer_timeout` comes to, unless that is never.
    pub(crate) fn silence_limit(&self) -> Option<Duration> {
        // Without that thread, a rank that computes is silent.
        let usual = self.progress_thread.then_some(Duration::from_secs(60));
        self.peer_timeout.or(usual).filter(|&timeout| timeout != Duration::MAX)
    }

    /// Every key, set or not, in the order of the documentation.
    pub fn settings(&self) -> Vec<Setting> {
        let defaults = Config::default();
        KEYS.iter()
            .zip(self.is_set)
            .map(|(key, is_set)| Setting {
                key: key.name,
                value: (key.show)(self),
                default: (key.show)(&defaults),
                syntax: (key.syntax)(),
                help: key.help,
                is_set,
            })
            .collect()
    }

    /// The value of `key` in its clean form and without quotes, or `None` if there is no such key.
    pub fn get(&self, key: &str) -> Option<String> {
        find(key).map(|(_, key)| (key.show)(self))
    }
}

/// Reads a size as a config does: `4096`, `8k`, `8 KiB`, `1.5M`, or `inf` for `usize::MAX`.
pub fn parse_size(text: &str) -> Result<usize, ConfigError> {
    values::parse_size(&text.trim().to_ascii_lowercase())
        .map_err(|why| ConfigError::new(format!("{}: {why}", Shown(text))).with_origin("size"))
}

fn find(spelling: &str) -> Option<(usize, &'static Key)> {
    let name = syntax::fold(spelling);
    KEYS.iter().enumerate().find(|(_, key)| key.name == name)
}

fn unknown_key(spelling: &str) -> ConfigError {
    ConfigError::unknown_key(spelling, KEYS.iter().map(|key| key.name))
}

impl FromStr for Config {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Config, ConfigError> {
        Config::parse(text)
    }
}

/// The keys that were set, in their clean form. It parses back to an equal `Config`.
impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: Vec<String> = KEYS
            .iter()
            .zip(self.is_set)
            .filter(|&(_, is_set)| is_set)
            .map(|(key, _)| format!("{}={}", key.name, (key.write)(self)))
            .collect();
        f.pad(&entries.join("; "))
    }
}
