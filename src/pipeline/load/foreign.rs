//! Telling the files of other tools from broken manifests: data, templates, and stubs that are to be filled in.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Signs;
use crate::base::source::Source;
use crate::pipeline::Env;

const TEMPLATE: &str = "is a template of another tool";

/// The step at which muster could not read a text.
#[derive(Clone, Copy)]
pub enum FailedStep {
    Rendering,
    Parsing,
}

/// Why a text that cannot be read is no fault, to follow "it". Where files are delivered it may be a garbled job, so
/// there is no such reason.
pub fn excuse(text: &str, step: FailedStep, is_named: bool, env: &Env) -> Option<&'static str> {
    let has_any = |words: &[&str]| words.iter().any(|word| text.contains(word));
    match step {
        _ if env.delivery.is_written() => None,
        // Ansible and Talos use Jinja too. A template that takes in others, or has no keys of its own, may give a job.
        FailedStep::Rendering => {
            let stands_alone = text.contains(": ") && !takes_in_others(text);
            (!is_named && stands_alone && !Signs::of([text], &env.settings).must_not_vanish()).then_some(TEMPLATE)
        }
        // A catalogue has playbooks and the like beside its samples.
        FailedStep::Parsing if !is_named && env.settings.each_file && !has_any(&["kind", "apiVersion"]) => {
            Some("is not a Kubernetes object")
        }
        FailedStep::Parsing => (env.uses_stand_ins() && has_any(&["{{", "{%", "%{"])).then_some(TEMPLATE),
    }
}

/// Whether a Jinja template has a tag that reads another. The same words are common in scripts.
fn takes_in_others(text: &str) -> bool {
    text.split("{%").skip(1).any(|tag| {
        let statement = tag.trim_start_matches(['-', '+']).trim_start();
        ["include", "import", "from", "extends"].iter().any(|word| statement.starts_with(word))
    })
}

/// Whether JSON, or JSON Lines, holds nothing that is meant to be applied. Text with a fault is judged by its words.
pub fn is_data(text: &str) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ObjectKeys {
        api_version: Option<IgnoredAny>,
        kind: Option<IgnoredAny>,
        metadata: Option<IgnoredAny>,
    }
    // The vocabulary of a tokenizer has every word as a key, each with a number.
    let opens_map = |rest: &str| rest.trim_start().strip_prefix(':').is_some_and(|it| it.trim_start().starts_with('{'));
    let has_metadata = || text.split("\"metadata\"").skip(1).any(opens_map);
    let has_header = text.contains("\"apiVersion\"") || text.contains("\"kind\"") && has_metadata();
    if !has_header {
        return true;
    }
    let mut records = serde_json::Deserializer::from_str(text).into_iter::<ObjectKeys>();
    let is_no_object = |keys: ObjectKeys| [keys.api_version, keys.kind, keys.metadata].iter().flatten().count() < 2;
    // One large record may wrap a job, which is then reported. A log has many.
    records.next().is_some_and(|first| first.is_ok_and(is_no_object)) && records.next().is_some()
}

/// Whether its name or its text asks the reader to fill it in.
pub fn is_stub(source: &Source) -> bool {
    static NAME: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?i)[._-](example|sample|template)[._-]").ok());
    let name = source.path().file_name().unwrap_or_default().to_string_lossy();
    NAME.iter().any(|stub| stub.is_match(&name)) || has_blank(source.text())
}

/// Whether a text has a place that a person or a script is to fill in.
pub fn has_blank(text: &str) -> bool {
    static BLANK: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let words = r"(?i:your[_ -]|change[_ -]?me|replace[_ -]|fill[_ -]in|xxxx)|TODO";
        let placeholders = r"<[\w -]+>|\$\{?[A-Za-z]|\{\{";
        let comments = r"\w: +# *(?i:put|add|enter|insert|set|fill|paste|provide)\b";
        // Capitals are a blank only as a whole value, since a file has them in the name of any variable.
        let capitals = r"^[A-Z]+(_[A-Z]+)+$";
        Regex::new(&format!("(?-u){words}|{placeholders}|{comments}|{capitals}")).ok()
    });
    BLANK.iter().any(|blank| blank.is_match(text))
}
