//! Misspelt and mistyped fields of a definition. The cluster drops or refuses them, so the app is not what its author meant.

use super::kind::AppKind;
use crate::base::words;
use crate::input::BuildError;
use crate::k8s::document::Document;
use crate::yaml::Node;

const SOURCE: &str = "repoURL path targetRevision helm kustomize directory plugin chart ref name tagPrefix";
const HELM: &str = "valueFiles parameters releaseName values valuesObject fileParameters version passCredentials namespace \
    ignoreMissingValueFiles skipCrds skipTests skipSchemaValidation kubeVersion apiVersions";
const KUSTOMIZE: &str =
    "namePrefix nameSuffix namespace images replicas patches components commonLabels commonAnnotations";
const KUSTOMIZATION: &str = "path prune targetNamespace namePrefix nameSuffix images patches components commonMetadata \
    postBuild suspend force wait ignore healthChecks healthCheckExprs";
const RELEASE: &str =
    "chart chartRef values valuesFrom releaseName targetNamespace postRenderers commonMetadata suspend test";

/// An unknown field counts only if it is one letter off a field that shapes the build, since a newer controller may have more.
pub fn first_in(definition: &Document) -> Option<BuildError> {
    let spec = &definition.root["spec"];
    let maps: Vec<(&Node, &str)> = match AppKind::of(&definition.root)? {
        AppKind::Kustomization => {
            vec![(spec, KUSTOMIZATION), (&spec["postBuild"], "substitute substituteFrom substituteStrategy")]
        }
        AppKind::HelmRelease => {
            vec![(spec, RELEASE), (&spec["chart"]["spec"], "valuesFiles valuesFile version verify")]
        }
        AppKind::Application | AppKind::ApplicationSet => {
            let sources = spec["sources"].items().iter().chain([&spec["source"]]);
            let tools = [("helm", HELM), ("kustomize", KUSTOMIZE), ("directory", "recurse include exclude")];
            sources
                .flat_map(|it| tools.map(|(tool, fields)| (&it[tool], fields)).into_iter().chain([(it, SOURCE)]))
                .collect()
        }
    };
    let misspelt = maps.into_iter().find_map(|(map, fields)| {
        let mut unknown = map.entries().iter().filter(|(key, _)| !fields.split(' ').any(|field| field == key));
        unknown.find_map(|(key, value)| {
            let meant = fields
                .split(' ')
                .find(|field| strsim::osa_distance(&field.to_lowercase(), &key.to_lowercase()) <= 1)?;
            let cause = format!("`{}` is no field, so the cluster drops or refuses it", words::excerpt(key));
            Some(BuildError::unknown(definition.location(value.key_span()), cause, format!("write `{meant}`")))
        })
    });
    mistyped(definition).or(misspelt).or_else(|| unquoted(definition))
}

/// A switch, a map or a list that is written as something else.
fn mistyped(definition: &Document) -> Option<BuildError> {
    let spec = &definition.root["spec"];
    let (policy, automated) = (&spec["syncPolicy"], &spec["syncPolicy"]["automated"]);
    let mut switches: Vec<&Node> = vec![&spec["prune"], &spec["suspend"], &spec["force"], &spec["wait"]];
    switches.extend([&automated["prune"], &automated["enabled"], &automated["allowEmpty"], &automated["selfHeal"]]);
    let mut maps: Vec<&Node> = vec![policy, automated, &spec["source"], &spec["destination"], &spec["postBuild"]];
    let mut lists: Vec<&Node> = vec![&policy["syncOptions"], &spec["sources"], &spec["valuesFrom"]];
    for source in spec["sources"].items().iter().chain([&spec["source"]]) {
        let helm = &source["helm"];
        switches.extend([&source["directory"]["recurse"], &helm["ignoreMissingValueFiles"], &helm["skipCrds"]]);
        maps.extend([helm, &source["kustomize"], &source["directory"]]);
        lists.extend([&helm["valueFiles"], &helm["parameters"], &helm["fileParameters"]]);
    }
    let switches = switches.into_iter().filter(|it| it.exists() && it.as_bool().is_none());
    let maps = maps.into_iter().filter(|it| !it.is_empty() && !it.is_map());
    let lists = lists.into_iter().filter(|it| !it.is_empty() && it.items().is_empty());
    let mut wrong = switches
        .map(|it| (it, "`true` or `false`"))
        .chain(maps.map(|it| (it, "a map")))
        .chain(lists.map(|it| (it, "a list")));
    // What is still to be filled in may become anything.
    let (field, meant) = wrong.find(|(it, _)| !it.str().contains("${") && !it.str().contains("{{"))?;
    let cause = "this has the wrong type, so the cluster refuses the definition";
    Some(BuildError::certain(definition.location(field), cause, format!("write {meant}")))
}

/// A name or a path that YAML reads as a number or a boolean, such as `2024` or `y`.
fn unquoted(definition: &Document) -> Option<BuildError> {
    let (metadata, spec) = (&definition.root["metadata"], &definition.root["spec"]);
    let mut fields: Vec<&Node> = vec![&spec["path"], &spec["targetNamespace"], &spec["releaseName"]];
    for named in [metadata, &spec["destination"]] {
        fields.extend([&named["name"], &named["namespace"]]);
    }
    for source in spec["sources"].items().iter().chain([&spec["source"]]) {
        fields.extend([&source["path"], &source["helm"]["releaseName"]]);
    }
    let field = fields.into_iter().find(|field| field.exists() && field.as_str().is_none())?;
    let cause = "YAML does not read this as a string, so the cluster refuses the definition";
    Some(BuildError::unknown(definition.location(field), cause, "put it in quotes"))
}
