//! A rendezvous's options, completed from the environment and checked.

use std::time::Duration;

use crate::bootstrap::check_rank;
use crate::{Error, Options, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// As good as for ever, and safe to add to an `Instant`.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

const CURE: &str = "give every rank the same FERRY_RENDEZVOUS=host:port, FERRY_SIZE and \
                    FERRY_SECRET, and its own FERRY_RANK";

pub struct Settings {
    pub address: String,
    pub rank: u32,
    pub size: u32,
    pub secret: String,
    pub timeout: Duration,
}

impl Settings {
    pub fn new(options: &Options, var: impl Fn(&str) -> Option<String>) -> Result<Settings> {
        let unusable = |cause| Error::Launcher { cause, cure: CURE };
        let text = |given: Option<String>, what: &str, name: &str| {
            let text = given.filter(|text| !text.is_empty()).or_else(|| var(name));
            text.ok_or_else(|| {
                unusable(format!("the rendezvous has no {what} ({name} is not set)"))
            })
        };
        let number = |given: Option<u32>, what, name| {
            let text = text(given.map(|number| number.to_string()), what, name)?;
            let number = text.trim().parse::<u32>();
            number.map_err(|_| unusable(format!("{name}={text} is not a valid number")))
        };

        let address = text(options.address.clone(), "address", "FERRY_RENDEZVOUS")?;
        if !is_host_and_port(address.trim()) {
            return Err(unusable(format!(
                "the rendezvous address `{address}` is not host:port, with a port from 1 to 65535"
            )));
        }
        let rank = number(options.rank, "rank", "FERRY_RANK")?;
        let size = number(options.size, "size", "FERRY_SIZE")?;
        check_rank(rank, size)?;
        Ok(Settings {
            address: address.trim().into(),
            rank,
            size,
            secret: text(options.secret.clone(), "secret", "FERRY_SECRET")?,
            timeout: options.timeout.unwrap_or(DEFAULT_TIMEOUT).min(MAX_TIMEOUT),
        })
    }
}

fn is_host_and_port(address: &str) -> bool {
    address.rsplit_once(':').is_some_and(|(host, port)| {
        !host.is_empty() && !host.contains(['/', ' ']) && matches!(port.parse::<u16>(), Ok(1..))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From a complete environment, but for `changed`. An empty value unsets it.
    fn settings(options: &Options, changed: (&str, &str)) -> Result<Settings> {
        let environment = [
            changed,
            ("FERRY_RENDEZVOUS", " [::1]:7000\n"),
            ("FERRY_RANK", "1"),
            ("FERRY_SIZE", " 4 "),
            ("FERRY_SECRET", "from the environment"),
        ];
        Settings::new(options, |name| {
            let (_, value) = environment.iter().find(|pair| pair.0 == name)?;
            (!value.is_empty()).then(|| value.to_string())
        })
    }

    #[test]
    fn options_win_over_the_environment() {
        let options = Options {
            rank: Some(3),
            secret: Some("given".into()),
            timeout: Some(Duration::MAX),
            ..Options::default()
        };
        let found = settings(&options, ("FERRY_RANK", "junk")).unwrap();
        assert_eq!((&*found.address, found.rank, found.size), ("[::1]:7000", 3, 4));
        assert_eq!((&*found.secret, found.timeout), ("given", MAX_TIMEOUT));
        assert!(!format!("{options:?}").contains("given"));
    }

    #[test]
    fn what_is_missing_or_wrong_is_named() {
        for (changed, named) in [
            (("FERRY_RENDEZVOUS", ""), "no address"),
            (("FERRY_RENDEZVOUS", "node"), "`node` is not host:port"),
            (("FERRY_RENDEZVOUS", "node:0"), "`node:0` is not"),
            (("FERRY_RENDEZVOUS", "tcp://node:1"), "is not host:port"),
            (("FERRY_RANK", ""), "no rank"),
            (("FERRY_RANK", "-1"), "FERRY_RANK=-1"),
            (("FERRY_RANK", "4"), "rank 4 is not in a job of 4"),
            (("FERRY_SIZE", ""), "no size"),
            (("FERRY_SECRET", ""), "no secret"),
        ] {
            let error = settings(&Options::default(), changed).err().unwrap();
            assert!(error.to_string().contains(named), "{error}");
        }
    }
}
