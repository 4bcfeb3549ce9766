//! The tasks that a framework plugin looks for by name, such as its master, and names that match no task.

use super::flags::Flags;
use crate::base::diagnostic::{Findings, Rule, rules};
use crate::base::source::{Located, Span};
use crate::base::words;
use crate::job::{Duty, Role};
use crate::yaml::{At, Text};

rules! {
    /// A Volcano plugin looks for a task or a container by a name that the job does not have.
    ///
    /// The plugin then leaves those Pods alone, with no event: they get no `MPI_HOST`, `MASTER_ADDR`, rank or Ray
    /// command. Rename the task, or give its name in the plugin's flag, as in `--worker=trainer`.
    pub PLUGIN_TARGET_MISSING = "plugin-target-missing", Pitfall, Warning;
}

/// A task that a flag names. By default the task is called as the flag is.
pub struct NamedTask {
    plugin: &'static str,
    pub flag: &'static str,
    task: At<Text>,
    plugin_span: Option<Span>,
}

impl NamedTask {
    pub fn new(plugin: &'static str, flag: &'static str, flags: &Flags) -> Self {
        Self { plugin, flag, task: flags.text(flag, flag), plugin_span: flags.span }
    }

    pub fn task(&self) -> &str {
        &self.task
    }

    pub fn is(&self, role: &Role) -> bool {
        role.name == self.task.value
    }

    pub fn find<'a>(&self, roles: &'a [Role]) -> Option<&'a Role> {
        roles.iter().find(|role| self.is(role))
    }

    pub fn replicas(&self, roles: &[Role]) -> u32 {
        self.find(roles).map_or(0, |role| role.replicas)
    }

    pub fn assign_duty<'a>(&self, roles: &'a mut [Role], duty: Duty) -> Option<&'a mut Role> {
        let role = roles.iter_mut().find(|role| self.is(role))?;
        role.duty = duty;
        Some(role)
    }

    /// If no task has this name, the one that was plainly meant. `all` are the tasks that the plugin looks for.
    pub fn meant<'a>(&self, roles: &'a [Role], all: &[&Self]) -> Option<&'a Role> {
        if self.find(roles).is_some() {
            return None;
        }
        let has_part = |role: &Role| all.iter().any(|part| part.is(role));
        let mut others = roles.iter().filter(|role| role.replicas > 0 && !has_part(role));
        let by_name = others.clone().find(|role| {
            role.name.split('-').any(|word| word == self.flag) || words::closest(&role.name, [self.task()]).is_some()
        });
        // A dashboard or a data loader may rightly be unknown to the plugin, so a task must also look like a worker.
        let image = |role: &'a Role| &role.template["spec"]["containers"][0]["image"];
        let is_peer = |role: &'a Role| roles.iter().any(|other| has_part(other) && image(other) == image(role));
        by_name.or_else(|| others.find(|role| self.flag == "worker" && (role.replicas > 1 || is_peer(role))))
    }

    /// Reports that no task has this name. `outcome` follows "so".
    pub fn report_missing(&self, rule: &'static Rule, meant: Option<&Role>, outcome: &str, findings: &mut Findings) {
        let Self { plugin, flag, .. } = self;
        let message = format!("the {plugin} plugin finds no task named `{}`, so {outcome}", words::excerpt(&self.task));
        let help = match meant {
            Some(role) => format!("give the plugin `--{flag}={}`, or rename that task", words::excerpt(&role.name)),
            None => format!("add that task, or name another with `--{flag}`"),
        };
        findings
            .report(rule, self.task.span.or(self.plugin_span.span()), message, help)
            .related(meant, "the plugin passes over this task");
    }

    /// The first task that is none of `all`.
    pub fn first_without<'a>(roles: &'a [Role], all: &[&Self]) -> Option<&'a Role> {
        roles.iter().find(|role| !all.iter().any(|part| part.is(role)))
    }
}
