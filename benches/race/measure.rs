//! Runs one contender and reads its cost from `/proc`.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::contenders::{Contender, Stage};
use crate::fleet::{Fleet, Spec};
use crate::sink::Sink;
use crate::support::{Folder, wait_for};

#[derive(Clone, Copy)]
pub struct Figures {
    cpu_a_scrape: Duration,
    peak_mebibytes: f64,
    bytes_a_scrape: usize,
    /// The share of due scrapes that came within 1.1 intervals of the one before.
    on_time: f64,
    wakeups_a_second: f64,
    /// From the first scrape until every target had one.
    first_round: Duration,
}

impl Figures {
    pub const HEADER: &str = "| | CPU a scrape | to first row | Peak memory | to first row | Sent a scrape | On time | Wake-ups/s | First round |\n\
        |---|--:|--:|--:|--:|--:|--:|--:|--:|";

    pub fn row(&self, name: &str, first: &Self) -> String {
        format!(
            "| {name} | {} µs | {:.2} | {:.1} MiB | {:.2} | {:.1} kB | {:.1}% | {:.1} | {:.1} s |",
            self.cpu_a_scrape.as_micros(),
            self.cpu_a_scrape.div_duration_f64(first.cpu_a_scrape),
            self.peak_mebibytes,
            self.peak_mebibytes / first.peak_mebibytes,
            self.bytes_a_scrape as f64 / 1e3,
            self.on_time * 100.0,
            self.wakeups_a_second,
            self.first_round.as_secs_f64(),
        )
    }
}

/// What a process has used so far.
struct Usage {
    cpu: Duration,
    wakeups: u64,
    peak_kibibytes: u64,
}

impl Usage {
    fn of(process: u32) -> Self {
        let read = |path: String| std::fs::read_to_string(path).unwrap_or_default();
        let field = |status: &str, name: &str| {
            status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<u64>().ok())
        };
        let threads: Vec<_> =
            std::fs::read_dir(format!("/proc/{process}/task")).unwrap().map(|entry| entry.unwrap().path()).collect();
        let of_threads = |file: &str, name| {
            threads.iter().filter_map(|thread| field(&read(format!("{}/{file}", thread.display())), name)).sum::<u64>()
        };
        // User and system time, in hundredths of a second; the scheduler's figure is finer but forgets ended threads.
        let ticks: u64 = read(format!("/proc/{process}/stat"))
            .split(' ')
            .skip(13)
            .take(2)
            .map(|ticks| ticks.parse::<u64>().unwrap())
            .sum();
        Self {
            cpu: Duration::from_millis(10 * ticks).max(Duration::from_nanos(of_threads("schedstat", ""))),
            wakeups: of_threads("status", "voluntary_ctxt_switches:"),
            peak_kibibytes: field(&read(format!("/proc/{process}/status")), "VmHWM:").unwrap(),
        }
    }
}

pub fn measure(contender: Contender, spec: Spec, window: Duration) -> Figures {
    let stage = Stage { spec, fleet: Fleet::start(spec), sink: Sink::start(), folder: Folder::new() };
    let (processes, interval) = (contender.start(&stage), spec.interval());
    let first_round = wait_for("two scrapes of every target", || {
        sleep(Duration::from_millis(500));
        let firsts: Vec<Instant> =
            stage.fleet.scrapes().iter().map(|times| times.get(1).map(|_| times[0])).collect::<Option<_>>()?;
        Some(*firsts.iter().max()? - *firsts.iter().min()?)
    });

    let (start, before, sent_before) = (Instant::now(), Usage::of(processes[0].id()), stage.sink.bytes());
    sleep(window);
    let (end, after, sent) = (Instant::now(), Usage::of(processes[0].id()), stage.sink.bytes() - sent_before);

    let (total, since_first_scrape) = stage.fleet.freeze();
    if contender != Contender::BareFetch {
        // The fleet's counts leap, so the last of them are held until three more pages have borne them out.
        sleep(4 * interval + Duration::from_secs(3));
        let truth = if contender.sends_deltas() { since_first_scrape } else { total };
        assert_eq!(stage.sink.input_tokens(), truth, "the sink's total of input tokens is wrong");
    }

    let scrapes = stage.fleet.scrapes();
    let in_window = scrapes.iter().flat_map(|times| times.windows(2)).filter(|pair| (start..end).contains(&pair[1]));
    let gaps: Vec<Duration> = in_window.map(|pair| pair[1] - pair[0]).collect();
    let due = (spec.targets as f64 * window.div_duration_f64(interval)).max(gaps.len() as f64);
    Figures {
        cpu_a_scrape: (after.cpu - before.cpu) / gaps.len() as u32,
        peak_mebibytes: after.peak_kibibytes as f64 / 1024.0,
        bytes_a_scrape: sent / gaps.len(),
        on_time: gaps.iter().filter(|gap| **gap <= interval.mul_f64(1.1)).count() as f64 / due,
        wakeups_a_second: after.wakeups.saturating_sub(before.wakeups) as f64 / window.as_secs_f64(),
        first_round,
    }
}
