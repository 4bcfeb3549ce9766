//! Where the dollar signs of a text stand, judged by indentation alone.
//!
//! In most files they are all for a shell, and knowing that spares parsing the file twice. Any doubt gives `false`.

/// Whether each line that is `wanted` lies in a command, an `env` value or a ConfigMap, where no default applies.
pub fn is_all_program_text(text: &str, wanted: impl Fn(&str) -> bool) -> bool {
    all_lines(text, wanted, |keys, line| {
        let follows_value = |(at, _)| line[..at].rfind("value:") > line[..at].rfind("name:");
        let is_value = keys.last() == Some(&"value") || line.match_indices('$').all(follows_value);
        keys.iter().any(|key| matches!(*key, "command" | "args" | "data")) || keys.contains(&"env") && is_value
    })
}

/// Whether each dollar sign is in a script, so that only a name which has a value could change anything.
pub fn is_all_in_scripts(text: &str) -> bool {
    let is_in_script = |keys: &[&str], line: &str| {
        let content = line.trim_start_matches([' ', '-']).trim_end();
        let is_one_word = !content.split(" #").next().unwrap_or_default().trim_end().contains(' ');
        let may_be_list = content.starts_with(['[', '{']) || content.ends_with([']', ',']) || content.contains(": ");
        matches!(keys.last(), Some(&"command" | &"args")) && !is_one_word && !may_be_list
    };
    all_lines(text, |_| true, is_in_script)
}

/// Whether `accepts` takes each `wanted` line that has a dollar sign, given the keys that lead to it.
fn all_lines(text: &str, wanted: impl Fn(&str) -> bool, accepts: impl Fn(&[&str], &str) -> bool) -> bool {
    let (mut keys, mut columns) = (Vec::new(), Vec::new());
    // Lines that are deeper than this go on with a value, so what looks like a key in them is none.
    let mut value_column = usize::MAX;
    let mut dollars = memchr::memchr_iter(b'$', text.as_bytes()).peekable();
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]) {
        if dollars.peek().is_none() {
            break;
        }
        let line = &text[std::mem::replace(&mut start, end + 1)..end];
        let has_dollar = std::iter::from_fn(|| dollars.next_if(|&at| at < end)).count() > 0;
        let mut content = line.trim_ascii_start();
        let indentation = line.len() - content.len();
        if indentation <= value_column && !content.is_empty() {
            while let Some(item) = content.strip_prefix("- ") {
                content = item.trim_ascii_start();
            }
            if content.starts_with('#') {
                continue;
            }
            let column = line.len() - content.len();
            columns.truncate(columns.partition_point(|&outer| outer < column));
            keys.truncate(columns.len());
            value_column = match split_key(content) {
                Some((key, value)) => {
                    keys.push(key);
                    columns.push(column);
                    if value.is_empty() { usize::MAX } else { column }
                }
                None if column > indentation || content == "---" => indentation,
                None => return false,
            };
        }
        if has_dollar && wanted(line) && !accepts(&keys, line) {
            return false;
        }
    }
    true
}

fn split_key(content: &str) -> Option<(&str, &str)> {
    let is_of_key = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.' | b'/');
    let (key, rest) = content.split_at(content.bytes().take_while(is_of_key).count());
    let value = rest.strip_prefix(':')?;
    (value.is_empty() || value.starts_with(' ')).then(|| (key, value.trim_ascii()))
}
