//! The functions for text.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::RegexBuilder;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::arguments::{Called, integer, text, wrong_type};
use super::print::{printed, quoted};
use super::{TemplateFault, too_large};
use crate::apps::listing::slashed;
use crate::base::limits::FILE_BYTES;
use crate::base::paths::without_dots;
use crate::input::hex;
use crate::yaml::Node;

pub fn call(name: &str, arguments: &[Node]) -> Called {
    let each = |form: fn(String) -> String| {
        arguments.iter().filter(|it| it.exists()).map(printed).map(form).collect::<Vec<_>>().join(" ").into()
    };
    Ok(match (name, arguments) {
        ("quote", _) => each(|text| quoted(&text)),
        ("squote", _) => each(|text| format!("'{text}'")),
        ("cat", _) => each(|text| text),
        ("upper", [value]) => text(value)?.to_uppercase().into(),
        ("lower", [value]) => text(value)?.to_lowercase().into(),
        ("title", [value]) => {
            let words = text(value)?.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
            let capital = |word: &str| {
                word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect::<String>()
            };
            words.map(capital).collect::<String>().into()
        }
        ("kebabcase" | "snakecase", [value]) if is_wordy(text(value)?) => {
            words(value.str()).join(if name == "kebabcase" { "-" } else { "_" }).to_lowercase().into()
        }
        ("camelcase", [value]) if is_wordy(text(value)?) && !value.str().contains(char::is_uppercase) => {
            words(value.str()).iter().map(|word| word[..1].to_uppercase() + &word[1..]).collect::<String>().into()
        }
        ("trim", [value]) => text(value)?.trim().into(),
        ("nospace", [value]) => text(value)?.split_whitespace().collect::<String>().into(),
        ("trimAll" | "trimall", [set, value]) => text(value)?.trim_matches(|c| set.str().contains(c)).into(),
        ("trimPrefix", [prefix, value]) => text(value)?.strip_prefix(text(prefix)?).unwrap_or(value.str()).into(),
        ("trimSuffix", [suffix, value]) => text(value)?.strip_suffix(text(suffix)?).unwrap_or(value.str()).into(),
        ("contains", [part, value]) => text(value)?.contains(text(part)?).into(),
        ("hasPrefix", [prefix, value]) => text(value)?.starts_with(text(prefix)?).into(),
        ("hasSuffix", [suffix, value]) => text(value)?.ends_with(text(suffix)?).into(),
        ("replace", [old, new, value]) => {
            room_for(text(value)?.len(), text(new)?.len())?;
            value.str().replace(text(old)?, new.str()).into()
        }
        ("repeat", [count, value]) => text(value)?.repeat(room_for(count_of(count)?, value.str().len())?).into(),
        ("indent" | "nindent", [width, value]) => {
            let pad = " ".repeat(room_for(count_of(width)?, text(value)?.lines().count() + 1)?);
            let lead = if name == "nindent" { "\n" } else { "" };
            format!("{lead}{pad}{}", value.str().replace('\n', &format!("\n{pad}"))).into()
        }
        ("trunc", [count, value]) => match (integer(count)?, text(value)?.len() as i64) {
            (count, length) if count < 0 => part(value.str(), length.saturating_add(count), length),
            (count, _) => part(value.str(), 0, count),
        },
        ("substr", [start, end, value]) => {
            let end = Some(integer(end)?).filter(|end| *end >= 0).unwrap_or(i64::MAX);
            part(text(value)?, integer(start)?, end)
        }
        ("splitList", [mark, value]) if !text(mark)?.is_empty() => Node::from_items(text(value)?.split(mark.str())),
        ("split", [mark, value]) if !text(mark)?.is_empty() => numbered(text(value)?.split(mark.str())),
        ("splitn", [mark, count, value]) if !text(mark)?.is_empty() => {
            numbered(text(value)?.splitn(count_of(count)?, mark.str()))
        }
        ("base" | "osBase", [path]) => match text(path)?.trim_end_matches('/').rsplit('/').next() {
            Some("") | None => if path.is_empty() { "." } else { "/" }.into(),
            Some(name) => name.into(),
        },
        ("dir" | "osDir", [path]) => clean(&text(path)?[..path.str().rfind('/').map_or(0, |at| at + 1)]).into(),
        ("clean" | "osClean", [path]) => clean(text(path)?).into(),
        ("ext" | "osExt", [path]) => {
            let name = text(path)?.rsplit('/').next().unwrap_or_default();
            name.rfind('.').map_or("", |at| &name[at..]).into()
        }
        ("b64enc", [value]) => BASE64_STANDARD.encode(text(value)?).into(),
        ("b64dec", [value]) => {
            match BASE64_STANDARD.decode(text(value)?).ok().and_then(|it| String::from_utf8(it).ok()) {
                Some(decoded) => decoded.into(),
                None => return Err(TemplateFault::Unsupported("`b64dec` for what is no encoded text".into())),
            }
        }
        ("sha1sum", [value]) => hex(&Sha1::digest(text(value)?)).into(),
        ("sha256sum", [value]) => hex(&Sha256::digest(text(value)?)).into(),
        ("adler32sum", [value]) => {
            let add = |(low, high): (u32, u32), byte: u8| {
                ((low + u32::from(byte)) % 65521, (high + low + u32::from(byte)) % 65521)
            };
            let (low, high) = text(value)?.bytes().fold((1, 0), add);
            (high << 16 | low).to_string().into()
        }
        ("normalize", [value]) => normalized(text(value)?).into(),
        ("slugify", [options @ .., value]) => {
            let length = options.first().map_or(Ok(50), count_of)?;
            slug(text(value)?, length, options.get(1).is_none_or(Node::is_true)).into()
        }
        ("regexMatch" | "mustRegexMatch", [pattern, value]) => regex(pattern)?.is_match(text(value)?).into(),
        ("regexFind" | "mustRegexFind", [pattern, value]) => {
            regex(pattern)?.find(text(value)?).map_or("", |it| it.as_str()).into()
        }
        ("regexReplaceAll" | "mustRegexReplaceAll" | "regexReplaceAllLiteral", [pattern, value, new]) => {
            room_for(text(value)?.len(), text(new)?.len())?;
            let new = if name.ends_with("Literal") { new.str().replace('$', "$$") } else { new.str().into() };
            (*regex(pattern)?.replace_all(value.str(), new)).into()
        }
        ("regexSplit", [pattern, value, count]) => Node::from_items(
            regex(pattern)?.splitn(text(value)?, usize::try_from(integer(count)?).unwrap_or(usize::MAX)),
        ),
        ("regexFindAll", [pattern, value, count]) => {
            let most = usize::try_from(integer(count)?).unwrap_or(usize::MAX);
            Node::from_items(regex(pattern)?.find_iter(text(value)?).take(most).map(|it| it.as_str()))
        }
        _ => return Err(TemplateFault::Unsupported(format!("the template function `{name}`, with these arguments"))),
    })
}

/// Whether it is only words of letters with single marks between them. muster does not imitate Go's rules for the rest.
fn is_wordy(text: &str) -> bool {
    text.split(['-', '_', ' ']).all(|word| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphabetic()))
}

/// Splits at marks, and at a capital that has a small letter on either side.
fn words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for part in text.split(['-', '_', ' ']) {
        let is_small = |at: usize| part.as_bytes().get(at).is_some_and(u8::is_ascii_lowercase);
        let starts = (1..part.len()).filter(|&at| !is_small(at) && (is_small(at - 1) || is_small(at + 1)));
        let mut from = 0;
        words.extend(starts.chain([part.len()]).map(|end| &part[std::mem::replace(&mut from, end)..end]));
    }
    words
}

fn count_of(value: &Node) -> Result<usize, TemplateFault> {
    usize::try_from(integer(value)?).or_else(|_| wrong_type(value, "a count"))
}

/// Returns `count`, if that many times `length` is no more than a file may hold.
fn room_for(count: usize, length: usize) -> Result<usize, TemplateFault> {
    if count.saturating_mul(length.max(1)) as u64 > FILE_BYTES { Err(too_large()) } else { Ok(count) }
}

fn part(text: &str, start: i64, end: i64) -> Node {
    let [start, end] = [start, end].map(|at| text.floor_char_boundary(usize::try_from(at).unwrap_or_default()));
    text.get(start..end).unwrap_or_default().into()
}

fn numbered<'a>(parts: impl Iterator<Item = &'a str>) -> Node {
    Node::from_entries(parts.enumerate().map(|(at, part)| (format!("_{at}"), part)))
}

fn clean(path: &str) -> String {
    let tidy = slashed(&without_dots(path.as_ref()));
    if tidy.is_empty() { ".".into() } else { tidy }
}

fn regex(pattern: &Node) -> Result<regex::Regex, TemplateFault> {
    RegexBuilder::new(text(pattern)?)
        .build()
        .map_err(|_| TemplateFault::Unsupported(format!("the pattern `{}`", pattern.str())))
}

/// Argo CD's way to make a name of any text.
pub fn normalized(text: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' };
    text.to_lowercase().chars().map(allowed).take(253).collect::<String>().trim_matches(['-', '.']).into()
}

fn slug(text: &str, length: usize, keeps_words: bool) -> String {
    let name = normalized(text);
    let slug = name.split(['-', '.']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    if length == 0 || slug.len() <= length {
        return slug;
    }
    let end = if keeps_words { slug[..=length].rfind('-') } else { None };
    slug[..end.unwrap_or(length)].into()
}
