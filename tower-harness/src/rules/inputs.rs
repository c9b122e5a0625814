//! Which arguments a tool's rules can read.
//!
//! To give a large argument to CEL takes longer than the rest of the call, and most rules read one
//! small one.

use std::collections::BTreeSet;

use cel::{
    IdedExpr,
    common::ast::{EntryExpr, Expr, IdedEntryExpr},
};

/// The names that follow `args.`, or `None` if a condition uses `args` in any other way.
pub(super) fn named_arguments<'a>(
    conditions: impl Iterator<Item = &'a IdedExpr>,
) -> Option<BTreeSet<String>> {
    let (mut names, mut left) = (BTreeSet::new(), Vec::from_iter(conditions));
    while let Some(expression) = left.pop() {
        match &expression.expr {
            Expr::Select(select) if is_args(&select.operand) => {
                names.insert(select.field.clone());
            }
            Expr::Ident(_) if is_args(expression) => return None,
            Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => {}
            Expr::Select(select) => left.push(&select.operand),
            Expr::Call(call) => left.extend(call.target.as_deref().into_iter().chain(&call.args)),
            Expr::List(list) => left.extend(&list.elements),
            Expr::Map(map) => left.extend(map.entries.iter().flat_map(parts)),
            Expr::Struct(it) => left.extend(it.entries.iter().flat_map(parts)),
            Expr::Comprehension(it) => left.extend([
                &it.iter_range,
                &it.accu_init,
                &it.loop_cond,
                &it.loop_step,
                &it.result,
            ]),
        }
    }
    Some(names)
}

fn is_args(expression: &IdedExpr) -> bool {
    matches!(&expression.expr, Expr::Ident(name) if name.trim_start_matches('.') == "args")
}

fn parts(entry: &IdedEntryExpr) -> Vec<&IdedExpr> {
    match &entry.expr {
        EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
        EntryExpr::StructField(field) => vec![&field.value],
    }
}
