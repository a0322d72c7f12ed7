//! Vertex programs on regions or shared memory, and readers of graph files.

pub mod files;
