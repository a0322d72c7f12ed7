//! The types that can be in a segment, and the words by which two programs agree on their layout.

use std::any::TypeId;
use std::fmt::{self, Write};

use siphasher::sip::SipHasher13;

use crate::LoneHeap;

/// A type that means the same in every process: numbers, `bool`, `char`, arrays, this crate's
/// containers, and structs that [`portable!`](crate::portable) or [`plain!`](crate::plain) declared.
///
/// What would point outside the segment is not:
///
/// ```compile_fail,E0277
/// fn keep(_: yonder_segment::Migratable<yonder_segment::Vector<String>>) {}
/// ```
/// ```compile_fail,E0277
/// fn keep(_: yonder_segment::Migratable<yonder_segment::Vector<&'static str>>) {}
/// ```
/// ```compile_fail,E0277
/// yonder_segment::portable! { struct Job { run: fn() } }
/// ```
/// ```compile_fail,E0277
/// yonder_segment::plain! { struct Link { next: *const u8 } }
/// ```
///
/// Nor is what has a destructor:
///
/// ```compile_fail,E0080
/// yonder_segment::portable! { struct Guard { count: u64 } }
/// impl Drop for Guard { fn drop(&mut self) {} }
/// ```
///
/// # Safety
/// Only this crate and its macros implement it. Zeros must be a value, and the layout must be fixed.
pub unsafe trait Portable: Sized + Send + Sync + 'static {
    #[doc(hidden)]
    fn describe(into: &mut Description);

    /// # Safety
    /// The value must be of this heap's segment, and must not be used again.
    #[doc(hidden)]
    #[inline]
    unsafe fn release(&mut self, _heap: &LoneHeap) {}
}

/// A [`Portable`] type that holds no container, and so can be copied in and out.
///
/// # Safety
/// Only this crate and its macros implement it.
pub unsafe trait Plain: Portable + Copy {}

macro_rules! numbers {
    ($($type:ty),+) => {$(
        // SAFETY: zero is a value, and it points nowhere.
        unsafe impl Portable for $type {
            fn describe(into: &mut Description) {
                into.put(stringify!($type));
            }
        }

        // SAFETY: as above.
        unsafe impl Plain for $type {}
    )+};
}
numbers!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f32, f64, bool, char, ());

// SAFETY: it is its elements.
unsafe impl<T: Portable, const N: usize> Portable for [T; N] {
    fn describe(into: &mut Description) {
        into.put("[").nest::<T>().put(format_args!("; {N}]"));
    }

    #[inline]
    unsafe fn release(&mut self, heap: &LoneHeap) {
        // SAFETY: the caller vouches for all of them.
        self.iter_mut().for_each(|element| unsafe { element.release(heap) });
    }
}

// SAFETY: as above.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// A type in words. Unlike its name, they change with its layout, and not with the compiler.
#[derive(Debug, Default)]
pub struct Description {
    text: String,
    /// The structs so far, so that one can hold containers of itself.
    structs: Vec<TypeId>,
}

impl Description {
    /// The number is the version of the containers' layouts and of their hashing.
    pub(crate) fn of<T: Portable>() -> String {
        const LONGEST: usize = 1024;
        let mut description = Self::default();
        description.put("rust-1 ").nest::<T>();
        match description.text {
            text if text.len() <= LONGEST => text,
            text => {
                let hash = SipHasher13::new().hash(text.as_bytes());
                format!("{}... {hash:016x}", &text[..text.floor_char_boundary(LONGEST)])
            }
        }
    }

    /// Adds words.
    pub fn put(&mut self, words: impl fmt::Display) -> &mut Self {
        let _ = write!(self.text, "{words}");
        self
    }

    /// Adds a type.
    pub fn nest<T: Portable>(&mut self) -> &mut Self {
        T::describe(self);
        self
    }

    /// Names a struct, and says whether its fields are yet to be described.
    pub fn open<T: 'static>(&mut self, name: &str) -> bool {
        let known = self.structs.iter().position(|&id| id == TypeId::of::<T>());
        match known {
            Some(index) => self.put(format_args!("{name}#{index}")),
            None => self.put(format_args!("{name}({}/{}) {{", size_of::<T>(), align_of::<T>())),
        };
        self.structs.extend(known.is_none().then(TypeId::of::<T>));
        known.is_none()
    }
}

/// Declares a struct of [`Portable`] fields. Each field gets a constant of its name, for
/// [`Mut::field`](crate::Mut::field).
///
/// ```
/// use yonder_segment::{ByteString, Mut, Vector, portable};
///
/// portable! {
///     pub struct Account {
///         pub owner: ByteString,
///         pub payments: Vector<i64>,
///     }
/// }
///
/// fn pay(mut account: Mut<'_, Account>, amount: i64) -> yonder::Result<i64> {
///     account.field(Account::payments).push(amount)?;
///     Ok(account.payments.iter().sum())
/// }
/// ```
#[macro_export]
macro_rules! portable {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident {
        $($(#[doc = $doc:expr])* $field_visibility:vis $field:ident: $type:ty),* $(,)?
    }) => {
        $(#[$attribute])*
        #[repr(C)]
        $visibility struct $name {
            $($(#[doc = $doc])* $field_visibility $field: $type),*
        }

        // It would run on fields that have been freed, or never.
        const _: () = ::core::assert!(!::core::mem::needs_drop::<$name>(), "a portable struct cannot implement `Drop`");

        #[allow(non_upper_case_globals, dead_code)]
        impl $name {$(
            $(#[doc = $doc])*
            $field_visibility const $field: $crate::Field<Self, $type> = {
                // This fails to compile unless the field is aligned, and of that type.
                let _: fn(&mut Self) -> *mut $type = |it| { let _ = &it.$field; &raw mut it.$field };
                // SAFETY: the offset is that field's.
                unsafe { $crate::Field::at(::core::mem::offset_of!(Self, $field)) }
            };
        )*}

        // SAFETY: it is its fields, each of which must be portable, in the order given.
        unsafe impl $crate::Portable for $name {
            fn describe(into: &mut $crate::Description) {
                // This fails to compile if an attribute has added a field.
                let _ = |Self { $($field: _),* }: &Self| ();
                if into.open::<Self>(::core::stringify!($name)) {
                    $(into.put(::core::concat!(" ", ::core::stringify!($field), ": ")).nest::<$type>().put(";");)*
                    into.put(" }");
                }
            }

            #[inline]
            unsafe fn release(&mut self, _heap: &$crate::LoneHeap) {
                // SAFETY: the caller vouches for every field.
                $(unsafe { $crate::Portable::release(&mut self.$field, _heap) };)*
            }
        }
    };
}

/// Declares a struct of [`Plain`] fields, which is `Copy` and is itself plain.
///
/// ```
/// yonder_segment::plain! {
///     #[derive(Debug, PartialEq)]
///     struct Point { x: f64, y: f64 }
/// }
/// ```
#[macro_export]
macro_rules! plain {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident { $($fields:tt)* }) => {
        $crate::portable! {
            #[derive(Clone, Copy)]
            $(#[$attribute])*
            $visibility struct $name { $($fields)* }
        }

        // SAFETY: no container is `Copy`, so it holds none.
        unsafe impl $crate::Plain for $name {}
    };
}
