//! Timestamps and durations.

use std::fmt;

use jiff::civil::{DateTime, date};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::operators::fits;
use super::{CelValue, Halt, Type, unreadable};
use crate::k8s::duration;
use crate::k8s::formats::has_format;
use crate::yaml::text;

const UTC: &str = "UTC";
const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// A point in time in the years 1 to 9999. jiff's `Timestamp` ends a day sooner, and policies use the last second for "never".
#[derive(Clone, Copy)]
pub struct CelTimestamp {
    utc: DateTime,
    /// Go keeps the offset that a time was written with, and prints it again.
    offset: Offset,
}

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

pub fn parse_timestamp(text: &str) -> Result<CelTimestamp, Halt> {
    let parse = || {
        let pieces = Pieces::parse(text).ok()?;
        let (local, offset) = (pieces.date().to_datetime(pieces.time()?), pieces.to_numeric_offset()?);
        CelTimestamp::new(local.duration_since(EPOCH) - offset.duration_since(Offset::UTC), offset).ok()
    };
    match parse() {
        Some(time) if has_format("date-time", text) && !text.contains(['t', 'z']) => Ok(time),
        _ => Err(unreadable(text, "time such as `2030-01-31T12:00:00Z`")),
    }
}

impl CelTimestamp {
    fn new(since_epoch: SignedDuration, offset: Offset) -> Result<Self, Halt> {
        let utc = fits(EPOCH.checked_add(since_epoch).ok().filter(|utc| utc.year() >= 1))?;
        Ok(Self { utc, offset })
    }

    pub fn from_unix_seconds(seconds: i64) -> Result<Self, Halt> {
        Self::new(SignedDuration::from_secs(seconds), Offset::UTC)
    }

    pub fn since_epoch(self) -> SignedDuration {
        self.utc.duration_since(EPOCH)
    }

    pub fn unix_seconds(self) -> i64 {
        let elapsed = self.since_epoch();
        elapsed.as_secs() - i64::from(elapsed.subsec_nanos() < 0)
    }

    pub fn shifted(self, nanos: i64) -> Result<Self, Halt> {
        Self::new(self.since_epoch() + SignedDuration::from_nanos(nanos), self.offset)
    }

    pub fn nanos_since(self, start: Self) -> Result<i64, Halt> {
        fits(self.utc.duration_since(start.utc).as_nanos().try_into().ok())
    }

    /// What a clock shows at this offset, or as near to that as the year 9999 gets.
    fn local(self, offset: Offset) -> DateTime {
        self.utc.saturating_add(offset.duration_since(Offset::UTC))
    }
}

impl fmt::Display for CelTimestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (local, minutes) = (self.local(self.offset), self.offset.seconds() / 60);
        let sign = if minutes < 0 { '-' } else { '+' };
        match minutes.abs() {
            0 => write!(f, "{local}Z"),
            size => write!(f, "{local}{sign}{:02}:{:02}", size / 60, size % 60),
        }
    }
}

fn days_since_sunday(time: DateTime) -> i64 {
    time.weekday().to_sunday_zero_offset().into()
}

/// `zone` is a name such as `Europe/Paris`, or an offset such as `-08:00`.
fn civil(time: &CelTimestamp, zone: &str) -> Result<DateTime, Halt> {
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
    Ok(time.local(zone.to_offset(Timestamp::from_duration(time.since_epoch()).unwrap_or(Timestamp::MAX))))
}
