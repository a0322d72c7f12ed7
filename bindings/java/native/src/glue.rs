//! Turns plain functions into native methods: their arguments, results, errors and interruption.

use std::ffi::c_void;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::time::Duration;

use jni_sys::{JNIEnv, jobject};
use yonder::ErrorKind;

use crate::handles;
use crate::jvm::{Env, Handle, Local, Object};

pub type Result<T> = std::result::Result<T, Fault>;

/// Why a method throws.
pub enum Fault {
    Core(yonder::Error),
    /// With what was closed.
    Closed(&'static str),
    /// The same, under an operation that may have happened.
    CutShort(&'static str),
    Null,
    /// The JVM has an exception already.
    Thrown,
}

impl From<yonder::Error> for Fault {
    fn from(error: yonder::Error) -> Self {
        Self::Core(error)
    }
}

impl<T> From<yonder::Failure<T>> for Fault {
    fn from(failure: yonder::Failure<T>) -> Self {
        Self::Core(failure.error)
    }
}

pub fn fault(kind: ErrorKind, message: impl Display) -> Fault {
    yonder::Error::new(kind, message.to_string()).into()
}

/// What the JVM needs to register a method.
pub struct Method {
    pub name: &'static str,
    pub signature: String,
    pub function: *mut c_void,
}

/// Declares functions, and a `methods` that lists them as static methods of Java's.
macro_rules! natives {
    ($($(#[$meta:meta])* fn $name:ident($env:pat $(, $argument:ident: $type:ty)* $(,)?) -> $result:ty $body:block)*) => {
        pub fn methods() -> Vec<$crate::glue::Method> {
            use $crate::glue::{Argument, Outcome, Result, Typed};
            vec![$({
                $(#[$meta])*
                #[inline]
                fn body($env: &$crate::jvm::Env $(, $argument: $type)*) -> Result<$result> $body

                unsafe extern "system" fn entry(
                    env: *mut jni_sys::JNIEnv,
                    _: jni_sys::jclass
                    $(, $argument: <$type as Typed>::Raw)*
                ) -> <$result as Typed>::Raw {
                    // SAFETY: the JVM calls this with arguments that match the signature below.
                    unsafe {
                        $crate::glue::run(env, |env| {
                            body(env $(, <$type as Argument>::from_java(env, $argument)?)*)
                                .and_then(|result| Outcome::into_java(result, env))
                        })
                    }
                    .unwrap_or(<$result as Outcome>::NOTHING)
                }

                let arguments: &[String] = &[$(<$type>::signature()),*];
                let signature = format!("({}){}", arguments.concat(), <$result>::signature());
                $crate::glue::Method { name: stringify!($name), signature, function: entry as *mut _ }
            }),*]
        }
    };
}

/// Runs a method so that `Thread.interrupt` ends its waits, and throws if it fails or panics.
///
/// # Safety
/// `raw` must be what the JVM passed to the method.
#[inline]
pub unsafe fn run<T>(raw: *mut JNIEnv, body: impl FnOnce(&Env) -> Result<T>) -> Option<T> {
    // SAFETY: as the caller says.
    let env = &unsafe { Env::new(raw) };
    let is_closed = || env.awaited.get() != 0 && !handles::is_open(env.awaited.get());
    let must_stop = || !env.is_patient.get() && (is_closed() || env.is_interrupted());
    let work = || match body(env) {
        Err(Fault::Core(error)) => Err(error),
        other => Ok(other),
    };
    let fault = match catch_unwind(AssertUnwindSafe(|| yonder::interruptible(must_stop, work))) {
        Ok(Ok(Ok(value))) => return Some(value),
        Ok(Ok(Err(fault))) => fault,
        Ok(Err(error)) if is_closed() && error.may_have_happened() => Fault::CutShort("handle"),
        Ok(Err(_)) if is_closed() => Fault::Closed("handle"),
        Ok(Err(error)) => error.into(),
        Err(_) => yonder::Error::new(ErrorKind::Io, "the library panicked").uncertain(true).into(),
    };
    throw(env, fault);
    None
}

#[cold]
fn throw(env: &Env, fault: Fault) {
    // If this fails, the JVM throws something of its own.
    let _ = match fault {
        Fault::Core(error) => {
            env.throw(&format!("{:?}", error.kind()), &error.to_string(), error.may_have_happened())
        }
        Fault::Closed(what) => env.throw("Closed", &format!("the {what} has been closed"), false),
        Fault::CutShort(what) => env.throw("Closed", &format!("the {what} has been closed"), true),
        Fault::Null => env.throw("Null", "an argument is null", false),
        Fault::Thrown => Ok(()),
    };
}

/// A type that stands for one of Java's.
pub trait Typed {
    type Raw;
    fn signature() -> String;
}

pub trait Argument: Typed + Sized {
    /// # Safety
    /// `raw` must be an argument of the present call, of the type that the signature names.
    unsafe fn from_java(env: &Env, raw: Self::Raw) -> Result<Self>;
}

pub trait Outcome: Typed {
    /// What is returned beside an exception.
    const NOTHING: Self::Raw;
    fn into_java(self, env: &Env) -> Result<Self::Raw>;
}

macro_rules! typed {
    ($($type:ty: $raw:ty = $signature:literal),* $(,)?) => {$(
        impl $crate::glue::Typed for $type {
            type Raw = $raw;
            fn signature() -> String {
                $signature.into()
            }
        }
    )*};
}

/// Declares how arguments are converted.
macro_rules! arguments {
    ($($type:ty = |$env:pat_param, $raw:ident| $convert:expr;)*) => {$(
        impl $crate::glue::Argument for $type {
            #[inline]
            unsafe fn from_java($env: &Env, $raw: Self::Raw) -> Result<Self> {
                $convert
            }
        }
    )*};
}

typed! {
    (): () = "V",
    bool: u8 = "Z",
    i64: i64 = "J",
    u64: i64 = "J",
    Duration: i64 = "J",
    String: jobject = "Ljava/lang/String;",
    Vec<i64>: jobject = "[J",
    Vec<u8>: jobject = "[B",
    Settings: jobject = "[Ljava/lang/String;",
    Local<Object>: jobject = "Ljava/lang/Object;",
    Objects: jobject = "[Ljava/lang/Object;",
    Handles: jobject = "[Lyonder/Handle;",
}

pub type Objects = Local<Vec<Local<Object>>>;
pub type Handles = Local<Vec<Local<Handle>>>;

/// Options, as names and values.
pub struct Settings(pub Vec<[String; 2]>);

impl Settings {
    pub fn unknown(name: &str) -> Fault {
        fault(ErrorKind::InvalidInput, format_args!("the option {name} does not apply here"))
    }
}

/// An offset, a size or a count, which Java can only declare as signed.
pub fn unsigned(number: i64) -> Result<u64> {
    u64::try_from(number)
        .map_err(|_| fault(ErrorKind::OutOfRange, format_args!("{number} is negative")))
}

pub fn number<T: std::str::FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| fault(ErrorKind::OutOfRange, format_args!("{text} is out of range")))
}

arguments! {
    bool = |_, raw| Ok(raw != 0);
    i64 = |_, raw| Ok(raw);
    u64 = |_, raw| unsigned(raw);
    Duration = |_, raw| Ok(if raw == i64::MAX { Self::MAX } else { Self::from_nanos(unsigned(raw)?) });
    // SAFETY: it has the type of its signature.
    String = |env, raw| env.string(&unsafe { Local::new(raw) });
    // SAFETY: the same.
    Vec<i64> = |env, raw| env.longs(&unsafe { Local::new(raw) });
    Vec<u8> = |env, raw| {
        // SAFETY: the same.
        let mut bytes = vec![0; env.len::<u8>(&unsafe { Local::new(raw) })?];
        // SAFETY: the array has that many.
        unsafe { env.copy_from(raw, 0, &mut bytes) };
        Ok(bytes)
    };
    Settings = |env, raw| {
        // SAFETY: it has the type of its signature.
        let words = env.each(&unsafe { Local::new(raw) }, |_, word| env.string(word))?;
        Ok(Self(words.as_chunks().0.to_vec()))
    };
}

impl<T> Argument for Local<T>
where
    Self: Typed<Raw = jobject>,
{
    #[inline]
    unsafe fn from_java(_: &Env, raw: jobject) -> Result<Self> {
        // SAFETY: as the caller says.
        Ok(unsafe { Self::new(raw) })
    }
}

macro_rules! outcomes {
    ($($type:ty = $nothing:expr, |$value:pat_param| $convert:expr;)*) => {$(
        impl Outcome for $type {
            const NOTHING: Self::Raw = $nothing;

            #[inline]
            fn into_java(self, _: &Env) -> Result<Self::Raw> {
                let $value = self;
                Ok($convert)
            }
        }
    )*};
}

outcomes! {
    () = (), |()| ();
    bool = 0, |flag| flag.into();
    i64 = 0, |number| number;
    u64 = 0, |word| word as i64;
    Local<Object> = null_mut(), |object| object.raw();
}
