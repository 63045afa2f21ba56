//! No dead limits: each one is driven until it fires, through every subcommand that accepts it, as a flag and from
//! that subcommand's table. Which those are comes from the limits' own definitions.

mod drivers;
mod probes;
#[path = "../tools/session.rs"]
mod session;

use tidegate::{Limits, Scope};

use drivers::{Bench, Setting};

fn every_limit_fires_in(subcommand: &str) {
    let scope = Scope::of_subcommand(subcommand);
    let (accepted, refused): (Vec<_>, Vec<_>) =
        Limits::ALL.iter().partition(|limit| limit.scope.intersects(scope));
    for limit in accepted {
        let probe = probes::of(limit.name, subcommand);
        let flag = Setting::Flag(format!("--{}={}", limit.flag(), probe.value));
        let table = Setting::File(format!("[tools.{subcommand}]\n{} = \"{}\"\n", limit.name, probe.value));
        std::thread::scope(|threads| {
            for (setting, fires) in [(Setting::Default, false), (flag, true), (table, true)] {
                let probe = &probe;
                threads.spawn(move || {
                    let seen = Bench::new(subcommand, probe.flags, &setting).drive(&probe.job);
                    let fired = seen.contains(probe.sign) == probe.sign_means_fired;
                    assert_eq!(fired, fires, "{subcommand}, {}, {setting:?}: {seen:.1500}", limit.name);
                });
            }
        });
    }
    for limit in refused {
        let flag = Setting::Flag(format!("--{}={}", limit.flag(), limit.value(&Limits::default())));
        let refusal = Bench::new(subcommand, "", &flag).refusal();
        assert!(
            refusal.contains(&format!("{} has no effect on `tidegate {subcommand}`", limit.name)),
            "{refusal}"
        );
    }
}

macro_rules! subcommands {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            every_limit_fires_in(stringify!($name));
        }
    )*};
}

subcommands!(run cap recall read search list saved purge report mcp proxy agent);

#[test]
fn an_entry_without_effect_is_reported_and_voids_no_other() {
    let file =
        "[tools.cap]\nmax_children = 3\nmax_output_tokens = 150\n[tools.agnet]\nmax_output_tokens = 150\n";
    let setting = Setting::File(file.to_owned());
    assert!(Bench::new("cap", "", &setting).drive(&drivers::Job::Flood).contains("truncated: true"));
    for subcommand in ["limits", "doctor"] {
        let said = Bench::new(subcommand, "", &setting).output(&[]);
        assert!(said.contains("[tools.cap]: max_children has no effect on `cap`"), "{said}");
        assert!(said.contains("[tools.agnet] is no subcommand or tool"), "{said}");
    }
}

#[test]
fn a_tools_table_beats_its_subcommands_and_spawn_has_one() {
    let file = "[tools.exec]\nmax_output_tokens = 10000\n[tools.mcp]\nmax_output_tokens = 150\n";
    assert!(
        !Bench::new("mcp", "", &Setting::File(file.to_owned()))
            .drive(&drivers::Job::Flood)
            .contains("truncated")
    );
    for (file, cut) in [("", false), ("[tools.spawn]\nmax_output_tokens = 150\n", true)] {
        let seen = Bench::new("agent", "", &Setting::File(file.to_owned()))
            .drive(&drivers::Job::Model(probes::wordy_child));
        assert_eq!(seen.contains("[tidegate truncated"), cut, "{seen:.500}");
    }
}
