//! A client that sends exactly the bytes it is given, for what no driver lets a test do.

pub use super::tags::{backend, field, frontend};
use std::{
    fmt,
    io::{BufReader, ErrorKind, Read, Write},
    net::TcpStream,
};

pub const V3_0: u32 = 3 << 16;
pub const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
const CANCEL_REQUEST_CODE: u32 = 80_877_102;
const READY_AND_IDLE: &[u8] = b"Z\0\0\0\x05I";

pub fn packet(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

pub fn frame(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag], packet(body).as_slice()].concat()
}

pub fn query(sql: impl AsRef<[u8]>) -> Vec<u8> {
    frame(frontend::QUERY, &[sql.as_ref(), b"\0"].concat())
}

pub fn parse(name: &str, sql: impl AsRef<[u8]>) -> Vec<u8> {
    frame(
        frontend::PARSE,
        &[name.as_bytes(), b"\0", sql.as_ref(), b"\0\0\0"].concat(),
    )
}

pub fn execute(portal: &str) -> Vec<u8> {
    frame(frontend::EXECUTE, format!("{portal}\0\0\0\0\0").as_bytes())
}

pub fn sync() -> Vec<u8> {
    frame(frontend::SYNC, b"")
}

pub fn flush() -> Vec<u8> {
    frame(frontend::FLUSH, b"")
}

pub fn copy_data(rows: &[u8]) -> Vec<u8> {
    frame(frontend::COPY_DATA, rows)
}

pub fn copy_done() -> Vec<u8> {
    frame(frontend::COPY_DONE, b"")
}

pub fn terminate() -> Vec<u8> {
    frame(frontend::TERMINATE, b"")
}

pub fn bind(portal: &str, statement: &str, values: &[&str]) -> Vec<u8> {
    let mut body = format!("{portal}\0{statement}\0\0\0").into_bytes();
    body.extend((values.len() as u16).to_be_bytes());
    for value in values {
        body.extend([&(value.len() as u32).to_be_bytes(), value.as_bytes()].concat());
    }
    frame(frontend::BIND, &[&body, b"\0\0".as_slice()].concat())
}

/// Parse, Bind and Execute of the unnamed statement.
pub fn statement(sql: impl AsRef<[u8]>, values: &[&str]) -> Vec<u8> {
    [parse("", sql), bind("", "", values), execute("")].concat()
}

pub fn startup(version: u32, parameters: &[(&str, &str)]) -> Vec<u8> {
    let parameters: String = parameters
        .iter()
        .map(|(key, value)| format!("{key}\0{value}\0"))
        .collect();
    packet(&[&version.to_be_bytes(), parameters.as_bytes(), b"\0"].concat())
}

/// Messages from the server, as tag and body.
#[derive(Clone, Default, PartialEq)]
pub struct Reply(pub Vec<(u8, Vec<u8>)>);

impl Reply {
    pub fn bodies(&self, tag: u8) -> impl Iterator<Item = &[u8]> {
        self.0
            .iter()
            .filter(move |frame| frame.0 == tag)
            .map(|frame| frame.1.as_slice())
    }

    /// A field of the first message with this tag, or nothing.
    pub fn field_of(&self, tag: u8, code: u8) -> String {
        let field = self.bodies(tag).next().and_then(|body| {
            body.split(|&byte| byte == 0)
                .find_map(|field| field.strip_prefix(&[code]))
        });
        String::from_utf8_lossy(field.unwrap_or_default()).into_owned()
    }

    pub fn field(&self, code: u8) -> String {
        self.field_of(backend::ERROR_RESPONSE, code)
    }

    pub fn code(&self) -> String {
        self.field(field::CODE)
    }

    pub fn message(&self) -> String {
        self.field(field::MESSAGE)
    }

    pub fn detail(&self) -> String {
        self.field(field::DETAIL)
    }

    pub fn awaits_copy_data(&self) -> bool {
        matches!(self.0.last(), Some((backend::COPY_IN_RESPONSE, _)))
    }

    pub fn is_refusal(&self) -> bool {
        self.code() == "42501" && self.detail().starts_with("realtime-guard")
    }

    /// The rule that the error's DETAIL names.
    pub fn rule(&self) -> Option<String> {
        let detail = self.detail();
        let (_, rest) = detail.split_once("(rule ")?;
        let (rule, _) = rest.split_once(')')?;
        Some(rule.to_owned())
    }

    /// The rows of a query with one column.
    pub fn rows(&self) -> Vec<String> {
        self.bodies(backend::DATA_ROW)
            .map(|body| String::from_utf8_lossy(&body[6..]).into_owned())
            .collect()
    }

    /// The tags, with each transaction status in brackets, without notices and parameters.
    pub fn shape(&self) -> String {
        self.0
            .iter()
            .map(|(tag, body)| match *tag {
                backend::READY_FOR_QUERY => format!("Z[{}]", char::from(body[0])),
                backend::NOTICE_RESPONSE | backend::PARAMETER_STATUS => String::new(),
                _ => char::from(*tag).to_string(),
            })
            .collect()
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:.200} {} {} {}",
            self.shape(),
            self.code(),
            self.message(),
            self.detail()
        )
    }
}

pub struct Client {
    pub socket: BufReader<TcpStream>,
    /// What the server said up to its first ReadyForQuery.
    pub greeting: Reply,
}

impl Client {
    pub fn open(port: u16) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket
            .set_nodelay(true)
            .and_then(|()| socket.set_read_timeout(Some(super::PATIENCE)))
            .unwrap();
        Self {
            socket: BufReader::new(socket),
            greeting: Reply::default(),
        }
    }

    /// Sends `start`, and reads the greeting or the refusal.
    pub fn begin(port: u16, start: &[u8]) -> Self {
        let mut client = Self::open(port);
        client.greeting = client.exchange(start);
        client
    }

    #[track_caller]
    pub fn connect_with(port: u16, parameters: &[(&str, &str)]) -> Self {
        let client = Self::begin(
            port,
            &startup(
                V3_0,
                &[&[("user", "postgres"), ("database", "work")], parameters].concat(),
            ),
        );
        assert!(
            client.greeting.shape().ends_with("Z[I]"),
            "{:?}",
            client.greeting
        );
        client
    }

    #[track_caller]
    pub fn connect(port: u16) -> Self {
        Self::connect_with(port, &[])
    }

    #[track_caller]
    pub fn connect_to(port: u16, user: &str, database: &str) -> Self {
        Self::connect_with(port, &[("user", user), ("database", database)])
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.socket.get_mut().write_all(bytes).unwrap();
    }

    /// Reads through the first message with one of these tags, or to the end of the connection.
    #[track_caller]
    pub fn until(&mut self, tags: &[u8]) -> Reply {
        let mut reply = Reply::default();
        while reply.0.last().is_none_or(|(tag, _)| !tags.contains(tag)) {
            let mut header = [0; 5];
            let mut body = Vec::new();
            let read = self.socket.read_exact(&mut header).and_then(|()| {
                body.resize(
                    u32::from_be_bytes(header[1..].try_into().unwrap()) as usize - 4,
                    0,
                );
                self.socket.read_exact(&mut body)
            });
            match read.map_err(|error| error.kind()) {
                Ok(()) => reply.0.push((header[0], body)),
                Err(ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                    panic!("the connection hangs after {reply:?}")
                }
                Err(_) => break,
            }
        }
        reply
    }

    #[track_caller]
    pub fn until_ready(&mut self) -> Reply {
        self.until(&[backend::READY_FOR_QUERY])
    }

    /// Also stops where the server asks for COPY data.
    #[track_caller]
    pub fn until_ready_or_copy(&mut self) -> Reply {
        self.until(&[backend::READY_FOR_QUERY, backend::COPY_IN_RESPONSE])
    }

    #[track_caller]
    pub fn until_closed(&mut self) -> Reply {
        self.until(&[])
    }

    #[track_caller]
    pub fn exchange(&mut self, bytes: &[u8]) -> Reply {
        self.send(bytes);
        self.until_ready()
    }

    /// The messages, and a Sync.
    #[track_caller]
    pub fn pipeline(&mut self, messages: &[Vec<u8>]) -> Reply {
        self.exchange(&[messages.concat(), sync()].concat())
    }

    #[track_caller]
    pub fn query(&mut self, sql: impl AsRef<[u8]>) -> Reply {
        self.exchange(&query(sql))
    }

    /// A query that must succeed.
    #[track_caller]
    pub fn run(&mut self, sql: impl AsRef<[u8]>) -> Reply {
        let reply = self.query(&sql);
        assert!(
            reply.code().is_empty() && reply.shape().ends_with(']'),
            "{:.300}: {reply:?}",
            String::from_utf8_lossy(sql.as_ref())
        );
        reply
    }

    /// A query that must be refused.
    #[track_caller]
    pub fn refused(&mut self, sql: impl AsRef<[u8]>) -> Reply {
        let reply = self.query(&sql);
        assert!(
            reply.is_refusal(),
            "{:.300}: {reply:?}",
            String::from_utf8_lossy(sql.as_ref())
        );
        reply
    }

    #[track_caller]
    pub fn value(&mut self, sql: &str) -> String {
        self.run(sql).rows().remove(0)
    }

    /// Runs a query, and reads its reply without keeping it.
    pub fn discard(&mut self, sql: &str) {
        self.send(&query(sql));
        let mut buffer = vec![0; 64 << 10];
        let mut last = Vec::new();
        while !last.ends_with(READY_AND_IDLE) {
            let len = self.socket.read(&mut buffer).unwrap();
            assert!(len > 0, "the connection closed");
            last = [
                &last[last.len().saturating_sub(6)..],
                &buffer[len.saturating_sub(6)..len],
            ]
            .concat();
        }
    }

    pub fn cancel_request(&self) -> Vec<u8> {
        packet(
            &[
                &CANCEL_REQUEST_CODE.to_be_bytes(),
                self.greeting
                    .bodies(backend::BACKEND_KEY_DATA)
                    .next()
                    .unwrap(),
            ]
            .concat(),
        )
    }
}
