//! The text that a shell is reading, and the way back from a place in it to the YAML file.

use std::ops::Range;

use crate::job::command::kubelet::Splice;
use crate::job::command::word::{Excerpt, Origin, UNKNOWN, Word};

#[derive(Default)]
pub struct ScriptText {
    pub script: Word,
    /// Whether the text stands in the file, but for the splices. If not, another shell has put it together.
    pub is_written: bool,
    pub splices: Vec<Splice>,
}

impl ScriptText {
    pub fn computed(script: &Word) -> Self {
        match script.literal() {
            Some(written) => Self { script: Word { written, ..script.clone() }, is_written: true, splices: Vec::new() },
            None => Self { script: script.clone(), ..Self::default() },
        }
    }

    pub fn excerpt(&self, range: Range<usize>) -> Excerpt {
        let whole = &self.script.written;
        if !self.is_written {
            return whole.clone();
        }
        whole.part(self.written_position(range.start, false)..self.written_position(range.end, true))
    }

    /// Where a position of the script was before the kubelet changed the text. A range that starts or ends inside a
    /// splice takes in the whole reference.
    fn written_position(&self, at: usize, is_end: bool) -> usize {
        let before = self.splices.partition_point(|splice| splice.result.start < at);
        match self.splices[..before].last() {
            Some(splice) if at >= splice.result.end => splice.written.end + at - splice.result.end,
            Some(splice) if is_end => splice.written.end,
            Some(splice) => splice.written.start,
            None => at,
        }
    }

    /// An empty word that stands at this place, and depends on what was put there.
    pub fn blank(&self, range: Range<usize>) -> Word {
        let mut word = Word { written: self.excerpt(range.clone()), ..Word::default() };
        let first = self.splices.partition_point(|splice| splice.result.end <= range.start);
        let spliced = self.splices[first..].iter().take_while(|splice| splice.result.start < range.end);
        spliced.for_each(|splice| word.depend_on(&splice.value));
        if !self.is_written {
            word.depend_on(&self.script);
            if !self.script.text.get(range).is_some_and(|text| text.contains(UNKNOWN)) {
                word.origin = Origin::Other;
            }
        }
        word
    }
}
