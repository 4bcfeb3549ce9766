//! A Secret that was kept out of Git, and that the output folder would put there.

use super::untracked::Untracked;
use super::values_of;
use crate::base::diagnostic::{Diagnostic, rules};
use crate::base::words::SHORTEST_TELLING;
use crate::k8s::document::Document;
use crate::pipeline::{Delivery, Target};

rules! {
    /// A Secret has a value that is not in Git, and the output folder would commit it.
    ///
    /// The value comes from an untracked file or from the command line, and the folder is meant to be committed. Use a
    /// SealedSecret, an ExternalSecret or SOPS, or create the Secret on the cluster. If it may be in Git, add its file.
    UNTRACKED_SECRET = "untracked-secret", Delivery, Error;
}

pub fn check(secret: &Document, target: &Target, private: &[String], untracked: &Untracked) -> Vec<Diagnostic> {
    if target.delivery != Delivery::Rendered || target.settings.out.is_none() {
        return Vec::new();
    }
    let holds = |value: &str, part: &String| {
        value.trim() == part.trim() || part.len() >= SHORTEST_TELLING && value.contains(part.trim())
    };
    let (file, mut findings) = (secret.location(&secret.root["kind"]).traced().source, secret.findings());
    let origin = if values_of(&secret.root)
        .any(|value| !value.is_empty() && private.iter().any(|part| holds(&value, part)))
    {
        "a value from an untracked file or the command line".into()
    } else if values_of(&secret.root).next().is_some() && !file.text().contains("{{") && untracked.has(file.path()) {
        format!("the content of {}, which Git does not track", file.name())
    } else {
        return Vec::new();
    };
    let message = format!("the output folder would get the Secret `{}`, with {origin}", secret.root.name());
    let help = "seal it, or create it on the cluster; if it may be in Git, `git add` its file";
    findings.report(&UNTRACKED_SECRET, &secret.root["metadata"]["name"], message, help);
    secret.conclude(findings)
}
