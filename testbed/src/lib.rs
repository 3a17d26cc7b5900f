//! Scripted servers and a hermetic environment for tests and benchmarks.
