//! Clients of the pooler that must notice nothing.

use super::stack::Stack;
use crate::harness::{Process, eventually};

const TRANSACTION: &str = r#"echo "begin; insert into todos (title) values ('load');"
    sleep 0.1
    echo "commit; select 'committed';""#;

/// Runs `step` while each port has two clients: one that keeps its connection, and one that logs in
/// for each transaction. No connection may fail, no transaction be lost, and no container replaced.
#[track_caller]
pub fn undisturbed(stack: &Stack, ports: &[u16], step: impl FnOnce()) {
    let containers = stack.running();
    stack.value("delete from todos where title = 'load'");
    stack.run("touch ~/load");
    let scripts = ports.iter().flat_map(|port| {
        let psql = Stack::psql(*port);
        [
            format!("while [ -e ~/load ]; do {TRANSACTION}; done | {psql}"),
            format!("while [ -e ~/load ]; do ({TRANSACTION}) | {psql}; done"),
        ]
    });
    let mut clients: Vec<_> = scripts
        .map(|script| Process::spawn(&mut stack.shell(&script)))
        .collect();

    each_commits_again(&mut clients);
    step();
    each_commits_again(&mut clients);

    stack.run("rm ~/load");
    for client in &mut clients {
        assert!(client.wait().success(), "{}", client.log());
    }
    let committed: usize = clients.iter().map(commits).sum();
    let stored = stack.value("select count(*) from todos where title = 'load'");
    assert_eq!(stored, committed.to_string());
    assert_eq!(stack.running(), containers);
}

fn commits(client: &Process) -> usize {
    client.log().matches("committed").count()
}

#[track_caller]
fn each_commits_again(clients: &mut [Process]) {
    for client in clients {
        let before = commits(client);
        eventually("a client commits", || {
            assert!(!client.has_ended(), "{}", client.log());
            commits(client) > before
        });
    }
}
