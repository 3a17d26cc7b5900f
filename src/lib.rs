//! doublecheck.
