//! The string formats that the API server checks. It ignores any other.

use std::net::IpAddr;
use std::sync::OnceLock;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use regex::Regex;

use super::names::{parse_cidr, parse_ip};

pub struct StringFormat {
    /// This is the format's name without its dashes, as the server compares it.
    name: &'static str,
    /// Messages say that a value must be this.
    pub wanted: &'static str,
    pub accepts: fn(&str) -> bool,
}

/// Tests a text against a pattern that is compiled at its first use.
macro_rules! matching {
    ($pattern:expr) => {
        |text: &str| {
            static COMPILED: OnceLock<Option<Regex>> = OnceLock::new();
            COMPILED.get_or_init(|| Regex::new($pattern).ok()).as_ref().is_some_and(|pattern| pattern.is_match(text))
        }
    };
}

macro_rules! uuid {
    ($name:literal, $version:literal, $variant:literal) => {{
        const PATTERN: &str = concat!(
            "(?i)^[0-9a-f]{8}-?[0-9a-f]{4}-?",
            $version,
            "[0-9a-f]{3}-?",
            $variant,
            "[0-9a-f]{3}-?[0-9a-f]{12}$"
        );
        format($name, "a UUID", matching!(PATTERN))
    }};
}

const fn format(name: &'static str, wanted: &'static str, accepts: fn(&str) -> bool) -> StringFormat {
    StringFormat { name, wanted, accepts }
}

static FORMATS: &[StringFormat] = &[
    format("bsonobjectid", "24 hex digits", matching!("^[0-9a-fA-F]{24}$")),
    format("byte", "base64", |text| decode_base64(text).is_some()),
    format("cidr", "an address range such as `10.0.0.0/8`", |text| parse_cidr(text).is_some()),
    format("date", "a date such as `2030-01-31`", is_date),
    format("datetime", "a time such as `2030-01-31T12:00:00Z`", is_date_time),
    format("duration", "a duration such as `90s` or `1h30m`", is_duration),
    format("email", "an email address", matching!(r"^([^<>@]*<[^\s<>@]+@[^\s<>@]+>|\s*[^\s<>@]+@[^\s<>@]+)\s*$")),
    format("hexcolor", "a colour such as `#00ff7f`", matching!("^#?([0-9a-fA-F]{3}){1,2}$")),
    format("hostname", "a host name", is_host_name),
    format("ipv4", "an IPv4 address", |text| parse_ip(text).is_some() && text.contains('.')),
    format("ipv6", "an IPv6 address", |text| text.parse::<IpAddr>().is_ok() && text.contains(':')),
    format("mac", "a MAC address", is_hardware_address),
    format(
        "uri",
        "a URL or an absolute path",
        matching!(r"^(\*|/[^\x00-\x1f]*|[A-Za-z][A-Za-z0-9+.-]*:[^\x00-\x1f]*)$"),
    ),
    uuid!("uuid", "[0-9a-f]", "[0-9a-f]"),
    uuid!("uuid3", "3", "[0-9a-f]"),
    uuid!("uuid4", "4", "[89ab]"),
    uuid!("uuid5", "5", "[89ab]"),
];

pub fn named(name: &str) -> Option<&'static StringFormat> {
    FORMATS.iter().find(|format| name.chars().filter(|&c| c != '-').eq(format.name.chars()))
}

pub fn has_format(name: &str, text: &str) -> bool {
    named(name).is_none_or(|format| (format.accepts)(text))
}

/// Decodes as Go does, which skips line breaks and any stray bits at the end.
pub fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let config = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    GeneralPurpose::new(&base64::alphabet::STANDARD, config).decode(text.replace(['\r', '\n'], "")).ok()
}

fn is_date(text: &str) -> bool {
    matching!("^[0-9]{4}-[0-9]{2}-[0-9]{2}$")(text) && text.parse::<jiff::civil::Date>().is_ok()
}

fn is_date_time(text: &str) -> bool {
    let is_time = matching!("^([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](.[0-9]+)?([zZ]|[+-][0-9]{2}:[0-9]{2})$");
    text.split_once(['t', 'T']).is_some_and(|(date, time)| is_date(date) && is_time(time))
}

/// The server is content with one whole number before a unit, anywhere in the text.
fn is_duration(text: &str) -> bool {
    let has_unit =
        matching!(r"(?i)[0-9]\.?\s*((ns|us|µs|ms|s|m|h|hr|d|w|wk)([^a-z]|$)|nano|micro|milli|sec|min|hour|day|week)");
    matches!(text, "0" | "+0" | "-0") || has_unit(text)
}

fn is_host_name(text: &str) -> bool {
    let is_label = |label: &str| {
        let is_allowed = |c: char| c.is_alphanumeric() || c == '-';
        (1..=63).contains(&label.len()) && label.chars().all(is_allowed) && !label.starts_with('-')
    };
    text.len() <= 255 && text.split('.').all(is_label)
}

fn is_hardware_address(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        let is_group = |group: &str| group.len() == width && group.bytes().all(|byte| byte.is_ascii_hexdigit());
        let bytes = text.split(separator).count() * width / 2;
        text.split(separator).all(is_group) && [6, 8, 20].contains(&bytes)
    })
}
