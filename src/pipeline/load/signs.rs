//! What a text holds, for files that muster cannot build or will not read. Objects that parse are judged as objects.
//! Only templates, values and garbled text are judged by their lines.

use super::documents;
use crate::config::Settings;
use crate::kinds;
use crate::yaml::{self, Node};

#[derive(Clone, Copy, Default)]
pub struct Signs {
    /// A kind that is a job wherever it stands.
    job: bool,
    /// A batch Job or a CronJob, which counts only with accelerators. Many charts have one for a migration.
    plain_job: bool,
    /// A key that may give accelerators to such a Job.
    accelerator_key: bool,
    /// A Deployment or the like, which counts only with a request for accelerators.
    server: bool,
    /// Such a request, in a server or in values.
    request: bool,
    claim: bool,
    /// A `kind` that a template fills in.
    computed_kind: bool,
    /// A job's kind as the value of any key.
    names_job_kind: bool,
}

impl Signs {
    pub fn of<'a>(texts: impl IntoIterator<Item = &'a str>, settings: &Settings) -> Self {
        let mut signs = Self::default();
        for text in texts {
            match objects_in(text) {
                Some(roots) => roots.iter().flat_map(documents::objects).for_each(|it| signs.add_object(it, settings)),
                None => signs.add_lines(text, settings),
            }
        }
        signs
    }

    fn add_object(&mut self, root: &Node, settings: &Settings) {
        let is_plain = is_plain_job(root.kind()) && root.group() != VOLCANO_GROUP;
        let is_job = !is_plain && kinds::is_job_kind(root.kind(), settings);
        self.job |= is_job;
        self.plain_job |= is_plain;
        self.server |= kinds::is_job_kind_with_accelerators(root.kind(), settings);
        self.claim |= root.kind() == "PersistentVolumeClaim";
        if !is_job && kinds::is_workload(root, settings) {
            self.accelerator_key |= is_plain;
            (self.server, self.request) = (true, true);
        }
    }

    fn add_lines(&mut self, text: &str, settings: &Settings) {
        let is_json = text.trim_start().starts_with("{\n") || text.starts_with("{\"");
        let is_list = text.contains("\nitems:");
        let (mut has_key, mut has_kind, mut has_plain_job, mut has_server) = (false, false, false, false);
        for (key, value, indent) in text.lines().filter(|line| !line.trim_start().starts_with('#')).filter_map(entry) {
            has_key |=
                settings.accelerators.includes(key) || key.to_lowercase().contains("gpu") || key == "resourceClaims";
            self.job |= key == "apiVersion" && value.starts_with(VOLCANO_GROUP) && indent == 0;
            let is_job =
                value.starts_with(char::is_uppercase) && !is_plain_job(value) && kinds::is_job_kind(value, settings);
            self.names_job_kind |= is_job;
            if key == "kind" && (indent == 0 || is_json || is_list && indent <= 4) {
                has_kind = true;
                has_plain_job |= is_plain_job(value);
                has_server |= kinds::is_job_kind_with_accelerators(value, settings);
                self.job |= is_job;
                self.claim |= value == "PersistentVolumeClaim";
                self.computed_kind |= value.starts_with("{{");
            }
        }
        self.plain_job |= has_plain_job;
        self.server |= has_server;
        // An object gets its accelerators from its own text or from values, and not from another file's objects.
        self.accelerator_key |= has_key && (!has_kind || has_plain_job);
        self.request |= has_key && (!has_kind || has_server) && requests_accelerators(text, settings);
    }

    /// Whether it holds a job that `render` would name or size.
    pub fn holds_job(self) -> bool {
        self.job || self.plain_job && self.accelerator_key || self.computed_kind && self.names_job_kind
    }

    /// Whether it holds a job, or a Deployment or the like with accelerators.
    pub fn holds_workload(self) -> bool {
        self.holds_job() || self.server && self.request
    }

    /// Whether it holds a workload, or values that ask for accelerators from a chart that is out of sight.
    pub fn may_hold_workload(self) -> bool {
        self.holds_job() || self.request
    }

    /// Whether it makes Pods, so that values which ask for accelerators could make a workload of it.
    pub fn holds_pods(self) -> bool {
        self.holds_job() || self.server || self.plain_job
    }

    /// Whether it has a job of any sort, even one that is only housekeeping.
    pub fn may_give_job(self) -> bool {
        self.job || self.plain_job || self.names_job_kind || self.request
    }

    /// Whether pruning what it holds would stop a job or delete data.
    pub fn must_not_vanish(self) -> bool {
        self.holds_job() || self.plain_job || self.claim
    }

    pub fn noun(self) -> &'static str {
        if self.claim && !self.holds_workload() && !self.plain_job { "a PersistentVolumeClaim" } else { "a job" }
    }
}

const VOLCANO_GROUP: &str = "batch.volcano.sh";

fn is_plain_job(kind: &str) -> bool {
    matches!(kind, "Job" | "CronJob")
}

/// The documents of a text that is no template, if it parses and each of them has a kind.
fn objects_in(text: &str) -> Option<Vec<Node>> {
    if !text.contains("apiVersion") || text.contains("{{") || text.contains("{%") {
        return None;
    }
    let documents = yaml::parse_scratch(text).ok()?;
    documents.into_iter().map(|parsed| Some(parsed.root).filter(|root| !root.kind().is_empty())).collect()
}

/// Whether a text gives an accelerator's resource an amount other than 0, or claims a device. A toleration only names
/// the resource.
pub fn requests_accelerators(text: &str, settings: &Settings) -> bool {
    // A label or a taint of the same name has a word for its value.
    let is_amount = |value: &str| !value.starts_with(|first: char| first == '0' || first.is_lowercase());
    assignments(text).any(|(key, value)| {
        key == "resourceClaimTemplateName" || key.contains('/') && is_amount(value) && is_accelerator(key, settings)
    })
}

/// Whether the values of an unseen chart may ask for accelerators, which they can do under any key, such as `gpuCount`.
pub fn may_request_accelerators(text: &str, settings: &Settings) -> bool {
    let is_count = |value: &str| value.parse::<u32>().is_ok_and(|count| count > 0);
    requests_accelerators(text, settings)
        || assignments(text).any(|(key, value)| is_count(value) && key.to_lowercase().contains("gpu"))
}

/// Whether a text names an accelerator or a device claim in any way, as a patch may do in a path.
pub fn names_accelerators(text: &str, settings: &Settings) -> bool {
    let mut words = text.split(|letter| !is_in_key(letter) && letter != '~').filter(|word| word.contains('.'));
    text.contains("resourceClaims")
        || words
            .any(|word| word.split('/').chain([word]).any(|part| is_accelerator(&part.replace("~1", "/"), settings)))
}

/// `--set` writes a resource as the end of a path, with its dots escaped.
fn is_accelerator(key: &str, settings: &Settings) -> bool {
    let key = key.replace('\\', "");
    let ends = key.match_indices('.').map(|(at, _)| &key[at + 1..]);
    key.starts_with("nvidia.com/gpumem") || [&*key].into_iter().chain(ends).any(|it| settings.accelerators.includes(it))
}

fn is_in_key(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "./_-\\".contains(letter)
}

/// Each `key: value` and `key=value` outside comments, in block style, flow style or JSON, with the value's first word.
fn assignments(text: &str) -> impl Iterator<Item = (&str, &str)> {
    const QUOTES: [char; 2] = ['"', '\''];
    text.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(|line| {
        line.match_indices([':', '=']).filter_map(|(at, _)| {
            let key = line[..at].trim_end_matches(QUOTES).rsplit(|letter| !is_in_key(letter)).next()?;
            let rest = line[at + 1..].trim_start().trim_start_matches(QUOTES);
            let value = &rest[..rest.find([' ', ',', '}', '"', '\'', ':', '=']).unwrap_or(rest.len())];
            (!value.is_empty() && !value.starts_with('#')).then_some((key, value))
        })
    })
}

/// The key, the first word of the value, and the key's column.
fn entry(line: &str) -> Option<(&str, &str, usize)> {
    let (key, value) = line.split_once(':')?;
    let bare_key = key.trim_start_matches([' ', '-']);
    let word = value.split_whitespace().next().unwrap_or_default();
    let last_key = if value.contains("gpu") { line.rsplit_once(':')?.0.rsplit([' ', '{']).next()? } else { bare_key };
    let shown_key = if last_key.contains("gpu") { last_key } else { bare_key };
    Some((shown_key.trim_matches(['"', '\'', '{']), word.trim_matches(['"', '\'', ',']), key.len() - bare_key.len()))
}
