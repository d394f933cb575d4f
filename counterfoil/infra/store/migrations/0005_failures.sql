-- Background work that has failed, and when it is tried again.
CREATE TABLE counterfoil_failures (
    task text NOT NULL,
    subject text NOT NULL,
    attempts integer NOT NULL,
    error text NOT NULL,
    retry_at timestamptz NOT NULL,
    PRIMARY KEY (task, subject)
);
