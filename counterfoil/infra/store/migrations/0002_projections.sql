-- The eventsourcing library's tracking records: how far each read model has got.
-- The read models' own tables are in a schema each, which their projector creates.
CREATE TABLE counterfoil_tracking (
    application_name text PRIMARY KEY,
    notification_id bigint NOT NULL,
    error text
);
