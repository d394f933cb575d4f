-- How far through the log each delivery to the outside has got. Unlike a read model's position,
-- it cannot be worked out again, so a backup takes it.
CREATE TABLE counterfoil_cursors (
    name text PRIMARY KEY,
    position bigint NOT NULL
);
