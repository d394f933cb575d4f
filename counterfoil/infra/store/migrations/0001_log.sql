-- The eventsourcing library's event table. Positions are assigned under the append lock
-- rather than by a sequence, which would leave gaps.
CREATE TABLE counterfoil_events (
    notification_id bigint PRIMARY KEY,
    originator_version bigint NOT NULL,
    originator_id uuid NOT NULL,
    topic text NOT NULL,
    state bytea NOT NULL,
    UNIQUE (originator_id, originator_version)
);

CREATE FUNCTION counterfoil_refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is append-only: % is refused', TG_TABLE_NAME, TG_OP;
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON counterfoil_events
    FOR EACH STATEMENT EXECUTE FUNCTION counterfoil_refuse_change();

CREATE TABLE counterfoil_private_parts (
    position bigint PRIMARY KEY,
    part bytea NOT NULL
);

-- One row: where the last commit ended, and the server's HMAC of that head.
CREATE TABLE counterfoil_head (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    position bigint NOT NULL,
    mac bytea NOT NULL
);
INSERT INTO counterfoil_head (position, mac) VALUES (0, '');

-- Half-empty pages let a busy wallet's row be rewritten without touching the index.
CREATE TABLE counterfoil_snapshots (
    key text COLLATE "C" PRIMARY KEY,
    state text NOT NULL
) WITH (fillfactor = 50);

CREATE TABLE counterfoil_idempotency (
    key uuid PRIMARY KEY,
    fingerprint bigint NOT NULL,
    first bigint NOT NULL,
    last bigint NOT NULL,
    at timestamptz NOT NULL
);

-- Password hashes and the like: what must commit with an event, but never enter the log.
CREATE TABLE counterfoil_credentials (
    name text COLLATE "C" PRIMARY KEY,
    value text NOT NULL
);

-- The one clock that every process goes by. A test may replace it.
CREATE FUNCTION counterfoil_now() RETURNS timestamptz LANGUAGE sql RETURN clock_timestamp();

-- Takes the append lock and only then reads, which one plain statement cannot do: its
-- snapshot would be older than the lock.
CREATE FUNCTION counterfoil_lock_head(
    keys uuid[], OUT last_position bigint, OUT last_record bytea, OUT head_mac bytea,
    OUT clock timestamptz, OUT used_keys text
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock('counterfoil_events'::regclass::oid::bigint);
    SELECT notification_id, state INTO last_position, last_record
        FROM counterfoil_events ORDER BY notification_id DESC LIMIT 1;
    SELECT mac INTO head_mac FROM counterfoil_head WHERE only_row;
    SELECT json_object_agg(
            replace(key::text, '-', ''), json_build_array(fingerprint, first, last, at)
        ) INTO used_keys FROM counterfoil_idempotency WHERE key = ANY (keys);
    clock := counterfoil_now();
END $$;

-- Keeps the lock for the session until its next `counterfoil_append`, or until it has been silent
-- too long. Unlike a transaction, this needs no COMMIT, before which a writer could freeze untimed.
CREATE FUNCTION counterfoil_hold_head(
    keys uuid[], state_keys text[], patience text, OUT last_position bigint, OUT last_record bytea,
    OUT head_mac bytea, OUT clock timestamptz, OUT used_keys text, OUT states text
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_lock('counterfoil_events'::regclass::oid::bigint),
        set_config('idle_session_timeout', patience, false);
    SELECT * INTO last_position, last_record, head_mac, clock, used_keys
        FROM counterfoil_lock_head(keys);
    SELECT '{' || string_agg(to_json(key) || ':' || state, ',') || '}' INTO states
        FROM counterfoil_snapshots WHERE key = ANY (state_keys);
END $$;

CREATE FUNCTION counterfoil_insert_events(
    after bigint, streams uuid[], versions bigint[], topics text[], lines bytea[]
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO counterfoil_events SELECT generate_series(after + 1, after + cardinality(lines)),
        unnest(versions), unnest(streams), unnest(topics), unnest(lines);
END $$;

-- A commit that is cut off while it waits for a synchronous standby becomes visible, though a
-- failover would lose it. If the head is past `known`, this makes the caller's own commit wait for
-- the standby, which then has all that came before. Returns the head.
CREATE FUNCTION counterfoil_confirm(known bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    head bigint := (SELECT position FROM counterfoil_head WHERE only_row);
BEGIN
    IF head > known AND current_setting('synchronous_standby_names') <> ''
            AND NOT pg_is_in_recovery() THEN
        PERFORM set_config('synchronous_commit', 'on', true),
            set_config('client_min_messages', 'warning', true),
            pg_logical_emit_message(true, 'counterfoil', '');
    END IF;
    RETURN head;
END $$;

-- One commit, provided that the log still ends at `after` and none of `unused_keys` has been used.
-- A writer that had to assume those keys unused also guessed the time, which must not be far out.
-- Returns the time, or else NULL.
CREATE FUNCTION counterfoil_append(
    after bigint, after_mac bytea, unused_keys uuid[], new_mac bytea, written_at timestamptz,
    streams uuid[], versions bigint[], topics text[], lines bytea[],
    keys uuid[], fingerprints bigint[], firsts bigint[], lasts bigint[],
    state_keys text[], states text[], gone_keys text[],
    part_positions bigint[], parts bytea[], credential_names text[], credential_values text[]
) RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock('counterfoil_events'::regclass::oid::bigint);
    PERFORM pg_advisory_unlock_all(), set_config('idle_session_timeout', '0', false);
    PERFORM FROM counterfoil_head WHERE only_row AND mac = after_mac
        AND (unused_keys IS NULL OR counterfoil_now() < written_at + interval '1 second')
        AND NOT EXISTS (SELECT FROM counterfoil_events WHERE notification_id = after + 1)
        AND NOT EXISTS (SELECT FROM counterfoil_idempotency WHERE key = ANY (unused_keys));
    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF cardinality(lines) = 0 THEN
        PERFORM counterfoil_confirm(0);
        RETURN counterfoil_now();
    END IF;
    PERFORM counterfoil_insert_events(after, streams, versions, topics, lines);
    INSERT INTO counterfoil_idempotency
        SELECT unnest(keys), unnest(fingerprints), unnest(firsts), unnest(lasts), written_at;
    -- Unlike ON CONFLICT, MERGE does not lock each row first, which the append lock makes needless.
    MERGE INTO counterfoil_snapshots AS kept
        USING (SELECT unnest(state_keys), unnest(states)) AS given (key, state) ON kept.key = given.key
        WHEN MATCHED THEN UPDATE SET state = given.state
        WHEN NOT MATCHED THEN INSERT VALUES (given.key, given.state);
    IF cardinality(gone_keys) > 0 THEN
        DELETE FROM counterfoil_snapshots WHERE key = ANY (gone_keys);
    END IF;
    IF cardinality(parts) > 0 THEN
        INSERT INTO counterfoil_private_parts SELECT unnest(part_positions), unnest(parts);
    END IF;
    IF cardinality(credential_names) > 0 THEN
        INSERT INTO counterfoil_credentials
            SELECT unnest(credential_names), unnest(credential_values)
            ON CONFLICT (name) DO UPDATE SET value = excluded.value;
    END IF;
    UPDATE counterfoil_head SET position = after + cardinality(lines), mac = new_mac WHERE only_row;
    RETURN counterfoil_now();
END $$;
