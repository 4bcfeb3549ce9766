//! From one type to another, as Go converts.

use super::operators::fits;
use super::time::{CelTimestamp, parse_duration, parse_timestamp};
use super::{CelValue, Halt, Type, unreadable};
use crate::k8s::names::parse_bool;

functions! {
    Global "dyn" (a: Any) -> Dyn = a;
    Global "type" (a: A) -> Type[A] = a.type_of();
    Global "bool" (a: Bool) -> Bool = *a;
    Global "bool" (text: String) -> Bool = parse_bool(text).ok_or_else(|| unreadable(text, "boolean"))?;
    Global "bytes" (a: Bytes) -> Bytes = a.to_vec();
    Global "bytes" (text: String) -> Bytes = text.as_bytes().to_vec();
    Global "double" (a: Double) -> Double = *a;
    Global "double" (a: Int) -> Double = *a as f64;
    Global "double" (a: Uint) -> Double = *a as f64;
    Global "double" (text: String) -> Double = text.parse::<f64>().map_err(|_| unreadable(text, "number"))?;
    Global "int" (a: Int) -> Int = *a;
    Global "int" (a: Uint) -> Int = fits(i64::try_from(*a).ok())?;
    Global "int" (a: Double) -> Int = fits((a.abs() < i64::MAX as f64).then_some(*a as i64))?;
    Global "int" (text: String) -> Int = text.parse::<i64>().map_err(|_| unreadable(text, "whole number"))?;
    Global "int" (a: Duration) -> Int = *a;
    Global "int" (a: Timestamp) -> Int = a.unix_seconds();
    Global "uint" (a: Uint) -> Uint = *a;
    Global "uint" (a: Int) -> Uint = fits(u64::try_from(*a).ok())?;
    Global "uint" (a: Double) -> Uint = fits((0.0..u64::MAX as f64).contains(a).then_some(*a as u64))?;
    Global "uint" (text: String) -> Uint = parse_unsigned(text)?;
    Global "duration" (a: Duration) -> Duration = CelValue::Duration(*a);
    Global "duration" (text: String) -> Duration = CelValue::Duration(parse_duration(text)?);
    Global "timestamp" (a: Timestamp) -> Timestamp = *a;
    Global "timestamp" (text: String) -> Timestamp = parse_timestamp(text)?;
    Global "timestamp" (seconds: Int) -> Timestamp = CelTimestamp::from_unix_seconds(*seconds)?;
    Global "string" (a: Printable) -> String = to_text(a)?;
}

pub fn to_text(value: &CelValue) -> Result<String, Halt> {
    Ok(match value {
        CelValue::String(text) => text.to_string(),
        CelValue::Bool(flag) => flag.to_string(),
        CelValue::Int(number) => number.to_string(),
        CelValue::Uint(number) => number.to_string(),
        CelValue::Double(number) => shortest(*number),
        CelValue::Bytes(bytes) => str::from_utf8(bytes).map_err(Halt::error)?.into(),
        CelValue::Duration(nanos) => format!("{}s", *nanos as f64 / 1e9),
        CelValue::Timestamp(time) => time.to_string(),
        CelValue::Ip(address) => address.to_string(),
        CelValue::Cidr(range) => range.to_string(),
        other => return Err(Halt::error(format!("no such overload: `string` on {}", other.type_of()))),
    })
}

/// Go's `%g`.
fn shortest(number: f64) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        None if number.is_infinite() => format!("{}Inf", if number > 0.0 { '+' } else { '-' }),
        _ => number.to_string(),
    }
}

fn parse_unsigned(text: &str) -> Result<u64, Halt> {
    match text.parse() {
        Ok(number) if !text.starts_with('+') => Ok(number),
        _ => Err(unreadable(text, "unsigned number")),
    }
}
