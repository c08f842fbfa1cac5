//! Logins with any tokens, in any order and with losses. A secret must reach no output.
#![no_main]

use arbitrary::Arbitrary;
use kafkatap_fuzz::{ACK, Connection, Daemon, FIN, request, response, sized};

const SECRET: &str = "planted-secret";
/// Each mechanism, and what surrounds the secret in a token of its own.
const MECHANISMS: [(&str, &str, &str); 5] = [
    ("PLAIN", "\0user\0", ""),
    ("SCRAM-SHA-256", "c=biws,r=nonce,p=", ""),
    ("OAUTHBEARER", "n,,\x01auth=Bearer ", "\x01\x01"),
    ("GSSAPI", "`\x1b\x06\x09", ""),
    ("OTHER", "", ""),
];

#[derive(Arbitrary, Debug)]
struct Login<'a> {
    mechanism: u8,
    bare_tokens: bool,
    seen_from_start: bool,
    segment_size: u8,
    /// Each turn, and whether its first segment is lost.
    turns: Vec<(Turn<'a>, bool)>,
}

#[derive(Arbitrary, Debug)]
enum Turn<'a> {
    Handshake,
    HandshakeAnswer { error: u8, mechanisms: &'a [u8] },
    Secret,
    Token(&'a [u8]),
    TokenAnswer { error: u8, token: &'a [u8] },
    Request(u8),
    Answer,
    Close { by_client: bool },
}

libfuzzer_sys::fuzz_target!(|login: Login<'_>| {
    let (mechanism, before, after) = MECHANISMS[usize::from(login.mechanism) % MECHANISMS.len()];
    // The fuzzer learns strings from comparisons, and could offer the secret as a user's name.
    let is_honest =
        !format!("{login:?}").contains(format!("{:?}", SECRET.as_bytes()).trim_matches(['[', ']']));
    let (mut daemon, mut connection) = (Daemon::default(), Connection::new(0));
    if login.seen_from_start {
        connection.open(&mut daemon);
    }
    let mut id = 0;
    for (turn, is_lost) in login.turns {
        let mut ask = |key, version, body: &[u8]| {
            id += 1;
            (true, request(key, version, id, b"client", body))
        };
        let mut offer = |token: &[u8]| match login.bare_tokens {
            true => (true, sized(4, token)),
            false => ask(36, 0, &sized(4, token)),
        };
        let (from_client, bytes) = match turn {
            Turn::Handshake => ask(
                17,
                (!login.bare_tokens).into(),
                &sized(2, mechanism.as_bytes()),
            ),
            Turn::HandshakeAnswer { error, mechanisms } => (
                false,
                response(
                    id,
                    &[&[0, error, 0, 0, 0, 1], &sized(2, mechanisms)[..]].concat(),
                ),
            ),
            Turn::Secret => offer([before, SECRET, after].concat().as_bytes()),
            Turn::Token(token) => offer(token),
            Turn::TokenAnswer { token, .. } if login.bare_tokens => (false, sized(4, token)),
            Turn::TokenAnswer { error, token } => (
                false,
                response(id, &[&[0, error, 0, 0], &sized(4, token)[..]].concat()),
            ),
            Turn::Request(key) => ask([3, 12, 18][usize::from(key) % 3], 0, &[0; 4]),
            Turn::Answer => (false, response(id, &[0; 8])),
            Turn::Close { by_client } => {
                daemon.packet(connection.segment(by_client, FIN | ACK, &[]));
                continue;
            }
        };
        let lost = if is_lost {
            bytes
                .len()
                .min(login.segment_size.wrapping_sub(1) as usize + 1)
        } else {
            0
        };
        connection.segment(from_client, ACK, &bytes[..lost]);
        connection.send(&mut daemon, from_client, &bytes[lost..], login.segment_size);
    }
    let output = daemon.finish();
    assert!(!is_honest || !output.contains(SECRET), "{output}");
});
