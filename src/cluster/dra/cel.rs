//! Device selectors: CEL over the driver, the attributes and the capacities of one device.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Device;
use crate::base::words;
use crate::k8s::cel::{
    self, Binding, CelEnvironment, CelProgram, CelValue, Compilation, Declarations, Evaluator, Halt, Type,
};
use crate::yaml::{Node, Text};

/// What a selector makes of a device.
#[derive(Clone, PartialEq, Eq)]
pub enum Match {
    Yes,
    No,
    /// It reads this attribute, which the device lacks. That stops the Pod on every node.
    Lacks(Text),
    /// muster cannot evaluate it, for this reason.
    Unknown(Text),
}

pub struct DeviceSelector(Arc<CelProgram>);

pub fn compile_selector(expression: &str, environment: &CelEnvironment) -> Compilation {
    let variables = [
        ("device.driver", Type::String),
        ("device.attributes", Type::Map),
        ("device.capacity", Type::Map),
        ("device.allowMultipleAllocations", Type::Bool),
        ("device", Type::Any),
    ];
    environment.compile(expression, &Declarations { has_bind: true, ..Declarations::of(&variables) })
}

impl DeviceSelector {
    /// The error is the reason for a [`Match::Unknown`].
    pub fn compile(expression: &str, environment: &CelEnvironment) -> Result<Self, Text> {
        compile_selector(expression, environment).map(Self).map_err(|refusal| refusal.cause.into())
    }

    pub fn evaluate(&self, device: Device) -> Match {
        let fields = [
            ("driver", CelValue::from(device.driver)),
            ("attributes", by_domain(device, device.attributes(), attribute)),
            ("capacity", by_domain(device, device.capacities(), capacity)),
        ];
        let sharing = Err(Halt::Unknown("asks whether the device can be shared".into()));
        let values = fields.clone().map(|(_, value)| Ok(value)).into_iter().chain([sharing, Ok(CelValue::map(fields))]);
        match Evaluator::new(values.map(Binding::Ready)).holds(&self.0) {
            Ok(true) => Match::Yes,
            Ok(false) => Match::No,
            Err(Halt::NoSuchKey(key)) if key != "allowMultipleAllocations" => Match::Lacks(key),
            Err(halt) => Match::Unknown(words::excerpt(&halt.to_string()).into()),
        }
    }

    /// Whether the attribute or capacity with this key can change the result.
    pub fn may_read(&self, key: &str) -> bool {
        self.0.may_read(key.rsplit_once('/').map_or(key, |(_, name)| name))
    }
}

fn by_domain(
    device: Device,
    facts: &[(Text, Node)],
    value: fn(&Node) -> Option<CelValue<'static>>,
) -> CelValue<'static> {
    let mut domains = BTreeMap::<_, Vec<_>>::new();
    for (key, fact) in facts {
        let (domain, name) = key.split_once('/').unwrap_or((device.driver, key));
        domains.entry(domain).or_default().extend(value(fact).map(|value| (name, value)));
    }
    CelValue::domains(domains.into_iter().map(|(domain, facts)| (domain, CelValue::map(facts))))
}

fn attribute(fact: &Node) -> Option<CelValue<'static>> {
    let plain = fact["string"].as_str().map(CelValue::from);
    let plain = plain.or(fact["int"].as_int().map(CelValue::Int)).or(fact["bool"].as_bool().map(CelValue::Bool));
    plain.or_else(|| cel::version(fact["version"].as_str()?).ok())
}

fn capacity(fact: &Node) -> Option<CelValue<'static>> {
    cel::quantity(&fact["value"].or(fact).scalar_text()?).ok()
}
