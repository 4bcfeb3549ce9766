//! The field that a placeholder stands in, and a value that can stand in for it there.

use std::collections::HashMap;
use std::ops::Range;

use super::scan::{self, Form, Placeholder};
use super::{StandIns, own};
use crate::base::source::Span;
use crate::yaml::{self, Node, Text};

#[derive(Clone)]
pub struct Field {
    /// The keys that lead to it.
    keys: Vec<Text>,
    is_key: bool,
    /// Whether the placeholder is all of the key or value, apart from quotes.
    is_whole: bool,
    /// Whether the value has neither quotes nor a block of its own.
    pub is_plain: bool,
    /// Whether the value has no space in it.
    is_word: bool,
    pub own_value: OwnValue,
    /// Whether it is an argument of a command that starts no shell, in a run that has variables to fill in.
    pub is_final_argument: bool,
}

/// What the script or its container has set a variable of the placeholder's name to, by the time the shell reads it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OwnValue {
    Unset,
    /// The value that muster has for it, as with `export TAG=${TAG}`.
    Same,
    Other,
}

/// The field of each placeholder, or `None` for one in a comment. There are none at all if the text is no YAML.
pub fn fields(text: &str, placeholders: &[Placeholder], values: &Node) -> Option<Vec<Option<Field>>> {
    // Masks of the same length keep every offset, and parse where braces would not.
    let masked = |blanks_lines: bool| {
        let mut masked = text.to_owned();
        for (at, Placeholder { range, .. }) in placeholders.iter().enumerate() {
            let mask = if blanks_lines && is_own_line(text, range) {
                " ".repeat(range.len())
            } else {
                distinct_word(at, range.len())
            };
            masked.replace_range(range.clone(), &mask);
        }
        masked
    };
    let documents = yaml::parse_scratch(&masked(false)).or_else(|_| yaml::parse_scratch(&masked(true))).ok()?;
    let fields = vec![None; placeholders.len()];
    let mut search = Search { text, placeholders, values, fields, keys: Vec::new(), container: Node::NULL };
    documents.iter().for_each(|document| search.visit(&document.root));
    Some(search.fields)
}

/// Two masked keys of one map must differ.
fn distinct_word(number: usize, length: usize) -> String {
    format!("x{number:x<length$}")[..length].into()
}

pub fn is_own_line(text: &str, range: &Range<usize>) -> bool {
    let before = text[..range.start].trim_end_matches(' ');
    (before.is_empty() || before.ends_with('\n')) && text[range.end..].trim_start_matches(' ').starts_with('\n')
}

struct Search<'a> {
    text: &'a str,
    placeholders: &'a [Placeholder<'a>],
    values: &'a Node,
    fields: Vec<Option<Field>>,
    keys: Vec<Text>,
    /// The container that the search is in.
    container: Node,
}

impl Search<'_> {
    fn visit(&mut self, node: &Node) {
        let is_container = ["env", "command"].iter().any(|key| node[*key].exists());
        let outer = is_container.then(|| std::mem::replace(&mut self.container, node.clone()));
        for (key, value) in node.entries() {
            self.claim(value.key_span(), true);
            self.keys.push(key.clone());
            self.visit(value);
            self.keys.pop();
        }
        node.items().iter().for_each(|item| self.visit(item));
        if node.as_str().is_some() {
            self.claim(node.value_span(), false);
        }
        if let Some(container) = outer {
            self.container = container;
        }
    }

    fn claim(&mut self, span: Span, is_key: bool) {
        let Some(range) = span.range_in(Span::SCRATCH) else { return };
        let written = self.text.get(range.clone()).unwrap_or_default();
        let first = self.placeholders.partition_point(|placeholder| placeholder.range.start < range.start);
        let inside = self.placeholders[first..].iter().take_while(|placeholder| placeholder.range.end <= range.end);
        let mut assignments = HashMap::new();
        for (at, placeholder) in (first..).zip(inside) {
            let mut field = Field { is_key, ..Field::of_value(&self.keys, written, placeholder) };
            if self.values[placeholder.name].exists() && field.is_program_text() && !field.is_word {
                let made =
                    assignments.entry(placeholder.name).or_insert_with(|| self.assignments(written, placeholder.name));
                let earlier = made.partition_point(|(end, _)| range.start + end <= placeholder.range.start);
                field.own_value = made[..earlier].last().map_or(OwnValue::Unset, |(_, value)| *value);
            }
            // A name from `env` has a rule of its own, which says how to have the kubelet fill it in.
            field.is_final_argument = field.is_argument()
                && !self.values.is_empty()
                && self.container["env"].named(placeholder.name).is_none()
                && self.starts_no_shell();
            self.fields[at].get_or_insert(field);
        }
    }

    fn starts_no_shell(&self) -> bool {
        let program = self.container["command"][0].str().rsplit('/').next().unwrap_or_default();
        ["python", "torchrun", "accelerate", "vllm"].iter().any(|known| program.starts_with(known))
    }

    /// From where in `script` on the shell has each value of its own for `name`.
    fn assignments(&self, script: &str, name: &str) -> Vec<(usize, OwnValue)> {
        let is_same = |word: &str| {
            let word = word.trim_matches(['"', '\'', '\\']);
            let is_itself = |found: &Placeholder| {
                found.name == name
                    && found.range.len() == word.len()
                    && matches!(found.form, Form::Bare | Form::Braced(_))
            };
            word == self.values[name].str() || scan::placeholders(word).iter().any(is_itself)
        };
        let is_command = self.keys.last().is_some_and(|key| key == "command" || key == "args");
        let from_env = self.container["env"].named(name).filter(|_| is_command).map(|entry| {
            (0, entry["value"].value_span().range_in(Span::SCRATCH).and_then(|range| self.text.get(range)))
        });
        let judged = |(end, word): (usize, Option<&str>)| {
            (end, if word.is_some_and(is_same) { OwnValue::Same } else { OwnValue::Other })
        };
        from_env.into_iter().chain(own::assignments(script, name)).map(judged).collect()
    }
}

impl Field {
    /// `written` is the whole value that holds the placeholder, as the file has it.
    pub fn of_value(keys: &[Text], written: &str, placeholder: &Placeholder) -> Self {
        Self {
            keys: keys.into(),
            is_key: false,
            is_whole: written.trim_matches(['"', '\'']).len() == placeholder.range.len(),
            is_word: !written.contains(char::is_whitespace),
            is_plain: !written.starts_with(['"', '\'']) && !written.contains('\n'),
            own_value: OwnValue::Unset,
            is_final_argument: false,
        }
    }

    /// Whether a change to it may restart Pods.
    pub fn is_in_spec(&self) -> bool {
        self.keys.first().is_some_and(|key| key == "spec")
    }

    /// Whether the kubelet reads it, and turns `$$` into `$`.
    pub fn is_read_by_kubelet(&self) -> bool {
        self.is_env_value() || matches!(self.key(), "command" | "args")
    }

    /// Whether the placeholder is all of an `env` value, which reaches the program as it is.
    pub fn is_whole_env_value(&self) -> bool {
        self.is_whole && self.is_env_value()
    }

    fn is_env_value(&self) -> bool {
        self.key() == "value" && self.keys.iter().any(|key| key.to_lowercase().starts_with("env"))
    }

    /// Whether a shell or a program reads the text, so that `$NAME` in it may be meant for them.
    pub fn is_program_text(&self) -> bool {
        const HOLDERS: [&str; 9] = [
            "command",
            "args",
            "data",
            "stringData",
            "annotations",
            "entrypoint",
            "flinkProperties",
            "logConfig",
            "rayStartParams",
        ];
        let key = self.key();
        let is_script =
            ["script", "Command", "YAML", "hostFormat", "source", "manifest"].iter().any(|end| key.ends_with(end));
        !key.starts_with("muster/")
            && (self.is_env_value() || is_script || self.keys.iter().any(|key| HOLDERS.contains(&key.as_str())))
    }

    /// Whether it is one argument of a program, where no shell would fill it in.
    pub fn is_argument(&self) -> bool {
        self.is_word && matches!(self.key(), "command" | "args")
    }

    /// Whether the job's size or place on the cluster may depend on it.
    pub fn affects_fit(&self) -> bool {
        const PLACEMENT: [&str; 14] = [
            "resources",
            "resourceClaims",
            "nodeSelector",
            "affinity",
            "tolerations",
            "topologySpreadConstraints",
            "nodeName",
            "schedulerName",
            "runtimeClassName",
            "priorityClassName",
            "queue",
            "kueue.x-k8s.io/queue-name",
            "kueue.x-k8s.io/priority-class",
            "kai.scheduler/queue",
        ];
        self.is_amount()
            || self.keys == ["metadata", "namespace"]
            || self.is_number() && !self.key().ends_with("ort")
            || self.keys.iter().any(|key| PLACEMENT.contains(&key.as_str()))
    }

    /// Whether the server would refuse a word in capitals here, so that one must be a placeholder.
    pub fn refuses_capitals(&self) -> bool {
        let parent = self.keys.iter().rev().nth(1).map_or("", Text::as_str);
        let is_name = self.key() == "name" && matches!(parent, "metadata" | "volumes" | "volumeMounts")
            || matches!(self.key(), "namespace" | "claimName" | "serviceAccountName" | "volumeName");
        !self.is_program_text() && (is_name || self.is_amount() || self.is_number())
    }

    /// The same name gives the same word everywhere, so that a mount still finds its volume.
    pub fn stand_in(&self, name: &str, choice: StandIns) -> String {
        const LONGEST_WORD: usize = 10;
        let letters = name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase());
        let word: String = std::iter::once('x').chain(letters.rev().take(LONGEST_WORD)).collect();
        let number = if choice == StandIns::First { 2 } else { 3 };
        let is_limit = self.keys.iter().any(|key| key == "limits");
        match (self.is_key, self.key()) {
            (true, "limits" | "requests") if self.is_whole && choice == StandIns::First => "nvidia.com/gpu".into(),
            (true, "limits" | "requests") if self.is_whole => format!("example.com/{word}"),
            (true, _) => word,
            // A limit must not fall below a request that is written out, nor a request rise above its limit.
            (_, "cpu") if is_limit => format!("{number}00"),
            (_, key) if self.is_amount() && key != "cpu" && !key.contains('/') && self.is_whole => {
                format!("{number}{}", if is_limit || key == "sizeLimit" { "Ti" } else { "Gi" })
            }
            (_, "memory") if is_limit => format!("{number}000"),
            _ if self.is_amount() || self.is_number() || self.is_argument() => number.to_string(),
            (_, "mountPath" | "path" | "workingDir") if self.is_whole => format!("/{word}"),
            _ => word,
        }
    }

    fn key(&self) -> &str {
        self.keys.last().map_or("", Text::as_str)
    }

    fn is_amount(&self) -> bool {
        self.key() == "sizeLimit"
            || self.keys.iter().rev().take(2).any(|key| matches!(key.as_str(), "limits" | "requests"))
    }

    fn is_number(&self) -> bool {
        const ENDINGS: [&str; 14] = [
            "replicas",
            "count",
            "parallelism",
            "completions",
            "port",
            "size",
            "nodes",
            "pernode",
            "perworker",
            "available",
            "seconds",
            "limit",
            "hosts",
            "restarts",
        ];
        let key = self.key().to_lowercase();
        !self.is_key && key != "serviceaccount" && ENDINGS.iter().any(|ending| key.ends_with(ending))
    }
}
