//! A page and a JSON API on which people decide. Start at [`ReviewPage`].

mod api;
mod authenticate;
mod doubts;
mod editor;
mod fields;
mod guard;
mod markup;
mod operating;
mod place;
mod requests;
mod review_page;
mod section;
mod section_pages;
mod story;
mod view;

#[doc(hidden)]
pub use api::describe;
pub use authenticate::{Authenticator, BasicAuth};
#[doc(hidden)]
pub use operating::{Operator, OperatorError};
pub use review_page::ReviewPage;
pub use section::{Choice, Item, Listing, Section};

/// The future of an [`Authenticator`] or a [`Section`].
pub use futures_util::future::BoxFuture;
