//! The conditions of another tool's template. Its branches exclude each other, so only the first is read.

use std::ops::Range;
use std::sync::Arc;

use super::splice::splice;
use crate::base::source::{Making, Source};

pub fn first_only(source: &Arc<Source>) -> Arc<Source> {
    if !source.text().contains("else") {
        return source.clone();
    }
    let dropped = alternatives(source.text()).into_iter().map(|range| (range, String::new(), Making::Computed));
    splice(source, dropped.collect(), |range| source.location(range))
}

/// The lines from each `else` up to the end of its condition, for tags that stand on a line of their own.
fn alternatives(text: &str) -> Vec<Range<usize>> {
    let (mut open, mut found, mut at) = (Vec::<Option<usize>>::new(), Vec::<Range<usize>>::new(), 0);
    for line in text.split_inclusive('\n') {
        match keyword(line) {
            Some("if" | "with" | "range" | "for" | "define" | "block") => open.push(None),
            Some("else" | "elif") => {
                if let Some(start) = open.last_mut() {
                    start.get_or_insert(at);
                }
            }
            Some("end" | "endif" | "endfor" | "endblock") => {
                if let Some(start) = open.pop().flatten() {
                    found.truncate(found.partition_point(|inner| inner.start < start));
                    found.push(start..at);
                }
            }
            _ => {}
        }
        at += line.len();
    }
    found
}

fn keyword(line: &str) -> Option<&str> {
    let tag = |(open, close)| line.trim().strip_prefix::<&str>(open)?.strip_suffix::<&str>(close);
    let inner = [("{{", "}}"), ("{%", "%}")].into_iter().find_map(tag).filter(|inner| !inner.contains('}'))?;
    inner.trim_matches('-').split_whitespace().next()
}
