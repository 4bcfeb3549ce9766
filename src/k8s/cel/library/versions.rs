//! Semantic versions.

use super::{CelResult, CelValue, Halt, Type, unreadable};

/// Its build metadata is dropped, since no comparison reads it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Semver {
    numbers: [u64; 3],
    /// A release comes after each of its pre-releases.
    is_release: bool,
    pre_release: Vec<Identifier>,
}

/// A part of a pre-release. Numbers come before words.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identifier {
    Number(u64),
    Word(String),
}

functions! {
    Global "semver" (text: String) -> Semver since 33 = version(text)?;
    Global "semver" (text: String, normalizes: Bool) -> Semver since 33 = version(&prepare(text, *normalizes))?;
    Global "isSemver" (text: String) -> Bool since 33 = parse(text).is_some();
    Global "isSemver" (text: String, normalizes: Bool) -> Bool since 33 = parse(&prepare(text, *normalizes)).is_some();
    Member "isGreaterThan" (a: Semver, b: Semver) -> Bool since 33 = a > b;
    Member "isLessThan" (a: Semver, b: Semver) -> Bool since 33 = a < b;
    Member "compareTo" (a: Semver, b: Semver) -> Int since 33 = a.cmp(b) as i64;
    Member "major" (a: Semver) -> Int since 33 = a.numbers[0] as i64;
    Member "minor" (a: Semver) -> Int since 33 = a.numbers[1] as i64;
    Member "patch" (a: Semver) -> Int since 33 = a.numbers[2] as i64;
}

pub fn version<'a>(text: &str) -> CelResult<'a> {
    parse(text).map(CelValue::from).ok_or_else(|| unreadable(text, "semantic version"))
}

fn parse(text: &str) -> Option<Semver> {
    let is_word =
        |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let number =
        |part: &str| if is_digits(part) && (part == "0" || !part.starts_with('0')) { part.parse().ok() } else { None };
    let identifier = |part: &str| match part {
        _ if is_digits(part) => number(part).map(Identifier::Number),
        _ => is_word(part).then(|| Identifier::Word(part.into())),
    };
    let (version, build) = text.split_once('+').unwrap_or((text, "0"));
    let (core, pre_release) = version.split_once('-').map_or((version, None), |(core, rest)| (core, Some(rest)));
    let numbers = core.split('.').map(number).collect::<Option<Vec<_>>>()?.try_into().ok()?;
    let identifiers = pre_release.into_iter().flat_map(|all| all.split('.')).map(identifier).collect::<Option<_>>()?;
    build.split('.').all(is_word).then_some(Semver {
        numbers,
        is_release: pre_release.is_none(),
        pre_release: identifiers,
    })
}

/// Normalizing drops a leading `v` and leading zeros, and fills in a missing minor or patch number.
fn prepare(text: &str, normalizes: bool) -> String {
    if !normalizes {
        return text.into();
    }
    let without_zeros = |part: &str| match part.trim_start_matches('0') {
        _ if part.len() <= 1 => part.into(),
        rest if rest.starts_with(|c: char| c.is_ascii_digit()) => rest.into(),
        rest => format!("0{rest}"),
    };
    let mut parts: Vec<_> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(without_zeros).collect();
    parts.resize(3, "0".into());
    parts.join(".")
}
