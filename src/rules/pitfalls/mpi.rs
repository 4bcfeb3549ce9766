//! The ranks that `mpirun` is asked for, against the slots and the GPUs of its hosts.

use super::counts::{self, CountSuits};
use super::gpus::UNEQUAL_GPUS_PER_RANK;
use super::{JobFacts, PodFacts, advice, pod_count};
use crate::base::diagnostic::{Findings, Fix, rules};
use crate::base::source::Located;
use crate::base::words;
use crate::job::command::launch::{Product, Tool};
use crate::job::command::{Word, is_python};
use crate::simulation::RankPlacement;
use crate::yaml::edit::{self, Change};

rules! {
    /// mpirun is asked for more ranks than its hosts have slots.
    ///
    /// Open MPI and Horovod exit at once. An MPIJob has `slotsPerWorker` slots on each worker, by default 1, and a
    /// host in a `--host` list has 1. Without `-np`, mpirun starts one rank for each slot.
    RANKS_EXCEED_SLOTS = "ranks-exceed-slots", Pitfall, Error;

    /// mpirun starts more or fewer ranks on a host than it has GPUs.
    ///
    /// Each rank takes one GPU. With fewer, the others stay idle; with more, NCCL refuses two ranks on one GPU.
    /// Give each host as many slots as GPUs, and leave out `-np`.
    RANKS_DIFFER_FROM_GPUS = "ranks-differ-from-gpus", Pitfall, Warning;
}

pub fn check(job: &JobFacts, findings: &mut Findings) {
    let Some(launcher) = job.mpi_launcher() else { return };
    for launch in launcher.launches.all.iter().filter(|launch| !launch.conditional && launch.mistakes().is_empty()) {
        let is_main = launcher.launches.main().is_some_and(|main| main.position == launch.position);
        let Some(placement) = job.processes.place(launch) else { continue };
        let plan = JudgedPlacement { job, placement };
        findings.within(launcher, |findings| {
            if findings.passes(|findings| plan.check_slots(is_main, findings)) && is_main {
                plan.check_gpus(findings);
            }
        });
    }
}

/// Where one launch puts its ranks, with the job that it belongs to.
struct JudgedPlacement<'a> {
    job: &'a JobFacts<'a>,
    placement: RankPlacement<'a>,
}

impl<'a> std::ops::Deref for JudgedPlacement<'a> {
    type Target = RankPlacement<'a>;

    fn deref(&self) -> &RankPlacement<'a> {
        &self.placement
    }
}

impl JudgedPlacement<'_> {
    fn set_slots(&self, count: u64) -> String {
        if self.from_hostfile {
            format!("set `{}: {count}`", self.job.facts().field_names.slots)
        } else {
            format!("add `:{count}` to each host")
        }
    }

    fn check_slots(&self, is_main: bool, findings: &mut Findings) {
        let (strict, tool, per_host) = (self.run.keeps_to_slots, self.launch.tool, self.per_host());
        let report = |word: &Word, message: String, help: String, findings: &mut Findings| {
            let found = findings.report(&RANKS_EXCEED_SLOTS, word, message, help);
            advice::downgrade_if_unsure(
                self.launch,
                [word],
                found.related(self.slots_span, "the slots").fix(self.fit_to_gpus()),
            );
        };
        if let Some((count, word)) = self.run.per_host.as_ref().filter(|(count, _)| strict && *count > self.slots) {
            let slots = words::count(self.slots, "slot");
            let message = format!("{word} asks for {count} ranks on hosts with {slots} each, so {tool} exits at once");
            return report(word, message, self.set_slots(*count), findings);
        }
        let Some((ranks, word)) = self.asked() else { return };
        let suits = CountSuits {
            runs: &|hosts| !strict || ranks <= hosts.saturating_mul(per_host),
            fills: &|hosts| ranks == hosts.saturating_mul(per_host),
        };
        let follow = format!("remove `{}`, and mpirun fills the slots", word.name);
        let runs = (suits.runs)(self.hosts);
        if is_main && counts::cannot_follow_size(self.job, &self.roles, word, suits, &follow, findings) || runs {
            return;
        }
        let (hosts, slots) = (counts::describe(self.job, &self.roles, "host"), words::count(per_host, "slot"));
        let message = format!(
            "{word} asks for more ranks than {hosts} with {slots} each can take, so the launcher exits at once"
        );
        let (all, more) = (self.hosts * per_host, self.set_slots(ranks.div_ceil(self.hosts)));
        let is_fixed = self.job.auto_size.is_none() && self.run.per_host.is_none();
        let help = if is_fixed { format!("use `{} {all}`, add workers, or {more}", word.name) } else { follow };
        report(word, message, help, findings);
    }

    fn check_gpus(&self, findings: &mut Findings) {
        let by_gpus = |role: &&&PodFacts| role.gpus;
        let (Some(least), Some(most)) = (self.roles.iter().min_by_key(by_gpus), self.roles.iter().max_by_key(by_gpus))
        else {
            return;
        };
        let gpus = most.gpus;
        if gpus == 0 || self.roles.iter().any(|role| !role.gpus_are_known) {
            return;
        }
        if least.gpus != gpus {
            let has =
                format!("`{}` has {} and `{}` has {}", most.name, words::count(gpus, "GPU"), least.name, least.gpus);
            let message = format!("every host gets the same ranks, but {has}, so GPUs are idle or missing");
            findings
                .report(&UNEQUAL_GPUS_PER_RANK, least, message, "give every host the same number of GPUs")
                .related(most.gpu_limit, "the others' GPUs");
            return;
        }
        let all_hosts = pod_count(self.roles.iter().copied());
        // A launcher that is told to leave hosts out has a rule of its own.
        let (per_host, all_gpus) =
            (self.per_host(), gpus.saturating_mul(if self.from_hostfile { self.hosts } else { all_hosts }));
        let (ranks, busiest) = match self.size().zip(self.shares()) {
            Some((ranks, shares)) => (ranks, shares.first().map_or(0, |&(_, ranks)| ranks)),
            // Whatever the count is, it cannot be above the slots.
            None if self.run.keeps_to_slots => (per_host.saturating_mul(self.hosts), 0),
            None => return,
        };
        let program = self.launch.program();
        if let Some(each) = program.gpus_per_rank() {
            return self.check_several_each(&each, busiest, most, findings);
        }
        // One rank for each host, asked for in so many words, may be a program that drives all its GPUs.
        let drives_several = ranks >= self.hosts
            && (program.may_spawn()
                || matches!(self.run.per_host, Some((1, _)))
                    && self.launch.tool != Tool::Deepspeed
                    && !is_python(program.name()));
        let outcome = if busiest > gpus {
            format!("{busiest} ranks share the {} of one host", words::count(gpus, "GPU"))
        } else if ranks < all_gpus && !drives_several {
            format!("{} of the {all_gpus} GPUs stay idle", all_gpus - ranks)
        } else {
            return;
        };
        let wrong_total = if ranks == all_gpus { None } else { self.asked() };
        let (at, cause, mut help) = match (&self.run.per_host, wrong_total) {
            (Some((count, word)), _) if *count != gpus => {
                (word.span(), word.to_string(), format!("ask for {gpus} ranks on each host"))
            }
            (None, _) if self.slots != gpus => {
                (self.slots_span, format!("{} on each host", words::count(self.slots, "slot")), self.set_slots(gpus))
            }
            _ if self.hosts < all_hosts && !self.from_hostfile => {
                (self.slots_span, format!("{} of the {all_hosts} hosts", self.hosts), "list every host".into())
            }
            (_, Some((_, word))) => (word.span(), word.to_string(), format!("use `{} {all_gpus}`", word.name)),
            _ => return,
        };
        if let Some((_, word)) = wrong_total
            && per_host != gpus
        {
            help += &format!(", and use `{} {all_gpus}`", word.name);
        }
        findings.within(most.gpu_limit, |findings| {
            let found = findings.report(&RANKS_DIFFER_FROM_GPUS, at, format!("with {cause}, {outcome}"), help);
            advice::downgrade_if_unsure(
                self.launch,
                None,
                found.related(most.gpu_limit, "the GPUs").fix(self.fit_to_gpus()),
            );
        });
    }

    /// Judges a test of NCCL in which each rank takes several GPUs.
    fn check_several_each(&self, each: &Product, ranks: u64, host: &PodFacts, findings: &mut Findings) {
        let (needed, gpus) = (ranks.saturating_mul(each.value), host.gpus);
        let (Some(flag), true) = (each.factors.first(), ranks > 0 && needed != gpus) else { return };
        let outcome = if needed > gpus { "the test stops with `invalid device ordinal`" } else { "the rest stay idle" };
        let message = format!(
            "with {each} each rank takes {} GPUs, so a host with {} uses {needed} of its {gpus}, and {outcome}",
            each.value,
            words::count(ranks, "rank"),
        );
        let fix = if ranks == gpus && each.factors.len() == 1 { advice::set_count(flag, 1) } else { None };
        let help = format!("start one rank for each GPU, with `{} 1`", flag.name);
        let found = findings.report(&RANKS_DIFFER_FROM_GPUS, flag, message, help);
        advice::downgrade_if_unsure(self.launch, None, found.related(host.gpu_limit, "the GPUs").fix(fix));
    }

    fn change_slots(&self, count: u64) -> Change {
        // A job that refers to a runtime gets its default from there.
        if !self.slots_span.is_none() || !self.job.referenced_inputs.is_empty() {
            return advice::replace_number(self.slots_span, count);
        }
        let field = ["spec", self.job.facts().field_names.slots];
        i64::try_from(count).map(|count| edit::set(self.job.root(), &field, count)).unwrap_or_default()
    }

    /// Sets the slots and the counts so that each GPU has one rank, or each slot has if there are no GPUs.
    fn fit_to_gpus(&self) -> Option<Fix> {
        let gpus = self.roles.first()?.gpus;
        let is_plain = !self.launch.program().may_spawn() && self.launch.program().gpus_per_rank().is_none();
        if !self.from_hostfile || !is_plain || self.roles.iter().any(|role| role.gpus != gpus) {
            return None;
        }
        let per_host = if gpus == 0 { self.slots } else { gpus };
        let slots = (self.slots != per_host).then(|| self.change_slots(per_host));
        let on_line = self.run.per_host.as_ref().filter(|(count, _)| *count != per_host);
        let on_line =
            on_line.map(
                |(_, word)| if word.number().is_some() { advice::set_value(word, per_host) } else { Change::default() },
            );
        let total = match self.asked() {
            // Only mpirun can do without a count.
            Some(_) if self.job.auto_size.is_some() && self.launch.tool != Tool::Mpirun => return None,
            Some((_, word)) if self.job.auto_size.is_some() => {
                Some(advice::remove_flag(self.job.mpi_launcher()?.container, word))
            }
            Some((count, word)) if count != per_host * self.hosts => {
                Some(advice::set_value(word, per_host * self.hosts))
            }
            _ => None,
        };
        let change = [slots, on_line, total].into_iter().flatten().reduce(Change::and)?;
        change.guess(format!("start {} on each host", words::count(per_host, "rank")))
    }
}
