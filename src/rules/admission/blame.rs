//! Who set a value in a Pod: the user, or the operator.

use crate::base::source::{Located, Span};
use crate::base::words::excerpt;
use crate::yaml::Node;

pub struct Blame<'a> {
    /// The nearest place that a person wrote.
    pub span: Span,
    /// The name of the container that holds the value, if the operator adds that container.
    pub added_container: Option<&'a str>,
}

impl<'a> Blame<'a> {
    /// `value` is a part of `object`.
    pub fn of(value: &Node, object: &'a Node) -> Self {
        let mut way = Vec::new();
        find(value, object, &mut way);
        let is_added = |node: &&Node| node["image"].exists() && node["name"].exists() && !node["name"].is_written();
        // The operator may copy a value of the user's, such as the image, into a container of its own.
        let is_users = value.is_written() && !value.is_map();
        if !is_users && let Some(container) = way.iter().copied().find(is_added) {
            return Self { span: Span::NONE, added_container: Some(container["name"].str()) };
        }
        Self { span: way.iter().fold(value.span(), |nearest, node| nearest.or(node.span())), added_container: None }
    }

    /// Words that say where the value is, if it is not the user's, and what can be done about it then.
    pub fn operator_note(&self) -> Option<(String, &'static str)> {
        let name = self.added_container?;
        let help = match name {
            "init-pytorch" => {
                "start the operator with a `--pytorch-init-container-template-file` that passes, or use `elasticPolicy` and \
                 no Master, which needs no such container; if the operator has one already, ignore this rule"
            }
            "wait-for-master" => {
                "remove `--wait-master-enabled` from the plugin's arguments, or wait in your own init container"
            }
            _ => "only the operator's own settings can change it; if they do already, ignore this rule",
        };
        Some((format!("the container `{}` that the operator adds", excerpt(name)), help))
    }
}

/// Says whether `node` holds `wanted`. If so, `way` gets `wanted` and each value above it, up to `node`.
fn find<'a>(wanted: &Node, node: &'a Node, way: &mut Vec<&'a Node>) -> bool {
    let mut children = node.children();
    let is_on_the_way = std::ptr::eq(wanted, node) || children.any(|child| find(wanted, child, way));
    if is_on_the_way {
        way.push(node);
    }
    is_on_the_way
}
