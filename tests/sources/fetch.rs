//! `--fetch`, against a server of files on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use serde_json::json;
use sha2::{Digest, Sha256};

use super::JOB;
use super::apps::{URL, application, platform};
use crate::delivery::committed;
use crate::support::{Repo, Run, muster_command};

const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold("sha256:".into(), |text: String, byte| text + &format!("{byte:02x}"))
}

struct Server {
    files: Repo,
    url: String,
    requests: Arc<AtomicUsize>,
    /// The user's home, which holds the cache.
    home: Repo,
}

impl Server {
    fn start(files: Repo) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (requests, root) = (Arc::new(AtomicUsize::new(0)), files.root().to_owned());
        let counted = requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                counted.fetch_add(1, Ordering::SeqCst);
                let head: Vec<_> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
                let path = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default();
                let body = std::fs::read(root.join(path.trim_start_matches('/')));
                let (status, body) = body.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
                let mut answer = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n", body.len());
                if path.contains("/manifests/") {
                    answer += &format!("Content-Type: {OCI_MANIFEST}\r\nDocker-Content-Digest: {}\r\n", digest(&body));
                }
                let body = if head.first().is_some_and(|line| line.starts_with("HEAD")) { &[][..] } else { &body };
                let _ = stream.write_all(&[answer.as_bytes(), b"Connection: close\r\n\r\n", body].concat());
            }
        });
        Self { files, url, requests, home: Repo::new() }
    }

    /// With the chart `train` in a Helm repository.
    fn of_charts() -> Self {
        let server = Self::start(platform());
        server.publish();
        server
    }

    fn publish(&self) {
        for arguments in [&["package", "train"][..], &["repo", "index", "."]] {
            Run::of(Command::new("helm").args(arguments).current_dir(self.files.root()), "").exits(0);
        }
    }

    /// Serves the packaged chart as a registry does, under `charts/train`. Returns the digest of its manifest.
    fn push(&self) -> String {
        let blob = |media_type: &str, bytes: &[u8]| {
            self.files.write(&format!("v2/charts/train/blobs/{}", digest(bytes)), bytes);
            json!({ "mediaType": media_type, "digest": digest(bytes), "size": bytes.len() })
        };
        let archive = std::fs::read(self.files.path("train-1.0.0.tgz")).unwrap();
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": OCI_MANIFEST,
            "config": blob("application/vnd.cncf.helm.config.v1+json", br#"{"apiVersion":"v2","name":"train","version":"1.0.0"}"#),
            "layers": [blob("application/vnd.cncf.helm.chart.content.v1.tar+gzip", &archive)],
        });
        let (manifest, tags) = (manifest.to_string(), json!({ "name": "charts/train", "tags": ["1.0.0"] }));
        let pin = digest(manifest.as_bytes());
        self.files.write("v2/charts/train/tags/list", tags.to_string());
        for reference in ["1.0.0", &pin] {
            self.files.write(&format!("v2/charts/train/manifests/{reference}"), &manifest);
        }
        pin
    }

    fn muster(&self, repo: &Repo, arguments: &str) -> Run {
        Run::of(muster_command(repo.root(), arguments).env("HOME", self.home.root()), "")
    }

    /// Runs muster, which must not call the server.
    #[track_caller]
    fn offline(&self, repo: &Repo, arguments: &str) -> Run {
        let before = self.requests.load(Ordering::SeqCst);
        let run = self.muster(repo, arguments);
        assert_eq!(self.requests.load(Ordering::SeqCst), before, "{run}");
        run
    }

    /// The command fails until it has fetched once, and then says `words` with no connection.
    #[track_caller]
    fn is_needed_once(&self, repo: &Repo, command: &str, words: &str) {
        self.offline(repo, command).exits(1).says("--fetch");
        self.muster(repo, &format!("{command} --fetch")).exits(0).says(words);
        self.offline(repo, command).exits(0).says(words);
    }
}

#[test]
#[ignore = "needs helm"]
fn the_chart_of_an_application_is_fetched_once_and_judged_with_its_values() {
    let (server, repo) = (Server::of_charts(), Repo::new());
    let source = "chart: train\ntargetRevision: 1.0.0\nhelm:\n  valuesObject:\n    workers: 7";
    repo.write("app.yaml", application("a", source).replace(URL, &server.url));
    server.is_needed_once(&repo, "render --target a", "replicas: 7");
    repo.edit("app.yaml", "workers: 7", "memory: 4GB");
    server.offline(&repo, "check --fetch --format concise").exits(1).says("app.yaml:13:");
    repo.edit("app.yaml", "1.0.0", "9.0.0");
    server.muster(&repo, "render --target a --fetch").exits(1).says("cannot fetch the chart `train`");
}

#[test]
#[ignore = "needs helm"]
fn a_range_of_versions_moves_only_when_it_is_fetched_again() {
    let (server, repo) = (Server::of_charts(), Repo::new());
    let source = format!(
        "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {{name: charts}}, spec: {{url: '{}'}}}}",
        server.url
    );
    let release = "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: a, namespace: ml}, \
                   spec: {chart: {spec: {chart: train, version: 1.x, sourceRef: {kind: HelmRepository, name: charts}}}}}";
    repo.write("sources/charts.yaml", source).write("release.yaml", release);
    server.is_needed_once(&repo, "render --target a", "replicas: 3");
    server.files.edit("train/Chart.yaml", "1.0.0", "1.1.0").edit("train/values.yaml", "workers: 3", "workers: 5");
    server.publish();
    server.offline(&repo, "render --target a").says("replicas: 3");
    server.muster(&repo, "render --target a --fetch").says("replicas: 5");
}

#[test]
#[ignore = "needs helm and kustomize"]
fn dependencies_and_the_charts_of_a_kustomization_are_fetched_without_a_write_to_the_repo() {
    let chart =
        |server: &Server, address: &str| format!("{{name: train, version: 1.0.0, {address}: '{}'}}", server.url);
    let (server, repo) = (Server::of_charts(), Repo::new());
    let manifest =
        format!("{{apiVersion: v2, name: all, version: 1.0.0, dependencies: [{}]}}", chart(&server, "repository"));
    repo.write("all/Chart.yaml", manifest).write("all/values.yaml", "train: {workers: 6}");
    server.is_needed_once(&repo, "render --chart all --emit jobs", "replicas: 6");

    let server = Server::of_charts();
    let entry = chart(&server, "releaseName: a, valuesInline: {workers: 9}, repo");
    repo.write("overlay/kustomization.yaml", format!("helmCharts: [{entry}]"));
    server.is_needed_once(&repo, "render -k overlay --emit jobs", "replicas: 9");
    assert_eq!(
        crate::support::files_under(repo.root()),
        ["all/Chart.yaml", "all/values.yaml", "overlay/kustomization.yaml"]
    );
}

#[test]
#[ignore = "needs kustomize"]
fn remote_bases_files_and_repos_are_fetched() {
    let (upstream, files) = (Repo::new(), Repo::with_job(JOB));
    upstream.write("base/job.yaml", JOB).write("base/kustomization.yaml", "{resources: [job.yaml], nameSuffix: -base}");
    committed(&upstream).git("tag v1");
    files.git(&format!("clone --quiet --bare {} ml/jobs.git", upstream.root().display()));
    files.git("-C ml/jobs.git update-server-info");
    let (server, repo) = (Server::start(files), Repo::new());
    for (address, name) in [("ml/jobs.git//base?ref=v1", "name: a-train-base"), ("job.yaml", "name: a-train\n")] {
        repo.write(
            "overlay/kustomization.yaml",
            format!("{{resources: ['{}/{address}'], namePrefix: a-}}", server.url),
        );
        server.is_needed_once(&repo, "render -k overlay --emit jobs", name);
    }
    let repo = platform();
    repo.write("app.yaml", application("a", "path: base").replace(URL, &format!("{}/ml/jobs.git", server.url)));
    server.is_needed_once(&repo, "render --target a", "name: train-base");
}

#[test]
#[ignore = "needs helm and kustomize"]
fn no_build_opens_an_address_that_its_files_name() {
    let server = Server::start(Repo::new());
    let url = &server.url;
    let schemas = [
        format!(r#"{{"$ref": "{url}/a.json"}}"#),
        format!(r#"{{"$schema": "{url}/a.json"}}"#),
        format!(r#"{{"$id": "{url}/a.json", "properties": {{"workers": {{"\u0024ref": "b.json"}}}}}}"#),
    ];
    for schema in schemas {
        server.offline(platform().write("train/values.schema.json", schema), "check").exits(0).says("Checked 1 job");
    }
    let plugins = [
        ("transformers", format!("kind: PatchTransformer, path: '{url}/a.yaml'")),
        ("transformers", format!("kind: PatchStrategicMergeTransformer, paths: ['{url}/a.yaml']")),
        ("transformers", format!("kind: ReplacementTransformer, replacements: [{{path: '{url}/a.yaml'}}]")),
        ("generators", format!("kind: ConfigMapGenerator, files: ['a={url}/a']")),
    ];
    for (field, plugin) in plugins {
        let plugin = format!("{{apiVersion: builtin, metadata: {{name: a}}, {plugin}}}");
        let list = format!("{{apiVersion: v1, kind: List, items: [{plugin}]}}");
        for entry in ["plugin.yaml".into(), "list.yaml".into(), "plugins".into(), format!("\"{plugin}\"")] {
            let repo = Repo::with_job(JOB);
            repo.write("plugin.yaml", &plugin).write("list.yaml", &list);
            repo.write("plugins/kustomization.yaml", "resources: [a.yaml]").write("plugins/a.yaml", &plugin);
            repo.write("kustomization.yaml", format!("{{resources: [job.yaml], {field}: [{entry}]}}"));
            server.offline(&repo, "render -k .").exits(1).says("remote");
        }
    }
}

#[test]
#[ignore = "needs helm"]
fn a_chart_is_fetched_from_a_registry_by_its_tag_its_digest_or_a_range() {
    let server = Server::of_charts();
    let (pin, registry) = (server.push(), server.url.replace("http://", "oci://"));
    let repo_with = |kind: &str, spec: serde_json::Value, chart: &str| {
        let repo = Repo::new();
        let source = json!({ "apiVersion": "source.toolkit.fluxcd.io/v1", "kind": kind, "metadata": { "name": "charts" }, "spec": spec });
        let release = "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: a, namespace: ml}, spec: {CHART}}";
        repo.write("source.yaml", source.to_string()).write("release.yaml", release.replace("CHART", chart));
        repo
    };
    let spec = json!({ "type": "oci", "url": format!("{registry}/charts"), "insecure": true });
    let chart = "chart: {spec: {chart: train, version: 1.x, sourceRef: {kind: HelmRepository, name: charts}}}";
    server.is_needed_once(&repo_with("HelmRepository", spec, chart), "render --target a", "replicas: 3");

    let by_reference = |reference: serde_json::Value| {
        let spec = json!({ "url": format!("{registry}/charts/train"), "ref": reference, "insecure": true });
        repo_with("OCIRepository", spec, "chartRef: {kind: OCIRepository, name: charts}")
    };
    for reference in [json!({ "tag": "1.0.0" }), json!({ "digest": pin })] {
        server.is_needed_once(&by_reference(reference), "render --target a", "replicas: 3");
    }
    let missing = by_reference(json!({ "tag": "9.0.0" }));
    server.muster(&missing, "render --target a --fetch").exits(1).says("cannot fetch the chart `train`");
}

#[test]
fn a_fetch_removes_what_has_gone_unused_once_the_cache_is_over_its_limit() {
    let (upstream, files) = (Repo::new(), Repo::new());
    committed(upstream.write("base/job.yaml", JOB));
    files.git(&format!("clone --quiet --bare {} jobs.git", upstream.root().display()));
    files.git("-C jobs.git update-server-info");
    let (server, repo) = (Server::start(files), platform());
    repo.write("app.yaml", application("a", "path: base").replace(URL, &format!("{}/jobs.git", server.url)));
    // These files are sparse, and take no room.
    let entries = [("a", 1), ("b", 30)].map(|(digit, days)| {
        let name = format!(".cache/muster/fetched/{}", digit.repeat(40));
        let file = std::fs::File::create(server.home.write(&name, "").path(&name)).unwrap();
        file.set_len(1500 << 20).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(days * 24 * 3600)).unwrap();
        server.home.path(&name)
    });
    server.is_needed_once(&repo, "render --target a", "name: train");
    assert_eq!(entries.map(|path| path.exists()), [true, false]);
}

#[test]
fn a_repo_is_fetched_through_the_ssh_command_of_the_user() {
    let (upstream, home, repo) = (Repo::new(), Repo::new(), platform());
    committed(upstream.write("base/job.yaml", JOB));
    home.git(&format!("clone --quiet --bare {} jobs.git", upstream.root().display()));
    // It stands for ssh, and runs Git's command at home with no connection.
    home.write("ssh.sh", "cd \"$HOME\" && echo \"$1\" >> logins && eval \"git ${2#git-}\"");
    repo.write("app.yaml", application("a", "path: base").replace(URL, "git@127.0.0.1:jobs.git"));
    let muster = |arguments: &str| {
        let mut command = muster_command(repo.root(), arguments);
        command.env("HOME", home.root()).env("GIT_SSH_VARIANT", "simple");
        Run::of(command.env("GIT_SSH_COMMAND", format!("sh {}", home.path("ssh.sh").display())), "")
    };
    muster("render --target a").exits(1).says("--fetch");
    muster("render --target a --fetch").exits(0).says("name: train");
    muster("render --target a").exits(0).says("name: train");
    assert_eq!(home.read("logins"), "git@127.0.0.1\n");
}

#[test]
#[ignore = "needs helm"]
fn a_damaged_chart_is_fetched_again_into_a_private_folder() {
    let (server, repo) = (Server::of_charts(), Repo::new());
    repo.write("app.yaml", application("a", "chart: train\ntargetRevision: 1.0.0").replace(URL, &server.url));
    server.muster(&repo, "render --target a --fetch").exits(0);
    let folder = server.home.path(".cache/muster/fetched");
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&folder.metadata().unwrap()) & 0o777, 0o700);
    for name in crate::support::files_under(&folder) {
        std::fs::write(folder.join(name), "short").unwrap();
    }
    server.offline(&repo, "render --target a").exits(1).says("--fetch");
    server.muster(&repo, "render --target a --fetch").exits(0).says("replicas: 3");
}

#[test]
fn a_fetched_repo_is_kept_with_no_secret_in_the_clear_and_is_fetched_again_if_damaged() {
    let (upstream, files, repo, scratch) = (Repo::new(), Repo::new(), platform(), Repo::new());
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: sesame}}";
    committed(upstream.write("base/job.yaml", JOB).write("base/private.yaml", secret));
    let commit = upstream.git("rev-parse HEAD").stdout;
    files.git(&format!("clone --quiet --bare {} jobs.git", upstream.root().display()));
    files.git("-C jobs.git update-server-info");
    let server = Server::start(files);
    let url = format!("{}/jobs.git", server.url.replace("://", "://user:password@"));
    repo.write("app.yaml", application("a", &format!("path: base\ntargetRevision: {commit}")).replace(URL, &url));
    let muster = |arguments: &str| {
        let mut command = muster_command(repo.root(), arguments);
        Run::of(command.env("HOME", server.home.root()).env("TMPDIR", scratch.root()), "")
    };
    muster("render --target a --fetch").exits(0).says("sesame");
    assert_eq!(scratch.root().read_dir().unwrap().count(), 0);

    let folder = server.home.path(".cache/muster/fetched");
    let [name] = &crate::support::files_under(&folder)[..] else { panic!("there is not one entry") };
    let mut bytes = std::fs::read(folder.join(name)).unwrap();
    for word in ["sesame", "private", "password"] {
        assert!(!String::from_utf8_lossy(&bytes).contains(word), "{word}");
    }
    bytes[100] ^= 1;
    std::fs::write(folder.join(name), bytes).unwrap();
    muster("render --target a").exits(1).says("damaged");
    muster("render --target a --fetch").exits(0).says("sesame");
}

#[test]
#[ignore = "needs helm"]
fn a_failed_fetch_shows_no_login() {
    let (server, repo) = (Server::start(Repo::new()), Repo::new());
    let url = server.url.replace("://", "://user:sesame@");
    repo.write("app.yaml", application("a", "chart: train\ntargetRevision: 1.0.0").replace(URL, &url));
    let run = server.muster(&repo, "check --target a --fetch --format concise").says("cannot fetch");
    assert!(!run.to_string().contains("sesame"), "{run}");
}
