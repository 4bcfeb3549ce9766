//! Requests, limits and resource claims, of a container and of the Pod as a whole.

use crate::base::diagnostic::rules;
use crate::base::words::{self, excerpt};
use crate::k8s::names::SUBDOMAIN_LENGTH;
use crate::k8s::names::Syntax::{DnsLabel, DnsSubdomain, QualifiedName};
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::Resources;
use crate::k8s::schema::correct_spelling;
use crate::rules::constraint::Constraint::{ExactlyOne, Fields, IfSet, Is, Needs, OneOf, Unique, With};
use crate::rules::constraint::{RuleTable, WHOLE};
use crate::rules::validator::{ValidationMode, Validator};
use crate::yaml::{Node, edit};

rules! {
    /// Requests or limits break Kubernetes' rules for resources.
    ///
    /// A request may not exceed its limit. GPUs and other devices are whole numbers, have a name with a domain, and
    /// cannot be overcommitted: set the limit alone, or the same number for both. The job is stored, but gets no Pod.
    INVALID_RESOURCES = "invalid-resources", Invalid, Error;

    /// A claim for dynamically allocated devices is incomplete or not declared.
    ///
    /// A container's `resources.claims` may name only entries of the Pod's `resourceClaims`, and each of those has
    /// exactly one of `resourceClaimName` and `resourceClaimTemplateName`. In a ResourceClaim or its template, each request
    /// has either `exactly` or `firstAvailable`, and each selector is a CEL expression about `device`.
    pub INVALID_RESOURCE_CLAIM = "invalid-resource-claim", Invalid, Error;

    /// A size ends in `m`, which means thousandths of a byte.
    ///
    /// `memory: 512m` is half a byte. With such a limit the container cannot start, and such a request reserves nothing.
    /// Write `512Mi`.
    SIZE_IN_THOUSANDTHS = "size-in-thousandths", Pitfall, Error;
}

const STANDARD: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
/// The name of an extended resource must still be valid as that of its quota.
const LONGEST_DOMAIN: usize = SUBDOMAIN_LENGTH - "requests.".len();

pub const OF_CONTAINER: RuleTable = (
    &INVALID_RESOURCES,
    &[
        ("resources", With(container_resources)),
        ("resizePolicy", Unique("resourceName")),
        (
            "resizePolicy",
            Fields(&[
                ("resourceName", OneOf(&["cpu", "memory"])),
                ("restartPolicy", OneOf(&["NotRequired", "RestartContainer"])),
                ("restartPolicy", With(resize_restart)),
            ]),
        ),
    ],
);

pub const OF_POD: RuleTable = (&INVALID_RESOURCES, &[("resources", With(pod_resources))]);

pub const CLAIMS_OF_CONTAINER: RuleTable = (
    &INVALID_RESOURCE_CLAIM,
    &[(
        "resources",
        Fields(&[
            ("claims", Unique("name")),
            ("claims", Fields(&[("name", With(declared_claim)), ("request", IfSet(DnsLabel))])),
        ]),
    )],
);

pub const CLAIMS_OF_POD: RuleTable = (
    &INVALID_RESOURCE_CLAIM,
    &[
        ("resourceClaims", Unique("name")),
        (
            "resourceClaims",
            Fields(&[
                ("name", Needs(DnsLabel)),
                (WHOLE, ExactlyOne(&["resourceClaimName", "resourceClaimTemplateName"])),
                ("resourceClaimName", Is(DnsSubdomain)),
                ("resourceClaimTemplateName", Is(DnsSubdomain)),
            ]),
        ),
    ],
);

fn declared_claim(validator: &mut Validator, name: &Node) {
    if validator.spec()["resourceClaims"].named(name.str()).is_none() {
        let message = format!("the Pod has no resource claim `{}`", excerpt(name.str()));
        validator.refuse(name, message, "declare it under the Pod's `resourceClaims`");
    }
}

fn resize_restart(validator: &mut Validator, policy: &Node) {
    if policy.str() == "RestartContainer" && validator.spec()["restartPolicy"].str() == "Never" {
        validator.refuse(
            policy,
            "a resize cannot restart a container under `restartPolicy: Never`",
            "use `NotRequired`",
        );
    }
}

pub fn is_huge_page(name: &str) -> bool {
    name.starts_with("hugepages-")
}

pub fn is_extended(name: &str) -> bool {
    memchr::memchr(b'/', name.as_bytes()).is_some_and(|slash| !name[..slash].ends_with("kubernetes.io"))
}

/// The API server rounds each amount up to thousandths before it judges it.
fn thousandths(amount: Quantity) -> i128 {
    let nanos = amount.nanos();
    (nanos + nanos.signum() * 999_999) / 1_000_000
}

fn is_over(&(amount, bound): &(Quantity, Quantity)) -> bool {
    thousandths(amount) > thousandths(bound)
}

/// Gives the limits, then the requests.
fn amounts(resources: &Node) -> impl Iterator<Item = (&str, &Node)> + Clone {
    let entries = resources["limits"].entries().iter().chain(resources["requests"].entries());
    entries.map(|(name, amount)| (name.as_str(), amount))
}

fn container_resources(validator: &mut Validator, resources: &Node) {
    amounts(resources).for_each(|(name, amount)| resource_name(validator, name, amount));
    requirements(validator, resources, false);
}

/// Reports `512m` where `512Mi` was meant. kubectl prints 1.2Gi as `1288490188800m`, so only a tiny size counts.
pub fn plausible_size(validator: &mut Validator, name: &str, written: &Node) {
    const TINY_BYTES: std::ops::Range<i64> = 1..1 << 20;
    let Some(number) = written.str().strip_suffix('m') else { return };
    if written.as_quantity().is_some_and(|size| TINY_BYTES.contains(&size.units())) {
        let (message, meant) = (format!("`{name}: {number}m` counts thousandths of a byte"), format!("{number}Mi"));
        let order = format!("write `{meant}`");
        validator
            .report(&SIZE_IN_THOUSANDTHS, written, message, &order)
            .fix(edit::replace(written, meant).guess(order));
    }
}

pub fn resource_name(validator: &mut Validator, name: &str, amount: &Node) {
    if STANDARD.contains(&name) {
        return;
    }
    let at = amount.key_span();
    validator.text("resource name", name, at, QualifiedName);
    let domain_length = memchr::memchr(b'/', name.as_bytes());
    if domain_length.is_none() && !is_huge_page(name) {
        let is_gpu = name.to_lowercase().starts_with("gpu");
        let meant = if is_gpu { None } else { words::closest(name, STANDARD) };
        let fix = match meant {
            Some(meant) => correct_spelling(edit::rename(amount, meant), name, meant),
            None if is_gpu => edit::rename(amount, "nvidia.com/gpu").guess("write `nvidia.com/gpu`"),
            None => None,
        };
        let help = match meant {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "use `cpu`, `memory`, `ephemeral-storage`, or a name with a domain such as `nvidia.com/gpu`".into(),
        };
        validator.refusal(at, format!("a container has no resource `{}`", excerpt(name)), help).fix(fix);
    } else if let Some(rest) = name.strip_prefix("requests.")
        && is_extended(name)
    {
        let message = format!("`{}` is the name of a quota, not of a resource", excerpt(name));
        let help = format!("use `{}`", excerpt(rest));
        validator.refusal(at, message, &help).fix(edit::rename(amount, rest).safe(help));
    } else if domain_length > Some(LONGEST_DOMAIN) && is_extended(name) {
        let help = format!("use at most {LONGEST_DOMAIN} characters before the `/`");
        validator.refuse(at, format!("the domain of the resource `{}` is too long", excerpt(name)), help);
    }
}

/// `inherits_compute` says whether defaults will add a request for CPU or memory.
fn requirements(validator: &mut Validator, resources: &Node, inherits_compute: bool) {
    let mut has_huge_pages = false;
    for (name, amount) in amounts(resources) {
        has_huge_pages |= is_huge_page(name);
        sound_amount(validator, name, amount);
        if matches!(name, "memory" | "ephemeral-storage") {
            plausible_size(validator, name, amount);
        }
    }
    for (name, request) in resources["requests"].entries() {
        let (limit, is_exact) = (&resources["limits"][name.as_str()], is_extended(name) || is_huge_page(name));
        let Some(asked) = request.as_quantity() else { continue };
        match limit.as_quantity() {
            None if is_exact => {
                let help = format!("put `{name}: {asked}` under `limits`; the request then follows it");
                let fix = edit::set(resources, &["limits", name], request).safe("add a limit of the same amount");
                validator.refusal(request.key_span(), format!("`{name}` has a request but no limit"), help).fix(fix);
            }
            Some(most) if is_exact && thousandths(asked) != thousandths(most) => {
                let message = format!("the `{name}` request of {asked} differs from its limit of {most}");
                let fix = edit::replace(request, limit).guess("request as much as the limit");
                validator
                    .refusal(request, message, "make them equal, or set only the limit")
                    .related(limit, "the limit")
                    .fix(fix);
            }
            Some(most) if is_over(&(asked, most)) => {
                let message = format!("the `{name}` request of {asked} is over its limit of {most}");
                let fix = edit::replace(limit, request).guess("raise the limit to the request");
                validator
                    .refusal(request, message, "lower the request or raise the limit")
                    .related(limit, "the limit")
                    .fix(fix);
            }
            _ => {}
        }
    }
    if has_huge_pages
        && !inherits_compute
        && let Some((name, pages)) = amounts(resources).find(|(name, _)| is_huge_page(name))
        && !amounts(resources).any(|(name, _)| matches!(name, "cpu" | "memory"))
    {
        validator.refuse(pages.key_span(), format!("`{name}` is set without `cpu` or `memory`"), "add one of them");
    }
}

pub fn sound_amount(validator: &mut Validator, name: &str, written: &Node) {
    let Some(amount) = written.as_quantity() else { return };
    if amount < Quantity::ZERO {
        validator.refuse(written, format!("`{name}` is negative"), "use 0 or more");
    } else if written.as_int().is_none() && is_extended(name) && thousandths(amount) % 1000 != 0 {
        let help = "ask for whole devices; sharing one takes MIG or time-slicing on the node";
        validator.refuse(written, format!("`{name}` is not a whole number"), help);
    } else if let Some(size) = name.strip_prefix("hugepages-") {
        match Quantity::parse(size).filter(|page| page.is_whole() && page.units() > 0) {
            Some(page) if amount.units() % page.units() == 0 => {}
            Some(page) => {
                let message = format!("{amount} is not a whole number of {page} pages");
                validator.refuse(written, message, format!("use a multiple of {page}"));
            }
            None => {
                let message = format!("`{}` is not a page size", excerpt(size));
                validator.refuse(written.key_span(), message, "use `hugepages-2Mi` or `hugepages-1Gi`");
            }
        }
    }
}

fn pod_resources(validator: &mut Validator, resources: &Node) {
    let (spec, limits) = (validator.spec(), &resources["limits"]);
    if let Some(claims) = resources["claims"].non_empty() {
        validator.refuse(claims, "the Pod's own `resources` cannot have `claims`", "move them to a container");
    }
    for (name, amount) in
        amounts(resources).filter(|(name, _)| !matches!(*name, "cpu" | "memory") && !is_huge_page(name))
    {
        let message = format!("`{}` cannot be set for the Pod as a whole", excerpt(name));
        validator.refuse(amount.key_span(), message, "move it to a container's `resources`");
    }
    let total = Resources::across_containers(spec, Resources::of_container);
    let inherits_compute =
        validator.mode == ValidationMode::Server && total.get("cpu").or(total.get("memory")).is_some();
    requirements(validator, resources, inherits_compute);
    for (name, bound) in amounts(resources) {
        if let Some((needed, most)) = total.get(name).zip(bound.as_quantity()).filter(is_over) {
            let message = format!("the containers ask for {needed} of `{name}`, and the Pod for only {most}");
            validator.refuse(bound, message, format!("raise it to {needed}, or ask for less in the containers"));
        }
    }
    for container in spec["containers"].items() {
        for (name, limit) in container["resources"]["limits"].entries() {
            let outer = &limits[name.as_str()];
            if let Some((own, most)) = limit.as_quantity().zip(outer.as_quantity()).filter(is_over) {
                let message = format!("the `{name}` limit of {own} is over the Pod's limit of {most}");
                validator.refuse_beside(limit, message, "lower it, or raise the Pod's", (outer, "the Pod's limit"));
            }
        }
    }
}
