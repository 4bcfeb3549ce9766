//! What a policy sees beside the object: the request, the Namespace, its params and the old object. The verdicts in
//! `requests.txt` hold for muster, and for a real API server.

use serde_json::{Value, json};

use super::{binding, check, namespace, policy, under};
use crate::delivery::committed;
use crate::support::control_plane::{ControlPlane, wait_until};
use crate::support::jobs::list;

struct RequestCase {
    line: &'static str,
    operation: &'static str,
    object: Value,
    /// The policy and its binding, which select only this object.
    rule: [Value; 2],
}

fn object(name: &str) -> Value {
    let metadata = json!({ "name": name, "namespace": "team-a" });
    match name {
        "data" => json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": { "key": "v" } }),
        "role" => {
            json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": { "name": name } })
        }
        "old-budget" => json!({ "apiVersion": "example.com/v1beta1", "kind": "Budget", "metadata": metadata }),
        "budget" => {
            let metadata = json!({ "name": name, "namespace": "team-a", "annotations": {} });
            json!({ "apiVersion": "example.com/v1", "kind": "Budget", "metadata": metadata })
        }
        _ => namespace(name, json!({})),
    }
}

/// A CRD and a Namespace, and then the params.
fn shared() -> [Value; 4] {
    let schema = json!({ "type": "object", "properties": { "most": { "type": "integer", "default": 4 } } });
    let version = |name: &str| json!({ "name": name, "served": true, "storage": name == "v1", "schema": { "openAPIV3Schema": schema } });
    let names = json!({ "kind": "Budget", "plural": "budgets" });
    let spec = json!({ "group": "example.com", "scope": "Namespaced", "names": names, "versions": [version("v1"), version("v1beta1")] });
    let metadata = json!({ "name": "params", "namespace": "team-a" });
    [
        json!({ "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": { "name": "budgets.example.com" }, "spec": spec }),
        namespace("team-a", json!({})),
        json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": { "key": "v" } }),
        json!({ "apiVersion": "example.com/v1", "kind": "Budget", "metadata": metadata }),
    ]
}

fn cases() -> Vec<RequestCase> {
    let mut cases = Vec::<RequestCase>::new();
    for line in include_str!("requests.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if line.starts_with(' ') {
            cases.last_mut().unwrap().rule[1]["spec"]["paramRef"] = line.parse().unwrap();
            continue;
        }
        let [operation, object_name, fields] = line[8..].splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let (name, mut object, mut fields) =
            (format!("c{}", cases.len()), object(object_name), fields.parse::<Value>().unwrap());
        object["metadata"]["labels"] = json!({ "case": name });
        // These are stored beforehand, side by side.
        if operation != "CREATE" {
            object["metadata"]["name"] = json!(name);
        }
        let resources = json!(["configmaps", "clusterroles", "namespaces", "budgets"]);
        let rule =
            json!({ "apiGroups": ["*"], "apiVersions": ["v1"], "operations": [operation], "resources": resources });
        fields["matchConstraints"] =
            json!({ "resourceRules": [rule], "objectSelector": { "matchLabels": { "case": name } } });
        if fields["validations"].is_null() {
            fields["validations"] = json!([{ "expression": "true" }]);
        }
        cases.push(RequestCase { line, operation, object, rule: [policy(&name, fields), binding(&name, json!({}))] });
    }
    cases
}

impl RequestCase {
    /// The object as the operation sends it.
    fn sent(&self) -> String {
        let mut object = self.object.clone();
        if self.operation == "UPDATE" {
            object["metadata"]["annotations"] = json!({ "edited": "yes" });
        }
        object.to_string()
    }
}

/// `judge` gives a verdict, and the words that it comes from.
fn assert_verdicts(judge: impl Fn(&RequestCase) -> (&'static str, String)) {
    let differs = |case: &RequestCase| {
        let (verdict, words) = judge(case);
        (!case.line.starts_with(verdict)).then(|| format!("{}\n{verdict}: {words}", case.line))
    };
    let differences: Vec<_> = cases().iter().filter_map(differs).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn requests_have_their_recorded_verdicts() {
    assert_verdicts(|case| {
        let repo = under(shared().into_iter().chain(case.rule.clone()));
        repo.write("object.json", case.object.to_string());
        let run = match case.operation {
            "CREATE" => check(&repo, ""),
            "UPDATE" => committed(&repo).write("object.json", case.sent()).muster("plan --base main"),
            _ => committed(&repo).remove("object.json").muster("plan --base main"),
        };
        let report = run.to_string();
        let signs = [
            ("invalid-expression", "refused"),
            ("not-evaluated", "unknown"),
            ("it fails (", "fails"),
            ("denied-by-policy", "denies"),
        ];
        let plain = if run.code == 0 { "holds" } else { "invalid" };
        (signs.iter().find(|(sign, _)| report.contains(sign)).map_or(plain, |&(_, verdict)| verdict), report)
    });
}

#[test]
#[ignore = "needs etcd, kube-apiserver 1.34 and kubectl"]
fn the_recorded_verdicts_on_requests_are_those_of_an_api_server() {
    let (plane, shared) = (ControlPlane::start(), shared());
    plane.create(&shared[..2]);
    wait_until("the CRD is served", || {
        plane.kubectl("apply --server-side -f -", &list(shared[2..].to_vec())).code == 0
    });
    let mut cases = cases();
    plane.create(
        &cases.iter().filter(|case| case.operation != "CREATE").map(|case| case.object.clone()).collect::<Vec<_>>(),
    );
    let rules = list(cases.iter().flat_map(|case| case.rule.clone()));
    let refusals = plane.kubectl("create -f -", &rules).stderr;
    let ask = |case: &RequestCase| {
        let verb = if case.operation == "UPDATE" { "replace".into() } else { case.operation.to_lowercase() };
        plane.kubectl(&format!("{verb} --dry-run=server -f -"), &case.sent())
    };
    // The server takes in all policies at once, so they are in force when the last one is. Params take longer.
    let last = cases.pop().unwrap();
    wait_until("the policies are in force", || ask(&last).code != 0);
    let with_params = cases.iter().filter(|case| case.line.starts_with("holds") && case.line.contains("paramKind"));
    with_params.for_each(|case| wait_until(case.line, || ask(case).code == 0));
    assert_verdicts(|case| {
        if refusals.contains(&format!("{} is invalid", case.rule[0]["metadata"]["name"])) {
            return ("refused", String::new());
        }
        let run = ask(case);
        let has_failed = run.stderr.contains("resulted in error") || run.stderr.contains("failed to configure");
        (
            if run.code == 0 {
                "holds"
            } else if has_failed {
                "fails"
            } else {
                "denies"
            },
            run.stderr,
        )
    });
}
