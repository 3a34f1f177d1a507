//! Just enough of the wire format to write binary models, good and bad.

pub fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

pub fn number(tag: u64, number: i64) -> Vec<u8> {
    [varint(tag << 3), varint(number as u64)].concat()
}

pub fn field(tag: u64, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [
        &varint(tag << 3 | 2),
        &varint(bytes.as_ref().len() as u64),
        bytes.as_ref(),
    ]
    .concat()
}

pub fn model(graph: &[u8]) -> Vec<u8> {
    [number(1, 10), field(7, graph), field(8, number(2, 21))].concat()
}

/// `data` is the fields that hold its elements.
pub fn tensor(name: &str, element_type: i64, shape: &[i64], data: &[u8]) -> Vec<u8> {
    let dims: Vec<u8> = shape.iter().flat_map(|&length| number(1, length)).collect();
    [&dims, &number(2, element_type), &field(8, name), data].concat()
}

/// A model whose output is its one weight, `w`.
pub fn model_of_weight(element_type: i64, shape: &[i64], data: &[u8]) -> Vec<u8> {
    model(
        &[
            field(5, tensor("w", element_type, shape, data)),
            field(12, field(1, "w")),
        ]
        .concat(),
    )
}
