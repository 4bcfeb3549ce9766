//! The syntax of Go's text/template.

use std::ops::Range;

use super::{Placed, TemplateFault, fails};
use crate::base::limits::TEMPLATE_RECURSION;
use crate::yaml::{Node, Text, Value};

pub enum TemplateStatement {
    Text(Range<usize>),
    Print(ParsedAction),
    /// The body, and what follows `else`.
    Control(Keyword, ParsedAction, Vec<TemplateStatement>, Vec<TemplateStatement>),
    Break,
    Continue,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keyword {
    If,
    With,
    Range,
}

pub struct ParsedAction {
    pub range: Range<usize>,
    pub pipeline: Pipeline,
}

pub struct Pipeline {
    pub variables: Vec<Text>,
    /// Whether they are new, as with `:=`.
    pub declares: bool,
    pub commands: Vec<Vec<Operand>>,
}

pub struct Operand {
    pub term: TemplateTerm,
    pub fields: Vec<Text>,
}

pub enum TemplateTerm {
    Dot,
    Variable(Text),
    Literal(Node),
    Function(Text),
    Inner(Pipeline),
}

pub fn parse(template: &str) -> Placed<Vec<TemplateStatement>> {
    let mut parser = TemplateParser { template, at: 0, start: 0, depth: 0 };
    let parsed = parser
        .block()
        .and_then(|(body, end)| if end.is_empty() { Ok(body) } else { fails(format!("`{end}` closes nothing")) });
    parsed.map_err(|fault| (parser.start..parser.at.max(parser.start), fault))
}

struct TemplateParser<'a> {
    template: &'a str,
    at: usize,
    /// Where the current action starts.
    start: usize,
    depth: usize,
}

impl<'a> TemplateParser<'a> {
    fn rest(&self) -> &'a str {
        &self.template[self.at..]
    }

    fn skip_spaces(&mut self) {
        self.at = self.template.len() - self.rest().trim_start_matches([' ', '\t', '\r', '\n']).len();
    }

    fn eat(&mut self, token: &str) -> bool {
        self.skip_spaces();
        let is_there = self.rest().starts_with(token);
        self.at += if is_there { token.len() } else { 0 };
        is_there
    }

    fn name(&mut self) -> &'a str {
        let rest = self.rest();
        let name = &rest[..rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len())];
        self.at += name.len();
        name
    }

    fn keyword(&mut self) -> &'a str {
        self.skip_spaces();
        let (before, word) = (self.at, self.name());
        if ["if", "with", "range", "else", "end", "break", "continue", "define", "template", "block"].contains(&word) {
            return word;
        }
        self.at = before;
        ""
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T, TemplateFault>) -> Result<T, TemplateFault> {
        if self.depth >= TEMPLATE_RECURSION / 2 {
            return Err(TemplateFault::Unsupported("room for a template that nests this deeply".into()));
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    /// Returns where the action ends.
    fn close(&mut self) -> Result<usize, TemplateFault> {
        let trims = self.eat("-}}");
        if !trims && !self.eat("}}") {
            return fails("an action is not closed where it should be");
        }
        let end = self.at;
        if trims {
            self.skip_spaces();
        }
        Ok(end)
    }

    /// The statements up to an `end`, an `else` or the end of the text, and which of those it was.
    fn block(&mut self) -> Result<(Vec<TemplateStatement>, &'a str), TemplateFault> {
        let mut body = Vec::new();
        loop {
            let Some((text, after)) = self.rest().split_once("{{") else {
                body.push(TemplateStatement::Text(self.at..self.template.len()));
                return Ok((body, ""));
            };
            let trims = after.strip_prefix('-').is_some_and(|rest| rest.starts_with([' ', '\t', '\r', '\n']));
            let kept = if trims { text.trim_end_matches([' ', '\t', '\r', '\n']) } else { text };
            body.push(TemplateStatement::Text(self.at..self.at + kept.len()));
            self.start = self.at + text.len();
            self.at = self.start + 2 + usize::from(trims);
            if self.eat("/*") {
                self.at += self.rest().find("*/").map_or(0, |length| length + 2);
                self.close()?;
                continue;
            }
            let statement = match self.keyword() {
                "" => TemplateStatement::Print(self.action()?),
                word @ ("end" | "else") => return Ok((body, word)),
                "break" => self.close().map(|_| TemplateStatement::Break)?,
                "continue" => self.close().map(|_| TemplateStatement::Continue)?,
                word => self.control(word)?,
            };
            body.push(statement);
        }
    }

    fn control(&mut self, word: &str) -> Result<TemplateStatement, TemplateFault> {
        let keyword = match word {
            "if" => Keyword::If,
            "with" => Keyword::With,
            "range" => Keyword::Range,
            _ => return Err(TemplateFault::Unsupported(format!("the template action `{word}`"))),
        };
        self.nested(|parser| {
            let action = parser.action()?;
            let (body, mut end) = parser.block()?;
            let mut otherwise = Vec::new();
            if end == "else" {
                // `else if` shares the `end` of the first `if`.
                if let word @ ("if" | "with") = parser.keyword() {
                    return Ok(TemplateStatement::Control(keyword, action, body, vec![parser.control(word)?]));
                }
                parser.close()?;
                (otherwise, end) = parser.block()?;
            }
            if end != "end" {
                return fails(format!("`{word}` has no `end`"));
            }
            parser.close().map(|_| TemplateStatement::Control(keyword, action, body, otherwise))
        })
    }

    fn action(&mut self) -> Result<ParsedAction, TemplateFault> {
        let pipeline = self.pipeline()?;
        Ok(ParsedAction { range: self.start..self.close()?, pipeline })
    }

    fn pipeline(&mut self) -> Result<Pipeline, TemplateFault> {
        let (before, mut variables) = (self.at, Vec::new());
        while (variables.is_empty() || self.eat(",")) && self.eat("$") {
            variables.push(self.name().into());
        }
        let declares = self.eat(":=");
        if !declares && !self.eat("=") {
            (self.at, variables) = (before, Vec::new());
        }
        let mut commands = vec![self.command()?];
        while self.eat("|") {
            commands.push(self.command()?);
        }
        Ok(Pipeline { variables, declares, commands })
    }

    fn command(&mut self) -> Result<Vec<Operand>, TemplateFault> {
        let mut operands = Vec::new();
        loop {
            self.skip_spaces();
            if self.rest().is_empty() || ["|", ")", "}}", "-}}"].iter().any(|end| self.rest().starts_with(end)) {
                return if operands.is_empty() { fails("a value is missing") } else { Ok(operands) };
            }
            let (term, mut fields) = (self.term()?, Vec::new());
            while self.rest().starts_with('.') {
                self.at += 1;
                fields.extend(Some(self.name()).filter(|name| !name.is_empty()).map(Text::from));
            }
            if !self.rest().starts_with([' ', '\t', '\r', '\n', '|', ')', '}']) {
                return fails("a name has a character that Go does not allow there; `index . \"a-b\"` reads any key");
            }
            operands.push(Operand { term, fields });
        }
    }

    fn term(&mut self) -> Result<TemplateTerm, TemplateFault> {
        let rest = self.rest();
        if rest.starts_with('.') {
            return Ok(TemplateTerm::Dot);
        }
        if self.eat("$") {
            return Ok(TemplateTerm::Variable(self.name().into()));
        }
        if self.eat("(") {
            let inner = self.nested(Self::pipeline)?;
            return if self.eat(")") { Ok(TemplateTerm::Inner(inner)) } else { fails("a `(` is not closed") };
        }
        if let Some((raw, _)) = rest.strip_prefix('`').and_then(|rest| rest.split_once('`')) {
            self.at += raw.len() + 2;
            return Ok(TemplateTerm::Literal(raw.into()));
        }
        if rest.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
            let Some(Ok(text)) = strings.next() else {
                return Err(TemplateFault::Unsupported("this form of a string".into()));
            };
            self.at += strings.byte_offset();
            return Ok(TemplateTerm::Literal(text.into()));
        }
        if rest.starts_with(|c: char| c.is_ascii_digit() || "+-'".contains(c)) {
            let number = &rest[..rest.find([' ', '\t', '\r', '\n', '|', ')', '}']).unwrap_or(rest.len())];
            self.at += number.len();
            let is_octal = number.len() > 1 && number.starts_with('0') && !number.contains('.');
            let value = number.parse().map(Value::Int).or_else(|_| number.parse().map(Value::Float));
            return match value {
                Ok(value) if !is_octal => Ok(TemplateTerm::Literal(Node::new(value))),
                _ => Err(TemplateFault::Unsupported(format!("numbers of the form `{number}`"))),
            };
        }
        match self.name() {
            "" => fails("Go cannot read this action"),
            "nil" => Ok(TemplateTerm::Literal(Node::NULL)),
            word => Ok(word
                .parse::<bool>()
                .map_or_else(|_| TemplateTerm::Function(word.into()), |flag| TemplateTerm::Literal(flag.into()))),
        }
    }
}
