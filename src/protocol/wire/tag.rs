//! The bytes that say what a message, or a field of an error, is. The names are the manual's.

/// Messages from the client.
pub(crate) mod frontend {
    pub(crate) use pgwire::messages::{
        copy::{
            MESSAGE_TYPE_BYTE_COPY_DATA as COPY_DATA, MESSAGE_TYPE_BYTE_COPY_DONE as COPY_DONE,
            MESSAGE_TYPE_BYTE_COPY_FAIL as COPY_FAIL,
        },
        extendedquery::{
            MESSAGE_TYPE_BYTE_BIND as BIND, MESSAGE_TYPE_BYTE_CLOSE as CLOSE,
            MESSAGE_TYPE_BYTE_DESCRIBE as DESCRIBE, MESSAGE_TYPE_BYTE_EXECUTE as EXECUTE,
            MESSAGE_TYPE_BYTE_FLUSH as FLUSH, MESSAGE_TYPE_BYTE_PARSE as PARSE,
            MESSAGE_TYPE_BYTE_SYNC as SYNC,
        },
        simplequery::MESSAGE_TYPE_BYTE_QUERY as QUERY,
        startup::MESSAGE_TYPE_BYTE_PASSWORD_MESSAGE_FAMILY as PASSWORD,
        terminate::MESSAGE_TYPE_BYTE_TERMINATE as TERMINATE,
    };

    pub(crate) const FUNCTION_CALL: u8 = b'F';
}

/// Messages from the server.
pub(crate) mod backend {
    pub(crate) use pgwire::messages::{
        copy::{
            MESSAGE_TYPE_BYTE_COPY_DATA as COPY_DATA,
            MESSAGE_TYPE_BYTE_COPY_IN_RESPONSE as COPY_IN_RESPONSE,
        },
        data::{
            MESSAGE_TYPE_BYTE_DATA_ROW as DATA_ROW, MESSAGE_TYPE_BYTE_NO_DATA as NO_DATA,
            MESSAGE_TYPE_BYTE_ROW_DESCRITION as ROW_DESCRIPTION,
        },
        extendedquery::{
            MESSAGE_TYPE_BYTE_BIND_COMPLETE as BIND_COMPLETE,
            MESSAGE_TYPE_BYTE_CLOSE_COMPLETE as CLOSE_COMPLETE,
            MESSAGE_TYPE_BYTE_PARSE_COMPLETE as PARSE_COMPLETE,
            MESSAGE_TYPE_BYTE_PORTAL_SUSPENDED as PORTAL_SUSPENDED,
        },
        response::{
            MESSAGE_TYPE_BYTE_COMMAND_COMPLETE as COMMAND_COMPLETE,
            MESSAGE_TYPE_BYTE_EMPTY_QUERY_RESPONSE as EMPTY_QUERY_RESPONSE,
            MESSAGE_TYPE_BYTE_ERROR_RESPONSE as ERROR_RESPONSE,
            MESSAGE_TYPE_BYTE_NOTICE_RESPONSE as NOTICE_RESPONSE,
            MESSAGE_TYPE_BYTE_NOTIFICATION_RESPONSE as NOTIFICATION_RESPONSE,
            MESSAGE_TYPE_BYTE_READY_FOR_QUERY as READY_FOR_QUERY,
        },
        startup::{
            MESSAGE_TYPE_BYTE_AUTHENTICATION as AUTHENTICATION,
            MESSAGE_TYPE_BYTE_BACKEND_KEY_DATA as BACKEND_KEY_DATA,
            MESSAGE_TYPE_BYTE_NEGOTIATE_PROTOCOL_VERSION as NEGOTIATE_PROTOCOL_VERSION,
            MESSAGE_TYPE_BYTE_PARAMETER_STATUS as PARAMETER_STATUS,
        },
    };
}

/// Fields of ErrorResponse and NoticeResponse.
pub(crate) mod field {
    pub(crate) const LOCALIZED_SEVERITY: u8 = b'S';
    pub(crate) const SEVERITY: u8 = b'V';
    pub(crate) const CODE: u8 = b'C';
    pub(crate) const MESSAGE: u8 = b'M';
    pub(crate) const DETAIL: u8 = b'D';
    pub(crate) const CONTEXT: u8 = b'W';
    pub(crate) const POSITION: u8 = b'P';
    pub(crate) const SCHEMA: u8 = b's';
    pub(crate) const TABLE: u8 = b't';
    pub(crate) const CONSTRAINT: u8 = b'n';
}
