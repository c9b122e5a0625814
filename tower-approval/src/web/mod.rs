//! A page on which people decide. Start at [`ReviewPage`].

mod authenticate;
mod edit_box;
mod guard;
mod pages;
mod review_page;
mod section;
mod view;

pub use authenticate::{Authenticator, BasicAuth};
pub use review_page::ReviewPage;
pub use section::{Choice, Item, Listing, Section};

/// The future of an [`Authenticator`] or a [`Section`].
pub use futures_util::future::BoxFuture;
