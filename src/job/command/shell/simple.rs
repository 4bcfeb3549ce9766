//! A simple command: its words, assignments and redirections, and the call of a function.

use brush_parser::ast::{
    self, CommandPrefixOrSuffixItem as Item, IoFileRedirectKind, IoFileRedirectTarget, IoRedirect,
};

use super::state::{Function, Status};
use super::{Jump, Shell};
use crate::job::command::names::is_name;
use crate::job::command::slips::SlipKind;
use crate::job::command::syntax;
use crate::job::command::word::{Excerpt, Word};

const MOST_WORDS: usize = 1000;

impl Shell<'_, '_> {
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
        // Many scripts only print their host name or their rank. Their Pods can still share one evaluation.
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

    /// Applies a redirection, and gives the file that it names, if any. It sets `input` if it gives the command one.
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
}

/// Whether a word runs a command. `$((` starts a sum.
fn has_substitution(word: &str) -> bool {
    let starts_one = |at: usize| word[at..].starts_with("$(") && !word[at..].starts_with("$((");
    word.contains('`') || word.match_indices('$').any(|(at, _)| starts_one(at))
}
