//! Whether Flink can start in the memory that it is given, by Flink's own arithmetic. Sizes are in MiB.

use super::FlinkCluster;
use super::manager::{Manager, amount};
use crate::base::diagnostic::{Findings, rules};
use crate::base::source::Located;
use crate::yaml::{Node, text};

rules! {
    /// A Flink JobManager or TaskManager has too little memory to start.
    ///
    /// The operator gives Flink `memoryProcessRatio` of the container's memory, 80% by default. Flink sets aside
    /// metaspace, JVM overhead and off-heap memory, and in a TaskManager also network and managed memory. It exits
    /// at once if no heap is left. Raise the memory, or turn those parts down in `flinkProperties`.
    FLINK_MEMORY_TOO_SMALL = "flink-memory-too-small", Pitfall, Warning;

    /// Flink is told to use more memory than its container may have.
    ///
    /// A `memory.process.size` in `flinkProperties` replaces the size that the operator derives from the limit.
    /// The container is killed when the process grows past that limit. Remove the property, or raise the limit.
    /// A part of the process, such as `memory.flink.size`, cannot be larger than the whole.
    FLINK_MEMORY_OVER_LIMIT = "flink-memory-over-limit", Pitfall, Warning;
}

pub const MEBIBYTE: f64 = 1_048_576.0;
/// With one of these, Flink derives its parts in another order.
const OTHER_MODELS: [&str; 5] =
    ["memory.flink.size", "memory.heap.size", "memory.task.heap.size", "heap.size", "heap.mb"];

pub(super) fn check(cluster: &FlinkCluster, findings: &mut Findings) {
    // Before 1.11 the JobManager has no such model, and the TaskManager's defaults vary by patch release.
    if cluster.version.at_least(1, 11) {
        for manager in cluster.managers() {
            findings.within(manager.span, |findings| check_manager(cluster, &manager, findings));
        }
    }
}

fn check_manager(cluster: &FlinkCluster, manager: &Manager, findings: &mut Findings) -> Option<()> {
    let model = Model { component: manager.component, properties: &cluster.spec.flink_properties };
    let written = model.property("memory.process.size");
    let limit = &manager.pod.resources()["limits"]["memory"];
    let process = match written {
        Some(written) => size(written.str())?,
        None => manager.memory_property(cluster.version)?.1 as f64,
    };
    let allowed = amount(limit).units() as f64 / MEBIBYTE;
    if let Some(written) = written
        && allowed > 0.0
        && process > allowed
    {
        let message = format!(
            "the {} may grow to {process:.0} MiB, and is killed at its limit of {}",
            manager.role,
            amount(limit)
        );
        let help = "remove this property, so that the size follows the limit";
        findings.report(&FLINK_MEMORY_OVER_LIMIT, written, message, help).related(limit, "the limit");
    }
    let remedy = |enough: f64| match written {
        Some(_) => format!("use at least {enough}m"),
        None => format!("give it at least {}Mi", (enough * 100.0 / f64::from(manager.process_ratio())).ceil()),
    };
    model.check_parts(process, written.unwrap_or(manager.memory()), remedy, findings)
}

/// Flink's division of one process's memory. Each method gives `None` if a property cannot be read.
pub struct Model<'a> {
    /// `jobmanager` or `taskmanager`.
    pub component: &'a str,
    pub properties: &'a Node,
}

impl Model<'_> {
    /// Reports a `process` size that is too small for its parts. It is set `at`, and `remedy` words the help for a size that
    /// is enough.
    pub fn check_parts(
        &self,
        process: f64,
        at: &Node,
        remedy: impl Fn(f64) -> String,
        findings: &mut Findings,
    ) -> Option<()> {
        let role = if self.is_task_manager() { "TaskManager" } else { "JobManager" };
        let parts = ["memory.flink.size", "memory.heap.size", "memory.task.heap.size"];
        let is_too_large = |part: &&Node| size(part.str()).is_some_and(|size| size > process);
        if let Some(part) = parts.iter().filter_map(|key| self.property(key)).find(is_too_large) {
            let message = format!(
                "this is more memory than the {role}'s whole process of {process:.0} MiB, so it exits at start"
            );
            findings
                .report(&FLINK_MEMORY_OVER_LIMIT, part, message, "lower it, or raise the memory")
                .related(at, "the memory");
        }
        let heap = self.heap(process)?;
        // A TaskManager still has its framework's heap then.
        let starts = heap > 0.0 || (heap == 0.0 && self.is_task_manager());
        if starts || OTHER_MODELS.iter().any(|key| self.property(key).is_some()) {
            return None;
        }
        let mut larger = (1..=1024).map(|step| f64::from(step) * 64.0).filter(|&size| size > process);
        let enough = larger.find(|&size| self.heap(size).is_some_and(|heap| heap >= 128.0));
        let help = enough.map_or_else(|| format!("lower the `{}.memory.*` properties", self.component), remedy);
        let message = format!(
            "the {role} exits at start: a process size of {process:.0} MiB leaves no heap after the memory that Flink sets aside"
        );
        findings.report(&FLINK_MEMORY_TOO_SMALL, at.span(), message, help);
        Some(())
    }

    fn is_task_manager(&self) -> bool {
        self.component == "taskmanager"
    }

    pub fn property(&self, key: &str) -> Option<&Node> {
        let is_key =
            |name: &str| name.strip_prefix(self.component).and_then(|rest| rest.strip_prefix('.')) == Some(key);
        self.properties.entries().iter().find(|(name, _)| is_key(name)).map(|(_, value)| value)
    }

    fn size(&self, key: &str, default: f64) -> Option<f64> {
        self.property(key).map_or(Some(default), |written| size(written.str()))
    }

    fn fraction(&self, key: &str, default: f64) -> Option<f64> {
        self.property(key).map_or(Some(default), |written| written.str().trim().parse().ok())
    }

    /// A tenth of `whole` by default, between a least size and 1 GiB.
    fn bounded_share(&self, part: &str, whole: f64, least: f64) -> Option<f64> {
        let share = whole * self.fraction(&text!("memory.{part}.fraction"), 0.1)?;
        Some(
            share
                .min(self.size(&text!("memory.{part}.max"), 1024.0)?)
                .max(self.size(&text!("memory.{part}.min"), least)?),
        )
    }

    /// The heap that is left for the user's code in a process of this size.
    fn heap(&self, process: f64) -> Option<f64> {
        let jvm =
            self.size("memory.jvm-metaspace.size", 256.0)? + self.bounded_share("jvm-overhead", process, 192.0)?;
        let flink = process - jvm;
        if !self.is_task_manager() {
            return Some(flink - self.size("memory.off-heap.size", 128.0)?);
        }
        let fixed = self.size("memory.framework.heap.size", 128.0)?
            + self.size("memory.framework.off-heap.size", 128.0)?
            + self.size("memory.task.off-heap.size", 0.0)?;
        let managed = self.size("memory.managed.size", flink * self.fraction("memory.managed.fraction", 0.4)?)?;
        Some(flink - fixed - managed - self.bounded_share("network", flink, 64.0)?)
    }
}

/// Reads a size as Flink does: `1728m`, `2 gb`, or plain bytes.
pub fn size(text: &str) -> Option<f64> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" | "bytes" => -2,
        "k" | "kb" | "kibibytes" => -1,
        "m" | "mb" | "mebibytes" => 0,
        "g" | "gb" | "gibibytes" => 1,
        "t" | "tb" | "tebibytes" => 2,
        _ => return None,
    };
    Some(number.parse::<f64>().ok()? * 1024_f64.powi(power))
}
