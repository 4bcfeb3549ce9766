//! What the small programs print with which scripts work out a rank, a count or a host.

use super::Shell;
use super::expansion::unescape;
use super::state::Status;
use crate::job::command::names::{base_name, is_python, is_shell, starts_work};
use crate::job::command::word::{Origin, UNKNOWN, Word};

pub fn status(words: &[Word]) -> Status {
    match base_name(&words[0].text) {
        "true" | ":" | "echo" | "printf" => Status::SUCCESS,
        "false" => Status::Is(1),
        // These are run for their answer, so a failure is as likely as a success.
        "grep" | "egrep" | "pgrep" | "ping" | "nc" | "which" | "type" | "command" | "hash" | "nslookup" | "getent"
        | "host" | "cmp" | "diff" | "ls" | "stat" | "mountpoint" | "kill" | "ssh" => Status::Open,
        _ if !words[0].is_known() => Status::Open,
        _ => Status::Presumed,
    }
}

/// How many words name a program that only runs the rest of its line, with that program's own flags.
pub fn wrapper_length(words: &[Word]) -> Option<usize> {
    let text = |at: usize| words.get(at).map_or("", |word| word.text.as_str());
    let start = match (base_name(text(0)), text(1)) {
        ("uv" | "poetry" | "pixi" | "conda" | "mamba" | "micromamba", "run") => 2,
        ("nsys", "profile") | ("sudo", "-E") => 2,
        ("timeout" | "taskset", limit) if limit.starts_with(|c: char| c.is_ascii_digit()) => 2,
        ("timeout" | "taskset" | "tini" | "dumb-init", _) => 1,
        ("time" | "nohup" | "nice" | "ionice" | "stdbuf" | "numactl", _) => 1,
        _ => return None,
    };
    if !text(start).starts_with('-') {
        return (start < words.len()).then_some(start);
    }
    // Which flags take a value is not known, so the line must go on with a program that is.
    let is_program = |at: usize| {
        let is_known = starts_work(base_name(text(at))) || is_shell(text(at));
        text(at - 1) == "--"
            || is_known && !matches!(text(at - 1), "--python" | "-p" | "--with" | "--name" | "-n" | "-o")
    };
    (start + 1..words.len()).find(|&at| is_program(at))
}

impl Shell<'_, '_> {
    /// What a program prints.
    pub fn output(&mut self, words: &[Word], mut input: Option<Word>) -> Word {
        let program = base_name(&words[0].text);
        let mut operands: Vec<_> = words[1..].iter().map(|word| word.text.as_str()).collect();
        if matches!(program, "cat" | "head" | "tail" | "cut" | "awk" | "wc" | "sed")
            && let Some(file) = words[1..].last().filter(|file| file.text.starts_with('/') || program == "cat")
        {
            // Given a file, `wc` prints its name too.
            input = if program == "wc" { None } else { self.text_of(file) };
            operands.pop();
        }
        let mut inputs = Word::default();
        words[1..].iter().chain(&input).for_each(|word| inputs.depend_on(word));
        let variables = &self.state.variables;
        let gpus = variables.env.pod.gpus.filter(|gpus| (1..=64).contains(gpus));
        let line_for_each_gpu = || gpus.map(|gpus| format!("{UNKNOWN}\n").repeat(gpus as usize));
        let (origin, text) = match (program, &operands[..]) {
            ("echo", ["-n", rest @ ..]) if is_echoed_as_written(rest) => return inputs.derive(Some(rest.join(" "))),
            ("echo", all) if is_echoed_as_written(all) => return inputs.derive(Some(all.join(" ") + "\n")),
            ("true" | "false" | ":" | "sleep" | "mkdir", _) => return Word::default(),
            ("hostname", []) => {
                (Origin::OwnPod, Some(variables.env.hostname()).filter(Word::is_known).map(|name| name.text + "\n"))
            }
            ("hostname", ["-d" | "--domain"]) => (Origin::Output(program.into()), None),
            ("hostname", _) => (Origin::OwnPod, None),
            ("pwd", []) => (Origin::Other, variables.path(&Word::plain(".")).map(|path| path + "\n")),
            ("uuidgen", _) => (Origin::Chance, None),
            ("date", arguments) if prints_current_second(arguments) => (Origin::Chance, None),
            ("nvidia-smi", ["-L" | "--list-gpus"]) => (Origin::Gpus, line_for_each_gpu()),
            ("nvidia-smi", ["--query-gpu=name" | "--query-gpu=index", format]) if format.contains("noheader") => {
                (Origin::Gpus, line_for_each_gpu())
            }
            (_, ["-c", code])
                if is_python(program) && code.replace(' ', "") == "importtorch;print(torch.cuda.device_count())" =>
            {
                let sees_all = variables.get("CUDA_VISIBLE_DEVICES").is_unset();
                (Origin::Gpus, if sees_all { gpus.map(|gpus| format!("{gpus}\n")) } else { None })
            }
            _ => {
                let is_list_of_gpus =
                    |input: &Word| program == "wc" && input.origin == Origin::Gpus && input.text.ends_with('\n');
                let text =
                    input.as_ref().filter(|it| it.text.is_ascii() || is_list_of_gpus(it)).map(|it| it.text.as_str());
                self.spend(text.map_or(0, str::len) / 1024);
                match if words.iter().all(Word::is_known) { filter(program, &operands, text) } else { None } {
                    Some(text) => return inputs.derive(Some(text)),
                    None if inputs.origin == Origin::Gpus => (Origin::Other, None),
                    None => (Origin::Output(program.into()), None),
                }
            }
        };
        Word::unknown(origin).derive(text)
    }
}

fn is_echoed_as_written(words: &[&str]) -> bool {
    let flags = words.first().and_then(|first| first.strip_prefix('-')).unwrap_or_default();
    !words.concat().contains('\\') && (flags.is_empty() || !flags.chars().all(|c| "neE".contains(c)))
}

/// With a flag such as `-d` or `-r`, `date` prints another time than now.
fn prints_current_second(arguments: &[&str]) -> bool {
    match arguments {
        [format] | ["-u" | "--utc", format] => ["%s", "%S", "%N", "%3N", "-Is"].iter().any(|it| format.contains(*it)),
        _ => false,
    }
}

/// What a program prints that depends only on its arguments and its input, for the forms that scripts often use.
fn filter(program: &str, operands: &[&str], input: Option<&str>) -> Option<String> {
    let each_line = |change: &dyn Fn(&str) -> String| Some(input?.lines().map(|line| change(line) + "\n").collect());
    match (program, operands) {
        ("cat", []) => input.map(Into::into),
        ("wc", ["-l"]) => Some(format!("{}\n", input?.matches('\n').count())),
        ("wc", ["-w"]) => Some(format!("{}\n", input.filter(|it| it.is_ascii())?.split_whitespace().count())),
        ("head", ["-1" | "-n1"] | ["-n", "1"]) => Some(input?.split_inclusive('\n').take(1).collect()),
        ("tail", ["-1" | "-n1"] | ["-n", "1"]) => Some(input?.split_inclusive('\n').rev().take(1).collect()),
        ("rev", []) => each_line(&|line| line.chars().rev().collect()),
        // It refuses to translate into nothing.
        ("tr", [_, ""]) => None,
        ("tr", [from, to]) if !from.starts_with('-') || from.len() == 1 || *from == "-d" => {
            let (from, to) =
                if *from == "-d" { (unescape(to)?, String::new()) } else { (unescape(from)?, unescape(to)?) };
            (from.len() == 1 && to.len() <= 1).then(|| input.map(|text| text.replace(&from, &to)))?
        }
        ("cut", _) => {
            let (separator, field) =
                (option(operands, "-d")?, option(operands, "-f")?.parse::<usize>().ok()?.checked_sub(1)?);
            let is_plain =
                separator.len() == 1 && operands.iter().filter(|it| it.len() > 1 && it.starts_with('-')).count() == 2;
            let cut = |line: &str| match line.contains(separator) {
                true => line.split(separator).nth(field).unwrap_or_default().into(),
                false => line.into(),
            };
            if is_plain { each_line(&cut) } else { None }
        }
        ("awk", [flags @ .., code]) if flags.len() <= 2 => {
            let separator = option(flags, "-F").filter(|it| it.len() == 1 && *it != " ")?;
            let code = code.replace(' ', "");
            let field = code.strip_prefix("{print$")?.strip_suffix('}')?;
            if field == "NF" {
                return each_line(&|line| line.rsplit(separator).next().unwrap_or_default().into());
            }
            let index = field.parse::<usize>().ok()?.checked_sub(1)?;
            each_line(&|line| line.split(separator).nth(index).unwrap_or_default().into())
        }
        ("dirname", [path]) if !path.ends_with('/') => match path.rsplit_once('/') {
            Some((folder, _)) => {
                let folder = folder.trim_end_matches('/');
                Some(format!("{}\n", if folder.is_empty() { "/" } else { folder }))
            }
            None => Some(".\n".into()),
        },
        ("basename", [path]) if !path.ends_with('/') && !path.starts_with('-') => {
            Some(format!("{}\n", base_name(path)))
        }
        ("seq", [first @ .., last]) if first.len() < 2 => {
            let (first, last) = (first.first().map_or(Some(1), |it| it.parse().ok())?, last.parse::<i16>().ok()?);
            Some((first..=last).map(|number| format!("{number}\n")).collect())
        }
        ("expr", [a, sign, b]) => {
            let (a, b) = (i64::from(a.parse::<i32>().ok()?), i64::from(b.parse::<i32>().ok()?));
            let results = [("+", Some(a + b)), ("-", Some(a - b)), ("*", Some(a * b)), ("/", a.checked_div(b))];
            Some(format!("{}\n", results.into_iter().find(|(it, _)| it == sign)?.1?))
        }
        _ => None,
    }
}

/// The value of `-d,` or `-d ,`.
fn option<'w>(operands: &[&'w str], flag: &str) -> Option<&'w str> {
    let at = operands.iter().position(|word| word.starts_with(flag))?;
    if operands[at] == flag { operands.get(at + 1).copied() } else { operands[at].get(flag.len()..) }
}
