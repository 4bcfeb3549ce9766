//! The last pass, which makes a job's objects safe for Argo CD or Flux to sync.
