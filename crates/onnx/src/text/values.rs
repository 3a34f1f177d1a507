//! Types, tensors and the values of attributes in the text syntax.

use std::str::FromStr;

use tenure_graph::{Constant, DType, Data, Element};

use super::Parser;
use crate::Result;
use crate::syntax::{
    Declaration, Declared, ElementType, External, Length, Setting, Storage, Tensor,
};

const OTHER_TYPES: [&str; 5] = ["seq", "map", "optional", "sparse_tensor", "opaque"];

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
            return self.name().map(|name| {
                if name.is_empty() {
                    Length::Unknown
                } else {
                    Length::Named(name)
                }
            });
        }
        self.lexer.number("a length").map(|length| {
            if length < 0 {
                Length::Unknown
            } else {
                Length::Fixed(length)
            }
        })
    }

    /// The elements in braces, or in brackets the place of external data.
    pub(super) fn tensor(&mut self, name: &'a str, declared: &Declared<'a>) -> Result<Tensor<'a>> {
        let unfixed = || {
            self.lexer
                .error("a tensor with a value needs an element type and a fixed shape".into())
        };
        let &Declared::Tensor {
            element,
            shape: Some(ref shape),
        } = declared
        else {
            return Err(unfixed());
        };
        let fixed = |length: &Length<'_>| {
            if let Length::Fixed(length) = length {
                Some(*length)
            } else {
                None
            }
        };
        let shape = shape
            .iter()
            .map(fixed)
            .collect::<Option<_>>()
            .ok_or_else(unfixed)?;
        let storage = if self.lexer.is_at("[") {
            Storage::External(External::new(name, self.entries()?)?)
        } else {
            match element.dtype() {
                Ok(dtype) => Storage::Inline(self.elements(dtype)?),
                Err(reason) => {
                    self.numbers::<f64>("a number")?;
                    Storage::Unusable(reason)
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
            DType::Bool => self.numbers::<u8>("0 or 1"),
            _ => Ok(Constant::Strings(
                self.list("{", "}", |parser| parser.lexer.string())?.into(),
            )),
        }
    }

    fn numbers<T: Element + FromStr>(&mut self, what: &str) -> Result<Constant> {
        Ok(Constant::Bytes(Data::new(self.list(
            "{",
            "}",
            |parser| parser.lexer.number::<T>(what),
        )?)))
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
            return self.single(kind == "float");
        }
        let items = self.list("[", "]", |parser| parser.single(kind == "floats"))?;
        let ints = || {
            items
                .iter()
                .map(Setting::int)
                .collect::<Option<_>>()
                .map(Setting::Ints)
        };
        let floats = || {
            items
                .iter()
                .map(Setting::float)
                .collect::<Option<_>>()
                .map(Setting::Floats)
        };
        let texts = || {
            items
                .iter()
                .map(Setting::text)
                .collect::<Option<_>>()
                .map(Setting::Texts)
        };
        let list = match kind {
            "floats" => floats(),
            "strings" => texts(),
            _ => ints().or_else(floats).or_else(texts),
        };
        Ok(list.unwrap_or(Setting::Other("a list of another kind")))
    }

    fn single(&mut self, is_float: bool) -> Result<Setting<'a>> {
        let word = self.lexer.peek_number();
        if self.lexer.eat("@") {
            self.name().map(Setting::Reference)
        } else if !is_float
            && !word.is_empty()
            && word
                .bytes()
                .all(|c| c.is_ascii_digit() || b"+-".contains(&c))
        {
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
