//! The CEL expression of a device selector, which the API server compiles.

use crate::cluster::dra::compile_selector;
use crate::k8s::cel::{CelEnvironment, Type};
use crate::rules::pod::validator::Validator;
use crate::yaml::Node;

const MOST_BYTES: usize = 10 << 10;

pub fn check(validator: &mut Validator, expression: &Node) {
    if expression.str().len() > MOST_BYTES {
        validator.refuse(expression, "the selector takes over 10 KiB", "split it into several");
        return;
    }
    match compile_selector(expression.str(), &CelEnvironment::default()) {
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
