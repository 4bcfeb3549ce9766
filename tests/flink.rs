//! Tests of flink.
