//! What C passes in and gets back, checked as far as that can be done.
//!
//! Only a C caller can make a [`Text`], an [`In`] or an [`Out`], and it vouches for the pointer.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{mem, ptr, slice};

use crate::error::{Error, Result, error};

/// As a timeout: no limit.
pub const YONDER_FOREVER: i64 = -1;
/// As a timeout: the limit that the handle has.
pub const YONDER_DEFAULT_TIMEOUT: i64 = -2;
/// Room for any name of a region, service, tenant or node, with its NUL.
pub const YONDER_NAME_SIZE: usize = 256;
const _: () = assert!(YONDER_NAME_SIZE == yonder::MAX_NAME_LEN + 1);

/// `const char *`
#[repr(transparent)]
pub(crate) struct Text(*const c_char);

/// `const T *`
#[repr(transparent)]
pub(crate) struct In<T>(*const T);

/// `T *`, for a result. All zeros must be a value of `T`.
#[repr(transparent)]
pub(crate) struct Out<T>(*mut T);

#[cold]
pub(crate) fn null(what: &str) -> Error {
    error!(YONDER_INVALID_INPUT, "`{what}` is a null pointer")
}

#[cold]
pub(crate) fn unknown(what: &str, code: u32) -> Error {
    error!(YONDER_INVALID_INPUT, "`{what}` cannot be {code}")
}

impl Text {
    fn raw(&self) -> Option<&CStr> {
        // SAFETY: the C caller vouches for the string.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })
    }

    pub(crate) fn optional(&self, what: &str) -> Result<Option<&str>> {
        let text = self.raw().map(CStr::to_str).transpose();
        text.map_err(|_| error!(YONDER_INVALID_INPUT, "`{what}` is not UTF-8"))
    }

    pub(crate) fn get(&self, what: &str) -> Result<&str> {
        self.optional(what)?.ok_or_else(|| null(what))
    }

    pub(crate) fn owned(&self, what: &str) -> Result<Option<String>> {
        Ok(self.optional(what)?.map(String::from))
    }

    pub(crate) fn path(&self) -> Option<PathBuf> {
        self.raw().map(|path| OsStr::from_bytes(path.to_bytes()).into())
    }
}

impl<T> In<T> {
    #[inline]
    pub(crate) fn optional(&self) -> Option<&T> {
        // SAFETY: the C caller vouches for the value.
        unsafe { self.0.as_ref() }
    }

    pub(crate) fn is_given(&self) -> bool {
        !self.0.is_null()
    }

    #[inline]
    pub(crate) fn get(&self, what: &str) -> Result<&T> {
        self.optional().ok_or_else(|| null(what))
    }

    /// # Safety
    /// `count` must be what the C caller gave with this pointer.
    #[inline]
    pub(crate) unsafe fn array(&self, count: usize, what: &str) -> Result<&[T]> {
        // SAFETY: the C caller vouches for that many values.
        Ok(unsafe { slice::from_raw_parts(start(self.0.cast_mut(), count, what)?, count) })
    }

    /// Copies an option struct of any version, with zeros for the fields that the caller lacks.
    /// `first_size` is that of its first version. No version may have padding, which C doesn't zero.
    ///
    /// # Safety
    /// `T` must start with its `struct_size`, and all zeros must be a value of it.
    pub(crate) unsafe fn options(&self, first_size: usize) -> Result<T> {
        // SAFETY: as the caller says.
        let mut options = unsafe { mem::zeroed::<T>() };
        // SAFETY: the struct starts with its size.
        let Some(&size) = (unsafe { self.0.cast::<usize>().as_ref() }) else { return Ok(options) };
        if !(first_size..=4096).contains(&size) || !size.is_multiple_of(align_of::<T>()) {
            return Err(error!(
                YONDER_INVALID_INPUT,
                "`struct_size` is {size}; set it to the sizeof of the options"
            ));
        }
        // SAFETY: the C caller vouches for `size` bytes.
        let given = unsafe { slice::from_raw_parts(self.0.cast::<u8>(), size) };
        let (known, later) = given.split_at(size.min(size_of::<T>()));
        if later.iter().any(|&byte| byte != 0) {
            return Err(error!(
                YONDER_UNSUPPORTED,
                "an option is set that needs a later libyonder"
            ));
        }
        // SAFETY: `known` is no longer than `T`, and holds the first of its fields.
        unsafe { ptr::copy(known.as_ptr(), ptr::from_mut(&mut options).cast(), known.len()) };
        Ok(options)
    }
}

impl In<Text> {
    /// # Safety
    /// As for [`Self::array`].
    pub(crate) unsafe fn strings(&self, count: usize, what: &str) -> Result<Vec<String>> {
        // SAFETY: as the caller says.
        let texts = unsafe { self.array(count, what) }?;
        texts.iter().map(|text| text.get(what).map(String::from)).collect()
    }
}

impl<T> Out<T> {
    /// Zeroes the result, so that a failure leaves no handle there.
    #[inline]
    pub(crate) fn cleared(self) -> Self {
        // SAFETY: all zeros is a value of every type that is used here.
        self.set(unsafe { mem::zeroed() });
        self
    }

    /// Sets the result to what `make` gives, which doesn't run if there is nowhere to put that.
    #[inline]
    pub(crate) fn fill(self, what: &str, make: impl FnOnce() -> Result<T>) -> Result {
        if self.0.is_null() {
            return Err(null(what));
        }
        let result = self.cleared();
        make().map(|value| result.set(value))
    }

    /// Does nothing if the caller doesn't want the result.
    #[inline]
    pub(crate) fn set(&self, value: T) {
        if self.is_wanted() {
            // SAFETY: the C caller vouches for the place.
            unsafe { self.0.write(value) };
        }
    }

    #[inline]
    pub(crate) fn is_wanted(&self) -> bool {
        !self.0.is_null()
    }

    /// Writes as many of `values` as there is room for, and returns how many there are.
    ///
    /// # Safety
    /// `room` must be what the C caller gave with this pointer.
    pub(crate) unsafe fn set_each(
        &self,
        room: usize,
        what: &str,
        values: impl Iterator<Item = T>,
    ) -> Result<usize> {
        let (first, mut count) = (start(self.0, room, what)?, 0);
        for value in values {
            if count < room {
                // SAFETY: the C caller vouches for `room` places.
                unsafe { first.add(count).write(value) };
            }
            count += 1;
        }
        Ok(count)
    }
}

impl Out<c_char> {
    /// # Safety
    /// As for [`Self::set_each`].
    pub(crate) unsafe fn set_text(&self, room: usize, text: &str) -> Result {
        if text.len() >= room {
            return Err(error!(
                YONDER_TOO_LARGE,
                "the text needs {} bytes, and has room for {room}",
                text.len() + 1
            ));
        }
        let characters = text.bytes().chain([0]).map(|byte| c_char::from_ne_bytes([byte]));
        // SAFETY: as the caller says.
        unsafe { self.set_each(room, "text", characters) }.map(drop)
    }
}

/// Where a slice of `count` values may start. C allows null for an empty one.
#[inline(always)]
pub(crate) fn start<T>(first: *mut T, count: usize, what: &str) -> Result<*mut T> {
    if first.is_null() || count > isize::MAX as usize / size_of::<T>() {
        check_empty(first.is_null(), count, what)?;
        return Ok(ptr::dangling_mut());
    }
    Ok(first)
}

#[cold]
fn check_empty(is_null: bool, count: usize, what: &str) -> Result {
    match (count, is_null) {
        (0, _) => Ok(()),
        (_, true) => Err(null(what)),
        _ => Err(error!(YONDER_OUT_OF_RANGE, "`{what}` cannot have the length {count}")),
    }
}

/// # Safety
/// The C caller must have given `len` with `data`, and must still be lending the memory.
#[inline(always)]
pub(crate) unsafe fn bytes<'a>(data: *const c_void, len: usize, what: &str) -> Result<&'a [u8]> {
    // SAFETY: the C caller vouches for the memory.
    Ok(unsafe { slice::from_raw_parts(start(data.cast_mut().cast(), len, what)?, len) })
}

/// # Safety
/// As for [`bytes`].
#[inline(always)]
pub(crate) unsafe fn room<'a>(data: *mut c_void, len: usize, what: &str) -> Result<&'a mut [u8]> {
    // SAFETY: the C caller vouches for the memory.
    Ok(unsafe { slice::from_raw_parts_mut(start(data.cast(), len, what)?, len) })
}

/// `None` stands for the handle's own limit.
#[inline]
pub(crate) fn timeout(timeout_us: i64) -> Result<Option<Duration>> {
    match (timeout_us, u64::try_from(timeout_us)) {
        (YONDER_DEFAULT_TIMEOUT, _) => Ok(None),
        (YONDER_FOREVER, _) => Ok(Some(Duration::MAX)),
        (_, Ok(micros)) => Ok(Some(Duration::from_micros(micros))),
        _ => Err(error!(YONDER_INVALID_INPUT, "a timeout cannot be {timeout_us} µs")),
    }
}

/// A clone of `handle` with another limit.
pub(crate) fn retimed<T: Clone>(
    handle: &T,
    timeout_us: i64,
    with_timeout: fn(&T, Duration) -> T,
) -> Result<T> {
    Ok(timeout(timeout_us)?.map_or_else(|| handle.clone(), |limit| with_timeout(handle, limit)))
}

/// The one of `choices` whose index is `code`.
pub(crate) fn choose<T: Copy>(code: u32, what: &str, choices: &[T]) -> Result<T> {
    choices.get(code as usize).copied().ok_or_else(|| unknown(what, code))
}

/// Whether each of the `known` flags is set. No other may be.
pub(crate) fn flags<const N: usize>(flags: u32, known: [u32; N]) -> Result<[bool; N]> {
    match flags & !known.iter().sum::<u32>() {
        0 => Ok(known.map(|flag| flags & flag != 0)),
        _ => Err(unknown("flags", flags)),
    }
}

/// Keeps the strings of a struct that a visitor is shown.
#[derive(Default)]
pub(crate) struct Strings(Vec<CString>);

impl Strings {
    pub(crate) fn keep(&mut self, text: &str) -> *const c_char {
        self.0.push(CString::new(text.replace('\0', "")).unwrap_or_default());
        self.0.last().map_or(ptr::null(), |text| text.as_ptr())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::{YONDER_INTERNAL, guard};

    #[test]
    fn a_panic_leaves_no_handle_in_the_result() {
        let mut id = 7_u64;
        let status = guard(|| Out(&raw mut id).fill("id", || panic!("lost")));
        assert_eq!((status, id), (YONDER_INTERNAL, 0));
    }
}
