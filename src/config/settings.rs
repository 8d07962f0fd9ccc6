//! The settings that a command works with.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use etcetera::BaseStrategy;

use super::destination::{destination, style};
use super::discovery::{allocator, discovery_sources};
use super::environment::Environment;
use super::file::ConfigFile;
use super::flags::{Flags, TranslationFlags};
use super::preset::Preset;
use super::receive::receiver_config;
use super::sources::{Origin, Sources, first};
use super::targets::{TargetDefaults, targets};
use crate::input::discovery::{Allocator, Source, Target};
use crate::input::receive::{ReceiverConfig, ReceiverTranslation};
use crate::input::scrape::Limits;
use crate::output::Destination;
use crate::pipeline::ledger::ExportOptions;
use crate::pipeline::mapping::Catalog;
use crate::pipeline::plan::Options;
use crate::support::otlp::{Temporality, names};
use crate::support::yaml::{Diagnostic, Mistakes, Period, Size};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(15);
const DEFAULT_PORT: u16 = 9464;

/// All that is needed to read pages and translate them.
pub struct Translation {
    pub catalog: Arc<Catalog>,
    pub options: Options,
    pub style: ExportOptions,
    pub interval: Duration,
    pub limits: Limits,
    pub defaults: TargetDefaults,
    /// The configuration file and the mapping paths.
    pub paths: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Listen {
    pub address: SocketAddr,
    /// If not, the bridge goes on without it when the port is taken.
    pub chosen: bool,
}

pub struct Settings {
    pub translation: Translation,
    pub targets: Vec<Target>,
    /// Where to learn of more targets.
    pub sources: Vec<Source>,
    pub allocator: Option<Allocator>,
    pub destination: Destination,
    pub listen: Listen,
    pub receiver: Option<ReceiverConfig>,
    /// Under cumulative temporality the engines hold the totals, and a store that is here is only marked as out of date.
    /// Only then can this be `None`.
    pub state_dir: Option<PathBuf>,
    pub own_metrics_interval: Duration,
}

impl Translation {
    pub fn load(flags: &TranslationFlags, environment: &Environment) -> Result<Self, Mistakes> {
        let (mut sources, file) = Sources::open(flags.config.as_deref(), environment);
        let preset = Preset::chosen(&None, &file.export, &mut sources);
        let translation = Self::resolve(flags, &file, preset.as_ref(), &mut sources);
        Mistakes::check(sources.mistakes).map(|()| translation)
    }

    pub fn for_receiver(&self) -> ReceiverTranslation {
        ReceiverTranslation {
            catalog: self.catalog.clone(),
            options: self.options.clone(),
            style: self.style,
            profile: self.defaults.profile.clone(),
            resource: self.defaults.attributes().collect(),
        }
    }

    fn resolve(flags: &TranslationFlags, file: &ConfigFile, preset: Option<&Preset>, sources: &mut Sources) -> Self {
        let in_file = file.mappings.iter().map(|path| sources.folder.join(path));
        let mappings: Vec<PathBuf> = in_file.chain(flags.mappings.iter().cloned()).collect();
        let catalog = Catalog::load_what_is_right(&mappings, &mut sources.mistakes);
        let interval = flags.interval.or(file.interval).map_or(DEFAULT_INTERVAL, |interval| interval.0);

        let (scrape, usual) = (&file.scrape, Options::default());
        let options = Options {
            passthrough: flags.passthrough.or(file.passthrough).unwrap_or_default(),
            approximations: flags.approximations || file.approximations,
            max_series: scrape.max_series.unwrap_or(usual.max_series),
            max_label_length: scrape.max_label_length.map_or(usual.max_label_length, |size| size.0),
            max_buckets: file.export.max_buckets.or(preset.and_then(|preset| preset.vendor.max_buckets)),
            zero_bound: preset.is_some_and(|preset| preset.vendor.zero_bound),
            bounds: file.export.bounds.clone(),
        };
        let usual = Limits::default();
        let max_body = scrape.max_body.unwrap_or(usual.max_body);
        let limits = Limits {
            timeout: scrape.timeout.unwrap_or(Period(interval.clamp(Duration::from_secs(1), usual.timeout.0))),
            max_body,
            max_in_flight: scrape
                .max_in_flight
                .unwrap_or(Size(usual.max_in_flight.0.max(max_body.0.saturating_mul(2)))),
            gzip: scrape.gzip,
        };
        Self {
            defaults: TargetDefaults::new(&flags.target, file, &catalog, sources),
            style: style(flags.temporality, &file.export, preset, sources),
            paths: flags.config.iter().cloned().chain(mappings).collect(),
            catalog: catalog.into(),
            options,
            interval,
            limits,
        }
    }
}

impl Settings {
    pub fn load(flags: &Flags, environment: &Environment) -> Result<Self, Mistakes> {
        let (settings, _, mistakes) = Self::load_what_is_right(flags, environment);
        Mistakes::check(mistakes)?;
        settings.ok_or(Mistakes(Vec::new()))
    }

    /// Whether there are targets, places to learn of some, or a receiver.
    pub fn has_sources(&self) -> bool {
        !self.targets.is_empty() || !self.sources.is_empty() || self.receiver.is_some()
    }

    /// The settings, unless a mistake leaves no destination; the mappings; and every mistake.
    pub fn load_what_is_right(
        flags: &Flags,
        environment: &Environment,
    ) -> (Option<Self>, Arc<Catalog>, Vec<Diagnostic>) {
        let (mut sources, mut file) = Sources::open(flags.translation.config.as_deref(), environment);
        if flags.scrape_only {
            file.export = Default::default();
            file.state_dir = None;
            file.receive = Default::default();
        }
        let sources = &mut sources;
        let preset = Preset::chosen(&flags.export.vendor, &file.export, sources);
        let translation = Translation::resolve(&flags.translation, &file, preset.as_ref(), sources);
        let targets = targets(&flags.urls, &file, &translation.defaults, &translation.catalog, sources);
        let (found_in, allocator) = match flags.urls.is_empty() {
            true => {
                (discovery_sources(&file.discovery, sources), allocator(&file, translation.style.temporality, sources))
            }
            false => (Vec::new(), None),
        };
        let destination = destination(&flags.export, &file.export, preset.as_ref(), translation.style, sources);
        let listen = listen(flags, &file, sources);
        let state_dir = state_dir(flags, &file, translation.style, sources);
        let receiver = receiver_config(&flags.receive, &file.receive, sources);

        let interval = first(("--interval", &flags.translation.interval), (&["interval"], &file.interval));
        if let Some(((origin, interval), destination)) = interval.zip(destination.as_ref())
            && interval.0 < destination.resolution
        {
            let shortest = Period(destination.resolution);
            sources.report(
                &origin,
                format!("this vendor keeps one point every {shortest}, and would lose the others"),
                "scrape less often",
            );
        }
        let own_metrics_interval = environment.own_metrics_interval().unwrap_or(Duration::from_secs(60));
        let catalog = translation.catalog.clone();
        let complete = |destination| Self {
            translation,
            targets,
            sources: found_in,
            allocator,
            destination,
            listen,
            receiver,
            state_dir,
            own_metrics_interval,
        };
        (destination.map(complete), catalog, std::mem::take(&mut sources.mistakes))
    }
}

fn listen(flags: &Flags, file: &ConfigFile, sources: &mut Sources) -> Listen {
    let given = first(("--listen", &flags.listen), (&["listen"], &file.listen));
    let chosen = given.and_then(|(origin, text)| sources.socket_address(&origin, &text));
    Listen { address: chosen.unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into()), chosen: chosen.is_some() }
}

fn state_dir(flags: &Flags, file: &ConfigFile, style: ExportOptions, sources: &mut Sources) -> Option<PathBuf> {
    let given = flags.state_dir.clone().or(file.state_dir.as_ref().map(|folder| sources.folder.join(folder)));
    if given.is_some() {
        return given;
    }
    let platform =
        etcetera::base_strategy::choose_native_strategy().map_err(|_| "there is no home folder to keep state in");
    let platform = match style.temporality {
        Temporality::Cumulative => platform.ok()?,
        Temporality::Delta => sources.accept(&Origin::named("delta temporality"), platform, "give --state-dir")?,
    };
    Some(platform.state_dir().unwrap_or_else(|| platform.data_dir()).join(names::PRODUCT))
}
