//! Optional values. `or`, `orValue`, `optMap` and `optFlatMap` are terms of their own.

use super::{CelResult, CelValue, Halt, Type};

functions! {
    Global "optional.of" (a: A) -> Optional[A] = Some(a);
    Global "optional.ofNonZeroValue" (a: A) -> Optional[A] = (!is_zero(a)).then_some(a);
    Global "optional.none" () -> Optional = CelValue::Optional(None);
    Global "optional.unwrap" (list: List[Optional[A]]) -> List[A] = unwrap(list)?;
    Member "unwrapOpt" (list: List[Optional[A]]) -> List[A] = unwrap(list)?;
    Member "hasValue" (a: Optional) -> Bool = a.is_some();
    Member "value" (a: Optional[A]) -> A = a.as_deref().ok_or_else(|| Halt::error("optional.none() dereference"))?;
    Member "first" (list: List[A]) -> Optional[A] = list.item(0).transpose()?;
    Member "last" (list: List[A]) -> Optional[A] = list.item(list.length().saturating_sub(1)).transpose()?;
}

fn is_zero(value: &CelValue) -> bool {
    match *value {
        CelValue::Null | CelValue::Bool(false) | CelValue::Int(0) | CelValue::Uint(0) | CelValue::Duration(0) => true,
        CelValue::Double(number) => number == 0.0,
        _ => matches!(value.type_of(), Type::String | Type::Bytes | Type::List | Type::Map) && value.length() == 0,
    }
}

fn unwrap<'a>(list: &CelValue<'a>) -> CelResult<'a> {
    let mut present = Vec::new();
    for item in list.items()?.iter() {
        let CelValue::Optional(inner) = item else { return Err(Halt::no_overload()) };
        present.extend(inner.as_deref().cloned());
    }
    Ok(CelValue::list(present))
}
