//! The lines of a file around a finding, drawn by miette.

use std::fmt::{self, Display};

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteError, MietteSpanContents, SourceCode, SourceSpan,
    SpanContents,
};

use super::style::{self, paint, printable};
use crate::base::diagnostic::Severity;
use crate::base::source::{Location, Source};

/// A longer line, as in minified JSON, would fill the screen.
const LONGEST_SHOWN_LINE: usize = 400;

pub fn excerpt(
    location: &Location,
    label: Option<&String>,
    others: &[&(Location, String)],
    severity: Severity,
) -> String {
    let is_short = |location: &Location| {
        location.start().is_some_and(|at| location.source.line_range(at.line).len() <= LONGEST_SHOWN_LINE)
    };
    if !is_short(location) {
        return format!("  {} {}\n", paint(style::FAINT, "in"), printable(&location.to_string()));
    }
    let others = others.iter().filter(|(other, _)| is_short(other));
    let mut labels = vec![LabeledSpan::new_primary_with_span(
        label.map(|label| printable(label)),
        location.range().unwrap_or_default(),
    )];
    labels.extend(others.map(|(other, label)| LabeledSpan::at(other.range().unwrap_or_default(), printable(label))));
    let mut theme = GraphicalTheme::unicode();
    let plain = theme.styles.link.remove_all_effects();
    let mark = match severity {
        Severity::Error => plain.red(),
        Severity::Warning => plain.yellow(),
        Severity::Note => plain.cyan(),
    };
    theme.styles.highlights = vec![mark.bold()];
    let mut drawn = String::new();
    let _ = GraphicalReportHandler::new_themed(theme)
        .with_context_lines(1)
        .render_report(&mut drawn, &LabelledLines::new(location, labels));
    // Only the frame is kept: the heading is drawn above in one line.
    let frame = drawn.lines().skip_while(|line| !line.contains('╭')).map(|line| format!("{}\n", line.trim_end()));
    style::without_log_commands(frame.collect())
}

/// The labelled lines of one file.
#[derive(Debug)]
struct LabelledLines<'a> {
    location: &'a Location,
    labels: Vec<LabeledSpan>,
    /// Labels may be thousands of lines apart, so each group of them has its own.
    windows: Vec<ShownLines>,
}

/// Some lines of the file, with a `?` for each byte of what a terminal would obey.
#[derive(Debug)]
struct ShownLines {
    offset: usize,
    text: String,
}

impl<'a> LabelledLines<'a> {
    fn new(location: &'a Location, labels: Vec<LabeledSpan>) -> Self {
        /// miette joins the excerpts of labels that are nearer than this many lines.
        const NEAR: usize = 5;
        let source = &location.source;
        let mut lines: Vec<_> = labels.iter().map(|label| source.position(label.offset()).line).collect();
        lines.sort_unstable();
        let groups = lines.chunk_by(|above, below| below - above < NEAR);
        let windows = groups.map(|group| ShownLines::around(source, group[0], group[group.len() - 1])).collect();
        Self { location, labels, windows }
    }
}

impl ShownLines {
    fn around(source: &Source, first_line: usize, last_line: usize) -> Self {
        let if_shown = |line: usize| Some(line).filter(|&line| source.line_range(line).len() <= LONGEST_SHOWN_LINE);
        let offset = source.line_range(if_shown(first_line.saturating_sub(1)).unwrap_or(first_line)).start;
        let end = source.line_range(if_shown(last_line + 1).unwrap_or(last_line)).end;
        let mut text = String::new();
        for c in source.text()[offset..end].chars() {
            if style::is_obeyed(c) && !matches!(c, '\n' | '\t') {
                text.extend(std::iter::repeat_n('?', c.len_utf8()))
            } else {
                text.push(c)
            }
        }
        Self { offset, text }
    }
}

/// Uses the source's line index, where miette would scan the file for each span.
impl SourceCode for LabelledLines<'_> {
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        before: usize,
        after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let source = &self.location.source;
        let (start, end) =
            (source.position(span.offset()), source.position(span.offset() + span.len().saturating_sub(1)));
        let shown = |line: usize| (1..=LONGEST_SHOWN_LINE).contains(&source.line_range(line).len());
        let first = Some(start.line.saturating_sub(before).max(1)).filter(|&line| shown(line)).unwrap_or(start.line);
        let last = Some(end.line + after).filter(|&line| shown(line)).unwrap_or(end.line);
        let window =
            self.windows.iter().rfind(|window| window.offset <= span.offset()).ok_or(MietteError::OutOfBounds)?;
        let range = source.line_range(first).start.max(window.offset)
            ..source.line_range(last).end.min(window.offset + window.text.len());
        let within = range.start - window.offset..range.end.saturating_sub(window.offset);
        let data = window.text.as_bytes().get(within).ok_or(MietteError::OutOfBounds)?;
        let column = if before == 0 { start.column - 1 } else { 0 };
        Ok(Box::new(MietteSpanContents::new_named(
            printable(&source.name()),
            data,
            range.into(),
            first - 1,
            column,
            last - first + 1,
        )))
    }
}

impl Display for LabelledLines<'_> {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}

impl std::error::Error for LabelledLines<'_> {}

impl miette::Diagnostic for LabelledLines<'_> {
    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(self)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        Some(Box::new(self.labels.iter().cloned()))
    }
}
