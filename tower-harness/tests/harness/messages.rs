//! A model that does as its failures tell it.

use std::time::Duration;

use tokio::time::sleep;

use crate::shop::*;

const RESEND: &str = "Send the same call again";

#[tokio::test(start_paused = true)]
async fn a_repeat_of_a_write_in_doubt_is_advised_only_where_it_ends_the_doubt() {
    let checked = "status_check = 'refund_applied'\nsettle_after = '2m'\n\
        [tools.refund_applied]\neffect = 'read'\nrisk = 'auto'";
    for (more, can_recover) in [
        ("", false),
        ("offer_status = true", false),
        ("key_argument = 'key'", true),
        (checked, true),
    ] {
        for act in [Act::HangBeforeCommit, Act::CommitThenHang] {
            let shop = Shop::default();
            let policy = refund_policy("auto", &format!("max_attempts = 1\n{more}"));
            let harness = shop.harness(&policy).await;
            shop.script("refund", [act]);
            shop.script("refund_applied", [Act::ReportError]);

            let first = harness.answer(refund(10, "")).await;
            sleep(Duration::from_mins(3)).await;
            let second = harness.answer(refund(10, "")).await;

            assert_eq!(second.is_error(), !can_recover, "{more} {act:?}");
            for failed in [first, second].iter().filter(|it| it.is_error()) {
                let text = failed.text();
                assert_eq!(
                    text.matches(RESEND).count(),
                    usize::from(can_recover),
                    "{text}"
                );
                assert_eq!(text.matches(" effect").count(), 1, "{text}");
                assert!(!text.to_lowercase().contains("status"), "{text}");
            }
            let has_run = can_recover || matches!(act, Act::CommitThenHang);
            assert_eq!(shop.effects("refund").len(), usize::from(has_run));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeat_of_a_read_is_advised_after_an_outage_but_not_after_an_answer() {
    for (act, is_advised) in [
        (Act::RefuseConnection, true),
        (Act::HangBeforeCommit, true),
        (Act::ReportError, false),
        (Act::CommitThenGarbage, false),
    ] {
        let shop = Shop::default();
        let policy = "tools.find = { effect = 'read', risk = 'auto' }";
        let harness = shop.harness(policy).await;
        shop.script("find", [act; 3]);
        let text = harness.answer(order("find", 7)).await.text();
        assert_eq!(text.contains(RESEND), is_advised, "{text}");
        assert!(text.contains("Nothing was changed"), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_status_tool_tells_of_a_reviewer_s_edit() {
    let shop = Shop::default();
    let policy = refund_policy("review", "offer_status = true");
    let harness = shop.harness(&policy).await;
    assert!(harness.answer(refund(100, "")).await.is_error());
    let approvals = harness.approvals();
    let request = approvals.pending().await.unwrap().remove(0);
    let edit = serde_json::json!({ "order": 7, "cents": 40 });
    approvals.edit(&request, "reviewer", edit).await.unwrap();
    assert!(!harness.answer(refund(100, "")).await.is_error());

    let text = harness.answer(order("refund_status", 7)).await.text();
    assert!(text.contains("EDITED") && text.contains("40"), "{text}");
}
