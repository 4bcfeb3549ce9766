//! What `cargo fuzz` feeds its input to. Each function panics if muster mishandles that input.

#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use crate::apps::go_template::{self, MissingKeys};
use crate::base::source::{Source, decode};
use crate::cluster::Snapshot;
use crate::config::{Emit, Placeholders, Settings, SettingsFile};
use crate::input::variables;
use crate::k8s::cel::{Binding, CelEnvironment, Data, Declarations, Evaluator, Type};
use crate::k8s::pattern;
use crate::k8s::quantity::Quantity;
use crate::pipeline::flags::Input;
use crate::pipeline::{self, Invocation, Request, Scope};
use crate::report::{self, ReportFormat};
use crate::yaml::{self, Node, list, map};

/// Whatever is read is written so that it reads back the same.
pub fn yaml(bytes: &[u8]) {
    let Ok(text) = decode(bytes) else { return };
    yaml::headers(&text).for_each(drop);
    for parsed in yaml::parse_scratch(&text).unwrap_or_default() {
        let written = written(&parsed.root);
        let again = yaml::parse_scratch(&written).ok().unwrap();
        assert!(again.first().map_or(&Node::NULL, |again| &again.root) == &parsed.root, "{written}");
    }
}

fn written(root: &Node) -> String {
    let mut text = String::new();
    yaml::write(root, &mut text);
    text
}

/// A whole file reaches the readers of placeholders, flags, schedules and durations, and the builders of fixes.
pub fn manifest(bytes: &[u8]) {
    with_file(bytes, |path| {
        let mut settings = Settings::default();
        settings.root = path.with_file_name("");
        (settings.placeholders, settings.emit) = (Placeholders::Unknown, Some(Emit::Pods));
        let invocation =
            Invocation::new(Input { paths: vec![path], ..Input::default() }, SettingsFile::default(), None);
        let scope = Scope::Env(Arc::new(invocation.env(settings, None).ok().unwrap()));
        let analysis = pipeline::run(&Request::new(&invocation, scope)).ok().unwrap();
        for format in [ReportFormat::Human, ReportFormat::Json] {
            assert!(!report::check(&analysis.report, format).is_empty());
        }
    });
}

/// The input is what a worker and an MPI launcher give to bash.
pub fn script(bytes: &[u8]) {
    let Ok(script) = decode(bytes) else { return };
    let container = serde_json::json!({"name": "pytorch", "image": "a", "command": ["bash", "-c", script]});
    let role = serde_json::json!({"replicas": 1, "template": {"spec": {"containers": [container]}}});
    let job = |version: &str, kind: &str, roles: &str, chief: &str| {
        let spec = serde_json::json!({roles: {chief: role, "Worker": role}});
        serde_json::json!({"apiVersion": version, "kind": kind, "metadata": {"name": "a"}, "spec": spec})
    };
    let pytorch = job("kubeflow.org/v1", "PyTorchJob", "pytorchReplicaSpecs", "Master");
    let mpi = job("kubeflow.org/v2beta1", "MPIJob", "mpiReplicaSpecs", "Launcher");
    manifest(format!("{pytorch}\n---\n{mpi}\n").as_bytes());
}

/// The input is a CEL expression, which is compiled and then run on a Pod.
pub fn expression(bytes: &[u8]) {
    let Ok(text) = decode(bytes) else { return };
    let declarations = Declarations { has_bind: true, ..Declarations::of(&[("object", Type::Any)]) };
    let Ok(program) = CelEnvironment::default().compile(&text, &declarations) else { return };
    let container = map! {"name" => "a", "resources" => map! {"limits" => map! {"cpu" => 2, "memory" => "1Gi"}}};
    let pod = map! {"metadata" => map! {"name" => "a"}, "spec" => map! {"containers" => list![container]}};
    drop(Evaluator::new([Binding::Ready(Data::judged(&pod).value("object"))]).run(&program));
}

/// The input is the Go template of an ApplicationSet, and a text in which Flux fills in variables.
pub fn template(bytes: &[u8]) {
    let Ok(text) = decode(bytes) else { return };
    let parameters = map! {"name" => "Ab-c", "n" => 3, "path" => map! {"segments" => list!["a", "b"]}};
    drop(go_template::render(&text, &parameters, MissingKeys::Pass));
    drop(variables::substitute_as_flux(&Source::new("a.yaml", text), &map! {"A" => "é-b.c", "EMPTY" => ""}));
}

pub fn snapshot(bytes: &[u8]) {
    with_file(bytes, |path| drop(Snapshot::read(&path)));
}

/// The input is a quantity, a Go pattern and a file of variables.
pub fn value(bytes: &[u8]) {
    let Ok(text) = decode(bytes) else { return };
    if let Some(quantity) = Quantity::parse(&text) {
        assert!(Quantity::parse(&quantity.to_string()) == Some(quantity), "{quantity}");
    }
    drop(pattern::compile(&text));
    with_file(bytes, |path| drop(variables::gather(&mut Settings::default(), &[path], &[])));
}

fn with_file(bytes: &[u8], work: impl FnOnce(std::path::PathBuf)) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("input.yaml");
    std::fs::write(&path, bytes).unwrap();
    work(path);
}

#[test]
fn every_seed_and_every_past_failure_passes() {
    type Target = (&'static str, fn(&[u8]));
    let targets: [Target; 7] = [
        ("yaml", yaml),
        ("manifest", manifest),
        ("script", script),
        ("expression", expression),
        ("template", template),
        ("snapshot", snapshot),
        ("value", value),
    ];
    for (name, target) in targets {
        let inputs: Vec<_> =
            std::fs::read_dir(format!("{}/.fuzz/inputs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap().collect();
        assert!(!inputs.is_empty(), "{name}");
        inputs.into_iter().for_each(|input| target(&std::fs::read(input.unwrap().path()).unwrap()));
    }
}
