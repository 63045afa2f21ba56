//! The limits that a subcommand runs under: the user's settings with the flags on top.

use clap::{Arg, ArgMatches};
use tidegate::{Gate, Limit, Limits, Scope, Settings, SettingsError};

/// The flag of a limit.
pub fn flag(limit: &Limit) -> Arg {
    Arg::new(limit.name).long(limit.flag()).value_name("VALUE").allow_negative_numbers(true)
}

pub struct Context {
    subcommand: String,
    flags: Vec<(&'static Limit, String)>,
}

impl Context {
    /// Refuses a flag that can have no effect on the subcommand.
    pub fn new(matches: &ArgMatches) -> anyhow::Result<Self> {
        let subcommand = matches.subcommand_name().unwrap_or_default().to_owned();
        let given =
            |limit: &'static Limit| Some((limit, matches.try_get_one::<String>(limit.name).ok()??.clone()));
        let flags: Vec<_> = Limits::ALL.iter().filter_map(given).collect();
        for (limit, _) in &flags {
            let admitted =
                Scope::of_subcommand(&subcommand).admit(limit.name, &format!("`tidegate {subcommand}`"));
            admitted
                .map_err(|error| SettingsError::Limit { origin: format!("--{}", limit.flag()), error })?;
        }
        tracing::debug!(subcommand, version = env!("CARGO_PKG_VERSION"), pid = std::process::id(), "started");
        Ok(Self { subcommand, flags })
    }

    /// The value of a limit's flag, if it was given.
    pub fn flag(&self, name: &str) -> Option<&str> {
        self.flags.iter().find(|(limit, _)| limit.name == name).map(|(_, value)| value.as_str())
    }

    /// The settings file, the variables and the flags.
    pub fn settings(&self) -> Result<Settings, SettingsError> {
        self.with_flags(Settings::load()?)
    }

    fn with_flags(&self, settings: Settings) -> Result<Settings, SettingsError> {
        let mut settings = settings.within(&self.subcommand);
        for (limit, value) in &self.flags {
            settings.set(limit.name, value, &format!("--{}", limit.flag()))?;
        }
        for limit in Limits::ALL {
            settings
                .origin(limit.name, None)
                .inspect(|origin| tracing::debug!(limit = limit.name, origin, "a limit is set"));
        }
        Ok(settings)
    }

    /// A gate for getting back what was cut. A host cuts while the settings are broken, so they must not stop this.
    pub fn gate_for_recall(&self) -> Result<Gate, SettingsError> {
        let settings = Settings::load().unwrap_or_else(|error| {
            crate::output::complain(&format!(
                "the default limits apply, since the settings are broken: {error}"
            ));
            Settings::default()
        });
        Ok(Gate::new(self.with_flags(settings)?.limits(Limits::default(), None)))
    }

    /// A gate with the subcommand's limits.
    pub fn gate(&self) -> Result<Gate, SettingsError> {
        Ok(Gate::new(self.settings()?.limits(Limits::default(), None)))
    }
}
