//! Tests of mpi.
