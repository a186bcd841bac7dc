//! Bootstrap with no launcher: the ranks meet at a TCP address that rank 0 listens on.
//!
//! Rank 0 [admit]s the ranks that [dial] it and pass the [handshake], and stops
//! listening. Its [hub] thread then serves every [member], rank 0 included, over a [link].

mod admit;
pub(crate) mod dial;
pub(crate) mod frame;
pub(crate) mod handshake;
mod hub;
pub(crate) mod link;
mod member;
mod settings;

use crate::detect::variable;
use crate::{Bootstrap, Error, Options, Result, Single};
use member::Member;
use settings::Settings;

pub fn join(options: &Options) -> Result<Box<dyn Bootstrap>> {
    let settings = Settings::new(options, variable)?;
    if settings.size == 1 {
        return Ok(Box::new(Single));
    }
    let (link, hub) = if settings.rank == 0 {
        let (link, hub) = hub::start(admit::everyone(&settings)?)?;
        (link, Some(hub))
    } else {
        (dial::rank_0(&settings)?, None)
    };
    Ok(Box::new(Member::new(&settings, link, hub)?))
}

/// For a failure of this host, such as running out of something.
fn cannot(what: &str, error: std::io::Error) -> Error {
    let cure = match error.raw_os_error() {
        Some(libc::EMFILE) => "; raise `ulimit -n`: rank 0 holds a descriptor for each rank",
        Some(libc::EAGAIN) => "; raise `ulimit -u`",
        Some(libc::EADDRINUSE) => "; choose a free port, and give rank 0 to one process only",
        Some(libc::EADDRNOTAVAIL) => "; the address must belong to rank 0's host",
        Some(libc::EACCES) => "; choose a port above 1023",
        _ => "",
    };
    Error::Rendezvous(format!("cannot {what}: {error}{cure}"))
}
