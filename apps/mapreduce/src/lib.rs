//! MapReduce over regions, with word count.
