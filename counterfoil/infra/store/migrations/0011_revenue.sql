-- The records behind attestations. A tree is stored before the event that names its root.
CREATE TABLE counterfoil_revenue_trees (
    owner uuid,
    root text,
    crown bytea NOT NULL,
    PRIMARY KEY (owner, root)
);

CREATE TABLE counterfoil_revenue_sheets (
    owner uuid,
    root text,
    number integer,
    leaves bytea NOT NULL,
    PRIMARY KEY (owner, root, number)
);

-- Compressing them would take longer than hashing them.
ALTER TABLE counterfoil_revenue_trees ALTER crown SET STORAGE EXTERNAL;
ALTER TABLE counterfoil_revenue_sheets ALTER leaves SET STORAGE EXTERNAL;
