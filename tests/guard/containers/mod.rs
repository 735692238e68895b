//! The roll-out in real containers. `.ci/install` installs the engine; `make test-containers` runs
//! these tests.

mod engine;
mod guide;
mod images;
mod load;
mod rollout;
mod routes;
mod stack;
