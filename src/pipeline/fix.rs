//! Applying fixes: in memory and pass after pass, and then to each file in one step.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::CheckReport;
use crate::base::diagnostic::{Applicability, Diagnostic, Failure, Fix, Key};
use crate::base::{files, paths};
use crate::base::source::{Saved, Source, Span, decode, read_text};
use crate::input::Files;
use crate::yaml::{self, Node};

/// One fix can uncover another finding, and fixes at one place take turns. Real files need two or three passes.
const MOST_PASSES: usize = 50;

/// The files that fixes can change, each read when it is first asked for.
#[derive(Default)]
pub struct Fixable {
    saved: HashMap<Span, Option<Arc<Saved>>>,
    kustomizations: KustomizationTexts,
}

/// The strings in each folder's kustomization, which is read once for all the files below it.
#[derive(Default)]
struct KustomizationTexts(HashMap<PathBuf, HashSet<String>>);

/// A fix that can be made to a file as it is now.
pub struct FixOffer<'a> {
    pub found: &'a Diagnostic,
    pub fix: &'a Fix,
    pub source: Arc<Source>,
    pub saved: Arc<Saved>,
}

impl Fixable {
    /// Text that is no file on the disk, such as standard input, has no fix.
    pub fn offer<'a>(&mut self, found: &'a Diagnostic) -> Option<FixOffer<'a>> {
        self.offer_in(found, &BTreeMap::new())
    }

    /// The `fixed` files take the place of those on the disk.
    fn offer_in<'a>(&mut self, found: &'a Diagnostic, fixed: &BTreeMap<PathBuf, FixedFile>) -> Option<FixOffer<'a>> {
        let (fix, source) = of_written_text(found)?;
        let path = source.path();
        let read = || {
            let bytes = match fixed.get(path) {
                Some(file) => file.after.clone(),
                None if path.is_file() && is_in_repo(path) && !self.kustomizations.name(path) => fs::read(path).ok()?,
                None => return None,
            };
            Saved::new(bytes, source.text()).map(Arc::new)
        };
        let saved = self.saved.entry(source.whole()).or_insert_with(read).clone()?;
        Some(FixOffer { found, fix, source, saved })
    }
}

/// The finding's fix, with the text that it edits, if a person wrote that text.
pub fn of_written_text(found: &Diagnostic) -> Option<(&Fix, Arc<Source>)> {
    // Reports and diffs show the text of a fix.
    if found.object.as_ref().is_some_and(|object| object.is_secret()) {
        return None;
    }
    let fix = found.fix.as_ref()?;
    Some((fix, fix.edits.first()?.span.source().filter(|source| !source.is_built())?))
}

/// Whether the file itself, wherever links lead, lies in the repo that muster runs in. With no repo, a file counts
/// unless a link leads from the working directory to outside it.
fn is_in_repo(path: &Path) -> bool {
    let (Ok(real), Ok(here)) = (path.canonicalize(), Path::new(".").canonicalize()) else { return false };
    match paths::repo_root(&here) {
        Some(root) => real.starts_with(root) && !real.starts_with(root.join(".git")),
        None => real.starts_with(&here) || !paths::without_dots(&here.join(path)).starts_with(&here),
    }
}

impl KustomizationTexts {
    /// Whether a kustomization above the file names it. A patch, or a resource of an overlay that was not built, is not
    /// the text that will be applied.
    fn name(&mut self, path: &Path) -> bool {
        let path = paths::absolute(path);
        let root = paths::repo_root(&path);
        let mut folders = path.ancestors().skip(1).take_while(|it| root.is_none_or(|root| it.starts_with(root)));
        folders.any(|folder| {
            let texts = self.0.entry(folder.into()).or_insert_with(|| Self::read(folder));
            !texts.is_empty() && texts.contains(&*paths::relative_to(folder, &path))
        })
    }

    fn read(folder: &Path) -> HashSet<String> {
        fn gather(node: &Node, texts: &mut HashSet<String>) {
            texts.extend(node.as_str().map(|text| text.trim_start_matches("./").to_owned()));
            let inner = node.items().iter().chain(node.entries().iter().map(|(_, value)| value));
            inner.for_each(|node| gather(node, texts));
        }
        let (names, mut texts) = (["kustomization.yaml", "kustomization.yml", "Kustomization"], HashSet::new());
        let files = names.into_iter().filter_map(|name| read_text(&folder.join(name)).ok());
        for document in files.filter_map(|text| yaml::parse_scratch(&text).ok()).flatten() {
            gather(&document.root, &mut texts);
        }
        texts
    }
}

impl FixOffer<'_> {
    /// Each range of the source's text, with what takes its place.
    pub fn edits(&self) -> impl Iterator<Item = (Range<usize>, &str)> {
        self.fix.edits.iter().filter_map(|edit| Some((edit.span.range_in(self.source.whole())?, edit.text.as_str())))
    }

    fn attempt(&self) -> Attempt {
        (self.source.path().into(), self.found.key(), self.found.message.clone())
    }
}

/// A finding gets one attempt, so that a fix which does not remove it cannot pile up.
type Attempt = (PathBuf, Key, String);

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
        for offer in diagnostics.iter().filter_map(|found| fixable.offer_in(found, &self.files)) {
            if offer.fix.applicability <= boldest && !self.attempts.contains(&offer.attempt()) {
                by_file.entry(offer.source.path().into()).or_default().push(offer);
            }
        }
        by_file
    }

    fn record(&mut self, FileEdit { offers, result }: FileEdit) {
        self.attempts.extend(offers.iter().map(FixOffer::attempt));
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
