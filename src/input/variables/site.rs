//! The keys and strings of an object, each with the container that it belongs to.

use crate::base::programs::{base_name, is_shell};
use crate::base::source::Span;
use crate::yaml::{Node, Text};

/// One key or string.
pub struct Site<'a> {
    pub object: &'a Node,
    /// The keys that lead to it.
    pub keys: &'a [Text],
    pub span: Span,
    pub is_key: bool,
    /// The string, or the value of the key.
    pub value: &'a Node,
    /// The map that holds it, such as an entry of `env`.
    holder: &'a Node,
    /// It is null outside a container.
    container: &'a Node,
}

pub fn visit(object: &Node, see: &mut dyn FnMut(&Site)) {
    SiteWalk { object, keys: Vec::new(), see }.visit(object, object, const { &Node::NULL });
}

struct SiteWalk<'a, 'b> {
    object: &'a Node,
    keys: Vec<Text>,
    see: &'b mut dyn FnMut(&Site),
}

impl SiteWalk<'_, '_> {
    fn visit(&mut self, node: &Node, holder: &Node, outer: &Node) {
        let is_container = ["env", "command", "args"].iter().any(|key| node[*key].exists());
        let (object, container) = (self.object, if is_container { node } else { outer });
        for (key, value) in node.entries() {
            let span = value.key_span();
            (self.see)(&Site { object, keys: &self.keys, span, is_key: true, value, holder: node, container });
            self.keys.push(key.clone());
            self.visit(value, node, container);
            self.keys.pop();
        }
        for item in node.items() {
            self.visit(item, holder, container);
        }
        if node.as_str().is_some() {
            let span = node.value_span();
            (self.see)(&Site { object, keys: &self.keys, span, is_key: false, value: node, holder, container });
        }
    }
}

impl Site<'_> {
    /// The string as a program gets it, however the file folds or escapes it. It is empty for a key.
    pub fn text(&self) -> &str {
        if self.is_key { "" } else { self.value.str().trim() }
    }

    /// The name of the `env` entry whose value this is.
    pub fn env_name(&self) -> Option<&str> {
        let is_env_value = self.keys.last().is_some_and(|key| key == "value")
            && self.keys.iter().any(|key| key.to_lowercase().starts_with("env"));
        is_env_value.then(|| self.holder["name"].str())
    }

    /// Whether it has several lines, in a field that an operator may take for a script or a file.
    pub fn may_be_file(&self) -> bool {
        let is_of_pod = |key: &Text| matches!(key.as_str(), "containers" | "initContainers" | "volumes");
        self.text().contains('\n') && !self.keys.iter().any(is_of_pod)
    }

    fn command_line(&self) -> impl Iterator<Item = &str> {
        self.container["command"].items().iter().chain(self.container["args"].items()).map(Node::str)
    }

    /// The words of the command line that a shell is given to run. Any others are only arguments.
    pub fn scripts(&self) -> impl Iterator<Item = &str> {
        let (starts_shell, mut is_due) = (self.starts_shell(), false);
        self.command_line().filter(move |word| {
            is_due |= starts_shell && is_script_flag(word);
            !word.starts_with('-') && std::mem::take(&mut is_due)
        })
    }

    pub fn is_script(&self) -> bool {
        self.keys.last().is_some_and(|key| key == "command" || key == "args")
            && self.scripts().any(|script| script == self.value.str())
    }

    /// Whether the container starts a program that is known to pass its arguments to no shell.
    pub fn starts_known_program(&self) -> bool {
        let program = base_name(self.container["command"][0].str());
        ["python", "torchrun", "accelerate", "vllm"].iter().any(|known| program.starts_with(known))
            && !self.starts_shell()
    }

    pub fn starts_shell(&self) -> bool {
        self.command_line().any(|word| is_shell(word) || word == "-c")
    }

    /// Whether a shell may be given this value of `env` to run.
    pub fn may_run_as_script(&self) -> bool {
        let name = self.holder["name"].str();
        let signs = ["eval ".into(), "envsubst".into(), format!("$({name})"), "-c \"$".into()];
        self.text().contains(['\n', ';', '|', '&'])
            || self.container["command"].is_empty()
            || self.command_line().any(|word| signs.iter().any(|sign: &String| word.contains(sign.as_str())))
    }

    /// Whether the container gets a variable of this name from its `env`, its image or its operator.
    pub fn is_set_in_container(&self, name: &str, written: &str) -> bool {
        const USUAL: [&str; 14] = [
            "HOME",
            "HOSTNAME",
            "PATH",
            "PWD",
            "LD_LIBRARY_PATH",
            "PYTHONPATH",
            "CUDA_HOME",
            "JOB_COMPLETION_INDEX",
            "MASTER_ADDR",
            "MASTER_PORT",
            "WORLD_SIZE",
            "RANK",
            "NODE_RANK",
            "LOCAL_RANK",
        ];
        let is_usual = USUAL.contains(&name) || ["PET_", "LWS_", "VC_"].iter().any(|start| name.starts_with(start));
        // An entry that uses its own name adds to a search path of the image, or else is a placeholder.
        let is_own_entry = self.holder["value"].exists() && self.holder["name"].str() == name;
        is_usual || if is_own_entry { written.contains(':') } else { self.container["env"].named(name).is_some() }
    }

    /// What the container's `env` gives a script for `name`, as `text` has it. That is the text that was parsed.
    pub fn env_value<'t>(&self, name: &str, text: &'t str) -> Option<&'t str> {
        if !self.keys.last().is_some_and(|key| key == "command" || key == "args") {
            return None;
        }
        let range = self.container["env"].named(name)?["value"].value_span().range_in(Span::SCRATCH);
        Some(range.and_then(|range| text.get(range)).unwrap_or_default())
    }
}

/// Whether `word` is a shell's `-c`, alone or among other flags.
pub fn is_script_flag(word: &str) -> bool {
    word.strip_prefix('-').is_some_and(|flags| flags.contains('c') && flags.chars().all(char::is_alphabetic))
}
