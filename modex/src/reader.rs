//! A cursor over a peer's bytes that checks every length.

use crate::{Error, Result};

pub(crate) struct Reader<'a> {
    what: &'static str,
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    /// `what` names the bytes in errors.
    pub fn new(what: &'static str, bytes: &'a [u8]) -> Self {
        Reader { what, rest: bytes }
    }

    pub fn malformed(&self, cause: impl Into<String>) -> Error {
        Error::Malformed { what: self.what, cause: cause.into() }
    }

    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(|| self.malformed("it is cut short"))
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N)?);
        Ok(array)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// Bytes after their 16-bit length.
    pub fn field(&mut self) -> Result<Vec<u8>> {
        let len = self.u16()?;
        Ok(self.take(len.into())?.to_vec())
    }

    pub fn text(&mut self) -> Result<String> {
        String::from_utf8(self.field()?).map_err(|_| self.malformed("a name is not UTF-8"))
    }

    pub fn expect_format(&mut self, known: u8) -> Result<()> {
        match self.array()? {
            [format] if format == known => Ok(()),
            [format] => Err(self.malformed(format!(
                "it has format {format} and this release reads format {known}"
            ))),
        }
    }

    pub fn finish(self) -> Result<()> {
        match self.rest.len() {
            0 => Ok(()),
            extra => Err(self.malformed(format!("{extra} bytes follow its end"))),
        }
    }
}
