use futures_util::{StreamExt, stream};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};
use serde_json::{Value, json};
use tower_harness::{
    Failure,
    format::Format,
    model::{Delta, Turn},
};

use super::{body, codec, event, once, wire::Script};

fn format() -> impl Strategy<Value = Format> {
    use Format::*;
    select(vec![ChatCompletions, Responses, Anthropic, Gemini])
}

const WORDS: &str = "[a-c \"\\\\\n{}é語🦀]{0,12}";

fn split(whole: impl Strategy<Value = String>) -> impl Strategy<Value = Vec<String>> {
    (whole, vec(0..5_usize, 0..8)).prop_map(|(whole, lengths)| {
        let mut chars = whole.chars();
        let pieces = lengths.into_iter().chain([usize::MAX]);
        pieces.map(|it| chars.by_ref().take(it).collect()).collect()
    })
}

fn script() -> impl Strategy<Value = Script> {
    let arguments = prop_oneof![
        1 => Just(String::new()),
        4 => (WORDS, any::<i32>()).prop_map(|(q, n)| json!({"n": n, "q": q}).to_string()),
    ];
    (split(WORDS), split(WORDS), vec(split(arguments), 0..4)).prop_map(
        |(reasoning, text, calls)| Script {
            reasoning,
            text,
            calls,
        },
    )
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().build().unwrap().block_on(work)
}

/// Sends `bytes` in packets of one size, which split lines and characters.
fn receive(format: Format, bytes: &[u8], packet: usize) -> (Vec<Delta>, Result<Turn, Failure>) {
    let packets: Vec<_> = bytes.chunks(packet).map(|it| Ok(it.to_vec())).collect();
    block_on(once(format, stream::iter(packets).boxed()))
}

fn bytes(events: &[Value]) -> Vec<u8> {
    events.iter().map(event).collect::<String>().into()
}

/// Every place in `value`, as a JSON pointer.
fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, it)| (key.clone(), it)).collect(),
        Value::Array(items) => (0..).map(|at: u32| at.to_string()).zip(items).collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(key, child)| {
        (pointers(child).into_iter()).map(move |rest| format!("/{key}{rest}"))
    });
    below.chain([String::new()]).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(21),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_split_gives_the_reply_that_the_whole_body_does(
        format in format(), script in script(), packet in 1..300_usize,
    ) {
        let (whole, events) = script.write(format);
        let (deltas, turn) = receive(format, &bytes(&events), packet);
        let expected = codec(format).read_reply(&whole).unwrap();
        prop_assert_eq!(json!(turn.unwrap().reply), json!(expected));

        let (mut text, mut reasoning, mut calls) = (String::new(), String::new(), Vec::new());
        for delta in deltas {
            match delta {
                Delta::Text(more) => text += &more,
                Delta::Reasoning(more) => reasoning += &more,
                Delta::Call { index, name } => {
                    prop_assert_eq!((index, &*name), (calls.len(), "find"));
                    calls.push(String::new());
                }
                Delta::Arguments { index, text } => calls[index] += &text,
                other => panic!("{other:?}"),
            }
        }
        prop_assert_eq!((text, reasoning), (script.text.concat(), script.reasoning.concat()));
        prop_assert_eq!(calls.len(), script.calls.len());
        for (shown, pieces) in calls.iter().zip(&script.calls) {
            let written = pieces.concat();
            prop_assert!(*shown == written || (written.is_empty() && shown == "{}"), "{}", shown);
        }
    }

    #[test]
    fn a_stream_that_is_cut_anywhere_gives_no_reply(
        format in format(), script in script(), cut in any::<Index>(),
    ) {
        let (_, mut events) = script.write(format);
        // With no budget, the `finish_reason` before the usage and `[DONE]` may end the reply.
        if format == Format::ChatCompletions {
            events.truncate(events.len() - 2);
        }
        for kept in 0..events.len() {
            prop_assert!(block_on(once(format, body(&events[..kept]))).1.is_err(), "{kept} events");
        }
        let bytes = bytes(&events);
        let kept = cut.index(bytes.trim_ascii_end().len());
        prop_assert!(receive(format, &bytes[..kept], 64).1.is_err(), "{kept} bytes");
    }

    #[test]
    fn a_damaged_event_never_panics(
        format in format(),
        script in script(),
        damage in vec((any::<Index>(), select(vec![
            json!(null), json!(u64::MAX), json!(-1), json!(""), json!("é"), json!([]), json!([1]), json!({}),
        ])), 1..6),
    ) {
        let mut events = Value::from(script.write(format).1);
        for (at, junk) in damage {
            let pointer = at.get(&pointers(&events)).clone();
            *events.pointer_mut(&pointer).unwrap() = junk;
        }
        let events = events.as_array().cloned().unwrap_or_default();
        let (deltas, turn) = block_on(once(format, body(&events)));
        let shown = deltas.rsplit(|it| matches!(it, Delta::Restart { .. })).next().unwrap();
        let shown = shown.iter().filter_map(|it| match it {
            Delta::Text(text) => Some(&**text),
            _ => None,
        });
        if let Ok(turn) = turn {
            prop_assert_eq!(shown.collect::<String>(), turn.reply.text);
        }
    }
}
