//! The few types and constants of `pmix_common.h` that we use.

use std::ffi::{CStr, c_char, c_int};

pub type Status = c_int;

pub const SUCCESS: Status = 0;
pub const RANK_WILDCARD: u32 = u32::MAX - 1;
pub const GLOBAL: u8 = 3;

pub const BOOL: u16 = 1;
pub const UINT32: u16 = 14;
pub const BYTE_OBJECT: u16 = 27;

pub const JOB_SIZE: &CStr = c"pmix.job.size";
pub const COLLECT_DATA: &CStr = c"pmix.collect";

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Proc {
    pub nspace: [u8; 256],
    pub rank: u32,
}

#[repr(C)]
pub struct Value {
    pub kind: u16,
    pub data: Data,
}

#[repr(C)]
pub union Data {
    pub flag: bool,
    pub uint32: u32,
    pub bytes: ByteObject,
    /// The largest members, `pmix_envar_t` and `struct timeval`, which set size and alignment.
    envar: [*mut c_char; 3],
    time: libc::timeval,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct ByteObject {
    pub bytes: *mut u8,
    pub size: usize,
}

#[repr(C)]
pub struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

impl Info {
    /// The directive `name`, set to true.
    pub fn flag(name: &CStr) -> Info {
        let mut key = [0; 512];
        key[..name.count_bytes()].copy_from_slice(name.to_bytes());
        let value = Value { kind: BOOL, data: Data { flag: true } };
        Info { key, flags: 0, value }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::mem::offset_of;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn the_installed_header_agrees() {
        let flags = Command::new("pkg-config").args(["--cflags", "pmix"]).output();
        let Some(flags) = flags.ok().filter(|output| output.status.success()) else {
            // Not `eprintln`, which the test runner would hide.
            let notice = b"SKIPPED modex::pmix::abi: the layout check needs libpmix-dev\n";
            return std::io::stderr().write_all(notice).unwrap();
        };
        let numbers = [
            ("sizeof(pmix_proc_t)", size_of::<Proc>()),
            ("offsetof(pmix_proc_t, rank)", offset_of!(Proc, rank)),
            ("sizeof(pmix_value_t)", size_of::<Value>()),
            ("offsetof(pmix_value_t, data)", offset_of!(Value, data)),
            ("offsetof(pmix_byte_object_t, size)", offset_of!(ByteObject, size)),
            ("sizeof(pmix_info_t)", size_of::<Info>()),
            ("offsetof(pmix_info_t, flags)", offset_of!(Info, flags)),
            ("offsetof(pmix_info_t, value)", offset_of!(Info, value)),
            ("sizeof(pmix_status_t)", size_of::<Status>()),
            ("sizeof(pmix_data_type_t)", size_of_val(&BOOL)),
            ("sizeof(pmix_scope_t)", size_of_val(&GLOBAL)),
            ("PMIX_SUCCESS", SUCCESS as usize),
            ("PMIX_RANK_WILDCARD", RANK_WILDCARD as usize),
            ("PMIX_GLOBAL", GLOBAL.into()),
            ("PMIX_BOOL", BOOL.into()),
            ("PMIX_UINT32", UINT32.into()),
            ("PMIX_BYTE_OBJECT", BYTE_OBJECT.into()),
            (&format!("__builtin_strcmp(PMIX_JOB_SIZE, {JOB_SIZE:?})"), 0),
            (&format!("__builtin_strcmp(PMIX_COLLECT_DATA, {COLLECT_DATA:?})"), 0),
        ];
        let mut cc = Command::new("cc")
            .args(String::from_utf8_lossy(&flags.stdout).split_whitespace())
            .args(["-fsyntax-only", "-includestddef.h", "-includepmix.h", "-xc", "-"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let mut source = cc.stdin.take().unwrap();
        for (theirs, ours) in numbers {
            writeln!(source, "_Static_assert(({theirs}) == {ours}, {theirs:?});").unwrap();
        }
        drop(source);
        assert!(cc.wait().unwrap().success());
    }
}
