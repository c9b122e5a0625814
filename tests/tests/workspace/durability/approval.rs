use super::{databases::Database, on_both_databases, output, shop::Shop, worker};

on_both_databases!(one_process_asks_a_second_decides_and_a_third_acts);

async fn one_process_asks_a_second_decides_and_a_third_acts(database: Database) {
    let (store, shop) = (database.url(), Shop::open(1).await);
    let refund = async || output(&mut worker(&["refund", &store, &shop.address.to_string()])).await;
    let approve = async || output(&mut worker(&["approve", &store])).await;

    assert_eq!(refund().await, "APPROVAL_PENDING");
    assert_eq!(approve().await, "1");
    assert!(shop.books().payments.is_empty());
    let receipt = refund().await;

    // A fourth gets the same receipt, and nobody is asked again.
    assert_eq!(refund().await, receipt);
    assert_eq!(approve().await, "0");
    assert_eq!(shop.books().payments[&0], [receipt]);
}
