//! Reductions: MPI's predefined operations on its predefined types.
//!
//! | Operations | Scalars |
//! |---|---|
//! | sum, product | integers, floats, complex numbers |
//! | min, max | integers, floats |
//! | logical and, or, xor | integers, bool |
//! | bitwise and, or, xor | integers |
//! | minloc, maxloc | value-index pairs |
//! | replace, no-op | all |
//!
//! Integers wrap. A logical operation takes anything but 0 as true, and stores 0 or 1.
//!
//! The extremes do not depend on the order in which operands arrive. Min and max let a NaN win
//! and put -0 below +0, as IEEE 754's `minimum` and `maximum` do. Minloc and maxloc let a NaN
//! win too; of two equal values (-0 and +0, or two NaNs) the pair with the lower index wins.
//! Every CPU gives the same results, but for the sign and payload of a NaN.

mod arithmetic;
mod element;
mod kernels;
mod long_double;
mod op;
mod pair;
mod scalar;
#[cfg(test)]
mod tests;

pub use element::{Bool, Complex, Element};
#[doc(hidden)]
pub use kernels::{Kernel, kernel};
pub use long_double::LongDouble;
pub use op::Op;
pub use pair::{
    DoubleDouble, DoubleInt, FloatFloat, FloatInt, IntInt, LongDoubleInt, LongInt, ShortInt,
};
pub use scalar::Scalar;

/// Why [`reduce`] changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReduceError {
    /// The operation is not defined on the element type.
    #[error("{op} is not defined on {scalar}")]
    Unsupported {
        /// The operation asked for.
        op: Op,
        /// The element type.
        scalar: Scalar,
    },
    /// The two slices differ in length.
    #[error("the target has {target_len} elements but the source has {source_len}")]
    LengthMismatch {
        /// Elements in the target.
        target_len: usize,
        /// Elements in the source.
        source_len: usize,
    },
}

/// Sets `target[i] = target[i] op source[i]` for every `i`.
///
/// ```
/// use ferry_rma::reduce::{Op, reduce};
///
/// let mut highest = [1, 8, 3];
/// reduce(Op::Max, &mut highest, &[4, 5, 6])?;
/// assert_eq!(highest, [4, 8, 6]);
/// # Ok::<(), ferry_rma::reduce::ReduceError>(())
/// ```
pub fn reduce<T: Element>(op: Op, target: &mut [T], source: &[T]) -> Result<(), ReduceError> {
    let scalar = T::SCALAR;
    let kernel = kernel(op, scalar).ok_or(ReduceError::Unsupported { op, scalar })?;
    if target.len() != source.len() {
        return Err(ReduceError::LengthMismatch {
            target_len: target.len(),
            source_len: source.len(),
        });
    }
    // SAFETY: both slices hold this many elements of the scalar's size, the borrows keep them
    // apart, and any bit pattern is a valid `T`.
    unsafe { kernel(target.as_mut_ptr().cast(), source.as_ptr().cast(), source.len()) };
    Ok(())
}
