//! Saving and recalling.

use tidegate::{Bytes, Gate, Limits, Store};

use crate::bench::{Bench, figure, goal, medians, ms, succeed};
use crate::inputs;

pub fn recall(bench: &Bench) {
    let (input, gate) =
        (bench.folder().join("input"), Gate::default().with_store(Store::at(bench.folder().join("store"))));
    inputs::write(&input, 200_000_000, "", inputs::plain);
    let id = gate.cap_reader(std::fs::File::open(&input).unwrap()).unwrap().id().unwrap().to_owned();
    let [floor] = medians(3, || (), |_| succeed(&mut bench.shell("rg -n case_3000000 input")));
    figure("200 MB: rg, for a rare word", ms(floor), "ms");
    for selector in
        ["--grep case_3000000", "--grep ok", "--lines 1:20", "--lines 3000000:", "--tail 20", "--raw"]
    {
        let text = format!("$TIDEGATE recall {id} {selector}");
        let [time] = medians(3, || (), |_| succeed(&mut bench.shell(&text)));
        goal(
            &format!("200 MB: recall {selector}: {:.1} ms; memory", ms(time)),
            bench.peak_mb(&text),
            32.0,
            "MB",
        );
    }
}

pub fn full(bench: &Bench) {
    inputs::write(&bench.folder().join("input"), 100_000, "", inputs::plain);
    let limits = Limits { store_quota: Bytes(100_000_000), ..Limits::default() };
    let gate = Gate::new(limits).with_store(Store::at(bench.folder().join("full")));
    (0..13_000).for_each(|_| drop(gate.save([b'x'; 5000])));
    let texts = ["$TIDEGATE cap input", "TIDEGATE_HOME=full $TIDEGATE cap --store-quota 100MB input"];
    // Sums of a hundred, so that the sweeps are in them.
    let [empty, full] =
        medians(3, || (), |which| (0..100).for_each(|_| succeed(&mut bench.shell(texts[which]))));
    figure("cutting and saving 100 KB, the store nearly empty", ms(empty) / 100.0, "ms");
    figure("the same, the store full with 12,000 outputs", ms(full) / 100.0, "ms");
}
