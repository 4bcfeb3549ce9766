//! Texts that muster makes from what a person wrote. Each can trace its places back to those files.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::built::{Documents, same_line_in};
use crate::base::source::{Location, Origins, Source, Span};
use crate::yaml::{self, Node};

/// A text that nobody can edit, such as a template of a remote chart. All of it is traced to one place.
pub fn blamed_on(text: String, place: Location) -> Arc<Source> {
    #[derive(Debug)]
    struct Blamed(Location);
    impl Origins for Blamed {
        fn origin(&self, _: &Source, _: Range<usize>) -> Location {
            self.0.clone()
        }
    }
    Source::built(place.source.path().to_owned(), text, Blamed(place))
}

/// A copy of the text. Whatever comes from one of the folders is traced to the place that is paired with that folder.
pub fn diverted(text: &Arc<Source>, folders: &[(PathBuf, Location)]) -> Arc<Source> {
    #[derive(Debug)]
    struct Diverted(Arc<Source>, Vec<(PathBuf, Location)>);
    impl Origins for Diverted {
        fn origin(&self, _: &Source, range: Range<usize>) -> Location {
            outside_of(&self.1, &self.0.location(range))
        }
    }
    let path = outside_of(folders, &text.clone().into()).source.path().to_owned();
    Source::built(path, text.text().into(), Diverted(text.clone(), folders.into()))
}

/// Where `place` was written or, if that is in one of the folders, the place that is paired with that folder.
pub fn outside_of(folders: &[(PathBuf, Location)], place: &Location) -> Location {
    let written = place.traced();
    let stand_in = folders.iter().find(|(folder, _)| written.source.path().starts_with(folder));
    stand_in.map_or(written, |(_, named_at)| named_at.traced())
}

/// The content of a string that is a file in itself, such as `helm.values`. `written` is where the string stands.
pub fn embedded(text: &str, written: Location) -> Arc<Source> {
    #[derive(Debug)]
    struct Embedded(Location);
    impl Origins for Embedded {
        fn origin(&self, built: &Source, range: Range<usize>) -> Location {
            let Self(written) = self;
            Location {
                span: same_line_in(built.text(), range, written.span).unwrap_or(written.span),
                ..written.clone()
            }
        }
    }
    Source::built(written.source.path().to_owned(), text.into(), Embedded(written))
}

/// Trees as text. Each value is traced to the place that its node has, and any other to `fallback`.
pub fn assembled(roots: Vec<Node>, fallback: Location) -> Arc<Source> {
    let mut texts = Vec::new();
    roots.iter().for_each(|root| texts_of(root, &mut texts));
    let (path, text) = (fallback.source.path().to_owned(), yaml::stream(&roots));
    Source::built(path, text, Assembled { roots, documents: Documents::default(), fallback, _texts: texts })
}

#[derive(Debug)]
struct Assembled {
    roots: Vec<Node>,
    documents: Documents,
    fallback: Location,
    /// A span leads to its text only while something holds that.
    _texts: Vec<Arc<Source>>,
}

impl Origins for Assembled {
    fn origin(&self, built: &Source, range: Range<usize>) -> Location {
        let place = self.documents.mark(built, range).and_then(|mark| {
            let root = self.roots.get(mark.position)?;
            (0..=mark.path.len()).rev().find_map(|depth| mark.place_in(root.at(&mark.path[..depth])))
        });
        place.unwrap_or_else(|| self.fallback.clone())
    }
}

fn texts_of(node: &Node, texts: &mut Vec<Arc<Source>>) {
    let is_held =
        |span: Span, texts: &[Arc<Source>]| texts.iter().rev().take(8).any(|text| text.whole().contains(span));
    for span in [node.value_span(), node.key_span()] {
        if !span.is_none() && !is_held(span, texts) {
            texts.extend(span.source());
        }
    }
    node.children().for_each(|child| texts_of(child, texts));
}
