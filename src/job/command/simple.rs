//! A simple command: its assignments and redirections, and the function, script or program that it starts.

use std::rc::Rc;

use brush_parser::ast::{
    self, CommandPrefixOrSuffixItem as Item, IoFileRedirectKind, IoFileRedirectTarget, IoRedirect,
};

use super::mounts::{Mounted, MountedFile, NamedFile};
use super::names::{base_name, is_name, is_shell, script_position, shell_operand};
use super::programs;
use super::script::{Command, Joint};
use super::shell::{Context, Jump, Shell};
use super::slips::SlipKind;
use super::state::{Function, ShellOptions, ShellState, Status};
use super::syntax::{self, ScriptText};
use super::word::{Excerpt, Word};

const MOST_WORDS: usize = 1000;

impl<'a> Shell<'a, '_> {
    pub fn simple(&mut self, simple: &ast::SimpleCommand, mut input: Option<Word>) {
        let name = simple.word_or_name.as_ref();
        let declares =
            name.is_some_and(|name| matches!(&*name.value, "export" | "declare" | "typeset" | "local" | "readonly"));
        let [prefix, suffix] = [simple.prefix.as_ref().map(|it| &it.0[..]), simple.suffix.as_ref().map(|it| &it.0[..])]
            .map(Option::unwrap_or_default);
        let mut words = Vec::with_capacity(usize::from(name.is_some()) + suffix.len());
        if let Some(name) = name {
            self.fields(&name.value, self.blank(name), &mut words);
        }
        let (mut redirections, mut arrays) = (Vec::new(), Vec::new());
        let is_message = words.first().is_some_and(|name| name.text == "echo") && !self.context.is_captured;
        let before_message = is_message
            .then(|| (self.state.variables.clone(), self.script.commands.len(), self.script.env.env.revealed.get()));
        for item in suffix {
            match item {
                Item::AssignmentWord(assignment, word) if declares => match &assignment.value {
                    ast::AssignmentValue::Scalar(_) => self.declared(&word.value, self.blank(word), &mut words),
                    ast::AssignmentValue::Array(items) => {
                        words.push(self.blank(word).derive(Some(&assignment.name)));
                        arrays.push((assignment.name.to_string(), self.array(assignment, items)));
                    }
                },
                Item::Word(word) if self.names_descriptor(word) => {
                    self.assign(word.value.trim_matches(['{', '}']), Word::open());
                }
                Item::Word(word) | Item::AssignmentWord(_, word) => {
                    self.fields(&word.value, self.blank(word), &mut words);
                }
                Item::ProcessSubstitution(_, group) => {
                    words.push(self.source.blank(syntax::range(&group.loc)).derive(None::<&str>));
                }
                Item::IoRedirect(_) => {}
            }
            if !self.spend(words.len() / MOST_WORDS * MOST_WORDS) {
                return;
            }
        }
        // Many scripts print their host name or their rank, and do nothing else with it.
        if let Some((variables, start, revealed)) = before_message
            && self.state.variables.is_same(&variables)
            && self.script.commands[start..].iter().all(|command| command.words.len() == 1)
            && self.state.functions.iter().all(|function| function.name != "echo")
        {
            variables.env.revealed.set(revealed);
        }
        // Where the output of later commands goes is not followed.
        if self.context.is_captured && matches!(&words[..], [only] if only.text == "exec") {
            self.state.output.append(&Word::open());
        }
        for item in prefix.iter().chain(suffix) {
            if let Item::IoRedirect(redirection) = item {
                redirections.extend(self.redirect(redirection, &mut input));
            }
        }
        let (depth, mut has_locals, substitutions) = (self.context.calls + 1, false, self.script.commands.len());
        let mut substitutes = false;
        for item in prefix {
            let Item::AssignmentWord(assignment, word) = item else { continue };
            has_locals = !words.is_empty();
            substitutes |= has_substitution(&word.value);
            self.assignment(assignment, word, has_locals.then_some(depth));
        }
        if self.state.is_dead {
            return;
        }
        if words.is_empty() {
            // The status is that of the last `$(…)`, if there is one.
            if !substitutes && self.script.commands.len() == substitutions {
                self.set_status(Status::SUCCESS);
            }
            return;
        }
        self.look_for_slips(&words, simple.prefix.is_none());
        self.context.calls += u8::from(has_locals);
        match self.state.functions.iter().find(|function| function.name == words[0].text).cloned() {
            Some(function) => self.call(&function, words),
            None => self.builtin(words, redirections, input),
        }
        arrays.into_iter().for_each(|(name, items)| self.state.variables.assign_list(&name, items));
        if has_locals {
            self.state.variables.drop_locals(depth);
        }
    }

    /// The parser takes the `{lock}` of `exec {lock}>file` for an argument.
    fn names_descriptor(&self, word: &ast::Word) -> bool {
        let after = word.loc.as_ref().and_then(|place| self.source.script.text.get(place.end.index..));
        word.value.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).is_some_and(is_name)
            && after.is_some_and(|text| text.starts_with(['<', '>']))
    }

    fn look_for_slips(&mut self, words: &[Word], stands_first: bool) {
        let first = &words[0];
        let is_flag = first.written.text().starts_with('-')
            && first.text.trim_start_matches('-').starts_with(char::is_alphabetic);
        let before = || first.written.string.str().get(..first.written.range.start).unwrap_or_default();
        if is_flag && stands_first && self.source.is_written && before().trim_end_matches([' ', '\t']).ends_with('\n') {
            self.slip(SlipKind::MissingBackslash, &first.written);
        }
        if let [name, sign, ..] = &words[usize::from(first.text == "export")..]
            && sign.written.text().starts_with('=')
            && is_name(&name.text)
            && !name.text.contains(char::is_lowercase)
        {
            let both = Excerpt::new(&sign.written.string, name.written.range.start..sign.written.range.end);
            self.slip(SlipKind::SpacedAssignment, &both);
        }
    }

    pub fn assign(&mut self, name: &str, value: Word) {
        self.state.variables.assign(name, value);
        if self.state.options.allexport {
            self.state.variables.export(name, true);
        }
    }

    /// An assignment before a command lasts only for that command, which is at `depth`.
    fn assignment(&mut self, assignment: &ast::Assignment, word: &ast::Word, depth: Option<u8>) {
        let at = self.blank(word);
        match (&assignment.name, &assignment.value) {
            (ast::AssignmentName::VariableName(name), ast::AssignmentValue::Scalar(value)) => {
                let mut value = self.whole(&value.value, &at);
                if assignment.append {
                    value = self.appended(name, &value);
                }
                if let Some(depth) = depth {
                    self.state.variables.make_local(name, depth);
                    self.state.variables.export(name, true);
                }
                self.assign(name, value);
            }
            (ast::AssignmentName::VariableName(name), ast::AssignmentValue::Array(items)) => {
                let items = self.array(assignment, items);
                self.state.variables.assign_list(name, items);
            }
            (ast::AssignmentName::ArrayElementName(name, _), _) => {
                self.state.variables.assign_list(name, Word::open_list());
            }
        }
    }

    pub fn appended(&self, name: &str, more: &Word) -> Word {
        let mut value = Word { written: more.written.clone(), ..Word::default() };
        self.state.variables.items(name).first().into_iter().chain([more]).for_each(|part| value.append(part));
        value
    }

    fn array(&mut self, assignment: &ast::Assignment, items: &[(Option<ast::Word>, ast::Word)]) -> Vec<Word> {
        let (source, name) = (self.source.clone(), assignment.name.to_string());
        let mut rest = syntax::range(&assignment.loc);
        self.note_bash(&source.excerpt(rest.start..rest.end.min(rest.start + name.len() + 2)));
        let mut all = if assignment.append { self.state.variables.items(&name).to_vec() } else { Vec::new() };
        for (key, item) in items {
            if key.is_some() || all.len() > MOST_WORDS {
                return Word::open_list();
            }
            // The parser gives an item no position.
            let found = source.script.text.get(rest.clone()).and_then(|text| text.find(&item.value));
            let place = found.map_or(rest.clone(), |at| rest.start + at..rest.start + at + item.value.len());
            rest.start = found.map_or(rest.start, |_| place.end);
            self.fields(&item.value, source.blank(place), &mut all);
        }
        all
    }

    /// Gives the file that is named, if there is one.
    pub fn redirect(&mut self, redirection: &IoRedirect, input: &mut Option<Word>) -> Option<Word> {
        match redirection {
            IoRedirect::HereDocument(_, document) => {
                let (text, at) = (&document.doc.value, self.blank(&document.doc));
                let is_quoted = !document.requires_expansion;
                *input = Some(if is_quoted { at.derive(Some(text)) } else { self.here_document(text, &at) });
            }
            IoRedirect::HereString(_, word) => {
                self.note_bash(&self.blank(word).written);
                input.insert(self.whole(&word.value, &self.blank(word))).text.push('\n');
            }
            IoRedirect::OutputAndError(word, _) => {
                self.context.is_captured = false;
                return Some(self.whole(&word.value, &self.blank(word)));
            }
            IoRedirect::File(descriptor, kind, target) => {
                let reads = matches!(kind, IoFileRedirectKind::Read | IoFileRedirectKind::DuplicateInput);
                let (from, was_captured) = (descriptor.unwrap_or((!reads).into()), self.context.is_captured);
                self.context.is_captured &= from != 1;
                let file = match target {
                    IoFileRedirectTarget::Filename(word) => Some(self.whole(&word.value, &self.blank(word))),
                    _ => None,
                };
                let is_stream =
                    |file: &Word| file.text == "/dev/stdout" || file.text.contains("/fd/") || !file.is_known();
                let (is_to_errors, is_to_stream) = match (target, &file) {
                    (_, Some(file)) => (file.text == "/dev/stderr", is_stream(file)),
                    (IoFileRedirectTarget::Duplicate(word), _) => (word.value == "2", word.value != "2"),
                    (IoFileRedirectTarget::Fd(number), _) => (*number == 2, *number != 2),
                    _ => (false, true),
                };
                // The output may come back into the `$(…)` by another way.
                if was_captured && from == 1 && (is_to_stream || is_to_errors && self.context.captures_errors) {
                    self.state.output.append(&Word::open());
                }
                self.context.captures_errors |= was_captured && from == 2 && is_to_stream;
                if reads {
                    *input = file.as_ref().and_then(|file| self.text_of(file));
                }
                return file;
            }
        }
        None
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

    fn call(&mut self, function: &Function, mut words: Vec<Word>) {
        let outer = std::mem::replace(&mut self.source, function.source.clone());
        self.nested(|shell| {
            shell.context.calls += 1;
            let depth = shell.context.calls;
            shell.state.variables.make_local("@", depth);
            shell.state.variables.assign_list("@", words.split_off(1));
            let run = |shell: &mut Self| {
                shell.catch(Jump::Return, |shell| shell.block(&function.body.0, function.body.1.as_ref()));
            };
            // A script that has read no file has no list of them to keep.
            if shell.state.variables.find("BASH_SOURCE").is_some() {
                shell.in_file(&function.file, run);
            } else {
                run(shell);
            }
            shell.state.variables.drop_locals(depth);
        });
        self.source = outer;
    }

    /// Starts a program, past those that only run the rest of their line.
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
                // The way that hangs comes back with the options and functions of the shell that it hung in.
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

    /// Follows the command if it hands a known script to a shell.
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
}

/// Whether a word runs a command. `$((` starts a sum.
fn has_substitution(word: &str) -> bool {
    let starts_one = |at: usize| word[at..].starts_with("$(") && !word[at..].starts_with("$((");
    word.contains('`') || word.match_indices('$').any(|(at, _)| starts_one(at))
}
