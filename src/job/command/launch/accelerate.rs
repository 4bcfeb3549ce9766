//! `accelerate launch`, which fills in torchrun's arguments from its flags and its config file, or starts no torchrun.

use super::options::{MistakeKind, Options};
use super::peers::{CountOf, Isolation, Names, Peers};
use super::{Argv, Equipment};
use crate::base::source::Span;
use crate::job::command::{Excerpt, Setting, Variables, Word};
use crate::yaml::{self, Node};

const NAMES: Names =
    Names::new("--num_machines", "--num_processes", "--machine_rank", "--main_process_ip", "--main_process_port");

const NO_DEFAULTS: &str = "the image has no default config for accelerate";

/// A config file in the image would fill in whatever the flags leave open.
pub fn assumption(options: &Options) -> Option<&'static str> {
    let is_spelt_out = options.any(&["multi_gpu", "use_fsdp", "use_deepspeed"]).is_some()
        && options.has("num_machines")
        && options.has("num_processes");
    (!is_spelt_out && !options.has("config_file")).then_some(NO_DEFAULTS)
}

pub fn read(options: &mut Options, variables: &Variables, equipment: &Equipment) -> Peers {
    let path = options.get("config_file");
    let config = path.known().and_then(|path| (equipment.file)(&variables.path(path)?));
    let root = config.and_then(|file| Some(yaml::parse_scratch(file.str()).ok()?.pop()?.root)).filter(Node::is_map);
    let from_config = |key: &str| match (config, &root) {
        (Some(file), Some(root)) => entry(file, root, key),
        _ if path.is_unset() => Setting::Unset,
        _ => Setting::unknown(),
    };
    let setting =
        |options: &Options, flag: &str| options.get(flag).or_else(|| from_config(flag.trim_start_matches('-')));
    let mut peers = Peers::named(&NAMES, CountOf::InAll, |flag| setting(options, flag));
    // The flag has a default, which a config file does not replace.
    peers.backend = options.get("rdzv_backend");
    peers.conf = options.get("rdzv_conf");
    let is_one_machine = peers.wanted_nodes() == Some((1, 1));
    let kind = from_config("distributed_type");

    let is_standard = setting(options, "deepspeed_multinode_launcher").text() == Some("standard");
    let is_followed = options.any(&["cpu", "tpu", "mpirun_*"]).is_none()
        && (is_one_machine || is_standard || !options.has("use_deepspeed") && kind.text() != Some("DEEPSPEED"))
        && !matches!(kind.text(), Some("XLA" | "MULTI_CPU"));
    let starts_torchrun = match (&kind, equipment.gpus) {
        _ if options.any(&["multi_gpu", "use_fsdp", "use_deepspeed", "use_megatron_lm"]).is_some() => Some(true),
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
        let alone = Peers { isolation: Some(Isolation::NoTorchrun), counted: CountOf::PerNode, ..peers };
        return Peers { processes, ..Peers::plain(Argv(&[]), variables).unwrap_or(alone) };
    } else if is_one_machine && variables.get("PET_NNODES").known().is_some() {
        // For one machine it leaves the nodes to torchrun's own variables.
        let torchrun = Peers::torchrun(&Options::default(), variables);
        let port = if torchrun.is_endpoint { Setting::Unset } else { peers.port };
        let (processes, backend) = (peers.processes, peers.backend);
        peers = Peers { names: &NAMES, processes, counted: CountOf::PerNodeOrEachGpu, backend, port, ..torchrun };
    }
    peers.devices = setting(options, "gpu_ids");
    if peers.devices.known().is_some_and(|ids| ids.text != "all") && peers.processes.is_unset() {
        peers.processes = Setting::unknown();
    }
    peers
}

fn validate(options: &mut Options, peers: &Peers, starts_torchrun: bool) {
    let modes = ["multi_gpu", "cpu", "tpu", "use_deepspeed", "use_fsdp"];
    let modes: Vec<_> = modes.iter().filter_map(|mode| options.any(&[mode]).cloned()).collect();
    if let [first, second, ..] = &modes[..] {
        options.stop(second, &format!("refuses `{}` beside `{}`", second.name, first.name), "keep one of them");
    }
    let machines = peers.nodes.number().filter(|(count, _)| *count > 1 && starts_torchrun);
    let least = machines.map_or(1, |(machines, _)| machines).max(if options.has("multi_gpu") { 2 } else { 1 });
    let is_enough = |count: &str| !count.trim().parse::<u64>().is_ok_and(|count| count < least);
    options.require(&peers.processes, is_enough, "give the number of GPUs of all machines together");
    // A config file that gives no rank stands for rank 0.
    let lacks_rank = peers.node_rank.is_unset() && !options.has("config_file");
    if let Some((_, word)) = machines
        && (lacks_rank || peers.address.is_unset())
    {
        let (flag, outcome) = if lacks_rank {
            (NAMES.node_rank, "stops at start")
        } else {
            (NAMES.address, "keeps looking for a host named `None`")
        };
        let kind = if options.has("config_file") { MistakeKind::Other } else { MistakeKind::Assuming(NO_DEFAULTS) };
        options.note(word, kind, format!("accelerate has {word} and no `{flag}`, so it {outcome}"), "pass that flag");
    }
    let is_precision = |text: &str| matches!(text, "no" | "fp16" | "bf16" | "fp8");
    options.require(&options.get("mixed_precision"), is_precision, "use `no`, `fp16`, `bf16` or `fp8`");
    peers.validate(options);
}

/// The value of a key in a config file, whose text is that of `file` and reads as `root`.
fn entry(file: &Node, root: &Node, key: &str) -> Setting {
    let value = root[key].or(&root["deepspeed_config"][key]);
    if !value.exists() || value.as_str() == Some("") {
        return Setting::Unset;
    }
    let Some(text) = value.scalar_text() else { return Setting::unknown() };
    let range = value.value_span().range_in(Span::SCRATCH).unwrap_or(0..file.str().len());
    let whole = Word { written: Excerpt::new(file, range), ..Word::default() };
    // YAML reads the bare `NO` of `distributed_type` as false.
    whole.value_of(key, if value.as_bool().is_some() { whole.written.text() } else { text.as_str() }).into()
}
