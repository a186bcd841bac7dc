//! Operations whose source or result is a GPU's.
//!
//! The engine moves adjacent bytes from and to where they lie. Anything else is packed on the host,
//! and then is an operation like any other, which is waited for.

use super::Target;
use crate::datatype::Datatype;
use crate::op::{Action, Items, Operation};
use crate::{Error, Result, Via};
use ferry_btl::Completion;

impl Target {
    /// # Safety
    /// As for [`Self::start`].
    #[cold]
    pub(crate) unsafe fn start_with_device(
        &self,
        mut via: Via<'_>,
        operation: &Operation<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            let is_transfer = !matches!(operation.action, Action::Update(_));
            if is_transfer && self.try_in_place(&mut via, operation)? {
                return Ok(());
            }
            self.through_the_host(via, operation)
        }
    }

    /// False if it has done nothing.
    unsafe fn try_in_place(&self, via: &mut Via<'_>, operation: &Operation<'_>) -> Result<bool> {
        let is_put = matches!(operation.action, Action::Put);
        let local = if is_put { operation.source } else { operation.result };
        if self.is_mapped() {
            // Nothing flushes a mapped rank, so the copy is waited for.
            let Some(run) = operation.run() else { return Ok(false) };
            // SAFETY: the caller's promise, and the operation's span is in the window.
            unsafe { local.copy_packed(self.base.wrapping_offset(run), operation.len, !is_put)? };
            self.count(via.again(), operation.action.counter(), operation.len);
            return Ok(true);
        }
        via.with(self.origin.engine(), |context| {
            let found =
                if self.data.is_none() { self.find_piece(context, operation)? } else { None };
            let Some(piece) = self.data.as_ref().or(found.as_deref()) else { return Ok(false) };
            // SAFETY: the caller's promise, and the piece holds all that the operation touches.
            let started = unsafe { piece.transfer(context, operation) };
            self.finish_own(context, started).map(|len| len == operation.len)
        })
    }

    unsafe fn through_the_host(&self, mut via: Via<'_>, operation: &Operation<'_>) -> Result<()> {
        let Operation { action, len, .. } = *operation;
        let (sent, fetched) = (action.source_len(len), action.result_len(len));
        let mut packed = Vec::<u8>::new();
        let no_room =
            |_| Error::Invalid(format!("there is no host memory to pack {len} bytes of a GPU in"));
        packed.try_reserve_exact(sent + fetched).map_err(no_room)?;
        packed.resize(sent + fetched, 0);
        let (source, result) = (packed.as_mut_ptr(), packed.as_mut_ptr().wrapping_add(sent));
        let (bytes, done) =
            (|base, len| Items::new(base, len, Datatype::of::<u8>()), Completion::new());
        let mut on_host = Operation {
            result: bytes(result, fetched),
            done: Some(&done),
            span: operation.span.clone(),
            ..*operation
        };
        // SAFETY: the caller's promise, and the buffer is kept until the operation no longer uses it.
        unsafe {
            // The operands of a compare-and-swap are on the host already.
            if sent == len {
                operation.source.copy_packed(source, len, false)?;
                on_host.source = bytes(source, len);
            }
            let started = self.start(via.again(), &on_host);
            let drained = if done.is_done() {
                Ok(())
            } else {
                via.drain(self.origin.engine(), Some(self.peer), true)
            };
            if !done.is_done() {
                std::mem::forget(packed);
                return started.and(drained).and(Err(ferry_btl::Error::Closed.into()));
            }
            started.and(done.take_error().map_err(Error::from))?;
            Ok(operation.result.copy_packed(result, fetched, true)?)
        }
    }
}
