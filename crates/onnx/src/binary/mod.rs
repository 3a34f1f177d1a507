//! The binary format. Weights stay where they lie in the file.

mod formats;
mod proto;

use bytes::Bytes;
use prost::Message;
use tenure_graph::{Constant, DType, Data};

pub(crate) use formats::{LFS_POINTER, is_lfs_pointer};

use crate::limits::{MAX_ATTRIBUTES, MAX_DEPTH};
use crate::syntax::{self, Arenas, Attribute, Declaration, Declared, ElementType, External, Function, Graph};
use crate::syntax::{Length, Model, Node, OperatorName, Setting, Storage, Tensor};
use crate::{Error, Result};

pub(crate) fn decode<'a>(file: &Data, arenas: &'a Arenas<'a>) -> Result<Model<'a>> {
    struct Whole(Data);
    impl AsRef<[u8]> for Whole {
        fn as_ref(&self) -> &[u8] {
            self.0.bytes()
        }
    }
    let model = Decoder { file, arenas, depth: 0 }.model(Bytes::from_owner(Whole(file.clone())));
    model.map_err(|error| match (&error, formats::recognise(file.bytes())) {
        (Error::Damaged(_), Some(format)) => Error::OtherFormat(format),
        _ => error,
    })
}

#[derive(Clone, Copy)]
struct Decoder<'f, 'a> {
    file: &'f Data,
    arenas: &'a Arenas<'a>,
    depth: usize,
}

fn message<M: Message + Default>(bytes: Bytes) -> Result<M> {
    M::decode(bytes).map_err(|error| Error::Damaged(error.to_string()))
}

fn opset(imports: &[proto::OperatorSet]) -> Option<i64> {
    imports.iter().rfind(|set| syntax::is_default_domain(&set.domain)).map(|set| set.version)
}

impl<'a> Decoder<'_, 'a> {
    fn model(self, bytes: Bytes) -> Result<Model<'a>> {
        let model: proto::Model = message(bytes)?;
        let graph = model.graph.ok_or_else(|| Error::Damaged("it has no graph".into()))?;
        if model.opset_import.is_empty() {
            return Err(Error::Damaged("it names no operator set".into()));
        }
        let functions = self.each(model.functions, Self::function)?;
        Ok(Model { opset: opset(&model.opset_import), graph: self.graph(graph)?, functions })
    }

    fn function(self, bytes: Bytes) -> Result<Function<'a>> {
        let function: proto::Function = message(bytes)?;
        let untyped = |names| -> Result<_> {
            Ok(self
                .names(names)?
                .iter()
                .map(|name| Declaration { name, declared: Declared::Nothing })
                .collect())
        };
        Ok(Function {
            name: self.operator(&function.domain, &function.name, &function.overload)?,
            opset: opset(&function.opset_import),
            parameters: self.names(&function.attribute)?.into(),
            defaults: self.attributes(function.attribute_proto)?,
            body: Graph {
                inputs: untyped(&function.input)?,
                outputs: untyped(&function.output)?,
                intermediates: self.each(function.value_info, Self::declaration)?,
                nodes: self.each(function.node, Self::node)?,
                ..Graph::default()
            },
        })
    }

    fn graph(mut self, bytes: Bytes) -> Result<Graph<'a>> {
        self.depth += 1;
        Error::unless_within(self.depth, MAX_DEPTH, "levels of nesting")?;
        let graph: proto::Graph = message(bytes)?;
        if let Some(sparse) = graph.sparse_initializer {
            let name = sparse.values.unwrap_or_default().name;
            return Err(Error::tensor(&name, "sparse tensors are not supported"));
        }
        Ok(Graph {
            name: self.name(&graph.name)?,
            inputs: self.each(graph.input, Self::declaration)?,
            outputs: self.each(graph.output, Self::declaration)?,
            intermediates: self.each(graph.value_info, Self::declaration)?,
            weights: self.each(graph.initializer, Self::tensor)?,
            nodes: self.each(graph.node, Self::node)?,
        })
    }

    fn node(self, bytes: Bytes) -> Result<Node<'a>> {
        let node: proto::Node = message(bytes)?;
        Ok(Node {
            name: self.name(&node.name)?,
            op: self.operator(&node.domain, &node.op_type, &node.overload)?,
            inputs: self.names(&node.input)?,
            outputs: self.names(&node.output)?,
            attributes: self.attributes(node.attribute)?,
        })
    }

    fn operator(self, domain: &str, name: &str, overload: &str) -> Result<OperatorName<'a>> {
        if name.is_empty() {
            return Err(Error::Damaged("an operator has no name".into()));
        }
        Ok(OperatorName::new(self.name(domain)?, self.name(name)?, self.name(overload)?))
    }

    fn attributes(self, list: Vec<Bytes>) -> Result<Vec<Attribute<'a>>> {
        Error::unless_within(list.len(), MAX_ATTRIBUTES, "attributes on a node")?;
        self.each(list, Self::attribute)
    }

    fn attribute(self, bytes: Bytes) -> Result<Attribute<'a>> {
        let attribute: proto::Attribute = message(bytes)?;
        let text = |bytes: &Bytes| str::from_utf8(bytes).ok().map(|text| &*self.arenas.text.alloc_str(text));
        let not_text = Setting::Other("bytes that are not UTF-8");
        let value = match attribute.kind {
            _ if !attribute.ref_attr_name.is_empty() => {
                Setting::Reference(self.name(&attribute.ref_attr_name)?)
            }
            1 => Setting::Float(attribute.f),
            2 => Setting::Int(attribute.i),
            3 => text(&attribute.s).map_or(not_text, Setting::Text),
            4 => Setting::Tensor(self.arenas.tensors.alloc(self.tensor(attribute.t)?)),
            5 => Setting::Graph(self.arenas.graphs.alloc(self.graph(attribute.g)?)),
            6 => Setting::Floats(attribute.floats),
            7 => Setting::Ints(attribute.ints),
            8 => attribute.strings.iter().map(text).collect::<Option<_>>().map_or(not_text, Setting::Texts),
            11 => Setting::Other("a sparse tensor"),
            _ => Setting::Other("of another kind"),
        };
        Ok(Attribute { name: self.name(&attribute.name)?, value })
    }

    fn declaration(self, bytes: Bytes) -> Result<Declaration<'a>> {
        let info: proto::ValueInfo = message(bytes)?;
        let length = |dim: &proto::Dimension| match dim.value {
            Some(length @ 0..) => Ok(Length::Fixed(length)),
            _ if dim.param.is_empty() || dim.param == "?" => Ok(Length::Unknown),
            _ => self.name(&dim.param).map(Length::Named),
        };
        let declared = match info.declared.unwrap_or_default() {
            proto::Type { tensor: Some(tensor), .. } => Declared::Tensor {
                element: ElementType(tensor.elem_type.into()),
                shape: tensor.shape.map(|shape| shape.dim.iter().map(length).collect()).transpose()?,
            },
            proto::Type { sequence: Some(_), .. } => Declared::Other("seq"),
            proto::Type { map: Some(_), .. } => Declared::Other("map"),
            proto::Type { optional: Some(_), .. } => Declared::Other("optional"),
            proto::Type { sparse_tensor: Some(_), .. } => Declared::Other("sparse_tensor"),
            proto::Type { opaque: Some(_), .. } => Declared::Other("opaque"),
            _ => Declared::Nothing,
        };
        Ok(Declaration { name: self.name(&info.name)?, declared })
    }

    fn tensor(self, bytes: Bytes) -> Result<Tensor<'a>> {
        const EXTERNAL: i32 = 1;
        let mut tensor: proto::Tensor = message(bytes)?;
        let (name, element) = (self.name(&tensor.name)?, ElementType(tensor.data_type.into()));
        let shape = std::mem::take(&mut tensor.dims);
        let storage = if tensor.data_location == EXTERNAL {
            let text = |text| &*self.arenas.text.alloc_str(text);
            let entries = tensor.external_data.iter().map(|entry| (text(&entry.key), text(&entry.value)));
            Storage::External(External::new(name, entries)?)
        } else if tensor.raw_data.is_empty() {
            Storage::Inline(listed(tensor, element.dtype().unwrap_or(DType::U8)))
        } else {
            Storage::Inline(Constant::Bytes(self.in_file(&tensor.raw_data)))
        };
        Ok(Tensor { name, element, shape, storage })
    }

    fn in_file(self, part: &Bytes) -> Data {
        let start = part.as_ptr().addr() - self.file.bytes().as_ptr().addr();
        self.file.slice(start..start + part.len()).expect("decoding `Bytes` slices them")
    }

    fn each<T>(self, list: Vec<Bytes>, decode: fn(Self, Bytes) -> Result<T>) -> Result<Vec<T>> {
        list.into_iter().map(|bytes| decode(self, bytes)).collect()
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

/// The elements of a tensor that lists them in the field for their type. Narrow types share a wide field.
fn listed(tensor: proto::Tensor, dtype: DType) -> Constant {
    fn narrowed<const N: usize>(words: impl Iterator<Item = [u8; N]>, dtype: DType) -> Data {
        Data::new(words.flat_map(|word| word.into_iter().take(dtype.bytes())).collect::<Vec<u8>>())
    }
    Constant::Bytes(match dtype {
        DType::String => return Constant::Strings(tensor.string_data.into()),
        DType::F32 => Data::new(tensor.float_data),
        DType::F64 => Data::new(tensor.double_data),
        DType::I64 => Data::new(tensor.int64_data),
        DType::U32 | DType::U64 => narrowed(tensor.uint64_data.into_iter().map(u64::to_le_bytes), dtype),
        _ => narrowed(tensor.int32_data.into_iter().map(i32::to_le_bytes), dtype),
    })
}
