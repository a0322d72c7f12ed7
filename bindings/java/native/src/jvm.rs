//! The calls into the JVM.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_void};
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::OnceLock;

use jni_sys::{JNI_VERSION_1_8, JNIEnv, JNINativeMethod, JavaVM, jfieldID, jmethodID, jobject};
use yonder::ErrorKind::{InvalidInput, TooLarge};

use crate::glue::{Fault, Method, Result, fault};

/// Calls a function of the JNI's table.
macro_rules! jni {
    ($env:expr, $name:ident $(, $argument:expr)*) => {
        (**$env.raw).$name.expect("every JVM has it")($env.raw $(, $argument)*)
    };
}

/// What was looked up at loading.
struct Known {
    vm: *mut JavaVM,
    native: jobject,
    is_interrupted: jmethodID,
    fail: jmethodID,
    id: jfieldID,
    timeout: jfieldID,
}

// SAFETY: the JVM, a global reference, and the ids of members are valid on every thread.
unsafe impl Send for Known {}
// SAFETY: the same, and they never change.
unsafe impl Sync for Known {}

static KNOWN: OnceLock<Known> = OnceLock::new();

fn known() -> &'static Known {
    KNOWN.get().expect("no method is registered before it is set")
}

/// One call of a native method.
pub struct Env {
    raw: *mut JNIEnv,
    /// The handle whose closing ends this call's waits, or 0.
    pub awaited: Cell<i64>,
    /// Whether its waits go on even if the thread is interrupted.
    pub is_patient: Cell<bool>,
}

/// A local reference, which may be null, to what Java declares as a `T`.
pub struct Local<T>(jobject, PhantomData<T>);

/// Java's `Object`.
pub enum Object {}
/// Java's `yonder.Handle`.
pub enum Handle {}

impl<T> Local<T> {
    /// # Safety
    /// It must be null or of that type, and be used only during the present call.
    pub unsafe fn new(raw: jobject) -> Self {
        Self(raw, PhantomData)
    }

    pub fn raw(&self) -> jobject {
        self.0
    }

    fn present(&self) -> Result<jobject> {
        if self.0.is_null() { Err(Fault::Null) } else { Ok(self.0) }
    }
}

/// Keeps an object from being collected.
pub struct Global(jobject);

// SAFETY: a global reference is valid on every thread.
unsafe impl Send for Global {}
// SAFETY: nothing can be done with a shared one.
unsafe impl Sync for Global {}

impl Drop for Global {
    fn drop(&mut self) {
        // SAFETY: the JVM outlives the library, and the reference is deleted once.
        unsafe { Env::current(known().vm).inspect(|env| jni!(env, DeleteGlobalRef, self.0)) };
    }
}

/// # Safety
/// `vm` must be the JVM that is loading the library, and each method must match its signature.
pub unsafe fn load(vm: *mut JavaVM, methods: impl Iterator<Item = Method>) -> Result<()> {
    // SAFETY: each result is checked before the next call, and the JVM copies the names.
    unsafe {
        let env = Env::current(vm).ok_or(Fault::Thrown)?;
        let class = |name: &CStr| env.checked(jni!(env, FindClass, name.as_ptr()));
        let (native, handle) = (class(c"yonder/Native")?, class(c"yonder/Handle")?);
        let method = |name: &CStr, signature: &CStr| {
            env.checked(jni!(env, GetStaticMethodID, native, name.as_ptr(), signature.as_ptr()))
        };
        let field =
            |name: &CStr| env.checked(jni!(env, GetFieldID, handle, name.as_ptr(), c"J".as_ptr()));
        let _ = KNOWN.set(Known {
            vm,
            is_interrupted: method(c"isInterrupted", c"()Z")?,
            fail: method(c"fail", c"([B[BZ)V")?,
            id: field(c"id")?,
            timeout: field(c"timeout")?,
            native: jni!(env, NewGlobalRef, native),
        });
        for Method { name, signature, function } in methods {
            let [name, signature] = [name, &signature].map(|text| CString::new(text).unwrap());
            let (name, signature) = (name.as_ptr().cast_mut(), signature.as_ptr().cast_mut());
            let method = JNINativeMethod { name, signature, fnPtr: function };
            env.checked(jni!(env, RegisterNatives, native, &method, 1))?;
        }
    }
    Ok(())
}

impl Env {
    /// # Safety
    /// `raw` must be this thread's, and the result must not outlive the present call.
    #[inline]
    pub unsafe fn new(raw: *mut JNIEnv) -> Self {
        Self { raw, awaited: Cell::new(0), is_patient: Cell::new(false) }
    }

    /// # Safety
    /// As for [`Self::new`], and `vm` must be the JVM.
    unsafe fn current(vm: *mut JavaVM) -> Option<Self> {
        let mut raw = null_mut();
        // SAFETY: as the caller says.
        unsafe {
            ((**vm).GetEnv?(vm, &mut raw, JNI_VERSION_1_8) == 0).then(|| Self::new(raw.cast()))
        }
    }

    fn checked<T>(&self, value: T) -> Result<T> {
        // SAFETY: it may be called at any time.
        if unsafe { jni!(self, ExceptionCheck) } == 0 { Ok(value) } else { Err(Fault::Thrown) }
    }

    /// Whether the thread is interrupted, or has an exception to throw.
    pub fn is_interrupted(&self) -> bool {
        let Known { native, is_interrupted, .. } = *known();
        let ask = || {
            // SAFETY: no exception is pending, and the method takes no arguments.
            self.checked(unsafe { jni!(self, CallStaticBooleanMethod, native, is_interrupted) })
        };
        !matches!(self.checked(()).and_then(|()| ask()), Ok(0))
    }

    /// Has `Native.fail` throw, unless an exception is on its way already.
    pub fn throw(&self, kind: &str, message: &str, may_have_happened: bool) -> Result<()> {
        self.checked(())?;
        let (kind, message) = (self.array(&[kind.as_bytes()])?, self.array(&[message.as_bytes()])?);
        let (Known { native, fail, .. }, flag) = (known(), i32::from(may_have_happened));
        // SAFETY: these are the method's arguments.
        unsafe { jni!(self, CallStaticVoidMethod, *native, *fail, kind, message, flag) };
        Ok(())
    }

    /// A handle's id, and its timeout in nanoseconds.
    #[inline]
    pub fn handle(&self, handle: &Local<Handle>) -> Result<(i64, i64)> {
        let (Known { id, timeout, .. }, handle) = (known(), handle.present()?);
        // SAFETY: these are fields of its class.
        Ok(unsafe {
            (jni!(self, GetLongField, handle, *id), jni!(self, GetLongField, handle, *timeout))
        })
    }

    pub fn string(&self, string: &Local<String>) -> Result<String> {
        let string = string.present()?;
        // SAFETY: it is a string, which never changes.
        let len = unsafe { jni!(self, GetStringLength, string) };
        let mut units = vec![0; len as usize];
        // SAFETY: there is room for all of it.
        unsafe { jni!(self, GetStringRegion, string, 0, len, units.as_mut_ptr()) };
        String::from_utf16(&units).map_err(|_| {
            fault(InvalidInput, format!("{:?} is not Unicode", String::from_utf16_lossy(&units)))
        })
    }

    pub fn len<T>(&self, array: &Local<Vec<T>>) -> Result<usize> {
        // SAFETY: it is an array.
        Ok(unsafe { jni!(self, GetArrayLength, array.present()?) } as usize)
    }

    pub fn longs(&self, array: &Local<Vec<i64>>) -> Result<Vec<i64>> {
        let mut longs = vec![0; self.len(array)?];
        // SAFETY: there is room for all of it.
        unsafe {
            jni!(self, GetLongArrayRegion, array.0, 0, longs.len() as i32, longs.as_mut_ptr())
        };
        Ok(longs)
    }

    /// Gives `look` each element in turn, with its index.
    pub fn each<T, R>(
        &self,
        array: &Local<Vec<Local<T>>>,
        mut look: impl FnMut(usize, &Local<T>) -> Result<R>,
    ) -> Result<Vec<R>> {
        let one = |index| {
            // SAFETY: the index is inside the array, and the reference ends after its last use.
            unsafe {
                let element = Local::new(jni!(self, GetObjectArrayElement, array.0, index as i32));
                let seen = look(index, &element);
                jni!(self, DeleteLocalRef, element.0);
                seen
            }
        };
        (0..self.len(array)?).map(one).collect()
    }

    /// A new `byte[]` of the parts, end to end.
    pub fn array(&self, parts: &[&[u8]]) -> Result<jobject> {
        let len = parts.iter().map(|part| part.len()).sum::<usize>();
        let len = i32::try_from(len)
            .map_err(|_| fault(TooLarge, format!("{len} bytes are too many for a Java array")))?;
        // SAFETY: the parts fit in the array.
        unsafe {
            let (array, mut end) = (self.checked(jni!(self, NewByteArray, len))?, 0);
            for part in parts.iter().filter(|part| !part.is_empty()) {
                jni!(self, SetByteArrayRegion, array, end, part.len() as i32, part.as_ptr().cast());
                end += part.len() as i32;
            }
            Ok(array)
        }
    }

    /// # Safety
    /// `array` must be a `byte[]` that has the range.
    #[inline]
    pub unsafe fn copy_from(&self, array: jobject, start: usize, into: &mut [u8]) {
        let (len, into) = (into.len() as i32, into.as_mut_ptr().cast());
        // SAFETY: as the caller says.
        unsafe { jni!(self, GetByteArrayRegion, array, start as i32, len, into) }
    }

    /// # Safety
    /// `array` must be a `byte[]` that has the range.
    #[inline]
    pub unsafe fn copy_to(&self, array: jobject, start: usize, from: &[u8]) {
        let (len, from) = (from.len() as i32, from.as_ptr().cast());
        // SAFETY: as the caller says.
        unsafe { jni!(self, SetByteArrayRegion, array, start as i32, len, from) }
    }

    /// Where a direct buffer starts.
    #[inline]
    pub fn address(&self, buffer: &Local<Object>) -> Result<*mut u8> {
        // SAFETY: it takes any object.
        Ok(unsafe { jni!(self, GetDirectBufferAddress, buffer.present()?) }.cast())
    }

    /// # Safety
    /// The memory must stay until the buffer has been collected.
    pub unsafe fn direct_buffer(&self, base: *mut u8, len: usize) -> Result<Local<Object>> {
        // SAFETY: as the caller says.
        unsafe {
            let buffer = jni!(self, NewDirectByteBuffer, base.cast::<c_void>(), len as i64);
            self.checked(Local::new(buffer))
        }
    }

    pub fn keep(&self, object: &Local<Object>) -> Result<Global> {
        // SAFETY: it takes any object.
        self.checked(Global(unsafe { jni!(self, NewGlobalRef, object.present()?) }))
    }
}
