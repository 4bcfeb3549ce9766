//! What the `postBuild` of a Flux Kustomization does to the built text.

use std::ops::Range;
use std::sync::Arc;

use super::exemption::{self, SUBSTITUTE_KEY};
use super::expression::Substitution;
use super::splice::splice;
use crate::base::source::{Location, Making, Source};
use crate::base::words;
use crate::yaml::{self, Node};

/// `values` maps each name to a string. The error is the place and the reason for which Flux fails the whole build.
pub fn substitute_as_flux(source: &Arc<Source>, values: &Node) -> Result<Arc<Source>, (Location, String)> {
    let text = source.text();
    let on_one_line =
        |(name, value): &(yaml::Text, Node)| (name.clone(), Node::from(value.str().replace('\n', "")).located(value));
    let values = Node::from_entries(values.entries().iter().map(on_one_line));
    let mut replacements = Vec::new();
    for document in yaml::document_ranges(text) {
        if values.is_empty() || is_exempt(&text[document.clone()]) {
            continue;
        }
        let mut from = document.start;
        while let Some(start) = text[from..document.end].find('$').map(|length| from + length) {
            let rest = &text[start..document.end];
            let (length, replacement) = if rest.starts_with("$$") {
                (2, "$".into())
            } else if rest.starts_with("${") {
                evaluate(rest, &values).map_err(|(length, cause)| (source.location(start..start + length), cause))?
            } else {
                from = start + 1;
                continue;
            };
            from = start + length;
            replacements.push((start..from, replacement, Making::Computed));
        }
    }
    let origin = |range: Range<usize>| {
        let value =
            Substitution::parse(&text[range.clone()]).and_then(|expression| values[expression.name].non_empty());
        value.and_then(|value| Location::of(value.value_span())).unwrap_or_else(|| source.location(range))
    };
    Ok(splice(source, replacements, origin))
}

/// The length of the expression that `text` starts with, and its value or its fault.
fn evaluate(text: &str, values: &Node) -> Result<(usize, String), (usize, String)> {
    let Some(expression) = Substitution::parse(text) else {
        let written = text.split_inclusive(['}', '\n']).next().unwrap_or_default().trim_end();
        return Err((written.len(), format!("Flux cannot read `{}` as a variable", words::excerpt(written))));
    };
    match expression.evaluate(&|name| values[name].as_str()) {
        Ok(value) => Ok((expression.length, value)),
        Err(name) => Err((expression.length, format!("Flux has no value for the variable `{}`", words::excerpt(name)))),
    }
}

fn is_exempt(document: &str) -> bool {
    let opts_out = |parsed: &yaml::Parsed| exemption::is_exempt(&parsed.root);
    document.contains(SUBSTITUTE_KEY) && yaml::parse_scratch(document).is_ok_and(|parsed| parsed.iter().any(opts_out))
}

#[cfg(test)]
mod tests {
    use super::substitute_as_flux;
    use crate::base::source::Source;
    use crate::yaml::map;

    fn substituted(text: &str) -> Option<String> {
        let values = map! { "A" => "ab-cd.tar.gz", "E" => "", "P" => "x/y/z" };
        substitute_as_flux(&Source::new("a", text.into()), &values).ok().map(|filled| filled.text().into())
    }

    /// `flux envsubst --strict` gave each result.
    #[test]
    fn each_operator_gives_what_flux_gives() {
        for (written, filled) in [
            ("${A} $A $(A) $$ $${A}", Some("ab-cd.tar.gz $A $(A) $ ${A}")),
            ("${#A} ${A^} ${A^^} ${A,,}", Some("12 Ab-cd.tar.gz AB-CD.TAR.GZ ab-cd.tar.gz")),
            (
                "${A:3} ${A:0:2} ${A:3:99} ${A:99} ${A:x} ${A: -2}",
                Some("cd.tar.gz ab cd.tar.gz  ab-cd.tar.gz ab-cd.tar.gz"),
            ),
            ("${E:-d} ${U:=d} ${E=d} ${A:+d} ${U:-} ${U:-a${P}b}", Some("d d d ab-cd.tar.gz  ax/y/zb")),
            (
                "${A#*.} ${A##*.} ${A%.*} ${A%%.*} ${A#[a-b]?} ${A#x} ${A#*}",
                Some("tar.gz gz ab-cd.tar ab-cd -cd.tar.gz ab-cd.tar.gz b-cd.tar.gz"),
            ),
            (
                "${A/./_} ${A//./_} ${A/#ab/x} ${A/%gz/x} ${A/-/} ${P//\\//-}",
                Some("ab-cd_tar.gz ab-cd_tar_gz x-cd.tar.gz ab-cd.tar.x abcd.tar.gz x-y-z"),
            ),
            ("${U}", None),
            ("${A:-${U}}", None),
            ("${A[@]}", None),
            ("${oc.env:HOME}", None),
            ("${A-d}", None),
            ("${A", None),
        ] {
            assert_eq!(substituted(written).as_deref(), filled, "{written}");
        }
    }

    #[test]
    fn only_the_objects_own_mark_exempts_it() {
        let marked = "metadata: {labels: {kustomize.toolkit.fluxcd.io/substitute: 'disabled'}}";
        let text = format!("{marked}\na: ${{P}}\n---\nspec: {{{marked}}}\na: ${{P}}\n");
        assert_eq!(substituted(&text), Some(text.trim_end_matches("${P}\n").to_owned() + "x/y/z\n"));
    }
}
