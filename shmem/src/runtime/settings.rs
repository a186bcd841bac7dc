//! OpenSHMEM's environment variables.

use crate::{Error, Result};

/// Generous, since only the pages that are touched cost anything.
const DEFAULT_HEAP_SIZE: usize = 1 << 30;

/// `SHMEM_NAME`, or else the deprecated `SMA_NAME`: the variable that is set, and its value.
pub(crate) fn variable(name: &str) -> Option<(String, String)> {
    ["SHMEM_", "SMA_"].into_iter().find_map(|prefix| {
        let name = format!("{prefix}{name}");
        std::env::var_os(&name).map(|value| (name, value.to_string_lossy().into_owned()))
    })
}

pub(crate) fn heap_size() -> Result<usize> {
    match variable("SYMMETRIC_SIZE").filter(|(_, text)| !text.trim().is_empty()) {
        None => Ok(DEFAULT_HEAP_SIZE),
        Some((name, text)) => parse_size(&text).ok_or_else(|| {
            Error::invalid(format!("{name} is {text:?}; give a size such as 4096, 512m or 1.5G"))
        }),
    }
}

/// The standard has whatever follows the unit's letter ignored.
fn parse_size(text: &str) -> Option<usize> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(['k', 'm', 'g', 't', 'b']).unwrap_or(text.len()));
    let power = unit.chars().next().and_then(|unit| "bkmgt".find(unit)).unwrap_or(0);
    let size = (number.trim().parse::<f64>().ok()? * (1u64 << (10 * power)) as f64).ceil();
    (0.0..(1u64 << 62) as f64).contains(&size).then_some(size as usize)
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_follow_the_standard() {
        let sizes = [("0", 0), ("20kk", 20480), ("3.1M", 3250586), (".5m", 1 << 19), ("1e3", 1000)];
        for (text, size) in sizes.into_iter().chain([(" 2 GiB ", 2 << 30), ("1T", 1 << 40)]) {
            assert_eq!(parse_size(text), Some(size), "{text}");
        }
        for text in ["big", "-1", "nan", "inf", "1,5G", "12x", "m", "9999999999t"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }
}
