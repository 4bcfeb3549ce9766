//! The commands that change the shell itself.

use std::rc::Rc;

use super::state::{Function, Status};
use super::text::ScriptText;
use super::{Jump, Shell};
use crate::job::command::names::{base_name, is_name};
use crate::job::command::word::{Origin, UNKNOWN, Word};

/// Files that scripts read to find their tools, and that set nothing of a launcher's.
const HARMLESS_FILES: [&str; 2] = ["activate", "conda.sh"];

fn is_builtin(name: &str) -> bool {
    matches!(name, "export" | "declare" | "typeset" | "local" | "readonly" | "set" | "shift" | "unset" | "let")
        || matches!(name, "read" | "mapfile" | "readarray" | "getopts" | "cd" | "pushd" | "popd" | "[" | "test")
        || matches!(name, "source" | "." | "eval" | "exit" | "return" | "break" | "continue" | "wait" | "trap")
}

impl Shell<'_, '_> {
    pub fn builtin(&mut self, mut words: Vec<Word>, redirections: Vec<Word>, input: Option<Word>) {
        if matches!(words[0].text.as_str(), "command" | "builtin")
            && words.get(1).is_some_and(|next| is_builtin(&next.text))
        {
            words.remove(0);
        }
        let (program, operands) = (words[0].text.as_str(), &words[1..]);
        // These options change what later commands mean.
        let changes_meaning = |word: &Word| {
            matches!(word.text.as_str(), "lastpipe" | "nocasematch" | "expand_aliases")
                || word.text.starts_with('-') && word.text.contains('o')
        };
        if program == "shopt" && operands.iter().any(changes_meaning) {
            self.state.variables.note_unread("shopt");
        }
        let prints_to_variable = program == "printf" && operands.first().is_some_and(|flag| flag.text == "-v");
        if !prints_to_variable && !is_builtin(program) {
            return self.start(words, redirections, input);
        }
        let words = Rc::<[Word]>::from(words);
        let (program, operands) = (words[0].text.as_str(), &words[1..]);
        if matches!(program, "source" | "declare" | "typeset" | "let" | "pushd" | "mapfile" | "readarray") {
            self.note_bash(&words[0].written);
        }
        if self.include(program, operands) {
            return;
        }
        if matches!(program, "exit" | "return") && operands.is_empty() {
            self.check_status();
        }
        let previous = self.state.status;
        self.record(words.clone(), redirections, false);
        self.set_status(Status::SUCCESS);
        let (variables, count) = (&mut self.state.variables, operands.first().map(Word::number));
        match program {
            "export" | "declare" | "typeset" | "local" | "readonly" => self.declare(program, operands),
            "set" => {
                let options = self.state.options.set(operands.iter().map(|word| word.text.as_str()));
                if options < operands.len() || operands.last().is_some_and(|last| last.text == "--") {
                    variables.assign_list("@", &operands[options..]);
                }
            }
            "shift" => {
                let (mut items, count) =
                    (variables.items("@").to_vec(), count.unwrap_or(Some(1)).map(|count| count as usize));
                match count.filter(|&count| items.iter().take(count).all(|item| !item.may_split)) {
                    Some(count) if count > items.len() => self.state.status = Status::Is(1),
                    Some(count) => _ = items.drain(..count),
                    None => (items, self.state.status) = (Word::open_list(), Status::Open),
                }
                variables.assign_list("@", items);
            }
            "unset" if operands.iter().all(|word| is_name(&word.text) || word.text == "-v") => {
                operands.iter().for_each(|word| variables.unset(&word.text));
            }
            "read" | "mapfile" | "readarray" | "getopts" | "printf" => self.read_into(program, operands, input),
            "let" => operands.iter().for_each(|sum| self.test_sum(&sum.text, &sum.derive(Some("")))),
            "cd" | "pushd" | "popd" => {
                // The image may set the variable whose default names the folder.
                let folder = operands.first().filter(|it| !it.text.starts_with('-') && it.assumes.is_none());
                let path = folder.and_then(|folder| variables.path(folder));
                variables.assign_list("PWD", [Word::open().derive(path)]);
                self.state.status = Status::Presumed;
            }
            // Bash refuses it here, by which scripts tell whether they are sourced.
            "return" if self.context.calls == 0 && !self.context.is_sourced && !self.context.is_sh => {
                self.state.status = Status::Failed;
            }
            "exit" | "return" => {
                self.state.status =
                    count.map_or(previous, |code| code.map_or(Status::Open, |code| Status::Is(code as u8)));
                self.jump(if program == "exit" { Jump::Exit } else { Jump::Return });
            }
            "break" if count.is_none() => self.jump(Jump::Break),
            "continue" if count.is_none() => self.jump(Jump::Continue),
            // A jump out of several loops is not followed, so the script is given up.
            "break" | "continue" => _ = self.spend(usize::from(u16::MAX)),
            "wait" => {
                for command in self.script.commands.iter_mut().filter(|command| command.in_background) {
                    command.is_awaited = true;
                    command.is_checked |= !operands.is_empty();
                }
                if !operands.is_empty() {
                    self.state.status = Status::Presumed;
                } else if self.has_endless_child {
                    self.jump(Jump::Hang);
                }
            }
            "trap" => self.trap(operands),
            "[" | "test" => {
                if operands.iter().any(|flag| matches!(flag.text.as_str(), "-n" | "-z")) {
                    self.note_optional();
                }
                self.state.status = self.test(&operands[..operands.len().saturating_sub((program == "[").into())]);
            }
            _ => {
                let file = if program == "eval" { "" } else { operands.first().map_or("", |it| base_name(&it.text)) };
                if !HARMLESS_FILES.contains(&file) {
                    variables.note_unread(format!("{} {file}", program.replace('.', "source")).trim());
                }
                self.state.status = Status::Presumed;
            }
        }
    }

    /// A handler may run at any time, so what it assigns is never known again.
    fn trap(&mut self, operands: &[Word]) {
        self.has_trap = true;
        let operands = &operands[usize::from(operands.first().is_some_and(|it| it.text == "--"))..];
        let [handler, signals @ ..] = operands else { return };
        if signals.iter().all(|signal| matches!(signal.text.as_str(), "EXIT" | "0")) {
            return;
        }
        for word in handler.text.split([' ', '\t', '\n', ';', '&', '|', '(', ')']) {
            if self.state.functions.iter().any(|function| function.name == word) {
                self.state.variables.note_unread("trap");
            }
            let Some((name, _)) = word.split_once('=').or(word.split_once("++")) else { continue };
            let name = name.trim_end_matches('+');
            if is_name(name) {
                self.state.variables.change(name, |variable| {
                    variable.items = Some(Word::open_list().into());
                    variable.is_special = true;
                });
            }
        }
    }

    /// Runs the text of a `source` or an `eval`, and says whether it is known.
    fn include(&mut self, program: &str, operands: &[Word]) -> bool {
        let mut is_read = false;
        match (program, operands) {
            ("source" | ".", [file]) => {
                if let Some(source) = self.script_in(file) {
                    self.nested(|shell| {
                        shell.context.is_sourced = true;
                        shell.in_file(file, |shell| shell.catch(Jump::Return, |shell| is_read = shell.read(source)));
                    });
                }
            }
            ("eval", [first, rest @ ..]) if operands.iter().all(|word| !word.text.starts_with(UNKNOWN)) => {
                let mut text = first.clone();
                rest.iter().flat_map(|word| [Word::plain(" "), word.clone()]).for_each(|word| text.append(&word));
                self.nested(|shell| is_read = shell.read(ScriptText::computed(&text)));
            }
            _ => {}
        }
        is_read
    }

    fn declare(&mut self, program: &str, operands: &[Word]) {
        let flags: String =
            operands.iter().map(|word| word.text.as_str()).take_while(|it| it.starts_with('-')).collect();
        let is_local = self.context.calls > 0 && !matches!(program, "export" | "readonly") && !flags.contains('g');
        let is_export = program == "export" || flags.contains('x');
        let is_reference = flags.contains('n') && program != "export";
        if is_reference {
            self.state.variables.note_unread(&format!("{program} -n"));
        }
        for word in operands.iter().filter(|word| !word.text.starts_with('-')) {
            if flags.contains('f') && is_export {
                self.assign(&Function::variable(&word.text), Word::default());
                self.state.variables.export(&Function::variable(&word.text), !flags.contains('n'));
            }
            if flags.contains(['f', 'F', 'p']) {
                continue;
            }
            let (target, value) =
                word.text.split_once('=').map_or((&*word.text, None), |(name, value)| (name, Some(value)));
            let name = target.strip_suffix('+').unwrap_or(target);
            if !is_name(name) {
                if word.is_known() && !name.contains('[') {
                    self.state.status = Status::Is(1);
                } else {
                    self.state.variables.note_unread(&format!("{program} {}", word.written.text()));
                }
                continue;
            }
            // If the variable was set for this call alone, bash may now keep it.
            if program == "export" && self.state.variables.find(name).is_some_and(|it| it.depth > 0 && it.is_exported) {
                self.state.variables.note_unread(&format!("export {name}"));
            }
            // From here on, either name may change the other.
            if is_reference && let Some(other) = value {
                for alias in [other, name] {
                    self.state.variables.change(alias, |variable| variable.is_special = true);
                    self.assign(alias, Word::open());
                }
            }
            if is_local {
                self.state.variables.make_local(name, self.context.calls);
            }
            self.state.variables.change(name, |variable| {
                variable.is_special |= flags.contains(['i', 'A', 'l', 'u']);
                variable.is_array |= flags.contains(['a', 'A']);
                if variable.is_array && variable.items.is_none() && !variable.is_exported {
                    variable.items = Some(Rc::default());
                }
            });
            if let Some(value) = value.map(|value| word.value_of(name, value)) {
                self.assign(name, if name == target { value } else { self.appended(name, &value) });
            }
            if is_export {
                self.state.variables.export(name, !flags.contains('n'));
            }
        }
    }

    /// Runs a builtin that fills variables. Only the words of `read -a` are worked out.
    fn read_into(&mut self, program: &str, operands: &[Word], input: Option<Word>) {
        let (flags, mut names): (Vec<&str>, Vec<&str>) =
            operands.iter().map(|it| it.text.as_str()).partition(|it| it.starts_with('-'));
        let flags = flags.concat();
        let is_list = matches!(program, "mapfile" | "readarray") || program == "read" && flags.contains('a');
        // With no name these fill a variable of their own, and what looks like a name may be the value of a flag.
        let may_lack_name = names.is_empty() || flags.contains(['d', 'i', 'n', 'N', 'O', 'p', 's', 't', 'u']);
        match program {
            "printf" => names.truncate(1),
            "getopts" => names.push("OPTARG"),
            "read" if may_lack_name => names.push("REPLY"),
            "mapfile" | "readarray" if may_lack_name => names.push("MAPFILE"),
            _ => {}
        }
        let splits = program == "read" && is_list && flags.chars().all(|c| "-ra".contains(c));
        let input = input.filter(|it| splits && it.is_known() && !it.text.contains('\\'));
        let line = input.and_then(|input| Some(input.derive(Some(input.text.split_once('\n')?.0))));
        self.state.status = if program == "printf" || line.is_some() { Status::SUCCESS } else { Status::Open };
        for written in names {
            let (name, origin) = (written.split('[').next().unwrap_or_default(), Origin::Output(program.into()));
            match &line {
                _ if !is_name(name) => {}
                Some(line) if name == written => {
                    let items = self.split(line);
                    self.state.variables.assign_list(name, items);
                }
                None if !is_list && name == written => self.assign(name, Word::unknown(origin)),
                _ => self.state.variables.assign_list(name, [Word::unknown_list(origin)]),
            }
        }
    }
}
