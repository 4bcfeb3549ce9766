//! Probes and lifecycle hooks.

use crate::base::diagnostic::rules;
use crate::k8s::names::Syntax::{HeaderName, PortName};
use crate::rules::constraint::Constraint::{self, ExactlyOne, Fields, Is, OneOf, Required, With};
use crate::rules::constraint::{NOT_NEGATIVE, PORT, POSITIVE, RuleTable, Table, WHOLE};
use crate::rules::validator::{ValidationMode, Validator};
use crate::yaml::{Node, edit};

rules! {
    /// A probe has no handler, several, or a setting that the API server refuses.
    ///
    /// A probe takes exactly one of `exec`, `httpGet`, `tcpSocket` and `grpc`, even where the operator merges it into a
    /// probe of its own. A port in quotes is read as a port's name.
    INVALID_PROBE = "invalid-probe", Invalid, Error;

    /// A `postStart` or `preStop` hook has no handler, several, or one that the API server refuses.
    ///
    /// A hook takes exactly one of `exec`, `httpGet` and `sleep`. It may not sleep for longer than the Pod's
    /// `terminationGracePeriodSeconds`, which is 30 unless you set it.
    INVALID_LIFECYCLE = "invalid-lifecycle", Invalid, Error;
}

const HANDLERS: Constraint = Fields(&[
    ("exec", Fields(&[("command", Required)])),
    (
        "httpGet",
        Fields(&[
            ("port", With(port)),
            ("scheme", OneOf(&["", "HTTP", "HTTPS"])),
            ("httpHeaders", Fields(&[("name", Is(HeaderName))])),
        ]),
    ),
    ("tcpSocket", Fields(&[("port", With(port))])),
    ("grpc", Fields(&[("port", PORT)])),
    ("sleep", Fields(&[("seconds", With(sleep))])),
]);

const PROBE: Constraint = Fields(&[
    (WHOLE, ExactlyOne(&["exec", "httpGet", "tcpSocket", "grpc"])),
    (WHOLE, HANDLERS),
    ("initialDelaySeconds", NOT_NEGATIVE),
    ("timeoutSeconds", NOT_NEGATIVE),
    ("periodSeconds", NOT_NEGATIVE),
    ("successThreshold", NOT_NEGATIVE),
    ("failureThreshold", NOT_NEGATIVE),
    ("terminationGracePeriodSeconds", POSITIVE),
]);

const RESTARTING_PROBE: Table = &[(WHOLE, PROBE), ("successThreshold", With(single_success))];
const HOOK: Table = &[(WHOLE, ExactlyOne(&["exec", "httpGet", "tcpSocket", "sleep"])), (WHOLE, HANDLERS)];

pub const PROBES: RuleTable = (
    &INVALID_PROBE,
    &[
        ("livenessProbe", Fields(RESTARTING_PROBE)),
        ("startupProbe", Fields(RESTARTING_PROBE)),
        ("readinessProbe", Fields(&[(WHOLE, PROBE), ("terminationGracePeriodSeconds", With(needless_grace))])),
    ],
);

pub const LIFECYCLE: RuleTable = (
    &INVALID_LIFECYCLE,
    &[("lifecycle", Fields(&[("postStart", Fields(HOOK)), ("preStop", Fields(HOOK)), ("stopSignal", With(signal))]))],
);

/// A number, or the name of a container port.
pub fn port(validator: &mut Validator, port: &Node) {
    match port.as_str() {
        Some(text) if let Ok(number) = text.parse::<u16>() => {
            let fix = edit::replace(port, u32::from(number)).safe("remove the quotes");
            validator.refusal(port, format!("the port \"{text}\" is read as a name"), "remove the quotes").fix(fix);
        }
        Some(_) => validator.syntax("port", port, PortName),
        None => validator.enforce("port", port, PORT),
    }
}

fn single_success(validator: &mut Validator, threshold: &Node) {
    if threshold.as_int() > Some(1) {
        validator.refuse(
            threshold,
            "only a readiness probe can wait for several successes",
            "remove `successThreshold`",
        );
    }
}

fn needless_grace(validator: &mut Validator, seconds: &Node) {
    validator.refuse_field(seconds, "a readiness probe cannot have `terminationGracePeriodSeconds`");
}

fn sleep(validator: &mut Validator, seconds: &Node) {
    let grace = match validator.spec()["terminationGracePeriodSeconds"].as_int() {
        Some(..0) if validator.mode == ValidationMode::Server => 1,
        written => written.unwrap_or(30),
    };
    validator.enforce(
        "seconds",
        seconds,
        if validator.mode == ValidationMode::Webhook { POSITIVE } else { NOT_NEGATIVE },
    );
    if seconds.as_int() > Some(grace) {
        let message = format!("the hook sleeps for longer than the Pod's grace period of {grace} seconds");
        validator.refuse(seconds, message, "sleep less, or raise `terminationGracePeriodSeconds`");
    }
}

fn signal(validator: &mut Validator, signal: &Node) {
    if !validator.spec()["os"].exists() {
        validator.refuse(signal, "`stopSignal` is set on a Pod with no `os`", "add `os: {name: linux}` to the Pod");
    } else if !signal.str().starts_with("SIG") {
        validator.refuse(signal, "`stopSignal` is not a signal", "use a name such as `SIGTERM`");
    }
}
