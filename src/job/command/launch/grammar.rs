//! The flags of each launcher.

use std::sync::LazyLock;

use crate::base::words;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    /// A number, or a keyword in its place.
    Number,
    Value,
    /// A key and a value.
    Pair,
    Nothing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FlagSyntax {
    /// Python's argparse, for which any start of a long flag will do if it fits only one.
    Argparse,
    /// The same with `allow_abbrev=False`.
    StrictArgparse,
    /// One dash is as good as two, and one letter takes no value in the same word.
    Mpi,
}

#[derive(Clone, Copy)]
pub struct Flag {
    pub name: &'static str,
    pub takes: Takes,
}

pub struct Grammar {
    pub syntax: FlagSyntax,
    spellings: Vec<(&'static str, Flag)>,
}

/// These are the flags of `torch/distributed/run.py` and `launch.py`.
pub static TORCHRUN: LazyLock<Grammar> = LazyLock::new(|| {
    let numbers = "nnodes nproc_per_node node_rank master_port max_restarts";
    let values = "master_addr local_addr rdzv_backend rdzv_endpoint rdzv_id rdzv_conf monitor_interval start_method \
        role log_dir logs_specs redirects|r tee|t local_ranks_filter event_log_handler numa_binding signals_to_handle \
        shutdown_timeout duplicate_stdout_filters duplicate_stderr_filters log_line_prefix_template exit_barrier_timeout";
    let switches = "standalone module|m no_python run_path use_env virtual_local_rank";
    Grammar::new(FlagSyntax::Argparse, [numbers, values, "", switches])
});

/// These are the flags of `accelerate/commands/launch.py`.
pub static ACCELERATE: LazyLock<Grammar> = LazyLock::new(|| {
    let numbers = "num_processes num_machines machine_rank main_process_port max_restarts num_cpu_threads_per_process";
    let values = "config_file mixed_precision dynamo_backend dynamo_mode gpu_ids main_process_ip tee|t log_dir role \
        rdzv_backend rdzv_conf monitor_interval vm env main_training_function deepspeed_multinode_launcher \
        deepspeed_* zero_stage zero3_* offload_* gradient_* fsdp_* megatron_lm_* parallelism_config_* aws_* mpirun_* \
        fp8_backend fp8_margin fp8_interval fp8_format fp8_amax_* fp8_override_* fp8_opt_level fp8_enable_* fp8_pad_*";
    let switches = "quiet|q cpu multi_gpu tpu enable_cpu_affinity dynamo_use_* use_deepspeed use_fsdp \
        use_parallelism_config use_megatron_lm same_network module|m no_python tpu_cluster no_tpu_cluster tpu_use_sudo \
        downcast_bf16 fp8_use_autocast_during_eval debug ipex use_xpu";
    Grammar::new(FlagSyntax::StrictArgparse, [numbers, values, "", switches])
});

/// These are the flags of Open MPI 4 and 5, and of Hydra, which MPICH and Intel MPI share.
pub static MPIRUN: LazyLock<Grammar> = LazyLock::new(|| {
    let numbers = "np|n|c npernode|N ppn|perhost";
    let values = "x wd|wdir path prefix map_by bind_to binding rank_by output_filename output timeout tmpdir tune am \
        report_uri display iface launcher|bootstrap launcher_exec|bootstrap_exec bootstrap_exec_args genvlist|envlist \
        host|H hosts hostfile|machinefile|default_hostfile f stdin app configfile rankfile|rf npersocket grr \
        cpus_per_proc|cpus_per_rank cpu_set|cpu_list add_host add_hostfile launch_agent runtime_options \
        max_restarts preload_files report_pid personality xterm ppr cartofile debugger hnp max_vm_size ompi_server \
        report_events xml_file";
    let pairs = "mca|gmca|omca|prtemca|pmixmca genv|env";
    let switches = "allow_run_as_root tag_output timestamp_output merge_stderr_to_stdout report_bindings display_map \
        display_allocation display_devel_map use_hwthread_cpus enable_recovery oversubscribe nooversubscribe quiet|q \
        verbose|v d debug_daemons leave_session_attached l|prepend_rank print_rank_map genvall|envall \
        genvnone|envnone pernode bynode byslot nolocal rr noprefix \
        bind_to_core bind_to_socket bycore display_topo display_devel_allocation show_progress do_not_launch xml \
        continuous debug debug_devel debug_daemons_file disable_recovery display_diffable_map do_not_resolve dvm \
        enable_instant_on_support fwd_mpirun_port get_stack_traces index_argv_by_rank novm output_proctable \
        preload_binary report_child_jobs_separately report_state_on_timeout set_cwd_to_session_dir tv use_regexp";
    Grammar::new(FlagSyntax::Mpi, [numbers, values, pairs, switches])
});

/// These are the flags of `horovod/runner/launch.py`.
pub static HOROVODRUN: LazyLock<Grammar> = LazyLock::new(|| {
    let numbers = "np|num_proc min_np|min_num_proc max_np|max_num_proc slots_per_host ssh_port|p";
    let values = "hosts|H hostfile host_discovery_script config_file start_timeout network_interface|network_interfaces \
        output_filename ssh_identity_file|i fusion_threshold_mb cycle_time_ms cache_capacity autotune_* \
        elastic_timeout reset_limit timeline_filename stall_check_* mpi_args binding_args num_nccl_streams \
        thread_affinity gloo_timeout_seconds log_level";
    let switches = "version|v check_build|cb disable_cache verbose hierarchical_* torus_allreduce autotune no_* \
        timeline_mark_cycles stall_check mpi_threads_disable tcp log_with* log_hide_timestamp \
        prefix_output_with_timestamp|prefix_timestamp gloo mpi jsrun";
    Grammar::new(FlagSyntax::Argparse, [numbers, values, "blacklist_cooldown_range", switches])
});

/// These are the flags of `deepspeed/launcher/runner.py`.
pub static DEEPSPEED: LazyLock<Grammar> = LazyLock::new(|| {
    let numbers =
        "num_nodes num_gpus|num_accelerators node_rank master_port ssh_port min_elastic_nodes max_elastic_nodes";
    let values = "hostfile|H include|i exclude|e master_addr launcher launcher_args enable_each_rank_log autotuning \
        bind_core_list venv_script log_level";
    let switches = "module no_python no_local_rank no_ssh no_ssh_check force_multi save_pid elastic_training \
        bind_cores_to_rank quiet|q";
    Grammar::new(FlagSyntax::Argparse, [numbers, values, "", switches])
});

impl Grammar {
    /// There is a list for each sort of [`Takes`], separated by blanks and with no leading dashes. A `|` joins the
    /// spellings of one flag, of which the first is its name. A final `*` stands for any ending, and `_` for `-` too.
    fn new(syntax: FlagSyntax, lists: [&'static str; 4]) -> Self {
        let mut spellings = Vec::new();
        for (list, takes) in lists.into_iter().zip([Takes::Number, Takes::Value, Takes::Pair, Takes::Nothing]) {
            for entry in list.split_ascii_whitespace() {
                let flag = Flag { name: entry.split('|').next().unwrap_or(entry), takes };
                spellings.extend(entry.split('|').map(|spelling| (spelling, flag)));
            }
        }
        Self { syntax, spellings }
    }

    /// The flag with exactly this spelling.
    pub fn exactly(&self, spelling: &str) -> Option<Flag> {
        let written = spelling.trim_start_matches('-').replace('-', "_");
        let fits = |own: &str| own.strip_suffix('*').map_or(own == written, |family| written.starts_with(family));
        self.spellings.iter().find(|(own, _)| fits(own)).map(|(_, flag)| *flag)
    }

    /// The same, or else the only flag that starts so.
    pub fn find(&self, spelling: &str) -> Option<Flag> {
        self.exactly(spelling).or_else(|| {
            let written = spelling.strip_prefix("--")?.replace('-', "_");
            let mut fitting = self.spellings.iter().filter(|(own, _)| own.starts_with(&written)).map(|(_, flag)| *flag);
            fitting
                .next()
                .filter(|first| self.syntax == FlagSyntax::Argparse && fitting.all(|it| it.name == first.name))
        })
    }

    /// The flag for a count or an address that an unknown one misspells, in the same style of dashes.
    pub fn meant(&self, spelling: &str) -> Option<String> {
        const SHORTEST_WORTH_COMPARING: usize = 5;
        let written = Some(spelling.trim_start_matches('-')).filter(|it| it.len() >= SHORTEST_WORTH_COMPARING)?;
        let is_vital = |(own, flag): &&(&str, Flag)| {
            flag.takes == Takes::Number || own.starts_with("master") || own.starts_with("rdzv")
        };
        let meant = words::closest(written, self.spellings.iter().filter(is_vital).map(|(own, _)| *own))?;
        Some(format!("--{}", if written.contains('-') { meant.replace('_', "-") } else { meant.into() }))
    }
}
