//! Launchers that one Pod runs to start ranks in the others: the `mpirun` of Open MPI, MPICH and Intel MPI,
//! `horovodrun` and `deepspeed`.

use super::Tool;
use super::options::{MistakeKind, ONE_WORD_EACH, Options};
use crate::job::command::{Setting, Variables, Word, is_among, is_name};

/// Options that place ranks in a way that is not followed here.
const UNFOLLOWED: &[&str] = &[
    "app",
    "configfile",
    "ppr",
    "rankfile",
    "npersocket",
    "nolocal",
    "cpus_per_proc",
    "rr",
    "grr",
    "add_host",
    "add_hostfile",
];
/// What Open MPI 4 or 5 can map or bind to.
const OBJECTS: &str = "none slot node board socket package numa core hwthread l1cache l2cache l3cache seq dist \
    rankfile cpu-list cpulist span";
const HYDRA_ONLY: &[&str] =
    &["ppn", "f", "genv", "genvall", "genvlist", "hosts", "launcher", "launcher_exec", "iface", "l"];
const OPEN_MPI_ONLY: &[&str] = &["allow_run_as_root", "mca", "x", "tag_output", "npernode", "oversubscribe"];
const OPEN_MPI_HOSTFILE: &str = "OMPI_MCA_orte_default_hostfile";
const HYDRA_HOSTFILES: [&str; 2] = ["I_MPI_HYDRA_HOST_FILE", "HYDRA_HOST_FILE"];
const INTERFACE: &str = "I_MPI_HYDRA_IFACE";
pub const DEEPSPEED_HOSTFILE: &str = "/job/hostfile";

#[derive(Debug, Default)]
pub enum Hosts {
    /// The hostfile that the operator made.
    Operators,
    List(Word),
    /// Nothing names another host, so every rank starts where the launcher is.
    #[default]
    Nowhere,
    Other,
}

#[derive(Debug, Default)]
pub struct Remote {
    pub ranks: Setting,
    /// The ranks on each host, with the word that says so.
    pub per_host: Option<(u64, Word)>,
    /// How many of the hosts it uses, if not all.
    pub host_count: Setting,
    pub hosts: Hosts,
    /// The hostfile that the operator made, whether or not the launcher reads it.
    pub operators_hostfile: Option<String>,
    /// Whether muster can work out which host gets how many ranks.
    pub placement_is_known: bool,
    /// Whether ranks go to the hosts in turn, as opposed to filling one host after another.
    pub round_robin: bool,
    /// Whether it surely refuses more ranks than there are slots.
    pub keeps_to_slots: bool,
    /// Whether the ranks come and go while it runs.
    pub elastic: bool,
    /// The launcher's variables that reach a rank in another Pod, as a list for `is_among`. It is `None` if all may.
    pub forwarded: Option<String>,
    /// The MCA parameters that the user sets, by `--mca` or by a variable, each under its bare name.
    pub parameters: Vec<Word>,
    /// Whether Hydra is told at which address the other hosts can call it back.
    pub names_interface: bool,
    /// The variables to which the command line gives a value for the ranks.
    pub rank_env: Vec<Word>,
    /// A flag of another MPI than the one that the operator has prepared for, and the name of that other.
    pub foreign_flag: Option<(Word, &'static str)>,
    /// Whether it is Open MPI, and lacks `--allow-run-as-root`.
    pub refuses_root: bool,
    pub is_open_mpi: bool,
}

/// The MCA parameters and the variables that move ranks or add slots.
const OF_PLACEMENT: &str = "rmaps* PRTE_MCA_rmaps* *hostfile *HOSTFILE *HOST_FILE *PERHOST *default_slots";

impl Remote {
    fn new(options: &Options, variables: &Variables) -> Self {
        let default = [OPEN_MPI_HOSTFILE].iter().chain(&HYDRA_HOSTFILES).map(|name| variables.get(name));
        let operators_hostfile = default.filter_map(|file| Some(file.known()?.text.clone())).next();
        let list = options.any(&["host", "hosts"]);
        let hosts = match (list, options.any(&["hostfile", "f"])) {
            (Some(list), None) if list.is_known() && is_local(&list.text) => Hosts::Nowhere,
            (Some(list), None) if list.is_known() => Hosts::List(list.clone()),
            (None, Some(file)) if operators_hostfile.as_ref() == Some(&file.text) => Hosts::Operators,
            (None, None) if !options.is_open => Hosts::Nowhere,
            _ => Hosts::Other,
        };
        Self { ranks: options.get("np"), hosts, operators_hostfile, placement_is_known: true, ..Self::default() }
    }

    pub fn mpirun(options: &Options, variables: &Variables) -> Self {
        let mut run = Self::new(options, variables);
        let (hydra_flag, open_mpi_flag) = (options.any(HYDRA_ONLY), options.any(OPEN_MPI_ONLY));
        let for_open_mpi = variables.get(OPEN_MPI_HOSTFILE).known().is_some();
        let for_hydra = HYDRA_HOSTFILES.iter().any(|name| variables.get(name).known().is_some());
        let is_open_mpi = hydra_flag.is_none() && (open_mpi_flag.is_some() || for_open_mpi);
        run.foreign_flag = match (hydra_flag, open_mpi_flag) {
            (Some(flag), _) if for_open_mpi && !for_hydra => Some((flag.clone(), "MPICH or Intel MPI")),
            (None, Some(flag)) if for_hydra && !for_open_mpi => Some((flag.clone(), "Open MPI")),
            _ => None,
        };
        if options.any(&["host", "hosts", "hostfile", "f"]).is_none() {
            if run.operators_hostfile.is_some() {
                run.hosts = if run.foreign_flag.is_some() { Hosts::Other } else { Hosts::Operators };
            } else if !variables.get(OPEN_MPI_HOSTFILE).is_unset() {
                run.hosts = Hosts::Other;
            }
        } else if !is_open_mpi && run.operators_hostfile.is_some() && matches!(run.hosts, Hosts::List(_)) {
            // The list then picks from the hostfile. Open MPI takes the slots from the list alone.
            run.hosts = Hosts::Other;
        }

        if options.operands.iter().any(|word| word.text == ":") {
            run.ranks = ranks_of_all_programs(&run.ranks, &options.operands).unwrap_or_else(Setting::unknown);
        }
        let may_oversubscribe = run.read_placement(options);
        let in_env = variables.written_names().filter_map(|name| {
            Some(Word { name: name.strip_prefix("OMPI_MCA_")?.into(), ..variables.get(name).word()?.clone() })
        });
        run.parameters = in_env.chain(options.all("mca").cloned()).collect();
        let keys = run.parameters.iter().chain(options.all("genv")).map(|pair| pair.name.as_str());
        let moves_ranks = keys.chain(variables.written_names()).any(|name| is_among(OF_PLACEMENT, name));
        run.placement_is_known = may_oversubscribe.is_some() && !moves_ranks;
        run.names_interface = options.has("iface")
            || options.all("genv").any(|pair| pair.name == INTERFACE)
            || !variables.get(INTERFACE).is_unset();
        run.is_open_mpi = is_open_mpi;
        run.keeps_to_slots = is_open_mpi && may_oversubscribe == Some(false);
        let is_not_one = |name: &&str| variables.get(name).word().is_none_or(|it| it.is_known() && it.text != "1");
        run.refuses_root = is_open_mpi
            && options.get("allow_run_as_root").is_unset()
            && ["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"].iter().any(is_not_one);
        run.read_forwarding(options, variables, is_open_mpi);
        run
    }

    /// The last value that the user gives any of these MCA parameters.
    pub fn parameter(&self, names: &str) -> Option<&Word> {
        self.parameters.iter().rfind(|word| is_among(names, &word.name))
    }

    /// Whether a variable of the launcher's reaches the ranks in other Pods.
    pub fn forwards(&self, name: &str) -> bool {
        self.forwarded.as_ref().is_none_or(|names| is_among(names, name))
    }

    /// Says whether there may be more ranks than slots, or gives `None` for a placement that is not followed.
    fn read_placement(&mut self, options: &Options) -> Option<bool> {
        let has_several_programs = options.operands.iter().any(|word| word.text == ":");
        if options.any(UNFOLLOWED).is_some() || has_several_programs && self.ranks.known().is_none() {
            return None;
        }
        self.round_robin = options.has("bynode");
        if let Some(count) = options.any(&["npernode", "ppn", "pernode"]) {
            self.per_host = Some((count.number()?, count.clone()));
        }
        let Some(word) = options.any(&["map_by"]) else { return Some(options.has("oversubscribe")) };
        let policy = word.text.to_ascii_lowercase();
        let parts: Vec<_> = policy.split([':', ',']).collect();
        match parts[..] {
            _ if !word.is_known() || parts.contains(&"nolocal") => return None,
            ["ppr", count, "node", ..] => self.per_host = Some((count.parse::<u32>().ok()?.into(), word.clone())),
            ["ppr" | "rankfile" | "seq", ..] => return None,
            _ => self.round_robin |= parts.contains(&"span") || parts.first() == Some(&"node"),
        }
        Some(parts.contains(&"oversubscribe") || options.has("oversubscribe"))
    }

    /// Hydra forwards every variable. Open MPI forwards its own, and those that it is told to.
    fn read_forwarding(&mut self, options: &Options, variables: &Variables, is_open_mpi: bool) {
        let assigned = |word: &Word| word.text.split_once('=').map(|(name, value)| word.value_of(name, value));
        self.rank_env = options.all("x").filter_map(assigned).chain(options.all("genv").cloned()).collect();
        let from_env = variables.get("OMPI_MCA_mca_base_env_list");
        let lists = self.parameter("*env_list").into_iter().chain(from_env.word());
        let entries = lists.chain(options.all("x")).flat_map(|list| list.text.split([';', ',']));
        let names: Vec<_> = entries.map(|entry| entry.split('=').next().unwrap_or(entry)).collect();
        let is_complete = !options.is_open
            && options.any(&["tune", "am"]).is_none()
            && names.iter().all(|name| is_name(name.trim_end_matches('*')));
        if is_open_mpi && is_complete {
            self.forwarded = Some(names.join(" "));
        }
    }

    pub(super) fn validate(&self, tool: Tool, launcher: &Word, options: &mut Options) {
        if self.is_open_mpi {
            // Any start of an object's name will do.
            let is_object = |text: &str| OBJECTS.split(' ').any(|object| object.starts_with(text));
            let is_policy = |text: &str| match text.to_ascii_lowercase().split([':', ',']).collect::<Vec<_>>()[..] {
                ["ppr", count, object, ..] => count.parse::<u32>().is_ok() && is_object(object),
                [object, ..] => object != "ppr" && (is_object(object) || object.contains('=')),
                [] => true,
            };
            options.require(&options.get("map_by"), is_policy, "use `slot`, `node` or `ppr:N:node`");
            options.require(&options.get("bind_to"), is_policy, "use `none`, `core` or `socket`");
            if let Some(value) = options.attached().cloned() {
                let message = format!("{tool} reads no `=` after `{}`, so it stops at start", value.name);
                let kind = MistakeKind::Assuming("the image has Open MPI 4");
                options.note(&value, kind, message, "give the value as a word of its own");
            }
        }
        match options.operands.first().cloned() {
            Some(program) if program.text.contains(".py") && program.text.contains(' ') => {
                options.stop(&program, &format!("finds no program named {program}"), ONE_WORD_EACH);
            }
            None if options.unread.is_none() && options.any(&["app", "configfile", "config_file"]).is_none() => {
                options.stop(launcher, "is given no program", "name it after the flags, on the same line");
            }
            _ => {}
        }
        if tool == Tool::Horovodrun {
            // mpirun takes a host with no `:SLOTS` for one slot.
            let has_slots = |list: &str| list.is_empty() || list.split(',').all(|host| host.contains(':'));
            options.require(&options.get("hosts"), has_slots, "write each host as `NAME:SLOTS`");
        }
    }

    /// horovodrun reads no default hostfile, and forwards every variable.
    pub fn horovodrun(options: &Options, variables: &Variables) -> Self {
        let elastic = options.any(&["min_np", "max_np", "host_discovery_script", "slots_per_host"]).is_some();
        let mut run = Self { elastic, keeps_to_slots: true, ..Self::new(options, variables) };
        if elastic || options.any(&["config_file", "mpi_args"]).is_some() {
            run.hosts = Hosts::Other;
        }
        run
    }

    pub fn deepspeed(options: &Options, variables: &Variables) -> Self {
        let mut run = Self::new(options, variables);
        run.ranks = if options.is_open { Setting::unknown() } else { Setting::Unset };
        let gpus = options.get("num_gpus");
        run.per_host = gpus.number().map(|(count, word)| (count, word.clone()));
        run.host_count = options.get("num_nodes");
        run.elastic = options.has("elastic_training");
        run.placement_is_known =
            options.any(&["include", "exclude"]).is_none() && (gpus.is_unset() || run.per_host.is_some());
        if matches!(options.get("launcher").text(), None | Some("pdsh" | "openmpi" | "OpenMPI")) {
            run.forwarded = Some("NCCL* PYTHON* MV2* UCX* MLFLOW*".into());
        }
        run
    }
}

/// The sum of the counts in `-np 1 a : -np 3 b`, if each further program has a count and no other flag.
fn ranks_of_all_programs(first: &Setting, operands: &[Word]) -> Option<Setting> {
    let (count, word) = first.number()?;
    let add = |sum: u64, program: &[Word]| match program {
        [flag, count, name, ..] if matches!(&*flag.text, "-np" | "-n") && !name.text.starts_with('-') => {
            Some(sum + count.number()?)
        }
        _ => None,
    };
    let sum = operands.split(|word| word.text == ":").skip(1).try_fold(count, add)?;
    Some(word.value_of(&word.name, &sum.to_string()).into())
}

fn is_local(list: &str) -> bool {
    list.split(',').all(|host| matches!(host.split(':').next(), Some("localhost" | "127.0.0.1")))
}
