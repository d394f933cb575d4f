-- What each webhook is still to be sent: the events after `position`, up to `until`. One cursor has
-- no end and follows the log. Any others are replays, and go when they are done.
CREATE TABLE counterfoil_webhook_cursors (
    webhook uuid,
    until bigint,
    position bigint NOT NULL,
    stuck_at bigint,
    PRIMARY KEY (webhook, until)
);

-- The latest attempts of each webhook.
CREATE TABLE counterfoil_webhook_attempts (
    webhook uuid,
    number bigserial,
    position bigint NOT NULL,
    topic text NOT NULL,
    at timestamptz NOT NULL,
    duration_ms integer NOT NULL,
    response_status integer,
    error text,
    skipped boolean NOT NULL DEFAULT false,
    PRIMARY KEY (webhook, number)
);
