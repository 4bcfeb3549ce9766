//! The environment, mounts and volumes that the operator adds to a Pod. What the user wrote always wins.

use super::config::{self, SUBMIT_SCRIPT};
use super::spec::{FlinkClusterSpec, HADOOP_MOUNT_PATH};
use crate::job::Job;
use crate::k8s::pod::{self, env_var};
use crate::yaml::{Node, list, map, text};

pub const SUBMIT_SCRIPT_PATH: &str = "/opt/flink-operator/submit-job.sh";
const CONFIG_VOLUME: &str = "flink-config-volume";

pub fn wire_manager(spec: &FlinkClusterSpec, job: &Job, pod: &mut Node) {
    for container in init_containers(pod) {
        add_missing(container, "env", "name", spec.env_vars.items());
    }
    attach(pod, config_volume(job), config_mount(), None);
    attach_credentials(spec, pod);
}

pub fn wire_submitter(spec: &FlinkClusterSpec, job: &Job, address: &str, pod: &mut Node) {
    let Some(main) = pod::containers_mut(pod).first_mut() else { return };
    main["env"].item_list().insert(0, env_var("FLINK_JM_ADDR", address));
    let script = map! { "name" => CONFIG_VOLUME, "mountPath" => SUBMIT_SCRIPT_PATH, "subPath" => SUBMIT_SCRIPT };
    main["volumeMounts"].extend([script, config_mount()]);
    let (env, mounts) = (main["env"].clone(), main["volumeMounts"].clone());
    for container in init_containers(pod) {
        add_missing(container, "env", "name", env.items());
        add_missing(container, "volumeMounts", "mountPath", mounts.items());
    }
    pod["volumes"].push(config_volume(job));
    attach_credentials(spec, pod);
}

fn config_volume(job: &Job) -> Node {
    map! { "name" => CONFIG_VOLUME, "configMap" => map! { "name" => config::name(job) } }
}

fn config_mount() -> Node {
    map! { "name" => CONFIG_VOLUME, "mountPath" => "/opt/flink/conf" }
}

fn attach_credentials(spec: &FlinkClusterSpec, pod: &mut Node) {
    let read_only =
        |volume: &Node, path: &Node| map! { "name" => &volume["name"], "mountPath" => path, "readOnly" => true };
    if let Some(hadoop) = &spec.hadoop_config {
        let path = if hadoop.mount_path.exists() { hadoop.mount_path.0.clone() } else { HADOOP_MOUNT_PATH.into() };
        let source = map! { "name" => &hadoop.config_map_name }.located(hadoop);
        let volume = map! { "name" => "hadoop-config-volume", "configMap" => source };
        let mount = read_only(&volume, &path);
        attach(pod, volume, mount, Some(env_var("HADOOP_CONF_DIR", path)));
    }
    let account = spec.gcp_config.as_ref().and_then(|config| config.service_account.as_ref());
    // An incomplete one is reported already.
    if let Some(account) = account.filter(|account| !account.secret_name.is_empty() && !account.mount_path.is_empty()) {
        let folder = account.mount_path.str();
        let folder = text!("{}/", folder.strip_suffix('/').unwrap_or(folder));
        let key = text!("{folder}{}", account.key_file.str());
        let volume =
            map! { "name" => "gcp-service-account-volume", "secret" => map! { "secretName" => &account.secret_name } };
        let mount = read_only(&volume, &Node::from(folder).located(&account.mount_path));
        attach(pod, volume, mount, Some(env_var("GOOGLE_APPLICATION_CREDENTIALS", key)));
    }
}

/// Reaches the main container and the init containers, but no sidecar.
fn attach(pod: &mut Node, volume: Node, mount: Node, env: Option<Node>) {
    let mounts = list![mount];
    let give = |container: &mut Node| {
        add_missing(container, "volumeMounts", "mountPath", mounts.items());
        add_missing(container, "env", "name", env.as_slice());
    };
    pod::containers_mut(pod).iter_mut().take(1).for_each(give);
    init_containers(pod).iter_mut().for_each(give);
    add_missing(pod, "volumes", "name", &[volume]);
}

fn init_containers(pod: &mut Node) -> &mut [Node] {
    pod.items_mut_at("initContainers")
}

/// Appends each of `items` whose `key` the list `field` lacks.
fn add_missing(owner: &mut Node, field: &str, key: &str, items: &[Node]) {
    for item in items {
        if !owner[field].items().iter().any(|own| own[key] == item[key]) {
            owner[field].push(item);
        }
    }
}
