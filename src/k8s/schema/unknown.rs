//! A field that its map does not have: what it was meant to be called, or where it was meant to go.

use super::fault::{RefusedObject, SchemaOrigin, UNKNOWN_FIELD, subject};
use super::misplaced;
use super::repair::Patch;
use super::spelling::correct_spelling;
use super::view::SchemaView;
use crate::base::diagnostic::{Findings, Fix};
use crate::base::words::{self, excerpt};
use crate::yaml::{Node, Path, Step, edit};

/// No map of known fields is larger than this, so a slip for a missing field is among its first keys.
pub const MOST_COMPARED: usize = 100;

/// `view` is the schema of the map at `path`, which holds `key`.
pub fn report(refused: &RefusedObject, path: &Path, key: &str, view: SchemaView, findings: &mut Findings) -> Patch {
    let (root, parent) = (refused.root, refused.root.at(&path.0));
    let value = &parent[key];
    let fields: Vec<_> = view.fields().map(|(name, _)| name).collect();
    let meant = meant_field(key, parent, view);
    let home = match (misplaced::home(root, refused.schema, path, key), meant) {
        // A slip of spelling is likelier than a field that has strayed by several levels.
        (Some((2.., _)) | None, Some(_)) => None,
        (Some((_, home)), _) => Some(home),
        (None, None) => misplaced::map_of_properties(refused.schema, path, key),
    };
    let mut patch = Patch::Remove;
    let is_stub = fields.is_empty() && refused.origin == SchemaOrigin::Crd && home.is_none();
    let (help, fix) = match (home, meant) {
        (Some(home), _) => {
            let place = if home.0.is_empty() { "to the top level".into() } else { format!("under `{home}`") };
            (format!("move it {place}"), move_field(root, value, key, &home))
        }
        (None, Some(meant)) => {
            patch = Patch::Rename(meant.into());
            let fits = view.field(meant).is_some_and(|field| field.has_shape_of(value));
            let fix = if fits { correct_spelling(edit::rename(value, meant), key, meant) } else { None };
            (format!("did you mean `{meant}`?"), fix)
        }
        _ if fields.contains(&"limits") && value.as_quantity().is_some() => {
            let fix = edit::move_to(value, parent, &["limits", key]).guess("move it under `limits`");
            ("move it under `limits` or `requests`".into(), fix)
        }
        _ if (1..=10).contains(&fields.len()) => (format!("remove it, or use {}", words::one_of(fields)), None),
        _ if is_stub => {
            ("the CRD allows no field here; if it is a stub, replace it with the operator's own".into(), None)
        }
        _ if refused.origin != SchemaOrigin::JobKind => ("remove it".into(), None),
        _ => ("remove it; if your cluster's CRD is newer and knows it, pass that with --crd".into(), None),
    };
    let message = format!("{} has no field `{}`", subject(path), excerpt(key));
    let found = findings.report(&UNKNOWN_FIELD, value.key_span(), message, help);
    if is_stub {
        found.blames_stub_crd();
    }
    if !refused.is_secret() {
        found.fix(fix);
    }
    patch
}

/// The maps at the end of `home` need not exist yet.
fn move_field(root: &Node, value: &Node, key: &str, home: &Path) -> Option<Fix> {
    let written = (0..=home.0.len()).rev().find(|&depth| root.at(&home.0[..depth]).exists())?;
    let missing = home.0[written..].iter().map(|step| match step {
        Step::Key(name) => Some(name.as_str()),
        Step::Index(_) => None,
    });
    let keys: Vec<_> = missing.chain([Some(key)]).collect::<Option<_>>()?;
    edit::move_to(value, root.at(&home.0[..written]), &keys).guess(format!("move `{key}` to where it belongs"))
}

/// The field that `written` is a slip for, such as `claimName` for `name` or `claim`.
pub fn meant_field<'a>(written: &str, parent: &Node, view: SchemaView<'a>) -> Option<&'a str> {
    if view.field(written).is_some() {
        return None;
    }
    let unset = view.fields().map(|(name, _)| name).filter(|name| parent.get(name).is_none());
    let is_longer_form = |name: &&str| {
        name.to_lowercase().ends_with(&written.to_lowercase()) || name.strip_suffix("Name") == Some(written)
    };
    let longer_forms: Vec<_> = unset.clone().filter(is_longer_form).collect();
    words::closest(written, unset).or(match longer_forms[..] {
        [only] if written.len() > 3 => Some(only),
        _ => None,
    })
}
