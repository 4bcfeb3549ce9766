//! Plugin arguments, read as Go's `flag` package reads them. Volcano only logs an error, and goes on
//! with what was read up to there.

use crate::base::source::Span;
use crate::k8s::names::parse_bool;
use crate::yaml::{At, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagType {
    Text,
    Number,
    /// Takes a value only after `=`.
    Switch,
}

pub type KnownFlags = &'static [(&'static str, FlagType)];

/// Why reading stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagFault {
    NotAFlag,
    Unknown,
    NoValue(&'static str),
    BadValue(&'static str, FlagType),
}

#[derive(Default)]
pub struct Flags<'a> {
    /// Where the plugin is named, if the user named it.
    pub span: Option<Span>,
    /// The flags stay in the order in which they were written.
    pub values: Vec<(&'static str, FlagType, At<&'a str>)>,
    /// The reason, and the position of the argument at fault.
    pub stop: Option<(FlagFault, usize)>,
}

impl<'a> Flags<'a> {
    pub fn parse(arguments: &'a At<Vec<At<String>>>, known: KnownFlags) -> Self {
        let mut flags = Self { span: Some(arguments.span), ..Self::default() };
        flags.stop = flags.read(arguments, known).err();
        flags
    }

    fn read(&mut self, arguments: &'a [At<String>], known: KnownFlags) -> Result<(), (FlagFault, usize)> {
        let mut arguments = arguments.iter().enumerate();
        while let Some((at, argument)) = arguments.next() {
            let (name, attached) = split(argument).ok_or((FlagFault::NotAFlag, at))?;
            let &(name, kind) = known.iter().find(|(known, _)| *known == name).ok_or((FlagFault::Unknown, at))?;
            let (at, span, value) = match attached {
                Some(value) => (at, argument.span, value),
                None if kind == FlagType::Switch => (at, argument.span, "true"),
                None => {
                    let (at, next) = arguments.next().ok_or((FlagFault::NoValue(name), at))?;
                    (at, next.span, next.as_str())
                }
            };
            // Go stores a value before it looks at the error, so a bad one replaces the default.
            self.values.push((name, kind, At { value, span }));
            if (kind == FlagType::Number && integer(value).is_err())
                || (kind == FlagType::Switch && parse_bool(value).is_none())
            {
                return Err((FlagFault::BadValue(name, kind), at));
            }
        }
        Ok(())
    }

    /// The last value of a flag, else `default` with no place.
    fn get<T>(&self, name: &str, default: T, convert: impl Fn(&str) -> T) -> At<T> {
        match self.values.iter().rfind(|(given, ..)| *given == name) {
            Some((.., written)) => At { value: convert(written), span: written.span },
            None => At { value: default, span: Span::NONE },
        }
    }

    pub fn text(&self, name: &str, default: &str) -> At<Text> {
        self.get(name, default.into(), |text| text.into())
    }

    pub fn number(&self, name: &str, default: i64) -> At<i64> {
        self.get(name, default, |text| integer(text).unwrap_or_else(|left| left))
    }

    pub fn switch(&self, name: &str) -> bool {
        self.get(name, false, |text| parse_bool(text) == Some(true)).value
    }
}

/// The name after one or two dashes, and the value after `=`.
pub fn split(argument: &str) -> Option<(&str, Option<&str>)> {
    let flag = argument.strip_prefix("--").or(argument.strip_prefix('-')).filter(|flag| !flag.is_empty())?;
    Some(flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value))))
}

/// A Go integer literal with a sign. The error is what Go leaves in the flag: 0, or the nearest bound.
pub fn integer(text: &str) -> Result<i64, i64> {
    let is_negative = text.starts_with('-');
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).as_bytes();
    let (radix, digits) = match unsigned {
        [b'0', b'x' | b'X', digits @ ..] => (16, digits),
        [b'0', b'o' | b'O', digits @ ..] => (8, digits),
        [b'0', b'b' | b'B', digits @ ..] => (2, digits),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let bound = if is_negative { i64::MIN } else { i64::MAX };
    let mut magnitude = 0_u64;
    for &digit in digits.iter().filter(|&&digit| digit != b'_') {
        let digit = char::from(digit).to_digit(radix).ok_or(0)?;
        magnitude = magnitude.checked_mul(radix.into()).and_then(|sum| sum.checked_add(digit.into())).ok_or(bound)?;
    }
    if digits.is_empty() || unsigned.split(|&byte| byte == b'_').any(<[u8]>::is_empty) {
        return Err(0);
    }
    i64::try_from(if is_negative { -i128::from(magnitude) } else { magnitude.into() }).map_err(|_| bound)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const KNOWN: KnownFlags = &[("name", FlagType::Text), ("port", FlagType::Number), ("wait", FlagType::Switch)];

    fn read(arguments: &[impl ToString]) -> (String, i64, bool, Option<(FlagFault, usize)>) {
        let value = arguments.iter().map(|text| At { value: text.to_string(), span: Span::NONE }).collect();
        let arguments = At { value, span: Span::NONE };
        let flags = Flags::parse(&arguments, KNOWN);
        (flags.text("name", "main").to_string(), flags.number("port", 22).value, flags.switch("wait"), flags.stop)
    }

    #[test]
    fn reads_every_spelling_and_keeps_the_last_value() {
        assert_eq!(read(&["-name", "--port", "--port=1", "-port", "2", "--wait"]), ("--port".into(), 2, true, None));
        assert_eq!(read(&["--name=a=b", "-wait=T", "-wait=0"]), ("a=b".into(), 22, false, None));
        assert_eq!(read(&["--name="]), (String::new(), 22, false, None));
    }

    #[test]
    fn stops_at_the_first_fault_and_keeps_what_came_before() {
        for (fault, stop) in [
            ("false", FlagFault::NotAFlag),
            ("", FlagFault::NotAFlag),
            ("-", FlagFault::NotAFlag),
            ("--", FlagFault::NotAFlag),
            ("---port=1", FlagFault::Unknown),
            ("--port 1", FlagFault::Unknown),
            ("--Port=1", FlagFault::Unknown),
            ("-=1", FlagFault::Unknown),
        ] {
            assert_eq!(read(&["--wait", fault, "--port=1"]), ("main".into(), 22, true, Some((stop, 1))), "{fault}");
        }
        assert_eq!(read(&["--port"]), ("main".into(), 22, false, Some((FlagFault::NoValue("port"), 0))));
    }

    #[test]
    fn a_bad_value_replaces_the_default() {
        assert_eq!(
            read(&["--port", "ssh"]),
            ("main".into(), 0, false, Some((FlagFault::BadValue("port", FlagType::Number), 1)))
        );
        assert!(!read(&["--wait", "--wait=yes"]).2);
    }

    #[test]
    fn integers_are_go_literals() {
        for (text, value) in
            [("0", 0), ("+22", 22), ("-7", -7), ("02000", 1024), ("0x1F", 31), ("0o17", 15), ("0b11", 3)]
        {
            assert_eq!(integer(text), Ok(value), "{text}");
        }
        assert_eq!([integer("29_500"), integer("0x_f"), integer("0_7")], [Ok(29500), Ok(15), Ok(7)]);
        for text in ["", "+", "08", "0x", "0x_", "_1", "1_", "1__0", "1.0", " 1", "--1", "0_x1", "\u{661}"] {
            assert_eq!(integer(text), Err(0), "{text}");
        }
        assert_eq!(integer("9223372036854775808"), Err(i64::MAX));
        assert_eq!(integer("-9223372036854775808"), Ok(i64::MIN));
        assert_eq!(integer("-99999999999999999999"), Err(i64::MIN));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn never_panics_and_ignores_all_after_a_stop(
            arguments in prop::collection::vec("-{0,3}(name|port|wait|\\PC{0,2})=?[-+]?(0[xob]?)?([0-9_]{0,24}|\\PC{0,3})", 0..6)
        ) {
            let whole = read(&arguments);
            if let Some((_, at)) = whole.3 {
                prop_assert_eq!(read(&arguments[..=at]), whole);
            }
        }

        #[test]
        fn every_spelling_of_a_number_agrees(number: i64, dashes in "--?") {
            let sign = if number < 0 { "-" } else { "" };
            let magnitude = number.unsigned_abs();
            for text in [number.to_string(), format!("{sign}{magnitude:#x}"), format!("{sign}0{magnitude:o}")] {
                prop_assert_eq!(read(&[format!("{dashes}port={text}")]).1, number);
                prop_assert_eq!(read(&[format!("{dashes}port"), text]).1, number);
            }
        }
    }
}
