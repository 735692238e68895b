//! The authentication exchange, which the guard relays without holding any secret.

use super::{Fatal, message, wire::Body};
use pgwire::messages::startup::Authentication;

/// Postgres's own limit on an authentication message.
pub(crate) const MAX_MESSAGE: usize = 65_540;

/// How the two legs are encrypted, which decides whether SCRAM's channel binding can work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Channel {
    /// The server sees no TLS, or the client sees the server's own certificate.
    Transparent,
    ServerOnly,
    DifferentCertificates,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Send the frame on, and read the server's next.
    Relay,
    /// Send the frame on, and relay one reply from the client.
    Challenge,
    /// The login succeeded. `verified` is false if the server asked for no credentials.
    Accepted {
        verified: bool,
    },
    Rejected,
}

pub(crate) struct Exchange {
    channel: Channel,
    challenged: bool,
    offered_binding: bool,
}

impl Exchange {
    pub(crate) fn new(channel: Channel) -> Self {
        Self {
            channel,
            challenged: false,
            offered_binding: false,
        }
    }

    pub(crate) fn server_frame(&mut self, frame: &mut Vec<u8>) -> Result<Step, Fatal> {
        let mut body = Body::of(frame);
        match (frame.first(), body.u32()) {
            (Some(b'E'), _) => return Ok(Step::Rejected),
            (Some(b'R'), Some(0)) => {
                return Ok(Step::Accepted {
                    verified: self.challenged,
                });
            }
            (Some(b'N' | b'v'), _) | (Some(b'R'), Some(12)) => return Ok(Step::Relay),
            (Some(b'R'), Some(10)) => {
                let offered = std::iter::from_fn(|| body.cstring().filter(|name| !name.is_empty()))
                    .map(|name| String::from_utf8_lossy(name).into_owned());
                let (bound, unbound): (Vec<_>, Vec<_>) =
                    offered.partition(|name| name.ends_with("-PLUS"));
                self.offered_binding = !bound.is_empty();
                // libpq rejects an offer of channel binding on a connection without TLS.
                if self.channel == Channel::ServerOnly {
                    frame.clear();
                    message::put(frame, &Authentication::SASL(unbound));
                }
            }
            (Some(b'R'), Some(2 | 3 | 5 | 11)) => {}
            (Some(b'R'), _) => {
                return Err(Fatal::authentication(
                    "realtime-guard: the server asks for GSSAPI, SSPI or another method that the guard does not relay",
                ));
            }
            _ => {
                return Err(Fatal::protocol(
                    "the server sent an unexpected message during authentication",
                ));
            }
        }
        self.challenged = true;
        Ok(Step::Challenge)
    }

    pub(crate) fn client_frame(&mut self, frame: &[u8]) -> Result<(), Fatal> {
        if frame.first() != Some(&b'p') {
            return Err(Fatal::protocol("expected a password response"));
        }
        let mut body = Body::of(frame);
        // The first byte of SCRAM's first message is `n` only if the client does without binding.
        let wants_binding = std::mem::take(&mut self.offered_binding)
            && body.cstring().and(body.u32()).is_some()
            && matches!(body.0.first(), Some(b'p' | b'y'));
        if wants_binding && self.channel == Channel::DifferentCertificates {
            return Err(Fatal::authentication(
                "realtime-guard: SCRAM channel binding cannot work, because the guard and the server present different TLS certificates. \
                Connect with channel_binding=disable, give the guard the server's certificate and key, or set upstream_sslmode to disable",
            ));
        }
        Ok(())
    }
}
