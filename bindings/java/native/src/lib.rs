//! The native methods of `yonder.Native`. Each has the name and the arguments that it has there, and
//! the JVM checks both when it loads this library.

#![allow(non_snake_case, reason = "the methods have Java's names")]

#[macro_use]
mod glue;

mod batch;
mod client;
mod fields;
mod handles;
mod jvm;
mod loan;
mod memory;
mod records;
mod region;
mod reports;
mod service;
mod sync;
mod target;
mod tasks;

use std::ffi::c_void;

use jni_sys::{JNI_ERR, JNI_VERSION_1_8, JavaVM, jint};

/// Registers the methods.
///
/// # Safety
/// Only a JVM may call it, as it loads the library for `yonder.Native`.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn JNI_OnLoad(vm: *mut JavaVM, _: *mut c_void) -> jint {
    let modules = [
        batch::methods,
        client::methods,
        handles::methods,
        loan::methods,
        memory::methods,
        records::methods,
        region::methods,
        reports::methods,
        service::methods,
        sync::methods,
        target::methods,
        tasks::methods,
    ];
    // SAFETY: the JVM passes itself, and `natives!` derives each signature from its function.
    match unsafe { jvm::load(vm, modules.iter().flat_map(|methods| methods())) } {
        Ok(()) => JNI_VERSION_1_8,
        Err(_) => JNI_ERR,
    }
}
