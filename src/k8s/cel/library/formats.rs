//! Named formats, such as `format.dns1123Label()`.

use super::urls::is_request_uri;
use super::{CelValue, Halt, Type};
use crate::k8s::formats::has_format;
use crate::k8s::names::{Syntax, completed};

pub struct NamedFormat {
    name: &'static str,
    fault: fn(&str) -> Option<String>,
}

macro_rules! formats {
    ($($name:literal => $fault:expr,)+) => {
        static FORMATS: &[NamedFormat] = &[$(NamedFormat { name: $name, fault: $fault }),+];

        functions! {
            $(Global $name () -> Format since 31 = named($name).ok_or_else(Halt::no_overload)?;)+
            Global "format.named" (name: String) -> Optional[Format] since 31 = named(&format!("format.{name}"));
            Member "validate" (format: Format, text: String) -> Optional[List[String]] since 31 =
                (format.fault)(text).map(|fault| CelValue::list([fault]));
        }
    };
}

formats! {
    "format.dns1123Label" => |text| Syntax::DnsLabel.fault(text),
    "format.dns1123Subdomain" => |text| Syntax::DnsSubdomain.fault(text),
    "format.dns1035Label" => |text| Syntax::ServiceName.fault(text),
    "format.dns1123LabelPrefix" => |text| Syntax::DnsLabel.fault(&completed(text)),
    "format.dns1123SubdomainPrefix" => |text| Syntax::DnsSubdomain.fault(&completed(text)),
    "format.dns1035LabelPrefix" => |text| Syntax::ServiceName.fault(&completed(text)),
    "format.qualifiedName" => |text| Syntax::QualifiedName.fault(text),
    "format.labelValue" => |text| Syntax::LabelValue.fault(text),
    "format.uri" => |text| unless(is_request_uri(text), "invalid URI"),
    "format.uuid" => |text| unless(has_format("uuid", text), "does not match the UUID format"),
    "format.byte" => |text| unless(!text.is_empty() && has_format("byte", text), "invalid base64"),
    "format.date" => |text| unless(has_format("date", text), "invalid date"),
    "format.datetime" => |text| unless(has_format("datetime", text), "invalid datetime"),
}

fn named(name: &str) -> Option<&'static NamedFormat> {
    FORMATS.iter().find(|format| format.name == name)
}

fn unless(is_valid: bool, fault: &str) -> Option<String> {
    (!is_valid).then(|| fault.into())
}
