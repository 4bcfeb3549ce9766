//! torchtune: Trainer completes the command `tune run` with a recipe and a config.

use super::train_job::{MlFramework, PORT, TrainJob};
use crate::base::diagnostic::Findings;
use crate::base::words::{self, excerpt};
use crate::k8s::schema::INVALID_VALUE;
use crate::kinds::count;
use crate::yaml::{Node, text};

/// A runtime's name ends in its model. Only the last one may span nodes.
const MODELS: [&str; 4] = ["llama3.2-1b", "llama3.2-3b", "qwen2.5-1.5b", "llama3.3-70b"];
/// These are taken over from the runtime's command, and the job may not set them.
const RUNTIME_SETTINGS: [&str; 4] =
    ["output_dir", "tokenizer.path", "tokenizer.merges_file", "checkpointer.checkpoint_dir"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    Full,
    Lora,
    QLora,
}

pub fn is_used(train: TrainJob) -> bool {
    train.policy() == Some(MlFramework::Torch)
        && train.trainer()["command"].items().iter().map(Node::str).eq(["tune", "run"])
}

/// The whole command, if the job uses torchtune. `container` is still the runtime's.
pub fn command(train: TrainJob, container: &Node) -> Option<Node> {
    if !is_used(train) {
        return None;
    }
    let nodes = count(train.trainer()["numNodes"].or(&train.ml_policy()["numNodes"]), 1);
    let mut command = train.trainer()["command"].clone();
    if nodes > 1 || train.processes().unwrap_or(train.gpus()) > 1 {
        command.push(text!("--rdzv_endpoint={}:{PORT}", train.first_node()));
    }
    let (recipe, config) = match if nodes == 1 { method(train) } else { Method::Full } {
        Method::Full => ("full", "full"),
        Method::Lora => ("lora", "lora"),
        Method::QLora => ("lora", "qlora"),
    };
    let (layout, suffix) = match nodes {
        1 if train.processes() == Some(1) || train.gpus() == 1 => ("single_device", "_single_device"),
        0 | 1 => ("distributed", ""),
        _ => ("distributed", "_multinode"),
    };
    let (family, size) = model(train).split_once('-').unwrap_or_default();
    let config = text!("{}/{}_{config}{suffix}", family.replace('.', "_"), size.to_uppercase());
    command.extend([text!("{recipe}_finetune_{layout}"), "--config".into(), config]);
    command.extend(container["command"].items().iter().filter(|word| is_runtime_setting(word)));
    Some(command)
}

/// What Trainer's webhook refuses.
pub fn admit(train: TrainJob, findings: &mut Findings) {
    let (trainer, runtime_name, model) = (train.trainer(), &train.spec["runtimeRef"]["name"], model(train));
    let mut refuse = |at: &Node, message: String, help: &str| _ = findings.report(&INVALID_VALUE, at, message, help);
    let (nodes, method) = (count(&trainer["numNodes"], 1), method(train));
    if !MODELS.contains(&model) {
        let message = format!(
            "torchtune's model comes from the runtime's name, and `{}` names none",
            excerpt(runtime_name.str())
        );
        let help = format!("use a runtime that is called `torchtune-` and then {}", words::one_of(MODELS));
        refuse(runtime_name, message, &help);
    } else if nodes > 1 && model != MODELS[3] {
        refuse(&trainer["numNodes"], format!("Trainer fine-tunes `{model}` on one node only"), "use `numNodes: 1`");
    } else if nodes > 1 && method != Method::Full {
        refuse(&trainer["numNodes"], "Trainer runs LoRA on one node only".into(), "use `numNodes: 1`");
    } else if nodes == 1 && method == Method::QLora {
        let is_one_device = trainer["numProcPerNode"].as_int() == Some(1) || train.gpus() == 1;
        if model.starts_with("qwen") {
            refuse(&trainer["args"], format!("Trainer has no QLoRA for `{model}`"), "remove `model.quantize_base`");
        } else if model.starts_with("llama3.2") && !is_one_device {
            refuse(&trainer["args"], format!("QLoRA for `{model}` runs on one device only"), "ask for one GPU");
        }
    }
    for argument in trainer["args"].items().iter().filter(|word| is_runtime_setting(word)) {
        let message = format!("`{}` sets a path that belongs to the runtime", excerpt(argument.str()));
        refuse(argument, message, "remove it, or change the runtime's command");
    }
}

/// `llama3.2-1b` for the runtime `torchtune-llama3.2-1b`.
fn model(train: TrainJob<'_>) -> &str {
    train.spec["runtimeRef"]["name"].str().split_once('-').map_or("", |(_, model)| model)
}

fn method(train: TrainJob) -> Method {
    let arguments = || train.trainer()["args"].items().iter().map(Node::str);
    let is_on = |setting: &str| {
        let mut pairs = arguments().filter_map(|argument| argument.split_once('='));
        pairs.any(|(name, value)| name.contains(setting) && value.trim().eq_ignore_ascii_case("true"))
    };
    if is_on("model.quantize_base") && !is_on("model.use_dora") {
        Method::QLora
    } else if arguments().any(|argument| argument.contains("model.lora_attn_modules")) {
        Method::Lora
    } else {
        Method::Full
    }
}

fn is_runtime_setting(word: &Node) -> bool {
    word.str().split('=').next().is_some_and(|name| RUNTIME_SETTINGS.contains(&name))
}
