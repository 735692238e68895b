//! `deploy/supabase/install`, judged by what Compose makes of the files that it leaves.

use super::compose::{ComposeStack, WITH_PGBOUNCER};
use crate::harness::Run;

#[test]
#[ignore = "make test-ecosystem"]
fn pgbouncer_in_supavisors_place_goes_through_the_guard() {
    let stack = ComposeStack::new(WITH_PGBOUNCER);
    let before = stack.read(".env");
    stack.installer().ok();
    let services = stack.services();
    assert_eq!(
        services["pgbouncer"]["environment"]["DB_HOST"],
        "realtime-guard"
    );
    stack.edit(".env", "GUARD_MODE=audit", "GUARD_MODE=enforce");
    stack.installer().arg("--remove").ok();
    assert_eq!(stack.read(".env"), before);
}
