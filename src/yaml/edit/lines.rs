//! Where an entry or an item starts and ends among the lines of its file.

use super::layout::FileValue;
use super::written::ValueStyle;

impl FileValue<'_> {
    pub fn is_in_brackets(self) -> bool {
        self.parent().is_some_and(|parent| parent.style() == ValueStyle::Flow)
    }

    /// Where the entry or the item starts: at its key, at its dash, or inside brackets at the item itself.
    pub fn start(self) -> Option<usize> {
        if let Some(key) = self.key_range() {
            return Some(key.start);
        }
        if self.is_in_brackets() {
            return (!self.has_prefix()).then_some(self.range().start);
        }
        // Between a dash and the item before it there are only comments, or the dashes of the lists around it.
        let (text, list) = (self.layout.text(), self.parent()?);
        let Some(before) = self.neighbours().0 else { return list.first_dash() };
        let mut line_start = before.last_line_end() + 1;
        loop {
            let line = text.get(line_start..line_end(text, line_start))?;
            if line.trim_start().starts_with('-') {
                return Some(line_start + line.find('-')?);
            }
            line_start += line.len() + 1;
        }
    }

    /// The parser starts a list that is not indented after its dash, and any other before it.
    fn first_dash(self) -> Option<usize> {
        let (text, start) = (self.layout.text(), self.range().start);
        let is_dash = |at: &usize| text[*at..].starts_with("- ") || text[*at..].starts_with("-\n");
        let before = text[..start].trim_end_matches(' ').len().checked_sub(1).filter(|&at| text.is_char_boundary(at));
        let is_indentless = |at: &usize| self.key().is_some() && is_dash(at);
        before.filter(is_indentless).or(Some(start).filter(is_dash))
    }

    /// The column of an entry or an item in block style.
    pub fn indent(self) -> Option<usize> {
        let before = &self.layout.text()[..self.start()?];
        let rest = before.trim_end_matches([' ', '-']);
        (rest.is_empty() || rest.ends_with('\n')).then_some(before.len() - rest.len())
    }

    pub fn last_line_end(self) -> usize {
        line_end(self.layout.text(), self.range().end)
    }
}

pub fn line_end(text: &str, at: usize) -> usize {
    text.get(at..).and_then(|rest| rest.find('\n')).map_or(text.len(), |length| at + length)
}
