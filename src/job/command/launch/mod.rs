//! One model of a launch: how many processes start on how many Pods, who has which rank, where they meet, and
//! which variables reach them. Each launcher is a table of its flags and a few lines that fill in the model.

mod accelerate;
mod grammar;
mod options;
mod peers;
mod program;
mod remote;

pub use options::{Mistake, MistakeKind, spelling};
pub use peers::{CountOf, Isolation, Names, Peers, host_of};
pub use program::{Argv, Product};
pub use remote::{DEEPSPEED_HOSTFILE, Hosts, Remote};

use self::grammar::Grammar;
use self::options::Options;
use super::{Command, Origin, Setting, Variables, Word, base_name, is_python, is_wiring};
use crate::base::words;
use crate::yaml::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Torchrun,
    /// torchtune's `tune run`, which has torchrun's flags.
    Tune,
    Accelerate,
    LlamaFactory,
    Swift,
    Server(&'static str),
    Mpirun,
    Horovodrun,
    Deepspeed,
    /// There is none: the program joins its world by itself.
    Plain,
}

impl Tool {
    /// The launcher that these words start, and how many of them name it.
    fn of(words: &[Word]) -> Option<(Self, usize)> {
        let text = |at: usize| words.get(at).map_or("", |word| word.text.as_str());
        let program = base_name(text(0));
        if let Some(server) = Argv(words).server() {
            return Some((Self::Server(server), 1));
        }
        if is_python(program) {
            if base_name(text(1)) == "torchrun" {
                return Some((Self::Torchrun, 2));
            }
            let at = Argv(words).module_position()?;
            let tool = match text(at) {
                "torch.distributed.run" | "torch.distributed.launch" | "torchrun" => Self::Torchrun,
                "accelerate.commands.launch" => Self::Accelerate,
                "deepspeed.launcher.runner" => Self::Deepspeed,
                _ => return None,
            };
            return Some((tool, at + 1));
        }
        let is_accelerate_flag =
            |word: &str| word.starts_with("--") && grammar::ACCELERATE.exactly(spelling(&words[1])).is_some();
        Some(match (program, text(1)) {
            ("torchrun", _) => (Self::Torchrun, 1),
            ("tune", "run") => (Self::Tune, 2),
            ("accelerate", "launch") => (Self::Accelerate, 2),
            ("accelerate", next) if next.ends_with(".py") || is_accelerate_flag(next) => (Self::Accelerate, 1),
            ("accelerate-launch", _) => (Self::Accelerate, 1),
            ("llamafactory-cli" | "lmf", "train") => (Self::LlamaFactory, 2),
            ("swift" | "megatron", "pt" | "sft" | "rlhf") => (Self::Swift, 2),
            ("horovodrun", _) => (Self::Horovodrun, 1),
            ("deepspeed" | "ds", _) => (Self::Deepspeed, 1),
            _ if is_mpirun(program) => (Self::Mpirun, 1),
            _ => return None,
        })
    }

    fn grammar(self) -> Option<&'static Grammar> {
        match self {
            Self::Torchrun | Self::Tune => Some(&grammar::TORCHRUN),
            Self::Accelerate => Some(&grammar::ACCELERATE),
            Self::Mpirun => Some(&grammar::MPIRUN),
            Self::Horovodrun => Some(&grammar::HOROVODRUN),
            Self::Deepspeed => Some(&grammar::DEEPSPEED),
            Self::LlamaFactory | Self::Swift | Self::Server(_) | Self::Plain => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Torchrun => "torchrun",
            Self::Tune => "tune",
            Self::Accelerate => "accelerate",
            Self::LlamaFactory => "LLaMA-Factory",
            Self::Swift => "swift",
            Self::Server(name) => name,
            Self::Mpirun => "mpirun",
            Self::Horovodrun => "horovodrun",
            Self::Deepspeed => "deepspeed",
            Self::Plain => "the script",
        }
    }
}

/// Debian and Hydra add an ending, as in `mpirun.openmpi`.
fn is_mpirun(program: &str) -> bool {
    let mut endings = ["mpirun", "mpiexec", "orterun", "prterun"].into_iter().filter_map(|it| program.strip_prefix(it));
    endings.any(|ending| ending.is_empty() || ending.starts_with('.') && !ending.ends_with(".sh"))
}

impl std::fmt::Display for Tool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

pub enum Layout {
    /// Every Pod runs the launcher.
    Peers(Box<Peers>),
    /// One Pod runs it for all.
    Remote(Box<Remote>),
}

impl From<Peers> for Layout {
    fn from(peers: Peers) -> Self {
        Self::Peers(Box::new(peers))
    }
}

impl From<Remote> for Layout {
    fn from(remote: Remote) -> Self {
        Self::Remote(Box::new(remote))
    }
}

/// What a launcher finds in its container.
pub struct Equipment<'e, 'a> {
    pub gpus: Option<u64>,
    /// Gives the text of the file at a path, if the repo has it.
    pub file: &'e dyn Fn(&str) -> Option<&'a Node>,
}

impl Equipment<'_, '_> {
    const UNKNOWN: Self = Self { gpus: None, file: &|_| None };
}

pub struct Launch<'a> {
    pub tool: Tool,
    /// The word that names the launcher.
    pub name: Word,
    /// Its position among the commands of the script.
    pub position: usize,
    pub conditional: bool,
    pub variables: Variables<'a>,
    pub layout: Layout,
    /// What the layout assumes of the image or the script, as words that follow "assuming that" in a message.
    pub assumes: Option<&'static str>,
    options: Options,
}

impl<'a> Launch<'a> {
    fn read(words: &[Word], variables: &Variables<'a>, equipment: &Equipment) -> Option<Self> {
        let (tool, length) = Tool::of(words)?;
        let (name, arguments) = (words.first()?, words.get(length..)?);
        let only_informs = |word: &Word| match word.text.as_str() {
            "--version" | "-version" | "-V" | "--help" | "-help" | "-h" | "-info" | "--check-build" | "-cb" => true,
            "-v" => tool == Tool::Horovodrun,
            _ => false,
        };
        if arguments.iter().take_while(|word| word.text.starts_with('-')).any(only_informs) {
            return None;
        }
        let read = |grammar| Options::read(tool.name(), grammar, arguments);
        let (mut options, last) = (tool.grammar().map_or_else(|| Options::none(words), read), &words[length - 1]);
        if length == 1 && base_name(&name.text) == "accelerate" {
            options.stop(name, "is given no subcommand", "write `accelerate launch`");
        }
        if length > 1 && last.text == "torchrun" {
            options.stop(last, "is no module or script that Python can find", "run `torchrun` itself");
        }
        if last.text != "torch.distributed.launch"
            && let Some(flag) = options.any(&["use_env"]).cloned()
        {
            options.stop(&flag, &format!("has no flag `{}`", flag.name), "remove it");
        }
        if tool == Tool::Torchrun {
            options.switch_on_by("no_python", &variables.get("PET_NO_PYTHON"));
            options.switch_on_by("module", &variables.get("PET_MODULE"));
        }
        let layout: Layout = match tool {
            Tool::Torchrun => Peers::torchrun(&options, variables).into(),
            Tool::Tune => Peers::tune(&options, variables).into(),
            Tool::Accelerate => accelerate::read(&mut options, variables, equipment).into(),
            Tool::LlamaFactory => Peers::llama_factory(variables).into(),
            Tool::Swift => Peers::swift(variables)?.into(),
            Tool::Server(name) => Peers::server(name == "SGLang", Argv(words))?.into(),
            Tool::Deepspeed if options.has("no_ssh") => Peers::deepspeed(&options).into(),
            Tool::Deepspeed => Remote::deepspeed(&options, variables).into(),
            Tool::Mpirun => Remote::mpirun(&options, variables).into(),
            Tool::Horovodrun => Remote::horovodrun(&options, variables).into(),
            Tool::Plain => return None,
        };
        match (&layout, tool) {
            (Layout::Peers(peers), Tool::Torchrun | Tool::Tune) => peers.validate(&mut options),
            (Layout::Remote(run), _) => run.validate(tool, name, &mut options),
            _ => {}
        }
        if matches!(tool, Tool::Torchrun | Tool::Accelerate | Tool::Deepspeed) {
            options.expect_script(name);
        }
        let assumes = if tool == Tool::Accelerate { accelerate::assumption(&options) } else { None };
        let (name, variables) = (name.clone(), variables.clone());
        Some(Self { tool, name, position: 0, conditional: false, variables, layout, assumes, options })
    }

    /// A command that is no launcher, if it is told of a world to join.
    pub fn plain(command: &Command<'a>, position: usize) -> Option<Self> {
        Some(Self {
            tool: Tool::Plain,
            name: command.words.first()?.clone(),
            position,
            conditional: command.conditional,
            layout: Peers::plain(Argv(&command.words), &command.variables)?.into(),
            variables: command.variables.clone(),
            assumes: Some("the script is one process, and joins the world that it is told of"),
            options: Options::none(&command.words),
        })
    }

    /// Whether it starts the same processes as an earlier launch, whatever they run.
    fn repeats(&self, earlier: &Self) -> bool {
        let text = |setting: &Setting| setting.word().map(|word| word.text.clone());
        let outline =
            |it: &Peers| ([&it.nodes, &it.processes, &it.node_rank, &it.address, &it.backend].map(text), it.isolation);
        self.tool == earlier.tool
            && self.peers().zip(earlier.peers()).is_some_and(|(one, other)| outline(one) == outline(other))
    }

    /// What each process runs.
    pub fn program(&self) -> Argv<'_> {
        Argv(&self.options.operands)
    }

    /// The launcher that each process runs, as in `mpirun torchrun`.
    pub fn inner(&self) -> Option<Self> {
        self.tool.grammar()?;
        Self::read(&self.options.operands, &self.variables, &Equipment::UNKNOWN)
    }

    pub fn mistakes(&self) -> &[Mistake] {
        &self.options.mistakes
    }

    /// Whether it has no mistake, and needs no rank or address that nothing sets.
    pub fn can_start(&self) -> bool {
        let wiring = self.peers().into_iter().flat_map(|it| [&it.nodes, &it.node_rank, &it.address]);
        let is_missing =
            |it: &Setting| matches!(it, Setting::Unknown(Word { origin: Origin::Unset(name), .. }) if is_wiring(name));
        self.mistakes().is_empty() && !wiring.into_iter().any(is_missing)
    }

    /// A flag that muster does not know this launcher to have, with the message for it.
    pub fn unknown_flag(&self) -> Option<(&Word, String)> {
        let flag = self.options.unread.as_ref().filter(|word| word.text.starts_with('-') && !self.options.is_open)?;
        Some((flag, self.options.lacks(flag)))
    }

    /// What muster could not read, and what may make the launch differ from the model.
    pub fn doubt(&self) -> Option<String> {
        let flag = self.options.unread.as_ref().map(|word| word.written.text());
        flag.or(self.variables.unread()).map(words::excerpt)
    }

    pub fn peers(&self) -> Option<&Peers> {
        if let Layout::Peers(peers) = &self.layout { Some(peers) } else { None }
    }

    pub fn remote(&self) -> Option<&Remote> {
        if let Layout::Remote(remote) = &self.layout { Some(remote) } else { None }
    }
}

/// The launchers that a container may start.
pub struct Launches<'a> {
    pub all: Vec<Launch<'a>>,
    main: Option<usize>,
}

impl<'a> Launches<'a> {
    pub fn of(commands: &[Command<'a>]) -> Self {
        Self::with(commands, &Equipment::UNKNOWN)
    }

    pub fn with(commands: &[Command<'a>], equipment: &Equipment) -> Self {
        let mut all = Vec::new();
        for (position, command) in commands.iter().enumerate() {
            if let Some(launch) = Launch::read(&command.words, &command.variables, equipment) {
                all.push(Launch { position, conditional: command.conditional, ..launch });
            }
        }
        let working: Vec<_> = (0..all.len()).filter(|&at| all.len() == 1 || !all[at].program().is_probe()).collect();
        let are_sure = working.iter().all(|&at| !all[at].conditional && all[at].mistakes().is_empty());
        let follows =
            |earlier: &Launch, later: &Launch| later.repeats(earlier) && !commands[earlier.position].in_background;
        let is_one = are_sure && working.windows(2).all(|pair| follows(&all[pair[0]], &all[pair[1]]));
        Self { main: if is_one { working.last().copied() } else { None }, all }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// The launch that does the job's work. Of several that differ, any may be a preparation that need not fill the job.
    pub fn main(&self) -> Option<&Launch<'a>> {
        self.all.get(self.main?)
    }

    pub fn peers(&self) -> Option<(&Launch<'a>, &Peers)> {
        self.main().and_then(|launch| Some((launch, launch.peers()?)))
    }

    pub fn remote(&self) -> Option<(&Launch<'a>, &Remote)> {
        self.main().and_then(|launch| Some((launch, launch.remote()?)))
    }
}
