//! Keeping a secret out of a text that will be shown.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// Fewer letters than this give no secret away.
pub const SHORTEST_TELLING: usize = 6;

/// The forms in which a text may give a secret away.
///
/// YAML and JSON write a line break, a quote or a backslash in their own ways, so the parts between those count too.
pub fn spellings(value: &str) -> Vec<String> {
    if value.len() < SHORTEST_TELLING {
        return Vec::new();
    }
    let parts = value.split(|letter: char| letter.is_control() || matches!(letter, '"' | '\'' | '\\')).map(str::trim);
    let parts = parts.filter(|part| part.len() >= SHORTEST_TELLING).map(String::from);
    let whole = [value.into(), value.to_uppercase(), value.to_lowercase(), BASE64_STANDARD.encode(value)];
    let mut all: Vec<_> = parts.chain(whole).collect();
    for number in as_float(value).into_iter().flatten().filter(|it| it.len() >= SHORTEST_TELLING && it != value) {
        all.extend([BASE64_STANDARD.encode(&number), number]);
    }
    all
}

/// Helm holds each number as a float, which Go prints with an exponent, or in full and rounded in one of two ways.
fn as_float(value: &str) -> Option<[String; 3]> {
    let number: f64 = value.parse().ok()?;
    let scientific = format!("{number:e}");
    let (digits, exponent) = scientific.split_once('e')?;
    let exponent: i32 = exponent.parse().ok()?;
    Some([format!("{digits}e{exponent:+03}"), number.to_string(), format!("{number:.0}")])
}

/// `text` with stars in the place of `secret`, also where [`excerpt`](super::words::excerpt) has cut that short.
pub fn conceal(text: &str, secret: &str) -> String {
    const STARS: &str = "***";
    if secret.is_empty() {
        return text.into();
    }
    if secret.len() < SHORTEST_TELLING {
        // Inside other words, so few letters tell nothing, and stars would only garble the text.
        let quoted = [("`", "`"), ("\"", "\""), (": ", "`"), (": ", "\n"), ("=", "`")].into_iter();
        return quoted.fold(text.into(), |text: String, (open, close)| {
            text.replace(&format!("{open}{secret}{close}"), &format!("{open}{STARS}{close}"))
        });
    }
    let without_cut_end = |part: &str| {
        let Some(cut) = part.strip_suffix('…') else { return part.to_owned() };
        let mut starts =
            (SHORTEST_TELLING..=secret.len().min(cut.len())).rev().filter_map(|length| secret.get(..length));
        starts
            .find_map(|start| cut.strip_suffix(start))
            .map_or_else(|| part.into(), |before| format!("{before}{STARS}"))
    };
    text.replace(secret, STARS).split_inclusive('…').map(without_cut_end).collect()
}
