#[cfg(target_os = "linux")]
mod bounds;
mod clients;
mod hangs;
mod http;
mod init;
mod lines;
mod log;
mod notices;
mod numbers;
mod oauth;
mod operating;
#[cfg(unix)]
mod owners;
mod recording;
mod rig;
mod shop;
#[cfg(unix)]
mod stalls;
mod stdio;
mod tools;
mod untidy;
