//! Random expressions, policies and Pods, written from `grammar.txt`.

use std::collections::HashMap;

use serde_json::Value;

const DEEPEST: u32 = 5;

pub struct Grammar {
    ways: HashMap<&'static str, Vec<&'static str>>,
    pub random: fastrand::Rng,
}

impl Grammar {
    pub fn new(seed: u64) -> Self {
        let mut ways = HashMap::<_, Vec<_>>::new();
        let lines = include_str!("grammar.txt").lines().filter(|line| !line.starts_with('#'));
        lines.filter_map(|line| line.split_once(" = ")).for_each(|(name, way)| ways.entry(name).or_default().push(way));
        Self { ways, random: fastrand::Rng::with_seed(seed) }
    }

    pub fn text(&mut self, pattern: &str) -> String {
        self.expand(pattern, 0)
    }

    pub fn json(&mut self, pattern: &str) -> Value {
        let text = self.text(pattern);
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"))
    }

    /// `<a|b>` is one of its parts, and `\<` a plain bracket.
    fn expand(&mut self, pattern: &str, depth: u32) -> String {
        let Some(at) = pattern.find(['$', '<', '\\']) else { return pattern.into() };
        let (mark, rest) = (&pattern[at..=at], &pattern[at + 1..]);
        let (name, after) = rest.split_at(rest.find(|c: char| !c.is_alphabetic()).unwrap_or(rest.len()));
        let (middle, rest) = match (mark, name) {
            ("\\", _) if rest.starts_with(['<', '>']) => (rest[..1].into(), &rest[1..]),
            ("\\", _) | ("$", "") => (mark.into(), rest),
            ("<", _) => {
                let end = rest.match_indices('>').find(|(at, _)| !rest[..*at].ends_with('\\')).unwrap().0;
                let choices: Vec<_> = rest[..end].split('|').collect();
                let choice = self.random.choice(choices).unwrap();
                (self.expand(choice, depth), &rest[end + 1..])
            }
            (_, "mostly" | "maybe" | "rarely") => {
                let end = after.find(",)").unwrap() + 1;
                let chance =
                    [("mostly", 0.9), ("maybe", 0.33)].iter().find(|own| own.0 == name).map_or(0.05, |own| own.1);
                let part = if self.random.f64() < chance { &after[1..end] } else { "" };
                (self.expand(part, depth), &after[end + 1..])
            }
            _ => {
                let ways = &self.ways[name];
                let way = ways[if depth < DEEPEST { self.random.usize(..ways.len()) } else { 0 }];
                (self.expand(way, depth + 1), after)
            }
        };
        format!("{}{middle}{}", &pattern[..at], self.expand(rest, depth))
    }
}
