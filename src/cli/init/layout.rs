//! Where the settings, the workflow and the hook go.

use std::fs;
use std::path::{Path, PathBuf};

use crate::base::diagnostic::Failure;
use crate::base::files::write_failure;
use crate::base::paths::{levels_to_repo_root, levels_up_to, up};
use crate::config::FILE_NAME;

/// GitHub and pre-commit look only at the root of the repo, which may be above the working directory.
pub struct RepoLayout {
    /// The root, from the working directory.
    pub to_root: PathBuf,
    /// The `muster.toml` that already applies, from the working directory.
    pub settings: Option<PathBuf>,
    /// The folder of `muster.toml`, from the root, unless it is the root.
    subfolder: Option<String>,
}

impl RepoLayout {
    pub fn find() -> Result<Self, Failure> {
        let here = fs::canonicalize(".").map_err(|error| write_failure(Path::new("."), &error))?;

        let root = levels_to_repo_root(&here).unwrap_or(0);
        let settings = levels_up_to(&here, FILE_NAME).filter(|levels| *levels <= root);
        let mut names: Vec<_> = here.iter().rev().take(root).skip(settings.unwrap_or(0)).collect();
        names.reverse();
        let names: Vec<_> = names.into_iter().map(|name| name.to_string_lossy()).collect();
        Ok(Self {
            to_root: up(root),
            settings: settings.map(|levels| up(levels).join(FILE_NAME)),
            subfolder: (!names.is_empty()).then(|| names.join("/")),
        })
    }

    pub fn workflow(&self, action: &str) -> String {
        let is_plain = action.chars().all(|c| c.is_ascii_alphanumeric() || "/@._-".contains(c));
        let mut text =
            include_str!("workflow.yml.in").replace("ACTION", &if is_plain { action.into() } else { quoted(action) });
        if let Some(folder) = &self.subfolder {
            text += &format!("          working-directory: {}\n", quoted(folder));
        }
        text
    }

    pub fn hook_entry(&self) -> String {
        let config = |folder| format!("        args: [--config, {}]\n", quoted(&format!("{folder}/{FILE_NAME}")));
        include_str!("hook.yaml.in").to_owned() + &self.subfolder.as_ref().map(config).unwrap_or_default()
    }
}

/// A JSON string is a YAML string too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
