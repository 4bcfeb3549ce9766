//! The CEL expressions of device selectors, which the API server compiles.

use crate::cluster::dra::compile_selector;
use crate::k8s::cel::{CelEnvironment, Type};
use crate::rules::validator::Validator;
use crate::yaml::Node;

const MOST_BYTES: usize = 10 << 10;

/// `spec` is that of a DeviceClass, a ResourceClaim or a template for one.
pub fn check(validator: &mut Validator, spec: &Node, environment: &CelEnvironment) {
    let requests = spec["spec"].or(spec)["devices"]["requests"].items().iter();
    let wanted = requests.flat_map(|request| request["firstAvailable"].items().iter().chain([&request["exactly"]]));
    let selectors = wanted.chain([spec]).flat_map(|holder| holder["selectors"].items());
    for expression in selectors.filter_map(|selector| selector["cel"].get("expression")) {
        check_expression(validator, expression, environment);
    }
}

fn check_expression(validator: &mut Validator, expression: &Node, environment: &CelEnvironment) {
    if expression.str().len() > MOST_BYTES {
        validator.refuse(expression, "the selector takes over 10 KiB", "split it into several");
        return;
    }
    match compile_selector(expression.str(), environment) {
        Err(refusal) => {
            validator.refuse(expression, format!("the selector does not compile: {}", refusal.cause), refusal.fix);
        }
        Ok(program) if !program.result.base.fits(Type::Bool) => {
            let help = "write a condition such as `device.driver == 'gpu.nvidia.com'`";
            validator.refuse(expression, format!("the selector gives a value of type {}", program.result), help);
        }
        Ok(_) => {}
    }
}
