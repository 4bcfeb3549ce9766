//! No report shows the value of a Secret, or one that was given on the command line.

use crate::delivery::committed;
use crate::support::jobs::TRAIN;
use crate::support::{Repo, Run, muster_command};

const FORMATS: [&str; 3] = ["check", "check --format json", "plan --format markdown"];

#[test]
fn a_secret_stays_hidden_whatever_is_wrong_beside_it() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: key}\nstringData:\n  token: hunter2hunter2\n";
    for (from, to) in [
        ("hunter2hunter2", "hunter2hunter2\n  token: hunter2again"),
        ("hunter2hunter2", "hunter2hunter2\n  pin: 2222"),
        ("hunter2hunter2", "hunter2: hunter2"),
        ("stringData", "data"),
        ("stringData", "stringdata"),
        ("metadata: {name: key}\nstringData:\n  token: hunter2hunter2", "metadata: {name: Key}\ndata: {a: hunter22}"),
    ] {
        let repo = Repo::with_job(&format!("{TRAIN}---\n{}", secret.replace(from, to)));
        for command in FORMATS {
            let run = repo.muster(command).exits(1).to_string();
            assert!(!run.contains("hunter2") && !run.contains("2222"), "{run}");
        }
    }
}

#[test]
fn a_value_from_a_flag_stays_hidden_even_where_it_is_cut_short() {
    let repo = Repo::new();
    repo.write(
        "job.yaml.j2",
        format!(
            "{TRAIN}              imagePullPolicy: {{{{ key }}}}\n              ports: [{{containerPort: $PORT}}]\n"
        ),
    );
    let long = "hunter2".repeat(20);
    for command in FORMATS {
        let run = repo.muster(&format!("{command} --set key={long} --var PORT=swordfish")).exits(1).to_string();
        assert!(run.contains("***") && !run.contains("hunter2") && !run.contains("swordfish"), "{run}");
    }
}

const PRIVATE: &str = "not-for-reviewers";

#[track_caller]
fn assert_hidden(repo: &Repo, arguments: &[&str]) -> String {
    let run = Run::of(muster_command(repo.root(), "").args(arguments), "").to_string();
    assert!(!run.contains(PRIVATE) && !run.contains("bm90LWZvci1yZXZpZXdlcn"), "{run}");
    run
}

#[test]
fn a_private_value_is_in_no_diff_however_yaml_spells_it() {
    let repo = Repo::with_job(TRAIN);
    repo.write("muster.toml", "paths = ['job.yaml']\nout = 'out'\nemit = 'jobs'").muster("render").exits(0);
    committed(&repo).write("job.yaml", format!("{TRAIN}              env: [{{name: KEY, value: \"${{KEY}}\"}}]\n"));
    repo.write("local.env", format!("export KEY='{PRIVATE}' # Not in Git.\n"));
    let given = ["", "\n", "\nsecond-line", "\\\\x"].map(|end| format!("--var=KEY={PRIVATE}{end}"));
    for source in given.iter().map(String::as_str).chain(["--var-file=local.env"]) {
        for command in [&["render", "--check"][..], &["plan", "--base=main"], &["plan", "--base=main", "--format=json"]]
        {
            assert!(assert_hidden(&repo, &[command, &[source]].concat()).contains("***"));
        }
    }
    repo.git("add local.env");
    repo.muster("plan --base main --var-file local.env").says(PRIVATE);
}

#[test]
fn a_secret_that_is_not_in_git_is_not_written_to_the_folder() {
    let secret =
        |value: &str| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{t: '{value}'}}}}");
    let repo = Repo::new();
    committed(repo.write("jobs/job.yaml", TRAIN).write("muster.toml", "paths = ['jobs']\nout = 'out'"));
    repo.write("jobs/secret.yaml", secret(PRIVATE));
    assert!(assert_hidden(&repo, &["render"]).contains("error[untracked-secret]") && !repo.path("out").exists());
    repo.write("jobs/secret.yaml", secret("{{ .CommonLabels }}")).muster("render").exits(1).says("untracked-secret");
    repo.write("jobs/secret.yaml", secret("${TOKEN}")).git("add jobs");
    repo.muster("render --var TOKEN=abc").exits(1).says("untracked-secret");
    repo.write("jobs/secret.yaml", secret("public")).muster("render").exits(0);
}

#[test]
#[ignore = "needs kustomize and helm"]
fn nor_does_a_secret_show_in_what_builds_it() {
    let patch = format!(
        "patches:\n- patch: |\n    apiVersion: v1\n    kind: Secret\n    metadata: {{name: s}}\n    stringData: {{t: {PRIVATE}}}"
    );
    let literal = format!("secretGenerator: [{{name: s, literals: ['TOKEN: {PRIVATE}']}}]");
    let repo = Repo::new();
    repo.write("k/job.yaml", TRAIN).write("k/s.env", format!("TOKEN {PRIVATE}\n"));
    for fault in [&literal, &patch, "secretGenerator: [{name: s, envs: [s.env]}]"] {
        repo.write("k/kustomization.yaml", format!("resources: [job.yaml]\n{fault}\n"));
        for format in ["human", "json", "sarif"] {
            assert_hidden(&repo, &["check", "-k", "k", "--format", format]);
        }
    }
    repo.write("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}")
        .write("c/values.yaml", format!("workers: -1\nhub: {PRIVATE}\n"))
        .write("c/templates/job.yaml", TRAIN.replace("replicas: 2", "replicas: {{ .Values.workers }}"))
        .write(
            "c/templates/s.yaml",
            "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata:\n  t: {{ .Values.hub | b64enc }}\n",
        );
    assert!(assert_hidden(&repo, &["check", "--chart", "c"]).contains("workers: -1"));
    repo.write("c/values.yaml", format!("hub: {PRIVATE}\nworkers: 1: 2\n"));
    assert!(assert_hidden(&repo, &["check", "--chart", "c"]).contains("hub: ***"));

    repo.write("k/s.env", format!("TOKEN={PRIVATE}\n")).write(".gitignore", "*.env");
    committed(&repo);
    assert!(assert_hidden(&repo, &["render", "-k", "k", "--out", "out"]).contains("error[untracked-secret]"));
}

#[test]
fn nor_is_a_variable_from_an_ignored_file_and_no_diff_shows_what_it_was() {
    let repo = Repo::with_job(&format!("{TRAIN}              env: [{{name: A, value: '${{KEY}}'}}]\n"));
    repo.write("muster.toml", "paths = ['job.yaml']\nout = 'out'\nemit = 'jobs'\nvar-files = ['.env']")
        .write(".gitignore", ".env");
    committed(repo.write(".env", format!("KEY={PRIVATE}")));
    assert!(assert_hidden(&repo, &["render"]).contains("error[untracked-secret]"));
    repo.muster("render --allow untracked-secret").exits(0);
    repo.write(".env", "KEY=another-value");
    assert!(assert_hidden(&repo, &["render", "--check", "--allow=untracked-secret"]).contains("is out of date"));
}

#[test]
fn a_plan_hides_a_token_in_env_and_a_secrets_misspelt_key() {
    let text = format!(
        "{TRAIN}              env: [{{name: HF_TOKEN, value: {PRIVATE}1}}]\n---\n\
         {{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringdata: {{t: {PRIVATE}1}}}}"
    );
    let repo = Repo::with_job(&text);
    let plan =
        committed(&repo).edit("job.yaml", "reviewers1", "reviewers2").muster("plan --base main").says("HF_TOKEN");
    assert!(!plan.stdout.contains(PRIVATE), "{plan}");
}

#[test]
fn an_excerpt_hides_a_comment_in_a_secret_a_broken_block_and_a_token_in_env() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n";
    for text in [
        format!("{TRAIN}---\n{secret}data:\n  a: no-base64! # It is {PRIVATE}.\n"),
        format!("{TRAIN}---\n{secret}stringData:\n  a: |\n      first\n    {PRIVATE}: b\n"),
        format!("{TRAIN}              env: [{{name: HF_TOKEN, value: {PRIVATE}, bogus: 1}}]\n"),
    ] {
        assert!(assert_hidden(&Repo::with_job(&text), &["check"]).contains("***"), "{text}");
    }
}

#[test]
fn a_plan_hides_a_token_in_a_config_map() {
    let settings = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c}}\ndata: {{HF_TOKEN: {PRIVATE}1}}\n");
    let repo = Repo::with_job(&format!("{TRAIN}---\n{settings}"));
    committed(&repo).edit("job.yaml", "reviewers1", "reviewers2");
    assert!(assert_hidden(&repo, &["plan", "--base=main"]).contains("HF_TOKEN"));
}

#[test]
fn no_line_of_an_untracked_values_file_is_shown() {
    let repo = Repo::with_job(TRAIN);
    committed(&repo).write("private.yaml", format!("# {PRIVATE}\npin: x9z\n  {PRIVATE}: *{PRIVATE}\nuser: x9z\n"));
    for arguments in [&["check", "job.yaml", "private.yaml"][..], &["check", "job.yaml", "--values=private.yaml"]] {
        let run = assert_hidden(&repo, arguments);
        assert!(run.contains("private.yaml:") && !run.contains("x9z"), "{run}");
    }
}

#[test]
fn a_token_is_hidden_over_all_its_lines_and_in_a_script() {
    let map =
        |data: &str| format!("{TRAIN}---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c}}\ndata:\n  {data}\n");
    for text in [
        map(&format!("privateKey: |\n    first\n    {PRIVATE}1\n    {PRIVATE}: last")),
        map(&format!("app.yaml: |\n    password: |\n      {PRIVATE}1\n    user: a")),
        map(&format!("a.ini: |\n    password = {PRIVATE}1")),
        map(&format!("a.py: |\n    HF_TOKEN = \"{PRIVATE}1\"")),
        map(&format!("a.json: |\n    {{\"password\" : \"{PRIVATE}1\"}}")),
        map(&format!("run.sh: |\n    export HF_TOKEN=\"{PRIVATE}1\"\n    login --token {PRIVATE}")),
        format!("{TRAIN}              env: [{{value: \"a\\n{PRIVATE}1\\n\", name: HF_TOKEN}}]\n"),
        format!("{TRAIN}              args: [--api-key, {PRIVATE}1]\n"),
    ] {
        let repo = Repo::with_job(&text);
        repo.write("muster.toml", "paths = ['job.yaml']\nout = 'out'\nemit = 'jobs'").muster("render").exits(0);
        committed(&repo).edit("job.yaml", "reviewers1", "reviewers2");
        assert!(assert_hidden(&repo, &["render", "--check"]).contains("***"), "{text}");
        assert_hidden(&repo, &["plan", "--base=main", "--format=json"]);
    }
}

#[test]
fn a_value_from_an_ignored_file_does_not_reach_the_folder_through_a_template() {
    let repo = Repo::new();
    repo.write("jobs/job.yaml.j2", format!("{TRAIN}              args: ['--key={{{{ hub.key }}}}']\n"));
    committed(repo.write("muster.toml", "paths = ['jobs']\nout = 'out'").write(".gitignore", "local/"));
    for file in ["local/values.yaml", "new.yaml"] {
        repo.write(file, format!("hub: {{key: {PRIVATE}}}\n"));
    }
    let run = assert_hidden(&repo, &["render", "--values=local/values.yaml"]);
    assert!(run.contains("error[untracked-secret]") && !repo.path("out").exists(), "{run}");
    repo.muster("render --values new.yaml").exits(0);
    repo.edit("jobs/job.yaml.j2", "hub.key", "stop_token").muster("render --set stop_token=end-of-turn").exits(0);
    repo.edit("jobs/job.yaml.j2", "stop_token", "hub.token");
    assert!(assert_hidden(&repo, &["render", &format!("--set=hub.token={PRIVATE}")]).contains("[untracked-secret]"));
}

#[test]
#[ignore = "needs kustomize and helm"]
fn nor_through_a_chart_or_a_generator() {
    let repo = Repo::new();
    repo.write("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}")
        .write("c/templates/job.yaml", format!("{TRAIN}              args: ['{{{{ .Values.key }}}}']\n"))
        .write("k/job.yaml", TRAIN)
        .write("k/kustomization.yaml", "resources: [job.yaml]\nconfigMapGenerator: [{name: c, envs: [local.env]}]");
    committed(repo.write(".gitignore", "local.*"));
    repo.write("local.yaml", format!("key: {PRIVATE}")).write("k/local.env", format!("KEY={PRIVATE}"));
    for source in ["chart = 'c'\nvalues = ['local.yaml']", "kustomize = 'k'"] {
        repo.write("muster.toml", format!("out = 'out'\n[[sources]]\n{source}"));
        assert!(assert_hidden(&repo, &["render"]).contains("error[untracked-secret]"), "{source}");
    }
}

#[test]
fn a_path_or_a_common_word_is_not_taken_for_a_secret() {
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: 'run: kustomization components'}}";
    let repo = Repo::with_job(&format!("{TRAIN}---\n{secret}"));
    repo.write("components/kustomization.yaml", "resources: [job.yaml, gone.yaml]");
    repo.write("components/job.yaml", TRAIN.replace("name: train", "name: other"));
    let run = repo.muster("check -v --var PART=component").says("components/kustomization.yaml").to_string();
    assert!(!run.contains("***"), "{run}");
}

#[test]
fn a_value_from_outside_the_repo_does_not_reach_the_folder() {
    let (repo, elsewhere) = (Repo::new(), Repo::new());
    repo.write("jobs/job.yaml.j2", format!("{TRAIN}              args: ['--key={{{{ hub.key }}}}']\n"));
    committed(repo.write("muster.toml", "paths = ['jobs']\nout = 'out'"));
    elsewhere.write("values.yaml", format!("hub: {{key: {PRIVATE}}}\n"));
    let run = assert_hidden(&repo, &["render", &format!("--values={}", elsewhere.path("values.yaml").display())]);
    assert!(run.contains("error[untracked-secret]") && !repo.path("out").exists(), "{run}");
}

#[test]
fn a_plan_shows_what_a_tracked_file_gave_at_the_base() {
    let repo = Repo::new();
    repo.write("jobs/job.yaml.j2", format!("{TRAIN}              args: ['${{TAG}}', '{{{{ model }}}}']\n"));
    repo.write("muster.toml", "paths = ['jobs']\nvar-files = ['tags.env']");
    committed(repo.write("tags.env", "TAG=release-one").write("values.yaml", "model: model-one"));
    repo.edit("tags.env", "one", "two").edit("values.yaml", "one", "two");
    repo.muster("plan --base main --values values.yaml").says("release-one").says("model-one");
}

#[test]
fn a_tracked_secret_may_happen_to_have_the_value_of_a_flag() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {debug: '1', host: db.staging.svc}}";
    let repo = Repo::new();
    repo.write("jobs/job.yaml", TRAIN).write("jobs/secret.yaml", secret);
    committed(repo.write("muster.toml", "paths = ['jobs']\nout = 'out'"));
    repo.muster("render --var TAG=1 --var STAGE=staging").exits(0);
    repo.edit("jobs/secret.yaml", "db.staging.svc", "'db.${STAGE}.svc'");
    repo.muster("render --var STAGE=staging").exits(1).says("untracked-secret");
}

#[test]
#[ignore = "needs helm"]
fn the_secret_of_a_fetched_dependency_is_public() {
    let repo = Repo::new();
    repo.write("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}")
        .write("c/templates/job.yaml", TRAIN)
        .write("c/charts/d/Chart.yaml", "{apiVersion: v2, name: d, version: 1.0.0}")
        .write(
            "c/charts/d/templates/s.yaml",
            "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {a: b}\n",
        );
    committed(repo.write(".gitignore", "charts/").write("muster.toml", "out = 'out'\n[[sources]]\nchart = 'c'"));
    repo.muster("render").exits(0).says("secret-s.yaml");
}

#[test]
#[ignore = "needs helm"]
fn a_file_that_a_chart_reads_into_a_secret_must_be_in_git() {
    let secret =
        "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata:\n  a: {{ .Files.Get \"key.pem\" | b64enc }}\n";
    let repo = Repo::new();
    repo.write("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}").write("c/key.pem", PRIVATE);
    repo.write("c/templates/job.yaml", TRAIN).write("c/templates/s.yaml", secret);
    committed(repo.write(".gitignore", "*.pem").write("muster.toml", "out = 'out'\n[[sources]]\nchart = 'c'"));
    assert!(assert_hidden(&repo, &["render"]).contains("error[untracked-secret]") && !repo.path("out").exists());
    repo.edit(
        "c/templates/s.yaml",
        "a: {{ .Files.Get \"key.pem\" | b64enc }}",
        "{{ (.Files.Glob \"*.pem\").AsSecrets }}",
    );
    assert!(assert_hidden(&repo, &["render"]).contains("error[untracked-secret]") && !repo.path("out").exists());
    repo.git("add --force c/key.pem");
    repo.muster("render").exits(0);
}

#[test]
fn what_a_template_imports_from_an_ignored_file_does_not_reach_the_folder() {
    let secret = "{% import '_local.j2' as local %}\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\n\
        stringData:\n  a: {{ local.key }}\n";
    let repo = Repo::new();
    repo.write("jobs/job.yaml", TRAIN).write("jobs/secret.yaml.j2", secret);
    repo.write("jobs/_local.j2", format!("{{% set key = '{PRIVATE}' %}}\n"));
    committed(repo.write(".gitignore", "_local.j2").write("muster.toml", "paths = ['jobs']\nout = 'out'"));
    assert!(assert_hidden(&repo, &["render"]).contains("error[untracked-secret]") && !repo.path("out").exists());
    repo.git("add --force jobs/_local.j2");
    repo.muster("render").exits(0);
}

#[test]
fn an_error_in_the_settings_shows_no_value_of_a_variable() {
    let repo = Repo::with_job(TRAIN);
    for end in ["'\nbroken", ""] {
        repo.write("muster.toml", format!("[vars]\nHF_TOKEN = '{PRIVATE}{end}\n"));
        assert!(assert_hidden(&repo, &["check"]).contains("muster.toml:"));
    }
}

#[test]
fn a_token_may_start_as_a_placeholder_does() {
    for start in ["$2b$", "{AES}"] {
        let repo = Repo::with_job(TRAIN);
        repo.write("muster.toml", "paths = ['job.yaml']\nout = 'out'\nemit = 'jobs'").muster("render").exits(0);
        repo.write("job.yaml", format!("{TRAIN}              env: [{{name: HF_TOKEN, value: '{start}{PRIVATE}'}}]\n"));
        assert!(assert_hidden(&repo, &["render", "--check"]).contains("is out of date"));
    }
}

#[test]
#[ignore = "needs helm"]
fn a_chart_that_fails_does_not_show_what_its_secret_would_hold() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  a: {{ fail .Values.pw }}\n";
    let repo = Repo::new();
    repo.write("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}")
        .write("c/values.yaml", format!("pw: {PRIVATE}"));
    committed(repo.write("c/templates/job.yaml", TRAIN).write("c/templates/s.yaml", secret));
    assert!(assert_hidden(&repo, &["check", "--chart", "c"]).contains("build-failed"));
}

#[test]
#[ignore = "needs helm"]
fn a_chart_that_fails_does_not_show_a_token() {
    let repo = Repo::new();
    repo.write("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}")
        .write("c/values.yaml", format!("password: {PRIVATE}"));
    for call in ["fail .Values.password", "required .Values.password .Values.user"] {
        repo.write("c/templates/job.yaml", format!("{TRAIN}# {{{{ {call} }}}}\n"));
        assert!(assert_hidden(&repo, &["check", "--chart", "c"]).contains("helm says"));
    }
}

#[test]
#[ignore = "needs helm"]
fn a_chart_that_fails_shows_no_value_however_it_reaches_the_complaint() {
    let repo = Repo::new();
    repo.write("c/Chart.yaml", "{apiVersion: v2, name: trainer, version: 1.0.0}")
        .write("c/values.yaml", format!("name: trainer\ndb: {{dsn: {PRIVATE}, note: \"a\\n  {PRIVATE}  b\"}}"));
    let calls = [
        "with .Values.db }}{{ fail (printf \"bad dsn %q\" .dsn) }}{{ end",
        "fail (toYaml .Values)",
        "fail (b64enc .Values.db.dsn)",
        "range .Values.db.note }}{{ end",
    ];
    for call in calls {
        repo.write("c/templates/job.yaml", format!("{TRAIN}# {{{{ {call} }}}}\n"));
        assert!(assert_hidden(&repo, &["check", "--chart", "c"]).contains("trainer/templates/job.yaml"));
    }
    repo.write("c/templates/job.yaml", "{{ if }}").muster("check --chart c").says("correct the template");
}

#[test]
#[ignore = "needs helm"]
fn a_chart_that_fails_shows_no_item_of_a_list_that_an_app_sets() {
    let repo = Repo::new();
    repo.write("c/Chart.yaml", "{apiVersion: v2, name: trainer, version: 1.0.0}");
    repo.write("c/templates/job.yaml", format!("{TRAIN}# {{{{ fail (toYaml .Values) }}}}\n"));
    let header = "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: a}";
    for parameters in [
        format!("{{name: 'users[0].dsn', value: {PRIVATE}}}, {{name: 'users[1].dsn', value: b}}"),
        format!("{{name: dsns, value: '{{a,{PRIVATE}}}'}}"),
    ] {
        let source =
            format!("{{repoURL: 'https://example.com/ml.git', path: c, helm: {{parameters: [{parameters}]}}}}");
        repo.write("app.yaml", format!("{header}\nspec: {{project: a, destination: {{name: a}}, source: {source}}}\n"));
        assert!(assert_hidden(&repo, &["check"]).contains("helm says"));
    }
}

#[test]
#[ignore = "needs helm"]
fn a_value_for_the_secret_of_a_release_that_fails_is_not_shown_beside_the_finding_of_another() {
    let repo = Repo::new();
    repo.write("c/Chart.yaml", "{apiVersion: v2, name: trainer, version: 1.0.0}");
    repo.write("c/templates/job.yaml", TRAIN.replacen("replicas: 2", "replicas: {{ .Values.count }}", 1));
    let secret = "kind: Secret\nmetadata: {name: {{ fail \"no name\" }}}\nstringData:\n  dsn: {{ .Values.dsn }}";
    repo.write("c/templates/secret.yaml", format!("{{{{ if .Values.prod }}}}\n{secret}\n{{{{ end }}}}\n"));
    repo.write("c/values.yaml", format!("dsn: {PRIVATE}\ncount: -2\n"));
    repo.write("runs/dev.yaml", "prod: false").write("runs/prod.yaml", "prod: true");
    repo.write("muster.toml", "[[sources]]\nchart = 'c'\neach = 'runs/*.yaml'");
    assert!(assert_hidden(&repo, &["check"]).contains("count: -2"));
}

#[test]
fn a_rendered_token_in_capitals_is_no_placeholder() {
    for start in ["$", "{"] {
        let map =
            format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c}}\ndata: {{token: '{start}AB12CD34'}}\n");
        let repo = Repo::with_job(&format!("{TRAIN}---\n{map}"));
        repo.write("muster.toml", "paths = ['job.yaml']\nout = 'out'\nemit = 'jobs'").muster("render").exits(0);
        let run = repo.edit("job.yaml", "CD34", "CD56").muster("render --check").says("***").to_string();
        assert!(!run.contains("AB12"), "{run}");
    }
}

#[test]
#[ignore = "needs helm"]
fn a_chart_that_fails_shows_no_number_as_go_spells_it() {
    let repo = Repo::new();
    repo.write("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");
    for number in ["123456789012", "1234567890123456789", "0.0000123456789"] {
        repo.write("c/values.yaml", format!("pin: {number}"));
        for call in ["toString .Values.pin", "toJson .Values", "printf \"%d\" .Values.pin"] {
            repo.write("c/templates/job.yaml", format!("{TRAIN}# {{{{ fail ({call}) }}}}\n"));
            let said = repo.muster("check --chart c").says("helm says").to_string();
            assert!(!said.contains("23456789"), "{said}");
        }
    }
}
