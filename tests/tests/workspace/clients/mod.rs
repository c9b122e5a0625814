//! Client stacks as people have them: under a `Buffer`, and with streams beside quick calls.

mod grpc_deadlines;
mod http_deadlines;
