//! `accelerate launch`, which fills in torchrun's arguments from its flags and its config file, or starts no torchrun.

use super::options::{Options, Syntax};
use super::peers::{Counted, Isolation, Names, Peers};
use super::{Equipment, Program};
use crate::job::command::{Excerpt, Setting, Variables, Word};
use crate::yaml::Node;

/// These are the flags of `accelerate/commands/launch.py`.
pub const SYNTAX: Syntax = Syntax {
    numbers: "num_processes num_machines machine_rank main_process_port max_restarts num_cpu_threads_per_process",
    values: "config_file mixed_precision dynamo_backend dynamo_mode gpu_ids main_process_ip tee|t log_dir role \
        rdzv_backend rdzv_conf monitor_interval vm env main_training_function deepspeed_multinode_launcher \
        deepspeed_* zero_stage zero3_* offload_* gradient_* fsdp_* megatron_lm_* parallelism_config_* aws_* mpirun_* \
        fp8_backend fp8_margin fp8_interval fp8_format fp8_amax_* fp8_override_* fp8_opt_level fp8_enable_* fp8_pad_*",
    pairs: "",
    switches: "quiet|q cpu multi_gpu tpu enable_cpu_affinity dynamo_use_* use_deepspeed use_fsdp use_parallelism_config \
        use_megatron_lm same_network module|m no_python tpu_cluster no_tpu_cluster tpu_use_sudo downcast_bf16 \
        fp8_use_autocast_during_eval debug ipex use_xpu",
    abbreviates: false,
};

const NAMES: Names = Names {
    nodes: "--num_machines",
    processes: "--num_processes",
    node_rank: "--machine_rank",
    address: "--main_process_ip",
    port: "--main_process_port",
};

/// What an image's own config file would fill in, if there is one.
pub const DEFAULTS: &str = "the image has no default config for accelerate";

pub fn read(options: &mut Options, variables: &Variables, equipment: &Equipment) -> Peers {
    let path = options.get("config_file");
    let config = path.known().and_then(|path| (equipment.file)(&variables.path(path)?));
    let is_unread = config.is_none() && !path.is_unset();
    let from_config =
        |key: &str| if is_unread { Setting::unknown() } else { config.map_or(Setting::Unset, |it| entry(it, key)) };
    let setting = |options: &Options, flag: &str| {
        options.get(flag.trim_start_matches('-')).or_else(|| from_config(flag.trim_start_matches('-')))
    };
    let mut peers = Peers::named(&NAMES, Counted::InAll, |flag| setting(options, flag));
    // The flag has a default, which a config file does not replace.
    peers.backend = options.get("rdzv_backend");
    peers.conf = options.get("rdzv_conf");
    let is_one_machine = peers.wanted_nodes() == Some((1, 1));
    let kind = from_config("distributed_type");
    let is_kind = |name: &str| kind.known().is_some_and(|kind| kind.text == name);
    let is_standard = setting(options, "deepspeed_multinode_launcher").known().is_some_and(|it| it.text == "standard");
    let is_followed = options.any("cpu tpu mpirun_*").is_none()
        && (is_one_machine || is_standard || !options.has("use_deepspeed") && !is_kind("DEEPSPEED"))
        && ["XLA", "MULTI_CPU"].iter().all(|name| !is_kind(name));
    let starts_torchrun = match (&kind, equipment.gpus) {
        _ if options.any("multi_gpu use_fsdp use_deepspeed use_megatron_lm").is_some() => Some(true),
        (Setting::Known(kind), _) => Some(kind.text != "NO"),
        (Setting::Unset, Some(gpus)) if !options.is_open => {
            Some(gpus > 1 && peers.processes.number().is_none_or(|(count, _)| count > 1))
        }
        _ => None,
    };
    validate(options, &peers, is_followed && starts_torchrun == Some(true));
    if !is_followed {
        peers = Peers { processes: Setting::unknown(), ..peers.unfollowed() };
    } else if starts_torchrun == Some(false) {
        // The one process that it starts may still find its world in the variables.
        let processes = match peers.processes.number() {
            Some((1, one)) => one.clone().into(),
            _ => Setting::Unset,
        };
        let alone = Peers { isolation: Some(Isolation::NoTorchrun), counted: Counted::PerNode, ..peers };
        return Peers { processes, ..Peers::plain(Program(&[]), variables).unwrap_or(alone) };
    } else if is_one_machine && variables.get("PET_NNODES").known().is_some() {
        // For one machine it leaves the nodes to torchrun's own variables.
        let torchrun = Peers::torchrun(&Options::default(), variables);
        let port = if torchrun.is_endpoint { Setting::Unset } else { peers.port };
        let (processes, backend) = (peers.processes, peers.backend);
        peers = Peers { names: &NAMES, processes, counted: Counted::PerNodeOrEachGpu, backend, port, ..torchrun };
    }
    peers.devices = setting(options, "gpu_ids");
    if peers.devices.known().is_some_and(|ids| ids.text != "all") && peers.processes.is_unset() {
        peers.processes = Setting::unknown();
    }
    peers
}

fn validate(options: &mut Options, peers: &Peers, starts_torchrun: bool) {
    let modes: Vec<_> = ["multi_gpu", "cpu", "tpu", "use_deepspeed", "use_fsdp"]
        .iter()
        .filter_map(|it| options.any(it).cloned())
        .collect();
    if let [first, second, ..] = &modes[..] {
        options.stop(second, format!("refuses `{}` beside `{}`", second.name, first.name), "keep one of them");
    }
    let machines = peers.nodes.number().filter(|(count, _)| *count > 1 && starts_torchrun);
    if let Some((count, word)) = peers.processes.number() {
        let least = machines.map_or(1, |(machines, _)| machines).max(if options.has("multi_gpu") { 2 } else { 1 });
        options.refuse((count < least).then_some(word), "give the number of GPUs of all machines together");
    }
    let needed = [(NAMES.node_rank, &peers.node_rank), (NAMES.address, &peers.address)];
    if let Some(((_, word), (flag, _))) = machines.zip(needed.iter().find(|(_, it)| it.is_unset())) {
        let outcome =
            if peers.node_rank.is_unset() { "stops at start" } else { "keeps looking for a host named `None`" };
        let assumes = (!options.has("config_file")).then_some(DEFAULTS);
        options.note(word, format!("has {word} and no `{flag}`, so it {outcome}"), "pass that flag", assumes);
    }
    options.require(
        "mixed_precision",
        |it| matches!(it, "no" | "fp16" | "bf16" | "fp8"),
        "use `no`, `fp16`, `bf16` or `fp8`",
    );
    peers.validate(options);
}

/// The value of a key in a config file, which `accelerate config` writes as one `key: value` on each line.
fn entry(config: &Node, key: &str) -> Setting {
    let mut end = 0;
    let found = config.str().split_inclusive('\n').find_map(|line| {
        end += line.len();
        let rest = line.trim_start().strip_prefix(key)?.strip_prefix(':')?.trim_start();
        let (start, written) = (end - rest.len(), rest.split(" #").next()?.trim_end());
        let text = written.trim_matches(['"', '\'']).into();
        Some(Word {
            text,
            name: key.into(),
            written: Excerpt::new(config, start..start + written.len()),
            ..Word::default()
        })
    });
    match found {
        Some(word) if !matches!(word.text.as_str(), "null" | "") => word.into(),
        _ if config.str().trim_start().starts_with('{') => Setting::unknown(),
        _ => Setting::Unset,
    }
}
