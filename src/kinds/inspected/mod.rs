//! Kinds that muster knows only as data, or not at all. It judges the Pods that it can see in them, fits and plans
//! those that it can count, and delivers each object as it was written.

mod embedded;
mod flink;
mod kserve;
mod kubernetes;
mod parts;
mod roles;
mod shapes;
mod spark;
mod wrapped;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use serde::Deserialize;

use self::parts::Assembler;
pub use self::shapes::{asks_for_accelerators, has_container_meant_for_accelerators};
use super::{gang_of, number_namesakes, refuse_expansion, refuse_sizing, suspended};
use crate::base::diagnostic::{Findings, rules};
use crate::config::{Settings, TemplateEdits, WorkloadKind};
use crate::job::{
    Blueprint, Dormant, Expansion, Facts, Gang, Job, JobObject, Kind, Lifetime, Operator, Priorities, Reading, Role,
    Sight, Unmodelled, Update,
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
static BUILT_IN: LazyLock<Vec<WorkloadKind>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct KindTable {
        workloads: Vec<WorkloadKind>,
    }
    toml::from_str::<KindTable>(include_str!("built-in.toml")).expect("the built-in workloads are valid").workloads
});

fn workload<'a>(group: &str, version: &str, name: &str, settings: &'a Settings) -> Option<&'a WorkloadKind> {
    let is_meant = |known: &&WorkloadKind| {
        known.kind == name && known.group == group && known.version.as_ref().is_none_or(|own| own == version)
    };
    workloads(settings).find(is_meant)
}

pub fn workloads(settings: &Settings) -> impl Iterator<Item = &WorkloadKind> {
    settings.workloads.iter().chain(&*BUILT_IN)
}

/// The inspected kind of this name, if every object of it is a job.
pub fn find(group: &str, version: &str, name: &str, settings: &Settings) -> Option<&'static Kind> {
    let is_always = !workload(group, version, name, settings)?.needs_accelerators;
    is_always.then(|| kind(group, version, name))
}

/// The kind of an object that is a job only for what it holds.
pub fn find_by_content(root: &Node, settings: &Settings) -> Option<&'static Kind> {
    let (group, version, name) = (root.group(), root.version(), root.kind());
    let is_job = match workload(group, version, name, settings) {
        Some(workload) => roles::templates(workload, root).any(|it| asks_for_accelerators(&it["spec"], settings)),
        // Kubernetes' other kinds at most describe Pods, as a CRD or a ConfigMap may.
        None => group.contains('.') && !kubernetes::serves(group) && shapes::holds_workload(root, settings),
    };
    // The values of an object that sops has encrypted say nothing.
    (is_job && !root["sops"].exists()).then(|| kind(group, version, name))
}

/// A kind lives as long as the program, so each one that is met is made once and kept. It follows from these three
/// names alone, so no run can change what a later one sees.
fn kind(group: &str, version: &str, name: &str) -> &'static Kind {
    static MET: Mutex<BTreeMap<[Text; 3], &Kind>> = Mutex::new(BTreeMap::new());
    let keep = |text: &str| &*String::from(text).leak();
    // Locks and reports tell kinds apart by their ids alone.
    let is_taken = super::all().any(|known| known.id == name)
        || BUILT_IN.iter().any(|known| known.needs_accelerators && known.kind == name && known.group != group);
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
    met.entry([group, version, name].map(Text::from)).or_insert_with(|| Box::leak(make().into()))
}

/// Which Pods must start together.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Cohesion {
    #[default]
    AllPods,
    /// One of each role is enough, unless Kueue admits the job.
    AnyPod,
    AnyReplica,
}

#[derive(Default)]
struct Inspected {
    assembler: Option<&'static Assembler>,
    pod_labels: BTreeMap<String, String>,
    pod_selector: Node,
    cohesion: Cohesion,
    unmodelled: Unmodelled,
    template_edits: Option<TemplateEdits>,
    /// It takes the place of `template_edits`.
    on_update: Option<fn(&[&str]) -> Update>,
    lifetime: Lifetime,
    dormant: Option<Dormant>,
}

fn read(reading: &mut Reading) -> Option<Blueprint> {
    let root = reading.root;
    if refuse_sizing(root, reading.findings) {
        return None;
    }
    let (mut roles, operator) = match workload(root.group(), root.version(), root.kind(), reading.settings) {
        Some(workload) => read_declared(workload, reading),
        None => {
            let unknown_pods = Some(format!("muster does not know how many Pods a {} has", root.kind()));
            let unmodelled = Unmodelled { unknown_pods, sight: Sight::Shapes, ..Unmodelled::default() };
            (shapes::read(reading), Inspected { unmodelled, lifetime: Lifetime::Foreign, ..Inspected::default() })
        }
    };
    number_namesakes(&mut roles);
    Some(Blueprint { roles, operator: Arc::new(operator) })
}

fn assembler(group: &str, kind: &str) -> Option<&'static Assembler> {
    match (group, kind) {
        ("flink.apache.org", "FlinkDeployment") => Some(&flink::DEPLOYMENT),
        ("sparkoperator.k8s.io", "SparkApplication") => Some(&spark::APPLICATION),
        ("sparkoperator.k8s.io", "ScheduledSparkApplication") => Some(&spark::SCHEDULED),
        ("serving.kserve.io", "InferenceService") => Some(&kserve::SERVICE),
        ("serving.kserve.io", "LLMInferenceService") => Some(&kserve::LLM_SERVICE),
        _ => None,
    }
}

fn read_declared(workload: &WorkloadKind, reading: &mut Reading) -> (Vec<Role>, Inspected) {
    let root = reading.root;
    let assembler = if workload.roles.is_empty() { assembler(&workload.group, &workload.kind) } else { None };
    let mut assembly = match (assembler, &workload.wraps) {
        (Some(assembler), _) => (assembler.read)(root, reading.findings),
        (None, Some(components)) => wrapped::read(components.find(root), reading),
        (None, None) => parts::Assembly::default(),
    };
    let mut roles = roles::read(workload, root, reading.findings);
    roles.append(&mut assembly.roles);
    if workload.shared_memory {
        roles.iter_mut().for_each(|role| roles::add_shared_memory(&mut role.template));
    }
    if roles.is_empty() && assembly.unknown_pods.is_none() && !reading.findings.has_invalid() {
        report_no_template(workload, root, reading.findings);
    }
    let no_template = roles.is_empty().then(|| "it has no Pod template".into());
    let shares_cards = roles.iter().any(|role| shapes::asks_for_part_of_card(&role.template["spec"]));
    let unknown_room = shares_cards.then(|| "it asks for a part of a GPU, and only HAMi knows which has room".into());
    let operator = Inspected {
        assembler,
        pod_labels: workload.pod_labels.clone(),
        pod_selector: workload.pod_selector.as_ref().map(|path| path.find(root)).into(),
        cohesion: match (workload.independent_replicas, workload.independent_pods) {
            (true, _) => Cohesion::AnyReplica,
            (_, true) => Cohesion::AnyPod,
            _ => Cohesion::AllPods,
        },
        unmodelled: Unmodelled {
            added_variables: workload.added_variables.clone(),
            unknown_pods: assembly
                .unknown_pods
                .or(no_template)
                .or(unknown_room)
                .or_else(|| kubernetes::unknown_pods(root)),
            sight: if assembler.is_some() { Sight::Parts } else { Sight::Templates },
        },
        template_edits: workload.template_edits,
        on_update: assembly
            .on_update
            .or(assembler.map(|assembler| assembler.on_update))
            .or_else(|| kubernetes::on_update(root)),
        lifetime: match (workload.never_renamed, workload.runs_to_an_end) {
            (true, _) => Lifetime::Foreign,
            (_, true) => Lifetime::Ends,
            _ => Lifetime::Lasts,
        },
        dormant: assembly.dormant.or_else(|| suspended(root, workload.suspend.as_ref()?.find(root))),
    };
    (roles, operator)
}

fn report_no_template(workload: &WorkloadKind, root: &Node, findings: &mut Findings) {
    let paths = workload.roles.iter().map(|role| role.each.as_ref().unwrap_or(&role.template)).chain(&workload.wraps);
    let reason = match crate::base::words::one_of(paths) {
        places if places.is_empty() => format!("muster finds no Pod in its {}", workload.kind),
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
        if kubernetes::is_workload(job.root()) {
            return kubernetes::expand(job, out);
        }
        for role in &job.roles {
            let name = job.kind.id.to_lowercase();
            let mut object = job.object("v1", "PodTemplate", text!("{name}.{}", job.name));
            object.set("spec", map! { "template" => &role.template });
            out.add_for_role(role, object);
        }
    }

    fn gang(&self, job: &Job, _: Priorities) -> Gang {
        let minimum = |role: &Role| match self.cohesion {
            Cohesion::AnyReplica => role.pods().min(role.pods_per_replica),
            Cohesion::AnyPod if !job.kueue_queue().exists() => role.pods().min(1),
            _ => role.pods(),
        };
        gang_of(job, job.roles.iter().map(minimum).collect())
    }

    fn facts(&self, job: &Job) -> Facts {
        let labels = self.pod_labels.iter().map(|(key, value)| (key.as_str(), value.replace("{name}", &job.name)));
        let (generated, exact): (Vec<_>, Vec<_>) = labels.partition(|(_, value)| value.ends_with('*'));
        let start = |(key, value): (&str, String)| (key.into(), value.trim_end_matches('*').into());
        let mut pod_labels = Node::from_entries(exact);
        pod_labels.merge(&self.pod_selector);
        let replicas = job.roles.first().map(|role| role.replicas);
        let has_groups =
            self.cohesion == Cohesion::AnyReplica && job.roles.iter().all(|it| Some(it.replicas) == replicas);
        Facts {
            pod_labels,
            generated_labels: generated.into_iter().map(start).collect(),
            unmodelled: Some(self.unmodelled.clone()),
            dormant: self.dormant.clone(),
            lifetime: self.lifetime,
            is_untouched: true,
            groups: if has_groups { replicas } else { None },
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

    fn refuses_update(&self, objects: [&Node; 2], path: &Path) -> bool {
        self.assembler.is_some_and(|assembler| (assembler.refuses_update)(objects, &path.keys()))
    }

    fn restarts_for_metadata(&self, map: &str, key: &str) -> bool {
        self.assembler.is_some_and(|assembler| (assembler.restarts_for_metadata)(map, key))
    }

    fn job_object(&self, job: &Job) -> JobObject {
        let deletes_itself_by = match (job.root().group(), job.root().kind()) {
            ("sparkoperator.k8s.io", "SparkApplication") => Some("timeToLiveSeconds"),
            ("argoproj.io", "Workflow") => Some("ttlStrategy"),
            _ => None,
        };
        JobObject { deletes_itself_by, ..JobObject::default() }
    }

    fn on_update(&self, path: &Path) -> Update {
        let keys = path.keys();
        if let Some(on_update) = self.on_update {
            return on_update(&keys);
        }
        let is_in_pod = keys
            .array_windows()
            .any(|[outer, inner]| outer.to_lowercase().ends_with("template") && matches!(*inner, "spec" | "metadata"));
        if !is_in_pod {
            return Update::Unknown;
        }
        match self.template_edits {
            Some(TemplateEdits::NextRun) => Update::Applied,
            Some(TemplateEdits::Restart) => Update::Restarts,
            Some(TemplateEdits::Ignored) => Update::Ignored,
            Some(TemplateEdits::Refused) => Update::Refused,
            None => Update::Unknown,
        }
    }
}
