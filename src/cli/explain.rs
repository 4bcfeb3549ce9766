//! `muster explain`.

use super::{CommandResult, Exit, output};
use crate::base::diagnostic::{Failure, Rule};
use crate::base::words;
use crate::report::rules;

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// The name of a rule; with none, list them
    rule: Option<String>,
    /// Print the reference of all rules as Markdown
    #[arg(long, conflicts_with = "rule")]
    markdown: bool,
}

pub fn run(args: ExplainArgs) -> CommandResult {
    let text = match args.rule {
        Some(name) => rules::explanation(Rule::named(&name).ok_or_else(|| unknown(&name))?),
        None if args.markdown => rules::reference(),
        None => rules::list(),
    };
    output::styled(&text)?;
    Ok(Exit::Clean)
}

fn unknown(name: &str) -> Failure {
    let meant = words::closest(name, Rule::all().iter().map(|rule| rule.name));
    let help = meant.map_or("`muster explain` lists them".into(), |meant| format!("did you mean `{meant}`?"));
    Failure::new(format!("there is no rule `{name}`"), help)
}
