//! Generates the gRPC examples' client and server from a description in Rust, so no `protoc` is needed.

use tonic_build::manual::{Builder, Method, Service};

fn main() {
    let method = |name: &str, route: &str| {
        Method::builder()
            .name(name)
            .route_name(route)
            .input_type("super::Order")
            .output_type("super::Receipt")
            .codec_path("tonic_prost::ProstCodec")
    };
    let shop = Service::builder()
        .package("shop")
        .name("Shop")
        .method(method("look_up", "LookUp").build())
        .method(method("refund", "Refund").build())
        .method(method("watch", "Watch").server_streaming().build())
        .build();
    Builder::new().compile(&[shop]);
    println!("cargo::rerun-if-changed=build.rs");
}
