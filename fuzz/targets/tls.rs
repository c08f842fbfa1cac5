//! TLS handshakes with any hellos and records, behind any PROXY header.
#![no_main]

use arbitrary::Arbitrary;
use kafkatap_fuzz::{ACK, Connection, Daemon, FIN, sized};

#[derive(Arbitrary, Debug)]
struct Handshake<'a> {
    proxy: Option<Proxy<'a>>,
    segment_size: u8,
    closed_by_client: bool,
    /// Each record, and whether the client sends it.
    records: Vec<(bool, Record<'a>)>,
}

#[derive(Arbitrary, Debug)]
enum Proxy<'a> {
    Text(&'a [u8]),
    Binary {
        command: u8,
        family: u8,
        addresses: &'a [u8],
    },
}

#[derive(Arbitrary, Debug)]
enum Record<'a> {
    Hello {
        version: u8,
        extensions: Vec<(u8, &'a [u8])>,
        damage: Option<(u8, u8)>,
    },
    Other {
        kind: u8,
        body: &'a [u8],
    },
    Bytes(&'a [u8]),
}

fn encode(from_client: bool, record: Record<'_>) -> Vec<u8> {
    match record {
        Record::Hello {
            version,
            extensions,
            damage,
        } => {
            let extension = |(kind, data)| [vec![0, kind], sized(2, data)].concat();
            let extensions: Vec<u8> = extensions.into_iter().flat_map(extension).collect();
            // An empty session id, then the cipher suites and compression methods.
            let (kind, choices): (u8, &[u8]) = match from_client {
                true => (1, b"\0\0\x02\x13\x01\x01\0"),
                false => (2, b"\0\x13\x01\0"),
            };
            let hello = [&[3, version][..], &[0; 32], choices, &sized(2, &extensions)].concat();
            let mut bytes = [
                vec![22, 3, 1],
                sized(2, &[vec![kind], sized(3, &hello)].concat()),
            ]
            .concat();
            if let Some((place, byte)) = damage {
                let place = usize::from(place) % bytes.len();
                bytes[place] = byte;
            }
            bytes
        }
        Record::Other { kind, body } => [vec![20 + kind % 4, 3, 3], sized(2, body)].concat(),
        Record::Bytes(bytes) => bytes.to_vec(),
    }
}

libfuzzer_sys::fuzz_target!(|handshake: Handshake<'_>| {
    let (mut daemon, mut connection) = (Daemon::default(), Connection::new(0));
    connection.open(&mut daemon);
    let proxy = match handshake.proxy {
        Some(Proxy::Text(line)) => [b"PROXY ", line, b"\r\n"].concat(),
        Some(Proxy::Binary {
            command,
            family,
            addresses,
        }) => [
            &b"\r\n\r\n\0\r\nQUIT\n"[..],
            &[command, family],
            &sized(2, addresses),
        ]
        .concat(),
        None => Vec::new(),
    };
    connection.send(&mut daemon, true, &proxy, handshake.segment_size);
    for (from_client, record) in handshake.records {
        connection.send(
            &mut daemon,
            from_client,
            &encode(from_client, record),
            handshake.segment_size,
        );
    }
    daemon.packet(connection.segment(handshake.closed_by_client, FIN | ACK, &[]));
    daemon.finish();
});
