//! Objects too large to store, and values too long to start a process with.

use crate::base::diagnostic::{Findings, rules};
use crate::base::source::{Located, Span};
use crate::base::words::excerpt;
use crate::k8s::pod::Container;
use crate::k8s::pod::{all_containers, effective_env};
use crate::rules::Subject;
use crate::rules::validator::Validator;
use crate::yaml::{Node, Value};

rules! {
    /// An object is larger than the API server stores.
    ///
    /// A ConfigMap or a Secret holds 1 MiB of data, and etcd takes 1.5 MiB for any object unless it is told otherwise. A
    /// list of hosts can grow past that with the job's size. Keep large files on a volume or in the image.
    OBJECT_TOO_LARGE = "object-too-large", Invalid, Error;

    /// An env value or an argument is too long for Linux to start the process.
    ///
    /// One argument, or one `NAME=value`, may take 128 KiB. The Pod is accepted and scheduled, then fails with "argument
    /// list too long". `TF_CONFIG` names every replica, so it gets there with a few thousand, or sooner with a long job name.
    VALUE_TOO_LONG = "value-too-long", Pitfall, Error;
}

const DATA_BYTES: usize = 1 << 20;
const OBJECT_BYTES: usize = 3 << 19;
/// Linux allows 128 KiB for one argument, including the zero byte that ends it.
const ARGUMENT_BYTES: usize = (128 << 10) - 1;

/// Gives how many bytes of text the object holds.
pub fn check_object(validator: &mut Validator) -> usize {
    let object = validator.object;
    let data = match object.kind() {
        "ConfigMap" if object.group().is_empty() => data_bytes(object, "data", "binaryData"),
        "Secret" if object.group().is_empty() => data_bytes(object, "stringData", "data"),
        _ => 0,
    };
    let text = text_bytes(object);
    let (part, bytes, most) = if data > DATA_BYTES { ("data", data, DATA_BYTES) } else { ("text", text, OBJECT_BYTES) };
    if bytes > most {
        let message = format!("`{}` holds {bytes} bytes of {part}, over the limit of {most}", excerpt(object.name()));
        let help = "keep large files on a volume; for a list of hosts, use fewer replicas or a shorter job name";
        validator.under(&OBJECT_TOO_LARGE).refuse(Span::NONE, message, help);
    }
    text
}

/// The entries are in one field as text, and in another as base64.
fn data_bytes(object: &Node, plain: &str, encoded: &str) -> usize {
    let (plain, encoded) = (object[plain].entries(), object[encoded].entries());
    let decoded = |text: &str| text.bytes().filter(|byte| !b"=\r\n".contains(byte)).count() * 3 / 4;
    let sizes = plain.iter().map(|(_, value)| value.str().len());
    sizes.chain(encoded.iter().map(|(_, value)| decoded(value.str()))).sum()
}

/// No encoding of the object is smaller than its strings, unless they are base64.
fn text_bytes(node: &Node) -> usize {
    // Most values are scalars, and a call for each would cost more than the counting.
    let of_child = |child: &Node| match child.value() {
        Value::Str(text) => text.len(),
        Value::List(_) | Value::Map(_) => text_bytes(child),
        _ => 0,
    };
    match node.value() {
        Value::List(items) => items.iter().map(of_child).sum(),
        _ => node.entries().iter().map(|(_, value)| of_child(value)).sum(),
    }
}

/// `most_bytes` is how much text the largest of the job's objects holds.
pub fn check_values(subject: &Subject, most_bytes: usize, findings: &mut Findings) {
    if most_bytes < ARGUMENT_BYTES {
        return;
    }
    let job = subject.job;
    // What the operator writes is much the same in every role, so one report covers them.
    let mut generated = None;
    for role_pod in subject.role_pods() {
        for (what, value, bytes) in all_containers(role_pod.spec()).flat_map(overlong_values) {
            let message = format!(
                "{what} takes {bytes} bytes, over the {ARGUMENT_BYTES} that Linux allows, so the container cannot start"
            );
            if value.is_written() && value.span() != job.document.headline().span {
                findings.report(&VALUE_TOO_LONG, value, message, "put the text in a ConfigMap, and mount it as a file");
            } else {
                generated = Some(message);
            }
        }
    }
    if let Some(message) = generated {
        let at = job.roles.iter().max_by_key(|role| role.pods()).map(|role| job.count_span(role));
        findings.report(&VALUE_TOO_LONG, at, message, "it lists every replica: use fewer, or a shorter job name");
    }
}

fn overlong_values(container: &Node) -> impl Iterator<Item = (String, &Node, usize)> {
    let env = container["env"].items().iter().filter_map(|entry| {
        let (name, value) = (entry["name"].str(), &entry["value"]);
        let bytes = name.len() + "=".len() + value.str().len();
        let is_seen = || effective_env(container, name).is_some_and(|last| std::ptr::eq(last, entry));
        (bytes > ARGUMENT_BYTES && is_seen()).then(|| (format!("`{}`", excerpt(name)), value, bytes))
    });
    let overlong = Container(container).arguments().filter(|argument| argument.str().len() > ARGUMENT_BYTES);
    env.chain(overlong.map(|argument| ("an argument".into(), argument, argument.str().len())))
}
