//! Client stacks as people have them: in reqwest-middleware, under a `Buffer`, and with streams beside quick calls.

mod grpc_deadlines;
mod http_deadlines;
mod middleware;
