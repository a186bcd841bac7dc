//! The OpenSHMEM C library.
//!
//! Each exported function is generated from a line of `interface/table.txt`, and jumps to one of
//! the functions here with its own arguments, then its context if it can have one, then its name.
//!
//! # Safety
//! Every `unsafe` function here needs what the standard asks of its caller: local buffers are
//! valid for as long as it says, and handles have not been destroyed.

mod atomic;
mod collective;
mod context;
mod memory;
mod setup;
mod team;
mod transfer;
mod wait;

#[allow(non_snake_case, unused_unsafe, clippy::all)]
mod exports {
    use super::context::ContextHandle;
    use super::team::{TeamConfig, TeamHandle};
    use super::*;
    use ferry_rma::reduce::{Complex, LongDouble};
    use std::ffi::{c_char, c_int, c_long};

    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}

#[allow(dead_code, reason = "some matter only to the program")]
mod constants {
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

use crate::{Error, Result};
use std::ffi::c_int;
use std::io::Write;

/// The name of the exported function, as a thin pointer.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Call(&'static &'static str);

impl Call {
    /// The standard gives most calls no way to fail, so an error ends the job.
    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> Result<T>) -> T {
        work().unwrap_or_else(|error| self.fail(&error))
    }

    /// For the calls that return 0 or else.
    fn status(self, work: impl FnOnce() -> Result<()>) -> c_int {
        work().inspect_err(|error| self.debug(error)).map_or(1, |()| 0)
    }

    #[cold]
    fn fail(self, error: &Error) -> ! {
        self.report(error);
        setup::end_job(1)
    }

    /// Explains a failure that the program is told of, if the user has asked.
    fn debug(self, error: &Error) {
        if crate::runtime::settings::variable("DEBUG").is_some() {
            self.report(error);
        }
    }

    fn report(self, error: &Error) {
        let who = setup::pe_if_known().map_or(String::new(), |pe| format!("PE {pe}: "));
        // One write, so that the lines of PEs do not mix. There is nowhere to report its failure.
        let _ =
            std::io::stderr().write_all(format!("ferry: {who}{}: {error}\n", self.0).as_bytes());
    }
}

/// The bytes in `count` elements; too many for any check to pass, if that overflows.
#[inline(always)]
fn bytes_of<T>(count: usize) -> usize {
    count.saturating_mul(size_of::<T>())
}

/// Stores a result where the program asked for it.
unsafe fn store<T>(at: *mut T, value: T) -> Result<()> {
    if at.is_null() {
        return Err(Error::invalid("the pointer for the result is NULL"));
    }
    // SAFETY: the caller's promise.
    unsafe { at.write(value) };
    Ok(())
}
