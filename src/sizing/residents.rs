//! The Pods of the snapshot and those planned so far, indexed so that no question reads them all.

use std::ops::Range;

use foldhash::{HashMap, HashMapExt};

use crate::cluster::selector::{self, clash};
use crate::cluster::{HostPort, Inventory};
use crate::k8s::digest;
use crate::yaml::{Node, Text};

pub struct Resident<'a> {
    pub namespace: &'a str,
    pub labels: &'a Node,
    pub host_ports: &'a [HostPort],
    pub anti_affinity: &'a Node,
    pub terminating: bool,
    /// `None` while it holds no node.
    pub node: Option<usize>,
}

/// A resident that holds a node. Both are positions.
#[derive(Clone, Copy)]
pub struct Seated {
    pub resident: usize,
    pub node: usize,
}

/// The residents that have one label key.
#[derive(Default)]
struct LabelIndex<'a> {
    /// How many residents have been looked at.
    seen: usize,
    all: Vec<usize>,
    by_value: HashMap<&'a str, Vec<usize>>,
}

/// One anti-affinity term, and the residents of one namespace that have it.
struct SharedTerm<'a> {
    term: &'a Node,
    namespace: &'a str,
    owners: Vec<usize>,
}

/// Positions in `Residents::terms`, under a label that each Pod which those terms select must have.
type TermIndex<'k> = HashMap<Option<(&'k str, &'k str)>, Vec<usize>>;

/// The residents that some terms pick, among the first `seen`.
#[derive(Default)]
struct Picked {
    seen: usize,
    residents: Vec<usize>,
}

pub struct Residents<'a> {
    pub inventory: &'a Inventory,
    pub all: Vec<Resident<'a>>,
    by_label: HashMap<Text, LabelIndex<'a>>,
    by_port: HashMap<i64, Vec<usize>>,
    terms: Vec<SharedTerm<'a>>,
    terms_by_label: TermIndex<'a>,
    /// Replicas share the very tree of a term, so its address finds it with no digest.
    terms_by_address: HashMap<(usize, &'a str), usize>,
    terms_by_digest: HashMap<([u8; 32], &'a str), usize>,
    /// Many jobs ask the same, so each answer is kept and only brought up to date.
    picked: HashMap<([u8; 32], Text), Picked>,
}

impl<'a> Residents<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        Self {
            inventory,
            all: Vec::new(),
            by_label: HashMap::new(),
            by_port: HashMap::new(),
            terms: Vec::new(),
            terms_by_label: HashMap::new(),
            terms_by_address: HashMap::new(),
            terms_by_digest: HashMap::new(),
            picked: HashMap::new(),
        }
    }

    pub fn add(&mut self, resident: Resident<'a>) {
        let at = self.all.len();
        for port in resident.host_ports {
            self.by_port.entry(port.port).or_default().push(at);
        }
        for term in resident.anti_affinity.items() {
            let address = (std::ptr::from_ref(term).addr(), resident.namespace);
            let shared =
                self.terms_by_address.get(&address).copied().unwrap_or_else(|| self.share(term, resident.namespace));
            self.terms_by_address.insert(address, shared);
            self.terms[shared].owners.push(at);
        }
        self.all.push(resident);
    }

    fn share(&mut self, term: &'a Node, namespace: &'a str) -> usize {
        *self.terms_by_digest.entry((digest::of(term), namespace)).or_insert_with(|| {
            // A term goes under its rarest label, so that a Pod meets few terms that do not pick it.
            let crowd = |key, value: &'a Node| self.terms_by_label.get(&Some((key, value.str()))).map_or(0, Vec::len);
            let listing = demands(&term["labelSelector"]).filter(|(_, values)| !values.is_empty());
            let labels: Vec<_> = match listing.min_by_key(|&(key, values)| crowd(key, &values[0])) {
                Some((key, values)) => values.iter().map(|value| Some((key, value.str()))).collect(),
                None => vec![None],
            };
            labels.into_iter().for_each(|label| self.terms_by_label.entry(label).or_default().push(self.terms.len()));
            self.terms.push(SharedTerm { term, namespace, owners: Vec::new() });
            self.terms.len() - 1
        })
    }

    /// The residents with a node that all of these terms of a Pod in namespace `from` pick.
    pub fn picked(
        &mut self,
        terms: &[Node],
        from: &str,
    ) -> impl Iterator<Item = (Seated, &Resident<'a>)> + use<'_, 'a> {
        let key = (digest::of(&Node::from_items(terms)), Text::from(from));
        let mut known = self.picked.remove(&key).unwrap_or_default();
        let unseen = known.seen..self.all.len();
        let likely = terms.first().map(|term| self.selected(&term["labelSelector"], unseen)).unwrap_or_default();
        let is_picked = |it: &Resident| terms.iter().all(|term| self.picks(term, from, it.namespace, it.labels));
        known.residents.extend(likely.into_iter().filter(|&at| is_picked(&self.all[at])));
        known.seen = self.all.len();
        let (all, known) = (&self.all, self.picked.entry(key).or_insert(known));
        known.residents.iter().filter_map(|&at| Some((Seated { resident: at, node: all[at].node? }, &all[at])))
    }

    /// The positions in `range` of the residents that a label selector picks.
    pub fn selected(&mut self, selector: &Node, range: Range<usize>) -> Vec<usize> {
        for (key, _) in demands(selector) {
            let index = self.by_label.entry(key.into()).or_default();
            for (at, resident) in self.all.iter().enumerate().skip(index.seen) {
                if let Some(value) = resident.labels[key].as_str() {
                    index.all.push(at);
                    index.by_value.entry(value).or_default().push(at);
                }
            }
            index.seen = self.all.len();
        }
        let lists = demands(selector).filter_map(|(key, values)| {
            let index = self.by_label.get(key)?;
            let by_value = values.iter().filter_map(|value| index.by_value.get(value.str()));
            let lists = by_value.chain(values.is_empty().then_some(&index.all));
            let before = |list: &[usize], end: usize| list.partition_point(|&at| at < end);
            Some(lists.map(|list| &list[before(list, range.start)..before(list, range.end)]).collect::<Vec<_>>())
        });
        let mut found: Vec<_> = match lists.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>()) {
            Some(shortest) => shortest.into_iter().flatten().copied().collect(),
            None if selector.exists() => range.collect(),
            None => Vec::new(),
        };
        found.retain(|&at| selector::selects(selector, self.all[at].labels));
        found.sort_unstable();
        found.dedup();
        found
    }

    fn seated(&self, resident: usize) -> Option<Seated> {
        Some(Seated { resident, node: self.all[resident].node? })
    }

    /// The residents that have taken one of these ports.
    pub fn holding(&self, ports: &[HostPort]) -> impl Iterator<Item = Seated> {
        let holders = ports.iter().filter_map(|port| self.by_port.get(&port.port)).flatten();
        holders.filter(|&&at| clash(self.all[at].host_ports, ports)).filter_map(|&at| self.seated(at))
    }

    /// The topology key of each anti-affinity term that keeps such a Pod away, with its owners.
    pub fn repelling(&self, namespace: &str, labels: &Node) -> Vec<(&'a str, Vec<Seated>)> {
        let index: &TermIndex = &self.terms_by_label;
        let keys = labels.entries().iter().map(|(key, value)| Some((key.as_str(), value.str()))).chain([None]);
        let likely = keys.filter_map(|key| index.get(&key)).flatten().map(|&at| &self.terms[at]);
        let repelling = likely.filter(|it| self.picks(it.term, it.namespace, namespace, labels));
        let nodes = |it: &SharedTerm| it.owners.iter().filter_map(|&owner| self.seated(owner)).collect();
        repelling.map(|it| (it.term["topologyKey"].str(), nodes(it))).collect()
    }

    /// Whether an affinity term of a Pod in namespace `from` picks a Pod with this namespace and these labels.
    pub fn picks(&self, term: &Node, from: &str, namespace: &str, labels: &Node) -> bool {
        let (listed, by_labels) = (term["namespaces"].items(), &term["namespaceSelector"]);
        let in_reach = || match (listed, by_labels.exists()) {
            ([], false) => namespace == from,
            _ if listed.iter().any(|name| name.str() == namespace) => true,
            (_, false) => false,
            (_, true) => {
                by_labels.is_empty() || selector::selects(by_labels, &self.inventory.namespace_labels(namespace))
            }
        };
        selector::selects(&term["labelSelector"], labels) && in_reach()
    }
}

/// The keys that a selector requires, each with the values that it allows. No values means any.
fn demands(selector: &Node) -> impl Iterator<Item = (&str, &[Node])> {
    let labels =
        selector["matchLabels"].entries().iter().map(|(key, value)| (key.as_str(), std::slice::from_ref(value)));
    let positive =
        selector["matchExpressions"].items().iter().filter(|it| matches!(it["operator"].str(), "In" | "Exists"));
    labels.chain(positive.map(|expression| (expression["key"].str(), expression["values"].items())))
}
