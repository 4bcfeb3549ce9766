//! `${NAME}` with an operator, as in `${TAG:0:7}`. The grammar and the results are Flux's, also where a shell's differ.

/// Flux has no limit, and no real file nests more than twice.
const DEEPEST: usize = 16;

pub struct Substitution<'a> {
    pub name: &'a str,
    /// The number of bytes from the `$` to the closing brace.
    pub length: usize,
    operator: Transform,
    arguments: Vec<Argument<'a>>,
}

#[derive(Clone, Copy)]
enum Transform {
    Value,
    Length,
    Default,
    Substring,
    Upper { all: bool },
    Lower { all: bool },
    TrimStart { longest: bool },
    TrimEnd { longest: bool },
    ReplaceFirst,
    ReplaceAll,
    ReplaceStart,
    ReplaceEnd,
}

/// A spelling comes before those that are a prefix of it.
const OPERATORS: [(&str, Transform); 18] = [
    (":-", Transform::Default),
    (":=", Transform::Default),
    (":?", Transform::Default),
    (":+", Transform::Default),
    ("=", Transform::Default),
    (":", Transform::Substring),
    ("^^", Transform::Upper { all: true }),
    ("^", Transform::Upper { all: false }),
    (",,", Transform::Lower { all: true }),
    (",", Transform::Lower { all: false }),
    ("##", Transform::TrimStart { longest: true }),
    ("#", Transform::TrimStart { longest: false }),
    ("%%", Transform::TrimEnd { longest: true }),
    ("%", Transform::TrimEnd { longest: false }),
    ("//", Transform::ReplaceAll),
    ("/#", Transform::ReplaceStart),
    ("/%", Transform::ReplaceEnd),
    ("/", Transform::ReplaceFirst),
];

enum Argument<'a> {
    Text(String),
    Nested(Substitution<'a>),
}

impl<'a> Substitution<'a> {
    /// Reads the expression that `text` starts with.
    pub fn parse(text: &'a str) -> Option<Self> {
        SubstitutionReader { rest: text, depth: 0 }.expression()
    }

    /// The error is a name that has neither a value nor a default.
    pub fn evaluate<'v>(&self, value_of: &dyn Fn(&str) -> Option<&'v str>) -> Result<String, &'a str> {
        let evaluate = |argument: &Argument<'a>| match argument {
            Argument::Text(text) => Ok(text.clone()),
            Argument::Nested(inner) => inner.evaluate(value_of),
        };
        let arguments: Vec<_> = self.arguments.iter().map(evaluate).collect::<Result<_, _>>()?;
        let value =
            value_of(self.name).or(matches!(self.operator, Transform::Default).then_some("")).ok_or(self.name)?;
        let (first, second) = (arguments.first().map_or("", String::as_str), arguments.get(1).map(String::as_str));
        Ok(match self.operator {
            Transform::Default if value.is_empty() => arguments.concat(),
            Transform::Value | Transform::Default => value.into(),
            Transform::Length => value.len().to_string(),
            Transform::Substring => substring(value, first, second).unwrap_or_else(|| value.into()),
            Transform::Upper { all } => recased(value, all, str::to_uppercase),
            Transform::Lower { all } => recased(value, all, str::to_lowercase),
            Transform::TrimStart { longest } => without_start(value, first, longest),
            Transform::TrimEnd { longest } => reversed(&without_start(&reversed(value), &reversed(first), longest)),
            Transform::ReplaceFirst => value.replacen(first, second.unwrap_or_default(), 1),
            Transform::ReplaceAll => value.replace(first, second.unwrap_or_default()),
            Transform::ReplaceStart => {
                second.zip(value.strip_prefix(first)).map_or_else(|| value.into(), |(new, rest)| [new, rest].concat())
            }
            Transform::ReplaceEnd => {
                second.zip(value.strip_suffix(first)).map_or_else(|| value.into(), |(new, rest)| [rest, new].concat())
            }
        })
    }
}

struct SubstitutionReader<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> SubstitutionReader<'a> {
    fn take(&mut self, mark: &str) -> bool {
        self.rest.strip_prefix(mark).inspect(|rest| self.rest = rest).is_some()
    }

    fn expression(&mut self) -> Option<Substitution<'a>> {
        let start = self.rest.len();
        if self.depth > DEEPEST || !self.take("${") {
            return None;
        }
        let is_length = self.take("#");
        let name =
            self.rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().filter(|name| !name.is_empty())?;
        self.take(name);
        let operator = if is_length {
            Transform::Length
        } else {
            OPERATORS.iter().find(|(mark, _)| self.take(mark)).map_or(Transform::Value, |(_, operator)| *operator)
        };
        self.depth += 1;
        let arguments = self.arguments(operator)?;
        self.depth -= 1;
        self.take("}").then(|| Substitution { name, length: start - self.rest.len(), operator, arguments })
    }

    fn arguments(&mut self, operator: Transform) -> Option<Vec<Argument<'a>>> {
        let mut arguments = Vec::new();
        match operator {
            Transform::Value | Transform::Length | Transform::Upper { .. } | Transform::Lower { .. } => {}
            Transform::Default => {
                while !self.rest.starts_with('}') {
                    arguments.push(self.argument(&['}'], false)?);
                }
            }
            Transform::Substring => {
                arguments.push(self.argument(&[':', '}'], false)?);
                if self.take(":") {
                    arguments.push(self.argument(&['}'], false)?);
                }
            }
            Transform::TrimStart { .. } | Transform::TrimEnd { .. } => arguments.push(self.argument(&['}'], false)?),
            Transform::ReplaceFirst | Transform::ReplaceAll | Transform::ReplaceStart | Transform::ReplaceEnd => {
                arguments.push(self.argument(&['/'], true)?);
                self.rest = self.rest.strip_prefix('/')?.trim_start_matches('/');
                if !self.rest.starts_with('}') {
                    arguments.push(self.argument(&['}'], true)?);
                }
            }
        }
        Some(arguments)
    }

    fn argument(&mut self, ends: &[char], has_escapes: bool) -> Option<Argument<'a>> {
        if self.rest.starts_with("${") {
            return self.expression().map(Argument::Nested);
        }
        let mut text = String::new();
        while !self.rest.starts_with("${") && !self.rest.starts_with(ends) {
            let is_escape = has_escapes && ["$$", "\\/", "\\\\"].iter().any(|escape| self.rest.starts_with(escape));
            let mut letters = self.rest.chars();
            text.push(letters.nth(usize::from(is_escape))?);
            self.rest = letters.as_str();
        }
        (!text.is_empty()).then_some(Argument::Text(text))
    }
}

fn substring(value: &str, start: &str, length: Option<&str>) -> Option<String> {
    let start: isize = start.parse().ok()?;
    let start = usize::try_from(start).unwrap_or_else(|_| value.len().saturating_add_signed(start));
    let length = length.map_or(Ok(usize::MAX), str::parse).ok()?;
    let bytes: Vec<_> = value.bytes().skip(start).take(length).collect();
    Some(String::from_utf8_lossy(&bytes).into())
}

fn recased(value: &str, all: bool, recase: fn(&str) -> String) -> String {
    let (changed, rest) = value.split_at(if all { value.len() } else { value.ceil_char_boundary(1) });
    recase(changed) + rest
}

fn reversed(text: &str) -> String {
    text.chars().rev().collect()
}

/// The value without the shortest or longest start that a pattern of `*`, `?` and `[a-z]` matches. An empty start never counts.
fn without_start(value: &str, pattern: &str, longest: bool) -> String {
    let letters: Vec<_> = value.chars().collect();
    // For each length, whether the pattern so far matches that many letters.
    let mut matched: Vec<_> = (0..=letters.len()).map(|length| length == 0).collect();
    let mut rest = pattern;
    while let Some(mark) = rest.chars().next() {
        rest = &rest[mark.len_utf8()..];
        let accepts: Box<dyn Fn(char) -> bool> = match (mark, rest.split_once(']'), rest.chars().next()) {
            ('*', ..) => {
                (1..matched.len()).for_each(|length| matched[length] |= matched[length - 1]);
                continue;
            }
            ('?', ..) => Box::new(|_| true),
            ('[', Some((class, after)), _) => {
                rest = after;
                Box::new(move |letter| is_in_class(letter, class))
            }
            ('\\', _, Some(escaped)) => {
                rest = &rest[escaped.len_utf8()..];
                Box::new(move |letter| letter == escaped)
            }
            ('[' | '\\', ..) => return value.into(),
            _ => Box::new(move |letter| letter == mark),
        };
        let longer = letters.iter().zip(&matched).map(|(letter, so_far)| *so_far && accepts(*letter));
        matched = std::iter::once(false).chain(longer).collect();
    }
    let mut lengths = (1..matched.len()).filter(|&length| matched[length]);
    let length = if longest { lengths.next_back() } else { lengths.next() };
    letters[length.unwrap_or(0)..].iter().collect()
}

fn is_in_class(letter: char, class: &str) -> bool {
    let listed: Vec<_> = class.strip_prefix('^').unwrap_or(class).chars().collect();
    let is_in_range = listed.array_windows().any(|&[low, dash, high]| dash == '-' && (low..=high).contains(&letter));
    (is_in_range || letter != '-' && listed.contains(&letter)) != class.starts_with('^')
}
