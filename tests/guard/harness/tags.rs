//! The protocol's one-byte codes, under the names that the PostgreSQL manual gives them. They are
//! written out apart from the guard's own, so that a wrong one there cannot pass a test.

/// Messages from a client.
pub mod frontend {
    pub const BIND: u8 = b'B';
    pub const CLOSE: u8 = b'C';
    pub const COPY_DATA: u8 = b'd';
    pub const COPY_DONE: u8 = b'c';
    pub const COPY_FAIL: u8 = b'f';
    pub const DESCRIBE: u8 = b'D';
    pub const EXECUTE: u8 = b'E';
    pub const FLUSH: u8 = b'H';
    pub const FUNCTION_CALL: u8 = b'F';
    pub const PARSE: u8 = b'P';
    pub const PASSWORD_MESSAGE: u8 = b'p';
    pub const QUERY: u8 = b'Q';
    pub const SYNC: u8 = b'S';
    pub const TERMINATE: u8 = b'X';
}

/// Messages from a server.
pub mod backend {
    pub const BACKEND_KEY_DATA: u8 = b'K';
    pub const COMMAND_COMPLETE: u8 = b'C';
    pub const COPY_BOTH_RESPONSE: u8 = b'W';
    pub const COPY_IN_RESPONSE: u8 = b'G';
    pub const DATA_ROW: u8 = b'D';
    pub const ERROR_RESPONSE: u8 = b'E';
    pub const NOTICE_RESPONSE: u8 = b'N';
    pub const NOTIFICATION_RESPONSE: u8 = b'A';
    pub const PARAMETER_STATUS: u8 = b'S';
    pub const READY_FOR_QUERY: u8 = b'Z';
}

/// Fields of an error or a notice.
pub mod field {
    pub const CONSTRAINT: u8 = b'n';
    pub const CODE: u8 = b'C';
    pub const DETAIL: u8 = b'D';
    pub const MESSAGE: u8 = b'M';
    pub const POSITION: u8 = b'P';
    pub const SCHEMA: u8 = b's';
    pub const SEVERITY: u8 = b'S';
    pub const SEVERITY_NOT_LOCALIZED: u8 = b'V';
    pub const TABLE: u8 = b't';
}
