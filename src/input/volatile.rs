//! Whether a chart prints the same at every build, although it names functions that give another result each time.
//!
//! Most large charts name one, and few reach it. A build in which those functions fail shows that, and costs nothing more.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::program::RunError;
use super::run::{BuildTool, ToolRun};

#[derive(Clone, Serialize, Deserialize)]
pub enum Steadiness {
    Steady,
    /// Another build printed this.
    Varies(Arc<str>),
    /// It reads the clock, though no second build differed.
    Dated,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Volatility {
    /// Two results are never the same.
    Random,
    /// Two results are often the same, as the order of a small map is.
    Chance,
    Clock,
}

impl Volatility {
    const ALL: [Self; 3] = [Self::Random, Self::Chance, Self::Clock];

    fn of(function: &str) -> Option<Self> {
        match function {
            "randAlpha"
            | "randAlphaNum"
            | "randAscii"
            | "randNumeric"
            | "randBytes"
            | "uuidv4"
            | "htpasswd"
            | "bcrypt"
            | "encryptAES"
            | "genPrivateKey"
            | "genCA"
            | "genCAWithKey"
            | "genSelfSignedCert"
            | "genSelfSignedCertWithKey"
            | "genSignedCert"
            | "genSignedCertWithKey" => Some(Self::Random),
            "keys" | "values" | "randInt" | "shuffle" => Some(Self::Chance),
            // Those that print a date take the present if they are given no time.
            "now" | "ago" | "date" | "dateInZone" | "date_in_zone" | "htmlDate" | "htmlDateInZone"
            | "durationRound" => Some(Self::Clock),
            _ => None,
        }
    }
}

/// The volatile functions that the charts of one run name.
pub struct VolatileCalls<'a> {
    run: &'a ToolRun,
    in_templates: Vec<TemplateCalls<'a>>,
    /// Those in values, data and quoted text, which `tpl` may run. Such a text may be printed too, so it is never edited.
    in_data: Vec<Volatility>,
}

struct TemplateCalls<'a> {
    path: &'a Path,
    text: &'a str,
    calls: Vec<(Range<usize>, Volatility)>,
}

impl<'a> VolatileCalls<'a> {
    pub fn of(run: &'a ToolRun) -> Self {
        let mut found = Self { run, in_templates: Vec::new(), in_data: Vec::new() };
        if run.tool == BuildTool::Kustomize {
            return found;
        }
        let mut runs_data = false;
        for (path, bytes) in &run.files {
            let (Ok(text), true) = (str::from_utf8(bytes), is_template(path, run)) else {
                runs_data |= is_template(path, run);
                found.in_data.extend(named_in_data(&String::from_utf8_lossy(bytes)));
                continue;
            };
            let mut calls = Vec::new();
            for TemplateAction { functions, strings } in actions(text) {
                let uses = |name: &str| functions.iter().any(|range| text[range.clone()] == *name);
                runs_data |= uses("tpl");
                found.in_data.extend(strings.into_iter().flat_map(named_in_data));
                let is_sorted = |name: &str| matches!(name, "keys" | "values") && uses("sortAlpha");
                let unsorted = functions.iter().filter(|&range| !is_sorted(&text[range.clone()]));
                calls.extend(unsorted.filter_map(|range| Some((range.clone(), Volatility::of(&text[range.clone()])?))));
            }
            if !calls.is_empty() {
                found.in_templates.push(TemplateCalls { path, text, calls });
            }
        }
        found.in_data.extend(run.arguments.iter().flat_map(|argument| named_in_data(argument)));
        if !runs_data {
            found.in_data.clear();
        }
        found
    }

    pub fn is_empty(&self) -> bool {
        self.in_templates.is_empty() && self.in_data.is_empty()
    }

    /// The run, changed to fail at any volatile function. If it succeeds, the run itself always prints the same.
    pub fn all_failing(&self) -> Option<ToolRun> {
        self.failing(&Volatility::ALL)
    }

    /// Builds again, as often as it takes to see whether `printed` is what the run always prints.
    pub fn steadiness(&self, printed: &str) -> Result<Steadiness, RunError> {
        const TRIES_OF_CHANCE: usize = 8;
        // If only random functions are reached, one more build settles it.
        if let Some(Ok(other)) = self.failing(&[Volatility::Chance, Volatility::Clock]).map(|run| run.execute()) {
            return Ok(if *other == *printed { Steadiness::Steady } else { Steadiness::Varies(other) });
        }
        // Two builds in a row print the same date, so these take place over a year later.
        let later = self.edited(|name, _| (name == "now").then_some(r#"(dateModify "9601h1m1s" now)"#));
        // A small map gives its keys in one order most of the time, so every other try turns them round.
        let reversed = VolatileCalls::of(&later).with_maps_reversed();
        let tries = if self.names(Volatility::Chance) { TRIES_OF_CHANCE } else { 1 };
        for run in [&later, &reversed].into_iter().cycle().take(tries) {
            let other = run.execute()?;
            if *other != *printed {
                return Ok(Steadiness::Varies(other));
            }
        }
        Ok(if self.names(Volatility::Clock) { Steadiness::Dated } else { Steadiness::Steady })
    }

    fn names(&self, sort: Volatility) -> bool {
        let mut of_templates = self.in_templates.iter().flat_map(|template| &template.calls);
        self.in_data.contains(&sort) || of_templates.any(|(_, own)| *own == sort)
    }

    fn failing(&self, sorts: &[Volatility]) -> Option<ToolRun> {
        if self.in_data.iter().any(|sort| sorts.contains(sort)) {
            return None;
        }
        // Go checks a function's arguments only when it is called, so `fail` can stand in for any other.
        Some(self.edited(|_, sort| sorts.contains(&sort).then_some("fail")))
    }

    fn with_maps_reversed(&self) -> ToolRun {
        let mut run = self.run.clone();
        for &TemplateCalls { path, text, ref calls } in &self.in_templates {
            let of_maps = calls.iter().filter(|(range, _)| matches!(&text[range.clone()], "keys" | "values"));
            let mut ends: Vec<_> = of_maps.map(|(range, _)| end_of_call(text, range.end)).collect();
            ends.sort_unstable();
            let mut edited = text.to_owned();
            ends.into_iter().rev().for_each(|end| edited.insert_str(end, " | reverse "));
            run.files.insert(path.into(), edited.into_bytes().into());
        }
        run
    }

    fn edited(&self, replacement: impl Fn(&str, Volatility) -> Option<&'static str>) -> ToolRun {
        let mut run = self.run.clone();
        for &TemplateCalls { path, text, ref calls } in &self.in_templates {
            let mut edited = text.to_owned();
            for (range, sort) in calls.iter().rev() {
                if let Some(other) = replacement(&text[range.clone()], *sort) {
                    edited.replace_range(range.clone(), other);
                }
            }
            run.files.insert(path.into(), edited.into_bytes().into());
        }
        run
    }
}

/// Whether Helm runs the file as a template of a chart or a subchart. A chart may hold another as mere data.
fn is_template(path: &Path, run: &ToolRun) -> bool {
    let mut charts: Vec<_> =
        path.ancestors().skip(1).filter(|folder| run.files.contains_key(&folder.join("Chart.yaml"))).collect();
    charts.reverse();
    let is_subchart = |pair: &[&Path]| pair[1].parent() == Some(&pair[0].join("charts"));
    charts.last().is_some_and(|chart| path.starts_with(chart.join("templates"))) && charts.windows(2).all(is_subchart)
}

/// Data may escape its quotes, braces and line breaks in any way, so here every word between braces counts.
fn named_in_data(text: &str) -> Vec<Volatility> {
    let text = text.replace("\\n", " ").replace("\\t", " ").replace('\\', "");
    let actions = text.split("{{").skip(1).filter_map(|rest| Some(rest.split_once("}}")?.0));
    actions.flat_map(|action| action.split(|c: char| !is_in_word(c))).filter_map(Volatility::of).collect()
}

/// A field keeps its dot and a variable its dollar sign, so that neither reads as a function.
fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || "_.$".contains(c)
}

/// What stands between `{{` and `}}`.
#[derive(Default)]
struct TemplateAction<'a> {
    /// The places of its words outside quotes.
    functions: Vec<Range<usize>>,
    strings: Vec<&'a str>,
}

/// Reads a template as Go does, as far as it takes to tell code from comments, strings and plain text.
fn actions(text: &str) -> Vec<TemplateAction<'_>> {
    let (mut all, mut at) = (Vec::new(), 0);
    while let Some(gap) = text[at..].find("{{") {
        at += gap + 2;
        let mut action = TemplateAction::default();
        while let (Some(first), false) = (text[at..].chars().next(), text[at..].starts_with("}}")) {
            let rest = &text[at..];
            let length = if rest.starts_with("/*") {
                rest.find("*/").map_or(rest.len(), |end| end + 2)
            } else if matches!(first, '"' | '\'' | '`') {
                action.strings.push(quoted(rest, first));
                quoted(rest, first).len()
            } else if is_in_word(first) {
                let length = rest.find(|c| !is_in_word(c)).unwrap_or(rest.len());
                action.functions.push(at..at + length);
                length
            } else {
                first.len_utf8()
            };
            at += length;
        }
        all.push(action);
    }
    all
}

/// Where the arguments end that start at `at`.
fn end_of_call(text: &str, mut at: usize) -> usize {
    let mut depth = 0_usize;
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        if rest.starts_with("}}") || rest.starts_with("-}}") || depth == 0 && matches!(first, '|' | ')') {
            break;
        }
        depth = depth + usize::from(first == '(') - usize::from(first == ')');
        at += if matches!(first, '"' | '\'' | '`') { quoted(rest, first).len() } else { first.len_utf8() };
    }
    at
}

/// The string that `text` starts with, with its quotes.
fn quoted(text: &str, quote: char) -> &str {
    let mut is_escaped = false;
    let closes = |c: char| {
        let closes = c == quote && !is_escaped;
        is_escaped = c == '\\' && !is_escaped && quote != '`';
        closes
    };
    text[1..].find(closes).map_or(text, |end| &text[..end + 2])
}
