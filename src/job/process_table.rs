//! The rows of a job's table of processes. They are plain data, so that a job can keep them and two can be compared.

use std::ops::Range;

use super::command::launch::Tool;
use crate::base::source::Span;
use crate::yaml::Text;

#[derive(Clone)]
pub enum Deduced<T> {
    /// The span is where it is written, if it is.
    Known(T, Span),
    /// It holds the reason.
    Unknown(String),
}

impl<T> Deduced<T> {
    pub fn known(&self) -> Option<&T> {
        if let Self::Known(value, _) = self { Some(value) } else { None }
    }

    pub fn reason(&self) -> Option<&str> {
        if let Self::Unknown(reason) = self { Some(reason) } else { None }
    }
}

/// Pods of one role that each start the same number of processes. The process with local rank `n` takes GPU `n`.
#[derive(Clone)]
pub struct ProcessRow {
    pub role: Text,
    /// The places of the Pods among those of their role.
    pub ordinals: Range<u32>,
    /// The host names of the first and the last, unless those are random.
    pub hosts: Option<(String, String)>,
    /// The GPUs of each Pod, if they are known.
    pub gpus: Option<u64>,
    /// What starts the processes. It is `None` if the command is not known.
    pub launcher: Option<Tool>,
    /// What must hold of the image or the script for the row to be right.
    pub assumes: Option<&'static str>,
    pub per_pod: Deduced<u64>,
    /// The rank of the first process. The others follow it.
    pub first_rank: Deduced<u64>,
    /// Rows of one world have the same number here. It is `None` if each Pod is a world of its own.
    pub world: Option<usize>,
    pub world_size: Deduced<u64>,
    pub address: Deduced<String>,
}
