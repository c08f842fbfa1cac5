//! Latency is the broker's own delay.

use std::sync::mpsc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::Daemon;
use testbed::wire::{Link, Request, ScriptedBroker};

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn a_delay_of_50_ms_is_measured_within_2_ms() {
    let link = Link::direct();
    let (report, delays) = mpsc::channel();
    let _broker = ScriptedBroker::start(link.listen(), move |request| {
        let start = Instant::now();
        sleep(Duration::from_millis(50));
        report.send(start.elapsed()).unwrap();
        request.usual_reply()
    });
    let daemon = Daemon::start(&link.host, &[]);
    let mut client = link.connect();

    // The truth lies between the broker's own measure and the client's. On a busy machine those
    // can be far apart, so only requests for which they agree can show the 2 ms.
    let (mut sum, mut sharp) = (0.0, 0);
    for count in 1..=200 {
        let start = Instant::now();
        client.call(&Request::heartbeat("patient"));
        let (most, least) = (
            start.elapsed().as_secs_f64(),
            delays.recv().unwrap().as_secs_f64(),
        );
        let scrape = daemon.wait_for_count("request_duration_seconds_count", &[], count);
        let measured = scrape.sum("request_duration_seconds_sum", &[]) - sum;
        sum += measured;
        assert!(
            (least..=most).contains(&measured),
            "{measured} s is outside {least}..{most}"
        );
        sharp += usize::from(most - least < 0.002);
        if sharp == 5 {
            return;
        }
    }
    panic!("this machine is too busy to time anything within 2 ms");
}
