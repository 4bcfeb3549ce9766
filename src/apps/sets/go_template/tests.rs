use super::{Fault, MissingKeys, render};
use crate::apps::sets::generators::as_json;
use crate::yaml::{self, Node};

fn rendered(template: &str, parameters: &Node) -> Result<String, Fault> {
    let output = render(template, parameters, MissingKeys::Pass).map_err(|(_, fault)| fault)?;
    Ok(output.into_iter().map(|part| part.text).collect())
}

/// Helm, which has the same language and functions, gave each answer. A null means that it failed.
#[test]
fn templates_print_what_go_printed() {
    let text = include_str!("../../../../fixtures/recorded/go-templates.json");
    let recorded = yaml::parse_scratch(text).unwrap().remove(0).root;
    let parameters = as_json(&recorded["parameters"]);
    let differs = |case: &Node| match (rendered(case[0].str(), &parameters), case[1].as_str()) {
        (Ok(text), Some(answer)) if text == answer => None,
        (Err(Fault::Fails(_)), None) => None,
        (result, answer) => Some(format!("{}\n  gives {result:?}\n  and Go {answer:?}", case[0].str())),
    };
    let differences: Vec<_> = recorded["cases"].items().iter().filter_map(differs).collect();
    assert!(recorded["cases"].items().len() > 40 && differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn what_muster_lacks_or_has_no_room_for_is_no_fault_of_the_template() {
    let nested = format!("{{{{ {}1{} }}}}", "(".repeat(10_000), ")".repeat(10_000));
    for template in [
        "{{ semverCompare \">1\" \"2.0.0\" }}",
        "{{ define \"a\" }}{{ end }}",
        "{{ repeat 999999999999 \"a\" }}",
        "{{ range 99999 }}{{ range 99999 }}{{ end }}{{ end }}",
        "{{ $l := list }}{{ range 999 }}{{ $l = list $l $l }}{{ end }}",
        &nested,
    ] {
        assert!(matches!(rendered(template, &Node::NULL), Err(Fault::Unsupported(_))), "{template:.80}");
    }
}
