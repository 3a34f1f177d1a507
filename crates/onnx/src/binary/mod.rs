//! The binary format. Weights stay where they lie in the file.

mod decoder;
mod proto;
mod tensor;
mod varints;
mod wire;

use tenure_graph::Data;

use decoder::Decoder;
use wire::{Span, Wire, damaged};

use crate::limits::{MAX_ATTRIBUTES, MAX_DEPTH};
use crate::syntax::{self, Arenas, Attribute, Declaration, Declared, ElementType, Function, Graph};
use crate::syntax::{Length, Model, Node, OperatorName, Setting};
use crate::{Error, Result, formats};

pub(crate) fn decode<'a>(file: &Data, arenas: &'a Arenas<'a>) -> Result<Model<'a>> {
    let whole = 0..file.len();
    let decoder = Decoder {
        wire: &Wire::new(file),
        arenas,
        depth: 0,
    };
    let model = decoder.model(&[whole]);
    if let Err(Error::Damaged(_)) = model
        && let Some(format) = formats::recognise(file)
    {
        return Err(Error::OtherFormat(format));
    }
    model
}

fn opset(imports: &[proto::OperatorSet]) -> Option<i64> {
    imports
        .iter()
        .rfind(|set| syntax::is_default_domain(&set.domain))
        .map(|set| set.version)
}

impl<'a> Decoder<'_, 'a> {
    fn model(self, parts: &[Span]) -> Result<Model<'a>> {
        const GRAPH: u64 = 7;
        const FUNCTIONS: u64 = 25;
        let (model, unread) = self.wire.message::<proto::Model>(parts)?;
        let graph = unread.all(GRAPH);
        if graph.is_empty() {
            return Err(damaged("it has no graph"));
        }
        if model.opset_import.is_empty() {
            return Err(damaged("it names no operator set"));
        }
        let functions = self.each(unread.all(FUNCTIONS), Self::function)?;
        Ok(Model {
            opset: opset(&model.opset_import),
            graph: self.graph(&graph)?,
            functions,
        })
    }

    fn function(self, parts: &[Span]) -> Result<Function<'a>> {
        const NODE: u64 = 7;
        const ATTRIBUTE_PROTO: u64 = 11;
        const VALUE_INFO: u64 = 12;
        let (function, unread) = self.wire.message::<proto::Function>(parts)?;

        Ok(Function {
            name: self.operator(&function.domain, &function.name, &function.overload)?,
            opset: opset(&function.opset_import),
            parameters: self.names(&function.attribute)?.into(),
            defaults: self.attributes(unread.all(ATTRIBUTE_PROTO))?,
            body: Graph {
                inputs: self.untyped(&function.input)?,
                outputs: self.untyped(&function.output)?,
                intermediates: self.each(unread.all(VALUE_INFO), Self::declaration)?,
                nodes: self.each(unread.all(NODE), Self::node)?,
                ..Graph::default()
            },
        })
    }

    fn untyped(self, names: &[String]) -> Result<Vec<Declaration<'a>>> {
        let mut declarations = Vec::new();
        for name in self.names(names)? {
            declarations.push(Declaration {
                name,
                declared: Declared::Nothing,
            });
        }
        Ok(declarations)
    }

    fn graph(mut self, parts: &[Span]) -> Result<Graph<'a>> {
        const NODE: u64 = 1;
        const INITIALIZER: u64 = 5;
        const INPUT: u64 = 11;
        const OUTPUT: u64 = 12;
        const VALUE_INFO: u64 = 13;
        const SPARSE_INITIALIZER: u64 = 15;
        self.depth += 1;
        Error::unless_within(self.depth, MAX_DEPTH, "levels of nesting")?;
        let (graph, unread) = self.wire.message::<proto::Graph>(parts)?;
        let mut weights = self.each(unread.all(INITIALIZER), Self::tensor)?;
        weights.extend(self.each(unread.all(SPARSE_INITIALIZER), Self::sparse_tensor)?);
        Ok(Graph {
            name: self.name(&graph.name)?,
            inputs: self.each(unread.all(INPUT), Self::declaration)?,
            outputs: self.each(unread.all(OUTPUT), Self::declaration)?,
            intermediates: self.each(unread.all(VALUE_INFO), Self::declaration)?,
            weights,
            nodes: self.each(unread.all(NODE), Self::node)?,
        })
    }

    fn node(self, parts: &[Span]) -> Result<Node<'a>> {
        const ATTRIBUTE: u64 = 5;
        let (node, unread) = self.wire.message::<proto::Node>(parts)?;
        Ok(Node {
            name: self.name(&node.name)?,
            op: self.operator(&node.domain, &node.op_type, &node.overload)?,
            inputs: self.names(&node.input)?,
            outputs: self.names(&node.output)?,
            attributes: self.attributes(unread.all(ATTRIBUTE))?,
        })
    }

    fn operator(self, domain: &str, name: &str, overload: &str) -> Result<OperatorName<'a>> {
        if name.is_empty() {
            return Err(damaged("an operator has no name"));
        }
        Ok(OperatorName::new(
            self.name(domain)?,
            self.name(name)?,
            self.name(overload)?,
        ))
    }

    fn attributes(self, list: Vec<Span>) -> Result<Vec<Attribute<'a>>> {
        Error::unless_within(list.len(), MAX_ATTRIBUTES, "attributes on a node")?;
        self.each(list, Self::attribute)
    }

    fn attribute(self, parts: &[Span]) -> Result<Attribute<'a>> {
        const TENSOR: u64 = 5;
        const GRAPH: u64 = 6;
        let (attribute, unread) = self.wire.message::<proto::Attribute>(parts)?;

        let not_text = Setting::Other("bytes that are not UTF-8");
        // The codes are those of `AttributeProto.AttributeType`.
        let value = match attribute.kind {
            _ if !attribute.ref_attr_name.is_empty() => {
                Setting::Reference(self.name(&attribute.ref_attr_name)?)
            }
            1 => Setting::Float(attribute.f),
            2 => Setting::Int(attribute.i),
            3 => self.text(&attribute.s).map_or(not_text, Setting::Text),
            4 => Setting::Tensor(self.arenas.tensors.alloc(self.tensor(&unread.all(TENSOR))?)),
            5 => Setting::Graph(self.arenas.graphs.alloc(self.graph(&unread.all(GRAPH))?)),
            6 => Setting::Floats(attribute.floats),
            7 => Setting::Ints(attribute.ints),
            8 => attribute
                .strings
                .iter()
                .map(|bytes| self.text(bytes))
                .collect::<Option<_>>()
                .map_or(not_text, Setting::Texts),
            11 => Setting::Other("a sparse tensor"),
            _ => Setting::Other("of another kind"),
        };
        Ok(Attribute {
            name: self.name(&attribute.name)?,
            value,
        })
    }

    /// `None` if the bytes are not UTF-8.
    fn text(self, bytes: &[u8]) -> Option<&'a str> {
        Some(self.arenas.text.alloc_str(str::from_utf8(bytes).ok()?))
    }

    fn declaration(self, parts: &[Span]) -> Result<Declaration<'a>> {
        let (info, _) = self.wire.message::<proto::ValueInfo>(parts)?;
        let declared = self.declared(info.declared.unwrap_or_default())?;
        Ok(Declaration {
            name: self.name(&info.name)?,
            declared,
        })
    }

    fn declared(self, stated: proto::Type) -> Result<Declared<'a>> {
        if let Some(tensor) = stated.tensor {
            let element = ElementType(tensor.elem_type.into());
            let shape = match tensor.shape {
                Some(shape) => Some(self.lengths(&shape.dim)?),
                None => None,
            };
            return Ok(Declared::Tensor { element, shape });
        }
        Ok(if stated.sequence.is_some() {
            Declared::Other("seq")
        } else if stated.map.is_some() {
            Declared::Other("map")
        } else if stated.optional.is_some() {
            Declared::Other("optional")
        } else if stated.sparse_tensor.is_some() {
            Declared::Other("sparse_tensor")
        } else if stated.opaque.is_some() {
            Declared::Other("opaque")
        } else {
            Declared::Nothing
        })
    }

    fn lengths(self, dims: &[proto::Dimension]) -> Result<Vec<Length<'a>>> {
        let mut lengths = Vec::with_capacity(dims.len());
        for dim in dims {
            lengths.push(match dim.value {
                Some(length @ 0..) => Length::Fixed(length),
                _ if dim.param.is_empty() || dim.param == "?" => Length::Unknown,
                _ => Length::Named(self.name(&dim.param)?),
            });
        }
        Ok(lengths)
    }
}
