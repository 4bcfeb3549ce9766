//! The objects of the queueing systems, and Kueue's labels and annotations on a job.

use serde_json::Value;

use crate::support::jobs::{TRAIN, annotated};
use crate::support::{Repo, replaced};

/// Each case is a file, and the words of its error if it has one.
#[track_caller]
fn assert_errors<'a>(cases: impl Iterator<Item = (String, Option<&'a str>)>) {
    let (repo, cases) = (Repo::new(), cases.collect::<Vec<_>>());
    cases.iter().enumerate().for_each(|(at, (text, _))| _ = repo.write(&format!("{at}.yaml"), text));
    let report = repo.muster("check --each-file --allow-empty --format json").json();
    for (at, (text, wanted)) in cases.iter().enumerate() {
        let is_own = |found: &&Value| {
            found["file"] == format!("{at}.yaml") && (found["group"] != "pitfall" || found["rule"] == "not-checked")
        };
        let own = report["diagnostics"].as_array().unwrap().iter().filter(is_own);
        let messages: Vec<_> = own.map(|found| found["message"].as_str().unwrap()).collect();
        assert!(
            wanted.map_or(messages.is_empty(), |words| messages.iter().any(|it| it.contains(words))),
            "{text}\n{messages:?}"
        );
    }
}

#[test]
fn objects_are_refused_as_their_crds_and_webhooks_refuse_them() {
    let parent = "{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: parent}, spec: {capability: {cpu: 8}, deserved: {cpu: 4}}}";
    assert_errors(include_str!("queues.txt").lines().filter(|line| !line.starts_with('#')).map(|line| {
        let (object, words) = line.split_once(" => ").map_or((line, None), |(object, words)| (object, Some(words)));
        let [version, kind, rest] = object.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        (format!("apiVersion: {version}\nkind: {kind}\nmetadata: {{name: own}}\n{rest}\n---\n{parent}\n"), words)
    }));
}

#[test]
fn annotations_are_refused_as_kueue_refuses_them() {
    let on_pods = |annotations: &str| {
        let annotations = annotations.replace('~', "kueue.x-k8s.io/podset-");
        replaced(
            TRAIN,
            "      template:\n",
            &format!("      template:\n        metadata: {{annotations: {{{annotations}}}}}\n"),
        )
    };
    let layers = |sizes: [u32; 2]| {
        let [rack, host] = sizes;
        on_pods(&format!(
            r#"~slice-required-topology-constraints: '[{{"topology": "rack", "size": {rack}}}, {{"topology": "host", "size": {host}}}]'"#
        ))
    };
    let cases = [
        (on_pods("~required-topology: rack, ~slice-required-topology: host, ~slice-size: '2'"), None),
        (on_pods("~slice-size: '2'"), Some("with no `podset-slice-required-topology`")),
        (on_pods("~unconstrained-topology: 'yes'"), Some("not a boolean")),
        (on_pods("~required-topology: a b"), Some("the level `a b`")),
        (on_pods("~group-name: a"), Some("with no `podset-required-topology`")),
        (layers([2, 1]), None),
        (layers([1, 2]), Some("do not divide")),
        (annotated(TRAIN, "kueue.x-k8s.io/elastic-job: 'true'"), Some("cannot be elastic")),
        (annotated(TRAIN, "kueue.x-k8s.io/admission-gated-by: example.com/a, example.com/b"), None),
        (annotated(TRAIN, "kueue.x-k8s.io/admission-gated-by: budget"), Some("not a list of admission gates")),
    ];
    assert_errors(cases.into_iter());
}

#[test]
fn a_limit_range_in_the_repo_bounds_ratios_whole_pods_and_claims() {
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a, namespace: team-a}, spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Ti}}}}";
    let job = replaced(TRAIN, "limits: {", "requests: {memory: 1Gi}\n                limits: {memory: 4Gi, ");
    let under = |item: &str| {
        format!(
            "{job}---\n{claim}\n---\n{{apiVersion: v1, kind: LimitRange, metadata: {{name: a, namespace: team-a}}, spec: {{limits: [{item}]}}}}"
        )
    };
    let cases = [
        ("{type: Container, maxLimitRequestRatio: {memory: 4}}", None),
        ("{type: Container, maxLimitRequestRatio: {memory: 3.9}}", Some("at most 3.9 times its request")),
        ("{type: Pod, max: {memory: 4Gi}}", None),
        ("{type: Pod, max: {cpu: 8}}", Some("at most 8 `cpu`")),
        ("{type: PersistentVolumeClaim, max: {storage: 1Ti}}", None),
        ("{type: PersistentVolumeClaim, min: {storage: 2Ti}}", Some("so the claim is refused")),
    ];
    assert_errors(cases.into_iter().map(|(item, words)| (under(item), words)));
}
