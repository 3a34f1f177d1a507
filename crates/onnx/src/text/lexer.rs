//! The words of the text syntax.

use std::str::FromStr;

use crate::{Error, Result};

/// A position in the text, always at the start of a word.
#[derive(Clone, Copy)]
pub(super) struct Lexer<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut lexer = Self { text, rest: text };
        lexer.take(0);
        lexer
    }

    pub fn is_at_end(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn is_at(&self, symbol: &str) -> bool {
        self.rest.starts_with(symbol)
    }

    /// Moves past `symbol` if that comes next.
    pub fn eat(&mut self, symbol: &str) -> bool {
        let found = self.is_at(symbol);
        if found {
            self.take(symbol.len());
        }
        found
    }

    pub fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{symbol}`")))
        }
    }

    /// The identifier that comes next, or nothing.
    pub fn peek_identifier(&self) -> &'a str {
        if self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            ""
        } else {
            self.peek_while("_")
        }
    }

    pub fn identifier(&mut self) -> Option<&'a str> {
        let length = self.peek_identifier().len();
        (length > 0).then(|| self.take(length))
    }

    /// The number that comes next, if one does.
    pub fn peek_number(&self) -> &'a str {
        self.peek_while("_.+-")
    }

    pub fn number<T: FromStr>(&mut self, what: &str) -> Result<T> {
        let word = self.peek_number();
        let number = word.parse().map_err(|_| self.expected(what))?;
        self.take(word.len());
        Ok(number)
    }

    /// A quoted string. A backslash makes the next character stand for itself.
    pub fn string(&mut self) -> Result<String> {
        let inside = self
            .rest
            .strip_prefix('"')
            .ok_or_else(|| self.expected("a string"))?;
        let mut characters = inside.chars();
        let mut string = String::new();
        while let Some(character) = characters.next() {
            match character {
                '"' => {
                    self.take(self.rest.len() - characters.as_str().len());
                    return Ok(string);
                }
                '\\' => string.extend(characters.next()),
                _ => string.push(character),
            }
        }
        Err(self.error("this string never ends".into()))
    }

    pub fn expected(&self, what: &str) -> Error {
        let word = self.peek_number();
        self.error(match self.rest.chars().next() {
            None => format!("expected {what}, but the text ends"),
            Some(symbol) if word.is_empty() => format!("expected {what}, found {symbol:?}"),
            Some(_) => format!("expected {what}, found `{word:.40}`"),
        })
    }

    pub fn error(&self, reason: String) -> Error {
        let before = &self.text[..self.text.len() - self.rest.len()];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Error::Syntax {
            line: before.matches('\n').count() + 1,
            column,
            reason,
        }
    }

    fn peek_while(&self, symbols: &str) -> &'a str {
        let end = self
            .rest
            .find(|c: char| !c.is_ascii_alphanumeric() && !symbols.contains(c));
        &self.rest[..end.unwrap_or(self.rest.len())]
    }

    /// Takes a word, and skips the spaces and comments after it.
    fn take(&mut self, length: usize) -> &'a str {
        let (word, mut rest) = self.rest.split_at(length);
        loop {
            rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
            if !rest.starts_with('#') {
                self.rest = rest;
                return word;
            }
            rest = rest.trim_start_matches(|c| c != '\n' && c != '\r');
        }
    }
}
