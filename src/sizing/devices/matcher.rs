//! Which devices a selector picks. It runs once for each sort of device that it can tell apart.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use crate::cluster::dra::{Device, DeviceSelector, Match};
use crate::k8s::cel::CelEnvironment;
use crate::sizing::bit_set::BitSet;
use crate::yaml::{Node, Text, Value};

/// The devices, divided into sorts that agree in some attributes.
struct Sorts {
    of_device: Vec<u32>,
    /// One device of each sort.
    samples: Vec<usize>,
}

/// What one selector makes of every device.
struct Matches {
    sorts: Rc<Sorts>,
    by_sort: Vec<Match>,
}

/// What the selectors of a class and of a request make of every device together.
pub struct DeviceSelection {
    /// Those of the class come first.
    selectors: Vec<Rc<Matches>>,
    pub accepted: BitSet,
    /// Whether they read an attribute that some device lacks.
    pub meets_lack: bool,
    /// Why muster cannot evaluate them for some device.
    pub doubt: Option<Text>,
}

#[derive(Clone, Default)]
pub struct Matcher<'a> {
    /// The key of every attribute and capacity that some device has.
    keys: Option<BTreeSet<&'a str>>,
    sorts: HashMap<Vec<&'a str>, Rc<Sorts>>,
    matches: HashMap<Text, Rc<Matches>>,
    selections: HashMap<Vec<Text>, Rc<DeviceSelection>>,
}

impl Matches {
    fn of(&self, device: usize) -> &Match {
        &self.by_sort[self.sorts.of_device[device] as usize]
    }
}

impl DeviceSelection {
    fn new(selectors: Vec<Rc<Matches>>, devices: usize) -> Self {
        let mut selection = Self { selectors, accepted: BitSet::new(devices), meets_lack: false, doubt: None };
        for device in 0..devices {
            match selection.judge(device).clone() {
                Match::Yes => selection.accepted.insert(device),
                Match::No => {}
                Match::Lacks(_) => selection.meets_lack = true,
                Match::Unknown(reason) => selection.doubt = selection.doubt.take().or(Some(reason)),
            }
        }
        selection
    }

    /// The selectors run in order, and stop at the first that does not say yes.
    pub fn judge(&self, device: usize) -> &Match {
        self.selectors.iter().map(|it| it.of(device)).find(|found| !matches!(found, Match::Yes)).unwrap_or(&Match::Yes)
    }
}

impl<'a> Matcher<'a> {
    /// `devices` must be the same in every call.
    pub fn select(
        &mut self,
        expressions: Vec<Text>,
        devices: &[Device<'a>],
        environment: &CelEnvironment,
    ) -> Rc<DeviceSelection> {
        if let Some(known) = self.selections.get(&expressions) {
            return known.clone();
        }
        let selectors = expressions.iter().map(|expression| self.matches(expression, devices, environment)).collect();
        self.selections.entry(expressions).or_insert(Rc::new(DeviceSelection::new(selectors, devices.len()))).clone()
    }

    fn matches(&mut self, expression: &Text, devices: &[Device<'a>], environment: &CelEnvironment) -> Rc<Matches> {
        if let Some(known) = self.matches.get(expression) {
            return known.clone();
        }
        let keys = self.keys.get_or_insert_with(|| {
            let keys = |device: &Device<'a>| device.facts().map(|(key, _)| key.as_str());
            devices.chunk_by(|left, right| keys(left).eq(keys(right))).flat_map(|alike| keys(&alike[0])).collect()
        });
        let selector = DeviceSelector::compile(expression, environment);
        let read = keys.iter().copied().filter(|key| selector.as_ref().is_ok_and(|it| it.may_read(key))).collect();
        let sorts = self.sorts.entry(read).or_insert_with_key(|keys| Rc::new(Sorts::by(keys, devices))).clone();
        let evaluate = |&sample: &usize| match &selector {
            Ok(selector) => selector.evaluate(devices[sample]),
            Err(reason) => Match::Unknown(reason.clone()),
        };
        let by_sort = sorts.samples.iter().map(evaluate).collect();
        self.matches.entry(expression.clone()).or_insert(Rc::new(Matches { sorts, by_sort })).clone()
    }
}

impl Sorts {
    fn by(keys: &[&str], devices: &[Device]) -> Self {
        let (mut known, mut samples) = (HashMap::new(), Vec::new());
        let mut of_device = Vec::with_capacity(devices.len());
        let mut previous: Option<(&str, Vec<_>, u32)> = None;
        for (at, device) in devices.iter().enumerate() {
            let read: Vec<_> = device.facts().filter(|(key, _)| keys.binary_search(&key.as_str()).is_ok()).collect();
            // The devices of a slice are mostly alike, and comparing costs less than hashing.
            let sort = match &previous {
                Some((driver, facts, sort)) if *driver == device.driver && *facts == read => *sort,
                _ => {
                    let values: Vec<_> = read.iter().map(|&fact| (&fact.0, spelling(&fact.1))).collect();
                    *known.entry((device.driver, values)).or_insert_with(|| {
                        samples.push(at);
                        samples.len() as u32 - 1
                    })
                }
            };
            of_device.push(sort);
            previous = Some((device.driver, read, sort));
        }
        Self { of_device, samples }
    }
}

/// The type and the value of a fact such as `{string: Hopper}`.
fn spelling(fact: &Node) -> (Option<Text>, Option<Text>) {
    match fact.value() {
        Value::Map(entries) => {
            entries.first().map_or((None, None), |(key, value)| (Some(key.clone()), value.scalar_text()))
        }
        _ => (None, fact.scalar_text()),
    }
}
