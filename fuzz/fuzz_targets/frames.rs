//! No bytes from either side make the state machine panic or hang, and where reads end does not
//! change what the server is sent.

#![no_main]

use realtime_guard::internals::Machine;

/// What the server gets until the machine fails or waits, with `input` read `step` bytes at a time.
fn forwarded(input: &[u8], step: usize, audit: bool) -> Vec<u8> {
    let (mut machine, mut sent) = (Machine::new(audit, 1 << 20), Vec::new());
    for mut read in input.chunks(step) {
        let Some(bytes) = machine.frontend(&mut read) else {
            break;
        };
        sent.extend(bytes);
        if !read.is_empty() {
            break;
        }
    }
    sent
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [options, step, data @ ..] = data else {
        return;
    };
    let (audit, step) = (options & 1 == 1, usize::from(*step) + 1);
    // A frame that is cut short or turns out malformed may have begun to stream in one of them.
    let (whole, cut) = (
        forwarded(data, usize::MAX, audit),
        forwarded(data, step, audit),
    );
    assert!(cut.starts_with(&whole) || whole.starts_with(&cut));

    // The two sides take turns, with 0xfe between them.
    let (mut machine, mut waiting) = (
        Machine::new(audit, if options & 2 == 0 { 1 << 20 } else { 32 }),
        Vec::new(),
    );
    for (turn, bytes) in data.split(|&byte| byte == 0xfe).enumerate() {
        if turn % 2 == 0 {
            waiting.extend(bytes);
        } else if machine.backend(bytes).is_none() {
            return;
        }
        let mut rest = waiting.as_slice();
        if machine.frontend(&mut rest).is_none() {
            return;
        }
        waiting = rest.to_vec();
    }
});
