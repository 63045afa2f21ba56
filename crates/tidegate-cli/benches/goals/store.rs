//! Saving and recalling.

use tidegate::{Bytes, Gate, Limits, Store};

use crate::bench::{Bench, figure, goal, medians, ms, succeed};
use crate::inputs;

pub fn recall(bench: &Bench) {
    let (input, gate) =
        (bench.folder().join("input"), Gate::default().with_store(Store::at(bench.folder().join("store"))));
    let measure = |size: &str, peers: &[&str], selectors: &[&str]| {
        let id = gate.cap_reader(std::fs::File::open(&input).unwrap()).unwrap().id().unwrap().to_owned();
        for peer in peers {
            let [time] = medians(3, || (), |_| succeed(&mut bench.shell(peer)));
            figure(&format!("{size}: {peer}"), ms(time), "ms");
        }
        for selector in selectors {
            let text = format!("$TIDEGATE recall {id} {selector}");
            let [time] = medians(5, || (), |_| succeed(&mut bench.shell(&text)));
            goal(
                &format!("{size}: recall {selector}: {:.1} ms; memory", ms(time)),
                bench.peak_mb(&text),
                32.0,
                "MB",
            );
        }
    };
    inputs::write(&input, 200_000_000, "", inputs::plain);
    let selectors = [
        "--grep case_3000000",
        "--grep case_3000000 -B 5 -A 20",
        "--grep ok",
        "--head 20 -n",
        "--lines 3000000:",
        "--tail 20",
        "--raw",
    ];
    measure(
        "200 MB",
        &["rg -n case_3000000 input", "rg -n -B 5 -A 20 case_3000000 input", "rg -c ok input"],
        &selectors,
    );

    for (size, count) in [("200 KB", 2_000), ("100 MB", 1_000_000)] {
        let log: String =
            (0..count).map(|n| format!("test suite::module_{}::case_{n} ... ok\n", n % 97)).collect();
        let rows: Vec<_> =
            (0..count).map(|n| format!(r#"{{"id":{n},"name":"case_{n}","status":"passed"}}"#)).collect();
        std::fs::write(&input, format!(r#"{{"log":{log:?},"rows":[{}]}}"#, rows.join(","))).unwrap();
        let peers = ["jq -r .log input | rg -n case_1999", "jq -c '.rows[]' input | rg -n case_1999"];
        let selectors = ["log --grep case_1999", "log --tail 20", "log --head 20", "rows --grep case_1999"];
        let selectors = selectors.map(|selector| format!("--pointer /{selector}"));
        measure(&format!("{size} of JSON"), &peers, &selectors.each_ref().map(String::as_str));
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

/// Needs the S3 server of `.ci/servers`.
pub fn shared(bench: &Bench) {
    let [Ok(endpoint), Ok(key), Ok(secret)] = ["TEST_S3", "TEST_S3_KEY", "TEST_S3_SECRET"].map(std::env::var)
    else {
        return println!("skipped: run it under .ci/servers");
    };
    let store = format!(
        "TIDEGATE_STORE=s3://tidegate-test/bench AWS_ENDPOINT_URL={endpoint} AWS_ACCESS_KEY_ID={key} \
         AWS_SECRET_ACCESS_KEY={secret}"
    );
    let input = bench.folder().join("input");
    let texts = ["", &store].map(|store| format!("{store} $TIDEGATE cap --json input >result"));
    let result = || {
        serde_json::from_slice::<serde_json::Value>(&std::fs::read(bench.folder().join("result")).unwrap())
    };
    let sizes = [
        ("1 KB, which fits", 1000, 41),
        ("100 KB", 100_000, 41),
        ("2 MB", 2_000_000, 21),
        ("200 MB", 200_000_000, 3),
    ];
    for (size, bytes, rounds) in sizes {
        inputs::write(&input, bytes, "", inputs::plain);
        let [local, shared] = medians(
            rounds,
            || (),
            |which| {
                succeed(&mut bench.shell(&texts[which]));
                assert!(result().unwrap()["cuts"][0]["local"].is_null(), "the store has failed");
            },
        );
        figure(&format!("cap {size}: local"), ms(local), "ms");
        figure(&format!("cap {size}: shared"), ms(shared), "ms");
    }
    goal("cap 200 MB: shared; memory", bench.peak_mb(&texts[1]), 32.0, "MB");

    let id = result().unwrap()["cuts"][0]["id"].as_str().unwrap().to_owned();
    for selector in
        ["--lines 2000000:2000020", "--tail 20", "--bytes 99000000:99004000", "--grep case_3000000"]
    {
        let text = format!("{store} TIDEGATE_HOME=elsewhere $TIDEGATE recall {id} {selector}");
        let [time] = medians(5, || (), |_| succeed(&mut bench.shell(&text)));
        goal(&format!("elsewhere: {selector}: {:.1} ms; memory", ms(time)), bench.peak_mb(&text), 32.0, "MB");
    }
    succeed(&mut bench.shell(&format!("{store} $TIDEGATE purge")));
}
