//! Memory that processes on several nodes share at one address, with release consistency.
