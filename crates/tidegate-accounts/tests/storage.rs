//! What every storage must do. The embedded one is always tried, and PostgreSQL when `TEST_POSTGRES` names a server.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use tidegate::Home;
use tidegate_accounts::{Accounts, AccountsError, Embedded, Run};

const WEEK: Duration = Duration::from_secs(7 * 86_400);

type Opener<'a> = &'a (dyn Fn(Duration) -> Arc<dyn Accounts> + Sync);

/// `test` gets a way to open the same empty storage again and again.
fn on_each_storage(test: impl Fn(Opener)) {
    let folder = tempfile::tempdir().unwrap();
    test(&|keep| Arc::new(Embedded::open(&Home::at(folder.path()), keep).unwrap()));
    if let Some(schema) = Schema::new() {
        test(&|keep| schema.open(keep));
    }
}

/// An empty schema on the test server.
struct Schema {
    url: String,
}

impl Schema {
    fn new() -> Option<Self> {
        let server = std::env::var("TEST_POSTGRES").ok().filter(|_| cfg!(feature = "postgres"))?;
        let name = format!("test_{}", getrandom::u64().unwrap());
        let schema = Self { url: format!("{server}?options=-csearch_path%3D{name}") };
        schema.ask(&format!("CREATE SCHEMA {name}"));
        Some(schema)
    }

    fn ask(&self, sql: &str) -> String {
        let output = std::process::Command::new("psql").args([&self.url, "-XqAtc", sql]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    fn open(&self, store_keep: Duration) -> Arc<dyn Accounts> {
        let mut limits = tidegate::Limits { store_keep, ..Default::default() };
        // Each is to have connections of its own, as another process would.
        limits
            .set("accounts", &format!("{}&application_name={}", self.url, getrandom::u64().unwrap()))
            .unwrap();
        tidegate_accounts::open(&limits).unwrap()
    }
}

/// Leaves a run, an event and a result that have expired, and one of each that has not.
fn leave_old_and_new(open: Opener) {
    for (keep, key) in [(WEEK, 1), (Duration::from_millis(1), 2)] {
        let work = |run: &mut Run| {
            run.remember([key; 32], "text");
            run.log(&key)
        };
        Run::update(&*open(keep), &key.to_string(), &[], work).unwrap();
    }
    std::thread::sleep(Duration::from_millis(10));
}

const ROWS: &str =
    "SELECT (SELECT count(*) FROM @runs) + (SELECT count(*) FROM @events) + (SELECT count(*) FROM @results)";

fn count_up(accounts: &dyn Accounts, name: &str) -> u64 {
    let work = |run: &mut Run| {
        let count = run.own::<u64>()? + 1;
        run.set_own(&count)?;
        run.log(&count).map(|()| count)
    };
    Run::update(accounts, name, &[], work).unwrap()
}

#[test]
fn no_change_is_lost_among_those_that_start_together() {
    on_each_storage(|open| {
        std::thread::scope(|threads| {
            for _ in 0..6 {
                threads.spawn(|| {
                    let accounts = open(WEEK);
                    (0..25).for_each(|_| _ = count_up(&*accounts, "it's \"a\" run; --"));
                });
            }
        });
        let (accounts, all) = (open(WEEK), Vec::from_iter((1..=150).map(|n| n.to_string())));
        assert_eq!(accounts.events("it's \"a\" run; --", 0, 1000).unwrap(), all);
        assert_eq!(accounts.events("it's \"a\" run; --", 10, 2).unwrap(), ["11", "12"]);
        assert_eq!(count_up(&*accounts, "another"), 1);
        assert_eq!(accounts.runs(1).unwrap()[0].0, "another");
    });
}

#[test]
fn work_that_fails_and_a_read_store_nothing() {
    on_each_storage(|open| {
        let accounts = open(WEEK);
        let failed = Run::update(&*accounts, "run", &[], |run| {
            run.remember([1; 32], "text");
            run.log(&1)?;
            Err::<(), _>(AccountsError::Newer(9))
        });
        assert!(failed.is_err() && Run::read(&*accounts, "run").unwrap().is_none());
        assert_eq!((accounts.recall(&[[1; 32]]).unwrap(), accounts.runs(9).unwrap()), (vec![None], vec![]));
    });
}

#[test]
fn the_first_result_under_a_key_stays_for_all_runs() {
    on_each_storage(|open| {
        let remember = |name, text: &str| {
            let work = |run: &mut Run| {
                run.remember([1; 32], text);
                run.remember([1; 32], "twice");
                Ok::<_, AccountsError>(run.remembered.clone())
            };
            Run::update(&*open(WEEK), name, &[[2; 32], [1; 32]], work).unwrap()
        };
        let first = Some(b"first\0".to_vec());
        assert_eq!(remember("a", "first\0"), [None, None]);
        assert_eq!(remember("b", "second"), [None, first.clone()]);
        assert_eq!(open(WEEK).recall(&[[1; 32], [2; 32], [1; 32]]).unwrap(), [first.clone(), None, first]);
    });
}

#[test]
fn what_is_unused_expires_and_a_recall_is_a_use() {
    on_each_storage(|open| {
        let (brief, lasting) = (open(Duration::from_secs(2)), open(WEEK));
        let work = |run: &mut Run| {
            run.remember([1; 32], "used");
            run.remember([2; 32], "unused");
            run.set_own(&7).and(run.log(&7))
        };
        Run::update(&*brief, "run", &[], work).unwrap();
        assert!(lasting.recall(&[[1; 32]]).unwrap()[0].is_some());
        std::thread::sleep(Duration::from_millis(2200));
        assert_eq!(lasting.recall(&[[1; 32], [2; 32]]).unwrap(), [Some(b"used".to_vec()), None]);
        assert_eq!((lasting.runs(9).unwrap(), lasting.events("run", 0, 9).unwrap()), (vec![], vec![]));
        assert_eq!(count_up(&*lasting, "run"), 1);
        assert_eq!(lasting.events("run", 0, 9).unwrap(), ["1"]);
    });
}

#[test]
fn the_embedded_files_are_private_and_a_later_version_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(folder.path());
    let accounts = Embedded::open(&home, WEEK).unwrap();
    count_up(&accounts, "run");
    let files: Vec<_> = folder.path().join("accounts").read_dir().unwrap().map(Result::unwrap).collect();
    let modes: Vec<_> =
        files.iter().map(|file| file.metadata().unwrap().permissions().mode() & 0o777).collect();
    assert_eq!(modes, [0o600; 3]);

    let file = rusqlite::Connection::open(folder.path().join("accounts/accounts.db")).unwrap();
    file.execute("UPDATE runs SET state = ?", [br#"{"version": 3}"#]).unwrap();
    assert!(matches!(Run::read(&accounts, "run"), Err(AccountsError::Newer(3))));
    file.pragma_update(None, "user_version", 2).unwrap();
    assert!(matches!(Embedded::open(&home, WEEK), Err(AccountsError::Newer(2))));
}

#[test]
fn embedded_rows_that_have_expired_are_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let open =
        |keep| -> Arc<dyn Accounts> { Arc::new(Embedded::open(&Home::at(folder.path()), keep).unwrap()) };
    leave_old_and_new(&open);
    open(WEEK).runs(1).unwrap();
    let file = rusqlite::Connection::open(folder.path().join("accounts/accounts.db")).unwrap();
    assert_eq!(file.query_row(&ROWS.replace('@', ""), [], |row| row.get(0)), Ok(3));
}

#[test]
#[ignore = "needs .ci/servers"]
fn a_database_is_swept_survives_lost_connections_and_is_left_alone_at_a_later_version() {
    let schema = Schema::new().unwrap();
    leave_old_and_new(&|keep| schema.open(keep));
    schema.ask("UPDATE tidegate_schema SET swept = 0");
    let accounts = schema.open(WEEK);
    Run::read(&*accounts, "1").unwrap();
    assert!((0..600).any(|_| schema.ask(&ROWS.replace('@', "tidegate_")) == "3"));

    // A client that freezes inside a transaction is cut off, and what it then writes is not stored.
    std::thread::scope(|threads| {
        let frozen = Run::update(&*accounts, "run", &[], |run| {
            let other = threads.spawn(|| (0..9).any(|_| Run::read(&*accounts, "run").is_ok()));
            assert!(other.join().unwrap());
            run.set_own(&99)
        });
        assert!(frozen.unwrap_err().may_pass());
    });
    assert_eq!(count_up(&*accounts, "run"), 1);

    schema.ask("UPDATE tidegate_schema SET version = 2");
    assert!(matches!(schema.open(WEEK).runs(1), Err(AccountsError::Newer(2))));
}
