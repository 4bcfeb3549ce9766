//! `muster.toml` and the flags over it.

use crate::support::jobs::TRAIN;
use crate::support::{Repo, env_value, labels, muster_in, replaced};

#[test]
fn flags_win_over_the_env_and_the_env_over_the_file() {
    let repo = Repo::with_job(&replaced(TRAIN, "  namespace: team-a\n", ""));
    repo.write("muster.toml", "namespace = \"dev\"\ngang = \"volcano\"\n[operator]\ncluster-domain = \"x.local\"\n[env.prod]\nnamespace = \"prod\"\n[env.prod.operator]\ninit-tries = 3");
    for (flags, namespace) in [("", "dev"), ("--env prod", "prod"), ("--env prod -n mine", "mine")] {
        let objects = repo.objects(&format!("--verbatim {flags}"));
        assert_eq!(labels(&objects)[0], "PodGroup/train");
        assert!(
            env_value(&objects[2]["spec"]["containers"][0], "TF_CONFIG")
                .unwrap()
                .contains(&format!("train-worker-1.{namespace}.svc.x.local:2222"))
        );
    }
}

#[test]
fn the_file_is_found_from_below_and_its_paths_are_its_own() {
    let repo = Repo::new();
    repo.write("muster.toml", "paths = [\"jobs\"]").write("jobs/a.yaml", TRAIN).write("docs/broken.yaml", "{");
    muster_in(&repo.path("docs"), "check").exits(0).says("1 job in 1 file");
}

#[test]
fn bad_settings_name_the_line_and_the_fix() {
    let repo = Repo::with_job(TRAIN);
    for (text, flags, complaint) in [
        ("version = 1\ngnag = \"volcano\"", "", "muster.toml:2:1"),
        ("gnag = \"volcano\"", "", "did you mean `gang`?"),
        ("[env.prod]\ngang = \"vulcano\"", "", "did you mean `volcano`?"),
        ("[rules]\nduplicate-keys = \"off\"", "", "did you mean `duplicate-key`?"),
        ("allow = [\"invalid\"]", "", "cannot be silenced"),
        ("version = 3\nnew = true", "", "upgrade muster"),
        ("[env.prod]", "--env prd", "did you mean `prod`?"),
        ("namespace = \"Team A\"", "", "the namespace `Team A`"),
        ("snapshot = \"absent.json\"", "", "absent.json"),
        ("gang = ", "", "muster.toml:1:"),
    ] {
        assert!(
            repo.write("muster.toml", text)
                .muster(&format!("render {flags}"))
                .exits(2)
                .says(complaint)
                .stdout
                .is_empty()
        );
    }
}

#[test]
fn levels_apply_by_rule_and_then_by_group() {
    let repo = Repo::with_job(&format!("{TRAIN}              args: [a]\n              args: [b]\n"));
    repo.muster("check").exits(1);
    repo.muster("check --allow pitfall").exits(0).says("no problems");
    repo.write("muster.toml", "\u{feff}[rules]\r\npitfall = \"off\"\r\nduplicate-key = \"warning\"\r\n");
    repo.muster("check").exits(0).says("warning[duplicate-key]");
    repo.muster("check --deny-warnings").exits(1);
}
