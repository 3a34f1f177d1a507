//! The fields of ONNX's protocol buffers that matter here.
//!
//! Lists of messages stay as their bytes and are decoded one at a time, so that neither the depth nor the
//! number of nested messages costs anything before it has been checked.

use bytes::Bytes;

macro_rules! messages {
    ($($name:ident { $($field:ident: $type:ty = ($($encoding:tt)*),)* })*) => {$(
        #[derive(prost::Message)]
        pub(super) struct $name {
            $(#[prost($($encoding)*)] pub $field: $type,)*
        }
    )*};
}

messages! {
    Model {
        graph: Option<Bytes> = (bytes = "bytes", optional, tag = "7"),
        opset_import: Vec<OperatorSet> = (message, repeated, tag = "8"),
        functions: Vec<Bytes> = (bytes = "bytes", repeated, tag = "25"),
    }
    OperatorSet {
        domain: String = (string, tag = "1"),
        version: i64 = (int64, tag = "2"),
    }
    Function {
        name: String = (string, tag = "1"),
        input: Vec<String> = (string, repeated, tag = "4"),
        output: Vec<String> = (string, repeated, tag = "5"),
        attribute: Vec<String> = (string, repeated, tag = "6"),
        node: Vec<Bytes> = (bytes = "bytes", repeated, tag = "7"),
        opset_import: Vec<OperatorSet> = (message, repeated, tag = "9"),
        domain: String = (string, tag = "10"),
        attribute_proto: Vec<Bytes> = (bytes = "bytes", repeated, tag = "11"),
        value_info: Vec<Bytes> = (bytes = "bytes", repeated, tag = "12"),
        overload: String = (string, tag = "13"),
    }
    Graph {
        node: Vec<Bytes> = (bytes = "bytes", repeated, tag = "1"),
        name: String = (string, tag = "2"),
        initializer: Vec<Bytes> = (bytes = "bytes", repeated, tag = "5"),
        input: Vec<Bytes> = (bytes = "bytes", repeated, tag = "11"),
        output: Vec<Bytes> = (bytes = "bytes", repeated, tag = "12"),
        value_info: Vec<Bytes> = (bytes = "bytes", repeated, tag = "13"),
        sparse_initializer: Option<SparseTensor> = (message, optional, tag = "15"),
    }
    Node {
        input: Vec<String> = (string, repeated, tag = "1"),
        output: Vec<String> = (string, repeated, tag = "2"),
        name: String = (string, tag = "3"),
        op_type: String = (string, tag = "4"),
        attribute: Vec<Bytes> = (bytes = "bytes", repeated, tag = "5"),
        domain: String = (string, tag = "7"),
        overload: String = (string, tag = "8"),
    }
    Attribute {
        name: String = (string, tag = "1"),
        f: f32 = (float, tag = "2"),
        i: i64 = (int64, tag = "3"),
        s: Bytes = (bytes = "bytes", tag = "4"),
        t: Bytes = (bytes = "bytes", tag = "5"),
        g: Bytes = (bytes = "bytes", tag = "6"),
        floats: Vec<f32> = (float, repeated, tag = "7"),
        ints: Vec<i64> = (int64, repeated, tag = "8"),
        strings: Vec<Bytes> = (bytes = "bytes", repeated, tag = "9"),
        kind: i32 = (int32, tag = "20"),
        ref_attr_name: String = (string, tag = "21"),
    }
    Tensor {
        dims: Vec<i64> = (int64, repeated, tag = "1"),
        data_type: i32 = (int32, tag = "2"),
        float_data: Vec<f32> = (float, repeated, tag = "4"),
        int32_data: Vec<i32> = (int32, repeated, tag = "5"),
        string_data: Vec<String> = (string, repeated, tag = "6"),
        int64_data: Vec<i64> = (int64, repeated, tag = "7"),
        name: String = (string, tag = "8"),
        raw_data: Bytes = (bytes = "bytes", tag = "9"),
        double_data: Vec<f64> = (double, repeated, tag = "10"),
        uint64_data: Vec<u64> = (uint64, repeated, tag = "11"),
        external_data: Vec<Entry> = (message, repeated, tag = "13"),
        data_location: i32 = (int32, tag = "14"),
    }
    SparseTensor {
        values: Option<Tensor> = (message, optional, tag = "1"),
    }
    Entry {
        key: String = (string, tag = "1"),
        value: String = (string, tag = "2"),
    }
    ValueInfo {
        name: String = (string, tag = "1"),
        declared: Option<Type> = (message, optional, tag = "2"),
    }
    Type {
        tensor: Option<TensorType> = (message, optional, tag = "1"),
        sequence: Option<Bytes> = (bytes = "bytes", optional, tag = "4"),
        map: Option<Bytes> = (bytes = "bytes", optional, tag = "5"),
        opaque: Option<Bytes> = (bytes = "bytes", optional, tag = "7"),
        sparse_tensor: Option<Bytes> = (bytes = "bytes", optional, tag = "8"),
        optional: Option<Bytes> = (bytes = "bytes", optional, tag = "9"),
    }
    TensorType {
        elem_type: i32 = (int32, tag = "1"),
        shape: Option<Shape> = (message, optional, tag = "2"),
    }
    Shape {
        dim: Vec<Dimension> = (message, repeated, tag = "1"),
    }
    Dimension {
        value: Option<i64> = (int64, optional, tag = "1"),
        param: String = (string, tag = "2"),
    }
}
