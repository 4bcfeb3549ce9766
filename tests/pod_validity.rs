//! Tests of pod_validity.
