//! The variables of a shell, on top of its container's env.

use std::rc::Rc;

use foldhash::HashMap;

use super::kubelet::ContainerEnv;
use super::names::is_wiring;
use super::word::{Origin, Setting, UNKNOWN, Word, is_known};
use crate::yaml::{Node, Text};

const MOST_VARIABLES: usize = 300;

/// The value of a variable: nothing, one word, or the items of an array.
pub(super) type Items = Rc<[Word]>;

#[derive(Clone, Default)]
pub(super) struct Variable {
    pub name: Text,
    /// It is `None` while the value is the env's. No items means that it is unset, or an empty array.
    pub items: Option<Items>,
    pub is_array: bool,
    pub is_exported: bool,
    /// Whether only some of the ways that lead here have exported it.
    is_export_open: bool,
    /// Whether `declare` has made assignments to it mean something else.
    pub is_special: bool,
    /// How many function calls deep it is local, and the variable that it hides.
    pub depth: u8,
    hidden: Option<Rc<Variable>>,
}

#[derive(Clone)]
pub struct Variables<'a> {
    pub(super) env: Rc<ContainerEnv<'a>>,
    /// This is shared, since each command keeps the state that it ran in.
    assigned: Rc<[Rc<Variable>]>,
    /// The command, such as `source env.sh`, after which any variable may have another value.
    unread: Option<Rc<str>>,
}

impl<'a> Variables<'a> {
    pub(super) fn new(env: ContainerEnv<'a>) -> Self {
        Self { env: Rc::new(env), assigned: Rc::default(), unread: None }
    }

    /// The absolute path that a word names, if the working directory is known or does not matter.
    pub fn path(&self, word: &Word) -> Option<String> {
        let directory = if word.text.starts_with('/') { None } else { Some(self.items("PWD")) };
        let start = match &directory {
            Some(items) => items.last()?.text.as_str(),
            None => "",
        };
        if !start.is_empty() && !start.starts_with('/') || !is_known(start) || !word.is_known() {
            return None;
        }
        let mut path = String::with_capacity(start.len() + word.text.len() + 1);
        for part in [start, &word.text].into_iter().flat_map(|text| text.split(['/'])) {
            match part {
                "" | "." => {}
                ".." => path.truncate(path.rfind('/').unwrap_or(0)),
                _ => path.extend(["/", part]),
            }
        }
        Some(if path.is_empty() { "/".into() } else { path })
    }

    pub fn unread(&self) -> Option<&str> {
        self.unread.as_deref()
    }

    /// The value that a program gets. `Unset` means that only the image or an unread file could set it.
    pub fn get(&self, name: &str) -> Setting {
        let word = match self.find(name).map(|variable| (variable, &variable.items)) {
            // Bash then hands on the variable that is hidden.
            Some((variable, Some(items))) if variable.depth > 0 && items.is_empty() => return Setting::unknown(),
            Some((variable, _)) if !variable.is_exported || variable.is_array => None,
            Some((variable, _)) if variable.is_export_open => Some(Word::unknown(Origin::Branch)),
            Some((_, Some(items))) => items.first().cloned(),
            _ => self.env.get(name),
        };
        word.map_or(Setting::Unset, Setting::from)
    }

    /// The entry of `env` that the process sees.
    pub fn entry(&self, name: &str) -> Option<&'a Node> {
        self.env.entries.get(self.env.position(name, usize::MAX)?)
    }

    pub fn has_entry_before(&self, name: &str, position: usize) -> bool {
        self.env.position(name, position).is_some()
    }

    /// The names that the user gives to programs, in the env or in the script.
    pub fn written_names(&self) -> impl Iterator<Item = &str> {
        let entries = self.env.entries.iter().map(|entry| &entry["name"]);
        let exported = self.assigned.iter().filter(|it| it.is_exported && it.items.is_some()).map(|it| &*it.name);
        entries.filter(|name| name.is_written()).map(Node::str).chain(exported)
    }

    /// The assignments that only the shell itself sees.
    pub fn unexported(&self) -> impl Iterator<Item = &Word> {
        self.assigned.iter().filter(|it| !it.is_exported && !it.is_array).filter_map(|it| it.items.as_ref()?.first())
    }

    pub(super) fn find(&self, name: &str) -> Option<&Rc<Variable>> {
        self.assigned.iter().find(|variable| variable.name == name)
    }

    /// What the shell has under a name.
    pub(super) fn items(&self, name: &str) -> Items {
        if let Some(items) = self.find(name).and_then(|variable| variable.items.as_ref()) {
            return items.clone();
        }
        Rc::new([match (self.env.get(name), name) {
            (Some(word), _) if word.origin != Origin::Outside || self.entry(name).is_some() => word,
            (_, "HOSTNAME") => self.env.hostname(),
            (_, "RANDOM" | "SRANDOM" | "EPOCHSECONDS") => Word::unknown(Origin::Chance),
            (_, "IFS") => Word::plain(" \t\n"),
            (_, "PWD") => Word::open().derive(self.env.container.0["workingDir"].as_str()),
            (Some(word), _) => word,
            _ if self.unread.is_some() || is_always_set(name) => Word::unknown_list(Origin::Other),
            _ => Word { is_missing: true, ..Word::unknown_list(Origin::Unset(name.into())) },
        }])
    }

    /// Whether no image, entrypoint or operator can have set a variable that the files do not.
    pub(super) fn is_surely_unset(&self, name: &str) -> bool {
        is_wiring(name) && self.env.pod.has_all_env && !self.env.container.command().is_empty()
    }

    fn own(&self, name: &str) -> Variable {
        let inherited = || Variable { name: name.into(), is_exported: self.env.has(name), ..Variable::default() };
        self.find(name).map_or_else(inherited, |variable| Variable::clone(variable))
    }

    pub(super) fn change(&mut self, name: &str, change: impl FnOnce(&mut Variable)) {
        match self.assigned.iter().position(|other| other.name == name) {
            Some(at) => change(Rc::make_mut(&mut Rc::make_mut(&mut self.assigned)[at])),
            None if self.assigned.len() < MOST_VARIABLES => {
                let mut variable = self.own(name);
                change(&mut variable);
                self.assigned = self.assigned.iter().cloned().chain([Rc::new(variable)]).collect();
            }
            None => self.note_unread(&format!("{name}=…")),
        }
    }

    /// Takes in `NAME=value`, which for an array means its first item.
    pub(super) fn assign(&mut self, name: &str, value: Word) {
        self.change(name, |variable| {
            // Assigning to these only resets a counter or seeds a generator.
            let is_moving = matches!(name, "SECONDS" | "RANDOM");
            let mut value = if variable.is_special || is_moving { value.derive(None::<&str>) } else { value };
            (value.name, value.may_split) = (variable.name.clone(), false);
            let others = match variable.items.as_deref() {
                Some([first, ..]) if first.may_split && variable.is_array => return,
                Some([_, others @ ..]) => others,
                _ => &[],
            };
            variable.items = Some(std::iter::once(value).chain(others.iter().cloned()).collect());
        });
    }

    pub(super) fn export(&mut self, name: &str, is_exported: bool) {
        self.change(name, |variable| (variable.is_exported, variable.is_export_open) = (is_exported, false));
    }

    pub(super) fn assign_list(&mut self, name: &str, items: impl Into<Items>) {
        self.change(name, |variable| {
            let items: Items = if variable.is_special { Word::open_list().into() } else { items.into() };
            (variable.items, variable.is_array) = (Some(items), true);
        });
    }

    /// Hides a variable behind an unset one, until the function at this `depth` of calls returns.
    pub(super) fn make_local(&mut self, name: &str, depth: u8) {
        let hidden = self.find(name).cloned();
        self.change(name, |variable| {
            if variable.depth < depth {
                let (items, name) = (Some(Items::default()), name.into());
                *variable = Variable { name, items, depth, hidden, is_array: false, is_special: false, ..*variable };
            }
        });
    }

    pub(super) fn drop_locals(&mut self, depth: u8) {
        let outer = |it: &Rc<Variable>| if it.depth < depth { Some(it.clone()) } else { it.hidden.clone() };
        self.assigned = self.assigned.iter().filter_map(outer).collect();
    }

    pub(super) fn unset(&mut self, name: &str) {
        self.change(name, |variable| match variable.depth {
            0 => *variable = Variable { name: name.into(), items: Some(Items::default()), ..Variable::default() },
            // This may uncover the variable that it hides.
            _ => (variable.items, variable.is_exported) = (Some(Word::open_list().into()), true),
        });
    }

    /// A new shell gets only the exported variables.
    pub(super) fn start_shell(&mut self) {
        let inherit = |variable: &Rc<Variable>| {
            let (name, items) = (variable.name.clone(), self.get(&variable.name).word().cloned());
            let is_exported = items.is_some();
            let is_kept = name == "PWD" || name != "IFS" && (is_exported || self.env.has(&name));
            let items = if name == "PWD" { variable.items.clone() } else { Some(Items::from_iter(items)) };
            is_kept.then(|| Rc::new(Variable { name, items, is_exported, ..Variable::default() }))
        };
        self.assigned = self.assigned.iter().filter_map(inherit).collect();
    }

    /// Changes each value that the script has assigned. The commands of a script share most of their variables, so
    /// `changed` keeps what has become of each.
    pub(super) fn change_values(
        &mut self,
        changed: &mut HashMap<*const Variable, Rc<Variable>>,
        change: impl Fn(&mut Word),
    ) {
        let copy = |variable: &Rc<Variable>| {
            let copy = changed.entry(Rc::as_ptr(variable)).or_insert_with(|| {
                let mut copy = Variable::clone(variable);
                copy.items.iter_mut().flat_map(Rc::make_mut).for_each(&change);
                Rc::new(copy)
            });
            copy.clone()
        };
        self.assigned = self.assigned.iter().map(copy).collect();
    }

    pub(super) fn note_unread(&mut self, command: &str) {
        self.unread.get_or_insert_with(|| command.into());
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.unread == other.unread && self.differing(other).is_empty()
    }

    /// The values of the variables that are new since `before`.
    pub(super) fn added_since(&self, before: &Self) -> impl Iterator<Item = &Word> {
        let added = self.assigned.iter().filter(move |it| !it.is_array && before.find(&it.name).is_none());
        added.filter_map(|variable| variable.items.as_ref()?.first())
    }

    /// The names of the variables that are not the same in both.
    fn differing(&self, other: &Self) -> Vec<Text> {
        if Rc::ptr_eq(&self.assigned, &other.assigned) {
            return Vec::new();
        }
        let is_shared =
            |at: usize| self.assigned.get(at).zip(other.assigned.get(at)).is_some_and(|(a, b)| Rc::ptr_eq(a, b));
        let changed = (0..self.assigned.len().max(other.assigned.len())).filter(|&at| !is_shared(at));
        let names = changed.flat_map(|at| [self.assigned.get(at), other.assigned.get(at)]).flatten().map(|it| &it.name);
        let mut names: Vec<Text> = names.cloned().collect();
        names.sort_unstable();
        names.dedup();
        names.retain(|name| {
            let (ours, theirs) = (self.items(name), other.items(name));
            self.attributes(name) != other.attributes(name)
                || ours.len() != theirs.len()
                || ours.iter().zip(theirs.iter()).any(|(a, b)| !a.is_same(b))
        });
        names
    }

    /// All that can differ between two variables of one name, but for the value.
    fn attributes(&self, name: &str) -> ([bool; 4], u8) {
        match self.find(name) {
            Some(it) => ([it.is_exported, it.is_export_open, it.is_array, it.is_special], it.depth),
            None => ([self.env.has(name), false, false, false], 0),
        }
    }

    /// Keeps what holds whether the script came this way or the `other`.
    pub(super) fn merge(&mut self, other: &Self) {
        for name in self.differing(other) {
            let (items, their_items, theirs) = (self.items(&name), other.items(&name), other.own(&name));
            self.change(&name, |ours| {
                let is_alike = (ours.is_array, ours.is_exported, ours.depth)
                    == (theirs.is_array, theirs.is_exported, theirs.depth);
                let shared = items
                    .iter()
                    .zip(their_items.iter())
                    .take_while(|(a, b)| is_alike && a.is_same(b) && !a.may_split)
                    .count();
                let mut rest = Word { name: name.clone(), ..Word::unknown_list(Origin::Branch) };
                rest.written = their_items.first().or(items.first()).map(|it| it.written.clone()).unwrap_or_default();
                if let ([a], [b], true) = (&items[..], &their_items[..], is_alike && !ours.is_array) {
                    rest = with_more_flags(a, b).or_else(|| with_more_flags(b, a)).unwrap_or(rest);
                }
                let kept = &items[..if ours.is_array { shared } else { 0 }];
                ours.items = Some(kept.iter().cloned().chain([rest]).collect());
                if theirs.depth < ours.depth {
                    (ours.depth, ours.hidden) = (theirs.depth, theirs.hidden);
                }
                ours.is_export_open |=
                    theirs.is_export_open || (ours.is_array, ours.is_exported) != (theirs.is_array, theirs.is_exported);
                ours.is_exported |= theirs.is_exported;
                // No program gets an array, so a variable that a program may get counts as none.
                if ours.is_array != theirs.is_array {
                    ours.is_array = !ours.is_exported;
                }
                ours.is_special |= theirs.is_special;
            });
        }
        if self.unread.is_none() {
            self.unread.clone_from(&other.unread);
        }
    }
}

/// A shell or the container's runtime sets these, whatever the image says.
fn is_always_set(name: &str) -> bool {
    matches!(name, "PATH" | "HOME" | "UID" | "EUID" | "PPID" | "SHLVL" | "SHELL" | "SECONDS" | "LINENO" | "TERM" | "_")
        || matches!(name, "OPTIND" | "OPTERR" | "OSTYPE" | "HOSTTYPE" | "MACHTYPE" | "FUNCNAME" | "PIPESTATUS")
        || matches!(name, "GROUPS" | "DIRSTACK" | "OLDPWD" | "EPOCHREALTIME" | "SHELLOPTS" | "PS4")
        || name.starts_with("BASH")
}

/// After a branch with `FLAGS="$FLAGS --more"`, the flags that were there before still are.
fn with_more_flags(short: &Word, long: &Word) -> Option<Word> {
    let known = short.text.trim_end_matches([' ', UNKNOWN]);
    let is_whole = short.text.len() == known.len() || short.text[known.len()..].starts_with(' ');
    let is_longer = is_whole && !known.is_empty() && long.text.strip_prefix(known)?.starts_with(' ');
    is_longer.then(|| Word { origin: Origin::Branch, ..short.value_of(&short.name, &format!("{known} {UNKNOWN}")) })
}
