//! Names in a job that nearly match an object beside it, and names that its operator needs for itself.

use crate::base::diagnostic::{Findings, rules};
use crate::base::words::{self, excerpt};
use crate::cluster::{Resource, volcano};
use crate::k8s::names::Syntax;
use crate::k8s::resource::Lookup;
use crate::rules::Subject;
use crate::yaml::{Node, edit};

rules! {
    /// A job names a Service or a queue that the repo lacks, and the repo has one of nearly that name.
    ///
    /// Most likely one of the two was renamed or misspelt. If the cluster has both, allow this rule for the job.
    NAME_NEARLY_MATCHES = "name-nearly-matches", Pitfall, Warning;

    /// A Service has the name that a job's operator needs for a headless Service of its own.
    ///
    /// The operator keeps a Service that exists, and only a headless one gives each Pod a DNS name. So the Pods never
    /// find each other. Rename the Service.
    SERVICE_NAME_TAKEN = "service-name-taken", Pitfall, Warning;
}

/// A name is compared with this many objects at most, so that a huge repo takes no quadratic time.
pub(super) const MOST_WORTH_COMPARING: usize = 200;

pub fn check(subject: &Subject, findings: &mut Findings) {
    check_queues(subject, findings);
    if subject.inventory.knows_any(Resource::SERVICE) {
        check_subdomains(subject, findings);
        check_addresses(subject, &subject.job.root()["spec"], false, findings);
    }
}

/// Whether `written` is likely a misspelling of `known`. Names that differ only in digits, as `gpu-1` and `gpu-2`, are not.
pub(super) fn is_slip(written: &str, known: &str) -> bool {
    let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    written != known && letters(written) != letters(known) && words::closest(written, [known]).is_some()
}

/// With a snapshot, a queue that does not exist is an error of its own.
fn check_queues(subject: &Subject, findings: &mut Findings) {
    let (job, inventory) = (subject.job, subject.inventory);
    let namespace = job.namespace_or_default();
    let of_volcano = if inventory.knows_any(Resource::VOLCANO_QUEUE) { volcano::queue_name(job) } else { None };
    for (resource, name) in [
        (Resource::LOCAL_QUEUE, Some(job.kueue_queue())),
        (Resource::VOLCANO_QUEUE, of_volcano.as_ref()),
        (Resource::KAI_QUEUE, job.root().labels().get("kai.scheduler/queue")),
    ] {
        let Some(name) = name.filter(|name| name.is_written() && !name.is_empty()) else { continue };
        let mut queues = inventory.list(resource, namespace).take(MOST_WORTH_COMPARING);
        if matches!(inventory.find(resource, namespace, name.str()), Lookup::Unknown)
            && let Some(queue) = queues.find(|queue| is_slip(name.str(), queue.name()))
        {
            let message =
                format!("the repo has no {} `{}`, but has `{}`", resource.kind, excerpt(name.str()), queue.name());
            let help = format!("write `{}`", queue.name());
            let fix = edit::replace(name, queue.name()).guess(&help);
            findings
                .report(&NAME_NEARLY_MATCHES, name, message, help)
                .related(&queue["metadata"]["name"], "the queue")
                .fix(fix);
        }
    }
}

fn check_subdomains(subject: &Subject, findings: &mut Findings) {
    let job = subject.job;
    if !job.facts().yielding_kinds.contains(&"Service") {
        return;
    }
    let made = subject.objects.iter().map(|object| &object.node).filter(|object| object.kind() == "Service");
    for name in made.map(Node::name) {
        if let Some(service) = subject.inventory.find(Resource::SERVICE, job.namespace_or_default(), name).found()
            && service["spec"]["clusterIP"].str() != "None"
            && subject.role_pods().any(|it| it.spec()["subdomain"].str() == name && it.role.pods() > 0)
            && job.pod_count() > job.facts().groups.unwrap_or(1)
        {
            let message = format!(
                "the {} needs this name for its own headless Service, so its Pods get no host names",
                job.kind.name
            );
            findings
                .report(&SERVICE_NAME_TAKEN, &service["metadata"]["name"], message, "rename this Service")
                .related(job.document.headline().span, "the job");
        }
    }
}

/// `is_address` is whether the field's own name says that it holds one.
fn check_addresses(subject: &Subject, node: &Node, is_address: bool, findings: &mut Findings) {
    let says_address = |name: &str| {
        let name = name.to_ascii_lowercase();
        ["host", "addr", "address", "endpoint", "url"].iter().any(|end| name.ends_with(end))
    };
    for (key, value) in node.entries().iter().filter(|(key, _)| !matches!(key.as_str(), "image" | "metadata")) {
        check_addresses(subject, value, says_address(if key == "value" { node["name"].str() } else { key }), findings);
    }
    node.items().iter().for_each(|item| check_addresses(subject, item, false, findings));
    for word in node.str().split([' ', '\n', '=', ',', '"', '\'']).filter(|word| is_address || word.contains(':')) {
        let (scheme, rest) = word.split_once("://").unwrap_or(("", word));
        let authority = rest.split('/').next().unwrap_or_default();
        let (host, port) =
            authority.split_once(':').map_or((authority, None), |(host, port)| (host, port.parse().ok()));
        if port.is_some() || matches!(scheme, "http" | "https") || is_address && scheme.is_empty() {
            check_host(subject, node, host, port, findings);
        }
    }
}

fn check_host(subject: &Subject, at: &Node, host: &str, port: Option<i64>, findings: &mut Findings) {
    let own = subject.job.namespace_or_default();
    let (name, namespace) = match host.split('.').collect::<Vec<_>>()[..] {
        [name] => (name, own),
        [name, namespace] | [name, namespace, "svc", ..] => (name, namespace),
        _ => return,
    };
    let is_made = || subject.objects.iter().any(|object| object.node.name() == name);
    if !Syntax::ServiceName.accepts(name)
        || subject.inventory.find(Resource::SERVICE, namespace, name).found().is_some()
        || is_made()
    {
        return;
    }
    fn stem(name: &str) -> &str {
        // KubeRay's own Services end in these, and are in no repo.
        let is_rays = name.ends_with("-head-svc") || name.ends_with("-serve-svc");
        if is_rays { name } else { name.strip_suffix("-service").or(name.strip_suffix("-svc")).unwrap_or(name) }
    }
    let is_meant = |service: &&Node| {
        let has_port = |port| service["spec"]["ports"].items().iter().any(|own| own["port"].as_int() == Some(port));
        port.is_none_or(has_port) && (stem(name) == stem(service.name()) || is_slip(name, service.name()))
    };
    if let Some(service) =
        subject.inventory.list(Resource::SERVICE, namespace).take(MOST_WORTH_COMPARING).find(is_meant)
    {
        let message = format!("the repo has no Service `{name}`, but has `{}`", service.name());
        let help = format!("write `{}`", service.name());
        findings.report(&NAME_NEARLY_MATCHES, at, message, help).related(&service["metadata"]["name"], "the Service");
    }
}
