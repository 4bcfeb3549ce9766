//! Seccomp and AppArmor profiles, as fields and as the annotations that came before them.

use crate::base::words::excerpt;
use crate::k8s::defaults::APP_ARMOR;
use crate::k8s::names::Syntax::InnerPath;
use crate::k8s::pod::all_containers;
use crate::rules::constraint::Constraint::{self, Fields, Is, OneOf, With};
use crate::rules::constraint::{WHOLE, shown};
use crate::rules::validator::{ValidationMode, Validator};
use crate::yaml::Node;

const POD_SECCOMP: &str = "seccomp.security.alpha.kubernetes.io/pod";
const CONTAINER_SECCOMP: &str = "container.seccomp.security.alpha.kubernetes.io/";
const FORMS: &str = "use `runtime/default`, `unconfined` or `localhost/NAME`";

const PROFILE: Constraint =
    Fields(&[("type", OneOf(&["RuntimeDefault", "Unconfined", "Localhost"])), (WHOLE, With(local))]);
pub const SECCOMP_FIELD: Constraint = Fields(&[(WHOLE, PROFILE), ("localhostProfile", Is(InnerPath))]);
pub const APP_ARMOR_FIELD: Constraint = Fields(&[(WHOLE, PROFILE), ("localhostProfile", With(app_armor_name))]);

fn local(validator: &mut Validator, profile: &Node) {
    match (profile["type"].str(), profile.get("localhostProfile")) {
        ("Localhost", None) => validator.refuse(profile, "a `Localhost` profile has no name", "add `localhostProfile`"),
        ("RuntimeDefault" | "Unconfined", Some(name)) => {
            validator.refuse(name.key_span(), "`localhostProfile` is only for `type: Localhost`", "remove it");
        }
        _ => {}
    }
}

fn is_app_armor_name(name: &str) -> bool {
    (1..4096).contains(&name.len()) && name.trim() == name
}

fn app_armor_name(validator: &mut Validator, name: &Node) {
    if !is_app_armor_name(name.str()) {
        let message = format!("an AppArmor profile cannot be {}", shown(name.str()));
        validator.refuse(name, message, "name a profile of the node, with no spaces around it");
    }
}

pub fn annotations(validator: &mut Validator, annotations: &Node) {
    let spec = validator.spec();
    let container = |name: &str| all_containers(spec).find(|container| container["name"].str() == name);
    for (key, value) in annotations.entries() {
        if key == POD_SECCOMP {
            seccomp(validator, value, Some(spec));
        } else if let Some(name) = key.strip_prefix(CONTAINER_SECCOMP) {
            seccomp(validator, value, container(name));
        } else if let Some(name) = key.strip_prefix(APP_ARMOR) {
            match container(name) {
                Some(container) => app_armor(validator, value, container),
                None => {
                    let message =
                        format!("the AppArmor annotation is for `{}`, which is not a container", excerpt(name));
                    validator.refuse(value.key_span(), message, "end the key with a container's name");
                }
            }
        }
    }
}

fn seccomp(validator: &mut Validator, annotation: &Node, owner: Option<&Node>) {
    let text = if annotation.str() == "docker/default" { "runtime/default" } else { annotation.str() };
    match text.strip_prefix("localhost/") {
        Some(path) => validator.text("profile", path, annotation, InnerPath),
        None if matches!(text, "runtime/default" | "unconfined") => {}
        None => validator.refuse(annotation, format!("a seccomp profile cannot be {}", shown(text)), FORMS),
    }
    agrees(validator, annotation, text, owner.and_then(|owner| owner["securityContext"].get("seccompProfile")));
}

fn app_armor(validator: &mut Validator, annotation: &Node, container: &Node) {
    let (text, spec) = (annotation.str(), validator.spec());
    let (is_built_in, local) = (matches!(text, "runtime/default" | "unconfined"), text.strip_prefix("localhost/"));
    if !is_built_in && local.is_none() && !text.is_empty() {
        validator.refuse(annotation, format!("an AppArmor profile cannot be {}", shown(text)), FORMS);
    }
    // In a Pod, a sound annotation becomes the container's own field, which the Pod's then does not reach.
    let is_copied = validator.mode == ValidationMode::Server && (is_built_in || local.is_some_and(is_app_armor_name));
    let inherited = if is_copied { None } else { spec["securityContext"].get("appArmorProfile") };
    agrees(validator, annotation, text, container["securityContext"].get("appArmorProfile").or(inherited));
}

fn agrees(validator: &mut Validator, annotation: &Node, text: &str, field: Option<&Node>) {
    let Some(field) = field else { return };
    let is_same = match field["type"].str() {
        "RuntimeDefault" => text == "runtime/default",
        "Unconfined" => text == "unconfined",
        _ => text.strip_prefix("localhost/") == field["localhostProfile"].as_str(),
    };
    if !is_same {
        let message = "this annotation names another profile than the security context does";
        validator.refuse_beside(annotation, message, "remove the annotation", (field, "the other profile"));
    }
}
