//! `spec.flinkVersion`, read and ordered as the operator does.

use crate::base::diagnostic::Findings;
use crate::base::words;
use crate::k8s::schema::INVALID_VALUE;
use crate::yaml::Node;

/// The default is an empty version, which is older than any other.
#[derive(Clone, Copy, Default)]
pub struct FlinkVersion {
    major_minor: (i64, i64),
    /// Such as `2.0-preview1`, which comes before 2.0.
    is_preview: bool,
}

impl FlinkVersion {
    pub fn read(written: &Node, findings: &mut Findings) -> Option<Self> {
        let version = if written.is_empty() { Some(Self::default()) } else { Self::parse(written.str()) };
        if version.is_none() {
            let message = format!("`flinkVersion` cannot be `{}`", words::excerpt(written.str()));
            findings.report(
                &INVALID_VALUE,
                written,
                message,
                "use the version of Flink in the image, such as \"1.20\"",
            );
        }
        version
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (text, build) = text.split_once('+').map_or((text, None), |(text, build)| (text, Some(build)));
        let (numbers, tag) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let numbers: Vec<i64> = numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let is_word =
            |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-~".contains(c));
        let tag = Some(tag).filter(|tag| !tag.is_empty());
        let number = |at: usize| numbers.get(at).copied().unwrap_or(0);
        tag.iter().chain(&build).all(|words| words.split('.').all(is_word)).then(|| Self {
            major_minor: (number(0), number(1)),
            is_preview: tag.is_some() && number(2) == 0 && numbers.len() <= 3,
        })
    }

    pub fn at_least(self, major: i64, minor: i64) -> bool {
        (self.major_minor, !self.is_preview) >= ((major, minor), true)
    }

    /// Whether the operator sets the size of the whole process, and not that of the heap.
    pub fn sizes_process(self) -> bool {
        self.at_least(1, 10)
    }
}
