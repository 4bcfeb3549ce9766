//! Topology-aware scheduling: Kueue picks the tightest domain that holds a role, and pins each Pod inside it.

use std::cmp::Reverse;
use std::rc::Rc;

use crate::base::words;
use crate::sizing::domain_tree::{DomainRooms, DomainTree};
use crate::sizing::fleet::Exclusion;
use crate::sizing::packing::Packer;
use crate::sizing::topology_request::TopologyRequest;
use crate::sizing::workload::Workload;

/// Why some roles got no place.
pub struct TopologyMiss {
    pub role: usize,
    pub reason: String,
    /// Whether Kueue would admit the job even so, and not try the next flavor.
    pub is_admitted: bool,
}

/// One role that is being placed.
struct RoleToPlace<'w> {
    role: usize,
    name: &'w str,
    request: &'w TopologyRequest,
    pods: i64,
    /// Its Pod sets with their counts. The last stands for all.
    pod_sets: Vec<(usize, u32)>,
    main: usize,
    /// What the Pods in a domain of each depth must be a multiple of.
    multiples: Vec<i64>,
}

struct Placer<'s, 'p, 'a> {
    packer: &'s mut Packer<'p, 'a>,
    tree: &'s DomainTree,
    flavor: &'s str,
}

/// Puts the Pods of `roles`, which share a domain, into the packer. `counts` are by Pod set.
pub fn place(
    packer: &mut Packer,
    workload: &Workload,
    roles: &[usize],
    counts: &[u32],
    (flavor, tree): (&str, &DomainTree),
) -> Result<(), TopologyMiss> {
    let member = |&role: &usize| {
        let own = workload.pod_sets.iter().enumerate().filter(|(_, pod_set)| pod_set.role == role);
        let pod_sets: Vec<_> = own.map(|(at, _)| (at, counts[at])).collect();
        let main = pod_sets.last()?.0;
        let request = &workload.pod_sets[main].queued.topology;
        let mut multiples = vec![1; tree.by_depth.len()];
        for slice in &request.slices {
            multiples[tree.depth_of(&slice.level)?] = slice.size.into();
        }
        let pods = pod_sets.iter().map(|&(_, count)| i64::from(count)).sum();
        Some(RoleToPlace { role, name: &workload.job.roles[role].name, request, pods, pod_sets, main, multiples })
    };
    let mut members: Vec<_> = roles.iter().filter_map(member).filter(|member| member.pods > 0).collect();
    members.sort_by_key(|member| Reverse(member.pods));
    if members.is_empty() { Ok(()) } else { Placer { packer, tree, flavor }.place(&members) }
}

fn with_rooms(domains: &[usize], rooms: &DomainRooms) -> Vec<(i64, usize)> {
    domains.iter().map(|&domain| (rooms.of(domain), domain)).collect()
}

impl Placer<'_, '_, '_> {
    /// The largest member comes first.
    fn place(&mut self, members: &[RoleToPlace]) -> Result<(), TopologyMiss> {
        let largest = &members[0];
        let asked = largest.request.level.as_ref().and_then(|level| self.tree.depth_of(level)).unwrap_or(0);
        let widest = if largest.request.is_required { asked } else { 0 };
        let mut roomiest = None;
        for depth in (widest..=asked).rev() {
            let mut rooms = with_rooms(&self.tree.by_depth[depth], &self.rooms(largest));
            roomiest = rooms.iter().copied().min_by_key(|&(room, domain)| (Reverse(room), domain));
            rooms.retain(|&(room, _)| room >= largest.pods);
            rooms.sort_unstable();
            for (_, domain) in rooms {
                // A leader that finds no room after its workers may still fit if it chooses first.
                if self.fill(domain, members.iter())? || self.fill(domain, members.iter().rev())? {
                    return Ok(());
                }
            }
        }
        Err(TopologyMiss { role: largest.role, reason: self.shortage(members, widest, roomiest), is_admitted: false })
    }

    /// Places all of the members in the domain, or none.
    fn fill<'m>(
        &mut self,
        domain: usize,
        members: impl Iterator<Item = &'m RoleToPlace<'m>>,
    ) -> Result<bool, TopologyMiss> {
        let kept = self.packer.placed.len();
        for member in members {
            let rooms = self.rooms(member);
            if rooms.of(domain) < member.pods {
                self.packer.undo_to(kept);
                return Ok(false);
            }
            let mut shares = Vec::new();
            self.share_out(&rooms, domain, member.pods, &mut shares);
            self.bind(member, &shares)?;
        }
        Ok(true)
    }

    /// How many Pods of the member Kueue believes each domain to hold. It does not look at claimed devices.
    fn rooms(&self, member: &RoleToPlace) -> Rc<DomainRooms> {
        let (packer, tree) = (&*self.packer, self.tree);
        let key = (packer.shape(member.main, Vec::new()), std::ptr::from_ref(tree).addr(), member.multiples.clone());
        let recount = |rooms: &mut DomainRooms, nodes: &[usize]| {
            rooms.recount(tree, nodes, &member.multiples, |nodes| self.room_on(member, nodes))
        };
        packer.ledger.memos.domain_rooms.current(Some(key), packer.changes(), || DomainRooms::new(tree), recount)
    }

    /// If the last level is wider than a node, Kueue adds up the free resources of its nodes and heeds no taint.
    fn room_on(&self, member: &RoleToPlace, nodes: &[usize]) -> i64 {
        let (ledger, demand) = (&self.packer.ledger, &self.packer.demands[member.main]);
        let exclusions = &self.packer.node_filters[member.main].exclusions;
        if self.tree.ends_in_hosts() {
            let open =
                nodes.iter().filter(|&&node| exclusions[node].is_none() && ledger.shortage(demand, node).is_none());
            return open.map(|&node| ledger.room(demand, node)).fold(0, i64::saturating_add);
        }
        let selected = nodes.iter().filter(|&&node| exclusions[node] != Some(Exclusion::Unselected));
        let free = |column: usize| {
            selected.clone().map(|&node| ledger.columns[column].free[node]).fold(0, i64::saturating_add)
        };
        demand.iter().map(|&(column, amount)| free(column) / amount).min().unwrap_or(0).max(0)
    }

    /// The roomiest children are filled first, and the rest goes to the tightest one that holds it.
    fn share_out(&self, all: &DomainRooms, domain: usize, mut pods: i64, shares: &mut Vec<(usize, i64)>) {
        let children = &self.tree.domains[domain].children;
        if children.is_empty() {
            return shares.push((domain, pods));
        }
        let mut rooms = with_rooms(children, all);
        rooms.sort_unstable();
        while pods > 0 {
            let tightest = rooms.get(rooms.partition_point(|&(room, _)| room < pods)).copied();
            let Some((room, child)) = tightest.or_else(|| rooms.pop()) else { return };
            self.share_out(all, child, room.min(pods), shares);
            pods -= room.min(pods);
        }
    }

    /// The scheduler must then find a node for each Pod in the domain that Kueue gave it.
    fn bind(&mut self, member: &RoleToPlace, shares: &[(usize, i64)]) -> Result<(), TopologyMiss> {
        let mut pods =
            member.pod_sets.iter().flat_map(|&(pod_set, count)| std::iter::repeat_n(pod_set, count as usize));
        for &(domain, share) in shares {
            let domain = &self.tree.domains[domain];
            for pod_set in pods.by_ref().take(share as usize) {
                let packer = &mut *self.packer;
                let mut takes = |node: usize| {
                    packer.node_filters[pod_set].exclusions[node].is_none() && packer.put(pod_set, node, 1) == 1
                };
                if !domain.nodes.iter().any(|&node| takes(node)) {
                    let reason = format!(
                        "Kueue would pin a Pod of `{}` to `{}` in its topology, where no node takes it",
                        member.name, domain.path
                    );
                    return Err(TopologyMiss { role: member.role, reason, is_admitted: true });
                }
            }
        }
        Ok(())
    }

    fn shortage(&self, members: &[RoleToPlace], depth: usize, roomiest: Option<(i64, usize)>) -> String {
        let (largest, flavor) = (&members[0], self.flavor);
        let has_nodes = !self.tree.domains[0].children.is_empty();
        let (Some((room, domain)), true) = (roomiest, has_nodes) else {
            let labels = words::series(self.tree.levels.iter().map(|level| format!("`{level}`")), "and");
            return format!("no ready node has the labels {labels}, which the topology of flavor `{flavor}` needs");
        };
        let slices = largest.request.slices.first().map(|it| format!(", in slices of {} to a `{}`", it.size, it.level));
        let pods = format!("{} of `{}`{}", words::count(room, "Pod"), largest.name, slices.unwrap_or_default());
        if depth == 0 {
            return format!("the topology of flavor `{flavor}` has room for {pods}");
        }
        let names = words::series(members.iter().map(|member| format!("`{}`", member.name)), "and");
        let (level, path) = (&self.tree.levels[depth - 1], &self.tree.domains[domain].path);
        format!(
            "the topology must keep {names} in one `{level}`, and the roomiest in flavor `{flavor}`, `{path}`, has room for {pods}"
        )
    }
}
