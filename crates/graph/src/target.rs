//! What the planner may ask about a back end, without a device.

use crate::costs::{Costs, ReadCosts};
use crate::dtype::DType;
use crate::node::Node;
use crate::ops::Op;
use crate::packing::Packing;
use crate::value::Value;
use crate::window_kind::WindowKind;

/// When two commands may not run at once, beyond their data dependencies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Hazards {
    /// When one writes bytes that the other touches.
    #[default]
    ByRange,
    /// When one writes anywhere in an arena that the other touches.
    ByArena,
}

/// The largest things that a device can hold, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// One arena. A plan that needs more is split into several.
    pub arena: Option<u64>,
    /// One tensor. A graph with a larger one is refused.
    pub tensor: Option<u64>,
}

/// A back end as the planner sees it. The defaults describe one that runs anything, on any strides.
pub trait Target: Send + Sync {
    /// Its name in reports and errors.
    fn name(&self) -> &str;

    /// What every buffer's offset must be a multiple of: a power of two.
    fn alignment(&self) -> u64;

    /// The largest arena and tensor that the device can hold. By default there is no limit.
    fn limits(&self) -> Limits {
        Limits::default()
    }

    /// Which commands need a barrier between them, beyond those that depend on each other.
    fn hazards(&self) -> Hazards {
        Hazards::ByRange
    }

    /// The bytes that one element takes on the device.
    fn element_bytes(&self, dtype: DType) -> u64 {
        dtype.bytes() as u64
    }

    /// Whether it has a kernel for `node`, and if not, why. Fusion asks too, before it commits.
    fn supports(&self, _node: Node<'_>) -> Result<(), String> {
        Ok(())
    }

    /// Whether the kernel reads this operand as it is laid out. If not, it gets a row-major copy.
    fn takes_strides(&self, _node: Node<'_>, _operand: usize) -> bool {
        true
    }

    /// Whether the kernel can write its result over this operand, given that the operator allows it.
    fn works_in_place(&self, _node: Node<'_>, _operand: usize) -> bool {
        true
    }

    /// The scratch bytes that the kernel needs on all threads together, for any shapes within the bounds.
    fn scratch_bytes(&self, _node: Node<'_>) -> u64 {
        0
    }

    /// How the kernel would like this operand arranged.
    fn packing(&self, _node: Node<'_>, _operand: usize) -> Option<Packing> {
        None
    }

    /// An axis of `value` and a length, if slices of any multiples of that length, each packed by itself and
    /// laid end to end, give the bytes of the whole. A large weight is then packed a piece at a time.
    fn packing_cut(&self, _value: Value<'_>, _packing: Packing) -> Option<(usize, usize)> {
        None
    }

    /// The windows of a longer tensor that the kernel can write its result to. For any other, it gets bytes of its own,
    /// which are then copied.
    fn writes_windows(&self, _node: Node<'_>) -> WindowKind {
        WindowKind::None
    }

    /// What the kernel's time is estimated from. Without that, the node is never cut into parts. A target that gives
    /// any must be able to [`Duplicate`](crate::ops::Duplicate) into every kind of window.
    fn costs(&self, _node: Node<'_>) -> Option<Costs> {
        None
    }

    /// What the time to read streamed weights is estimated from.
    fn read_costs(&self) -> ReadCosts {
        ReadCosts::default()
    }

    /// The most that tiles may multiply the estimated time by. Past some point, each halving of the parts saves
    /// little memory and costs much time.
    fn most_slowdown(&self) -> f64 {
        1.3
    }
}

/// A target with nothing but an alignment, for planning graphs that something else will run.
#[derive(Clone, Copy, Debug)]
pub struct Aligned(pub u64);

impl Target for Aligned {
    fn name(&self) -> &str {
        "generic"
    }

    fn alignment(&self) -> u64 {
        self.0
    }
}

impl Value<'_> {
    /// The most bytes that the storage of this root needs on `target`, if there is a bound.
    pub fn max_bytes(self, target: &dyn Target) -> Option<u64> {
        if let Some(packing) = self.packing() {
            return Some(packing.bytes);
        }
        let elements = match self.graph.state_index(self.id) {
            Some(state) => self.graph.states[state].capacity,
            None => self.tensor_type().max_elements()?,
        };
        elements.checked_mul(target.element_bytes(self.dtype()))
    }
}

impl Node<'_> {
    /// Whether its command reads this operand as it is laid out, on `target`.
    pub fn takes_strides(self, operand: usize, target: &dyn Target) -> bool {
        // The host reads the indices of a load, whatever the target.
        !matches!(self.op(), Op::Load(_)) && target.takes_strides(self, operand)
    }

    /// Whether its first result may lie exactly where `operand` does, were nothing else to need those bytes.
    ///
    /// The operator and the target must allow it, the two must address the same elements, and every other
    /// operand with the same root must qualify too.
    pub fn may_overwrite(self, operand: usize, target: &dyn Target) -> bool {
        let Some(result) = self.results().next().filter(|result| result.is_root()) else {
            return false;
        };
        if !self.may_coincide(operand, result, target) {
            return false;
        }

        let root = self.operand(operand).root();
        for (index, other) in self.operands().enumerate() {
            if index != operand && other.root() == root && !self.may_coincide(index, result, target)
            {
                return false;
            }
        }
        true
    }

    /// Whether `result` may be written over this operand, whatever the others are.
    fn may_coincide(self, operand: usize, result: Value<'_>, target: &dyn Target) -> bool {
        let value = self.operand(operand);
        if !self.op().overwrites(operand) || value.packing().is_some() {
            return false;
        }

        let shape = value.shape();
        let layout = value.layout();
        target.works_in_place(self, operand)
            && target.element_bytes(value.dtype()) == target.element_bytes(result.dtype())
            && shape == result.shape()
            && layout.offset == 0
            && layout.steps_like(&result.layout(), &shape)
    }
}
