//! `tidegate completions` and `tidegate man`, both made from the definitions behind `--help`.

use std::fs;
use std::path::PathBuf;

use anyhow::Context as _;
use clap::Command;
use clap_complete::Shell;

use crate::output;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell that is to load it
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn execute(self, mut command: Command) -> anyhow::Result<u8> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "tidegate", &mut script);
        output::print(&String::from_utf8(script)?).map(|()| 0)
    }
}

#[derive(clap::Args)]
pub struct Man {
    /// Write tidegate.1 and a page for each subcommand into this folder, such as ~/.local/share/man/man1
    dir: Option<PathBuf>,
}

impl Man {
    pub fn execute(self, command: Command) -> anyhow::Result<u8> {
        let command = command.disable_help_subcommand(true);
        if let Some(dir) = self.dir {
            fs::create_dir_all(&dir)
                .and_then(|()| clap_mangen::generate_to(command, &dir))
                .with_context(|| format!("cannot write the man pages to {}", dir.display()))?;
            return Ok(0);
        }
        let mut page = Vec::new();
        clap_mangen::Man::new(command).render(&mut page)?;
        output::print(&String::from_utf8(page)?).map(|()| 0)
    }
}
