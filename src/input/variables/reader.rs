//! The programs on the cluster that fill in a variable themselves, which makes it no placeholder.

use super::evaluation;
use super::scan::Placeholder;
use super::site::Site;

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
            return name == "FLINK_LOG_PREFIX";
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
