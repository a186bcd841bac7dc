//! Which items of a window, or of a buffer, an operation is about.

use super::Item;
use crate::raw::Items;
use crate::{Datatype, Error, Result};

/// Where items lie. An index converts to it, and means adjacent items from there on.
#[derive(Clone, Copy, Debug)]
pub struct Layout<'a> {
    pub(super) at: usize,
    pub(super) shape: Option<(usize, &'a Datatype)>,
}

impl<'a> Layout<'a> {
    /// `count` items of `datatype`, whose offsets count from the index `at`.
    pub fn new(at: usize, count: usize, datatype: &'a Datatype) -> Self {
        Self { at, shape: Some((count, datatype)) }
    }

    /// This layout within a slice or a vector of the caller's.
    pub fn of<B>(self, items: B) -> Buffer<'a, B> {
        Buffer { items, layout: self }
    }
}

impl From<usize> for Layout<'_> {
    #[inline]
    fn from(at: usize) -> Self {
        Self { at, shape: None }
    }
}

/// The caller's side of an operation. A slice, an array or a vector converts to it, and means all
/// its items; [`Layout::of`] picks some.
#[derive(Debug)]
pub struct Buffer<'a, B> {
    pub(super) items: B,
    pub(super) layout: Layout<'a>,
}

macro_rules! whole {
    ($([$($generics:tt)*] $from:ty => $to:ty;)*) => {$(
        impl<$($generics)*> From<$from> for Buffer<'_, $to> {
            #[inline]
            fn from(items: $from) -> Self {
                Self { items, layout: 0.into() }
            }
        }
    )*};
}

whole! {
    ['b, T] &'b [T] => &'b [T];
    ['b, T] &'b Vec<T> => &'b [T];
    ['b, T, const N: usize] &'b [T; N] => &'b [T];
    ['b, T] &'b mut [T] => &'b mut [T];
    ['b, T] &'b mut Vec<T> => &'b mut [T];
    ['b, T, const N: usize] &'b mut [T; N] => &'b mut [T];
    [T] Vec<T> => Vec<T>;
}

/// Items that are known to lie inside their buffer.
#[derive(Clone, Copy)]
pub(super) struct Checked<'a> {
    pub(super) items: Items<'a>,
    /// Their packed bytes.
    pub(super) len: usize,
}

impl<'a> Layout<'a> {
    /// Within `len` items at `base`, each of which is a `plain`.
    #[inline]
    pub(super) fn within<T: Item>(
        self,
        base: *const T,
        len: usize,
        plain: &'a Datatype,
    ) -> Result<Checked<'a>> {
        let (count, datatype) = self.shape.unwrap_or((len.saturating_sub(self.at), plain));
        let located = || {
            let start = isize::try_from(self.at.checked_mul(size_of::<T>())?).ok()?;
            let span = datatype.span(count)?;
            Some(start.checked_add(span.start)?..start.checked_add(span.end)?)
        };
        let (span, size) = (located().ok_or(Error::Overflow)?, len * size_of::<T>());
        if span.start < 0 || span.end as usize > size {
            return Err(Error::OutsideBuffer { span, size });
        }
        let items = Items::new(base.wrapping_add(self.at).cast(), count, datatype);
        Ok(Checked { items, len: count * datatype.size() })
    }
}
