//! What a repo holds beside its jobs, and that must not turn a first check red.

use crate::support::jobs::TRAIN;
use crate::support::{Repo, replaced};

const BAD_SERVICE: &str = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {ports: [{port: 0}]}\n";
const STUB: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: token}\ndata: {token: PUT_YOUR_TOKEN_HERE}\n";

fn repo() -> Repo {
    let repo = Repo::new();
    repo.write("jobs/train.yaml", TRAIN);
    repo
}

#[test]
fn a_fault_far_from_any_job_is_an_error_only_where_it_is_delivered_or_named() {
    let repo = repo();
    repo.write("web/service.yaml", BAD_SERVICE).write("ci/pipeline.yaml", "a: [1\n");
    repo.muster("check").exits(0).says("web/service.yaml").says("1 warning");
    repo.muster("check web jobs").exits(1);
    repo.write("muster.toml", "paths = [\"jobs\", \"web\"]\n").muster("check").exits(1);
    repo.remove("muster.toml")
        .write("jobs/service.yaml", replaced(BAD_SERVICE, "web", "beside"))
        .muster("check")
        .exits(1);
}

#[test]
fn another_tool_s_template_and_a_repo_with_no_job_yet_pass_after_init() {
    let repo = Repo::new();
    repo.write("talos/cluster.yaml.j2", "name: {{ cluster }}\n")
        .write("web/namespace.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: web}\n");
    repo.muster("check").exits(1).says("no-jobs");
    repo.muster("init").exits(0);
    repo.muster("check --verbose").exits(0).says("it is a template of another tool");
    repo.write("job.yaml.j2", replaced(TRAIN, "replicas: 2", "replicas: {{ workers }}")).muster("check").exits(1);
}

#[test]
fn values_that_ask_for_gpus_are_named_when_their_chart_is_elsewhere() {
    let (repo, values) = (repo(), "worker:\n  resources:\n    limits:\n      nvidia.com/gpu: 8\n");
    repo.write("infra/values.yaml", values)
        .write("infra/ray.yaml.tftpl", values)
        .write("infra/cpu.yaml", replaced(values, "8", "0"));
    repo.muster("check --deny-warnings")
        .exits(0)
        .says("infra/values.yaml")
        .says("ray.yaml.tftpl")
        .says("; 2 unchecked");
}

#[test]
fn a_garbled_job_is_an_error_wherever_it_lies() {
    repo()
        .write("other/job.yaml", replaced(TRAIN, "replicas: 2", "replicas: [2"))
        .muster("check")
        .exits(1)
        .says("yaml-syntax");
}

#[test]
fn a_stub_counts_only_once_a_job_uses_it() {
    let repo = repo();
    assert_eq!(repo.write("jobs/token.yaml", STUB).findings(""), [""; 0]);
    repo.write("jobs/train.yaml", format!("{TRAIN}              envFrom: [{{secretRef: {{name: token}}}}]\n"));
    repo.muster("check").exits(1).says("jobs/token.yaml");
}

#[test]
fn fragments_and_data_are_not_judged_as_objects() {
    let repo = repo();
    repo.write("jobs/drop.yaml", "$patch: delete\napiVersion: batch/v1\nkind: Job\nmetadata: {name: old}\n");
    let template =
        "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {containers: [{name: spark-kubernetes-executor}]}\n";
    let event = "{\"object\": {\"apiVersion\": \"v1\", \"kind\": \"Pod\"}}\n";
    repo.write("jobs/executor.yaml", template).write("jobs/events.json", event.repeat(2));
    repo.write("jobs/tokenizer.json", format!("{{\"vocab\": {{\"kind\": 1, \"{}\": 2}}}}", "ab".repeat(600)));
    assert_eq!(repo.findings(""), [""; 0]);
    repo.muster("check --verbose")
        .says("it is a patch")
        .says("it is a Pod template for another tool")
        .says("it is data");
    repo.edit("jobs/executor.yaml", "spark-kubernetes-executor", "main").muster("check").exits(1).says("`image`");
}

#[test]
fn a_vocabulary_with_the_words_kind_and_metadata_is_data() {
    let repo = repo();
    repo.write("jobs/vocab.json", r#"{"kind": 1, "metadata": 2, "{{": 3}"#);
    repo.muster("check --verbose").exits(0).says("it is data");
}

const CHORE: &str = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: migrate}\nspec:\n  template:\n    spec:\n      \
    restartPolicy: Never\n      containers: [{name: main, image: example.com/migrate}]\n";

/// An Argo CD app that applies a folder.
fn app(folder: &str) -> String {
    format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: {folder}}}\nspec:\n  project: default\n  \
         source: {{repoURL: 'https://example.com/repo.git', path: {folder}}}\n  destination: {{name: in-cluster, namespace: ml}}\n"
    )
}

#[test]
fn a_job_of_one_pod_with_no_accelerator_makes_no_error_of_what_lies_with_it() {
    let repo = repo();
    repo.write("web/all.yaml", format!("{CHORE}---\n{BAD_SERVICE}"));
    repo.muster("check").exits(0).says("1 warning");
    repo.write("apps/web.yaml", app("web")).muster("check").exits(0).says("1 warning");
    repo.muster("check --target web").exits(1);
    repo.edit("web/all.yaml", "spec:\n  template:", "spec:\n  parallelism: 4\n  template:").muster("check").exits(1);
}

#[test]
fn a_plain_job_s_own_fault_is_an_error_only_where_there_is_no_workload() {
    let repo = repo();
    repo.write("web/job.yaml", replaced(CHORE, "Never", "Always")).muster("check").exits(0).says("1 warning");
    repo.remove("jobs/train.yaml").muster("check").exits(1);
}

#[test]
fn a_part_that_server_side_apply_merges_is_not_held_to_be_whole() {
    let part = "apiVersion: v1\nkind: Service\nmetadata:\n  name: theirs\n  \
        annotations: {argocd.argoproj.io/sync-options: ServerSideApply=true}\n";
    let repo = repo();
    repo.write("apps/jobs.yaml", app("jobs")).write("jobs/part.yaml", part).muster("check --deny-warnings").exits(0);
    repo.edit("jobs/part.yaml", "ServerSideApply", "Prune").muster("check").exits(1).says("`ports`");
}

#[test]
fn one_note_names_all_kinds_that_have_no_schema() {
    let repo = repo();
    for (name, kind) in [("a", "Route"), ("b", "Route"), ("c", "Gateway"), ("d", "Issuer")] {
        let object = format!("apiVersion: example.com/v1\nkind: {kind}\nmetadata: {{name: {name}}}\n");
        repo.write(&format!("jobs/{name}.yaml"), object);
    }
    assert_eq!(repo.findings("").len(), 1);
    repo.muster("check").says("no schema for Route, here and in 1 more object; the same goes for Gateway and Issuer");
}

#[test]
fn a_deployment_with_gpus_is_named_in_a_file_that_is_not_read() {
    let server = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: llm}\nspec:\n  template:\n    spec:\n      \
        containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]\n";
    let repo = repo();
    repo.write("llm/server.yaml.tmpl", server).muster("check").exits(0).says("it holds a job, but its name");
    repo.edit("llm/server.yaml.tmpl", "nvidia.com/gpu", "cpu").muster("check --deny-warnings").exits(0);
}

#[test]
fn values_ask_for_gpus_by_an_amount_or_a_claim_and_not_by_a_label_or_a_taint() {
    for (values, is_named) in [
        ("resources: {limits: {nvidia.com/gpu: 1}}", true),
        ("set: ['resources.limits.nvidia\\.com/gpu=2']", true),
        ("resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]", true),
        ("nodeSelector: {nvidia.com/gpu: 'true'}", false),
        ("taints: ['nvidia.com/gpu=present:NoSchedule']", false),
        ("# nvidia.com/gpu: 1\na: 1", false),
    ] {
        let report = repo().write("infra/values.yaml", values).muster("check --format json").json();
        assert_eq!(report["summary"]["unchecked"], usize::from(is_named), "{values}");
    }
}

#[test]
fn claims_with_no_container_beside_them_make_a_workload() {
    let model = "apiVersion: example.com/v1\nkind: Model\nmetadata: {name: a}\n\
        spec: {hardware: {resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]}}\n";
    let repo = Repo::with_job(model);
    repo.muster("check --deny-warnings").exits(0).says("Checked 1 job");
    Repo::with_job(&replaced(model, "name: gpu", "name: G_PU")).muster("check --deny-warnings").exits(1).says("G_PU");
}

#[test]
#[ignore = "needs kustomize"]
fn an_overlay_is_built_if_only_its_patch_asks_for_gpus() {
    let server = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: llm}\nspec:\n  selector: {matchLabels: {a: b}}\n  \
        template:\n    metadata: {labels: {a: b}}\n    spec:\n      \
        containers: [{name: main, image: example.com/llm, resources: {limits: {cpu: 1}}}]\n";
    let overlay = "resources: [server.yaml]\npatches:\n- target: {kind: Deployment}\n  patch: |\n    \
        - {op: add, path: /spec/template/spec/containers/0/resources/limits/nvidia.com~1gpu, value: 1}\n";
    let repo = repo();
    repo.write("llm/server.yaml", server).write("llm/kustomization.yaml", overlay);
    repo.muster("check").exits(0).says("Checked 2 jobs");
    repo.edit("llm/kustomization.yaml", "nvidia.com~1gpu", "memory").muster("check").exits(0).says("Checked 1 job");
    repo.muster("render --target llm").exits(0).says("memory: 1");
}

#[test]
#[ignore = "needs helm"]
fn values_that_only_build_over_others_are_judged_and_so_are_those_that_give_a_server_gpus() {
    let server = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: llm}\nspec:\n  selector: {matchLabels: {a: b}}\n  \
        template:\n    metadata: {labels: {a: b}}\n    spec:\n      containers:\n      - name: main\n        \
        image: {{ required \"name an image\" .Values.image }}\n        resources: {{ toJson .Values.resources }}\n";
    let repo = repo();
    repo.write("llm/Chart.yaml", "apiVersion: v2\nname: llm\nversion: 1.0.0\n").write("llm/templates/a.yaml", server);
    repo.write("llm/overrides/a.yaml", "image: example.com/llm\nresources: {limits: {nvidia.com/gpu: 1}}\n");
    repo.write("llm/overrides/b.yaml", "resources: {limits: {nvidia.com/gpu: 2}}\n");
    repo.muster("check").exits(0).says("Checked 3 jobs").says("2 GPUs share").says("overrides/b.yaml");
}

#[test]
fn a_workflow_s_own_parameters_are_no_faults_when_placeholders_are_unknown() {
    let job = replaced(TRAIN, "replicas: 2", "replicas: \"{{inputs.parameters.workers}}\"");
    let manifest: String = job.lines().map(|line| format!("        {line}\n")).collect();
    let workflow = format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: Workflow\nmetadata: {{name: a}}\nspec:\n  templates:\n  - name: train\n    \
         resource:\n      manifest: |\n{manifest}"
    );
    Repo::with_job(&workflow).muster("check --placeholders unknown --deny-warnings").exits(0).says("Checked 1 job");
}

#[test]
#[ignore = "needs helm"]
fn values_that_suit_two_charts_go_to_the_one_that_reads_no_other_keys() {
    let repo = Repo::new();
    let job = replaced(TRAIN, "replicas: 2", "replicas: {{ .Values.workers | default 2 }}");
    for (chart, comment) in [("a", ""), ("b", "# {{ .Values.elastic }}\n")] {
        repo.write(&format!("{chart}/Chart.yaml"), format!("apiVersion: v2\nname: {chart}\nversion: 1.0.0\n"));
        repo.write(&format!("{chart}/templates/job.yaml"), format!("{comment}{job}"));
    }
    repo.write("runs/values.yaml", "workers: 3\n").muster("targets").says("a with runs/values.yaml");
}

#[test]
fn a_base_that_keeps_many_overlays_from_being_built_is_reported_once() {
    let repo = Repo::new();
    let base = "resources: [job.yaml]\nconfigMapGenerator: [{name: run, envs: [run.env]}]\n";
    repo.write("base/job.yaml", TRAIN).write("base/kustomization.yaml", base);
    for overlay in ["east", "west"] {
        repo.write(&format!("{overlay}/kustomization.yaml"), "resources: [../base]\nnameSuffix: -a\n");
    }
    assert_eq!(repo.findings(""), ["unchecked-file"]);
    repo.muster("check --format concise").says("(in east and west)");
}

#[test]
fn only_a_tag_makes_a_template_take_in_others() {
    let repo = repo();
    repo.write("tasks/lint.yaml.j2", "name: {{ ENV.NAME }}\nrun: npm ci --include=dev\n").muster("check").exits(0);
    repo.write("tasks/lint.yaml.j2", "name: {{ ENV.NAME }}\n{%- include 'job.j2' %}\n").muster("check").exits(1);
}

#[test]
fn a_value_in_capitals_is_a_blank_in_an_object_that_no_job_names() {
    let claim = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: share}\n\
        spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: SHARE_CAPACITY}}}\n";
    assert_eq!(repo().write("storage/claim.yaml", claim).findings(""), [""; 0]);
}

#[test]
fn an_object_with_gpus_is_named_in_a_target_that_has_no_job() {
    let template = "apiVersion: v1\nkind: PodTemplate\nmetadata: {name: a}\n\
        template: {spec: {containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 8}}}]}}\n";
    let repo = repo();
    repo.write("capacity/template.yaml", template).muster("check --each-file").exits(0).says("; 1 unchecked");
    repo.write("apps/capacity.yaml", app("capacity")).muster("check").exits(0).says("; 1 unchecked");
}

#[test]
fn an_unknown_kind_with_a_plain_gpu_count_is_named() {
    for (resources, is_named) in [("{gpu: 1}", true), ("{limits: {gpu: '2'}}", true), ("{gpu: 0}", false)] {
        let server = format!(
            "apiVersion: example.com/v1\nkind: Server\nmetadata: {{name: a}}\nspec: {{resources: {resources}}}\n"
        );
        let report = repo().write("llm/server.yaml", server).muster("check --format json").json();
        assert_eq!(report["summary"]["unchecked"], usize::from(is_named), "{resources}");
    }
}

#[test]
fn values_with_gpus_for_an_overlay_s_remote_chart_are_named() {
    let overlay =
        "helmCharts: [{name: ray, repo: 'https://example.com/charts', version: 1.0.0, valuesFile: values.yaml}]\n";
    let repo = repo();
    repo.write("ray/kustomization.yaml", overlay)
        .write("ray/values.yaml", "resources: {limits: {nvidia.com/gpu: 1}}\n");
    assert_eq!(repo.findings(""), ["unchecked-file"]);
    assert_eq!(repo.edit("ray/values.yaml", "nvidia.com/gpu", "cpu").findings(""), [""; 0]);
}

#[test]
fn a_template_of_values_with_gpus_is_named_beside_a_chart() {
    let repo = repo();
    repo.write("ray/Chart.yaml", "apiVersion: v2\nname: ray\nversion: 1.0.0\n");
    repo.write("ray/large.yaml.j2", "{% set gpus = 8 %}\nresources:\n  limits:\n    nvidia.com/gpu: {{ gpus }}\n");
    repo.muster("check").exits(0).says("ray/large.yaml.j2").says("; 1 unchecked");
}

#[test]
fn a_crd_that_lists_no_field_is_named_as_the_cause() {
    let crd = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: models.example.com}\n\
        spec:\n  group: example.com\n  scope: Namespaced\n  names: {kind: Model, plural: models}\n  versions:\n  \
        - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object}}}}}\n";
    let model = "apiVersion: example.com/v1\nkind: Model\nmetadata: {name: a}\nspec: {size: 1}\n";
    let repo = repo();
    repo.write("jobs/crd.yaml", crd).write("jobs/model.yaml", model);
    repo.write("jobs/other.yaml", model.replace("name: a", "name: b").replace("size: 1", "size: 1, rank: 2"));
    assert_eq!(repo.findings(""), ["unknown-field"]);
    repo.muster("check --format concise").exits(0).says("the CRD allows no field here").says("in 1 more object");
    repo.muster("check jobs").exits(1);
}

#[test]
fn an_app_s_other_kinds_get_a_note_only_when_it_is_named() {
    let repo = repo();
    repo.write("jobs/route.yaml", "apiVersion: example.com/v1\nkind: Route\nmetadata: {name: a}\n");
    assert_eq!(repo.write("apps/jobs.yaml", app("jobs")).findings(""), [""; 0]);
    assert_eq!(repo.findings("--target jobs"), ["not-checked"]);
}

#[test]
#[ignore = "needs helm"]
fn values_go_to_the_next_chart_if_the_likeliest_does_not_build() {
    let repo = Repo::new();
    let job = replaced(TRAIN, "replicas: 2", "replicas: {{ .Values.workers | default 2 }}");
    for (chart, head) in [("a", "{{ fail \"not ready\" }}\n"), ("b", "# {{ .Values.elastic }}\n")] {
        repo.write(&format!("{chart}/Chart.yaml"), format!("apiVersion: v2\nname: {chart}\nversion: 1.0.0\n"));
        repo.write(&format!("{chart}/templates/job.yaml"), format!("{head}{job}"));
    }
    repo.write("runs/values.yaml", "workers: 3\n").muster("targets").says("b with runs/values.yaml");
}

#[test]
#[ignore = "needs kustomize"]
fn an_overlay_is_judged_around_an_env_file_that_a_script_writes() {
    let overlay = "resources: [job.yaml]\nconfigMapGenerator: [{name: run, envs: [run.env]}]\nreplacements:\n\
        - source: {kind: ConfigMap, name: run, fieldPath: data.TEAM}\n  \
        targets: [{select: {kind: TFJob}, fieldPaths: [metadata.labels.team], options: {create: true}}]\n\
        patches: [{target: {kind: TFJob}, patch: '- {op: add, path: /spec/colour, value: red}'}]\n";
    let repo = Repo::new();
    repo.write("prod/job.yaml", TRAIN).write("prod/kustomization.yaml", overlay);
    assert_eq!(repo.findings(""), ["unchecked-file"]);
    repo.muster("check --placeholders unknown --format concise")
        .exits(1)
        .says("is built with placeholders, since run.env does not exist")
        .says("has no field `colour`");
    repo.edit("prod/kustomization.yaml", "[job.yaml]", "[job.yaml, 'https://example.com/base.git']");
    repo.muster("check --placeholders unknown").says("--fetch");
}

#[test]
fn a_slip_that_hides_a_server_s_gpus_is_still_an_error() {
    let server = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: llm}\nspec:\n  selector: {matchLabels: {a: b}}\n  \
        template:\n    metadata: {labels: {a: b}}\n    spec:\n      \
        containers: [{name: main, image: a, args: [$HOME], resources: {limits: {nvidia.com/gpu: 1}}}]\n";
    let repo = repo();
    for (right, wrong) in
        [("limits", "limit"), ("containers", "container"), ("apps/v1", "v1"), ("apiVersion: apps/v1", "")]
    {
        repo.write("llm/server.yaml", replaced(server, right, wrong));
        repo.muster("check").exits(1).says("llm/server.yaml");
        repo.muster("check --each-file").exits(1).says("llm/server.yaml");
    }
    let job = replaced(CHORE, "name: main", "name: main, resources: {limit: {nvidia.com/gpu: 1}}");
    repo.write("llm/server.yaml", job).muster("check").exits(1).says("`limit`");
}

#[test]
#[ignore = "needs kustomize"]
fn an_overlay_is_judged_if_a_slip_hides_its_gpus() {
    let server = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: llm}\nspec:\n  selector: {matchLabels: {a: b}}\n  \
        template:\n    metadata: {labels: {a: b}}\n    spec:\n      \
        containers: [{name: main, image: a, resources: {limit: {nvidia.com/gpu: 1}}}]\n";
    let repo = repo();
    repo.write("llm/server.yaml", server).write("llm/kustomization.yaml", "resources: [server.yaml]\n");
    repo.muster("check").exits(1).says("`limit`");
}

#[test]
fn a_line_that_breaks_apps_with_and_without_a_job_is_one_error() {
    let repo = repo();
    repo.write("base/kustomization.yaml", "resources: [gone.yaml]\n")
        .write("jobs/kustomization.yaml", "resources: [../base, train.yaml]\n")
        .write("web/kustomization.yaml", "resources: [../base]\n")
        .write("apps/jobs.yaml", app("jobs"))
        .write("apps/web.yaml", app("web"));
    assert_eq!(repo.findings(""), ["build-failed"]);
    repo.muster("check").exits(1);
}

#[test]
fn init_writes_no_sample_where_another_tool_makes_the_manifests() {
    for (file, text) in [("helmfile.yaml", "releases: []\n"), ("env/main.jsonnet", "{}\n")] {
        let repo = Repo::new();
        repo.write(file, text).muster("init").exits(0).says("no job that muster can read");
        repo.muster("check").exits(0).says("Checked 0 jobs");
    }
}

#[test]
fn a_job_in_a_form_that_is_not_read_counts_as_unchecked() {
    let texts = [
        "apiVersion: ray.io/v1\nkind: RayCronJob\nmetadata: {name: a}\nspec: {jobTemplate: {entrypoint: a}}\n",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  job: |\n    apiVersion: ray.io/v1\n    kind: RayJob\n",
        "apiVersion: skaffold/v4beta6\nkind: Config\ndeploy: {helm: {releases: [{overrides: {nvidia.com/gpu: 1}}]}}\n",
    ];
    for text in texts {
        repo().write("tools/held.yaml", text).muster("check").exits(0).says("; 1 unchecked");
    }
}
