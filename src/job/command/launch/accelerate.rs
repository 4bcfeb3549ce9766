//! `accelerate launch`, which fills in torchrun's arguments from its flags and its config file, or starts no torchrun.

use super::options::{MistakeKind, Options};
use super::peers::{CountOf, Isolation, Names, Peers};
use super::{Argv, Equipment};
use crate::job::command::{Excerpt, Setting, Variables, Word};
use crate::yaml::Node;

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
    let is_unread = config.is_none() && !path.is_unset();
    let from_config =
        |key: &str| if is_unread { Setting::unknown() } else { config.map_or(Setting::Unset, |it| entry(it, key)) };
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

/// The value of a key in a config file, which `accelerate config` writes as one `key: value` on each line.
fn entry(config: &Node, key: &str) -> Setting {
    let mut end = 0;
    let found = config.str().split_inclusive('\n').find_map(|line| {
        end += line.len();
        let rest = line.trim_start().strip_prefix(key)?.strip_prefix(':')?.trim_start();
        let (start, written) = (end - rest.len(), rest.split(" #").next()?.trim_end());
        let whole = Word { written: Excerpt::new(config, start..start + written.len()), ..Word::default() };
        Some(whole.value_of(key, written.trim_matches(['"', '\''])))
    });
    match found {
        Some(word) if !matches!(word.text.as_str(), "null" | "") => word.into(),
        _ if config.str().trim_start().starts_with('{') => Setting::unknown(),
        _ => Setting::Unset,
    }
}
