//! `spec.elasticPolicy` of a PyTorchJob.

use k8s_openapi::api::autoscaling::v2::MetricSpec;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{WORKER, replica_name};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::source::{Located, Span};
use crate::base::words;
use crate::job::{Job, Role};
use crate::k8s::pod::env_var;
use crate::kinds::training::pitfalls::UNRECOGNIZED_VALUE;
use crate::kinds::{CONFLICTING_FIELDS, INVALID_ROLE, OPERATOR_STALLS};
use crate::yaml::edit;
use crate::yaml::{At, Node, Untyped, map, text};

rules! {
    /// The elastic range of a PyTorchJob does not hold its number of Pods.
    ///
    /// The rendezvous takes from `minReplicas` to `maxReplicas` nodes, and a Master counts as one. With too
    /// few Pods it never completes, and Pods over the maximum wait outside it with their GPUs. A missing bound
    /// defaults to the other one, or to the number of workers. It is a warning for Pods over the maximum, which may be
    /// spares, and for a job that is sized from the cluster.
    ELASTIC_RANGE_EXCLUDES_PODS = "elastic-range-excludes-pods", Pitfall, Error;
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ElasticPolicy {
    min_replicas: Option<At<i32>>,
    max_replicas: Option<At<i32>>,
    rdzv_backend: Option<At<String>>,
    rdzv_port: Option<i32>,
    rdzv_host: Option<String>,
    rdzv_id: Option<String>,
    rdzv_conf: Option<At<Vec<RendezvousSetting>>>,
    standalone: Option<At<bool>>,
    pub n_proc_per_node: Option<At<i32>>,
    max_restarts: Option<i32>,
    pub metrics: Option<Untyped<Vec<MetricSpec>>>,
}

#[derive(Deserialize, JsonSchema)]
struct RendezvousSetting {
    key: Option<String>,
    value: Option<String>,
}

impl ElasticPolicy {
    pub fn check(&self, written: &Node, has_workers: bool, nproc_per_node: Span, findings: &mut Findings) {
        if !has_workers {
            findings.report(
                &INVALID_ROLE,
                written,
                "an `elasticPolicy` needs a `Worker` role",
                "add one, or remove the policy",
            );
        }
        if let Some(count) = self.n_proc_per_node
            && !nproc_per_node.is_none()
        {
            let message = "`elasticPolicy.nProcPerNode` and `nprocPerNode` are both set";
            findings
                .report(&CONFLICTING_FIELDS, count, message, "keep only `nprocPerNode`")
                .related(nproc_per_node, "the other")
                .fix(edit::remove(&written["nProcPerNode"]).guess("keep only `nprocPerNode`"));
        }
        if let Some(settings) = self.rdzv_conf.as_ref().filter(|settings| settings.is_empty()) {
            findings
                .report(&OPERATOR_STALLS, settings, "an empty `rdzvConf` crashes the operator", "remove it")
                .fix(edit::remove(&written["rdzvConf"]).safe("remove it"));
        }
        if let Some(standalone) = self.standalone.filter(|on| on.value) {
            let message = "`standalone: true` sets an empty `PET_STANDALONE`, which stops torchrun at start";
            findings.report(&UNRECOGNIZED_VALUE, standalone, message, "remove it, and pass `--standalone` to torchrun");
        }
    }

    pub fn check_range(&self, job: &Job, workers: &Role, findings: &mut Findings) {
        let (min, max) = self.bounds(workers);
        let pods = i64::from(job.pod_count());
        // An autoscaler brings the workers within the bounds, but knows nothing of a Master.
        let scaled = self.metrics.is_some() && job.roles.len() == 1;
        let (at, outcome, help) = if min > max {
            (self.min_replicas, "torchrun stops at start".into(), "put `minReplicas` at or below `maxReplicas`".into())
        } else if pods < min && self.metrics.is_none() {
            let help = format!("lower `minReplicas` to {pods}, or add workers");
            (self.min_replicas.or(self.max_replicas), "the rendezvous never completes".into(), help)
        } else if pods > max && !scaled {
            let outcome = format!("the rendezvous leaves {} idle", words::count(pods - max, "Pod"));
            let other =
                if job.roles.len() > 1 { "remove the Master, which counts as a node" } else { "use fewer workers" };
            (self.max_replicas.or(self.min_replicas), outcome, format!("set `maxReplicas` to {pods}, or {other}"))
        } else {
            return;
        };
        let range =
            if min == max { format!("exactly {}", words::count(min, "node")) } else { format!("{min} to {max} nodes") };
        let message =
            format!("the `elasticPolicy` takes {range} and the job has {}, so {outcome}", words::count(pods, "Pod"));
        let at = at.span().or(job.root()["spec"]["elasticPolicy"].span());
        findings
            .report(&ELASTIC_RANGE_EXCLUDES_PODS, at, message, help)
            .severity(if min > max || pods < min && job.auto_size.is_none() {
                Severity::Error
            } else {
                Severity::Warning
            })
            .related(job.count_span(workers), "the workers");
    }

    /// One bound stands in for the other, and the worker count for both.
    fn bounds(&self, workers: &Role) -> (i64, i64) {
        let bound = |first: Option<At<i32>>, second| {
            first.or(second).map_or(workers.replicas.into(), |count| count.value.into())
        };
        (bound(self.min_replicas, self.max_replicas), bound(self.max_replicas, self.min_replicas))
    }

    pub fn env(&self, job: &Job, workers: &Role, worker_port: i64) -> impl Iterator<Item = Node> {
        let first_worker = replica_name(job, WORKER, 0);
        let host = self.rdzv_host.as_deref().unwrap_or(&first_worker);
        let (min, max) = self.bounds(workers);
        let pair = |setting: &RendezvousSetting| {
            [&setting.key, &setting.value].map(|part| part.as_deref().unwrap_or_default()).join("=")
        };
        let variables = [
            ("PET_RDZV_ENDPOINT", format!("{host}:{}", self.rdzv_port.map_or(worker_port, i64::from)).into()),
            ("PET_RDZV_BACKEND", self.rdzv_backend.as_ref().map_or("c10d".into(), Node::from)),
            ("PET_NNODES", Node::from(text!("{min}:{max}")).located(self.max_replicas.or(self.min_replicas))),
            ("PET_MAX_RESTARTS", self.max_restarts.map(|count| count.to_string()).into()),
            (
                "PET_NPROC_PER_NODE",
                Node::from(self.n_proc_per_node.map(|count| count.to_string())).located(self.n_proc_per_node.span()),
            ),
            ("PET_RDZV_ID", self.rdzv_id.as_ref().into()),
            (
                "PET_RDZV_CONF",
                self.rdzv_conf.as_ref().map(|all| all.iter().map(pair).collect::<Vec<_>>().join(",")).into(),
            ),
            ("PET_STANDALONE", self.standalone.filter(|on| on.value).map(|_| "").into()),
        ];
        variables.into_iter().filter(|(_, value): &(_, Node)| value.exists()).map(|(name, value)| env_var(name, value))
    }

    pub fn is_autoscaled(&self, workers: &Role) -> bool {
        let (min, max) = self.bounds(workers);
        self.metrics.is_some() && min < max
    }

    pub fn autoscaler(&self, job: &Job, workers: &Role) -> Option<Node> {
        let metrics = self.metrics.as_ref()?;
        let (min, max) = self.bounds(workers);
        let mut autoscaler = job.object("autoscaling/v2", "HorizontalPodAutoscaler", &job.name);
        autoscaler["spec"] = map! {
            "scaleTargetRef" => map! { "apiVersion" => job.kind.api_version(), "kind" => job.kind.name, "name" => &job.name },
            "minReplicas" => Node::from(min).located(self.min_replicas),
            "maxReplicas" => Node::from(max).located(self.max_replicas),
            "metrics" => metrics.non_empty(),
        };
        Some(autoscaler)
    }
}
