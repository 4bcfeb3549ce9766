//! Tests and arithmetic.

use brush_parser::ast::{
    self, ArithmeticExpr as Sum, ArithmeticTarget, BinaryOperator as Operator, BinaryPredicate as Binary,
    ExtendedTestExpr as Test, UnaryAssignmentOperator as Step, UnaryOperator, UnaryPredicate,
};

use super::Shell;
use super::glob::Glob;
use super::state::Status;
use crate::job::command::syntax;
use crate::job::command::word::{Origin, UNKNOWN, Word};

/// Stands in a sum for an unknown value, so that the rest can still be parsed.
const UNKNOWN_NAME: &str = "_";

impl Shell<'_, '_> {
    /// The text of an operand of a test, if it is certain.
    fn settled<'w>(&mut self, word: &'w Word) -> Option<&'w str> {
        self.script.tests_pod |= may_follow_pod(word);
        match word.missing() {
            Some(name) if self.state.variables.is_surely_unset(name) => Some(""),
            _ => (word.is_known() && word.assumes.is_none()).then_some(&word.text),
        }
    }

    /// Notes the Pods for which a comparison of two words may come out differently, as 24 for `[ $RANK = 24 ]`.
    fn note_comparison(&mut self, left: &Word, sign: &str, right: &Word) {
        for (own, other) in [(left, right), (right, left)] {
            if may_follow_pod(own)
                && let Some((own, other)) = last_number(&own.text).zip(last_number(&other.text))
            {
                self.note_turn(own, sign, other);
            }
        }
    }

    fn note_turn(&mut self, own: i64, sign: &str, other: i64) {
        let Some(turn) = other.checked_sub(own).and_then(|turn| i32::try_from(turn).ok()) else { return };
        self.script.turns.insert((own, turn));
        // An order may turn only after the number that it names.
        if !matches!(sign, "=" | "==" | "!=" | "-eq" | "-ne") {
            self.script.turns.insert((own, turn.saturating_add(1)));
        }
    }

    /// `[ … ]` and `test`, less the brackets.
    pub fn test(&mut self, operands: &[Word]) -> Status {
        for part in operands.split(|word| matches!(word.text.as_str(), "-a" | "-o")) {
            if let [.., left, sign, right] = part {
                self.note_comparison(left, &sign.text, right);
            }
        }
        let mut texts = Vec::new();
        for word in operands {
            match self.settled(word) {
                None => return Status::Open,
                // An unset variable outside quotes leaves no word.
                Some(_) if word.may_split => {}
                Some(text) => texts.push(text),
            }
        }
        simple_test(&texts)
    }

    pub fn matches(&mut self, value: &Word, pattern: &ast::Word) -> Option<bool> {
        let pattern = self.pattern(&pattern.value, &self.blank(pattern));
        self.note_comparison(value, "==", &pattern);
        let pattern = Glob::of(&pattern)?;
        let text = if pattern.matches_all() { "" } else { self.settled(value)? };
        Some(pattern.prefixes(text).last() == Some(&text.len()))
    }

    pub fn extended_test(&mut self, test: &Test) -> Option<bool> {
        match test {
            Test::And(left, right) | Test::Or(left, right) => {
                let (decisive, left) = (Some(matches!(test, Test::Or(..))), self.extended_test(left));
                if left == decisive {
                    return decisive;
                }
                let right = self.perhaps(left.is_some(), |shell| shell.extended_test(right));
                if right == decisive { decisive } else { left.and(right) }
            }
            Test::Not(inner) => self.extended_test(inner).map(|is_true| !is_true),
            Test::Parenthesized(inner) => self.extended_test(inner),
            Test::UnaryTest(predicate, word) => {
                let value = self.whole(&word.value, &self.blank(word));
                let is_for_empty = matches!(predicate, UnaryPredicate::StringHasZeroLength);
                if !is_for_empty && !matches!(predicate, UnaryPredicate::StringHasNonZeroLength) {
                    return None;
                }
                self.note_optional();
                Some(self.settled(&value)?.is_empty() == is_for_empty)
            }
            Test::BinaryTest(predicate, left, right) => {
                let value = self.whole(&left.value, &self.blank(left));
                match predicate {
                    Binary::StringExactlyMatchesPattern => return self.matches(&value, right),
                    Binary::StringDoesNotExactlyMatchPattern => return Some(!self.matches(&value, right)?),
                    Binary::LeftSortsBeforeRight | Binary::LeftSortsAfterRight => return None,
                    Binary::StringMatchesRegex => self.state.variables.assign_list("BASH_REMATCH", Word::open_list()),
                    _ => {}
                }
                let other = self.whole(&right.value, &self.blank(right));
                let sign = predicate.to_string();
                self.note_comparison(&value, &sign, &other);
                compare(integer(self.settled(&value)?)?, &sign, integer(self.settled(&other)?)?)
            }
        }
    }

    /// Evaluates an operand that the shell may skip. Unless it `is_sure` to run, its effects become uncertain.
    fn perhaps<T>(&mut self, is_sure: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.state.clone();
        self.state.is_conditional |= !is_sure;
        let result = work(self);
        if !is_sure {
            self.state.merge(before);
        }
        result
    }

    /// `(( … ))`.
    pub fn test_sum(&mut self, text: &str, at: &Word) {
        let value = self.sum(text, at);
        let truth = self.settled(&value).filter(|it| !it.is_empty()).map(|number| number != "0");
        self.set_status(Status::of(truth));
    }

    /// `$(( … ))`.
    pub fn sum(&mut self, text: &str, at: &Word) -> Word {
        let mut inputs = self.whole(text, at);
        let text = std::mem::take(&mut inputs.text).replace(UNKNOWN, UNKNOWN_NAME);
        let value = syntax::arithmetic(&text).map(|sum| self.calculate(&sum, &mut inputs));
        if value.is_none() && (text.contains(['=']) || text.contains("++") || text.contains("--")) {
            self.state.variables.note_unread(&format!("(({text}))"));
        }
        // The time in hours or days may be the same in every Pod.
        if inputs.origin == Origin::Chance && text.contains('/') {
            inputs.origin = Origin::Other;
        }
        inputs.derive(value.flatten())
    }

    fn calculate(&mut self, sum: &Sum, inputs: &mut Word) -> Option<i64> {
        match sum {
            Sum::Literal(number) => Some(*number),
            Sum::Reference(target) => self.load(target, inputs),
            Sum::UnaryOp(operator, inner) => self.calculate(inner, inputs).map(|number| match operator {
                UnaryOperator::UnaryPlus => number,
                UnaryOperator::UnaryMinus => number.wrapping_neg(),
                UnaryOperator::BitwiseNot => !number,
                UnaryOperator::LogicalNot => (number == 0).into(),
            }),
            Sum::BinaryOp(operator @ (Operator::LogicalAnd | Operator::LogicalOr), left, right) => {
                let (decisive, left) = (matches!(operator, Operator::LogicalOr), self.calculate(left, inputs));
                if left.is_some_and(|left| (left != 0) == decisive) {
                    return Some(decisive.into());
                }
                let right = self.perhaps(left.is_some(), |shell| shell.calculate(right, inputs));
                left.and(right).map(|it| (it != 0).into())
            }
            Sum::BinaryOp(operator, left, right) => {
                let (left, right) = (self.calculate(left, inputs), self.calculate(right, inputs));
                if let Some((left, right)) = left.zip(right)
                    && may_follow_pod(inputs)
                    && let sign = operator.to_string()
                    && compare(left, &sign, right).is_some()
                {
                    self.note_turn(left, &sign, right);
                    self.note_turn(right, &sign, left);
                }
                apply(left, *operator, right)
            }
            Sum::Conditional(condition, then, otherwise) => match self.calculate(condition, inputs) {
                Some(truth) => self.calculate(if truth == 0 { otherwise } else { then }, inputs),
                None => {
                    self.perhaps(false, |shell| shell.calculate(then, inputs));
                    self.perhaps(false, |shell| shell.calculate(otherwise, inputs));
                    None
                }
            },
            Sum::Assignment(target, value) => {
                let value = self.calculate(value, inputs);
                self.store(target, value, inputs)
            }
            Sum::BinaryAssignment(operator, target, value) => {
                let value = apply(self.load(target, inputs), *operator, self.calculate(value, inputs));
                self.store(target, value, inputs)
            }
            Sum::UnaryAssignment(step, target) => {
                let (old, is_up) =
                    (self.load(target, inputs), matches!(step, Step::PrefixIncrement | Step::PostfixIncrement));
                let new = self.store(target, apply(old, Operator::Add, Some(if is_up { 1 } else { -1 })), inputs);
                if matches!(step, Step::PrefixIncrement | Step::PrefixDecrement) { new } else { old }
            }
        }
    }

    fn load(&mut self, target: &ArithmeticTarget, inputs: &mut Word) -> Option<i64> {
        let ArithmeticTarget::Variable(name) = target else { return None };
        let items = self.variable(name);
        let value = items.first().unwrap_or(const { &Word::EMPTY });
        inputs.depend_on(value);
        integer(&value.text)
    }

    fn store(&mut self, target: &ArithmeticTarget, value: Option<i64>, inputs: &Word) -> Option<i64> {
        match target {
            ArithmeticTarget::Variable(name) => {
                self.assign(name, Word { origin: Origin::Other, ..inputs.derive(value) })
            }
            ArithmeticTarget::ArrayElement(name, _) => self.state.variables.assign_list(name, Word::open_list()),
        }
        value
    }
}

fn may_follow_pod(word: &Word) -> bool {
    word.injected || word.differs_by_pod()
}

/// The last number in a text, such as the index in a host name. The backslashes of a pattern are passed over.
fn last_number(text: &str) -> Option<i64> {
    let mut runs = text.rsplit(|c: char| !c.is_ascii_digit() && c != '\\');
    runs.find_map(|run| run.replace('\\', "").parse().ok())
}

/// A leading zero would make it octal, and an empty value counts as 0.
fn integer(text: &str) -> Option<i64> {
    match text.trim() {
        "" | "0" => Some(0),
        digits if digits.trim_start_matches(['-', '+']).starts_with('0') => None,
        digits => digits.parse().ok(),
    }
}

fn apply(left: Option<i64>, operator: Operator, right: Option<i64>) -> Option<i64> {
    let (a, b) = (left?, right?);
    match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::Divide => a.checked_div(b),
        Operator::Modulo => a.checked_rem(b),
        Operator::Power => a.checked_pow(b.try_into().ok()?),
        Operator::Comma => Some(b),
        _ => compare(a, &operator.to_string(), b).map(i64::from),
    }
}

fn compare(a: i64, sign: &str, b: i64) -> Option<bool> {
    Some(match sign {
        "-eq" | "==" => a == b,
        "-ne" | "!=" => a != b,
        "-lt" | "<" => a < b,
        "-le" | "<=" => a <= b,
        "-gt" | ">" => a > b,
        "-ge" | ">=" => a >= b,
        _ => return None,
    })
}

fn simple_test(words: &[&str]) -> Status {
    Status::of(match *words {
        [] => Some(false),
        [text] | ["-n", text] => Some(!text.is_empty()),
        ["-z", text] => Some(text.is_empty()),
        [a, "=" | "==", b] => Some(a == b),
        [a, "!=", b] => Some(a != b),
        // An empty variable outside quotes has left the test without its first operand.
        ["=" | "==" | "!=" | "-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge", _] => return Status::Is(2),
        [a, sign @ ("-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge"), b] => match (a.trim().parse(), b.trim().parse()) {
            (Ok(a), Ok(b)) => compare(a, sign, b),
            _ => return Status::Is(2),
        },
        ["!", ref rest @ ..] if rest.len() <= 3 => match simple_test(rest) {
            Status::Is(code @ (0 | 1)) => Some(code == 1),
            other => return other,
        },
        [_, _, _, _, _, ..] => joined_tests(words),
        _ => None,
    })
}

/// Tests joined by `-a` and `-o`, of which `-a` binds tighter. A lone word may be an operator that has lost its operand.
fn joined_tests(words: &[&str]) -> Option<bool> {
    let truth = |part: &[&str]| match (2..=4).contains(&part.len()).then(|| simple_test(part))? {
        Status::Is(code @ (0 | 1)) => Some(code == 0),
        _ => None,
    };
    let all = |parts: &[&str]| parts.split(|word| *word == "-a").try_fold(true, |all, part| Some(truth(part)? && all));
    words.split(|word| *word == "-o").try_fold(false, |any, parts| Some(all(parts)? || any))
}
