//! Two guards and a Prometheus in front of a host with a database for each project.

use super::prometheus::Prometheus;
use crate::{
    backstop::apply,
    databases::{DAMAGE, Host, problems, up},
    harness::{Guard, Run, eventually, guard_command, read},
    watch::{wait_for, wait_for_page},
};

/// Fifty projects with the backstop, and two guards that have found them healthy.
fn fifty() -> (Host, [Guard; 2]) {
    let host = Host::with(&[]);
    apply(&host.postgres, &["--exempt-role", host.postgres.login]);
    let names = Vec::from_iter((1..=50).map(|number| format!("p{number}")));
    host.postgres.copy_work(&names);
    apply(&host.postgres, &["--remove"]);
    let guards = [(); 2].map(|()| host.guard("watch_interval = '5s'\nrequire_backstop = true"));
    for guard in &guards {
        for name in &names {
            wait_for(guard, &up(name), 1);
        }
        wait_for_page(
            guard,
            &["big good\">Healthy<", "big warn\">Protected, with limits<"],
        );
    }
    (host, guards)
}

#[test]
#[ignore = "make test-ecosystem"]
fn damage_a_lost_backstop_and_a_new_project_are_each_found_by_name_at_the_next_look() {
    let (host, guards) = fifty();
    let [one, other] = guards
        .each_ref()
        .map(|it| format!("127.0.0.1:{}", it.admin));
    let prometheus = Prometheus::start(
        &read("deploy/prometheus/prometheus.yml")
            .replace("15s", "1s")
            .replace("realtime-guard:9433", &format!(r#"{one}", "{other}"#)),
    );

    host.client("p17").run(DAMAGE);
    let removal = guard_command().args(["backstop", "--remove"]).ok();
    host.psql().args(["-d", "p33"]).ok_with(removal.as_bytes());
    host.postgres.copy_work(["p51"]);

    // A look that was under way may miss it, so the one that counts is the second to end.
    let seen = |guard: &Guard, name: &str| {
        guard.metric(&format!(
            r#"watch_last_look_timestamp_seconds{{database="{name}"}}"#
        ))
    };
    let old = [("p17", "changed_object"), ("p33", "backstop")];
    let mut waiting = Vec::new();
    for guard in &guards {
        waiting.extend(old.map(|(name, kind)| (guard, name, kind, vec![seen(guard, name)])));
    }
    eventually("each guard has found both", || {
        waiting.retain_mut(|(guard, name, kind, looks)| {
            looks.push(seen(guard, name));
            looks.dedup();
            let is_found = guard.metric(&problems(name, kind)) > 0.0;
            assert!(is_found || looks.len() < 3, "a whole look missed {name}");
            !is_found
        });
        waiting.is_empty()
    });
    for guard in &guards {
        wait_for(guard, &up("p51"), 1);
        assert_eq!(guard.metric(&problems("p51", "backstop")), 1.0);
        wait_for_page(
            guard,
            &["big bad\">Damaged<", "big bad\">Not fully<", "has gone"],
        );
    }

    let firing = r#"ALERTS{alertname="RealtimeGuardProblems",alertstate="firing""#;
    for (name, kind) in old.into_iter().chain([("p51", "backstop")]) {
        let of_both = format!(r#"count({firing},database="{name}",kind="{kind}"}}) == 2"#);
        eventually(&of_both, || prometheus.has_data(&of_both));
    }
    assert!(prometheus.has_data(&format!("count({firing}}}) == 6")));
}
