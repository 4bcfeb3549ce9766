//! Values of variables, from `NAME=value` files and from flags.

use std::path::PathBuf;
use std::sync::Arc;

use super::expression::Substitution;
use super::filling::with_inner_values;
use super::scan::{self, Form};
use crate::base::diagnostic::Failure;
use crate::base::source::Source;
use crate::config::Settings;
use crate::yaml::Node;

/// Lays the files of the settings under their `[vars]`, and then `files` and `assignments` over both.
pub fn gather(settings: &mut Settings, files: &[PathBuf], assignments: &[String]) -> Result<(), Failure> {
    let (mut values, mut computed) = (Node::empty_map(), Vec::<String>::new());
    let read = |path: &PathBuf, values: &mut Node, computed: &mut Vec<String>| {
        parse(&Source::read(path).map_err(|error| error.failure(path))?, values, computed)
    };
    settings.var_files.iter().try_for_each(|path| read(path, &mut values, &mut computed))?;
    for (name, value) in settings.vars.entries() {
        let refuse = || {
            Failure::new(format!("the variable `{name}` in muster.toml is {}", value.type_name()), "give it a string")
        };
        values[name.as_str()] = value.scalar_text().ok_or_else(refuse)?.into();
        computed.retain(|other| other != name.as_str());
    }
    files.iter().try_for_each(|path| read(path, &mut values, &mut computed))?;
    for assignment in assignments {
        let refuse =
            || Failure::new("a `--var` sets nothing", "write NAME=VALUE, with letters, digits and `_` in the name");
        let (name, value) = split(assignment).ok_or_else(refuse)?;
        values[name] = value.into();
        computed.retain(|other| other != name);
    }
    (settings.vars.by_name, settings.vars.computed) = (values, computed);
    settings.var_files.extend_from_slice(files);
    Ok(())
}

fn split(assignment: &str) -> Option<(&str, &str)> {
    assignment.split_once('=').filter(|(name, _)| scan::name_at(name) == Some(name))
}

/// A value may use the names above it, as in a shell. Nothing is run, and the process's environment is not read.
/// `computed` is kept as the list of the names whose values come from an operator.
fn parse(source: &Arc<Source>, values: &mut Node, computed: &mut Vec<String>) -> Result<(), Failure> {
    let text = source.text();
    let mut rest = text.trim_start();
    while let Some(line) = rest.lines().next() {
        let mut after = &rest[line.len()..];
        if !line.starts_with('#') {
            // The line is named and not shown, since these files hold tokens.
            let number = source.position(text.len() - rest.len()).line;
            let refuse = |cause: &str, help: &str| Failure::new(format!("{}:{number}: {cause}", source.name()), help);
            let assignment = rest.strip_prefix("export ").map_or(rest, str::trim_start);
            let (name, written) =
                split(assignment).ok_or_else(|| refuse("this sets no variable", "write NAME=value"))?;
            let (value, tail) =
                read_value(written, values).ok_or_else(|| refuse("this quote is never closed", "close it"))?;
            let unread = tail.lines().next().unwrap_or_default().trim_start_matches([' ', '\t', ';']);
            if !unread.is_empty() && !unread.starts_with('#') {
                return Err(refuse("text follows the closing quote", "put the whole value between the quotes"));
            }
            let is_computed = uses_operator(&written[..written.len() - tail.len()], values, computed);
            computed.retain(|other| other != name);
            if is_computed {
                computed.push(name.into());
            }
            values[name] = value.into();
            after = tail.find('\n').map_or("", |end| &tail[end..]);
        }
        rest = after.trim_start();
    }
    Ok(())
}

/// Whether a value, as it is `written`, applies an operator or uses one of the `computed` names.
fn uses_operator(written: &str, known: &Node, computed: &[String]) -> bool {
    let text = if written.starts_with('"') { written } else { written.split(" #").next().unwrap_or_default() };
    !text.starts_with('\'')
        && scan::placeholders(text).iter().any(|placeholder| match placeholder.form {
            Form::Bare | Form::Braced(_) => computed.iter().any(|name| name == placeholder.name),
            Form::Computed => Substitution::parse(&text[placeholder.range.clone()])
                .is_some_and(|found| found.evaluate(&|name| known[name].as_str()).is_ok()),
            Form::Escaped | Form::Foreign | Form::Capitals => false,
        })
}

/// Returns the value, and the text after it.
fn read_value<'a>(written: &'a str, known: &Node) -> Option<(String, &'a str)> {
    if let Some(quoted) = written.strip_prefix('\'') {
        return quoted.split_once('\'').map(|(value, tail)| (value.into(), tail));
    }
    let Some(quoted) = written.strip_prefix('"') else {
        let line = written.lines().next().unwrap_or_default();
        let value = line.split(" #").next().and_then(|value| value.split("\t#").next()).unwrap_or_default();
        return Some((expand(value.trim(), known), &written[line.len()..]));
    };
    let (mut value, mut letters) = (String::new(), quoted.char_indices());
    loop {
        match letters.next()? {
            (at, '"') => return Some((expand(&value, known), &quoted[at + 1..])),
            (_, '\\') => match letters.next()?.1 {
                escaped @ ('"' | '\\') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            (_, letter) => value.push(letter),
        }
    }
}

/// Fills in the names that have a value, and the defaults.
fn expand(text: &str, known: &Node) -> String {
    let evaluate = |written: &str| Substitution::parse(written)?.evaluate(&|name| known[name].as_str()).ok();
    let mut expanded = text.to_owned();
    for placeholder in scan::placeholders(text).iter().rev() {
        let written = &text[placeholder.range.clone()];
        let value = match placeholder.form {
            Form::Bare => known[placeholder.name].as_str().map(String::from),
            Form::Braced(_) => evaluate(written),
            Form::Computed => evaluate(written).or_else(|| with_inner_values(written, known)),
            Form::Escaped | Form::Foreign | Form::Capitals => None,
        };
        if let Some(value) = value {
            expanded.replace_range(placeholder.range.clone(), &value);
        }
    }
    expanded
}
