//! Places in the input. All texts share one range of offsets, so a span knows its file and stays eight bytes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock, Weak};

use super::Source;
use crate::base::limits;

/// A range of bytes in a [`Source`]. What muster generates has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    start: u32,
    end: u32,
}

/// The offsets below this one stand for [`Span::SCRATCH`].
const FIRST_OFFSET: u32 = limits::SNAPSHOT_OBJECT_BYTES as u32 * 2;

/// The texts that exist, each by its first offset and with its last. A text gives its offsets back when it is dropped,
/// so nothing of a run stays here.
struct SourceMap {
    sources: BTreeMap<u32, (u32, Weak<Source>)>,
    /// Where the search for free offsets goes on, so that those of a dropped text are the last to be used again.
    next: u32,
}

static SOURCE_MAP: RwLock<SourceMap> = RwLock::new(SourceMap { sources: BTreeMap::new(), next: FIRST_OFFSET });

impl SourceMap {
    /// The first free range of `length` bytes that starts at `start` or later.
    fn gap(&self, mut start: u32, length: u32) -> Option<Span> {
        for (&taken, (last, _)) in self.sources.range(start..) {
            if start.checked_add(length)? < taken {
                break;
            }
            start = last + 1;
        }
        start.checked_add(length).filter(|&end| end < u32::MAX).map(|end| Span { start, end })
    }

    fn insert(&mut self, source: &Weak<Source>, length: u32) -> Option<Span> {
        let span = self.gap(self.next, length).or_else(|| self.gap(FIRST_OFFSET, length))?;
        self.next = span.end + 1;
        self.sources.insert(span.start, (span.end, source.clone()));
        Some(span)
    }
}

/// Gives a text of `length` bytes its offsets. With 4 GiB of text at once, its findings name the file and no line.
pub(super) fn register(source: &Weak<Source>, length: usize) -> Span {
    let mut map = SOURCE_MAP.write().unwrap_or_else(PoisonError::into_inner);
    u32::try_from(length).ok().and_then(|length| map.insert(source, length)).unwrap_or_default()
}

impl Drop for Source {
    fn drop(&mut self) {
        SOURCE_MAP.write().unwrap_or_else(PoisonError::into_inner).sources.remove(&self.whole().start);
    }
}

impl Span {
    pub const NONE: Self = Self { start: u32::MAX, end: u32::MAX };
    /// Stands for a text that is no [`Source`], such as a piece of a streamed snapshot.
    pub const SCRATCH: Self = Self { start: 0, end: FIRST_OFFSET - 1 };

    pub fn is_none(self) -> bool {
        self == Self::NONE
    }

    pub fn or(self, other: Self) -> Self {
        if self.is_none() { other } else { self }
    }

    /// The part of this span at `range`, which counts from its start.
    pub fn part(self, range: Range<usize>) -> Self {
        let within = |offset: usize| self.start + offset.min(self.len()) as u32;
        Self { start: within(range.start), end: within(range.end.max(range.start)) }
    }

    /// Where this span lies in `outer`, counted from the start of that.
    pub fn range_in(self, outer: Self) -> Option<Range<usize>> {
        outer.contains(self).then(|| (self.start - outer.start) as usize..(self.end - outer.start) as usize)
    }

    pub fn contains(self, inner: Self) -> bool {
        !inner.is_none() && self.start <= inner.start && inner.end <= self.end
    }

    /// From the start of this span to the end of a later one.
    pub fn to(self, last: Self) -> Self {
        if last.is_none() { self } else { Self { end: self.end.max(last.end), ..self } }
    }

    pub fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    /// The text that it lies in.
    pub fn source(self) -> Option<Arc<Source>> {
        let map = SOURCE_MAP.read().unwrap_or_else(PoisonError::into_inner);
        let (_, (last, source)) = map.sources.range(..=self.start).next_back()?;
        // Dropping a text takes the lock, so one that is not wanted must not be held here.
        if self.end <= *last { source.upgrade() } else { None }
    }

    /// What is written there.
    pub fn text(self) -> String {
        self.source().map(|source| source.slice(self).into()).unwrap_or_default()
    }
}

/// A [`Span`] of at most 64 KiB in six bytes, which leaves room in a node for its author.
#[derive(Clone, Copy, Debug)]
pub struct ShortSpan([u16; 3]);

impl ShortSpan {
    pub const NONE: Self = Self([u16::MAX, u16::MAX, 0]);
}

impl From<Span> for ShortSpan {
    fn from(span: Span) -> Self {
        Self([(span.start >> 16) as u16, span.start as u16, u16::try_from(span.len()).unwrap_or(u16::MAX)])
    }
}

impl From<ShortSpan> for Span {
    fn from(ShortSpan([high, low, length]): ShortSpan) -> Self {
        let start = u32::from(high) << 16 | u32::from(low);
        Self { start, end: start + u32::from(length) }
    }
}

impl Default for Span {
    fn default() -> Self {
        Self::NONE
    }
}

/// Something that a diagnostic can point at.
pub trait Located {
    fn span(&self) -> Span;
}

impl Located for Span {
    fn span(&self) -> Span {
        *self
    }
}

impl<T: Located> Located for &T {
    fn span(&self) -> Span {
        (*self).span()
    }
}

impl<T: Located> Located for Option<T> {
    fn span(&self) -> Span {
        self.as_ref().map_or(Span::NONE, Located::span)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_are_used_again_once_they_run_out_and_never_while_a_text_has_them() {
        const GIB: u32 = 1 << 30;
        let mut map = SourceMap { sources: BTreeMap::new(), next: FIRST_OFFSET };
        let kept = map.insert(&Weak::new(), GIB).unwrap();
        for _ in 0..20 {
            let span = map.insert(&Weak::new(), GIB).unwrap();
            assert!(span.start > kept.end && span.len() == GIB as usize);
            map.sources.remove(&span.start);
        }
        assert!(map.insert(&Weak::new(), 3 * GIB).is_none());
    }

    #[test]
    fn a_dropped_text_leaves_the_map() {
        let whole = Source::new("a.yaml", "a: 1".into()).whole();
        assert!(!SOURCE_MAP.read().unwrap().sources.contains_key(&whole.start));
    }
}
