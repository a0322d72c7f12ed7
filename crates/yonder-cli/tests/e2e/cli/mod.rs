//! The `yonder` program, as scripts use it.

mod bench;
mod cache_bench;
mod config;
mod daemon;
mod doctor;
pub mod examples;
mod forms;
mod monitoring;
mod namespaces;
mod regions;
mod services;
mod tenant_bench;
mod tenants;
mod up;
mod ycsb_bench;
