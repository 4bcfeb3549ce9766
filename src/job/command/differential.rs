//! Generated scripts run in real bash, with a stub for the launcher. Whatever muster claims to know of the launcher's
//! arguments and env must be so, however the questions that it cannot decide turn out.

#![allow(clippy::unwrap_used)]

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command as Process, Stdio};

use fastrand::Rng;

use super::tests::setting;
use super::*;
use crate::k8s::pod::{Container, PodSpec, env_var};
use crate::yaml::{list, map};

const NAMES: [&str; 5] = ["A", "B", "C", "N", "POD"];
const UNSET: &str = "<unset>";
/// Each run of a script gives these other answers to `grep`, to `$(mystery)` and for the image's `IMG`.
const WORLDS: [(&str, &str, Option<&str>); 3] =
    [("0 0 0", "7", None), ("1 1 1", "", Some("i j")), ("0 1 0", "u  v", None)];

/// In a form, `@w` is a word, `@n` a sum, `@v` a name, `@t` a test, `@c` a command and `@#` a number of its own.
const WORDS: &str = r#"x ¦ 4 ¦ --n=2 ¦ 'a b' ¦ "" ¦ a,b-c.d ¦ é ¦ \$x ¦ $'a\tb' ¦ $@v ¦ "$@v" ¦ ${@v} ¦ "p $@v q" ¦ '$@v' ¦ @w@w ¦ $(POD)
    ¦ ${@v:-@w} ¦ "${@v-d e}" ¦ ${@v:+@w} ¦ ${@v:=5} ¦ ${#@v} ¦ ${@v%%,*} ¦ ${@v##*-} ¦ "${@v#?}" ¦ ${@v%[b-d]} ¦ ${@v//-/_} ¦ ${@v/ /}
    ¦ ${@v:1:2} ¦ ${@v^^} ¦ ${IMG:-9} ¦ $IMG ¦ "$IMG" ¦ ${RANK:-0} ¦ $RANK ¦ "${L[@]}" ¦ ${L[@]} ¦ "${L[*]}" ¦ ${L[1]} ¦ $L ¦ ${#L[@]}
    ¦ "$@" ¦ $* ¦ $1 ¦ "${2:-z}" ¦ $# ¦ $? ¦ $((@n)) ¦ {1..3} ¦ {a,@w} ¦ $(mystery) ¦ "$(mystery)" ¦ $(echo @w) ¦ "$(echo @w @w)" ¦ `echo $@v`
    ¦ $(echo "$@v" | cut -d, -f2) ¦ $(echo "$@v" | tr ',' '\n' | wc -l) ¦ $(echo $@v | awk -F- '{print $NF}') ¦ $(echo 'a)b' | cut -d')' -f1)
    ¦ $(seq 2) ¦ $(@t && echo y) ¦ $(cat <<< "$@v" | head -n1) ¦ $(dirname /a/b)"#;
const SUMS: &str = "1 ¦ 3 ¦ N ¦ ${N:-2} ¦ @n + @n ¦ (@n) * 2 ¦ @n - 1 ¦ (@n) / 2 ¦ (@n) % 3 ¦ @n > 2 ¦ (N++) ¦ (N += 2) ¦ (@n ? 4 : (N = 1)) ¦ (@n && (N = 6))";
const TESTS: &str = r#"true ¦ false ¦ grep 1 ¦ grep 2 ¦ grep 3 ¦ ! grep 1 ¦ [ "$@v" = @w ] ¦ [ -z "$@v" ] ¦ [ -n "${@v:-}" ] ¦ [ $N -gt 1 ] ¦ [ "$RANK" = 0 ]
    ¦ test "$POD" != x ¦ [[ $@v == a* ]] ¦ [[ $@v != "*" && $N -le 3 ]] ¦ [[ -z $IMG || $@v = 4 ]] ¦ (( @n )) ¦ { @t || @t; } ¦ [ "$(mystery)" = 7 ]"#;
const COMMANDS: &str = r#"torchrun @# @w @w ¦ torchrun @# @w ¦ torchrun @# "$A" $B ¦ @v=@w torchrun @# @w ¦ env @v="$@v" torchrun @# ¦ @v=@w ¦ @v=@w ¦ N=$((@n))
    ¦ export @v=@w ¦ export @v ¦ export -n @v ¦ @v+=@w ¦ @v="$@v --more" ¦ unset @v ¦ declare @v=@w ¦ L=(@w @w) ¦ L+=(@w) ¦ set -- @w @w ¦ shift
    ¦ set -a ¦ set +a ¦ set -e ¦ set +e ¦ set -o pipefail ¦ IFS=, ¦ unset IFS ¦ IFS=, read -ra L <<< "$@v" ¦ echo @w | read @v ¦ ( @c; @c ) ¦ { @c; @c; }
    ¦ @t && { @c; } ¦ @t || { @c; } ¦ @t && { @c; } || { @c; } ¦ if @t; then @c; fi ¦ if @t; then @c; elif @t; then @c; else @c; fi ¦ @t ¦ @t | @t
    ¦ for @v in @w @w; do @c; done ¦ for @v in a b; do @t && break; @c; done ¦ for ((i@# = 0; i@# < 2; i@#++)); do @t && continue; @c; done
    ¦ for @v in $(mystery); do @c; @c; done ¦ i@#=0; until [ $i@# -ge 2 ] || @t; do i@#=$((i@# + 1)); @c; done
    ¦ case @w in a*|4) @c;; "$@v") @c;& *,*) @c;; esac ¦ f@#() { local @v=@w; @c; @t && return; @c; }; f@# @w @w ¦ f@#() { @c; }; @v=@w f@#
    ¦ f@#() { set +e; @c; } ¦ bash -c 'torchrun @# $A "$1" $L' sh @w ¦ bash -c "torchrun @# $N" ¦ eval "@v=\$@v" ¦ @t && exit 0 ¦ @t || exit 3
    ¦ f@#() { @v=@w; torchrun @# $@v; }; export -f f@#; bash -c f@# ¦ read <<< @w; torchrun @# "${REPLY:-none}"
    ¦ @t && exec torchrun @# @w ¦ (set -u; torchrun @# $A $RANK) ¦ cd / && @v=@w && torchrun @# $@v"#;

struct ScriptWriter {
    random: Rng,
    sites: usize,
}

impl ScriptWriter {
    fn fill(&mut self, forms: &str, depth: usize) -> String {
        let is_leaf = |form: &&str| !["@w", "@n", "@t", "@c"].iter().any(|hole| form.contains(hole));
        let forms: Vec<_> = forms.split('¦').map(str::trim).filter(|form| depth < 3 || is_leaf(form)).collect();
        let (form, mut text) = (forms[self.random.usize(..forms.len())], String::new());
        self.sites += 1;
        let (site, mut chars) = (self.sites, form.chars().peekable());
        while let Some(c) = chars.next() {
            match chars.next_if(|next| c == '@' && "wnvtc#".contains(*next)) {
                None => text.push(c),
                Some('v') => text += NAMES[self.random.usize(..3)],
                Some('#') => text += &site.to_string(),
                Some('w') => text += &self.fill(WORDS, depth + 1),
                Some('n') => text += &self.fill(SUMS, depth + 1),
                Some('t') => text += &self.fill(TESTS, depth + 1),
                Some(_) => text += &self.fill(COMMANDS, depth + 1),
            }
        }
        text
    }
}

fn generated(seed: u64) -> String {
    let mut writer = ScriptWriter { random: Rng::with_seed(setting("MUSTER_TEST_SEED") << 32 | seed), sites: 0 };
    let lines: Vec<_> = (0..7).map(|_| writer.fill(COMMANDS, 0)).collect();
    format!(
        "N=2 A=a,b-1; B='4 x'; C=; L=(l 'm n')\n{}\ntorchrun 0 \"$A\" \"$B\" \"$C\" $N \"${{L[@]}}\"\n",
        lines.join("\n")
    )
}

/// One start of the stub: its arguments, and its value of each of `NAMES`.
struct StubCall {
    arguments: Vec<String>,
    env: Vec<String>,
}

fn write_stubs(folder: &Path) {
    let env = NAMES.map(|name| format!("\"${{{name}-{UNSET}}}\"")).join(" ");
    let record = format!("printf '%s\\0' $# \"$@\" {env} >>\"$CALLS\"");
    for (name, body) in
        [("torchrun", &*record), ("mystery", "echo \"$MYSTERY\""), ("grep", "n=$1; set -- $ANSWERS; eval exit \\$$n")]
    {
        std::fs::write(folder.join(name), format!("#!/bin/sh\n{body}\n")).unwrap();
        std::fs::set_permissions(folder.join(name), std::fs::Permissions::from_mode(0o755)).unwrap();
    }
}

/// It gives `None` if bash has met an error that muster does not follow, such as a sum of words.
fn run_in_bash(
    folder: &Path,
    script: &str,
    (answers, mystery, image): (&str, &str, Option<&str>),
) -> Option<(Vec<StubCall>, bool)> {
    let log = folder.join("calls");
    std::fs::write(&log, "").unwrap();
    let mut bash = Process::new("bash");
    bash.args(["-c", script, "bash", "one"]).env_clear().current_dir(folder).stdin(Stdio::null());
    bash.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap())).env("CALLS", &log);
    bash.envs([("POD", "w-1"), ("ANSWERS", answers), ("MYSTERY", mystery)]).envs(image.map(|value| ("IMG", value)));
    let output = bash.output().unwrap();
    let log = String::from_utf8_lossy(&std::fs::read(log).unwrap()).into_owned();
    let (mut fields, mut calls) = (log.split('\0').map(String::from), Vec::new());
    while let Some(count) = fields.next().and_then(|count| count.parse().ok()) {
        calls.push(StubCall {
            arguments: fields.by_ref().take(count).collect(),
            env: fields.by_ref().take(NAMES.len()).collect(),
        });
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    (!errors.contains("syntax error") && !errors.contains("substitution")).then_some((calls, output.status.success()))
}

fn agrees(command: &Command, call: &StubCall, has_image: bool) -> bool {
    let is_void = |word: &Word| has_image && word.assumes.is_some();
    let fits = |word: &Word, real: &String| match word.text.split_once(UNKNOWN) {
        _ if is_void(word) => true,
        Some((start, _)) => real.starts_with(start.trim_end()),
        None => *real == word.text,
    };
    let (words, is_open) = (&command.words[1..], |word: &&Word| word.may_split || is_void(word));
    let has_count = words.iter().any(|word| is_open(&word)) || words.len() == call.arguments.len();
    let from_start = words.iter().take_while(|word| !is_open(word)).zip(&call.arguments);
    let from_end = words.iter().rev().take_while(|word| !is_open(word)).zip(call.arguments.iter().rev());
    let has_value = |(name, real): (&&str, &String)| match command.variables.get(name).word() {
        Some(word) => fits(word, real),
        None => real == UNSET,
    };
    has_count
        && from_start.chain(from_end).all(|(word, real)| fits(word, real))
        && NAMES.iter().zip(&call.env).all(has_value)
}

/// The first claim of muster's that the run belies.
fn disagreement(script: &Script, calls: &[StubCall], has_succeeded: bool, has_image: bool) -> Option<String> {
    let launches: Vec<_> = script.commands.iter().filter(|command| command.program() == "torchrun").collect();
    let show = |call: &StubCall| format!("{:?} with {:?}", call.arguments, call.env);
    let is_at = |launch: &Command, call: &StubCall| launch.words[1].text == call.arguments[0];
    let is_foreseen =
        |call: &&StubCall| launches.iter().any(|it| is_at(it, call) && (it.repeats || agrees(it, call, has_image)));
    if let Some(call) = calls.iter().find(|call| !is_foreseen(call)) {
        return Some(format!("bash has run {}", show(call)));
    }
    let mut left = calls.iter();
    let is_missing = |launch: &&&Command| !left.any(|call| is_at(launch, call) && agrees(launch, call, has_image));
    match launches.iter().filter(|launch| !launch.conditional).find(is_missing) {
        // A guard that ends the script with an error leaves the rest certain.
        Some(launch) if has_succeeded && !launch.options.errexit => {
            Some(format!("bash has not run launch {}", launch.words[1].text))
        }
        _ if has_succeeded && script.ending == Ending::Fails => Some("bash has not failed".into()),
        _ => None,
    }
}

fn describe(command: &Command) -> String {
    let env = NAMES.map(|name| command.variables.get(name).word().map_or(UNSET.into(), |word| word.text.clone()));
    let words: Vec<_> =
        command.words.iter().map(|word| format!("{}{}", word.text, if word.may_split { "…" } else { "" })).collect();
    format!("{words:?} with {env:?}{}\n", if command.conditional { ", perhaps" } else { "" })
}

#[test]
fn bash_starts_the_launcher_as_foreseen() {
    let folder = tempfile::tempdir().unwrap();
    write_stubs(folder.path());
    let (mut counts, mut faults) = (HashMap::<&str, usize>::new(), Vec::new());
    for seed in 0..150 * setting("MUSTER_TEST_EFFORT") {
        let text = generated(seed);
        let container =
            map! { "command" => list!["bash", "-c", &*text, "bash", "one"], "env" => list![env_var("POD", "w-1")] };
        let files = PodFiles { spec: PodSpec(&container), config_map: &|_| None, parser: &Parser::default() };
        let script = Script::of(Container(&container), PodIdentity { has_all_env: true, ..Default::default() }, &files);
        if script.commands.iter().any(|command| command.variables.unread().is_some() || command.shells == 0) {
            *counts.entry("scripts in doubt").or_default() += 1;
            continue;
        }
        for word in script.commands.iter().filter(|it| it.program() == "torchrun").flat_map(|it| &it.words[2..]) {
            *counts.entry(if word.is_known() { "known words" } else { "unknown words" }).or_default() += 1;
        }
        for world in WORLDS {
            let Some((calls, has_succeeded)) =
                run_in_bash(folder.path(), &text.replace("$(POD)", "w-1").replace("$$", "$"), world)
            else {
                continue;
            };
            *counts.entry("launches").or_default() += calls.len();
            if let Some(fault) = disagreement(&script, &calls, has_succeeded, world.2.is_some()) {
                let foreseen: String =
                    script.commands.iter().filter(|it| it.program() == "torchrun").map(describe).collect();
                faults.push(format!("{text}In {world:?}, {fault}. Foreseen:\n{foreseen}"));
                break;
            }
        }
    }
    faults.sort_by_key(String::len);
    assert!(
        faults.is_empty(),
        "{} scripts disagree; {counts:?}\n\n{}",
        faults.len(),
        faults[..faults.len().min(8)].join("\n")
    );
    println!("{counts:?}");
    assert!(counts["known words"] > counts["unknown words"] && counts["launches"] > 400, "{counts:?}");
}

#[test]
fn a_syntax_error_is_one_for_bash_too() {
    let mut claims = 0;
    for seed in 0..300 * setting("MUSTER_TEST_EFFORT") {
        let (text, mut random) = (generated(seed).replace("$(POD)", "w"), Rng::with_seed(seed));
        let mut parts: Vec<_> = text.split_inclusive([' ', '\n', ';']).collect();
        let at = random.usize(..parts.len());
        parts[at] = ["", "", "\n", "; ", "' ", "fi ", "# it's\n", "&& "][random.usize(..8)];
        let text = parts.concat();
        let is_fatal = |kind| matches!(kind, SlipKind::UnclosedQuote | SlipKind::UnclosedBlock | SlipKind::Misplaced);
        if Parser::default().parse(&text).slips.iter().any(|(kind, _)| is_fatal(*kind)) {
            claims += 1;
            assert!(!Process::new("bash").args(["-n", "-c", &text]).output().unwrap().stderr.is_empty(), "{text}");
        }
    }
    assert!(claims > 20, "{claims}");
}
