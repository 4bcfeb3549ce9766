//! The compiled expressions of one policy.

use std::sync::Arc;

use super::{AdmissionRequest, Operation};
use crate::k8s::cel::{
    Binding, CelEnvironment, CelProgram, CelResult, CelValue, Compilation, CompileError, Data, Declarations,
    DeclaredFields, DeclaredType, Evaluator, Halt, PartIds, Reach, Type,
};
use crate::yaml::{Node, Text, text};

/// What every expression may name, in the order of [`PolicyExpressions::evaluator`]. The policy's variables follow.
const GIVEN: [(&str, Type); 5] = [
    ("object", Type::Dyn),
    ("oldObject", Type::Dyn),
    ("request", Type::Any),
    ("namespaceObject", Type::Any),
    ("authorizer", Type::Any),
];
const ANY: DeclaredType = DeclaredType::Of(Type::Any, &[]);
const STRING: DeclaredType = DeclaredType::Of(Type::String, &[]);
const STRINGS: DeclaredType = DeclaredType::Of(Type::List, &[STRING]);
/// The fields that the server declares for `request` and `namespaceObject`.
const OBJECTS: &[(&str, DeclaredFields)] = &[
    (
        "request",
        &[
            ("subResource requestSubResource name namespace operation", STRING),
            ("dryRun", DeclaredType::Of(Type::Bool, &[])),
            ("kind resource requestKind requestResource userInfo options", ANY),
        ],
    ),
    ("request.kind", &[("group version kind", STRING)]),
    ("request.requestKind", &[("group version kind", STRING)]),
    ("request.resource", &[("group version resource", STRING)]),
    ("request.requestResource", &[("group version resource", STRING)]),
    (
        "request.userInfo",
        &[("username uid", STRING), ("groups", STRINGS), ("extra", DeclaredType::Of(Type::Map, &[STRING, STRINGS]))],
    ),
    ("namespaceObject", &[("metadata spec status", ANY)]),
    (
        "namespaceObject.metadata",
        &[
            ("name generateName namespace UID resourceVersion", STRING),
            ("labels annotations", DeclaredType::Of(Type::Map, &[STRING, STRING])),
            ("finalizers", STRINGS),
            ("creationTimestamp deletionGracePeriodSeconds deletionTimestamp generation", ANY),
        ],
    ),
    ("namespaceObject.spec", &[("finalizers", STRINGS)]),
    ("namespaceObject.status", &[("phase", STRING), ("conditions", ANY)]),
];
const OBJECT: usize = 0;
const OLD_OBJECT: usize = 1;
const REQUEST: usize = 2;
const NAMESPACE_OBJECT: usize = 3;
const AUTHORIZER: usize = 4;

pub struct PolicyExpression {
    pub source: Node,
    pub compiled: Compilation,
}

pub struct Message {
    pub fixed: Node,
    pub computed: Option<PolicyExpression>,
}

pub struct PolicyExpressions {
    has_params: bool,
    variables: Vec<PolicyExpression>,
    pub(super) conditions: Vec<PolicyExpression>,
    pub(super) validations: Vec<(PolicyExpression, Message)>,
    pub(super) annotations: Vec<PolicyExpression>,
    /// These two variables take some making, and most policies read neither.
    reads_request: bool,
    reads_namespace: bool,
}

impl PolicyExpression {
    fn and_then(self, check: fn(Arc<CelProgram>) -> Compilation) -> Self {
        Self { source: self.source, compiled: self.compiled.and_then(check) }
    }

    pub(super) fn run<'a>(&self, evaluator: &mut Evaluator<'a>) -> CelResult<'a> {
        evaluator.run(self.compiled.as_ref().map_err(|refusal| not_compiled(&refusal.cause))?)
    }

    fn add_to(&self, reach: &mut Reach, variables: &[PartIds]) -> PartIds {
        self.compiled.as_ref().map(|program| reach.add_program(program, variables)).unwrap_or_default()
    }

    pub(super) fn holds(&self, evaluator: &mut Evaluator) -> Result<bool, Halt> {
        Ok(matches!(self.run(evaluator)?, CelValue::Bool(true)))
    }
}

/// The server demands the very type, and does not take `dyn` for it.
fn of_type(program: Arc<CelProgram>, wanted: Type) -> Compilation {
    if program.result.base == wanted || [program.result.base, wanted].contains(&Type::Any) {
        return Ok(program);
    }
    let fix = if wanted == Type::Bool { "compare it, as in `a == true`" } else { "convert it, as in `string(a)`" };
    Err(CompileError {
        cause: format!("it has the type {}, and must have the type {wanted}", program.result),
        fix: fix.into(),
    })
}

fn string_or_null(program: Arc<CelProgram>) -> Compilation {
    if program.result.base == Type::Null { Ok(program) } else { of_type(program, Type::String) }
}

fn without_authorizer(program: Arc<CelProgram>) -> Compilation {
    if program.reads_variable(AUTHORIZER) {
        return Err(CompileError { cause: "a message cannot use `authorizer`".into(), fix: "do without it".into() });
    }
    Ok(program)
}

/// A policy on the cluster has compiled there, so it may use what muster does not know yet.
fn not_compiled(cause: &str) -> Halt {
    Halt::Unknown(text!("has an expression that does not compile: {cause}"))
}

impl PolicyExpressions {
    pub fn compile(spec: &Node, environment: &CelEnvironment) -> Self {
        let mut declarations = Declarations { objects: OBJECTS, ..Declarations::of(&GIVEN) };
        let has_params = spec["paramKind"].exists();
        declarations.variables.extend(has_params.then(|| ("params".into(), Type::Dyn.into())));
        let compile = |source: &Node, wanted, declarations: &Declarations| PolicyExpression {
            source: source.clone(),
            compiled: environment.compile(source.str(), declarations).and_then(|program| of_type(program, wanted)),
        };
        let each = |list: &str, field: &str, wanted, declarations: &Declarations| -> Vec<_> {
            spec[list].items().iter().map(|item| compile(&item[field], wanted, declarations)).collect()
        };
        // The server compiles these with none of the policy's variables.
        let conditions = each("matchConditions", "expression", Type::Bool, &declarations);
        let mut variables = Vec::new();
        for variable in spec["variables"].items() {
            let expression = variables.push_mut(compile(&variable["expression"], Type::Any, &declarations));
            let own = expression.compiled.as_ref().map_or(Type::Any.into(), |program| program.result.in_variable());
            declarations.variables.push((text!("variables.{}", variable["name"].str()), own));
        }
        declarations.variables.extend((!variables.is_empty()).then(|| ("variables".into(), Type::Any.into())));
        let messages = spec["validations"].items().iter().map(|validation| Message {
            fixed: validation["message"].clone(),
            computed: validation["messageExpression"]
                .non_empty()
                .map(|own| compile(own, Type::String, &declarations).and_then(without_authorizer)),
        });
        let mut all = Self {
            has_params,
            variables,
            conditions,
            validations: each("validations", "expression", Type::Bool, &declarations)
                .into_iter()
                .zip(messages)
                .collect(),
            annotations: each("auditAnnotations", "valueExpression", Type::Any, &declarations)
                .into_iter()
                .map(|own| own.and_then(string_or_null))
                .collect(),
            reads_request: false,
            reads_namespace: false,
        };
        (all.reads_request, all.reads_namespace) = (all.reads(REQUEST), all.reads(NAMESPACE_OBJECT));
        all
    }

    pub fn iter(&self) -> impl Iterator<Item = &PolicyExpression> {
        let validations = self.validations.iter().flat_map(|(own, message)| [own].into_iter().chain(&message.computed));
        self.variables.iter().chain(&self.conditions).chain(validations).chain(&self.annotations)
    }

    /// The parts of the object, in its old or its new form, that the expressions can read.
    pub(super) fn reach(&self) -> Reach {
        let (mut reach, mut variables) =
            (Reach::default(), vec![PartIds::new(); GIVEN.len() + usize::from(self.has_params)]);
        variables[OBJECT].push(Reach::OBJECT);
        variables[OLD_OBJECT].push(Reach::OBJECT);
        // What `request` has of one object in particular is its `name` and its `namespace`.
        variables[REQUEST].push(reach.add_field(Reach::OBJECT, "metadata"));
        // The policy's variables come first, and the results of what follows them are never named.
        for expression in self.iter() {
            let result = expression.add_to(&mut reach, &variables);
            variables.push(result);
        }
        reach
    }

    fn reads(&self, variable: usize) -> bool {
        self.iter().any(|own| own.compiled.as_ref().is_ok_and(|program| program.reads_variable(variable)))
    }

    /// The match conditions run before this, since the server gives them null for `namespaceObject`.
    pub(super) fn show_namespace<'a>(&self, request: &'a AdmissionRequest, evaluator: &mut Evaluator<'a>) {
        if self.reads_namespace {
            evaluator.rebind(NAMESPACE_OBJECT, Data::consulted(request.namespace_object()).value(""));
        }
    }

    pub(super) fn evaluator<'a>(
        &'a self,
        request: &'a AdmissionRequest,
        version: &str,
        params: Option<&'a Node>,
    ) -> Evaluator<'a> {
        let consulted =
            |node: Option<&'a Node>| node.map_or(Ok(CelValue::Null), |node| Data::consulted(node).value(""));
        let judged = Data::judged(request.object_in(version)).value("object");
        let (object, old_object) = match request.operation {
            Operation::Create => (judged, consulted(None)),
            Operation::Update { old } => (judged, consulted(Some(old))),
            Operation::Delete => (consulted(None), judged),
        };
        let given = [
            object,
            old_object,
            consulted(self.reads_request.then(|| request.attributes_in(version))),
            Ok(CelValue::Null),
            Err(Halt::Unknown(Text::new_static("asks the cluster's authorizer"))),
        ];
        let variables = self.variables.iter().map(|variable| match &variable.compiled {
            Ok(program) => Binding::Lazy(program),
            Err(refusal) => Binding::Ready(Err(not_compiled(&refusal.cause))),
        });
        let given = given.into_iter().chain(self.has_params.then(|| consulted(params)));
        let all_at_once = Binding::Ready(Err(Halt::Unknown(Text::new_static("reads its variables as one value"))));
        Evaluator::new(given.map(Binding::Ready).chain(variables).chain([all_at_once]))
    }
}
