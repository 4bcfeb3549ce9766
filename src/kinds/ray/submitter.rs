//! The container that hands a RayJob's entrypoint to Ray.

use super::ObjectMaker;
use super::cluster::{CREATOR, OWNER_KIND_LABEL, OWNER_LABEL};
use super::pods::bash;
use super::start::{DASHBOARD_PORT, go_json};
use crate::base::source::Located;
use crate::job::{Duty, Job, Role};
use crate::k8s::pod::{self, env_var};
use crate::yaml::{self, Node, Text, list, map, text};

pub const ROLE: &str = "submitter";

/// A RayJob's `submissionMode`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Submission {
    /// A batch Job submits.
    K8sJob,
    /// The operator submits.
    Http,
    /// The user submits.
    Interactive,
    /// A container in the head submits.
    Sidecar,
}

impl Submission {
    pub const NAMES: [(&str, Self); 4] = [
        ("K8sJobMode", Self::K8sJob),
        ("HTTPMode", Self::Http),
        ("InteractiveMode", Self::Interactive),
        ("SidecarMode", Self::Sidecar),
    ];

    /// Gives `None` for a mode that KubeRay does not know.
    pub fn of(spec: &Node) -> Option<Self> {
        let written = spec["submissionMode"].as_str().unwrap_or("K8sJobMode");
        Self::NAMES.iter().find(|(name, _)| *name == written).map(|(_, mode)| *mode)
    }

    /// Whether KubeRay writes the entrypoint and the runtime env into a line for bash.
    pub fn uses_shell(spec: &Node) -> bool {
        match Self::of(spec) {
            Some(Self::K8sJob) => spec["submitterPodTemplate"]["spec"]["containers"][0]["command"].is_empty(),
            mode => mode == Some(Self::Sidecar),
        }
    }
}

/// The YAML in a string field. Gives `None` unless it is a map or nothing.
pub fn embedded_map(field: &Node) -> Option<Node> {
    let root = yaml::parse_scratch(field.str()).ok()?.into_iter().next().map(|parsed| parsed.root).unwrap_or_default();
    (root.is_map() || !root.exists()).then_some(root)
}

/// Without a template, the submitter has the `image` of the head. Gives `None` if that is not known either.
pub fn role(spec: &Node, image: Option<&Node>) -> Option<Role> {
    let written = &spec["submitterPodTemplate"];
    let template = if written.exists() {
        written.clone()
    } else {
        map! { "spec" => map! { "containers" => list![default_container(image?)], "restartPolicy" => "Never" } }
    };
    let span = written.span().or(spec["entrypoint"].span()).or(spec.span());
    Some(Role { written_template: written.clone(), ..Role::single(ROLE, span, Duty::Other, template) })
}

fn default_container(image: &Node) -> Node {
    let resources = map! {
        "limits" => map! { "cpu" => "1", "memory" => "1Gi" },
        "requests" => map! { "cpu" => "500m", "memory" => "200Mi" },
    };
    map! { "name" => "ray-job-submitter", "image" => image, "resources" => resources }
}

impl ObjectMaker<'_> {
    pub fn submitter_job(&self, template: &Node) -> Node {
        let (job, mut template) = (self.job, template.clone());
        let port = self.cluster.dashboard_port().and_then(|port| port.as_int()).unwrap_or(DASHBOARD_PORT);
        let address = format!("{}:{port}", self.head_address());
        if let Some(container) = pod::containers_mut(&mut template["spec"]).first_mut() {
            let (url, id) = (format!("http://{address}"), submission_id(job));
            let script = format!(
                "{} if ! ray job status --address {url} {id} >/dev/null 2>&1 ; then ray job submit --address {url} \
                 --no-wait {} fi ; ray job logs --address {url} --follow {id}",
                wait_for_dashboard(&url, &url),
                submit_arguments(job),
            );
            self.set_up(container, script, &address);
        }
        self.add_token_volume(&mut template["spec"]);
        let labels = map! { OWNER_LABEL => job.named(&job.name), OWNER_KIND_LABEL => "RayJob", CREATOR.0 => CREATOR.1 };
        template["metadata"]["labels"].merge(&labels);
        let mut object = job.object("batch/v1", "Job", &job.name);
        object["metadata"].set("labels", labels);
        let retries = job.root()["spec"]["submitterConfig"].get("backoffLimit").map_or(2.into(), Node::clone);
        object.set("spec", map! { "backoffLimit" => retries, "template" => template });
        object
    }

    pub fn submitter_sidecar(&self) -> Node {
        let head = self.cluster.head().container();
        let declared = head.ports().named("dashboard").and_then(|port| port["containerPort"].as_int());
        let port = declared.unwrap_or(DASHBOARD_PORT);
        let url = format!("http://127.0.0.1:{port}");
        let wait = wait_for_dashboard(&format!("http://localhost:{port}"), &url);
        let mut container = default_container(&head.0["image"]);
        // The dashboard has no address yet when the head is made.
        self.set_up(
            &mut container,
            format!("{wait} ray job submit --address {url} {}", submit_arguments(self.job)),
            "",
        );
        container.located(&self.job.root()["spec"]["submissionMode"])
    }

    fn set_up(&self, container: &mut Node, script: String, address: &str) {
        if container["command"].is_empty() {
            container.set("command", bash("-ce"));
            container.set("args", list![script]);
        }
        container["env"].extend([
            env_var("PYTHONUNBUFFERED", "1"),
            env_var("RAY_DASHBOARD_ADDRESS", address),
            env_var("RAY_JOB_SUBMISSION_ID", submission_id(self.job)),
        ]);
        self.give_token(container);
    }
}

/// `yyyyy` stands for five random characters.
fn submission_id(job: &Job) -> Text {
    job.root()["spec"]["jobId"].non_empty().map_or_else(|| text!("{}-yyyyy", job.name), |id| id.str().into())
}

fn wait_for_dashboard(polled: &str, shown: &str) -> String {
    format!(
        "until python -c \"import urllib.request; r=urllib.request.urlopen('{polled}/api/gcs_healthz', timeout=10); \
         exit(0 if b'success' in r.read() else 1)\" >/dev/null 2>&1 ; \
         do echo \"Waiting for Ray Dashboard GCS to become healthy at {shown} ...\" ; sleep 2 ; done ;"
    )
}

/// What follows the address on the line of `ray job submit`. The entrypoint is not quoted.
fn submit_arguments(job: &Job) -> String {
    let spec = &job.root()["spec"];
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let amount = |key: &str| {
        let amount = spec[key].scalar_text()?.parse::<f32>().ok().filter(|amount| *amount > 0.0)?;
        Some(format!("{amount:.6}"))
    };
    let runtime = spec["runtimeEnvYAML"].non_empty().and_then(embedded_map);
    let flags = [
        ("runtime-env-json", runtime.map(|runtime| quoted(&go_json(&runtime)))),
        ("metadata-json", spec["metadata"].non_empty().map(|metadata| quoted(&go_json(metadata)))),
        ("submission-id", Some(submission_id(job).into())),
        ("entrypoint-num-cpus", amount("entrypointNumCpus")),
        ("entrypoint-num-gpus", amount("entrypointNumGpus")),
        ("entrypoint-resources", spec["entrypointResources"].non_empty().map(|json| quoted(json.str()))),
    ];
    let flags: String = flags.into_iter().filter_map(|(name, value)| Some(format!("--{name} {} ", value?))).collect();
    format!("{flags}-- {} ;", spec["entrypoint"].str().trim())
}
