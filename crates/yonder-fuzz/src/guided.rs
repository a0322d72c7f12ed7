//! Hands a target to libFuzzer.

extern crate libfuzzer_sys;

use std::cell::Cell;
use std::ffi::{CString, c_char, c_int};
use std::fs;
use std::path::Path;

type Callback = extern "C" fn(*const u8, usize) -> c_int;
type Target<'a> = &'a mut dyn FnMut(&[u8]) -> bool;

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(argc: *mut c_int, argv: *mut *mut *mut c_char, run: Callback) -> c_int;
}

thread_local! {
    /// Leads to a [`Target`].
    static TARGET: Cell<*mut ()> = const { Cell::new(std::ptr::null_mut()) };
}

/// With `YONDER_FUZZ_DIR` set, this fuzzes with the flags in `YONDER_FUZZ_FLAGS`, and never returns.
pub fn run_if_asked(seeds: &[Vec<u8>], mut target: Target) {
    let Ok(dir) = std::env::var("YONDER_FUZZ_DIR") else { return };
    lay_out(Path::new(&dir), seeds).expect("cannot write the seeds");
    // A panic on any thread must end the process, for libFuzzer to save the input.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort()
    }));
    let flags = std::env::var("YONDER_FUZZ_FLAGS").unwrap_or_default();
    let ours =
        [format!("-artifact_prefix={dir}/"), format!("-dict={dir}/edges"), format!("{dir}/corpus")];
    let words = ["fuzz"].into_iter().chain(flags.split_whitespace()).map(String::from).chain(ours);
    let mut argv: Vec<_> = words.map(|word| CString::new(word).unwrap().into_raw()).collect();
    let mut argc = argv.len() as c_int;
    argv.push(std::ptr::null_mut());
    TARGET.set((&raw mut target).cast());
    // SAFETY: the arguments are terminated strings in a terminated list, and outlive the call.
    std::process::exit(unsafe { LLVMFuzzerRunDriver(&mut argc, &mut argv.as_mut_ptr(), run_one) })
}

fn lay_out(dir: &Path, seeds: &[Vec<u8>]) -> std::io::Result<()> {
    fs::create_dir_all(dir.join("corpus"))?;
    for (index, seed) in seeds.iter().enumerate() {
        fs::write(dir.join(format!("corpus/seed-{index}")), seed)?;
    }
    let escaped =
        |edge: &[u8]| edge.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>();
    fs::write(
        dir.join("edges"),
        crate::mutation::EDGES.map(|edge| format!("\"{}\"\n", escaped(edge))).concat(),
    )
}

extern "C" fn run_one(bytes: *const u8, len: usize) -> c_int {
    // SAFETY: libFuzzer calls this with `len` bytes, on the thread that set the target and waits.
    unsafe { (*TARGET.get().cast::<Target>())(std::slice::from_raw_parts(bytes, len)) };
    0
}
