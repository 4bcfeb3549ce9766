//! What KubeRay refuses in a RayService, apart from its cluster.

use super::cluster::RayCluster;
use super::objects::INCREMENTAL;
use super::ray_job::check_embedded;
use super::refusals::{check_least, refuse, report_lost_port};
use super::start::DASHBOARD_PORT;
use crate::base::diagnostic::Findings;
use crate::base::words::{self, excerpt};
use crate::k8s::duration;
use crate::k8s::schema::respell;
use crate::yaml::Node;

pub fn admit(cluster: RayCluster, findings: &mut Findings) {
    let spec = &cluster.root["spec"];
    if let Some(name) = cluster.head().0["headService"]["metadata"]["name"].non_empty() {
        refuse(name, "a name for the head Service of a RayService", "remove it", findings);
    }
    check_embedded(spec, "serveConfigV2", "starts the cluster and serves nothing", findings);
    if cluster.dashboard_port().is_none() {
        report_lost_port(cluster, ("dashboard", DASHBOARD_PORT), "no application is ever deployed", findings);
    }
    let has_own_service = spec["serveService"].exists() && !cluster.upgrades_incrementally();
    if cluster.serve_ports().next().is_none() && !has_own_service {
        report_lost_port(cluster, ("serve", 8000), "the applications get no Service", findings);
    }
    if let Some(timeout) = cluster.root.annotations()["ray.io/initializing-timeout"].non_empty() {
        let length = duration::nanoseconds(timeout.str()).or_else(|| timeout.str().parse().ok());
        if length.is_none_or(|length| length <= 0) {
            let what = format!("the timeout `{}`", excerpt(timeout.str()));
            refuse(timeout, &what, "use a number of seconds, or a duration such as `10m`", findings);
        }
    }
    let types = ["NewCluster", INCREMENTAL, "None"];
    if let Some(chosen) = spec["upgradeStrategy"].get("type").filter(|chosen| !types.contains(&chosen.str())) {
        let what = format!("the upgrade strategy `{}`", excerpt(chosen.str()));
        refuse(chosen, &what, &words::suggest(chosen.str(), types), findings).fix(respell(chosen, types));
    }
    if cluster.upgrades_incrementally() {
        check_incremental(cluster, &spec["upgradeStrategy"], findings);
    }
}

fn check_incremental(cluster: RayCluster, strategy: &Node, findings: &mut Findings) {
    if !cluster.autoscales() {
        let what = "an incremental upgrade of a cluster that does not autoscale";
        refuse(&strategy["type"], what, "set `enableInTreeAutoscaling: true`", findings);
    }
    let options = &strategy["clusterUpgradeOptions"];
    if options["gatewayClassName"].is_empty() {
        let help = "set `clusterUpgradeOptions`, with a `gatewayClassName`";
        refuse(options.or(strategy), "an incremental upgrade with no Gateway class", help, findings);
    }
    for (key, least) in [("maxSurgePercent", 0), ("stepSizePercent", 0), ("intervalSeconds", 1)] {
        check_least(options, key, least, findings);
    }
    let surge = options["maxSurgePercent"].as_int().unwrap_or(100);
    for (key, most) in [("maxSurgePercent", 100), ("stepSizePercent", surge)] {
        if let Some(percent) = options[key].as_int().filter(|percent| *percent > most) {
            refuse(&options[key], &format!("`{key}: {percent}`"), &format!("use at most {most}"), findings);
        }
    }
}
