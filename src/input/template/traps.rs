//! Templates that render, but not as their authors meant. They are reported, since a silent mend would restart jobs.

use std::sync::Arc;

use super::TEMPLATE_ERROR;
use crate::base::diagnostic::{Diagnostic, rules};
use crate::base::source::{Location, Making, Piece, Source};
use crate::yaml::{Node, Value};

rules! {
    /// A template tag at the end of a line of text joins the next line to it.
    ///
    /// The line break after a `{% %}` tag is dropped, so that a tag on a line of its own leaves no trace. After text, that
    /// makes two commands into one. End the tag with `+%}` to keep the break, or with `-%}` to say that joining is meant.
    /// It is an error where muster delivers the job.
    TAG_JOINS_LINES = "tag-joins-lines", Pitfall, Warning;

    /// A template prints a value in another form than it was written in.
    ///
    /// A boolean prints as `True` or `False`, and the number `1.10` as `1.1`. Where the text matters, as in an image
    /// tag or a variable, quote the value where it is set, or print a boolean with `| lower`. It is an error where
    /// muster delivers the job.
    VALUE_PRINTS_DIFFERENTLY = "value-prints-differently", Pitfall, Warning;
}

/// A shell's `${#list}` opens a comment, which swallows all the text up to the next `#}`.
pub fn shell_comment(template: &Arc<Source>) -> Option<Diagnostic> {
    let (text, mut from) = (template.text(), 0);
    loop {
        let start = from + text[from..].find('{')?;
        let rest = &text[start..];
        if rest.starts_with("{#") && text[..start].ends_with('$') {
            let message = "`${#` opens a template comment, which swallows the text up to the next `#}`";
            let help = "put the shell's text between `{% raw %}` and `{% endraw +%}`";
            return Some(Diagnostic::new(&TEMPLATE_ERROR, template.location(start - 1..start + 2), message, help));
        }
        let closing = match rest.get(..2) {
            Some("{%") if rest[2..].trim_start_matches(['-', '+', ' ']).starts_with("raw") => "endraw",
            Some("{%") => "%}",
            Some("{{") => "}}",
            Some("{#") => "#}",
            _ => "{",
        };
        from = start + rest.find(closing)? + closing.len();
    }
}

pub fn surprises(rendered: &str, pieces: &[Piece], values: &Node) -> Vec<Diagnostic> {
    let ends = pieces.iter().skip(1).map(|next| next.start).chain([rendered.len()]);
    let surprise = |(piece, end): (&Piece, usize)| {
        let (before, printed) = (rendered.get(..piece.start)?, rendered.get(piece.start..end)?);
        match piece.making {
            Making::Copied => joined_line(before, printed, &piece.written),
            _ => changed_value(printed, &piece.written, values),
        }
    };
    pieces.iter().zip(ends).filter_map(surprise).collect()
}

fn joined_line(before: &str, printed: &str, written: &Location) -> Option<Diagnostic> {
    let start = written.range()?.start;
    let tag = written.source.text()[..start].strip_suffix("%}\n").filter(|tag| !tag.ends_with(['-', '+']))?;
    // In flow style a line break means nothing.
    let continues_text =
        !before.trim_end_matches(' ').ends_with(['\n', '[', '{', ',']) && !before.trim_end().is_empty();
    let help = "end the tag with `+%}` to keep the line break, which restarts the job if it runs";
    let place = written.source.location(tag.len()..tag.len() + 2);
    let message = "this tag drops the line break after it, so two lines become one";
    (continues_text && !printed.starts_with('\n')).then(|| Diagnostic::new(&TAG_JOINS_LINES, place, message, help))
}

fn changed_value(printed: &str, written: &Location, values: &Node) -> Option<Diagnostic> {
    let expression = written.text().trim_matches(['{', '}', '-', ' ']);
    let (name, is_quoted) =
        expression.strip_suffix("quote").map_or((expression, false), |rest| (rest.trim_end_matches([' ', '|']), true));
    let value = name.split('.').try_fold(values, Node::get)?;
    let given = match value.value() {
        Value::Bool(flag) if is_quoted => flag.to_string(),
        Value::Int(_) | Value::Float(_) => Some(value.value_span().text()).filter(|text| text.contains('.'))?,
        _ => return None,
    };
    let shown = printed.trim_matches('"');
    let message = format!("`{name}` was set to `{given}`, and prints as `{shown}`");
    let help = "quote the value where it is set, or print a boolean with `| lower`";
    (shown != given).then(|| Diagnostic::new(&VALUE_PRINTS_DIFFERENTLY, written.clone(), message, help))
}
