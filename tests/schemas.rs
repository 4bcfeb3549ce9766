//! The published schemas are current, and agree with the upstream CRDs.

use crate::support::{assert_current, files_under, muster_in, project};

#[test]
fn the_schemas_folder_is_current() {
    let names = muster_in(&project("."), "schema").exits(0).stdout;
    for name in names.lines() {
        assert_current(
            &format!("schemas/{name}.json"),
            &muster_in(&project("."), &format!("schema {name}")).exits(0).stdout,
        );
    }
    assert_eq!(files_under(&project("schemas")).len(), names.lines().count(), "schemas/ holds a stray file");
}
