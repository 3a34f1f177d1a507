//! Holds the generated shaders to what a compiler with fast math leaves alone.

use tenure_graph::ops::Map;
use tenure_graph::ops::{
    Attention, LocalNorm, Normalize, Pool, Pooling, Reduction, Softmax, TopK, Window,
};
use tenure_graph::{Binary, Builder, DType, Formula, Graph, Op, Step, Term, Unary};
use wgpu::naga::valid::{Capabilities, ValidationFlags, Validator};
use wgpu::naga::{self, Expression, Literal, MathFunction, ScalarKind, Statement};

use super::{Tuning, generate};
use crate::shader::Placement;

/// A node for each kernel and each function that orders floats, or may meet one that is not finite.
fn nodes_on_floats() -> Graph {
    let mut b = Builder::new("floats");
    let x = b.input("x", DType::F32, [1, 8, 8]).unwrap();
    let keep = b.input("keep", DType::Bool, [8, 8]).unwrap();
    use Unary::*;
    for function in [
        Relu, Sqrt, Reciprocal, Exp, Log, Sin, Cos, Erf, Tanh, Sigmoid, Gelu, GeluTanh, IsNan,
        Expm1, Log1p, Atan,
    ] {
        b.unary(function, x).unwrap();
    }
    use Binary::*;
    for function in [Add, Div, Remainder, Pow, Min, Max, Equal, Less, LessOrEqual] {
        for literal in [f64::INFINITY, f64::NEG_INFINITY, f64::NAN] {
            b.apply(with_literal(function, literal), &[x]).unwrap();
        }
    }
    for dtype in [DType::F16, DType::I64, DType::Bool] {
        b.cast(x, dtype).unwrap();
    }
    for reduction in [Reduction::Mean, Reduction::Min, Reduction::Max] {
        b.reduce(reduction, x, &[2]).unwrap();
    }
    for pooling in [Pooling::Max, Pooling::Average] {
        let pool = Pool {
            pooling,
            windows: vec![Window::new(3, 1, 1)],
            ceil: false,
        };
        b.apply(pool, &[x]).unwrap();
    }

    let row_ops = [
        Op::from(Softmax { axis: 2, log: true }),
        Op::from(Normalize {
            centered: true,
            epsilon: 1e-5,
        }),
        Op::from(LocalNorm {
            size: 3,
            bias: 1.0,
            scale: 0.5,
            power: 0.75,
        }),
        Op::from(TopK {
            count: 2.into(),
            largest: true,
        }),
    ];
    for op in row_ops {
        b.apply(op, &[x]).unwrap();
    }

    let masked = Attention {
        fill: Some(f32::NEG_INFINITY),
        nan_as_zero: true,
        ..Attention::default()
    };
    b.apply(masked, &[x, x, x, keep]).unwrap();
    b.finish()
}

/// `function` of an `f32` operand and `literal`.
fn with_literal(function: Binary, literal: f64) -> Map {
    let mut formula = Formula::of([DType::F32]);
    let term = Term::Literal(literal);
    let dtype = DType::F32;
    formula.push(Step { term, dtype }).unwrap();

    let term = Term::Binary(function, 0, 1);
    let dtype = match function {
        Binary::Equal | Binary::Less | Binary::LessOrEqual => DType::Bool,
        _ => DType::F32,
    };
    formula.push(Step { term, dtype }).unwrap();
    Map(formula)
}

/// The first thing in `source` that would go wrong if no float were infinite or NaN.
fn reliance_on_specials(source: &str) -> Option<String> {
    let module = naga::front::wgsl::parse_str(source)
        .unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
    let info = Validator::new(ValidationFlags::all(), Capabilities::all())
        .validate(&module)
        .unwrap();
    for (handle, function) in module.functions.iter() {
        let name = function.name.as_deref().unwrap_or_default();
        for (_, expression) in function.expressions.iter() {
            if let Expression::Math {
                fun: MathFunction::Min | MathFunction::Max | MathFunction::Clamp,
                arg,
                ..
            } = expression
                && info[handle][*arg]
                    .ty
                    .inner_with(&module.types)
                    .scalar_kind()
                    == Some(ScalarKind::Float)
            {
                return Some(format!("`{name}` orders floats with a built-in"));
            }
        }
        for statement in function.body.iter() {
            if let Statement::Call {
                function: callee,
                arguments,
                ..
            } = statement
                && module.functions[*callee].name.as_deref() == Some("float")
                && let Expression::Literal(Literal::U32(bits)) = function.expressions[arguments[0]]
                && !f32::from_bits(bits).is_finite()
            {
                return Some(format!(
                    "`{name}` shows the compiler the constant {}",
                    f32::from_bits(bits)
                ));
            }
        }
    }
    None
}

#[test]
fn no_shader_relies_on_infinity_or_nan() {
    let graph = nodes_on_floats();
    for node in graph.nodes() {
        let code = generate(node, Tuning::Hardware).unwrap();
        let slots = 0..code.slots.len();
        let placement = Placement {
            bindings: slots.clone().map(Some).collect(),
            writable: slots.map(|slot| slot == 0).collect(),
        };
        assert_eq!(
            reliance_on_specials(&code.source(&placement)),
            None,
            "{:?}",
            node.op()
        );
    }
}

#[test]
fn such_reliance_is_found() {
    let float = "fn float(bits: u32) -> f32 { return bitcast<f32>(bits); }";
    for body in ["max(x, 0.0)", "x + float(0xff800000u)"] {
        assert!(
            reliance_on_specials(&format!("{float} fn f(x: f32) -> f32 {{ return {body}; }}"))
                .is_some()
        );
    }
}
