//! The syntaxes that Kubernetes asks of names, keys, paths and addresses.

use std::borrow::Cow;
use std::net::IpAddr;

pub const LABEL_LENGTH: usize = 63;
pub const SUBDOMAIN_LENGTH: usize = 253;
const PORT_NAME_LENGTH: usize = 15;
const EMPTY: &str = "is empty";

/// Classes of characters, one to a bit. They are looked up in a table, since every label of every object is checked.
type Classes = u8;
/// This stands for lower-case letters and digits.
const LOWER: Classes = 1;
const UPPER: Classes = 2;
const DASH: Classes = 4;
const UNDERSCORE: Classes = 8;
const DOT: Classes = 16;
/// This stands for the rest of printable ASCII, apart from `=`.
const SIGN: Classes = 32;
const OTHER: Classes = 64;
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
            b'=' => OTHER,
            b' '..=b'~' => SIGN,
            _ => OTHER,
        };
        byte += 1;
    }
    classes
};

fn is_in(classes: Classes, byte: u8) -> bool {
    CLASS_OF[byte as usize] & classes != 0
}

/// Whether the text is not empty, and has only characters of these classes.
fn consists_of(classes: Classes, text: &str) -> bool {
    let used = text.bytes().fold(0, |used, byte| used | CLASS_OF[byte as usize]);
    used != 0 && used & !classes == 0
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

/// Why a text does not have a syntax. Nearly every text has, so the words for this are made only when it is shown.
#[derive(Clone, Copy)]
struct Flaw {
    /// The words that name the part of the text which has the flaw, if that is not all of it.
    part: &'static str,
    cause: FlawCause,
}

#[derive(Clone, Copy)]
enum FlawCause {
    Stray(char),
    TooLong { length: usize, longest: usize },
    Other(&'static str),
}

type Soundness = Result<(), Flaw>;

impl From<FlawCause> for Flaw {
    fn from(cause: FlawCause) -> Self {
        Self { part: "", cause }
    }
}

impl Syntax {
    /// What is wrong with `text`, as the end of a sentence that starts with the text.
    pub fn fault(self, text: &str) -> Option<String> {
        let Flaw { part, cause } = self.check(text).err()?;
        Some(match cause {
            FlawCause::Stray(c) => format!("{part}may not contain {c:?}"),
            FlawCause::TooLong { length, longest } => {
                format!("{part}has {length} characters, over the limit of {longest}")
            }
            FlawCause::Other(words) => format!("{part}{words}"),
        })
    }

    pub fn accepts(self, text: &str) -> bool {
        self.check(text).is_ok()
    }

    fn check(self, text: &str) -> Soundness {
        let starts_with_digit = || text.starts_with(|c: char| c.is_ascii_digit());
        let no_reserved_dots = || forbid(text == "." || text.starts_with(".."), "may not be `.` or start with `..`");
        match self {
            Self::DnsLabel => word(text, LABEL_LENGTH, LOWER, DASH),
            Self::ServiceName => {
                word(text, LABEL_LENGTH, LOWER, DASH)?;
                forbid(starts_with_digit(), "must start with a letter")
            }
            Self::DnsSubdomain => subdomain(text),
            Self::PathSegment => match text.chars().find(|c| matches!(c, '/' | '%')) {
                Some(stray) => Err(FlawCause::Stray(stray).into()),
                None => forbid(text.is_empty(), EMPTY).and(forbid(matches!(text, "." | ".."), "is only dots")),
            },
            Self::QualifiedName => qualified_name(text),
            // Most keys pass as they are, which spares the copy in lower case.
            Self::AnnotationKey => qualified_name(text).or_else(|_| qualified_name(&text.to_lowercase())),
            Self::LabelValue if text.is_empty() => Ok(()),
            Self::LabelValue => word(text, LABEL_LENGTH, MIXED, MARKS),
            Self::PortName => {
                word(text, PORT_NAME_LENGTH, LOWER, DASH)?;
                forbid(text.as_bytes().array_windows().any(|pair| pair == b"--"), "may not have two dashes in a row")?;
                forbid(!text.bytes().any(|byte| byte.is_ascii_lowercase()), "has no letter")
            }
            Self::EnvName => only(MIXED | MARKS | SIGN, text),
            Self::PlainEnvName => {
                only(MIXED | MARKS, text)?;
                forbid(starts_with_digit(), "may not start with a digit")?;
                no_reserved_dots()
            }
            Self::DataKey => {
                only(MIXED | MARKS, text)?;
                at_most(SUBDOMAIN_LENGTH, text)?;
                no_reserved_dots()
            }
            Self::HeaderName => only(MIXED | DASH, text),
            Self::SysctlName => each_part(text, text.split(['.', '/'])),
            Self::SearchDomain if text == "." => Ok(()),
            Self::SearchDomain => {
                let domain = text.strip_suffix('.').unwrap_or(text);
                each_part(domain, domain.split('.').map(|part| part.strip_prefix('_').unwrap_or(part)))
            }
            Self::IpAddress => forbid(parse_ip(text).is_none(), "is not an IP address"),
            Self::AbsolutePath => forbid(!text.starts_with('/'), "is not absolute"),
            Self::DirectPath => direct_path(text),
            Self::InnerPath => inner_path(text),
            Self::ProjectedPath => inner_path(text).and(forbid(text.starts_with(".."), "may not start with `..`")),
        }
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

/// Keeps the first `bits` bits of an address.
pub fn network(address: IpAddr, bits: u32) -> IpAddr {
    match address {
        IpAddr::V4(own) => IpAddr::V4((own.to_bits() & !u32::MAX.unbounded_shr(bits)).into()),
        IpAddr::V6(own) => IpAddr::V6((own.to_bits() & !u128::MAX.unbounded_shr(bits)).into()),
    }
}

/// A name that starts with `prefix`, as the API server judges a `generateName`.
pub fn completed(prefix: &str) -> Cow<'_, str> {
    // The server masks the character before a last dash too.
    match prefix.strip_suffix('-').and_then(|rest| rest.get(..rest.len().checked_sub(1)?)) {
        Some(kept) => format!("{kept}a").into(),
        None => prefix.into(),
    }
}

fn forbid(holds: bool, words: &'static str) -> Soundness {
    if holds { Err(FlawCause::Other(words).into()) } else { Ok(()) }
}

#[inline]
fn only(classes: Classes, text: &str) -> Soundness {
    if consists_of(classes, text) { Ok(()) } else { Err(first_stray(classes, text).into()) }
}

#[cold]
fn first_stray(classes: Classes, text: &str) -> FlawCause {
    let is_stray = |c: &char| !u8::try_from(*c).is_ok_and(|byte| is_in(classes, byte));
    text.chars().find(is_stray).map_or(FlawCause::Other(EMPTY), FlawCause::Stray)
}

fn at_most(longest: usize, text: &str) -> Soundness {
    if text.len() > longest { Err(FlawCause::TooLong { length: text.len(), longest }.into()) } else { Ok(()) }
}

/// A word has only characters of the classes `plain` and `inner`, and starts and ends with a plain one.
#[inline]
fn word(text: &str, longest: usize, plain: Classes, inner: Classes) -> Soundness {
    only(plain | inner, text)?;
    let is_plain = |end: Option<&u8>| end.is_some_and(|&byte| is_in(plain, byte));
    let has_plain_ends = is_plain(text.as_bytes().first()) && is_plain(text.as_bytes().last());
    forbid(!has_plain_ends, "must start and end with a letter or digit")?;
    at_most(longest, text)
}

fn subdomain(text: &str) -> Soundness {
    word(text, SUBDOMAIN_LENGTH, LOWER, DASH | DOT)?;
    // Of the characters that are left, only `-` and `.` come before the digits.
    let is_crowded = |&[left, right]: &[u8; 2]| right < b'0' && left < b'0' && (left == b'.' || right == b'.');
    forbid(text.as_bytes().array_windows().any(is_crowded), "needs a letter or digit on each side of a dot")
}

fn qualified_name(text: &str) -> Soundness {
    let Some(slash) = memchr::memchr(b'/', text.as_bytes()) else { return word(text, LABEL_LENGTH, MIXED, MARKS) };
    subdomain(&text[..slash]).map_err(|flaw| Flaw { part: "has a prefix that ", ..flaw })?;
    word(&text[slash + 1..], LABEL_LENGTH, MIXED, MARKS).map_err(|flaw| Flaw { part: "has a name part that ", ..flaw })
}

fn each_part<'a>(whole: &str, mut parts: impl Iterator<Item = &'a str>) -> Soundness {
    at_most(SUBDOMAIN_LENGTH, whole)?;
    let soundness = parts.try_for_each(|part| word(part, SUBDOMAIN_LENGTH, LOWER, DASH | UNDERSCORE));
    soundness.map_err(|flaw| Flaw { part: "has a part that ", ..flaw })
}

fn direct_path(text: &str) -> Soundness {
    forbid(text.split('/').any(|part| part == ".."), "may not contain `..`")
}

fn inner_path(text: &str) -> Soundness {
    forbid(text.starts_with('/'), "is absolute")?;
    direct_path(text)
}
