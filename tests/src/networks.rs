//! Seeded networks over images, with all that makes tiling hard: strides, dilations, uneven padding, skips that
//! lag, crops, changes of scale, global pooling, and more than one output.

use fastrand::Rng;
use tenure_runtime::graph::ops::{
    Conv, ConvTranspose, Cut, Pool, Pooling, Reduction, Spread, Window,
};
use tenure_runtime::graph::{Dim, Error, Unary, ValueId, shape};
use tenure_runtime::{Builder, DType, Model};

use crate::external::Disk;
use crate::{Named, tensor};

/// The name of the first spatial axis.
pub const HEIGHT: &str = "height";
/// The name of the batch axis.
pub const BATCH: &str = "batch";

/// A network, and the fixed lengths of its input.
#[derive(Debug)]
pub struct Network {
    /// It takes `x`, of shape `[batch, channels, height]` or `[batch, channels, height, width]`.
    pub model: Model,
    channels: usize,
    width: Option<usize>,
}

impl Network {
    /// The same network for the same seed.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let channels = rng.usize(1..=3);
        let width = (rng.u8(0..4) > 0).then(|| rng.usize(5..=9));
        let mut generator = Generator {
            builder: Builder::new("network"),
            rng,
            earlier: Vec::new(),
        };
        generator
            .network(channels, width)
            .expect("the layers suit each other");
        Self {
            model: generator.builder.finish().into(),
            channels,
            width,
        }
    }

    /// A seeded input.
    pub fn inputs(&self, batch: usize, height: usize) -> Named {
        let mut shape = vec![batch, self.channels, height];
        shape.extend(self.width);
        let mut rng = Rng::with_seed(height as u64);
        let elements: Vec<f32> = (0..shape.iter().product())
            .map(|_| rng.f32() - 0.4)
            .collect();
        vec![("x".into(), tensor(&shape, &elements))]
    }
}

struct Generator {
    builder: Builder,
    rng: Rng,
    /// The results of the layers so far, for skips and further outputs.
    earlier: Vec<ValueId>,
}

type Built = Result<ValueId, Error>;

impl Generator {
    fn network(&mut self, channels: usize, width: Option<usize>) -> Result<(), Error> {
        let mut shape = shape![
            self.builder.symbol(BATCH),
            channels,
            self.builder.symbol(HEIGHT)
        ];
        shape.extend(width.map(Dim::from));
        let mut x = self.builder.input("x", DType::F32, shape)?;
        x = self.same_conv(x, 8)?;
        for _ in 0..self.rng.usize(2..=6) {
            self.earlier.push(x);
            x = self.layer(x)?;
        }

        x = match self.rng.u8(0..4) {
            0 => self.global(x)?,
            _ => self.same_conv(x, 1)?,
        };
        self.builder.output("y", x)?;
        if self.rng.u8(0..4) == 0 {
            let extra = self.earlier[self.rng.usize(..self.earlier.len())];
            self.builder.output("extra", extra)?;
        }
        Ok(())
    }

    fn layer(&mut self, x: ValueId) -> Built {
        match self.rng.u8(0..13) {
            0 | 1 => self.free_conv(x),
            2 => self.pool(x),
            3 | 4 => self.residual(x),
            5 => self.skip(x),
            6 => self.crop(x),
            7 => self.shuffle(x),
            8 => self.excite(x),
            9 => self.bottleneck(x),
            10 => self.builder.softmax(x, 1),
            11 => self.conv_transpose(x),
            _ => self.builder.unary(Unary::Tanh, x),
        }
    }

    /// Any window. The padding covers its extent, so that even one row has a result.
    fn window(&mut self) -> Window {
        let mut window = Window::new(self.rng.i64(1..=4), self.rng.i64(1..=3), 0);
        window.dilation = self.rng.i64(1..=3);
        let extent = (window.size - 1) * window.dilation + 1;
        let before = self.rng.i64(0..extent);
        window.before = before.into();
        window.after = (extent - 1 - before + self.rng.i64(0..=1)).into();
        window
    }

    fn free_conv(&mut self, x: ValueId) -> Built {
        let windows = (0..self.spatial_axes(x)).map(|_| self.window()).collect();
        let outputs = self.rng.i64(4..=10);
        self.conv(x, windows, outputs, 1)
    }

    /// A convolution that keeps the lengths, with its padding anywhere.
    fn same_conv(&mut self, x: ValueId, outputs: i64) -> Built {
        let windows = self.same_windows(x);
        self.conv(x, windows, outputs, 1)
    }

    fn same_windows(&mut self, x: ValueId) -> Vec<Window> {
        let mut windows = Vec::new();
        for _ in 0..self.spatial_axes(x) {
            let mut window = self.window();
            window.stride = 1;
            window.after = window.extent() - 1 - &window.before;
            windows.push(window);
        }
        windows
    }

    fn conv(&mut self, x: ValueId, windows: Vec<Window>, outputs: i64, groups: i64) -> Built {
        let mut shape = vec![outputs, self.channels(x) / groups];
        shape.extend(windows.iter().map(|window| window.size));
        let depth: i64 = shape[1..].iter().product();
        let scale = 2.0 / (depth as f32).sqrt();
        let filters: Vec<f32> = (0..outputs * depth)
            .map(|_| (self.rng.f32() - 0.4) * scale)
            .collect();
        let filters = Disk::new().weight(&mut self.builder, "filters", shape, filters)?;

        let mut conv = Conv::new(windows);
        conv.groups = groups;
        conv.epilogue.bias = true;
        let bias: Vec<f32> = (0..outputs).map(|_| self.rng.f32()).collect();
        let bias = self.builder.weight("bias", [outputs], bias)?;
        let sum = self.builder.apply(conv, &[x, filters, bias])?;
        if self.rng.bool() {
            self.builder.relu(sum)
        } else {
            Ok(sum)
        }
    }

    fn conv_transpose(&mut self, x: ValueId) -> Built {
        let mut spreads = Vec::new();
        for axis in 2..self.builder.value(x).rank() {
            let Window {
                size,
                stride,
                dilation,
                before,
                ..
            } = self.window();
            let stride = if axis == 2 { stride } else { 1 };
            let length = self.builder.value(x).dim(axis) * stride + self.rng.i64(0..=2);
            spreads.push(Spread {
                size,
                stride,
                dilation,
                before,
                length,
            });
        }
        let rows = 4 * spreads.iter().map(|spread| spread.size).product::<i64>();
        let channels = self.channels(x);
        let filters: Vec<f32> = (0..rows * channels).map(|_| self.rng.f32() - 0.4).collect();
        let filters =
            Disk::new().weight(&mut self.builder, "filters", [rows, channels], filters)?;
        self.builder.apply(
            ConvTranspose {
                spreads,
                groups: 1,
                bias: false,
            },
            &[x, filters],
        )
    }

    fn pool(&mut self, x: ValueId) -> Built {
        let mut windows = Vec::new();
        for _ in 0..self.spatial_axes(x) {
            windows.push(Window::new(3, self.rng.i64(1..=2), 1));
        }
        let pool = Pool {
            pooling: [Pooling::Max, Pooling::Average, Pooling::PaddedAverage][self.rng.usize(..3)],
            windows,
            ceil: self.rng.bool(),
        };
        self.builder.apply(pool, &[x])
    }

    fn residual(&mut self, x: ValueId) -> Built {
        let mut branch = x;
        for _ in 0..self.rng.usize(1..=3) {
            branch = self.same_conv(branch, self.channels(x))?;
        }
        self.builder.add(branch, x)
    }

    /// Joins `x` with the end of a deep branch, which it must wait for.
    fn skip(&mut self, x: ValueId) -> Built {
        let mut branch = x;
        for _ in 0..self.rng.usize(2..=4) {
            branch = self.same_conv(branch, 4)?;
        }
        self.builder.concat(&[x, branch], 1)
    }

    /// Widens the first spatial axis, and cuts as much off again, unevenly.
    fn crop(&mut self, x: ValueId) -> Built {
        let mut windows = self.same_windows(x);
        windows[0].after = &windows[0].after + 3;
        let longer = self.conv(x, windows, 6, 1)?;
        let start = self.rng.i64(0..=3);
        let end = self.builder.value(x).dim(2) + start;
        self.builder.slice(longer, 2, Cut::range(start, end))
    }

    /// Doubles the first spatial axis, with elements from the channels.
    fn shuffle(&mut self, x: ValueId) -> Built {
        let wide = self.same_conv(x, 8)?;
        let old = self.builder.value(wide).shape();
        let mut split = shape![&old[0], 4, 2];
        split.extend(old[2..].iter().cloned());
        let split = self.builder.reshape(wide, split)?;
        let turned = self
            .builder
            .transpose(split, &[0, 1, 3, 2, 4][..old.len() + 1])?;
        let mut joined = shape![&old[0], 4, &old[2] * 2];
        joined.extend(old[3..].iter().cloned());
        self.builder.reshape(turned, joined)
    }

    /// Scales a large tensor by its own global pooling.
    fn excite(&mut self, x: ValueId) -> Built {
        let wide = self.same_conv(x, 24)?;
        let pooled = self.global(wide)?;
        let gate = self.builder.unary(Unary::Tanh, pooled)?;
        let scaled = self.builder.mul(wide, gate)?;
        self.same_conv(scaled, 4)
    }

    /// Many channels between few, with a depthwise convolution on them.
    fn bottleneck(&mut self, x: ValueId) -> Built {
        let pointwise = vec![Window::new(1, 1, 0); self.spatial_axes(x)];
        let wide = self.conv(x, pointwise.clone(), 40, 1)?;
        let windows = self.same_windows(wide);
        let mixed = self.conv(wide, windows, 40, 40)?;
        self.conv(mixed, pointwise, 4, 1)
    }

    fn global(&mut self, x: ValueId) -> Built {
        let reduction = [
            Reduction::Mean,
            Reduction::Sum,
            Reduction::Max,
            Reduction::Min,
        ][self.rng.usize(..4)];
        let axes: Vec<_> = (2..self.builder.value(x).rank()).collect();
        self.builder.reduce(reduction, x, &axes)
    }

    fn channels(&self, x: ValueId) -> i64 {
        self.builder.value(x).dim(1).upper_bound()
    }

    fn spatial_axes(&self, x: ValueId) -> usize {
        self.builder.value(x).rank() - 2
    }
}
