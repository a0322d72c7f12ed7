//! Results of several parts, as one `byte[]` that `yonder.Fields` reads in the same order.

use std::fmt::Display;
use std::ptr::null_mut;
use std::sync::Arc;

use jni_sys::jobject;
use yonder::{Address, ClientId};

use crate::glue::{Outcome, Result};
use crate::handles::close;
use crate::jvm::Env;

#[derive(Default)]
pub struct Fields {
    head: Vec<u8>,
    /// What follows them, and is copied only once.
    tail: Option<Arc<dyn AsRef<[u8]>>>,
    /// A handle among them, which nobody else would close if the heap has no room for them.
    handle: Option<i64>,
}

/// Makes [`Fields`] of values.
macro_rules! fields {
    ($($value:expr),* $(,)?) => {{
        let fields = $crate::fields::Fields::default();
        $(let fields = fields.and(&$value);)*
        fields
    }};
}
pub(crate) use fields;

impl Fields {
    pub fn and(mut self, value: &impl Field) -> Self {
        value.write(&mut self.head);
        self
    }

    pub fn ending(self, tail: Arc<dyn AsRef<[u8]>>) -> Self {
        Self { tail: Some(tail), ..self }
    }

    pub fn owning(self, handle: i64) -> Self {
        Self { handle: Some(handle), ..self }
    }

    fn tail(&self) -> &[u8] {
        self.tail.as_deref().map_or(&[], AsRef::as_ref)
    }
}

pub trait Field {
    fn write(&self, out: &mut Vec<u8>);
}

/// A value that Java reads as text.
pub fn text(value: impl Display) -> String {
    value.to_string()
}

pub fn list<T, F>(all: impl IntoIterator<Item = T>, each: impl FnMut(T) -> F) -> Vec<F> {
    all.into_iter().map(each).collect()
}

macro_rules! field {
    ($($($type:ty),+ = |$value:ident, $out:ident| $write:expr;)*) => {$($(
        impl Field for $type {
            fn write(&self, $out: &mut Vec<u8>) {
                let $value = self;
                $write
            }
        }
    )+)*};
}

field! {
    u64, i64 = |number, out| out.extend(number.to_be_bytes());
    usize = |number, out| (*number as u64).write(out);
    bool, u32 = |number, out| u64::from(*number).write(out);
    ClientId, Address = |identity, out| out.extend(identity.to_bytes());
    String, str = |text, out| text.as_bytes().write(out);
    [u8] = |bytes, out| {
        bytes.len().write(out);
        out.extend(bytes);
    };
    Fields = |fields, out| {
        out.extend(&fields.head);
        out.extend(fields.tail());
    };
    yonder::Error = |error, out| {
        fields![format!("{:?}", error.kind()), text(error), error.may_have_happened()].write(out)
    };
}

impl<T: Field + ?Sized> Field for &T {
    fn write(&self, out: &mut Vec<u8>) {
        T::write(self, out);
    }
}

impl<T: Field> Field for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.is_some().write(out);
        self.iter().for_each(|value| value.write(out));
    }
}

impl<T: Field> Field for yonder::Result<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.is_ok().write(out);
        match self {
            Ok(value) => value.write(out),
            Err(error) => error.write(out),
        }
    }
}

impl<T: Field> Field for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.len().write(out);
        self.iter().for_each(|value| value.write(out));
    }
}

typed!(Fields: jobject = "[B", Option<Fields>: jobject = "[B");

impl Outcome for Fields {
    const NOTHING: jobject = null_mut();

    fn into_java(self, env: &Env) -> Result<jobject> {
        env.array(&[&self.head, self.tail()])
            .inspect_err(|_| self.handle.into_iter().for_each(close))
    }
}

impl Outcome for Option<Fields> {
    const NOTHING: jobject = null_mut();

    fn into_java(self, env: &Env) -> Result<jobject> {
        self.map_or(Ok(null_mut()), |fields| fields.into_java(env))
    }
}
