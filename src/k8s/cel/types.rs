//! CEL's types, and how the API server's type checker relates them.

use std::fmt;

/// A type, without its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(clippy::enum_variant_names, reason = "CEL has a type that is called `type`")]
pub enum Type {
    /// muster does not follow the type, so it lets it pass as any.
    Any,
    /// The API server does not know the type either until the expression runs.
    Dyn,
    /// A type variable that no argument has settled. It takes the type that its use asks for, and else is `dyn`.
    Unbound,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    Duration,
    Timestamp,
    List,
    Map,
    Optional,
    Type,
    Quantity,
    Semver,
    Url,
    Ip,
    Cidr,
    Format,
    /// A string that is used as a regular expression.
    Pattern,
}

/// The type of an expression before it runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StaticType {
    pub base: Type,
    /// A list or an optional has one, and a map has two. One that is left out is [`Type::Any`].
    parameters: Vec<Self>,
}

/// A field, a parameter or the result of a function, as it is declared.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum DeclaredType {
    Of(Type, &'static [Self]),
    /// The first or the second type variable. It stands for one type throughout a call, and for one of those listed,
    /// if any are.
    Variable(usize, &'static [Type]),
}

/// What the type variables of one call stand for.
#[derive(Default)]
pub struct TypeVariables([Option<StaticType>; 2]);

impl Type {
    pub fn is_known(self) -> bool {
        !matches!(self, Self::Any | Self::Dyn | Self::Unbound)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Uint | Self::Double)
    }

    pub fn fits(self, other: Self) -> bool {
        self == other || !self.is_known() || !other.is_known()
    }

    /// Whether `null` may stand for a value of this type.
    fn is_nullable(self) -> bool {
        !self.is_number() && !matches!(self, Self::Bool | Self::String | Self::Bytes | Self::List | Self::Map)
    }

    /// The type that an expression names with this word.
    pub fn named(name: &str) -> Option<Self> {
        let scalars = [Self::Null, Self::Bool, Self::Int, Self::Uint, Self::Double, Self::String, Self::Bytes];
        let others = [Self::Duration, Self::Timestamp, Self::List, Self::Map, Self::Optional, Self::Type];
        let opaque = [Self::Quantity, Self::Semver, Self::Url, Self::Ip, Self::Cidr];
        scalars.into_iter().chain(others).chain(opaque).find(|own| own.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Any | Self::Dyn | Self::Unbound => "dyn",
            Self::Null => "null_type",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Uint => "uint",
            Self::Double => "double",
            Self::String | Self::Pattern => "string",
            Self::Bytes => "bytes",
            Self::Duration => "google.protobuf.Duration",
            Self::Timestamp => "google.protobuf.Timestamp",
            Self::List => "list",
            Self::Map => "map",
            Self::Optional => "optional_type",
            Self::Type => "type",
            Self::Quantity => "kubernetes.Quantity",
            Self::Semver => "kubernetes.Semver",
            Self::Url => "kubernetes.URL",
            Self::Ip => "net.IP",
            Self::Cidr => "net.CIDR",
            Self::Format => "kubernetes.NamedFormat",
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl StaticType {
    pub fn of(base: Type, parameters: impl IntoIterator<Item = Self>) -> Self {
        // A chain of macros can double the size of a type at each step.
        const DEEPEST_FOLLOWED: usize = 5;
        Self { base, parameters: parameters.into_iter().collect() }.cut_below(DEEPEST_FOLLOWED)
    }

    fn cut_below(self, depth: usize) -> Self {
        let Some(rest) = depth.checked_sub(1) else { return self.base.into() };
        Self { base: self.base, parameters: self.parameters.into_iter().map(|own| own.cut_below(rest)).collect() }
    }

    pub fn parameter(&self, at: usize) -> Self {
        self.parameters.get(at).cloned().unwrap_or(Type::Any.into())
    }

    pub fn optional(self) -> Self {
        Self::of(Type::Optional, [self])
    }

    /// The type that a value of either type has, if `==` and `? :` take the two together.
    pub fn join(&self, other: &Self) -> Option<Self> {
        match (self.base, other.base) {
            (Type::Unbound, _) => Some(other.clone()),
            (_, Type::Unbound) => Some(self.clone()),
            (Type::Dyn, _) | (_, Type::Dyn) => Some(Type::Dyn.into()),
            (Type::Any, _) | (_, Type::Any) => Some(Type::Any.into()),
            (Type::Type, Type::Type) => Some(Type::Type.into()),
            (left, right) if left == right => {
                let pairs = self.parameters.iter().zip(&other.parameters);
                Some(Self::of(left, pairs.map(|(left, right)| left.join(right)).collect::<Option<Vec<_>>>()?))
            }
            (Type::Null, base) | (base, Type::Null) if base.is_nullable() => Some(Type::Any.into()),
            _ => None,
        }
    }

    /// Whether one literal may hold both. There even `dyn` goes only with `dyn`.
    pub fn is_like(&self, other: &Self) -> bool {
        let mut pairs = self.parameters.iter().zip(&other.parameters);
        [self.base, other.base].iter().any(|own| matches!(own, Type::Any | Type::Unbound))
            || self.base == other.base && pairs.all(|(left, right)| left.is_like(right))
    }

    /// The types of the keys and of the values. The keys of a list are its indices.
    pub fn members(&self) -> Option<[Self; 2]> {
        match self.base {
            Type::List => Some([Type::Int.into(), self.parameter(0)]),
            Type::Map => Some([self.parameter(0), self.parameter(1)]),
            Type::Any => Some([Type::Any.into(), Type::Any.into()]),
            Type::Dyn | Type::Unbound => Some([Type::Dyn.into(), Type::Dyn.into()]),
            _ => None,
        }
    }

    /// What is left of the type in a policy's `variables`, which know only lists, maps and CEL's own scalars.
    pub fn in_variable(&self) -> Self {
        match self.base {
            Type::List | Type::Map => Self::of(self.base, self.parameters.iter().map(Self::in_variable)),
            Type::Any | Type::Null | Type::Duration | Type::Timestamp => self.clone(),
            base if base.is_nullable() => Type::Dyn.into(),
            _ => self.clone(),
        }
    }
}

impl From<Type> for StaticType {
    fn from(base: Type) -> Self {
        Self { base, parameters: Vec::new() }
    }
}

impl fmt::Display for StaticType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters: Vec<_> = self.parameters.iter().map(Self::to_string).collect();
        if parameters.is_empty() {
            f.write_str(self.base.name())
        } else {
            write!(f, "{}({})", self.base, parameters.join(", "))
        }
    }
}

impl DeclaredType {
    pub fn base(self) -> Type {
        match self {
            Self::Of(base, _) => base,
            Self::Variable(..) => Type::Any,
        }
    }
}

impl TypeVariables {
    /// Whether a parameter takes the argument, given the arguments before it.
    pub fn bind(&mut self, declared: DeclaredType, given: &StaticType) -> bool {
        match declared {
            DeclaredType::Variable(_, allowed)
                if !allowed.is_empty() && !allowed.iter().any(|own| own.fits(given.base)) =>
            {
                false
            }
            DeclaredType::Variable(at, _) => {
                self.0[at] = self.0[at].as_ref().map_or_else(|| Some(given.clone()), |bound| bound.join(given));
                self.0[at].is_some()
            }
            // The server learns nothing of the parameters from `dyn`.
            DeclaredType::Of(..) if given.base == Type::Dyn => true,
            DeclaredType::Of(base, parameters) => {
                let mut parameters = parameters.iter().enumerate();
                base.fits(given.base) && parameters.all(|(at, &own)| self.bind(own, &given.parameter(at)))
            }
        }
    }

    pub fn resolve(&self, declared: DeclaredType) -> StaticType {
        match declared {
            DeclaredType::Of(base, parameters) => StaticType::of(base, parameters.iter().map(|&own| self.resolve(own))),
            DeclaredType::Variable(at, allowed) => {
                // The server has an overload for each allowed type, and the result of several is `dyn`.
                let unbound = if allowed.is_empty() { Type::Unbound } else { Type::Dyn };
                self.0[at].clone().unwrap_or(unbound.into())
            }
        }
    }
}
