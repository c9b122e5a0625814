//! Finds the names and types with which a condition would fail, since the interpreter checks none.
//!
//! What is not known before the call passes.

use std::{mem::discriminant, slice};

use cel::{
    IdedExpr,
    common::{
        ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators as op},
        decls::OverloadDecl,
        types::Kind,
    },
};

use super::{CEL, types::Type};
use crate::policy::compile_regex;

/// The error continues a sentence about the rule.
pub(super) fn check(
    condition: &IdedExpr,
    arguments: &Type,
    callers: Option<&[&str]>,
) -> Result<(), String> {
    let scope = vec![("args", arguments.clone()), ("caller", Type::String)];
    let mut checker = Checker { scope, callers };
    match checker.infer(condition)? {
        Type::Bool | Type::Any => Ok(()),
        other => Err(format!("gives {other}, and must give true or false")),
    }
}

struct Checker<'a> {
    /// The variables, innermost last.
    scope: Vec<(&'a str, Type)>,
    callers: Option<&'a [&'a str]>,
}

impl<'a> Checker<'a> {
    fn infer(&mut self, expression: &'a IdedExpr) -> Result<Type, String> {
        Ok(match &expression.expr {
            Expr::Literal(LiteralValue::Boolean(_)) => Type::Bool,
            Expr::Literal(LiteralValue::Int(_)) => Type::Int,
            Expr::Literal(LiteralValue::Double(_)) => Type::Double,
            Expr::Literal(LiteralValue::String(_)) => Type::String,
            Expr::Literal(_) | Expr::Unspecified => Type::Any,
            Expr::Ident(name) => self.variable(name)?,
            Expr::Select(select) => {
                let member = member(&self.infer(&select.operand)?, &select.field)?;
                if select.test { Type::Bool } else { member }
            }
            Expr::List(list) => Type::List(common(self.infer_all(&list.elements)?).into()),
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.infer_all([&entry.key, &entry.value])?;
                    }
                }
                Type::any_map()
            }
            Expr::Struct(it) => return Err(format!("names an unknown type, `{}`", it.type_name)),
            Expr::Comprehension(it) => self.comprehension(it)?,
            Expr::Call(call) if call.func_name.starts_with(char::is_alphabetic) => {
                self.function(call)?
            }
            Expr::Call(call) => {
                self.check_callers(call)?;
                operator(call, &self.infer_all(&call.args)?)?
            }
        })
    }

    fn infer_all(
        &mut self,
        all: impl IntoIterator<Item = &'a IdedExpr>,
    ) -> Result<Vec<Type>, String> {
        all.into_iter().map(|it| self.infer(it)).collect()
    }

    fn variable(&self, name: &str) -> Result<Type, String> {
        match self.scope.iter().rfind(|(known, _)| *known == name) {
            Some((_, known)) => Ok(known.clone()),
            None if CEL.types().find_type(name).is_some() => Ok(Type::Any),
            None => Err(format!(
                "names an unknown variable, `{name}`; there are `args` and `caller`"
            )),
        }
    }

    /// A misspelt name would keep a rule that raises the risk from ever matching.
    fn check_callers(&self, call: &CallExpr) -> Result<(), String> {
        let is_hidden = self.scope.iter().filter(|it| it.0 == "caller").count() > 1;
        let is_caller = |it: &IdedExpr| matches!(&it.expr, Expr::Ident(name) if name == "caller");
        let is_test = matches!(&*call.func_name, op::EQUALS | op::NOT_EQUALS | op::IN);
        let applies = is_test && !is_hidden && call.args.iter().any(is_caller);
        let Some(known) = self.callers.filter(|_| applies) else {
            return Ok(());
        };
        let values = call.args.iter().flat_map(|it| match &it.expr {
            Expr::List(list) => &list.elements[..],
            _ => slice::from_ref(it),
        });
        match values.filter_map(text).find(|name| !known.contains(name)) {
            Some(name) => Err(format!(
                "names the caller {name:?}, whom `gateway.token_env` does not have; it has {known:?}"
            )),
            None => Ok(()),
        }
    }

    /// What macros such as `all` and `exists` expand to.
    fn comprehension(&mut self, it: &'a ComprehensionExpr) -> Result<Type, String> {
        let item = match self.infer(&it.iter_range)? {
            Type::List(item) => Type::clone(&item),
            Type::Any | Type::Map(_) => Type::Any,
            other => return Err(format!("goes through {other} as if it were a list")),
        };
        let (so_far, outer) = (self.infer(&it.accu_init)?, self.scope.len());
        self.scope
            .extend([(&*it.accu_var, so_far), (&*it.iter_var, item)]);
        self.infer_all([&it.loop_cond, &it.loop_step])?;
        let result = self.infer(&it.result);
        self.scope.truncate(outer);
        result
    }

    fn function(&mut self, call: &'a CallExpr) -> Result<Type, String> {
        let name = &call.func_name;
        // As in `optional.of(x)`, where `optional` is no value.
        let qualified = match call.target.as_ref().map(|it| &it.expr) {
            Some(Expr::Ident(space)) => CEL.function(&format!("{space}.{name}")),
            _ => None,
        };
        let target = call.target.as_deref().filter(|_| qualified.is_none());
        let given = self.infer_all(target.into_iter().chain(&call.args))?;
        let function = (qualified.or_else(|| CEL.function(name)))
            .ok_or_else(|| format!("calls an unknown function, `{name}`"))?;
        if let ("matches", Some(pattern)) = (&**name, call.args.last().and_then(text)) {
            compile_regex(pattern).map_err(|why| format!("cannot match, since {why}"))?;
        }
        let fits = |overload: &&OverloadDecl| {
            let mut pairs = overload.arg_types().zip(&given);
            overload.is_member_function() == target.is_some()
                && overload.arg_types().len() == given.len()
                && pairs.all(|(wanted, given)| is_assignable(given, wanted.kind()))
        };
        let fitting = function.overloads().filter(fits);
        let results: Vec<_> = fitting.map(|it| of_kind(it.result_type().kind())).collect();
        if results.is_empty() {
            let given: Vec<_> = given.iter().map(Type::to_string).collect();
            let given = given.join(", ");
            return Err(format!(
                "calls `{name}` in a form that it lacks, with ({given})"
            ));
        }
        Ok(common(results))
    }
}

fn operator(call: &CallExpr, operands: &[Type]) -> Result<Type, String> {
    let key = call.args.get(1).and_then(text);
    Ok(match (call.func_name.as_str(), operands) {
        (op::LOGICAL_AND | op::LOGICAL_OR | op::LOGICAL_NOT, _) => {
            operands.iter().try_for_each(expect_bool)?;
            Type::Bool
        }
        (op::CONDITIONAL, [condition, branches @ ..]) => {
            expect_bool(condition)?;
            common(branches.to_vec())
        }
        (op::EQUALS | op::NOT_EQUALS | op::LESS | op::LESS_EQUALS, [left, right])
        | (op::GREATER | op::GREATER_EQUALS, [left, right]) => compare(left, right)?,
        (op::IN, [left, Type::List(item)]) => compare(left, item)?,
        (op::IN, [_, right @ Type::Map(_)]) => {
            if let Some(name) = call.args.first().and_then(text) {
                member(right, name)?;
            }
            Type::Bool
        }
        (op::IN, [_, Type::Any]) => Type::Bool,
        (op::IN, [_, other]) => {
            return Err(format!("looks `in` {other}, which needs a list or a map"));
        }
        (op::ADD | op::SUBSTRACT | op::MULTIPLY | op::DIVIDE | op::MODULO, [left, right]) => {
            arithmetic(left, right)?
        }
        (op::NEGATE, [operand]) => operand.clone(),
        (op::INDEX, [Type::List(item), _]) => Type::clone(item),
        (op::INDEX, [of, _]) => key.map_or(Ok(Type::Any), |name| member(of, name))?,
        (op::OPT_INDEX | op::OPT_SELECT, [of, _]) => {
            key.map(|name| member(of, name)).transpose()?;
            Type::Any
        }
        _ => Type::Any,
    })
}

fn member(of: &Type, name: &str) -> Result<Type, String> {
    match of {
        Type::Any => Ok(Type::Any),
        Type::Map(members) => members.get(name).cloned().ok_or_else(|| {
            let known: Vec<_> = members.named.keys().collect();
            format!("reads {name:?}, which the tool's schema does not have there; it has {known:?}")
        }),
        other => Err(format!("reads {name:?} of {other}, which has no fields")),
    }
}

fn expect_bool(operand: &Type) -> Result<(), String> {
    match operand {
        Type::Bool | Type::Any => Ok(()),
        other => Err(format!("has {other} where it needs true or false")),
    }
}

fn compare(left: &Type, right: &Type) -> Result<Type, String> {
    match (left, right) {
        (Type::Any, _) | (_, Type::Any) => Ok(Type::Bool),
        (Type::Int | Type::Double, Type::Int | Type::Double) => Ok(Type::Bool),
        _ if discriminant(left) == discriminant(right) => Ok(Type::Bool),
        _ => Err(format!("compares {left} with {right}")),
    }
}

fn arithmetic(left: &Type, right: &Type) -> Result<Type, String> {
    match (left, right) {
        (Type::List(_), Type::List(_) | Type::Any) | (Type::Any, Type::List(_)) => {
            Ok(Type::any_list())
        }
        (Type::Any, known) | (known, Type::Any) => Ok(known.clone()),
        (Type::Int, Type::Double) | (Type::Double, Type::Int) => Err(
            "computes with an int and a double; write 2 as 2.0, or convert with `double(…)`".into(),
        ),
        _ if discriminant(left) == discriminant(right) => Ok(left.clone()),
        _ => Err(format!("computes with {left} and {right}")),
    }
}

/// The type of a value that may be any of these.
fn common(types: Vec<Type>) -> Type {
    let is_alike = |pair: &[Type]| discriminant(&pair[0]) == discriminant(&pair[1]);
    match types.first().filter(|_| types.windows(2).all(is_alike)) {
        Some(Type::List(_)) => Type::any_list(),
        Some(Type::Map(_)) => Type::any_map(),
        first => first.cloned().unwrap_or(Type::Any),
    }
}

fn of_kind(kind: Kind) -> Type {
    match kind {
        Kind::Boolean => Type::Bool,
        Kind::Int => Type::Int,
        Kind::Double => Type::Double,
        Kind::String => Type::String,
        Kind::List => Type::any_list(),
        Kind::Map => Type::any_map(),
        _ => Type::Any,
    }
}

fn is_assignable(given: &Type, wanted: Kind) -> bool {
    matches!(given, Type::Any)
        || matches!(wanted, Kind::Dyn | Kind::Any | Kind::TypeParam)
        || discriminant(given) == discriminant(&of_kind(wanted))
}

fn text(expression: &IdedExpr) -> Option<&str> {
    match &expression.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}
