//! The binary format. Weights stay where they lie in the file.

mod formats;
mod proto;
mod tensor;
mod varints;
mod wire;

use bytes::Bytes;
use tenure_graph::Data;

pub(crate) use formats::{LFS_POINTER, head, is_lfs_pointer};
use wire::{Span, Wire, damaged};

use crate::limits::{MAX_ATTRIBUTES, MAX_DEPTH};
use crate::syntax::{self, Arenas, Attribute, Declaration, Declared, ElementType, Function, Graph};
use crate::syntax::{Length, Model, Node, OperatorName, Setting};
use crate::{Error, Result};

pub(crate) fn decode<'a>(file: &Data, arenas: &'a Arenas<'a>) -> Result<Model<'a>> {
    let whole = 0..file.len();
    let model = Decoder {
        wire: &Wire::new(file),
        arenas,
        depth: 0,
    }
    .model(&[whole]);
    model.map_err(|error| match (&error, formats::recognise(file)) {
        (Error::Damaged(_), Some(format)) => Error::OtherFormat(format),
        _ => error,
    })
}

#[derive(Clone, Copy)]
struct Decoder<'f, 'a> {
    wire: &'f Wire<'f>,
    arenas: &'a Arenas<'a>,
    depth: usize,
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
        let untyped = |names| -> Result<_> {
            Ok(self
                .names(names)?
                .iter()
                .map(|name| Declaration {
                    name,
                    declared: Declared::Nothing,
                })
                .collect())
        };
        Ok(Function {
            name: self.operator(&function.domain, &function.name, &function.overload)?,
            opset: opset(&function.opset_import),
            parameters: self.names(&function.attribute)?.into(),
            defaults: self.attributes(unread.all(ATTRIBUTE_PROTO))?,
            body: Graph {
                inputs: untyped(&function.input)?,
                outputs: untyped(&function.output)?,
                intermediates: self.each(unread.all(VALUE_INFO), Self::declaration)?,
                nodes: self.each(unread.all(NODE), Self::node)?,
                ..Graph::default()
            },
        })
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
        let text = |bytes: &Bytes| {
            str::from_utf8(bytes)
                .ok()
                .map(|text| &*self.arenas.text.alloc_str(text))
        };
        let not_text = Setting::Other("bytes that are not UTF-8");
        let value = match attribute.kind {
            _ if !attribute.ref_attr_name.is_empty() => {
                Setting::Reference(self.name(&attribute.ref_attr_name)?)
            }
            1 => Setting::Float(attribute.f),
            2 => Setting::Int(attribute.i),
            3 => text(&attribute.s).map_or(not_text, Setting::Text),
            4 => Setting::Tensor(self.arenas.tensors.alloc(self.tensor(&unread.all(TENSOR))?)),
            5 => Setting::Graph(self.arenas.graphs.alloc(self.graph(&unread.all(GRAPH))?)),
            6 => Setting::Floats(attribute.floats),
            7 => Setting::Ints(attribute.ints),
            8 => attribute
                .strings
                .iter()
                .map(text)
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

    fn declaration(self, parts: &[Span]) -> Result<Declaration<'a>> {
        let (info, _) = self.wire.message::<proto::ValueInfo>(parts)?;
        let length = |dim: &proto::Dimension| match dim.value {
            Some(length @ 0..) => Ok(Length::Fixed(length)),
            _ if dim.param.is_empty() || dim.param == "?" => Ok(Length::Unknown),
            _ => self.name(&dim.param).map(Length::Named),
        };
        let declared = match info.declared.unwrap_or_default() {
            proto::Type {
                tensor: Some(tensor),
                ..
            } => Declared::Tensor {
                element: ElementType(tensor.elem_type.into()),
                shape: tensor
                    .shape
                    .map(|shape| shape.dim.iter().map(length).collect())
                    .transpose()?,
            },
            proto::Type {
                sequence: Some(_), ..
            } => Declared::Other("seq"),
            proto::Type { map: Some(_), .. } => Declared::Other("map"),
            proto::Type {
                optional: Some(_), ..
            } => Declared::Other("optional"),
            proto::Type {
                sparse_tensor: Some(_),
                ..
            } => Declared::Other("sparse_tensor"),
            proto::Type {
                opaque: Some(_), ..
            } => Declared::Other("opaque"),
            _ => Declared::Nothing,
        };
        Ok(Declaration {
            name: self.name(&info.name)?,
            declared,
        })
    }

    fn each<T>(self, list: Vec<Span>, decode: fn(Self, &[Span]) -> Result<T>) -> Result<Vec<T>> {
        list.into_iter().map(|span| decode(self, &[span])).collect()
    }

    fn name(self, name: &str) -> Result<&'a str> {
        Ok(self.arenas.text.alloc_str(syntax::name(name)?))
    }

    fn names(self, names: &[String]) -> Result<&'a [&'a str]> {
        let kept = self.arenas.names.alloc_extend(names.iter().map(|_| ""));
        for (kept, name) in kept.iter_mut().zip(names) {
            *kept = self.name(name)?;
        }
        Ok(kept)
    }
}
