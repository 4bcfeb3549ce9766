//! Go's text/template with the functions that Argo CD adds. A feature that muster lacks is reported, and never guessed at.

mod arguments;
mod collections;
mod functions;
mod parse;
mod print;
mod strings;

use std::ops::Range;

use self::parse::{Keyword, Operand, ParsedAction, Pipeline, TemplateStatement, TemplateTerm};
pub use self::print::{as_json, printed};
pub use self::strings::normalized;
use crate::base::limits::{FILE_BYTES, NESTING, TEMPLATE_STEPS, TEMPLATE_VALUES};
use crate::base::source::Span;
use crate::yaml::{Node, Text, Value};

#[derive(Debug)]
pub enum TemplateFault {
    /// Go fails too.
    Fails(String),
    /// Only muster fails. The text completes the sentence "muster does not have".
    Unsupported(String),
}

/// A fault comes with the bytes of the action that caused it.
type Placed<T> = Result<T, (Range<usize>, TemplateFault)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MissingKeys {
    Pass,
    Fail,
}

/// What one part of a template printed.
pub struct Output {
    pub text: String,
    pub range: Range<usize>,
    /// For an action, where its value was written, as far as that is known.
    pub value: Option<Span>,
}

pub fn render(template: &str, parameters: &Node, missing: MissingKeys) -> Placed<Vec<Output>> {
    let variables = vec![(Text::default(), parameters.clone())];
    let mut run = Execution { template, missing, variables, output: Vec::new(), steps: 0, bytes: 0 };
    run.block(&parse::parse(template)?, parameters)?;
    Ok(run.output)
}

fn fails<T>(cause: impl Into<String>) -> Result<T, TemplateFault> {
    Err(TemplateFault::Fails(cause.into()))
}

fn too_large() -> TemplateFault {
    TemplateFault::Unsupported("room for all that this template makes".into())
}

fn is_true(value: &Node) -> bool {
    !value.is_empty() && !matches!(value.value(), Value::Bool(false) | Value::Int(0) | Value::Float(0.0))
}

struct Execution<'a> {
    template: &'a str,
    missing: MissingKeys,
    variables: Vec<(Text, Node)>,
    output: Vec<Output>,
    steps: u64,
    /// What has been printed and computed so far.
    bytes: u64,
}

#[derive(PartialEq, Eq)]
enum Flow {
    Next,
    Break,
    Continue,
}

impl Execution<'_> {
    fn block(&mut self, body: &[TemplateStatement], dot: &Node) -> Placed<Flow> {
        for statement in body {
            match statement {
                TemplateStatement::Text(range) => self.print(self.template[range.clone()].into(), range, None)?,
                TemplateStatement::Print(action) => {
                    let value = self.action(action, dot)?;
                    if action.pipeline.variables.is_empty() {
                        let text = if value.exists() { printed(&value) } else { "<no value>".into() };
                        self.print(text, &action.range, Some(value.value_span()))?;
                    }
                }
                TemplateStatement::Control(keyword, action, body, otherwise) => {
                    let scope = self.variables.len();
                    let value = self.action(action, dot)?;
                    let flow = match keyword {
                        _ if !is_true(&value) => self.block(otherwise, dot)?,
                        Keyword::If => self.block(body, dot)?,
                        Keyword::With => self.block(body, &value)?,
                        Keyword::Range => self.repeat(action, &value, body)?,
                    };
                    self.variables.truncate(scope);
                    if flow != Flow::Next {
                        return Ok(flow);
                    }
                }
                TemplateStatement::Break => return Ok(Flow::Break),
                TemplateStatement::Continue => return Ok(Flow::Continue),
            }
        }
        Ok(Flow::Next)
    }

    fn print(&mut self, text: String, range: &Range<usize>, value: Option<Span>) -> Placed<()> {
        self.spend(text.len() as u64).map_err(|fault| (range.clone(), fault))?;
        self.output.push(Output { text, range: range.clone(), value });
        Ok(())
    }

    fn spend(&mut self, bytes: u64) -> Result<(), TemplateFault> {
        (self.steps, self.bytes) = (self.steps + 1, self.bytes + bytes);
        if self.steps > TEMPLATE_STEPS || self.bytes > FILE_BYTES { Err(too_large()) } else { Ok(()) }
    }

    fn repeat(&mut self, action: &ParsedAction, over: &Node, body: &[TemplateStatement]) -> Placed<Flow> {
        let turns: Vec<(Node, Node)> = match over.value() {
            Value::List(items) => (0_i64..).zip(items.iter()).map(|(at, item)| (at.into(), item.clone())).collect(),
            Value::Map(_) => print::sorted(over).into_iter().map(|(key, value)| (key.into(), value.clone())).collect(),
            Value::Int(count) if *count <= TEMPLATE_VALUES as i64 => {
                (0..*count).map(|at| (at.into(), at.into())).collect()
            }
            Value::Int(_) => return Err((action.range.clone(), too_large())),
            _ => {
                let cause = format!("`range` is given {}", over.type_name());
                return Err((action.range.clone(), TemplateFault::Fails(cause)));
            }
        };
        let scope = self.variables.len();
        for (key, value) in turns {
            self.variables.truncate(scope);
            self.variables.extend(action.pipeline.variables.iter().rev().cloned().zip([value.clone(), key]));
            if self.block(body, &value)? == Flow::Break {
                break;
            }
        }
        Ok(Flow::Next)
    }

    fn action(&mut self, action: &ParsedAction, dot: &Node) -> Placed<Node> {
        self.pipeline(&action.pipeline, dot).map_err(|fault| (action.range.clone(), fault))
    }

    fn pipeline(&mut self, pipeline: &Pipeline, dot: &Node) -> Result<Node, TemplateFault> {
        let mut piped = None;
        for command in &pipeline.commands {
            piped = Some(self.command(command, piped, dot)?);
        }
        let value = piped.unwrap_or_default();
        for name in &pipeline.variables {
            if pipeline.declares {
                self.variables.push((name.clone(), value.clone()));
            } else {
                *self.variable(name)? = value.clone();
            }
        }
        Ok(value)
    }

    fn variable(&mut self, name: &str) -> Result<&mut Node, TemplateFault> {
        let found = self.variables.iter_mut().rfind(|(own, _)| own == name);
        found.map_or_else(|| fails(format!("there is no variable `${name}`")), |(_, value)| Ok(value))
    }

    fn command(&mut self, operands: &[Operand], piped: Option<Node>, dot: &Node) -> Result<Node, TemplateFault> {
        let (name, given) = match operands {
            [Operand { term: TemplateTerm::Function(name), .. }, given @ ..] => (name.as_str(), given),
            [only] if piped.is_none() => return self.operand(only, dot),
            _ => return fails("only a function takes arguments"),
        };
        let mut arguments = Vec::new();
        for operand in given {
            let value = self.operand(operand, dot)?;
            if name == "and" && !is_true(&value) || name == "or" && is_true(&value) {
                return Ok(value);
            }
            arguments.push(value);
        }
        arguments.extend(piped);
        let result = functions::call(name, &arguments)?;
        self.spend(size(&result, 0, &mut 0).ok_or_else(too_large)?)?;
        // A finding about the result should point at the parameter that it was made from.
        let from = arguments.iter().rev().map(Node::value_span).find(|span| !span.is_none());
        Ok(match from {
            Some(span) if result.value_span().is_none() && !result.is_map() => result.located(span),
            _ => result,
        })
    }

    fn operand(&mut self, operand: &Operand, dot: &Node) -> Result<Node, TemplateFault> {
        let mut value = match &operand.term {
            TemplateTerm::Dot => dot.clone(),
            TemplateTerm::Variable(name) => self.variable(name)?.clone(),
            TemplateTerm::Literal(value) => value.clone(),
            TemplateTerm::Function(name) => functions::call(name, &[])?,
            TemplateTerm::Inner(pipeline) => self.pipeline(pipeline, dot)?,
        };
        for field in &operand.fields {
            value = match value.get(field) {
                Some(inner) => inner.clone(),
                None if value.exists() && !value.is_map() => {
                    return fails(format!("{} has no field `{field}`", value.type_name()));
                }
                None if self.missing == MissingKeys::Fail => return fails(format!("there is no parameter `{field}`")),
                None => Node::NULL,
            };
        }
        Ok(value)
    }
}

/// About how many bytes a value takes, or `None` if it has too many parts or levels.
fn size(value: &Node, depth: usize, parts: &mut usize) -> Option<u64> {
    *parts += 1;
    if depth > NESTING || *parts > TEMPLATE_VALUES {
        return None;
    }
    let mut children = value.children();
    children.try_fold(value.str().len() as u64 + 1, |sum, child| Some(sum + size(child, depth + 1, parts)?))
}
