//! The syntaxes that Kubernetes asks of names, keys, paths and addresses.

use std::borrow::Cow;
use std::net::IpAddr;

pub const LABEL_LENGTH: usize = 63;
pub const SUBDOMAIN_LENGTH: usize = 253;
const PORT_NAME_LENGTH: usize = 15;

/// Classes of characters, one to a bit. They are looked up in a table, since every label of every object is checked.
type Classes = u8;
/// This stands for lower-case letters and digits.
const LOWER: Classes = 1;
const UPPER: Classes = 2;
const DASH: Classes = 4;
const UNDERSCORE: Classes = 8;
const DOT: Classes = 16;
const OTHER: Classes = 32;
const MIXED: Classes = LOWER | UPPER;
const MARKS: Classes = DASH | UNDERSCORE | DOT;

static CLASS_OF: [Classes; 256] = {
    let (mut classes, mut byte) = ([OTHER; 256], 0);
    while byte < 128 {
        classes[byte as usize] = match byte {
            b'a'..=b'z' | b'0'..=b'9' => LOWER,
            b'A'..=b'Z' => UPPER,
            b'-' => DASH,
            b'_' => UNDERSCORE,
            b'.' => DOT,
            _ => OTHER,
        };
        byte += 1;
    }
    classes
};

fn is_in(classes: Classes, byte: u8) -> bool {
    CLASS_OF[byte as usize] & classes != 0
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// RFC 1123: namespaces, containers, volumes, host names.
    DnsLabel,
    /// RFC 1035, which also starts with a letter: Services.
    ServiceName,
    /// The name of most objects.
    DnsSubdomain,
    /// The names of RBAC objects, and the least that any name must be.
    PathSegment,
    /// Label keys, resource names, finalizers.
    QualifiedName,
    AnnotationKey,
    LabelValue,
    PortName,
    EnvName,
    /// What env names had to be before Kubernetes 1.32.
    PlainEnvName,
    /// A key of a ConfigMap or a Secret.
    DataKey,
    HeaderName,
    SysctlName,
    SearchDomain,
    IpAddress,
    AbsolutePath,
    /// Any path with no `..`.
    DirectPath,
    /// A relative path with no `..`.
    InnerPath,
    /// The relative path of a file that the kubelet writes. The kubelet keeps names that start with `..` to itself.
    ProjectedPath,
}

impl Syntax {
    /// What is wrong with `text`, as the end of a sentence that starts with the text.
    pub fn fault(self, text: &str) -> Option<String> {
        let starts_with_digit = || text.starts_with(|c: char| c.is_ascii_digit());
        let reserved_dots = || when(text == "." || text.starts_with(".."), "may not be `.` or start with `..`");
        match self {
            Self::DnsLabel => word_fault(text, LABEL_LENGTH, LOWER, DASH),
            Self::ServiceName => {
                Self::DnsLabel.fault(text).or_else(|| when(starts_with_digit(), "must start with a letter"))
            }
            Self::DnsSubdomain => word_fault(text, SUBDOMAIN_LENGTH, LOWER, DASH | DOT).or_else(|| {
                let crowded = |pair: &[u8]| matches!(pair, b".." | b".-" | b"-.");
                when(text.as_bytes().windows(2).any(crowded), "needs a letter or digit on each side of a dot")
            }),
            Self::PathSegment => {
                stray(text, |c| c != b'/' && c != b'%').or_else(|| when(matches!(text, "." | ".."), "is only dots"))
            }
            Self::QualifiedName => match text.split_once('/') {
                Some((prefix, name)) => (Self::DnsSubdomain
                    .fault(prefix)
                    .map(|fault| format!("has a prefix that {fault}")))
                .or_else(|| Some(format!("has a name part that {}", word_fault(name, LABEL_LENGTH, MIXED, MARKS)?))),
                None => word_fault(text, LABEL_LENGTH, MIXED, MARKS),
            },
            // Most keys pass as they are, which spares the copy in lower case.
            Self::AnnotationKey if Self::QualifiedName.accepts(text) => None,
            Self::AnnotationKey => Self::QualifiedName.fault(&text.to_lowercase()),
            Self::LabelValue if text.is_empty() => None,
            Self::LabelValue => word_fault(text, LABEL_LENGTH, MIXED, MARKS),
            Self::PortName => word_fault(text, PORT_NAME_LENGTH, LOWER, DASH)
                .or_else(|| when(text.contains("--"), "may not have two dashes in a row"))
                .or_else(|| when(!text.contains(|c: char| c.is_ascii_lowercase()), "has no letter")),
            Self::EnvName => stray(text, |c| matches!(c, b' '..=b'~') && c != b'='),
            Self::PlainEnvName => stray(text, |c| is_in(MIXED | MARKS, c))
                .or_else(|| when(starts_with_digit(), "may not start with a digit"))
                .or_else(reserved_dots),
            Self::DataKey => stray(text, |c| is_in(MIXED | MARKS, c))
                .or_else(|| excess(text, SUBDOMAIN_LENGTH))
                .or_else(reserved_dots),
            Self::HeaderName => stray(text, |c| is_in(MIXED | DASH, c)),
            Self::SysctlName => parts_fault(text, text.split(['.', '/'])),
            Self::SearchDomain if text == "." => None,
            Self::SearchDomain => {
                let domain = text.strip_suffix('.').unwrap_or(text);
                parts_fault(domain, domain.split('.').map(|part| part.strip_prefix('_').unwrap_or(part)))
            }
            Self::IpAddress => when(parse_ip(text).is_none(), "is not an IP address"),
            Self::AbsolutePath => when(!text.starts_with('/'), "is not absolute"),
            Self::DirectPath => when(text.split('/').any(|part| part == ".."), "may not contain `..`"),
            Self::InnerPath => when(text.starts_with('/'), "is absolute").or_else(|| Self::DirectPath.fault(text)),
            Self::ProjectedPath => {
                Self::InnerPath.fault(text).or_else(|| when(text.starts_with(".."), "may not start with `..`"))
            }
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
            Self::PathSegment => "use a name with no `/` or `%`",
            Self::QualifiedName | Self::AnnotationKey => {
                "use up to 63 letters, digits and inner `-`, `_` or `.`, after an optional `example.com/`"
            }
            Self::LabelValue => "use up to 63 letters, digits and inner `-`, `_` or `.`",
            Self::PortName => "use up to 15 lower-case letters, digits and single inner dashes",
            Self::EnvName => "use printable ASCII characters other than `=`",
            Self::PlainEnvName => "use letters, digits, `_`, `-` and `.`, starting with a letter",
            Self::DataKey => "use up to 253 letters, digits, `-`, `_` and `.`",
            Self::HeaderName => "use letters, digits and dashes",
            Self::SysctlName => "use a name such as `net.core.somaxconn`",
            Self::SearchDomain => "use a lower-case domain such as `svc.example.com`",
            Self::IpAddress => "use an address such as `10.0.0.10`, not a name or a range",
            Self::AbsolutePath => "start it with `/`",
            Self::DirectPath => "write the path without `..`",
            Self::InnerPath | Self::ProjectedPath => "use a relative path with no `..`",
        }
    }
}

/// Reads as the API server does, which lets each number have leading zeros.
pub fn parse_ip(text: &str) -> Option<IpAddr> {
    let without_zeros = |part: &str| {
        let rest = part.trim_start_matches('0');
        let keeps_one = rest.len() < part.len() && !rest.starts_with(|c: char| c.is_ascii_hexdigit());
        if keeps_one { format!("0{rest}") } else { rest.into() }
    };
    text.split_inclusive(['.', ':']).map(without_zeros).collect::<String>().parse().ok()
}

/// Whether the text has the form `example.com/name`, in which a controller names itself.
pub fn is_domain_prefixed_path(text: &str) -> bool {
    let Some((domain, path)) = text.split_once('/') else { return false };
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "/-._~%!$&'()*+,;=:".contains(c);
    text.len() <= LABEL_LENGTH
        && Syntax::DnsSubdomain.accepts(domain)
        && !path.is_empty()
        && path.chars().all(is_allowed)
}

/// Go's `strconv.ParseBool`.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// Reads `10.0.0.0/8` as an address and the number of its bits that count.
pub fn parse_cidr(text: &str) -> Option<(IpAddr, u32)> {
    let (address, bits) = text.split_once('/').filter(|(_, bits)| !bits.starts_with('+'))?;
    let (address, bits) = (parse_ip(address)?, bits.parse().ok()?);
    (bits <= if address.is_ipv4() { 32 } else { 128 }).then_some((address, bits))
}

/// A name that starts with `prefix`, as the API server judges a `generateName`.
pub fn completed(prefix: &str) -> Cow<'_, str> {
    // The server masks the character before a last dash too.
    match prefix.strip_suffix('-').and_then(|rest| rest.get(..rest.len().checked_sub(1)?)) {
        Some(kept) => format!("{kept}a").into(),
        None => prefix.into(),
    }
}

fn when(holds: bool, fault: &str) -> Option<String> {
    holds.then(|| fault.into())
}

fn stray(text: &str, allowed: impl Fn(u8) -> bool) -> Option<String> {
    // Bytes are quicker to walk, and no syntax tells one non-ASCII character from another.
    let first = text.bytes().position(|byte| !allowed(byte)).and_then(|at| text.get(at..)?.chars().next());
    first.map(|c| format!("may not contain {c:?}")).or_else(|| when(text.is_empty(), "is empty"))
}

fn excess(text: &str, longest: usize) -> Option<String> {
    (text.len() > longest).then(|| format!("has {} characters, over the limit of {longest}", text.len()))
}

/// The word has only characters of the classes `plain` and `inner`, and starts and ends with a plain one.
fn word_fault(text: &str, longest: usize, plain: Classes, inner: Classes) -> Option<String> {
    let bytes = text.as_bytes();
    let has_plain_ends =
        matches!(bytes, [first, ..] if is_in(plain, *first)) && matches!(bytes, [.., last] if is_in(plain, *last));
    let mut used = 0;
    for &byte in bytes {
        used |= CLASS_OF[byte as usize];
    }
    if used & !(plain | inner) != 0 || bytes.is_empty() {
        stray(text, |byte| is_in(plain | inner, byte))
    } else if !has_plain_ends {
        Some("must start and end with a letter or digit".into())
    } else {
        excess(text, longest)
    }
}

fn parts_fault<'a>(whole: &str, mut parts: impl Iterator<Item = &'a str>) -> Option<String> {
    excess(whole, SUBDOMAIN_LENGTH).or_else(|| {
        parts.find_map(|part| {
            Some(format!("has a part that {}", word_fault(part, SUBDOMAIN_LENGTH, LOWER, DASH | UNDERSCORE)?))
        })
    })
}
