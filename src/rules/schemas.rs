//! The schema for each kind of document: the user's CRD if there is one, else the built-in one.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock};

use super::queues::{self, QueueKind};
use crate::base::diagnostic::{Diagnostic, rules};
use crate::base::words::excerpt;
use crate::cluster::scope;
use crate::job::Kind;
use crate::k8s::cel::CelEnvironment;
use crate::k8s::document::Document;
use crate::k8s::schema::{Schema, built_in};
use crate::kinds;
use crate::yaml::{Node, Text};

rules! {
    /// A CustomResourceDefinition has a schema that cannot be compiled.
    ///
    /// The objects of its kind could not be checked, and the API server would most likely refuse the CRD too.
    INVALID_CRD = "invalid-crd", Invalid, Error;
}

pub struct Schemas {
    /// The CRDs are found by group and kind, and the latest comes first.
    custom: HashMap<(Text, Text), Vec<Custom>>,
    environment: Arc<CelEnvironment>,
}

/// The schemas that ship with muster. They are constants, so each is compiled once for all envs and both sides of a merge.
struct ShippedSchemas {
    /// These are in the order of [`built_in::VALIDATED`].
    built_in: Vec<OnceLock<Schema>>,
    /// The schemas of jobs, and of the runtimes that they refer to, are found by their slugs.
    of_kinds: HashMap<&'static str, OnceLock<Schema>>,
    /// The schemas of the queueing systems' objects are found by group, kind and version.
    of_queues: HashMap<[&'static str; 3], OnceLock<Schema>>,
}

static SHIPPED: LazyLock<ShippedSchemas> = LazyLock::new(|| {
    let slugs = kinds::all().map(|kind| kind.slug).chain(kinds::referenced_kinds().map(|kind| kind.slug));
    let versions = |own: &'static QueueKind| own.versions.iter().map(|version| [own.group, own.kind, version]);
    ShippedSchemas {
        built_in: built_in::VALIDATED.iter().map(|_| OnceLock::new()).collect(),
        of_kinds: slugs.map(|slug| (slug, OnceLock::new())).collect(),
        of_queues: queues::all().flat_map(versions).map(|key| (key, OnceLock::new())).collect(),
    }
});

struct Custom {
    crd: Document,
    /// This lists the `apiVersion` of each version that is served.
    served: Vec<String>,
    /// These are in the order of the CRD's `versions`.
    schemas: Vec<OnceLock<Schema>>,
}

pub fn is_crd(root: &Node) -> bool {
    root.kind() == "CustomResourceDefinition" && root["apiVersion"].str() == "apiextensions.k8s.io/v1"
}

impl Custom {
    fn new(crd: &Document) -> Self {
        let spec = &crd.root["spec"];
        let versions = spec["versions"].items();
        let served = versions.iter().filter(|version| version["served"].as_bool() != Some(false));
        let served = served.map(|version| format!("{}/{}", spec["group"].str(), version["name"].str())).collect();
        Self { crd: crd.clone(), served, schemas: versions.iter().map(|_| OnceLock::new()).collect() }
    }

    fn versions(&self) -> impl Iterator<Item = (&Node, &OnceLock<Schema>)> {
        self.crd.root["spec"]["versions"].items().iter().zip(&self.schemas)
    }

    fn has(&self, version: &str) -> bool {
        self.versions().any(|(own, _)| own["name"].str() == version)
    }

    fn schema(&self, version: &str) -> Option<&Schema> {
        let (version, schema) = self.versions().find(|(own, _)| own["name"].str() == version)?;
        version["schema"]["openAPIV3Schema"]
            .is_map()
            .then(|| schema.get_or_init(|| Schema::of_crd(version, &self.served)))
    }
}

impl Schemas {
    /// If two CRDs define one version of a kind, the later wins.
    pub fn new<'a>(crds: impl Iterator<Item = &'a Document>) -> Self {
        let mut custom = HashMap::<_, Vec<_>>::new();
        for crd in crds.filter(|document| is_crd(&document.root)) {
            let spec = &crd.root["spec"];
            let key = (spec["group"].str().into(), spec["names"]["kind"].str().into());
            custom.entry(key).or_default().insert(0, Custom::new(crd));
        }
        Self { custom, environment: Arc::default() }
    }

    /// `kind` is the job kind of the object, if it is a job.
    pub fn find(&self, root: &Node, kind: Option<&'static Kind>) -> Option<&Schema> {
        let custom = self.custom_for(root).and_then(|custom| custom.schema(root.version()));
        let built_in = || {
            let at = built_in::position(root["apiVersion"].str(), root.kind())?;
            Some(SHIPPED.built_in.get(at)?.get_or_init(|| Schema::of_built_in(&built_in::VALIDATED[at])))
        };
        let of_kind = || {
            let referenced = || kinds::referenced_kind(root).map(|kind| (kind.slug, kind.spec_schema));
            let (slug, spec) = kind.map(|kind| (kind.slug, kind.spec_schema)).or_else(referenced)?;
            Some(SHIPPED.of_kinds.get(slug)?.get_or_init(|| Schema::of_kind(spec)))
        };
        let of_queue = || {
            let own = queues::kind_of(root)?;
            let version = own.versions.iter().find(|version| **version == root.version())?;
            Some(SHIPPED.of_queues.get(&[own.group, own.kind, *version])?.get_or_init(|| own.schema(version)))
        };
        custom.filter(|schema| schema.defect().is_none()).or_else(built_in).or_else(of_kind).or_else(of_queue)
    }

    /// It compiles every CEL expression of the run: those of the CRDs, the policies and the device selectors.
    pub fn environment(&self) -> &Arc<CelEnvironment> {
        &self.environment
    }

    /// The name of an object's resource, such as `pytorchjobs`. With no CRD it follows Kubernetes' own convention.
    pub fn plural(&self, root: &Node) -> Text {
        if let Some(declared) =
            self.crds_of(root).first().and_then(|own| own.crd.root["spec"]["names"]["plural"].as_str())
        {
            return declared.into();
        }
        let kind = root.kind().to_ascii_lowercase();
        let (stem, ending) = match kind.strip_suffix('y') {
            Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => (stem, "ies"),
            _ if kind == "endpoints" => (kind.as_str(), ""),
            _ if kind.ends_with(['s', 'x']) || kind.ends_with("ch") => (kind.as_str(), "es"),
            _ => (kind.as_str(), "s"),
        };
        Text::from_iter([stem, ending])
    }

    /// The versions in which the object's kind is served, other than its own.
    pub fn other_versions(&self, root: &Node) -> Vec<&str> {
        let mut all: Vec<_> = match (self.served_versions(root), queues::kind_of(root)) {
            (Some(served), _) => served.iter().filter_map(|api_version| api_version.rsplit('/').next()).collect(),
            (None, Some(kind)) => kind.versions.to_vec(),
            (None, None) if root.group() == "autoscaling" => vec!["v2", "v1"],
            (None, None) => Vec::new(),
        };
        all.retain(|version| *version != root.version());
        all
    }

    pub fn is_cluster_wide(&self, root: &Node) -> bool {
        self.declares_cluster_wide(root).unwrap_or_else(|| scope::is_cluster_wide(root))
    }

    fn declares_cluster_wide(&self, root: &Node) -> Option<bool> {
        self.custom_for(root).map(|custom| custom.crd.root["spec"]["scope"].str() == "Cluster")
    }

    /// Each `apiVersion` under which the object's kind is served, if there is a CRD to say so.
    pub fn served_versions(&self, root: &Node) -> Option<&[String]> {
        Some(&self.custom_for(root).or_else(|| self.crds_of(root).first())?.served)
    }

    fn crds_of(&self, root: &Node) -> &[Custom] {
        if self.custom.is_empty() {
            return &[];
        }
        self.custom.get(&(root.group().into(), root.kind().into())).map_or(&[], Vec::as_slice)
    }

    fn custom_for(&self, root: &Node) -> Option<&Custom> {
        self.crds_of(root).iter().find(|custom| custom.has(root.version()))
    }

    /// The CRDs that were needed and could not be used.
    pub fn defects(&self) -> impl Iterator<Item = Diagnostic> {
        self.custom.values().flatten().flat_map(|custom| {
            custom.versions().filter_map(|(version, schema)| {
                let message = format!("this schema cannot be compiled: {}", excerpt(schema.get()?.defect()?));
                let at = custom.crd.location(&version["schema"]["openAPIV3Schema"]);
                Some(Diagnostic::new(&INVALID_CRD, at, message, "correct it, or leave the CRD out"))
            })
        })
    }
}
