//! Gateways on one store that are killed, frozen or raced, each a real process.

use std::{
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::rig::{Gateway, Site, call, until};

const SQLITE: &str = "";
const POSTGRES: &str = "[store]\nurl_env = 'TEST_POSTGRES_URL'";

const KEYED: &str = "key_argument = 'key'";
const CHECKED: &str =
    "status_check = 'pay_applied'\n[tools.pay_applied]\neffect = 'read'\nrisk = 'auto'";

/// A shop with the tool `pay`, and a run of its own in a store that others may be using.
struct Till {
    site: Site,
    run: String,
}

impl Till {
    fn new(store: &str, rules: &str) -> Self {
        let site = Site::new("");
        let schema = json!({ "type": "object", "properties": { "order": {}, "key": {} } });
        // Another test's gateway on the same store must not know these tools.
        let run = format!("run_{}", fastrand::u64(..));
        let tools = ["pay", "pay_applied"].map(|it| json!({ "name": it, "inputSchema": schema }));
        site.write("page", &json!({ "tools": tools }).to_string());
        let pay = "[tools.pay]\neffect = 'write'\nrisk = 'auto'\nidentity = ['order']";
        let tools = format!("{pay}\ntimeout = '1m'\n{rules}").replace("pay", &format!("{run}_pay"));
        let server = format!("{}\nprefix = '{run}_'", Site::server("shop"));
        site.write("harness.toml", &format!("{tools}\n{server}\n{store}"));
        Self { site, run }
    }

    /// Its client waits for half of the lease.
    fn pay(&self, order: u32) -> Value {
        let mut request = call(
            &format!("{}_pay", self.run),
            json!({ "order": order }),
            15_000,
        );
        request["params"]["_meta"]["tower-harness/run"] = self.run.as_str().into();
        request
    }

    /// A gateway that has answered a call, and so has started.
    fn start(&self) -> Gateway {
        let mut gateway = Gateway::start(self.site.command().env("RUST_LOG", "warn"));
        gateway.ask(&call("nothing", json!({}), 60_000));
        gateway
    }

    /// A gateway whose payment the shop has, and holds at `point`: before its effect or after it.
    fn owner(&self, point: &str) -> Gateway {
        let mut owner = self.start();
        self.site.write(point, "");
        owner.send(&self.pay(7));
        until(|| !self.site.read(&format!("reached_{point}")).is_empty());
        owner
    }

    /// Kills `owner`, and with it its shop.
    fn kill(&self, owner: Gateway, point: &str) {
        drop(owner);
        until(|| !self.site.read("ended").is_empty());
        self.site.remove(point);
    }

    fn has_record(&self, status: &str) -> bool {
        thread::sleep(Duration::from_millis(200));
        self.site
            .ledger(&["list", "--run", &self.run])
            .contains(status)
    }
}

fn a_killed_owner_is_not_waited_for(store: &str) {
    for (rules, point) in [(KEYED, "before"), (KEYED, "after"), (CHECKED, "after")] {
        let till = Till::new(store, rules);
        let (mut other, owner) = (till.start(), till.owner(point));
        let killed = Instant::now();
        till.kill(owner, point);
        let answer = other.ask(&till.pay(7));
        println!("answered {:?} after the kill", killed.elapsed());
        assert!(answer.contains("paid"), "{answer}");
        assert_eq!(till.site.effects(), 1);
    }
}

fn not_applied_still_waits(store: &str) {
    let till = Till::new(store, CHECKED);
    till.kill(till.owner("before"), "before");
    let answer = till.start().ask(&till.pay(7));
    assert!(answer.contains("no sign of it yet"), "{answer}");
    assert_eq!(till.site.effects(), 0);
}

fn a_frozen_owner_causes_no_duplicate(store: &str) {
    for rules in [KEYED, CHECKED] {
        let till = Till::new(store, rules);
        let (mut other, mut owner) = (till.start(), till.owner("before"));
        // Stopped within a write, it would hold SQLite's lock. Its first renewal is a second away.
        owner.signal("STOP");
        other.send(&till.pay(7));
        thread::sleep(Duration::from_secs(5));
        till.site.remove("before");
        other.receive();
        owner.signal("CONT");
        owner.receive();
        let answer = other.ask(&till.pay(7));
        assert!(answer.contains("paid"), "{answer}");
        assert_eq!(till.site.effects(), 1);
    }
}

fn doubts_end_with_no_caller(store: &str) {
    let till = Till::new(store, CHECKED);
    till.kill(till.owner("after"), "after");
    let _other = till.start();
    until(|| till.has_record("done"));

    let till = Till::new(store, KEYED);
    till.kill(till.owner("before"), "before");
    until(|| till.has_record("in_doubt"));
    let said = till
        .site
        .ledger(&["resend", "--tool", &format!("{}_pay", till.run)]);
    assert!(said.starts_with("Resent by"), "{said}");
    assert!(till.has_record("done"));
    assert_eq!(till.site.effects(), 1);
}

fn three_gateways_keep_one_cap(store: &str) {
    let till = Till::new(store, "max_calls = 2");
    let mut fleet = [till.start(), till.start(), till.start()];
    for order in 0..12 {
        fleet[order as usize % 3].send(&till.pay(order));
    }
    let answers: Vec<_> = (0..12).map(|at| fleet[at % 3].receive()).collect();
    let refused = answers.iter().filter(|it| it.contains("BUDGET_EXCEEDED"));
    assert_eq!(refused.count(), 10, "{answers:?}");
    drop(fleet);
    let answer = till.start().ask(&till.pay(20));
    assert!(answer.contains("BUDGET_EXCEEDED"), "{answer}");
    assert_eq!(till.site.effects(), 2);
}

macro_rules! on_each_store {
    ($($case:ident),*) => {
        mod sqlite {
            $(#[test]
            fn $case() {
                super::$case(super::SQLITE);
            })*
        }

        mod postgres {
            $(#[test]
            #[ignore = "needs TEST_POSTGRES_URL"]
            fn $case() {
                super::$case(super::POSTGRES);
            })*
        }
    };
}

on_each_store!(
    a_killed_owner_is_not_waited_for,
    not_applied_still_waits,
    a_frozen_owner_causes_no_duplicate,
    doubts_end_with_no_caller,
    three_gateways_keep_one_cap
);
