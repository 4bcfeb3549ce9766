//! Tests of integrations.
