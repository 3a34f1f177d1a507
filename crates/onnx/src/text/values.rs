//! Types, tensors and the values of attributes in the text syntax.

use std::str::FromStr;

use tenure_graph::{Constant, DType, Data, Element};

use super::parser::Parser;
use crate::Result;
use crate::syntax::{
    Declaration, Declared, ElementType, External, Length, Setting, Storage, Tensor,
};

const OTHER_TYPES: [&str; 5] = ["seq", "map", "optional", "sparse_tensor", "opaque"];

/// How the numbers of an attribute are read.
#[derive(Clone, Copy, PartialEq)]
enum Numbers {
    AsWritten,
    /// Even those without a point.
    Floats,
}

impl Numbers {
    fn of(kind: &str, float_kind: &str) -> Self {
        if kind == float_kind {
            Self::Floats
        } else {
            Self::AsWritten
        }
    }
}

impl<'a> Parser<'a> {
    /// A name, with or without a type before it.
    pub(super) fn declaration(&mut self) -> Result<Declaration<'a>> {
        let mut after = self.lexer;
        after.identifier();
        let is_typed = self.is_at_type() && !after.is_at(",") && !after.is_at(")");
        let declared = if is_typed {
            self.declared()?
        } else {
            Declared::Nothing
        };
        if !is_typed && (after.is_at("[") || !after.peek_identifier().is_empty()) {
            return Err(self
                .lexer
                .expected("an element type such as `float` or `int64`"));
        }
        Ok(Declaration {
            name: self.name()?,
            declared,
        })
    }

    fn is_at_type(&self) -> bool {
        let word = self.lexer.peek_identifier();
        ElementType::named(word).is_some() || OTHER_TYPES.contains(&word)
    }

    /// `float` is a scalar, `float[2, n, ?]` has three axes, and `float[]` has an unknown number.
    fn declared(&mut self) -> Result<Declared<'a>> {
        let word = self.name()?;
        if let Some(element) = ElementType::named(word) {
            let is_scalar = !self.lexer.is_at("[");
            let shape = self.optional_list("[", "]", Self::length)?;
            return Ok(Declared::Tensor {
                element,
                shape: (is_scalar || !shape.is_empty()).then_some(shape),
            });
        }
        let part = |parser: &mut Self| {
            if parser.is_at_type() {
                parser.declared().map(drop)
            } else {
                parser.operator().map(drop)
            }
        };
        self.nested(|parser| parser.list("(", ")", part))?;
        Ok(OTHER_TYPES
            .into_iter()
            .find(|&other| other == word)
            .map_or(Declared::Nothing, Declared::Other))
    }

    fn length(&mut self) -> Result<Length<'a>> {
        if self.lexer.eat("?") {
            return Ok(Length::Unknown);
        }
        if self.is_at_name() {
            return Ok(match self.name()? {
                "" => Length::Unknown,
                name => Length::Named(name),
            });
        }
        Ok(match self.lexer.number::<i64>("a length")? {
            ..0 => Length::Unknown,
            length => Length::Fixed(length),
        })
    }

    /// The elements in braces, or in brackets the place of external data.
    pub(super) fn tensor(&mut self, name: &'a str, declared: &Declared<'a>) -> Result<Tensor<'a>> {
        let Some((element, shape)) = fixed_type(declared) else {
            let reason = "a tensor with a value needs an element type and a fixed shape";
            return Err(self.lexer.error(reason.into()));
        };
        let storage = if self.lexer.is_at("[") {
            Storage::External(External::new(name, self.entries()?)?)
        } else {
            match element.dtype() {
                Ok(dtype) => Storage::Inline(self.elements(dtype)?),
                Err(error) => {
                    self.numbers::<f64>("a number")?;
                    Storage::Unusable(error.to_string())
                }
            }
        };
        Ok(Tensor {
            name,
            element,
            shape,
            storage,
        })
    }

    fn elements(&mut self, dtype: DType) -> Result<Constant> {
        let what = format!("a number of type {dtype}");
        match dtype {
            DType::F32 => self.numbers::<f32>(&what),
            DType::F64 => self.numbers::<f64>(&what),
            DType::F16 | DType::BF16 => {
                self.numbers::<u16>(&format!("the bits of {what}, as an integer"))
            }
            DType::I8 => self.numbers::<i8>(&what),
            DType::I16 => self.numbers::<i16>(&what),
            DType::I32 => self.numbers::<i32>(&what),
            DType::I64 => self.numbers::<i64>(&what),
            DType::U8 => self.numbers::<u8>(&what),
            DType::U16 => self.numbers::<u16>(&what),
            DType::U32 => self.numbers::<u32>(&what),
            DType::U64 => self.numbers::<u64>(&what),
            DType::I4 | DType::U4 => self.numbers::<u8>(&format!("a byte of two {dtype}")),
            DType::Bool => self.numbers::<u8>("0 or 1"),
            _ => Ok(Constant::Strings(
                self.list("{", "}", |parser| parser.lexer.string())?.into(),
            )),
        }
    }

    fn numbers<T: Element + FromStr>(&mut self, what: &str) -> Result<Constant> {
        let numbers = self.list("{", "}", |parser| parser.lexer.number::<T>(what))?;
        Ok(Constant::Bytes(Data::new(numbers)))
    }

    /// What follows the name of an attribute: `: kind = value`, where the kind is optional.
    pub(super) fn setting(&mut self) -> Result<Setting<'a>> {
        let kind = if self.lexer.eat(":") {
            self.name()?
        } else {
            ""
        };
        self.lexer.expect("=")?;
        if !self.lexer.is_at("[") {
            return self.single(Numbers::of(kind, "float"));
        }
        let numbers = Numbers::of(kind, "floats");
        let items = self.list("[", "]", |parser| parser.single(numbers))?;
        Ok(as_list(kind, &items))
    }

    fn single(&mut self, numbers: Numbers) -> Result<Setting<'a>> {
        let word = self.lexer.peek_number();
        if self.lexer.eat("@") {
            self.name().map(Setting::Reference)
        } else if numbers == Numbers::AsWritten && is_integer(word) {
            self.lexer.number("an integer of 64 bits").map(Setting::Int)
        } else if word.parse::<f32>().is_ok() || !self.is_at_name() {
            self.lexer.number("a value").map(Setting::Float)
        } else if self.is_at_type() {
            self.typed()
        } else if self.is_at_graph() {
            Ok(Setting::Graph(self.arenas.graphs.alloc(self.graph()?)))
        } else {
            self.string().map(Setting::Text)
        }
    }

    fn is_at_graph(&self) -> bool {
        let mut after = self.lexer;
        (after.identifier().is_some() || after.string().is_ok())
            && (after.is_at("(") || after.is_at("=>"))
    }

    /// A tensor, or only its type.
    fn typed(&mut self) -> Result<Setting<'a>> {
        let declared = self.declared()?;
        let name = if self.is_at_name() { self.name()? } else { "" };
        if !self.lexer.eat("=") && !self.lexer.is_at("{") {
            return Ok(Setting::Other("a type"));
        }
        Ok(Setting::Tensor(
            self.arenas.tensors.alloc(self.tensor(name, &declared)?),
        ))
    }
}

/// The element type and the shape, if every length is a number.
fn fixed_type(declared: &Declared<'_>) -> Option<(ElementType, Vec<i64>)> {
    let Declared::Tensor {
        element,
        shape: Some(lengths),
    } = declared
    else {
        return None;
    };
    let mut shape = Vec::new();
    for length in lengths {
        let Length::Fixed(length) = length else {
            return None;
        };
        shape.push(*length);
    }
    Some((*element, shape))
}

/// `items` as a list of the stated `kind`, or without one of the narrowest kind that holds them all.
fn as_list<'a>(kind: &str, items: &[Setting<'a>]) -> Setting<'a> {
    if kind != "floats"
        && kind != "strings"
        && let Some(list) = items.iter().map(Setting::int).collect()
    {
        return Setting::Ints(list);
    }
    if kind != "strings"
        && let Some(list) = items.iter().map(Setting::float).collect()
    {
        return Setting::Floats(list);
    }
    if kind != "floats"
        && let Some(list) = items.iter().map(Setting::text).collect()
    {
        return Setting::Texts(list);
    }
    Setting::Other("a list of another kind")
}

fn is_integer(word: &str) -> bool {
    !word.is_empty()
        && word
            .bytes()
            .all(|c| c.is_ascii_digit() || b"+-".contains(&c))
}
