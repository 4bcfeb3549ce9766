//! The kinds of training-operator, their `v1alpha2` forms, DfJob, and the gang back ends.

pub mod builder;
mod dfjob;
mod findings;
mod frameworks;
mod gang;
mod pytorch;
mod tensorflow;

use serde_json::Value;

use crate::support::{Repo, env_value, find};

const VERBATIM: &str = "--verbatim --allow pitfall -n team-a";

#[track_caller]
fn render(job: &str) -> Vec<Value> {
    Repo::with_job(job).objects(VERBATIM)
}

#[track_caller]
fn container<'a>(objects: &'a [Value], pod: &str) -> &'a Value {
    &find(objects, "Pod", pod)["spec"]["containers"][0]
}

/// `expected` holds `NAME=value` for a variable that is set, and `!NAME` for one that is not.
#[track_caller]
fn assert_env(objects: &[Value], pod: &str, expected: &str) {
    let actual = expected.split_whitespace().map(|word| {
        let name = word.trim_start_matches('!').split('=').next().unwrap();
        env_value(container(objects, pod), name).map_or(format!("!{name}"), |value| format!("{name}={value}"))
    });
    assert_eq!(Vec::from_iter(actual), Vec::from_iter(expected.split_whitespace()), "{pod}");
}

#[track_caller]
fn tf_config(objects: &[Value], pod: &str) -> Value {
    serde_json::from_str(env_value(container(objects, pod), "TF_CONFIG").unwrap()).unwrap()
}
