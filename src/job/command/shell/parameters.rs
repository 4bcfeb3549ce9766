//! `$NAME`, and the operations of `${…}`.

use brush_parser::word::{Parameter, ParameterExpr as Expr, ParameterTestType, SpecialParameter, SubstringMatchKind};

use super::expansion::{Fields, Quoting, Wanted};
use super::glob::Glob;
use super::state::Status;
use super::{Jump, Shell};
use crate::job::command::script::{Joint, VariableUse};
use crate::job::command::slips::SlipKind;
use crate::job::command::variables::Items;
use crate::job::command::word::{Origin, Word};
use crate::yaml::Text;

impl Shell<'_, '_> {
    pub fn parameter(&mut self, expression: &Expr, quoting: Quoting, fields: &mut Fields) {
        let at = fields.at;
        let value = match expression {
            Expr::Parameter { parameter, indirect: false } => return self.add_all(parameter, quoting, fields),
            Expr::UseDefaultValues { parameter, indirect: false, test_type, default_value: operand }
            | Expr::AssignDefaultValues { parameter, indirect: false, test_type, default_value: operand }
            | Expr::UseAlternativeValue { parameter, indirect: false, test_type, alternative_value: operand }
            | Expr::IndicateErrorIfNullOrUnset { parameter, indirect: false, test_type, error_message: operand } => {
                let operand = operand.as_deref().unwrap_or_default();
                return self.choose(expression, (parameter, test_type), operand, quoting, fields);
            }
            Expr::ParameterLength { parameter, indirect: false } if list_joint(parameter).is_some() => {
                count(&self.look_up(parameter, at))
            }
            Expr::ParameterLength { parameter, indirect: false } => {
                self.transform(parameter, at, |text| Some(text.len().to_string()))
            }
            Expr::RemoveSmallestPrefixPattern { parameter, indirect: false, pattern }
            | Expr::RemoveLargestPrefixPattern { parameter, indirect: false, pattern } => {
                let pattern = Glob::of(&self.pattern(pattern.as_deref().unwrap_or_default(), at));
                self.transform(parameter, at, |text| Some(text[removed(expression, &pattern?.prefixes(text))..].into()))
            }
            Expr::RemoveSmallestSuffixPattern { parameter, indirect: false, pattern }
            | Expr::RemoveLargestSuffixPattern { parameter, indirect: false, pattern } => {
                let pattern = Glob::of(&self.pattern(pattern.as_deref().unwrap_or_default(), at));
                let kept = |text: &str| Some(text.len() - removed(expression, &pattern?.suffixes(text)));
                self.transform(parameter, at, |text| Some(text[..kept(text)?].into()))
            }
            Expr::ReplaceSubstring { parameter, indirect: false, pattern, replacement, match_kind } => {
                self.note_bash(&at.written);
                let written = self.pattern(pattern, at);
                // The parser finds no pattern in `${NAME////_}`, and a `#` or `%` from a variable anchors one.
                let is_odd = written.text.is_empty() || written.text.starts_with(['#', '%']);
                let pattern = if is_odd { None } else { Glob::of(&written) };
                let new = self.whole(replacement.as_deref().unwrap_or_default(), at);
                let is_plain = new.is_known() && new.assumes.is_none() && !new.text.contains(['&', '\\']);
                self.transform(parameter, at, |text| match match_kind {
                    SubstringMatchKind::FirstOccurrence if is_plain => pattern?.replace(text, &new.text, 1),
                    SubstringMatchKind::Anywhere if is_plain => pattern?.replace(text, &new.text, usize::MAX),
                    _ => None,
                })
            }
            Expr::Substring { parameter, indirect: false, offset, length } => {
                self.note_bash(&at.written);
                let mut number = |sum: &str| self.sum(sum, at).text.parse::<isize>().ok();
                let (offset, length) =
                    (number(&offset.value), length.as_ref().map_or(Some(isize::MAX), |it| number(&it.value)));
                self.transform(parameter, at, |text| {
                    let start =
                        if offset? < 0 { text.len().checked_add_signed(offset?)? } else { offset?.unsigned_abs() };
                    Some(text.chars().skip(start).take(length?.try_into().ok()?).collect())
                })
            }
            Expr::UppercasePattern { parameter, indirect: false, pattern: None } => {
                self.transform(parameter, at, |text| Some(text.to_ascii_uppercase()))
            }
            Expr::LowercasePattern { parameter, indirect: false, pattern: None } => {
                self.transform(parameter, at, |text| Some(text.to_ascii_lowercase()))
            }
            _ => Word::unknown_list(Origin::Other),
        };
        self.add(&value, if value.may_split { Quoting::Split } else { quoting }, fields);
    }

    /// Changes a parameter's text. The result is unknown beyond ASCII, where lengths depend on the image's locale.
    fn transform(&mut self, parameter: &Parameter, at: &Word, change: impl FnOnce(&str) -> Option<String>) -> Word {
        if list_joint(parameter).is_some() {
            return Word::unknown_list(Origin::Other);
        }
        let mut value = self.look_up_strictly(parameter, at).last().cloned().unwrap_or_default();
        // A part of the time or of a Pod's own name, such as the day or the job's name, may be the same in every Pod.
        if value.origin == Origin::Chance || value.origin == Origin::OwnPod && !value.is_known() {
            value.origin = Origin::Other;
        }
        self.spend(value.text.len() / 1024);
        value.derive(if value.text.is_ascii() { change(&value.text) } else { None })
    }

    fn look_up(&mut self, parameter: &Parameter, at: &Word) -> Items {
        let (name, index) = match parameter {
            Parameter::Named(name) => (name.as_str(), Some(0)),
            Parameter::NamedWithIndex { name, index } => {
                (name.as_str(), self.sum(index, at).text.parse::<isize>().ok())
            }
            Parameter::NamedWithAllIndices { name, .. } => (name.as_str(), None),
            Parameter::Positional(number) => ("@", isize::try_from(*number).ok().map(|number| number - 1)),
            Parameter::Special(SpecialParameter::AllPositionalParameters { .. }) => ("@", None),
            Parameter::Special(SpecialParameter::ShellName) => ("0", Some(0)),
            Parameter::Special(SpecialParameter::PositionalParameterCount) => {
                return [count(&self.state.variables.items("@"))].into();
            }
            Parameter::Special(SpecialParameter::LastExitStatus) => {
                self.check_status();
                let Status::Is(code) = self.state.status else { return [Word::open()].into() };
                return [Word::plain(code.to_string())].into();
            }
            Parameter::Special(_) => return [Word::open()].into(),
        };
        let items = self.variable(name);
        if list_joint(parameter).is_some() {
            return items;
        }
        let from_start = |at: isize| if at < 0 { items.len().checked_add_signed(at) } else { Some(at.unsigned_abs()) };
        let index = index.and_then(from_start);
        match (index, items.iter().position(|item| item.may_split)) {
            (Some(0), None) if items.len() <= 1 => items,
            (Some(0), Some(0)) => [Word { may_split: false, ..items[0].clone() }].into(),
            (Some(index), None) => items.get(index).into_iter().cloned().collect(),
            (Some(index), Some(open))
                if index < open && matches!(parameter, Parameter::Positional(_) | Parameter::Named(_)) =>
            {
                [items[index].clone()].into()
            }
            _ => [Word::open()].into(),
        }
    }

    /// Looks a variable up, and notes that the script uses it.
    pub fn variable(&mut self, name: &str) -> Items {
        if name == "PIPESTATUS" {
            let piped = self.script.commands.iter_mut().rev().skip(1).take_while(|it| it.joint == Joint::Pipe);
            piped.for_each(|command| command.is_checked = true);
        }
        let uses = &mut self.script.uses;
        let mut used = match uses.iter().position(|used| used.name == name) {
            Some(at) => uses.remove(at),
            None => VariableUse { name: name.into(), is_inherited: false, is_optional: false },
        };
        used.is_inherited |= self.state.variables.find(name).is_none_or(|it| it.items.is_none());
        uses.push(used);
        self.state.variables.items(name)
    }

    /// Notes that the script can do without the variable that it has just looked at.
    pub fn note_optional(&mut self) {
        self.script.uses.last_mut().into_iter().for_each(|used| used.is_optional = true);
    }

    /// With `set -u`, a variable that is not set ends the shell.
    fn look_up_strictly(&mut self, parameter: &Parameter, at: &Word) -> Items {
        let items = self.look_up(parameter, at);
        if self.state.options.nounset
            && list_joint(parameter).is_none()
            && let (Some(false), assumes) = self.is_set(parameter, &items, false)
            && self.is_sure(assumes.as_ref())
        {
            self.stop_at_unset(at, assumes.is_some());
        }
        items
    }

    /// Whether no image can have set the variable that is `assumed` to be unset.
    fn is_sure(&self, assumed: Option<&Text>) -> bool {
        assumed.is_none_or(|name| self.state.variables.is_surely_unset(name))
    }

    fn stop_at_unset(&mut self, at: &Word, may_be_in_image: bool) {
        if !self.state.is_conditional
            && !self.state.is_dead
            && !self.context.is_in_tested_subshell
            && self.state.variables.unread().is_none()
        {
            self.slip(if may_be_in_image { SlipKind::UnboundUnlessInImage } else { SlipKind::Unbound }, &at.written);
        }
        self.set_status(Status::Failed);
        self.jump(Jump::Exit);
    }

    /// Whether a parameter is set, and also not empty if `needs_value`. The answer comes with the variable that it
    /// assumes the image not to set.
    fn is_set(&self, parameter: &Parameter, items: &[Word], needs_value: bool) -> (Option<bool>, Option<Text>) {
        let is_absent = |name: &Text| {
            matches!(parameter, Parameter::Named(own) if own == name) && self.state.variables.find(name).is_none()
        };
        match items {
            [] => (Some(false), None),
            [word] if word.is_known() => (Some(!needs_value || !word.text.is_empty()), word.assumes.clone()),
            [word] => match word.missing() {
                Some(name) if needs_value || is_absent(name) => (Some(false), Some(name.clone())),
                _ => (None, None),
            },
            _ => (items.iter().all(Word::is_known).then_some(true), None),
        }
    }

    /// Adds the value of a parameter, or each item of a list.
    fn add_all(&mut self, parameter: &Parameter, quoting: Quoting, fields: &mut Fields) {
        let (items, joins) = (self.look_up_strictly(parameter, fields.at), list_joint(parameter));
        self.spend(items.len() / 16);
        let stays_one = fields.wanted != Wanted::Fields || quoting == Quoting::Quoted && joins != Some(false);
        if stays_one {
            fields.current();
        }
        for (at, item) in items.iter().enumerate() {
            if at > 0 && stays_one {
                let separators = if joins == Some(true) { self.variable("IFS").last().cloned() } else { None };
                let joint = separators.unwrap_or(Word::plain(" "));
                self.add(&joint.derive(Some(joint.text.chars().take(1).collect::<String>())), Quoting::Quoted, fields);
            } else if at > 0 {
                fields.end_field();
            }
            // Whether an empty item makes a field depends on `IFS`.
            let is_open = item.text.is_empty() && items.len() > 1 && !stays_one && quoting == Quoting::Split;
            if is_open && self.state.variables.find("IFS").is_some() {
                self.add(&Word::open(), quoting, fields);
            }
            self.add(item, quoting, fields);
            if joins.is_some() && !stays_one && quoting == Quoting::Quoted {
                let field = fields.current();
                field.may_split |= item.may_split;
                // An item that is handed on as it is keeps its own place, where a fix can change it.
                if field.text == item.text && item.written.string.exists() {
                    field.written = item.written.clone();
                }
            }
        }
    }

    /// `${NAME:-default}` and its kin.
    fn choose(
        &mut self,
        expression: &Expr,
        (parameter, test): (&Parameter, &ParameterTestType),
        operand: &str,
        quoting: Quoting,
        fields: &mut Fields,
    ) {
        let items = self.look_up(parameter, fields.at);
        self.note_optional();
        let needs_value = matches!(test, ParameterTestType::UnsetOrNull);
        // Whether Bash takes a list of one empty item for empty depends on where it stands, and on the quotes.
        let is_odd = needs_value
            && fields.wanted != Wanted::Fields
            && list_joint(parameter).is_some()
            && matches!(&items[..], [only] if only.text.is_empty());
        let (is_set, assumes) = if is_odd { (None, None) } else { self.is_set(parameter, &items, needs_value) };
        let doubt = Word { assumes, ..Word::default() };
        match (expression, is_set) {
            (Expr::UseAlternativeValue { .. }, Some(false)) => self.add(&doubt, quoting, fields),
            (Expr::UseAlternativeValue { .. }, Some(true)) | (Expr::UseDefaultValues { .. }, Some(false)) => {
                self.add(&doubt, quoting, fields);
                self.expand(operand, quoting, fields);
            }
            (Expr::UseAlternativeValue { .. }, None) => self.add(&Word::open(), quoting, fields),
            (Expr::IndicateErrorIfNullOrUnset { .. }, Some(false)) if self.is_sure(doubt.assumes.as_ref()) => {
                self.stop_at_unset(fields.at, doubt.assumes.is_some())
            }
            (Expr::AssignDefaultValues { .. }, Some(false) | None) => {
                let mut value = self.whole(operand, fields.at);
                value.depend_on(&doubt);
                if is_set.is_none() || operand.contains(['\'', '\\']) {
                    value = value.derive(None::<&str>);
                }
                self.assign(parameter.to_string().trim_matches(['$', '{', '}']), value.clone());
                self.add(&value, quoting, fields);
            }
            (Expr::UseDefaultValues { .. }, None) => {
                let origin = items.first().map(|item| item.origin.clone()).filter(|it| !matches!(it, Origin::Unset(_)));
                let quoting = if list_joint(parameter).is_some() { Quoting::Split } else { quoting };
                self.add(&Word::unknown(origin.unwrap_or_default()), quoting, fields);
            }
            _ => self.add_all(parameter, quoting, fields),
        }
    }
}

/// Which of the matching `lengths`, from the shortest, `${NAME#…}` and its kin take away.
fn removed(expression: &Expr, lengths: &[usize]) -> usize {
    let is_largest =
        matches!(expression, Expr::RemoveLargestPrefixPattern { .. } | Expr::RemoveLargestSuffixPattern { .. });
    *if is_largest { lengths.last() } else { lengths.first() }.unwrap_or(&0)
}

/// For `$@`, `$*` and whole arrays, whether quotes join the items.
fn list_joint(parameter: &Parameter) -> Option<bool> {
    match parameter {
        Parameter::NamedWithAllIndices { concatenate, .. }
        | Parameter::Special(SpecialParameter::AllPositionalParameters { concatenate }) => Some(*concatenate),
        _ => None,
    }
}

fn count(items: &[Word]) -> Word {
    let mut all = Word::default();
    items.iter().for_each(|item| all.depend_on(item));
    let origin = if matches!(all.origin, Origin::Unset(_)) { Origin::Other } else { all.origin.clone() };
    Word { origin, ..all.derive(items.iter().all(|item| !item.may_split).then_some(items.len())) }
}
