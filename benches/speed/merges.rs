//! What comparing with a base adds, in a repo of plain jobs of which one is edited.

use std::fs;
use std::path::Path;

use crate::measure::{Task, race};
use crate::{JOBS, jobs, muster, row};

pub fn run(folder: &Path) {
    let repo = folder.join("repo");
    jobs::write_repo(&repo, JOBS, jobs::Size::Mixed);
    Task::new(&repo, "git", "-c user.name=a -c user.email=a@example.com -c gc.auto=0 commit --quiet --message=a").run();
    let file = fs::read_dir(repo.join("team-0")).unwrap().map(|entry| entry.unwrap().path()).min().unwrap();
    // The edit gives a warning, since with no finding `check` does not look at the base.
    let text = fs::read_to_string(&file).unwrap();
    let name = text.lines().find(|line| line.starts_with("  name: ")).unwrap();
    fs::write(file, text.replacen(name, &format!("{name}\n{name}"), 1)).unwrap();

    for command in ["check", "plan"] {
        let tasks = [command.to_owned(), format!("{command} --base HEAD")].map(|arguments| muster(&repo, &arguments));
        let [alone, compared] = race(&tasks, 5)[..] else { continue };
        let comparison = format!("{:.1} times the time of `{command}`", compared.seconds / alone.seconds);
        row(&format!("`{command} --base`, 5,000 jobs and one edit"), compared, &comparison);
    }
}
