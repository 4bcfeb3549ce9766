//! The ways in which an object can break its schema, and the rules that report them.

use serde_json::Value as Json;

use super::view::SchemaView;
use crate::base::diagnostic::rules;
use crate::yaml::{Node, Path, Step, Text};

rules! {
    /// A field is misspelt, misplaced or not part of the kind.
    ///
    /// The API server refuses the object, or drops the field in silence when validation is lax. If your
    /// cluster has a newer CRD that knows the field, pass that CRD with `--crd`.
    pub UNKNOWN_FIELD = "unknown-field", Invalid, Error;

    /// A required field is missing.
    ///
    /// The API server or the operator refuses the object. A field set to null counts as missing.
    pub MISSING_FIELD = "missing-field", Invalid, Error;

    /// A value has the wrong type.
    ///
    /// The API server converts nothing. YAML reads a bare `10`, `true`, `on` or `1e-4` as a number or a
    /// boolean, so quote these where a string belongs.
    pub WRONG_TYPE = "wrong-type", Invalid, Error;

    /// A value is outside what its field allows.
    ///
    /// The API server or the operator refuses the object. The message names the allowed values or range.
    pub INVALID_VALUE = "invalid-value", Invalid, Error;

    /// An amount is not a Kubernetes quantity.
    ///
    /// A quantity is a number with an optional suffix such as `m`, `M`, `Mi` or `Gi`, with no space and no
    /// `B`. In a custom resource, a fraction has to be quoted or written in thousandths.
    pub INVALID_QUANTITY = "invalid-quantity", Invalid, Error;

    /// Two items of a list have the same name or key.
    ///
    /// Containers, env entries, volumes, mounts and ports are told apart by a key, and the API server
    /// refuses a repeat. Remove or rename one.
    pub DUPLICATE_ITEM = "duplicate-item", Invalid, Error;

    /// An object has an `apiVersion` that the cluster no longer serves, or does not serve yet.
    ///
    /// The sync fails with "no matches for kind". The cluster's version is that of `--kubernetes-version`, else the
    /// snapshot's, else 1.34. For a custom resource, its CRD says which versions are served.
    pub UNAVAILABLE_API_VERSION = "unavailable-api-version", Invalid, Error;
}

/// Where a schema comes from, which decides the advice for a field that it lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SchemaOrigin {
    BuiltIn,
    JobKind,
    Crd,
}

pub struct SchemaFault {
    pub path: Path,
    pub problem: Problem,
}

#[derive(PartialEq)]
pub enum Problem {
    Unknown(Text),
    Missing(Text),
    WrongType,
    /// The value is none of these.
    NotListed(Json),
    /// The value is not what these words describe.
    Wants(String),
    RepeatedKey,
    Other(String),
}

/// One refused object, with all of its faults.
pub struct RefusedObject<'a> {
    pub root: &'a Node,
    pub schema: SchemaView<'a>,
    pub origin: SchemaOrigin,
    pub faults: &'a [SchemaFault],
}

impl RefusedObject<'_> {
    /// No message and no fix may hold a value of a Secret, wherever in it a slip has put that value.
    pub fn is_secret(&self) -> bool {
        self.root.kind() == "Secret"
    }
}

/// The end of a path, which with the excerpt is enough to know the field.
pub fn subject(path: &Path) -> String {
    match path.0.iter().rposition(|step| matches!(step, Step::Key(_))) {
        Some(last_key) => format!("`{}`", Path(path.0[last_key..].to_vec())),
        None => "the object".into(),
    }
}
