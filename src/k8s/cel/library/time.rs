//! Timestamps and durations.

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::operators::fits;
use super::{CelValue, Halt, Type, unreadable};
use crate::k8s::duration;
use crate::k8s::schema::has_format;
use crate::yaml::text;

const UTC: &str = "UTC";

functions! {
    Member "getHours" (nanos: Duration) -> Int = nanos / 3_600_000_000_000;
    Member "getMinutes" (nanos: Duration) -> Int = nanos / 60_000_000_000;
    Member "getSeconds" (nanos: Duration) -> Int = nanos / 1_000_000_000;
    Member "getMilliseconds" (nanos: Duration) -> Int = nanos / 1_000_000;
    Member "getFullYear" (time: Timestamp) -> Int = i64::from(civil(time, UTC)?.year());
    Member "getFullYear" (time: Timestamp, zone: String) -> Int = i64::from(civil(time, zone)?.year());
    Member "getMonth" (time: Timestamp) -> Int = i64::from(civil(time, UTC)?.month() - 1);
    Member "getMonth" (time: Timestamp, zone: String) -> Int = i64::from(civil(time, zone)?.month() - 1);
    Member "getDayOfYear" (time: Timestamp) -> Int = i64::from(civil(time, UTC)?.day_of_year() - 1);
    Member "getDayOfYear" (time: Timestamp, zone: String) -> Int = i64::from(civil(time, zone)?.day_of_year() - 1);
    Member "getDayOfMonth" (time: Timestamp) -> Int = i64::from(civil(time, UTC)?.day() - 1);
    Member "getDayOfMonth" (time: Timestamp, zone: String) -> Int = i64::from(civil(time, zone)?.day() - 1);
    Member "getDate" (time: Timestamp) -> Int = i64::from(civil(time, UTC)?.day());
    Member "getDate" (time: Timestamp, zone: String) -> Int = i64::from(civil(time, zone)?.day());
    Member "getDayOfWeek" (time: Timestamp) -> Int = days_since_sunday(civil(time, UTC)?);
    Member "getDayOfWeek" (time: Timestamp, zone: String) -> Int = days_since_sunday(civil(time, zone)?);
    Member "getHours" (time: Timestamp) -> Int = i64::from(civil(time, UTC)?.hour());
    Member "getHours" (time: Timestamp, zone: String) -> Int = i64::from(civil(time, zone)?.hour());
    Member "getMinutes" (time: Timestamp) -> Int = i64::from(civil(time, UTC)?.minute());
    Member "getMinutes" (time: Timestamp, zone: String) -> Int = i64::from(civil(time, zone)?.minute());
    Member "getSeconds" (time: Timestamp) -> Int = i64::from(civil(time, UTC)?.second());
    Member "getSeconds" (time: Timestamp, zone: String) -> Int = i64::from(civil(time, zone)?.second());
    Member "getMilliseconds" (time: Timestamp) -> Int = i64::from(civil(time, UTC)?.millisecond());
    Member "getMilliseconds" (time: Timestamp, zone: String) -> Int = i64::from(civil(time, zone)?.millisecond());
}

pub fn parse_duration(text: &str) -> Result<i64, Halt> {
    duration::nanoseconds(text).ok_or_else(|| unreadable(text, "duration such as `1h30m`"))
}

pub fn parse_timestamp(text: &str) -> Result<Timestamp, Halt> {
    match text.parse() {
        Ok(time) if has_format("date-time", text) && !text.contains(['t', 'z']) => Ok(time),
        _ => Err(unreadable(text, "time such as `2030-01-31T12:00:00Z`")),
    }
}

pub fn shift(time: Timestamp, nanos: i64) -> Result<Timestamp, Halt> {
    fits(time.checked_add(SignedDuration::from_nanos(nanos)).ok())
}

pub fn between(start: Timestamp, end: Timestamp) -> Option<i64> {
    (end.as_nanosecond() - start.as_nanosecond()).try_into().ok()
}

fn days_since_sunday(time: DateTime) -> i64 {
    time.weekday().to_sunday_zero_offset().into()
}

/// `zone` is a name such as `Europe/Paris`, or an offset such as `-08:00`.
fn civil(time: &Timestamp, zone: &str) -> Result<DateTime, Halt> {
    let zone = match zone.split_once(':') {
        Some((hours, minutes)) => {
            let size = |part: &str| part.parse::<i8>().map(|count| i32::from(count).abs()).map_err(Halt::error);
            let seconds = (size(hours)? * 60 + size(minutes)?) * if zone.starts_with('-') { -60 } else { 60 };
            TimeZone::fixed(Offset::from_seconds(seconds).map_err(Halt::error)?)
        }
        None if zone.is_empty() || zone == UTC => TimeZone::UTC,
        None => {
            let unknown = |_| Halt::Unknown(text!("needs the time zone `{zone}`, which this machine lacks"));
            TimeZone::get(zone).map_err(unknown)?
        }
    };
    Ok(zone.to_datetime(*time))
}
