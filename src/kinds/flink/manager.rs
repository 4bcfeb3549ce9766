//! One view of the JobManager and the TaskManager, which the operator mostly treats alike.

use super::spec::{Daemon, NamedPorts, PodSettings};
use super::version::FlinkVersion;
use super::{FlinkCluster, JOB_MANAGER, TASK_MANAGER};
use crate::base::source::Span;
use crate::k8s::quantity::Quantity;
use crate::yaml::{At, Node, Text, text};

const MEBIBYTE: i128 = 1 << 20;
const DEFAULT_PROCESS_RATIO: i32 = 80;
const DEFAULT_OFF_HEAP_RATIO: i32 = 25;
const DEFAULT_OFF_HEAP_MIN: Quantity = Quantity::whole(600_000_000);

pub struct Manager<'a> {
    pub role: &'static str,
    /// Names its container, its objects and its Flink properties.
    pub component: &'static str,
    pub span: Span,
    pub ports: Vec<(&'static str, At<i32>)>,
    pub daemon: &'a Daemon,
    pub pod: &'a PodSettings,
}

impl FlinkCluster {
    pub(super) fn managers(&self) -> [Manager<'_>; 2] {
        let (job, task) = (&self.spec.job_manager, &self.spec.task_manager);
        let view = |role, component, span, ports: &NamedPorts, daemon, pod| Manager {
            role,
            component,
            span,
            ports: ports.to_vec(),
            daemon,
            pod,
        };
        [
            view(JOB_MANAGER, "jobmanager", job.span, &job.own.ports.named(), &job.daemon, &job.pod),
            view(TASK_MANAGER, "taskmanager", task.span, &task.own.ports.named(), &task.daemon, &task.pod),
        ]
    }
}

/// What the operator takes for the size of a container: the limit, else the request.
pub fn upper_bound<'a>(resources: &'a Node, name: &str) -> &'a Node {
    let limit = &resources["limits"][name];
    if amount(limit).is_zero() { &resources["requests"][name] } else { limit }
}

pub fn amount(quantity: &Node) -> Quantity {
    quantity.as_quantity().unwrap_or_default()
}

impl Manager<'_> {
    pub fn memory(&self) -> &Node {
        upper_bound(self.pod.resources(), "memory")
    }

    pub fn off_heap_min(&self) -> Quantity {
        self.daemon.memory_off_heap_min.as_quantity().unwrap_or(DEFAULT_OFF_HEAP_MIN)
    }

    pub fn process_ratio(&self) -> i32 {
        self.daemon.memory_process_ratio.map_or(DEFAULT_PROCESS_RATIO, |ratio| ratio.value)
    }

    /// The property that the operator derives from the container's memory, with its value in MiB.
    pub fn memory_property(&self, version: FlinkVersion) -> Option<(Text, u128)> {
        let memory = i128::from(amount(self.memory()).units());
        let share = |percent: i32| (memory * i128::from(percent) + 99) / 100;
        let (key, bytes) = if version.sizes_process() {
            ("memory.process.size", share(self.process_ratio()))
        } else {
            let ratio = self.daemon.memory_off_heap_ratio.map_or(DEFAULT_OFF_HEAP_RATIO, |ratio| ratio.value);
            ("heap.size", memory - share(ratio).max(self.off_heap_min().units().into()))
        };
        (bytes > 0).then(|| (text!("{}.{key}", self.component), ((bytes + MEBIBYTE - 1) / MEBIBYTE).unsigned_abs()))
    }
}
