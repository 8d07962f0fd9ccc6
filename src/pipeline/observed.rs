//! What the numbers on a target's pages have shown of its engines.

use std::collections::BTreeMap;

use super::page::Page;
use super::plan::{CountedRole, Plan, Signs, Traits, TraitsByEngine};
use super::role::RoleReader;

#[derive(Default)]
pub(super) struct Observed {
    pub traits: TraitsByEngine,
    roles: BTreeMap<String, RoleReader>,
    /// Whether the counts of the last page wait until a role can be told.
    pub awaits_role: bool,
    /// Whether the last page also fits another role than the one that was read from it.
    pub is_role_in_doubt: bool,
    /// Set when a process leaves a role, until the ledger has been told.
    pub has_ended_a_role: bool,
}

impl Observed {
    /// True if the traits have changed, so that the page needs another plan, and is to be read again by that.
    pub fn read(&mut self, plan: &Plan, page: &Page) -> bool {
        let mut has_changed = false;
        self.awaits_role = false;
        self.is_role_in_doubt = false;
        for signs in &plan.signs {
            let role = self.read_role(signs, page);
            let default = Traits::default();
            let known = self.traits.get(&signs.prefix).unwrap_or(&default);
            let operation = operation(signs, page, known);
            let has_counted_omitted = signs.omitted.has_counted(page);
            let is_as_known = known.role == role
                && known.operation.as_deref() == operation
                && known.has_counted_omitted == has_counted_omitted;
            if !is_as_known {
                let traits = Traits { operation: operation.map(str::to_owned), role, has_counted_omitted };
                self.traits.insert(signs.prefix.clone(), traits);
                has_changed = true;
            }
        }
        has_changed
    }

    fn read_role(&mut self, signs: &Signs, page: &Page) -> CountedRole {
        let Some(role_signs) = &signs.role else { return CountedRole::None };
        let reading = self.roles.entry(signs.prefix.clone()).or_default().read(role_signs, page);
        self.awaits_role |= reading.must_wait;
        self.is_role_in_doubt |= reading.is_in_doubt;
        self.has_ended_a_role |= reading.ends_a_role;
        reading.role
    }
}

fn operation<'a>(signs: &'a Signs, page: &Page, known: &'a Traits) -> Option<&'a str> {
    if signs.generates.has_counted(page) {
        return None;
    }
    let served = signs.operations.iter().find(|(_, requests)| requests.has_counted(page));
    // Without a request to go by, as after a restart, the target stays what it was.
    served.map(|(name, _)| name.as_str()).or(known.operation.as_deref())
}
