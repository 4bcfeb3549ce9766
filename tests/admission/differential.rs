//! muster's verdicts on Pods and policies, against those of a real API server.
//!
//! `MUSTER_TEST_EFFORT` multiplies the cases, and `MUSTER_TEST_SEED` picks them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::grammar::Grammar;
use super::{binding, demanding_all_of, namespace, policy};
use crate::support::control_plane::{ControlPlane, wait_until};
use crate::support::dry_run::DryRun;
use crate::support::jobs::list;
use crate::support::{Repo, assert_current, setting};

const EXPRESSIONS: &str = include_str!("expressions.txt");

/// A Pod template in a namespace, with the policy and the binding that only it is subject to.
struct Case {
    name: String,
    namespace: String,
    template: Value,
    policy: Option<[Value; 2]>,
}

impl Case {
    fn new(number: usize, namespace: &str, mut template: Value) -> Self {
        let name = format!("c{number}");
        template["metadata"]["labels"] = json!({ "case": name });
        Self { name, namespace: namespace.into(), template, policy: None }
    }

    /// The objects get these fields in their `spec`.
    fn under(self, of_policy: Value, mut of_binding: Value) -> Self {
        of_binding["matchResources"]["objectSelector"] = json!({ "matchLabels": { "case": self.name } });
        Self { policy: Some([policy(&self.name, of_policy), binding(&self.name, of_binding)]), ..self }
    }

    fn with_expression(self, expression: &str) -> Self {
        self.under(json!({ "validations": [{ "expression": expression }] }), json!({}))
    }

    fn pod(&self) -> Value {
        let mut pod = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": self.template["metadata"], "spec": self.template["spec"] });
        (pod["metadata"]["name"], pod["metadata"]["namespace"]) = (json!(self.name), json!(self.namespace));
        pod
    }

    fn job(&self) -> Value {
        let metadata = json!({ "name": self.name, "namespace": self.namespace, "labels": { "job": "yes" } });
        json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": { "template": self.template } })
    }
}

/// One word for what became of a case, and the message that goes with it.
type Verdict = (&'static str, String);

fn judged(message: &str, failure: &str) -> Verdict {
    let word = if message.contains(failure) || message.contains("failed to configure") { "fails" } else { "denies" };
    (word, message.into())
}

fn ask_muster(shared: &[Value], cases: &[Case]) -> Vec<Verdict> {
    let repo = Repo::new();
    repo.write("shared.json", list(shared.to_vec()));
    for case in cases {
        repo.write(&format!("{}.json", case.name), case.job().to_string());
        case.policy
            .iter()
            .for_each(|policy| _ = repo.write(&format!("{}-policy.json", case.name), list(policy.clone())));
    }
    let report = repo.muster("check --format json --allow pitfall").json();
    assert_eq!(report["summary"]["jobs"], cases.len());
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    for found in report["diagnostics"].as_array().unwrap() {
        by_file.entry(found["file"].as_str().unwrap()).or_default().push(found);
    }
    let verdict = |case: &Case| {
        let of = |suffix: &str| by_file.get(format!("{}{suffix}", case.name).as_str()).into_iter().flatten();
        let message = |found: &Value| found["message"].as_str().unwrap().to_owned();
        if let Some(found) = of("-policy.json").next() {
            return ("refused", message(found));
        }
        match of(".json").min_by_key(|found| (found["group"] != "invalid", found["severity"] != "error")) {
            None => ("holds", String::new()),
            Some(found) if found["group"] == "invalid" => ("invalid", message(found)),
            Some(found) if found["severity"] == "error" => judged(&message(found), "it fails ("),
            Some(found) => (if found["severity"] == "warning" { "warns" } else { "unknown" }, message(found)),
        }
    };
    cases.iter().map(verdict).collect()
}

fn start(shared: &[Value]) -> ControlPlane {
    let plane = ControlPlane::start();
    plane.kubectl("apply --server-side -f -", &list(shared.to_vec())).exits(0);
    let namespaces = plane.list("namespaces").len();
    wait_until("each namespace has its account", || plane.list("serviceaccounts -A").len() >= namespaces);
    plane
}

fn ask_server(plane: &ControlPlane, cases: &[Case]) -> Vec<Verdict> {
    let server = DryRun::on(plane);
    // The server takes in all policies at once, so they are in force when one that came after them is.
    let last = Case::new(cases.len(), "default", plain_template()).under(
        json!({ "paramKind": { "apiVersion": "v1", "kind": "ConfigMap" }, "validations": [{ "expression": "false" }] }),
        json!({ "paramRef": { "name": "absent", "parameterNotFoundAction": "Deny" } }),
    );
    let store = |case: &Case| case.policy.iter().flatten().find_map(|object| server.create(object, "").err());
    let refusals: Vec<_> = cases.iter().chain([&last]).map(store).collect();
    wait_until("the policies are in force", || {
        server.create(&last.pod(), "dryRun=All").is_err_and(|message| message.contains("no params found"))
    });
    let verdict = |(case, refusal): (&Case, Option<String>)| match (refusal, server.create(&case.pod(), "dryRun=All")) {
        (Some(message), _) => ("refused", message),
        // muster is given the Pod in a Job, and the server asks more of a template than of a Pod.
        _ if let Err(message) = server.create(&case.job(), "dryRun=All") => ("invalid", message),
        (_, Ok((_, warnings))) => {
            let warning =
                warnings.into_iter().find(|text| text.contains("PodSecurity") || text.contains("AdmissionPolicy"));
            warning.map_or(("holds", String::new()), |text| ("warns", text))
        }
        (_, Err(message)) if message.contains("PodSecurity") || message.contains("AdmissionPolicy") => {
            judged(&message, "resulted in error")
        }
        (_, Err(message)) => ("invalid", message),
    };
    cases.iter().zip(refusals).map(verdict).collect()
}

/// Compares the two, and demands that each of `expected` is the verdict on one case in fifty at least.
fn assert_agreement(cases: &[Case], theirs: &[Verdict], ours: &[Verdict], expected: &[&str]) {
    let mut counts = BTreeMap::<_, usize>::new();
    theirs.iter().for_each(|(word, _)| *counts.entry(*word).or_default() += 1);
    let differing = cases.iter().zip(theirs.iter().zip(ours)).filter(|(_, (theirs, ours))| theirs.0 != ours.0);
    let describe = |(case, (theirs, ours)): (&Case, (&Verdict, &Verdict))| {
        let policy =
            case.policy.iter().flatten().map(|object| object["spec"].to_string()).collect::<Vec<_>>().join("\n");
        format!("{policy}\nin {}: {}\n  server: {theirs:?}\n  muster: {ours:?}\n", case.namespace, case.template)
    };
    let disagreements: Vec<_> = differing.map(describe).collect();
    eprintln!("{} cases, {counts:?}, {} disagreements", cases.len(), disagreements.len());
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!(expected.iter().all(|word| counts.get(word).is_some_and(|count| count * 50 >= cases.len())), "{counts:?}");
}

fn plain_template() -> Value {
    let container =
        json!({ "name": "main", "image": "example.com/a:1", "resources": { "limits": { "nvidia.com/gpu": 1 } } });
    json!({ "spec": { "restartPolicy": "Never", "containers": [container] } })
}

fn generator() -> (Grammar, usize) {
    (Grammar::new(setting("MUSTER_TEST_SEED", 1)), setting("MUSTER_TEST_EFFORT", 1))
}

/// Each line has the server's verdict in its first eight columns.
fn listed_cases() -> Vec<Case> {
    let case =
        |(number, line): (usize, &str)| Case::new(number, "default", plain_template()).with_expression(&line[8..]);
    EXPRESSIONS.lines().enumerate().map(case).collect()
}

#[test]
fn expressions_have_their_recorded_verdicts() {
    let cases = listed_cases();
    let recorded: Vec<_> = EXPRESSIONS.lines().map(|line| (line[..8].trim(), String::new())).collect();
    assert_agreement(
        &cases,
        &recorded,
        &ask_muster(&[namespace("default", json!({}))], &cases),
        &["holds", "denies", "fails", "refused"],
    );
}

#[test]
#[ignore = "needs etcd, kube-apiserver 1.34 and kubectl"]
fn the_recorded_verdicts_on_expressions_are_those_of_an_api_server() {
    let verdicts = ask_server(&ControlPlane::start(), &listed_cases());
    let lines = EXPRESSIONS.lines().zip(verdicts).map(|(line, (word, _))| format!("{word:8}{}\n", &line[8..]));
    assert_current("tests/admission/expressions.txt", &lines.collect::<String>());
}

#[test]
#[ignore = "needs etcd, kube-apiserver 1.34 and kubectl"]
fn pod_security_is_that_of_an_api_server() {
    let (mut grammar, effort) = generator();
    let mut shared = Vec::new();
    for (mode, level) in
        [("enforce", "baseline"), ("enforce", "restricted"), ("warn", "restricted"), ("enforce", "privileged")]
    {
        let versions =
            ["v1.0", "v1.8", "v1.18", "v1.19", "v1.22", "v1.23", "v1.27", "v1.29", "v1.31", "v1.32", "v1.33", "v1.40"];
        for version in
            ["latest"].iter().chain(&versions).take(if mode == "warn" || level == "privileged" { 1 } else { 13 })
        {
            let key = format!("pod-security.kubernetes.io/{mode}");
            let name = format!("{mode}-{level}-{}", version.replace('.', "-"));
            shared.push(namespace(&name, json!({ &key: level, format!("{key}-version"): version })));
        }
    }
    let case = |number: usize| {
        Case::new(number, shared[number % shared.len()]["metadata"]["name"].as_str().unwrap(), grammar.json("$pod"))
    };
    let cases: Vec<_> = (0..1000 * effort).map(case).collect();
    let (mut theirs, ours) = (ask_server(&start(&shared), &cases), ask_muster(&shared, &cases));
    // Pod Security has its say before the Pod is validated, and muster stops at an invalid Pod.
    let is_refused_twice = |theirs: &Verdict, ours: &Verdict| (theirs.0, ours.0) == ("denies", "invalid");
    theirs
        .iter_mut()
        .zip(&ours)
        .filter(|(theirs, ours)| is_refused_twice(theirs, ours))
        .for_each(|(theirs, _)| theirs.0 = "invalid");
    assert_agreement(&cases, &theirs, &ours, &["holds", "denies"]);
}

#[test]
#[ignore = "needs etcd, kube-apiserver 1.34 and kubectl"]
fn generated_policies_decide_as_on_an_api_server() {
    let (mut grammar, effort) = generator();
    let params = |name: &str, most: &str| {
        let metadata = json!({ "name": name, "namespace": "gpu", "labels": { "limits": "gpu" } });
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": { "most": most, "registry": "example.com/" } })
    };
    let shared = [
        namespace("gpu", json!({ "tier": "gpu" })),
        namespace("cpu", json!({})),
        params("loose", "8"),
        params("tight", "1"),
    ];
    let case = |number: usize| {
        let mut of_policy = grammar.json(
            r#"{"failurePolicy": $failurePolicy, "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
                "matchConstraints": {$rarely("excludeResourceRules": [$rule],) "resourceRules": [$rule]}}"#,
        );
        of_policy["variables"] = json!([{ "name": "first", "expression": grammar.text("$bool") }]);
        of_policy["validations"] = json!([{ "expression": grammar.text("<$bool|$bool|variables.first != ($bool)>") }]);
        let conditions = (0..grammar.random.usize(..8).saturating_sub(5))
            .map(|at| json!({ "name": format!("n{at}"), "expression": grammar.text("$bool") }));
        of_policy["matchConditions"] = conditions.collect();
        let of_binding = grammar.json(
            r#"{$mostly("paramRef": $paramRef,) "validationActions": $actions, "matchResources": {"namespaceSelector": $namespaces}}"#,
        );
        Case::new(number, ["gpu", "gpu", "cpu"][number % 3], grammar.json("$pod")).under(of_policy, of_binding)
    };
    let cases: Vec<_> = (0..500 * effort).map(case).collect();
    // With several params, which objection comes first is left to chance.
    let plain = |(word, message): Verdict| (if word == "fails" { "denies" } else { word }, message);
    let [theirs, ours] = [ask_server(&start(&shared), &cases), ask_muster(&shared, &cases)]
        .map(|all| all.into_iter().map(plain).collect::<Vec<_>>());
    assert_agreement(&cases, &theirs, &ours, &["holds", "denies", "warns"]);
}

#[test]
#[ignore = "needs etcd, kube-apiserver 1.34 and kubectl"]
fn a_policy_sees_the_pod_that_an_api_server_stores() {
    let (mut grammar, effort) = generator();
    let plane = ControlPlane::start();
    let server = DryRun::on(&plane);
    let case = |number: usize| {
        let case = Case::new(number, "default", grammar.json("$pod"));
        let (stored, _) = server.create(&case.pod(), "dryRun=All").ok()?;
        Some(case.under(json!({ "validations": demanding_all_of("object.spec", &stored["spec"]) }), json!({})))
    };
    let cases: Vec<_> = (0..60 * effort).filter_map(case).collect();
    assert_agreement(&cases, &vec![("holds", String::new()); cases.len()], &ask_muster(&[], &cases), &["holds"]);
}
