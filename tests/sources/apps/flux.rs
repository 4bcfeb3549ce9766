use super::{apps, indented, platform, workers};
use crate::sources::{JOB, places};
use crate::support::labels;

/// `more` goes on from line 8.
fn kustomization(name: &str, path: &str, more: &str) -> String {
    format!(
        "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: {name}, namespace: flux-system}}\n\
         spec:\n  sourceRef: {{kind: GitRepository, name: flux-system}}\n  path: {path}\n  prune: true\n{}",
        indented(more, 2)
    )
}

/// `more` goes on from line 6.
fn release(more: &str) -> String {
    format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: run, namespace: ml}}\nspec:\n  \
         chart: {{spec: {{chart: train, sourceRef: {{kind: GitRepository, name: flux-system}}}}}}\n{}",
        indented(more, 2)
    )
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_finding_lands_on_the_line_that_gave_a_release_its_value() {
    let generator = "resources: [run.yaml]\nconfigMapGenerator: [{name: v, files: [values.yaml], options: {disableNameSuffixHash: true}}]";
    let patch = "postRenderers:\n- kustomize:\n    patches:\n    - target: {kind: TFJob}\n      patch: |\n        - op: replace\n          \
                 path: /spec/tfReplicaSpecs/Worker/replicas\n          value: -2";
    for (more, place) in [
        ("values:\n  workers: 2\n  memory: 4GB", "ml/run.yaml:8 invalid-quantity"),
        ("valuesFrom: [{kind: ConfigMap, name: v}]", "ml/values.yaml:2 invalid-quantity"),
        (patch, "ml/run.yaml:13 invalid-replicas"),
    ] {
        let repo = platform();
        repo.write("sync.yaml", kustomization("ml", "ml", "targetNamespace: ml"))
            .write("ml/kustomization.yaml", generator);
        repo.write("ml/run.yaml", release(more)).write("ml/values.yaml", "workers: 8\nmemory: 8GB\n");
        assert_eq!(places(&repo, ""), [place], "{more}");
    }
}

#[test]
#[ignore = "needs kustomize"]
fn variables_come_from_a_config_map_that_a_sibling_applies() {
    let repo = platform();
    let from = "targetNamespace: ml\npostBuild: {substituteFrom: [{kind: ConfigMap, name: sizes}]}";
    for (cluster, memory) in [("dev", "1Gi"), ("prod", "1GB")] {
        let sizes = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: sizes}}\ndata:\n  MEMORY: {memory}\n");
        repo.write(&format!("clusters/{cluster}/a.yaml"), kustomization("jobs", "jobs", from));
        repo.write(
            &format!("clusters/{cluster}/b.yaml"),
            kustomization("sizes", &format!("sizes/{cluster}"), "targetNamespace: flux-system"),
        );
        repo.write(&format!("sizes/{cluster}/sizes.yaml"), sizes);
    }
    repo.write("jobs/job.yaml", JOB.replace("4Gi", "${MEMORY}"));
    assert_eq!(apps(&repo), ["clusters/dev/jobs", "clusters/dev/sizes", "clusters/prod/jobs", "clusters/prod/sizes"]);
    assert_eq!(places(&repo, ""), ["sizes/prod/sizes.yaml:5 invalid-quantity"]);
}

#[test]
#[ignore = "needs kustomize"]
fn a_job_that_needs_a_variable_of_the_cluster_is_judged_around_it() {
    let repo = platform();
    let from = "targetNamespace: ml\npostBuild: {substituteFrom: [{kind: Secret, name: private}]}";
    repo.write("sync.yaml", kustomization("jobs", "jobs", from)).write("jobs/a.yaml", JOB.replace("4Gi", "${MEMORY}"));
    repo.write("jobs/b.yaml", JOB.replace("name: train", "name: other").replace("4Gi", "${SPARE:=4GB}"));
    repo.write("jobs/c.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\ndata:\n  token: ${TOKEN}\n");
    assert_eq!(places(&repo, ""), ["jobs/b.yaml:16 invalid-quantity"]);
    repo.muster("check --verbose").says("1 file with unknown values").says("built as a part of jobs");
    repo.remove("jobs/b.yaml").edit("jobs/a.yaml", "image:", "imag:").muster("check").exits(1).says("`imag`");
}

#[test]
#[ignore = "needs kustomize"]
fn a_number_that_loses_its_quotes_is_explained_and_the_advice_works() {
    let repo = platform();
    repo.write(
        "sync.yaml",
        kustomization("jobs", "jobs", "targetNamespace: ml\npostBuild: {substitute: {EPOCHS: '3', q: '\"'}}"),
    );
    repo.write("jobs/a.yaml", format!("{JOB}              env: [{{name: EPOCHS, value: \"${{EPOCHS}}\"}}]\n"));
    repo.muster("check --format concise").exits(1).says("becomes a number").says("${q}${NAME}${q}");
    repo.edit("jobs/a.yaml", "${EPOCHS}", "${q}${EPOCHS}${q}").muster("check").exits(0);
}

#[test]
fn a_plain_folder_needs_no_kustomize_and_heeds_sourceignore() {
    let repo = platform();
    repo.write("sync.yaml", kustomization("jobs", "jobs", "")).write("jobs/.sourceignore", "drafts/\n");
    repo.write("jobs/a.yaml", JOB.replace("name: train", "name: train\n  namespace: ml"))
        .write("jobs/x/drafts/b.yaml", "a: 1");
    assert_eq!(labels(&repo.objects("--target jobs")), ["TFJob/train"]);
    assert_eq!(workers(&repo, "jobs"), 3);
}

#[test]
#[ignore = "needs helm"]
fn a_release_applies_no_hook_for_a_delete_and_has_the_dependencies_of_its_repo() {
    let repo = platform();
    let hook = |name: &str| {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, annotations: {{helm.sh/hook: {name}}}}}\n")
    };
    repo.write("common/Chart.yaml", "{apiVersion: v2, name: common, version: 1.0.0}");
    repo.write("common/templates/a.yaml", hook("pre-install")).write("common/templates/b.yaml", hook("pre-delete"));
    repo.edit(
        "train/Chart.yaml",
        "}",
        ", dependencies: [{name: common, version: 1.0.0, repository: 'file://../common'}]}",
    );
    let mut made = labels(&repo.write("run.yaml", release("")).objects("--target run"));
    made.sort();
    assert_eq!(made, ["ConfigMap/pre-install", "TFJob/run"]);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn flux_gets_no_link_and_nothing_that_its_source_leaves_out() {
    let source =
        "apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: flux-system}\nspec:\n  url: ";
    let with_source = |more: &str| {
        let repo = platform();
        repo.write("source.yaml", format!("{source}{}\n  {more}\n", super::URL));
        repo.write("base/job.yaml", JOB).write("base/kustomization.yaml", "resources: [job.yaml]");
        repo.write("sync.yaml", kustomization("jobs", "jobs", "targetNamespace: ml"));
        repo.write("jobs/kustomization.yaml", "resources: [../base]");
        repo
    };
    with_source("ignore: \"/*\\n!/jobs\"").muster("check").exits(1).says("its source ignores it");
    with_source("sparseCheckout: [jobs]").muster("check").exits(1).says("only other folders");
    assert_eq!(workers(&with_source("ignore: \"*.yaml\\n!/jobs\\n!/base/\""), "jobs"), 3);

    let repo = with_source("ignore: job.yaml");
    std::os::unix::fs::symlink(
        "../base/kustomization.yaml",
        repo.remove("jobs/kustomization.yaml").path("jobs/link.yaml"),
    )
    .unwrap();
    repo.write("jobs/run.yaml", release("")).write("train/templates/other.yaml", JOB);
    assert_eq!(labels(&repo.objects("--target jobs")), ["HelmRelease/run"]);
    assert_eq!(labels(&repo.objects("--target run")), ["TFJob/train"]);
}

#[test]
fn an_artifact_that_is_copied_from_folders_is_read_from_those() {
    let repo = platform();
    let generator = "apiVersion: source.extensions.fluxcd.io/v1beta1\nkind: ArtifactGenerator\nmetadata: {name: a}\nspec:\n  \
                     sources: [{alias: all, kind: GitRepository, name: flux-system}]\n  \
                     artifacts: [{name: ml, copy: [{from: '@all/teams/ml/jobs/**', to: '@artifact/jobs/'}]}]";
    let sync =
        kustomization("jobs", "./jobs", "").replace("GitRepository, name: flux-system", "ExternalArtifact, name: ml");
    repo.write("artifacts.yaml", generator).write("sync.yaml", sync);
    repo.write("teams/ml/jobs/a.yaml", JOB.replace("name: train", "name: train\n  namespace: ml"));
    assert_eq!(workers(&repo, "jobs"), 3);
}

/// A case is contested if `ChartValuesFromReferences` of Flux's chartutil 1.27.0 gives another value at the last path.
#[test]
#[ignore = "needs helm"]
fn a_target_path_wins_and_gets_a_warning_where_the_code_of_flux_lets_it_lose() {
    // A reference is `PATH=VALUE`, or else a file of values.
    let cases: [(&str, &[&str], &str, bool); 10] = [
        ("{a: inline}", &["a=target"], r#"{"a":"target"}"#, true),
        ("{m: {a: inline}}", &["m.a=target"], r#"{"m":{"a":"target"}}"#, false),
        ("{m: {a: inline}}", &["m: {b: file}", "m.a=target"], r#"{"m":{"a":"target","b":"file"}}"#, true),
        ("{m: {a: inline, b: inline}}", &["m.a=target", "m.b=target"], r#"{"m":{"a":"target","b":"target"}}"#, true),
        ("{m: {b: inline}}", &["m.a=target", "m: {a: file}"], r#"{"m":{"a":"target","b":"inline"}}"#, false),
        ("{}", &["m.a=target", "m: {a: file}"], r#"{"m":{"a":"target"}}"#, true),
        ("{}", &["m: {a: file}", "m.a=target"], r#"{"m":{"a":"target"}}"#, false),
        ("{l: [inline]}", &["l[0]=target"], r#"{"l":["target"]}"#, false),
        ("{l: [inline]}", &["l[1]=target"], r#"{"l":["inline","target"]}"#, true),
        ("{m: {a: inline}}", &["m.a=first", "m.a=second"], r#"{"m":{"a":"second"}}"#, true),
    ];
    let repo = platform();
    let template =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {all: {{ toJson .Values | quote }} } }";
    repo.remove("train/values.yaml")
        .write("train/templates/job.yaml", JOB)
        .write("train/templates/values.yaml", template);
    repo.write("sync.yaml", kustomization("ml", "ml", "targetNamespace: ml"));
    for (inline, references, expected, is_contested) in cases {
        let (mut data, mut from) = (serde_json::Map::new(), Vec::new());
        for (at, reference) in references.iter().enumerate() {
            let (path, value) = reference.split_once('=').unwrap_or(("", reference));
            data.insert(format!("k{at}"), value.into());
            from.push(format!("{{kind: ConfigMap, name: v, valuesKey: k{at}, targetPath: '{path}'}}"));
        }
        let values =
            serde_json::json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "v" }, "data": data });
        repo.write("ml/values.yaml", values.to_string());
        repo.write("ml/run.yaml", release(&format!("values: {inline}\nvaluesFrom: [{}]", from.join(", "))));
        let run = repo.muster("render --target run --format json").exits(0);
        assert_eq!(run.json()["items"][0]["data"]["all"], expected, "{inline} {references:?}");
        assert_eq!(run.stderr.contains("contested-target-path"), is_contested, "{inline} {references:?}");
    }
}
