//! Fixtures for the tests that span several crates.

pub mod desk;
pub mod fleet;
pub mod mistakes;
pub mod refunds;
pub mod stories;
pub mod trips;

#[cfg(doctest)]
#[doc = include_str!("../../docs/http-and-grpc.md")]
mod http_and_grpc {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/clients.md")]
mod clients {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/servers.md")]
mod servers {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/other-layers.md")]
mod other_layers {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/architecture.md")]
mod architecture {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/failures.md")]
mod failures {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
mod testing {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/sagas.md")]
mod sagas {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/models.md")]
mod models {}

#[cfg(all(doctest, feature = "rig"))]
#[doc = include_str!("../../docs/rig.md")]
mod rig {}

#[cfg(all(doctest, feature = "sqlx"))]
#[doc = include_str!("../../docs/transactions.md")]
mod transactions {}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/tutorial.md")]
mod tutorial {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/recipes.md")]
mod recipes {}
