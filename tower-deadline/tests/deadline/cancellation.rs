use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    io::AsyncReadExt,
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tower::{ServiceBuilder, ServiceExt};
use tower_classify::{Class, Failure};
use tower_deadline::{CancelLayer, DeadlineLayer, on_cancel};

use crate::fake::{FOREVER, SECOND, limited, sleeper, timeout_of};

#[tokio::test]
async fn expiry_closes_the_socket() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap())
        .await
        .unwrap();
    let (mut server, _) = listener.accept().await.unwrap();

    let read = async move { client.read_u8().await.map_err(Failure::from_error) };
    timeout_of(limited(Duration::from_millis(20), read)).await;
    let closed = timeout(30 * SECOND, server.read(&mut [0])).await;
    assert_eq!(closed.unwrap().unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_token_is_cancelled_only_if_the_call_is_dropped_unfinished() {
    let (tokens, received) = std::sync::mpsc::channel();
    let service = ServiceBuilder::new()
        .layer(DeadlineLayer::new(5 * SECOND))
        .layer(CancelLayer::new(|_: &mut Duration, token| {
            tokens.send(token).unwrap()
        }))
        .service(sleeper());

    service.clone().oneshot(SECOND).await.unwrap();
    timeout_of(service.clone().oneshot(FOREVER)).await;
    assert!(timeout(SECOND, service.oneshot(FOREVER)).await.is_err());

    let cancelled: Vec<_> = received.try_iter().map(|t| t.is_cancelled()).collect();
    assert_eq!(cancelled, [false, true, true]);
}

async fn work_with_notice(
    work: Duration,
    stall: Duration,
    sent: Arc<AtomicU32>,
) -> Result<(), Failure> {
    let notice = async move {
        sent.fetch_add(1, Relaxed);
        sleep(stall).await;
    };
    limited(2 * SECOND, on_cancel(sleeper().oneshot(work), notice)).await
}

#[tokio::test(start_paused = true)]
async fn a_notice_that_stalls_is_sent_once_and_the_caller_returns_on_time() {
    let sent = Arc::new(AtomicU32::new(0));
    work_with_notice(SECOND, 5 * SECOND, sent.clone())
        .await
        .unwrap();
    let ended = timeout_of(work_with_notice(FOREVER, 5 * SECOND, sent.clone())).await;
    assert_eq!(ended, (Class::Ambiguous, 2 * SECOND));
    sleep(60 * SECOND).await;
    assert_eq!(sent.load(Relaxed), 1);
}

#[tokio::test(start_paused = true)]
async fn a_notice_that_hangs_is_dropped() {
    let sent = Arc::new(AtomicU32::new(0));
    timeout_of(work_with_notice(FOREVER, FOREVER, sent.clone())).await;
    sleep(29 * SECOND).await;
    assert_eq!(Arc::strong_count(&sent), 2);
    sleep(2 * SECOND).await;
    assert_eq!(Arc::strong_count(&sent), 1);
}
