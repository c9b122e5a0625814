//! The schema, loop guard, degrade and fault layers, each alone, on small and large inputs.

mod layers;
mod schema;

use benches::work;

fn main() {
    for (size, order) in [("200 B", work::order(1)), ("1 MB", work::order(25_000))] {
        schema::valid(size, &order);
        schema::faulty(size, &order);
        layers::loop_guard(size, &order);
        layers::degrade(size, &order);
    }
    schema::past_the_limits();
    layers::many_runs();
    layers::fault_injection();
}
