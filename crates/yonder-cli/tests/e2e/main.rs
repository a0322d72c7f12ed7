//! End-to-end tests, between real processes. docs/testing.md says how to run and add to them.

#[macro_use]
mod harness;

mod cache;
mod chaos;
mod cli;
mod cluster;
mod conformance;
mod directory;
mod dsm;
mod durable;
mod graph;
mod limits;
mod log;
mod mapreduce;
mod oram;
mod segments;
mod store;
mod tenants;
