//! Every `--help` text.

use crate::support::{assert_current, files_under, muster_in, project};

fn help(command: &str) -> String {
    muster_in(&project("."), &format!("{command} --help")).exits(0).stdout.replace(env!("CARGO_PKG_VERSION"), "VERSION")
}

/// Each command of the overview, with its line there.
fn commands() -> Vec<(String, String)> {
    let overview = help("");
    let lines = overview.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let listed = lines.map(|line| line.trim().split_once(' ').unwrap()).filter(|(name, _)| *name != "help");
    listed.map(|(name, purpose)| (name.into(), purpose.trim().into())).collect()
}

#[test]
fn the_help_of_each_command_opens_with_its_purpose_and_is_pinned() {
    assert_current("fixtures/help/muster.txt", &help(""));
    let mut pinned = vec!["muster.txt".to_owned()];
    for (name, purpose) in commands() {
        let text = help(&name);
        assert_eq!(text.lines().next(), Some(&*purpose), "{name}");
        assert_current(&format!("fixtures/help/{name}.txt"), &text);
        pinned.push(format!("{name}.txt"));
    }
    pinned.sort();
    assert_eq!(files_under(&project("fixtures/help")), pinned);
}
