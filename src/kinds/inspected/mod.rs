//! Kinds that muster knows only as data: where their Pod templates and counts are. It judges, fits and plans their
//! Pods, and delivers each object as it was written.

mod roles;
mod wrapped;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use serde::Deserialize;

use super::{gang_of, number_namesakes, refuse_expansion, refuse_sizing, suspended};
use crate::base::diagnostic::{Findings, rules};
use crate::config::{Settings, TemplateEdits, Workload};
use crate::job::{
    Blueprint, Dormant, Expansion, Facts, Gang, Job, Kind, Lifetime, Operator, Priorities, Reading, Unmodelled, Update,
};
use crate::yaml::{Node, Path, Text, map, text};

rules! {
    /// An object of an inspected kind has no Pod template where muster looks for one, so nothing in it is checked.
    ///
    /// A RayJob that runs on a cluster of which muster knows nothing has none. For a kind under `[[workloads]]`, compare the paths in
    /// `muster.toml` with the object.
    pub NO_POD_TEMPLATE = "no-pod-template", Pitfall, Note;
}

#[expect(clippy::expect_used, reason = "no input reaches this, and every test of an inspected kind parses it")]
static BUILT_IN: LazyLock<Vec<Workload>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        workloads: Vec<Workload>,
    }
    toml::from_str::<File>(include_str!("built-in.toml")).expect("the built-in workloads are valid").workloads
});

fn workload<'a>(group: &str, version: &str, name: &str, settings: &'a Settings) -> Option<&'a Workload> {
    let is_meant = |known: &&Workload| {
        known.kind == name && known.group == group && known.version.as_ref().is_none_or(|own| own == version)
    };
    workloads(settings).find(is_meant)
}

pub fn workloads(settings: &Settings) -> impl Iterator<Item = &Workload> {
    settings.workloads.iter().chain(&*BUILT_IN)
}

/// A kind lives as long as the program, so each one that is met is made once and kept.
pub fn find(group: &str, version: &str, name: &str, settings: &Settings) -> Option<&'static Kind> {
    static MET: Mutex<BTreeMap<[Text; 3], &Kind>> = Mutex::new(BTreeMap::new());
    workload(group, version, name, settings)?;
    let keep = |text: &str| &*String::from(text).leak();
    // Locks and reports tell kinds apart by their ids alone.
    let is_taken = super::all().any(|known| known.id == name);
    let make = || Kind {
        id: if is_taken { keep(&format!("{name}.{group}")) } else { keep(name) },
        name: keep(name),
        groups: vec![keep(group)].leak(),
        version: keep(version),
        slug: "",
        spec_schema: |_| true.into(),
        read,
        stored: None,
        passes_through: true,
    };
    let mut met = MET.lock().unwrap_or_else(PoisonError::into_inner);
    Some(met.entry([group, version, name].map(Text::from)).or_insert_with(|| Box::leak(make().into())))
}

struct Inspected {
    pod_labels: BTreeMap<String, String>,
    independent_pods: bool,
    lifetime: Lifetime,
    added_variables: Option<Vec<String>>,
    template_edits: Option<TemplateEdits>,
    dormant: Option<Dormant>,
    unknown_pods: Option<String>,
}

fn read(reading: &mut Reading) -> Option<Blueprint> {
    let root = reading.root;
    let workload = workload(root.group(), root.version(), root.kind(), reading.settings)?;
    if refuse_sizing(root, reading.findings) {
        return None;
    }
    let mut roles = roles::read(workload, root, reading.findings);
    let wrapped =
        workload.wraps.as_ref().map(|components| wrapped::read(components.find(root), reading)).unwrap_or_default();
    roles.extend(wrapped.roles);
    if roles.is_empty() && wrapped.unknown_pods.is_none() && !reading.findings.has_invalid() {
        report_no_template(workload, root, reading.findings);
    }
    number_namesakes(&mut roles);
    let no_template = roles.is_empty().then(|| "it has no Pod template".into());
    let operator = Inspected {
        unknown_pods: wrapped.unknown_pods.or(no_template),
        pod_labels: workload.pod_labels.clone(),
        independent_pods: workload.independent_pods,
        lifetime: if workload.runs_to_an_end { Lifetime::Ends } else { Lifetime::Lasts },
        added_variables: workload.added_variables.clone(),
        template_edits: workload.template_edits,
        dormant: workload.suspend.as_ref().and_then(|path| suspended(root, path.find(root))),
    };
    Some(Blueprint { roles, operator: Arc::new(operator) })
}

fn report_no_template(workload: &Workload, root: &Node, findings: &mut Findings) {
    let paths = workload.roles.iter().map(|role| role.each.as_ref().unwrap_or(&role.template)).chain(&workload.wraps);
    let reason = match crate::base::words::one_of(paths) {
        places if places.is_empty() => format!("`[[workloads]]` gives {} no roles", workload.kind),
        places => format!("its {} has no Pod template at {places}", workload.kind),
    };
    let help = "if it should have one, compare it with the kind's paths under `[[workloads]]`";
    findings
        .report(&NO_POD_TEMPLATE, &root["kind"], format!("the job is not checked, since {reason}"), help)
        .leaves_unchecked(reason);
}

impl Operator for Inspected {
    /// Each role's template stands alone as a PodTemplate, which is never rendered.
    fn expand(&self, job: &Job, out: &mut Expansion) {
        for role in &job.roles {
            let name = job.kind.id.to_lowercase();
            let mut object = job.object("v1", "PodTemplate", text!("{name}.{}", job.name));
            object.set("spec", map! { "template" => &role.template });
            out.add_for_role(role, object);
        }
    }

    fn gang(&self, job: &Job, _: Priorities) -> Gang {
        let can_start_alone = self.independent_pods && !job.kueue_queue().exists();
        gang_of(
            job,
            job.roles.iter().map(|role| if can_start_alone { role.pods().min(1) } else { role.pods() }).collect(),
        )
    }

    fn facts(&self, job: &Job) -> Facts {
        let labels = self.pod_labels.iter().map(|(key, value)| (key.as_str(), value.replace("{name}", &job.name)));
        let (generated, exact): (Vec<_>, Vec<_>) = labels.partition(|(_, value)| value.ends_with('*'));
        let start = |(key, value): (&str, String)| (key.into(), value.trim_end_matches('*').into());
        let unmodelled =
            Unmodelled { added_variables: self.added_variables.clone(), unknown_pods: self.unknown_pods.clone() };
        Facts {
            pod_labels: Node::from_entries(exact),
            generated_labels: generated.into_iter().map(start).collect(),
            unmodelled: Some(unmodelled),
            lifetime: self.lifetime,
            dormant: self.dormant.clone(),
            ..Facts::default()
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        refuse_expansion(
            job,
            &format!("muster does not know what the operator of a {} makes", job.kind.name),
            findings,
        );
    }

    fn on_update(&self, path: &Path) -> Update {
        let is_in_pod = path
            .keys()
            .array_windows()
            .any(|[outer, inner]| outer.to_lowercase().ends_with("template") && matches!(*inner, "spec" | "metadata"));
        match self.template_edits.filter(|_| is_in_pod) {
            Some(TemplateEdits::NextRun) => Update::Applied,
            Some(TemplateEdits::Restart) => Update::Restarts,
            Some(TemplateEdits::Ignored) => Update::Ignored,
            Some(TemplateEdits::Refused) => Update::Refused,
            None => Update::Unknown,
        }
    }
}
