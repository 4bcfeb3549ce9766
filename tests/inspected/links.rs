//! A job against the Services and queues beside it.

use super::others::DEPLOYMENT;
use crate::support::Repo;

fn with_service(metadata: &str, selector: &str, job: &str) -> Vec<String> {
    let service = format!(
        "apiVersion: v1\nkind: Service\nmetadata: {{{metadata}}}\nspec: {{selector: {{{selector}}}, ports: [{{port: 8000}}]}}"
    );
    Repo::with_job(&format!("{job}---\n{service}\n")).findings("")
}

#[test]
fn a_service_that_nearly_selects_a_job_is_reported_and_a_strangers_is_not() {
    for (metadata, selector, is_reported) in [
        ("name: api", "app: chat", false),
        ("name: api", "app: caht", true),
        ("name: api", "app: chat, tier: gpu", true),
        ("name: api, namespace: team-a", "app: chat", true),
        ("name: api, namespace: default", "app: chat", false),
        ("name: api", "app: redis", false),
        ("name: api", "app: chat2", false),
    ] {
        let found = with_service(metadata, selector, DEPLOYMENT);
        assert_eq!(found, Vec::from_iter(is_reported.then_some("service-selects-nothing")), "{metadata}; {selector}");
    }
}

#[test]
fn an_address_is_reported_only_beside_a_service_of_nearly_its_name() {
    for (address, is_reported) in [
        ("http://router:8000/v1", false),
        ("http://router-svc:8000/v1", true),
        ("ruoter.default.svc.cluster.local:8000", true),
        ("router-svc:6379", false),
        ("http://gateway:8000", false),
        ("https://routers.example.com", false),
    ] {
        let job = DEPLOYMENT.replace(
            "          resources",
            &format!("          env: [{{name: NEXT, value: '{address}'}}]\n          resources"),
        );
        let found = with_service("name: router", "app: router", &job);
        assert_eq!(found, Vec::from_iter(is_reported.then_some("name-nearly-matches")), "{address}");
    }
}
