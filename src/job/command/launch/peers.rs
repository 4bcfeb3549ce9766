//! Launchers that every Pod runs for itself, and that then meet: torchrun, and those that are built on it or like it.

use super::options::Options;
use super::program::Argv;
use crate::job::command::word::is_known;
use crate::job::command::{Setting, Variables, Word, is_among};
use crate::yaml::text;

/// What a launcher calls its settings: flags, or variables for one that has no flags for them.
#[derive(Debug)]
pub struct Names {
    pub nodes: &'static str,
    pub processes: &'static str,
    pub node_rank: &'static str,
    pub address: &'static str,
    pub port: &'static str,
}

impl Names {
    pub const fn new(
        nodes: &'static str,
        processes: &'static str,
        node_rank: &'static str,
        address: &'static str,
        port: &'static str,
    ) -> Self {
        Self { nodes, processes, node_rank, address, port }
    }
}

const TORCHRUN: Names = Names::new("--nnodes", "--nproc_per_node", "--node_rank", "--master_addr", "--master_port");
const DEEPSPEED: Names = Names::new("--num_nodes", "--num_gpus", "--node_rank", "--master_addr", "--master_port");
const VLLM: Names = Names::new("--nnodes", "--nproc_per_node", "--node-rank", "--master-addr", "--master-port");
const SGLANG: Names = Names::new("--nnodes", "--nproc_per_node", "--node-rank", "--dist-init-addr", "");
const VARIABLES: Names = Names::new("NNODES", "NPROC_PER_NODE", "NODE_RANK", "MASTER_ADDR", "MASTER_PORT");
/// The variables that a program with no launcher reads: PyTorch's, JAX's under two operators, and XGBoost's.
static PLAIN: [Names; 4] = [
    Names::new("WORLD_SIZE", "", "RANK", "MASTER_ADDR", "MASTER_PORT"),
    Names::new("NUM_PROCESSES", "", "PROCESS_ID", "COORDINATOR_ADDRESS", "COORDINATOR_PORT"),
    Names::new("JAX_NUM_PROCESSES", "", "JAX_PROCESS_ID", "JAX_COORDINATOR_ADDRESS", "COORDINATOR_PORT"),
    Names::new("DMLC_NUM_WORKER", "", "DMLC_TASK_ID", "DMLC_TRACKER_URI", "DMLC_TRACKER_PORT"),
];

/// What the count of processes means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountOf {
    /// It is for each node, and 1 if it is not given.
    PerNode,
    /// It is for each node, and the number of GPUs if it is not given.
    PerNodeOrEachGpu,
    /// It is shared among all nodes, and the number of one node's GPUs if it is not given.
    InAll,
    /// There is no launcher, so the program is the one process.
    One,
}

/// Why a launcher meets nobody, whatever it is told of other nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    Standalone,
    /// torchtune adds `--standalone` unless there is an endpoint.
    NoEndpoint,
    /// accelerate starts torchrun only for several GPUs, or if a flag asks for it.
    NoTorchrun,
}

#[derive(Debug)]
pub struct Peers {
    pub names: &'static Names,
    pub nodes: Setting,
    pub processes: Setting,
    pub counted: CountOf,
    pub node_rank: Setting,
    /// Where the nodes meet.
    pub address: Setting,
    /// Whether the address may end in a port. If not, a port there is taken for a part of the host's name.
    pub is_endpoint: bool,
    pub port: Setting,
    /// How they meet. If it is unset or `static`, each must be told its rank.
    pub backend: Setting,
    pub run_id: Setting,
    /// The settings of the back end, of which `is_host` says whether this node opens the store.
    pub conf: Setting,
    /// The GPUs that the launcher itself lets its processes see.
    pub devices: Setting,
    /// The address that the node tells the others, if that is not its own name.
    pub own_address: Setting,
    pub isolation: Option<Isolation>,
}

impl Peers {
    pub(super) fn named(names: &'static Names, counted: CountOf, setting: impl Fn(&str) -> Setting) -> Self {
        let setting = |name: &str| if name.is_empty() { Setting::Unset } else { setting(name) };
        Self {
            names,
            nodes: setting(names.nodes),
            processes: setting(names.processes),
            counted,
            node_rank: setting(names.node_rank),
            address: setting(names.address),
            is_endpoint: false,
            port: setting(names.port),
            backend: Setting::Unset,
            run_id: Setting::Unset,
            conf: Setting::Unset,
            devices: Setting::Unset,
            own_address: Setting::Unset,
            isolation: None,
        }
    }

    pub fn torchrun(options: &Options, variables: &Variables) -> Self {
        let setting = |flag: &str| options.get(flag).or_else(|| variables.get(default_variable(flag)));
        let mut peers = Self::named(&TORCHRUN, CountOf::PerNode, setting);
        peers.backend = setting("--rdzv_backend");
        peers.run_id = setting("--rdzv_id");
        peers.conf = setting("--rdzv_conf");
        peers.own_address = setting("--local_addr");
        if setting("--standalone").number().is_some_and(|(on, _)| on > 0) {
            peers.isolation = Some(Isolation::Standalone);
        }
        // Only the static back end looks at the master's address, and only if there is no endpoint.
        let endpoint = setting("--rdzv_endpoint");
        if endpoint.word().is_some_and(|endpoint| !endpoint.text.is_empty()) || peers.assigns_ranks() {
            (peers.address, peers.port, peers.is_endpoint) = (endpoint, Setting::Unset, true);
        }
        peers
    }

    /// torchtune starts torchrun only if it has a flag for it.
    pub fn tune(options: &Options, variables: &Variables) -> Self {
        let mut peers = Self::torchrun(options, variables);
        if options.any(&["nnodes", "nproc_per_node"]).is_some() && (!peers.is_endpoint || peers.address.is_unset()) {
            peers.isolation.get_or_insert(Isolation::NoEndpoint);
        }
        peers
    }

    /// This is `deepspeed --no_ssh`. It takes its nodes from the hostfile, and `--num_nodes` only shortens that.
    pub fn deepspeed(options: &Options) -> Self {
        let peers = Self::named(&DEEPSPEED, CountOf::PerNodeOrEachGpu, |flag| options.get(flag));
        Self { nodes: peers.nodes.or_else(Setting::unknown), address: peers.address.or_else(Setting::unknown), ..peers }
    }

    /// LLaMA-Factory gives torchrun a flag for each of its variables, or a default of its own.
    pub fn llama_factory(variables: &Variables) -> Self {
        let peers = Self::named(&VARIABLES, CountOf::PerNodeOrEachGpu, |name| variables.get(name));
        if variables.get("RDZV_ID").is_unset() { peers } else { peers.unfollowed() }
    }

    /// ms-swift gives torchrun a flag only for the variables that are set, and without the first two starts none.
    pub fn swift(variables: &Variables) -> Option<Self> {
        let setting = |name: &str| variables.get(name).or_else(|| variables.get(&text!("PET_{name}")));
        let is_asked = ["NNODES", "NPROC_PER_NODE"].iter().any(|name| variables.get(name).known().is_some());
        is_asked.then(|| Self::named(&VARIABLES, CountOf::PerNode, setting))
    }

    /// vLLM and SGLang span several Pods by flags like torchrun's.
    pub fn server(is_sglang: bool, program: Argv) -> Option<Self> {
        let flag = |name: &str| match (name, is_sglang) {
            ("--nnodes", false) => program.setting("nnodes n"),
            ("--node-rank", false) => program.setting("node_rank r"),
            ("--dist-init-addr", _) => program.setting("dist_init_addr nccl_init_addr"),
            _ => program.setting(name),
        };
        let peers = Self::named(if is_sglang { &SGLANG } else { &VLLM }, CountOf::PerNode, flag);
        peers.nodes.known()?;
        Some(Self { processes: Setting::unknown(), is_endpoint: is_sglang, ..peers })
    }

    /// A program with no launcher, which is told of its world by its own flags, else by variables as for `env://`.
    /// It gives `None` if nothing tells it of one.
    pub fn plain(program: Argv, variables: &Variables) -> Option<Self> {
        let is_told =
            |names: &&Names| [names.nodes, names.node_rank].iter().any(|it| variables.get(it).known().is_some());
        let size = program.setting("world_size distributed_world_size");
        let names = PLAIN.iter().find(is_told).or(size.known().and(PLAIN.first()))?;
        let mut peers = Self::named(names, CountOf::One, |name| variables.get(name));
        peers.is_endpoint = names.port == "COORDINATOR_PORT";
        // Without a size, `--rank` is more likely that of a matrix.
        if !size.is_unset() {
            // Such a script may take its rank and its address from anywhere.
            let rank = program.setting("rank node_rank distributed_rank").or_else(|| peers.node_rank);
            (peers.nodes, peers.node_rank) = (size, rank.or_else(Setting::unknown));
            peers.address = peers.address.or_else(Setting::unknown);
        }
        let address = program.setting("dist_url init_method distributed_init_method master_addr");
        if address.word().is_some_and(|address| address.text != "env://") {
            (peers.address, peers.port, peers.is_endpoint) = (address, Setting::unknown(), true);
        }
        Some(peers)
    }

    /// The same launcher in a mode of which muster knows neither the nodes nor how they meet.
    pub(super) fn unfollowed(self) -> Self {
        Self { nodes: Setting::unknown(), backend: Setting::unknown(), ..self }
    }

    /// What an operator's variables ask of a command that cannot be read.
    pub fn wired(variables: &Variables) -> Option<Self> {
        let torchrun = Self::torchrun(&Options::default(), variables);
        if torchrun.nodes.is_unset() { Self::plain(Argv(&[]), variables) } else { Some(torchrun) }
    }

    /// Notes each value that torchrun refuses. The operator's `PET_` variables are left to the kind's own rules.
    pub(super) fn validate(&self, options: &mut Options) {
        let is_streams =
            |text: &str| text.split(',').all(|it| matches!(it.rsplit(':').next(), Some("0" | "1" | "2" | "3")));
        for flag in ["tee", "redirects"] {
            let help = "give 1 for standard output, 2 for standard error, or 3 for both";
            options.require(&options.get(flag), is_streams, help);
        }
        let is_method = |text: &str| matches!(text, "spawn" | "fork" | "forkserver");
        options.require(&options.get("start_method"), is_method, "use `spawn`, `fork` or `forkserver`");
        let mut require = |setting: &Setting, holds: &dyn Fn(&str) -> bool, help| {
            if !setting.word().is_some_and(|word| word.injected && word.name.starts_with("PET_")) {
                options.require(setting, holds, help);
            }
        };
        let is_range = |text: &str| range(text).is_some_and(|(least, most)| 0 < least && least <= most);
        let is_count = |text: &str| text.trim().parse::<u64>().is_ok_and(|count| count > 0);
        let is_device = |text: &str| matches!(text, "auto" | "mlu" | "musa") || text.len() == 3 && text.ends_with("pu");
        // A plugin may add a back end, so only these are sure to be none.
        let is_backend = |name: &str| !name.is_empty() && !is_among("nccl gloo mpi env tcp C10D C10d Static", name);
        let is_pair =
            |pair: &str| pair.split_once('=').is_some_and(|(key, value)| !key.is_empty() && !value.is_empty());
        let is_conf = |text: &str| text.trim().is_empty() || text.split(',').all(is_pair);
        require(&self.nodes, &is_range, "give the number of Pods");
        require(&self.processes, &|text| is_count(text) || is_device(text), "give a number, or `gpu`");
        require(&self.node_rank, &|text| text.trim().parse::<i64>().is_ok(), "give the index of the Pod");
        require(&self.port, &|text| text.trim().parse::<u16>().is_ok(), "give a port of at most 65535");
        require(&self.backend, &is_backend, "use `c10d` or `static`");
        require(&self.conf, &is_conf, "write `KEY=VALUE,KEY=VALUE`");
        if self.isolation.is_some() || self.meets_in_etcd() {
            return;
        }
        let is_host =
            |text: &str| !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_.:-[]".contains(c));
        let is_endpoint = |text: &str| match text.trim().rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => is_host(host) && port.parse::<u16>().is_ok(),
            _ => !self.is_static() && (text.is_empty() || is_host(text.trim())),
        };
        match self.is_endpoint {
            true => require(&self.address, &is_endpoint, "write `HOST:PORT`, with no scheme"),
            false => require(&self.address, &|text| is_host(text.trim_start()), "give the name of the first Pod"),
        }
    }

    /// Whether nodes are surely told their ranks, as opposed to agreeing on them at a rendezvous.
    pub fn is_static(&self) -> bool {
        self.isolation.is_none() && self.backend.known().map_or(self.backend.is_unset(), |it| it.text == "static")
    }

    pub fn assigns_ranks(&self) -> bool {
        self.backend.known().is_some_and(|backend| backend.text != "static")
    }

    /// Whether `is_host` tells this node to open the store. It is `Unset` if the node goes by its own name.
    pub fn is_host(&self) -> Setting {
        let Setting::Known(conf) = &self.conf else { return self.conf.clone() };
        let value = conf.text.split(',').find_map(|pair| pair.trim().strip_prefix("is_host="));
        let is_on = |text: &str| matches!(text.to_ascii_lowercase().as_str(), "1" | "true" | "t" | "yes" | "y");
        value.map_or(Setting::Unset, |text| conf.value_of("is_host", if is_on(text) { "1" } else { "0" }).into())
    }

    /// Whether the nodes meet in a store that is none of the job's Pods.
    pub fn meets_in_etcd(&self) -> bool {
        self.backend.known().is_some_and(|backend| backend.text.starts_with("etcd"))
    }

    /// Whether there are more `pods` than one run takes, so that they may be several runs with different ids.
    pub fn leaves_room_for_runs(&self, pods: u64) -> bool {
        !self.is_static() && self.wanted_nodes().is_some_and(|(least, most)| least > 1 && pods > most)
    }

    /// The least and the most nodes, with the word that says so.
    pub fn node_range(&self) -> Option<(u64, u64, &Word)> {
        let word = self.nodes.known()?;
        let (least, most) = range(&word.text)?;
        // The static back end waits for the most.
        Some((if self.is_static() { most } else { least }, most, word))
    }

    /// The same, with the default of one node.
    pub fn wanted_nodes(&self) -> Option<(u64, u64)> {
        let is_default = self.nodes.is_unset() && self.counted != CountOf::One;
        if is_default { Some((1, 1)) } else { self.node_range().map(|(least, most, _)| (least, most)) }
    }

    /// The rank that the node is told, if that is what it gets.
    pub fn rank(&self) -> Option<i64> {
        match &self.node_rank {
            Setting::Unset if self.is_static() && self.counted != CountOf::One => Some(0),
            Setting::Known(rank) if self.is_static() => rank.text.trim().parse::<i32>().ok().map(i64::from),
            _ => None,
        }
    }

    /// The host that it dials, as it is written.
    pub fn host(&self) -> Option<&str> {
        let address = match &self.address {
            _ if self.isolation.is_some() => return Some("localhost"),
            _ if matches!(self.backend, Setting::Unknown(_)) => return None,
            Setting::Unset => return (self.counted != CountOf::One).then_some("localhost"),
            Setting::Known(address) | Setting::Unknown(address) => address.text.trim(),
        };
        let host = if self.is_endpoint { host_of(address) } else { address };
        (is_known(host) && !address.starts_with("file:")).then_some(host)
    }

    /// The port on which the nodes meet, with the word that says so.
    pub fn meeting_port(&self) -> Option<(u64, &Word)> {
        let in_address = |word: &Word| word.text.rsplit_once(':')?.1.parse().ok();
        match self.address.word() {
            _ if self.isolation.is_some() => None,
            Some(word) if self.is_endpoint && word.text.contains(':') => Some((in_address(word)?, word)),
            _ => self.port.number(),
        }
    }

    /// The same, with torchrun's defaults.
    pub fn port_number(&self) -> Option<u64> {
        let has_default = self.names.port.contains('_') && self.counted != CountOf::One && self.port.is_unset();
        let is_left_out =
            self.address.word().is_none_or(|it| !self.is_endpoint || it.is_known() && !it.text.contains(':'));
        match self.meeting_port() {
            Some((port, _)) => Some(port),
            None if has_default && is_left_out && self.is_static() => Some(29500),
            None => (has_default && is_left_out && self.assigns_ranks() && !self.meets_in_etcd()).then_some(29400),
        }
    }

    /// How many processes it starts in a Pod that has so many GPUs.
    pub fn processes_per_pod(&self, gpus: u64) -> Option<u64> {
        let given = match &self.processes {
            Setting::Unset if matches!(self.counted, CountOf::PerNode | CountOf::One) => 1,
            Setting::Known(word) if !matches!(word.text.as_str(), "gpu" | "auto") => word.number()?,
            Setting::Unknown(_) => return None,
            _ => Some(gpus).filter(|&gpus| gpus > 0)?,
        };
        match self.counted {
            CountOf::InAll if !self.nodes.is_unset() => given.checked_div(self.nodes.number()?.0),
            _ => Some(given),
        }
    }
}

/// The variable that gives a flag of torchrun its default.
fn default_variable(flag: &str) -> &'static str {
    match flag {
        "--nnodes" => "PET_NNODES",
        "--nproc_per_node" => "PET_NPROC_PER_NODE",
        "--node_rank" => "PET_NODE_RANK",
        "--master_addr" => "PET_MASTER_ADDR",
        "--master_port" => "PET_MASTER_PORT",
        "--local_addr" => "PET_LOCAL_ADDR",
        "--standalone" => "PET_STANDALONE",
        "--rdzv_backend" => "PET_RDZV_BACKEND",
        "--rdzv_endpoint" => "PET_RDZV_ENDPOINT",
        "--rdzv_id" => "PET_RDZV_ID",
        "--rdzv_conf" => "PET_RDZV_CONF",
        _ => "",
    }
}

/// Reads `MIN:MAX`, or one number for both.
fn range(text: &str) -> Option<(u64, u64)> {
    let number = |text: &str| text.trim().parse::<u32>().ok().map(u64::from);
    if let Some(both) = number(text) {
        return Some((both, both));
    }
    let (least, most) = text.split_once(':')?;
    number(least).zip(number(most))
}

/// The host of `HOST`, `HOST:PORT` or a URL.
pub fn host_of(address: &str) -> &str {
    let rest = address.trim().rsplit("://").next().unwrap_or_default();
    let ends = if rest.starts_with('[') { &[']'][..] } else { &[':', '/'] };
    rest.trim_start_matches('[').split(ends).next().unwrap_or_default()
}
