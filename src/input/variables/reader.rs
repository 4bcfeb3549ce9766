//! The programs on the cluster that fill in a variable themselves, which makes it no placeholder.

use super::evaluation;
use super::scan::Placeholder;
use super::site::Site;
use crate::yaml::{Node, Text};

/// The attributes in which cert-manager's CSI driver fills in the names of the Pod.
const CERTIFICATE_TEMPLATES: [&str; 11] = [
    "common-name",
    "countries",
    "dns-names",
    "literal-subject",
    "localities",
    "organizationalunits",
    "organizations",
    "postalcodes",
    "provinces",
    "streetaddresses",
    "uri-sans",
];

impl Site<'_> {
    /// Whether the program that reads this field knows the `placeholder`, which the file has as `written`.
    pub fn is_expanded_by_reader(&self, placeholder: &Placeholder, written: &str) -> bool {
        let (name, is_under) = (placeholder.name, |key: &str| self.keys.iter().any(|it| it == key));
        // A CSI driver or its provisioner puts in the fields of the claim, the volume and the Pod.
        let is_of_storage = ["${pvc.", "${pv.", "${pod.", "${serviceAccount.", "${volumesnapshot"]
            .iter()
            .any(|start| written.starts_with(start));
        if let Some(attribute) = self.keys.last().and_then(|key| key.as_str().strip_prefix("csi.cert-manager.io/")) {
            return CERTIFICATE_TEMPLATES.contains(&attribute)
                && matches!(name, "POD_NAME" | "POD_NAMESPACE" | "POD_UID" | "SERVICE_ACCOUNT_NAME");
        }
        if is_under("volumeAttributes") || is_under("parameters") || is_under("mountOptions") {
            return is_of_storage;
        }
        if is_under("flinkConfiguration") {
            // Flink's start scripts pass the options of the JVM through `eval`.
            let option = self.keys.iter().map(Text::as_str).collect::<Vec<_>>().join(".");
            let is_set = name.starts_with("FLINK_")
                || name == "JAVA_HOME"
                || self.is_set_in_container(name, written)
                || has_env_entry(self.object, name);
            return option.contains(".env.java.") && is_set;
        }
        // Log4j and Logback look up their own properties, the system's and the environment.
        if is_under("logConfiguration") {
            return true;
        }
        // A setting of Spark or Hadoop may refer to another one, or to a property of the JVM.
        if is_under("sparkConf") || is_under("hadoopConf") {
            return ["${spark.", "${hadoop.", "${fs.", "${java.", "${user."]
                .iter()
                .any(|start| written.starts_with(start));
        }
        match self.env_name() {
            None => false,
            Some("BASH_ENV" | "PROMPT_COMMAND" | "PS1" | "PS4") => true,
            Some("LD_AUDIT" | "LD_LIBRARY_PATH" | "LD_PRELOAD") => matches!(name, "LIB" | "ORIGIN" | "PLATFORM"),
            // Under its own name, a shell would only find the same text again.
            Some(own) => own != name && self.scripts().any(|script| evaluation::expands(script, own, name)),
        }
    }
}

/// Whether any container in `node` has `name` in its `env`.
fn has_env_entry(node: &Node, name: &str) -> bool {
    node["env"].named(name).is_some() || node.children().any(|child| has_env_entry(child, name))
}
