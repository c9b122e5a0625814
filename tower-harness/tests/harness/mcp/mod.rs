mod approvals;
mod chats;
mod client;
mod errors;
mod http;
mod input;
mod lists;
mod properties;
mod results;
mod rig;
mod servers;
mod shop;
mod site;
#[cfg(target_os = "linux")]
mod stalls;
mod starter;
mod writes;
