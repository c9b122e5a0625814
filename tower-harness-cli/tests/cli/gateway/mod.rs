mod http;
mod init;
mod lines;
mod rig;
mod shop;
mod stdio;
mod tools;
