//! The fields of ONNX's protocol buffers that matter here.
//!
//! Those that may hold weights, and lists of messages, are not among them. They stay in the file and are decoded one
//! at a time, so that neither the depth nor the number of nested messages costs anything before it has been checked.

use bytes::Bytes;

/// A message that says which fields it has, so that no others need be read.
pub(super) trait Fields: prost::Message + Default {
    const TAGS: &[u64];
}

macro_rules! messages {
    ($($name:ident { $($field:ident: $type:ty = $tag:tt ($($encoding:tt)*),)* })*) => {$(
        #[derive(prost::Message)]
        pub(super) struct $name {
            $(#[prost($($encoding)*, tag = $tag)] pub $field: $type,)*
        }

        impl Fields for $name {
            const TAGS: &[u64] = &[$($tag),*];
        }
    )*};
}

messages! {
    Model {
        opset_import: Vec<OperatorSet> = 8 (message, repeated),
    }
    OperatorSet {
        domain: String = 1 (string),
        version: i64 = 2 (int64),
    }
    Function {
        name: String = 1 (string),
        input: Vec<String> = 4 (string, repeated),
        output: Vec<String> = 5 (string, repeated),
        attribute: Vec<String> = 6 (string, repeated),
        opset_import: Vec<OperatorSet> = 9 (message, repeated),
        domain: String = 10 (string),
        overload: String = 13 (string),
    }
    Graph {
        name: String = 2 (string),
    }
    Node {
        input: Vec<String> = 1 (string, repeated),
        output: Vec<String> = 2 (string, repeated),
        name: String = 3 (string),
        op_type: String = 4 (string),
        domain: String = 7 (string),
        overload: String = 8 (string),
    }
    Attribute {
        name: String = 1 (string),
        f: f32 = 2 (float),
        i: i64 = 3 (int64),
        s: Bytes = 4 (bytes = "bytes"),
        floats: Vec<f32> = 7 (float, repeated),
        ints: Vec<i64> = 8 (int64, repeated),
        strings: Vec<Bytes> = 9 (bytes = "bytes", repeated),
        kind: i32 = 20 (int32),
        ref_attr_name: String = 21 (string),
    }
    Tensor {
        dims: Vec<i64> = 1 (int64, repeated),
        data_type: i32 = 2 (int32),
        float_data: Vec<f32> = 4 (float, repeated),
        int32_data: Vec<i32> = 5 (int32, repeated),
        string_data: Vec<String> = 6 (string, repeated),
        int64_data: Vec<i64> = 7 (int64, repeated),
        name: String = 8 (string),
        double_data: Vec<f64> = 10 (double, repeated),
        uint64_data: Vec<u64> = 11 (uint64, repeated),
        external_data: Vec<Entry> = 13 (message, repeated),
        data_location: i32 = 14 (int32),
    }
    SparseTensor {
        dims: Vec<i64> = 3 (int64, repeated),
    }
    Entry {
        key: String = 1 (string),
        value: String = 2 (string),
    }
    ValueInfo {
        name: String = 1 (string),
        declared: Option<Type> = 2 (message, optional),
    }
    Type {
        tensor: Option<TensorType> = 1 (message, optional),
        sequence: Option<Bytes> = 4 (bytes = "bytes", optional),
        map: Option<Bytes> = 5 (bytes = "bytes", optional),
        opaque: Option<Bytes> = 7 (bytes = "bytes", optional),
        sparse_tensor: Option<Bytes> = 8 (bytes = "bytes", optional),
        optional: Option<Bytes> = 9 (bytes = "bytes", optional),
    }
    TensorType {
        elem_type: i32 = 1 (int32),
        shape: Option<Shape> = 2 (message, optional),
    }
    Shape {
        dim: Vec<Dimension> = 1 (message, repeated),
    }
    Dimension {
        value: Option<i64> = 1 (int64, optional),
        param: String = 2 (string),
    }
}
