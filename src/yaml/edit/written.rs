//! One value as a file has it: its place, its style and its relatives.

use std::ops::Range;

use crate::yaml::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ValueShape {
    Scalar,
    Alias,
    List,
    Map,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueStyle {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    /// A string under `|` or `>`, or a list or a map that is held together by its indentation.
    Block,
    /// A list or a map in brackets.
    Flow,
}

/// One value of the file. Its parent and its children are positions in the list of all the file's values.
pub struct WrittenValue {
    pub shape: ValueShape,
    pub style: ValueStyle,
    pub range: Range<usize>,
    /// What a scalar says, without quotes and escapes.
    pub word: Text,
    pub key: Option<(Text, Range<usize>)>,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    /// An anchor or a tag stands before `range`.
    pub has_prefix: bool,
    /// An alias shares it, or it is written in a way too rare to support, as with an anchor on a key.
    pub is_frozen: bool,
    pub holds_frozen: bool,
}
