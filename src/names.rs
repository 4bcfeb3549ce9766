//! The syntaxes that Kubernetes asks of names, label keys and label values.

pub const LABEL_LENGTH: usize = 63;
const SUBDOMAIN_LENGTH: usize = 253;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// RFC 1123: namespaces, containers, volumes, host names.
    DnsLabel,
    /// RFC 1035, which also starts with a letter: Services.
    ServiceName,
    /// Most objects.
    DnsSubdomain,
    /// Label and annotation keys, resource names, finalizers.
    QualifiedName,
    LabelValue,
}

impl Syntax {
    /// What is wrong with `text`, as the end of a sentence that starts with the text.
    pub fn fault(self, text: &str) -> Option<String> {
        let lower = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let mixed = |c: char| c.is_ascii_alphanumeric();
        match self {
            Self::DnsLabel => word_fault(text, LABEL_LENGTH, lower, "-"),
            Self::ServiceName => Self::DnsLabel
                .fault(text)
                .or_else(|| text.starts_with(|c: char| c.is_ascii_digit()).then(|| "must start with a letter".into())),
            Self::DnsSubdomain => word_fault(text, SUBDOMAIN_LENGTH, lower, "-.").or_else(|| {
                let crowded = ["..", ".-", "-."].iter().any(|pair| text.contains(pair));
                crowded.then(|| "needs a letter or digit on each side of a dot".into())
            }),
            Self::QualifiedName => match text.split_once('/') {
                Some((prefix, name)) => (Self::DnsSubdomain
                    .fault(prefix)
                    .map(|fault| format!("has a prefix that {fault}")))
                .or_else(|| Some(format!("has a name part that {}", word_fault(name, LABEL_LENGTH, mixed, "-_.")?))),
                None => word_fault(text, LABEL_LENGTH, mixed, "-_."),
            },
            Self::LabelValue if text.is_empty() => None,
            Self::LabelValue => word_fault(text, LABEL_LENGTH, mixed, "-_."),
        }
    }

    pub fn accepts(self, text: &str) -> bool {
        self.fault(text).is_none()
    }

    pub fn fix(self) -> &'static str {
        match self {
            Self::DnsLabel => "use up to 63 lower-case letters, digits and inner dashes",
            Self::ServiceName => "use up to 63 lower-case letters, digits and inner dashes, starting with a letter",
            Self::DnsSubdomain => "use up to 253 lower-case letters, digits, inner dashes and dots",
            Self::QualifiedName => {
                "use up to 63 letters, digits and inner `-`, `_` or `.`, after an optional `example.com/`"
            }
            Self::LabelValue => "use up to 63 letters, digits and inner `-`, `_` or `.`",
        }
    }
}

fn word_fault(text: &str, longest: usize, plain: fn(char) -> bool, inner: &str) -> Option<String> {
    if text.is_empty() {
        Some("is empty".into())
    } else if let Some(stray) = text.chars().find(|&c| !plain(c) && !inner.contains(c)) {
        Some(format!("may not contain {stray:?}"))
    } else if !text.starts_with(plain) || !text.ends_with(plain) {
        Some("must start and end with a letter or digit".into())
    } else if text.len() > longest {
        Some(format!("has {} characters, over the limit of {longest}", text.len()))
    } else {
        None
    }
}
