//! Durations in Go's syntax. The webhook cannot decode a job that holds any other.

use crate::base::diagnostic::Findings;
use crate::base::words;
use crate::k8s::duration::nanoseconds;
use crate::k8s::schema::INVALID_VALUE;
use crate::yaml::At;

pub fn check(duration: Option<&At<String>>, findings: &mut Findings) {
    if let Some(duration) = duration.filter(|duration| nanoseconds(duration).is_none()) {
        let message = format!("`{}` is not a duration", words::excerpt(duration));
        findings.report(&INVALID_VALUE, duration, message, "use the units `h`, `m` and `s`, as in `90s` or `1h30m`");
    }
}
