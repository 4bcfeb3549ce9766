//! The CEL rules of a CRD: its `x-kubernetes-validations`.

use std::sync::OnceLock;

use super::rewrite::LIST_KEYS;
use crate::base::diagnostic::{Findings, rules};
use crate::base::source::Located;
use crate::base::words::excerpt;
use crate::k8s::cel::{
    Binding, CelEnvironment, CelProgram, CelValue, Compilation, Data, Declarations, Evaluator, Halt, Type,
};
use crate::yaml::{Node, Text};

rules! {
    /// An object breaks a CEL rule of its CustomResourceDefinition.
    ///
    /// The API server runs each of the CRD's `x-kubernetes-validations` on the object with its defaults, and refuses it
    /// if one is false or fails. A rule that reads `oldSelf` limits edits, so it is `plan --base` that reports it.
    BROKEN_CRD_RULE = "broken-crd-rule", Invalid, Error;

    /// muster cannot tell what an admission policy or a CRD's rule makes of an object.
    ///
    /// It reads something that only the cluster knows, such as the user who applies the object, or params that neither
    /// the repo nor the snapshot has. The file counts as unchecked. `check --live --server-dry-run` asks the cluster.
    pub NOT_EVALUATED = "not-evaluated", Cluster, Note;
}

pub const ASK_THE_SERVER: &str = "`muster check --live --server-dry-run` asks the cluster";
const SELF: usize = 0;
const OLD_SELF: usize = 1;

/// A part of a schema that has rules on it or below it.
pub struct Validations {
    schema: Node,
    /// These are in the order of the schema's rules, and each is compiled when an object first reaches it.
    compiled: Vec<OnceLock<Compilation>>,
    fields: Vec<(Text, Validations)>,
    /// For the items of a list, or the values of a map.
    members: Option<Box<Validations>>,
}

struct RuleWalk<'a, 'f> {
    environment: &'a CelEnvironment,
    evaluator: Evaluator<'a>,
    kind: &'a str,
    is_update: bool,
    findings: &'f mut Findings,
}

impl Validations {
    pub fn of(schema: &Node) -> Option<Self> {
        let fields = schema["properties"].entries().iter();
        let fields: Vec<_> = fields.filter_map(|(name, field)| Some((name.clone(), Self::of(field)?))).collect();
        let members = schema.get("items").or(schema.get("additionalProperties")).and_then(Self::of).map(Box::new);
        let compiled: Vec<_> = schema["x-kubernetes-validations"].items().iter().map(|_| OnceLock::new()).collect();
        let has_rules = !compiled.is_empty() || !fields.is_empty() || members.is_some();
        has_rules.then(|| Self { schema: schema.clone(), compiled, fields, members })
    }

    /// Both objects have their defaults. With an `old` one, only the rules that read it are run.
    pub fn check(&self, object: &Node, old: Option<&Node>, environment: &CelEnvironment, findings: &mut Findings) {
        let evaluator = Evaluator::new([SELF, OLD_SELF].map(|_| Binding::Ready(Ok(CelValue::Null))));
        RuleWalk { environment, evaluator, kind: object.kind(), is_update: old.is_some(), findings }
            .visit(self, object, old);
    }
}

impl<'a> RuleWalk<'a, '_> {
    fn visit(&mut self, part: &'a Validations, node: &'a Node, old: Option<&'a Node>) {
        if !node.exists() {
            return;
        }
        let old = old.filter(|old| old.exists());
        for (rule, compiled) in part.schema["x-kubernetes-validations"].items().iter().zip(&part.compiled) {
            match compiled.get_or_init(|| self.compile(&rule["rule"])) {
                Ok(program) => self.apply(rule, program, &part.schema, node, old),
                Err(refusal) => self.give_up(rule, node, &refusal.cause),
            }
        }
        for (name, field) in &part.fields {
            self.visit(field, &node[name.as_str()], old.and_then(|old| old.get(name)));
        }
        let Some(members) = &part.members else { return };
        for (key, value) in node.entries() {
            self.visit(members, value, old.and_then(|old| old.get(key)));
        }
        // Only the items of a list with keys can be matched with those from before.
        let keys = part.schema[LIST_KEYS].items();
        let earlier = if keys.is_empty() { &[] } else { old.map_or(&[][..], Node::items) };
        for item in node.items() {
            self.visit(
                members,
                item,
                earlier.iter().find(|own| keys.iter().all(|key| own[key.str()] == item[key.str()])),
            );
        }
    }

    fn compile(&self, source: &Node) -> Compilation {
        self.environment.compile(source.str(), &Declarations::of(&[("self", Type::Any), ("oldSelf", Type::Any)]))
    }

    fn apply(&mut self, rule: &Node, program: &CelProgram, schema: &'a Node, node: &'a Node, old: Option<&'a Node>) {
        let (reads_old, is_optional) = (program.reads_variable(OLD_SELF), rule["optionalOldSelf"].is_true());
        if reads_old && old.is_none() && !is_optional || !reads_old && self.is_update {
            return;
        }
        let old = old.map(|old| Data::consulted(old).with_schema(schema).value("oldSelf")).transpose();
        self.evaluator.rebind(SELF, Data::judged(node).with_schema(schema).value("self"));
        self.evaluator
            .rebind(OLD_SELF, old.map(|old| if is_optional { old.into() } else { old.unwrap_or(CelValue::Null) }));
        let outcome = self.evaluator.holds(program);
        let read = self.evaluator.last_read().filter(|read| read.is_written());
        let cause = match outcome {
            Ok(true) => return,
            Ok(false) => self.message(rule),
            Err(unknown @ Halt::Unknown(_)) => return self.give_up(rule, node, &unknown.to_string()),
            Err(halt) => format!("{} ({halt})", self.message(rule)),
        };
        let named = rule["fieldPath"].non_empty().map(|path| follow(node, path.str()));
        let at = named.or(read).unwrap_or(node);
        let what = if self.is_update { "edit" } else { self.kind };
        let message = format!("a rule of its CRD refuses the {what}: {cause}");
        let help =
            if self.is_update { "undo the edit, or give the object a new name" } else { "change it to meet the rule" };
        self.findings
            .report(&BROKEN_CRD_RULE, at.span().or(node.span()), message, help)
            .related(&rule["rule"], "the rule");
    }

    fn message(&mut self, rule: &Node) -> String {
        let computed = rule["messageExpression"].non_empty().and_then(|source| self.compile(source).ok());
        self.evaluator.message(computed.as_deref(), &rule["message"], &rule["rule"])
    }

    fn give_up(&mut self, rule: &Node, node: &Node, cause: &str) {
        let reason = format!("the rule `{}` of the {}'s CRD is not evaluated", excerpt(rule["rule"].str()), self.kind);
        let note = self.findings.report(&NOT_EVALUATED, node, format!("{reason}: {cause}"), ASK_THE_SERVER);
        note.related(&rule["rule"], "the rule").leaves_unchecked(reason);
    }
}

/// The last value that exists on a path such as `.a['b.c']`.
fn follow<'a>(node: &'a Node, path: &str) -> &'a Node {
    let step = match path.strip_prefix("['") {
        Some(rest) => rest.split_once("']"),
        None => path.strip_prefix('.').map(|rest| rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()))),
    };
    step.and_then(|(key, rest)| Some(follow(node.get(key)?, rest))).unwrap_or(node)
}
