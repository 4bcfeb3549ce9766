//! What the flags of the launched program say about the job's size.

use crate::job::command::{Origin, Setting, Word, base_name, is_shell};

/// These are the keys of Lightning's CLI, NeMo and verl.
const NODES: &str = "trainer.num_nodes trainer.nnodes";
const DEVICES: &str = "trainer.devices trainer.n_gpus_per_node";
/// A script that has one of these flags hands its own `--num_nodes` and `--devices` to Lightning.
const OF_LIGHTNING: &str = "strategy accelerator";
/// The sizes of Megatron-LM, NeMo and torchtitan, whose product must divide the number of ranks.
const MODEL_PARALLEL: [&str; 3] = [
    "tensor_model_parallel_size model.tensor_model_parallel_size parallelism.tensor_parallel_degree",
    "pipeline_model_parallel_size model.pipeline_model_parallel_size parallelism.pipeline_parallel_degree",
    "context_parallel_size model.context_parallel_size parallelism.context_parallel_degree",
];
/// The sizes of vLLM and SGLang, whose product is the number of GPUs of one copy of the model.
const SERVER_PARALLEL: [&str; 2] = ["tensor_parallel_size tp_size tp", "pipeline_parallel_size pp_size pp"];
/// The flags of nccl-tests, whose product is the number of GPUs of one rank.
const NCCL_TEST_GPUS: [&str; 2] = ["g ngpus", "t nthreads"];
/// These only show that hosts can be reached.
const PROBES: [&str; 9] = ["hostname", "nvidia-smi", "true", "echo", "date", "uname", "env", "ls", "mkdir"];

/// A program and its arguments.
#[derive(Clone, Copy)]
pub struct Program<'w>(pub &'w [Word]);

pub struct OwnWorld {
    pub size: Setting,
    pub rank: Setting,
    pub address: Setting,
}

/// Some flags, and what their values multiply to.
pub struct Product {
    pub factors: Vec<Word>,
    pub value: u64,
}

impl std::fmt::Display for Product {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&crate::base::words::series(&self.factors, "and"))
    }
}

impl<'w> Program<'w> {
    pub fn name(self) -> &'w str {
        self.0.first().map_or("", |word| base_name(&word.text))
    }

    /// The last value of any of the `keys`, written as `--key value`, `--key=value` or Hydra's `key=value`.
    pub fn setting(self, keys: &str) -> Setting {
        let is_key = |spelling: &str| {
            let bare = spelling.trim_start_matches(['-', '+']);
            let is_same = |key: &str| key.len() == bare.len() && key.replace('-', "_") == bare.replace('-', "_");
            !bare.is_empty() && keys.split(' ').any(|key| is_same(key.trim_start_matches('-')))
        };
        let value = |(at, word): (usize, &Word)| match word.text.split_once('=') {
            Some((key, value)) => is_key(key).then(|| word.value_of(key, value)),
            None if word.text.starts_with('-') && is_key(&word.text) => {
                self.0.get(at + 1).map(|value| value.value_of(&word.text, &value.text))
            }
            None => None,
        };
        // A Pod's index is a number, and so holds no flag.
        let may_hold_flags = |word: &Word| word.is_opaque() && word.origin != Origin::PodIndex;
        match self.0.iter().enumerate().rev().find_map(value) {
            Some(value) => value.into(),
            None if self.0.iter().skip(1).any(may_hold_flags) => Setting::unknown(),
            None => Setting::Unset,
        }
    }

    /// A flag that is not given, or not known, counts as 1. So the true product is a multiple of this one.
    fn product(self, flags: &[&str]) -> Option<Product> {
        let factor =
            |keys: &&str| self.setting(keys).number().filter(|(size, _)| *size > 1).map(|(_, word)| word.clone());
        let factors: Vec<_> = flags.iter().filter_map(factor).collect();
        let value = factors.iter().filter_map(Word::number).fold(1, u64::saturating_mul);
        (value > 1).then_some(Product { factors, value })
    }

    pub fn nodes(self) -> Setting {
        self.setting(NODES).or_else(|| self.for_lightning("num_nodes"))
    }

    pub fn devices(self) -> Setting {
        self.setting(DEVICES).or_else(|| self.for_lightning("devices"))
    }

    fn for_lightning(self, key: &str) -> Setting {
        if self.setting(OF_LIGHTNING).known().is_some() { self.setting(key) } else { Setting::Unset }
    }

    /// What a script that sets up PyTorch's process group by itself is told of its world and its place in it.
    pub fn own_world(self) -> OwnWorld {
        let size = self.setting("world_size distributed_world_size");
        // Without a size, `--rank` is more likely that of a matrix.
        let rank = if size.is_unset() { Setting::Unset } else { self.setting("rank node_rank distributed_rank") };
        OwnWorld { size, rank, address: self.setting("dist_url init_method distributed_init_method master_addr") }
    }

    pub fn model_parallelism(self) -> Option<Product> {
        self.product(&MODEL_PARALLEL)
    }

    /// Megatron-LM's global and micro batch sizes, if every size that bears on them is known.
    pub fn batch_sizes(self) -> Option<(Word, u64)> {
        let is_megatron = !self.setting("num_layers").is_unset()
            && self.setting("rampup_batch_size yaml_cfg ds_sequence_parallel_size").is_unset()
            && !self.0.iter().any(|word| word.text == "--decrease-batch-size-if-needed");
        let is_known = MODEL_PARALLEL.iter().all(|keys| !matches!(self.setting(keys), Setting::Unknown(_)));
        let (micro, _) = self.setting("micro_batch_size").number().filter(|_| is_megatron && is_known)?;
        Some((self.setting("global_batch_size").known()?.clone(), micro))
    }

    pub fn is_nccl_test(self) -> bool {
        self.name().contains("_perf") && !self.name().contains('.')
    }

    pub fn gpus_per_rank(self) -> Option<Product> {
        self.is_nccl_test().then(|| self.product(&NCCL_TEST_GPUS))?
    }

    /// The name of the inference server that it is, if it is one.
    pub fn server(self) -> Option<&'static str> {
        let texts: Vec<_> = self.0.iter().take(3).map(|word| word.text.as_str()).collect();
        match (self.name(), texts.get(1..)?) {
            ("vllm", ["serve", ..]) => Some("vLLM"),
            (_, ["-m", module]) if module.starts_with("vllm.entrypoints.") => Some("vLLM"),
            ("sglang", ["serve", ..]) | (_, ["-m", "sglang.launch_server"]) => Some("SGLang"),
            _ => None,
        }
    }

    pub fn server_gpus(self) -> Option<Product> {
        self.server().and_then(|_| self.product(&SERVER_PARALLEL))
    }

    /// What all the copies of the model take that one vLLM process runs. Gives `None` if some may be on other nodes.
    pub fn local_server_gpus(self) -> Option<Product> {
        let is_spread = |word: &Word| {
            let flag = word.text.replace('_', "-");
            flag.starts_with("--data-parallel-") && !matches!(flag.split('=').next(), Some("--data-parallel-size"))
                || ["-dpl", "-dpa", "-dpr", "-dpb", "-dpn", "--config", "--headless"]
                    .iter()
                    .any(|it| flag.starts_with(it))
                || word.is_opaque()
        };
        let is_local =
            self.server() == Some("vLLM") && !self.0.iter().any(is_spread) && self.setting("nnodes").is_unset();
        is_local.then(|| self.product(&[&SERVER_PARALLEL[..], &["data_parallel_size dp"]].concat()))?
    }

    pub fn is_probe(self) -> bool {
        PROBES.contains(&self.name())
    }

    /// Whether it is a launcher itself, or a script that may be one.
    pub fn may_spawn(self) -> bool {
        let is_launcher = |word: &Word| {
            matches!(base_name(&word.text), "torchrun" | "accelerate" | "deepspeed" | "ray")
                || word.text.contains(".distributed.")
                || word.text.contains(".launch")
        };
        let has_unknown_gpus = || NCCL_TEST_GPUS.iter().any(|keys| matches!(self.setting(keys), Setting::Unknown(_)));
        is_shell(self.name())
            || self.name().ends_with(".sh")
            || self.0.iter().any(is_launcher)
            || self.0.first().is_none_or(Word::is_opaque)
            || self.is_nccl_test() && has_unknown_gpus()
            || !self.is_nccl_test() && self.product(&["g ngpus num_gpus"]).is_some()
    }
}
