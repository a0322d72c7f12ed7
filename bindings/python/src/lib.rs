//! `yonder._native`, which the Python package re-exports. `_native.pyi` declares the same names.
//!
//! None of the core's threads ever takes the GIL, so they can run on while the interpreter exits.
//! The mutexes that hold handles are locked only under the GIL, so no fork finds one locked.

// `cargo test --lib` would link this into a program, which has no Python.
#![cfg(not(test))]

mod arguments;
mod batch;
mod buffer;
mod client;
mod errors;
mod handle;
mod info;
mod log;
mod operation;
mod python;
mod records;
mod region;
mod request;
mod service;
mod store;
mod sync;
mod target;
mod view;
mod wait;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::{
        batch::Batch,
        buffer::Buffer,
        client::{Client, attach, default_dir, embed},
        handle::Handle,
        log::{Entry, Log, LogReader},
        operation::Bell,
        operation::Operation,
        records::{Lease, Records, Watch},
        region::Region,
        request::{Offer, Request},
        service::Service,
        store::Store,
        sync::{Barrier, Death, Lock, LockGuard},
        target::{Target, multicast},
        wait::Stop,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
