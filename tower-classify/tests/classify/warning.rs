use std::time::Duration;

use tokio::time::sleep;
use tower_classify::warning::WarningLimit;

#[tokio::test(start_paused = true)]
async fn a_fault_each_second_is_told_twice_a_minute_with_a_count_of_the_rest() {
    let limit = WarningLimit::per_minute(2);
    let mut told = Vec::new();
    for second in 0..121 {
        told.extend(limit.admit().map(|suppressed| (second, suppressed)));
        sleep(Duration::from_secs(1)).await;
    }
    let expected = [
        (0, None),
        (1, None),
        (60, Some(58)),
        (61, None),
        (120, Some(58)),
    ];
    assert_eq!(told, expected);
}
