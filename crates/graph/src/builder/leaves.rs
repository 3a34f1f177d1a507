//! Symbols, inputs, weights, states and outputs.

use super::base::Builder;
use super::contents::contents_of_data;
use super::draft::Draft;
use super::scope::Scope;
use crate::constant::{Constant, Data};
use crate::dim::{Dim, Symbol};
use crate::dtype::{DType, Element};
use crate::error::Error;
use crate::ids::{Origin, ValueId};
use crate::ports::{Output, State};
use crate::types::{AxisOrder, Layout, Shape, TensorType};

impl Builder {
    /// The symbol called `name`, for the shapes of inputs.
    pub fn symbol(&mut self, name: &str) -> Dim {
        self.bounded_symbol(name, i64::MAX)
    }

    /// The symbol called `name`, which is at most `limit` unless it exists already.
    pub fn bounded_symbol(&mut self, name: &str, limit: i64) -> Dim {
        self.summed_symbol(name, limit, &[])
    }

    /// The symbol called `name`, which also [answers to](Symbol::answers_to) `family`. The symbols of a family
    /// need not be equal, but one option fixes or bounds them all. [`Builder::symbol`] gives the first for it.
    pub fn symbol_in_family(&mut self, name: &str, family: &str) -> Dim {
        if !self.input_symbols.contains_key(name) {
            let symbol = Symbol::in_family(self.graph.symbols.len(), name.into(), family.into());
            self.graph.symbols.push(symbol.clone());
            // A family that was fixed fixes its later members too.
            let length = match self.input_symbols.get(family) {
                Some(fixed) if fixed.as_const().is_some() => fixed.clone(),
                _ => symbol.into(),
            };
            self.input_symbols.insert(name.into(), length);
        }

        let length = self.input_symbols[name].clone();
        if length.as_const().is_none() {
            self.input_symbols
                .entry(family.into())
                .or_insert_with(|| length.clone());
        }
        length
    }

    /// Makes [`Builder::symbol`] give `length` for this name from now on.
    pub fn fix(&mut self, name: &str, length: i64) {
        self.symbol(name);
        self.input_symbols.insert(name.into(), length.into());
    }

    /// A row-major tensor that the caller supplies for each run.
    pub fn input(
        &mut self,
        name: &str,
        dtype: DType,
        shape: impl IntoIterator<Item = impl Into<Dim>>,
    ) -> Result<ValueId, Error> {
        let tensor = TensorType::new(dtype, shape);
        let id = self.add_port(Draft::owner(name, tensor, Origin::Input))?;
        self.graph.inputs.push(id);
        Ok(id)
    }

    /// A weight with these elements, in row-major order.
    pub fn weight<T: Element>(
        &mut self,
        name: &str,
        shape: impl IntoIterator<Item = impl Into<Dim>>,
        elements: impl Into<Vec<T>>,
    ) -> Result<ValueId, Error> {
        let tensor = TensorType::new(T::DTYPE, shape);
        let data = Data::new(elements.into());
        self.constant(name, tensor, Constant::Bytes(data))
    }

    /// A weight of rank 0.
    pub fn scalar(&mut self, dtype: DType, value: f64) -> Result<ValueId, Error> {
        let data = Data::new(dtype.encode(value)[..dtype.bytes()].to_vec());
        let tensor = TensorType::new(dtype, Shape::new());
        self.constant(&value.to_string(), tensor, Constant::Bytes(data))
    }

    /// Zeros, or empty strings, that take the room of one element.
    pub fn zeros(&mut self, tensor: TensorType) -> Result<ValueId, Error> {
        let zero = match tensor.dtype {
            DType::String => Constant::Strings([String::new()].into()),
            dtype => Constant::Bytes(Data::new(vec![0_u8; dtype.bytes()])),
        };
        let zero = self.constant("zero", TensorType::new(tensor.dtype, Shape::new()), zero)?;
        self.broadcast(zero, tensor.shape)
    }

    /// A weight whose data may be shared, or not read yet. [Small](Data::SMALL_BYTES) data is read now.
    pub fn constant(
        &mut self,
        name: &str,
        tensor: TensorType,
        mut constant: Constant,
    ) -> Result<ValueId, Error> {
        let mut draft = Draft::owner(name, tensor, Origin::Weight);
        draft.constant = true;
        draft.check()?;
        check_data(&draft, &constant)?;

        if let Constant::Bytes(data) = &mut constant {
            if data.len() <= Data::SMALL_BYTES && data.in_memory().is_none() {
                *data = Data::new(data.to_vec()?);
            }
            draft.contents = contents_of_data(data, draft.tensor.dtype);
        }

        let id = self.add_value(draft)?;
        let record = self.graph.table.entry(id).record;
        let index = self.graph.constants.len() as u64;
        self.graph.table.context.set_external(record, index)?;
        self.graph.constants.push(constant);
        Ok(id)
    }

    /// A tensor that the previous run left. Until [`Builder::update`] says otherwise, runs leave it as it is.
    ///
    /// With `room`, it is laid out as a corner of a tensor of that shape, so that
    /// [`Append`](crate::ops::Append) can grow it in place, and [`Builder::overwrite`] can replace it.
    pub fn state(
        &mut self,
        name: &str,
        tensor: TensorType,
        room: Option<&[i64]>,
    ) -> Result<ValueId, Error> {
        let whole = match room {
            Some(room) => TensorType::new(tensor.dtype, room.iter().copied()),
            None => tensor.clone(),
        };
        let mut lengths = tensor.shape.iter().zip(&whole.shape);
        if whole.rank() != tensor.rank() || !lengths.all(|(length, most)| length.is_at_most(most)) {
            return Err(Error::tensor(name, &tensor, "it does not fit in its room"));
        }
        if !tensor.dtype.is_plain() {
            return Err(Error::tensor(
                name,
                &tensor,
                "a state must hold numbers or bools",
            ));
        }

        let mut draft = Draft::owner(name, tensor, Origin::State);
        draft.layout = Layout::dense(&whole.shape, AxisOrder::RowMajor);
        let before = self.add_port(draft)?;
        self.graph.states.push(State {
            before,
            after: Output {
                name: name.into(),
                value: before,
            },
            room: room.map(Vec::from),
            capacity: whole.max_elements().unwrap_or(u64::MAX),
            first: None,
        });
        Ok(before)
    }

    /// Makes `after` the value that the next run finds in `state`.
    pub fn update(&mut self, state: ValueId, name: &str, after: ValueId) -> Result<(), Error> {
        let old = self.outermost(state)?;
        let new = self.outermost(after)?;
        let index = self.graph.state_index(state).ok_or(Error::OutOfScope)?;

        let is_alike = old.dtype == new.dtype && old.rank() == new.rank();
        let is_in_place = self.value(after).lies_as(self.value(state));
        let leaves_fixed = !is_in_place && data_sets_fixed_length(&old.shape, &new.shape);
        if !is_alike || leaves_fixed || fixed_lengths_differ(&old.shape, &new.shape) {
            let state = self.value(state).name();
            let mut reason = format!("it cannot be fed back to `{state}`, which is {old}");
            if is_alike {
                reason +=
                    "; a state that grows needs a bound on that dimension, not a fixed length";
            }
            return Err(Error::tensor(name, &new, reason));
        }
        if !is_in_place && !new.is_placeable() {
            return Err(Error::tensor(
                name,
                &new,
                "the size of a state needs a bound",
            ));
        }

        let entry = &mut self.graph.states[index];
        entry.capacity = entry.capacity.max(new.max_elements().unwrap_or(u64::MAX));
        entry.after = Output {
            name: name.into(),
            value: after,
        };
        self.suggest_name(after, name)
    }

    /// Lets the caller read `value` after each run.
    pub fn output(&mut self, name: &str, value: ValueId) -> Result<(), Error> {
        self.outermost(value)?;
        if !self.output_names.insert(name.into()) {
            return Err(Error::DuplicateName(name.into()));
        }
        self.graph.outputs.push(Output {
            name: name.into(),
            value,
        });
        self.suggest_name(value, name)
    }

    /// Adds an input or a state. The two kinds share their names.
    fn add_port(&mut self, draft: Draft) -> Result<ValueId, Error> {
        if self.input_names.contains(&draft.name) {
            return Err(Error::DuplicateName(draft.name));
        }
        let id = self.add_value(draft)?;
        self.input_names.insert(self.value(id).name().into());
        Ok(id)
    }

    /// The type of `value`, which must be defined outside any region.
    fn outermost(&self, value: ValueId) -> Result<TensorType, Error> {
        let tensor = self.visible(value)?.tensor_type();
        if self.notes[value.index()].scope == Scope::OUTERMOST {
            Ok(tensor)
        } else {
            Err(Error::OutOfScope)
        }
    }
}

/// Fails unless `constant` holds exactly the elements of the weight.
fn check_data(weight: &Draft, constant: &Constant) -> Result<(), Error> {
    let dtype = weight.tensor.dtype;
    let elements = weight.tensor.elements();
    let found;
    let needed;
    let is_of_type;
    match constant {
        Constant::Bytes(data) => {
            found = data.len();
            needed = elements * dtype.bytes();
            is_of_type = dtype.is_plain();
        }
        Constant::Strings(strings) => {
            found = strings.len();
            needed = elements;
            is_of_type = dtype == DType::String;
        }
    }
    if is_of_type && needed == Dim::from(found) {
        return Ok(());
    }
    let reason = format!("its data has length {found}, but must have {needed}, and be of its type");
    Err(Error::tensor(&weight.name, &weight.tensor, reason))
}

fn data_sets_fixed_length(before: &[Dim], after: &[Dim]) -> bool {
    let mut pairs = before.iter().zip(after);
    pairs.any(|(before, after)| before.as_const().is_some() && after.is_run_time())
}

fn fixed_lengths_differ(a: &[Dim], b: &[Dim]) -> bool {
    let mut pairs = a.iter().zip(b);
    pairs.any(|(a, b)| a.as_const().is_some() && b.as_const().is_some() && a != b)
}
