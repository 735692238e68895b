//! The authentication exchange, which the guard relays without holding any secret.

use super::wire::{
    Body, Fatal, message,
    tag::{backend, frontend},
};
use pgwire::messages::startup::Authentication;

/// Postgres's own limit on an authentication message.
pub(crate) const MAX_MESSAGE: usize = 65_540;

/// The codes that tell the server's Authentication messages apart.
mod request {
    pub(super) const OK: u32 = 0;
    pub(super) const KERBEROS_V5: u32 = 2;
    pub(super) const CLEARTEXT_PASSWORD: u32 = 3;
    pub(super) const MD5_PASSWORD: u32 = 5;
    pub(super) const SASL: u32 = 10;
    pub(super) const SASL_CONTINUE: u32 = 11;
    pub(super) const SASL_FINAL: u32 = 12;
}

/// The flag that SCRAM's first message starts with (RFC 5802), unless the client does without
/// channel binding.
const BINDING_USED: u8 = b'p';
const BINDING_SUPPORTED: u8 = b'y';

/// How the two legs are encrypted, which decides whether SCRAM's channel binding can work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Channel {
    /// The server sees no TLS, or the client sees the server's own certificate.
    Transparent,
    ServerOnly,
    DifferentCertificates,
}

impl Channel {
    /// From the certificate on each leg, which is `None` on one without TLS.
    pub(crate) fn between(guard: Option<&[u8]>, server: Option<&[u8]>) -> Self {
        match (guard, server) {
            (None, Some(_)) => Self::ServerOnly,
            (Some(guard), Some(server)) if guard != server => Self::DifferentCertificates,
            _ => Self::Transparent,
        }
    }
}

/// Whether the server has asked the client to prove who it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Credentials {
    Asked,
    NotAsked,
}

/// What follows once a frame of the server's has been sent on to the client.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Read the server's next frame.
    Relay,
    /// Relay one response from the client.
    Challenge,
    Accepted(Credentials),
    Rejected,
}

/// Whether a frame of the server's is AuthenticationOk.
pub(crate) fn is_ok(frame: &[u8]) -> bool {
    frame.first() == Some(&backend::AUTHENTICATION) && Body::of(frame).u32() == Some(request::OK)
}

pub(crate) struct Exchange {
    channel: Channel,
    credentials: Credentials,
    /// The client has yet to answer an offer of channel binding.
    offered_binding: bool,
}

impl Exchange {
    pub(crate) fn new(channel: Channel) -> Self {
        Self {
            channel,
            credentials: Credentials::NotAsked,
            offered_binding: false,
        }
    }

    /// May change the frame, which is then to be sent to the client.
    pub(crate) fn server_frame(&mut self, frame: &mut Vec<u8>) -> Result<Step, Fatal> {
        match frame.first().copied() {
            Some(backend::AUTHENTICATION) => self.request(frame),
            Some(backend::ERROR_RESPONSE) => Ok(Step::Rejected),
            Some(backend::NOTICE_RESPONSE | backend::NEGOTIATE_PROTOCOL_VERSION) => Ok(Step::Relay),
            _ => Err(Fatal::protocol(
                "the server sent an unexpected message during authentication",
            )),
        }
    }

    fn request(&mut self, frame: &mut Vec<u8>) -> Result<Step, Fatal> {
        let mut body = Body::of(frame);
        match body.u32() {
            Some(request::OK) => return Ok(Step::Accepted(self.credentials)),
            Some(request::SASL_FINAL) => return Ok(Step::Relay),
            Some(request::SASL) => {
                let mut offered = mechanisms(body);
                self.offered_binding = offered.iter().any(|name| binds_channel(name));
                // libpq rejects an offer of channel binding on a connection without TLS.
                if self.channel == Channel::ServerOnly {
                    offered.retain(|name| !binds_channel(name));
                    frame.clear();
                    message::put(frame, &Authentication::SASL(offered));
                }
            }
            Some(
                request::KERBEROS_V5
                | request::CLEARTEXT_PASSWORD
                | request::MD5_PASSWORD
                | request::SASL_CONTINUE,
            ) => {}
            _ => {
                return Err(Fatal::authentication(
                    "realtime-guard: the server asks for GSSAPI, SSPI or another method that the \
                    guard does not relay",
                ));
            }
        }
        self.credentials = Credentials::Asked;
        Ok(Step::Challenge)
    }

    pub(crate) fn client_frame(&mut self, frame: &[u8]) -> Result<(), Fatal> {
        if frame.first() != Some(&frontend::PASSWORD) {
            return Err(Fatal::protocol("expected a password response"));
        }
        let answers_offer = std::mem::take(&mut self.offered_binding);
        let wants_binding =
            answers_offer && matches!(binding_flag(frame), Some(BINDING_USED | BINDING_SUPPORTED));
        if wants_binding && self.channel == Channel::DifferentCertificates {
            return Err(Fatal::authentication(
                "realtime-guard: SCRAM channel binding cannot work, because the guard and the \
                server present different TLS certificates. Connect with channel_binding=disable, \
                give the guard the server's certificate and key, or set upstream_sslmode to \
                disable",
            ));
        }
        Ok(())
    }
}

/// The SASL mechanisms that an AuthenticationSASL offers.
fn mechanisms(mut body: Body) -> Vec<String> {
    std::iter::from_fn(|| body.cstring())
        .take_while(|name| !name.is_empty())
        .map(|name| String::from_utf8_lossy(name).into_owned())
        .collect()
}

fn binds_channel(mechanism: &str) -> bool {
    mechanism.ends_with("-PLUS")
}

/// Of a SASLInitialResponse.
fn binding_flag(frame: &[u8]) -> Option<u8> {
    let mut body = Body::of(frame);
    let _mechanism = body.cstring()?;
    let _length = body.u32()?;
    body.0.first().copied()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::wire::FatalKind;

    const BOTH_MECHANISMS: &[u8] = b"SCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0";

    fn frame(tag: u8, body: &[u8]) -> Vec<u8> {
        let len = body.len() as u32 + 4;
        [&[tag][..], &len.to_be_bytes(), body].concat()
    }

    fn ask(code: u32, rest: &[u8]) -> Vec<u8> {
        frame(
            backend::AUTHENTICATION,
            &[&code.to_be_bytes(), rest].concat(),
        )
    }

    fn initial_response(flag: &str) -> Vec<u8> {
        let body = format!("SCRAM-SHA-256\0\0\0\0\x09{flag},,n=,r=x");
        frame(frontend::PASSWORD, body.as_bytes())
    }

    #[test]
    fn a_scram_login_is_two_challenges_and_counts_as_verified() {
        let mut exchange = Exchange::new(Channel::Transparent);
        for (code, rest, step) in [
            (request::SASL, BOTH_MECHANISMS, Step::Challenge),
            (request::SASL_CONTINUE, b"r=x", Step::Challenge),
            (request::SASL_FINAL, b"v=x", Step::Relay),
            (request::OK, b"", Step::Accepted(Credentials::Asked)),
        ] {
            let mut frame = ask(code, rest);
            assert_eq!(exchange.server_frame(&mut frame), Ok(step));
            assert_eq!(frame, ask(code, rest));
        }
    }

    #[test]
    fn a_login_by_trust_is_told_apart_even_after_a_notice() {
        let mut exchange = Exchange::new(Channel::Transparent);
        let mut notice = frame(backend::NOTICE_RESPONSE, b"\0");
        assert_eq!(exchange.server_frame(&mut notice), Ok(Step::Relay));
        let step = exchange.server_frame(&mut ask(request::OK, b""));
        assert_eq!(step, Ok(Step::Accepted(Credentials::NotAsked)));
    }

    #[test]
    fn a_client_without_tls_is_not_offered_channel_binding() {
        let mut exchange = Exchange::new(Channel::between(None, Some(b"server")));
        let mut offer = ask(request::SASL, BOTH_MECHANISMS);
        exchange.server_frame(&mut offer).unwrap();
        assert_eq!(offer, ask(request::SASL, b"SCRAM-SHA-256\0\0"));
    }

    #[test]
    fn channel_binding_is_refused_only_across_different_certificates() {
        let respond = |guard: &[u8], flag| {
            let mut exchange = Exchange::new(Channel::between(Some(guard), Some(b"server")));
            let mut offer = ask(request::SASL, BOTH_MECHANISMS);
            exchange.server_frame(&mut offer).unwrap();
            let outcome = exchange.client_frame(&initial_response(flag));
            outcome.map_err(|fatal| fatal.kind)
        };
        assert_eq!(respond(b"server", "p"), Ok(()));
        assert_eq!(respond(b"other", "n"), Ok(()));
        assert_eq!(respond(b"other", "p"), Err(FatalKind::Authentication));
        assert_eq!(respond(b"other", "y"), Err(FatalKind::Authentication));
    }

    #[test]
    fn gssapi_is_refused_as_a_failure_of_authentication() {
        const GSS: u32 = 7;
        let outcome = Exchange::new(Channel::Transparent).server_frame(&mut ask(GSS, b""));
        assert_eq!(outcome.unwrap_err().kind, FatalKind::Authentication);
    }

    #[test]
    fn a_query_in_place_of_a_password_is_a_protocol_violation() {
        let query = frame(frontend::QUERY, b"select 1\0");
        let outcome = Exchange::new(Channel::Transparent).client_frame(&query);
        assert_eq!(outcome.unwrap_err().code, "08P01");
    }
}
