//! The types as which a space's bytes can be seen.

/// A type for which any bytes are a value: numbers, and arrays of them.
///
/// # Safety
/// The type must have no padding, and every pattern of its bits must be valid.
pub unsafe trait Plain: Copy + 'static {}

macro_rules! plain {
    ($($number:ty),+) => {$(
        // SAFETY: it is a number.
        unsafe impl Plain for $number {}
    )+};
}
plain!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f32, f64);

// SAFETY: an array has no bytes but its elements'.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// How many `T` there are in a range, if it is aligned and holds whole ones.
pub fn count<T: Plain>(range: &std::ops::Range<usize>) -> yonder::Result<usize> {
    let is_whole = range.start.is_multiple_of(align_of::<T>())
        && range.len().is_multiple_of(size_of::<T>())
        && align_of::<T>() <= rustix::param::page_size();
    range.len().checked_div(size_of::<T>()).filter(|_| is_whole).ok_or_else(|| {
        let name = std::any::type_name::<T>();
        yonder_fabric::error!(
            Misaligned,
            "the bytes {range:?} are not whole, aligned values of {name}"
        )
    })
}
