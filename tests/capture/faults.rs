//! A server that misbehaves.

use super::mock::{ALWAYS, Fault, Mock};
use super::names;
use crate::support::{Repo, Run, files_under};

const LAST_PAGE: &str = "/pods?limit=500&continue=4";

#[track_caller]
fn assert_complete(mock: &Mock) {
    assert_eq!(names(&mock.snapshot()["pods"]), ["a", "b", "c", "d", "e"]);
}

/// A capture that must fail, and must leave the earlier file and its folder as they were.
#[track_caller]
fn failure(mock: &Mock, flags: &str) -> Run {
    let repo = Repo::new();
    repo.write("cluster/now.json", "the earlier snapshot");
    let run = mock.muster(&repo, &format!("snapshot -o cluster/now.json {flags}")).exits(2);
    assert_eq!(repo.read("cluster/now.json"), "the earlier snapshot");
    assert_eq!(files_under(&repo.path("cluster")), ["now.json"]);
    run
}

fn always(requests_with: &str, fault: Fault) -> Mock {
    Mock::small_cluster().failing(requests_with, fault, ALWAYS)
}

#[test]
fn an_expired_list_starts_again_and_forgets_its_earlier_pages() {
    let gone = r#"{"kind": "PodList", "apiVersion": "v1", "metadata": {"continue": "old"}, "items": [{"metadata": {"name": "gone"}}]}"#;
    let mock = Mock::small_cluster().failing("/pods", Fault::Body(gone.into()), 1);
    assert_complete(&mock.failing("continue=old", Fault::Status(410), 1));
}

#[test]
fn a_list_that_always_expires_is_given_up() {
    failure(&always(LAST_PAGE, Fault::Status(410)), "").says("the list of pods expired 4 times");
}

#[test]
fn a_busy_server_is_asked_for_the_same_page_again() {
    let mock = Mock::small_cluster().failing(LAST_PAGE, Fault::Busy(1), 1).failing(LAST_PAGE, Fault::Busy(0), 4);
    assert_complete(&mock);
    assert_eq!((mock.requests_with("/pods?limit=500 "), mock.requests_with(LAST_PAGE)), (1, 6));
}

#[test]
fn a_server_that_stays_busy_or_asks_for_an_hour_is_given_up() {
    for (seconds, tries) in [(0, 10), (3600, 1)] {
        let mock = always(LAST_PAGE, Fault::Busy(seconds));
        failure(&mock, "").says("429 Too Many Requests").says("less busy");
        assert_eq!(mock.requests_with(LAST_PAGE), tries);
    }
}

#[test]
fn a_cut_connection_or_a_server_error_is_tried_three_times() {
    for (fault, message) in [(Fault::Cut, "cannot talk to 127.0.0.1:"), (Fault::Status(500), "cannot list pods")] {
        assert_complete(&Mock::small_cluster().failing(LAST_PAGE, fault.clone(), 2));
        failure(&Mock::small_cluster().failing(LAST_PAGE, fault, 3), "").says(message);
    }
}

#[test]
fn a_stall_before_or_inside_an_answer_times_out() {
    failure(&always("/version", Fault::Silence), "--request-timeout 300ms").says("/version within 300ms");
    failure(&always(LAST_PAGE, Fault::Stall), "--request-timeout 3s").says("did not answer for /api/v1/pods within 3s");
}

#[test]
fn forbidden_nodes_or_pods_name_the_permission() {
    for (request, resource) in [("/nodes", "nodes"), ("/pods", "pods"), (LAST_PAGE, "pods")] {
        failure(&always(request, Fault::Status(403)), "")
            .says(&format!("the permission to `list` `{resource}` across the cluster is missing"))
            .says("deploy/snapshot/rbac.yaml");
    }
}

#[test]
fn an_expired_login_says_so() {
    failure(&always("/", Fault::Status(401)), "").says("401 Unauthorized").says("log in again");
}

#[test]
fn a_broken_optional_resource_is_not_taken_for_an_absent_one() {
    failure(&always("/queues", Fault::Status(500)), "").says("cannot list queues.scheduling.volcano.sh");
    failure(&always("/v1beta1 ", Fault::Status(500)), "").says("cannot read /apis/scheduling.volcano.sh/v1beta1");
}

#[test]
fn an_answer_that_is_no_list_is_not_taken_for_an_empty_one() {
    let endless = r#"{"kind": "PodList", "metadata": {"continue": "again"}, "items": []}"#;
    let half = r#"{"kind": "PodList", "items": ["#;
    for body in ["", "{}", "<html>Sign in</html>", r#"{"kind": "Status"}"#, half, endless] {
        failure(&always("/pods", Fault::Body(body.into())), "").says("gives for pods: ");
    }
}

#[test]
fn an_output_that_cannot_be_written_is_reported() {
    let repo = Repo::new();
    repo.write("cluster", "a file");
    Mock::small_cluster().muster(&repo, "snapshot -o cluster/now.json").exits(2).says("cannot write cluster/now.json");
}
