//! What Trainer does with a TrainJob whose runtime is known.

use super::train_job::{MlFramework, TrainJob};
use super::{admission, mpi, on_update, pitfalls, sent};
use crate::base::diagnostic::Findings;
use crate::config::Backend;
use crate::job::{
    Dormant, Duty, Expansion, Facts, FieldNames, Gang, Job, JobObject, Library, Membership, Operator,
    OperatorOnlyFeature, Priorities, Rendezvous, Role, Update,
};
use crate::k8s::resources::Resources;
use crate::kinds::jobset::NAME_LABEL;
use crate::kinds::training::QUEUE_ANNOTATION;
use crate::kinds::{written_name, written_total};
use crate::yaml::{Node, Path, map};

const FIELD_NAMES: FieldNames =
    FieldNames { processes: "numProcPerNode", slots: "numProcPerNode", launcher_as_host: "runLauncherAsNode" };

pub struct TrainJobController {
    /// The `spec` of the runtime.
    pub runtime: Node,
    pub dormant: Option<Dormant>,
}

impl TrainJobController {
    /// Lets `work` see the job with the counts that sizing chose.
    fn with_train_job<T>(&self, job: &Job, work: impl FnOnce(TrainJob) -> T) -> T {
        work(TrainJob { name: &job.name, spec: &job.with_sized_counts()["spec"], runtime: &self.runtime })
    }

    fn is_mpi(&self) -> bool {
        self.runtime["mlPolicy"]["mpi"].exists()
    }

    fn is_managed_elsewhere(&self) -> bool {
        self.dormant.as_ref().is_some_and(|dormant| !dormant.keeps_gang)
    }

    /// The PodGroup counts one Job of each role, and only the resources that are written as requests.
    fn pod_group(&self, job: &Job, set: &Node) -> Gang {
        let policy = &self.runtime["podGroupPolicy"];
        let mut min_resources = Resources::default();
        for role in &job.roles {
            let spec = &role.template["spec"];
            min_resources.add_times(&written_total(spec, "requests"), role.replicas);
            min_resources.add_times(&Resources::read(&spec["overhead"]), role.replicas);
        }
        let topology = policy["volcano"].get("networkTopology").map(|written| {
            map! {
                "mode" => written["mode"].or(&"hard".into()),
                "highestTierAllowed" => written["highestTierAllowed"].or(&1.into()),
            }
        });
        Gang {
            name: job.name.clone(),
            min_member: job.roles.iter().map(|role| i64::from(role.replicas)).sum(),
            min_resources: Some(min_resources),
            queue: set.annotations()[QUEUE_ANNOTATION].clone(),
            priority_class: job
                .roles
                .iter()
                .rev()
                .find_map(|role| role.template["spec"]["priorityClassName"].non_empty())
                .into(),
            timeout_seconds: policy["coscheduling"]["scheduleTimeoutSeconds"].or(&60.into()).clone(),
            volcano_spec: map! { "networkTopology" => topology },
            membership: Membership::Own,
            ..Gang::default()
        }
    }

    fn own_backend(&self) -> Option<Backend> {
        let policies = [("volcano", Backend::Volcano), ("coscheduling", Backend::SchedulerPlugins)];
        policies
            .into_iter()
            .find(|(field, _)| self.runtime["podGroupPolicy"][*field].exists())
            .map(|(_, backend)| backend)
    }
}

impl Operator for TrainJobController {
    fn expand(&self, job: &Job, out: &mut Expansion) {
        if self.is_managed_elsewhere() {
            return;
        }
        self.with_train_job(job, |train| {
            let lowered = train.job_set();
            if self.is_mpi() {
                out.add(mpi::hostfile(train, train.view(&lowered), job));
            }
            train.view(&lowered).add_objects(job, out);
        });
    }

    fn intermediate(&self, job: &Job) -> Option<Node> {
        (!self.is_managed_elsewhere()).then(|| self.with_train_job(job, |train| sent::job_set(train, job)))
    }

    fn gang(&self, job: &Job, _: Priorities) -> Gang {
        self.with_train_job(job, |train| {
            let patched = train.patched_template();
            if self.own_backend().is_some() { self.pod_group(job, &patched) } else { train.view(&patched).gang(job) }
        })
    }

    fn facts(&self, job: &Job) -> Facts {
        self.with_train_job(job, |train| {
            let library = match train.policy() {
                _ if !train.trainer().exists() => None,
                Some(MlFramework::Torch) => Some(Library::Torch),
                Some(MlFramework::Jax) => Some(Library::Jax),
                Some(MlFramework::XGBoost) => Some(Library::XGBoost),
                Some(MlFramework::Mpi | MlFramework::Flux) | None => None,
            };
            let rendezvous =
                |role: &Role| if role.duty == Duty::Worker { library.map(Rendezvous::fixed) } else { None };
            Facts {
                pod_labels: map! { NAME_LABEL => job.named(&job.name) },
                field_names: FIELD_NAMES,
                own_backend: self.own_backend(),
                yielding_kinds: &["Service"],
                hosts_follow_name: true,
                dormant: self.dormant.clone(),
                rendezvous: Rendezvous::by_role(job, rendezvous),
                mpi_world: if self.is_mpi() { mpi::world(train, job) } else { None },
                ssh_secret: (self.is_mpi() && !self.is_managed_elsewhere()).then(|| mpi::ssh_secret(train)),
                ..Facts::default()
            }
        })
    }

    /// A launcher that is a node counts in `numNodes`, and not in the role.
    fn write_count(&self, role: &Role, root: &mut Node) {
        let launchers = self.runtime["mlPolicy"]["mpi"]["runLauncherAsNode"].is_true().into();
        if role.replicas_path.is_some() {
            root["spec"]["trainer"].set("numNodes", role.replicas.saturating_add(launchers));
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        self.with_train_job(job, |train| {
            let lowered = train.job_set();
            let set = train.view(&lowered);
            if job.auto_size.is_some() {
                findings.unless_reported(|findings| {
                    admission::check_counts(train, set, findings);
                    set.admit_counts(written_name(job.root()).1, findings);
                });
            }
            set.check(job, findings);
            if !findings.has_invalid() {
                pitfalls::check(train, set, job, findings);
            }
        });
    }

    fn without_borrowed(&self, job: &Job) -> Option<Job> {
        let read = |root: &Node| super::unresolved::blueprint(root, String::new(), self.dormant.clone());
        (!job.borrowed_inputs.is_empty()).then(|| job.read_again(read))
    }

    fn job_object(&self, job: &Job) -> JobObject {
        let deleted_claims = self.with_train_job(job, |train| train.view(&train.patched_template()).deleted_claims());
        JobObject { deleted_claims, ..JobObject::default() }
    }

    fn on_update(&self, path: &Path) -> Update {
        on_update(path, self.dormant.is_some())
    }

    fn operator_only_features(&self, job: &Job) -> Vec<OperatorOnlyFeature> {
        let mut lost = self.with_train_job(job, |train| train.view(&train.patched_template()).operator_only_features());
        lost.extend(job.root()["spec"].get("activeDeadlineSeconds").map(OperatorOnlyFeature::deadline));
        lost
    }
}
