//! libpmix, loaded at run time, behind safe calls. PMIx's client calls are thread-safe.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::{null, null_mut};

use super::abi::{self, ByteObject, Data, Info, Proc, Status, Value};
use crate::detect::variable;
use crate::{Error, Result};

/// PMIx 2 and every release since have this soname.
const SONAME: &str = "libpmix.so.2";

pub struct Library {
    init: unsafe extern "C" fn(*mut Proc, *mut Info, usize) -> Status,
    finalize: unsafe extern "C" fn(*const Info, usize) -> Status,
    abort: unsafe extern "C" fn(c_int, *const c_char, *mut Proc, usize) -> Status,
    put: unsafe extern "C" fn(u8, *const c_char, *mut Value) -> Status,
    commit: unsafe extern "C" fn() -> Status,
    fence: unsafe extern "C" fn(*const Proc, usize, *const Info, usize) -> Status,
    get: unsafe extern "C" fn(
        *const Proc,
        *const c_char,
        *const Info,
        usize,
        *mut *mut Value,
    ) -> Status,
    error_string: unsafe extern "C" fn(Status) -> *const c_char,
}

/// A value from the launcher's store.
pub enum Stored {
    Number(u32),
    Bytes(Vec<u8>),
    Other,
}

impl Library {
    pub fn load() -> Result<Library> {
        let name = variable("FERRY_PMIX_LIBRARY").unwrap_or_else(|| SONAME.into());
        Library::load_from(&name).map_err(|error| Error::Launcher {
            cause: format!("the launcher speaks PMIx, and its library cannot be loaded ({error})"),
            cure: "install it (Debian: libpmix2), or set FERRY_PMIX_LIBRARY to the path of the \
                   launcher's libpmix.so",
        })
    }

    fn load_from(name: &str) -> std::result::Result<Library, libloading::Error> {
        // SAFETY: this is the system's PMIx or the one that the user named, and each field's
        // type is the prototype in `pmix.h`. The library is never unloaded, because it starts
        // a thread, so the pointers stay valid.
        unsafe {
            let library = std::mem::ManuallyDrop::new(libloading::Library::new(name)?);
            Ok(Library {
                init: *library.get(b"PMIx_Init")?,
                finalize: *library.get(b"PMIx_Finalize")?,
                abort: *library.get(b"PMIx_Abort")?,
                put: *library.get(b"PMIx_Put")?,
                commit: *library.get(b"PMIx_Commit")?,
                fence: *library.get(b"PMIx_Fence")?,
                get: *library.get(b"PMIx_Get")?,
                error_string: *library.get(b"PMIx_Error_string")?,
            })
        }
    }

    /// Connects to the launcher, and returns this process's name.
    pub fn init(&self) -> Result<Proc> {
        let mut me = Proc { nspace: [0; 256], rank: 0 };
        // SAFETY: `me` is valid for writing, and there are no directives.
        match unsafe { (self.init)(&mut me, null_mut(), 0) } {
            abi::SUCCESS => Ok(me),
            status => Err(Error::Launcher {
                cause: format!("PMIx_Init answered {}", self.describe(status)),
                cure: "set FERRY_PMIX_LIBRARY to the launcher's own libpmix.so, and keep its \
                       PMIX_ variables; to run alone, unset them",
            }),
        }
    }

    pub fn finalize(&self) -> Result<()> {
        // SAFETY: there are no directives.
        self.check("PMIx_Finalize", unsafe { (self.finalize)(null(), 0) })
    }

    pub fn abort(&self, status: i32) -> Result<()> {
        let message = c"a rank ended the job";
        // SAFETY: the message ends in NUL, and no processes means all of the caller's job.
        self.check("PMIx_Abort", unsafe { (self.abort)(status, message.as_ptr(), null_mut(), 0) })
    }

    pub fn put(&self, key: &CStr, bytes: &[u8]) -> Result<()> {
        let bytes = ByteObject { bytes: bytes.as_ptr().cast_mut(), size: bytes.len() };
        let mut value = Value { kind: abi::BYTE_OBJECT, data: Data { bytes } };
        // SAFETY: the key ends in NUL. PMIx copies the bytes before it returns, and only reads.
        self.check("PMIx_Put", unsafe { (self.put)(abi::GLOBAL, key.as_ptr(), &mut value) })
    }

    /// Waits for every rank, after which each can get what all have put.
    pub fn commit_and_fence(&self) -> Result<()> {
        // SAFETY: it takes no arguments.
        self.check("PMIx_Commit", unsafe { (self.commit)() })?;
        let collect = Info::flag(abi::COLLECT_DATA);
        // SAFETY: there is one directive, and no processes means all of the caller's job.
        self.check("PMIx_Fence", unsafe { (self.fence)(null(), 0, &collect, 1) })
    }

    pub fn get(&self, owner: &Proc, key: &CStr) -> Result<Stored> {
        let mut value = null_mut();
        // SAFETY: the key ends in NUL, there are no directives, and `value` is valid for writing.
        let status = unsafe { (self.get)(owner, key.as_ptr(), null(), 0, &mut value) };
        self.check("PMIx_Get", status)?;
        if value.is_null() {
            return Ok(Stored::Other);
        }
        // SAFETY: after a successful get the value is ours, and `kind` names its live member.
        // It and its bytes come from malloc, and are freed as `PMIX_VALUE_RELEASE` frees them.
        unsafe {
            let stored = match (*value).kind {
                abi::UINT32 => Stored::Number((*value).data.uint32),
                abi::BYTE_OBJECT if !(*value).data.bytes.bytes.is_null() => {
                    let ByteObject { bytes, size } = (*value).data.bytes;
                    let copy = std::slice::from_raw_parts(bytes, size).to_vec();
                    libc::free(bytes.cast());
                    Stored::Bytes(copy)
                }
                _ => Stored::Other,
            };
            libc::free(value.cast());
            Ok(stored)
        }
    }

    fn check(&self, call: &str, status: Status) -> Result<()> {
        match status {
            abi::SUCCESS => Ok(()),
            _ => Err(Error::Pmix(format!("{call} answered {}", self.describe(status)))),
        }
    }

    fn describe(&self, status: Status) -> String {
        // SAFETY: it returns a static string for any status, known or not.
        let text = unsafe { CStr::from_ptr((self.error_string)(status)) };
        format!("{} ({status})", text.to_string_lossy())
    }
}
