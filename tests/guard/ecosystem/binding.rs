//! A pooler behind the guard does not pass the marker on to the server.

use crate::{
    binding::{AUDIT, MARKER, POOLER_WARNING, SHOW},
    harness::{Guard, Peer, Postgres},
    refusal::FORBIDDEN,
};

#[test]
#[ignore = "make test-ecosystem"]
fn a_pooler_behind_the_guard_connects_with_one_warning() {
    let postgres = Postgres::start();
    for ignored in ["extra_float_digits", MARKER] {
        let settings = format!("auth_type = trust\nignore_startup_parameters = {ignored}");
        let pooler = Peer::pgbouncer(postgres.port, &settings, None);
        let guard = Guard::start(pooler.port, "");
        let mut clients = [guard.client(), guard.client()];
        for client in &mut clients {
            assert_eq!(client.value("select 1"), "1");
            client.refused(FORBIDDEN);
        }
        guard.reload(AUDIT);
        assert_eq!(clients[0].query(SHOW).code(), "42704");
        assert_eq!(guard.process.log().matches(POOLER_WARNING).count(), 1);
    }
}
