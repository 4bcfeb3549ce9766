//! What differs for the processes of a job when another job, of any kind, takes its place.

use std::collections::BTreeSet;

use super::convert::{NAMESPACED, renamed};
use super::mpi::WITH_PRIVATE_KEY;
use super::variables::{ADDRESSES, NODE_COUNTS, SET_NAME, is_named_by, may_read};
use crate::base::words::{self, excerpt};
use crate::cluster::Inventory;
use crate::config::{Backend, Emit, Settings};
use crate::job::command::{Command, Mounted, mentions};
use crate::job::{Cleanup, Duty, Job, KUEUE_PRIORITY_LABEL, KUEUE_QUEUE_LABEL};
use crate::k8s::document::Document;
use crate::k8s::pod::Container;
use crate::k8s::resources::Resources;
use crate::simulation::{PodFacts, Processes, Simulation};
use crate::yaml::{self, Node, Text};

const OLD_LABELS: &str = "training.kubeflow.org/";

#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub job: &'a Job,
    pub inventory: &'a Inventory,
    pub settings: &'a Settings,
}

impl Side<'_> {
    /// The job as it will be once it is resumed, or sent to the cluster that runs it.
    pub(super) fn awake(self) -> Job {
        let read = || {
            let mut root = self.job.with_sized_counts();
            let spec = root.get_mut("spec")?;
            let holder = if spec["runPolicy"].exists() { spec.get_mut("runPolicy")? } else { spec };
            _ = ["suspend", "managedBy"].map(|key| holder.remove(key));
            let document = Document { root, ..self.job.document.clone() };
            let mut job =
                Job::read(self.job.kind, document, self.settings, self.inventory, &mut self.job.document.findings())?;
            job.emit = self.job.emit;
            Some(job)
        };
        if self.job.is_dormant() { read() } else { None }.unwrap_or_else(|| self.job.clone())
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Difference {
    /// Whether the new job lacks something that the old one had.
    pub is_loss: bool,
    pub topic: &'static str,
    pub text: String,
}

impl Difference {
    pub fn loss(topic: &'static str, text: impl Into<String>) -> Self {
        Self { is_loss: true, topic, text: text.into() }
    }
}

#[derive(Default)]
struct Differences(Vec<(Difference, Vec<Text>)>);

impl Differences {
    /// The roles that have a difference in common share its line.
    fn add(&mut self, is_loss: bool, topic: &'static str, role: Option<&PodFacts>, text: String) {
        let (difference, role) = (Difference { is_loss, topic, text }, role.map(|role| role.name.clone()));
        match self.0.iter_mut().find(|(earlier, _)| *earlier == difference) {
            Some((_, roles)) => roles.extend(role.filter(|role| !roles.contains(role)).into_iter().collect::<Vec<_>>()),
            None => self.0.push((difference, Vec::from_iter(role))),
        }
    }

    /// It is a loss unless `new` has all that `old` has.
    fn field(&mut self, topic: &'static str, role: Option<&PodFacts>, name: &str, [old, new]: [&Node; 2]) {
        let text = match (old.is_empty(), new.is_empty()) {
            _ if covers(old, new) && covers(new, old) => return,
            (false, true) => format!("{name} is gone (it was {})", shown(old)),
            (true, _) => format!("{name} is now {}", shown(new)),
            _ => format!("{name} was {} and is now {}", shown(old), shown(new)),
        };
        self.add(!covers(new, old), topic, role, text);
    }
}

fn covers(larger: &Node, smaller: &Node) -> bool {
    match smaller {
        _ if smaller.is_empty() || larger == smaller => true,
        _ if smaller.is_map() => smaller.entries().iter().all(|(key, value)| covers(&larger[key.as_str()], value)),
        _ => smaller.is_list() && smaller.items().iter().all(|item| larger.items().iter().any(|own| covers(own, item))),
    }
}

fn shown(node: &Node) -> String {
    let mut text = String::new();
    yaml::write_flow(node, &mut text);
    format!("`{}`", excerpt(&text.replace('"', "")))
}

pub fn compare(old: Side, new: Side) -> Vec<Difference> {
    let mut found = Differences::default();
    if let Some(dormant) = old.job.facts().dormant.as_ref().filter(|_| !new.job.is_dormant()) {
        found.add(true, "start", None, format!("the old job {}, and the new one starts", dormant.reason));
    }
    let awake = [old, new].map(Side::awake);
    let (old, new) = (Side { job: &awake[0], ..old }, Side { job: &awake[1], ..new });
    // A job that is sized from the cluster is compared at the size that the old one has.
    let nodes = |job: &Job| job.pod_count();
    let same_size = old.job.auto_size.as_ref().and(new.job.auto_size.as_ref()).and_then(|auto| {
        let fixed = nodes(&new.job.resized(0));
        nodes(old.job).checked_sub(fixed).filter(|size| auto.allows(*size)).map(|size| new.job.resized(size))
    });
    let new = Side { job: same_size.as_ref().unwrap_or(new.job), ..new };
    let simulations = [old, new].map(|side| Simulation::of(side.job, side.inventory));
    let sides = [(&simulations[0], old), (&simulations[1], new)]
        .map(|(simulation, side)| Processes::of(simulation, &side.settings.accelerators));
    compare_ranks(&sides, &mut found);
    compare_sizing([old.job, new.job], &mut found);
    for (pods, is_same_pod) in pairs(&sides) {
        compare_pods(pods, [old.job, new.job], &mut found);
        compare_env(pods, is_same_pod, &mut found);
        if is_same_pod {
            compare_branches(pods, &mut found);
        }
    }
    compare_references(&sides, &mut found);
    compare_selections(&sides, &mut found);
    compare_hosts(&sides, &mut found);
    compare_handling(&simulations, &mut found);
    compare_priority(&sides, &mut found);
    let roles = sides[0].roles().len();
    let line = |(mut difference, named): (Difference, Vec<Text>)| {
        if !named.is_empty() && named.len() < roles {
            difference.text = format!("in {}, {}", words::series(named, "and"), difference.text);
        }
        difference
    };
    found.0.into_iter().map(line).collect()
}

/// Each old Pod that was worked out, with a new one of the role that takes its place, and whether it is that very Pod.
fn pairs<'p>(sides: &'p [Processes<'p>; 2]) -> Vec<([&'p PodFacts<'p>; 2], bool)> {
    let mut pairs = Vec::new();
    for launches in [true, false] {
        let [old, new] = sides.each_ref().map(|side| {
            let is_launcher = |pod: &PodFacts| side.mpi_launcher().map_or(pod.duty == Duty::Launcher, |it| it == pod);
            let mut ranges: Vec<_> = side.ranges().filter(|pods| is_launcher(pods.first) == launches).collect();
            ranges.sort_by_key(|pods| pods.first.duty);
            let starts =
                ranges.into_iter().scan(0, |next, pods| Some((std::mem::replace(next, *next + pods.count()), pods)));
            starts
                .flat_map(|(start, pods)| [(start, pods.first), (start + pods.count() - 1, pods.last)])
                .collect::<Vec<_>>()
        });
        for (place, pod) in old {
            let other = new.iter().find(|(own, _)| *own >= place).or(new.last());
            pairs.extend(other.map(|&(own, other)| ([pod, other], own == place)));
        }
    }
    pairs
}

fn compare_ranks(sides: &[Processes; 2], found: &mut Differences) {
    let [old, new] = sides.each_ref().map(Processes::pod_count);
    if old != new {
        found.add(true, "Pods", None, format!("it had {old}, and now has {new}"));
        return;
    }
    // Runs of Pods, each with the first rank and the processes in each Pod, as far as those are known.
    let [old, new] = sides.each_ref().map(|side| {
        let (table, mut runs) = (side.table(), Vec::<(u64, Option<u64>, Option<u64>)>::new());
        for row in table {
            let (pods, each, first) =
                (row.ordinals.len() as u64, row.per_pod.known().copied(), row.first_rank.known().copied());
            match runs.last_mut() {
                Some(run) if run.1 == each && run.2.zip(each).map(|(start, each)| start + run.0 * each) == first => {
                    run.0 += pods
                }
                _ => runs.push((pods, each, first)),
            }
        }
        let worlds: BTreeSet<_> = table.iter().map(|row| row.world).collect();
        let is_split = side.pod_count() > 1 && (worlds.len() > 1 || worlds.contains(&None));
        let address = table.last().and_then(|row| row.address.known().cloned());
        (runs, is_split, table.first().and_then(|row| row.world_size.known().copied()), address)
    });
    let describe = |runs: &[(u64, Option<u64>, Option<u64>)]| {
        let run = |&(pods, each, first): &(u64, Option<u64>, Option<u64>)| {
            let each = each.map_or("an unknown number of processes".into(), |each| {
                format!("{each} {}", if each == 1 { "process" } else { "processes" })
            });
            format!(
                "{} with {each}{}",
                words::count(pods, "Pod"),
                first.map(|rank| format!(" from rank {rank}")).unwrap_or_default()
            )
        };
        if runs.is_empty() { "none that muster can tell".into() } else { words::series(runs.iter().map(run), "and") }
    };
    let is_known = |runs: &[(u64, Option<u64>, Option<u64>)]| {
        !runs.is_empty() && runs.iter().all(|run| run.1.and(run.2).is_some())
    };
    if new.1 && !old.1 {
        found.add(true, "ranks", None, "the Pods formed one world, and now train apart".into());
    } else if let Some((before, after)) = old.2.zip(new.2).filter(|(before, after)| before != after) {
        found.add(true, "ranks", None, format!("the world had {}, and now has {after}", words::count(before, "rank")));
    } else if old.0 != new.0 && (is_known(&old.0) || is_known(&new.0)) {
        found.add(
            is_known(&old.0),
            "ranks",
            None,
            format!("they were {}, and are now {}", describe(&old.0), describe(&new.0)),
        );
    }
    if let Some((before, after)) = old.3.zip(new.3).filter(|(before, after)| before != after) {
        found.add(false, "address", None, format!("the processes met at `{before}`, and now meet at `{after}`"));
    }
}

fn compare_sizing(jobs: [&Job; 2], found: &mut Differences) {
    let [old, new] = jobs.map(|job| {
        let total = |size: u32| {
            job.auto_size
                .iter()
                .flat_map(|auto| auto.counts(size))
                .map(|(at, count)| i64::from(count) - i64::from(job.roles[at].replicas))
                .sum::<i64>()
        };
        let sizes = job.auto_size.iter().flat_map(|auto| auto.sizes());
        sizes.map(|size| i64::from(job.pod_count()) + total(size)).collect::<BTreeSet<_>>()
    });
    let describe = |sizes: &BTreeSet<i64>| match sizes.first().zip(sizes.last()) {
        Some((least, most)) => format!("one of {} from {least} to {most} Pods", words::count(sizes.len(), "size")),
        None => "a fixed size".into(),
    };
    if old != new && old.len() > 1 {
        found.add(true, "size", None, format!("it had {}, and now has {}", describe(&old), describe(&new)));
    }
    let [old, new] = jobs.map(|job| &job.root()["spec"]["elasticPolicy"]);
    found.field("size", None, "the autoscaler of `elasticPolicy.metrics`", [&old["metrics"], &new["metrics"]]);
}

/// How often a failed Pod is tried again, unless there is no limit, and whether that depends on its exit code.
pub fn retry_limit(job: &Job, pod: &PodFacts) -> (Option<i64>, bool) {
    if pod.object.kind() == "Job" {
        return (
            Some(pod.object["spec"]["backoffLimit"].as_int().unwrap_or(6)),
            pod.object["spec"]["podFailurePolicy"].exists(),
        );
    }
    let spec = &job.root()["spec"];
    let roles = spec.entries().iter().find(|(key, _)| key.ends_with("ReplicaSpecs")).map(|(_, roles)| roles);
    let by_exit_code = roles.is_some_and(|roles| roles[pod.name.as_str()]["restartPolicy"].str() == "ExitCode");
    let is_final = pod.spec.0["restartPolicy"].str() == "Never" && !by_exit_code;
    (if is_final { Some(0) } else { spec["runPolicy"]["backoffLimit"].as_int() }, by_exit_code)
}

fn compare_pods(pods: [&PodFacts; 2], jobs: [&Job; 2], found: &mut Differences) {
    const APART: [&str; 6] = ["containers", "initContainers", "volumes", "restartPolicy", "subdomain", "dnsConfig"];
    let ([old, new], role) = (pods, Some(pods[0]));
    let written = &old.written_template.or(&old.template)["spec"];
    let keys =
        written.entries().iter().chain(new.spec.0.entries()).map(|(key, _)| key.as_str()).collect::<BTreeSet<_>>();
    for key in keys.into_iter().filter(|key| !APART.contains(key) && *key != "hostname") {
        found.field("Pod", role, &format!("`{key}`"), pods.map(|pod| &pod.spec.0[key]));
    }
    let (host, label) = (written["hostname"].or(&written["subdomain"]), OLD_LABELS);
    if host.exists()
        && (&new.identity.hostname, &new.identity.subdomain) != (&old.identity.hostname, &old.identity.subdomain)
    {
        found.add(true, "address", role, format!("the host name no longer has {}", shown(host)));
    }
    found.field("Pod", role, "`dnsConfig`", [&written["dnsConfig"], &new.spec.0["dnsConfig"]]);
    for (group, own) in [("labels", &new.identity.labels), ("annotations", &new.identity.annotations)] {
        for (key, value) in carried(&old.written_template["metadata"][group], pods).entries() {
            found.field(
                "Pod",
                role,
                &format!("the {} `{key}`", group.trim_end_matches('s')),
                [value, &own[key.as_str()]],
            );
        }
    }
    if mentions(new.spec.0, label) && !new.identity.labels.entries().iter().any(|(key, _)| key.starts_with(label)) {
        found.add(true, "Pod", role, format!("it refers to a `{label}` label, which the new Pods do not have"));
    }
    for other in &jobs[0].roles {
        let host = format!("{}-{}-", jobs[0].name, other.name.to_lowercase());
        let is_named = |container: Container| {
            container
                .arguments()
                .chain(container.env().items().iter().map(|it| &it["value"]))
                .any(|it| it.is_written() && has_host(it.str(), &host))
        };
        let mut words = new.script.commands.iter().flat_map(|it| it.words.iter().chain(&it.redirections));
        let is_in_script = new.script.holds(&host) && words.any(|word| has_host(&word.text, &host));
        if (new.spec.all_containers().any(is_named) || is_in_script)
            && !new.identity.hostname.as_ref().is_some_and(|own| own.starts_with(&host))
        {
            found.add(true, "address", role, format!("it names a host `{host}…`, which no longer exists"));
        }
    }
    let missing = |pod: &PodFacts| {
        pod.script
            .named_files
            .iter()
            .filter(|it| matches!(it.found, Mounted::Missing { .. }))
            .map(|it| it.path.text.clone())
            .collect::<BTreeSet<_>>()
    };
    for path in missing(new).difference(&missing(old)) {
        found.add(true, "mounts", role, format!("the command reads `{}`, which is no longer there", excerpt(path)));
    }
    for container in old.spec.all_containers().filter(|it| it.0["name"].is_written()) {
        let (name, is_main) = (container.0["name"].str(), container.is(old.container));
        match if is_main {
            Some(new.container)
        } else {
            new.spec.all_containers().find(|it| it.0["name"].str() == name)
        } {
            Some(other) => compare_containers(
                pods,
                [container, other],
                if is_main { String::new() } else { format!(" of `{name}`") },
                found,
            ),
            None => found.add(true, "Pod", role, format!("the container `{name}` is gone")),
        }
    }
    for added in new
        .spec
        .all_containers()
        .filter(|it| !it.is(new.container) && old.spec.all_containers().all(|own| own.0["name"] != it.0["name"]))
    {
        found.add(false, "Pod", role, format!("there is now a container `{}`", added.0["name"].str()));
    }
    let [before, after] = [0, 1].map(|side| {
        (retry_limit(jobs[side], pods[side]), pods[side].spec.0["restartPolicy"].str().replace("Always", "OnFailure"))
    });
    let [most_before, most_after] = [&before, &after].map(|((limit, _), _)| limit.unwrap_or(i32::MAX.into()));
    if most_before != most_after || most_before > 0 && before.1 != after.1 {
        let describe = |most: i64, policy: &str| match (most, policy) {
            (0, _) => "ends the job".into(),
            (_, "Never") => format!("gets a new Pod {}", times(most)),
            _ => format!("restarts the container {}", times(most)),
        };
        let text = format!(
            "a failure now {}; before, it {}",
            describe(most_after, &after.1),
            describe(most_before, &before.1)
        );
        found.add(most_after < most_before, "retries", role, text);
    } else if before.0.1 {
        found.add(
            !after.0.1,
            "retries",
            role,
            "`ExitCode` retried any code from 128, and `podFailurePolicy` retries those that it lists".into(),
        );
    }
}

/// A part of the old Pod as the new one should have it, whose main container may have another name.
fn carried(node: &Node, [old, new]: [&PodFacts; 2]) -> Node {
    renamed(node, old.container.0["name"].str(), new.container.0["name"].str())
}

/// The same script can go another way, as one that looks for `master` in its host name does.
fn compare_branches(pods: [&PodFacts; 2], found: &mut Differences) {
    let [old, new] = pods.map(|pod| {
        let acts = |command: &&Command| {
            command.shells > 0 && !matches!(command.program(), "echo" | "printf" | "[" | "test" | "export")
        };
        let line =
            |command: &Command| command.words.iter().map(|word| word.written.text()).collect::<Vec<_>>().join(" ");
        pod.script.commands.iter().filter(acts).map(line).collect::<BTreeSet<_>>()
    });
    let [before, after] =
        pods.map(|pod| pod.container.arguments().chain(pod.script.files.iter().copied()).collect::<Vec<_>>());
    if let Some(line) = old.symmetric_difference(&new).next().filter(|_| before == after) {
        let verb = if old.contains(line) { "no longer runs" } else { "now also runs" };
        found.add(
            true,
            "command",
            Some(pods[0]),
            format!("the script goes another way, and {verb} `{}`", excerpt(line)),
        );
    }
}

/// What is lost for the `objects` that name `job` by its kind, or one of its Pods as a host.
pub fn dependents(job: &Job, objects: &[&Node]) -> Vec<Difference> {
    let hosts: Vec<_> = job.roles.iter().map(|role| format!("{}-{}-", job.name, role.name.to_lowercase())).collect();
    let mut found = Differences::default();
    for &object in objects {
        note_reference(job, object, &mut found);
        hosts.iter().for_each(|host| note_host(job, host, object, &mut found));
    }
    found.0.into_iter().map(|(difference, _)| difference).collect()
}

/// The objects that refer to the old job by its kind and name, as an autoscaler does.
fn compare_references([old, new]: &[Processes; 2], found: &mut Differences) {
    let job = old.simulation.job;
    if job.kind.name != new.simulation.job.kind.name {
        new.simulation.inventory.repo.iter().for_each(|document| note_reference(job, &document.root, found));
    }
}

fn note_reference(job: &Job, object: &Node, found: &mut Differences) {
    fn refers(node: &Node, job: &Job, home: &str) -> bool {
        let namespace = node["namespace"].as_str().unwrap_or(home);
        node["kind"].str() == job.kind.name
            && node["name"].str() == job.name.as_str()
            && [job.namespace_or_default(), ""].contains(&namespace)
            || node.items().iter().any(|item| refers(item, job, home))
            || node.entries().iter().any(|(_, value)| refers(value, job, home))
    }
    if refers(&object["spec"], job, object.namespace()) {
        let (kind, name) = (object.kind(), object.name());
        found.add(true, "references", None, format!("the {kind} `{name}` refers to it as a {}", job.kind.name));
    }
}

/// The objects that picked the old Pods by a label of their operator's, as a Service or a NetworkPolicy may.
fn compare_selections([old, new]: &[Processes; 2], found: &mut Differences) {
    fn selects(node: &Node, labels: &Node) -> bool {
        let is_met = |(key, value): &(Text, Node)| labels[key.as_str()] == *value;
        node.entries().iter().any(|(key, _)| key.starts_with(OLD_LABELS)) && node.entries().iter().all(is_met)
            || node["key"].str().starts_with(OLD_LABELS) && node["values"].items().contains(&labels[node["key"].str()])
            || node
                .items()
                .iter()
                .chain(node.entries().iter().map(|(_, value)| value))
                .any(|inner| selects(inner, labels))
    }
    let Simulation { job, inventory, .. } = new.simulation;
    let picks = |side: &Processes, spec: &Node| side.ranges().any(|pods| selects(spec, &pods.first.identity.labels));
    for object in inventory.repo.iter().map(|document| &document.root) {
        let is_near =
            [job.namespace_or_default(), ""].contains(&object.namespace()) && !object.kind().ends_with(NAMESPACED);
        if is_near && picks(old, &object["spec"]) && !picks(new, &object["spec"]) {
            let text = format!(
                "the {} `{}` selects by a `{OLD_LABELS}` label, which the new Pods lack; use `jobset.sigs.k8s.io/jobset-name`",
                object.kind(),
                object.name()
            );
            found.add(true, "labels", None, text);
        }
    }
}

/// Whether a whole word is `prefix` with an index, or with none since a variable gives that.
fn has_host(text: &str, prefix: &str) -> bool {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let mut indexes = words.filter_map(|word| word.trim_start_matches('-').strip_prefix(prefix));
    indexes.any(|index| index.bytes().all(|c| c.is_ascii_digit()))
}

/// The objects that name an old Pod as a host, as a ConfigMap or a dashboard's Deployment may.
fn compare_hosts([old, new]: &[Processes; 2], found: &mut Differences) {
    let job = old.simulation.job;
    for role in &job.roles {
        let host = format!("{}-{}-", job.name, role.name.to_lowercase());
        if new.ranges().any(|pods| pods.first.identity.hostname.as_ref().is_some_and(|own| own.starts_with(&host))) {
            continue;
        }
        new.simulation.inventory.repo.iter().for_each(|document| note_host(job, &host, &document.root, found));
    }
}

fn note_host(job: &Job, host: &str, object: &Node, found: &mut Differences) {
    fn names(node: &Node, prefix: &str) -> bool {
        has_host(node.str(), prefix)
            || node.items().iter().any(|item| names(item, prefix))
            || node.entries().iter().any(|(_, value)| names(value, prefix))
    }
    let is_near =
        [job.namespace_or_default(), ""].contains(&object.namespace()) && !object.kind().ends_with(NAMESPACED);
    if is_near && ["spec", "data", "stringData"].into_iter().any(|key| names(&object[key], host)) {
        let (kind, name) = (object.kind(), object.name());
        found.add(true, "address", None, format!("the {kind} `{name}` names a host `{host}…`, which no longer exists"));
    }
}

fn times(most: i64) -> String {
    if most >= i32::MAX.into() { "with no limit".into() } else { format!("up to {}", words::count(most, "time")) }
}

fn compare_containers(pods: [&PodFacts; 2], containers: [Container; 2], of: String, found: &mut Differences) {
    const APART: [&str; 8] =
        ["name", "command", "args", "env", "ports", "resources", "volumeMounts", "terminationMessagePath"];
    let role = Some(pods[0]);
    let keys: BTreeSet<_> = containers.iter().flat_map(|it| it.0.entries()).map(|(key, _)| key.as_str()).collect();
    for key in keys.into_iter().filter(|key| !APART.contains(key)) {
        found.field("container", role, &format!("`{key}`{of}"), containers.map(|it| &it.0[key]));
    }
    let [before, after] = containers.map(|it| it.arguments().map(Node::str).collect::<Vec<_>>());
    let is_own = containers[0].arguments().any(Node::is_written) || before.is_empty();
    if after.strip_prefix(&WITH_PRIVATE_KEY) == Some(&before) {
        found.add(
            false,
            "command",
            role,
            "it first makes a private copy of the ssh key, with `sh` and `install`".into(),
        );
    } else if before != after && is_own {
        let at = before.iter().zip(&after).take_while(|(old, new)| old == new).count();
        let [before, after] = [before, after]
            .map(|words| words.get(at).map_or("empty".into(), |_| format!("`{}`", excerpt(&words[at..].join(" ")))));
        // A launch that is spelt anew is judged by its ranks.
        let [old, new] = pods
            .map(|pod| pod.program().map(|program| program.0.iter().map(|word| word.text.clone()).collect::<Vec<_>>()));
        found.add(
            old.is_none() || old != new || !of.is_empty(),
            "command",
            role,
            format!("its end{of} was {before} and is now {after}"),
        );
    }
    for side in ["limits", "requests"] {
        let [before, after] = containers
            .map(|it| if side == "limits" { Resources::read(it.limits()) } else { Resources::of_container(it.0) });
        for name in before.iter().chain(after.iter()).map(|(name, _)| name).collect::<BTreeSet<_>>() {
            let [old, new] = [&before, &after].map(|amounts| amounts.get(name));
            let is_told =
                side == "requests" && containers.map(|it| it.limits()[name.as_str()].as_quantity()) == [old, new];
            if old != new && !is_told {
                let [from, to] = [old, new].map(|amount| amount.map_or("none".into(), |it| it.to_string()));
                found.add(
                    new < old,
                    "resources",
                    role,
                    format!("the {} of `{name}`{of} was {from} and is now {to}", side.trim_end_matches('s')),
                );
            }
        }
    }
    found.field("resources", role, &format!("`claims`{of}"), containers.map(|it| &it.resources()["claims"]));
    // A mount is what lies at its path, whatever its volume is called.
    let mounted = |side: usize, path: &Node| {
        let mut mount = containers[side].volume_mounts().items().iter().find(|it| it["mountPath"] == *path)?.clone();
        let volume = pods[side].spec.volumes().named(mount["name"].str())?;
        mount.merge(&if side == 0 { carried(volume, pods) } else { volume.clone() });
        _ = ["name", "mountPath"].map(|key| mount.remove(key));
        Some(mount)
    };
    for side in [0, 1] {
        let is_own = |mount: &&Node| {
            mount["mountPath"].is_written()
                && pods[side].spec.volumes().named(mount["name"].str()).is_some_and(|it| it["name"].is_written())
        };
        for path in containers[side].volume_mounts().items().iter().filter(is_own).map(|mount| &mount["mountPath"]) {
            let [before, after] = [0, 1].map(|side| mounted(side, path));
            let [from, to] = [&before, &after].map(|mount| mount.as_ref().map_or("nothing".into(), shown));
            if before != after {
                found.add(
                    before.is_some(),
                    "mounts",
                    role,
                    format!("`{}`{of} had {from} and now has {to}", path.str()),
                );
            }
        }
    }
    if !of.is_empty() {
        let script = pods[0].scripts().find(|(own, _)| own.is(containers[0])).map(|(_, script)| script);
        for entry in containers[0]
            .env()
            .items()
            .iter()
            .filter(|entry| containers[1].env_var(entry["name"].str()) != Some(&carried(entry, pods)))
        {
            let name = entry["name"].str();
            if entry["name"].is_written()
                || containers[1].env_var(name).is_none()
                    && script.is_some_and(|it| is_named_by(containers[0], it, name))
            {
                found.add(true, "env", role, format!("`{name}`{of} is gone, or has another value"));
            }
        }
    }
}

/// Only the operators' values are shown, since the user's may be secret.
fn compare_env([old, new]: [&PodFacts; 2], is_same_pod: bool, found: &mut Differences) {
    let (mut unread, role) = (Vec::new(), Some(old));
    let entries = old
        .container
        .env()
        .items()
        .iter()
        .filter(|&entry| old.env.entry(entry["name"].str()).is_some_and(|it| std::ptr::eq(it, entry)));
    for entry in entries {
        let name = entry["name"].str();
        let (before, after, is_written) = (old.env.get(name), new.env.get(name), entry["name"].is_written());
        let is_set =
            new.env.entry(name).is_some() || after.known().is_some() || new.variables().get(name).known().is_some();
        let values =
            before.known().zip(after.known()).map(|(before, after)| (before.text.as_str(), after.text.as_str()));
        match values {
            _ if !is_set && is_written => found.add(true, "env", role, format!("`{name}` is gone")),
            // Python only buffers its log without it.
            _ if !is_set && (!may_read(new, name) || name == "PYTHONUNBUFFERED") => unread.push(format!("`{name}`")),
            _ if !is_set => {
                found.add(true, "env", role, format!("nothing sets `{name}` now, and the command may read it"))
            }
            _ if is_written
                && new.env.entry(name) != Some(&carried(entry, [old, new]))
                && values.is_none_or(|(before, after)| before != after) =>
            {
                found.add(true, "env", role, format!("`{name}` has another value"));
            }
            Some((before, after))
                if before != after && is_written && is_same_pod && entry["value"].str().contains("$(") =>
            {
                found.add(false, "env", role, format!("`{name}` has another value, from a variable that it refers to"));
            }
            Some((before, after)) if before != after && !is_written && is_same_pod && !ADDRESSES.contains(&name) => {
                match before.split_once(':') {
                    Some((least, most)) if name == "PET_NNODES" && least != most => {
                        found.add(
                            true,
                            "size",
                            None,
                            format!("it was elastic from {least} to {most} nodes, which Trainer cannot express"),
                        );
                    }
                    Some(_) if name == "PET_NNODES" => {}
                    _ => found.add(
                        before.parse::<u64>().is_ok() && may_read(new, name),
                        "env",
                        role,
                        format!("`{name}` was `{}` and is now `{}`", excerpt(before), excerpt(after)),
                    ),
                }
            }
            _ => {}
        }
    }
    for entry in new.container.env().items().iter().filter(|entry| entry["name"].is_written()) {
        let name = entry["name"].str();
        if old.env.entry(name).is_none() && !name.starts_with(SET_NAME) && !NODE_COUNTS.contains(&name) {
            found.add(false, "env", role, format!("`{name}` is now set"));
        }
    }
    if !unread.is_empty() {
        found.add(false, "env", role, format!("nothing sets {} now", words::series(unread, "or")));
    }
}

/// Without its own label, Kueue takes a job's priority from `schedulingPolicy`, and failing that from the Pods.
fn compare_priority([old, new]: &[Processes; 2], found: &mut Differences) {
    let roots = [old.simulation.job.root(), new.simulation.job.root()];
    let [class, new_class] = roots.map(|root| root["spec"]["runPolicy"]["schedulingPolicy"]["priorityClass"].str());
    let counts = roots[0].labels()[KUEUE_QUEUE_LABEL].exists()
        && roots.iter().all(|root| !root.labels()[KUEUE_PRIORITY_LABEL].exists());
    let is_kept = class == new_class || new.roles().iter().any(|pod| pod.spec.0["priorityClassName"].str() == class);
    if counts && !class.is_empty() && !is_kept {
        let text =
            format!("Kueue no longer gives it the priority `{class}`; set that as the Pods' `priorityClassName`");
        found.add(true, "queue", None, text);
    }
}

/// The gang, the queue, the limits on its time, and who runs it.
fn compare_handling(sides: &[Simulation; 2], found: &mut Differences) {
    let jobs = sides.each_ref().map(|side| side.job);
    for key in [KUEUE_QUEUE_LABEL, KUEUE_PRIORITY_LABEL] {
        found.field("queue", None, &format!("the label `{key}`"), jobs.map(|job| &job.root().labels()[key]));
    }
    let groups = sides.each_ref().map(|side| side.made("PodGroup").next().map(|group| &group.node["spec"]));
    match groups {
        [Some(old), Some(new)] => {
            for key in ["minMember", "queue", "priorityClassName"].into_iter().filter(|key| old[*key].exists()) {
                found.field("gang", None, &format!("`{key}`"), [&old[key], &new[key]]);
            }
        }
        [_, None] if groups[0].is_some() || !matches!(jobs[0].group_backend(), Backend::None | Backend::Kueue) => {
            found.add(true, "gang", None, "its Pods were scheduled all or none, and now have no PodGroup".into());
        }
        [None, Some(_)] => found.add(false, "gang", None, "its Pods are now scheduled all or none".into()),
        _ => {}
    }
    for (topic, key) in [("deadline", "activeDeadlineSeconds"), ("clean-up", "ttlSecondsAfterFinished")] {
        let values = jobs.map(|job| job.root()["spec"]["runPolicy"][key].or(&job.root()["spec"][key]));
        found.field(topic, None, &format!("`{key}`"), values);
    }
    let [old, new] = jobs.map(|job| match job.facts().cleanup {
        _ if job.root()["spec"]["runPolicy"]["cleanPodPolicy"].str() == "All" => "every Pod is deleted",
        Cleanup::StopsRunningPods => "the Pods that still run are stopped",
        Cleanup::LeavesRunningPods { .. } => "every Pod stays",
    });
    if old != new && jobs[0].root()["spec"]["runPolicy"]["cleanPodPolicy"].exists() {
        found.add(false, "clean-up", None, format!("at its end {new}; before, {old}"));
    }
    if jobs[0].emit == Some(Emit::Pods) && jobs[1].emit != Some(Emit::Pods) {
        found.add(
            false,
            "delivery",
            None,
            format!("it was delivered as bare Pods, and a {} needs its operator on the cluster", jobs[1].kind.name),
        );
    }
}
