//! Durations in Go's syntax, such as `1h30m`.

/// Gives `None` for any other text, and for a duration that does not fit.
pub fn nanoseconds(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if matches!(rest, "" | "0") {
        return rest.parse().ok();
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_i64;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let scale: i64 = match unit {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
            "ms" => 1_000_000,
            "s" => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            _ => return None,
        };
        number.parse::<f64>().ok()?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let part = (format!("0.{fraction}").parse::<f64>().ok()? * scale as f64).round() as i64;
        total = format!("0{whole}").parse::<i64>().ok()?.checked_mul(scale)?.checked_add(part)?.checked_add(total)?;
        rest = tail;
    }
    Some(if text.starts_with('-') { -total } else { total })
}

#[cfg(test)]
mod tests {
    use super::nanoseconds;

    #[test]
    fn follows_go() {
        for valid in ["0", "-0", "90s", "1h30m", "+1.5h", ".5s", "5.s", "3\u{b5}s", "2562047h"] {
            assert!(nanoseconds(valid).is_some(), "{valid}");
        }
        for invalid in ["", "-", "10", "1d", "s", ".s", "1h30", "1 h", "1.2.3s", "1H", "2562048h"] {
            assert_eq!(nanoseconds(invalid), None, "{invalid}");
        }
        assert_eq!(nanoseconds("-1m0.3s"), Some(-60_300_000_000));
    }
}
