//! rig's own agent loop on a harness. These need the feature `rig`, and so have a binary of their own.

mod anthropic;
mod approvals;
mod budgets;
mod calls;
mod chats;
mod errors;
mod key_order;
mod openai;
mod script;
mod shop;
mod wrapped;
