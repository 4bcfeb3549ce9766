//! Whether muster refuses the Pods and objects that the API server refuses, and where it says so.

mod built_in;
mod crds;
mod differential;
mod findings;
mod fixes;
mod mutants;
