//! Charts, built by the real Helm. Each test plants a fault, and names the line that must be blamed.

use super::{JOB, places};
use crate::support::{Repo, Run, labels, muster_command};

const TEMPLATE: &str = "train/templates/job.yaml";
const VALUES: &str = "train/values.yaml";

fn write_chart(repo: &Repo, folder: &str, name: &str) {
    let template = r#"apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: {{ .Release.Name }}-{{ .Chart.Name }}
  labels:
    {{- include "labels" . | nindent 4 }}
spec:
  tfReplicaSpecs:
    PS:
      replicas: {{ .Values.ps.replicas }}
      template:
        spec:
          containers:
            - name: tensorflow
              image: "example.com/train:{{ .Values.tag }}"
              imagePullPolicy: Always
              resources:
                {{- toYaml .Values.ps.resources | nindent 16 }}
    Worker:
      replicas: {{ .Values.worker.replicas }}
      template:
        spec:
          containers:
            - name: tensorflow
              image: "example.com/train:{{ .Values.tag }}"
              imagePullPolicy: Always
              {{- with .Values.worker.resources }}
              resources:
                {{- toYaml . | nindent 16 }}
              {{- end }}
"#;
    let values = "tag: v1\nps:\n  replicas: 1\n  resources:\n    limits:\n      memory: 2Gi\nworker:\n  replicas: 3\n  resources:\n    limits:\n      memory: 4Gi\n";
    repo.write(&format!("{folder}/Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: 0.1.0\n"));
    repo.write(&format!("{folder}/templates/_helpers.tpl"), "{{- define \"labels\" -}}\nteam: research\n{{- end }}\n");
    repo.write(&format!("{folder}/templates/job.yaml"), template).write(&format!("{folder}/values.yaml"), values);
}

fn chart() -> Repo {
    let repo = Repo::new();
    write_chart(&repo, "train", "train");
    repo
}

#[test]
#[ignore = "needs helm"]
fn a_value_is_blamed_in_the_values_file_even_if_another_reads_the_same() {
    let repo = chart();
    assert_eq!(places(&repo, ""), [""; 0]);
    repo.edit(VALUES, "replicas: 3", "replicas: -1").edit(VALUES, "replicas: 1", "replicas: -1");
    assert_eq!(places(&repo, ""), ["train/values.yaml:3 invalid-replicas", "train/values.yaml:8 invalid-replicas"]);
    let repo = chart();
    repo.edit(VALUES, "2Gi", "4GB").edit(VALUES, "4Gi", "4GB");
    assert_eq!(places(&repo, ""), ["train/values.yaml:6 invalid-quantity", "train/values.yaml:11 invalid-quantity"]);
}

#[test]
#[ignore = "needs helm"]
fn the_text_of_a_template_or_a_helper_is_blamed_there() {
    let repo = chart();
    repo.edit(TEMPLATE, "Always\n              {{- with", "Sometimes\n              {{- with");
    repo.edit("train/templates/_helpers.tpl", "research", "not valid");
    assert_eq!(
        places(&repo, ""),
        ["train/templates/_helpers.tpl:2 invalid-metadata", "train/templates/job.yaml:26 invalid-container"]
    );
}

#[test]
#[ignore = "needs helm"]
fn the_last_values_file_wins_and_a_flag_points_at_the_template() {
    let repo = chart();
    repo.write("a.yaml", "worker: {replicas: -2}\n").write("b.yaml", "# Large.\nworker:\n  replicas: -2\n");
    assert_eq!(places(&repo, "--chart train --values a.yaml --values b.yaml"), ["b.yaml:3 invalid-replicas"]);
    assert_eq!(
        places(&repo, "--chart train --values a.yaml --set worker.replicas=-2"),
        [format!("{TEMPLATE}:20 invalid-replicas")]
    );
}

#[test]
#[ignore = "needs helm"]
fn a_subchart_is_blamed_unless_its_parent_set_the_value() {
    let repo = Repo::new();
    write_chart(&repo, "all/charts/inner", "train");
    let manifest =
        "apiVersion: v2\nname: all\nversion: 0.1.0\ndependencies: [{name: train, version: 0.1.0, alias: big}]\n";
    repo.write("all/Chart.yaml", manifest).write("all/values.yaml", "big:\n  worker:\n    replicas: -4\n");
    repo.edit("all/charts/inner/values.yaml", "2Gi", "2GB");
    assert_eq!(
        places(&repo, ""),
        ["all/charts/inner/values.yaml:6 invalid-quantity", "all/values.yaml:3 invalid-replicas"]
    );
}

#[test]
#[ignore = "needs helm"]
fn one_run_of_a_sweep_is_blamed_for_its_own_value() {
    let repo = chart();
    let job = JOB.replace("name: train", "name: {{ .name }}").replace("replicas: 3", "replicas: {{ .workers }}");
    repo.write(TEMPLATE, format!("{{{{- range .Values.runs }}}}\n---\n{job}{{{{- end }}}}\n"));
    repo.write(
        VALUES,
        "runs:\n  - name: small\n    workers: -1\n  - name: medium\n    workers: 2\n  - name: large\n    workers: -1\n",
    );
    assert_eq!(places(&repo, ""), ["train/values.yaml:3 invalid-replicas", "train/values.yaml:7 invalid-replicas"]);
    repo.edit(VALUES, "-1", "1").edit(TEMPLATE, "4Gi", "4GB");
    assert_eq!(places(&repo, ""), [format!("{TEMPLATE}:18 invalid-quantity")]);
    repo.muster("check").says("for TFJob large, TFJob medium and TFJob small");
}

#[test]
#[ignore = "needs helm"]
fn a_declared_chart_is_rendered_with_its_release_namespace_and_values() {
    let repo = chart();
    let source = "[[sources]]\nchart = 'train'\nrelease = 'night'\nnamespace = 'team'\nset = { worker.replicas = 5, tag = 'a,b' }\n";
    let objects = repo.write("muster.toml", source).objects("--emit jobs");
    assert_eq!(labels(&objects), ["TFJob/night-train"]);
    let worker = &objects[0]["spec"]["tfReplicaSpecs"]["Worker"];
    assert_eq!((&objects[0]["metadata"]["namespace"], &worker["replicas"]), (&"team".into(), &5.into()));
    assert_eq!(worker["template"]["spec"]["containers"][0]["image"], "example.com/train:a,b");
}

#[test]
#[ignore = "needs helm"]
fn a_chart_that_does_not_build_is_unchecked_or_if_declared_an_error() {
    let repo = chart();
    repo.write("job.yaml", JOB).edit(TEMPLATE, ".Values.worker.replicas", ".Values.workers.replicas");
    assert_eq!(places(&repo, ""), [format!("{TEMPLATE}:20 unchecked-file")]);
    assert_eq!(places(&repo, "--chart train"), [format!("{TEMPLATE}:20 build-failed")]);
    repo.edit(
        "train/Chart.yaml",
        "name:",
        "dependencies: [{name: db, version: 1.0.0, repository: 'https://example.com'}]\nname:",
    );
    repo.muster("render --chart train").exits(1).says("once with `--fetch`");
}

#[test]
#[ignore = "needs helm"]
fn a_value_that_feeds_a_secret_is_never_shown() {
    let repo = chart();
    repo.write(
        "train/templates/secret.yaml",
        "apiVersion: v1\nkind: Secret\nmetadata: {name: key}\nstringData:\n  pin: {{ .Values.pin }}\n",
    );
    let run = repo.edit(VALUES, "tag:", "pin: 918273\ntag:").muster("check").exits(1);
    assert!(!run.to_string().contains("18273"), "{run}");
}

#[test]
fn a_missing_helm_is_named_only_for_a_chart_with_a_job() {
    let repo = chart();
    let check = || Run::of(muster_command(repo.root(), "check --allow-empty").env("PATH", repo.root()), "").exits(0);
    check().says("helm is not on PATH").says("; 1 unchecked");
    repo.write(TEMPLATE, "apiVersion: batch/v1\nkind: Job\nmetadata:\n  name: {{ .Release.Name }}-migrate\n");
    assert_eq!(check().stdout, "Checked 0 jobs in 0 files (1 skipped): no problems\n");
}

#[test]
fn render_goes_on_without_an_undeclared_chart_and_says_so() {
    let repo = chart();
    repo.write("job.yaml", JOB).muster("render --emit jobs").exits(0).says("chart = \"train\"").says("; 1 unchecked");
}

/// A loop that never runs stands before one whose item the user has to fill in.
fn chart_with_a_blank() -> Repo {
    let volumes = r#"          volumes:
            {{- range .Values.claims }}
            - name: "{{ .claim }}"
              persistentVolumeClaim: {claimName: "{{ .claim }}"}
            {{- end }}
            {{- range .Values.buckets }}
            - name: "{{ .bucket }}"
              csi: {driver: example.com}
            {{- end }}
"#;
    let repo = chart();
    repo.write(TEMPLATE, JOB.to_owned() + volumes).write(VALUES, "claims: []\nbuckets:\n  - bucket: null\n");
    repo
}

#[test]
#[ignore = "needs helm"]
fn a_blank_value_is_blamed_in_the_values_file_or_taken_for_a_placeholder() {
    let repo = chart_with_a_blank();
    assert_eq!(places(&repo, ""), ["train/values.yaml:3 invalid-volume"]);
    repo.muster("check --placeholders unknown").exits(0).says("1 file with unknown values");
    repo.muster("render --chart train --placeholders unknown").exits(1).says("invalid-volume");
    repo.edit(TEMPLATE, "4Gi", "4GB");
    assert_eq!(places(&repo, "--placeholders unknown"), ["train/templates/job.yaml:16 invalid-quantity"]);
}

#[test]
#[ignore = "needs helm"]
fn a_job_that_the_values_switch_off_is_unchecked_until_others_switch_it_on() {
    let repo = chart();
    repo.write(TEMPLATE, format!("{{{{- if .Values.enabled }}}}\n{}{{{{- end }}}}\n", JOB.replace("4Gi", "4GB")));
    assert_eq!(places(&repo, "--allow-empty"), ["train/templates/job.yaml:0 unchecked-file"]);
    repo.write("on.yaml", "enabled: true\n").write("muster.toml", "[chart-values]\ntrain = ['on.yaml']\n");
    assert_eq!(places(&repo, ""), ["train/templates/job.yaml:17 invalid-quantity"]);
    repo.remove("on.yaml").muster("check").exits(1).says("on.yaml");
}

#[test]
#[ignore = "needs helm"]
fn init_finds_the_values_that_a_chart_needs() {
    let repo = chart();
    let values = repo.read(VALUES);
    let (common, workers) = values.split_at(values.find("worker:").unwrap());
    let common = format!("{common}retired: true\n");
    repo.remove(VALUES).write("train/values-base.yaml", common).write("envs/values-prod.yaml", workers);
    repo.write("other/values.yaml", format!("{values}a: 1\nb: 2\n")).muster("init").exits(0);
    let settings = repo.read("muster.toml");
    assert!(settings.contains(r#""train" = ["train/values-base.yaml", "envs/values-prod.yaml"]"#), "{settings}");
    repo.muster("check").exits(0).says("Checked 1 job");
}

#[test]
#[ignore = "needs helm"]
fn a_random_value_is_no_edit_and_a_chart_that_stops_building_is_no_removal() {
    let repo = chart();
    repo.edit(TEMPLATE, "{{ .Values.tag }}", "{{ randAlpha 20 }}");
    crate::delivery::committed(&repo).muster("plan --base main").exits(0).says("changes no job.");
    repo.edit(VALUES, "replicas: 3", "replicas: 4").muster("plan --base main").exits(0).says("edits 1 job");
    let broken = repo.edit(VALUES, "worker:", "workers:").muster("plan --base main");
    broken.says("edits 1 file that could not be checked and changes no other job").says("edits train/values.yaml");
}

#[test]
#[ignore = "needs helm"]
fn a_set_table_keeps_its_types_unless_that_would_change_a_job_of_the_last_release() {
    let repo = chart();
    let data = "{steps: 'n{{ .Values.steps }}', flag: {{ kindOf .Values.flag }}, args: 'n{{ len .Values.args }}', text: '{{ .Values.text }}'}";
    repo.write(
        "train/templates/seen.yaml",
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: seen}}\ndata: {data}\n"),
    );
    let set = "{ steps = 2000000, flag = 'false', args = [], text = '{a,b}' }";
    repo.edit(VALUES, "tag:", "args: [a]\ntag:")
        .write("muster.toml", format!("[[sources]]\nchart = 'train'\nset = {set}"));
    let seen = crate::support::find(&repo.objects(""), "ConfigMap", "seen")["data"].clone();
    assert_eq!(seen, serde_json::json!({ "steps": "n2000000", "flag": "string", "args": "n0", "text": "{a,b}" }));
    repo.edit(TEMPLATE, "{{ .Values.tag }}", "{{ if .Values.flag }}a{{ else }}b{{ end }}");
    repo.muster("render").exits(1).says("keeps its type");
}

#[test]
#[ignore = "needs helm"]
fn a_job_that_varies_is_refused_and_another_object_is_a_warning() {
    for action in ["now | date \"2006\"", "htpasswd \"a\" \"b\" | sha1sum", "tpl \"{{ randAlpha 9 }}\" ."] {
        let repo = chart();
        let data =
            format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata: {{a: 'v{{{{ {action} }}}}'}}\n");
        repo.write("train/templates/data.yaml", data)
            .muster("render --chart train")
            .exits(0)
            .says("warning[unrepeatable-build]");
        repo.edit(TEMPLATE, ".Values.tag", action)
            .muster("render --chart train")
            .exits(1)
            .says("error[unrepeatable-build]");
    }
}

#[test]
#[ignore = "needs helm"]
fn aliases_may_name_two_versions_of_one_chart() {
    let repo = Repo::new();
    let mut manifest = "apiVersion: v2\nname: top\nversion: 1.0.0\ndependencies:\n".to_owned();
    for (alias, version) in [("a", "1.0.0"), ("b", "2.0.0")] {
        write_chart(&repo, alias, "train");
        repo.edit(&format!("{alias}/Chart.yaml"), "0.1.0", version);
        manifest +=
            &format!("- {{name: train, alias: {alias}, version: {version}, repository: 'file://../{alias}'}}\n");
    }
    repo.write("top/Chart.yaml", manifest);
    assert_eq!(labels(&repo.objects("--emit jobs --chart top --release r")), ["TFJob/r-a", "TFJob/r-b"]);
}

#[test]
#[ignore = "needs helm"]
fn a_chart_is_not_built_without_a_template_that_cannot_be_read() {
    let repo = chart();
    std::os::unix::fs::symlink("../../gone.yaml", repo.path("train/templates/other.yaml")).unwrap();
    repo.muster("render --chart train").exits(1).says("cannot read this part of the chart");
    repo.write("train/.helmignore", "other.yaml\n").muster("render --chart train").exits(0);
}

#[test]
#[ignore = "needs helm"]
fn a_local_dependency_must_have_the_version_that_is_asked_for() {
    let repo = chart();
    let dependency = "{name: train, version: 0.1.0, repository: 'file://../train'}";
    repo.write(
        "top/Chart.yaml",
        format!("{{apiVersion: v2, name: top, version: 1.0.0, dependencies: [{dependency}]}}"),
    );
    repo.muster("render --chart top").exits(0);
    repo.edit("train/Chart.yaml", "0.1.0", "0.2.0")
        .muster("render --chart top")
        .exits(1)
        .says("asks for version 0.1.0");
}

#[test]
#[ignore = "needs helm"]
fn an_untracked_archive_does_not_hide_an_edit_to_a_local_dependency() {
    let repo = chart();
    let dependency = "{name: train, version: 0.1.0, repository: 'file://../train'}";
    repo.write(
        "top/Chart.yaml",
        format!("{{apiVersion: v2, name: top, version: 1.0.0, dependencies: [{dependency}]}}"),
    );
    let mut helm = std::process::Command::new("helm");
    Run::of(helm.args(["package", "train", "--destination", "top/charts"]).current_dir(repo.root()), "").exits(0);
    crate::delivery::committed(repo.write(".gitignore", "*.tgz\n")).edit(VALUES, "tag: v1", "tag: v2");
    repo.muster("plan --base main --chart top").says("example.com/train:v1").says("example.com/train:v2");
}

#[test]
#[ignore = "needs helm"]
fn a_base_borrows_only_untracked_archives_of_the_versions_that_it_has_locked() {
    let repo = chart();
    let list =
        |version| format!("dependencies: [{{name: train, version: '{version}', repository: 'oci://example.com'}}]");
    repo.write("top/Chart.yaml", format!("apiVersion: v2\nname: top\nversion: 1.0.0\n{}", list(">0.0.0")));
    let mut helm = std::process::Command::new("helm");
    Run::of(helm.args(["package", "train", "--destination", "top/charts"]).current_dir(repo.root()), "").exits(0);
    crate::delivery::committed(repo.write(".gitignore", "*.tgz\n").write("top/Chart.lock", list("0.0.9")));
    let is_compared = || !repo.muster("plan --base main --chart top").to_string().contains("base could not be checked");
    assert!(is_compared());
    repo.write("top/Chart.lock", list("0.1.0"));
    assert!(!is_compared());
    repo.write("top/Chart.lock", list("0.0.9")).git("add --force top/charts");
    assert!(!is_compared());
}

#[test]
#[ignore = "needs helm and kustomize"]
fn an_overlay_whose_chart_varies_is_not_delivered() {
    let repo = chart();
    repo.write(
        "overlay/kustomization.yaml",
        "{helmGlobals: {chartHome: ..}, helmCharts: [{name: train, releaseName: a}]}",
    );
    repo.muster("render -k overlay").exits(0);
    repo.edit(TEMPLATE, ".Values.tag", "randAlpha 20")
        .muster("render -k overlay")
        .exits(1)
        .says("error[unrepeatable-build]");
}

#[test]
#[ignore = "needs helm"]
fn a_template_sees_the_ignore_file_and_its_rules_spare_a_dependency() {
    let repo = chart();
    let listing =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: {{ .Files.Get \".helmignore\" | quote }} }}";
    repo.write("train/.helmignore", "*.bak\n").write("train/templates/listing.yaml", listing);
    repo.muster("render --chart train").exits(0).says("*.bak");

    let dependency = "{name: train, version: 0.1.0, repository: 'file://../train'}";
    repo.write(
        "top/Chart.yaml",
        format!("{{apiVersion: v2, name: top, version: 1.0.0, dependencies: [{dependency}]}}"),
    );
    repo.write("top/.helmignore", "job.yaml\n").muster("render --emit jobs --chart top").exits(0).says("kind: TFJob");
}

#[test]
#[ignore = "needs helm"]
fn what_a_values_schema_refuses_is_listed_in_one_order() {
    let repo = chart();
    let schema = r#"{"properties": {"tag": {"type": "null"}, "ps": {"type": "null"}, "worker": {"type": "null"}}}"#;
    repo.write("train/values.schema.json", schema);
    let reports = [(); 6].map(|()| repo.muster("check --chart train --no-cache").exits(1).stdout);
    assert!(reports.iter().all(|report| *report == reports[0]), "{reports:#?}");
}

#[test]
#[ignore = "needs helm"]
fn a_file_that_git_ignores_is_no_change_to_a_chart() {
    let repo = chart();
    repo.edit(TEMPLATE, ".Values.tag", ".Files.Glob \"files/**\" | len").write("train/files/a.py", "a");
    crate::delivery::committed(repo.write(".gitignore", "__pycache__/\n"));
    let plan = || repo.muster("plan --base main --chart train --format json").json()["base"].clone();
    let unchanged = plan();
    repo.write("train/files/__pycache__/a.pyc", "a");
    assert_eq!(plan()["changes"], unchanged["changes"]);
    repo.write("train/files/b.py", "b");
    assert_ne!(plan()["changes"], unchanged["changes"]);
}

#[test]
#[ignore = "needs helm"]
fn the_ignore_file_has_the_patterns_of_go() {
    let repo = chart();
    let listing = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  \
        a: 'kept{{ range $name, $_ := .Files.Glob \"f/*\" }} {{ base $name }}{{ end }}.'\n";
    repo.write("train/.helmignore", "[!x].a\n[^x].b\n{x,y}.c\n").write("train/templates/listing.yaml", listing);
    for name in ["!.a", "x.a", "y.a", "x.b", "y.b", "x.c", "{x,y}.c"] {
        repo.write(&format!("train/f/{name}"), "a");
    }
    repo.muster("render --chart train").exits(0).says("kept x.b x.c y.a.");
}
