//! The project's own shape: the order of its modules, and docs that stay true.

use std::fs;
use std::path::Path;

use crate::support::{assert_current, files_under, muster_in, project};

fn read(path: &str) -> String {
    fs::read_to_string(project(path)).unwrap()
}

/// The first name of each path that starts with `crate::`, in a `use` group too.
fn modules_named(code: &str) -> Vec<&str> {
    fn first_name(path: &str) -> &str {
        path.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
    }
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(group) => group[..group.find('}').unwrap()].split(',').collect(),
        None => vec![rest],
    });
    paths.map(first_name).collect()
}

#[test]
fn a_module_uses_only_those_above_it() {
    let root = read("src/lib.rs");
    let order: Vec<_> = root.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    let rank = |module: &str| order.iter().position(|name| *name == module);
    let (mut uses, mut upward) = (0, Vec::new());
    for file in files_under(&project("src")).iter().filter(|file| file.ends_with(".rs")) {
        let Some(own) = rank(file.split(['/', '.']).next().unwrap()) else { continue };
        for used in modules_named(&read(&format!("src/{file}"))) {
            uses += 1;
            upward.extend((rank(used) > Some(own)).then(|| format!("{file} uses {used}")));
        }
    }
    assert!(uses > 500 && upward.is_empty(), "{upward:#?}");
}

#[test]
fn only_capture_knows_the_network() {
    for file in files_under(&project("src")).iter().filter(|file| !file.starts_with("cluster/capture/")) {
        let code = read(&format!("src/{file}"));
        assert!(!["kube::", "tokio::", "TcpStream"].iter().any(|name| code.contains(name)), "{file}");
    }
}

#[test]
fn the_rule_reference_is_current() {
    assert_current("docs/rules.md", &muster_in(&project("."), "explain --markdown").exits(0).stdout);
}

fn pages() -> Vec<String> {
    files_under(&project("docs")).iter().map(|name| format!("docs/{name}")).chain(["README.md".into()]).collect()
}

/// Whether the file of a link in `page` exists, and has the heading that the link names after `#`.
fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.parent().unwrap().join(file) };
    if anchor.is_empty() {
        return target.exists();
    }
    let text = fs::read_to_string(target).unwrap_or_default();
    text.lines().filter(|line| line.starts_with('#')).any(|heading| {
        let words = heading.replace(|c: char| !c.is_alphanumeric() && c != ' ' && c != '-', "");
        words.trim().to_lowercase().replace(' ', "-") == anchor
    })
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let (readme, mut broken) = (read("README.md"), Vec::new());
    for page in pages() {
        assert!(page == "README.md" || readme.contains(&format!("]({page})")), "README.md does not list {page}");
    }
    for page in pages().into_iter().chain(["CHANGELOG.md".into(), "CONTRIBUTING.md".into()]) {
        for link in read(&page).split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            if !link.contains("://") && !leads_somewhere(&project(&page), link) {
                broken.push(format!("{page}: {link}"));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_shows_the_comment_of_the_tutorial() {
    let (readme, tutorial) = (read("README.md"), read("docs/tutorial.md"));
    let quoted: Vec<_> = readme.lines().filter_map(|line| line.strip_prefix("> ")).collect();
    assert!(quoted.len() >= 4 && quoted.iter().all(|line| tutorial.lines().any(|own| own == *line)), "{quoted:#?}");
}

/// The commands of their `console` blocks run in `fixtures/example`.
#[test]
fn the_readme_and_the_page_on_fit_show_real_output() {
    let readme = read("README.md") + &read("docs/fit.md");
    let blocks: Vec<_> =
        readme.split("```console\n$ muster ").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(blocks.len() >= 2);
    for (arguments, shown) in blocks.iter().filter_map(|block| block.split_once('\n')) {
        assert_eq!(muster_in(&project("fixtures/example"), arguments).stdout, shown, "muster {arguments}");
    }
}
