//! References to variables that nothing replaces, or that nothing defines.

use std::collections::HashMap;
use std::ops::Range;

use super::{JobFacts, PodFacts, advice};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::words;
use crate::job::command::launch::Mistake;
use crate::job::command::{self, COMPLETION_INDEX, Excerpt, Origin, Word};
use crate::k8s::batch::is_indexed;
use crate::k8s::pod::Container;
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
    for (container, script) in role.scripts() {
        let values = container.env().items().iter().map(|entry| &entry["value"]);
        if !values.chain(container.arguments()).any(|text| text.str().contains('$')) {
            continue;
        }
        let mut first_entries = HashMap::new();
        for (at, entry) in container.env().items().iter().enumerate() {
            first_entries.entry(entry["name"].str()).or_insert(at);
        }
        let scope = Scope { container, script, first_entries, added: job.facts().added_variables(), has_index };
        scope.check_env(findings);
        scope.check_arguments(findings);
        if let [only] = &script.commands[..]
            && only.shells == 0
            && !container.command().is_empty()
        {
            scope.check_without_shell(role, &only.words, findings);
        }
    }
    if job.facts().is_expanded() {
        check_wiring(role, findings);
    }
}

struct Scope<'a> {
    container: Container<'a>,
    script: &'a command::Script<'a>,
    /// The position in `env` at which each variable is first defined.
    first_entries: HashMap<&'a str, usize>,
    added: Option<&'a [String]>,
    has_index: bool,
}

impl Scope<'_> {
    /// Whether the Pod may get a variable that its template does not show.
    fn may_have(&self, name: &str) -> bool {
        const FROM_WEBHOOKS: [&str; 6] = ["KUBERNETES_", "AWS_", "AZURE_", "TPU_", "MEGASCALE_", "OTEL_"];
        let is_of_service = name.contains("_SERVICE_") || name.contains("_TCP");
        !self.container.env_from().is_empty()
            || is_of_service
            || FROM_WEBHOOKS.iter().any(|prefix| name.starts_with(prefix))
            || self.added.is_none_or(|prefixes| prefixes.iter().any(|prefix| name.starts_with(prefix)))
    }

    fn check_env(&self, findings: &mut Findings) {
        let entries = self.container.env().items();
        for (at, entry) in entries.iter().enumerate().filter(|(_, entry)| entry["value"].is_written()) {
            let (own, value) = (entry["name"].str(), &entry["value"]);
            // A value with blanks may be a script that a shell reads later.
            if let Some((range, name)) = shell_references(value.str()).next().filter(|_| !value.str().contains(' ')) {
                let is_earlier = self.first_entries.get(name).is_some_and(|&first| first < at);
                if is_earlier || name == own && range.len() < value.str().len() {
                    report_in_env(own, Excerpt::new(value, range), name, is_earlier, findings);
                }
            }
            let is_later = |name: &str| self.first_entries.get(name).is_some_and(|&first| first >= at);
            let is_missing = |name: &str| name == COMPLETION_INDEX && self.has_index || !self.may_have(name);
            let is_undefined = |(_, name): &(_, &str)| match self.first_entries.contains_key(name) {
                true => is_later(name) && self.container.env_from().is_empty(),
                false => is_upper_case(name) && is_missing(name) && (*name != COMPLETION_INDEX || self.has_index),
            };
            let Some((range, name)) = command::references(value.str()).find(is_undefined) else { continue };
            let definition = self.first_entries.get(name).map(|&first| &entries[first]["name"]).filter(|_| name != own);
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

    /// No program has a name such as `Leader_Address`, but a function of the script, or of a file it reads, may.
    fn is_capitalized_variable(&self, name: &str) -> bool {
        let is_capitalized = |part: &str| part.starts_with(|c: char| c.is_ascii_uppercase());
        command::is_name(name)
            && name.len() < 100
            && name.contains('_')
            && name.split('_').all(is_capitalized)
            && !self.may_define_functions()
    }

    fn may_define_functions(&self) -> bool {
        self.script.commands.iter().any(|command| command.variables.unread().is_some())
            || self.container.arguments().any(|item| ["()", "function "].iter().any(|sign| item.str().contains(sign)))
    }

    fn check_arguments(&self, findings: &mut Findings) {
        let is_undefined = |(_, name): &(_, &str)| {
            (is_upper_case(name) || self.is_capitalized_variable(name))
                && *name != COMPLETION_INDEX
                && !self.first_entries.contains_key(name)
                && !self.may_have(name)
        };
        for argument in self.container.arguments().filter(|argument| argument.is_written()) {
            let is_live = |(range, _): &(Range<usize>, &str)| !is_in_comment(argument.str(), range.start);
            let Some((range, name)) = command::references(argument.str()).filter(is_undefined).take(20).find(is_live)
            else {
                continue;
            };
            let message =
                format!("`{name}` is not in this container's `env`, so Kubernetes leaves `$({name})` as it is");
            let help = match words::closest(name, self.first_entries.keys().copied()) {
                Some(meant) => format!("did you mean `$({meant})`?"),
                None => format!("add it to `env`; a script reads its own variables as `${name}`"),
            };
            findings.report(&UNDEFINED_VARIABLE, Excerpt::new(argument, range), message, help);
        }
    }

    fn check_without_shell(&self, role: &PodFacts, line: &[Word], findings: &mut Findings) {
        let launch = role.launches.0.first().filter(|_| self.container.is(role.container));
        let is_plain = launch.is_some() || line.first().is_some_and(|program| command::is_python(&program.text));
        if !is_plain || line.iter().any(|word| command::is_shell(&word.text) || word.text == "-c") {
            return;
        }
        let number = |mistake: &'_ Mistake| match mistake {
            Mistake::NotANumber(word) => Some(word.clone()),
            _ => None,
        };
        let address = launch.and_then(|launch| launch.peers()?.address.word().cloned());
        let vital: Vec<_> = launch.iter().flat_map(|it| it.mistakes()).filter_map(number).chain(address).collect();
        for item in self.container.arguments().filter(|item| item.is_written()) {
            let Some((range, name)) = shell_references(item.str()).next() else { continue };
            let is_defined = self.first_entries.contains_key(name) || name == COMPLETION_INDEX;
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
            let written = Excerpt::new(item, range);
            let fix = is_defined
                .then(|| advice::replace(&written, &format!("$({name})")).guess(format!("write `$({name})`")));
            let found = findings.report(&UNEXPANDED_VARIABLE, item, message, help).fix(fix.flatten());
            found.severity(if is_vital { Severity::Error } else { Severity::Warning });
        }
    }
}

fn report_in_env(own: &str, written: Excerpt, name: &str, is_earlier: bool, findings: &mut Findings) {
    let message =
        format!("no shell expands a value of `env`, so `{}` keeps the text `{}`", words::excerpt(own), written.text());
    let (help, fix) = if is_earlier {
        let help = format!("write `$({name})`");
        (format!("{help}, which Kubernetes expands"), advice::replace(&written, &format!("$({name})")).guess(help))
    } else {
        ("set the variable in a script, where the image's own value is known".into(), None)
    };
    findings.report(&UNEXPANDED_VARIABLE, written, message, help).severity(Severity::Warning).fix(fix);
}

/// Each `$NAME` and `${NAME}`, with its range.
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

fn is_in_comment(script: &str, at: usize) -> bool {
    script[..at].rsplit('\n').next().is_some_and(|line| line.trim_start().starts_with('#'))
}

/// Reports a script that passes on a rank or an address which this operator does not give.
fn check_wiring(role: &PodFacts, findings: &mut Findings) {
    let launch = role.launches.0.iter().find(|launch| !launch.conditional);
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
    let has_default = || {
        // A script may also set it, or test whether it is there.
        let forms = ["@:-", "@:=", "@=", "-n \"$@", "-z \"$@", "-n \"${@", "-z \"${@", "-n $@", "-z $@"];
        let forms = forms.map(|form| form.replace('@', COMPLETION_INDEX));
        role.container.arguments().any(|it| forms.iter().any(|form| it.str().contains(form.as_str())))
            || role.container.env_var(COMPLETION_INDEX).is_some()
    };
    let reads = |text: &&Node| {
        let in_shell = shell_references(text.str());
        let mut all = command::references(text.str()).chain(in_shell).filter(|(_, name)| *name == COMPLETION_INDEX);
        all.next().is_some_and(|(range, _)| !is_in_comment(text.str(), range.start)) && !has_default()
    };
    let entries = role.container.env().items();
    let mut fields = entries.iter().map(|entry| &entry["valueFrom"]["fieldRef"]["fieldPath"]);
    let texts = role.container.arguments().chain(entries.iter().map(|entry| &entry["value"]));
    let in_text = texts.filter(|text| text.str().contains(COMPLETION_INDEX)).find(reads);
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
