//! Starts a program or another shell, and reads the mounted files that a command names.

use std::rc::Rc;

use super::state::{Function, ShellState, Status};
use super::text::ScriptText;
use super::{Context, Jump, Shell, programs};
use crate::job::command::mounts::{Mounted, MountedFile, NamedFile};
use crate::job::command::names::{base_name, is_name, is_shell, script_position, shell_operand};
use crate::job::command::script::{Command, Joint, ShellOptions};
use crate::job::command::word::{Excerpt, Word};

impl<'a> Shell<'a, '_> {
    /// Starts a program. Wrappers such as `exec`, `env` and `nohup`, which only run the rest of their line, are skipped.
    pub fn start(&mut self, mut words: Vec<Word>, redirections: Vec<Word>, input: Option<Word>) {
        let (before, mut replaces_shell, mut start) = (self.state.variables.clone(), false, 0);
        let text = |at: usize| words.get(at).map_or("", |word| word.text.as_str());
        loop {
            replaces_shell |= text(start) == "exec";
            start += match (base_name(text(start)), text(start + 1)) {
                ("env", "-u") => {
                    self.state.variables.unset(text(start + 2));
                    3
                }
                ("exec", "--") => 2,
                ("exec" | "command" | "env", next) if !next.starts_with('-') && !next.is_empty() => 1,
                _ if let Some(length) = programs::wrapper_length(&words[start.min(words.len())..]) => length,
                _ if start > 0 && !replaces_shell || start > 1 => {
                    let Some((name, value)) = text(start).split_once('=').filter(|(name, _)| is_name(name)) else {
                        break;
                    };
                    self.state.variables.assign(name, words[start].value_of(name, value));
                    self.state.variables.export(name, true);
                    1
                }
                _ => break,
            };
        }
        let moves = |word: &Word| word.text.starts_with("--directory") || word.text.starts_with("--cwd");
        if words.iter().take(start).any(moves) {
            self.state.variables.assign_list("PWD", [Word::open()]);
        }
        let is_timed = words.iter().take(start).any(|word| base_name(&word.text) == "timeout");
        // uv hands a script to Python, so that need not be executable.
        if words.iter().take(start).any(|word| base_name(&word.text) == "uv") && text(start).ends_with(".py") {
            start -= 1;
            words[start] = words[start].derive(Some("python"));
        }
        words.drain(..start.min(words.len()));
        if words.is_empty() || words[0].text == "exec" {
            self.set_status(Status::SUCCESS);
        } else {
            let run = |shell: &mut Self| {
                if !shell.start_shell(&words, input.as_ref()) {
                    shell.program(words, redirections, input, replaces_shell);
                }
            };
            if is_timed {
                // `timeout` ends a command that hangs. Its state may be an inner shell's, whose options must not leak out.
                let (options, functions) = (self.state.options, self.state.functions.clone());
                self.catch(Jump::Hang, run);
                (self.state.options, self.state.functions) = (options, functions);
            } else {
                run(self);
            }
            if replaces_shell {
                self.jump(Jump::Exit);
            }
        }
        self.state.variables = before;
    }

    /// Whether the operator has both written this file and made it the container's command. Like a program of the
    /// image, such a script holds nothing that the user could mend.
    fn is_operators_own(&self, path: &Word) -> bool {
        self.context.shells == 0
            && !path.written.string.is_written()
            && self.mounted_file(path).is_some_and(|file| !file.text.is_written())
    }

    /// Evaluates the script that the command hands to a shell. It is false if there is none, or it cannot be read.
    fn start_shell(&mut self, words: &[Word], input: Option<&Word>) -> bool {
        let texts = || words.iter().map(|word| word.text.as_str());
        let (mut options, mut interpreter) = (ShellOptions::default(), words[0].text.as_str());
        let (source, name) = match shell_operand(texts()) {
            // What the kubelet hands over can be traced to its place.
            Some((at, true))
                if self.context.shells == 0
                    && words[at].written.range.len() == words[at].written.string.str().len() =>
            {
                let (script, splices) = self.state.variables.env.script(&words[at].written.string);
                (Some(ScriptText { script, is_written: true, splices }), at + 1)
            }
            Some((at, true)) => (Some(ScriptText::computed(&words[at])), at + 1),
            Some((at, false)) if self.is_operators_own(&words[at]) => return false,
            Some((at, false)) => (self.script_in(&words[at]), at),
            None if is_shell(interpreter) => (input.map(ScriptText::computed), words.len()),
            None if interpreter.contains('/') => {
                let Some(file) = self.mounted_file(&words[0]).filter(MountedFile::is_executable) else { return false };
                // A shell runs a file that names no interpreter, and the kernel does not.
                let own = match self.context {
                    Context { shells: 0, .. } => "",
                    Context { is_sh: true, .. } => "sh",
                    _ => "bash",
                };
                let line = file.text.str().lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or(own);
                let mut line = line.split_whitespace().skip_while(|word| !is_shell(word));
                let Some(shell) = line.next() else { return false };
                interpreter = shell;
                options.set(line);
                (self.script_in(&words[0]), 0)
            }
            None => return false,
        };
        let Some(source) = source else { return false };
        // Its grammar and its splitting of words are not those of bash.
        if base_name(interpreter) == "zsh" {
            return false;
        }
        options.set(texts().take(name).skip(1));
        let mut is_read = true;
        self.subshell(|shell| {
            let (shells, is_sh) = (shell.context.shells + 1, matches!(base_name(interpreter), "sh" | "dash"));
            shell.context = Context { shells, calls: 0, is_sourced: false, is_in_test: false, is_sh, ..shell.context };
            shell.set_status(Status::SUCCESS);
            shell.state.options = options;
            let ShellState { variables, functions, .. } = &mut shell.state;
            let export = |function: &Function| variables.get(&Function::variable(&function.name));
            *functions = Rc::new(functions.iter().filter(|it| !export(it).is_unset()).cloned().collect());
            // Only bash takes in the functions that were exported, and `sh` may be bash.
            if functions.iter().any(|it| is_sh || export(it).known().is_none()) {
                variables.note_unread("export -f");
            }
            // Bash reads that file before the script.
            if !is_sh && variables.get("BASH_ENV").text().is_some_and(|file| !file.is_empty()) {
                variables.note_unread("BASH_ENV");
            }
            variables.start_shell();
            variables.assign_list("0", [words.get(name).unwrap_or(&words[0]).clone()]);
            variables.assign_list("@", words.get(name + 1..).unwrap_or_default());
            if let (Some(file), None) = (words.get(name), script_position(texts())) {
                variables.assign_list("BASH_SOURCE", [file.clone()]);
            }
            is_read = shell.read(source);
        });
        is_read
    }

    fn program(&mut self, words: Vec<Word>, redirections: Vec<Word>, input: Option<Word>, replaces_shell: bool) {
        if self.context.is_captured {
            let output = self.output(&words, input);
            self.state.output.append(&output);
        }
        let can_run = !words[0].text.contains('/')
            || self.mounted(&words[0]).is_none_or(|found| matches!(found, Mounted::File(file) if file.is_executable()));
        self.state.status = if can_run { programs::status(&words) } else { Status::Failed };
        if self.record(words.into(), redirections, replaces_shell) {
            self.jump(Jump::Hang);
        }
    }

    /// Adds a command to the script, unless an earlier round of its loop has. Says whether it never ends.
    pub fn record(&mut self, words: Rc<[Word]>, redirections: Vec<Word>, replaces_shell: bool) -> bool {
        let command = Command {
            words,
            variables: self.state.variables.clone(),
            redirections,
            conditional: self.state.is_conditional,
            repeats: self.context.repeats_from.is_some(),
            joint: Joint::Sequence,
            options: self.state.options,
            replaces_shell,
            in_background: self.context.is_in_background,
            is_awaited: !self.context.is_in_background,
            is_checked: self.has_trap,
            shells: self.context.shells,
        };
        let (commands, name, never_ends) = (&self.script.commands, &command.words[0], command.never_ends());
        let is_same = |it: &Command| it.words[0].written.range == name.written.range && it.words[0].text == name.text;
        let in_loop = self.context.repeats_from.unwrap_or(commands.len());
        let at = commands[in_loop..].iter().position(is_same).map_or(commands.len(), |at| in_loop + at);
        self.state.status_of = at..at + 1;
        if at == commands.len() {
            let only_tries = self.context.is_in_condition && matches!(name.text.as_str(), "source" | ".");
            if !only_tries && self.has_mounted_files {
                self.note_named_files(&command, at);
            }
            self.script.commands.push(command);
        }
        never_ends
    }

    fn note_named_files(&mut self, command: &Command, at: usize) {
        for (position, word) in command.words.iter().chain(&command.redirections).enumerate() {
            let after_flag = word.text.as_bytes().windows(2).position(|pair| pair == b"=/").map_or(0, |sign| sign + 1);
            let path = &word.text[after_flag..];
            if path.contains('/') || path.ends_with(".py") || path.ends_with(".sh") {
                let path = word.value_of("", path);
                let named = self.mounted(&path).map(|found| NamedFile { command: at, position, found, path });
                self.script.named_files.extend(named);
            }
        }
    }

    fn mounted(&self, path: &Word) -> Option<Mounted<'a>> {
        if !self.has_mounted_files {
            return None;
        }
        self.files.mounted(self.script.container, &self.state.variables.path(path)?)
    }

    fn mounted_file(&self, path: &Word) -> Option<MountedFile<'a>> {
        match self.mounted(path)? {
            Mounted::File(file) if file.text.exists() => Some(file),
            _ => None,
        }
    }

    pub fn text_of(&self, path: &Word) -> Option<Word> {
        let text = self.mounted_file(path)?.text;
        Some(Word { written: Excerpt::whole(text), injected: !text.is_written(), ..Word::plain(text.str()) })
    }

    pub fn script_in(&mut self, path: &Word) -> Option<ScriptText> {
        let (text, script) = (self.mounted_file(path)?.text, self.text_of(path)?);
        if !self.script.files.iter().any(|file| std::ptr::eq(*file, text)) {
            self.script.files.push(text);
        }
        Some(ScriptText { script, is_written: true, splices: Vec::new() })
    }
}
