//! Signing in to a remote server. rmcp speaks the protocol, and this keeps and renews the tokens.
//!
//! rmcp's own `AuthClient` is not used: after a 401 it sends any request again, a write too, and a
//! call that is dropped in the middle of its refresh loses a rotated token for good.

mod account;
mod client;
mod grant;
mod login;
mod refusal;
mod requests;
mod token_file;
mod tokens;

pub use self::login::{Login, PendingLogin};
pub(super) use self::{
    account::Account,
    client::Authorized,
    refusal::{NeedsSignIn, Renewed},
    tokens::Tokens,
};
