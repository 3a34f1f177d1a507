//! The names, strings and lists that every construct of the text syntax is made of.

use super::lexer::Lexer;
use crate::limits::MAX_DEPTH;
use crate::syntax::{self, Arenas};
use crate::{Error, Result};

pub(super) struct Parser<'a> {
    pub lexer: Lexer<'a>,
    pub arenas: &'a Arenas<'a>,
    /// How many graphs and types enclose the position. It is limited, since each is a recursive call.
    depth: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, arenas: &'a Arenas<'a>) -> Self {
        Self {
            lexer: Lexer::new(text),
            arenas,
            depth: 0,
        }
    }

    /// Operands or results. A comma with no name before it leaves one out.
    pub fn names(&mut self) -> Result<&'a [&'a str]> {
        let mut names = Vec::new();
        while self.is_at_name() || self.lexer.is_at(",") {
            names.push(if self.lexer.is_at(",") {
                ""
            } else {
                self.name()?
            });
            if !self.lexer.eat(",") {
                break;
            }
        }
        Ok(self.arenas.names.alloc_extend(names))
    }

    pub fn is_at_name(&self) -> bool {
        self.lexer.is_at("\"") || !self.lexer.peek_identifier().is_empty()
    }

    pub fn name(&mut self) -> Result<&'a str> {
        match self.lexer.identifier() {
            Some(name) => syntax::name(name),
            None if self.is_at_name() => syntax::name(self.string()?),
            None => Err(self.lexer.expected("a name")),
        }
    }

    pub fn string(&mut self) -> Result<&'a str> {
        Ok(self.arenas.text.alloc_str(&self.lexer.string()?))
    }

    /// `["key": "value", ...]`
    pub fn entries(&mut self) -> Result<Vec<(&'a str, &'a str)>> {
        self.list("[", "]", |parser| {
            let key = parser.string()?;
            parser.lexer.expect(":")?;
            Ok((key, parser.string()?))
        })
    }

    pub fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.lexer.expect(open)?;
        let mut items = Vec::new();
        while !self.lexer.eat(close) {
            items.push(item(self)?);
            if !self.lexer.eat(",") && !self.lexer.is_at(close) {
                return Err(self.lexer.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    pub fn optional_list<T>(
        &mut self,
        open: &str,
        close: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.lexer.is_at(open) {
            self.list(open, close, item)
        } else {
            Ok(Vec::new())
        }
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        Error::unless_within(self.depth, MAX_DEPTH, "levels of nesting")?;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }
}
