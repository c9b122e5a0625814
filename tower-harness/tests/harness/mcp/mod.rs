mod approvals;
mod client;
mod http;
mod input;
mod lists;
mod properties;
mod results;
mod rig;
mod servers;
mod shop;
#[cfg(target_os = "linux")]
mod stalls;
mod starter;
mod writes;
