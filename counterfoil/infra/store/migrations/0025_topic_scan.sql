-- One row: the distinct topics of the records up to `position`.
CREATE TABLE counterfoil_topic_scan (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    position bigint NOT NULL,
    topics text[] NOT NULL,
    -- Whether release 0.1.0, which does not fill counterfoil_features, was fenced off by then.
    is_fenced boolean NOT NULL
);
INSERT INTO counterfoil_topic_scan VALUES (true, 0, '{}', false);
