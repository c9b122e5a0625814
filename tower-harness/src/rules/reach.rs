//! Whether any call can get as far as a rule and match it.
//!
//! A condition is read as a formula over unknowns: numbers that are compared with constants, and
//! other tests, which may be true or false. Every case that the constants tell apart is tried. That
//! includes cases that no call can have, so a rule that is refused is certainly of no use.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use cel::{
    Context, IdedExpr, Program,
    common::ast::{Expr, LiteralValue, operators as op},
};

use super::CEL;

/// With more cases than this, a rule is taken to be reached.
const MAX_CASES: usize = 1 << 16;
/// Past this, two whole numbers may be one double.
const EXACT: f64 = (1_u64 << 52) as f64;

enum Formula {
    Constant(bool),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
    /// Whether this unknown stands to the constant in one of these ways.
    Compare(usize, &'static [Ordering], f64),
}

/// Each unknown, with the constants that it is compared with.
#[derive(Default)]
struct Unknowns<'a>(Vec<(&'a IdedExpr, Vec<f64>)>);

/// The error continues a sentence about the rule.
pub(super) fn check(condition: &IdedExpr, earlier: &[Program]) -> Result<(), String> {
    if !can_match(condition, &[]) {
        return Err("is never true".into());
    }
    if !can_match(condition, earlier) {
        let why =
            "is never reached, since earlier rules match every call that it would; move it up";
        return Err(why.into());
    }
    Ok(())
}

fn can_match(condition: &IdedExpr, earlier: &[Program]) -> bool {
    let mut unknowns = Unknowns::default();
    let own = unknowns.read(condition);
    let earlier = earlier.iter().map(|it| unknowns.read(it.expression()));
    let earlier = Formula::Any(earlier.collect());
    let samples: Vec<_> = unknowns.0.iter().map(|(_, it)| samples(it)).collect();
    let cases = (samples.iter()).try_fold(1, |cases: usize, it| cases.checked_mul(it.len()));
    let Some(cases) = cases.filter(|&cases| cases <= MAX_CASES) else {
        return true;
    };
    (0..cases).any(|mut case| {
        let pick = |samples: &Vec<f64>| {
            let value = samples[case % samples.len()];
            case /= samples.len();
            value
        };
        let values: Vec<_> = samples.iter().map(pick).collect();
        own.holds(&values) && !earlier.holds(&values)
    })
}

/// Each constant, and a number on either side of it.
fn samples(constants: &[f64]) -> Vec<f64> {
    let around = |it: &f64| [it.next_down(), *it, it.next_up()];
    let mut samples: Vec<_> = constants.iter().flat_map(around).collect();
    samples.sort_by(f64::total_cmp);
    samples.dedup();
    samples
}

impl Formula {
    fn holds(&self, values: &[f64]) -> bool {
        match self {
            Self::Constant(truth) => *truth,
            Self::Not(inner) => !inner.holds(values),
            Self::All(parts) => parts.iter().all(|it| it.holds(values)),
            Self::Any(parts) => parts.iter().any(|it| it.holds(values)),
            Self::Compare(unknown, ways, constant) => {
                (values[*unknown].partial_cmp(constant)).is_some_and(|way| ways.contains(&way))
            }
        }
    }
}

impl<'a> Unknowns<'a> {
    fn read(&mut self, test: &'a IdedExpr) -> Formula {
        let names = test.references();
        if !names.has_variable("args") && !names.has_variable("caller") {
            let value = Context::with_env(CEL.clone()).resolve(test);
            return Formula::Constant(value == Ok(cel::Value::Bool(true)));
        }
        let Expr::Call(call) = &test.expr else {
            return self.opaque(test);
        };
        let name = call.func_name.as_str();
        match (name, &call.args[..]) {
            (op::LOGICAL_NOT, [inner]) => Formula::Not(self.read(inner).into()),
            (op::LOGICAL_AND, parts) => {
                Formula::All(parts.iter().map(|it| self.read(it)).collect())
            }
            (op::LOGICAL_OR, parts) => Formula::Any(parts.iter().map(|it| self.read(it)).collect()),
            (_, [left, right]) => match (ways(name), number(left), number(right)) {
                (Some([ways, _]), _, Some(constant)) => self.compare(left, ways, constant),
                (Some([_, ways]), Some(constant), _) => self.compare(right, ways, constant),
                _ => self.opaque(test),
            },
            _ => self.opaque(test),
        }
    }

    /// A test that is not understood is a number of its own, which is 1 or is not.
    fn opaque(&mut self, test: &'a IdedExpr) -> Formula {
        self.compare(test, &[Equal], 1.0)
    }

    fn compare(&mut self, what: &'a IdedExpr, ways: &'static [Ordering], constant: f64) -> Formula {
        let known = self.0.iter().position(|(it, _)| is_same(it, what));
        let unknown = known.unwrap_or_else(|| {
            self.0.push((what, Vec::new()));
            self.0.len() - 1
        });
        self.0[unknown].1.push(constant);
        Formula::Compare(unknown, ways, constant)
    }
}

/// When a comparison holds, seen from its left side and from its right.
fn ways(operator: &str) -> Option<[&'static [Ordering]; 2]> {
    Some(match operator {
        op::EQUALS => [&[Equal], &[Equal]],
        op::NOT_EQUALS => [&[Less, Greater], &[Less, Greater]],
        op::LESS => [&[Less], &[Greater]],
        op::LESS_EQUALS => [&[Less, Equal], &[Greater, Equal]],
        op::GREATER => [&[Greater], &[Less]],
        op::GREATER_EQUALS => [&[Greater, Equal], &[Less, Equal]],
        _ => return None,
    })
}

fn number(expression: &IdedExpr) -> Option<f64> {
    let number = match &expression.expr {
        Expr::Literal(LiteralValue::Int(it)) => *it.inner() as f64,
        Expr::Literal(LiteralValue::UInt(it)) => *it.inner() as f64,
        Expr::Literal(LiteralValue::Double(it)) => *it.inner(),
        _ => return None,
    };
    (number.abs() < EXACT).then_some(number)
}

/// Whether the two are written alike. `==` would also compare their nodes' numbers.
fn is_same(one: &IdedExpr, other: &IdedExpr) -> bool {
    let are_same = |one: &[IdedExpr], other: &[IdedExpr]| {
        one.len() == other.len() && one.iter().zip(other).all(|(a, b)| is_same(a, b))
    };
    match (&one.expr, &other.expr) {
        (Expr::Select(a), Expr::Select(b)) => {
            (&a.field, a.test) == (&b.field, b.test) && is_same(&a.operand, &b.operand)
        }
        (Expr::Call(a), Expr::Call(b)) => {
            let targets = match (&a.target, &b.target) {
                (Some(a), Some(b)) => is_same(a, b),
                (a, b) => a.is_none() && b.is_none(),
            };
            a.func_name == b.func_name && targets && are_same(&a.args, &b.args)
        }
        (Expr::List(a), Expr::List(b)) => {
            a.optional_indices == b.optional_indices && are_same(&a.elements, &b.elements)
        }
        (a, b) => a == b,
    }
}
