//! Sets of nodes or of devices, by their positions.

use std::ops::Range;

const WORD: usize = u64::BITS as usize;

/// Sets that meet in one operation must have one capacity.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct BitSet {
    words: Vec<u64>,
    len: usize,
}

impl BitSet {
    pub fn new(capacity: usize) -> Self {
        Self { words: vec![0; capacity.div_ceil(WORD)], len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn contains(&self, at: usize) -> bool {
        self.words[at / WORD] & (1 << (at % WORD)) != 0
    }

    pub fn insert(&mut self, at: usize) {
        self.len += usize::from(!self.contains(at));
        self.words[at / WORD] |= 1 << (at % WORD);
    }

    pub fn remove(&mut self, at: usize) {
        self.len -= usize::from(self.contains(at));
        self.words[at / WORD] &= !(1 << (at % WORD));
    }

    pub fn insert_range(&mut self, Range { mut start, end }: Range<usize>) {
        while start < end {
            let bits = (end - start).min(WORD - start % WORD);
            self.insert_word(start / WORD, (u64::MAX >> (WORD - bits)) << (start % WORD));
            start += bits;
        }
    }

    pub fn insert_all(&mut self, other: &Self) {
        other.words.iter().enumerate().for_each(|(at, &word)| self.insert_word(at, word));
    }

    fn insert_word(&mut self, at: usize, word: u64) {
        self.len += (word & !self.words[at]).count_ones() as usize;
        self.words[at] |= word;
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let words: Vec<_> = self.words.iter().zip(&other.words).map(|(left, right)| left & right).collect();
        Self { len: words.iter().map(|word| word.count_ones() as usize).sum(), words }
    }

    /// The lowest position comes first.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.words.iter().enumerate().flat_map(|(at, &word)| {
            let mut rest = word;
            std::iter::from_fn(move || {
                let lowest = rest.trailing_zeros() as usize;
                rest &= rest.checked_sub(1)?;
                Some(at * WORD + lowest)
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::BitSet;

    #[test]
    fn ranges_cross_words_and_count_each_position_once() {
        let mut set = BitSet::new(200);
        set.insert_range(60..130);
        set.insert_range(125..135);
        set.insert(199);
        set.remove(64);
        set.remove(0);
        let wanted: Vec<_> = (60..135).filter(|&at| at != 64).chain([199]).collect();
        assert_eq!((set.len(), set.iter().collect::<Vec<_>>()), (wanted.len(), wanted));
        let mut other = BitSet::new(200);
        other.insert_range(0..62);
        assert_eq!(set.intersection(&other).iter().collect::<Vec<_>>(), [60, 61]);
    }
}
