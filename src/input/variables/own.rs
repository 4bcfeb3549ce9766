//! The variables that a script sets for itself, which muster must not take for its own.

/// Each assignment to `name`: where it ends in `script`, and the word that it assigns, if it is a plain one.
pub fn assignments<'a>(script: &'a str, name: &'a str) -> impl Iterator<Item = (usize, Option<&'a str>)> {
    script.match_indices(name).filter_map(move |(at, _)| {
        let (before, after) = (&script[..at], &script[at + name.len()..]);
        if let Some(rest) = after.strip_prefix('=').filter(|_| starts_command(before)) {
            let word = rest.split([' ', ';', '\n']).next().unwrap_or_default();
            return Some((at + name.len() + 1 + word.len(), Some(word)));
        }
        let is_whole_word = before.ends_with(' ') && after.starts_with([' ', ';', '\n']);
        let keyword = ["for", "read", "read -r"].iter().find_map(|keyword| before.trim_end().strip_suffix(keyword));
        (is_whole_word && keyword.is_some_and(starts_command)).then_some((at + name.len(), None))
    })
}

/// `before` is written as in the file, so it may start with a quote, and spell a line break `\n`.
fn starts_command(before: &str) -> bool {
    const KEYWORDS: [&str; 8] = ["export", "local", "declare", "readonly", "then", "else", "do", "while"];
    let trimmed = before.trim_end_matches([' ', '\t']);
    let follows_keyword = trimmed.len() < before.len() && KEYWORDS.iter().any(|keyword| trimmed.ends_with(keyword));
    matches!(trimmed, "" | "\"" | "'")
        || follows_keyword
        || trimmed.ends_with("\\n")
        || trimmed.ends_with([';', '&', '|', '(', '\n']) && !trimmed.ends_with("\\\n")
}
