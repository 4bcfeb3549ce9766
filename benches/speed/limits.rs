//! How quickly runaway input is refused.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::measure::race;
use crate::{jobs, muster, row};

pub fn run(folder: &Path) {
    let with_file = |case: &'static str, name: &str, content: &[u8]| {
        fs::create_dir(folder.join(case)).unwrap();
        fs::write(folder.join(case).join(name), content).unwrap();
        case
    };
    let tower = (1..30).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9)));
    let endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    jobs::write_repo(&folder.join("2,000,000,000 replicas"), 1, jobs::Size::Workers(2_000_000_000));
    let cases = [
        "2,000,000,000 replicas",
        with_file("an alias bomb", "a.yaml", format!("a0: &a0 x\n{}", tower.collect::<String>()).as_bytes()),
        with_file("100,000 open brackets", "a.yaml", &[b'['; 100_000]),
        with_file("an endless template loop", "a.yaml.j2", endless.as_bytes()),
        with_file("endless template output", "a.yaml.j2", b"{% for a in range(99999) %}{{ 'x' * 9999 }}{% endfor %}"),
        with_file("a template that includes itself", "a.yaml.j2", b"{% include 'a.yaml.j2' %}"),
        with_file("a binary file", "a.yaml", &[0; 1 << 20]),
        with_file("a file of 8 GiB", "a.yaml", b""),
        with_file("a symlink cycle", "a.yaml", b""),
        with_file("a FIFO", "a.yaml", b""),
    ];
    fs::File::create(folder.join("a file of 8 GiB/a.yaml")).unwrap().set_len(8 << 30).unwrap();
    std::os::unix::fs::symlink(".", folder.join("a symlink cycle/again")).unwrap();
    assert!(Command::new("mkfifo").arg(folder.join("a FIFO/pipe.yaml")).status().unwrap().success());
    for case in cases {
        let mut task = muster(&folder.join(case), "render");
        task.exit_code = 1;
        row(case, race(&[task], 3)[0], "refused");
    }
}
