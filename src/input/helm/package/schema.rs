//! The schema of a chart's values.

/// Whether Helm would have to fetch a part of the schema.
pub fn refers_elsewhere(schema: &serde_json::Value) -> bool {
    const BUILT_IN: [&str; 6] = [
        "schema",
        "draft-04/schema",
        "draft-06/schema",
        "draft-07/schema",
        "draft/2019-09/schema",
        "draft/2020-12/schema",
    ];
    let is_elsewhere = |(key, value): (&String, &serde_json::Value)| match (key.as_str(), value.as_str()) {
        ("$ref" | "$dynamicRef" | "$recursiveRef", Some(target)) => !target.starts_with('#'),
        ("$schema", Some(url)) => {
            let draft = ["http", "https"]
                .iter()
                .find_map(|scheme| url.strip_prefix(scheme)?.strip_prefix("://json-schema.org/"));
            !draft.is_some_and(|draft| BUILT_IN.contains(&draft.trim_end_matches('#')))
        }
        _ => refers_elsewhere(value),
    };
    schema.as_object().into_iter().flatten().any(is_elsewhere)
        || schema.as_array().into_iter().flatten().any(refers_elsewhere)
}
