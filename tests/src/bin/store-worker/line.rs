//! Talks to the tests' shop: one line each way, on a connection of its own.

use std::{io, net::SocketAddr};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tower_classify::Failure;
use workspace_tests::refunds::Refund;

pub(crate) async fn ask(shop: SocketAddr, question: &str) -> io::Result<String> {
    let mut socket = TcpStream::connect(shop).await?;
    socket.write_all(format!("{question}\n").as_bytes()).await?;
    let mut answer = String::new();
    socket.read_to_string(&mut answer).await?;
    Ok(answer)
}

pub(crate) async fn pay(shop: SocketAddr, refund: Refund) -> Result<String, Failure> {
    match ask(shop, &format!("pay {}", refund.order)).await {
        Ok(answer) if answer == "busy" => Err(Failure::retryable("busy")),
        Ok(answer) if answer.starts_with("receipt") => Ok(answer),
        _ => Err(Failure::ambiguous("the reply was lost")),
    }
}
