//! The questions that a policy may put to the cluster's authorizer. They compile, and only the cluster can answer them.

use super::{CelValue, Halt, Type};

functions! {
    Member "path" (_on: Any, _path: String) -> Any = ask()?;
    Member "group" (_on: Any, _group: String) -> Any = ask()?;
    Member "serviceAccount" (_on: Any, _namespace: String, _name: String) -> Any = ask()?;
    Member "resource" (_on: Any, _resource: String) -> Any = ask()?;
    Member "subresource" (_on: Any, _subresource: String) -> Any = ask()?;
    Member "namespace" (_on: Any, _namespace: String) -> Any = ask()?;
    Member "name" (_on: Any, _name: String) -> Any = ask()?;
    Member "fieldSelector" (_on: Any, _selector: String) -> Any since 31 = ask()?;
    Member "labelSelector" (_on: Any, _selector: String) -> Any since 31 = ask()?;
    Member "check" (_on: Any, _verb: String) -> Any = ask()?;
    Member "allowed" (_on: Any) -> Bool = ask()?;
    Member "reason" (_on: Any) -> String = ask()?;
    Member "errored" (_on: Any) -> Bool = ask()?;
    Member "error" (_on: Any) -> String = ask()?;
}

/// The authorizer itself is unknown, so a call that gets this far is on something else.
fn ask() -> Result<bool, Halt> {
    Err(Halt::no_overload())
}
