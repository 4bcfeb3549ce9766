//! What no report may show: the values of Secrets and tokens, and private values.
//!
//! A value is private if it is not in Git, since it comes from the command line or from an untracked file.

mod drift;
mod excerpts;
mod learn;
mod list;
mod places;
mod private;
mod published;
mod tokens;
mod untracked;
mod wording;

use std::collections::HashSet;
use std::ops::Range;
use std::path::PathBuf;

pub use self::excerpts::Excerpts;
use self::list::{SecretList, SecretWord};
pub use self::tokens::{is_flag_for_token, is_token};
use self::untracked::Untracked;
use self::wording::{is_in_name, starred};
use crate::base::redact::{self, SHORTEST_TELLING};
use crate::base::source::Source;
use crate::yaml;

/// What one run has learnt must stay out of its reports.
#[derive(Default)]
pub struct Confidential {
    /// Each spelling of the values that are hidden wherever they stand.
    hidden: SecretList,
    /// The values of Secrets and of what generates them, with their lines and words.
    secret_words: SecretList,
    /// The files of values that cannot be read, so that nothing says which of their lines fill a Secret.
    broken_values: HashSet<PathBuf>,
    /// The names of the files and folders that the run has read. A path that is made of them gives nothing away.
    path_parts: HashSet<String>,
    untracked: Untracked,
}

/// Whether a text has a Secret or a token in it.
pub fn holds_secret(text: &str) -> bool {
    let source = Source::new("", text.into());
    let documents = yaml::parse(&source).ok();
    !places::in_documents(&source, documents.as_deref()).is_empty()
        || !tokens::in_fields(&source, documents.as_deref().unwrap_or_default()).is_empty()
}

impl Confidential {
    /// `text` with stars for each private value.
    pub fn conceal(&self, text: &str) -> String {
        self.hidden.started_in(text).fold(text.into(), |text, secret| self.without(&text, secret))
    }

    /// The same for the value of a field, which is hidden even if it is short, and may be a script that sets a token.
    pub fn conceal_value(&self, value: &str) -> String {
        if self.hidden.has(value) {
            return "***".into();
        }
        self.conceal(&starred(value, tokens::in_text(value)))
    }

    /// The same for what another program has said, which may quote any of its input.
    pub fn conceal_complaint(&self, text: &str) -> String {
        let is_revealing = |secret: &&SecretWord| {
            secret.text.len() >= SHORTEST_TELLING && !(secret.is_ordinary && self.path_parts.contains(&secret.text))
        };
        self.secret_words
            .started_in(text)
            .filter(is_revealing)
            .fold(self.conceal(text), |text, secret| self.without(&text, secret))
    }

    /// `text` with stars for the word, unless it is there for reasons of its own, as in the path of a file.
    fn without(&self, text: &str, word: &SecretWord) -> String {
        let secret = word.text.as_str();
        let (mut shown, mut done) = (String::new(), 0);
        for (start, _) in text.match_indices(secret) {
            let place = start..start + secret.len();
            if !word.is_quoted(text, place.clone()) || self.is_in_path(text, place.clone()) {
                shown.extend([&redact::conceal(&text[done..start], secret), secret]);
                done = place.end;
            }
        }
        shown + &redact::conceal(&text[done..], secret)
    }

    fn is_in_path(&self, text: &str, place: Range<usize>) -> bool {
        let start = text[..place.start].trim_end_matches(is_in_name).len();
        let end = text.len() - text[place.end..].trim_start_matches(is_in_name).len();
        let names = text[start..end].trim_end_matches('.');
        let is_longer = names.len() > place.len() || text[..start].ends_with('/') || text[end..].starts_with('/');
        is_longer && names.split('/').all(|name| self.path_parts.contains(name))
    }
}
