use serde_json::{Value, json};

use super::{URL, apps, indented, platform, workers};
use crate::sources::places;
use crate::support::{Repo, project};

/// `head` starts at line 5. The template gives the chart `source`.
fn set(head: &str, name: &str, source: &str) -> String {
    format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {{name: runs}}\nspec:\n{}  template:\n    \
         metadata: {{name: '{name}'}}\n    spec:\n      destination: {{name: in-cluster, namespace: ml}}\n      source:\n        \
         repoURL: {URL}\n        path: train\n{}",
        indented(head, 2),
        indented(source, 8)
    )
}

#[test]
#[ignore = "needs helm"]
fn a_finding_lands_on_the_parameter_that_the_template_prints() {
    let head = format!("goTemplate: true\ngenerators:\n- git: {{repoURL: '{URL}', files: [{{path: 'runs/*.yaml'}}]}}");
    for helm in [
        "values: |\n    workers: 2\n    memory: {{ .memory }}",
        "parameters: [{name: memory, value: '{{ .memory | trim }}'}]",
    ] {
        let repo = platform();
        repo.write("set.yaml", set(&head, "{{ .name }}", &format!("helm:\n  {helm}")));
        repo.write("runs/a.yaml", "name: a\nmemory: 1Gi\n").write("runs/b.yaml", "name: b\nmemory: 1GB\n");
        assert_eq!(places(&repo, ""), ["runs/b.yaml:2 invalid-quantity"], "{helm}");
    }
}

#[test]
#[ignore = "needs helm"]
fn selectors_and_a_generators_own_template_apply() {
    let head = "generators:\n- list: {elements: [{name: a, tier: gpu}, {name: b, tier: cpu}]}\n  selector: {matchLabels: {tier: gpu}}\n\
                - list:\n    elements: [{name: c}]\n    template: {metadata: {}, spec: {source: {helm: {values: 'workers: 9'}}}}";
    let repo = platform();
    repo.write("set.yaml", set(head, "{{name}}", "helm: {values: 'workers: 2'}"));
    assert_eq!(apps(&repo), ["a", "c"]);
    assert_eq!([workers(&repo, "a"), workers(&repo, "c")], [2, 9]);
}

#[test]
fn what_stops_the_controller_is_an_error() {
    let go =
        "goTemplate: true\ngoTemplateOptions: [missingkey=error]\ngenerators: [{list: {elements: [{n: 1}, {n: 1}]}}]";
    let go = &go.replace("{n:", "{run:");
    for (head, name, words) in [
        (&go[..], "{{ .absent }}", "there is no parameter `absent`"),
        ("generators: [{list: {elements: [{run: Exp_1}]}}]", "{{run}}", "refuses an Application named `Exp_1`"),
        (go, "a{{ .run }}", "two Applications the name `a1`"),
        (go, "{{ if eq .run 1 }}a{{ end }}", "cannot compare"),
        ("generators: [{list: {elements: [{run: 1}]}}]", "a", "has to be a string"),
        ("generators: [{matrix: {generators: [{list: {elements: []}}]}}]", "a", "exactly two"),
    ] {
        platform()
            .write("set.yaml", set(head, name, ""))
            .muster("check --format concise")
            .exits(1)
            .says("set.yaml:")
            .says(words);
    }
}

#[test]
fn what_only_argo_cd_can_work_out_is_unchecked() {
    for (head, name, words) in [
        ("generators: [{clusters: {}}]", "{{name}}", "`clusters` generator"),
        ("goTemplate: true\ngenerators: [{list: {elements: [{a: b}]}}]", "{{ uuidv4 }}", "`uuidv4`"),
    ] {
        let repo = platform();
        repo.write("set.yaml", set(head, name, "helm: {valuesObject: {limits: {nvidia.com/gpu: 8}}}"));
        repo.muster("check --allow-empty --format concise").exits(0).says("unchecked").says(words);
    }
}

/// A set whose one app has `template` for its name.
fn named_by(template: &str, parameters: &Value) -> Repo {
    let source = json!({ "repoURL": URL, "path": "jobs", "helm": { "values": "nvidia.com/gpu: 1" } });
    let template = json!({ "metadata": { "name": template }, "spec": { "source": source } });
    let spec =
        json!({ "goTemplate": true, "generators": [{ "list": { "elements": [parameters] } }], "template": template });
    let set = json!({ "apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": { "name": "set" }, "spec": spec });
    let repo = Repo::new();
    repo.write("set.yaml", set.to_string());
    repo
}

/// Helm, which has the same language and functions, gave each answer. A null means that it failed.
#[test]
fn templates_print_what_go_printed() {
    let recorded = std::fs::read_to_string(project("fixtures/recorded/go-templates.json")).unwrap();
    let recorded: Value = serde_json::from_str(&recorded).unwrap();
    for case in recorded["cases"].as_array().unwrap() {
        let repo = named_by(case[0].as_str().unwrap(), &recorded["parameters"]);
        match case[1].as_str() {
            Some(answer) => assert_eq!(apps(&repo), [answer], "{}", case[0]),
            None => _ = repo.muster("check --format concise").exits(1).says("this template fails"),
        }
    }
}

#[test]
fn a_template_that_outgrows_the_limits_is_unchecked() {
    let nested = format!("{{{{ {}1{} }}}}", "(".repeat(10_000), ")".repeat(10_000));
    for template in [
        "{{ repeat 999999999999 \"a\" }}",
        "{{ range 99999 }}{{ range 99999 }}{{ end }}{{ end }}",
        "{{ $l := list }}{{ range 999 }}{{ $l = list $l $l }}{{ end }}",
        &nested,
    ] {
        named_by(template, &json!({ "a": 1 })).muster("check --allow-empty --format concise").exits(0).says("room for");
    }
}
