-- While this holds its one row, nothing is delivered to the outside. It is not an event, so that a
-- restored log is the same as the one that was backed up.
CREATE TABLE counterfoil_pause (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    since timestamptz NOT NULL DEFAULT now(),
    position bigint NOT NULL
);
