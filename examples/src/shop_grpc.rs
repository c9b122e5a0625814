//! The messages, client and server trait of a small gRPC service.

pub use generated::{
    shop_client::ShopClient,
    shop_server::{Shop, ShopServer},
};

/// The request of every method.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Order {
    /// The order's number.
    #[prost(uint64, tag = "1")]
    pub id: u64,
}

/// The reply of every method.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Receipt {
    /// What became of the order.
    #[prost(string, tag = "1")]
    pub text: String,
}

#[allow(unreachable_pub)]
mod generated {
    use super::{Order, Receipt};

    include!(concat!(env!("OUT_DIR"), "/shop.Shop.rs"));
}
