//! Worker processes for MapReduce and graph jobs.
