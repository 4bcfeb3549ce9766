//! Where k8s-openapi's schemas of Kubernetes' types differ from what the API server takes.

use serde_json::{Map, Value, json};

use super::rewrite::{LIST_KEYS, OBJECT_META, QUANTITY_PATTERN, close, subschemas};

const EMBEDDED_META: &str = "EmbeddedMetadata";
const CONTAINERS: &[&str] = &["Container", "EphemeralContainer"];

/// The lists whose items a CRD tells apart by key: the owning types, the field, and the key.
const KEYED_LISTS: &[(&[&str], &str, &[&str])] = &[
    (&["PodSpec"], "containers", &["name"]),
    (&["PodSpec"], "initContainers", &["name"]),
    (&["PodSpec"], "ephemeralContainers", &["name"]),
    (&["PodSpec"], "hostAliases", &["ip"]),
    (&["PodSpec"], "imagePullSecrets", &["name"]),
    (&["PodSpec"], "resourceClaims", &["name"]),
    (&["PodSpec"], "schedulingGates", &["name"]),
    (&["PodSpec"], "topologySpreadConstraints", &["topologyKey", "whenUnsatisfiable"]),
    (&["PodSpec"], "volumes", &["name"]),
    (CONTAINERS, "env", &["name"]),
    (CONTAINERS, "ports", &["containerPort", "protocol"]),
    (CONTAINERS, "volumeDevices", &["devicePath"]),
    (CONTAINERS, "volumeMounts", &["mountPath"]),
    (&["ResourceRequirements"], "claims", &["name"]),
];

/// k8s-openapi requires `name` on these, and the API server defaults it to `""`.
const OPTIONAL_NAME: &[&str] = &[
    "LocalObjectReference",
    "ConfigMapVolumeSource",
    "ConfigMapEnvSource",
    "ConfigMapKeySelector",
    "ConfigMapProjection",
    "SecretEnvSource",
    "SecretKeySelector",
    "SecretProjection",
];

/// k8s-openapi requires these, and in a built-in kind the API server is content with their zero values.
const MAY_BE_LEFT_OUT: &[(&str, &str)] = &[
    ("HTTPHeader", "value"),
    ("ISCSIPersistentVolumeSource", "lun"),
    ("ISCSIVolumeSource", "lun"),
    ("LimitRangeSpec", "limits"),
    ("PodFailurePolicy", "rules"),
    ("PreferredSchedulingTerm", "preference"),
    ("SleepAction", "seconds"),
    ("Sysctl", "value"),
    ("CustomResourceDefinitionVersion", "served"),
    ("CustomResourceDefinitionVersion", "storage"),
];

/// Makes one definition judge as the decoder of a built-in kind does.
pub fn match_go_type(type_name: &str, schema: &mut Value) {
    match type_name {
        "Quantity" => *schema = json!({ "type": ["number", "string"], "pattern": QUANTITY_PATTERN }),
        "JSONSchemaProps" => *schema = json!({ "type": "object" }),
        _ => correct_for_server(type_name, schema),
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        let is_optional = |field: &str| field == "metadata" || MAY_BE_LEFT_OUT.contains(&(type_name, field));
        required.retain(|field| !field.as_str().is_some_and(is_optional));
    }
    close(schema);
    allow_null_strings(schema);
}

/// Go reads a null in a list or a map of strings as `""`.
pub fn allow_null_strings(schema: &mut Value) {
    subschemas(schema).for_each(allow_null_strings);
    for key in ["items", "additionalProperties"] {
        if let Some(types) = schema.get_mut(key).and_then(|inner| inner.get_mut("type")).filter(|own| *own == "string")
        {
            *types = json!(["string", "null"]);
        }
    }
}

/// Makes the definitions judge as a CRD that was generated from the same types does.
pub fn match_custom_resource(definitions: &mut Map<String, Value>) {
    let mut embeds_metadata = false;
    for (name, schema) in &mut *definitions {
        correct_for_server(type_name(name), schema);
        add_crd_markers(type_name(name), schema);
        if let Some(metadata) = schema.pointer_mut("/properties/metadata").filter(|field| refers_to(field, OBJECT_META))
        {
            *metadata = json!({ "$ref": format!("#/$defs/{EMBEDDED_META}") });
            embeds_metadata = true;
            if let Some(Value::Array(required)) = schema.get_mut("required") {
                required.retain(|name| name != "metadata");
            }
        }
        close(schema);
    }
    if embeds_metadata {
        definitions.insert(EMBEDDED_META.into(), embedded_metadata());
    }
}

/// The name of a Kubernetes type without its package. It is empty for any other definition.
pub fn type_name(definition: &str) -> &str {
    definition.strip_prefix("io.k8s.").and_then(|name| name.rsplit('.').next()).unwrap_or_default()
}

fn refers_to(schema: &Value, definition: &str) -> bool {
    schema["$ref"].as_str().is_some_and(|reference| reference.ends_with(definition))
}

/// Below its top level, a CRD knows only these parts of `metadata`.
fn embedded_metadata() -> Value {
    let text = json!({ "type": "string" });
    let text_map = json!({ "type": "object", "additionalProperties": text });
    let finalizers = json!({ "type": "array", "items": text });
    let properties = json!({ "annotations": text_map, "finalizers": finalizers, "labels": text_map, "name": text, "namespace": text });
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

/// Adds what the CRDs say of a Kubernetes type and k8s-openapi does not.
fn add_crd_markers(type_name: &str, schema: &mut Value) {
    for (_, field, keys) in KEYED_LISTS.iter().filter(|(owners, ..)| owners.contains(&type_name)) {
        schema["properties"][*field][LIST_KEYS] = json!(keys);
    }
    match type_name {
        "Quantity" => schema["pattern"] = QUANTITY_PATTERN.into(),
        "ContainerPort" => schema["properties"]["protocol"]["default"] = "TCP".into(),
        "ContainerRestartRuleOnExitCodes" => schema["properties"]["values"]["uniqueItems"] = true.into(),
        _ => {}
    }
}

/// Mends where k8s-openapi differs from the server, for custom resources and built-in kinds alike.
fn correct_for_server(type_name: &str, schema: &mut Value) {
    match (type_name, schema.get_mut("required")) {
        (_, Some(Value::Array(required))) if OPTIONAL_NAME.contains(&type_name) => {
            required.retain(|field| field != "name")
        }
        // Kubernetes 1.35 had this in place of `schedulingGroup`, and so have the CRDs built on it.
        ("PodSpec", _) => {
            let text = json!({ "type": "string" });
            let properties = json!({ "name": text, "podGroup": text, "podGroupReplicaKey": text });
            schema["properties"]["workloadRef"] =
                json!({ "type": "object", "properties": properties, "required": ["name", "podGroup"] });
        }
        _ => {}
    }
}
