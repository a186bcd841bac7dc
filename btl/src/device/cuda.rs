//! The few calls of NVIDIA's driver that UCT does not offer: the list of GPUs, their contexts, and
//! copies of lines. It uses the library that UCX has loaded, so building ferry needs no CUDA.

use super::driver::{Lines, Outcome};
use libloading::os::unix::{Library, RTLD_LAZY};
use parking_lot::Mutex;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ops::Range;

/// A context or a stream.
type Handle = usize;

const INVALID_VALUE: c_int = 1;
const NOT_READY: c_int = 600;
const NON_BLOCKING: c_uint = 1;
const UNIFIED_MEMORY: c_uint = 4;
const DEVICE_MEMORY: c_uint = 2;
const RELAXED_CAPTURE: c_uint = 2;

/// A pointer's memory type, whether it is managed, its device, and the start and the size of its range.
const ATTRIBUTES: [c_uint; 5] = [2, 8, 9, 11, 12];

/// One side of a `CUDA_MEMCPY2D`.
#[derive(Default)]
#[repr(C)]
struct Side {
    corner: [usize; 2],
    memory_type: c_uint,
    host: usize,
    device: usize,
    array: usize,
    pitch: usize,
}

#[repr(C)]
struct Rectangle {
    from: Side,
    to: Side,
    width: usize,
    height: usize,
}

macro_rules! calls {
    ($($field:ident = $symbol:literal($($argument:ty),*);)*) => {
        struct Calls {
            $($field: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Calls {
            fn find(library: &Library) -> Result<Self, libloading::Error> {
                // SAFETY: these are the signatures in cuda.h, and the library is never closed.
                Ok(unsafe { Self { $($field: *library.get($symbol.as_bytes())?,)* } })
            }
        }
    };
}

calls! {
    error_text = "cuGetErrorString"(c_int, *mut *const c_char);
    count = "cuDeviceGetCount"(*mut c_int);
    name = "cuDeviceGetName"(*mut c_char, c_int, c_int);
    pci_address = "cuDeviceGetPCIBusId"(*mut c_char, c_int, c_int);
    retain = "cuDevicePrimaryCtxRetain"(*mut Handle, c_int);
    push = "cuCtxPushCurrent_v2"(Handle);
    pop = "cuCtxPopCurrent_v2"(*mut Handle);
    exchange_capture_mode = "cuThreadExchangeStreamCaptureMode"(*mut c_uint);
    current = "cuCtxGetDevice"(*mut c_int);
    attributes = "cuPointerGetAttributes"(c_uint, *const c_uint, *const *mut c_void, usize);
    new_stream = "cuStreamCreate"(*mut Handle, c_uint);
    query = "cuStreamQuery"(Handle);
    synchronize = "cuStreamSynchronize"(Handle);
    copy = "cuMemcpyAsync"(usize, usize, usize, Handle);
    copy_2d = "cuMemcpy2DAsync_v2"(*const Rectangle, Handle);
}

pub(super) struct Cuda {
    calls: Calls,
    /// By GPU: its primary context and a stream in it, from first use to the end of the process.
    contexts: Vec<Mutex<Option<(Handle, Handle)>>>,
}

/// While this lives, a GPU's context is current on the thread.
pub(super) struct Entered<'a> {
    cuda: &'a Cuda,
    stream: Handle,
    /// The thread's own. In that mode, asking about a copy may spoil a graph that is being captured.
    capture_mode: c_uint,
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        // SAFETY: each only writes its argument. Neither can fail after a push.
        unsafe {
            (self.cuda.calls.exchange_capture_mode)(&mut self.capture_mode);
            (self.cuda.calls.pop)(&mut 0);
        }
    }
}

impl Cuda {
    pub(super) fn open() -> Outcome<Self> {
        let failed = |cause: libloading::Error| format!("NVIDIA's driver cannot be used: {cause}");
        // SAFETY: the library is loaded already, so this runs none of its code.
        let library = unsafe { Library::open(Some("libcuda.so.1"), RTLD_LAZY | libc::RTLD_NOLOAD) };
        let library = std::mem::ManuallyDrop::new(library.map_err(failed)?);
        let mut cuda = Self { calls: Calls::find(&library).map_err(failed)?, contexts: Vec::new() };
        let mut count = 0;
        // SAFETY: it only writes the number.
        cuda.check(unsafe { (cuda.calls.count)(&mut count) })?;
        cuda.contexts.resize_with(count as usize, Mutex::default);
        Ok(cuda)
    }

    fn check(&self, code: c_int) -> Outcome<()> {
        if code == 0 {
            return Ok(());
        }
        let mut text = std::ptr::null();
        // SAFETY: it gives a static string, or null.
        let text = unsafe {
            (self.calls.error_text)(code, &mut text);
            if text.is_null() { c"" } else { CStr::from_ptr(text) }
        };
        Err(format!("CUDA error {code}: {}", text.to_string_lossy()))
    }

    pub(super) fn list(&self) -> Vec<(String, String)> {
        let text = |call: unsafe extern "C" fn(*mut c_char, c_int, c_int) -> c_int, gpu: usize| {
            let mut bytes = [0u8; 128];
            // SAFETY: it writes no more than it is told to. After a failure the text is empty.
            unsafe { call(bytes.as_mut_ptr().cast(), 127, gpu as c_int) };
            CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into_owned()
        };
        let describe =
            |gpu| (text(self.calls.name, gpu), text(self.calls.pci_address, gpu).to_lowercase());
        (0..self.contexts.len()).map(describe).collect()
    }

    pub(super) fn current_gpu(&self) -> Option<usize> {
        let mut gpu = 0;
        // SAFETY: it only writes the number.
        (unsafe { (self.calls.current)(&mut gpu) } == 0).then_some(gpu as usize)
    }

    /// The GPU of a pointer, the addresses reserved with it, and whether it is managed. `None` for the
    /// host's.
    pub(super) fn describe(&self, address: usize) -> Option<(usize, Range<usize>, bool)> {
        let (mut memory_type, mut is_managed): (c_uint, c_uint) = (0, 0);
        let (mut gpu, mut start, mut len): (c_int, usize, usize) = (-1, 0, 0);
        let results: [*mut c_void; 5] = [
            (&raw mut memory_type).cast(),
            (&raw mut is_managed).cast(),
            (&raw mut gpu).cast(),
            (&raw mut start).cast(),
            (&raw mut len).cast(),
        ];
        // SAFETY: each result has the type of its attribute.
        let code =
            unsafe { (self.calls.attributes)(5, ATTRIBUTES.as_ptr(), results.as_ptr(), address) };
        // Memory that is mapped from the host has no GPU, and any can copy it.
        (code == 0 && (memory_type == DEVICE_MEMORY || is_managed != 0))
            .then(|| (gpu.max(0) as usize, start..start + len, is_managed != 0))
    }

    pub(super) fn enter(&self, gpu: usize) -> Outcome<Entered<'_>> {
        let mut known = self.contexts[gpu].lock();
        let (mut context, stream) = known.unwrap_or_default();
        // SAFETY: each call only writes its handle, and the context is retained for good.
        unsafe {
            if known.is_none() {
                self.check((self.calls.retain)(&mut context, gpu as c_int))?;
            }
            self.check((self.calls.push)(context))?;
            let mut entered = Entered { cuda: self, stream, capture_mode: RELAXED_CAPTURE };
            (self.calls.exchange_capture_mode)(&mut entered.capture_mode);
            if known.is_none() {
                self.check((self.calls.new_stream)(&mut entered.stream, NON_BLOCKING))?;
                *known = Some((context, entered.stream));
            }
            Ok(entered)
        }
    }
}

impl Entered<'_> {
    /// # Safety
    /// As for [`Driver::copy`](super::driver::Driver::copy).
    pub(super) unsafe fn copy(&self, Lines { from, to, len, count }: Lines) -> Outcome<bool> {
        let (Self { cuda, stream, .. }, calls) = (self, &self.cuda.calls);
        let side = |(device, pitch)| Side {
            memory_type: UNIFIED_MEMORY,
            device,
            pitch,
            ..Side::default()
        };
        let rectangle = Rectangle { from: side(from), to: side(to), width: len, height: count };
        // SAFETY: the caller's promise, and the copy is waited for.
        unsafe {
            match count {
                1 => cuda.check((calls.copy)(to.0, from.0, len, *stream))?,
                _ => match (calls.copy_2d)(&rectangle, *stream) {
                    // It has limits on the pitch.
                    INVALID_VALUE => return Ok(false),
                    code => cuda.check(code)?,
                },
            }
            cuda.check((calls.synchronize)(*stream)).map(|()| true)
        }
    }

    /// Fails after a fault of any kernel or copy in the context, which lasts.
    pub(super) fn check(&self) -> Outcome<()> {
        // SAFETY: it only asks.
        match unsafe { (self.cuda.calls.query)(self.stream) } {
            NOT_READY => Ok(()),
            code => self.cuda.check(code),
        }
    }
}
