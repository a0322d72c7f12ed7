//! Yonder's C library. `../header` makes `yonder.h` from the public items here and their comments.
//!
//! Every exported function trusts what that header asks of its caller: a pointer that is not null
//! leads to what its type and length say, for as long as the call lasts.

#![allow(non_camel_case_types)]

mod arena;
mod arguments;
mod batch;
mod buffer;
mod client;
mod departure;
mod durable;
mod error;
mod handle;
mod heap;
mod home;
mod inbox;
mod listing;
mod log;
mod message;
mod pending;
mod records;
mod region;
mod request;
mod segment;
mod service;
mod space;
mod store;
mod sync;
mod target;
