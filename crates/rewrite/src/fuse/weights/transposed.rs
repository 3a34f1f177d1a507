//! Has a transposed convolution read quantised filters as `i8`, as [an ordinary one](super::filters) does.
//!
//! A scale for each output goes on the sums, and one for each input on the image.

use tenure_graph::ops::ConvTranspose;
use tenure_graph::{DType, Folding, Graph, Node, Op, Target, ValueId, chain};

use super::arrange::LEAST_ELEMENTS;
use super::filters::{Centring, along_channels, centred, centring};
use super::spelled::{Sharing, Spelled};
use crate::edits::Edits;
use crate::fuse::patterns::is_supported;
use crate::new_graph::{Built, NewGraph};
use crate::uses::Uses;

/// What the scales multiply.
#[derive(Clone, Copy, PartialEq)]
enum Scaled {
    Image,
    Sums,
}

struct Rewrite<'g> {
    /// Without its bias.
    op: ConvTranspose,
    filters: Spelled<'g>,
    centring: Centring,
    scaled: Scaled,
}

pub(in crate::fuse) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    let uses = Uses::new(graph);
    for node in graph.nodes() {
        if let Some(rewrite) = Rewrite::of(node, &uses, target) {
            let others = node.operands().take(1).chain(node.operands().skip(2));
            let operands = rewrite.filters.operands().chain(others);
            edits.replace(node, operands, move |new, given| rewrite.build(new, given));
        }
    }
    edits
}

impl<'g> Rewrite<'g> {
    fn of(node: Node<'g>, uses: &Uses<'g>, target: &dyn Target) -> Option<Self> {
        let Op::ConvTranspose(op) = node.op() else {
            return None;
        };
        let stored = node.operand(1).stored_filters(op.groups)?;
        let filters = Spelled::of(stored.producer()?, uses)?;
        let suits = filters.result == stored
            && filters.sharing == Sharing::Broadcast
            && stored.elements().upper_bound() >= LEAST_ELEMENTS
            && uses.count(stored) == 1
            && !node.is_constant();
        if !suits {
            return None;
        }

        let varying: Vec<_> = (0..stored.rank())
            .filter(|&axis| !filters.is_shared_along(axis))
            .collect();
        let scaled = match varying[..] {
            [] => Scaled::Sums,
            [0] => Scaled::Image,
            [1] if op.groups == 1 => Scaled::Sums,
            _ => return None,
        };
        let op = ConvTranspose {
            bias: false,
            ..op.clone()
        };
        let mut types = [node.operand(0).tensor_type(), node.operand(1).tensor_type()];
        types[1].dtype = DType::I8;
        is_supported(target, op.clone(), types).then(|| Self {
            op,
            centring: centring(&filters, false),
            filters,
            scaled,
        })
    }

    /// The given operands are the codes, the scales and perhaps the zero points, and then the image and perhaps the
    /// bias.
    fn build(&self, new: &mut NewGraph<'_>, given: &[ValueId]) -> Built {
        let (quantized, others) = given.split_at(self.filters.operands().count());
        let rank = self.filters.codes.rank();
        let b = &mut new.builder;
        b.set_folding(Folding::AtCompileTime);
        let zeros = match quantized.get(2) {
            Some(&zeros) => zeros,
            None => b.zero(DType::I8)?,
        };
        let filters = centred(b, quantized[0], zeros, self.centring)?;
        let rows = b.filter_rows(filters, self.op.groups)?;
        let scales = along_channels(b, quantized[1], rank)?;

        let mut image = others[0];
        if self.scaled == Scaled::Image {
            image = b.mul(image, scales)?;
        }
        let mut result = new.apply(self.op.clone(), &[image, rows])?;
        let b = &mut new.builder;
        if self.scaled == Scaled::Sums {
            result = b.mul(result, scales)?;
        }
        if let Some(&bias) = others.get(1) {
            result = chain!(b, result; Add along_channels(b, bias, rank)?);
        }
        Ok(result)
    }
}
