//! env: tells each Pod its index within its task.

use super::{Flags, FromFlags, KnownFlags, VolcanoPlugin};
use crate::job::{Expansion, Job};
use crate::k8s::pod::{self, env_var};
use crate::kinds::replicas::Replica;
use crate::yaml::text;

pub struct EnvPlugin;

impl FromFlags for EnvPlugin {
    const NAME: &str = "env";
    const FLAGS: KnownFlags = &[];

    fn from_flags(_: &Flags) -> Self {
        Self
    }
}

impl VolcanoPlugin for EnvPlugin {
    fn apply(&self, _: &Job, replicas: &mut [Replica], _: &mut Expansion) {
        for Replica { index, pod, .. } in replicas {
            let env = ["VK_TASK_INDEX", "VC_TASK_INDEX"].map(|name| env_var(name, text!("{index}")));
            for container in pod::all_containers_mut(&mut pod["spec"]) {
                container["env"].extend(&env);
            }
        }
    }
}
