//! One word of a command, with where it was written and what it was made from.

use std::ops::{Deref, Range};
use std::rc::Rc;

use crate::base::source::{Located, Span};
use crate::base::words;
use crate::yaml::{Node, Text};

/// Stands in a word for a part that is known only when the container runs.
pub const UNKNOWN: char = '\u{FFFC}';
pub(super) const LONGEST_VALUE: usize = 64 * 1024;

/// A YAML string, shared by all the words that stand in it. It is null for a value that stands nowhere.
#[derive(Clone, Debug, Default)]
pub struct SharedString(Option<Rc<Node>>);

impl SharedString {
    pub(super) fn of(string: &Node) -> Self {
        Self(Some(Rc::new(string.clone())))
    }
}

impl Deref for SharedString {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.0.as_deref().unwrap_or(const { &Node::NULL })
    }
}

impl PartialEq<Node> for SharedString {
    fn eq(&self, other: &Node) -> bool {
        **self == *other
    }
}

/// A range of the text of a YAML string.
#[derive(Clone, Debug, Default)]
pub struct Excerpt {
    pub string: SharedString,
    pub range: Range<usize>,
}

impl Excerpt {
    pub fn whole(string: &Node) -> Self {
        Self::new(string, 0..string.str().len())
    }

    pub fn new(string: &Node, range: Range<usize>) -> Self {
        Self { string: SharedString::of(string), range }
    }

    pub fn text(&self) -> &str {
        self.string.str().get(self.range.clone()).unwrap_or_default()
    }

    /// A range of its own text.
    pub fn part(&self, range: Range<usize>) -> Self {
        Self { string: self.string.clone(), range: self.range.start + range.start..self.range.start + range.end }
    }

    /// Where its first line stands in the file. YAML's quotes and indentation move the text, so this counts how
    /// often the same characters came before. It gives `None` if an escape makes the counts differ.
    pub fn exact_span(&self) -> Option<Span> {
        let (string, wanted) = (self.string.str(), self.text().lines().next().filter(|line| !line.is_empty())?);
        let (span, written) = (self.string.span(), self.string.span().text());
        let earlier = string.match_indices(wanted).position(|(at, _)| at == self.range.start)?;
        let (at, _) = written.match_indices(wanted).nth(earlier)?;
        (string.matches(wanted).count() == written.matches(wanted).count()).then(|| span.part(at..at + wanted.len()))
    }
}

impl Located for Excerpt {
    fn span(&self) -> Span {
        let is_whole = self.range.len() == self.string.str().len();
        let exact = if is_whole { None } else { self.exact_span() };
        exact.unwrap_or(self.string.span())
    }
}

/// What a word's value depends on. For an unknown word, this is the reason.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Other,
    /// A variable that neither the Pod nor the script sets.
    Unset(Text),
    /// The index of the Pod, which starts at 0 in each task or batch Job.
    PodIndex,
    /// The name or the address of the Pod itself.
    OwnPod,
    /// A random number or the time.
    Chance,
    /// The GPUs that the container finds.
    Gpus,
    /// What this program prints.
    Output(Rc<str>),
    /// A branch or a loop that only the running script decides.
    Branch,
    /// A Secret, or another object or field that the files do not show.
    Outside,
}

impl Origin {
    pub fn reason(&self) -> String {
        match self {
            Self::Other => "only the running script knows it".into(),
            Self::Unset(name) => format!("only the image can set `{name}`"),
            Self::PodIndex => "it follows the Pod's index".into(),
            Self::OwnPod => "it follows the Pod's own name or address".into(),
            Self::Chance => "it is random, or the time".into(),
            Self::Gpus => "it follows the GPUs that the container finds".into(),
            Self::Output(program) => format!("it is what `{}` prints", words::excerpt(program)),
            Self::Branch => "it depends on a test that only the running script can decide".into(),
            Self::Outside => "it comes from the cluster".into(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Word {
    pub text: String,
    pub written: Excerpt,
    /// Whether it comes from a variable of the operator's, and so follows the job's size and each Pod's index.
    pub injected: bool,
    pub origin: Origin,
    /// The flag or the variable that it is the value of, as the user spelt it.
    pub name: Text,
    /// Whether it stands for any number of words, as an unknown value outside quotes does.
    pub may_split: bool,
    /// Whether it is nothing but a variable that neither the Pod nor the script sets.
    pub is_missing: bool,
    /// The text holds only if the image does not set this variable, as the 8 of `${GPUS:-8}` does.
    pub assumes: Option<Text>,
}

/// Whether a text has no part that only the running container knows.
pub(super) fn is_known(text: &str) -> bool {
    text.is_ascii() || !text.contains(UNKNOWN)
}

impl Word {
    /// It has no text, and depends on nothing.
    pub(super) const EMPTY: Self = Self {
        text: String::new(),
        written: Excerpt { string: SharedString(None), range: 0..0 },
        injected: false,
        origin: Origin::Other,
        name: Text::new_static(""),
        may_split: false,
        is_missing: false,
        assumes: None,
    };

    pub(super) fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub(super) fn unknown(origin: Origin) -> Self {
        Self { text: UNKNOWN.into(), origin, ..Self::default() }
    }

    pub(super) fn unknown_list(origin: Origin) -> Self {
        Self { may_split: true, ..Self::unknown(origin) }
    }

    pub fn is_known(&self) -> bool {
        is_known(&self.text)
    }

    /// An unknown value with no particular reason.
    pub(super) fn open() -> Self {
        Self::unknown(Origin::Other)
    }

    /// Any number of such values.
    pub(super) fn open_list() -> Vec<Self> {
        vec![Self::unknown_list(Origin::Other)]
    }

    /// The name of the variable, if it `is_missing`.
    pub(super) fn missing(&self) -> Option<&Text> {
        match &self.origin {
            Origin::Unset(name) if self.is_missing => Some(name),
            _ => None,
        }
    }

    /// The variable that nothing sets and that it is made from, and whether it is nothing but that.
    fn unset(&self) -> Option<(&Text, bool)> {
        match &self.origin {
            Origin::Unset(name) => Some((name, self.is_missing)),
            _ => None,
        }
    }

    /// Whether it starts with an unknown part and is no path, so that it may be a flag, or several.
    pub fn is_opaque(&self) -> bool {
        self.text.starts_with(UNKNOWN) && !self.text.contains('/')
    }

    pub fn number(&self) -> Option<u64> {
        self.text.trim().parse::<u32>().ok().map(u64::from)
    }

    /// A part of this word, as the value of the flag or the variable `name`.
    pub fn value_of(&self, name: &str, text: &str) -> Self {
        Self {
            name: name.into(),
            may_split: self.may_split,
            is_missing: self.is_missing && text == self.text,
            ..self.with_text(text.into())
        }
    }

    /// A value that is worked out from this one, or that is unknown for this one's reason.
    pub(super) fn derive(&self, text: Option<impl ToString>) -> Self {
        let text = text.map(|text| text.to_string()).filter(|text| text.len() <= LONGEST_VALUE);
        self.with_text(text.unwrap_or_else(|| UNKNOWN.into()))
    }

    /// Another text that stands in the same place and depends on the same.
    fn with_text(&self, text: String) -> Self {
        Self {
            text,
            written: self.written.clone(),
            injected: self.injected,
            origin: self.origin.clone(),
            assumes: self.assumes.clone(),
            ..Self::EMPTY
        }
    }

    pub(super) fn depend_on(&mut self, value: &Self) {
        self.depend_on_part(&value.text, value);
    }

    fn depend_on_part(&mut self, part: &str, value: &Self) {
        self.injected |= value.injected;
        if self.assumes.is_none() && value.assumes.is_some() {
            self.assumes.clone_from(&value.assumes);
        }
        // The first unknown part gives the reason.
        let has_origin = |word: &Self| !matches!(word.origin, Origin::Other);
        if has_origin(value) && (!has_origin(self) || self.is_known() && !is_known(part)) {
            self.origin = value.origin.clone();
        }
    }

    pub(super) fn append(&mut self, value: &Self) {
        self.append_part(&value.text, value);
    }

    /// Adds a part of the text of `value`.
    pub(super) fn append_part(&mut self, part: &str, value: &Self) {
        /// More parts often follow the first.
        const ROOM: usize = 24;
        self.depend_on_part(part, value);
        if !part.is_empty() {
            self.is_missing = self.text.is_empty() && value.is_missing && part == value.text;
            if self.text.capacity() == 0 {
                self.text = String::with_capacity(part.len().min(LONGEST_VALUE) + ROOM);
            }
        }
        if self.text.len() + part.len() <= LONGEST_VALUE {
            self.text.push_str(part);
        } else if !self.text.ends_with(UNKNOWN) {
            self.text.push(UNKNOWN);
        }
    }

    /// Whether each Pod has a value of its own for it.
    pub fn differs_by_pod(&self) -> bool {
        matches!(self.origin, Origin::OwnPod | Origin::Chance | Origin::PodIndex)
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        // Of two unknown values, only one may be each Pod's own, or come from a variable that nothing sets.
        (&self.text, self.may_split, &self.assumes) == (&other.text, other.may_split, &other.assumes)
            && (self.is_known() || self.differs_by_pod() == other.differs_by_pod() && self.unset() == other.unset())
    }

    /// Where the value is written out, if it is. A fix may replace that text.
    pub fn literal(&self) -> Option<Excerpt> {
        let written = self.written.text().trim_end_matches(['"', '\'']);
        let before = written.strip_suffix(self.text.as_str())?;

        let stands_alone = before.is_empty() || before.ends_with(['=', '"', '\'']);
        stands_alone.then(|| self.written.part(before.len()..written.len()))
    }
}

impl Located for Word {
    fn span(&self) -> Span {
        self.written.span()
    }
}

/// `` `--nnodes 4` `` or `` `PET_NNODES=4` ``.
impl std::fmt::Display for Word {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let joint = match self.name.as_str() {
            "" => "",
            flag if flag.starts_with('-') => " ",
            _ => "=",
        };
        write!(f, "`{}`", words::excerpt(&format!("{}{joint}{}", self.name, self.text.replace(UNKNOWN, "…"))))
    }
}

/// What a flag or a variable is set to.
#[derive(Clone, Debug, Default)]
pub enum Setting {
    #[default]
    Unset,
    Unknown(Word),
    Known(Word),
}

impl Setting {
    pub fn unknown() -> Self {
        Self::Unknown(Word::open())
    }

    pub fn known(&self) -> Option<&Word> {
        match self {
            Self::Known(word) => Some(word),
            _ => None,
        }
    }

    /// The word, even if a part of it is unknown.
    pub fn word(&self) -> Option<&Word> {
        match self {
            Self::Known(word) | Self::Unknown(word) => Some(word),
            Self::Unset => None,
        }
    }

    pub fn number(&self) -> Option<(u64, &Word)> {
        self.known().and_then(|word| Some((word.number()?, word)))
    }

    pub fn text(&self) -> Option<&str> {
        self.known().map(|word| word.text.as_str())
    }

    pub fn is_unset(&self) -> bool {
        matches!(self, Self::Unset)
    }

    pub fn or_else(self, other: impl FnOnce() -> Self) -> Self {
        if self.is_unset() { other() } else { self }
    }
}

impl From<Word> for Setting {
    fn from(word: Word) -> Self {
        if word.is_known() { Self::Known(word) } else { Self::Unknown(word) }
    }
}
