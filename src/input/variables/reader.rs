//! The programs on the cluster that fill in a variable themselves, which makes it no placeholder.

use super::scan::{self, Placeholder};
use super::site::{self, Site};

impl Site<'_> {
    /// Whether the program that reads this field knows the `placeholder`, which the file has as `written`.
    pub fn is_expanded_by_reader(&self, placeholder: &Placeholder, written: &str) -> bool {
        let (name, is_under) = (placeholder.name, |key: &str| self.keys.iter().any(|it| it == key));
        // A CSI driver or its provisioner puts in the fields of the claim, the volume and the Pod.
        let is_of_storage = ["${pvc.", "${pv.", "${pod.", "${serviceAccount.", "${volumesnapshot"]
            .iter()
            .any(|start| written.starts_with(start));
        if is_under("volumeAttributes") {
            return is_of_storage || matches!(name, "POD_NAME" | "POD_NAMESPACE" | "POD_UID" | "SERVICE_ACCOUNT_NAME");
        }
        if is_under("parameters") || is_under("mountOptions") {
            return is_of_storage;
        }
        if is_under("flinkConfiguration") {
            return name == "FLINK_LOG_PREFIX";
        }
        match self.env_name() {
            None => false,
            Some("BASH_ENV" | "PROMPT_COMMAND" | "PS1" | "PS4") => true,
            Some("LD_AUDIT" | "LD_LIBRARY_PATH" | "LD_PRELOAD") => matches!(name, "LIB" | "ORIGIN" | "PLATFORM"),
            // Under its own name, a shell would only find the same text again.
            Some(own) => own != name && self.command_line_evaluates(own),
        }
    }

    /// Whether the container's command line has a shell read the value of `name` as a script.
    fn command_line_evaluates(&self, name: &str) -> bool {
        let pasted = format!("$({name})");
        self.starts_shell()
            && self.command_line().flat_map(|word| word.split(['\n', ';', '&'])).any(|command| {
                let is_run = |it: &Placeholder| {
                    it.name == name && evaluates(&command[..it.range.start], &command[it.range.end..])
                };
                // The kubelet pastes `$(NAME)` into the script before the shell starts.
                command.trim_start().starts_with(&pasted) || scan::placeholders(command).iter().any(is_run)
            })
    }
}

/// Whether a command has what stands between `before` and `after` expanded a second time.
fn evaluates(before: &str, after: &str) -> bool {
    let words = |text| str::split(text, [' ', '\t', '"', '\'', '(', ')', '`', '|']).filter(|word| !word.is_empty());
    let is_shell_input = || {
        let mut backwards = words(before).rev().peekable();
        let follows_flag = backwards.peek().is_some_and(|it| *it == "<<<" || it.starts_with('-') && it.ends_with('c'));
        follows_flag && backwards.find(|word| !word.starts_with(['-', '<'])).is_some_and(expands_input)
    };
    let next_program = after.split_once('|').and_then(|(_, rest)| rest.split_whitespace().next());
    words(before).any(|word| word == "eval") || is_shell_input() || next_program.is_some_and(expands_input)
}

fn expands_input(program: &str) -> bool {
    site::is_shell(program) || program == "envsubst"
}
