//! What JSON text says, and a parsed `Value` no longer does.

mod inexact;
mod number;
mod tokens;

pub use self::{
    inexact::{Inexact, Segment, first_inexact, quote_inexact},
    number::{is_exact, may_be_rounded_integer},
    tokens::{Token, end_of_string, tokens},
};
