//! The downstream. It outlives the workers, hands them orders, and counts every payment.

use std::{
    collections::{BTreeMap, VecDeque},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    time::sleep,
};
use workspace_tests::refunds::Refund;

/// How many callers in a row are given each new order.
const RIVALS: usize = 3;

pub(super) struct Shop {
    pub(super) address: SocketAddr,
    books: Arc<Mutex<Books>>,
}

#[derive(Default)]
pub(super) struct Books {
    /// The receipts of each order. The shop honours no key: each payment is a new one.
    pub(super) payments: BTreeMap<usize, Vec<String>>,
    /// Each receipt that a worker was given by the ledger.
    pub(super) successes: Vec<(usize, String)>,
    pub(super) failures: BTreeMap<String, usize>,
    pub(super) opening_errors: Vec<String>,
    pub(super) status_checks: usize,
    /// The calls of the last round that have yet to end.
    pub(super) unfinished: usize,
    last_round: Option<VecDeque<usize>>,
    handed_out: usize,
}

impl Shop {
    pub(super) async fn open(seed: u64) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, books) = (listener.local_addr().unwrap(), Arc::default());
        let (shared, mut random) = (Arc::clone(&books), Rng::with_seed(seed));
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket, Arc::clone(&shared), random.fork()));
            }
        });
        Self { address, books }
    }

    pub(super) fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock()
    }
}

async fn serve(socket: TcpStream, books: Arc<Mutex<Books>>, mut random: Rng) {
    let (mut socket, mut line) = (BufReader::new(socket), String::new());
    if socket.read_line(&mut line).await.is_err() || !line.ends_with('\n') {
        return;
    }
    let mut words = line.trim_end().splitn(3, ' ');
    let mut word = || words.next().unwrap_or_default();
    let (verb, order, text) = (word(), word().parse().unwrap(), word());
    // A payment takes a while on either side of its commit, and goes on if its sender dies.
    let longest = if verb == "pay" { 20 } else { 0 };
    sleep(Duration::from_millis(random.u64(0..=longest))).await;
    let answer = books.lock().answer(verb, order, text, &mut random);
    sleep(Duration::from_millis(random.u64(0..=longest))).await;
    let _ = socket.write_all(answer.as_bytes()).await;
}

impl Books {
    pub(super) fn orders(&self) -> usize {
        self.handed_out.div_ceil(RIVALS)
    }

    /// From now on, hands out every order once more: until it succeeds, if it has a status check.
    pub(super) fn begin_last_round(&mut self) {
        self.unfinished = self.orders();
        self.last_round = Some((0..self.unfinished).collect());
    }

    fn answer(&mut self, verb: &str, order: usize, text: &str, random: &mut Rng) -> String {
        match verb {
            "next" => {
                return self
                    .next(random)
                    .map(|order| order.to_string())
                    .unwrap_or_default();
            }
            "pay" if order > 0 && random.u8(..20) == 0 => return "busy".into(),
            "pay" => {
                let receipt = format!("receipt-{:x}", random.u64(..));
                self.payments
                    .entry(order)
                    .or_default()
                    .push(receipt.clone());
                return receipt;
            }
            "status" => {
                self.status_checks += 1;
                return self
                    .payments
                    .get(&order)
                    .map_or("unpaid".into(), |paid| paid[0].clone());
            }
            "succeeded" => {
                self.successes.push((order, text.into()));
                self.unfinished = self.unfinished.saturating_sub(1);
            }
            "failed" => {
                *self.failures.entry(text.into()).or_default() += 1;
                match &mut self.last_round {
                    Some(round) if Refund::of(order).has_status_check() => round.push_back(order),
                    _ => self.unfinished = self.unfinished.saturating_sub(1),
                }
            }
            "locked-out" => self.opening_errors.push(text.into()),
            _ => panic!("the shop does not know `{verb}`"),
        }
        String::new()
    }

    fn next(&mut self, random: &mut Rng) -> Option<usize> {
        if let Some(round) = &mut self.last_round {
            return round.pop_front();
        }
        if self.handed_out > 0 && random.u8(..4) == 0 {
            return Some(random.usize(..self.orders()));
        }
        self.handed_out += 1;
        Some(self.orders() - 1)
    }
}
