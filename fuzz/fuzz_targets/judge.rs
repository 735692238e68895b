//! No text makes judging panic, overflow or hang.

#![no_main]

use realtime_guard::internals::Judge;

thread_local! {
    static JUDGE: Judge = Judge::default();
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    JUDGE.with(|judge| judge.rules(text));
});
