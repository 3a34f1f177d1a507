//! A model as its file states it, whichever the format. The nodes of the tree share one lifetime.

use std::collections::{HashMap, HashSet};
use std::fmt;

use tenure_graph::{Constant, DType};
use typed_arena::Arena;

use crate::limits::MAX_NAME_BYTES;
use crate::{Error, Result};

pub(crate) type Functions<'a> = HashMap<OperatorName<'a>, &'a Function<'a>>;
pub(crate) type Declarations<'a> = HashMap<&'a str, &'a Declared<'a>>;

/// Owns what the tree borrows.
#[derive(Default)]
pub(crate) struct Arenas<'a> {
    pub text: Arena<u8>,
    pub names: Arena<&'a str>,
    pub tensors: Arena<Tensor<'a>>,
    pub graphs: Arena<Graph<'a>>,
}

pub(crate) struct Model<'a> {
    /// The version of the default operator set.
    pub opset: Option<i64>,
    pub graph: Graph<'a>,
    pub functions: Vec<Function<'a>>,
}

#[derive(Default)]
pub(crate) struct Graph<'a> {
    pub name: &'a str,
    pub inputs: Vec<Declaration<'a>>,
    pub outputs: Vec<Declaration<'a>>,
    pub intermediates: Vec<Declaration<'a>>,
    pub weights: Vec<Tensor<'a>>,
    pub nodes: Vec<Node<'a>>,
}

pub(crate) struct Function<'a> {
    pub name: OperatorName<'a>,
    pub opset: Option<i64>,
    /// The attributes that have no default.
    pub parameters: Vec<&'a str>,
    pub defaults: Vec<Attribute<'a>>,
    pub body: Graph<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct OperatorName<'a> {
    /// Empty for ONNX's own operators.
    pub domain: &'a str,
    pub name: &'a str,
    pub overload: &'a str,
}

pub(crate) struct Node<'a> {
    pub name: &'a str,
    pub op: OperatorName<'a>,
    /// An empty name stands for an optional operand that is left out. The same goes for outputs.
    pub inputs: &'a [&'a str],
    pub outputs: &'a [&'a str],
    pub attributes: Vec<Attribute<'a>>,
}

pub(crate) struct Attribute<'a> {
    pub name: &'a str,
    pub value: Setting<'a>,
}

/// The value of an attribute.
pub(crate) enum Setting<'a> {
    Int(i64),
    Float(f32),
    Text(&'a str),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<&'a str>),
    Tensor(&'a Tensor<'a>),
    Graph(&'a Graph<'a>),
    /// Whatever the caller of the enclosing function gave this attribute.
    Reference(&'a str),
    /// A kind that only unknown operators may have.
    Other(&'static str),
}

/// A name, and what the file says of its type.
pub(crate) struct Declaration<'a> {
    pub name: &'a str,
    pub declared: Declared<'a>,
}

pub(crate) enum Declared<'a> {
    Nothing,
    Tensor {
        element: ElementType,
        shape: Option<Vec<Length<'a>>>,
    },
    /// A sequence, a map or the like.
    Other(&'static str),
}

#[derive(Clone, Copy)]
pub(crate) enum Length<'a> {
    Fixed(i64),
    Named(&'a str),
    Unknown,
}

pub(crate) struct Tensor<'a> {
    pub name: &'a str,
    pub element: ElementType,
    pub shape: Vec<i64>,
    pub storage: Storage<'a>,
}

pub(crate) enum Storage<'a> {
    Inline(Constant),
    External(External<'a>),
    /// Why it has no elements to give. That refuses the model only if something reads it.
    Unusable(String),
}

pub(crate) struct External<'a> {
    pub location: &'a str,
    pub offset: usize,
    pub length: Option<usize>,
}

/// ONNX's code for the type of an element.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct ElementType(pub i64);

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum ElementTypeError {
    #[error("the element type {0} is not supported")]
    Unsupported(&'static str),
    #[error("there is no element type {0}")]
    Unknown(i64),
}

impl ElementType {
    #[rustfmt::skip]
    const NAMES: [&str; 29] = [
        "undefined", "float", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool", "float16",
        "double", "uint32", "uint64", "complex64", "complex128", "bfloat16", "float8e4m3fn", "float8e4m3fnuz",
        "float8e5m2", "float8e5m2fnuz", "uint4", "int4", "float4e2m1", "float8e8m0", "uint2", "int2",
        "float6e2m3", "float6e3m2",
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES
            .iter()
            .position(|&known| known == name)
            .map(|code| Self(code as i64))
    }

    pub fn dtype(self) -> Result<DType, ElementTypeError> {
        use DType::*;
        const FIRST: [DType; 13] = [
            F32, U8, I8, U16, I16, I32, I64, String, Bool, F16, F64, U32, U64,
        ];
        match usize::try_from(self.0) {
            Ok(code @ 1..=13) => Ok(FIRST[code - 1]),
            Ok(16) => Ok(BF16),
            Ok(21) => Ok(U4),
            Ok(22) => Ok(I4),
            Ok(code) if code < Self::NAMES.len() => {
                Err(ElementTypeError::Unsupported(Self::NAMES[code]))
            }
            _ => Err(ElementTypeError::Unknown(self.0)),
        }
    }
}

impl<'a> OperatorName<'a> {
    pub fn new(domain: &'a str, name: &'a str, overload: &'a str) -> Self {
        let domain = if is_default_domain(domain) {
            ""
        } else {
            domain
        };
        Self {
            domain,
            name,
            overload,
        }
    }
}

impl fmt::Display for OperatorName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.domain.is_empty() {
            write!(f, "{}.", self.domain)?;
        }
        f.write_str(self.name)?;
        if !self.overload.is_empty() {
            write!(f, ":{}", self.overload)?;
        }
        Ok(())
    }
}

impl<'a> Setting<'a> {
    pub fn int(&self) -> Option<i64> {
        if let Self::Int(number) = self {
            Some(*number)
        } else {
            None
        }
    }

    /// An integer counts too, since the text syntax reads `alpha = 2` as one.
    pub fn float(&self) -> Option<f32> {
        if let Self::Float(number) = self {
            Some(*number)
        } else {
            self.int().map(|number| number as f32)
        }
    }

    pub fn text(&self) -> Option<&'a str> {
        if let Self::Text(text) = self {
            Some(text)
        } else {
            None
        }
    }
}

impl<'a> External<'a> {
    pub fn new(
        tensor: &str,
        entries: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self> {
        let mut external = Self {
            location: "",
            offset: 0,
            length: None,
        };
        for (key, value) in entries {
            let wrong = |_| {
                Error::tensor(
                    tensor,
                    format!("the {key} of its data, `{value}`, is no byte count"),
                )
            };
            match key {
                "location" => external.location = value,
                "offset" => external.offset = value.parse().map_err(wrong)?,
                "length" => external.length = Some(value.parse().map_err(wrong)?),
                _ => {}
            }
        }
        Ok(external)
    }
}

impl<'a> Node<'a> {
    /// Its name, or else that of its first result.
    pub fn label(&self) -> &'a str {
        [self.name]
            .iter()
            .chain(self.outputs)
            .find(|name| !name.is_empty())
            .unwrap_or(&self.op.name)
    }

    pub fn subgraphs(&self) -> impl Iterator<Item = &'a Graph<'a>> {
        self.attributes
            .iter()
            .filter_map(|attribute| match attribute.value {
                Setting::Graph(graph) => Some(graph),
                _ => None,
            })
    }

    /// Its operands, then what its subgraphs take from outside.
    pub fn reads(&self) -> impl Iterator<Item = &'a str> {
        let captures = self.subgraphs().flat_map(Graph::captures);
        self.inputs
            .iter()
            .copied()
            .filter(|name| !name.is_empty())
            .chain(captures)
    }
}

impl<'a> Graph<'a> {
    /// Its weights in order. Of several with one name the last counts.
    pub fn distinct_weights(&self) -> Vec<&Tensor<'a>> {
        let mut seen = HashSet::with_capacity(self.weights.len());
        let mut weights: Vec<_> = self
            .weights
            .iter()
            .rev()
            .filter(|weight| seen.insert(weight.name))
            .collect();
        weights.reverse();
        weights
    }

    /// The inputs that are not weights. Older files list every weight as an input too.
    pub fn parameters(&self) -> Vec<&Declaration<'a>> {
        let weights: HashSet<_> = self.weights.iter().map(|weight| weight.name).collect();
        self.inputs
            .iter()
            .filter(|input| !weights.contains(input.name))
            .collect()
    }

    /// The outputs and intermediate values for which the file states a shape.
    pub fn declarations(&'a self) -> Declarations<'a> {
        let mut shaped = HashMap::new();
        for Declaration { name, declared } in self.outputs.iter().chain(&self.intermediates) {
            if let Declared::Tensor { shape: Some(_), .. } = declared {
                shaped.insert(*name, declared);
            }
        }
        shaped
    }

    /// The names of its nodes' results, its inputs and its weights.
    pub fn defined_names(&self) -> impl Iterator<Item = &'a str> {
        let results = self.nodes.iter().flat_map(|node| node.outputs).copied();
        let inputs = self.inputs.iter().map(|input| input.name);
        let weights = self.weights.iter().map(|weight| weight.name);
        results.chain(inputs).chain(weights)
    }

    /// The names that it uses but does not define, each once.
    pub fn captures(&self) -> Vec<&'a str> {
        let mut known: HashSet<_> = self.defined_names().collect();
        let used = self
            .nodes
            .iter()
            .flat_map(Node::reads)
            .chain(self.outputs.iter().map(|output| output.name));
        used.filter(|name| known.insert(name)).collect()
    }
}

pub(crate) fn is_default_domain(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// A name from a file. Many values may repeat it, so its length is limited.
pub(crate) fn name(name: &str) -> Result<&str> {
    Error::unless_within(name.len(), MAX_NAME_BYTES, "bytes in a name")?;
    Ok(name)
}
