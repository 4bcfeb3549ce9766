//! References to variables that nothing replaces, or that nothing defines.

use std::ops::Range;

use super::{JobFacts, PodFacts, advice};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::words;
use crate::job::command::launch::MistakeKind;
use crate::job::command::{self, COMPLETION_INDEX, Excerpt, Origin, Script, Word, is_among};
use crate::k8s::batch::is_indexed;
use crate::yaml::Node;

rules! {
    /// A command or a variable has `$NAME`, and no shell is there to replace it.
    ///
    /// In `command`, `args` and `env`, Kubernetes replaces only `$(NAME)`, so the program gets the text itself. A
    /// launcher that needs a number or an address there stops at start.
    pub UNEXPANDED_VARIABLE = "unexpanded-variable", Pitfall, Error;

    /// A command or a variable refers to a variable that its container does not have at that point.
    ///
    /// Kubernetes replaces `$(NAME)` only from the container's own `env`, never from the image, and within `env` only
    /// from the entries above. The operator's entries come last. Otherwise the text stays as it is, and a shell
    /// puts in nothing for `$NAME`.
    pub UNDEFINED_VARIABLE = "undefined-variable", Pitfall, Warning;
}

pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    let has_index = check_completion_index(job, role, findings);
    for script in role.scripts() {
        let container = ReferringContainer { script, added: job.facts().added_variables(), has_index };
        container.check_env(findings);
        if script.container.arguments().any(has_dollar) {
            container.check_arguments(findings);
            container.check_without_shell(role, findings);
        }
    }
    if job.facts().is_expanded() {
        check_wiring(role, findings);
    }
}

struct ReferringContainer<'a> {
    script: &'a Script<'a>,
    /// The prefixes of the variables that the operator adds unseen. It is `None` if that may add any.
    added: Option<&'a [String]>,
    has_index: bool,
}

impl ReferringContainer<'_> {
    /// Whether the Pod may get a variable that its template does not show, from a Service or a webhook for one.
    fn may_have(&self, name: &str) -> bool {
        let is_of_service = name.contains("_SERVICE_") || name.contains("_TCP");
        !self.script.container.env_from().is_empty()
            || is_of_service
            || is_among("KUBERNETES_* AWS_* AZURE_* TPU_* MEGASCALE_* OTEL_*", name)
            || self.added.is_none_or(|prefixes| prefixes.iter().any(|prefix| name.starts_with(prefix)))
    }

    fn check_env(&self, findings: &mut Findings) {
        let Script { container, env, .. } = self.script;
        for (at, entry) in container.env().items().iter().enumerate() {
            let value = &entry["value"];
            if !value.is_written() || !has_dollar(value) {
                continue;
            }
            let own = entry["name"].str();
            // A value with blanks may be a script that a shell reads later.
            if let Some((range, name)) = shell_references(value.str()).next()
                && !value.str().contains(' ')
            {
                let is_earlier = env.has_entry_before(name, at);
                if is_earlier || name == own && range.len() < value.str().len() {
                    report_in_env(own, Excerpt::new(value, range), name, is_earlier, findings);
                }
            }
            let is_undefined = |&(_, name): &(_, &str)| match env.entry(name) {
                Some(_) => !env.has_entry_before(name, at) && container.env_from().is_empty(),
                None if name == COMPLETION_INDEX => self.has_index,
                None => is_upper_case(name) && !self.may_have(name),
            };
            let Some((range, name)) = command::references(value.str()).find(is_undefined) else { continue };
            let definition = if name == own { None } else { container.env().named(name).map(|first| &first["name"]) };
            let (cause, help) = match definition {
                Some(later) if later.is_written() => ("is defined below this entry", "move its entry above this one"),
                None if name != COMPLETION_INDEX => {
                    ("is not in this `env`", "set the variable in a script, where the image's own are known")
                }
                _ => ("is added after every entry of yours", "refer to it in `command` or `args`"),
            };
            let message = format!("`{name}` {cause}, so `{}` keeps the text `$({name})`", words::excerpt(own));
            findings
                .report(&UNDEFINED_VARIABLE, Excerpt::new(value, range), message, help)
                .related(definition, "defined here");
        }
    }

    fn check_arguments(&self, findings: &mut Findings) {
        const MOST_WORTH_JUDGING: usize = 20;
        let Script { container, env, commands, functions, .. } = self.script;
        // No program has a name such as `Leader_Address`, but a function in a file that the script reads may.
        let is_capitalized = |name: &str| {
            name.len() < 100
                && name.contains('_')
                && name.split('_').all(|part| command::is_name(part) && part.starts_with(char::is_uppercase))
                && commands.iter().all(|command| command.variables.unread().is_none())
        };
        let is_undefined = |&(_, name): &(_, &str)| {
            (is_upper_case(name) || is_capitalized(name))
                && name != COMPLETION_INDEX
                && env.entry(name).is_none()
                && !self.may_have(name)
                && functions.iter().all(|(function, _)| function.text != name)
        };
        for argument in container.arguments().filter(|argument| argument.is_written() && has_dollar(argument)) {
            let mut undefined = command::references(argument.str()).filter(is_undefined).take(MOST_WORTH_JUDGING);
            let is_live = |(range, _): &(Range<usize>, &str)| !command::is_in_comment(argument.str(), range.start);
            let Some((range, name)) = undefined.find(is_live) else { continue };
            let message =
                format!("`{name}` is not in this container's `env`, so Kubernetes leaves `$({name})` as it is");
            let help = match words::closest(name, container.env().items().iter().map(|entry| entry["name"].str())) {
                Some(meant) => format!("did you mean `$({meant})`?"),
                None => format!("add it to `env`; a script reads its own variables as `${name}`"),
            };
            findings.report(&UNDEFINED_VARIABLE, Excerpt::new(argument, range), message, help);
        }
    }

    fn check_without_shell(&self, role: &PodFacts, findings: &mut Findings) {
        let launch = if self.script.container.is(role.container) { role.launches.all.first() } else { None };
        if !self.script.bare_command().is_some_and(|only| launch.is_some() || only.is_python()) {
            return;
        }
        let numbers = launch.iter().flat_map(|it| it.mistakes()).filter(|it| it.kind == MistakeKind::NotANumber);
        let address = launch.and_then(|launch| launch.peers()?.address.word());
        let vital: Vec<_> = numbers.map(|mistake| &mistake.at).chain(address).collect();
        for item in self.script.container.arguments().filter(|item| item.is_written()) {
            let Some((range, name)) = shell_references(item.str()).next() else { continue };
            let is_defined = self.script.env.entry(name).is_some() || name == COMPLETION_INDEX;
            let is_vital = vital.iter().any(|word| word.written.string == *item);
            let extends_itself = item.str().strip_prefix(name).is_some_and(|rest| rest.starts_with('='));
            if !is_vital && !is_defined && !extends_itself {
                continue;
            }
            let outcome =
                if is_vital { "the launcher gets that text and stops at start" } else { "the program gets that text" };
            let message = format!("no shell expands `{}`, so {outcome}", words::excerpt(item.str()));
            let help = match is_defined || is_vital {
                true => format!("write `$({name})`, which Kubernetes expands"),
                false => "run the command with `sh -c`, where the image's variables are known".into(),
            };
            let fix =
                if is_defined { advice::respell(&Excerpt::new(item, range), &format!("$({name})")) } else { None };
            let found = findings.report(&UNEXPANDED_VARIABLE, item, message, help).fix(fix);
            found.severity(if is_vital { Severity::Error } else { Severity::Warning });
        }
    }
}

fn report_in_env(own: &str, written: Excerpt, name: &str, is_earlier: bool, findings: &mut Findings) {
    let message =
        format!("no shell expands a value of `env`, so `{}` keeps the text `{}`", words::excerpt(own), written.text());
    let (help, fix) = if is_earlier {
        (format!("write `$({name})`, which Kubernetes expands"), advice::respell(&written, &format!("$({name})")))
    } else {
        ("set the variable in a script, where the image's own value is known".into(), None)
    };
    findings.report(&UNEXPANDED_VARIABLE, written, message, help).severity(Severity::Warning).fix(fix);
}

fn has_dollar(text: &Node) -> bool {
    memchr::memchr(b'$', text.str().as_bytes()).is_some()
}

/// Each `$NAME` and `${NAME}` in a text that no shell is known to read, with its range.
fn shell_references(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices('$').filter(|(at, _)| !text[..*at].ends_with(['$', '\\'])).filter_map(|(at, _)| {
        let braced = text[at + 1..].strip_prefix('{');
        let rest = braced.unwrap_or(&text[at + 1..]);
        let (name, after) = rest.split_at(rest.find(|c| !command::is_name_character(c)).unwrap_or(rest.len()));
        let after = if braced.is_some() { after.strip_prefix('}')? } else { after };
        command::is_name(name).then_some((at..text.len() - after.len(), name))
    })
}

/// A name in lower case is more likely a command for a shell.
fn is_upper_case(name: &str) -> bool {
    command::is_name(name) && name.len() < 100 && !name.contains(|c: char| c.is_ascii_lowercase())
}

/// Reports a script that passes on a rank or an address which this operator does not give.
fn check_wiring(role: &PodFacts, findings: &mut Findings) {
    let launch = role.launches.all.iter().find(|launch| !launch.conditional);
    let Some(command) = launch.map(|launch| &role.script.commands[launch.position]).or_else(|| role.work()) else {
        return;
    };
    let settings =
        launch.and_then(|launch| launch.peers()).into_iter().flat_map(|it| [&it.nodes, &it.node_rank, &it.address]);
    let unset = |word: &Word| match &word.origin {
        // A missing `MPI_HOST` is traced to its plugin.
        Origin::Unset(name) if command::is_wiring(name) && name != "MPI_HOST" => Some((word.clone(), name.clone())),
        _ => None,
    };
    let Some((word, name)) = command.words.iter().chain(settings.filter_map(|it| it.word())).find_map(unset) else {
        return;
    };
    if command.conditional || role.container.command().is_empty() {
        return;
    }
    let given = role.container.env().items().iter().map(|entry| entry["name"].str());
    let renamed = [format!("PET_{name}"), name.trim_start_matches("PET_").to_owned()];
    let help =
        match given.clone().find(|it| renamed.iter().any(|name| name == it)).or_else(|| words::closest(&name, given)) {
            Some(meant) => format!("did you mean `${meant}`?"),
            None => "define it in `env`; `muster render --verbatim` shows what the operator sets".into(),
        };
    let message = format!("nothing sets `{name}` in these Pods, so the shell puts an empty value in its place");
    findings.report(&UNDEFINED_VARIABLE, &word, message, help);
}

/// Reports Pods that ask for an index which they do not get, and says whether they get one.
fn check_completion_index(job: &JobFacts, role: &PodFacts, findings: &mut Findings) -> bool {
    if !job.facts().is_expanded() || is_indexed(&role.object["spec"]) {
        return true;
    }
    let (script, entries) = (&role.script, role.container.env().items());
    let reads = |text: &&Node| {
        let is_evaluated = script.commands.iter().any(|command| command.shells > 0);
        let is_index = |(_, name): &(Range<usize>, &str)| *name == COMPLETION_INDEX;
        // An entrypoint may hand the text to a shell, and only several commands can set the variable first.
        let is_one_line = !is_evaluated && !text.str().trim_end().contains([';', '\n']);
        let mut by_kubelet = command::references(text.str()).filter(is_index);
        script.needs(COMPLETION_INDEX)
            || is_one_line && shell_references(text.str()).any(|it| is_index(&it))
            || by_kubelet.next().is_some_and(|(range, _)| !command::is_in_comment(text.str(), range.start))
    };
    let mut fields = entries.iter().filter_map(|entry| entry.get("valueFrom")).map(|it| &it["fieldRef"]["fieldPath"]);
    let texts = script.texts().chain(entries.iter().map(|entry| &entry["value"]));
    let is_defined = || script.env.entry(COMPLETION_INDEX).is_some();
    let in_text = texts.filter(|text| text.str().contains(COMPLETION_INDEX) && !is_defined()).find(reads);
    if let Some(at) = in_text.or_else(|| fields.find(|path| path.str().contains("job-completion-index"))) {
        let message =
            format!("only the Pods of an Indexed Job have a `{COMPLETION_INDEX}`, so these get no value for it");
        let help = match role.object.kind() {
            "Job" => "set `completionMode: Indexed`",
            _ => "use the index that this kind's operator gives",
        };
        findings.report(&UNDEFINED_VARIABLE, at, message, help).severity(Severity::Error);
    }
    false
}
