//! What the flags of the launched program say about the job's size.

use crate::job::command::{Origin, Setting, Word, base_name, has_part, is_among, is_python, is_shell};

/// The spellings of one setting.
type Keys = &'static [&'static str];

/// These are the keys of Lightning's CLI, NeMo and verl.
const NODES: Keys = &["trainer.num_nodes", "trainer.nnodes"];
const DEVICES: Keys = &["trainer.devices", "trainer.n_gpus_per_node"];
/// A script that has one of these flags hands its own `--num_nodes` and `--devices` to Lightning.
const OF_LIGHTNING: Keys = &["strategy", "accelerator"];
/// The sizes of Megatron-LM, NeMo and torchtitan, whose product must divide the number of ranks.
const MODEL_PARALLEL: [Keys; 3] = [
    &["tensor_model_parallel_size", "model.tensor_model_parallel_size", "parallelism.tensor_parallel_degree"],
    &["pipeline_model_parallel_size", "model.pipeline_model_parallel_size", "parallelism.pipeline_parallel_degree"],
    &["context_parallel_size", "model.context_parallel_size", "parallelism.context_parallel_degree"],
];
/// The sizes of vLLM and SGLang, whose product is the number of GPUs of one copy of the model.
const SERVER_PARALLEL: [Keys; 2] =
    [&["tensor_parallel_size", "tp_size", "tp"], &["pipeline_parallel_size", "pp_size", "pp"]];
/// The flags of nccl-tests, whose product is the number of GPUs of one rank.
const NCCL_TEST_GPUS: [Keys; 2] = [&["g", "ngpus"], &["t", "nthreads"]];
/// How many copies of the model vLLM runs.
const DATA_PARALLEL: Keys = &["data_parallel_size", "dp"];
/// A program that is told of several GPUs is likely to start a process for each.
const GPUS_OF_PROCESS: Keys = &["g", "ngpus", "num_gpus"];
/// These only show that hosts can be reached.
const PROBES: [&str; 9] = ["hostname", "nvidia-smi", "true", "echo", "date", "uname", "env", "ls", "mkdir"];

/// A program and its arguments.
#[derive(Clone, Copy)]
pub struct Argv<'w>(pub &'w [Word]);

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

impl<'w> Argv<'w> {
    pub fn name(self) -> &'w str {
        self.0.first().map_or("", |word| base_name(&word.text))
    }

    /// The last value of any of the `keys`, which are separated by blanks. It may be written as `--key value`,
    /// `--key=value` or Hydra's `key=value`.
    pub fn setting(self, keys: &str) -> Setting {
        self.last_value(keys.trim_start_matches('-').as_bytes().split(|&byte| byte == b' '))
    }

    fn any_of(self, keys: Keys) -> Setting {
        self.last_value(keys.iter().map(|key| key.as_bytes()))
    }

    fn last_value<'k>(self, keys: impl Iterator<Item = &'k [u8]>) -> Setting {
        let value = keys.filter_map(|key| self.last_position(key)).max().map(|at| {
            let word = &self.0[at];
            match word.text.split_once('=') {
                Some((key, value)) => word.value_of(key, value),
                None => self.0[at + 1].value_of(&word.text, &self.0[at + 1].text),
            }
        });
        // A Pod's index is a number, and so holds no flag.
        let may_hold_flags = |word: &Word| word.is_opaque() && word.origin != Origin::PodIndex;
        match value {
            Some(value) => value.into(),
            None if self.0.iter().skip(1).any(may_hold_flags) => Setting::unknown(),
            None => Setting::Unset,
        }
    }

    /// The position of the last word that gives `key` a value, after a `=` or in the next word.
    fn last_position(self, key: &[u8]) -> Option<usize> {
        let fold = |byte: &u8| if *byte == b'-' { b'_' } else { *byte };
        (0..self.0.len()).rfind(|&at| {
            let word = self.0[at].text.as_bytes();
            if word.len() <= key.len() {
                return false;
            }
            let dashes = word.iter().take_while(|byte| matches!(byte, b'-' | b'+')).count();
            let has_value = match word.get(dashes + key.len()..) {
                Some([b'=', ..]) => true,
                Some([]) => word.starts_with(b"-") && at + 1 < self.0.len(),
                _ => false,
            };
            has_value && key.iter().zip(&word[dashes..]).all(|(a, b)| fold(a) == fold(b))
        })
    }

    /// Where the name after Python's `-m` stands, past the interpreter's other flags.
    pub(super) fn module_position(self) -> Option<usize> {
        let are_switches = |letters: &str| letters.chars().all(|letter| "bBdEIOPqsSuv".contains(letter));
        let mut at = 1;
        loop {
            let letters = self.0.get(at)?.text.strip_prefix('-')?;
            if letters.strip_suffix('m').is_some_and(are_switches) {
                return Some(at + 1);
            }
            at += if letters.strip_suffix(['W', 'X']).is_some_and(are_switches) { 2 } else { 1 };
        }
    }

    pub fn has_word(self, text: &str) -> bool {
        self.0.iter().any(|word| word.text == text)
    }

    /// A flag that is not given, or not known, counts as 1. So the true product is a multiple of this one.
    fn product(self, flags: &[Keys]) -> Option<Product> {
        let factor =
            |keys: &Keys| self.any_of(keys).number().filter(|(size, _)| *size > 1).map(|(_, word)| word.clone());
        let factors: Vec<_> = flags.iter().filter_map(factor).collect();
        let value = factors.iter().filter_map(Word::number).fold(1, u64::saturating_mul);
        (value > 1).then_some(Product { factors, value })
    }

    pub fn nodes(self) -> Setting {
        self.any_of(NODES).or_else(|| self.for_lightning("num_nodes"))
    }

    pub fn devices(self) -> Setting {
        self.any_of(DEVICES).or_else(|| self.for_lightning("devices"))
    }

    fn for_lightning(self, key: &str) -> Setting {
        if self.any_of(OF_LIGHTNING).known().is_some() { self.setting(key) } else { Setting::Unset }
    }

    pub fn model_parallelism(self) -> Option<Product> {
        self.product(&MODEL_PARALLEL)
    }

    /// Megatron-LM's global and micro batch sizes, if every size that bears on them is known.
    pub fn batch_sizes(self) -> Option<(Word, u64)> {
        let is_megatron = !self.setting("num_layers").is_unset()
            && self.setting("rampup_batch_size yaml_cfg ds_sequence_parallel_size").is_unset()
            && !self.has_word("--decrease-batch-size-if-needed");
        if !is_megatron || MODEL_PARALLEL.iter().any(|keys| matches!(self.any_of(keys), Setting::Unknown(_))) {
            return None;
        }
        let (micro, _) = self.setting("micro_batch_size").number()?;
        Some((self.setting("global_batch_size").known()?.clone(), micro))
    }

    pub fn is_nccl_test(self) -> bool {
        let name = self.name();
        let operation = name.strip_suffix("_mpi").unwrap_or(name).strip_suffix("_perf");
        operation.is_some_and(|operation| {
            is_among("*reduce *gather *scatter broadcast alltoall* sendrecv hypercube", operation)
        })
    }

    pub fn gpus_per_rank(self) -> Option<Product> {
        self.is_nccl_test().then(|| self.product(&NCCL_TEST_GPUS))?
    }

    /// The name of the inference server that it is, if it is one.
    pub fn server(self) -> Option<&'static str> {
        let text = |at: usize| self.0.get(at).map_or("", |word| word.text.as_str());
        // A launcher has a `-m` too, among flags of its own.
        let module = self.module_position().filter(|&at| at == 2 || is_python(self.name()));
        match (text(1), module.map_or("", text)) {
            ("serve", _) if self.name() == "vllm" => Some("vLLM"),
            ("serve", _) if self.name() == "sglang" => Some("SGLang"),
            (_, module) if module.starts_with("vllm.entrypoints.") => Some("vLLM"),
            (_, "sglang.launch_server") => Some("SGLang"),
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
                || is_among("-dpl* -dpa* -dpr* -dpb* -dpn* --config* --headless", &flag)
                || word.is_opaque()
        };
        let is_local =
            self.server() == Some("vLLM") && !self.0.iter().any(is_spread) && self.setting("nnodes").is_unset();
        is_local.then(|| self.product(&[SERVER_PARALLEL[0], SERVER_PARALLEL[1], DATA_PARALLEL]))?
    }

    pub fn is_probe(self) -> bool {
        PROBES.contains(&self.name())
    }

    /// Whether it is a launcher itself, or a script that may be one.
    pub fn may_spawn(self) -> bool {
        let is_launcher = |word: &Word| {
            matches!(base_name(&word.text), "torchrun" | "accelerate" | "deepspeed" | "ray")
                || has_part(&word.text, ".distributed.")
                || has_part(&word.text, ".launch")
        };
        let has_unknown_gpus = || NCCL_TEST_GPUS.iter().any(|keys| matches!(self.any_of(keys), Setting::Unknown(_)));
        is_shell(self.name())
            || self.name().ends_with(".sh")
            || self.0.iter().any(is_launcher)
            || self.0.first().is_none_or(Word::is_opaque)
            || self.is_nccl_test() && has_unknown_gpus()
            || !self.is_nccl_test() && self.product(&[GPUS_OF_PROCESS]).is_some()
    }
}
