//! Tests of pitfalls.
