//! What the name of a program or of a variable says.

pub use crate::base::programs::{base_name, is_shell};

/// Whether `word` is in a list whose entries are separated by blanks. A `*` in an entry stands for any text.
pub fn is_among(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| fits(entry, word))
}

/// Whether `word` is this entry of a list.
fn fits(entry: &str, word: &str) -> bool {
    if entry.bytes().next().is_some_and(|first| first != b'*' && word.as_bytes().first() != Some(&first)) {
        return false;
    }
    match entry.bytes().position(|byte| byte == b'*') {
        Some(star) => word.strip_prefix(&entry[..star]).is_some_and(|rest| rest.ends_with(&entry[star + 1..])),
        None => entry == word,
    }
}

/// The same as `str::contains`, which takes longer to set up than this takes to search one word.
pub fn has_part(word: &str, part: &str) -> bool {
    let Some(first) = part.as_bytes().first() else { return true };
    word.as_bytes().windows(part.len()).any(|window| window[0] == *first && window == part.as_bytes())
}

pub fn is_python(program: &str) -> bool {
    base_name(program).strip_prefix("python").is_some_and(|rest| rest.chars().all(|c| c.is_ascii_digit() || c == '.'))
}

/// Whether a program is Python or one of the usual launchers.
pub fn starts_work(program: &str) -> bool {
    is_python(program) || matches!(program, "torchrun" | "mpirun" | "horovodrun" | "deepspeed" | "accelerate")
}

/// The first word after a shell's options, and whether `-c` makes it a script as opposed to a file.
pub fn shell_operand<'w>(words: impl IntoIterator<Item = &'w str>) -> Option<(usize, bool)> {
    let mut words = words.into_iter().enumerate();
    words.next().filter(|(_, program)| is_shell(program))?;
    let mut takes_script = false;
    while let Some((at, word)) = words.next() {
        let Some(letters) = word.strip_prefix(['-', '+']) else { return Some((at, takes_script)) };
        if !letters.starts_with('-') {
            takes_script |= letters.contains('c');
            if letters.contains(['o', 'O']) {
                words.next();
            }
        }
    }
    None
}

/// The position of the script among the words of `sh -c SCRIPT`.
pub fn script_position<'w>(words: impl IntoIterator<Item = &'w str>) -> Option<usize> {
    shell_operand(words).and_then(|(at, is_script)| is_script.then_some(at))
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && text.chars().all(is_name_character)
}

pub fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Whether operators and schedulers use this name to tell a Pod its place in a job. No image can know such a value.
pub fn is_wiring(name: &str) -> bool {
    matches!(name, "RANK" | "NODE_RANK" | "GROUP_RANK" | "LOCAL_RANK" | "WORLD_SIZE" | "NNODES")
        || matches!(name, "MASTER_ADDR" | "MASTER_PORT" | "MPI_HOST")
        || ["PET_", "VC_", "VK_", "SLURM_", "OMPI_COMM_WORLD_"].iter().any(|prefix| name.starts_with(prefix))
}

/// The names, numbers and paths in an argument, which may itself be a setting, a list or a line for another shell.
pub fn terms(argument: &str) -> impl Iterator<Item = &str> + Clone {
    argument.split(|c: char| !is_name_character(c) && !"-./".contains(c)).filter(|term| !term.is_empty())
}

/// Whether a term is in the list. An entry with a leading `/` stands for that path and all below it, and any other
/// for a name by itself or as one step of a path.
pub fn is_term_among(list: &str, term: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| match entry.starts_with('/') {
        true => is_within(term, entry),
        false => term.split('/').any(|step| fits(entry, step)),
    })
}

/// Whether `path` is `folder` or lies below it.
pub fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
