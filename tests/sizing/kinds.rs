//! Every kind can be sized, and all that derives from a count follows it.

use rayon::prelude::*;

use super::*;
use crate::support::{files_under, project};

/// The count of the role that sizing changes, which is the only one above 1 in each fixture.
fn worker_count(job: &mut Value) -> Option<&mut Value> {
    match job {
        Value::Object(fields) => fields.iter_mut().find_map(|(key, value)| {
            if key == "replicas" && value.as_u64() > Some(1) { Some(value) } else { worker_count(value) }
        }),
        Value::Array(items) => items.iter_mut().find_map(worker_count),
        _ => None,
    }
}

#[test]
fn a_sized_job_of_any_kind_becomes_what_a_written_count_would() {
    // The partitions of that job fix its count.
    let names = files_under(&project("fixtures/kinds")).into_iter().filter(|name| name != "volcano-ray.yaml");
    names.par_bridge().for_each(|name| {
        let repo = scene(&[], &nodes([8]));
        repo.write("jobs.yaml", std::fs::read(project("fixtures/kinds").join(&name)).unwrap());
        // A claim of the job's comes before it.
        let mut job = repo.objects("--emit jobs --allow cluster").pop().unwrap().set("metadata labels", json!({}));
        let count = worker_count(&mut job).unwrap();
        let size = count.as_u64().unwrap() + 1;
        let sized = annotated(job.clone(), "max-replicas", &size.to_string());
        *worker_count(&mut job).unwrap() = size.into();

        let cluster = nodes([8, 8, 8]).map(|node| node.set("status allocatable ephemeral-storage", "1Ti"));
        let rendered = |job: Value| scene(&[job], &cluster).objects("--verbatim --gang volcano");
        let without_annotations = |objects: Vec<Value>| -> Vec<_> {
            objects.into_iter().map(|object| object.set("metadata annotations muster/max-replicas", "")).collect()
        };
        assert_eq!(without_annotations(rendered(sized)), without_annotations(rendered(job)), "{name}");
    });
}

#[test]
fn a_dfjob_sizes_itself_with_four_more_parameter_servers() {
    let counts = |specs: Value, gpus| {
        let job = object("example.com/v1alpha1", "DfJob", "train").set("spec replicaSpecs", specs);
        let roles = plan(&job, &nodes([gpus]))["roles"].take();
        [0, 1].map(|role| roles[role]["replicas"].as_u64().unwrap())
    };
    let open = json!({ "PS": { "template": template(0) }, "Worker": { "template": template(1) } });
    assert_eq!(counts(open.clone(), 3), [7, 3]);
    assert_eq!(counts(open.clone(), 8), [10, 6]);
    assert_eq!(counts(open.clone().set("PS replicas", 2), 3), [2, 3]);
    assert_eq!(counts(open.set("Worker replicas", 1), 3), [7, 1]);
}

#[test]
fn ranks_are_those_that_the_launcher_or_else_the_operator_decides() {
    let repo = Repo::copy_of("fixtures/kinds");
    let ranks = |name: &str| planned(&repo).into_iter().find(|entry| entry["name"] == name).unwrap()["ranks"].as_u64();
    assert_eq!(["bert-finetune", "segmenter", "click-ranking"].map(ranks), [Some(12), Some(8), None]);
    repo.edit("pytorchjob.yaml", "\"4\"", "auto");
    assert_eq!(ranks("bert-finetune"), Some(12));
    repo.edit("pytorchjob.yaml", "torchrun, ", "torchrun, --nproc-per-node=2, ");
    assert_eq!(ranks("bert-finetune"), Some(6));
}
