//! Reading capture files, beside tshark.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::net::Ipv4Addr;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use etherparse::PacketBuilder;
use testbed::wire::Request;
use testbed::wire::frame::{answer, distinct_name};
use testbed::{Scratch, binary};

use super::Arguments;
use super::observer::TSHARK_FIELDS;
use super::table::{self, Figures, Targets, megabytes};

const CONNECTIONS: usize = 100;

/// Offsets in a pcap record: its own header, then Ethernet, IPv4 and TCP without options.
const TCP_SEQ: usize = 16 + 14 + 20 + 4;
const TCP_ACK: usize = TCP_SEQ + 4;
const PAYLOAD: usize = 16 + 14 + 20 + 20;

struct Run {
    name: String,
    seconds: Figures,
    peak_megabytes: f64,
}

pub fn measure(arguments: &Arguments, targets: &mut Targets) -> Result<()> {
    let folder = Scratch::new();
    let path = folder.path("kafka.cap");
    let (kafkatap, requests) = (binary().display().to_string(), arguments.scaled(1_000_000));
    let time = |program: &str, options: &str, requests: usize, lines, repeats| {
        let words = [
            &[program][..],
            &Vec::from_iter(options.split(' ')),
            &["-r", &path],
        ]
        .concat();
        let tool = program.rsplit('/').next().unwrap_or(program);
        let verb = if options.starts_with('-') {
            "-T fields"
        } else {
            options
        };
        time(
            format!("{tool} {verb}, {requests} requests"),
            &words,
            lines,
            repeats,
            &folder,
        )
    };

    record(&path, requests)?;
    let trace = time(
        &kafkatap,
        "trace",
        requests,
        2 * requests,
        arguments.repeats,
    )?;
    let filtered = time(
        &kafkatap,
        "trace kafka.correlation_id==1",
        requests,
        2,
        arguments.repeats,
    )?;
    let report = time(
        &kafkatap,
        "report",
        requests,
        CONNECTIONS,
        arguments.repeats,
    )?;
    let tshark = (!arguments.no_tshark)
        .then(|| time("tshark", TSHARK_FIELDS, requests, 2 * requests, 1))
        .transpose()?;
    record(&path, 10 * requests)?;
    let tenfold = time(
        &kafkatap,
        "trace",
        10 * requests,
        20 * requests,
        arguments.repeats.min(3),
    )?;

    let runs = [
        Some(&trace),
        Some(&filtered),
        Some(&report),
        tshark.as_ref(),
        Some(&tenfold),
    ];
    let row = |run: &Run| {
        [
            run.name.clone(),
            run.seconds.to_string(),
            format!("{:.1}", run.peak_megabytes),
        ]
    };
    table::print(
        "Capture files",
        ["Command", "Seconds", "Peak resident MB"],
        runs.into_iter().flatten().map(row),
    );
    if let Some(tshark) = &tshark {
        for (case, run) in [
            ("File, trace against tshark", &trace),
            ("File, filtered trace against tshark", &filtered),
            ("File, report against tshark", &report),
        ] {
            targets.at_least(
                case,
                tshark.seconds.median() / run.seconds.median(),
                50.0,
                "× as fast",
            );
        }
    }
    targets.at_most(
        "File, memory",
        trace.peak_megabytes.max(report.peak_megabytes),
        64.0,
        "MB",
    );
    targets.at_most(
        "Ten times the file, time",
        tenfold.seconds.median() / trace.seconds.median(),
        12.0,
        "×",
    );
    targets.at_most(
        "Ten times the file, memory",
        tenfold.peak_megabytes / trace.peak_megabytes,
        1.1,
        "×",
    );
    Ok(())
}

/// Times a command, which must print at least `lines` lines to show that it did the work.
fn time(name: String, words: &[&str], lines: usize, repeats: u16, folder: &Scratch) -> Result<Run> {
    let mut run = Run {
        name,
        seconds: Figures::default(),
        peak_megabytes: 0.0,
    };
    for _ in 0..repeats {
        let start = Instant::now();
        let mut command = Command::new("time");
        command
            .args(["--format=%M", "--output", &folder.path("peak")])
            .args(words);
        let mut child = command
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot run GNU time")?;
        let counter = Command::new("wc")
            .arg("-l")
            .stdin(child.stdout.take().expect("a pipe"))
            .output()?;
        ensure!(child.wait()?.success(), "{} failed", run.name);
        run.seconds.push(start.elapsed().as_secs_f64());
        let printed: usize = String::from_utf8(counter.stdout)?.trim().parse()?;
        ensure!(
            printed >= lines,
            "{} printed only {printed} lines",
            run.name
        );
        let kibibytes: u64 = folder.read("peak").trim().parse()?;
        run.peak_megabytes = run.peak_megabytes.max(megabytes(kibibytes * 1024));
    }
    Ok(run)
}

/// Writes a pcap file of 200-byte Produce requests and their responses, 10,000 a second.
fn record(path: &str, requests: usize) -> Result<()> {
    let _ = fs::remove_file(path);
    let mut file = BufWriter::with_capacity(1 << 20, File::create(path)?);
    let (magic, version_2_4, snap_length, ethernet) = (0xa1b2_c3d4_u32, 0x0004_0002, 262_144, 1);
    file.write_all(
        [magic, version_2_4, 0, 0, snap_length, ethernet]
            .map(u32::to_le_bytes)
            .as_flattened(),
    )?;

    let mut exchanges = Vec::new();
    for number in 0..CONNECTIONS {
        let client = (Ipv4Addr::new(10, 0, 1, number as u8), 40_000);
        let broker = (Ipv4Addr::new(10, 0, 0, 1), 9092);
        let request = Request::produce_of_length(&distinct_name(number), 200);
        exchanges.push([
            packet(client, broker, &request.frame(0))?,
            packet(broker, client, &answer(0))?,
        ]);
    }
    // Building each packet anew would take longer than reading them all.
    for number in 0..requests {
        let turn = (number / CONNECTIONS) as u32;
        // Connections with equal sequence numbers would pass for one connection seen across NAT.
        let first = (number % CONNECTIONS) as u32 * 40_000_000;
        let [request, response] = &mut exchanges[number % CONNECTIONS];
        let [asked, answered] = [&request, &response].map(|packet| (packet.len() - PAYLOAD) as u32);
        for (packet, delay, seq, ack, id_at) in [
            (request, 0, turn * asked, turn * answered, PAYLOAD + 8),
            (
                response,
                50,
                turn * answered,
                (turn + 1) * asked,
                PAYLOAD + 4,
            ),
        ] {
            let (seconds, microseconds) = (
                1_700_000_000 + number / 10_000,
                number % 10_000 * 100 + delay,
            );
            packet[..4].copy_from_slice(&(seconds as u32).to_le_bytes());
            packet[4..8].copy_from_slice(&(microseconds as u32).to_le_bytes());
            for (at, value) in [
                (TCP_SEQ, first + seq),
                (TCP_ACK, first + ack),
                (id_at, turn),
            ] {
                packet[at..at + 4].copy_from_slice(&value.to_be_bytes());
            }
            file.write_all(packet)?;
        }
    }
    // Or the writing would go on during the reading.
    Ok(file.into_inner()?.sync_all()?)
}

/// A pcap record with no time and no sequence numbers yet.
fn packet(from: (Ipv4Addr, u16), to: (Ipv4Addr, u16), payload: &[u8]) -> Result<Vec<u8>> {
    let hardware = |address: Ipv4Addr| [2, 0, 0, 0, address.octets()[2], address.octets()[3]];
    let builder = PacketBuilder::ethernet2(hardware(from.0), hardware(to.0))
        .ipv4(from.0.octets(), to.0.octets(), 64)
        .tcp(from.1, to.1, 0, u16::MAX)
        .ack(0)
        .psh();
    let length = builder.size(payload.len()) as u32;
    let mut record = [0, 0, length, length].map(u32::to_le_bytes).concat();
    builder.write(&mut record, payload)?;
    Ok(record)
}
