//! What goes wrong when Argo CD or Flux applies a job again and again, just as it is written.

use crate::apps::marks::{self, SYNC_OPTIONS, is_create_only};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::source::Located;
use crate::base::words;
use crate::deliver::contested::{self, Rival};
use crate::deliver::hooks;
use crate::job::{Job, JobObject};
use crate::rules::Subject;
use crate::yaml::{Node, Path, Step};

rules! {
    /// A job deletes itself when it has finished, so the next sync runs it again.
    ///
    /// Argo CD and Flux create whatever is in Git and missing from the cluster. With `ttlSecondsAfterFinished` the job
    /// runs, goes and comes back for ever. Remove the field, and remove the job from Git when it has finished. Where
    /// muster delivers the job, it leaves the field out, so the finished job stays. It is an error there for a
    /// RayJob that deletes itself, a SparkApplication and a Workflow, which muster delivers as they are.
    pub TTL_RERUNS_JOB = "ttl-reruns-job", Delivery, Warning;

    /// A job has Argo CD's options `Force=true` and `Replace=true`, so every sync starts it again.
    ///
    /// Argo CD deletes and creates such an object whenever anything in its app is synced, edited or not. Remove the
    /// options, or add `ApplyOutOfSyncOnly=true` to the app. It is an error where muster delivers the job.
    SYNC_RESTARTS_JOB = "sync-restarts-job", Delivery, Warning;

    /// A job writes out a field that Kueue or an autoscaler changes, so each sync sets it back.
    ///
    /// Kueue clears `suspend` when it admits a job, and a sync that sets it again stops the Pods. An autoscaler's count is
    /// undone in the same way. Remove the field, or list it under the Application's `ignoreDifferences`. Where muster
    /// delivers the job, it leaves the field out.
    SYNC_UNDOES_FIELD = "sync-undoes-field", Delivery, Warning;

    /// A job object leaves out a default that its webhook writes, so a second apply is refused.
    ///
    /// The webhook fills in the field only when the job is created. The next client-side apply, which is Argo CD's
    /// default, takes it away again, and the field may not change. Write the value into the job. Where muster delivers
    /// the job, it does that itself.
    SECOND_APPLY_REFUSED = "second-apply-refused", Delivery, Warning;
}

/// `app` is the Application, Kustomization or HelmRelease that applies the job.
pub fn check_applied_as_written(subject: &Subject, app: &Node, findings: &mut Findings) {
    let Subject { job, inventory, settings, .. } = *subject;
    let needs = job.operator.job_object(job);
    let is_hook = hooks::is_made_for_each_sync(job, Some(app), settings);
    report_contested(job, contested::of_job(job, &needs, &inventory.repo, is_hook), app, Severity::Warning, findings);
    if !is_hook {
        check_kept_fields(subject, app, Severity::Warning, findings);
    }
    if !is_hook && takes_defaults_away(app, job, &needs) {
        check_defaults(job, &needs, findings);
    }
}

/// Judges the fields and marks that stay in the job even if muster delivers it. `app` is null if it is not known, and
/// `rerun` is the level of a finding that the job would run again.
pub fn check_kept_fields(
    Subject { job, settings, .. }: &Subject,
    app: &Node,
    rerun: Severity,
    findings: &mut Findings,
) {
    report_contested(job, contested::lasting(job), app, rerun, findings);
    let is_under_argo_cd = matches!(app.kind(), "" | "Application");
    if is_under_argo_cd
        && marks::is_made_again_by_argo_cd([job.root(); 2], app)
        && marks::applies_unchanged(app)
        && !job.is_chore(&settings.accelerators)
    {
        let message = "with `Force` and `Replace`, each sync of the app deletes the job and starts it again";
        let help = "remove both, which restarts it one last time; with `on-edit = \"auto\"`, muster replaces a job only when it is edited";
        findings.report(&SYNC_RESTARTS_JOB, &job.root().annotations()[SYNC_OPTIONS], message, help).severity(rerun);
    }
}

fn report_contested(job: &Job, fields: Vec<(Path, Rival)>, app: &Node, rerun: Severity, findings: &mut Findings) {
    for (path, rival) in fields {
        let (rule, message, help) = match rival {
            Rival::TimeToLive => (
                &TTL_RERUNS_JOB,
                "the finished job is deleted, and the next sync then runs it again",
                "remove this, and remove the job from Git when it has finished",
            ),
            _ if !restores(app, job.root(), &path) => continue,
            Rival::Kueue => (
                &SYNC_UNDOES_FIELD,
                "Kueue changes `suspend` to start the job, and each sync sets it back, which stops the Pods",
                "remove it; Kueue holds a job in its queue by itself",
            ),
            Rival::PartialAdmission => (
                &SYNC_UNDOES_FIELD,
                "Kueue may lower this count to admit the job, and then refuses each sync that sets it back",
                "have the sync ignore it, as with Argo CD's `ignoreDifferences`, or remove `job-min-parallelism`",
            ),
            Rival::Autoscaler => (
                &SYNC_UNDOES_FIELD,
                "an autoscaler changes this count, and each sync sets it back",
                "remove it, or have the sync ignore it, as with Argo CD's `ignoreDifferences`",
            ),
        };
        let severity = if rival == Rival::TimeToLive { rerun } else { Severity::Warning };
        findings.report(rule, job.root().at(&path.0), message, help).severity(severity);
    }
}

/// Whether a sync sets a field back once the cluster has changed it.
fn restores(app: &Node, job: &Node, path: &Path) -> bool {
    let names_field = |expression: &Node| {
        let last = expression.str().rsplit(['/', '.']).next().unwrap_or_default().trim_end_matches(['[', ']', '?']);
        path.keys().contains(&last)
    };
    let covers = |rule: &Node, target: &Node, lists: &[&str]| {
        let matches = |key: &str, own: &str| ["", "*", own].contains(&target[key].str());
        let is_listed = lists.iter().flat_map(|list| rule[*list].items()).any(names_field);
        matches("kind", job.kind())
            && matches("name", job.name())
            && (is_listed || !rule["managedFieldsManagers"].is_empty())
    };
    match app.kind() {
        "Kustomization" => !is_create_only(job),
        "HelmRelease" => {
            let drift = &app["spec"]["driftDetection"];
            drift["mode"].str() == "enabled"
                && !drift["ignore"].items().iter().any(|rule| covers(rule, &rule["target"], &["paths"]))
        }
        _ => !app["spec"]["ignoreDifferences"]
            .items()
            .iter()
            .any(|rule| covers(rule, rule, &["jsonPointers", "jqPathExpressions"])),
    }
}

/// Helm sends only what has changed, and a server-side apply merges the lists whose items have a key.
fn takes_defaults_away(app: &Node, job: &Job, needs: &JobObject) -> bool {
    let is_server_side = marks::is_applied_server_side(job.root(), app);
    app.kind() != "HelmRelease" && !is_create_only(job.root()) && (!is_server_side || needs.has_atomic_lists)
}

fn check_defaults(job: &Job, needs: &JobObject, findings: &mut Findings) {
    // An apply takes away only what lies in a list, and a claim is no default.
    let is_in_list = |path: &Path| path.0.iter().any(|step| matches!(step, Step::Index(_)));
    let mut defaults =
        needs.writes.iter().filter(|(path, _)| is_in_list(path) && !path.keys().contains(&"volumes")).peekable();
    let Some((_, way)) = defaults.peek().and_then(|(path, _)| path.0.split_last()) else { return };
    let mut fields: Vec<_> = defaults
        .filter_map(|(path, value)| {
            Some(format!("`{}: {}`", path.keys().last()?, words::excerpt(&value.scalar_text()?)))
        })
        .collect();
    fields.sort();
    fields.dedup();
    findings.report(
        &SECOND_APPLY_REFUSED,
        job.root().at(way).span(),
        "the webhook fills in fields here, and refuses a later apply that leaves them out",
        format!(
            "add {} wherever the job lacks it; that changes nothing in a job that runs",
            words::series(fields, "and")
        ),
    );
}
