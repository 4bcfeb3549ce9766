//! The report of `status`.
