//! The limits that a subcommand runs under: the user's settings with the flags on top.

use clap::{Arg, ArgMatches};
use tidegate::{Gate, Limits, Settings, SettingsError};

/// A flag for each limit that is `wanted`, valid with every subcommand.
pub fn limit_flags(wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = Arg> {
    let defaults = Limits::default();
    Limits::ALL.iter().filter(move |limit| wanted(&limit.flag())).map(move |limit| {
        let help = format!("{} [default: {}]", limit.meaning.trim_end_matches('.'), limit.value(&defaults));
        let flag = Arg::new(limit.name).long(limit.flag()).value_name("VALUE").global(true);
        flag.allow_negative_numbers(true).help(help).help_heading("Limits")
    })
}

pub struct Context {
    matches: ArgMatches,
}

impl Context {
    pub fn new(matches: ArgMatches) -> Self {
        Self { matches }
    }

    /// The settings file, the variables and the flags.
    pub fn settings(&self) -> Result<Settings, SettingsError> {
        let mut settings = Settings::load()?;
        for limit in Limits::ALL {
            if let Ok(Some(value)) = self.matches.try_get_one::<String>(limit.name) {
                settings.set(limit.name, value, &format!("--{}", limit.flag()))?;
            }
        }
        Ok(settings)
    }

    /// A gate with the limits of this tool.
    pub fn gate(&self, tool: &str) -> Result<Gate, SettingsError> {
        Ok(Gate::new(self.settings()?.limits(Limits::default(), Some(tool))))
    }
}
