use super::*;
use crate::base::source::{Pieces, Source};
use crate::yaml::{Path, Step, list, map, parse, parse_scratch};

/// The text after the change, if it makes a fix.
fn changed(text: &str, change: impl FnOnce(&Node) -> Change) -> Option<String> {
    let source = Source::new("job.yaml", text.into());
    let fix = change(&parse(&source).unwrap()[0].root).safe("")?;
    let mut text = text.to_owned();
    for edit in fix.edits.iter().rev() {
        text.replace_range(edit.span.range_in(source.whole()).unwrap(), &edit.text);
    }
    Some(text)
}

#[track_caller]
fn assert_becomes(before: &str, after: &str, change: impl FnOnce(&Node) -> Change) {
    assert_eq!(changed(before, change).as_deref(), Some(after));
}

#[test]
fn a_value_keeps_its_quotes_and_its_comment() {
    assert_becomes("a: 4GB # why\n", "a: 4G # why\n", |root| replace(&root["a"], "4G"));
    assert_becomes("a: '4GB'\n", "a: '4G'\n", |root| replace(&root["a"], "4G"));
    assert_becomes("a: \"4\"\n", "a: 4\n", |root| replace(&root["a"], 4));
    assert_becomes("a: [1.10, x]\n", "a: [\"1.10\", x]\n", |root| quote(&root["a"][0]));
    assert_becomes("a: # why\nb: 1\n", "a: # why\n  c: 1\nb: 1\n", |root| set(root, &["a", "c"], 1));
    assert_becomes("a: 1\n", "a: 2\n", |root| replace(&scalar_at(root["a"].span()), 2));
}

#[test]
fn a_script_changes_only_where_it_must() {
    let script = "run: | # why\n  train \\ \n    --nodes=4\n\n  echo é\nnext: 1\n";
    assert_becomes(script, &script.replace("=4", "=2"), |root| replace_text(&root["run"], "4", "2"));
    assert_becomes(script, &script.replace("\\ ", "\\"), |root| replace_text(&root["run"], "\\ ", "\\"));
    assert_becomes(script, &script.replace("train", "set -e\n  train"), |root| {
        replace_part(&root["run"], 0..0, "set -e\n")
    });
    assert_becomes("- >-\n  a\n  b c\n", "- >-\n  a\n  x c\n", |root| replace_text(&root[0], "b", "x"));
    assert_becomes(r#"{"a": "x\ny 4"}"#, r#"{"a": "x\ny 2"}"#, |root| replace_text(&root["a"], "4", "2"));
    assert_becomes("[a b]", "[\"a, b\"]", |root| replace_text(&root[0], " ", ", "));
}

#[test]
fn new_entries_and_items_follow_the_style_around_them() {
    let gpu = |root: &Node| set(root, &["limits", "gpu"], 1);
    assert_becomes("a: 1 # why\n# end\n", "a: 1 # why\nlimits:\n  gpu: 1\n# end\n", gpu);
    assert_becomes("limits: {cpu: 2}", "limits: {cpu: 2, gpu: 1}", gpu);
    assert_becomes("{\n\t\"a\": 1\n}", "{\n\t\"a\": 1,\n\t\"limits\": {\"gpu\": 1}\n}", gpu);
    let volume = |root: &Node| append(root, &["v"], map! { "name" => "b" });
    assert_becomes("v:\n- name: a\nz: 1\n", "v:\n- name: a\n- name: b\nz: 1\n", volume);
    assert_becomes("v:\n  - {name: a}\n", "v:\n  - {name: a}\n  - {name: b}\n", volume);
}

#[test]
fn additions_at_one_offset_go_in_from_the_deepest_out() {
    let both = |root: &Node| set(root, &["b"], 2).and(set(&root["list"][0], &["c"], 3));
    assert_becomes("list:\n  - a: 1\n", "list:\n  - a: 1\n    c: 3\nb: 2\n", both);
    assert_eq!(changed("a: 1\n", |root| set(root, &["b", "c"], 1).and(set(root, &["b", "d"], 1))), None);
}

#[test]
fn an_entry_moves_with_its_comments() {
    let before = "in:\n  a: 1\n  x: # why\n    # first\n    - 1\nout: 2\n";
    let after = "in:\n  a: 1\nout: 2\nto:\n  x: # why\n    # first\n    - 1\n";
    assert_becomes(before, after, |root| move_to(&root["in"]["x"], root, &["to", "x"]));
    assert_becomes("r:\n  gpu: 1\n", "r:\n  limits:\n    gpu: 1\n", |root| {
        move_to(&root["r"]["gpu"], &root["r"], &["limits", "gpu"])
    });
}

#[test]
fn what_is_shared_generated_or_built_has_no_fix() {
    let shared = "a: &t\n  k: 1\nb: *t\nc:\n  <<: *t\n";
    assert_eq!(changed(shared, |root| replace(&root["b"]["k"], 2)), None);
    assert_eq!(changed(shared, |root| set(&root["b"], &["new"], 2)), None);
    assert_eq!(changed(shared, |root| remove(&root["a"])), None);
    assert_eq!(changed(shared, |root| set(&root["c"], &["k", "deeper"], 2)), None);
    assert_becomes(shared, &shared.replace("b:", "d:"), |root| rename(&root["b"], "d"));
    assert_becomes("a: &unused 1\n", "a: &unused 2\n", |root| replace(&root["a"], 2));
    assert_eq!(changed("a: 1\n", |_| replace(&1.into(), 2)), None);
    assert_eq!(changed("a: 1\n", |root| replace(&Node::from("n=1").located(&root["a"]), 2)), None);
    let built = Source::built("job.yaml.j2", "a: 1\n".into(), Pieces(Vec::new()));
    assert!(replace(&parse(&built).unwrap()[0].root["a"], 2).safe("").is_none());
}

const STYLES: [&str; 4] = [
    "# head\nname: é # note\nempty:\nlist:\n- a\n-   k: 1\n    # between\n    l: [x, {m: 2}, ]\n- - b\n  - c\n\n# gap\n-\n  n1: ~\n\
     - |\n  text\nscript: |+\n  one\n    two\n\nmap:\n    only:\n        - 'it''s'\n    folded: >-\n      a\n      b\n\n    none: {}\nlast: \"z\"",
    "---\nspec: &unused\n  items:\n    - name: a\n      env: []\n    - only: 1\n  long: a\n    b\n  tail:\n    inner:\n...\n",
    "{a: [1, 2], # note\n b: {c: , d: x y}, e: [], f: {g: [[h]]},\n}\n",
    "{\n  \"a\": {\"b\":[1,2],\"c\":null},\n  \"d\": [\n    {\"e\": \"x\"}\n  ],\n  \"f\": {}\n}\n",
];

fn paths(node: &Node, here: Path) -> Vec<Path> {
    let entries = node.entries().iter().flat_map(|(key, value)| paths(value, here.clone().key(key)));
    let items = node.items().iter().enumerate().flat_map(|(at, item)| paths(item, here.clone().index(at)));
    entries.chain(items).chain([here.clone()]).collect()
}

/// Makes the change to the text and `expected` to the tree, and compares the two.
#[track_caller]
fn assert_means(text: &str, change: impl FnOnce(&Node) -> Change, expected: impl FnOnce(&mut Node), case: &str) {
    let mut tree = parse_scratch(text).unwrap().remove(0).root;
    expected(&mut tree);
    let after = changed(text, change).unwrap_or_else(|| panic!("{case} has no fix in:\n{text}"));
    let read = parse_scratch(&after).unwrap_or_else(|error| panic!("{case}: {error:?}\n{after}")).remove(0);
    assert!(read.root == tree && read.duplicate_keys.is_empty(), "{case} gives:\n{after}");
    let is_json = |text: &str| serde_json::from_str::<Node>(text).is_ok();
    assert!(!is_json(text) || is_json(&after), "{case} gives:\n{after}");
}

#[test]
fn each_change_at_each_place_in_each_style_means_what_it_says() {
    let values = [5.into(), "a, b: c".into(), "two\nlines\n".into(), list!["-", map! { "y" => list![1] }]];
    for text in STYLES {
        let tree = parse_scratch(text).unwrap().remove(0).root;
        let all = paths(&tree, Path::default());
        for path @ Path(steps) in &all {
            let (node, case) = (tree.at(steps), |what: &str| format!("{what} at {path}"));
            for value in &values {
                if !steps.is_empty() {
                    let expected = |tree: &mut Node| *tree.at_mut(steps).unwrap() = value.clone();
                    assert_means(text, |root| replace(root.at(steps), value), expected, &case("replace"));
                }
                if node.is_map() || !node.exists() {
                    let expected = |tree: &mut Node| tree.at_mut(steps).unwrap()["p"]["q"] = value.clone();
                    assert_means(text, |root| set(root.at(steps), &["p", "q"], value), expected, &case("set"));
                }
                if node.is_list() {
                    let expected = |tree: &mut Node| tree.at_mut(steps).unwrap().push(value);
                    assert_means(text, |root| append(root.at(steps), &[], value), expected, &case("append"));
                }
            }
            let Some((last, above)) = steps.split_last() else { continue };
            let take = |tree: &mut Node| match last {
                Step::Key(key) => tree.at_mut(above).unwrap().remove(key).unwrap(),
                Step::Index(at) => tree.at_mut(above).unwrap().item_list().remove(*at),
            };
            assert_means(text, |root| remove(root.at(steps)), |tree| drop(take(tree)), &case("remove"));
            if !matches!(last, Step::Key(_)) {
                continue;
            }
            let homes = all.iter().filter(|home| tree.at(&home.0).is_map() && !home.0.starts_with(steps));
            for Path(home) in homes {
                let expected = |tree: &mut Node| {
                    let moved = take(tree);
                    tree.at_mut(home).unwrap()["p"]["q"] = moved;
                };
                let change = |root: &Node| move_to(root.at(steps), root.at(home), &["p", "q"]);
                assert_means(text, change, expected, &case(&format!("move to {home:?}")));
            }
        }
    }
}
