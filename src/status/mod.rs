//! The state of the jobs on a cluster.
