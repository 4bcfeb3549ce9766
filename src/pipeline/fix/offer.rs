//! Which fixes can be made: those to a file of the repo that is applied as it is written.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::diagnostic::{Diagnostic, Fix};
use crate::base::paths;
use crate::base::source::{Saved, Source, Span, read_text};
use crate::input::kustomize;
use crate::yaml::{self, Node};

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
        self.offer_in(found, |_| None)
    }

    /// `fixed` gives the bytes of a file that an earlier pass has changed, which take the place of those on the disk.
    pub(super) fn offer_in<'a>(
        &mut self,
        found: &'a Diagnostic,
        fixed: impl Fn(&Path) -> Option<Vec<u8>>,
    ) -> Option<FixOffer<'a>> {
        let (fix, source) = of_written_text(found)?;
        let path = source.path();
        let read = || {
            let bytes = match fixed(path) {
                Some(bytes) => bytes,
                None if path.is_file() && is_in_repo(path) && !self.kustomizations.mention(path) => {
                    fs::read(path).ok()?
                }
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
    fn mention(&mut self, path: &Path) -> bool {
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
            let inner = node.children();
            inner.for_each(|node| gather(node, texts));
        }
        let mut texts = HashSet::new();
        let files = kustomize::FILE_NAMES.into_iter().filter_map(|name| read_text(&folder.join(name)).ok());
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
}
