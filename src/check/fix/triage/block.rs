//! Finds the steps of a DO block whose outcome the block cannot act on.

use super::cursor;
use crate::sql::Kind;

/// A BEGIN, IF, CASE or loop that has yet to meet its END.
struct Open {
    /// How many steps were found before it.
    earlier_steps: usize,
    /// It is an IF, or a BEGIN without handlers.
    is_plain: bool,
}

/// Where those steps start, in order: the ones that stand in nothing but IFs and BEGINs without
/// handlers, with no GET DIAGNOSTICS after them. `None` if `sql` is not understood as a block.
pub(super) fn plain_steps(sql: &[u8]) -> Option<Vec<usize>> {
    let mut head = cursor(sql);
    head.eat("do").then_some(())?;
    if head.eat("language") {
        head.bump();
    }
    let body = head.literal()?;
    let mut c = cursor(&body.value);
    let mut open = Vec::new();
    let mut steps = Vec::new();
    let mut latest_get = 0;
    while c.kind() != Kind::End {
        if c.eat(";") {
            continue;
        }
        if c.eat("<<") {
            c.seek(">>");
            continue;
        }
        let start = body.offset + c.start();
        let keyword = c.keyword();
        c.bump();
        let opening = |is_plain| Open {
            earlier_steps: steps.len(),
            is_plain,
        };
        match keyword.get() {
            b"begin" => open.push(opening(true)),
            b"if" => {
                open.push(opening(true));
                c.seek("then");
            }
            b"case" => {
                open.push(opening(false));
                c.seek("then");
            }
            b"loop" => open.push(opening(false)),
            b"while" | b"for" | b"foreach" => {
                open.push(opening(false));
                c.seek("loop");
            }
            b"elsif" | b"elseif" | b"when" => {
                c.seek("then");
            }
            // A declaration passes for a step, and no finding in it can be removed.
            b"else" | b"declare" => {}
            b"exception" => open.last_mut()?.is_plain = false,
            b"end" => {
                let closed = open.pop()?;
                if !closed.is_plain {
                    steps.truncate(closed.earlier_steps);
                }
                c.finish();
            }
            b"get" => {
                latest_get = start;
                c.finish();
            }
            _ => {
                steps.push(start);
                c.finish();
            }
        }
    }
    steps.retain(|&start| start > latest_get);
    open.is_empty().then_some(steps)
}
