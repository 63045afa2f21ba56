//! `tidegate recall` as a host's command.

use std::sync::Arc;

use tidegate::{Gate, Home, Store, Tokenizer, Tokens, count_newlines};

use crate::hosts::{SHELL_TABLE, own_settings, variable};
use crate::setup::HostSettings;
use crate::{Host, Places, with_sandboxes};

/// The gate for `tidegate recall`. Inside a host, its answer is small enough not to be cut again, and its notices
/// work there.
pub fn for_recall(gate: &Gate) -> Gate {
    let is_inside = |host: &Host| {
        variable(host.adapter().command_variable()).is_some()
            && Places::of_user().is_ok_and(|places| places.scripts.join(host.name()).is_dir())
    };
    // One host can start another, and then both variables are set.
    let hosts = Host::ALL.into_iter().filter(is_inside);
    hosts.fold(gate.clone(), within).with_store(Store::in_home(with_sandboxes(&Home::default())))
}

fn within(gate: Gate, host: Host) -> Gate {
    let shell = host.gate(&own_settings(), SHELL_TABLE);
    let cap = host.adapter().cap(&HostSettings::of_user(host));
    let mut limits = gate.limits().clone();
    let tokens = limits.max_output_tokens.min(shell.limits().max_output_tokens);
    limits.max_output_tokens = tokens;
    limits.max_output_bytes = limits.max_output_bytes.min(cap.room(shell.limits()).bytes);
    if let Some(most_lines) = cap.room_for_lines() {
        // Priced so that the most lines cost the most tokens.
        let by_text = limits.tokenizer.clone();
        let by_lines =
            move |text: &str| count_newlines(text.as_bytes()).saturating_mul(tokens.0).div_ceil(most_lines);
        limits.tokenizer =
            Tokenizer::Custom(Arc::new(move |text: &str| by_text.count(text).max(Tokens(by_lines(text)))));
    }
    host.adopt(&gate.with_limits(limits))
}

/// Whether shell text runs `tidegate recall`.
pub(crate) fn is_recall(text: &str) -> bool {
    text.split("tidegate")
        .skip(1)
        .any(|rest| rest.trim_start_matches(['\'', '"', '\\']).starts_with(" recall "))
}
