//! URLs as Go reads them. The URL crates follow the browsers' standard, which mends and refuses other things.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::{CelValue, Halt, Type, unreadable};

#[derive(Default, PartialEq, Eq)]
pub struct Url {
    scheme: String,
    user: String,
    host: String,
    /// These three are as they were written.
    path: String,
    query: String,
    fragment: String,
}

functions! {
    Global "url" (text: String) -> Url = Url::parse(text).ok_or_else(|| unreadable(text, "URL or absolute path"))?;
    Global "isURL" (text: String) -> Bool = is_request_uri(text);
    Member "getScheme" (url: Url) -> String = url.scheme.as_str();
    Member "getHost" (url: Url) -> String = url.host.as_str();
    Member "getHostname" (url: Url) -> String = split_port(&url.host).0.trim_start_matches('[').trim_end_matches(']');
    Member "getPort" (url: Url) -> String = split_port(&url.host).1;
    Member "getEscapedPath" (url: Url) -> String = url.escaped_path();
    Member "getQuery" (url: Url) -> Map[String, List[String]] = url.parameters();
}

/// A request has no fragment, so there a `#` is a character like any other.
pub fn is_request_uri(text: &str) -> bool {
    Url::parse_without_fragment(text, true).is_some()
}

/// Gives `None` if a `%` is not followed by two hex digits.
fn unescape(text: &str) -> Option<String> {
    let is_sound = |rest: &str| rest.get(..2).is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
    text.split('%').skip(1).all(is_sound).then(|| percent_decode_str(text).decode_utf8_lossy().into())
}

fn split_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit())).unwrap_or((host, ""))
}

fn is_host(host: &str) -> bool {
    let (name, _) = split_port(host);
    let is_closed =
        if host.starts_with('[') { name.ends_with(']') } else { name.len() < host.len() || !host.contains(':') };
    is_closed
        && host.chars().all(|c| !c.is_ascii() || c.is_ascii_alphanumeric() || "-_.~!$&'()*+,;=:[]<>\"%".contains(c))
}

impl Url {
    fn parse(text: &str) -> Option<Self> {
        let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
        let url = Self { fragment: unescape(fragment)?, ..Self::parse_without_fragment(rest, false)? };
        is_request_uri(text).then_some(url)
    }

    fn parse_without_fragment(text: &str, is_request: bool) -> Option<Self> {
        if text.contains(|c: char| c.is_ascii_control()) {
            return None;
        }
        let is_scheme = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphabetic())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
        };
        let (scheme, rest) = text.split_once(':').filter(|(word, _)| is_scheme(word)).unwrap_or(("", text));
        let (mut path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut url = Self { scheme: scheme.to_lowercase(), query: query.into(), ..Self::default() };
        if !path.starts_with('/') && text != "*" {
            return (!scheme.is_empty()).then_some(url);
        }
        let has_authority = !scheme.is_empty() || !is_request && !path.starts_with("///");
        if let (Some(rest), true) = (path.strip_prefix("//"), has_authority) {
            let authority;
            (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
            let is_user = user.chars().all(|c| c.is_ascii_alphanumeric() || "-._:~!$&'()*+,;=%@".contains(c));
            if !is_user || !is_host(host) {
                return None;
            }
            (url.user, url.host) = (unescape(user)?, unescape(host)?);
        }
        unescape(path).map(|_| Self { path: path.into(), ..url })
    }

    fn escaped_path(&self) -> String {
        const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>').add(b'?').add(b'\\');
        const NEEDY: &AsciiSet = &UNSAFE.add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');
        const MARKS: &AsciiSet =
            &NEEDY.add(b'%').add(b'!').add(b'\'').add(b'(').add(b')').add(b'*').add(b'[').add(b']');
        if utf8_percent_encode(&self.path, NEEDY).to_string() == self.path {
            return self.path.clone();
        }
        utf8_percent_encode(&unescape(&self.path).unwrap_or_default(), MARKS).to_string()
    }

    fn parameters<'a>(&self) -> CelValue<'a> {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for pair in self.query.replace('+', " ").split('&').filter(|pair| !pair.is_empty() && !pair.contains(';')) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            if let Some((name, value)) = unescape(name).zip(unescape(value)) {
                by_name.entry(name).or_default().push(value);
            }
        }
        CelValue::map(by_name.into_iter().map(|(name, values)| (name, CelValue::list(values))))
    }
}
