//! Where the executable's global and static variables are.

use std::ffi::{c_int, c_void};
use std::ops::Range;

/// The ranges of addresses that the executable was loaded to, in the order of its headers.
#[derive(Default)]
pub(crate) struct Program {
    pub(super) variables: Vec<Range<usize>>,
    pub(super) constants: Vec<Range<usize>>,
}

impl Program {
    /// # Safety
    /// Peers will write the variables at any time, which only a C program can have agreed to.
    pub(crate) unsafe fn this_executable() -> Self {
        unsafe extern "C" fn visit(
            object: *mut libc::dl_phdr_info,
            _: usize,
            program: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes a loaded object, and `program` is the one below.
            unsafe {
                let (bias, count) = ((*object).dlpi_addr as usize, (*object).dlpi_phnum.into());
                let headers = std::slice::from_raw_parts((*object).dlpi_phdr, count);
                *program.cast() = Program::from_headers(bias, headers);
            }
            // The executable comes first.
            1
        }
        let mut program = Self::default();
        // SAFETY: `visit` gets the pointer that it expects.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut program).cast()) };
        program
    }

    fn from_headers(bias: usize, headers: &[libc::Elf64_Phdr]) -> Self {
        let range = |header: &libc::Elf64_Phdr| {
            let start = bias.wrapping_add(header.p_vaddr as usize);
            start..start + header.p_memsz as usize
        };
        let of_type = |kind| headers.iter().filter(move |header| header.p_type == kind);
        // Writable by its header, but protected once the loader has relocated it.
        let protected = of_type(libc::PT_GNU_RELRO).next().map_or(0..0, range);
        let mut program = Self::default();
        for header in of_type(libc::PT_LOAD) {
            let Range { start, end } = range(header);
            let writable = match header.p_flags & libc::PF_W {
                0 => end,
                _ if (start..end).contains(&protected.start) => protected.end.min(end),
                _ => start,
            };
            program.constants.extend((start < writable).then_some(start..writable));
            program.variables.extend((writable < end).then_some(writable..end));
        }
        program
    }
}
