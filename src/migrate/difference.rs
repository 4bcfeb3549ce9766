//! What differs between a job and its successor, and whether it is a loss.

use crate::base::words::{self, excerpt};
use crate::simulation::PodFacts;
use crate::yaml::{self, Node, Text};

#[derive(Clone, PartialEq, Eq)]
pub struct Difference {
    /// Whether the new job lacks something that the old one had.
    pub is_loss: bool,
    pub topic: &'static str,
    pub text: String,
}

impl Difference {
    pub fn loss(topic: &'static str, text: impl Into<String>) -> Self {
        Self { is_loss: true, topic, text: text.into() }
    }
}

#[derive(Default)]
pub struct Differences(Vec<(Difference, Vec<Text>)>);

impl Differences {
    pub fn loss(&mut self, topic: &'static str, role: Option<&PodFacts>, text: String) {
        self.add(true, topic, role, text);
    }

    /// Adds a difference by which nothing is lost.
    pub fn note(&mut self, topic: &'static str, role: Option<&PodFacts>, text: String) {
        self.add(false, topic, role, text);
    }

    /// The roles that have a difference in common share its line.
    pub fn add(&mut self, is_loss: bool, topic: &'static str, role: Option<&PodFacts>, text: String) {
        let (difference, role) = (Difference { is_loss, topic, text }, role.map(|role| role.name.clone()));
        match self.0.iter_mut().find(|(earlier, _)| *earlier == difference) {
            Some((_, roles)) if role.as_ref().is_some_and(|role| !roles.contains(role)) => roles.extend(role),
            Some(_) => {}
            None => self.0.push((difference, Vec::from_iter(role))),
        }
    }

    /// A line names its roles unless all of the job's `roles` have it.
    pub fn into_lines(self, roles: usize) -> Vec<Difference> {
        let line = |(mut difference, named): (Difference, Vec<Text>)| {
            if !named.is_empty() && named.len() < roles {
                difference.text = format!("in {}, {}", words::series(named, "and"), difference.text);
            }
            difference
        };
        self.0.into_iter().map(line).collect()
    }

    /// It is a loss unless `new` has all that `old` has.
    pub fn field(&mut self, topic: &'static str, role: Option<&PodFacts>, name: &str, [old, new]: [&Node; 2]) {
        let text = match (old.is_empty(), new.is_empty()) {
            _ if covers(old, new) && covers(new, old) => return,
            (false, true) => format!("{name} is gone (it was {})", shown(old)),
            (true, _) => format!("{name} is now {}", shown(new)),
            _ => format!("{name} was {} and is now {}", shown(old), shown(new)),
        };
        self.add(!covers(new, old), topic, role, text);
    }
}

fn covers(larger: &Node, smaller: &Node) -> bool {
    match smaller {
        _ if smaller.is_empty() || larger == smaller => true,
        _ if smaller.is_map() => smaller.entries().iter().all(|(key, value)| covers(&larger[key.as_str()], value)),
        _ => smaller.is_list() && smaller.items().iter().all(|item| larger.items().iter().any(|own| covers(own, item))),
    }
}

/// Whether a value at or below `node` is one for which `is_it` holds.
pub fn holds(node: &Node, is_it: &impl Fn(&Node) -> bool) -> bool {
    is_it(node) || node.children().any(|it| holds(it, is_it))
}

pub fn shown(node: &Node) -> String {
    let mut text = String::new();
    yaml::write_flow(node, &mut text);
    format!("`{}`", excerpt(&text.replace('"', "")))
}
