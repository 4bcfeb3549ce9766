//! Files that ConfigMaps and Secrets put into a container: its scripts, its keys, and the operator's lists of hosts.

use super::{JobFacts, PodFacts, advice};
use crate::base::diagnostic::{Findings, Fix, Severity, rules};
use crate::base::words;
use crate::job::SSH_KEY_TOO_OPEN;
use crate::job::command::{self, Command, Excerpt, Joint, Mounted, MountedFile, NamedFile, Word, is_within};
use crate::yaml::{Node, edit};

rules! {
    /// A command reads a file from the operator's folder, and the operator puts no such file there.
    ///
    /// The folder is a read-only ConfigMap. An MPIJob has `/etc/mpi/hostfile`. Volcano's svc plugin writes
    /// `/etc/volcano/TASK.host` for each task, with `_` for every `-` in its name.
    MISSING_HOST_FILE = "missing-host-file", Pitfall, Warning;

    /// A command names a file in a mounted ConfigMap, and the ConfigMap has no such file.
    ///
    /// The volume hides whatever the image has in that folder, and nothing can be written there. It has a file for each
    /// key, or only for the `items` if it lists any. This is an error for a script, and a warning for any other file.
    MISSING_MOUNTED_FILE = "missing-mounted-file", Pitfall, Error;

    /// A script from a ConfigMap is started as a program, and cannot be.
    ///
    /// The files of a ConfigMap have mode 0644 by default, and `chmod` fails on them. Set `defaultMode: 0755` on the
    /// volume, and start the script with a `#!` line. Or give it to an interpreter, as in `bash run.sh`.
    SCRIPT_NOT_EXECUTABLE = "script-not-executable", Pitfall, Error;
}

/// These do not mind a path that is not there.
const TOLERANT: [&str; 8] = ["[", "test", "echo", "printf", "ls", "rm", "export", "find"];

pub fn check(_: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    for script in role.scripts().filter(|script| !script.named_files.is_empty()) {
        // An entrypoint may do anything with its `args`.
        let is_sure = !script.container.command().is_empty();
        let is_needed = |command: &Command| {
            !command.conditional && command.joint != Joint::Or && !TOLERANT.contains(&command.program())
        };
        let mut reported = None;
        for named in script.named_files.iter().filter(|named| named.path.written.string.is_written()) {
            let command = &script.commands[named.command];
            match &named.found {
                _ if !is_needed(command) || reported == Some(&named.path.text) => continue,
                Mounted::File(file) if named.position == 0 && is_sure => check_can_start(command, file, findings),
                Mounted::File(_) => continue,
                Mounted::Missing { .. } => report_missing(command, named, is_sure, findings),
            }
            reported = Some(&named.path.text);
        }
    }
    check_keys(role, findings);
}

fn check_can_start(command: &Command, file: &MountedFile, findings: &mut Findings) {
    let program = &command.words[0];
    if !file.is_executable() {
        let mode = file.mode.as_int().unwrap_or(0o644);
        let message =
            format!("{program} is mounted with mode {mode:04o}, so starting it fails with `permission denied`");
        let help = "set `defaultMode: 0755` on the volume, or name its interpreter first";
        let fix = set_mode(file.volume, file.mode, 0o755, "make it executable");
        let found = findings.report(&SCRIPT_NOT_EXECUTABLE, program, message, help);
        found.related(file.mode.or(file.volume), "mounted here").fix(fix);
    } else if command.shells == 0 && file.text.exists() && !file.text.str().starts_with("#!") {
        let message = format!("{program} does not start with `#!`, so the container fails with `exec format error`");
        let help = "make `#!/bin/bash` its very first line, or name its interpreter first";
        findings.report(&SCRIPT_NOT_EXECUTABLE, program, message, help).related(file.text, "the script");
    }
}

fn set_mode(volume: &Node, written: &Node, mode: i64, purpose: &str) -> Option<Fix> {
    let change =
        if written.exists() { edit::replace(written, mode) } else { edit::set(volume, &["defaultMode"], mode) };
    change.guess(format!("{purpose}: {mode} is {mode:04o} in octal"))
}

fn report_missing(command: &Command, named: &NamedFile, is_sure: bool, findings: &mut Findings) {
    let Mounted::Missing { folder, names } = &named.found else { return };
    let (path, program) = (&named.path, command.program());
    let runs_scripts = command::is_shell(program) || command::starts_work(program) || matches!(program, "source" | ".");
    let has_suffix = |word: &Word| word.text.ends_with(".py") || word.text.ends_with(".sh");
    let script = command.words.iter().position(has_suffix).unwrap_or(1);
    // What follows a module is only its arguments.
    let is_module_flag =
        |flag: &str| flag == "--module" || flag.starts_with('-') && !flag.starts_with("--") && flag.ends_with('m');
    let flags = || command.words.iter().take(script).map(|word| word.text.as_str());
    let runs_module = command::starts_work(program) && flags().any(is_module_flag);
    let is_script = named.position == 0 || runs_scripts && !runs_module && named.position == script;
    // A relative word may be anything, such as the name of a model, a flag, or a program that `PATH` leads to.
    let is_file = is_script
        && !path.text.starts_with('-')
        && !path.text.contains('=')
        && (named.position > 0 || path.text.contains('/'));
    let before = named.position.checked_sub(1).and_then(|at| command.words.get(at));
    let is_code =
        path.text.contains(' ') && before.is_some_and(|flag| flag.text.starts_with('-') && flag.text.ends_with('c'));
    // A launcher may start its ranks in another folder, and looks for a program in `PATH`.
    let is_elsewhere = command::starts_work(program)
        && (flags().any(|flag| matches!(flag, "-wd" | "--wd" | "-wdir" | "--wdir"))
            || path.text.ends_with(".sh") && !path.text.contains('/'));
    let is_relative = !path.text.starts_with('/');
    if is_code || is_relative && (!is_file || is_elsewhere) {
        return;
    }
    // A file that was sourced unread may have changed the working directory.
    let is_sure = is_sure && (!is_relative || command.variables.unread().is_none());
    let name = command::base_name(&path.text);
    let literal = path.literal().map(|it| Excerpt::new(&it.string, it.range.end - name.len()..it.range.end));
    let known = names.iter().copied().filter(|file| !file.starts_with("VC_"));
    let fix = words::closest(name, known.clone()).zip(literal.as_ref());
    let fix = fix.and_then(|(meant, literal)| advice::respell(literal, meant));
    let (at, help) = (literal.as_ref().unwrap_or(&path.written), words::suggest(name, known));
    if folder.is_written() {
        let message = format!("the ConfigMap that is mounted at `{}` has no file {path}", words::excerpt(folder.str()));
        let level = if is_script && is_sure { Severity::Error } else { Severity::Warning };
        let found = findings.report(&MISSING_MOUNTED_FILE, at, message, help);
        found.related(*folder, "mounted here").severity(level).fix(fix);
    } else {
        let message = format!("the operator makes no file {path}, so reading it fails");
        findings.report(&MISSING_HOST_FILE, at, message, help).fix(fix);
    }
}

/// Judges the keys that the user's own volumes give to ssh and sshd.
fn check_keys(role: &PodFacts, findings: &mut Findings) {
    if role.spec.volumes().items().iter().all(|volume| volume.get("secret").is_none()) {
        return;
    }
    let security = |field: &str| role.container.0["securityContext"][field].or(&role.spec.0["securityContext"][field]);
    if !security("runAsUser").as_int().map_or(!security("runAsNonRoot").is_true(), |user| user == 0) {
        return;
    }
    let group = security("fsGroup");
    for mount in role.container.volume_mounts().items().iter().filter(|mount| mount["mountPath"].is_written()) {
        let Some(volume) = role.spec.volumes().named(mount["name"].str()).and_then(|it| it.get("secret")) else {
            continue;
        };
        let folder = mount["mountPath"].str().trim_end_matches('/');
        let Some(key) = private_keys(role).find(|key| is_within(key, folder)) else { continue };
        let name = format!("{}{}", mount["subPath"].str(), &key[folder.len()..]);
        let item = volume["items"].items().iter().find(|item| item["path"].str() == name.trim_start_matches('/'));
        let written = item.and_then(|item| item.get("mode")).unwrap_or(&volume["defaultMode"]);
        let mode = if written.exists() { written.as_int().unwrap_or(0) } else { 0o644 };
        if item.is_none() && !volume["items"].is_empty() {
            continue;
        }
        let key = words::excerpt(&key);
        if mode & 0o077 != 0 {
            let message = format!("`{key}` is mounted with mode {mode:04o}, so root's ssh refuses this key");
            let fix = set_mode(volume, written, 0o400, "keep it private");
            findings.report(&SSH_KEY_TOO_OPEN, written.or(volume), message, "set `defaultMode: 0400`").fix(fix);
        } else if group.exists() {
            let message = format!("`fsGroup` makes `{key}` readable by the group, so root's ssh refuses this key");
            let help = "use `supplementalGroups`, or copy the key and restrict the copy";
            findings.report(&SSH_KEY_TOO_OPEN, group, message, help);
        }
    }
}

/// The paths that follow `-i` on the line of ssh or of a launcher, else the default key of a launch over ssh.
fn private_keys(role: &PodFacts) -> impl Iterator<Item = String> {
    let uses_ssh =
        |command: &&Command| matches!(command.program(), "ssh" | "scp" | "mpirun" | "mpiexec" | "horovodrun");
    role.script.commands.iter().filter(uses_ssh).filter_map(|command| {
        let agent = command.variables.get("OMPI_MCA_plm_rsh_args");
        let mut words = command.words.iter().chain(agent.known()).flat_map(|word| word.text.split_whitespace());
        if words.any(|word| matches!(word, "-i" | "--ssh-identity-file")) {
            return words.next().map(String::from);
        }
        let is_over_ssh = role.launches.remote().is_some() && role.injected("OMPI_MCA_plm_rsh_agent").is_none();
        is_over_ssh.then(|| "/root/.ssh/id_rsa".into())
    })
}
