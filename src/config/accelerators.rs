//! Which resources count as GPUs.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::k8s::resources::Resources;
use crate::yaml::Node;

/// Stands for the names that NVIDIA's device plugin can be told to give each model, such as `nvidia.com/a100`.
const RENAMED: &str = "nvidia.com/MODEL";

#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Accelerators(Vec<String>);

impl Default for Accelerators {
    fn default() -> Self {
        let names = [
            "nvidia.com/gpu",
            "nvidia.com/gpu.shared",
            "nvidia.com/mig-*",
            RENAMED,
            "amd.com/gpu",
            "amd.com/spx_*",
            "amd.com/dpx_*",
            "amd.com/tpx_*",
            "amd.com/qpx_*",
            "amd.com/cpx_*",
            "gpu.intel.com/i915",
            "gpu.intel.com/xe",
            "habana.ai/gaudi",
            "google.com/tpu",
            "cloud-tpus.google.com/*",
            "aws.amazon.com/neuron*",
            "huawei.com/Ascend*",
            "huawei.com/npu",
            "volcano.sh/vgpu-number",
        ];
        Self(names.map(String::from).into())
    }
}

impl Accelerators {
    /// A prefix does not take in a resource that measures a part of a card, as `huawei.com/Ascend310P-memory` does.
    pub fn includes(&self, resource: &str) -> bool {
        let is_part = || ["-memory", "-memory-percentage", "-core", "-cores"].iter().any(|end| resource.ends_with(end));
        self.0.iter().any(|name| match name.strip_suffix('*') {
            Some(prefix) => resource.starts_with(prefix) && !is_part(),
            None if name == RENAMED => resource.strip_prefix("nvidia.com/").is_some_and(names_a_gpu) && !is_part(),
            None => name == resource,
        })
    }

    pub fn among(&self, resources: &Resources) -> Resources {
        let held = resources.iter().filter(|(name, amount)| self.includes(name) && !amount.is_zero());
        held.map(|(name, amount)| (name.clone(), amount)).collect()
    }

    pub fn count(&self, resources: &Resources) -> i64 {
        self.among(resources).iter().fold(0, |sum, (_, amount)| sum.saturating_add(amount.units()))
    }

    /// What a Pod with this spec holds. Unknown, and never zero, if it has DRA claims.
    pub fn of_pod(&self, spec: &Node) -> Option<Resources> {
        (!crate::k8s::pod::has_claims(spec)).then(|| self.among(&Resources::of_pod(spec)))
    }
}

/// NVIDIA's network adapters share the prefix, so a name counts only if one of its words is a GPU's.
fn names_a_gpu(name: &str) -> bool {
    const SERIES: [&str; 16] =
        ["a", "b", "h", "k", "l", "m", "p", "t", "v", "ad", "ga", "gb", "gh", "tu", "rtx", "gtx"];
    let is_model = |word: &str| {
        let (series, number) = word.split_at(word.find(|c: char| c.is_ascii_digit()).unwrap_or(word.len()));
        let has_two_digits = matches!(number.as_bytes(), [b'1'..=b'9', b'0'..=b'9', ..]);
        SERIES.contains(&series) && has_two_digits
            || ["a2", "l2", "l4", "p4", "t4", "gpu", "vgpu", "rtx", "tesla", "geforce", "quadro"].contains(&word)
    };
    let name = name.to_ascii_lowercase();
    let is_other = ["rdma", "sriov", "roce", "nic", "mem"].iter().any(|word| name.contains(word));
    !is_other && name.split(|c: char| !c.is_ascii_alphanumeric()).any(is_model)
}
