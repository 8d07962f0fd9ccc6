//! `genai-bridge top`, and the same view on the demo's fleet.

use std::io::Write;
use std::time::Duration;

use anyhow::ensure;
use clap::{Arg, Args};

use super::Output;
use crate::commands::top::{self, Column, Listing, Session};
use crate::config::{Environment, ExportFlags, Flags, Settings};
use crate::support::yaml::Period;

const INTERVAL: Duration = Duration::from_secs(2);
const WINDOW: Duration = Duration::from_secs(60);
const WINDOW_ONCE: Duration = Duration::from_secs(10);
/// With fewer, a sliding window would at times hold no two scrapes of a target.
const FEWEST_INTERVALS: u32 = 3;

#[derive(Args)]
#[command(mut_args = adapt)]
pub(super) struct Arguments {
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    view: View,
}

#[derive(Args)]
struct View {
    /// The time that rates and percentiles cover [default: 1m, or 10s with --once]
    #[arg(long, value_name = "TIME")]
    window: Option<Period>,
    /// The column to sort by; latencies sort by p95 [default: name]
    #[arg(long, ignore_case = true, value_name = "COLUMN")]
    sort: Option<Column>,
    /// Show only rows with all these words in their target, model, engine or role
    #[arg(long, value_name = "WORDS")]
    filter: Option<String>,
    /// Watch for one window, print the figures and end
    #[arg(long)]
    once: bool,
    /// What --once prints [default: table]
    #[arg(long, short, ignore_case = true, requires = "once")]
    output: Option<Output>,
}

#[derive(Args)]
#[command(mut_group("View", |view| view.requires("top")))]
pub(super) struct DemoArguments {
    /// Show a simulated fleet in the live view of `top`
    #[arg(long)]
    pub top: bool,
    /// How many servers that fleet has
    #[arg(long, requires = "top", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=5000))]
    servers: u16,
    #[command(flatten)]
    view: View,
}

/// The flags of `run` are all taken, so that its command line works here, but only those that matter are offered.
fn adapt(flag: Arg) -> Arg {
    let for_export = ExportFlags::augment_args(clap::Command::new(""));
    match flag.get_id().as_str() {
        "interval" => {
            flag.help("The time between two scrapes of one target [default: 2s; with --config, as for `run`]")
        }
        "state_dir" | "listen" | "receive" | "temporality" | "passthrough" => flag.hide(true),
        id if for_export.get_arguments().any(|each| each.get_id() == id) => flag.hide(true),
        _ => flag,
    }
}

pub(super) async fn run(Arguments { flags, view }: Arguments, out: &mut impl Write) -> anyhow::Result<()> {
    let settings = load(flags, &Environment::of_process())?;
    ensure!(
        settings.has_sources(),
        "there is nothing to watch; give an address, as in `genai-bridge top localhost:8000`, or a file for --config"
    );
    watch(settings, view, out).await
}

pub(super) async fn demo(arguments: DemoArguments, out: &mut impl Write) -> anyhow::Result<()> {
    let (names, urls): (Vec<_>, _) =
        crate::commands::demo::serve_fleet(arguments.servers.into()).await?.into_iter().unzip();
    let mut settings = load(Flags { urls, ..Flags::default() }, &Environment::default())?;
    settings.targets.iter_mut().zip(names).for_each(|(target, name)| target.identity.id = name);
    watch(settings, arguments.view, out).await
}

fn load(mut flags: Flags, environment: &Environment) -> anyhow::Result<Settings> {
    (flags.export, flags.state_dir, flags.listen, flags.receive, flags.translation.temporality) = Default::default();
    flags.scrape_only = true;
    let mut settings = Settings::load(&flags, environment)?;
    // Set afterwards, so that the timeout stays that of `run`: a server that is slow to answer is worth watching.
    if flags.translation.config.is_none() && flags.translation.interval.is_none() {
        settings.translation.interval = INTERVAL;
    }
    Ok(settings)
}

async fn watch(settings: Settings, view: View, out: &mut impl Write) -> anyhow::Result<()> {
    super::raise_open_file_limit();
    let listing = Listing::new(view.sort.unwrap_or_default(), view.filter.unwrap_or_default());
    let (interval, window) = (settings.translation.interval, view.window.map(|window| window.0));
    if !view.once {
        let shortest = interval * FEWEST_INTERVALS;
        let window = window.unwrap_or(WINDOW.max(shortest));
        ensure!(
            window >= shortest,
            "--window is too short for a scrape every {}; give {} or more, or lower --interval",
            Period(interval),
            Period(shortest)
        );
        return top::show(Session::start(settings, Some(window)), listing).await;
    }
    let snapshot = Session::start(settings, None).measure(window.unwrap_or(WINDOW_ONCE)).await?;
    match view.output.unwrap_or_default() {
        Output::Table => writeln!(out, "{}", top::tables(&snapshot, &listing))?,
        Output::Json => writeln!(out, "{:#}", top::json(&snapshot, &listing))?,
    }
    ensure!(snapshot.up > 0, "no target answered; see the warnings above");
    Ok(())
}
