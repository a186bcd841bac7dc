//! Datatypes and reductions.

use crate::arguments::{boxed, give, given, slice};
use crate::status::{Outcome, ferry_status_t, guard, invalid};
use ferry_rma::Datatype;
use ferry_rma::datatype::{DatatypeError, Loop, Order};
use ferry_rma::reduce::Scalar;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::LazyLock;

/// A predefined element. The pairs are structs of a value and an index, for minloc and maxloc.
#[repr(C)]
pub enum ferry_scalar_t {
    /// int8_t.
    FERRY_I8 = 0,
    /// uint8_t.
    FERRY_U8 = 1,
    /// int16_t.
    FERRY_I16 = 2,
    /// uint16_t.
    FERRY_U16 = 3,
    /// int32_t.
    FERRY_I32 = 4,
    /// uint32_t.
    FERRY_U32 = 5,
    /// int64_t.
    FERRY_I64 = 6,
    /// uint64_t.
    FERRY_U64 = 7,
    /// bool.
    FERRY_BOOL = 8,
    /// float.
    FERRY_FLOAT = 9,
    /// double.
    FERRY_DOUBLE = 10,
    /// long double.
    FERRY_LONG_DOUBLE = 11,
    /// float _Complex.
    FERRY_FLOAT_COMPLEX = 12,
    /// double _Complex.
    FERRY_DOUBLE_COMPLEX = 13,
    /// long double _Complex.
    FERRY_LONG_DOUBLE_COMPLEX = 14,
    /// A float, then an int.
    FERRY_FLOAT_INT = 15,
    /// A double, then an int.
    FERRY_DOUBLE_INT = 16,
    /// A long, then an int.
    FERRY_LONG_INT = 17,
    /// Two ints.
    FERRY_INT_INT = 18,
    /// A short, then an int.
    FERRY_SHORT_INT = 19,
    /// A long double, then an int.
    FERRY_LONG_DOUBLE_INT = 20,
    /// Two floats.
    FERRY_FLOAT_FLOAT = 21,
    /// Two doubles.
    FERRY_DOUBLE_DOUBLE = 22,
}

/// How an accumulate combines a source element into a target element.
#[repr(C)]
pub enum ferry_op_t {
    /// Addition.
    FERRY_OP_SUM = 0,
    /// Multiplication.
    FERRY_OP_PRODUCT = 1,
    /// The lesser value.
    FERRY_OP_MIN = 2,
    /// The greater value.
    FERRY_OP_MAX = 3,
    /// 1 if neither is 0.
    FERRY_OP_LOGICAL_AND = 4,
    /// 1 unless both are 0.
    FERRY_OP_LOGICAL_OR = 5,
    /// 1 if exactly one is 0.
    FERRY_OP_LOGICAL_XOR = 6,
    /// Bitwise and.
    FERRY_OP_BIT_AND = 7,
    /// Bitwise or.
    FERRY_OP_BIT_OR = 8,
    /// Bitwise exclusive or.
    FERRY_OP_BIT_XOR = 9,
    /// The pair with the lesser value.
    FERRY_OP_MINLOC = 10,
    /// The pair with the greater value.
    FERRY_OP_MAXLOC = 11,
    /// The source's value.
    FERRY_OP_REPLACE = 12,
    /// The target's value.
    FERRY_OP_NO_OP = 13,
}

/// For ferry_datatype_from_runs: bytes that match any type of their size, and cannot be reduced.
pub const FERRY_UNTYPED: u32 = 0xffff_ffff;

/// Where the elements of one item lie, as in MPI. It may be freed while operations that were
/// started with it go on, and while types that were made from it live.
pub struct ferry_datatype_t(pub(crate) Datatype);

/// `count` items, or bytes, from `offset`.
#[repr(C)]
pub struct ferry_block_t {
    /// In bytes.
    pub offset: isize,
    /// How many.
    pub count: usize,
}

/// An entry of a host's description of a layout: `count` copies of a run of bytes, or of other
/// entries.
#[repr(C)]
pub struct ferry_loop_t {
    /// How many copies there are.
    pub count: usize,
    /// The bytes from one copy to the next.
    pub stride: isize,
    /// If not 0, it repeats this many of the entries that follow, and has no run of its own.
    pub nested: usize,
    /// Where the run starts in the first copy, from the start of the item.
    pub offset: isize,
    /// The bytes in the run.
    pub length: usize,
}

/// Returns the entry with this index. It may be asked for one more than once.
pub type ferry_loop_reader_t =
    Option<unsafe extern "C" fn(data: *mut c_void, index: usize) -> ferry_loop_t>;

static SCALARS: LazyLock<Vec<ferry_datatype_t>> = LazyLock::new(|| {
    let scalars = (0..).map_while(Scalar::from_code);
    scalars.map(|scalar| ferry_datatype_t(Datatype::scalar(scalar).clone())).collect()
});

#[inline]
pub(crate) fn datatype_of<'a>(
    datatype: Option<&'a ferry_datatype_t>,
    name: &'static str,
) -> Outcome<&'a Datatype> {
    Ok(&given(datatype, name)?.0)
}

fn make(
    datatype: Option<&mut MaybeUninit<*mut ferry_datatype_t>>,
    build: impl FnOnce() -> Outcome<Result<Datatype, DatatypeError>>,
) -> ferry_status_t {
    guard(|| {
        give(datatype, "datatype", || {
            boxed(ferry_datatype_t(build()?.map_err(ferry_rma::Error::from)?))
        })
    })
}

/// Returns the type of one ferry_scalar_t, which lives for ever, or NULL if there is no such
/// scalar.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_datatype_scalar(scalar: u32) -> Option<&'static ferry_datatype_t> {
    SCALARS.get(scalar as usize)
}

/// Makes a type of `count` blocks of `block` items of `inner`, whose starts are `stride` bytes
/// apart.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_datatype_hvector(
    count: usize,
    block: usize,
    stride: isize,
    inner: Option<&ferry_datatype_t>,
    datatype: Option<&mut MaybeUninit<*mut ferry_datatype_t>>,
) -> ferry_status_t {
    make(datatype, || Ok(Datatype::hvector(count, block, stride, datatype_of(inner, "inner")?)))
}

/// Makes a type of `count` blocks, as MPI_Type_create_hindexed does. Each block has its own number
/// of items of `inner`, at its own offset in bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_datatype_hindexed(
    blocks: *const ferry_block_t,
    count: usize,
    inner: Option<&ferry_datatype_t>,
    datatype: Option<&mut MaybeUninit<*mut ferry_datatype_t>>,
) -> ferry_status_t {
    make(datatype, || {
        // SAFETY: the caller's promise.
        let blocks =
            unsafe { slice(blocks, count, "blocks")? }.iter().map(|it| (it.count, it.offset));
        Ok(Datatype::hindexed(&Vec::from_iter(blocks), datatype_of(inner, "inner")?))
    })
}

/// Makes a type of `count` blocks, as MPI_Type_create_struct does. Block i has items of `types[i]`,
/// at its own offset in bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_datatype_struct(
    blocks: *const ferry_block_t,
    types: *const Option<&ferry_datatype_t>,
    count: usize,
    datatype: Option<&mut MaybeUninit<*mut ferry_datatype_t>>,
) -> ferry_status_t {
    make(datatype, || {
        // SAFETY: the caller's promise.
        let members =
            unsafe { slice(blocks, count, "blocks")?.iter().zip(slice(types, count, "types")?) };
        let members =
            members.map(|(it, &inner)| Ok((it.count, it.offset, datatype_of(inner, "types[i]")?)));
        Ok(Datatype::structure(&members.collect::<Outcome<Vec<_>>>()?))
    })
}

/// Makes the type of a subarray of an array whose last dimension varies fastest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_datatype_subarray(
    dimensions: usize,
    sizes: *const usize,
    subsizes: *const usize,
    starts: *const usize,
    inner: Option<&ferry_datatype_t>,
    datatype: Option<&mut MaybeUninit<*mut ferry_datatype_t>>,
) -> ferry_status_t {
    make(datatype, || {
        // SAFETY: the caller's promise.
        let list = |list, name| unsafe { slice(list, dimensions, name) };
        let (sizes, subsizes, starts) =
            (list(sizes, "sizes")?, list(subsizes, "subsizes")?, list(starts, "starts")?);
        Ok(Datatype::subarray(sizes, subsizes, starts, Order::C, datatype_of(inner, "inner")?))
    })
}

/// Makes a copy of `inner` with another lower bound, and `extent` bytes from one item to the next.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_datatype_resized(
    inner: Option<&ferry_datatype_t>,
    lower_bound: isize,
    extent: isize,
    datatype: Option<&mut MaybeUninit<*mut ferry_datatype_t>>,
) -> ferry_status_t {
    make(datatype, || Ok(Datatype::resized(datatype_of(inner, "inner")?, lower_bound, extent)))
}

/// Makes a type whose data is `count` runs of bytes, for hosts with datatypes of their own. Regular
/// strides are found again. The runs hold whole elements of a ferry_scalar_t, without the padding of
/// pairs, or FERRY_UNTYPED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_datatype_from_runs(
    runs: *const ferry_block_t,
    count: usize,
    scalar: u32,
    lower_bound: isize,
    extent: isize,
    datatype: Option<&mut MaybeUninit<*mut ferry_datatype_t>>,
) -> ferry_status_t {
    make(datatype, || {
        // SAFETY: the caller's promise.
        let runs = unsafe { slice(runs, count, "runs")? }.iter().map(|run| (run.offset, run.count));
        Ok(Datatype::from_runs(runs, scalar_of(scalar)?, lower_bound, extent))
    })
}

/// Works like ferry_datatype_from_runs, for a description of `count` entries, which `read` gives. It
/// takes no time or memory for each copy that an entry stands for. What is repeated must be whole
/// elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_datatype_from_loops(
    read: ferry_loop_reader_t,
    data: *mut c_void,
    count: usize,
    scalar: u32,
    lower_bound: isize,
    extent: isize,
    datatype: Option<&mut MaybeUninit<*mut ferry_datatype_t>>,
) -> ferry_status_t {
    make(datatype, || {
        let read = given(read, "read")?;
        let entry = |index| {
            // SAFETY: the caller gave the function and its data together, and `index` is below `count`.
            let ferry_loop_t { count, stride, nested, offset, length } =
                unsafe { read(data, index) };
            Loop { count, stride, nested, run: (offset, length) }
        };
        Ok(Datatype::from_loops(entry, count, scalar_of(scalar)?, lower_bound, extent))
    })
}

/// `None` for FERRY_UNTYPED.
fn scalar_of(code: u32) -> Outcome<Option<Scalar>> {
    let known = u8::try_from(code).ok().and_then(Scalar::from_code);
    if known.is_none() && code != FERRY_UNTYPED {
        return Err(invalid("`scalar` is no ferry_scalar_t"));
    }
    Ok(known)
}

/// Frees a type. It ignores NULL and the types of ferry_datatype_scalar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_datatype_free(datatype: *mut ferry_datatype_t) {
    if !datatype.is_null() && !SCALARS.as_ptr_range().contains(&datatype.cast_const()) {
        // SAFETY: the caller's promise.
        drop(unsafe { Box::from_raw(datatype) });
    }
}
