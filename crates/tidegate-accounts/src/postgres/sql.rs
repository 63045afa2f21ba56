//! The schema and the statements. Times are milliseconds since 1970 by the server's clock.

pub const VERSION: i32 = 1;

macro_rules! now {
    () => {
        "(SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint)"
    };
}

/// The tables go where the `search_path` says. Processes that start together take turns.
pub const CREATE: &str = "
    DO $$ BEGIN
        IF to_regclass('tidegate_schema') IS NOT NULL THEN RETURN; END IF;
        PERFORM pg_advisory_xact_lock(hashtextextended('tidegate_schema', 1));
        CREATE TABLE IF NOT EXISTS tidegate_schema (version integer NOT NULL, swept bigint NOT NULL);
        IF EXISTS (SELECT FROM tidegate_schema) THEN RETURN; END IF;
        INSERT INTO tidegate_schema VALUES (1, extract(epoch FROM now()) * 1000);
        CREATE TABLE tidegate_runs (
            id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text NOT NULL UNIQUE, used bigint NOT NULL,
            expires bigint NOT NULL, events bigint NOT NULL, state bytea NOT NULL
        ) WITH (fillfactor = 50, toast_tuple_target = 8160);
        ALTER TABLE tidegate_runs ALTER state SET STORAGE EXTERNAL;
        CREATE TABLE tidegate_events (
            run bigint REFERENCES tidegate_runs ON DELETE CASCADE, place bigint, event bytea NOT NULL,
            PRIMARY KEY (run, place)
        );
        CREATE TABLE tidegate_results (key bytea PRIMARY KEY, expires bigint NOT NULL, result bytea NOT NULL);
        CREATE INDEX ON tidegate_results (expires);
    END $$";

/// Gives the version, and the time since the last sweep.
pub const READ_VERSION: &str = concat!("SELECT version, ", now!(), " - swept FROM tidegate_schema");

/// A client that freezes or vanishes inside a transaction loses its lock before the others give up on it.
pub const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '4s'; SET LOCAL lock_timeout = '5s'";

/// Unlike a lock on the row, it serves for a run that is new, and writes nothing.
pub const LOCK: &str = "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))";

pub const READ_RUN: &str = concat!(
    "SELECT now, state, expires FROM ",
    now!(),
    " AS clock (now) LEFT JOIN tidegate_runs ON name = $1"
);

pub const DELETE_RUN: &str = "DELETE FROM tidegate_runs WHERE name = $1";

/// Takes the name, the time, the expiry, the events and the state.
pub const WRITE_RUN: &str = "
    WITH run AS (
        INSERT INTO tidegate_runs AS old (name, used, expires, events, state)
        VALUES ($1, $2, $3, cardinality($4::bytea[]), $5)
        ON CONFLICT (name) DO UPDATE SET used = $2, expires = $3, events = old.events + excluded.events, state = $5
        RETURNING id, events - cardinality($4::bytea[]) AS first
    )
    INSERT INTO tidegate_events
    SELECT id, first + number - 1, event FROM run, unnest($4::bytea[]) WITH ORDINALITY AS new (event, number)";

/// Takes the keys, the time that they must still last, and the time that they are given if they would not.
pub const RECALL: &str = concat!(
    "WITH clock (now) AS ",
    now!(),
    ", found AS (SELECT key, expires, result FROM tidegate_results WHERE key = ANY ($1) AND expires > (TABLE clock)),
    refreshed AS (
        UPDATE tidegate_results SET expires = (TABLE clock) + $3 WHERE key = ANY (ARRAY(
            SELECT key FROM tidegate_results
            WHERE key = ANY (ARRAY(SELECT key FROM found WHERE expires < (TABLE clock) + $2)) FOR UPDATE SKIP LOCKED
        ))
    )
    SELECT key, result FROM found"
);

/// Takes the keys, the results, the expiry and the time.
pub const REMEMBER: &str = "
    INSERT INTO tidegate_results AS old
    SELECT key, $3, result FROM unnest($1::bytea[], $2::bytea[]) AS new (key, result)
    ON CONFLICT (key) DO UPDATE SET expires = $3, result = excluded.result WHERE old.expires <= $4";

pub const EVENTS: &str = concat!(
    "SELECT event FROM tidegate_events WHERE run = (SELECT id FROM tidegate_runs WHERE name = $1 AND expires > ",
    now!(),
    ") AND place >= $2 ORDER BY place LIMIT $3"
);

pub const RUNS: &str = concat!(
    "SELECT name, used FROM tidegate_runs WHERE expires > ",
    now!(),
    " ORDER BY used DESC, id DESC LIMIT $1"
);

/// Of all processes, only one sweeps in each interval, which it takes.
pub const SWEEP: &str = concat!(
    "WITH due AS (
        UPDATE tidegate_schema SET swept = ",
    now!(),
    " WHERE ctid = (SELECT ctid FROM tidegate_schema WHERE swept + $1 < ",
    now!(),
    " FOR UPDATE SKIP LOCKED) RETURNING swept
    ), runs AS (DELETE FROM tidegate_runs WHERE EXISTS (TABLE due) AND expires <= (TABLE due))
    DELETE FROM tidegate_results WHERE EXISTS (TABLE due) AND expires <= (TABLE due)"
);
