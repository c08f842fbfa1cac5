//! What a process costs, as the kernel accounts for it.

use std::fs;
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// Summed over the threads that are alive.
    pub cpu: Duration,
    pub resident_bytes: u64,
    pub peak_resident_bytes: u64,
    /// The kernel's memory for the process's BPF maps.
    pub map_bytes: u64,
    /// How much of the resident size is those maps again: a ring buffer is mapped twice.
    pub resident_map_bytes: u64,
    /// The time spent in its BPF programs while `kernel.bpf_stats_enabled` was set.
    pub filter_time: Duration,
}

impl Usage {
    pub fn of(process_id: u32) -> Self {
        let status = [fs::read_to_string(format!("/proc/{process_id}/status")).unwrap_or_default()];
        let descriptors = read_each(&format!("/proc/{process_id}/fdinfo"), "");
        let threads = read_each(&format!("/proc/{process_id}/task"), "/schedstat");
        let mappings = fs::read_to_string(format!("/proc/{process_id}/smaps")).unwrap_or_default();
        let mapped_maps = Vec::from_iter(mappings.split("bpf-map").skip(1).map(str::to_owned));
        Self {
            cpu: Duration::from_nanos(sum(&threads, "")),
            resident_bytes: sum(&status, "VmRSS:") * 1024,
            peak_resident_bytes: sum(&status, "VmHWM:") * 1024,
            map_bytes: sum(&descriptors, "memlock:"),
            resident_map_bytes: sum(&mapped_maps, "Rss:") * 1024,
            filter_time: Duration::from_nanos(sum(&descriptors, "run_time_ns:")),
        }
    }
}

/// The text of every entry of `folder`, or of the `file` in each.
pub fn read_each(folder: &str, file: &str) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let paths = entries.map(|entry| format!("{}{file}", entry.path().display()));
    paths
        .filter_map(|path| fs::read_to_string(path).ok())
        .collect()
}

/// The first word behind `name` in each text that has such a line.
pub fn fields<'a>(texts: &'a [String], name: &'a str) -> impl Iterator<Item = &'a str> {
    let rests = texts
        .iter()
        .filter_map(move |text| text.lines().find_map(|line| line.strip_prefix(name)));
    rests.filter_map(|rest| rest.split_whitespace().next())
}

fn sum(texts: &[String], name: &str) -> u64 {
    fields(texts, name)
        .filter_map(|value| value.parse::<u64>().ok())
        .sum()
}
