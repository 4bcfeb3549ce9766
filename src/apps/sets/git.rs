//! The git generator, which gives parameters for each folder or file that matches.

use std::collections::BTreeSet;

use super::generators::{Generated, Generators, Parameters, flattened};
use super::go_template::{as_json, normalized};
use crate::apps::listing::{PathPattern, Star, folders_of};
use crate::apps::{Revision, objects};
use crate::input::{BuildError, traced};
use crate::yaml::{Node, map};

impl Generators<'_, '_> {
    pub(super) fn git(&mut self, options: &Node) -> Generated {
        let is_of_folders = !options["directories"].is_empty();
        let entries = options["directories"].or(&options["files"]).items();
        let Some(first) = entries.first() else {
            return Err(self.fault(options, "a git generator needs `directories` or `files`"));
        };
        let (url, revision) =
            (&options["repoURL"], Revision::of(&options["revision"].scalar_text().unwrap_or_default()));
        let checkout = self.reading.checkout(url.str(), &revision, first["path"].str(), self.set.location(url))?;
        let listing = self.reading.listing(&checkout);

        // Files are picked by `git ls-files`, for which a folder's name stands for all that is in it.
        let path_of = |entry: &Node| match entry["path"].str() {
            written if is_of_folders => written.to_owned(),
            written => written.trim_start_matches("./").trim_end_matches('/').to_owned(),
        };
        let paths: Vec<_> = entries.iter().map(path_of).collect();
        let near: BTreeSet<_> = paths.iter().flat_map(|path| listing.near(path)).collect();
        let matcher = |entry: &Node| {
            let written = path_of(entry);
            let star = if is_of_folders { Star::StaysInFolder } else { Star::CrossesFolders };
            let (pattern, folder) =
                (PathPattern::new(&written.replace('{', "\\{").replace('}', "\\}"), star), format!("{written}/"));
            (entry["exclude"].is_true(), move |path: &str| {
                pattern.matches(path) || !is_of_folders && path.starts_with(&folder)
            })
        };
        let matchers: Vec<_> = entries.iter().map(matcher).collect();
        let is_picked = |path: &&str| {
            let matches =
                |wanted: bool| matchers.iter().any(|(excludes, matches)| *excludes == wanted && matches(path));
            matches(false) && !matches(true)
        };

        let mut all = Vec::new();
        if is_of_folders {
            let is_hidden = |folder: &str| folder.split('/').any(|part| part.starts_with('.'));
            let folders: BTreeSet<_> = near.into_iter().flat_map(folders_of).collect();
            for folder in folders.into_iter().filter(is_picked).filter(|folder| !is_hidden(folder)) {
                all.push(Parameters { values: self.with_path(&Node::NULL, folder, None, options)?, files: Vec::new() });
            }
            return Ok(all);
        }
        for file in near.into_iter().filter(is_picked) {
            let mut text = self.reading.file(&checkout.root.join(file), &checkout, &checkout.named_at)?;
            if !checkout.is_here {
                text = traced::blamed_on(text.text().into(), checkout.named_at.clone());
            }
            self.files.push(text.clone());
            let content = objects::documents(&text)?.into_iter().next().unwrap_or_default();
            let (folder, name) = file.rsplit_once('/').unwrap_or((".", file));
            for item in if content.is_list() { content.items() } else { std::slice::from_ref(&content) } {
                if item.exists() && !item.is_map() {
                    let cause = "an ApplicationSet reads this file, so it has to be a map or a list of maps";
                    return Err(BuildError::certain(
                        text.into(),
                        cause,
                        "mend it, or leave it out of the git generator",
                    ));
                }
                all.push(Parameters {
                    values: self.with_path(item, folder, Some(name), options)?,
                    files: vec![text.clone()],
                });
            }
        }
        Ok(all)
    }

    fn with_path(&self, content: &Node, folder: &str, file: Option<&str>, options: &Node) -> Result<Node, BuildError> {
        let basename = folder.rsplit('/').next().unwrap_or(folder);
        let mut path = map! {
            "basename" => basename,
            "basenameNormalized" => normalized(basename),
            "filename" => file,
            "filenameNormalized" => file.map(normalized),
        };
        let (prefix, mut values) = (options["pathParamPrefix"].str(), as_json(content));
        if self.renderer.is_go() {
            path.merge(&map! { "path" => folder, "segments" => Node::from_items(folder.split('/')) });
            match prefix {
                "" => values.set("path", path),
                _ => values.set(prefix, map! { "path" => path }),
            }
        } else {
            let key = if prefix.is_empty() { "path".into() } else { format!("{prefix}.path") };
            values = flattened(&values);
            values.set(&key, folder);
            path.entries().iter().for_each(|(name, value)| values.set(&format!("{key}.{name}"), value));
            folder.split('/').enumerate().for_each(|(at, part)| values.set(&format!("{key}[{at}]"), part));
        }
        if let Some(given) = options["values"].non_empty() {
            let given = map! { "values" => self.renderer.tree(given, &values)? };
            values.merge(&if self.renderer.is_go() { given } else { flattened(&given) });
        }
        Ok(values)
    }
}
