//! The keys and strings of an object, each with the container that it belongs to.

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
    fn command_line(&self) -> impl Iterator<Item = &str> {
        self.container["command"].items().iter().chain(self.container["args"].items()).map(Node::str)
    }

    /// Whether the container starts a program that is known to pass its arguments to no shell.
    pub fn starts_known_program(&self) -> bool {
        let program = base_name(self.container["command"][0].str());
        ["python", "torchrun", "accelerate", "vllm"].iter().any(|known| program.starts_with(known))
            && !self.starts_shell()
    }

    pub fn starts_shell(&self) -> bool {
        self.command_line().any(|word| matches!(base_name(word), "sh" | "bash" | "dash" | "ash" | "zsh" | "-c"))
    }

    /// Whether a shell may be given this value of `env` to run.
    pub fn may_run_as_script(&self, written: &str) -> bool {
        let name = self.holder["name"].str();
        let signs = ["eval ".into(), "envsubst".into(), format!("$({name})"), "-c \"$".into()];
        written.contains(['\n', ';', '|', '&'])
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

    /// Whether this value of `env` is one in which a shell or the dynamic linker fills in `name` itself.
    pub fn is_expanded_by_reader(&self, name: &str) -> bool {
        match self.holder["name"].str() {
            "BASH_ENV" | "PROMPT_COMMAND" | "PS1" | "PS4" => true,
            "LD_AUDIT" | "LD_LIBRARY_PATH" | "LD_PRELOAD" => matches!(name, "LIB" | "ORIGIN" | "PLATFORM"),
            _ => false,
        }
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

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
