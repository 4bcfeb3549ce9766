//! A source that is a folder of plain files.

use std::path::Path;

use crate::apps::listing::{PathPattern, Star, drop_ignored, files_under, slashed};
use crate::apps::reading::{AppReader, RepoCheckout};
use crate::apps::{App, RecipePart};
use crate::base::source::Location;
use crate::input::{BuildError, lies_in_repo_of};
use crate::yaml::Node;

const SKIP_MARK: &str = "+argocd:skip-file-rendering";

pub fn add(
    options: &Node,
    checkout: &RepoCheckout,
    folder: &Path,
    app: &mut App,
    reading: &AppReader,
) -> Result<(), BuildError> {
    let pattern = |field: &str| options[field].non_empty().map(|it| PathPattern::new(it.str(), Star::CrossesFolders));
    let (include, exclude) = (pattern("include"), pattern("exclude"));
    let mut files = Vec::new();
    let recurses = options["recurse"].is_true();
    app.scans_subfolders |= recurses;
    let mut paths = files_under(folder, recurses, reading.repo.files);
    if checkout.is_here {
        drop_ignored(&mut paths, folder, recurses, reading.repo.files);
    }
    for path in paths {
        let name = slashed(path.strip_prefix(folder).unwrap_or(&path));
        let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
        let is_picked = include.as_ref().is_none_or(|it| it.matches(&name))
            && !exclude.as_ref().is_some_and(|it| it.matches(&name));
        if !is_picked || !["yaml", "yml", "json", "jsonnet"].contains(&ending) {
            continue;
        }
        let whole = || Location::of_path(reading.repo.files.name(&path));
        if path.is_symlink() && !lies_in_repo_of(&path, &checkout.root) {
            return Err(BuildError::certain(
                whole(),
                "this link leads out of the repo",
                "copy what it names into the repo",
            ));
        }
        match reading.repo.files.read(&path) {
            Ok(text) if text.text().contains(SKIP_MARK) => {}
            Ok(text) if ending == "jsonnet" => {
                let help = "pipe what `jsonnet` prints into `muster check -`";
                app.recipe.errors.push(BuildError::unknown(whole(), "muster does not run Jsonnet", help));
                app.reads.push(text);
            }
            Ok(text) => files.push(text),
            Err(error) => {
                let cause = format!("cannot read this: {}", error.cause());
                app.recipe.errors.push(BuildError::unknown(whole(), cause, error.fix()));
            }
        }
    }
    app.add(RecipePart::Files(files));
    Ok(())
}
