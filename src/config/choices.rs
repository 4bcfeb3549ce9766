//! The values of single settings. A flag or an annotation spells them the same way.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::diagnostic::{Group, Rule, Severity};
use crate::base::words;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    #[default]
    None,
    Volcano,
    SchedulerPlugins,
    Kueue,
    Pdb,
    Kubernetes,
    Kai,
}

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Volcano => "volcano",
            Self::SchedulerPlugins => "scheduler-plugins",
            Self::Kueue => "kueue",
            Self::Pdb => "pdb",
            Self::Kubernetes => "kubernetes",
            Self::Kai => "kai",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Emit {
    Pods,
    Jobs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum OnEdit {
    #[default]
    Update,
    Replace,
    Auto,
}

/// The plugin with which Volcano shares the cluster among its queues.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum QueuePlugin {
    /// Queues share by weight, and parents do not count.
    #[default]
    Proportion,
    /// A queue may take what is idle, up to its own capability and that of each ancestor.
    Capacity,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RuleLevel {
    Off,
    Note,
    Warning,
    Error,
}

impl RuleLevel {
    pub fn severity(self) -> Option<Severity> {
        match self {
            Self::Off => None,
            Self::Note => Some(Severity::Note),
            Self::Warning => Some(Severity::Warning),
            Self::Error => Some(Severity::Error),
        }
    }
}

/// A rule or a rule group that may be silenced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(with = "String", inline)]
pub enum RuleSelector {
    Rule(&'static str),
    Group(Group),
}

impl RuleSelector {
    pub fn covers(self, rule: &Rule) -> bool {
        self == Self::Rule(rule.name) || self == Self::Group(rule.group)
    }

    /// Whether a list of names with commas between them, as in `muster/ignore`, covers the rule.
    pub fn any_covers(list: &str, rule: &Rule) -> bool {
        list.split(',').map(str::trim).any(|name| name == rule.name || name == rule.group.name())
    }
}

impl FromStr for RuleSelector {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let group = Group::ALL.into_iter().find(|group| group.name() == name);
        let found = group
            .map(|group| (Self::Group(group), group))
            .or_else(|| Rule::named(name).map(|rule| (Self::Rule(rule.name), rule.group)));
        match found {
            Some((_, Group::Invalid)) => {
                Err(format!("`{name}` cannot be silenced, since the cluster refuses what it finds"))
            }
            Some((selector, _)) => Ok(selector),
            None => {
                let known = Rule::all().into_iter().map(|rule| rule.name).chain(Group::ALL.map(Group::name));
                let hint = words::closest(name, known)
                    .map_or("`muster explain` lists them".into(), |meant| format!("did you mean `{meant}`?"));
                Err(format!("there is no rule or group `{name}`; {hint}"))
            }
        }
    }
}

/// The minor version of Kubernetes 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct KubernetesVersion(pub u32);

impl Default for KubernetesVersion {
    fn default() -> Self {
        Self(34)
    }
}

/// Reads `1.33`, `v1.33.2` and `v1.33.2-eks-4f2d`.
impl FromStr for KubernetesVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let minor = text.trim_start_matches('v').strip_prefix("1.").and_then(|rest| rest.split(['.', '-', '+']).next());
        minor
            .and_then(|minor| minor.parse().ok())
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a version such as 1.34"))
    }
}

impl fmt::Display for KubernetesVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

#[derive(Clone, Copy, Debug, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct Age(pub jiff::SignedDuration);

impl Default for Age {
    fn default() -> Self {
        Self(jiff::SignedDuration::from_hours(7 * 24))
    }
}

impl FromStr for Age {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration =
            text.parse::<jiff::Span>().and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
        duration
            .ok()
            .filter(|age| age.is_positive())
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not an age such as 36h or 7d"))
    }
}

macro_rules! deserialize_by_parsing {
    ($($type:ty),+) => {$(
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}

deserialize_by_parsing!(RuleSelector, KubernetesVersion, Age);
