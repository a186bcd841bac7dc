//! What a program promises about its use of a window.

use crate::Result;
use ferry_btl::{Config, Engine};

const KEYS: [&str; 9] = [
    "no_locks",
    "acc_single_intrinsic",
    "same_size",
    "same_disp_unit",
    "alloc_shared_noncontig",
    "accumulate_ordering",
    "accumulate_ops",
    "window_memory",
    "window_dir",
];

/// The hints of one window. They have the names and values of the config keys that give their
/// defaults, which are also MPI's.
#[derive(Clone, Debug)]
pub struct Hints(Config);

impl Hints {
    /// The name of every hint.
    pub const KEYS: &[&str] = &KEYS;

    /// The defaults in the engine's config.
    pub fn new(engine: &Engine) -> Self {
        Self(engine.config().clone())
    }

    /// These hints with those in `text`, such as `no_locks=on; accumulate_ordering=none`.
    pub fn with(mut self, text: &str) -> Result<Self> {
        // Most windows have none, and the check below costs more than the rest of making one.
        if text.is_empty() {
            return Ok(self);
        }
        let given = Config::parse(text).map_err(ferry_btl::Error::from)?.settings();
        if let Some(other) = given.iter().find(|it| it.is_set && !KEYS.contains(&it.key)) {
            let (key, hints) = (other.key, KEYS.join(", "));
            return Err(crate::Error::Invalid(format!("`{key}` is no hint; those are {hints}")));
        }
        self.0.apply(text).map_err(ferry_btl::Error::from)?;
        Ok(self)
    }

    /// The value of a hint in its clean form, or `None` if there is no such hint.
    pub fn get(&self, key: &str) -> Option<String> {
        KEYS.contains(&key).then(|| self.0.get(key))?
    }

    pub(crate) fn is(&self, key: &str, value: &str) -> bool {
        self.0.get(key).is_some_and(|ours| ours == value)
    }
}
