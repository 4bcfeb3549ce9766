//! Applying fixes: in memory and pass after pass, and then to each file in one step.

mod offer;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

pub use self::offer::{FixOffer, Fixable, of_written_text};
use super::CheckReport;
use crate::base::diagnostic::{Applicability, Diagnostic, Failure, Key};
use crate::base::files;
use crate::base::source::decode;
use crate::input::Files;
use crate::yaml;

/// One fix can uncover another finding, and fixes at one place take turns. Real files need two or three passes.
const MOST_PASSES: usize = 50;

/// A finding gets one attempt, so that a fix which does not remove it cannot pile up.
type Attempt = (PathBuf, Key, String);

fn attempt(offer: &FixOffer) -> Attempt {
    (offer.source.path().into(), offer.found.key(), offer.found.message.clone())
}

pub struct FixedFile {
    pub before: Vec<u8>,
    pub after: Vec<u8>,
    /// The rule and the message of each fix, in the order in which they were made.
    pub fixes: Vec<(&'static str, String)>,
}

/// Files with their fixes made, and not yet written.
#[derive(Default)]
pub struct Fixed {
    pub files: BTreeMap<PathBuf, FixedFile>,
    texts: HashMap<PathBuf, String>,
    attempts: HashSet<Attempt>,
}

/// Makes the fixes up to `boldest` until none is left. The report is that of the fixed files.
pub fn run(
    boldest: Applicability,
    check: impl Fn(Files) -> Result<CheckReport, Failure>,
) -> Result<(Fixed, CheckReport), Failure> {
    let mut fixed = Fixed::default();
    let mut report = check(Files::WorkTree)?;
    for _ in 0..MOST_PASSES {
        let by_file = fixed.offers(&report.diagnostics, boldest);
        if by_file.is_empty() {
            break;
        }
        let edits: Vec<_> = by_file.into_par_iter().map(|(_, offers)| sound_edit(without_overlaps(offers))).collect();
        edits.into_iter().for_each(|edit| fixed.record(edit));
        report = check(Files::Fixed(&fixed.texts))?;
    }
    fixed.files.retain(|_, file| file.before != file.after);
    Ok((fixed, report))
}

impl Fixed {
    fn offers<'a>(
        &self,
        diagnostics: &'a [Diagnostic],
        boldest: Applicability,
    ) -> BTreeMap<PathBuf, Vec<FixOffer<'a>>> {
        let (mut fixable, mut by_file) = (Fixable::default(), BTreeMap::<_, Vec<_>>::new());
        let fixed = |path: &Path| self.files.get(path).map(|file| file.after.clone());
        for offer in diagnostics.iter().filter_map(|found| fixable.offer_in(found, fixed)) {
            if offer.fix.applicability <= boldest && !self.attempts.contains(&attempt(&offer)) {
                by_file.entry(offer.source.path().into()).or_default().push(offer);
            }
        }
        by_file
    }

    fn record(&mut self, FileEdit { offers, result }: FileEdit) {
        self.attempts.extend(offers.iter().map(attempt));
        let Some((FixOffer { source, saved, .. }, (bytes, text))) = offers.first().zip(result) else { return };
        let untouched = || FixedFile { before: saved.bytes().into(), after: Vec::new(), fixes: Vec::new() };
        let file = self.files.entry(source.path().into()).or_insert_with(untouched);
        file.after = bytes;
        file.fixes.extend(offers.iter().map(|offer| (offer.found.rule.name, offer.fix.message.clone())));
        self.texts.insert(source.path().into(), text);
    }

    /// Writes nothing if any of the files has changed since it was read.
    pub fn write(&self) -> Result<(), Failure> {
        if let Some((path, _)) =
            self.files.iter().find(|(path, file)| !fs::read(path).is_ok_and(|now| now == file.before))
        {
            let message = format!("{} changed while muster was fixing it, so no file was fixed", path.display());
            return Err(Failure::new(message, "run the command again"));
        }
        self.files.iter().try_for_each(|(path, file)| files::replace(path, &file.after))
    }
}

/// The fixes of one file in one pass, with its new bytes and text if they could be made.
struct FileEdit<'a> {
    offers: Vec<FixOffer<'a>>,
    result: Option<(Vec<u8>, String)>,
}

/// Fixes that are each right can together give a map one key twice. Then only the first of them are made.
fn sound_edit(mut offers: Vec<FixOffer>) -> FileEdit {
    let sound_result = |offers: &[FixOffer]| {
        let FixOffer { source, saved, .. } = offers.first()?;
        let mut edits: Vec<_> = offers.iter().flat_map(FixOffer::edits).collect();
        edits.sort_by_key(|(range, _)| range.start);
        let bytes = saved.edited(edits);
        let text = decode(&bytes).ok()?;
        let faults = syntax_faults(&text);
        (faults == 0 || faults <= syntax_faults(source.text())).then_some((bytes, text))
    };
    let mut result = sound_result(&offers);
    while result.is_none() && offers.len() > 1 {
        offers.truncate(offers.len() / 2);
        result = sound_result(&offers);
    }
    FileEdit { offers, result }
}

/// Safe fixes come first. One that overlaps or touches an earlier one waits for the next pass.
fn without_overlaps(mut offers: Vec<FixOffer>) -> Vec<FixOffer> {
    offers.sort_by_key(|offer| offer.fix.applicability);
    let mut ends_by_start = BTreeMap::new();
    offers.retain(|offer| {
        let is_free = offer.edits().all(|(range, _)| {
            ends_by_start.range(..=range.end).next_back().is_none_or(|(_, &end): (_, &usize)| end < range.start)
        });
        if is_free {
            ends_by_start.extend(offer.edits().map(|(range, _)| (range.start, range.end)));
        }
        is_free
    });
    offers
}

/// How many keys a text repeats. One that is no YAML is worse than any that is.
fn syntax_faults(text: &str) -> usize {
    let count = |documents: Vec<yaml::Parsed>| documents.iter().map(|document| document.duplicate_keys.len()).sum();
    yaml::parse_scratch(text).map_or(usize::MAX, count)
}
