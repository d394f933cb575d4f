-- What each user has turned off, as 'category channel', and how far they have read everything.
CREATE TABLE counterfoil_inboxes (
    person uuid PRIMARY KEY,
    muted text[] NOT NULL DEFAULT '{}',
    read_through bigint NOT NULL DEFAULT 0
);

-- Notifications beyond that point that were read one by one.
CREATE TABLE counterfoil_read_marks (person uuid, position bigint, PRIMARY KEY (person, position));

-- Notifications that are still to be mailed.
CREATE TABLE counterfoil_outbox (
    person uuid,
    position bigint,
    occasion text NOT NULL,
    category text NOT NULL,
    refusals integer NOT NULL DEFAULT 0,
    due_at timestamptz NOT NULL DEFAULT counterfoil_now(),
    PRIMARY KEY (person, position)
);
CREATE INDEX ON counterfoil_outbox (category, due_at, position);
