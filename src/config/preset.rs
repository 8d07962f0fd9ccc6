//! The vendor preset that the user chose.

use super::file::ExportSection;
use super::sources::{Origin, Sources, first};
use super::vendors::{Vendor, vendors};
use crate::support::text::suggestion;

pub(super) struct Preset {
    pub name: String,
    pub origin: Origin,
    pub vendor: Vendor,
}

impl Preset {
    pub fn chosen(flag: &Option<String>, file: &ExportSection, sources: &mut Sources) -> Option<Self> {
        let (origin, given) = first(("--vendor", flag), (&["export", "vendor"], &file.vendor))?;
        let mut all = sources.accept(&origin, vendors(), "report this as a bug")?;
        let bare = |name: &str| name.to_lowercase().replace([' ', '-', '_'], "");
        let found =
            all.keys().position(|name| bare(name) == bare(&given)).and_then(|index| all.shift_remove_index(index));
        if found.is_none() {
            sources.report(
                &origin,
                format!("unknown vendor `{given}`"),
                suggestion(&given, all.keys().map(String::as_str)),
            );
        }
        found.map(|(name, vendor)| Self { name, origin, vendor })
    }

    pub fn endpoint(&self, site: Option<(Origin, String)>, sources: &mut Sources) -> Option<(Origin, String)> {
        let template = self.vendor.endpoint.as_ref()?;
        let Some(about) = &self.vendor.site else { return Some((self.origin.clone(), template.clone())) };
        let (origin, site) = site.or(about.default.clone().map(|site| (self.origin.clone(), site)))?;
        if !site.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '-') {
            sources.report(
                &origin,
                "the site is not part of a host name",
                format!("give {}, or use --endpoint", about.means),
            );
        }
        Some((origin, template.replace("{site}", &site)))
    }
}
