//! Made-up values for placeholders that have none, so that the rest of a job can be judged.

use super::slot::PlaceholderSlot;
use crate::yaml::Text;

/// A job with unknown values is judged with two sets of stand-ins. What both runs find does not depend on them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StandIns {
    First,
    Second,
}

impl PlaceholderSlot {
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
        let is_port = self.key().ends_with("port") || self.key().ends_with("Port");
        self.is_amount()
            || self.keys == ["metadata", "namespace"]
            || self.is_number() && !is_port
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
