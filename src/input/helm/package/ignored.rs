//! The files that a chart's `.helmignore` leaves out.

use std::path::Path;

use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::base::source::Source;

pub const IGNORE_FILE: &str = ".helmignore";

/// If a rule has no equal in Git's syntax, there are none here, and Helm is given everything and decides.
#[derive(Clone)]
pub struct IgnoreRules(Option<Gitignore>);

impl IgnoreRules {
    pub fn of(chart: &Path) -> Self {
        Self(read(chart))
    }

    pub fn are_known(&self) -> bool {
        self.0.is_some()
    }

    pub fn keep(&self, path: &Path, is_folder: bool) -> bool {
        !path.ends_with(".git") && !self.0.as_ref().is_some_and(|rules| rules.matched(path, is_folder).is_ignore())
    }

    /// Walks what they keep.
    pub fn walk(&self, chart: &Path) -> WalkBuilder {
        let (mut walk, rules) = (WalkBuilder::new(chart), self.clone());
        walk.standard_filters(false);
        walk.filter_entry(move |entry| rules.keep(entry.path(), entry.file_type().is_some_and(|kind| kind.is_dir())));
        walk
    }
}

fn read(folder: &Path) -> Option<Gitignore> {
    let text = Source::read(&folder.join(IGNORE_FILE)).ok()?;
    let mut rules = GitignoreBuilder::new(folder);
    for line in text.text().lines().map(str::trim).filter(|line| !line.starts_with('#')) {
        rules.add_line(None, &as_gitignore(line)?).ok()?;
    }
    rules.build().ok()
}

/// Helm matches with Go's `filepath.Match`, in which only `^` negates a class, and braces are plain characters.
fn as_gitignore(rule: &str) -> Option<String> {
    if rule.starts_with('!') || rule.contains("**") {
        return None;
    }
    let (mut glob, mut letters, mut is_in_class) = (String::new(), rule.chars(), false);
    while let Some(letter) = letters.next() {
        match letter {
            '\\' | '[' if is_in_class => return None,
            '\\' => glob.extend([letter, letters.next()?]),
            '{' | '}' if !is_in_class => glob.extend(['\\', letter]),
            // No name has a NUL, so it only keeps the `!` from being first.
            '!' if is_in_class && glob.ends_with('[') => glob.push_str("\0!"),
            '[' | ']' => {
                is_in_class = letter == '[';
                glob.push(letter);
            }
            _ => glob.push(letter),
        }
    }
    Some(glob)
}
