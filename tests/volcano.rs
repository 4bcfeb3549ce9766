//! Tests of volcano.
