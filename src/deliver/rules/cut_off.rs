//! What names a job that is delivered under another name, and so no longer finds it.

use std::collections::HashMap;
use std::iter::repeat;

use super::renamed::{KEEP_NAME, UNSAFE_RENAME, starts_path_part};
use crate::base::diagnostic::Diagnostic;
use crate::base::source::{Located, Location, Span};
use crate::base::words::excerpt;
use crate::config::{OnEdit, Settings};
use crate::k8s::document::Document;
use crate::simulation::Simulation;
use crate::yaml::{Node, Text, text};

/// A way to name a job, within a namespace.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Handle {
    /// A label of its Pods, with the value.
    Label(Text, Text),
    /// The plural of its kind, in lower case, and its name.
    Object(Text, Text),
    Service(Text),
}

struct Mention {
    namespace: Text,
    handle: Handle,
    span: Span,
}

/// How others may refer to one job, and how it refers to others.
pub struct Links {
    namespace: Text,
    /// The finding to give if one of `handles` is mentioned. It has no message yet.
    finding: Diagnostic,
    /// The ways to name the job that stop working when it gets a new name.
    handles: Vec<Handle>,
    mentions: Vec<Mention>,
}

impl Links {
    /// It is `None` if the settings rename no job, and this one has not asked for it either.
    pub fn of(simulation: &Simulation, settings: &Settings) -> Option<Box<Self>> {
        let job = simulation.job;
        let is_renamed = job.is_replaced_on_edit() && job.has_revision_in_name();
        if settings.on_edit == OnEdit::Update && !is_renamed {
            return None;
        }
        let is_guarded = is_renamed && !job.asks_to_be_replaced() && !job.ignores(&UNSAFE_RENAME);
        let handles = if is_guarded { handles(simulation) } else { Vec::new() };
        let mut mentions = mentions(job.root(), job.namespace_or_default());
        // A job's own host names have a rule of their own, and its own selectors follow its labels.
        mentions.retain(|mention| !handles.contains(&mention.handle));
        let mut finding = Diagnostic::new(&UNSAFE_RENAME, job.document.headline(), "", KEEP_NAME);
        finding.object = Some(job.root().reference().into());
        Some(Box::new(Self { namespace: job.namespace_or_default().into(), finding, handles, mentions }))
    }
}

fn handles(simulation: &Simulation) -> Vec<Handle> {
    let (job, objects) = (simulation.job, &simulation.lowered.ends);
    let made = objects.iter().filter_map(|object| object.pod()).flat_map(|pod| pod.labels().entries());
    let labels = job.facts().pod_labels.entries().iter().chain(made.filter(|(_, value)| !value.is_written()));
    let labels = labels.filter(|(_, value)| value.str().contains(&*job.name)).flat_map(|(key, value)| {
        // The Job controller also sets each of its labels under the older, short key.
        let keys = [key.as_str(), key.trim_start_matches("batch.kubernetes.io/")];
        keys.map(|key| Handle::Label(key.into(), value.str().into()))
    });
    let services = objects.iter().map(|object| &object.node).filter(|object| object.kind() == "Service");
    let services =
        services.map(Node::name).filter(|name| name.contains(&*job.name)).map(|name| Handle::Service(name.into()));
    labels.chain(services).chain([Handle::Object(plural(job.kind.name), job.name.clone())]).collect()
}

fn plural(kind: &str) -> Text {
    text!("{}s", kind.to_lowercase())
}

fn mentions(object: &Node, namespace: &str) -> Vec<Mention> {
    let mut search = MentionSearch { namespace, found: Vec::new() };
    ["spec", "data", "rules"].into_iter().for_each(|key| search.visit(key, &object[key]));
    search.found
}

struct MentionSearch<'a> {
    namespace: &'a str,
    found: Vec<Mention>,
}

impl MentionSearch<'_> {
    fn add(&mut self, namespace: Option<&str>, handle: Handle, at: &Node) {
        self.found.push(Mention { namespace: namespace.unwrap_or(self.namespace).into(), handle, span: at.span() });
    }

    fn visit(&mut self, key: &str, node: &Node) {
        let name = &node["name"];
        match key {
            "image" => return,
            "selector" | "matchLabels" | "clusterSelector" => {
                for (label, value) in node.entries() {
                    self.add(None, Handle::Label(label.clone(), value.str().into()), value);
                }
            }
            "matchExpressions" => {
                for value in node["values"].items() {
                    self.add(None, Handle::Label(node["key"].str().into(), value.str().into()), value);
                }
            }
            "rules" => {
                for (kind, name) in
                    node["resources"].items().iter().flat_map(|kind| repeat(kind).zip(node["resourceNames"].items()))
                {
                    let kind = kind.str().split('/').next().unwrap_or_default();
                    self.add(None, Handle::Object(kind.into(), name.str().into()), name);
                }
            }
            "containers" | "initContainers" => self.add_kubectl_arguments(node),
            "scaleTargetRef" | "targetRef" => {
                self.add(None, Handle::Object(plural(node.kind()), name.str().into()), name)
            }
            "service" | "backendRefs" | "to" if name.exists() => {
                self.add(node["namespace"].as_str(), Handle::Service(name.str().into()), name);
            }
            _ => self.add_addresses(key, node),
        }
        node.entries().iter().for_each(|(key, value)| self.visit(key, value));
        node.items().iter().for_each(|item| self.visit(key, item));
    }

    /// A container may wait for a job with `kubectl wait job/NAME`.
    fn add_kubectl_arguments(&mut self, container: &Node) {
        let items = container["command"].items().iter().chain(container["args"].items());
        if !container["image"].str().contains("kubectl") && !items.clone().any(|item| item.str().contains("kubectl")) {
            return;
        }
        let mut words: Vec<(&str, &Node)> = Vec::new();
        for item in items {
            let parts = item.str().split([' ', '\n', ';', '=', '"', '\'']).filter(|word| !word.is_empty());
            words.extend(parts.map(|word| (word, item)));
        }
        let namespace = words.windows(2).find(|pair| matches!(pair[0].0, "-n" | "--namespace")).map(|pair| pair[1].0);
        for (word, item) in words {
            if let Some((resource, name)) = word.split_once('/') {
                let kind = resource.split('.').next().unwrap_or_default().trim_end_matches('s');
                self.add(namespace, Handle::Object(plural(kind), name.into()), item);
            }
        }
    }

    /// A word is an address if it has a scheme, a port or `.svc`, or is all of a variable or a `host`.
    fn add_addresses(&mut self, key: &str, node: &Node) {
        let (text, mut end) = (node.str(), 0);
        for word in text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '.' | '_')) {
            let start = end + text[end..].find(word).unwrap_or(0);
            end = start + word.len();
            let has_port = text[end..].strip_prefix(':').is_some_and(starts_with_port);
            let is_alone = word.len() == text.len() && matches!(key, "value" | "host") && word.ends_with("-svc");
            if word.is_empty()
                || starts_path_part(&text[..start])
                || !(has_port || is_alone || word.contains(".svc") || text[..start].ends_with("://"))
            {
                continue;
            }
            // The Service is the first label, or the second after a Pod's name. Its namespace may follow.
            let labels: Vec<_> = word.split('.').take_while(|label| *label != "svc").collect();
            for at in labels.len().saturating_sub(2)..labels.len().min(2) {
                self.add(labels.get(at + 1).copied(), Handle::Service(labels[at].into()), node);
            }
        }
    }
}

/// The tag of a model or an image, as in `llama:7b` or `llama:3.1`, is no port.
fn starts_with_port(text: &str) -> bool {
    let word = text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '.')).next().unwrap_or_default();
    word.trim_end_matches('.').parse::<u16>().is_ok()
}

/// `others` are the objects that are no jobs.
pub fn check_links<'a>(jobs: impl Iterator<Item = &'a Links> + Clone, others: &[Document]) -> Vec<Diagnostic> {
    let of_job = |job: &'a Links| job.handles.iter().map(move |handle| ((job.namespace.clone(), handle.clone()), job));
    let mut lost: HashMap<_, _> = jobs.clone().flat_map(of_job).collect();
    if lost.is_empty() {
        return Vec::new();
    }
    for Document { root, .. } in others.iter().filter(|other| other.root.kind() == "Service") {
        lost.remove(&(root.namespace_or_default().into(), Handle::Service(root.name().into())));
    }
    let written: Vec<_> =
        others.iter().flat_map(|other| mentions(&other.root, other.root.namespace_or_default())).collect();
    let cut_off = |Mention { namespace, handle, span }: &Mention| {
        let (key, place) = ((namespace.clone(), handle.clone()), Location::of(*span)?);
        let mut finding = lost.remove(&key)?.finding.clone();
        let name = match handle {
            Handle::Label(key, value) => format!("the selector `{key}: {}`", excerpt(value)),
            Handle::Object(kind, name) => format!("a reference to `{kind}/{name}`"),
            Handle::Service(name) => format!("the address `{name}`"),
        };
        finding.message = format!("the job is delivered with its revision in its name, so {name} no longer finds it");
        finding.related.push((place, "this names it".into()));
        Some(finding)
    };
    written.iter().chain(jobs.flat_map(|job| &job.mentions)).filter_map(cut_off).collect()
}
