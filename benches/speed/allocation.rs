//! `plan` when the GPUs are claimed devices, when Kueue places the jobs in a topology, and when it evicts for them.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use serde_json::json;

use crate::cluster::{self, Allocation, LEVELS, PRODUCTS, TEAMS};
use crate::measure::{Cost, race};
use crate::{AUTOMATIC_JOBS, NODES, muster, row};

/// `plain` is the cost of the same number of jobs and nodes with neither.
pub fn run(folder: &Path, plain: Cost) {
    for (name, allocation, label) in [
        ("devices", Allocation::Devices, "with 40,000 claimed devices"),
        ("topology", Allocation::Topology, "under a three-level Kueue topology"),
        ("preemption", Allocation::Preemption, "on full nodes with 5,000 Workloads"),
    ] {
        write_jobs(&folder.join(name), allocation);
        cluster::write_dump(&folder.join("raw.json"), NODES, allocation);
        muster(folder, &format!("snapshot --from raw.json -o {name}.json")).run();
        let cost = race(&[muster(folder, &format!("plan {name} --snapshot {name}.json"))], 3)[0];
        row(&format!("`plan` {label}"), cost, &format!("{:.1} times the plain case", cost.seconds / plain.seconds));
    }
}

fn write_jobs(folder: &Path, allocation: Allocation) {
    let mut random = Rng::with_seed(3);
    fs::create_dir_all(folder).unwrap();
    for at in 0..AUTOMATIC_JOBS {
        let (name, namespace) = (format!("train-{at}"), format!("team-{}", random.usize(..TEAMS)));
        let (gpus, product) = (random.choice([1, 2, 4, 8]).unwrap(), random.choice(PRODUCTS).unwrap());
        let most = random.choice([2, 4, 4, 4, 6, 8, 8, 8, 16, 16, 32, 64]).unwrap().to_string();
        let mut metadata =
            json!({ "name": name, "namespace": namespace, "annotations": { "muster/max-replicas": most } });
        let mut resources = json!({ "limits": { "cpu": gpus * 4, "memory": format!("{}Gi", gpus * 32) } });
        let mut pod = json!({ "spec": { "tolerations": [{ "key": "nvidia.com/gpu", "operator": "Exists" }] } });
        let mut objects = Vec::new();
        if allocation == Allocation::Devices {
            let expression = format!("device.attributes['gpu.nvidia.com'].productName == '{product}'");
            let request = json!({ "deviceClassName": "gpu.nvidia.com", "count": gpus, "selectors": [{ "cel": { "expression": expression } }] });
            objects.push(json!({
                "apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate",
                "metadata": { "name": name, "namespace": namespace },
                "spec": { "spec": { "devices": { "requests": [{ "name": "gpus", "exactly": request }] } } },
            }));
            resources["claims"] = json!([{ "name": "gpus" }]);
            pod["spec"]["resourceClaims"] = json!([{ "name": "gpus", "resourceClaimTemplateName": name }]);
        } else {
            metadata["labels"] = json!({ "kueue.x-k8s.io/queue-name": "training" });
            resources["limits"]["nvidia.com/gpu"] = gpus.into();
            if allocation == Allocation::Topology {
                pod["spec"]["nodeSelector"] = json!({ "nvidia.com/gpu.product": product });
                pod["metadata"]["annotations"]["kueue.x-k8s.io/podset-required-topology"] = LEVELS[at % 2].into();
            } else {
                metadata["labels"]["kueue.x-k8s.io/priority-class"] = "urgent".into();
            }
        }
        pod["spec"]["containers"] =
            json!([{ "name": "tensorflow", "image": "example.com/train:1", "resources": resources }]);
        let roles = json!({ "Chief": { "replicas": 1, "template": pod }, "Worker": { "template": pod } });
        objects.push(json!({ "apiVersion": "kubeflow.org/v1", "kind": "TFJob", "metadata": metadata, "spec": { "tfReplicaSpecs": roles } }));
        let documents: String = objects.iter().map(|object| format!("---\n{object:#}\n")).collect();
        fs::write(folder.join(format!("{name}.yaml")), documents).unwrap();
    }
}
