//! The limits that a subcommand runs under: the user's settings with the flags on top.

use clap::{Arg, ArgMatches};
use tidegate::{Gate, Limit, Limits, Scope, Settings, SettingsError};

/// The flag of a limit.
pub fn flag(limit: &Limit) -> Arg {
    Arg::new(limit.name).long(limit.flag()).value_name("VALUE").allow_negative_numbers(true)
}

/// The flags of the limits that have an effect on a subcommand, as `--help` shows them.
pub fn described_flags(subcommand: &str) -> impl Iterator<Item = Arg> + use<> {
    let (scope, defaults) = (Scope::of_subcommand(subcommand), Limits::default());
    Limits::ALL.iter().filter(move |limit| limit.scope.intersects(scope)).map(move |limit| {
        let help = format!("{} [default: {}]", limit.meaning.trim_end_matches('.'), limit.value(&defaults));
        flag(limit).help(help).help_heading("Limits")
    })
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
        Ok(Self { subcommand, flags })
    }

    /// The settings file, the variables and the flags.
    pub fn settings(&self) -> Result<Settings, SettingsError> {
        let mut settings = Settings::load()?.within(&self.subcommand);
        for (limit, value) in &self.flags {
            settings.set(limit.name, value, &format!("--{}", limit.flag()))?;
        }
        Ok(settings)
    }

    /// A gate with the subcommand's limits.
    pub fn gate(&self) -> Result<Gate, SettingsError> {
        Ok(Gate::new(self.settings()?.limits(Limits::default(), None)))
    }
}
