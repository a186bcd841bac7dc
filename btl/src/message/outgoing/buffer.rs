//! Payloads that are written into a buffer of the engine.

use crate::bytes::Buffer;
use crate::context::{Core, Loan};
use crate::{Context, Error, Result};

/// A buffer of the engine, to write a payload into on any thread.
/// [Commit](crate::MessageBuilder::commit) it, or drop it to cancel.
pub struct SendBuffer {
    pub(super) bytes: Buffer,
    loan: Loan,
}

impl Context {
    /// Lends `len` zeroed bytes, aligned to 64.
    pub fn buffer(&mut self, len: usize) -> Result<SendBuffer> {
        let loan = Loan::new(&mut self.core);
        let mut bytes = self.core.buffer_for(len)?;
        bytes.push_zeros(len);
        Ok(SendBuffer { bytes, loan })
    }
}

impl Core {
    /// An empty buffer with room for `len` bytes.
    pub(super) fn buffer_for(&mut self, len: usize) -> Result<Buffer> {
        let lack = || Error::system(format!("buffer a payload of {len} bytes"), "out of memory");
        self.buffers().take_for(len).ok_or_else(lack)
    }
}

impl std::ops::Deref for SendBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes.bytes()
    }
}

impl std::ops::DerefMut for SendBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.bytes.bytes_mut()
    }
}

impl Drop for SendBuffer {
    fn drop(&mut self) {
        self.loan.give_back(std::mem::take(&mut self.bytes));
    }
}

impl std::fmt::Debug for SendBuffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "SendBuffer({} bytes)", self.len())
    }
}

/// Equally long lines at equal distances, such as the rows of a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lines {
    /// The bytes in a line.
    pub len: usize,
    /// The bytes from the start of one line to the start of the next.
    pub stride: usize,
    /// How many there are.
    pub count: usize,
}

impl Lines {
    /// The bytes from the start of the first line to the end of the last; `None` on overflow.
    pub fn extent(&self) -> Option<usize> {
        match self.count.checked_sub(1).filter(|_| self.len > 0) {
            Some(last) => last.checked_mul(self.stride)?.checked_add(self.len),
            None => Some(0),
        }
    }
}
