//! A method as the Rust expression that makes it.

use std::fmt::{self, Debug, Write};

use serde::Serialize;
use serde::ser::{self, Impossible};
use tenure_cpu::Recipe;
use tenure_graph::Dim;

/// The expression for `value`, whose types are all in the module `k`. Its placeholders become the `paddings`.
pub fn of(value: &impl Serialize, paddings: &[Dim]) -> String {
    let mut printer = Printer {
        text: String::new(),
        paddings,
    };
    let printed = value.serialize(&mut printer);
    printed.expect("methods are made of numbers, arrays, structs and enums");
    printer.text
}

struct Printer<'a> {
    text: String,
    paddings: &'a [Dim],
}

/// The members of an array, a struct or a variant, while they are printed.
struct List<'p, 'a> {
    printer: &'p mut Printer<'a>,
    is_empty: bool,
    close: &'static str,
}

impl<'a> Printer<'a> {
    fn put(&mut self, text: impl fmt::Display) -> fmt::Result {
        write!(self.text, "{text}")
    }

    fn number(&mut self, number: i128) -> fmt::Result {
        let placeholder = usize::try_from(number - i128::from(Recipe::FIRST_PLACEHOLDER));
        match placeholder.ok().and_then(|index| self.paddings.get(index)) {
            Some(padding) => self.put(format_args!("({}) as _", padding.to_rust())),
            None => self.put(number),
        }
    }

    fn float(&mut self, kind: &str, number: impl Debug + Into<f64> + Copy) -> fmt::Result {
        match number.into() {
            f64::INFINITY => self.put(format_args!("{kind}::INFINITY")),
            f64::NEG_INFINITY => self.put(format_args!("{kind}::NEG_INFINITY")),
            wide if wide.is_nan() => self.put(format_args!("{kind}::NAN")),
            // These are the fewest digits that read back as the same number.
            _ => self.put(format_args!("{number:?}")),
        }
    }

    fn list(
        &mut self,
        open: impl fmt::Display,
        close: &'static str,
    ) -> Result<List<'_, 'a>, fmt::Error> {
        self.put(open)?;
        Ok(List {
            printer: self,
            is_empty: true,
            close,
        })
    }

    fn call(
        &mut self,
        function: impl fmt::Display,
        argument: &(impl Serialize + ?Sized),
    ) -> fmt::Result {
        self.put(format_args!("{function}("))?;
        argument.serialize(&mut *self)?;
        self.put(")")
    }
}

impl List<'_, '_> {
    fn member(&mut self, field: Option<&str>, value: &(impl Serialize + ?Sized)) -> fmt::Result {
        if !self.is_empty {
            self.printer.put(", ")?;
        }
        self.is_empty = false;
        if let Some(field) = field {
            self.printer.put(format_args!("{field}: "))?;
        }
        value.serialize(&mut *self.printer)
    }
}

macro_rules! lists {
    ($($kind:ident::$method:ident($($field:ident)?)),*) => {$(
        impl ser::$kind for List<'_, '_> {
            type Ok = ();
            type Error = fmt::Error;

            fn $method<T: Serialize + ?Sized>(&mut self, $($field: &'static str,)? value: &T) -> fmt::Result {
                self.member(None$(.or(Some($field)))?, value)
            }

            fn end(self) -> fmt::Result {
                self.printer.put(self.close)
            }
        }
    )*};
}

lists! {
    SerializeSeq::serialize_element(),
    SerializeTuple::serialize_element(),
    SerializeTupleStruct::serialize_field(),
    SerializeTupleVariant::serialize_field(),
    SerializeStruct::serialize_field(field),
    SerializeStructVariant::serialize_field(field)
}

macro_rules! integers {
    ($($method:ident($kind:ty)),*) => {$(
        fn $method(self, number: $kind) -> fmt::Result {
            self.number(number.into())
        }
    )*};
}

type Opened<'p, 'a> = Result<List<'p, 'a>, fmt::Error>;

#[rustfmt::skip]
impl<'p, 'a> ser::Serializer for &'p mut Printer<'a> {
    type Ok = ();
    type Error = fmt::Error;
    type SerializeSeq = List<'p, 'a>;
    type SerializeTuple = List<'p, 'a>;
    type SerializeTupleStruct = List<'p, 'a>;
    type SerializeTupleVariant = List<'p, 'a>;
    type SerializeStruct = List<'p, 'a>;
    type SerializeStructVariant = List<'p, 'a>;
    type SerializeMap = Impossible<(), fmt::Error>;

    integers!(serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64));
    integers!(serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64));

    fn serialize_bool(self, value: bool) -> fmt::Result { self.put(value) }
    fn serialize_f32(self, number: f32) -> fmt::Result { self.float("f32", number) }
    fn serialize_f64(self, number: f64) -> fmt::Result { self.float("f64", number) }
    fn serialize_char(self, value: char) -> fmt::Result { self.put(format_args!("{value:?}")) }
    fn serialize_str(self, value: &str) -> fmt::Result { self.put(format_args!("{value:?}")) }
    fn serialize_bytes(self, value: &[u8]) -> fmt::Result { self.put(format_args!("&{value:?}")) }
    fn serialize_unit(self) -> fmt::Result { self.put("()") }
    fn serialize_none(self) -> fmt::Result { self.put("None") }
    fn serialize_map(self, _: Option<usize>) -> Result<Self::SerializeMap, fmt::Error> { Err(fmt::Error) }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> fmt::Result {
        self.call("Some", value)
    }

    fn serialize_seq(self, _: Option<usize>) -> Opened<'p, 'a> {
        self.list("&[", "]")
    }

    /// Serde takes an array for a tuple, and methods hold no other.
    fn serialize_tuple(self, _: usize) -> Opened<'p, 'a> {
        self.list("[", "]")
    }

    fn serialize_unit_struct(self, name: &'static str) -> fmt::Result {
        self.put(format_args!("k::{name}"))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &'static str, value: &T) -> fmt::Result {
        self.call(format_args!("k::{name}"), value)
    }

    fn serialize_tuple_struct(self, name: &'static str, _: usize) -> Opened<'p, 'a> {
        self.list(format_args!("k::{name}("), ")")
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Opened<'p, 'a> {
        self.list(format_args!("k::{name} {{ "), " }")
    }

    fn serialize_unit_variant(self, name: &'static str, _: u32, variant: &'static str) -> fmt::Result {
        self.put(format_args!("k::{name}::{variant}"))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self, name: &'static str, _: u32, variant: &'static str, value: &T,
    ) -> fmt::Result {
        self.call(format_args!("k::{name}::{variant}"), value)
    }

    fn serialize_tuple_variant(self, name: &'static str, _: u32, variant: &'static str, _: usize) -> Opened<'p, 'a> {
        self.list(format_args!("k::{name}::{variant}("), ")")
    }

    fn serialize_struct_variant(self, name: &'static str, _: u32, variant: &'static str, _: usize) -> Opened<'p, 'a> {
        self.list(format_args!("k::{name}::{variant} {{ "), " }")
    }
}

#[cfg(test)]
mod tests {
    use tenure_cpu::kernels::{DType, Formula, Map, Method, Step, Term};

    #[test]
    fn floats_that_have_no_literal_are_named() {
        let step = |number| Step {
            term: Term::Literal(number),
            dtype: DType::F32,
        };
        let method = Method::from(Map(Formula::new(&[step(f64::NEG_INFINITY), step(1e-7)])));
        let expected = "k::Map(k::Formula::new(&[\
            k::Step { term: k::Term::Literal(f64::NEG_INFINITY), dtype: k::DType::F32 }, \
            k::Step { term: k::Term::Literal(1e-7), dtype: k::DType::F32 }]))";
        assert_eq!(super::of(&method, &[]), expected);
    }
}
