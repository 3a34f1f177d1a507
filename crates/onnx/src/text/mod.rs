//! ONNX's text syntax, by recursive descent: models, functions, graphs and nodes.

mod lexer;
mod parser;
mod values;

use parser::Parser;

use crate::formats::{LFS_POINTER, is_lfs_pointer};
use crate::limits::MAX_ATTRIBUTES;
use crate::syntax::{
    self, Arenas, Attribute, Declaration, Function, Graph, Model, Node, OperatorName, Tensor,
};
use crate::{Error, Result};

pub(crate) fn parse<'a>(text: &'a str, arenas: &'a Arenas<'a>) -> Result<Model<'a>> {
    if text.is_empty() {
        return Err(Error::OtherFormat("an empty file"));
    }
    if is_lfs_pointer(text.as_bytes()) {
        return Err(Error::OtherFormat(LFS_POINTER));
    }
    Parser::new(text, arenas).model()
}

/// What stands in angle brackets before a model or a function.
#[derive(Default)]
struct Header<'a> {
    opset: Option<i64>,
    domain: &'a str,
    overload: &'a str,
}

impl<'a> Parser<'a> {
    fn model(mut self) -> Result<Model<'a>> {
        let opset = self.header()?.opset;
        let graph = self.graph()?;
        let mut functions = Vec::new();
        while !self.lexer.is_at_end() {
            functions.push(self.function()?);
        }
        Ok(Model {
            opset,
            graph,
            functions,
        })
    }

    fn header(&mut self) -> Result<Header<'a>> {
        let mut header = Header::default();
        self.optional_list("<", ">", |parser| {
            let start = parser.lexer;
            let key = parser.name()?;
            parser.lexer.expect(":")?;
            match key {
                "opset_import" => header.opset = parser.opset()?,
                "domain" => header.domain = parser.name()?,
                "overload" => header.overload = parser.name()?,
                "ir_version" | "model_version" => drop(parser.lexer.number::<i64>("a version")?),
                "producer_name" | "producer_version" | "doc_string" => drop(parser.lexer.string()?),
                "metadata_props" => drop(parser.entries()?),
                _ => return Err(start.expected("a key such as `ir_version` or `opset_import`")),
            }
            Ok(())
        })?;
        Ok(header)
    }

    fn opset(&mut self) -> Result<Option<i64>> {
        let mut default_version = None;
        self.list("[", "]", |parser| {
            let domain = parser.string()?;
            parser.lexer.expect(":")?;
            let version = parser.lexer.number("a version")?;
            if syntax::is_default_domain(domain) {
                default_version = Some(version);
            }
            Ok(())
        })?;
        Ok(default_version)
    }

    fn function(&mut self) -> Result<Function<'a>> {
        let Header {
            opset,
            domain,
            overload,
        } = self.header()?;
        let name = OperatorName::new(domain, self.name()?, overload);
        let mut parameters = Vec::new();
        let mut defaults = Vec::new();
        self.optional_list("<", ">", |parser| {
            let name = parser.name()?;
            if parser.lexer.is_at(":") || parser.lexer.is_at("=") {
                defaults.push(Attribute {
                    name,
                    value: parser.setting()?,
                });
            } else {
                parameters.push(name);
            }
            Ok(())
        })?;
        Error::unless_within(defaults.len(), MAX_ATTRIBUTES, "attributes on a node")?;
        Ok(Function {
            name,
            opset,
            parameters,
            defaults,
            body: self.body(name.name)?,
        })
    }

    fn graph(&mut self) -> Result<Graph<'a>> {
        let name = self.name()?;
        self.nested(|parser| parser.body(name))
    }

    /// `(inputs) => (outputs) <weights> { nodes }`
    fn body(&mut self, name: &'a str) -> Result<Graph<'a>> {
        let mut weights = Vec::new();
        let inputs = self.optional_list("(", ")", |parser| parser.initialised(&mut weights))?;
        self.lexer.expect("=>")?;
        let outputs = self.list("(", ")", Self::declaration)?;
        let intermediates =
            self.optional_list("<", ">", |parser| parser.initialised(&mut weights))?;
        self.lexer.expect("{")?;
        let mut nodes = Vec::new();
        while !self.lexer.eat("}") {
            nodes.push(self.node()?);
        }
        Ok(Graph {
            name,
            inputs,
            outputs,
            intermediates,
            weights,
            nodes,
        })
    }

    /// A declaration. If a value follows, that goes to `weights`.
    fn initialised(&mut self, weights: &mut Vec<Tensor<'a>>) -> Result<Declaration<'a>> {
        let declaration = self.declaration()?;
        if self.lexer.eat("=") {
            weights.push(self.tensor(declaration.name, &declaration.declared)?);
        }
        Ok(declaration)
    }

    /// `[name] outputs = domain.Operator:overload <attributes> (inputs)`
    fn node(&mut self) -> Result<Node<'a>> {
        let name = self
            .optional_list("[", "]", Self::name)?
            .pop()
            .unwrap_or_default();
        let outputs = self.names()?;
        if !self.lexer.eat("=") {
            let wanted = if outputs.is_empty() {
                "a node or `}`"
            } else {
                "`=`"
            };
            return Err(self.lexer.expected(wanted));
        }
        let op = self.operator()?;
        let mut attributes = self.optional_list("<", ">", Self::attribute)?;
        self.lexer.expect("(")?;
        let inputs = self.names()?;
        self.lexer.expect(")")?;
        attributes.extend(self.optional_list("<", ">", Self::attribute)?);
        Error::unless_within(attributes.len(), MAX_ATTRIBUTES, "attributes on a node")?;
        Ok(Node {
            name,
            op,
            inputs,
            outputs,
            attributes,
        })
    }

    fn operator(&mut self) -> Result<OperatorName<'a>> {
        let mut domain = Vec::new();
        let mut name = self.name()?;
        while self.lexer.eat(".") {
            domain.push(std::mem::replace(&mut name, self.name()?));
        }
        let overload = if self.lexer.eat(":") {
            self.name()?
        } else {
            ""
        };
        let domain = self.arenas.text.alloc_str(&domain.join("."));
        Ok(OperatorName::new(syntax::name(domain)?, name, overload))
    }

    fn attribute(&mut self) -> Result<Attribute<'a>> {
        Ok(Attribute {
            name: self.name()?,
            value: self.setting()?,
        })
    }
}
