//! Symbols, inputs, weights, states and outputs.

use super::nodes::MAX_CONTENTS;
use super::{Builder, Draft};
use crate::{
    AxisOrder, Constant, DType, Data, Dim, Element, Error, Layout, Origin, Output, Shape, State,
};
use crate::{Symbol, TensorType, ValueId};

impl Builder {
    /// The symbol called `name`, for the shapes of inputs.
    pub fn symbol(&mut self, name: &str) -> Dim {
        self.bounded_symbol(name, i64::MAX)
    }

    /// The symbol called `name`, which is at most `limit` unless it exists already.
    pub fn bounded_symbol(&mut self, name: &str, limit: i64) -> Dim {
        if !self.input_symbols.contains_key(name) {
            let symbol = self.new_symbol(name.into(), (0, limit.max(0)), false);
            self.input_symbols.insert(name.into(), symbol.into());
        }
        self.input_symbols[name].clone()
    }

    /// The symbol called `name`, which also [answers to](Symbol::answers_to) `family`. The symbols of a family
    /// need not be equal, but one option fixes or bounds them all. [`Builder::symbol`] gives the first for it.
    pub fn symbol_in_family(&mut self, name: &str, family: &str) -> Dim {
        if !self.input_symbols.contains_key(name) {
            let symbol = Symbol::in_family(self.graph.symbols.len(), name.into(), family.into());
            self.graph.symbols.push(symbol.clone());
            let fixed = self
                .input_symbols
                .get(family)
                .filter(|length| length.as_const().is_some());
            self.input_symbols
                .insert(name.into(), fixed.cloned().unwrap_or_else(|| symbol.into()));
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
        let id = self.add_port(Draft::owner(
            name,
            TensorType::new(dtype, shape),
            Origin::Input,
        ))?;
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
        self.constant(
            name,
            TensorType::new(T::DTYPE, shape),
            Constant::Bytes(Data::new(elements.into())),
        )
    }

    /// A weight of rank 0.
    pub fn scalar(&mut self, dtype: DType, value: f64) -> Result<ValueId, Error> {
        let data = Data::new(dtype.encode(value)[..dtype.bytes()].to_vec());
        self.constant(
            &value.to_string(),
            TensorType::new(dtype, Shape::new()),
            Constant::Bytes(data),
        )
    }

    /// A weight whose data may be shared, or not read yet. [Small](Data::SMALL_BYTES) data is read now.
    pub fn constant(
        &mut self,
        name: &str,
        tensor: TensorType,
        mut constant: Constant,
    ) -> Result<ValueId, Error> {
        let dtype = tensor.dtype;
        let (found, unit, kind_matches) = match &constant {
            Constant::Bytes(data) => (data.len(), dtype.bytes(), dtype.is_plain()),
            Constant::Strings(strings) => (strings.len(), 1, dtype == DType::String),
        };
        let needed = tensor.elements() * unit;
        let mut draft = Draft {
            constant: true,
            ..Draft::owner(name, tensor, Origin::Weight)
        };
        draft.check()?;
        if !kind_matches || needed != Dim::from(found) {
            let reason =
                format!("its data has length {found}, but must have {needed}, and be of its type");
            return Err(Error::Tensor {
                name: name.into(),
                tensor: Box::new(draft.tensor),
                reason,
            });
        }
        if let Constant::Bytes(data) = &mut constant
            && data.len() <= Data::SMALL_BYTES
            && data.in_memory().is_none()
        {
            *data = Data::new(data.to_vec()?);
        }
        if let Constant::Bytes(data) = &constant
            && dtype.integer_range().is_some()
            && found / unit <= MAX_CONTENTS
        {
            draft.contents = data
                .bytes()
                .chunks(unit)
                .map(|bytes| dtype.read_integer(bytes).map(Dim::from))
                .collect();
        }
        let id = self.add_value(draft)?;
        let record = self.graph.values[id.index()].record;
        self.graph
            .context
            .set_external(record, self.graph.constants.len() as u64)?;
        self.graph.constants.push(constant);
        Ok(id)
    }

    /// A tensor that the previous run left. Until [`Builder::update`] says otherwise, runs leave it as it is.
    ///
    /// With `room`, it is laid out as a corner of a tensor of that shape, so that
    /// [`Append`](crate::ops::Append) can grow it in place.
    pub fn state(
        &mut self,
        name: &str,
        tensor: TensorType,
        room: Option<&[i64]>,
    ) -> Result<ValueId, Error> {
        let roomy = room.map_or_else(
            || tensor.clone(),
            |room| TensorType::new(tensor.dtype, room.iter().copied()),
        );
        let fits = roomy.rank() == tensor.rank()
            && tensor
                .shape
                .iter()
                .zip(&roomy.shape)
                .all(|(a, b)| a.is_at_most(b));
        if !fits || !tensor.dtype.is_plain() {
            let reason = if fits {
                "a state must hold numbers or bools"
            } else {
                "it does not fit in its room"
            }
            .into();
            return Err(Error::Tensor {
                name: name.into(),
                tensor: Box::new(tensor),
                reason,
            });
        }
        let layout = Layout::dense(&roomy.shape, AxisOrder::RowMajor);
        let before = self.add_port(Draft {
            layout,
            ..Draft::owner(name, tensor, Origin::State)
        })?;
        let capacity = roomy.max_elements().unwrap_or(u64::MAX);
        let after = Output {
            name: name.into(),
            value: before,
        };
        self.graph.states.push(State {
            before,
            after,
            room: room.map(Vec::from),
            capacity,
        });
        Ok(before)
    }

    /// Makes `after` the value that the next run finds in `state`.
    pub fn update(&mut self, state: ValueId, name: &str, after: ValueId) -> Result<(), Error> {
        let (old, new) = (self.outermost(state)?, self.outermost(after)?);
        let at = self.graph.state_index(state).ok_or(Error::OutOfScope)?;
        let differ =
            |(a, b): (&Dim, &Dim)| a.as_const().zip(b.as_const()).is_some_and(|(a, b)| a != b);
        let reason = if old.dtype != new.dtype
            || old.rank() != new.rank()
            || old.shape.iter().zip(&new.shape).any(differ)
        {
            let grows = old.dtype == new.dtype && old.rank() == new.rank();
            let hint = if grows {
                "; a state that grows needs a bound on that dimension, not a fixed length"
            } else {
                ""
            };
            format!(
                "it cannot be fed back to `{}`, which is {old}{hint}",
                self.value(state).name()
            )
        } else if new.shape.iter().any(Dim::is_run_time) {
            "the size of a state must be known before the run".into()
        } else {
            let entry = &mut self.graph.states[at];
            entry.capacity = entry.capacity.max(new.max_elements().unwrap_or(u64::MAX));
            entry.after = Output {
                name: name.into(),
                value: after,
            };
            return self.suggest_name(after, name);
        };
        Err(Error::Tensor {
            name: name.into(),
            tensor: Box::new(new),
            reason,
        })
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

    fn add_port(&mut self, draft: Draft) -> Result<ValueId, Error> {
        if self.input_names.contains(&draft.name) {
            return Err(Error::DuplicateName(draft.name));
        }
        let id = self.add_value(draft)?;
        self.input_names.insert(self.value(id).name().into());
        Ok(id)
    }

    fn outermost(&self, value: ValueId) -> Result<TensorType, Error> {
        let tensor = self.visible(value)?.tensor_type();
        if self.notes[value.index()].scope == 0 {
            Ok(tensor)
        } else {
            Err(Error::OutOfScope)
        }
    }
}
